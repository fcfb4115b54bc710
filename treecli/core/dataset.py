"""Encoded rows, the input of every learner. Each cell is a float, or NaN if missing."""

from dataclasses import dataclass, replace

import numpy as np

from treecli.core.arrays import BoolArray, FloatArray, IntArray
from treecli.core.constraints import ForcedNode
from treecli.core.objective import Objective, get_schema_objective
from treecli.core.pairs import derive_values
from treecli.core.schema import Column, Schema


@dataclass(frozen=True)
class Dataset:
    """Rows with a non-missing target. `values` has shape (feature_count, row_count)."""

    schema: Schema
    values: FloatArray
    targets: FloatArray
    # Sample weights: the number of observations that each row represents. Never 0.
    weights: FloatArray
    # Misclassification cost of each class. These affect splits and predictions, not row counts.
    class_weights: FloatArray | None = None
    # Group indices, from 0. Rows of one group are dependent, so folds and bootstrap samples keep
    # them together.
    groups: IntArray | None = None
    # Each row's timestamp, if validation is to be on later rows (--time).
    times: FloatArray | None = None
    # The column that `groups` came from. Without one, a group may be a set of duplicate rows.
    group_name: str | None = None
    groups_are_duplicates: bool = False
    # A column that determines the target, and could be either the group column or a feature.
    ambiguous_column_name: str | None = None
    # The root of the splits that a tree must start with (--force).
    forced_splits: ForcedNode | None = None

    @property
    def features(self) -> tuple[Column, ...]:
        return self.schema.features

    @property
    def target(self) -> Column:
        return self.schema.target

    @property
    def row_count(self) -> int:
        return len(self.targets)

    @property
    def is_regression(self) -> bool:
        return self.target.kind != "category"

    @property
    def objective(self) -> Objective:
        return get_schema_objective(self.schema)

    @property
    def output_size(self) -> int:
        """The length of an output vector: the class count, or 1 for regression."""
        return len(self.target.categories) or 1

    @property
    def effective_weights(self) -> FloatArray:
        """Row weight × class weight. A class beyond `class_weights` has class weight 1."""
        if self.class_weights is None:
            return self.weights
        padded_class_weights = np.append(self.class_weights, 1.0)
        labels = np.minimum(self.targets.astype(np.int64), len(self.class_weights))
        return np.asarray(self.weights * padded_class_weights[labels])

    @property
    def forced_split_count(self) -> int:
        return len(list(self.forced_splits.iter_tests())) if self.forced_splits else 0

    @property
    def constrained_features(self) -> set[int]:
        """The indices of the features that are monotone or have a forced split."""
        tests = self.forced_splits.iter_tests() if self.forced_splits else ()
        names = {test.feature_name for test in tests}
        return {i for i, each in enumerate(self.features) if each.monotone or each.name in names}

    def select_rows(self, selection: BoolArray | IntArray) -> Dataset:
        """Return the subset that `selection`, a boolean mask or an index array, selects."""
        selection = np.flatnonzero(selection) if selection.dtype == bool else selection
        return replace(
            self,
            values=self.values.take(selection, axis=1),
            targets=self.targets[selection],
            weights=self.weights[selection],
            groups=None if self.groups is None else self.groups[selection],
            times=None if self.times is None else self.times[selection],
        )

    def get_feature_values(self, schema: Schema) -> FloatArray:
        """Return `values` for the features of `schema`, whose inputs must be in this dataset.

        A nominal feature may have its categories in another order, and is then recoded.
        """
        index_by_name = {feature.name: index for index, feature in enumerate(self.features)}
        if any(
            feature.operands and feature.name not in index_by_name for feature in schema.features
        ):
            inputs = replace(schema, features=schema.input_columns)
            return derive_values(schema.features, inputs.features, self.get_feature_values(inputs))
        indices = [index_by_name[feature.name] for feature in schema.features]
        new_codes = {
            position: find_new_codes(self.features[index], feature)
            for position, (index, feature) in enumerate(zip(indices, schema.features, strict=True))
            if _has_reordered_categories(self.features[index], feature)
        }
        if indices == list(range(len(self.features))) and not new_codes:
            return self.values
        values = self.values[indices]
        for position, codes in new_codes.items():
            values[position] = recode_categories(values[position], codes)
        return values


def _has_reordered_categories(column: Column, other: Column) -> bool:
    return column.categories != other.categories and set(column.categories) >= set(other.categories)


def find_new_codes(column: Column, reordered: Column) -> IntArray:
    """Return the code in `reordered` of each category of `column`, or the next unused code."""
    code_by_name = {name: code for code, name in enumerate(reordered.categories)}
    return np.array(
        [code_by_name.get(name, len(code_by_name)) for name in column.categories], np.int64
    )


def recode_categories(codes: FloatArray, new_codes: IntArray) -> FloatArray:
    """Return `new_codes[code]` for each of `codes`, preserving NaN."""
    return np.asarray(np.append(new_codes, np.nan)[np.fmin(codes, len(new_codes)).astype(np.int64)])
