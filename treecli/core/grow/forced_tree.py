"""The top of a tree that --force prescribes, on one training set."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from treecli.core.arrays import BoolArray, FloatArray, IntArray
from treecli.core.constants import SIZE_LIMIT_TOLERANCE
from treecli.core.constraints import ForcedNode, ForcedTest
from treecli.core.dataset import Dataset
from treecli.core.grow.histogram.single_tree import HistogramTreeFactory, can_use_histograms
from treecli.core.grow.params import GrowthParams
from treecli.core.grow.presorted.tree_factory import PresortedTreeFactory
from treecli.core.schema import Column
from treecli.core.tree.packed import PackedSplit, PackedTrees
from treecli.core.tree.traversal import find_terminal_nodes
from treecli.core.tree.tree import Tree
from treecli.core.workers import WorkerPool
from treecli.errors import DataError, OptionError
from treecli.messages import format_weight, quote_text


@dataclass(frozen=True)
class ForcedSplitTree:
    features: tuple[Column, ...]
    # In breadth-first order; None at a leaf.
    splits: list[PackedSplit | None]

    @staticmethod
    def from_dataset(
        dataset: Dataset,
        params: GrowthParams,
        row_indices: IntArray | None = None,
        is_strict: bool = False,
    ) -> ForcedSplitTree:
        """Apply `dataset.forced_splits` to its rows, or to those in `row_indices`.

        A split that leaves a branch empty, as it may in a fold, is skipped. If `is_strict`, that or
        a branch under `params.min_leaf` raises an error.
        """
        all_rows = np.arange(dataset.row_count) if row_indices is None else row_indices
        queue, splits = [(dataset.forced_splits, all_rows)], []
        for node, rows in queue:
            split = None
            while node and not split:
                split = _resolve_test(node.test, dataset, rows, params)
                stump = ForcedSplitTree(dataset.features, [split, None, None] if split else [None])
                goes_right = find_terminal_nodes(stump.tree, dataset.values, rows) == 2
                if is_strict:
                    _check_branches(node, dataset.weights[rows], goes_right, params.min_leaf)
                if 0 < np.count_nonzero(goes_right) < len(rows):
                    queue += zip(node.children, (rows[~goes_right], rows[goes_right]), strict=True)
                else:
                    node, split = node.children[int(goes_right[0])], None
            splits.append(split)
        return ForcedSplitTree(dataset.features, splits)

    @cached_property
    def tree(self) -> Tree:
        """The splits as a tree with placeholder statistics, for routing rows."""
        return PackedTrees.from_splits(self.splits).unpack_tree(0, self.features)

    def compute_indicators(self, values: FloatArray) -> FloatArray:
        """Return 1 where a row reaches a split's right child, with shape (splits, rows)."""
        tree = self.tree
        right_children = tree.first_child[np.flatnonzero(tree.child_count)] + 1
        is_below = [tree.sum_paths(np.arange(tree.node_count) == node) for node in right_children]
        nodes = find_terminal_nodes(tree, values)
        return np.reshape(is_below, (-1, tree.node_count)).take(nodes, axis=1)


def check_forced_splits(dataset: Dataset, params: GrowthParams) -> None:
    """Raise an error if the forced splits do not fit the rows or the limits of `params`."""
    tree = ForcedSplitTree.from_dataset(dataset, params, is_strict=True).tree
    for flag, limit, size, noun in (
        ("--max-depth", params.max_depth, tree.depth[-1], "a depth of {}"),
        ("--max-leaves", params.max_leaves, tree.leaf_count, "{} leaves"),
    ):
        if limit is not None and size > limit:
            raise OptionError(f"--force needs {noun.format(size)}, but {flag} is {limit}.")


def _check_branches(
    node: ForcedNode, weights: FloatArray, goes_right: BoolArray, min_leaf: float | None
) -> None:
    size = min(weights[goes_right].sum(), weights[~goes_right].sum())
    prefix = f"--force {quote_text(node.test.text)}"
    if not size and node.test.is_best_split:
        raise DataError(f"{prefix}: the column has no split of the rows that reach it.")
    if not size:
        raise DataError(
            f"{prefix} leaves one branch empty: all {len(weights):,} rows that reach it go one way."
        )
    if size < (min_leaf or 0) * (1 - SIZE_LIMIT_TOLERANCE):
        raise OptionError(
            f"{prefix} leaves {format_weight(size)} rows in one branch, but --min-leaf is "
            f"{format_weight(min_leaf or 0)}."
        )


def _resolve_test(
    test: ForcedTest, dataset: Dataset, row_indices: IntArray, params: GrowthParams
) -> PackedSplit | None:
    feature = [column.name for column in dataset.features].index(test.feature_name)
    column = dataset.features[feature]
    if test.is_best_split:
        return _find_best_split(dataset, feature, row_indices, params)
    if not column.is_nominal:
        return PackedSplit(feature, test.missing_branch, 0, test.threshold)
    codes = np.flatnonzero([name in (test.categories or ()) for name in column.categories])
    return PackedSplit(feature, test.missing_branch, int(len(codes) > 0), None, codes)


def _find_best_split(
    dataset: Dataset, feature: int, row_indices: IntArray, params: GrowthParams
) -> PackedSplit | None:
    schema, values = dataset.schema.select_features([feature]), dataset.values[[feature]]
    rows = replace(dataset, schema=schema, values=values).select_rows(row_indices)
    split = "subset" if params.split == "multiway" else params.split
    params = GrowthParams(
        criterion=params.criterion, split=split, max_depth=1, min_leaf=params.min_leaf
    )
    is_binned = can_use_histograms(params, rows.output_size)
    factory_class = HistogramTreeFactory if is_binned else PresortedTreeFactory
    stump, _ = factory_class(rows, params, WorkerPool(1)).grow_on_all_rows()
    if stump.leaf_count == 1:
        return None
    tests, branches = stump.tests, (int(stump.missing_to[0]), int(stump.unseen_to[0]))
    if schema.features[0].is_nominal:
        codes = tests.category[tests.category_branch != stump.unseen_to[0]]
        return PackedSplit(feature, *branches, None, codes)
    has_whole_numbers = not (rows.values % 1 > 0).any()
    threshold = np.floor(tests.threshold[0]) if has_whole_numbers else tests.threshold[0]
    return PackedSplit(feature, *branches, float(threshold))
