# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Sort a subset of a node's rows by one feature: by code, then by value within each mixed bin.

A *mixed* bin may contain several distinct values. Codes are sorted by rank sort or LSD radix sort,
and values by bucket sort followed by insertion sort.
"""

from typing import Any

import cython
import numpy as np

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)

# Up to this many rows are ranked by counting the smaller codes, which has no branch to mispredict.
RANK_SORT_MAX_ROWS = cython.declare(cython.Py_ssize_t, 64)
INSERTION_SORT_MAX_ROWS = cython.declare(cython.Py_ssize_t, 16)
MAX_BUCKETS = cython.declare(cython.Py_ssize_t, 4096)


class NodeSorter:
    """A sorter with preallocated buffers, each with one entry per row.

    The inputs are `codes` and `positions`, which has each row's position in `row_indices`; sorting
    overwrites both. The outputs are `sorted_codes` and `order`, which has shape (1, rows) and the
    entry format that `treecli.core.kernels` describes.
    """

    def __init__(self, binned: Any, row_indices: Any, codes: Any) -> None:
        self.values, self.is_mixed, self.is_exact = binned.values, binned.is_mixed, binned.is_exact
        self.first_bin, self.row_indices, self.codes = binned.mapper.first_bin, row_indices, codes
        self.order = np.empty((1, len(row_indices)), np.int32)
        self.positions, self.sorted_codes, self.buckets = np.empty(
            (3, len(row_indices) + 1), np.int32
        )
        self.sorted_values, self.scratch_values = np.empty((2, len(row_indices)))
        self.bucket_counts = np.empty(MAX_BUCKETS + 1, np.int32)

    def sort_codes(
        self, feature: index, row_count: index, min_code: index, max_code: index
    ) -> None:
        """Stably sort the first `row_count` rows by code, and set the flag bits of `order`."""
        position: index
        if row_count <= RANK_SORT_MAX_ROWS and max_code < 1 << 25:
            self.rank_codes(row_count)
        else:
            self.sort_by_digit(row_count, min_code, max_code, 0)
            shift: index = 0
            while max_code - min_code >> shift > 255:
                shift += 8
                for position in range(row_count):
                    self.codes[position] = self.sorted_codes[position]
                    self.positions[position] = self.order[0, position] >> 2
                self.sort_by_digit(row_count, min_code, max_code, shift)
        first_bin: index = self.first_bin[feature]
        missing_code: cython.int = self.first_bin[feature + 1] - first_bin - 1
        previous_code: cython.int = -1
        for position in range(row_count):
            code: cython.int = self.sorted_codes[position]
            self.order[0, position] |= 2 * (code == missing_code) | (code != previous_code)
            previous_code = code

    def sort_mixed_bins(self, feature: index, row_count: index, is_subdivided: cython.bint) -> None:
        """Sort each run of equal codes by value, if its bin is mixed.

        If `is_subdivided`, the codes identify sub-bins of mixed bins, so every run is sorted.
        """
        first_bin: index = self.first_bin[feature]
        stop: index = row_count if self.is_exact[feature] else 1
        while stop < row_count:
            if self.order[0, stop] & 1:
                stop += 1
                continue
            start: index = stop - 1
            while stop < row_count and not self.order[0, stop] & 1:
                stop += 1
            if is_subdivided or self.is_mixed[first_bin + self.sorted_codes[start]]:
                self.sort_bin(feature, start, stop)

    def rank_codes(self, row_count: index) -> None:
        """Sort by rank: a row's destination is the number of smaller keys."""
        position: index
        other_position: index
        # With its position in the low bits, every key is distinct.
        for position in range(row_count):
            self.buckets[position] = self.codes[position] << 6 | position
        for position in range(row_count):
            key: cython.int = self.buckets[position]
            rank: cython.int = 0
            for other_position in range(row_count):
                rank += self.buckets[other_position] < key
            self.sorted_codes[rank], self.order[0, rank] = key >> 6, self.positions[position] << 2

    def sort_by_digit(
        self, row_count: index, min_code: index, max_code: index, shift: index
    ) -> None:
        """Run one radix sort pass, on the byte of code - `min_code` that starts at bit `shift`."""
        position: index
        digit_count: index = min(max_code - min_code >> shift, 255) + 1
        for position in range(row_count):
            self.buckets[position] = self.codes[position] - min_code >> shift & 255
        self.assign_destinations(0, row_count, digit_count)
        for position in range(row_count):
            self.sorted_codes[self.buckets[position]] = self.codes[position]
            self.order[0, self.buckets[position]] = self.positions[position] << 2

    def assign_destinations(self, start: index, stop: index, bucket_count: index) -> None:
        """Replace each entry of `buckets` with its position after a stable counting sort."""
        position: index
        for position in range(bucket_count):
            self.bucket_counts[position] = 0
        for position in range(start, stop):
            self.bucket_counts[self.buckets[position]] += 1
        bucket_start: cython.int = start
        for position in range(bucket_count):
            bucket_start, self.bucket_counts[position] = (
                bucket_start + self.bucket_counts[position],
                bucket_start,
            )
        for position in range(start, stop):
            bucket: index = self.buckets[position]
            self.buckets[position] = self.bucket_counts[bucket]
            self.bucket_counts[bucket] += 1

    def sort_bin(self, feature: index, start: index, stop: index) -> None:
        """Sort `order` from `start` to `stop` by value, and flag the first entry of each value."""
        position: index
        for position in range(start, stop):
            row: index = self.row_indices[self.order[0, position] >> 2]
            self.sorted_values[position] = self.values[feature, row]
        if stop - start > INSERTION_SORT_MAX_ROWS:
            self.distribute_values(start, stop)
        for position in range(start + 1, stop):
            value: real = self.sorted_values[position]
            entry: cython.int = self.order[0, position]
            destination: index = position
            while destination > start and self.sorted_values[destination - 1] > value:
                self.sorted_values[destination] = self.sorted_values[destination - 1]
                self.order[0, destination] = self.order[0, destination - 1]
                destination -= 1
            self.sorted_values[destination], self.order[0, destination] = value, entry
        self.order[0, start] |= 1
        for position in range(start + 1, stop):
            is_new: cython.int = self.sorted_values[position] != self.sorted_values[position - 1]
            self.order[0, position] = self.order[0, position] & -2 | is_new

    def distribute_values(self, start: index, stop: index) -> None:
        """Bucket sort the values recursively, until they are nearly sorted for insertion sort."""
        position: index
        # Values are halved because max - min can overflow.
        low: real = self.sorted_values[start] / 2
        high: real = low
        for position in range(start, stop):
            value: real = self.sorted_values[position] / 2
            low, high = min(low, value), max(high, value)
        if low == high:
            return
        last_bucket: index = min(stop - start, MAX_BUCKETS)
        for position in range(start, stop):
            fraction: real = (self.sorted_values[position] / 2 - low) / (high - low)
            self.buckets[position] = cython.cast(cython.int, fraction * last_bucket)
            self.scratch_values[position] = self.sorted_values[position]
            self.positions[position] = self.order[0, position]
            self.codes[position] = self.buckets[position]
        self.assign_destinations(start, stop, last_bucket + 1)
        for position in range(start, stop):
            destination: index = self.buckets[position]
            self.sorted_values[destination] = self.scratch_values[position]
            self.order[0, destination] = self.positions[position]
        for position in range(start, stop):
            self.positions[self.buckets[position]] = self.codes[position]
        # `positions` now has the bucket of each sorted value.
        while start + INSERTION_SORT_MAX_ROWS < stop:
            bucket_stop: index = start + INSERTION_SORT_MAX_ROWS
            if self.positions[bucket_stop] != self.positions[start]:
                start += 1
                continue
            while bucket_stop < stop and self.positions[bucket_stop] == self.positions[start]:
                bucket_stop += 1
            self.distribute_values(start, bucket_stop)
            start = bucket_stop
