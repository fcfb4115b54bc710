"""Statistics of a table's usable rows, and the schema, group column and notes derived from them.

Merging block statistics in order gives the statistics of the whole table, independent of
partitioning.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pandas as pd

from treecli.core.arrays import BoolArray, FloatArray, IntArray, sum_by_group
from treecli.core.schema import Column, Schema
from treecli.data import groups, rows
from treecli.data.groups import GroupSample
from treecli.data.infer.plan import InferredSchema
from treecli.data.infer.sketch import HashArray
from treecli.errors import DataError
from treecli.messages import pluralize, quote_text


class ColumnStatistics(NamedTuple):
    has_missing: bool
    # The category codes of a nominal column, in order of first appearance. Otherwise empty.
    codes: IntArray

    @staticmethod
    def from_values(column: Column, values: FloatArray) -> ColumnStatistics:
        is_missing = np.isnan(values)
        codes = pd.unique(values[~is_missing].astype(np.int64)) if column.is_nominal else []
        return ColumnStatistics(bool(is_missing.any()), np.asarray(codes, np.int64))

    def merge(self, other: ColumnStatistics) -> ColumnStatistics:
        codes = pd.unique(np.append(self.codes, other.codes))
        return ColumnStatistics(self.has_missing or other.has_missing, codes)

    def restrict_column(self, column: Column) -> Column:
        """Return `column` with the categories and `has_gaps` of the usable rows only."""
        if column.is_nominal:
            column = replace(
                column, categories=tuple(column.categories[code] for code in self.codes)
            )
        return replace(column, has_gaps=self.has_missing)


class TrainingPlan(NamedTuple):
    schema: Schema
    group_name: str | None
    # The divisor that is applied to every row weight.
    mean_weight: float
    # The reason for excluding each non-feature column, by name.
    left_out: dict[str, str]
    notes: list[str]


@dataclass(frozen=True)
class DatasetStatistics:
    row_count: int
    # Counts of excluded rows. `unlabeled_count` omits rows in which every feature is missing too.
    unlabeled_count: int
    zero_weight_count: int
    # The weight sum of each class, or one total for regression. Exact fractions, because a float
    # sum depends on the order of addition.
    class_weight_sums: list[Fraction]
    target_range: tuple[float, float]
    # One per feature, then the target's. Empty if the schema already describes the usable rows.
    columns: list[ColumnStatistics]
    groups: dict[str, GroupSample]

    @staticmethod
    def from_rows(
        schema: Schema,
        values: Sequence[FloatArray],
        targets: FloatArray,
        weights: FloatArray | None,
        masks: tuple[BoolArray, BoolArray],
        group_keys: dict[str, HashArray],
        is_whole_table: bool = False,
    ) -> DatasetStatistics:
        """Compute the statistics of a block. `masks` is the result of `rows.find_usable_rows`."""
        is_labeled, is_usable = masks
        selection = slice(None) if is_usable.all() else is_usable
        has_value = np.zeros(np.count_nonzero(~is_labeled), bool)
        for feature_values in values if len(has_value) else ():
            has_value |= ~np.isnan(feature_values[~is_labeled])
        columns = zip((*schema.features, schema.target), (*values, targets), strict=True)
        is_schema_final = is_whole_table and is_usable.all()
        targets, class_count = targets[selection], len(schema.target.categories)
        labels = targets.astype(np.int64) if class_count else np.zeros(len(targets), np.int64)
        keys = {name: column_keys[selection] for name, column_keys in group_keys.items()}
        return DatasetStatistics(
            len(targets),
            int(np.count_nonzero(has_value)),
            int(np.count_nonzero(is_labeled & ~is_usable)),
            sum_exactly(labels, None if weights is None else weights[selection], class_count or 1),
            (targets.min(initial=np.inf), targets.max(initial=-np.inf)),
            []
            if is_schema_final
            else [
                ColumnStatistics.from_values(column, column_values[selection])
                for column, column_values in columns
            ],
            {name: GroupSample.from_keys(name, keys) for name in keys},
        )

    def merge(self, other: DatasetStatistics) -> DatasetStatistics:
        (low, high), (other_low, other_high) = self.target_range, other.target_range
        return DatasetStatistics(
            self.row_count + other.row_count,
            self.unlabeled_count + other.unlabeled_count,
            self.zero_weight_count + other.zero_weight_count,
            list(
                map(Fraction.__add__, self.class_weight_sums, other.class_weight_sums, strict=True)
            ),
            (min(low, other_low), max(high, other_high)),
            list(map(ColumnStatistics.merge, self.columns, other.columns, strict=True)),
            {name: sample.merge(other.groups[name]) for name, sample in self.groups.items()},
        )

    def plan_training(self, source: str, inferred: InferredSchema, as_given: bool) -> TrainingPlan:
        """Return the final schema, group column, weight scale and notes.

        `as_given` suppresses the constant-target note, because the estimators pass a constant
        placeholder instead of their labels.
        """
        schema, left_out, notes = inferred.schema, dict(inferred.left_out), []
        target_name, mean_weight = quote_text(schema.target.name), 1.0
        rows.check_usable_rows(source, schema.target, self.row_count, self.zero_weight_count)
        if self.unlabeled_count:
            rows_text = pluralize(self.unlabeled_count, "row")
            notes.append(f"Left out {rows_text} without a target ({target_name}).")
        if self.zero_weight_count:
            noun = "exposure" if schema.exposure and not schema.weight else "weight"
            notes.append(f"Left out {pluralize(self.zero_weight_count, 'row')} of {noun} 0.")
        # Limits such as --min-leaf treat weight as a row count, so scale small weights to mean 1.
        if sum(self.class_weight_sums) < self.row_count * (1 - 1e-12):
            notes.append("The weights are scaled so that they average 1.")
            mean_weight = float(sum(self.class_weight_sums) / self.row_count)
        notes += inferred.notes
        group_name = groups.choose_group(self.groups, left_out, notes)
        if self.columns:
            columns = (*schema.features, schema.target)
            *features, target = map(
                ColumnStatistics.restrict_column, self.columns, columns, strict=True
            )
            empty_names = [
                column.name
                for column in features
                if column.kind == "category" and not column.categories
            ]
            left_out |= dict.fromkeys(empty_names, "empty")
            if len(empty_names) == len(features):
                raise DataError(f"{source} has no feature to learn from: all are empty.")
            kept_features = tuple(column for column in features if column.name not in empty_names)
            schema = replace(schema, features=kept_features, target=target)
        if not as_given and self.target_range[0] == self.target_range[1]:
            noun = "class" if schema.target.categories else "value"
            notes.append(
                f"The target {target_name} has only one {noun}. Is --target another column?"
            )
        return TrainingPlan(schema, group_name, mean_weight, left_out, notes)


def sum_exactly(labels: IntArray, weights: FloatArray | None, label_count: int) -> list[Fraction]:
    """Return the exact sum of `weights` for each label, or the label counts if `weights` is None.

    Each iteration removes the leading bits of the weights, few enough to sum without rounding.
    """
    if weights is None:
        return list(map(Fraction, np.bincount(labels, minlength=label_count).tolist()))
    totals = [Fraction(0)] * label_count
    while max_weight := weights.max(initial=0):
        unit = max(2.0 ** (int(np.frexp(max_weight)[1]) + len(weights).bit_length() - 53), 5e-324)
        leading = np.floor(weights / unit) * unit
        partial_sums = sum_by_group(labels, leading, label_count).tolist()
        totals = [
            total + Fraction(partial_sum)
            for total, partial_sum in zip(totals, partial_sums, strict=True)
        ]
        weights = weights - leading
    return totals
