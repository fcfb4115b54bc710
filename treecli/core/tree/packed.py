"""Binary trees in concatenated arrays. A forest's millions of nodes would not fit as `Tree`s."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecli.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    compute_offsets,
    concatenate_ranges,
    repeat_group_indices,
)
from treecli.core.impurity import compute_gini, compute_proportions
from treecli.core.objective import Objective, SquaredError
from treecli.core.schema import Column
from treecli.core.tree.tree import SplitTests, Tree


class PackedSplit(NamedTuple):
    feature: int
    missing_to: int
    default_branch: int
    # None for a nominal feature, which has the codes outside the default branch instead.
    threshold: float | None
    categories: IntArray = np.empty(0, np.int32)


@dataclass(frozen=True)
class PackedTrees:
    """Each tree's nodes are in breadth-first order. Only leaves store training statistics."""

    # The index of each tree's root, followed by the total node count.
    roots: IntArray
    # Per node; -1 at a leaf.
    feature: IntArray
    # Per split: the branch for missing values (bit 0) and the default branch (bit 1), which
    # unlisted categories take.
    flags: NDArray[np.uint8]
    # Per split on a numeric, date or ordinal feature.
    threshold: FloatArray
    # Per node, its number of entries in `item`: the categories outside a nominal split's default
    # branch, or the classes of a leaf.
    item_count: IntArray
    item: IntArray
    # Per class of each leaf or, for regression, per leaf.
    weight: FloatArray
    mean: FloatArray | None = None
    variance: FloatArray | None = None

    @staticmethod
    def from_splits(
        nodes: Sequence[PackedSplit | None],
        leaf_statistics: FloatArray | None = None,
        is_regression: bool = True,
    ) -> PackedTrees:
        """Return one tree from its nodes in breadth-first order, with None for a leaf.

        `leaf_statistics` are an `Objective`'s, or None for placeholders of a regression tree.
        """
        splits = [split for split in nodes if split]
        statistics = np.ones((len(splits) + 1, 3)) if leaf_statistics is None else leaf_statistics
        classes = np.arange(0 if is_regression else statistics.shape[1])
        items = [split.categories if split else classes for split in nodes]
        return PackedTrees(
            np.array([0, len(nodes)]),
            np.array([split.feature if split else -1 for split in nodes], np.int32),
            np.array([split.missing_to | split.default_branch << 1 for split in splits], np.uint8),
            np.array([split.threshold for split in splits if split.threshold is not None], float),
            np.array(list(map(len, items)), np.int32),
            np.concatenate(items).astype(np.int32),
            *(statistics.T if is_regression else [statistics.ravel()]),
        )

    def __len__(self) -> int:
        return len(self.roots) - 1

    @property
    def leaf_count(self) -> int:
        return len(self.feature) - len(self.flags)

    @cached_property
    def depth(self) -> int:
        """The maximum depth of any tree. All trees are traversed together, level by level."""
        split_offsets, depth = compute_offsets(self.feature >= 0), 0
        start, stop = self.roots[:-1], self.roots[:-1] + 1
        while (split_counts := split_offsets[stop] - split_offsets[start]).any():
            start, stop, depth = stop, stop + 2 * split_counts, depth + 1
        return depth

    def renumber_features(self, feature_indices: IntArray) -> PackedTrees:
        """Replace each feature index by its position in the ascending `feature_indices`."""
        new_indices = np.full(feature_indices.max(initial=0) + 2, -1, np.int32)
        new_indices[feature_indices] = np.arange(len(feature_indices))
        return replace(self, feature=new_indices[self.feature])

    def unpack_tree(
        self, tree_index: int, features: Sequence[Column], objective: Objective | None = None
    ) -> Tree:
        """Return tree `tree_index` as a `Tree`. The default objective is squared error."""
        objective = objective or SquaredError()
        start, stop = self.roots[tree_index : tree_index + 2]
        is_leaf = self.feature < 0
        is_threshold_split = ~is_leaf & (
            np.pad(get_nominal_flags(features), (0, 1))[self.feature] == 0
        )
        is_split = ~is_leaf[start:stop]

        def get_tree_slice(
            array: NDArray[np.generic], entry_counts: IntArray | BoolArray
        ) -> FloatArray:
            """Return this tree's slice of `array`, which has `entry_counts` entries per node."""
            return np.asarray(
                array[entry_counts[:start].sum() : entry_counts[:stop].sum()], np.float64
            )

        flags, item_count = np.zeros(stop - start, np.int32), self.item_count[start:stop]
        flags[is_split] = get_tree_slice(self.flags, ~is_leaf)
        item = get_tree_slice(self.item, self.item_count).astype(np.int32)
        item_node = repeat_group_indices(item_count)
        feature, default_branch = self.feature[start:stop][is_split], flags >> 1
        threshold = np.zeros(len(feature))
        threshold[is_threshold_split[start:stop][is_split]] = get_tree_slice(
            self.threshold, is_threshold_split
        )
        is_split_item = is_split[item_node]
        listed_categories = np.cumsum(is_split)[item_node[is_split_item]] - 1, item[is_split_item]
        tests = _build_split_tests(
            features, feature, threshold, default_branch[is_split], listed_categories
        )
        # An unseen ordinal level is routed as a missing value.
        unseen_to = np.where(is_threshold_split[start:stop], flags & 1, default_branch)
        child_count = 2 * is_split.astype(np.int32)
        value = np.zeros((stop - start, objective.output_size))
        tree = Tree(
            child_count,
            child_count // 2,
            flags & 1,
            unseen_to,
            value[:, 0],
            value,
            None,
            value,
            tests,
        )
        if self.mean is None or self.variance is None:
            value[item_node[~is_split_item], item[~is_split_item]] = get_tree_slice(
                self.weight, self.item_count * is_leaf
            )
            tree = _aggregate_class_weights(tree)
        else:
            moments = np.zeros((3, stop - start))
            moments[:, ~is_split] = [
                get_tree_slice(array, is_leaf) for array in (self.weight, self.mean, self.variance)
            ]
            tree = _aggregate_moments(tree, objective, *moments)
        return tree.expand_ordinal_splits(features)


