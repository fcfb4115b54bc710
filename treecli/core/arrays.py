"""Array type aliases, and index arithmetic for ragged arrays in flat (CSR) storage."""

import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

FloatArray = NDArray[np.float64]
# int32 for per-row and per-node values, int64 for offsets into those arrays.
IntArray = NDArray[np.signedinteger[Any]]
BoolArray = NDArray[np.bool_]


def allocate_table_array(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Allocate an uninitialized table-sized array, for mostly sequential access.

    Large arrays use `mmap` because numpy would request huge pages. Those do not speed up sequential
    access, and take several times longer to allocate in a virtual machine that returns idle memory
    to its host.
    """
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    if byte_count < 1 << 22 or not hasattr(mmap, "MADV_HUGEPAGE"):
        return np.empty(shape, dtype)
    return np.frombuffer(mmap.mmap(-1, byte_count, mmap.MAP_PRIVATE), dtype).reshape(shape)


def compute_offsets(counts: IntArray | BoolArray) -> IntArray:
    """Return each group's start offset, followed by the last group's stop offset."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def concatenate_ranges(starts: IntArray, counts: IntArray) -> IntArray:
    """Return the concatenation of `range(start, start + count)` for each group."""
    offsets = compute_offsets(counts)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)


def repeat_group_indices(counts: IntArray) -> IntArray:
    """Return each item's group index, given the number of items in each group."""
    return np.repeat(np.arange(len(counts), dtype=np.int64), counts)


def sum_by_group(group_indices: IntArray, values: NDArray[Any], group_count: int) -> FloatArray:
    """Return the sum of `values` in each of `group_count` groups, accumulated in input order."""
    return np.bincount(group_indices, values, group_count).astype(np.float64, copy=False)


def divide_or_nan(numerators: FloatArray | float, denominators: FloatArray | float) -> FloatArray:
    """Return the quotients, with NaN where a denominator is not positive."""
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.nan))


def find_next_power_of_two(magnitude: float) -> float:
    """Return the smallest power of two above `magnitude`, or 1 if it is 0."""
    return math.ldexp(1, math.frexp(magnitude)[1])
