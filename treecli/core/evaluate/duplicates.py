"""Distinguish duplicated rows from rows that are equal by chance. See docs/scores.md.

A duplicate must be held out with its original, or the test rows leak into training. But in a table
of a few categorical columns, equal rows are just frequent cases, which new data will also contain.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecli.core.arrays import FloatArray, IntArray, compute_offsets, sum_by_group
from treecli.core.dataset import Dataset

_MIN_DISTINCT_ROWS = 10
# With a larger fraction of distinct rows, duplicates barely affect a score.
_MAX_DISTINCT_FRACTION = 0.98
# Thresholds on the ratio of observed to expected pairs of equal rows.
_POSSIBLE_PAIR_RATIO, _CERTAIN_PAIR_RATIO = 1.0, 2.0
_MAX_COMPARED_ROWS = 1_500
# Cap on a row's occurrence count, so that one very frequent row does not dominate the ratio.
_MAX_MULTIPLICITY = 8
_MIN_REPEATED_FRACTION = 0.05
_SAMPLE_ROW_COUNT = 50_000
# Significance threshold, in standard deviations of a count.
_Z_THRESHOLD = 3
# A non-integer column with this many unique values per distinct row does not repeat by chance.
_MIN_UNIQUE_FRACTION = 0.9
# Groups that share a duplicate are merged, unless one would then exceed this fraction of the rows.
_MAX_MERGED_FRACTION = 0.1


class DuplicateRows(NamedTuple):
    # Each row's group index, in order of first appearance.
    groups: IntArray
    # False if the rows may be equal by chance.
    is_certain: bool


def find_duplicates(dataset: Dataset) -> DuplicateRows | None:
    """Return the groups of duplicate rows, or None if there is no evidence of duplication."""
    hashes = hash_repeated_rows(dataset)
    if hashes is None:
        return None
    order = np.argsort(hashes)
    starts = np.flatnonzero(np.append(True, np.diff(hashes[order]) != 0))
    if not _MIN_DISTINCT_ROWS <= len(starts) <= _MAX_DISTINCT_FRACTION * dataset.row_count:
        return None
    counts = np.diff(starts, append=dataset.row_count)
    first_indices = np.minimum.reduceat(order, starts)
    original_indices = np.empty(dataset.row_count, np.int64)
    original_indices[order] = np.repeat(first_indices, counts)
    if _has_high_numeric_cardinality(dataset, first_indices):
        return DuplicateRows(_number_groups(original_indices), True)
    repetition_factor = find_repetition_factor(counts)
    # Test the equal rows that remain after dividing the counts by `repetition_factor`.
    pair_ratio = _compute_equal_pair_ratio(
        dataset, first_indices, np.ceil(counts / repetition_factor)
    )
    if pair_ratio >= _POSSIBLE_PAIR_RATIO:
        return DuplicateRows(
            _number_groups(original_indices),
            repetition_factor > 1 or pair_ratio >= _CERTAIN_PAIR_RATIO,
        )
    return (
        DuplicateRows(
            _number_groups(_split_duplicate_sets(repetition_factor, original_indices)), True
        )
        if repetition_factor > 1
        else None
    )


def merge_groups_by_duplicates(dataset: Dataset) -> tuple[IntArray, int]:
    """Return groups that keep duplicates together, and the count of cross-group duplicates."""
    groups, hashes = dataset.groups, hash_repeated_rows(dataset)
    assert groups is not None
    if hashes is None:
        return groups, 0
    # Equal rows within one group are no evidence about equal rows across groups.
    keys = hashes + groups.astype(np.uint64)
    _, first_indices, key_indices = np.unique(keys, return_index=True, return_inverse=True)
    kept_indices = np.sort(first_indices)
    duplicates = find_duplicates(dataset.select_rows(kept_indices))
    if duplicates is None or not duplicates.is_certain:
        return groups, 0
    duplicate_groups = duplicates.groups[np.searchsorted(kept_indices, first_indices[key_indices])]
    original_groups = groups[np.unique(duplicate_groups, return_index=True)[1]][duplicate_groups]
    merged_groups = _find_components(groups, original_groups)
    max_group_size = max(_MAX_MERGED_FRACTION * dataset.row_count, int(np.bincount(groups).max()))
    # If merging makes a group too large, move each duplicate to its original's group instead.
    new_groups = (
        merged_groups if np.bincount(merged_groups).max() <= max_group_size else original_groups
    )
    return new_groups, int(np.count_nonzero(groups != original_groups))


def _find_components(sources: IntArray, destinations: IntArray) -> IntArray:
    """Return the connected component of each edge, by hooking and pointer jumping."""
    roots = np.arange(sources.max() + 1)
    while (roots[sources] != roots[destinations]).any():
        endpoint_roots = roots[sources], roots[destinations]
        np.minimum.at(roots, np.maximum(*endpoint_roots), np.minimum(*endpoint_roots))
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return np.asarray(roots[sources])


def hash_rows(dataset: Dataset) -> NDArray[np.uint64]:
    """Return a hash of each row's features and target."""
    return deque(_hash_column_prefixes(dataset), maxlen=1)[0]


