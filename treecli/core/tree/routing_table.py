"""The array layout in which the `Router` kernel reads one or more trees."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecli.core.arrays import FloatArray, IntArray


class RoutingTable(NamedTuple):
    """One test per node, followed by one per surrogate split."""

    # Per test: the float64 threshold, then the feature and first child as two int32, adjacent for
    # memory locality. A leaf has threshold infinity and is its own child. A categorical test has
    # threshold NaN.
    records: FloatArray
    # Per node: the branch, FRACTIONAL or STOP, for a missing value and for an unlisted category.
    fallback: IntArray
    # Per test: the offset of its categories in `item`.
    first_item: IntArray
    item: IntArray
    # Per item: its branch. If empty, splits are binary and listed categories take the branch
    # opposite to unlisted ones.
    item_branch: IntArray = np.empty(0, np.int32)
    # Per test, or empty without surrogates: the next surrogate or -1, and whether the test's
    # branches are swapped.
    next_test: IntArray = np.empty(0, np.int32)
    flipped: NDArray[np.uint8] = np.empty(0, np.uint8)

    @staticmethod
    def allocate_nodes(node_count: int, item: IntArray) -> RoutingTable:
        fallback = np.zeros((node_count, 2), np.int32)
        first_item = np.empty(node_count + 1, np.int32)
        return RoutingTable(np.empty((node_count, 2)), fallback, first_item, item)
