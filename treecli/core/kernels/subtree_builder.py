# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Grow binary trees on binned rows, depth-first or best-first, without the GIL.

`row_indices` is partitioned in place, so each node's rows are a contiguous range of it. `values`
has shape (features, rows); the node arrays are the columns of a `NodeTable`.
"""

from types import SimpleNamespace
from typing import Any

import cython
import numpy as np

from treecli.core import constants
from treecli.core.kernels.histogram_builder import HistogramBuilder
from treecli.core.kernels.histogram_splitter import HistogramSplitter
from treecli.core.kernels.node_statistics import NodeSummarizer

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)

# Sentinels in `feature`: a node with no split, and a node deferred to another builder.
LEAF = cython.declare(cython.int, -1)
DEFERRED = cython.declare(cython.int, constants.DEFERRED)
INFINITY = cython.declare(cython.double, float("inf"))
GAIN_TIE_TOLERANCE = cython.declare(cython.double, constants.GAIN_TIE_TOLERANCE)
SIZE_LIMIT_TOLERANCE = cython.declare(cython.double, constants.SIZE_LIMIT_TOLERANCE)
# `check_interrupt` is called each time this many rows have been split.
INTERRUPT_CHECK_ROWS = cython.declare(cython.Py_ssize_t, 500_000)
# A larger full histogram would not stay in the cache.
MAX_FULL_HISTOGRAM_CELLS = cython.declare(cython.Py_ssize_t, 1 << 19)
MAX_SUBDIVIDED_BINS = cython.declare(cython.Py_ssize_t, constants.MAX_SUBDIVIDED_BINS)
SLOT_COUNT = cython.declare(cython.Py_ssize_t, 24)
# Histogram subtraction is too imprecise if the minimum row weight is below MIN_WEIGHT_FRACTION of
# the root's weight, or if a node's squared error is below MIN_ERROR_FRACTION of that of the
# ancestor whose histogram was built directly.
MIN_WEIGHT_FRACTION = cython.declare(cython.double, 1e-8)
MIN_ERROR_FRACTION = cython.declare(cython.double, 1e-5)


class SubtreeBuilder:
    """A per-thread tree builder that appends trees to `nodes`, a `NodeTable`.

    A pending node keeps its full histogram in a pool of SLOT_COUNT *slots*. Only its smaller
    child's histogram is then built; the larger child's is obtained by subtraction.
    """

    def __init__(self, config: Any, nodes: Any, row_count: int, check_interrupt: Any) -> None:
        binned, params, growth_params = config.binned, config.split_params, config.growth_params
        node = SimpleNamespace(
            row_indices=np.empty(row_count, np.int32),
            weights=np.empty(row_count),
            classes=np.empty(row_count, np.int32),
            targets=np.empty(row_count),
            residuals=np.empty(row_count),
            labels=np.empty(row_count, np.int8),
            is_unweighted=config.is_unweighted,
            soft_labels=config.soft_labels,
            weight=np.empty(1),
            value=np.empty((1, params.output_size)),
            variance=np.zeros(1),
        )
        feature_count, stride = len(params.is_nominal), config.stride
        # Layout of `cells`: one feature's histogram, its subdivided bins, and then the slots.
        self.first_slot = 2 * max(binned.mapper.max_bin_count + 2, MAX_SUBDIVIDED_BINS) * stride
        self.slot_size = int(binned.mapper.first_bin[feature_count]) * stride
        uses_full_histograms = (config.max_features or feature_count) == feature_count > 1
        uses_full_histograms = (
            uses_full_histograms
            and not config.uses_random_cuts
            and self.slot_size <= MAX_FULL_HISTOGRAM_CELLS
        )
        self.min_full_rows = (
            self.slot_size // feature_count if uses_full_histograms else row_count + 1
        )
        cells = np.empty(self.first_slot + self.slot_size * SLOT_COUNT * uses_full_histograms)
        self.builder = HistogramBuilder(binned, node, params.is_regression, stride, cells)
        self.splitter = HistogramSplitter(config, node, self.builder)
        self.criterion, self.summarizer = self.splitter.criterion, NodeSummarizer(node, params)
        # The sorter's buffers are unused while rows are partitioned.
        sorter = self.splitter.sorter
        self.scratch_indices = sorter.positions
        self.scratch_targets, self.scratch_weights = sorter.sorted_values, sorter.scratch_values
        self.free_slots = np.empty(SLOT_COUNT, np.int32)
        self.slot_center, self.slot_squared_error = np.empty((2, SLOT_COUNT))
        self.all_targets, self.check_interrupt = config.targets, check_interrupt
        self.bin_low, self.bin_high = binned.mapper.low, binned.mapper.high
        self.is_mixed, self.values = binned.is_mixed, binned.values
        self.branch_by_code = np.empty(binned.mapper.max_bin_count, np.uint8)
        self.max_leaves = min(growth_params.max_leaves or row_count, row_count)
        self.is_best_first = growth_params.max_leaves is not None
        self.min_split = max(growth_params.min_split, 2 * params.min_leaf) * (
            1 - SIZE_LIMIT_TOLERANCE
        )
        self.min_gain_per_weight = (
            growth_params.min_gain * (1 - GAIN_TIE_TOLERANCE) / self.criterion.gain_scale
        )
        self.min_deferred_rows, self.max_deferred_rows = 0, 0
        self.nodes = nodes
        self.node_count = 0
        self.class_entry_count = 0
        self.category_entry_count = 0
        self.pending_nodes, self.node_slot = np.empty((2, len(nodes.feature)), np.int32)
        # Shape (nodes, 2): the range that monotone constraints leave for a node's first output.
        self.bounds = np.empty((len(nodes.feature) if self.criterion.is_constrained else 0, 2))
        self.set_root_bounds(-INFINITY, INFINITY)
        self.bind_nodes()

    def set_root_bounds(self, lower_bound: real, upper_bound: real) -> None:
        """Set the `bounds` of the roots of the trees that are grown next."""
        self.root_lower_bound, self.root_upper_bound = lower_bound, upper_bound

    def bind_nodes(self) -> None:
        nodes = self.nodes
        self.start, self.middle, self.stop = nodes.start, nodes.middle, nodes.stop
        self.depth, self.left_child, self.feature = nodes.depth, nodes.left_child, nodes.feature
        self.weight, self.mean, self.variance = nodes.weight, nodes.mean, nodes.variance
        self.gain, self.cut_code, self.missing_to = nodes.gain, nodes.cut_code, nodes.missing_to
        self.low_code, self.low, self.high = nodes.low_code, nodes.low, nodes.high
        self.first_class, self.class_count = nodes.first_class, nodes.class_count
        self.first_category, self.category_count = nodes.first_category, nodes.category_count
        self.classes, self.class_weights = nodes.classes, nodes.class_weights
        self.categories, self.category_branches = nodes.categories, nodes.category_branches

    def bind_rows(self, row_indices: cython.int[::1], weights: cython.double[::1]) -> None:
        self.row_indices = row_indices
        self.builder.row_indices = row_indices
        self.splitter.sorter.row_indices = row_indices
        self.all_weights = weights
        if self.summarizer.is_unweighted:
            self.builder.weights = weights

    def reserve_lists(self) -> None:
        """Reserve capacity for the classes and categories of two more nodes."""
        if not self.has_capacity():
            self.nodes = self.nodes.extend_lists(
                2 * (self.class_entry_count + self.criterion.class_count),
                2 * (self.category_entry_count + self.branch_by_code.shape[0]),
            )
            self.bind_nodes()

    def has_capacity(self) -> cython.bint:
        return (
            self.class_entry_count + 2 * self.criterion.class_count <= self.classes.shape[0]
            and self.category_entry_count + 2 * self.branch_by_code.shape[0]
            <= self.categories.shape[0]
        )

    def take_nodes(self) -> Any:
        """Return the nodes grown since the last call. The next tree overwrites them."""
        with cython.nogil:
            self.fill_cut_values()
        nodes = self.nodes.truncate_columns(
            self.node_count, self.class_entry_count, self.category_entry_count
        )
        self.clear_nodes()
        return nodes

    def clear_nodes(self) -> None:
        self.node_count, self.class_entry_count, self.category_entry_count = 0, 0, 0

    def defer_nodes(self, min_rows: index, max_rows: index) -> None:
        """Mark nodes with `min_rows` to `max_rows` rows as DEFERRED instead of splitting them."""
        self.min_deferred_rows, self.max_deferred_rows = min_rows, max_rows

    def grow_tree(
        self,
        row_indices: cython.int[::1],
        weights: cython.double[::1],
        max_depth: index,
        min_gain: real = 0,
        seed: cython.ulonglong = 0,
    ) -> None:
        """Append one tree, partitioning `row_indices` in place.

        `weights` is indexed by row, not by position. `seed` determines the sampled features and the
        random cuts.
        """
        position: index
        self.bind_rows(row_indices, weights)
        self.max_depth, self.min_gain = max_depth, min_gain
        self.reserve_lists()
        with cython.nogil:
            if self.splitter.max_features < self.splitter.features.shape[0]:
                for position in range(self.splitter.features.shape[0]):
                    self.splitter.features[position] = position
            self.splitter.random_state = seed
            self.max_node_count = self.node_count + 2 * self.max_leaves - 1
            self.search_node(self.add_root(), -1)
            has_pending_nodes: cython.bint = self.grow_node_batch()
        while has_pending_nodes:
            self.check_interrupt()
            self.reserve_lists()
            with cython.nogil:
                has_pending_nodes = self.grow_node_batch()

    def search_each_feature(
        self, row_indices: cython.int[::1], weights: cython.double[::1]
    ) -> None:
        """Append one node per feature, with that feature's best split of `row_indices`."""
        feature: index
        self.bind_rows(row_indices, weights)
        self.reserve_lists()
        with cython.nogil:
            root: index = self.add_root()
            offset: index = self.get_slot_offset(self.build_node_histogram(root))
        for feature in range(self.splitter.is_nominal.shape[0]):
            self.reserve_lists()
            with cython.nogil:
                self.splitter.init_node(offset, 0)
                self.splitter.search_feature(feature, False)
                self.record_split(root + feature)
        self.node_count = root + self.splitter.is_nominal.shape[0]

    def search_histograms(self, level: Any, histograms: cython.double[:, ::1]) -> None:
        """Write one node per node of `level`, with the best split of its full histogram.

        `histograms` has shape (nodes, bins × stride).
        """
        node: index
        for node in range(histograms.shape[0]):
            self.reserve_lists()
            self.criterion.node_weight = level.weight[node:]
            self.criterion.node_variance = level.variance[node:]
            self.criterion.node_value, self.builder.cells = level.value[node:], histograms[node]
            self.splitter.init_node(0, 0)
            self.splitter.find_split()
            self.record_split(node)
        self.node_count = histograms.shape[0]

    def add_root(self) -> index:
        position: index
        root: index = self.node_count
        self.node_count, self.pending_count, self.free_slot_count = root + 1, 0, SLOT_COUNT
        for position in range(SLOT_COUNT):
            self.free_slots[position] = SLOT_COUNT - 1 - position
        min_weight: real = self.all_weights[self.row_indices[0]]
        for position in range(self.row_indices.shape[0]):
            self.builder.targets[position] = self.all_targets[self.row_indices[position]]
        for position in range(0 if self.summarizer.is_unweighted else self.row_indices.shape[0]):
            self.builder.weights[position] = self.all_weights[self.row_indices[position]]
            min_weight = min(min_weight, self.builder.weights[position])
        self.load_node(root, 0, self.row_indices.shape[0], 0)
        self.criterion.lower_bound = self.root_lower_bound
        self.criterion.upper_bound = self.root_upper_bound
        if self.criterion.is_constrained:
            self.bounds[root, 0] = self.root_lower_bound
            self.bounds[root, 1] = self.root_upper_bound
        self.can_subtract = min_weight >= MIN_WEIGHT_FRACTION * self.weight[root]
        # Subtraction leaves rounding error in bins that have no rows.
        self.splitter.histogram_search.max_empty_weight = min_weight / 2
        return root

    def grow_node_batch(self) -> cython.bint:
        """Split pending nodes. Return True if paused for an interrupt check or for capacity."""
        row_count: index = 0
        while self.pending_count and self.node_count < self.max_node_count:
            if row_count > INTERRUPT_CHECK_ROWS or not self.has_capacity():
                return True
            node: index = self.pop_node()
            self.add_children(node)
            row_count += self.stop[node] - self.start[node]
        return False

    def pop_node(self) -> index:
        """Pop from `pending_nodes`, which is a stack or, for best-first growth, a binary heap."""
        self.pending_count -= 1
        last_node: index = self.pending_nodes[self.pending_count]
        if not self.is_best_first:
            return last_node
        best_node: index = self.pending_nodes[0]
        position: index = 0
        while 2 * position + 1 < self.pending_count:
            child: index = 2 * position + 1
            if child + 1 < self.pending_count:
                child += self.has_higher_priority(
                    self.pending_nodes[child + 1], self.pending_nodes[child]
                )
            if not self.has_higher_priority(self.pending_nodes[child], last_node):
                break
            self.pending_nodes[position], position = self.pending_nodes[child], child
        self.pending_nodes[position] = last_node
        return best_node

    def push_node(self, node: index) -> None:
        position: index = self.pending_count
        self.pending_count += 1
        while (
            self.is_best_first
            and position
            and self.has_higher_priority(node, self.pending_nodes[position - 1 >> 1])
        ):
            self.pending_nodes[position] = self.pending_nodes[position - 1 >> 1]
            position = position - 1 >> 1
        self.pending_nodes[position] = node

    def has_higher_priority(self, node: index, other_node: index) -> cython.bint:
        """Return whether `node` precedes `other_node`: by gain, then in breadth-first order."""
        if abs(self.gain[node] - self.gain[other_node]) > 1e-11 * self.gain[other_node]:
            return self.gain[node] > self.gain[other_node]
        if self.depth[node] != self.depth[other_node]:
            return self.depth[node] < self.depth[other_node]
        return self.start[node] < self.start[other_node]

    def add_children(self, node: index) -> None:
        start: index = self.start[node]
        middle: index = self.middle[node]
        stop: index = self.stop[node]
        depth: index = self.depth[node] + 1
        left_child: index = self.node_count
        self.left_child[node], self.node_count = left_child, left_child + 2
        if self.criterion.is_constrained:
            self.bound_children(node)
        is_right_smaller: index = stop - middle < middle - start
        if is_right_smaller:
            self.load_node(left_child + 1, middle, stop, depth)
        else:
            self.load_node(left_child, start, middle, depth)
        larger_row_count: index = stop - start - self.builder.row_count
        slot: index = self.node_slot[node]
        smaller_slot: index = -1
        needs_histogram: cython.bint = larger_row_count >= max(
            self.min_full_rows, self.max_deferred_rows + 1
        )
        if slot >= 0 and needs_histogram and depth < self.max_depth:
            smaller_slot = self.build_slot_histogram(
                self.slot_center[slot], self.slot_squared_error[slot]
            )
            self.builder.subtract_histogram(
                self.get_slot_offset(slot), self.get_slot_offset(smaller_slot)
            )
        else:
            slot = self.release_slot(slot)
        first_pending: index = self.pending_count
        self.search_node(left_child + is_right_smaller, smaller_slot)
        if is_right_smaller:
            self.load_node(left_child, start, middle, depth)
        else:
            self.load_node(left_child + 1, middle, stop, depth)
        self.search_node(left_child + 1 - is_right_smaller, slot)
        if self.pending_count == first_pending + 2 and not self.is_best_first:
            # Growing the smaller child first bounds the slots in use by log₂ of the row count.
            self.pending_nodes[first_pending] = left_child + 1 - is_right_smaller
            self.pending_nodes[first_pending + 1] = left_child + is_right_smaller

    def bound_children(self, node: index) -> None:
        """Copy the node's bounds to its children. A monotone cut divides them at the midpoint."""
        k: index
        left_child: index = self.left_child[node]
        feature: index = self.feature[node]
        for k in range(2):
            self.bounds[left_child, k] = self.bounds[left_child + 1, k] = self.bounds[node, k]
        missing_code: index = (
            self.builder.first_bin[feature + 1] - self.builder.first_bin[feature] - 1
        )
        if self.splitter.directions[feature] and self.cut_code[node] < missing_code:
            midpoint: real = (
                self.compute_first_output(self.start[node], self.middle[node]) / 2
                + self.compute_first_output(self.middle[node], self.stop[node]) / 2
            )
            is_increasing: index = self.splitter.directions[feature] > 0
            self.bounds[left_child, is_increasing] = midpoint
            self.bounds[left_child + 1, 1 - is_increasing] = midpoint

    def compute_first_output(self, start: index, stop: index) -> real:
        """Return the mean target of a range of rows, or the first of two classes' proportion."""
        position: index
        total_weight: real = 0
        target_sum: real = 0
        for position in range(start, stop):
            weight: real = 1 if self.summarizer.is_unweighted else self.builder.weights[position]
            total_weight += weight
            target_sum += weight * self.builder.targets[position]
        mean: real = target_sum / total_weight
        return mean if self.builder.is_regression else 1 - mean

    def get_slot_offset(self, slot: index) -> index:
        return self.first_slot + slot * self.slot_size if slot >= 0 else -1

    def build_slot_histogram(self, center: real, squared_error: real) -> index:
        """Build the loaded node's full histogram in a free slot, and return the slot."""
        self.free_slot_count -= 1
        slot: index = self.free_slots[self.free_slot_count]
        self.slot_center[slot], self.slot_squared_error[slot] = center, squared_error
        self.builder.center = center
        self.builder.build_full_histogram(self.get_slot_offset(slot))
        return slot

    def build_node_histogram(self, node: index) -> index:
        """Return the slot of the loaded node's full histogram, or -1 if the node is too small."""
        self.builder.center = self.mean[node]
        if self.builder.row_count < self.min_full_rows:
            return -1
        squared_error: real = self.variance[node] * self.weight[node] * self.builder.is_regression
        return self.build_slot_histogram(self.mean[node], squared_error)

    def release_slot(self, slot: index) -> index:
        """Free `slot` unless it is -1, and return -1."""
        if slot >= 0:
            self.free_slots[self.free_slot_count] = slot
            self.free_slot_count += 1
        return -1

    def load_node(self, node: index, start: index, stop: index, depth: index) -> None:
        """Make `node` the histogram builder's current node, and record it as a leaf."""
        position: index
        k: index
        self.builder.start, self.builder.row_count = start, stop - start
        for position in range(0 if self.builder.is_regression else stop - start):
            self.builder.labels[position] = cython.cast(
                cython.int, self.builder.targets[start + position]
            )
        if self.builder.has_soft_labels:
            self.summarize_soft_labels(start, stop)
        else:
            self.summarizer.summarize_node(0, start, stop)
        weight: real = self.criterion.node_weight[0]
        self.start[node], self.stop[node], self.depth[node] = start, stop, depth
        self.left_child[node], self.feature[node], self.weight[node] = 0, LEAF, weight
        self.first_class[node], self.class_count[node] = self.class_entry_count, 0
        self.first_category[node], self.category_count[node] = 0, 0
        self.mean[node] = self.criterion.node_value[0, 0]
        self.variance[node] = self.criterion.node_variance[0]
        if self.builder.is_regression:
            return
        max_class_weight: real = 0
        sum_of_squares: real = 0
        for k in range(self.criterion.class_count):
            class_weight: real = self.criterion.node_value[0, k]
            self.classes[self.class_entry_count] = k
            self.class_weights[self.class_entry_count] = class_weight
            self.class_entry_count += class_weight > 0
            max_class_weight = max(max_class_weight, class_weight)
            sum_of_squares = sum_of_squares + class_weight * class_weight
        self.class_count[node] = self.class_entry_count - self.first_class[node]
        self.mean[node] = max_class_weight / weight
        self.variance[node] = 1 - sum_of_squares / (weight * weight)

    def summarize_soft_labels(self, start: index, stop: index) -> None:
        position: index
        k: index
        total_weight: real = 0
        for k in range(self.criterion.class_count):
            self.criterion.node_value[0, k] = 0
        for position in range(start, stop):
            weight: real = self.builder.weights[position]
            total_weight += weight
            for k in range(self.criterion.class_count):
                probability: real = self.builder.soft_labels[self.builder.row_indices[position], k]
                self.criterion.node_value[0, k] += weight * probability
        self.criterion.node_weight[0] = total_weight

    def can_split(self, node: index) -> cython.bint:
        k: index
        is_regression: cython.bint = self.builder.is_regression
        if not (self.variance[node] > 0 if is_regression else self.class_count[node] > 1):
            return False
        if self.min_gain > 0 and self.variance[node] * self.weight[node] < self.min_gain:
            return False
        row_count: real = self.weight[node]
        if self.criterion.has_class_weights and is_regression:
            row_count /= self.criterion.min_class_weight
        elif self.criterion.has_class_weights:
            row_count = 0
            for k in range(self.criterion.class_count):
                row_count += self.criterion.node_value[0, k] * self.criterion.rows_per_weight[k]
        return self.depth[node] < self.max_depth and row_count >= self.min_split

    def search_node(self, node: index, slot: index) -> None:
        """If the loaded node has a split, partition its rows and add it to `pending_nodes`.

        `slot` holds the node's full histogram, or is -1.
        """
        row_count: index = self.builder.row_count
        if self.can_split(node):
            self.feature[node] = DEFERRED
        if (
            self.feature[node] == LEAF
            or self.min_deferred_rows <= row_count <= self.max_deferred_rows
        ):
            self.release_slot(slot)
            return
        squared_error: real = self.variance[node] * self.weight[node]
        if (
            slot < 0
            or row_count < self.min_full_rows
            or squared_error < MIN_ERROR_FRACTION * self.slot_squared_error[slot]
        ):
            self.release_slot(slot)
            slot = self.build_node_histogram(node)
        else:
            self.builder.center = self.slot_center[slot]
        min_gain: real = max(self.min_gain, self.min_gain_per_weight * self.weight[node])
        if self.criterion.is_constrained:
            self.criterion.lower_bound = self.bounds[node, 0]
            self.criterion.upper_bound = self.bounds[node, 1]
        self.splitter.init_node(self.get_slot_offset(slot), min_gain)
        self.splitter.find_split()
        if self.splitter.gain < min_gain:
            self.feature[node] = LEAF
            self.release_slot(slot)
            return
        self.record_split(node)
        self.partition_rows(node)
        # A slot must stay free for each of the next two children.
        can_keep_slot: cython.bint = self.can_subtract and self.free_slot_count >= 2
        self.node_slot[node] = slot if can_keep_slot else self.release_slot(slot)
        self.push_node(node)

    def record_split(self, node: index) -> None:
        position: index
        feature: index = self.splitter.feature
        self.feature[node] = feature
        self.gain[node] = self.splitter.gain * self.criterion.gain_scale
        self.first_category[node], self.category_count[node] = self.category_entry_count, 0
        if feature < 0:
            return
        self.low_code[node] = self.splitter.previous_code
        self.cut_code[node] = self.splitter.cut_code
        self.low[node], self.high[node] = -INFINITY, INFINITY
        self.missing_to[node] = self.splitter.missing_to
        for position in range(self.splitter.category_count):
            code: cython.int = self.splitter.categories[position]
            self.branch_by_code[code] = self.splitter.category_branches[position]
            if code == self.splitter.first_bin[feature + 1] - self.splitter.first_bin[feature] - 1:
                self.missing_to[node] = self.branch_by_code[code]
            else:
                self.categories[self.category_entry_count] = code
                self.category_branches[self.category_entry_count] = self.branch_by_code[code]
                self.category_entry_count += 1
        self.category_count[node] = self.category_entry_count - self.first_category[node]

    def partition_rows(self, node: index) -> None:
        """Partition the loaded node's rows stably, with branchless writes to both sides."""
        position: index
        self.builder.gather_codes(self.feature[node])
        if self.splitter.category_count:
            for position in range(self.builder.row_count):
                self.builder.codes[position] = self.branch_by_code[self.builder.codes[position]]
        else:
            self.assign_cut_branches(node)
        start: index = self.builder.start
        left_position: index = start
        right_count: index = 0
        is_weighted: cython.bint = not self.summarizer.is_unweighted
        for position in range(start, self.stop[node]):
            row: cython.int = self.row_indices[position]
            target: real = self.builder.targets[position]
            branch: index = self.builder.codes[position - start]
            self.row_indices[left_position], self.scratch_indices[right_count] = row, row
            self.builder.targets[left_position], self.scratch_targets[right_count] = target, target
            if is_weighted:
                weight: real = self.builder.weights[position]
                self.builder.weights[left_position] = weight
                self.scratch_weights[right_count] = weight
            left_position, right_count = left_position + 1 - branch, right_count + branch
        for position in range(right_count):
            self.row_indices[left_position + position] = self.scratch_indices[position]
            self.builder.targets[left_position + position] = self.scratch_targets[position]
            if is_weighted:
                self.builder.weights[left_position + position] = self.scratch_weights[position]
        self.middle[node] = left_position

    def assign_cut_branches(self, node: index) -> None:
        """Replace each gathered code with its branch, and record the codes adjacent to the cut."""
        position: index
        feature: index = self.feature[node]
        first_bin: index = self.builder.first_bin[feature]
        missing_code: cython.int = self.builder.first_bin[feature + 1] - first_bin - 1
        cut_code: cython.int = self.cut_code[node]
        low_code: cython.int = -1
        high_code: cython.int = missing_code
        for position in range(self.builder.row_count):
            code: cython.int = self.builder.codes[position]
            low_code = max(low_code, code if code < cut_code else -1)
            high_code = min(high_code, code if code >= cut_code else missing_code)
        high_code = cut_code if self.splitter.uses_random_cuts else high_code
        self.low_code[node], self.cut_code[node] = low_code, high_code
        selected_count: index = 0
        if not self.splitter.sorter.is_exact[feature]:
            low_code = low_code if low_code >= 0 and self.is_mixed[first_bin + low_code] else -1
            high_code = high_code if self.is_mixed[first_bin + high_code] else -1
            for position in range(self.builder.row_count):
                code = self.builder.codes[position]
                self.scratch_indices[selected_count] = position
                selected_count += (code == low_code) | (code == high_code)
        left_missing_code: cython.int = missing_code if self.missing_to[node] == 0 else -1
        for position in range(self.builder.row_count):
            code = self.builder.codes[position]
            self.builder.codes[position] = (code >= cut_code) & (code != left_missing_code)
        if selected_count:
            self.assign_mixed_bin_branches(node, selected_count)

    def assign_mixed_bin_branches(self, node: index, selected_count: index) -> None:
        """Assign branches by value to the rows whose positions are in `scratch_indices`."""
        i: index
        feature: index = self.feature[node]
        cut_value: real = self.splitter.cut_value
        low: real = -INFINITY
        high: real = INFINITY
        for i in range(selected_count):
            position: index = self.scratch_indices[i]
            value: real = self.values[feature, self.row_indices[self.builder.start + position]]
            branch: cython.int = self.builder.codes[position] & (value >= cut_value)
            self.builder.codes[position] = branch
            low = max(low, -INFINITY if branch else value)
            high = min(high, value if branch else INFINITY)
        self.low[node], self.high[node] = low, high

    def fill_cut_values(self) -> None:
        """Fill in `low` and `high` from the bin bounds, where they were not read from rows.

        All nodes are handled in one loop, so that the cache misses overlap.
        """
        node: index
        for node in range(self.node_count):
            if self.feature[node] < 0 or self.splitter.is_nominal[self.feature[node]]:
                continue
            first_bin: index = self.builder.first_bin[self.feature[node]]
            if self.low[node] == -INFINITY:
                self.low[node] = self.bin_high[first_bin + self.low_code[node]]
            if self.high[node] == INFINITY:
                self.high[node] = self.bin_low[first_bin + self.cut_code[node]]
