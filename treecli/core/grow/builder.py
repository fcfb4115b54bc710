"""Collect nodes and splits during growth, and assemble them into a `Tree`."""

from collections.abc import Sequence

import numpy as np

from treecli.core.arrays import BoolArray, FloatArray, IntArray
from treecli.core.grow import thresholds
from treecli.core.grow.params import GrowthParams
from treecli.core.grow.splitter import NodeBatch, NodeTests, Splits
from treecli.core.objective import Objective
from treecli.core.schema import Column
from treecli.core.tree.tree import SplitTests, Tree


class TreeBuilder:
    """Nodes are indexed in insertion order until `build_tree` sorts them breadth first."""

    def __init__(
        self, features: Sequence[Column], params: GrowthParams, objective: Objective
    ) -> None:
        self.features, self.params, self.objective = features, params, objective
        self.node_count = 0
        self._nodes: list[tuple[FloatArray, FloatArray, FloatArray]] = []
        self._sort_keys: list[IntArray] = []
        self._splits: list[tuple[IntArray, IntArray, IntArray]] = []
        no_indices, no_values = np.empty(0, np.int32), np.empty(0)
        self._tests = [
            NodeTests(
                no_indices,
                no_indices,
                no_values,
                no_values,
                no_indices > 0,
                no_values,
                no_indices,
                no_indices,
                no_indices,
            )
        ]

    def add_nodes(
        self, nodes: NodeBatch, depth: IntArray | int, first_row: IntArray | int = 0
    ) -> IntArray:
        """Add `nodes` and return their indices.

        Nodes of the same depth are ordered by `first_row`, and then by insertion order.
        """
        self._nodes.append((nodes.weight, nodes.value, nodes.variance))
        self._sort_keys.append((np.full(nodes.node_count, depth, np.int64) << 44) + first_row)
        self.node_count += nodes.node_count
        return np.arange(self.node_count - nodes.node_count, self.node_count)

    def add_splits(self, node_indices: IntArray, splits: Splits) -> None:
        self._splits.append((node_indices, splits.child_count, splits.missing_to))
        self._tests += [tests._replace(node=node_indices[tests.node]) for tests in splits.tests]

    def get_breadth_first_order(self) -> IntArray:
        """Return the insertion index of each node, in the node order of the built tree."""
        return np.argsort(np.concatenate(self._sort_keys), kind="stable")

    def build_tree(self) -> Tree:
        order = self.get_breadth_first_order()
        weight, value, variance = (
            np.concatenate(column)[order] for column in zip(*self._nodes, strict=True)
        )
        position = np.empty(self.node_count, np.int64)
        position[order] = np.arange(self.node_count)
        child_count, missing_to = np.zeros((2, self.node_count), np.int32)
        for node_indices, child_counts, missing_branches in self._splits:
            child_count[position[node_indices]] = child_counts
            missing_to[position[node_indices]] = missing_branches
        node_tests = NodeTests(*map(np.concatenate, zip(*self._tests, strict=True)))
        test_nodes = position[node_tests.node]
        tree = Tree(
            child_count=child_count,
            test_count=np.bincount(test_nodes, minlength=self.node_count).astype(np.int32),
            missing_to=missing_to,
            unseen_to=missing_to,
            weight=weight,
            value=value,
            variance=variance if self.objective.is_regression else None,
            output=self.objective.compute_outputs(value),
            tests=self._build_split_tests(node_tests).take(np.argsort(test_nodes, kind="stable")),
        )
        is_multiway = find_multiway_nodes(tree, self.params)
        return tree.assign_default_branches(missing_to, self.params.missing, is_multiway)

    def _build_split_tests(self, node_tests: NodeTests) -> SplitTests:
        is_cut, threshold = node_tests.category_count == 0, np.zeros(len(node_tests.node))
        threshold[is_cut] = thresholds.compute_thresholds(
            self.features,
            node_tests.feature[is_cut],
            node_tests.low[is_cut],
            node_tests.high[is_cut],
        )
        return SplitTests(
            feature=node_tests.feature.astype(np.int32),
            threshold=threshold,
            flipped=node_tests.flipped.astype(np.uint8),
            score=node_tests.score,
            category_count=node_tests.category_count.astype(np.int32),
            category=node_tests.category.astype(np.int32),
            category_branch=node_tests.category_branch.astype(np.int32),
        )


def find_multiway_nodes(tree: Tree, params: GrowthParams) -> BoolArray:
    """Return a mask of the nodes that have one branch per category."""
    category_counts = np.pad(tree.tests.category_count, (0, 1))[tree.first_test[:-1]]
    return np.asarray((category_counts > 0) & (tree.child_count > 0) & (params.split == "multiway"))
