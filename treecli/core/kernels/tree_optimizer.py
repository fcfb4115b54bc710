# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Grow, prune and reoptimize one tree on binned rows, to minimize a penalized loss.

A leaf's output m is the weighted mean of its rows' label vectors y, and it predicts the class c
that maximizes class_costs[c] · m[c]. Up to a term that does not depend on the tree,

    loss(row, leaf) = ‖m‖² − 2 y · m − class_costs[c] · y[c] = constant[leaf] − y · slopes[leaf]

which is the squared error plus the cost of misclassification. A tree's *cost* is its rows' weighted
loss plus, for each leaf, leaf_penalty + small_leaf_penalty / (real rows)². For Poisson deviance,
the loss is 2 m − 2 y ln m, with m raised to the floor of `tree/rates.py`.

Under monotone constraints, m[0] is clipped to the node's `bounds`, as in `tree/monotone.py`. A
split on a feature from `first_forced_feature` on is forced: it is never changed or removed.

Node arrays have shape (capacity,), except `sums`, `outputs` and `slopes` (capacity, outputs),
`bounds` (capacity, 2) and `branches` (capacity, codes). Siblings are adjacent, and a leaf's
`left_child` is 0. A node's rows are `row_indices[start:stop]`. Removed nodes stay in the arrays, so
`order` lists the reachable ones.
"""

from types import SimpleNamespace
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import log

from treecli.core import constants
from treecli.core.kernels.histogram_builder import HistogramBuilder

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)

INFINITY = cython.declare(cython.double, float("inf"))
SIZE_LIMIT_TOLERANCE = cython.declare(cython.double, constants.SIZE_LIMIT_TOLERANCE)
# Weights sum to 1 and labels have unit scale, so a smaller change in cost is rounding error.
COST_TOLERANCE = cython.declare(cython.double, 1e-13)
# With more categories than this, assigning each one to its better branch would overfit.
MAX_REASSIGNED_CATEGORIES = 8


class TreeOptimizer:
    """Holds one tree and the rows of its root. Each thread needs its own instance."""

    def __init__(self, distillation: Any, builder: Any) -> None:
        binned, row_count = distillation.binned, distillation.row_count
        self.builder, self.max_depth = builder, distillation.max_depth
        self.weights, self.class_costs = distillation.weights, distillation.loss.class_costs
        self.labels, self.has_labels = distillation.labels, len(distillation.labels) > 0
        self.classes = distillation.dataset.targets.astype(np.int32)[
            : row_count * (not self.has_labels)
        ]
        self.real_weights = distillation.dataset.weights
        self.real_targets = distillation.dataset.targets
        self.real_row_count = distillation.dataset.row_count
        self.output_size = distillation.dataset.output_size
        self.row_indices, self.scratch_indices = np.empty((2, row_count), np.int32)
        self.left_losses, self.right_losses, self.row_losses = np.empty((3, row_count))
        self.is_nominal = is_nominal = distillation.config.split_params.is_nominal
        self.directions = directions = distillation.config.split_params.directions
        self.is_constrained = directions.any()
        self.is_poisson = distillation.dataset.schema.is_poisson
        if self.is_poisson:
            self.prior_events, self.prior_weight = distillation.rate_prior
        self.first_forced_feature = distillation.first_forced_feature
        self.is_reassignable = is_nominal * (
            binned.mapper.missing_code <= MAX_REASSIGNED_CATEGORIES
        )
        # A histogram of one class, whose row weights are the loss differences.
        rows = SimpleNamespace(
            row_indices=self.row_indices,
            weights=np.empty(row_count),
            targets=self.row_losses,
            classes=np.zeros(row_count, np.int32),
            soft_labels=None,
        )
        self.histograms = HistogramBuilder(binned, rows, False, 1, np.empty(len(binned.is_mixed)))
        self.branches = np.empty((0, binned.mapper.max_bin_count), np.uint8)
        self.feature = self.left_child = self.start = self.stop = np.empty(0, np.int32)
        self.depth = self.order = self.feature
        self.bounds = np.empty((0, 2))
        self.node_count = 0

    def reserve_nodes(self, node_count: index) -> None:
        """Ensure capacity for `node_count` more nodes. Node statistics are not preserved."""
        capacity: index = 2 * (self.node_count + node_count)
        if capacity <= 2 * self.feature.shape[0]:
            return
        columns = [self.feature, self.left_child, self.start, self.stop, self.depth, self.order]
        self.feature, self.left_child, self.start, self.stop, self.depth, self.order = [
            np.resize(column, capacity) for column in columns
        ]
        # Rows may have thousands of bins, so those beyond `node_count` stay untouched.
        branches = np.zeros((capacity, self.branches.shape[1]), np.uint8)
        branches[: self.node_count] = self.branches[: self.node_count]
        self.branches = branches
        self.bounds = np.resize(self.bounds, (capacity, 2))
        self.leaf_count, self.first_size = np.empty((2, capacity), np.int32)
        self.weight, self.real_weight, self.real_count, self.constant = np.empty((4, capacity))
        self.leaf_cost, self.cost, self.penalty = np.empty((3, capacity))
        self.min_target, self.max_target = np.empty((2, capacity))
        self.sums, self.outputs, self.slopes = np.empty((3, capacity, self.output_size))
        self.is_required = np.empty(capacity, np.uint8)

    def set_leaf_rules(
        self, leaf_penalty: real, small_leaf_penalty: real, min_leaf: real, merges_pure_nodes: bool
    ) -> None:
        """Set the penalties, and the weight of real rows that a leaf must have.

        If `merges_pure_nodes`, a node whose real rows all have one target is a leaf, whatever the
        synthetic samples would gain from a split.
        """
        self.merges_pure_nodes = merges_pure_nodes
        self.leaf_penalty, self.small_leaf_penalty = leaf_penalty, small_leaf_penalty
        self.min_leaf = min_leaf * (1 - SIZE_LIMIT_TOLERANCE)

    def load_tree(self, tree: Any, root: index, region: Any) -> None:
        """Load the subtree at `root` of the `BinnedTree`, and route the `Region`'s rows."""
        row_indices: cython.int[::1] = region.row_indices
        depth: index = region.depth
        self.root_lower_bound, self.root_upper_bound = region.bounds
        features: cython.longlong[::1] = tree.feature
        left_children: cython.longlong[::1] = tree.left_child
        first_branches: cython.longlong[::1] = tree.first_branch
        branches: cython.uchar[::1] = tree.branches
        code: index
        node: index = 0
        self.node_count = 0
        self.reserve_nodes(features.shape[0])
        self.row_indices[: row_indices.shape[0]] = row_indices
        with cython.nogil:
            self.order[0], self.node_count = root, 1
            self.start[0], self.stop[0], self.depth[0] = 0, row_indices.shape[0], depth
            while node < self.node_count:
                source: index = self.order[node]
                self.feature[node], self.left_child[node] = features[source], 0
                if left_children[source]:
                    self.left_child[node] = self.node_count
                    self.order[self.node_count] = left_children[source]
                    self.order[self.node_count + 1] = left_children[source] + 1
                    self.node_count += 2
                    for code in range(self.count_codes(features[source])):
                        self.branches[node, code] = branches[first_branches[source] + code] == 1
                node += 1
            self.route_rows()

    def get_arrays(self) -> tuple[Any, ...]:
        """Return the pruned tree in breadth-first order, with low values on the left.

        The arrays are the fields of a `BinnedTree`, and then each node's output, constant,
        slopes and bounds.
        """
        position: index
        k: index
        node_count: index = 2 * self.leaf_count[0] - 1
        stride: index = self.branches.shape[1]
        columns = np.zeros((2, node_count), np.int64)
        links: cython.longlong[:, ::1] = columns
        branch_array = np.zeros(node_count * stride, np.uint8)
        branches: cython.uchar[::1] = branch_array
        constant_array, vector_array = (
            np.empty(node_count),
            np.empty((2, node_count, self.output_size)),
        )
        bound_array = np.empty((node_count, 2))
        bounds: cython.double[:, ::1] = bound_array
        constants: cython.double[::1] = constant_array
        vectors: cython.double[:, :, ::1] = vector_array
        self.order_count = 1
        for position in range(node_count):
            node: index = self.order[position]
            constants[position] = self.constant[node]
            bounds[position, 0], bounds[position, 1] = self.bounds[node, 0], self.bounds[node, 1]
            for k in range(self.output_size):
                vectors[0, position, k] = self.outputs[node, k]
                vectors[1, position, k] = self.slopes[node, k]
            if self.left_child[node]:
                # The first code goes left. For a nominal feature, that is an arbitrary convention.
                is_flipped: index = self.branches[node, 0]
                links[0, position], links[1, position] = self.feature[node], self.order_count
                self.order[self.order_count] = self.left_child[node] + is_flipped
                self.order[self.order_count + 1] = self.left_child[node] + 1 - is_flipped
                self.order_count += 2
                for k in range(self.count_codes(self.feature[node])):
                    branches[position * stride + k] = self.branches[node, k] ^ is_flipped
        first_branch = np.arange(node_count) * stride
        return (
            *columns,
            first_branch,
            branch_array,
            vector_array[0],
            constant_array,
            vector_array[1],
            bound_array,
        )

    def get_code(self, row: index, feature: index) -> index:
        if self.histograms.wide_index[feature] >= 0:
            return self.histograms.wide_codes_by_row[row, self.histograms.wide_index[feature]]
        return self.histograms.codes_by_row[row, feature]

    def count_codes(self, feature: index) -> index:
        return self.histograms.first_bin[feature + 1] - self.histograms.first_bin[feature]

    def is_forced(self, node: index) -> cython.bint:
        return self.left_child[node] > 0 and self.feature[node] >= self.first_forced_feature

    def list_nodes(self) -> None:
        """Set `order` to the reachable nodes, breadth first, and update their depths."""
        position: index = 0
        self.order[0], self.order_count = 0, 1
        while position < self.order_count:
            node: index = self.order[position]
            left: index = self.left_child[node]
            if left:
                self.order[self.order_count], self.order[self.order_count + 1] = left, left + 1
                self.depth[left] = self.depth[left + 1] = self.depth[node] + 1
                self.order_count += 2
            position += 1

    def partition_rows(self, node: index) -> None:
        """Partition a split node's rows stably between its children."""
        position: index
        start: index = self.start[node]
        middle: index = start
        right_count: index = 0
        row_count: index = self.stop[node] - start
        self.histograms.start, self.histograms.row_count = start, row_count
        self.histograms.gather_codes(self.feature[node])
        for position in range(row_count):
            row: cython.int = self.row_indices[start + position]
            branch: index = self.branches[node, self.histograms.codes[position]]
            self.row_indices[middle], self.scratch_indices[right_count] = row, row
            middle, right_count = middle + 1 - branch, right_count + branch
        for position in range(right_count):
            self.row_indices[middle + position] = self.scratch_indices[position]
        left: index = self.left_child[node]
        self.start[left], self.stop[left] = start, middle
        self.start[left + 1], self.stop[left + 1] = middle, self.stop[node]

    def route_rows(self) -> None:
        position: index
        self.list_nodes()
        for position in range(self.order_count):
            if self.left_child[self.order[position]]:
                self.partition_rows(self.order[position])
        self.has_leaf_sums = False

    def raise_child(self, node: index, child: index) -> None:
        """Replace `node`'s subtree with that of `child`."""
        code: index
        self.feature[node], self.left_child[node] = self.feature[child], self.left_child[child]
        for code in range(self.branches.shape[1]):
            self.branches[node, code] = self.branches[child, code]

    # Growth

    def grow_leaves(self, min_gain: real, max_leaves: index) -> None:
        """Replace each leaf with a greedy subtree of at most `max_leaves` leaves."""
        position: index
        self.list_nodes()
        if self.is_constrained:
            self.sum_nodes()
        self.builder.max_leaves = max_leaves
        for position in range(self.order_count):
            leaf: index = self.order[position]
            if self.left_child[leaf] or self.stop[leaf] - self.start[leaf] < 2:
                continue
            rows = self.row_indices[self.start[leaf] : self.stop[leaf]]
            self.builder.set_root_bounds(self.bounds[leaf, 0], self.bounds[leaf, 1])
            self.builder.grow_tree(rows, self.weights, self.max_depth - self.depth[leaf], min_gain)
            self.reserve_nodes(self.builder.node_count)
            self.graft_nodes(leaf)
            self.builder.clear_nodes()
        self.has_leaf_sums = False

    def graft_nodes(self, leaf: index) -> None:
        """Copy the builder's tree into `leaf`. A code that it never saw takes the heavier side."""
        source: index
        i: index
        offset: index = self.node_count - 1
        start: index = self.start[leaf]
        for source in range(self.builder.node_count):
            node: index = offset + source if source else leaf
            left: index = self.builder.left_child[source]
            feature: index = self.builder.feature[source]
            self.feature[node], self.left_child[node] = feature, offset + left if left else 0
            self.start[node] = start + self.builder.start[source]
            self.stop[node] = start + self.builder.stop[source]
            if not left:
                continue
            missing_code: index = self.count_codes(feature) - 1
            heavier_branch: index = self.builder.weight[left] < self.builder.weight[left + 1]
            cut_code: index = self.builder.cut_code[source]
            if self.is_nominal[feature]:
                cut_code = 0 if heavier_branch else missing_code
            for i in range(missing_code):
                self.branches[node, i] = i >= cut_code
            first_category: index = self.builder.first_category[source]
            for i in range(first_category, first_category + self.builder.category_count[source]):
                self.branches[node, self.builder.categories[i]] = self.builder.category_branches[i]
            missing_to: index = self.builder.missing_to[source]
            self.branches[node, missing_code] = heavier_branch if missing_to < 0 else missing_to
        self.node_count += self.builder.node_count - 1

    # Pruning

    def prune_tree(self, max_leaves: index) -> tuple[float, float, int]:
        """Prune to the subtree of minimum cost among those with at most `max_leaves` leaves.

        Return its cost, the penalties included in that cost, and its leaf count.
        """
        position: index
        with cython.nogil:
            while self.prune_nodes():
                self.route_rows()
        if self.leaf_count[0] > max_leaves:
            entry_count: index = 0
            for position in range(self.order_count):
                self.first_size[self.order[position]] = entry_count
                entry_count += min(self.leaf_count[self.order[position]], max_leaves)
            self.costs_by_size = np.empty(entry_count)
            with cython.nogil:
                self.select_best_subtree(max_leaves)
                self.prune_nodes()
        return self.cost[0], self.penalty[0], int(self.leaf_count[0])

    def sum_leaf_rows(self, node: index) -> None:
        position: index
        k: index
        weight: real = 0
        real_weight: real = 0
        real_count: index = 0
        self.min_target[node], self.max_target[node] = INFINITY, -INFINITY
        for k in range(self.output_size):
            self.sums[node, k] = 0
        for position in range(self.start[node], self.stop[node]):
            row: index = self.row_indices[position]
            row_weight: real = self.weights[row]
            weight += row_weight
            if row < self.real_row_count:
                real_weight, real_count = real_weight + self.real_weights[row], real_count + 1
                self.min_target[node] = min(self.min_target[node], self.real_targets[row])
                self.max_target[node] = max(self.max_target[node], self.real_targets[row])
            if self.has_labels:
                for k in range(self.output_size):
                    self.sums[node, k] += row_weight * self.labels[row, k]
            else:
                self.sums[node, self.classes[row]] += row_weight
        self.weight[node], self.real_weight[node] = weight, real_weight
        self.real_count[node] = real_count

    def sum_nodes(self) -> None:
        """Compute the listed nodes' statistics bottom-up, and then their outputs top-down."""
        position: index
        k: index
        for position in range(self.order_count - 1, -1, -1):
            node: index = self.order[position]
            left: index = self.left_child[node]
            if left:
                self.weight[node] = self.weight[left] + self.weight[left + 1]
                self.real_weight[node] = self.real_weight[left] + self.real_weight[left + 1]
                self.real_count[node] = self.real_count[left] + self.real_count[left + 1]
                min_target: real = min(self.min_target[left], self.min_target[left + 1])
                max_target: real = max(self.max_target[left], self.max_target[left + 1])
                self.min_target[node], self.max_target[node] = min_target, max_target
                for k in range(self.output_size):
                    self.sums[node, k] = self.sums[left, k] + self.sums[left + 1, k]
            elif not self.has_leaf_sums:
                self.sum_leaf_rows(node)
        self.has_leaf_sums, self.is_required[0] = True, True
        self.bounds[0, 0], self.bounds[0, 1] = self.root_lower_bound, self.root_upper_bound
        self.set_outputs(0)
        for position in range(self.order_count):
            if self.left_child[self.order[position]]:
                self.bound_children(self.order[position])

    def set_outputs(self, node: index) -> None:
        k: index
        for k in range(self.output_size):
            self.outputs[node, k] = self.sums[node, k] / max(self.weight[node], 1e-300)
        if self.is_poisson:
            floor: real = self.prior_events / max(self.weight[node] + self.prior_weight, 1e-100)
            self.outputs[node, 0] = max(self.outputs[node, 0], floor)
        if self.is_constrained:
            output: real = max(self.outputs[node, 0], self.bounds[node, 0])
            output = min(output, self.bounds[node, 1])
            self.outputs[node, self.output_size - 1] = 1 - output
            self.outputs[node, 0] = output

    def bound_children(self, node: index) -> None:
        """Set the children's bounds and outputs. A monotone cut divides the node's bounds."""
        child: index
        left: index = self.left_child[node]
        for child in range(left, left + 2):
            self.bounds[child, 0], self.bounds[child, 1] = (
                self.bounds[node, 0],
                self.bounds[node, 1],
            )
            self.is_required[child] = self.is_forced(node)
            self.set_outputs(child)
        feature: index = self.feature[node]
        # 0 if the split only separates missing values.
        orientation: index = self.branches[node, self.count_codes(feature) - 2]
        direction: index = self.directions[feature] * (orientation - self.branches[node, 0])
        if not direction or self.weight[left] == 0 or self.weight[left + 1] == 0:
            return
        midpoint: real = self.outputs[left, 0] / 2 + self.outputs[left + 1, 0] / 2
        if direction * (self.outputs[left + 1, 0] - self.outputs[left, 0]) < 0:
            midpoint = self.outputs[node, 0]
        is_increasing: index = direction > 0
        self.bounds[left, is_increasing] = self.bounds[left + 1, 1 - is_increasing] = midpoint
        self.set_outputs(left)
        self.set_outputs(left + 1)

    def compute_leaf_cost(self, node: index) -> None:
        """Set the node's loss coefficients, and its cost as a leaf: infinite if not allowed."""
        k: index
        best_class: index = 0
        constant: real = 0
        cost: real = 0
        for k in range(self.output_size):
            output: real = self.outputs[node, k]
            constant += output * output
            self.slopes[node, k] = 2 * output
            cost -= 2 * output * self.sums[node, k]
            if (
                self.class_costs[k] * output
                > self.class_costs[best_class] * self.outputs[node, best_class]
            ):
                best_class = k
        self.slopes[node, best_class] += self.class_costs[best_class]
        if self.is_poisson:
            constant, self.slopes[node, 0] = (
                2 * self.outputs[node, 0],
                2 * log(self.outputs[node, 0]),
            )
            cost = -self.slopes[node, 0] * self.sums[node, 0]
        self.constant[node] = constant
        cost += (
            constant * self.weight[node]
            - self.class_costs[best_class] * self.sums[node, best_class]
        )
        real_count: real = max(self.real_count[node], 1)
        self.penalty[node] = self.leaf_penalty + self.small_leaf_penalty / (real_count * real_count)
        self.leaf_cost[node] = self.penalty[node] + cost
        is_too_small: cython.bint = self.weight[node] == 0 or self.real_weight[node] < self.min_leaf
        if self.is_forced(node) or (is_too_small and not self.is_required[node]):
            self.leaf_cost[node] = INFINITY

    def prune_nodes(self) -> cython.bint:
        """Remove each split that does not lower the cost, bottom-up.

        A split with one child that is too small is replaced by the other child's subtree. Return
        True if that happened, because the rows must then be routed again.
        """
        position: index
        has_raised_subtree: cython.bint = False
        self.list_nodes()
        self.sum_nodes()
        for position in range(self.order_count - 1, -1, -1):
            node: index = self.order[position]
            left: index = self.left_child[node]
            self.compute_leaf_cost(node)
            self.cost[node], self.leaf_count[node] = self.leaf_cost[node], 1
            is_pure: cython.bint = self.min_target[node] == self.max_target[node]
            if not left or (self.merges_pure_nodes and is_pure and not self.is_forced(node)):
                self.left_child[node] = 0
                continue
            subtree_cost: real = self.cost[left] + self.cost[left + 1]
            valid_child: index = left + (self.cost[left] == INFINITY)
            if subtree_cost == INFINITY and self.left_child[valid_child]:
                self.raise_child(node, valid_child)
                self.cost[node] = min(self.cost[node], self.cost[valid_child])
                has_raised_subtree = True
            elif subtree_cost < self.cost[node] - COST_TOLERANCE:
                self.cost[node] = subtree_cost
                self.penalty[node] = self.penalty[left] + self.penalty[left + 1]
                self.leaf_count[node] = self.leaf_count[left] + self.leaf_count[left + 1]
            else:
                self.left_child[node] = 0
        self.list_nodes()
        return has_raised_subtree

    def select_best_subtree(self, max_leaves: index) -> None:
        """Prune to at most `max_leaves` leaves by dynamic programming.

        `costs_by_size[first_size[node] + i]` is the minimum cost of the node's subtrees with i + 1
        leaves: the min-plus convolution of its children's entries.
        """
        position: index
        i: index
        j: index
        for position in range(self.order_count - 1, -1, -1):
            node: index = self.order[position]
            left: index = self.left_child[node]
            first: index = self.first_size[node]
            self.leaf_count[node] = min(self.leaf_count[node], max_leaves)
            self.costs_by_size[first] = self.leaf_cost[node]
            for i in range(1, self.leaf_count[node]):
                self.costs_by_size[first + i] = INFINITY
            for i in range(self.leaf_count[left] if left else 0):
                left_cost: real = self.costs_by_size[self.first_size[left] + i]
                right_first: index = self.first_size[left + 1]
                right_size: index = min(self.leaf_count[left + 1], max_leaves - i - 1)
                for j in range(right_size):
                    self.costs_by_size[first + i + j + 1] = min(
                        self.costs_by_size[first + i + j + 1],
                        left_cost + self.costs_by_size[right_first + j],
                    )
        # Top-down, `leaf_count` becomes the number of leaves allotted to each node.
        for i in range(max_leaves):
            if self.costs_by_size[i] < self.costs_by_size[self.leaf_count[0] - 1]:
                self.leaf_count[0] = i + 1
        for position in range(self.order_count):
            node = self.order[position]
            left = self.left_child[node]
            if not left:
                continue
            size: index = self.leaf_count[node]
            best_size: index = 1
            best_cost: real = INFINITY
            min_left_size: index = max(size - self.leaf_count[left + 1], 1)
            max_left_size: index = min(self.leaf_count[left], size - 1)
            for i in range(min_left_size, max_left_size + 1):
                cost: real = (
                    self.costs_by_size[self.first_size[left] + i - 1]
                    + self.costs_by_size[self.first_size[left + 1] + size - i - 1]
                )
                if cost < best_cost:
                    best_size, best_cost = i, cost
            self.leaf_count[left], self.leaf_count[left + 1] = best_size, max(size - best_size, 1)
            if size == 1:
                self.left_child[node] = 0

    # Alternating optimization

    def optimize_splits(self) -> None:
        """Run one top-down pass of tree alternating optimization on the pruned tree.

        See Carreira-Perpiñán and Tavallali (2018). Each split is reoptimized with the subtrees and
        leaf outputs below it fixed.
        """
        position: index
        with cython.nogil:
            for position in range(self.stop[0]):
                row: index = self.row_indices[position]
                self.row_losses[row] = self.compute_row_loss(row, 0)
            position, self.order_count = 0, 1
            while position < self.order_count:
                node: index = self.order[position]
                self.optimize_split(node)
                if self.left_child[node]:
                    self.order[self.order_count] = self.left_child[node]
                    self.order[self.order_count + 1] = self.left_child[node] + 1
                    self.order_count += 2
                position += 1
            self.has_leaf_sums = False

    def compute_row_loss(self, row: index, node: index) -> real:
        """Return the loss of `row` at the leaf that it reaches from `node`."""
        k: index
        while self.left_child[node]:
            node = (
                self.left_child[node] + self.branches[node, self.get_code(row, self.feature[node])]
            )
        if not self.has_labels:
            return self.constant[node] - self.slopes[node, self.classes[row]]
        loss: real = self.constant[node]
        for k in range(self.output_size):
            loss -= self.labels[row, k] * self.slopes[node, k]
        return loss

    def compute_loss_differences(self, node: index) -> real:
        """Compute each row's loss in both subtrees of `node`, given `row_losses` for its own.

        The histogram weights become the weighted left loss minus the right loss. Return their sum
        over the rows that go right.
        """
        position: index
        left: index = self.left_child[node]
        right_sum: real = 0
        self.partition_rows(node)
        for position in range(self.start[node], self.stop[node]):
            row: index = self.row_indices[position]
            if position < self.stop[left]:
                self.left_losses[position] = self.row_losses[row]
                self.right_losses[position] = self.compute_row_loss(row, left + 1)
            else:
                self.left_losses[position] = self.compute_row_loss(row, left)
                self.right_losses[position] = self.row_losses[row]
            difference: real = self.weights[row] * (
                self.left_losses[position] - self.right_losses[position]
            )
            self.histograms.weights[position] = difference
            right_sum += difference * (position >= self.stop[left])
        return right_sum

    def optimize_split(self, node: index) -> None:
        """Give `node` its best split, or replace it by a child, and partition its rows."""
        position: index
        code: index
        if self.is_forced(node):
            return
        while self.left_child[node]:
            left: index = self.left_child[node]
            right_sum: real = self.compute_loss_differences(node)
            left_sum: real = 0
            for position in range(self.start[left], self.stop[left]):
                left_sum += self.histograms.weights[position]
            keep_left_saving: real = self.penalty[left + 1] - right_sum
            keep_right_saving: real = self.penalty[left] + left_sum
            if max(keep_left_saving, keep_right_saving) <= 0:
                break
            keeps_right: cython.bint = keep_right_saving > keep_left_saving
            for position in range(self.start[node], self.stop[node]):
                self.row_losses[self.row_indices[position]] = (
                    self.right_losses[position] if keeps_right else self.left_losses[position]
                )
            self.raise_child(node, left + keeps_right)
        if not self.left_child[node] or self.start[node] == self.stop[node]:
            self.left_child[node] = 0
            return
        self.histograms.build_full_histogram(0)
        if self.find_best_reassignment(node) <= right_sum + COST_TOLERANCE:
            return
        feature: index = self.best_feature
        first_bin: index = self.histograms.first_bin[feature]
        missing_code: index = self.count_codes(feature) - 1
        heavier_branch: cython.bint = self.weight[left] < self.weight[left + 1]
        self.feature[node] = feature
        for code in range(missing_code + 1):
            bin_sum: real = self.histograms.cells[first_bin + code]
            self.branches[node, code] = bin_sum > 0 if bin_sum != 0 else heavier_branch
            if code < missing_code and not self.is_nominal[feature]:
                self.branches[node, code] = (code > self.best_code) ^ self.is_best_flipped
        for position in range(self.start[node], self.stop[node]):
            row: index = self.row_indices[position]
            goes_right: cython.bint = self.branches[node, self.get_code(row, feature)]
            self.row_losses[row] = (
                self.right_losses[position] if goes_right else self.left_losses[position]
            )
        self.partition_rows(node)

    def find_best_reassignment(self, node: index) -> real:
        """Find the split that sends right the largest sum of loss differences, and return that sum.

        A cut is tried in both orientations. Missing values, and each category, take their better
        branch. A monotone feature can only keep its split and orientation, at another cut.
        """
        feature: index
        i: index
        best_sum: real = -INFINITY
        for feature in range(self.first_forced_feature):
            if self.directions[feature] and feature != self.feature[node]:
                continue
            first_bin: index = self.histograms.first_bin[feature]
            missing_bin: index = self.histograms.first_bin[feature + 1] - 1
            missing_sum: real = max(self.histograms.cells[missing_bin], 0.0)
            total: real = 0
            positive_sum: real = missing_sum
            for i in range(first_bin, missing_bin):
                total += self.histograms.cells[i]
                positive_sum += max(self.histograms.cells[i], 0.0)
            if positive_sum <= best_sum + COST_TOLERANCE:
                continue
            if self.is_reassignable[feature]:
                best_sum, self.best_feature = positive_sum, feature
            below: real = 0
            for i in range(first_bin, first_bin if self.is_nominal[feature] else missing_bin):
                below += self.histograms.cells[i]
                is_flipped: cython.bint = below > total - below
                if self.directions[feature]:
                    is_flipped = self.branches[node, 0]
                right_sum: real = (below if is_flipped else total - below) + missing_sum
                if right_sum > best_sum + COST_TOLERANCE:
                    best_sum, self.is_best_flipped = right_sum, is_flipped
                    self.best_feature, self.best_code = feature, i - first_bin
        return best_sum
