"""Standard errors from influence values, cluster-robust if rows are grouped."""

import numpy as np

from treecli.core.arrays import FloatArray, IntArray


def compute_standard_error(influence: FloatArray, groups: IntArray | None) -> float:
    """Return an estimate's standard error from each row's `influence`, which sums to zero.

    Errors within a group are correlated, so influences are summed by group before squaring. This is
    the cluster-robust estimator, with the usual G / (G - 1) correction for G groups.
    """
    group_count = 0 if groups is None else np.count_nonzero(np.bincount(groups))
    if groups is None or group_count < 2:
        return float(np.sqrt(np.square(influence).sum()))
    return float(
        np.sqrt(np.square(np.bincount(groups, influence)).sum() * group_count / (group_count - 1))
    )


def compute_mean_influence(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Return each row's influence on the weighted mean of `values`."""
    normalized_weights = weights / weights.sum()
    return np.asarray(normalized_weights * (values - (normalized_weights * values).sum()))
