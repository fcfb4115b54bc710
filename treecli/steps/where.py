"""Filter a dataset to the rows of one tree node, for `--where`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from treecli.core.dataset import Dataset
from treecli.data.clauses import WhereClause
from treecli.data.training import TrainingData


@dataclass(frozen=True)
class FilteredDataset:
    dataset: Dataset
    # Fractional: a row with a missing tested value counts as its fraction.
    row_count: float
    notes: list[str]


def filter_rows(training: TrainingData, clauses: Sequence[str]) -> FilteredDataset:
    """Apply the --where `clauses`, and drop tested features that become constant.

    As in C4.5, a row whose tested value is missing is kept, weighted by the branch's fraction of
    the non-missing weight.
    """
    dataset = training.dataset
    row_fractions, notes, tested_features = np.ones(dataset.row_count), [], set()
    for text in clauses:
        clause = WhereClause.from_text(text, dataset.features)
        weights = row_fractions * dataset.weights
        tested_features.add(clause.feature)
        is_match, is_missing = clause.evaluate_values(dataset.values[clause.feature])
        branch_fraction = weights[is_match].sum() / (weights[~is_missing].sum() or 1)
        notes += clause.format_notes(
            int(np.count_nonzero(row_fractions[is_missing])), branch_fraction
        )
        row_fractions *= np.where(is_missing, branch_fraction, is_match)
        if not row_fractions.any():
            raise clause.make_empty_result_error()
    if not clauses:
        return FilteredDataset(dataset, dataset.row_count, [])
    dataset = replace(dataset, weights=dataset.weights * row_fractions).select_rows(
        row_fractions > 0
    )
    constant_features = {
        i
        for i in tested_features
        if not np.nan_to_num(np.fmax.reduce(dataset.values[i]) - np.fmin.reduce(dataset.values[i]))
    }
    kept_features = list_ranked_features(len(dataset.features), constant_features)
    dataset = replace(
        dataset,
        schema=dataset.schema.select_features(kept_features),
        values=dataset.values[kept_features],
    )
    return FilteredDataset(dataset, float(row_fractions.sum()), notes)


def list_ranked_features(feature_count: int, constant_features: set[int]) -> list[int]:
    """Return the features that are not constant or, if none is left, all of them."""
    return sorted(set(range(feature_count)) - constant_features or constant_features)
