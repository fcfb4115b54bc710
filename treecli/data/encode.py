"""Encode cells according to a schema, without type inference. Used by fitting and prediction."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from treecli.core.arrays import BoolArray, FloatArray, allocate_table_array
from treecli.core.pairs import derive_values
from treecli.core.schema import Column, Schema
from treecli.core.workers import MIN_ROWS_FOR_THREADS, WorkerPool
from treecli.data import dates, strings
from treecli.data.cells import Cells, DistinctTexts
from treecli.data.infer.columns import make_non_numeric_error
from treecli.data.infer.date_columns import INVALID_DATE_MESSAGE
from treecli.data.infer.profile import TypeCount
from treecli.data.infer.type_candidates import detect_types
from treecli.data.numbers import NumberFormat, find_missing_numbers
from treecli.data.options import ReadOptions
from treecli.data.strings import Array
from treecli.data.table import Table
from treecli.data.text import (
    NA_TEXTS,
    SPREADSHEET_ERRORS,
    CategoryKeys,
    describe_spreadsheet_errors,
    list_missing_texts,
    normalize_text,
)
from treecli.errors import DataError
from treecli.messages import format_list, pluralize, quote_text

_DEFAULT_OPTIONS = ReadOptions()


@dataclass
class UnseenValues:
    """Unseen categories and invalid numbers in new data: a count and an example per column."""

    counts: Counter[Column] = field(default_factory=Counter)
    examples: dict[Column, str] = field(default_factory=dict)
    # Counts of spreadsheet errors, by column name.
    error_counts: Counter[str] = field(default_factory=Counter)
    # By percentage column: whether its first block with nonzero values has only plain numbers up to
    # 1, which could be either fractions or percentages.
    is_percent_ambiguous: dict[str, bool] = field(default_factory=dict)

    def update(self, other: UnseenValues) -> None:
        """Merge in the next block. Raise DataError if a percentage column may contain fractions."""
        self.counts += other.counts
        self.error_counts += other.error_counts
        self.is_percent_ambiguous = other.is_percent_ambiguous | self.is_percent_ambiguous
        self.examples = other.examples | self.examples
        if names := [
            name for name, is_ambiguous in self.is_percent_ambiguous.items() if is_ambiguous
        ]:
            raise DataError(
                f"{format_list(names)} had percentages in training, and now has only plain numbers "
                "up to 1, so 0.45 could mean 45% or 0.45%. For 45%, multiply the column by 100 or "
                "give the workbook itself. For 0.45%, write the % sign."
            )

    def format_notes(self) -> list[str]:
        notes = describe_spreadsheet_errors(self.error_counts)
        for column, count in self.counts.items():
            name = quote_text(column.name)
            description = f"a category of {name} that training never saw"
            if column.kind == "number":
                description = f"a cell of {name} that is not a number, and is read as missing"
            example = quote_text(self.examples[column])
            notes.append(f"{pluralize(count, 'row')} had {description}, such as {example}.")
        return notes


class InvalidValues(NamedTuple):
    """The distinct texts that are neither missing nor valid values of their column."""

    distinct: DistinctTexts
    is_invalid: BoolArray

    @property
    def row_count(self) -> int:
        return int(self.distinct.counts[self.is_invalid].sum())

    @property
    def texts(self) -> list[str]:
        return list(self.distinct.texts.filter(self.is_invalid).to_pylist())


class ColumnReader:
    """Encodes the cells of one schema column as floats."""

    def __init__(self, column: Column, options: ReadOptions = _DEFAULT_OPTIONS) -> None:
        self.column, self.options = column, options
        self.missing_texts = list_missing_texts(column) + tuple(map(normalize_text, options.na))
        self.number_format = _get_number_format(column, options)
        self.treats_errors_as_missing = set(SPREADSHEET_ERRORS).isdisjoint(column.categories)
        self.is_percent = any(text.endswith("%") for text in (column.unit, *column.categories))

    def accepts_values(self, is_date: bool, decimal: str | None) -> bool:
        """Return whether `ParsedValues` with this `is_date` and `decimal` need no reparsing."""
        if is_date:
            return self.column.kind == "date" and (
                decimal is None or self.date_formats == [dates.ISO]
            )
        return self.column.kind == "number" and decimal in (None, "", self.number_format.decimal)

    def read_column(self, table: Table, out: FloatArray) -> InvalidValues | None:
        """Encode the column of `table` into `out`.

        Return the unseen categories, or the invalid cells that `odd_is_missing` allows, or None.
        Any other invalid cell raises DataError.
        """
        column, cells = self.column, table.get_cells(self.column.name)
        if not self.is_percent:
            cells = cells.strip_percent_format()
        if column.kind == "category":
            # Only `as_given` labels have no missing texts, and they are not normalized.
            return self.encode_texts(
                cells.distinct if column.missing else DistinctTexts.from_texts(cells.text), out
            )
        if (
            column.kind == "number"
            and cells.floats is None
            and cells.series.dtype.type is pd.Period
        ):
            # Models in file format 2 were trained on the ordinals of Parquet periods.
            cells = Cells(cells.series.astype("int64").where(cells.series.notna()))
        parsed = cells.parse_values(self.missing_texts)
        if parsed and self.accepts_values(parsed.is_date, parsed.decimal):
            out[:] = parsed.values
            return None
        self._check_ambiguous_dots(table, cells.distinct)
        invalid = self.encode_texts(cells.distinct, out)
        if invalid and not column.odd_is_missing:
            cell = table.get_cell(column.name, *invalid.distinct.find_first(invalid.is_invalid))
            if column.kind == "date":
                raise cell.make_value_error(INVALID_DATE_MESSAGE)
            (candidates,) = detect_types(
                strings.make_array([cell.text]), _DEFAULT_OPTIONS
            ).candidates
            raise make_non_numeric_error(TypeCount(1, cell, ()), candidates, is_training=False)
        return invalid

    def encode_texts(
        self, distinct: DistinctTexts, out: FloatArray, parsed: FloatArray | None = None
    ) -> InvalidValues | None:
        """Encode the cells into `out`, and return the invalid ones, if any.

        Unseen categories get codes after the known ones. `parsed` is the result of
        `parse_texts(distinct.texts)`, if already computed.
        """
        is_non_missing = ~strings.is_in(distinct.texts, self.missing_texts)
        values = self.parse_texts(distinct.texts) if parsed is None else parsed
        if self.column.kind != "category":
            is_non_missing &= ~strings.is_in(pc.ascii_lower(distinct.texts), NA_TEXTS)
        if self.column.kind == "number":
            is_non_missing &= ~np.isin(values, find_missing_numbers(self.missing_texts))
        is_invalid = is_non_missing & ~np.isfinite(values)
        values = np.where(is_invalid | ~is_non_missing, np.nan, values)
        if self.column.kind == "category":
            values[is_invalid] = len(self.column.categories) + np.arange(
                np.count_nonzero(is_invalid)
            )
        np.take(values, distinct.codes, out=out, mode="clip")
        return InvalidValues(distinct, is_invalid) if is_invalid.any() else None

    def parse_texts(self, texts: Array) -> FloatArray:
        """Return the value or code of each normalized text, or NaN if it is invalid or unseen."""
        if self.column.kind == "category":
            return np.array(list(map(self._find_code, texts.to_pylist())), np.float64)
        if self.column.kind == "number":
            return self.number_format.parse(texts)
        values = np.full(len(texts), np.nan)
        for date_format in self.date_formats:
            is_unparsed = np.isnan(values)
            values[is_unparsed] = dates.parse_dates(texts.filter(is_unparsed), date_format)
        return values

    def encode_text(self, text: str) -> float:
        return float(self.parse_texts(strings.make_array([normalize_text(text)]))[0])

    @cached_property
    def date_formats(self) -> list[str]:
        """The date formats to try, in order. ISO 8601 is always included.

        A --date-format replaces a training format that differs only in field order.
        """
        provided, formats = self.options.date_format, [self.column.date_format or dates.ISO]
        formats += self.column.more_date_formats
        if provided and not set(formats).issubset(provided):
            layouts = {re.sub("%[dmy]", "%", date_format) for date_format in provided}
            formats = [
                *provided,
                *(
                    date_format
                    for date_format in formats
                    if re.sub("%[dmy]", "%", date_format) not in layouts
                ),
            ]
        return list(dict.fromkeys([*formats, *provided, dates.ISO]))

    @cached_property
    def _find_code(self) -> Callable[[str], int | None]:
        return CategoryKeys(self.column.categories).find_code

    def _check_ambiguous_dots(self, table: Table, distinct: DistinctTexts) -> None:
        """Reject a cell like 1.234 in a comma-separated file if "." meant thousands in training."""
        has_separator_option = self.options.decimal or self.options.thousands
        if (
            self.number_format.thousands == "."
            and table.header.separator == ","
            and not has_separator_option
        ):
            is_ambiguous = strings.match_pattern(distinct.texts, r"^[^.,]*\.\d{3}$")
            if is_ambiguous.any():
                raise table.get_cell(
                    self.column.name, *distinct.find_first(is_ambiguous)
                ).make_value_error(
                    "and in training a dot marked thousands. Use --thousands . or --decimal ."
                )


def _get_number_format(column: Column, options: ReadOptions) -> NumberFormat:
    """Return the training format, with the separators that `options` set or exclude replaced."""
    decimal, thousands = options.decimal, options.thousands
    if not decimal:
        decimal = {",": ".", ".": ","}.get(thousands or "", column.decimal)
    if thousands is None:
        thousands = column.thousands.replace(decimal, "")
    return NumberFormat(decimal, thousands, column.unit, column.parentheses)


class FeatureEncoder:
    """Encodes the feature columns of any block of rows. Picklable."""

    def __init__(self, schema: Schema, options: ReadOptions, strict: bool = False) -> None:
        self.schema, self.options, self.strict = schema, options, strict
        self.readers = [ColumnReader(feature, options) for feature in schema.input_columns]

    def encode_features(
        self, table: Table, workers: WorkerPool | None = None
    ) -> tuple[FloatArray, UnseenValues]:
        """Return the values, of shape (feature_count, row_count), and the unseen values."""
        self._check_feature_names(table)
        values = allocate_table_array((len(self.readers), table.row_count), np.float64)
        unseen = UnseenValues()
        workers = (workers or WorkerPool(1)).parallelize_if(table.row_count >= MIN_ROWS_FOR_THREADS)
        feature_indices = range(len(self.readers))
        results = workers.map(
            lambda index: self.readers[index].read_column(table, values[index]), feature_indices
        )
        for reader, invalid, column_values in zip(self.readers, results, values, strict=True):
            column = reader.column
            if column.unit == "%" and (
                max_magnitude := np.fmax.reduce(np.abs(column_values), initial=0)
            ):
                is_ambiguous = max_magnitude <= 1 and not (
                    strings.match_pattern(table.get_cells(column.name).text, "%").any()
                )
                unseen.is_percent_ambiguous[column.name] = bool(is_ambiguous)
            if reader.treats_errors_as_missing:
                unseen.error_counts[column.name] = table.get_cells(column.name).count_errors()
            if invalid:
                cell = table.get_cell(column.name, *invalid.distinct.find_first(invalid.is_invalid))
                if self.strict:
                    raise cell.make_value_error(
                        "which training never saw. Without --strict it is still scored."
                    )
                unseen.counts[column], unseen.examples[column] = invalid.row_count, cell.text
        return derive_values(self.schema.features, self.schema.input_columns, values), unseen

    def _check_feature_names(self, table: Table) -> None:
        header, names = table.header, [reader.column.name for reader in self.readers]
        exact_matches = header.indices.keys() & names
        # A column that matches one feature exactly cannot match another case-insensitively.
        absent_names = [
            name
            for name in names
            if name not in exact_matches
            and ((index := header.find_index(name)) is None or header.names[index] in exact_matches)
        ]
        if absent_names:
            raise DataError(
                f"{header.source} has no column {format_list(absent_names)}, "
                f"which the model needs. It has {format_list(header.names)}."
            )
