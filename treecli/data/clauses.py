"""Parse a test of one feature, such as `age<=30`, for `--where` and `--force`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treecli.core.arrays import BoolArray, FloatArray
from treecli.core.schema import Column
from treecli.data.encode import ColumnReader
from treecli.data.options import ReadOptions
from treecli.data.text import normalize_text, normalize_width
from treecli.errors import DataError, OptionError
from treecli.messages import format_list, pluralize, quote_text

_OPERATORS: dict[str, np.ufunc] = {
    **dict.fromkeys(("<=", "≤"), np.less_equal),
    **dict.fromkeys((">=", "≥"), np.greater_equal),
    **dict.fromkeys(("!=", "≠"), np.not_equal),
    **dict.fromkeys(("==", "="), np.equal),
    "<": np.less,
    ">": np.greater,
}


@dataclass(frozen=True)
class WhereClause:
    """One parsed condition, which can be evaluated on any block of rows."""

    text: str
    feature: int
    column: Column
    operator: np.ufunc
    value: str
    # The option that the clause came from, for error messages.
    flag: str

    @staticmethod
    def from_text(text: str, features: Sequence[Column], flag: str = "--where") -> WhereClause:
        """Names and values may contain operator characters (age=<=30), so try each position."""
        matches = list(re.finditer(f"(?=({'|'.join(_OPERATORS)}))", normalize_width(text)))
        if not matches:
            raise OptionError(
                f"{flag} {quote_text(text)} needs a feature and a test, as in Outlook=Sunny or "
                "'age<=30'."
            )
        for match in matches:
            if (feature := find_feature(text[: match.start()], features)) is not None:
                operator, value = _OPERATORS[match[1]], text[match.end(1) :]
                return WhereClause(text, feature, features[feature], operator, value, flag)
        raise make_unknown_feature_error(flag, text[: matches[0].start()], features)

    @property
    def is_order_comparison(self) -> bool:
        return self.operator not in (np.equal, np.not_equal)

    @property
    def tests_missing(self) -> bool:
        is_missing_text = normalize_text(self.value) in ("?", *self.column.missing)
        return is_missing_text and not self.is_order_comparison

    def encode_values(self) -> list[float]:
        """Return the encoded value or, for a list of categories, their codes."""
        column, text = self.column, self.value
        # Parse a number in treecli's output format first, then in the input file's format.
        reader = ColumnReader(column, ReadOptions(decimal=".", thousands=""))
        value = reader.encode_text(text)
        if column.kind != "category":
            if np.isnan(value):
                value = ColumnReader(column, ReadOptions()).encode_text(text)
            if np.isnan(value):
                raise DataError(
                    f"{self.flag}: {quote_text(text)} is not a {column.kind}, "
                    f"but {quote_text(column.name)} is a {column.kind} column."
                )
            return [float(value)]
        if self.is_order_comparison and not column.ordered:
            raise OptionError(
                f"{self.flag}: {quote_text(column.name)} holds categories, so test it with = or "
                "!=, or give their order with --ordinal."
            )
        codes = [value]
        if np.isnan(value) and not self.is_order_comparison:
            codes = [reader.encode_text(category) for category in re.split("[,，]", text)]
        if np.isnan(codes).any():
            raise DataError(
                f"{self.flag}: {quote_text(column.name)} has no category {quote_text(text)}. "
                f"It has {format_list(column.categories)}."
            )
        return list(map(float, codes))

    def evaluate_values(self, values: FloatArray) -> tuple[BoolArray, BoolArray]:
        """Return masks of the rows that match and of those undecided due to a missing value."""
        is_missing, is_equality = np.isnan(values), self.operator is np.equal
        if self.tests_missing:
            return is_missing == is_equality, np.zeros_like(is_missing)
        if self.is_order_comparison:
            is_match = self.operator(values, self.encode_values()[0])
        else:
            is_match = np.isin(values, self.encode_values()) == is_equality
        return is_match & ~is_missing, is_missing

    def format_notes(self, missing_count: int, branch_fraction: float) -> list[str]:
        if not missing_count:
            return []
        return [
            f"{quote_text(self.column.name)} is missing in {pluralize(missing_count, 'row')}. "
            f"As in C4.5, each counts here as {branch_fraction:.4g} of a row."
        ]

    def make_empty_result_error(self) -> DataError:
        return DataError(f"No row is left after --where {quote_text(self.text)}.")


def find_feature(name: str, features: Sequence[Column]) -> int | None:
    """Return the index of the feature called `name`, ignoring case if that is unambiguous."""
    for normalize_case in (str, str.casefold):
        key = normalize_case(normalize_text(name))
        indices = [i for i, feature in enumerate(features) if normalize_case(feature.name) == key]
        if len(indices) == 1:
            return indices[0]
    return None


def make_unknown_feature_error(flag: str, name: str, features: Sequence[Column]) -> DataError:
    return DataError(
        f"{flag}: {quote_text(name.strip())} is not a feature. "
        f"The features are {format_list([feature.name for feature in features])}."
    )
