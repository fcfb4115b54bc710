"""C4.5's error-based pruning: prepare the kernel's inputs, and build a `Tree` from its result."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from treecli.core.arrays import FloatArray, IntArray, concatenate_ranges
from treecli.core.constants import STOP
from treecli.core.dataset import Dataset
from treecli.core.grow.builder import find_multiway_nodes
from treecli.core.grow.params import GrowthParams
from treecli.core.kernels.routing import Router
from treecli.core.kernels.subtree_raising import ErrorBasedPruner
from treecli.core.tree.tree import Tree
from treecli.core.workers import WorkerPool


@dataclass(frozen=True)
class _PrunerInputs:
    """The inputs of `ErrorBasedPruner`, which reads these attributes by name."""

    router: Router
    values: FloatArray
    targets: FloatArray
    rows: IntArray
    weights: FloatArray
    confidence: float
    # The upper `confidence` quantile of the standard normal distribution.
    z: float
    # For each node with a multiway split, its feature and its branch for missing values. Otherwise
    # -1.
    multiway_feature: IntArray
    missing_branch: IntArray
    # The category code that represents a missing value. It is above every real code.
    missing_key: int


def prune_by_error(
    tree: Tree,
    dataset: Dataset,
    row_indices: IntArray,
    params: GrowthParams,
    confidence: float,
    workers: WorkerPool,
) -> Tree:
    if tree.node_count == 1:
        return tree
    is_multiway = find_multiway_nodes(tree, params)
    primary_tests = np.minimum(tree.first_test[:-1], len(tree.tests.feature) - 1)
    has_missing_branch = is_multiway & (tree.child_count > tree.tests.category_count[primary_tests])
    # A category without a branch must stop at the node, so that it gets a new leaf.
    routing_tree = replace(
        tree, unseen_to=np.where(is_multiway, STOP, tree.unseen_to).astype(np.int32)
    )
    inputs = _PrunerInputs(
        Router(routing_tree.routing_table),
        dataset.values,
        dataset.targets,
        row_indices.astype(np.int32),
        dataset.effective_weights[row_indices],
        confidence,
        -NormalDist().inv_cdf(confidence),
        np.where(is_multiway, tree.tests.feature[primary_tests], -1).astype(np.int32),
        np.where(has_missing_branch, tree.child_count - 1, -1).astype(np.int32),
        max(2, *(len(feature.categories) for feature in dataset.features)),
    )
    pruner = ErrorBasedPruner(tree, inputs)
    pruner.prune_tree(len(row_indices), workers.report_progress)
    depth, *columns = map(np.array, zip(*pruner.list_nodes(len(row_indices)), strict=True))
    branch_keys, source_nodes, child_count, value = (
        column[np.argsort(depth, kind="stable")] for column in columns
    )
    test_count = tree.test_count[source_nodes] * (source_nodes >= 0)
    pruned = Tree(
        child_count.astype(np.int32),
        test_count,
        tree.missing_to[source_nodes],
        tree.unseen_to[source_nodes],
        value.sum(axis=1),
        value,
        None,
        dataset.objective.compute_outputs(value),
        tree.tests.take(concatenate_ranges(tree.first_test[source_nodes], test_count)),
    )
    return _rebuild_category_branches(pruned, branch_keys, inputs.missing_key, params)


def _rebuild_category_branches(
    tree: Tree, branch_keys: IntArray, missing_key: int, params: GrowthParams
) -> Tree:
    """Rebuild the category lists of multiway splits, which subtree raising may have extended.

    `branch_keys` holds the category code, or `missing_key`, that leads to each node.
    """
    is_multiway = find_multiway_nodes(tree, params)
    missing_to = np.where(is_multiway | (params.missing != "learned"), -1, tree.missing_to)
    if is_multiway.any():
        children = np.flatnonzero(is_multiway[tree.parent[1:]]) + 1
        parent = tree.parent[children]
        branch = (children - tree.first_child[parent]).astype(np.int32)
        is_category = branch_keys[children] != missing_key
        missing_to[parent[~is_category]] = branch[~is_category]
        category_counts = np.bincount(
            tree.first_test[parent[is_category]], minlength=len(tree.tests.feature)
        )
        tests = replace(
            tree.tests,
            category_count=category_counts.astype(np.int32),
            category=branch_keys[children][is_category].astype(np.int32),
            category_branch=branch[is_category],
        )
        tree = replace(tree, tests=tests)
    return tree.assign_default_branches(missing_to, params.missing, is_multiway)
