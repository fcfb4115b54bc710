"""Compute the threshold of a numeric split from the two adjacent feature values."""

from collections.abc import Sequence

import numpy as np

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.schema import Column

_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])


def compute_midpoints(low: FloatArray, high: FloatArray) -> FloatArray:
    """Return the midpoints, rounded to 15 significant digits (1.2, not 1.2000000000000002).

    Every result is in [`low`, `high`). If rounding does not give a value strictly between them, the
    result is the unrounded midpoint, or else `low`.
    """
    midpoint = low / 2 + high / 2
    decimal_places = 14 - np.floor(np.log10(np.maximum(np.abs(low), np.abs(high)))).astype(np.int64)
    # Powers of ten are exact only up to 1e22. Other values use slower string formatting.
    has_exact_scale = (decimal_places >= 0) & (decimal_places <= 22)
    scale = _POWERS_OF_TEN.take(decimal_places * has_exact_scale)
    rounded = np.rint(midpoint * scale) / scale
    rounded[~has_exact_scale] = [
        float(f"{value:.15g}") for value in midpoint[~has_exact_scale].tolist()
    ]
    unrounded = np.where((low <= midpoint) & (midpoint < high), midpoint, low)
    return np.where((low < rounded) & (rounded < high), rounded, unrounded) + 0.0


def compute_thresholds(
    features: Sequence[Column], feature: IntArray, low: FloatArray, high: FloatArray
) -> FloatArray:
    """Return the threshold of each cut between `low` and `high`, or inf where `high` is NaN.

    The threshold of a date feature is rounded down to a multiple of its `date_step`.
    """
    threshold = np.full(len(feature), np.inf)
    is_non_missing = ~np.isnan(high)
    threshold[is_non_missing] = compute_midpoints(low[is_non_missing], high[is_non_missing])
    date_steps = np.array([column.date_step * (column.kind == "date") for column in features])
    if date_steps.any():
        date_indices = np.flatnonzero(is_non_missing & (date_steps[feature] > 0))
        threshold[date_indices] -= threshold[date_indices] % date_steps[feature[date_indices]]
    return threshold
