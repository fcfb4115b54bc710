"""Notes on target leakage and temporal leakage, which make a held-out score optimistic."""

import numpy as np

from treecli.core.arrays import IntArray
from treecli.core.dataset import Dataset
from treecli.core.model.model import Model
from treecli.core.model.scores import Score
from treecli.messages import format_list, quote_text

# Leakage is suspected when the error is below this fraction of the baseline's error.
_MAX_RELATIVE_ERROR = 0.03
_MIN_ROWS, _MAX_SAMPLED_ROWS = 30, 5_000
_MAX_TESTED_FEATURES = 5
_MIN_DATE_IMPORTANCE = 0.25


def describe_leakage(model: Model, dataset: Dataset) -> list[str]:
    score = model.held_out
    if not score:
        return []
    notes = []
    if names := _find_leaking_features(model, dataset, score):
        verb = "alone gives" if len(names) == 1 else "each give"
        notes.append(
            f"{format_list(names)} {verb} the answer almost exactly. If a column is not known "
            f"until {quote_text(dataset.target.name)} is, leave it out with --ignore."
        )
    if dataset.times is None and (name := _find_dominant_date_feature(model)):
        notes.append(
            f"The date {quote_text(name)} decides much of the tree, and the score is on rows "
            f"from the same period. To score on later rows, use --time {quote_text(name)}."
        )
    return notes


def _find_dominant_date_feature(model: Model) -> str | None:
    """Return the most important date feature, if dates together reach `_MIN_DATE_IMPORTANCE`."""
    date_names = {feature.name for feature in model.features if feature.kind == "date"}
    if not date_names:
        return None
    importances = {
        name: importance for name, importance in model.importance().items() if name in date_names
    }
    return next(iter(importances)) if sum(importances.values()) >= _MIN_DATE_IMPORTANCE else None


def _find_leaking_features(model: Model, dataset: Dataset, score: Score) -> list[str]:
    """Return the important features that, when sorted, put rows with equal targets together."""
    is_suspect = 1 - score.score < _MAX_RELATIVE_ERROR * (1 - score.baseline)
    if not is_suspect or dataset.row_count < _MIN_ROWS or len(dataset.features) < 2:
        return []
    rng = np.random.default_rng(0)
    row_indices = rng.choice(
        dataset.row_count, min(dataset.row_count, _MAX_SAMPLED_ROWS), replace=False
    )
    if dataset.groups is not None:
        # Keep one row per group, since a group's rows may be adjacent under any feature.
        one_per_group = row_indices[
            np.sort(np.unique(dataset.groups[row_indices], return_index=True)[1])
        ]
        row_indices = one_per_group if len(one_per_group) >= _MIN_ROWS else row_indices

    def compute_adjacent_loss(order: IntArray | slice) -> float:
        targets = dataset.targets[row_indices[order]]
        total_loss = dataset.objective.compute_losses(targets[1:], targets[:-1]).sum()
        # Even a perfect predictor has one transition between consecutive classes.
        return float(total_loss - (dataset.output_size - 1))

    index_by_name = {feature.name: index for index, feature in enumerate(dataset.features)}
    random_order_loss = compute_adjacent_loss(slice(None))
    return [
        name
        for name in list(model.importance())[:_MAX_TESTED_FEATURES]
        if name in index_by_name
        and compute_adjacent_loss(
            np.argsort(dataset.values[index_by_name[name], row_indices], kind="stable")
        )
        < _MAX_RELATIVE_ERROR * random_order_loss
    ]
