# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Map feature values to bins, and route binned rows down a tree."""

from typing import Any

import cython
import numpy as np

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)

MAX_GRID_SIZE = cython.declare(cython.Py_ssize_t, 16384)
# A narrow tail bin must end at least this many rows from either end of the sample.
MIN_TAIL_ROWS = cython.declare(cython.Py_ssize_t, 4)
BLOCK_ROWS = cython.declare(cython.Py_ssize_t, 512)


def find_bins(
    sorted_values: cython.double[::1],
    quantiles: cython.double[::1],
    bin_count: index,
    bin_bounds: cython.double[:, ::1],
) -> index:
    """Write each bin's minimum and maximum value to `bin_bounds`, and return the number of bins.

    `sorted_values` is ascending with NaN last, and `bin_bounds` has shape (2, capacity). If the
    distinct values fit, each gets a bin. Otherwise bins end at `quantiles`, with each value's
    frequency capped at 1 / `bin_count` of the total so that a frequent value does not use up
    several quantiles.
    """
    position: index
    value_count: index = sorted_values.shape[0]
    frequencies: cython.int[::1] = np.zeros(value_count + 1, np.int32)
    distinct_count: index = 0
    output_count: index = 0
    with cython.nogil:
        while value_count and sorted_values[value_count - 1] != sorted_values[value_count - 1]:
            value_count -= 1
        for position in range(value_count):
            distinct_count += (
                position == 0 or sorted_values[position] != sorted_values[position - 1]
            )
            frequencies[distinct_count - 1] += 1
        capped_total: index = value_count
        frequency_cap: index = value_count + 1
        while capped_total // bin_count + 1 < frequency_cap:
            frequency_cap, capped_total = capped_total // bin_count + 1, 0
            for position in range(distinct_count):
                capped_total += min(frequencies[position], frequency_cap)
        start: index = 0
        stop: index = 0
        cumulative_count: index = 0
        quantile_index: index = 0
        for position in range(distinct_count):
            stop = stop + frequencies[position]
            cumulative_count = cumulative_count + min(frequencies[position], frequency_cap)
            is_bin_end: cython.bint = distinct_count <= bin_bounds.shape[1] or stop == value_count
            while (
                quantile_index < quantiles.shape[0]
                and quantiles[quantile_index] * capped_total <= cumulative_count
            ):
                tail_fraction: real = min(quantiles[quantile_index], 1 - quantiles[quantile_index])
                is_bin_end |= (
                    tail_fraction * capped_total >= MIN_TAIL_ROWS
                    or tail_fraction * bin_count > 0.75
                )
                quantile_index += 1
            if is_bin_end:
                bin_bounds[0, output_count] = sorted_values[start]
                bin_bounds[1, output_count] = sorted_values[stop - 1]
                start, output_count = stop, output_count + 1
    return output_count


def map_to_bins(
    values: cython.double[::1],
    upper_limits: cython.double[::1],
    codes: cython.uchar[::1],
    is_mixed: cython.uchar[::1],
) -> None:
    """Write to `codes` the first bin whose upper limit is at least the value, or else the last bin.

    NaN gets the code after the last bin. `values` and `codes` have shape (rows,), `upper_limits`
    (bins,) and `is_mixed` (bins + 1,). `is_mixed` is set for each bin that receives a value other
    than its upper limit.

    A uniform grid over the limits gives the code in one lookup. Only a value whose grid cell
    contains a limit needs a comparison, or at worst a binary search.
    """
    row: index
    iteration: cython.int
    last_code: index = upper_limits.shape[0] - 1
    padded_limits: cython.double[::1] = np.empty(256)
    padded_limits[:last_code], padded_limits[last_code:] = upper_limits[:last_code], float("inf")
    grid_size: index = min(values.shape[0], MAX_GRID_SIZE)
    # Per grid cell: the number of limits in lower cells. The last two entries are for NaN.
    grid: cython.uchar[::1] = np.zeros(grid_size + 4, np.uint8)
    cells: cython.int[::1] = np.empty(BLOCK_ROWS, np.int32)
    # Values are halved because max - min can overflow.
    low: real = padded_limits[0] / 2 if last_code else 0
    high: real = padded_limits[last_code - 1] / 2 if last_code else 0
    scale: real = grid_size / (high - low) if high - low > 1e-280 else 0
    with cython.nogil:
        for row in range(last_code):
            grid[cython.cast(index, (padded_limits[row] / 2 - low) * scale) + 1] += 1
        for row in range(grid_size + 1):
            grid[row + 1] += grid[row]
        grid[grid_size + 2], grid[grid_size + 3] = last_code + 1, last_code + 1
        missing_cell: real = grid_size + 2
        start: index = 0
        while start < values.shape[0]:
            block_size: index = min(BLOCK_ROWS, values.shape[0] - start)
            # A separate loop, so that the compiler vectorizes it.
            for row in range(block_size):
                value: real = values[start + row] / 2
                cell: real = value if value > low else low
                cell = ((cell if cell < high else high) - low) * scale
                cells[row] = cython.cast(cython.int, cell if value == value else missing_cell)
            for row in range(block_size):
                code: index = grid[cells[row]]
                if code == grid[cells[row] + 1] and last_code:
                    codes[start + row], is_mixed[code] = code, 1
                    continue
                value = values[start + row]
                code += padded_limits[code] < value
                if padded_limits[code] < value:
                    code = 0
                    for iteration in range(8):
                        step: index = 128 >> iteration
                        code += step * (padded_limits[code + step - 1] < value)
                codes[start + row] = code
                if (value != upper_limits[min(code, last_code)]) > is_mixed[code]:
                    is_mixed[code] = 1
            start += block_size
        is_mixed[last_code + 1] = 0


def route_rows(
    binned: Any, tree: Any, row_indices: cython.int[::1], node_indices: cython.int[::1]
) -> None:
    """Replace each row's start node in `node_indices` with the leaf that it reaches.

    `binned` is a `BinnedDataset` and `tree` is a `BinnedTree`. Both arrays have shape (rows,).
    """
    codes_by_row: cython.uchar[:, ::1] = binned.codes_by_row
    wide_codes: cython.int[:, ::1] = binned.wide_codes_by_row
    wide_index: cython.int[::1] = binned.mapper.wide_index
    features: cython.longlong[::1] = tree.feature
    left_child: cython.longlong[::1] = tree.left_child
    first_branch: cython.longlong[::1] = tree.first_branch
    branches: cython.uchar[::1] = tree.branches
    position: index
    with cython.nogil:
        for position in range(row_indices.shape[0]):
            row: index = row_indices[position]
            node: index = node_indices[position]
            while left_child[node]:
                code: index = codes_by_row[row, features[node]]
                if wide_index[features[node]] >= 0:
                    code = wide_codes[row, wide_index[features[node]]]
                node = left_child[node] + (branches[first_branch[node] + code] == 1)
            node_indices[position] = node
