"""A decision tree stored as flat arrays.

Nodes are in breadth-first order, so the child counts determine the structure, and every node comes
after its parent.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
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
    sum_by_group,
)
from treecli.core.constants import FRACTIONAL, STOP
from treecli.core.kernels import tree_passes
from treecli.core.objective import Objective, get_objective
from treecli.core.schema import Column
from treecli.core.tree.routing_table import RoutingTable


@dataclass(frozen=True)
class SplitTests:
    """The tests of all nodes: each node's split, then its surrogates, best first.

    A numeric value <= threshold takes branch 0, or branch 1 if the test is flipped. An infinite
    threshold separates non-missing from missing values. A categorical test lists its category codes
    in ascending order, each with its branch.
    """

    feature: IntArray
    threshold: FloatArray
    flipped: NDArray[np.uint8]
    # For a split, the decrease in weight × impurity; for a surrogate, its adjusted agreement.
    score: FloatArray
    category_count: IntArray
    category: IntArray
    category_branch: IntArray

    @cached_property
    def first_category(self) -> IntArray:
        return compute_offsets(self.category_count)

    def take(self, test_indices: IntArray) -> SplitTests:
        category_indices = concatenate_ranges(
            self.first_category[test_indices], self.category_count[test_indices]
        )
        return SplitTests(
            self.feature[test_indices],
            self.threshold[test_indices],
            self.flipped[test_indices],
            self.score[test_indices],
            self.category_count[test_indices],
            self.category[category_indices],
            self.category_branch[category_indices],
        )


class SampleStatistics(NamedTuple):
    """Per node: what a confidence interval needs to know of weighted rows."""

    row_count: FloatArray
    # Kish's effective sample size, (Σ w)² / Σ w².
    effective_row_count: FloatArray
    # Of a regression node's mean, without Bessel's correction.
    standard_error: FloatArray


@dataclass(frozen=True)
class Tree:
    child_count: IntArray
    test_count: IntArray
    # The branch, FRACTIONAL or STOP, for a row that none of the node's tests can route: one whose
    # value is missing, and one whose category is not listed.
    missing_to: IntArray
    unseen_to: IntArray
    weight: FloatArray
    # Shape (nodes, classes): training weight per class, including class weights. For regression,
    # shape (nodes, 1): the mean target.
    value: FloatArray
    # The mean squared error or Poisson deviance around the mean. None for classification.
    variance: FloatArray | None
    # The output for a row that terminates at each node: a value, or class proportions.
    output: FloatArray
    tests: SplitTests
    # The splits that the user prescribed, in ascending order. Their ancestors are forced too.
    forced_nodes: IntArray = field(default_factory=lambda: np.empty(0, np.int64))
    sample_statistics: SampleStatistics | None = None

    @property
    def node_count(self) -> int:
        return len(self.child_count)

    @property
    def is_regression(self) -> bool:
        return self.variance is not None

    @property
    def objective(self) -> Objective:
        return get_objective(0 if self.is_regression else self.value.shape[1])

    @property
    def leaf_count(self) -> int:
        return int(np.count_nonzero(self.child_count == 0))

    @cached_property
    def first_child(self) -> IntArray:
        return compute_offsets(self.child_count) + 1

    @cached_property
    def is_forced(self) -> BoolArray:
        return np.bincount(self.forced_nodes, minlength=self.node_count) > 0

    @cached_property
    def first_test(self) -> IntArray:
        return compute_offsets(self.test_count)

    @cached_property
    def parent(self) -> IntArray:
        """Each node's parent index. The root is its own parent."""
        return np.append(np.int64(0), repeat_group_indices(self.child_count))

    @cached_property
    def depth(self) -> IntArray:
        return self.sum_paths(np.arange(self.node_count) > 0).astype(np.int64)

    @cached_property
    def branch_fraction(self) -> FloatArray:
        """Each node's fraction of the total weight of its parent's children; 1 at the root."""
        return np.append(1.0, self.weight[1:] / self.sum_children(self.weight)[self.parent[1:]])

    @cached_property
    def prediction(self) -> FloatArray:
        return self.objective.decode_outputs(self.output)

    @cached_property
    def risk(self) -> FloatArray:
        """Each node's training loss as a leaf: misclassified weight, squared error or deviance."""
        if self.variance is not None:
            return self.variance * self.weight
        correct_weight = self.value[np.arange(self.node_count), self.prediction.astype(np.int64)]
        return np.asarray(np.maximum(self.weight - correct_weight, 0))

    @cached_property
    def gain(self) -> FloatArray:
        """The decrease in weight × impurity at each node's split; 0 at a leaf."""
        scores: FloatArray = np.append(self.tests.score, 0.0)[self.first_test[:-1]]
        return np.where(self.child_count > 0, scores, 0.0)

    @cached_property
    def routing_tests(self) -> IntArray:
        """For each test of `routing_table`, its index in `tests`, or -1 at a leaf.

        An extra last element maps index -1 to -1.
        """
        split_tests = np.where(self.child_count > 0, self.first_test[:-1], -1)
        surrogate_tests = concatenate_ranges(
            self.first_test[:-1] + 1, np.maximum(self.test_count - 1, 0)
        )
        return np.concatenate([split_tests, surrogate_tests, [-1]]).astype(np.int32)

    @cached_property
    def routing_table(self) -> RoutingTable:
        test_indices = self.routing_tests[:-1]
        has_test, tests = test_indices >= 0, self.tests.take(test_indices[test_indices >= 0])
        records = np.full((len(test_indices), 2), np.inf)
        category_counts = np.zeros(len(test_indices), np.int32)
        links = records.view(np.int32)[:, 2:]
        links[:, 0], links[:, 1] = 0, np.arange(len(test_indices))
        records[has_test, 0] = np.where(tests.category_count, np.nan, tests.threshold)
        links[has_test, 0], category_counts[has_test] = tests.feature, tests.category_count
        split_nodes = np.flatnonzero(self.child_count)
        links[split_nodes, 1] = self.first_child[split_nodes]
        fallback = (
            np.stack([self.missing_to, self.unseen_to], axis=1) * has_test[: self.node_count, None]
        )
        first_item = compute_offsets(category_counts).astype(np.int32)
        table = RoutingTable(records, fallback, first_item, tests.category, tests.category_branch)
        if len(test_indices) == self.node_count:
            return table
        next_test = np.full(len(self.tests.feature) + 1, -1, np.int32)
        next_test[test_indices[self.node_count :] - 1] = np.arange(
            self.node_count, len(test_indices)
        )
        flipped = np.append(self.tests.flipped, np.uint8(0))[test_indices]
        return table._replace(next_test=next_test[test_indices], flipped=flipped)

    @cached_property
    def heaviest_branch(self) -> IntArray:
        """Each node's branch with the largest weight, the first on a tie; 0 at a leaf."""
        max_child_weight = np.zeros(self.node_count)
        np.maximum.at(max_child_weight, self.parent[1:], self.weight[1:])
        heaviest_children = (
            np.flatnonzero(self.weight[1:] >= max_child_weight[self.parent[1:]] * (1 - 1e-12)) + 1
        )
        parents, first_positions = np.unique(self.parent[heaviest_children], return_index=True)
        branch = np.zeros(self.node_count, np.int32)
        branch[parents] = heaviest_children[first_positions] - self.first_child[parents]
        return branch

    @cached_property
    def subtree_leaf_counts(self) -> FloatArray:
        return self.sum_subtrees(self.child_count == 0)

    def find_collapsible_nodes(self, tolerance: float | FloatArray) -> BoolArray:
        """Return a mask of the nodes whose subtree reduces the risk by at most `tolerance`."""
        return self.sum_subtrees(self.risk * (self.child_count == 0)) >= self.risk - tolerance

    @cached_property
    def leaf_number(self) -> IntArray:
        """Each leaf's 1-based number in depth-first (display) order; 0 at an inner node."""
        is_leaf = self.child_count == 0
        leaf_offsets = np.cumsum(self.subtree_leaf_counts) - self.subtree_leaf_counts
        sibling_offsets = np.append(
            0, leaf_offsets[1:] - leaf_offsets[self.first_child[self.parent[1:]]]
        )
        return np.asarray((self.sum_paths(sibling_offsets) + 1).astype(np.int64) * is_leaf)

    @cached_property
    def leaf_nodes(self) -> IntArray:
        """The leaves' node indices, in order of leaf number."""
        return np.argsort(self.leaf_number)[self.node_count - self.leaf_count :]

    def renumber_features(self, feature_indices: IntArray) -> Tree:
        """Replace each feature index by its position in the ascending `feature_indices`."""
        feature = np.searchsorted(feature_indices, self.tests.feature).astype(np.int32)
        return replace(self, tests=replace(self.tests, feature=feature))

    def expand_ordinal_splits(self, features: Sequence[Column]) -> Tree:
        """Convert threshold tests on ordinal features to categorical tests that list every level.

        Ordinal features are treated as numeric during growth.
        """
        tests = self.tests
        level_counts = np.array(
            [len(column.categories) * column.ordered for column in features], "i4"
        )
        is_ordinal_cut = (level_counts[tests.feature] > 0) & (tests.category_count == 0)
        if not is_ordinal_cut.any():
            return self
        category_count = np.where(is_ordinal_cut, level_counts[tests.feature], tests.category_count)
        test = repeat_group_indices(category_count)
        category = concatenate_ranges(np.zeros_like(category_count), category_count).astype(
            np.int32
        )
        branch = ((category > tests.threshold[test]) ^ tests.flipped[test]).astype(np.int32)
        category[~is_ordinal_cut[test]] = tests.category
        branch[~is_ordinal_cut[test]] = tests.category_branch
        expanded_tests = replace(
            tests,
            threshold=np.where(is_ordinal_cut, 0, tests.threshold),
            flipped=tests.flipped * ~is_ordinal_cut,
            category_count=category_count,
            category=category,
            category_branch=branch,
        )
        return replace(self, tests=expanded_tests)

    def get_children(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node + 1])

    def sum_children(self, node_values: FloatArray) -> FloatArray:
        return sum_by_group(self.parent[1:], node_values[1:], self.node_count)

    def sum_subtrees(self, node_values: FloatArray | BoolArray) -> FloatArray:
        """Return the sum of `node_values` over each node's subtree, including the node."""
        totals = node_values.astype(np.float64)
        tree_passes.sum_subtrees(self.parent, totals)
        return totals

    def sum_paths(self, node_values: FloatArray | BoolArray) -> FloatArray:
        """Return the sum of `node_values` on the path from the root to each node, inclusive."""
        totals = node_values.astype(np.float64)
        tree_passes.sum_paths(self.parent, totals)
        return totals

    def compute_leaf_ranges(self, node_values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the minimum and maximum of `node_values` over the leaves of each subtree."""
        is_leaf = self.child_count == 0
        minima = np.where(is_leaf, node_values, np.inf)
        maxima = np.where(is_leaf, node_values, -np.inf)
        level_starts = np.flatnonzero(np.diff(self.depth, append=-1)) + 1
        for stop, start in pairwise(level_starts[::-1].tolist()):
            # Pass copies, because `at` copies a whole operand that overlaps its output.
            np.minimum.at(minima, self.parent[start:stop], minima[start:stop].copy())
            np.maximum.at(maxima, self.parent[start:stop], maxima[start:stop].copy())
        return minima, maxima

    def take_nodes(self, nodes: IntArray) -> Tree:
        """Return the tree of `nodes`, which must be in a consistent breadth-first order."""
        return Tree(
            self.child_count[nodes],
            self.test_count[nodes],
            self.missing_to[nodes],
            self.unseen_to[nodes],
            self.weight[nodes],
            self.value[nodes],
            None if self.variance is None else self.variance[nodes],
            self.output[nodes],
            self.tests.take(concatenate_ranges(self.first_test[nodes], self.test_count[nodes])),
            np.flatnonzero(self.is_forced[nodes]),
            self.sample_statistics
            and SampleStatistics(*np.array(self.sample_statistics)[:, nodes]),
        )

    def collapse_nodes(self, is_collapsed: BoolArray, overrides_forced: bool = False) -> Tree:
        """Return the subtree in which the nodes marked in `is_collapsed` are leaves.

        Forced splits stay, unless `overrides_forced`.
        """
        is_collapsed = is_collapsed & (self.child_count > 0) & (~self.is_forced | overrides_forced)
        if not is_collapsed.any():
            return self
        kept_nodes = np.flatnonzero(self.sum_paths(is_collapsed) == is_collapsed)
        tree, is_split = self.take_nodes(kept_nodes), ~is_collapsed[kept_nodes]
        return replace(
            tree,
            child_count=tree.child_count * is_split,
            test_count=tree.test_count * is_split,
            missing_to=tree.missing_to * is_split,
            unseen_to=tree.unseen_to * is_split,
            tests=tree.tests.take(np.flatnonzero(np.repeat(is_split, tree.test_count))),
            forced_nodes=np.flatnonzero(tree.is_forced & is_split),
        )

    def assign_gains(self, weighted_impurity: FloatArray) -> Tree:
        """Set each split's score to its decrease in `weighted_impurity`, without surrogates."""
        gain = np.maximum(weighted_impurity - self.sum_children(weighted_impurity), 0)
        return replace(self, tests=replace(self.tests, score=gain[self.child_count > 0]))

    def find_best_first_leaves(self, priority: FloatArray, max_leaves: int) -> BoolArray:
        """Return a mask of the nodes left unexpanded by best-first expansion up to `max_leaves`.

        Nodes are expanded by descending `priority`, skipping any that would exceed `max_leaves`.
        """
        is_unexpanded = np.ones(self.node_count, bool)
        leaf_count, heap = 1, [(0.0, 0)]
        while heap and leaf_count < max_leaves:
            _, node = heapq.heappop(heap)
            children = self.get_children(node)
            if children and leaf_count + len(children) - 1 <= max_leaves:
                is_unexpanded[node] = False
                leaf_count += len(children) - 1
                for child in children:
                    # Round the priority so that near-ties go to the lower node index.
                    heapq.heappush(heap, (-float(f"{priority[child]:.10e}"), child))
        return is_unexpanded

    def find_nodes_to_fold(
        self, max_depth: int | None, max_leaves: int | None, first_nodes: Sequence[int] = ()
    ) -> BoolArray:
        """Return a mask of the nodes to fold in a display.

        Up to `max_leaves`, `first_nodes` are expanded first, and then the heaviest nodes.
        """
        is_folded = (
            np.zeros(self.node_count, bool) if max_depth is None else self.depth >= max_depth
        )
        if max_leaves is not None and self.leaf_count > max_leaves:
            priority = np.where(is_folded, 0.0, self.weight)
            priority[list(first_nodes)] = np.inf
            is_folded |= self.find_best_first_leaves(
                priority, max(max_leaves, int(self.child_count[0]))
            )
        return is_folded

    def assign_default_branches(
        self, learned_missing_to: IntArray, missing_strategy: str, is_multiway: BoolArray
    ) -> Tree:
        """Set `missing_to` and `unseen_to`, the branches for rows that no test routes.

        `learned_missing_to` is -1 where training did not learn a branch for missing values.
        """
        heaviest_branch = self.heaviest_branch
        is_split = self.child_count > 0
        missing_to = np.where(learned_missing_to >= 0, learned_missing_to, heaviest_branch)
        unseen_to = heaviest_branch
        if missing_strategy == "fractional":
            missing_to = np.full(self.node_count, FRACTIONAL)
            unseen_to = np.where(is_multiway, STOP, heaviest_branch)
        return replace(
            self,
            missing_to=(missing_to * is_split).astype(np.int32),
            unseen_to=(unseen_to * is_split).astype(np.int32),
        )

    def compute_importances(self, feature_count: int) -> FloatArray:
        """Return each feature's total gain. A surrogate adds gain × its adjusted agreement."""
        test_importances = self.gain[repeat_group_indices(self.test_count)]
        is_surrogate = np.ones(len(test_importances), bool)
        is_surrogate[self.first_test[:-1][self.test_count > 0]] = False
        test_importances[is_surrogate] *= self.tests.score[is_surrogate]
        return sum_by_group(self.tests.feature, test_importances, feature_count)
