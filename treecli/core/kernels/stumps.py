# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Best single cut on a high-cardinality axis: the innermost loops of the optimal search.

An axis lists the rows in order of one feature, as entries:

    row << 2  |  is_missing << 1  |  is_new_value

Weights are integers, so sums are exact. The loops use bit masks instead of branches, because the
CPU can predict neither a row's side nor the start of a new value.
"""

from typing import Any

import cython
import numpy as np

index = cython.typedef(cython.Py_ssize_t)
int64 = cython.typedef(cython.longlong)


class StumpSearch:
    def __init__(self, axes: Any, order: Any, sides: Any) -> None:
        """Allocate the buffers for `axes`, a `SearchAxes`.

        The caller fills `order`, of shape (axis_count, row_count + 1), with the entries of the
        current node, and `sides`, of shape (row_count,), with the side of each row.
        """
        row_count = axes.dataset.row_count
        self.order, self.sides, self.labels, self.weights = order, sides, axes.labels, axes.weights
        # Two classes only, indexed by side and row: +weight for class 1, -weight for class 0, and 0
        # if the row is on the other side.
        self.signed_weights = np.zeros((2, row_count), np.int64)
        self.side_order = np.empty((1, row_count + 1), np.int32)
        self.class_totals = np.empty((2, axes.dataset.output_size), np.int64)
        self.prefix_majority_weights = np.empty(row_count, np.int64)

    def compute_two_class_gain(self, axis: index, row_count: index, side: index) -> int64:
        """Return the reduction in weighted error from the best cut of `side` on `axis`.

        A leaf whose signed weights sum to s has error (weight - |s|) / 2, so the best cut is at the
        maximum or minimum prefix sum.
        """
        position: index
        prefix_sum: int64 = 0
        max_prefix_sum: int64 = 0
        min_prefix_sum: int64 = 0
        for position in range(row_count):
            entry: int64 = self.order[axis, position]
            sum_at_cut: int64 = prefix_sum & -(entry & 1)
            max_prefix_sum = max(max_prefix_sum, sum_at_cut)
            min_prefix_sum = min(min_prefix_sum, sum_at_cut)
            prefix_sum += self.signed_weights[side, entry >> 2]
        return max(max_prefix_sum - max(prefix_sum, 0), min(prefix_sum, 0) - min_prefix_sum, 0)

    def find_max_correct_weight(self, axis: index, row_count: index, side: index) -> int64:
        """Return the maximum weight of `side` that one cut on `axis` classifies correctly.

        Adding a row can change the majority class only to that row's class. One forward and one
        backward pass therefore give the majority weights at every cut, in O(1) per row for any
        number of classes.
        """
        i: index
        row_count = self.copy_side(
            self.order, axis, row_count, self.sides, side, self.side_order, 0
        )
        for i in range(self.class_totals.shape[1]):
            self.class_totals[0, i] = self.class_totals[1, i] = 0
        majority_weight: int64 = 0
        for i in range(row_count):
            entry: int64 = self.side_order[0, i]
            row: index = entry >> 2
            self.prefix_majority_weights[i] = majority_weight & -(entry & 1)
            class_total: int64 = self.class_totals[0, self.labels[row]] + self.weights[row]
            self.class_totals[0, self.labels[row]] = class_total
            majority_weight = max(majority_weight, class_total)
        max_correct_weight: int64 = 0
        majority_weight = 0
        for i in range(row_count - 1, -1, -1):
            row = self.side_order[0, i] >> 2
            class_total = self.class_totals[1, self.labels[row]] + self.weights[row]
            self.class_totals[1, self.labels[row]] = class_total
            majority_weight = max(majority_weight, class_total)
            max_correct_weight = max(
                max_correct_weight, self.prefix_majority_weights[i] + majority_weight
            )
        return max_correct_weight

    def copy_side(
        self,
        order: cython.int[:, ::1],
        axis: index,
        row_count: index,
        sides: cython.uchar[::1],
        side: index,
        out: cython.int[:, ::1],
        out_axis: index,
    ) -> index:
        """Copy the entries of `order[axis]` on `side` to `out[out_axis]`, and return their count.

        The copy is stable, and a skipped entry passes its `is_new_value` bit to the next one. `out`
        needs one spare column, because each entry is written before it is known to be kept.
        """
        position: index
        copied_count: index = 0
        is_new_value: cython.int = 0
        for position in range(row_count):
            entry: cython.int = order[axis, position] | is_new_value
            is_on_side: cython.int = int(sides[entry >> 2] == side)
            out[out_axis, copied_count] = entry
            copied_count += is_on_side
            is_new_value = entry & (is_on_side ^ 1)
        return copied_count
