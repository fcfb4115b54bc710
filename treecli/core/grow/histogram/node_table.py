"""The nodes that a `SubtreeBuilder` writes, and their conversion to trees."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from treecli.core.arrays import (
    FloatArray,
    IntArray,
    compute_offsets,
    concatenate_ranges,
    repeat_group_indices,
)
from treecli.core.grow import thresholds
from treecli.core.grow.builder import TreeBuilder
from treecli.core.grow.histogram.binning import BinMapper, ByteArray
from treecli.core.grow.splitter import NodeBatch, NodeTests, Splits
from treecli.core.kernels import tree_passes
from treecli.core.schema import Column
from treecli.core.tree.packed import PackedTrees, get_nominal_flags

# The branch of a code that did not occur at the node when its split was chosen.
UNDECIDED = 2


class NodeTable(NamedTuple):
    """Nodes as parallel arrays. A node follows its parent, and siblings are adjacent."""

    # A node's rows are at positions `start` to `stop` of its tree's row indices. Its right child's
    # rows begin at `middle`.
    start: IntArray
    middle: IntArray
    stop: IntArray
    depth: IntArray
    # 0 at a leaf. A leaf's `feature` is negative, unless `max_leaves` prevented its split.
    left_child: IntArray
    feature: IntArray
    # The highest code below a cut, and the lowest that goes right.
    low_code: IntArray
    cut_code: IntArray
    # The branch of missing values, or -1 if there are none.
    missing_to: IntArray
    first_class: IntArray
    class_count: IntArray
    first_category: IntArray
    category_count: IntArray
    weight: FloatArray
    # For classification: the majority class's proportion and the Gini impurity.
    mean: FloatArray
    variance: FloatArray
    gain: FloatArray
    # The values on each side of a cut.
    low: FloatArray
    high: FloatArray
    # Concatenated lists of each node's classes and each split's categories, located by
    # `first_class` and `class_count`, and by `first_category` and `category_count`.
    classes: IntArray
    class_weights: FloatArray
    categories: IntArray
    category_branches: IntArray

    @staticmethod
    def allocate_nodes(capacity: int) -> NodeTable:
        lists = (np.empty(0, dtype) for dtype in ("i4", "f8", "i4", "i4"))
        columns = *np.empty((13, capacity), np.int32), *np.empty((6, capacity))
        return NodeTable._make([*columns, *lists])

    def extend_lists(self, class_entry_count: int, category_entry_count: int) -> NodeTable:
        """Return a table whose lists have capacity for twice the given entry counts."""
        columns: Sequence[Any] = self
        sizes = class_entry_count, class_entry_count, category_entry_count, category_entry_count
        lists = (
            np.concatenate([column, np.empty(max(2 * size - len(column), 0), column.dtype)])
            for column, size in zip(columns[-4:], sizes, strict=True)
        )
        return NodeTable._make([*columns[:-4], *lists])

    def truncate_columns(
        self, node_count: int, class_entry_count: int, category_entry_count: int
    ) -> NodeTable:
        sizes = (
            [node_count] * (len(self) - 4) + [class_entry_count] * 2 + [category_entry_count] * 2
        )
        return NodeTable._make([column[:size] for column, size in zip(self, sizes, strict=True)])

    def get_branches(self, node: int, mapper: BinMapper) -> ByteArray:
        """Return the branch of each code under a node's split."""
        feature, first_category = self.feature[node], self.first_category[node]
        branches = np.full(mapper.missing_code[feature] + 1, UNDECIDED, np.uint8)
        if mapper.features[feature].is_nominal:
            category_slice = slice(first_category, first_category + self.category_count[node])
            branches[self.categories[category_slice]] = self.category_branches[category_slice]
        else:
            branches[:-1] = np.arange(len(branches) - 1) >= self.cut_code[node]
        if self.missing_to[node] >= 0:
            branches[-1] = self.missing_to[node]
        return branches

    def describe_splits(self, node_indices: IntArray) -> Splits:
        category_indices = concatenate_ranges(
            self.first_category[node_indices], self.category_count[node_indices]
        )
        tests = NodeTests(
            node=np.arange(len(node_indices)),
            feature=self.feature[node_indices],
            low=self.low[node_indices],
            high=self.high[node_indices],
            flipped=np.zeros(len(node_indices), bool),
            score=self.gain[node_indices],
            category_count=self.category_count[node_indices],
            category=self.categories[category_indices],
            category_branch=self.category_branches[category_indices],
        )
        return Splits(np.full(len(node_indices), 2), self.missing_to[node_indices], [tests])

    def add_to_tree(
        self, builder: TreeBuilder, parent_leaf: tuple[int, int, int] | None = None
    ) -> IntArray:
        """Add the nodes to `builder`, and return their IDs there.

        `parent_leaf` is the (ID, depth, first row position) of the builder's leaf that this tree's
        root replaces.
        """
        value = self.mean[:, None]
        if not builder.objective.is_regression:
            value = self._get_class_weights(builder.objective.output_size)
        root_index, depth, first_row = parent_leaf or (0, 0, 0)
        new_nodes = slice(bool(parent_leaf), None)
        nodes = NodeBatch(self.weight, value, self.variance).select_nodes(new_nodes)
        node_indices = builder.add_nodes(
            nodes, self.depth[new_nodes] + depth, self.start[new_nodes].astype(np.int64) + first_row
        )
        node_indices = np.append(root_index, node_indices) if parent_leaf else node_indices
        split_nodes = np.flatnonzero(self.left_child)
        builder.add_splits(node_indices[split_nodes], self.describe_splits(split_nodes))
        return node_indices

    def _get_class_weights(self, class_count: int) -> FloatArray:
        """Return the class weights with shape (nodes, `class_count`)."""
        value = np.zeros((len(self.weight), class_count))
        # The lists are in the order in which the nodes were loaded.
        entries = concatenate_ranges(self.first_class, self.class_count)
        node_indices = repeat_group_indices(self.class_count)
        value[node_indices, self.classes[entries]] = self.class_weights[entries]
        return value

    def clip_outputs(self, bounds: FloatArray) -> NodeTable:
        """Clip each node's mean, or its proportion of the first of two classes, to `bounds`."""
        lower, upper = bounds[: len(self.weight)].T
        if not len(self.classes):
            return self._replace(mean=self.mean.clip(lower, upper))
        proportions = (self._get_class_weights(2)[:, 0] / self.weight).clip(lower, upper)
        value = np.stack([proportions, 1 - proportions], axis=1) * self.weight[:, None]
        class_count = np.count_nonzero(value > 0, axis=1).astype(np.int32)
        return self._replace(
            first_class=compute_offsets(class_count)[:-1],
            class_count=class_count,
            classes=np.nonzero(value > 0)[1],
            class_weights=value[value > 0],
        )

    def find_impure_rows(self, row_indices_by_tree: Sequence[IntArray]) -> IntArray:
        """Return the row indices in the leaves that have more than one class."""
        leaves = np.flatnonzero((self.class_count > 1) & (self.left_child == 0))
        tree_indices = np.searchsorted(np.flatnonzero(self.depth == 0), leaves, "right") - 1
        starts = (
            compute_offsets(np.array([len(row_indices) for row_indices in row_indices_by_tree]))[
                tree_indices
            ]
            + self.start[leaves]
        )
        positions = concatenate_ranges(starts, self.stop[leaves] - self.start[leaves])
        return np.asarray(np.concatenate(row_indices_by_tree)[positions])

    def pack_trees(
        self, features: Sequence[Column], pool_codes: IntArray | None = None
    ) -> PackedTrees:
        """Return the trees. A split's default branch is its heavier one.

        If a feature's code in `pool_codes` occurs at the split, it is that code's branch instead.
        """
        roots, order = np.flatnonzero(self.depth == 0), np.empty(len(self.depth), np.int64)
        tree_passes.order_breadth_first(self.left_child, roots, order)
        is_split = self.left_child[order] > 0
        split_nodes, leaves = order.compress(is_split), order.compress(~is_split)
        left_child, feature = self.left_child[split_nodes], self.feature[split_nodes]
        heavier_branch = self.weight[left_child] < self.weight[left_child + 1] * (1 - 1e-12)
        missing_to = self.missing_to[split_nodes]
        cut_nodes = split_nodes.compress(get_nominal_flags(features)[feature] == 0)
        # A split lists the categories outside its default branch, and a leaf lists its classes.
        category_indices = concatenate_ranges(
            self.first_category[split_nodes], self.category_count[split_nodes]
        )
        split_indices = repeat_group_indices(self.category_count[split_nodes])
        default_branch, branches = heavier_branch.copy(), self.category_branches[category_indices]
        if pool_codes is not None:
            is_pool = self.categories[category_indices] == pool_codes[feature[split_indices]]
            default_branch[split_indices[is_pool]] = branches[is_pool]
        is_listed = branches != default_branch[split_indices]
        class_entry_indices = concatenate_ranges(self.first_class[leaves], self.class_count[leaves])
        item_count, all_features = self.class_count[order], np.full(len(order), -1, np.int32)
        item_count[is_split] = np.bincount(
            split_indices.compress(is_listed), minlength=len(split_nodes)
        )
        all_features[is_split] = feature
        is_category = np.repeat(is_split, item_count)
        item = np.empty(len(is_category), np.int32)
        item[is_category] = self.categories[category_indices.compress(is_listed)]
        item[~is_category] = self.classes[class_entry_indices]
        leaf_arrays = [self.class_weights[class_entry_indices]]
        if not len(class_entry_indices):
            leaf_arrays = [self.weight[leaves], self.mean[leaves], self.variance[leaves]]
        return PackedTrees(
            np.append(roots, len(order)),
            all_features,
            (np.where(missing_to < 0, heavier_branch, missing_to) + 2 * default_branch).astype(
                np.uint8
            ),
            thresholds.compute_thresholds(
                features, self.feature[cut_nodes], self.low[cut_nodes], self.high[cut_nodes]
            ),
            item_count,
            item,
            *leaf_arrays,
        )
