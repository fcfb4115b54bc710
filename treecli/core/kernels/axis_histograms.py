# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Best single split on a nominal or low-cardinality axis, from value × class weight histograms.

The left side of the current depth-2 node consists of positions [0, `prefix_stop`) and [`start`,
`stop`) in the order of the node's split axis. The histograms of an axis are updated lazily, with
only the rows that changed sides since they were last read.
"""

from typing import Any

import cython
import numpy as np

index = cython.typedef(cython.Py_ssize_t)
int64 = cython.typedef(cython.longlong)

# Row indices of `histograms`, which has shape (3, cell_count). LEFT and RIGHT are also sides.
LEFT = cython.declare(index, 0)
RIGHT = cython.declare(index, 1)
BOTH = cython.declare(index, 2)


class AxisHistograms:
    def __init__(self, axes: Any, order: Any) -> None:
        """Allocate the histograms for `axes`, a `SearchAxes`.

        `order` has shape (axis_count, row_count + 1). The caller fills it with the entries of the
        current node.
        """
        self.order, self.weights, self.class_count = order, axes.weights, axes.dataset.output_size
        self.cell_indices, self.first_cell, self.axis_slots = axes.histogram_layout
        self.is_nominal = np.array(axes.is_nominal, np.uint8)
        self.has_missing = (axes.order[:, 0] & 2).astype(np.uint8)
        self.histograms = np.empty((3, self.first_cell[len(order)]), np.int64)
        self.prefix_majority_weights = np.empty(axes.dataset.row_count + 1, np.int64)
        self.class_totals = np.empty(self.class_count, np.int64)
        # The histograms of an axis are stale if its synced versions differ from the current ones.
        self.synced_node_version, self.synced_left_version, self.synced_stop = np.zeros(
            (3, len(order)), np.int64
        )
        self.node_version = self.left_version = 0

    def init_node(self, row_count: index) -> cython.void:
        """Start a node with all rows on the right, and invalidate every histogram."""
        self.row_count = row_count
        self.node_version += 1
        self.reset_left(0, 0, 0)

    def reset_left(self, axis: index, prefix_stop: index, start: index) -> cython.void:
        """Invalidate the left histograms. Until the next call, only `stop` may change."""
        self.axis, self.prefix_stop, self.start, self.stop = axis, prefix_stop, start, start
        self.left_version += 1

    def can_use_histogram(self, axis: index) -> cython.bint:
        """Return whether `axis` has a histogram and is nominal or has no more cells than rows."""
        cell_count: index = self.first_cell[axis + 1] - self.first_cell[axis]
        return self.is_nominal[axis] or 0 < cell_count <= self.row_count

    def find_max_correct_weight(self, axis: index, side: index) -> int64:
        """Return the maximum weight of `side` that one split on `axis` classifies correctly."""
        cell: index
        self.sync_histograms(axis)
        first_cell: index = self.first_cell[axis]
        stop_cell: index = self.first_cell[axis + 1]
        if side == RIGHT:
            for cell in range(first_cell, stop_cell):
                self.histograms[RIGHT, cell] = (
                    self.histograms[BOTH, cell] - self.histograms[LEFT, cell]
                )
        if self.is_nominal[axis]:
            return self.scan_categories(first_cell, stop_cell, side, self.has_missing[axis])
        return self.scan_cuts(first_cell, stop_cell, side)

    def sync_histograms(self, axis: index) -> cython.void:
        """Update the LEFT and BOTH histograms of `axis` to match the current node and split."""
        cell: index
        first_cell: index = self.first_cell[axis]
        stop_cell: index = self.first_cell[axis + 1]
        if self.synced_node_version[axis] != self.node_version:
            self.synced_node_version[axis] = self.node_version
            for cell in range(first_cell, stop_cell):
                self.histograms[LEFT, cell] = 0
            self.update_left_histogram(axis, 0, self.row_count, 1)
            for cell in range(first_cell, stop_cell):
                self.histograms[BOTH, cell] = self.histograms[LEFT, cell]
        if self.synced_left_version[axis] != self.left_version:
            self.synced_left_version[axis] = self.left_version
            # Start from the empty or the full histogram, whichever needs fewer row updates.
            is_from_end: cython.bint = self.start == 0 and 2 * self.stop > self.row_count
            self.synced_stop[axis] = self.row_count if is_from_end else self.start
            for cell in range(first_cell, stop_cell):
                self.histograms[LEFT, cell] = self.histograms[BOTH, cell] if is_from_end else 0
            self.update_left_histogram(axis, 0, self.prefix_stop, 1)
        self.update_left_histogram(axis, self.synced_stop[axis], self.stop, 1)
        self.update_left_histogram(axis, self.stop, self.synced_stop[axis], -1)
        self.synced_stop[axis] = self.stop

    def update_left_histogram(
        self, axis: index, start: index, stop: index, sign: int64
    ) -> cython.void:
        """Add (`sign` = 1) or subtract (-1) the rows at [`start`, `stop`) of the split axis."""
        if start < stop:
            add_rows(
                self.order,
                self.axis,
                start,
                stop,
                self.cell_indices,
                self.axis_slots[axis],
                self.weights,
                sign,
                self.histograms,
            )

    def scan_cuts(self, first_cell: index, stop_cell: index, side: index) -> int64:
        """Return the maximum, over all cuts, of the summed majority-class weights of both sides."""
        value: index
        label: index
        class_count: index = self.class_count
        value_count: index = (stop_cell - first_cell) // class_count
        majority_weight: int64 = 0
        for label in range(class_count):
            self.class_totals[label] = 0
        for value in range(value_count):
            self.prefix_majority_weights[value] = majority_weight
            for label in range(class_count):
                self.class_totals[label] += self.histograms[
                    side, first_cell + value * class_count + label
                ]
                majority_weight = max(majority_weight, self.class_totals[label])
        max_correct_weight: int64 = 0
        for value in range(value_count):
            majority_weight = 0
            for label in range(class_count):
                majority_weight = max(majority_weight, self.class_totals[label])
                self.class_totals[label] -= self.histograms[
                    side, first_cell + value * class_count + label
                ]
            max_correct_weight = max(
                max_correct_weight, self.prefix_majority_weights[value] + majority_weight
            )
        return max_correct_weight

    def scan_categories(
        self, first_cell: index, stop_cell: index, side: index, has_missing: cython.bint
    ) -> int64:
        """Return the maximum correctly classified weight over all one-vs-rest splits.

        If `has_missing`, value 0 holds the missing values, which are tried on both sides.
        """
        value: index
        label: index
        class_count: index = self.class_count
        value_count: index = (stop_cell - first_cell) // class_count
        for label in range(class_count):
            self.class_totals[label] = 0
            for value in range(value_count):
                self.class_totals[label] += self.histograms[
                    side, first_cell + value * class_count + label
                ]
        max_correct_weight: int64 = 0
        for value in range(value_count):
            max_category: int64 = 0
            max_rest_with_missing: int64 = 0
            max_category_with_missing: int64 = 0
            max_rest: int64 = 0
            for label in range(class_count):
                category_weight: int64 = self.histograms[
                    side, first_cell + value * class_count + label
                ]
                missing_weight: int64 = (
                    self.histograms[side, first_cell + label] if has_missing and value else 0
                )
                max_category = max(max_category, category_weight)
                max_rest_with_missing = max(
                    max_rest_with_missing, self.class_totals[label] - category_weight
                )
                max_category_with_missing = max(
                    max_category_with_missing, category_weight + missing_weight
                )
                max_rest = max(
                    max_rest, self.class_totals[label] - category_weight - missing_weight
                )
            max_correct_weight = max(
                max_correct_weight,
                max_category + max_rest_with_missing,
                max_category_with_missing + max_rest,
            )
        return max_correct_weight


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_rows(
    order: cython.int[:, ::1],
    split_axis: index,
    start: index,
    stop: index,
    cell_indices: cython.int[:, ::1],
    axis_slot: index,
    weights: cython.longlong[::1],
    sign: int64,
    histograms: cython.longlong[:, ::1],
) -> cython.void:
    """Add `sign` × weight to the LEFT histogram for the rows at [`start`, `stop`) of `split_axis`.

    This is not a method, so that the C compiler can keep the array pointers in registers.
    """
    position: index
    for position in range(start, stop):
        row: index = order[split_axis, position] >> 2
        histograms[0, cell_indices[axis_slot, row]] += sign * weights[row]
