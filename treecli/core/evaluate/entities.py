"""Find a column that identifies entities, such as customers with several rows each.

A tree can memorize each entity's target, so an entity's rows must share a fold. The test statistic
is the *disagreement*: how much rows with the same value differ, relative to random pairs of rows.
An entity's *attributes* are the other features that are nearly constant within it.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.dataset import Dataset
from treecli.core.schema import Column
from treecli.core.workers import WorkerPool

MIN_ENTITY_COUNT = 20
_MAX_SAMPLED_ROWS = 20_000
# Numeric candidates, and attributes, are taken only from this many leading features.
_MAX_NUMERIC_COLUMNS = 200
# A column is nearly constant within entities if its disagreement is at most this.
_MAX_CATEGORY_DISAGREEMENT, _MAX_NUMBER_DISAGREEMENT = 0.25, 0.1
# An entity's target may be noisy, so its disagreement may reach this multiple of those limits.
_TARGET_DISAGREEMENT_FACTOR = 1.8
# Up to this target disagreement, a nominal feature with attributes is ambiguous: it is scored both
# as a feature and as the group column.
_MAX_AMBIGUOUS_DISAGREEMENT = 0.7
# An entity column has high cardinality: at least this many values, or this multiple of the mean row
# count per value.
_HIGH_CARDINALITY, _HIGH_CARDINALITY_RATIO = 100, 2
# A tree can only memorize an ordered feature if adjacent values disagree at least this much.
_MIN_ADJACENT_DISAGREEMENT = 0.3
# Minimum fraction of the rows that repeat an earlier row's value.
MIN_REPEATED_FRACTION = 0.3
# Significance threshold, in standard errors of a correlation.
_Z_THRESHOLD = 3


class EntityCandidate(NamedTuple):
    """A feature with repeated values, within which the target varies little."""

    feature_index: int
    # False if it may be an ordinary feature, such as a town or a product type.
    is_entity: bool
    # Whether its order is unrelated to the target, so that it cannot predict for a new entity.
    is_identifier: bool
    value_count: int


class _RowPairs(NamedTuple):
    first: IntArray
    second: IntArray


def find_entity_candidate(
    dataset: Dataset, row_count: int, excluded_names: Collection[str], workers: WorkerPool
) -> EntityCandidate | None:
    """Return the best candidate, preferring entities, then more values, then nominal features.

    `dataset` holds all `row_count` rows of the table, or a random sample of them.
    """
    row_indices = _sample_rows(dataset)
    targets = dataset.targets[row_indices]
    if targets.min() == targets.max():
        return None
    feature_indices = [
        index
        for index, feature in enumerate(dataset.features)
        if len(feature.categories) >= MIN_ENTITY_COUNT
        or (feature.kind == "number" and index < _MAX_NUMERIC_COLUMNS)
        if feature.name not in excluded_names
    ]
    keyed_candidates, target_ranks = [], _RankedColumn.from_values(dataset.target, targets)
    pairs_by_feature = workers.imap(
        lambda index: _pair_rows(dataset.values[index].take(row_indices)), feature_indices
    )
    for index, (equal_pairs, adjacent_pairs) in zip(feature_indices, pairs_by_feature, strict=True):
        feature = dataset.features[index]
        if min(len(equal_pairs.first), len(adjacent_pairs.first) + 1) < MIN_ENTITY_COUNT:
            continue
        disagreement = target_ranks.compute_disagreement(equal_pairs)
        is_target_determined = disagreement <= _get_max_disagreement(dataset.target)
        is_target_stable = disagreement <= _TARGET_DISAGREEMENT_FACTOR * _get_max_disagreement(
            dataset.target
        )
        if not (
            is_target_determined
            or (feature.is_nominal and disagreement <= _MAX_AMBIGUOUS_DISAGREEMENT)
        ):
            continue
        adjacent_disagreement = target_ranks.compute_disagreement(adjacent_pairs)
        if not feature.is_nominal and adjacent_disagreement < _MIN_ADJACENT_DISAGREEMENT:
            continue
        value_count = _estimate_value_count(dataset.values[index], dataset.row_count / row_count)
        if value_count > (1 - MIN_REPEATED_FRACTION) * row_count:
            continue
        is_unordered = adjacent_disagreement > 1 - _Z_THRESHOLD / len(adjacent_pairs.first) ** 0.5
        is_integer = not (dataset.values[index, row_indices] % 1 > 0).any()
        is_identifier = feature.is_nominal or (is_unordered and is_integer)
        if not is_identifier and _are_duplicates(dataset, row_indices, equal_pairs):
            continue
        has_attributes = _has_attributes(dataset, index, row_indices, equal_pairs)
        has_high_cardinality = value_count >= min(
            _HIGH_CARDINALITY, _HIGH_CARDINALITY_RATIO * row_count / value_count
        )
        if is_target_determined or (has_attributes and has_high_cardinality):
            is_entity = has_attributes and has_high_cardinality and is_target_stable
            candidate = EntityCandidate(index, is_entity, is_identifier, value_count)
            keyed_candidates.append(((is_entity, value_count, feature.is_nominal), candidate))
    return max(keyed_candidates, key=lambda entry: entry[0])[1] if keyed_candidates else None


def _estimate_value_count(sample: FloatArray, sampled_fraction: float) -> int:
    """Estimate the table's distinct value count from singletons and doubletons (Chao and Lin)."""
    counts = np.unique(sample, return_counts=True, equal_nan=False)[1]
    singletons, doubletons = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    unsampled_fraction = 1 - sampled_fraction
    divisor = 2 * doubletons * unsampled_fraction + singletons * sampled_fraction
    return len(counts) + round(singletons**2 * unsampled_fraction / (divisor or 1))


