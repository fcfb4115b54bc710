"""Ranking metrics for the positive class: ROC AUC and probability cutoffs."""

from dataclasses import dataclass
from itertools import count
from math import floor

import numpy as np

from treecli.core.arrays import BoolArray, FloatArray, IntArray, sum_by_group

# If there are more candidate cutoffs than entries here, those nearest to these predicted-positive
# fractions are reported.
_PREDICTED_POSITIVE_FRACTIONS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75)


@dataclass(frozen=True)
class Cutoff:
    """The metrics of predicting positive for rows whose probability is at least `cutoff`."""

    cutoff: float
    # The weighted fraction of the rows that are predicted positive.
    flagged: float
    precision: float
    recall: float
    lift: float


def compute_auc(
    probabilities: FloatArray, is_positive: BoolArray, weights: FloatArray, fold_indices: IntArray
) -> tuple[float, FloatArray] | None:
    """Return the ROC AUC and each row's influence on it, or None if there is no pair of rows.

    The AUC is the weighted fraction of (positive, negative) pairs that are concordant, with a tie
    counting half. Only rows of the same fold are paired, since different models' probabilities are
    not comparable. The influences give DeLong's standard error.
    """
    normalized_weights = weights / weights.sum()
    pair_weights, concordant_weights = np.zeros((2, len(weights)))
    for row_indices in np.split(
        np.argsort(fold_indices, kind="stable"), np.cumsum(np.bincount(fold_indices))[:-1]
    ):
        is_fold_positive = is_positive[row_indices]
        _, ranks, positives, negatives = _sum_weights_by_probability(
            probabilities[row_indices], is_fold_positive, normalized_weights[row_indices]
        )
        lower_negatives = np.cumsum(negatives) - negatives / 2
        higher_positives = np.cumsum(positives[::-1])[::-1] - positives / 2
        concordant_weights[row_indices] = np.where(
            is_fold_positive, lower_negatives[ranks], higher_positives[ranks]
        )
        pair_weights[row_indices] = np.where(is_fold_positive, negatives.sum(), positives.sum())
    # Each pair is counted from both of its rows.
    total_pair_weight = float((normalized_weights * pair_weights).sum())
    if not total_pair_weight:
        return None
    auc = min(float((normalized_weights * concordant_weights).sum()) / total_pair_weight, 1.0)
    return auc, 2 * normalized_weights * (
        concordant_weights - auc * pair_weights
    ) / total_pair_weight


def compute_cutoffs(
    probabilities: FloatArray, is_positive: BoolArray, weights: FloatArray
) -> tuple[Cutoff, ...]:
    """Return a few cutoffs, highest first. No cutoff selects every row or separates tied rows."""
    unique_probabilities, _, positives, negatives = _sum_weights_by_probability(
        probabilities, is_positive, weights
    )
    true_positives = np.cumsum(positives[::-1])
    predicted_positives = np.cumsum((positives + negatives)[::-1])
    if not true_positives[-1]:
        return ()
    descending = unique_probabilities[::-1].tolist()
    fractions = predicted_positives / predicted_positives[-1]
    indices = list(range(len(unique_probabilities) - 1))
    if len(indices) > len(_PREDICTED_POSITIVE_FRACTIONS):
        indices = sorted(
            {
                int(np.abs(fractions[:-1] - fraction).argmin())
                for fraction in _PREDICTED_POSITIVE_FRACTIONS
            }
        )
    return tuple(
        Cutoff(
            _find_shortest_decimal(descending[i + 1], descending[i]),
            float(fractions[i]),
            float(true_positives[i] / predicted_positives[i]),
            float(true_positives[i] / true_positives[-1]),
            float(true_positives[i] / true_positives[-1] / fractions[i]),
        )
        for i in indices
    )


def _sum_weights_by_probability(
    probabilities: FloatArray, is_positive: BoolArray, weights: FloatArray
) -> tuple[FloatArray, IntArray, FloatArray, FloatArray]:
    """Aggregate `weights` by distinct probability.

    Return the sorted distinct probabilities, each row's index among them, and the positive and
    negative weight at each.
    """
    unique_probabilities, ranks = np.unique(probabilities, return_inverse=True)
    negatives, positives = (
        sum_by_group(2 * ranks + is_positive, weights, 2 * len(unique_probabilities))
        .reshape(-1, 2)
        .T
    )
    return unique_probabilities, ranks, positives, negatives


def _find_shortest_decimal(low: float, high: float) -> float:
    """Round `high` down to the fewest decimal places, at least 2, that keep it above `low`."""
    for digits in count(2):
        rounded = floor(high * 10**digits) / 10**digits if digits < 17 else high
        if low < rounded <= high:
            break
    return rounded
