# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Accumulate the rows of a node into histograms.

A histogram is a range of the flat array `cells`, with shape (bins, `stride`). A bin holds the
weight of each class or, for regression, Σ w, Σ w·r and, if `stride` is 3, Σ w·r², where w is the
row's weight and r = target − `center`. Histograms with the same center can be added and subtracted.
A *full* histogram concatenates the bins of every feature.
"""

from typing import Any

import cython
import numpy as np

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)

# A node with under 1 / SPARSE_RATIO of all rows uses the cache better with row-major codes.
SPARSE_RATIO = cython.declare(cython.Py_ssize_t, 96)
# Rows whose codes are loaded in advance, so that their cache misses overlap.
PREFETCH_ROWS = cython.declare(cython.Py_ssize_t, 64)


class HistogramBuilder:
    """Builds histograms of the current node.

    The node has `row_count` entries of `row_indices`, `weights` and `targets`, beginning at
    `start`. Its entries of `labels` and `codes` begin at 0.
    """

    def __init__(
        self, binned: Any, node: Any, is_regression: bool, stride: int, cells: Any
    ) -> None:
        self.codes_by_feature, self.codes_by_row = binned.codes, binned.codes_by_row
        self.wide_codes, self.wide_codes_by_row = binned.wide_codes, binned.wide_codes_by_row
        self.wide_index, self.start = binned.mapper.wide_index, 0
        self.first_bin, self.cells = binned.mapper.first_bin, cells
        self.first_cell = binned.mapper.first_bin * stride
        self.row_indices, self.weights, self.targets = node.row_indices, node.weights, node.targets
        self.row_count = len(node.row_indices)
        self.codes = np.empty(len(node.row_indices), np.int32)
        self.is_regression, self.stride, self.labels = is_regression, stride, node.classes
        self.has_soft_labels = node.soft_labels is not None
        self.soft_labels = node.soft_labels if self.has_soft_labels else np.empty((0, 0))

    def gather_codes(self, feature: index) -> None:
        """Copy the node's codes for `feature` to `codes`."""
        position: index
        row_count: index = self.row_count
        start: index = self.start
        wide_index: index = self.wide_index[feature]
        is_sparse: cython.bint = row_count * SPARSE_RATIO < self.codes_by_row.shape[0]
        is_sparse |= self.codes_by_feature.shape[0] == 0
        if wide_index >= 0 and is_sparse:
            for position in range(row_count):
                self.codes[position] = self.wide_codes_by_row[
                    self.row_indices[start + position], wide_index
                ]
        elif wide_index >= 0:
            for position in range(row_count):
                self.codes[position] = self.wide_codes[
                    wide_index, self.row_indices[start + position]
                ]
        elif is_sparse:
            for position in range(row_count):
                self.codes[position] = self.codes_by_row[
                    self.row_indices[start + position], feature
                ]
        else:
            for position in range(row_count):
                self.codes[position] = self.codes_by_feature[
                    feature, self.row_indices[start + position]
                ]

    def find_code_range(self) -> None:
        position: index
        low: cython.int = self.codes[0]
        high: cython.int = low
        for position in range(self.row_count):
            low, high = min(low, self.codes[position]), max(high, self.codes[position])
        self.min_code, self.max_code = low, high

    def add_weight(
        self, cell: index, weight: real, residual: real, is_regression: cython.bint, stride: index
    ) -> None:
        """Add one row's statistics at `cell`.

        This is inlined with constant `is_regression` and `stride`, which specializes the caller's
        loop for each target type.
        """
        if not is_regression:
            self.cells[cell] += weight
            return
        bin_weight: real = self.cells[cell] + weight
        self.cells[cell], self.cells[cell + 1] = (
            bin_weight,
            self.cells[cell + 1] + weight * residual,
        )
        if stride == 3:
            self.cells[cell + 2] += weight * residual * residual

    def add_row(
        self, cell: index, position: index, is_regression: cython.bint, stride: index
    ) -> None:
        cell += 0 if is_regression else self.labels[position]
        residual: real = self.targets[self.start + position] - self.center
        self.add_weight(cell, self.weights[self.start + position], residual, is_regression, stride)

    def clear_cells(self, offset: index, cell_count: index) -> None:
        cell: index
        for cell in range(offset, offset + cell_count):
            self.cells[cell] = 0

    def add_rows(
        self,
        offset: index,
        feature: index,
        base_code: index,
        shift: index,
        is_regression: cython.bint,
        stride: index,
    ) -> None:
        """Add the rows by their codes for `feature`, or by the gathered codes if it is -1."""
        position: index
        if feature >= 0:
            for position in range(self.row_count):
                code: index = self.codes_by_feature[
                    feature, self.row_indices[self.start + position]
                ]
                self.add_row(offset + code * stride, position, is_regression, stride)
            return
        for position in range(self.row_count):
            code = self.codes[position] - base_code >> shift
            self.add_row(offset + code * stride, position, is_regression, stride)

    def build_feature_histogram(
        self, offset: index, bin_count: index, feature: index, base_code: index, shift: index
    ) -> None:
        """Build the histogram of one feature at `offset`.

        If `feature` is -1, the gathered codes are used, and a code's bin is (code - base_code) >>
        shift. Soft labels require gathered codes.
        """
        position: index
        k: index
        self.clear_cells(offset, bin_count * self.stride)
        if self.has_soft_labels:
            for position in range(self.row_count):
                cell: index = offset + (self.codes[position] - base_code >> shift) * self.stride
                weight: real = self.weights[self.start + position]
                row: index = self.row_indices[self.start + position]
                for k in range(self.stride):
                    self.cells[cell + k] += weight * self.soft_labels[row, k]
        elif self.is_regression and self.stride == 2:
            self.add_rows(offset, feature, base_code, shift, True, 2)
        elif self.is_regression:
            self.add_rows(offset, feature, base_code, shift, True, 3)
        elif self.stride == 2:
            self.add_rows(offset, feature, base_code, shift, False, 2)
        else:
            self.add_rows(offset, feature, base_code, shift, False, self.stride)

    def add_selected_rows(
        self, offset: index, row_count: index, positions: cython.int[::1]
    ) -> None:
        """Add the row at `positions[i]` to the bin `codes[i]`, for each i below `row_count`."""
        i: index
        for i in range(row_count):
            cell: index = offset + self.codes[i] * self.stride
            self.add_row(cell, positions[i] - self.start, self.is_regression, self.stride)

    def add_all_features(self, offset: index, is_regression: cython.bint, stride: index) -> None:
        """Add the node's rows to the full histogram at `offset`, reading the codes row by row."""
        position: index
        feature: index
        feature_count: index = self.codes_by_row.shape[1]
        start: index = self.start
        while start < self.start + self.row_count:
            stop: index = min(start + PREFETCH_ROWS, self.start + self.row_count)
            checksum: index = 0
            for position in range(start, stop):
                row: index = self.row_indices[position]
                checksum += self.codes_by_row[row, 0] ^ self.codes_by_row[row, feature_count - 1]
            # Stored so that the compiler keeps the loads.
            self.checksum = checksum
            for position in range(start, stop):
                row = self.row_indices[position]
                weight: real = self.weights[position]
                residual: real = self.targets[position] - self.center
                base_cell: index = (
                    offset if is_regression else offset + self.labels[position - self.start]
                )
                for feature in range(feature_count):
                    cell: index = base_cell + self.first_cell[feature]
                    cell += self.codes_by_row[row, feature] * stride
                    self.add_weight(cell, weight, residual, is_regression, stride)
            start = stop

    def build_full_histogram(self, offset: index) -> None:
        feature: index
        feature_count: index = self.codes_by_row.shape[1]
        self.clear_cells(offset, self.first_cell[feature_count])
        if self.is_regression and self.stride == 2:
            self.add_all_features(offset, True, 2)
        elif self.is_regression:
            self.add_all_features(offset, True, 3)
        elif self.stride == 2:
            self.add_all_features(offset, False, 2)
        elif not self.has_soft_labels:
            self.add_all_features(offset, False, self.stride)
        for feature in range(feature_count):
            if self.has_soft_labels or self.wide_index[feature] >= 0:
                self.gather_codes(feature)
                bin_count: index = self.first_bin[feature + 1] - self.first_bin[feature]
                self.build_feature_histogram(offset + self.first_cell[feature], bin_count, -1, 0, 0)

    def subtract_histogram(self, offset: index, other_offset: index) -> None:
        cell: index
        for cell in range(self.first_cell[self.codes_by_row.shape[1]]):
            self.cells[offset + cell] -= self.cells[other_offset + cell]

    def build_histogram(self, center: real) -> None:
        """Build the full histogram of all the rows, at the start of `cells`."""
        self.center = center
        with cython.nogil:
            self.build_full_histogram(0)
