"""Frequency tables: rows whose weights count independent cases. See docs/scores.md.

Holding out a whole row of such a table would remove all of its cases from training, so rows are
expanded into cases before they are assigned to folds or bootstrap samples.
"""

from dataclasses import replace
from enum import Enum, auto

import numpy as np

from treecli.core.dataset import Dataset
from treecli.core.evaluate.duplicates import hash_repeated_rows, hash_rows

# Above this many cases, each expanded row represents several.
_MAX_EXPANDED_ROWS = 200_000
_MIN_EXPANSION_FACTOR = 4
# A small frequency table has equal rows once a column is ignored. A larger one with equal rows
# is a sample with survey weights.
_MAX_ROWS_WITH_DUPLICATES = 100
# A numeric column with more distinct values per row than this is continuous, not a factor.
_MAX_DISTINCT_FRACTION = 0.7
_MIN_LEVEL_LIMIT = 10
# A sparse frequency table has many counts of 1: at least this fraction of its rows.
_MIN_SINGLETON_FRACTION = 0.1


def has_integer_weights(dataset: Dataset) -> bool:
    """Return whether every weight is an integer, and some are above 1."""
    return bool(dataset.weights.max() > 1 and not (dataset.weights % 1).any())


class FrequencyEvidence(Enum):
    """The strength of the evidence that the weights are frequencies, not survey weights."""

    NONE = auto()
    # A sparse table with many counts of 1. Its expanded rows must not resemble duplicates.
    WEAK = auto()
    STRONG = auto()


def assess_frequency_weights(dataset: Dataset) -> FrequencyEvidence:
    """Return the evidence that `dataset` lists each combination of levels once, with its count."""
    if dataset.weights.min() == dataset.weights.max() and not has_integer_weights(dataset):
        return FrequencyEvidence.NONE
    unlabeled = replace(dataset, targets=np.zeros(dataset.row_count))
    # Proportions as weights are detectable only from equal features with different targets.
    if not has_integer_weights(dataset) and hash_repeated_rows(unlabeled) is None:
        return FrequencyEvidence.NONE
    max_levels = max(_MAX_DISTINCT_FRACTION * dataset.row_count, _MIN_LEVEL_LIMIT)
    combination_count = 1
    for feature, values in zip(dataset.features, dataset.values, strict=True):
        level_count = len(np.unique(values, return_counts=True)[0])
        combination_count *= level_count
        if not feature.categories and level_count > max_levels:
            return FrequencyEvidence.NONE
    # A target that differs in most rows is a mean over each row's cases.
    if dataset.is_regression and 2 * len(np.unique(dataset.targets)) > dataset.row_count:
        return FrequencyEvidence.NONE
    _, first_indices, repeat_counts = np.unique(
        hash_rows(dataset), return_index=True, return_counts=True
    )
    # Ignoring a column repeats most rows equally often, unlike sampling.
    is_evenly_repeated = np.mean(repeat_counts == repeat_counts.max()) >= 0.5
    if repeat_counts.max() > 1 and not (
        is_evenly_repeated and dataset.row_count <= _MAX_ROWS_WITH_DUPLICATES
    ):
        return FrequencyEvidence.NONE
    feature_hashes = hash_rows(unlabeled)[first_indices]
    target_counts = np.unique(feature_hashes, return_counts=True)[1]
    if len(target_counts) > 1 and np.mean(target_counts > 1) >= 0.5:
        return FrequencyEvidence.STRONG
    if not has_integer_weights(dataset):
        return FrequencyEvidence.NONE
    if 2 * len(target_counts) >= combination_count:
        return FrequencyEvidence.STRONG
    return (
        FrequencyEvidence.WEAK
        if np.mean(dataset.weights == 1) >= _MIN_SINGLETON_FRACTION
        else FrequencyEvidence.NONE
    )


def expand_frequency_weights(dataset: Dataset) -> Dataset:
    """Repeat each row once per case. The weights of a row's repetitions sum to its weight."""
    # If the weights are proportions, the smallest represents at least one case.
    case_weight = 1.0 if has_integer_weights(dataset) else dataset.weights.min()
    max_rows = max(_MAX_EXPANDED_ROWS, _MIN_EXPANSION_FACTOR * dataset.row_count)
    row_weight = case_weight * np.ceil(dataset.weights.sum() / case_weight / max_rows)
    repetitions = np.ceil((dataset.weights / row_weight).round(6)).clip(1).astype(np.int64)
    weights = np.full(repetitions.sum(), row_weight)
    weights[np.cumsum(repetitions) - 1] = dataset.weights - (repetitions - 1) * row_weight
    return replace(
        dataset.select_rows(np.repeat(np.arange(dataset.row_count), repetitions)), weights=weights
    )
