# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Error-based pruning with subtree raising, as in C4.5.

A raised subtree receives rows that it was not grown on, so the class weights of every node are
recomputed from the training rows. A *segment* is a tuple (node, start, stop, key): a node and the
range of its rows in the row stack. The key is the branch that leads to the node or, under a
multiway split, the category. A category without a branch gets a segment with node -1: a new leaf.
"""

from collections.abc import Callable
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import pow, sqrt

from treecli.core import constants

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)

FRACTIONAL = cython.declare(cython.int, constants.FRACTIONAL)
# C4.5 prefers the simpler tree unless its estimated errors are higher by more than this.
PRUNING_MARGIN = cython.declare(cython.double, 0.1)
C45_EPSILON = cython.declare(cython.double, constants.C45_EPSILON)


@cython.final
@cython.cclass
class ErrorBasedPruner:
    """Prunes a tree without modifying it.

    `split_source[node]` is the original node whose split is now used at `node`, or -1 for a leaf.
    """

    router: Any
    values: cython.double[:, ::1]
    targets: cython.double[::1]
    first_child: cython.longlong[::1]
    multiway_feature: cython.int[::1]
    missing_branch: cython.int[::1]
    split_source: cython.longlong[::1]
    confidence: real
    z: real
    missing_key: cython.int

    # The row stack. The rows of a segment's children are stored above its own.
    row_indices: cython.int[::1]
    weights: cython.double[::1]
    branches: cython.int[::1]

    class_totals: cython.double[::1]
    total_weight: real
    # Scratch arrays of `partition_rows`, which also reuses `key_row_count` for write positions.
    key_row_count: cython.longlong[::1]
    key_weight: cython.double[::1]
    key_node: cython.longlong[::1]

    def __init__(self, tree: Any, inputs: Any) -> None:
        self.router, self.values, self.targets = inputs.router, inputs.values, inputs.targets
        self.first_child, self.multiway_feature = tree.first_child, inputs.multiway_feature
        self.missing_branch, self.missing_key = inputs.missing_branch, inputs.missing_key
        self.split_source = np.where(
            tree.child_count > 0, np.arange(tree.node_count, dtype=np.int64), -1
        )
        self.confidence, self.z = inputs.confidence, inputs.z
        self.row_indices, self.weights, self.branches = inputs.rows, inputs.weights, inputs.rows
        self.class_totals = np.zeros(tree.value.shape[1])
        self.key_row_count, self.key_node = np.zeros((2, inputs.missing_key + 1), np.int64)
        self.key_weight = np.zeros(inputs.missing_key + 1)
        self.reserve_capacity(4 * len(inputs.rows))

    def prune_tree(self, row_count: index, check_interrupt: Callable[[], None]) -> None:
        """Visit nodes in postorder: keep each, make it a leaf, or raise its largest child."""
        # A frame is (segment, top of the row stack, child segments, children's error estimates).
        frames: list[Any] = [((0, 0, row_count, 0), row_count, None, [])]
        while frames:
            check_interrupt()
            segment, stack_top, children, estimates = frames.pop()
            node, start, stop, _ = segment
            if children is None and node >= 0 and self.split_source[node] >= 0:
                children = self.partition_rows(node, start, stop, stack_top)
            if children is not None and len(estimates) < len(children):
                frames.append((segment, stack_top, children, estimates))
                frames.append((children[len(estimates)], children[len(children) - 1][2], None, []))
                continue
            estimate: real = self.estimate_leaf_errors(start, stop)
            if children is not None:
                subtree_estimate: real = sum(estimates)
                largest_child: index = self.find_largest_child(children)
                raised_estimate: real = self.estimate_subtree_errors(
                    largest_child, start, stop, stack_top
                )
                if (
                    estimate
                    <= min(subtree_estimate, raised_estimate) + PRUNING_MARGIN + C45_EPSILON
                ):
                    self.split_source[node] = -1
                elif raised_estimate <= subtree_estimate + PRUNING_MARGIN + C45_EPSILON:
                    self.split_source[node] = self.split_source[largest_child]
                    frames.append((segment, stack_top, None, []))
                    continue
                else:
                    estimate = subtree_estimate
            if frames:
                frames[len(frames) - 1][3].append(estimate)

    def list_nodes(self, row_count: index) -> list[tuple[int, int, int, int, Any]]:
        """Return (depth, key, source, child count, class weights) per pruned node, in preorder."""
        nodes = []
        stack: list[Any] = [((0, 0, row_count, 0), row_count, 0)]
        while stack:
            (node, start, stop, key), stack_top, depth = stack.pop()
            source: index = self.split_source[node] if node >= 0 else -1
            children = self.partition_rows(node, start, stop, stack_top) if source >= 0 else []
            self.sum_class_weights(start, stop)
            nodes.append((depth, key, source, len(children), np.array(self.class_totals)))
            for child in reversed(children):
                stack.append((child, children[len(children) - 1][2], depth + 1))
        return nodes

    @cython.cfunc
    def estimate_subtree_errors(
        self, node: index, start: index, stop: index, stack_top: index
    ) -> real:
        """Return the estimated errors of the subtree at `node` on the rows in [`start`, `stop`)."""
        total: real = 0
        stack: list[Any] = [(node, start, stop, stack_top)]
        while stack:
            node, start, stop, stack_top = stack.pop()
            if node < 0 or self.split_source[node] < 0:
                total += self.estimate_leaf_errors(start, stop)
                continue
            # The topmost child is popped first, so the stack above each child is free when it is
            # processed.
            for child, child_start, child_stop, _ in self.partition_rows(
                node, start, stop, stack_top
            ):
                stack.append((child, child_start, child_stop, child_stop))
        return total

    @cython.cfunc
    def find_largest_child(self, children: list[Any]) -> index:
        """Return the child with the largest weight. Ties go to the last one."""
        max_weight: real = 0
        largest_child: index = -1
        for node, start, stop, _ in children:
            self.sum_class_weights(start, stop)
            if self.total_weight >= max_weight - C45_EPSILON:
                max_weight, largest_child = self.total_weight, node
        return largest_child

    @cython.cfunc
    def sum_class_weights(self, start: index, stop: index) -> cython.void:
        """Set `class_totals` and `total_weight` from the rows in [`start`, `stop`)."""
        position: index
        total: real = 0
        self.class_totals[:] = 0
        for position in range(start, stop):
            self.class_totals[cython.cast(index, self.targets[self.row_indices[position]])] += (
                self.weights[position]
            )
            total += self.weights[position]
        self.total_weight = total

    @cython.cfunc
    def estimate_leaf_errors(self, start: index, stop: index) -> real:
        """Return the pessimistic error estimate for a leaf with the rows in [`start`, `stop`).

        Below one error, it interpolates between the exact binomial bound for zero errors and the
        bound for one error.
        """
        k: index
        majority_weight: real = 0
        self.sum_class_weights(start, stop)
        for k in range(self.class_totals.shape[0]):
            majority_weight = max(majority_weight, self.class_totals[k])
        errors: real = max(self.total_weight - majority_weight, 0.0)
        if errors >= 1:
            return self.compute_upper_bound(self.total_weight, errors)
        zero_error_bound: real = self.total_weight * (
            1 - pow(self.confidence, 1 / self.total_weight)
        )
        return (1 - errors) * zero_error_bound + errors * self.compute_upper_bound(
            self.total_weight, 1
        )

    @cython.cfunc
    def compute_upper_bound(self, weight: real, errors: real) -> real:
        """Return the continuity-corrected Wilson upper bound on `errors` out of `weight` rows."""
        if errors + 0.5 >= weight:
            return max(weight, errors)
        z: real = self.z
        error_rate: real = (errors + 0.5) / weight
        margin: real = z * sqrt(
            error_rate * (1 - error_rate) / weight + z * z / (4 * weight * weight)
        )
        return weight * (error_rate + z * z / (2 * weight) + margin) / (1 + z * z / weight)

    @cython.cfunc
    def partition_rows(self, node: index, start: index, stop: index, stack_top: index) -> list[Any]:
        """Copy each child's rows to the stack from `stack_top`, and return the child segments."""
        position: index
        key: index
        source_node: index = self.split_source[node]
        feature: index = self.multiway_feature[source_node]
        keys: list[int] = []
        fractional_positions: list[int] = []
        routed_weight: real = 0
        self.router.route_row_range(source_node, start, stop)
        for position in range(start, stop):
            branch: index = self.branches[position]
            if branch == FRACTIONAL:
                fractional_positions.append(position)
                continue
            key = branch
            if feature >= 0:
                value: real = self.values[feature, self.row_indices[position]]
                key = cython.cast(index, value) if value == value else self.missing_key
                branch = branch if value == value else self.missing_branch[source_node]
            if not self.key_row_count[key]:
                keys.append(key)
                self.key_node[key] = self.first_child[source_node] + branch if branch >= 0 else -1
                self.key_weight[key] = 0
            self.branches[position] = key
            self.key_row_count[key] += 1
            self.key_weight[key] += self.weights[position]
            routed_weight += self.weights[position]
        keys.sort()
        self.reserve_capacity(stack_top + stop - start + len(fractional_positions) * len(keys))
        children = []
        for key in keys:
            child_stop: index = stack_top + self.key_row_count[key] + len(fractional_positions)
            children.append((self.key_node[key], stack_top, child_stop, key))
            for position in fractional_positions:
                self.row_indices[stack_top] = self.row_indices[position]
                self.weights[stack_top] = max(
                    self.weights[position] * self.key_weight[key] / routed_weight, 1e-150
                )
                stack_top += 1
            self.key_row_count[key], stack_top = stack_top, child_stop
        for position in range(start, stop):
            key = self.branches[position]
            if key != FRACTIONAL:
                destination: index = self.key_row_count[key]
                self.row_indices[destination] = self.row_indices[position]
                self.weights[destination] = self.weights[position]
                self.key_row_count[key] = destination + 1
        for key in keys:
            self.key_row_count[key] = 0
        return children

    @cython.cfunc
    def reserve_capacity(self, capacity: index) -> cython.void:
        if capacity > self.row_indices.shape[0]:
            self.row_indices = np.resize(self.row_indices, 2 * capacity)
            self.weights = np.resize(self.weights, 2 * capacity)
            self.branches = np.resize(self.branches, 2 * capacity)
            self.router.bind_rows(self.values, self.row_indices, self.branches)
