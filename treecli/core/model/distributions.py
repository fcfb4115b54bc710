"""Coarse training distributions of a model's input columns, which `drift` compares new rows with.

No bin is narrow enough to disclose a row or a rare value.
"""

from math import ceil, floor, log10

import msgspec
import numpy as np

from treecli.core.arrays import BoolArray, FloatArray, IntArray
from treecli.core.model.validation import require
from treecli.core.schema import MILLISECONDS_PER_DAY, Column

_MAX_BINS, _MIN_BIN_ROWS = 10, 20
# A category has its own bin if it is among the most frequent, with this many rows.
_MAX_CATEGORY_BINS, _MIN_CATEGORY_ROWS = 20, 10
# A cut is the number of fewest digits within this fraction of a bin's rows from its quantile.
_CUT_TOLERANCE = 0.25
_SHARE_DECIMALS = 8


class Distribution(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    # For a number or date, the upper bound of each bin but the last. For a category, the code of
    # each bin but the last, which holds all other values.
    bins: tuple[float, ...]
    # The share of the weight in each bin, and then that of missing values.
    shares: tuple[float, ...]
    # The effective number of rows that the shares were measured on.
    rows: float
    # The share of rows in categories of one row: how much of new rows may be unseen.
    singletons: float = 0

    def __post_init__(self) -> None:
        is_valid = len(self.shares) == len(self.bins) + 2 and min(self.shares) >= 0
        require(
            is_valid and abs(sum(self.shares) - 1) < 1e-4 and self.rows > 0,
            f"the distribution of {self.name!r} must have shares that sum to 1, one for each bin",
        )

    @staticmethod
    def from_values(column: Column, values: FloatArray, weights: FloatArray | None) -> Distribution:
        known_values = values[~np.isnan(values)]
        if column.categories:
            counts = np.bincount(known_values.astype(np.int64))
            bins = _find_frequent_codes(counts)
            singletons = float((counts == 1).sum() / len(values))
        else:
            bins, singletons = _find_cuts(column, known_values), 0.0
        totals = sum_by_bin(column, bins, values, weights)
        row_count = len(values) if weights is None else weights.sum() ** 2 / (weights @ weights)
        shares = (totals / totals.sum()).round(_SHARE_DECIMALS)
        return Distribution(
            column.name,
            bins,
            tuple(shares.tolist()),
            round(float(row_count), 1),
            round(singletons, _SHARE_DECIMALS),
        )


def sum_by_bin(
    column: Column, bins: tuple[float, ...], values: FloatArray, weights: FloatArray | None
) -> FloatArray:
    """Return the weight in each of a `Distribution`'s bins, and that of missing values."""

    def sum_weights(is_selected: BoolArray) -> float:
        return float(np.count_nonzero(is_selected) if weights is None else weights @ is_selected)

    # A vectorized comparison per bin is faster than a binary search per value.
    is_missing = np.isnan(values)
    if column.categories:
        totals = [sum_weights(values == code) for code in bins]
    else:
        totals = list(np.diff([0, *(sum_weights(values <= cut) for cut in bins)]))
    totals += [sum_weights(~is_missing) - sum(totals), sum_weights(is_missing)]
    return np.maximum(np.array(totals, np.float64), 0)


def _find_frequent_codes(counts: IntArray) -> tuple[float, ...]:
    frequent_codes = np.argsort(-counts, kind="stable")[:_MAX_CATEGORY_BINS]
    return tuple(map(float, sorted(frequent_codes[counts[frequent_codes] >= _MIN_CATEGORY_ROWS])))


def _find_cuts(column: Column, values: FloatArray) -> tuple[float, ...]:
    bin_count = min(len(values) // _MIN_BIN_ROWS, _MAX_BINS)
    unit = MILLISECONDS_PER_DAY if column.kind == "date" else 1
    values, cuts = np.sort(values), [-np.inf]
    for quantile in range(1, bin_count):
        low, high = (
            values.item(int((quantile + offset) * len(values) / bin_count))
            for offset in (-_CUT_TOLERANCE, _CUT_TOLERANCE)
        )
        candidates = [low if low == high else _find_round_number(low / unit, high / unit) * unit]
        below_count = np.searchsorted(values, low).item()
        if low == high and below_count:
            # A frequent value gets a bin to itself, if enough rows lie between it and the last cut.
            below = values.item(below_count - 1)
            gap_count = below_count - np.searchsorted(values, cuts[-1], "right")
            if gap_count >= _MIN_BIN_ROWS or (gap_count > 0 and low == values[-1]):
                candidates.insert(
                    0, _find_round_number(below / 2 / unit + low / 2 / unit, low / unit) * unit
                )
        cuts += [cut for cut in candidates if cuts[-1] < cut < values[-1]]
    return tuple(cuts[1:])


def _find_round_number(low: float, high: float) -> float:
    """Return a number from `low` up to, but not at, `high` with as few digits as possible."""
    max_power = floor(log10(max(abs(low), abs(high), 1e-290))) + 1
    for power in range(min(max_power, 308), max_power - 16, -1):
        if low <= (number := float(f"{ceil(low / 10.0**power)}e{power}")) < high:
            return number
    return low
