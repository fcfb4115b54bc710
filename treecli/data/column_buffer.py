"""Accumulate blocks of rows in one array, without making a second copy of it."""

from collections.abc import Sequence

import numpy as np

from treecli.core import limits
from treecli.core.arrays import BoolArray, FloatArray
from treecli.errors import DataError

# The minimum memory of a fit: a value and a sort index per cell, plus per-row overhead.
_BYTES_PER_CELL, _BYTES_PER_ROW = 12, 48
_CAPACITY_FACTOR = 1.02
_MIN_CHECKED_BYTES = 1 << 22


class ColumnBuffer:
    """A column-major float64 buffer that is resized in place.

    A view of it is valid only until the next call of `append_rows` or `pack_columns`.
    """

    def __init__(self, source: str, column_count: int) -> None:
        self.source, self.column_count, self.row_count, self._capacity = source, column_count, 0, 0
        self._buffer = np.empty(0)

    def __getitem__(self, column_index: int) -> FloatArray:
        return self._buffer[column_index * self._capacity :][: self.row_count]

    def append_rows(self, row_count: int, progress: float) -> FloatArray:
        """Append `row_count` uninitialized rows and return their (column_count, row_count) view.

        `progress` is the fraction of the table that ends with these rows, or 0 if unknown. It is
        used to estimate the final capacity.
        """
        stop = self.row_count + row_count
        if stop > self._capacity:
            expected_row_count = int(stop / progress) if progress else stop
            self._check_memory(expected_row_count)
            self._grow_buffer(
                stop
                if progress == 1
                else int(max(expected_row_count * _CAPACITY_FACTOR, stop * 1.1))
            )
        start, self.row_count = self.row_count, stop
        return self._buffer.reshape(self.column_count, self._capacity)[:, start:stop]

    def pack_columns(self, column_indices: Sequence[int], row_mask: BoolArray | None) -> FloatArray:
        """Compact the buffer to the selected columns and rows, and return it as a 2-D array.

        `column_indices` must be ascending. A `row_mask` of None selects every row.
        """
        row_count = self.row_count if row_mask is None else int(np.count_nonzero(row_mask))
        for output_index, column_index in enumerate(column_indices):
            self._buffer[output_index * row_count :][:row_count] = (
                self[column_index] if row_mask is None else self[column_index][row_mask]
            )
        self._buffer.resize(len(column_indices) * row_count, refcheck=False)
        return self._buffer.reshape(len(column_indices), row_count)

    def _grow_buffer(self, capacity: int) -> None:
        if not self.row_count:
            self._buffer = np.empty(self.column_count * capacity)
        else:
            self._buffer.resize(self.column_count * capacity, refcheck=False)
            for column_index in reversed(range(self.column_count)):
                self._buffer[column_index * capacity :][: self.row_count] = self[column_index]
        self._capacity = capacity

    def _check_memory(self, row_count: int) -> None:
        byte_count = row_count * (self.column_count * _BYTES_PER_CELL + _BYTES_PER_ROW)
        advice = "Use --cluster, or fewer rows or columns."
        if row_count > limits.MAX_ROWS:
            raise DataError(f"{self.source} has over {limits.MAX_ROWS:,} rows. {advice}")
        if byte_count > _MIN_CHECKED_BYTES:
            limits.check_memory(
                byte_count, f"{self.source}, with about {row_count:,} rows,", advice
            )
