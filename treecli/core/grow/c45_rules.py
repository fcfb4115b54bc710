"""The node-level and tree-level rules of Quinlan's C4.5, as implemented in Weka's J48.

The two rules for individual cuts, the minimum side size and the MDL correction, are in
`kernels/cuts.py`.
"""

from dataclasses import replace

import numpy as np

from treecli.core.arrays import BoolArray, FloatArray, IntArray
from treecli.core.dataset import Dataset
from treecli.core.grow.splitter import SplitCandidates
from treecli.core.kernels import feature_selection
from treecli.core.tree.tree import Tree

# A feature with at least this many categories per row is excluded from the average gain.
_HIGH_CARDINALITY_RATIO = 0.3
# Tolerance for comparing a gain with the average, and a subtree's errors with those of its root.
_TOLERANCE = 0.001


def select_averaged_features(category_counts: IntArray, row_count: int) -> BoolArray:
    """Return a mask that excludes high-cardinality features, unless it would exclude them all."""
    is_averaged = category_counts < _HIGH_CARDINALITY_RATIO * row_count
    return is_averaged if is_averaged.any() else ~is_averaged


def compute_average_gain(candidates: SplitCandidates, is_averaged: BoolArray) -> FloatArray:
    """Return each node's mean gain over the averaged features that have a split, or inf if none."""
    is_counted = (candidates.gain >= 0) & is_averaged
    feature_count = is_counted.sum(axis=1)
    return np.where(
        feature_count,
        (candidates.gain * is_counted).sum(axis=1) / np.maximum(feature_count, 1),
        np.inf,
    )


def choose_by_ratio(
    candidates: SplitCandidates, weight: FloatArray, is_averaged: BoolArray
) -> IntArray:
    """Return each node's feature of highest gain ratio among those with at least average gain.

    The feature is -1 if none of them has a positive gain ratio.
    """
    best_feature = np.empty(len(weight), np.int32)
    min_gain = np.maximum(compute_average_gain(candidates, is_averaged) - _TOLERANCE * weight, 0)
    feature_selection.choose_by_ratio(
        candidates.gain, candidates.compute_gain_ratio(weight), min_gain, best_feature
    )
    return best_feature


def find_collapsible_nodes(tree: Tree) -> BoolArray:
    """Return a mask of the nodes whose subtree does not reduce the training errors."""
    return tree.find_collapsible_nodes(_TOLERANCE)


def snap_thresholds_to_values(
    tree: Tree, dataset: Dataset, training_rows: BoolArray | slice
) -> Tree:
    """Round each threshold down to the nearest feature value among `training_rows`."""
    tests, threshold = tree.tests, tree.tests.threshold.copy()
    is_cut = (tests.category_count == 0) & np.isfinite(threshold)
    for feature in np.unique(tests.feature[is_cut]):
        is_feature_cut = is_cut & (tests.feature == feature)
        values = np.sort(dataset.values[feature, training_rows])
        threshold[is_feature_cut] = values[
            np.searchsorted(values, threshold[is_feature_cut], "right") - 1
        ]
    return replace(tree, tests=replace(tests, threshold=threshold))
