# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Route rows through trees, for prediction, voting, evaluation and pruning."""

from typing import Any

import cython
import numpy as np

from treecli.core import constants

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)

FRACTIONAL = cython.declare(cython.int, constants.FRACTIONAL)
STOP = cython.declare(cython.int, constants.STOP)
# Rows routed together: enough to hide memory latency, and few enough that their values stay in the
# cache.
BATCH_SIZE = cython.declare(cython.Py_ssize_t, 256)
LEVELS_PER_COMPACTION = cython.declare(cython.Py_ssize_t, 4)


class Router:
    """Routes rows using a `RoutingTable`. `values` has shape (feature_count, row_count).

    It is thread-safe, except for `bind_rows` and `route_row_range`.
    """

    def __init__(self, table: Any) -> None:
        # Two views of the same records: thresholds[test, 0] is the threshold (NaN for a test on
        # categories), links[test, 2] the feature, and links[test, 3] the first child.
        self.thresholds, self.links = table.records, table.records.view(np.int32)
        self.fallback, self.first_item, self.item = table.fallback, table.first_item, table.item
        self.item_branch = table.item_branch
        self.next_test = table.next_test
        self.flipped = table.flipped

    def apply_test(self, test: index, value: real) -> index:
        """Return the branch that `test` selects for `value`, or -1 if it selects none."""
        if value != value:
            return -1
        if self.thresholds[test, 0] == self.thresholds[test, 0]:
            return (value > self.thresholds[test, 0]) ^ (
                self.flipped.shape[0] and self.flipped[test]
            )
        # Binary search among the test's categories.
        low: index = self.first_item[test]
        item_count: index = self.first_item[test + 1] - low
        if not item_count:
            return -1
        while item_count > 1:
            half: index = item_count >> 1
            low += half * (self.item[low + half] <= value)
            item_count -= half
        if not self.item_branch.shape[0]:
            return self.fallback[test, 1] ^ (self.item[low] == value)
        return self.item_branch[low] if self.item[low] == value else -1

    def get_next_test(self, test: index) -> index:
        """Return the surrogate to try after `test`, or -1 if there is none."""
        return self.next_test[test] if self.next_test.shape[0] else -1

    def choose_branch(self, node: index, values: cython.double[:, ::1], row: index) -> index:
        """Return the branch from the first of the node's tests that applies, or its fallback."""
        test: index = node
        while test >= 0:
            branch: index = self.apply_test(test, values[self.links[test, 2], row])
            if branch >= 0:
                return branch
            test = self.get_next_test(test)
        value: real = values[self.links[node, 2], row]
        return self.fallback[node, cython.cast(index, value == value)]

    def find_next_node(self, node: index, value: real) -> index:
        """Return the child for `value`, or `node` if its primary test selects no single child.

        It takes no array, because Cython would copy the memoryview struct for each row.
        """
        difference: real = value - self.thresholds[node, 0]
        branch: index = difference > 0
        if difference != difference:
            branch = self.apply_test(node, value)
            if branch < 0 and self.get_next_test(node) < 0:
                branch = self.fallback[node, cython.cast(index, value == value)]
            if branch < 0:
                return node
        return self.links[node, 3] + branch

    def find_terminal_nodes(
        self,
        root: index,
        values: cython.double[:, ::1],
        row_indices: cython.int[::1],
        terminal_nodes: cython.int[::1],
    ) -> None:
        """Fill `terminal_nodes`, which is parallel to `row_indices`, by routing from `root`.

        A row stops at a leaf, or at the first node whose primary test selects no single child.
        """
        batch: cython.int[:, ::1] = np.empty((3, BATCH_SIZE), np.int32)
        i: index
        _level: index
        batch_start: index = 0
        with cython.nogil:
            while batch_start < row_indices.shape[0]:
                active_count: index = min(BATCH_SIZE, row_indices.shape[0] - batch_start)
                # Each column of `batch` holds a node, a row and its position in `row_indices`.
                for i in range(active_count):
                    batch[0, i], terminal_nodes[batch_start + i] = root, root
                    batch[1, i], batch[2, i] = row_indices[batch_start + i], batch_start + i
                while active_count and values.shape[0]:
                    # Separate from the compaction below, whose stores would prevent these loads
                    # from overlapping.
                    for _level in range(LEVELS_PER_COMPACTION):
                        for i in range(active_count):
                            node: index = batch[0, i]
                            value: real = values[self.links[node, 2], batch[1, i]]
                            batch[0, i] = self.find_next_node(node, value)
                    kept_count: index = 0
                    for i in range(active_count):
                        node = batch[0, i]
                        position: index = batch[2, i]
                        batch[0, kept_count], batch[1, kept_count], batch[2, kept_count] = (
                            node,
                            batch[1, i],
                            position,
                        )
                        kept_count += (self.links[node, 3] != node) & (
                            terminal_nodes[position] != node
                        )
                        terminal_nodes[position] = node
                    active_count = kept_count
                batch_start += BATCH_SIZE

    def trace_rows(
        self,
        tree: Any,
        values: cython.double[:, ::1],
        row_indices: cython.int[::1],
        start_nodes: cython.int[::1],
        visits: Any,
        terminal_only: cython.bint,
    ) -> tuple[int, int]:
        """Record in `visits` the nodes that each row reaches from its start node, depth first.

        `start_nodes` is parallel to `row_indices`. Tracing stops early when `visits` might not have
        capacity for another row. Return the number of rows traced and of visits recorded.
        """
        first_child: cython.longlong[::1] = tree.first_child
        branch_fraction: cython.double[::1] = tree.branch_fraction
        visit_row: cython.int[::1] = visits.row
        visit_node: cython.int[::1] = visits.node
        visit_fraction: cython.double[::1] = visits.fraction
        visit_is_terminal: cython.uchar[::1] = visits.is_terminal
        visit_test: cython.int[::1] = visits.test
        stack_nodes: cython.int[::1] = np.empty(tree.node_count, np.int32)
        stack_fractions: cython.double[::1] = np.empty(tree.node_count)
        traced_count: index = 0
        visit_count: index = 0
        child: index
        with cython.nogil:
            while (
                traced_count < row_indices.shape[0]
                and visit_count <= visit_row.shape[0] - stack_nodes.shape[0]
            ):
                row: index = row_indices[traced_count]
                node: index = start_nodes[traced_count]
                fraction: real = 1
                stack_size: index = 0
                while True:
                    child_start: index = first_child[node]
                    child_stop: index = first_child[node + 1]
                    branch: index = (
                        STOP if child_start == child_stop else self.choose_branch(node, values, row)
                    )
                    if branch == STOP or not terminal_only:
                        test: index = -1 if child_start == child_stop else node
                        while (
                            test >= 0
                            and self.apply_test(test, values[self.links[test, 2], row]) < 0
                        ):
                            test = self.get_next_test(test)
                        visit_row[visit_count] = row
                        visit_node[visit_count] = node
                        visit_test[visit_count] = test
                        visit_fraction[visit_count] = fraction
                        visit_is_terminal[visit_count] = branch == STOP
                        visit_count += 1
                    if branch >= 0:
                        node = child_start + branch
                        continue
                    if branch == FRACTIONAL:
                        for child in range(child_stop - 1, child_start - 1, -1):
                            stack_nodes[stack_size] = child
                            stack_fractions[stack_size] = fraction * branch_fraction[child]
                            stack_size += 1
                    if not stack_size:
                        break
                    stack_size -= 1
                    node, fraction = stack_nodes[stack_size], stack_fractions[stack_size]
                traced_count += 1
        return traced_count, visit_count

    def bind_rows(
        self, values: cython.double[:, ::1], row_indices: cython.int[::1], branches: cython.int[::1]
    ) -> None:
        """Store the arrays for `route_row_range`, which is called too often to acquire them."""
        self.bound_values = values
        self.bound_row_indices = row_indices
        self.bound_branches = branches

    def route_row_range(self, node: index, start: index, stop: index) -> None:
        """Write the branch at `node` for the bound rows at positions [`start`, `stop`)."""
        position: index
        for position in range(start, stop):
            row: index = self.bound_row_indices[position]
            self.bound_branches[position] = self.choose_branch(node, self.bound_values, row)
