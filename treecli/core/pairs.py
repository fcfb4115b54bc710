"""Pair features: the ratio, difference or sum of two columns, or the days between two dates."""

from collections.abc import Sequence

import numpy as np

from treecli.core.arrays import FloatArray
from treecli.core.schema import MILLISECONDS_PER_DAY, Column, PairOperator


def make_pair(first: Column, operator: PairOperator, second: Column) -> Column:
    name = f"{first.name} {operator.replace('-', '−')} {second.name}"
    if first.kind == "date":
        name = f"days from {second.name} to {first.name}"
    has_missing = first.has_gaps or second.has_gaps
    return Column(name, "number", has_gaps=has_missing, operator=operator, operands=(first, second))


def compute_pair_values(pair: Column, first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the pair's values: missing where either operand is, or where the divisor is 0."""
    with np.errstate(over="ignore"):
        if pair.operator == "/":
            return first / np.where(second == 0, np.nan, second)
        values = first + second if pair.operator == "+" else first - second
    return values / MILLISECONDS_PER_DAY if pair.is_day_count else values


def derive_values(
    features: Sequence[Column], columns: Sequence[Column], values: FloatArray
) -> FloatArray:
    """Return the values of `features`, given the `values` of `columns`, which hold their inputs."""
    if tuple(features) == tuple(columns):
        return values
    by_name = dict(zip((column.name for column in columns), values, strict=True))
    derived = np.empty((len(features), values.shape[1]))
    for feature, feature_values in zip(features, derived, strict=True):
        feature_values[:] = (
            by_name[feature.name]
            if feature.name in by_name
            else compute_pair_values(feature, *(by_name[each.name] for each in feature.operands))
        )
    return derived


def append_pair_values(features: Sequence[Column], values: FloatArray) -> FloatArray:
    """Return the values of `features`, given those of all but the pairs at their end."""
    return derive_values(features, features[: len(values)], values)