def _hash_column_prefixes(dataset: Dataset) -> Iterator[NDArray[np.uint64]]:
    """Yield the row hashes after each column. The same array is updated in place."""
    hashes, normalized = np.zeros(dataset.row_count, np.uint64), np.empty(dataset.row_count)
    for values in (*dataset.values, dataset.targets):
        # Normalize -0.0 and NaN, which have several bit patterns.
        hashes ^= np.fmin(np.add(values, 0, normalized), np.inf, normalized).view(np.uint64)
        mix_bits(hashes, normalized.view(np.uint64))
        yield hashes


def mix_bits(hashes: NDArray[np.uint64], scratch: NDArray[np.uint64] | None = None) -> None:
    """Apply an xorshift-multiply mixing step to `hashes` in place."""
    hashes ^= np.right_shift(hashes, np.uint64(32), out=scratch)
    hashes *= np.uint64(0x9E3779B97F4A7C15)


def hash_repeated_rows(dataset: Dataset) -> NDArray[np.uint64] | None:
    """Return each row's hash, or None as soon as a prefix of the columns shows that few repeat."""
    # Sampling by hash selects all of a set of equal rows or none of them.
    hash_threshold = np.uint64(min(2**64 * _SAMPLE_ROW_COUNT // dataset.row_count, 2**64 - 1))
    for column_count, hashes in enumerate(_hash_column_prefixes(dataset), 1):
        if column_count.bit_count() == 1:
            sample = np.sort(hashes[hashes <= hash_threshold])
            repeat_count = np.count_nonzero(sample[1:] == sample[:-1])
            is_representative = 2 * len(sample) > min(_SAMPLE_ROW_COUNT, dataset.row_count)
            if is_representative and repeat_count < len(sample) * (1 - _MAX_DISTINCT_FRACTION) / 2:
                return None
    return hashes


def _has_high_numeric_cardinality(dataset: Dataset, distinct_indices: IntArray) -> bool:
    """Return whether the numeric columns take too many values for rows to be equal by chance.

    That holds if a non-integer column is nearly unique, or if there are at least as many possible
    value combinations as pairs of distinct rows.
    """
    combination_count = 1
    columns = zip(
        (*dataset.features, dataset.target), (*dataset.values, dataset.targets), strict=True
    )
    for column, values in columns:
        if not column.categories:
            unique_values = np.unique(values[distinct_indices])
            combination_count *= len(unique_values)
            if (
                len(unique_values) >= _MIN_UNIQUE_FRACTION * len(distinct_indices)
                and (unique_values % 1 > 0).any()
            ):
                return True
        if combination_count >= len(distinct_indices) ** 2 / 2:
            return True
    return False


def find_repetition_factor(counts: IntArray) -> int:
    """Return the smallest k such that significantly many rows occur exactly k times, or else 1.

    For independent rows from any distribution, `counts` follows a Poisson mixture, so the number
    f(k) of rows that occur k times satisfies f(k)² <= f(k - 1) f(k + 1) (k + 1) / k.
    """
    frequencies = np.append(np.bincount(counts), 0).astype(np.float64)
    upper_bound = (np.sqrt(frequencies) + _Z_THRESHOLD / 2) ** 2
    lower_bound = np.maximum(np.sqrt(frequencies) - _Z_THRESHOLD / 2, 0) ** 2
    k = np.arange(2, len(frequencies) - 1)
    k = k[frequencies[k] >= _MIN_REPEATED_FRACTION * len(counts)]
    significant_factors = k[
        lower_bound[k] ** 2 > upper_bound[k - 1] * upper_bound[k + 1] * (k + 1) / k
    ]
    return int(significant_factors[0]) if len(significant_factors) else 1


def _compute_equal_pair_ratio(
    dataset: Dataset, distinct_indices: IntArray, counts: FloatArray
) -> float:
    """Return the ratio of observed pairs of equal rows to those expected by chance.

    Rows that are equal by chance come with many that are nearly equal. With n(d) pairs at Hamming
    distance d, extrapolating from n(2) and n(1) predicts n(1)² / n(2) equal pairs. One-hot columns
    differ two at a time, so n(2)² / n(4) is used if it is larger.
    """
    if np.count_nonzero(counts > 1) < _MIN_DISTINCT_ROWS:
        return 0.0
    selected = _select_similar_rows(dataset, distinct_indices, int(counts.argmax()))
    row_indices = distinct_indices[selected]
    counts = np.minimum(counts[selected], _MAX_MULTIPLICITY)
    distance = np.zeros((len(row_indices), len(row_indices)), np.int32)
    for values in (*dataset.values, dataset.targets):
        codes = np.unique(values[row_indices], return_inverse=True)[1].astype(np.uint16)
        distance += codes[:, None] != codes
    first, second = np.nonzero(distance <= 4)
    pair_counts = sum_by_group(distance[first, second], counts[first] * counts[second], 5) / 2
    observed = pair_counts[0] - counts.sum() / 2
    expected = max(pair_counts[step] ** 2 / (pair_counts[2 * step] + 1) for step in (1, 2))
    return float(observed / (expected + 1))


def _select_similar_rows(dataset: Dataset, distinct_indices: IntArray, anchor: int) -> IntArray:
    """Select up to `_MAX_COMPARED_ROWS` rows that share their leading features with row `anchor`.

    `anchor` and the result are positions in `distinct_indices`. A random sample would separate
    almost every row from its nearest neighbors.
    """
    selected = np.arange(len(distinct_indices))
    for values in dataset.values:
        if len(selected) <= _MAX_COMPARED_ROWS:
            break
        bits = values[distinct_indices[selected]].view(np.uint64)
        differing_bits = bits ^ values[distinct_indices[anchor]].view(np.uint64)
        if np.count_nonzero(differing_bits == 0) >= _MAX_COMPARED_ROWS:
            selected = selected[differing_bits == 0]
        else:
            selected = selected[np.argsort(differing_bits, kind="stable")[:_MAX_COMPARED_ROWS]]
    return selected[:_MAX_COMPARED_ROWS]


def _split_duplicate_sets(set_size: int, original_indices: IntArray) -> IntArray:
    """Split each set of equal rows into sets of `set_size`, and return each row's new original."""
    order = np.argsort(original_indices, kind="stable")
    start = compute_offsets(np.bincount(original_indices))[original_indices[order]]
    new_original_indices = np.empty(len(original_indices), np.int64)
    new_original_indices[order] = order[
        start + (np.arange(len(order)) - start) // set_size * set_size
    ]
    return new_original_indices


def _number_groups(original_indices: IntArray) -> IntArray:
    """Convert the index of each row's original to a group index, in order of first appearance."""
    return np.asarray(
        np.cumsum(original_indices == np.arange(len(original_indices)))[original_indices] - 1
    )
