"""Grow greedy subtrees below the forced splits."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace

import numpy as np

from treecli.core.arrays import BoolArray, IntArray
from treecli.core.dataset import Dataset
from treecli.core.grow.forced_tree import ForcedSplitTree
from treecli.core.grow.grower import trim_grown_tree
from treecli.core.grow.params import GrowthParams
from treecli.core.objective import get_schema_objective
from treecli.core.tree.monotone import clip_outputs
from treecli.core.tree.packed import PackedTrees
from treecli.core.tree.traversal import find_terminal_nodes
from treecli.core.tree.tree import SplitTests, Tree

# Grows a subtree from a mask of its rows, its root's depth, and its root's bounds.
type SubtreeGrower = Callable[[BoolArray, int, tuple[float, float]], Tree]


def make_forced_grower(
    dataset: Dataset, params: GrowthParams, grow_subtree: SubtreeGrower
) -> Callable[[BoolArray], Tree]:
    """Return a function that grows a tree with the forced splits, from a mask of training rows."""
    assert dataset.forced_splits is not None
    is_fixed = not any(test.is_best_split for test in dataset.forced_splits.iter_tests())
    full_forced = ForcedSplitTree.from_dataset(dataset, params)
    full_nodes = find_terminal_nodes(full_forced.tree, dataset.values)

    def grow_tree(is_training: BoolArray) -> Tree:
        forced, nodes = full_forced, full_nodes
        leaf_count = np.count_nonzero(np.bincount(nodes[is_training]))
        if not is_fixed or leaf_count < forced.tree.leaf_count:
            forced = ForcedSplitTree.from_dataset(dataset, params, np.flatnonzero(is_training))
            nodes = find_terminal_nodes(forced.tree, dataset.values)
        return _grow_below(forced, np.where(is_training, nodes, -1), dataset, params, grow_subtree)

    return grow_tree


def _grow_below(
    forced: ForcedSplitTree,
    nodes: IntArray,
    dataset: Dataset,
    params: GrowthParams,
    grow_subtree: SubtreeGrower,
) -> Tree:
    """Grow a greedy subtree at each leaf. `nodes` has each training row's leaf, or else -1."""
    row_indices, leaves = np.flatnonzero(nodes >= 0), np.flatnonzero(forced.tree.child_count == 0)
    objective = get_schema_objective(dataset.schema, params.criterion)
    statistics = objective.summarize_groups(
        dataset.targets[row_indices],
        dataset.effective_weights[row_indices],
        np.searchsorted(leaves, nodes[row_indices]),
        len(leaves),
    )
    packed = PackedTrees.from_splits(forced.splits, statistics, dataset.is_regression)
    top = packed.unpack_tree(0, dataset.features, objective)
    if not dataset.is_regression:
        top = top.assign_gains(top.weight * objective.compute_impurity(top.value))
    bounds = clip_outputs(top, dataset.schema)[1]
    subtrees = [
        grow_subtree(nodes == leaf, int(top.depth[leaf]), (bounds[leaf, 0], bounds[leaf, 1]))
        for leaf in leaves
    ]
    return trim_grown_tree(_graft_subtrees(top, subtrees), params)


def _graft_subtrees(top: Tree, subtrees: Sequence[Tree]) -> Tree:
    """Replace each leaf of `top`, in node order, with a subtree, and mark its splits as forced."""
    trees, is_leaf = [top, *subtrees], top.child_count == 0
    # Nodes of one depth are ordered by the first of `top`'s leaves at, above or below them.
    first_leaves = top.compute_leaf_ranges(top.leaf_number.astype(np.float64))[0]
    sizes = [subtree.node_count for subtree in subtrees]
    depth = np.concatenate([tree.depth for tree in trees])
    depth[top.node_count :] += np.repeat(top.depth[is_leaf], sizes)
    order = np.lexsort((np.append(first_leaves, np.repeat(first_leaves[is_leaf], sizes)), depth))
    order = order[~np.isin(order, np.flatnonzero(is_leaf))]

    def concatenate_fields(items: Sequence[object], names: Sequence[str]) -> dict[str, IntArray]:
        return {name: np.concatenate([getattr(item, name) for item in items]) for name in names}

    node_fields = ["child_count", "test_count", "missing_to", "unseen_to", "weight", "value"]
    node_fields += ["output", "variance"] if top.is_regression else ["output"]
    tests = concatenate_fields([tree.tests for tree in trees], [f.name for f in fields(SplitTests)])
    combined = replace(top, **concatenate_fields(trees, node_fields), tests=SplitTests(**tests))  # type: ignore[arg-type]
    forced_nodes = np.flatnonzero(order < top.node_count)
    return replace(combined.take_nodes(order), forced_nodes=forced_nodes)
