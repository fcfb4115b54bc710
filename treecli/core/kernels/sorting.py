# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Sort a feature once, into the order from which those of all nodes and folds are derived."""

import cython

index = cython.typedef(cython.Py_ssize_t)
COMPILED = cython.compiled


def pack_keys(values: cython.double[::1], keys: cython.longlong[::1], row_bits: cython.int) -> None:
    """Fill `keys` with `quantized value << row_bits | row`. Both arrays have shape (row_count,).

    NumPy sorts integers several times faster than it can argsort. Values are quantized linearly, so
    close values may get the same quantized value; NaN gets the largest.
    """
    row: index
    min_value: cython.double = float("inf")
    max_value: cython.double = -min_value
    missing_key: cython.longlong = cython.cast(cython.longlong, 1) << min(62 - row_bits, 50)
    scale: cython.double = 0
    with cython.nogil:
        for row in range(values.shape[0]):
            min_value = values[row] if values[row] < min_value else min_value
            max_value = values[row] if values[row] > max_value else max_value
        # Halve the bounds, because max_value - min_value can overflow.
        if max_value / 2 - min_value / 2 > 1e-280:
            scale = (missing_key - 2) / (max_value / 2 - min_value / 2)
        for row in range(values.shape[0]):
            key: cython.longlong = missing_key
            if values[row] == values[row]:
                key = cython.cast(cython.longlong, (values[row] / 2 - min_value / 2) * scale)
            keys[row] = key << row_bits | row


def finish_order(
    values: cython.double[::1],
    keys: cython.longlong[::1],
    row_bits: cython.int,
    sorted_values: cython.double[::1],
    order: cython.int[::1],
) -> bool:
    """Convert sorted `keys` to the entries of `order`. All arrays have shape (row_count,).

    An insertion sort fixes the rows whose quantized values collided, with `sorted_values` as its
    buffer. Return False, with `order` invalid, if it reaches the limit of 8 swaps per row.
    """
    position: index
    row_count: index = values.shape[0]
    row_mask: cython.longlong = (cython.cast(cython.longlong, 1) << row_bits) - 1
    remaining_swaps: index = 8 * row_count
    with cython.nogil:
        for position in range(row_count):
            order[position] = keys[position] & row_mask
            sorted_values[position] = values[order[position]]
        for position in range(1, row_count):
            insert_position: index = position
            while (
                insert_position > 0
                and sorted_values[insert_position - 1] > sorted_values[insert_position]
                and remaining_swaps > 0
            ):
                sorted_values[insert_position - 1], sorted_values[insert_position] = (
                    sorted_values[insert_position],
                    sorted_values[insert_position - 1],
                )
                order[insert_position - 1], order[insert_position] = (
                    order[insert_position],
                    order[insert_position - 1],
                )
                insert_position -= 1
                remaining_swaps -= 1
        order[0] = order[0] << 2 | (sorted_values[0] != sorted_values[0]) * 2 | 1
        for position in range(1, row_count):
            previous_value: cython.double = sorted_values[position - 1]
            is_missing: cython.int = sorted_values[position] != sorted_values[position]
            is_new_value: cython.int = (sorted_values[position] != previous_value) & (
                previous_value == previous_value
            )
            order[position] = order[position] << 2 | is_missing * 2 | is_new_value
    return remaining_swaps > 0
