"""Column metadata: each column's type, categories and cell format."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property
from typing import Literal

ColumnKind = Literal["number", "date", "category"]
SourceType = Literal["text", "integer", "float", "boolean", "date", "datetime", "interval"]
PairOperator = Literal["", "/", "-", "+"]
MILLISECONDS_PER_DAY = 86_400_000
# `Column.unit` of times of day and durations, which are encoded as seconds.
CLOCK_UNIT = ":"
# 0001-01-01 and 10000-01-01, in milliseconds since 1970.
DATE_RANGE = -719_162 * MILLISECONDS_PER_DAY, 2_932_897 * MILLISECONDS_PER_DAY
_LABEL_PARSERS: dict[str, Callable[[str], object]] = {
    "integer": int,
    "float": float,
    "boolean": lambda label: label == "True",
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
}


@dataclass(frozen=True)
class Column:
    """A column's type and format. The fields are keys of the model file.

    A category is encoded as its index in `categories`, and a date as milliseconds since 1970.
    """

    name: str
    kind: ColumnKind
    categories: tuple[str, ...] = ()
    # Whether the categories are ordinal, low to high. Splits then fall between adjacent levels.
    ordered: bool = False
    # Cell values, such as NA, that mean missing.
    missing: tuple[str, ...] = ()
    # Whether a non-numeric cell in a numeric column is missing, rather than an error.
    odd_is_missing: bool = False
    # Whether the training data had missing values in this column.
    has_gaps: bool = False
    decimal: str = "."
    thousands: str = ""
    # A prefix or suffix that each number may have, such as $ or kg, or CLOCK_UNIT.
    unit: str = ""
    # Whether a number in parentheses is negative.
    parentheses: bool = False
    date_format: str = ""
    # Fallback formats, tried in order on the cells that `date_format` does not parse.
    more_date_formats: tuple[str, ...] = ()
    # Date resolution in milliseconds: every training date was a multiple of it.
    date_step: int = MILLISECONDS_PER_DAY
    # The source type of the categories, such as a data frame's dtype.
    held_as: SourceType = "text"
    # Whether every training value was a whole number of 0 or more. It affects only the display.
    is_count: bool = False
    # 1 if the prediction, or the positive class's probability, never falls as the value rises; -1
    # if it never rises; 0 if it is unconstrained.
    monotone: int = 0
    # For a pair feature, which is computed from two input columns. See `core/pairs.py`.
    operator: PairOperator = ""
    operands: tuple[Column, ...] = ()

    @property
    def is_day_count(self) -> bool:
        return bool(self.operands) and self.operands[0].kind == "date"

    @property
    def task(self) -> str:
        """The task of a model that has this column as its target."""
        return "classification" if self.kind == "category" else "regression"

    @property
    def is_nominal(self) -> bool:
        """Whether the column is an unordered category, so that a split may take any subset."""
        return self.kind == "category" and not self.ordered

    @property
    def is_boolean(self) -> bool:
        lowercase_names = {name.lower() for name in self.categories}
        return 0 < len(self.categories) <= 2 and lowercase_names <= {"true", "false"}

    @property
    def labels(self) -> tuple[object, ...]:
        """The categories converted to their source type. Intervals stay text."""
        return tuple(map(_LABEL_PARSERS.get(self.held_as, str), self.categories))

    @property
    def interval_bounds(self) -> list[tuple[float, float]]:
        """The (low, high) bounds of interval categories such as "(0, 2.5]"."""
        bounds = (category[1:-1].split(", ") for category in self.categories)
        return [(_parse_number(low), _parse_number(high)) for low, high in bounds]

    @property
    def sorted_codes(self) -> list[int]:
        """The category codes, sorted by label."""
        keys = self.interval_bounds if self.held_as == "interval" else self.labels
        return sorted(range(len(self.categories)), key=keys.__getitem__)  # type: ignore[arg-type]


def _parse_number(text: str) -> float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


@dataclass(frozen=True)
class Schema:
    features: tuple[Column, ...]
    target: Column
    weight: Column | None = None
    # Index of the positive class, for which rates, AUC and lift are reported.
    positive: int | None = None
    # Whether the loss is the Poisson deviance.
    is_poisson: bool = False
    # With an exposure, a dataset's targets are events / exposure, and its weights include it.
    exposure: Column | None = None

    @cached_property
    def input_columns(self) -> tuple[Column, ...]:
        """The columns that the features are read from: each pair is replaced by its operands."""
        columns = [column for each in self.features for column in each.operands or (each,)]
        return tuple({column.name: column for column in columns}.values())

    @property
    def required_column_names(self) -> set[str]:
        """The case-folded names of the columns that prediction requires."""
        return {column.name.casefold() for column in self.input_columns}

    @property
    def is_weighted(self) -> bool:
        return self.weight is not None

    def select_features(self, feature_indices: list[int]) -> Schema:
        return replace(self, features=tuple(self.features[i] for i in feature_indices))
