"""Mergeable, fixed-memory cardinality estimation (k minimum values).

A sketch is the sorted array of the SKETCH_SIZE smallest distinct hashes. The count is exact until
the sketch is full.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treecli.core.arrays import FloatArray
from treecli.data.strings import Array

HashArray = NDArray[np.uint64]
# The relative standard error of a full sketch's estimate is 1 / sqrt(SKETCH_SIZE), or 1.1%.
SKETCH_SIZE = 8192
EMPTY_SKETCH: HashArray = np.empty(0, np.uint64)


def hash_numbers(values: FloatArray) -> HashArray:
    # Adding 0 turns -0.0 into 0.0.
    return np.asarray(pd.util.hash_array(values + 0.0))


def hash_texts(texts: Array) -> HashArray:
    return np.asarray(pd.util.hash_array(np.asarray(texts), categorize=False))


def sort_unique(values: NDArray[Any]) -> NDArray[Any]:
    """Return the sorted distinct values. Several times faster than np.unique."""
    values = np.sort(values)
    is_new = np.ones(len(values), bool)
    is_new[1:] = values[1:] != values[:-1]
    return values[is_new]


def merge_sketches(sketch: HashArray, hashes: HashArray) -> HashArray:
    """Return `sketch` merged with `hashes`, which may be unsorted and contain duplicates."""
    if len(sketch) == SKETCH_SIZE:
        hashes = hashes[hashes < sketch[-1]]
    if not len(hashes):
        return sketch
    return sort_unique(np.concatenate([sketch, hashes]))[:SKETCH_SIZE].copy()


def estimate_cardinality(sketch: HashArray) -> int:
    return (
        len(sketch)
        if len(sketch) < SKETCH_SIZE
        else round((SKETCH_SIZE - 1) * 2.0**64 / float(sketch[-1]))
    )