def is_target_determined_by_groups(dataset: Dataset) -> bool:
    """Return whether the target is nearly constant within each of `dataset.groups`."""
    assert dataset.groups is not None
    row_indices = _sample_rows(dataset)
    equal_pairs, _ = _pair_rows(dataset.groups[row_indices].astype(np.float64))
    return len(equal_pairs.first) > 0 and _is_nearly_constant(
        dataset.target, dataset.targets[row_indices], equal_pairs
    )


def _sample_rows(dataset: Dataset) -> IntArray:
    """Return sampled row indices in random order, so that a stable sort pairs rows at random."""
    return np.random.default_rng(0).choice(
        dataset.row_count, min(dataset.row_count, _MAX_SAMPLED_ROWS), False
    )


def _pair_rows(values: FloatArray) -> tuple[_RowPairs, _RowPairs]:
    """Return the pairs of adjacent rows in sorted order: those with equal values, and the rest."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    # Breaking ties by row index gives a stable sort, several times faster than numpy's.
    ranks = np.cumsum(values[order] != np.roll(values[order], 1))
    order = np.sort(ranks * len(values) + order) % len(values)
    first, second = order[:-1], order[1:]
    is_equal = values[first] == values[second]
    return (
        _RowPairs(first[is_equal], second[is_equal]),
        _RowPairs(first[~is_equal], second[~is_equal]),
    )


class _RankedColumn(NamedTuple):
    """A column's dense ranks, which make disagreement independent of scale and outliers."""

    ranks: IntArray
    is_category: bool
    # The mean unnormalized disagreement of random pairs.
    expected_disagreement: float

    @staticmethod
    def from_values(column: Column, values: FloatArray) -> _RankedColumn:
        _, ranks, counts = np.unique(values, return_inverse=True, return_counts=True)
        if column.categories:
            return _RankedColumn(ranks, True, 1 - np.square(counts / len(values)).sum())
        return _RankedColumn(ranks, False, float(2 * ranks.var()))

    def compute_disagreement(self, pairs: _RowPairs) -> float:
        """Return 0 if every pair agrees, about 1 for random pairs, and NaN for a constant."""
        difference = self.ranks[pairs.first] - self.ranks[pairs.second]
        mean = np.mean(difference != 0 if self.is_category else np.square(difference))
        return float(mean / self.expected_disagreement) if self.expected_disagreement else np.nan


def _get_max_disagreement(column: Column) -> float:
    return _MAX_CATEGORY_DISAGREEMENT if column.categories else _MAX_NUMBER_DISAGREEMENT


def _is_nearly_constant(column: Column, values: FloatArray, pairs: _RowPairs) -> bool:
    disagreement = _RankedColumn.from_values(column, values).compute_disagreement(pairs)
    return disagreement <= _get_max_disagreement(column)


def _are_duplicates(dataset: Dataset, row_indices: IntArray, pairs: _RowPairs) -> bool:
    first = dataset.values[:, row_indices[pairs.first]]
    second = dataset.values[:, row_indices[pairs.second]]
    return np.array_equal(first, second, equal_nan=True)


def _has_attributes(
    dataset: Dataset, feature_index: int, row_indices: IntArray, pairs: _RowPairs
) -> bool:
    """Return whether two of the other features, or half of them, are nearly constant."""
    other_indices = [
        i for i in range(len(dataset.features))[:_MAX_NUMERIC_COLUMNS] if i != feature_index
    ]
    attribute_count = sum(
        _is_nearly_constant(dataset.features[i], dataset.values[i, row_indices], pairs)
        for i in other_indices
    )
    return attribute_count >= 2 or 2 * attribute_count >= len(other_indices) > 0
