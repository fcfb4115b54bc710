# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Branch and bound for the minimum-error tree of a given depth. See docs/optimal.md.

The minimum error of a set of rows cannot decrease when rows are added, and decreases by at most
their weight when rows are removed. The two sides of a solved cut therefore give lower bounds for
nearby cuts, and an axis is searched by bisection (Briţa, van der Linden and Demirović, 2025). Here
a bound is also kept for each axis that a side's own split may use, so most of those axes are not
searched again.

`depth` is the number of split levels allowed at and below a node, so it decreases toward the
leaves. Only one node of each depth is active at a time, so node state is indexed by `depth`.
"""

from typing import Any

import cython
import numpy as np

from treecli.core.kernels.axis_histograms import AxisHistograms
from treecli.core.kernels.stumps import StumpSearch

index = cython.typedef(cython.Py_ssize_t)
int64 = cython.typedef(cython.longlong)

LEFT = cython.declare(index, 0)
RIGHT = cython.declare(index, 1)
# Slots of `lower_bounds`: the cut before the first row, the cut after the last row, and then one
# slot for each recursion level of the bisection.
ALL_RIGHT = cython.declare(index, 0)
ALL_LEFT = cython.declare(index, 1)
FIRST_FREE_SLOT = cython.declare(index, 2)
UNBOUNDED = cython.declare(int64, 1 << 61)
POLL_INTERVAL_ROWS = cython.declare(index, 2_000_000)
# Sentinel axes in an encoded tree: a leaf, and a node whose best tree has one level fewer.
LEAF, SHALLOWER = -1, -2
_LEAF = cython.declare(index, LEAF)
_SHALLOWER = cython.declare(index, SHALLOWER)


@cython.final
@cython.cclass
class BranchAndBound:
    """Single-threaded search of one node. Call `search_shallower`, then `try_axis` for each axis.

    `poll_upper_bound` is called every few milliseconds. It returns the error that a tree must be
    below, or raises an exception to stop the search. Errors include `split_penalty` for each split.
    """

    # Entries as in kernels/stumps.py, indexed by depth, axis and position.
    order: cython.int[:, :, ::1]
    is_nominal: cython.uchar[::1]
    labels: cython.int[::1]
    weights: cython.longlong[::1]
    split_penalty: int64
    poll_upper_bound: object
    root_depth: index
    axis_count: index
    class_count: index
    rows_since_poll: index

    row_counts: cython.longlong[::1]
    # A tree is accepted only if its error is strictly below this.
    upper_bounds: cython.longlong[::1]
    # Indexed by depth and row.
    sides: cython.uchar[:, ::1]
    # Indexed by depth, side and class.
    class_totals: cython.longlong[:, :, ::1]
    # For the current axis: the start position of each distinct value, the total weight before it,
    # and the position of the current cut.
    value_starts: cython.int[:, ::1]
    prefix_weights: cython.longlong[:, ::1]
    current_cuts: cython.longlong[::1]
    # Indexed by depth, slot, side and axis. Index `axis_count` holds the minimum over all axes.
    lower_bounds: cython.longlong[:, :, :, ::1]
    # Encoded trees, shape (depth + 1, 2 ** depth, 3), with nodes in preorder down to those of depth
    # 2. A node holds its axis, a row that has the highest value or the category that goes left, and
    # whether missing values go left with that category.
    best_trees: cython.int[:, :, ::1]
    candidate_trees: cython.int[:, :, ::1]
    best_error: int64

    # These find the last split of each path.
    histograms: AxisHistograms
    stumps: StumpSearch

    def __init__(
        self,
        axes: Any,
        is_outside: cython.uchar[::1],
        depth: index,
        split_penalty: int64,
        poll_upper_bound: Any,
    ) -> None:
        """Select the rows of `axes`, a `SearchAxes`, for which `is_outside` is 0."""
        axis: index
        full_order: cython.int[:, ::1] = axes.order
        (axis_count, row_count), class_count = axes.order.shape, axes.dataset.output_size
        # One spare entry, because `copy_side` writes an entry before it knows whether to keep it.
        orders = np.empty((depth + 1, axis_count, row_count + 1), np.int32)
        sides = np.empty((depth + 1, row_count), np.uint8)
        self.order, self.labels, self.weights = orders, axes.labels, axes.weights
        self.is_nominal = np.array(axes.is_nominal, np.uint8)
        self.split_penalty = split_penalty
        self.poll_upper_bound = poll_upper_bound
        self.root_depth = depth
        self.axis_count = axis_count
        self.row_counts, self.upper_bounds, self.current_cuts = np.zeros((3, depth + 1), np.int64)
        self.class_count = class_count
        self.rows_since_poll, self.best_error, self.sides = 0, UNBOUNDED, sides
        self.stumps = StumpSearch(axes, orders[min(depth, 2)], sides[min(depth, 2)])
        for axis in range(axis_count):
            self.row_counts[depth] = self.stumps.copy_side(
                full_order, axis, row_count, is_outside, 0, self.order[depth], axis
            )
        self.class_totals = np.zeros((depth + 1, 2, class_count), np.int64)
        self.value_starts = np.empty((depth + 1, row_count + 1), np.int32)
        self.prefix_weights = np.empty((depth + 1, row_count + 1), np.int64)
        slot_count = FIRST_FREE_SLOT + row_count.bit_length() + 1
        self.lower_bounds = np.zeros((depth + 1, slot_count, 2, axis_count + 1), np.int64)
        self.best_trees, self.candidate_trees = np.zeros((2, depth + 1, 1 << depth, 3), np.int32)
        self.histograms = AxisHistograms(axes, orders[min(depth, 2)])

    def search_shallower(self) -> Any:
        """Find the best tree with one level fewer, and return its lower bound per root axis."""
        self.upper_bounds[self.root_depth] = self.poll_upper_bound()
        with cython.nogil:
            self.init_node(self.root_depth, self.upper_bounds[self.root_depth])
        return np.array(self.lower_bounds[self.root_depth, ALL_RIGHT, RIGHT, : self.axis_count])

    def try_axis(self, axis: index) -> None:
        """Search the trees whose root splits on `axis`. `get_best_tree` has the result."""
        self.best_error = UNBOUNDED
        self.upper_bounds[self.root_depth] = self.poll_upper_bound()
        with cython.nogil:
            self.search_axis(self.root_depth, axis)

    def get_best_tree(self) -> Any:
        """Return the error and encoded tree from the last search, even if it was interrupted."""
        return self.best_error, np.array(self.best_trees[self.root_depth])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def init_node(self, depth: index, upper_bound: int64) -> int64:
        """Move all rows to the right side, and return the result of `solve_side` for that side.

        This finds the best tree with one level fewer, and initializes the ALL_RIGHT and ALL_LEFT
        slots.
        """
        i: index
        for i in range(self.class_count):
            self.class_totals[depth, LEFT, i] = self.class_totals[depth, RIGHT, i] = 0
        for i in range(self.row_counts[depth]):
            row: index = self.order[depth, 0, i] >> 2
            self.class_totals[depth, LEFT, self.labels[row]] += self.weights[row]
        self.move_rows(depth, 0, 0, self.row_counts[depth], RIGHT)
        if depth == 2:
            self.histograms.init_node(self.row_counts[depth])
        for i in range(self.axis_count + 1):
            self.lower_bounds[depth, ALL_RIGHT, RIGHT, i] = 0
        error: int64 = self.solve_side(depth, ALL_RIGHT, RIGHT, upper_bound)
        for i in range(self.axis_count + 1):
            self.lower_bounds[depth, ALL_LEFT, LEFT, i] = self.lower_bounds[
                depth, ALL_RIGHT, RIGHT, i
            ]
        if error < self.upper_bounds[depth]:
            self.candidate_trees[depth, 0, 0] = _SHALLOWER
            self.set_candidate_subtree(depth, LEFT)
            self.accept_candidate(depth, error)
        return error

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def solve_side(self, depth: index, slot: index, side: index, upper_bound: int64) -> int64:
        """Return the minimum error of `side` if it is below `upper_bound`, or else a lower bound.

        The per-axis lower bounds in `slot` are used for pruning, and are tightened in place.
        """
        i: index
        first_axis: index = 0
        for i in range(self.axis_count):
            if (
                self.lower_bounds[depth, slot, side, i]
                < self.lower_bounds[depth, slot, side, first_axis]
            ):
                first_axis = i
        min_error: int64 = self.lower_bounds[depth, slot, side, first_axis]
        shallower_error: int64 = self.compute_leaf_error(depth, side)
        child_depth: index = depth - 1
        self.best_trees[child_depth, 0, 0] = _LEAF
        self.upper_bounds[child_depth] = min(upper_bound, shallower_error)
        if child_depth == 0:
            min_error = shallower_error
        elif min_error < self.upper_bounds[child_depth]:
            if child_depth > 1:
                self.copy_side_to_child(depth, side)
                shallower_error = self.init_node(child_depth, UNBOUNDED)
            min_error = shallower_error
            # Try the axis with the lowest bound first, to tighten the upper bound for the others.
            for i in range(self.axis_count):
                axis: index = first_axis if i == 0 else i - 1 if i <= first_axis else i
                bound: int64 = self.lower_bounds[depth, slot, side, axis]
                if bound < self.upper_bounds[child_depth]:
                    if child_depth == 1:
                        bound = min(
                            shallower_error, self.compute_stump_error(axis, side, shallower_error)
                        )
                        self.upper_bounds[child_depth] = min(self.upper_bounds[child_depth], bound)
                    else:
                        bound = max(
                            bound, min(shallower_error, self.search_axis(child_depth, axis))
                        )
                    self.lower_bounds[depth, slot, side, axis] = bound
                min_error = min(min_error, bound)
        self.lower_bounds[depth, slot, side, self.axis_count] = min_error
        return min_error

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def compute_stump_error(self, axis: index, side: index, leaf_error: int64) -> int64:
        """Return the error of the best single split on `axis` of `side` of the depth-2 node."""
        row_count: index = self.row_counts[2]
        self.poll_periodically(row_count)
        error: int64 = self.compute_side_weight(2, side) + self.split_penalty
        if self.histograms.can_use_histogram(axis):
            return error - self.histograms.find_max_correct_weight(axis, side)
        if self.class_count == 2:
            return (
                leaf_error
                - self.stumps.compute_two_class_gain(axis, row_count, side)
                + self.split_penalty
            )
        return error - self.stumps.find_max_correct_weight(axis, row_count, side)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def search_axis(self, depth: index, axis: index) -> int64:
        """Accept each split on `axis` that beats the upper bound. Return a lower bound on all."""
        position: index
        value_count: index = 0
        total_weight: int64 = 0
        for position in range(self.row_counts[depth]):
            entry: cython.int = self.order[depth, axis, position]
            self.value_starts[depth, value_count] = position
            self.prefix_weights[depth, value_count] = total_weight
            value_count += entry & 1
            total_weight += self.weights[entry >> 2]
        self.value_starts[depth, value_count] = self.row_counts[depth]
        self.prefix_weights[depth, value_count] = total_weight
        self.poll_periodically(self.row_counts[depth])
        if self.is_nominal[axis]:
            return self.search_categories(depth, axis, value_count)
        self.current_cuts[depth] = 0
        if depth == 2:
            self.histograms.reset_left(axis, 0, 0)
        bound: int64 = self.bisect_cuts(
            depth, axis, 1, value_count - 1, 0, ALL_RIGHT, value_count, ALL_LEFT
        )
        self.move_rows(depth, axis, 0, self.current_cuts[depth], RIGHT)
        return bound

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def bisect_cuts(
        self,
        depth: index,
        axis: index,
        first_cut: index,
        last_cut: index,
        low_cut: index,
        low_slot: index,
        high_cut: index,
        high_slot: index,
    ) -> int64:
        """Search the cuts from `first_cut` to `last_cut` inclusive, and return their lower bound.

        Cut i sends the first i distinct values left. The range lies between the solved cuts
        `low_cut` and `high_cut`, whose bounds are in `low_slot` and `high_slot`. The visiting order
        does not depend on the upper bound, so neither does tie-breaking.
        """
        if first_cut > last_cut:
            return UNBOUNDED
        low_weight: int64 = self.prefix_weights[depth, low_cut]
        high_weight: int64 = self.prefix_weights[depth, high_cut]
        bound: int64 = self.compute_split_bound(
            depth,
            low_slot,
            self.prefix_weights[depth, last_cut] - low_weight,
            high_slot,
            high_weight - self.prefix_weights[depth, first_cut],
        )
        if bound >= self.upper_bounds[depth]:
            return bound
        middle_cut: index = (first_cut + last_cut) // 2
        added_weight: int64 = self.prefix_weights[depth, middle_cut] - low_weight
        removed_weight: int64 = high_weight - self.prefix_weights[depth, middle_cut]
        bound = self.compute_split_bound(depth, low_slot, added_weight, high_slot, removed_weight)
        if bound >= self.upper_bounds[depth]:
            bound = min(
                bound,
                self.bisect_cuts(
                    depth, axis, first_cut, middle_cut - 1, low_cut, low_slot, high_cut, high_slot
                ),
            )
            return min(
                bound,
                self.bisect_cuts(
                    depth, axis, middle_cut + 1, last_cut, low_cut, low_slot, high_cut, high_slot
                ),
            )
        position: index = self.value_starts[depth, middle_cut]
        self.move_rows(depth, axis, self.current_cuts[depth], position, LEFT)
        self.move_rows(depth, axis, position, self.current_cuts[depth], RIGHT)
        self.current_cuts[depth] = position
        if depth == 2:
            self.histograms.stop = position
        self.set_candidate_split(depth, axis, position - 1, False)
        slot: index = max(low_slot, high_slot) + 1
        max_weight_distance: int64 = max(
            self.prefix_weights[depth, middle_cut] - self.prefix_weights[depth, first_cut],
            self.prefix_weights[depth, last_cut] - self.prefix_weights[depth, middle_cut],
        )
        bound = self.evaluate_split(
            depth, low_slot, added_weight, high_slot, removed_weight, max_weight_distance
        )
        bound = min(
            bound,
            self.bisect_cuts(
                depth, axis, first_cut, middle_cut - 1, low_cut, low_slot, middle_cut, slot
            ),
        )
        return min(
            bound,
            self.bisect_cuts(
                depth, axis, middle_cut + 1, last_cut, middle_cut, slot, high_cut, high_slot
            ),
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def search_categories(self, depth: index, axis: index, value_count: index) -> int64:
        """Search the one-vs-rest splits of a nominal axis, and return their lower bound.

        Missing values are the first value of the axis. A second pass sends them left together with
        each category.
        """
        value: index
        missing_go_to_left: index
        min_bound: int64 = UNBOUNDED
        has_missing: index = self.order[depth, axis, 0] >> 1 & 1
        for missing_go_to_left in range(has_missing + 1 if value_count > 2 else 1):
            missing_stop: index = self.value_starts[depth, missing_go_to_left]
            self.move_rows(depth, axis, 0, missing_stop, LEFT)
            # Two values have only one split.
            for value in range(
                missing_go_to_left, value_count if value_count > 2 else value_count - 1
            ):
                start: index = self.value_starts[depth, value]
                added_weight: int64 = (
                    self.prefix_weights[depth, value + 1] - self.prefix_weights[depth, value]
                )
                added_weight += self.prefix_weights[depth, missing_go_to_left]
                removed_weight: int64 = self.prefix_weights[depth, value_count] - added_weight
                bound: int64 = self.compute_split_bound(
                    depth, ALL_RIGHT, added_weight, ALL_LEFT, removed_weight
                )
                if bound < self.upper_bounds[depth]:
                    self.move_rows(depth, axis, start, self.value_starts[depth, value + 1], LEFT)
                    if depth == 2:
                        self.histograms.reset_left(axis, missing_stop, start)
                        self.histograms.stop = self.value_starts[depth, value + 1]
                    self.set_candidate_split(depth, axis, start, missing_go_to_left)
                    bound = self.evaluate_split(
                        depth, ALL_RIGHT, added_weight, ALL_LEFT, removed_weight, 0
                    )
                    self.move_rows(depth, axis, start, self.value_starts[depth, value + 1], RIGHT)
                min_bound = min(min_bound, bound)
            self.move_rows(depth, axis, 0, missing_stop, RIGHT)
        return min_bound

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_split_bound(
        self,
        depth: index,
        low_slot: index,
        added_weight: int64,
        high_slot: index,
        removed_weight: int64,
    ) -> int64:
        """Return a lower bound on the error of the splits between two solved splits.

        Their left sides have at most `added_weight` more than that of `low_slot`, and at most
        `removed_weight` less than that of `high_slot`.
        """
        return (
            self.compute_side_bound(
                depth, LEFT, self.axis_count, low_slot, high_slot, removed_weight
            )
            + self.compute_side_bound(
                depth, RIGHT, self.axis_count, high_slot, low_slot, added_weight
            )
            + self.split_penalty
        )

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_side_bound(
        self,
        depth: index,
        side: index,
        axis: index,
        subset_slot: index,
        superset_slot: index,
        removed_weight: int64,
    ) -> int64:
        """Return max(bound of a subset, bound of a superset - `removed_weight`) for `side`."""
        return max(
            self.lower_bounds[depth, subset_slot, side, axis],
            self.lower_bounds[depth, superset_slot, side, axis] - removed_weight,
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def evaluate_split(
        self,
        depth: index,
        low_slot: index,
        added_weight: int64,
        high_slot: index,
        removed_weight: int64,
        max_weight_distance: int64,
    ) -> int64:
        """Solve both sides of the current split, and store their bounds in the next free slot.

        Return the split's error, or a lower bound if it is not below the upper bound. An excess
        over the upper bound prunes nearby cuts, so it is resolved up to `max_weight_distance`, the
        weight between this cut and the farthest unsolved cut of its range.
        """
        axis: index
        slot: index = max(low_slot, high_slot) + 1
        for axis in range(self.axis_count + 1):
            self.lower_bounds[depth, slot, LEFT, axis] = self.compute_side_bound(
                depth, LEFT, axis, low_slot, high_slot, removed_weight
            )
            self.lower_bounds[depth, slot, RIGHT, axis] = self.compute_side_bound(
                depth, RIGHT, axis, high_slot, low_slot, added_weight
            )
        upper_bound: int64 = self.upper_bounds[depth] - self.split_penalty
        left_error: int64 = self.solve_side(
            depth,
            slot,
            LEFT,
            upper_bound
            - max(
                self.lower_bounds[depth, slot, RIGHT, self.axis_count] - max_weight_distance,
                self.lower_bounds[depth, high_slot, RIGHT, self.axis_count],
            ),
        )
        self.set_candidate_subtree(depth, LEFT)
        right_error: int64 = self.solve_side(
            depth,
            slot,
            RIGHT,
            upper_bound
            - max(
                left_error - max_weight_distance,
                self.lower_bounds[depth, low_slot, LEFT, self.axis_count],
            ),
        )
        error: int64 = left_error + right_error + self.split_penalty
        if error < self.upper_bounds[depth]:
            self.set_candidate_subtree(depth, RIGHT)
            self.accept_candidate(depth, error)
        return error

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def move_rows(
        self, depth: index, axis: index, start: index, stop: index, side: index
    ) -> cython.void:
        """Move the rows at [`start`, `stop`) of `axis` from the opposite side to `side`."""
        position: index
        uses_signed_weights: cython.bint = depth == 2 and self.class_count == 2
        for position in range(start, stop):
            row: index = self.order[depth, axis, position] >> 2
            label: index = self.labels[row]
            weight: int64 = self.weights[row]
            self.sides[depth, row] = side
            self.class_totals[depth, side, label] += weight
            self.class_totals[depth, 1 - side, label] -= weight
            if uses_signed_weights:
                self.stumps.signed_weights[side, row] = weight * (2 * label - 1)
                self.stumps.signed_weights[1 - side, row] = 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def copy_side_to_child(self, depth: index, side: index) -> index:
        """Make the rows of `side` the active node of `depth` - 1."""
        axis: index
        for axis in range(self.axis_count):
            self.row_counts[depth - 1] = self.stumps.copy_side(
                self.order[depth],
                axis,
                self.row_counts[depth],
                self.sides[depth],
                side,
                self.order[depth - 1],
                axis,
            )
            self.poll_periodically(self.row_counts[depth])
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_leaf_error(self, depth: index, side: index) -> int64:
        label: index
        majority_weight: int64 = 0
        for label in range(self.class_count):
            majority_weight = max(majority_weight, self.class_totals[depth, side, label])
        return self.compute_side_weight(depth, side) - majority_weight

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_side_weight(self, depth: index, side: index) -> int64:
        label: index
        total_weight: int64 = 0
        for label in range(self.class_count):
            total_weight += self.class_totals[depth, side, label]
        return total_weight

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def set_candidate_split(
        self, depth: index, axis: index, position: index, missing_go_to_left: index
    ) -> cython.void:
        self.candidate_trees[depth, 0, 0] = axis
        self.candidate_trees[depth, 0, 1] = self.order[depth, axis, position] >> 2
        self.candidate_trees[depth, 0, 2] = missing_go_to_left

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def set_candidate_subtree(self, depth: index, side: index) -> cython.void:
        """Copy the subtree that was just solved into the candidate tree, as its `side` child."""
        node: index
        field: index
        node_count: index = (1 << (depth - 1)) - 1
        for node in range(node_count):
            for field in range(3):
                self.candidate_trees[depth, 1 + side * node_count + node, field] = self.best_trees[
                    depth - 1, node, field
                ]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def accept_candidate(self, depth: index, error: int64) -> cython.void:
        """Make the candidate the best tree of `depth`, and lower the upper bound to `error`."""
        node: index
        field: index
        for node in range((1 << depth) - 1):
            for field in range(3):
                self.best_trees[depth, node, field] = self.candidate_trees[depth, node, field]
        self.upper_bounds[depth] = error
        if depth == self.root_depth:
            self.best_error = error

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def poll_periodically(self, row_count: index) -> index:
        """Count `row_count` processed rows, and call `poll_upper_bound` when it is due."""
        self.rows_since_poll += row_count + self.class_count
        if self.rows_since_poll > POLL_INTERVAL_ROWS:
            self.rows_since_poll = 0
            with cython.gil:
                self.upper_bounds[self.root_depth] = min(
                    self.upper_bounds[self.root_depth], self.poll_upper_bound()
                )
        return 0