def get_nominal_flags(features: Sequence[Column]) -> NDArray[np.uint8]:
    return np.array([feature.is_nominal for feature in features], np.uint8)


def _build_split_tests(
    features: Sequence[Column],
    feature: IntArray,
    threshold: FloatArray,
    default_branch: IntArray,
    listed_categories: tuple[IntArray, IntArray],
) -> SplitTests:
    """Return tests that list every category of their nominal feature with its branch.

    `listed_categories` is (test indices, category codes) for the categories that do not take
    `default_branch`.
    """
    feature_category_counts = np.array(
        [len(column.categories) * column.is_nominal for column in features], "i4"
    )
    category_count = feature_category_counts[feature]
    branch = np.repeat(default_branch, category_count)
    branch[compute_offsets(category_count)[listed_categories[0]] + listed_categories[1]] ^= 1
    category = concatenate_ranges(np.zeros_like(category_count), category_count).astype(np.int32)
    flipped = np.zeros(len(feature), np.uint8)
    return SplitTests(
        feature, threshold, flipped, np.zeros(len(feature)), category_count, category, branch
    )


def _aggregate_class_weights(tree: Tree) -> Tree:
    """Fill in the inner nodes' class weights, outputs and gains from the leaves' class weights."""
    value = np.stack([tree.sum_subtrees(column) for column in tree.value.T], axis=1)
    weight = value.sum(axis=1)
    tree = replace(tree, weight=weight, value=value, output=compute_proportions(value))
    return tree.assign_gains(weight * compute_gini(value))


def _aggregate_moments(
    tree: Tree,
    objective: Objective,
    leaf_weight: FloatArray,
    leaf_mean: FloatArray,
    leaf_variance: FloatArray,
) -> Tree:
    """Fill in each node's weight, mean, variance and gain from the leaves' moments."""
    weight, is_leaf = tree.sum_subtrees(leaf_weight), tree.child_count == 0
    mean = np.where(is_leaf, leaf_mean, tree.sum_subtrees(leaf_weight * leaf_mean) / weight)
    # The law of total variance, which also holds for deviance: a node's loss is the sum of its
    # children's, plus the weighted loss of their means from its mean.
    between_children = tree.sum_children(weight * objective.compute_losses(mean[tree.parent], mean))
    squared_error = tree.sum_subtrees(leaf_weight * leaf_variance + between_children)
    value = mean[:, None]
    tree = replace(tree, weight=weight, value=value, variance=squared_error / weight, output=value)
    return tree.assign_gains(squared_error)
