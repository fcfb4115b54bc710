"""Infer from a column's merged profile whether it is numeric, a date or categorical."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from treecli.core.schema import Column
from treecli.data.infer import identifiers, sketch
from treecli.data.infer.date_columns import infer_date_column
from treecli.data.infer.profile import (
    LARGE_CARDINALITY,
    SMALL_CARDINALITY,
    ColumnProfile,
    TypeCount,
)
from treecli.data.infer.type_candidates import SYMBOL_UNITS, TypeCandidates
from treecli.data.numbers import NumberFormat, list_allowed_formats
from treecli.data.options import ReadOptions
from treecli.data.table import Cell
from treecli.data.text import is_missing_text
from treecli.errors import DataError
from treecli.messages import format_list, pluralize, quote_text

# Integers mixed with labels such as A and B are categorical up to this cardinality.
_MAX_CODE_CARDINALITY = 50
# Numbers followed by a capitalized word ("3 Series") are categorical up to this cardinality.
_MAX_NAME_CARDINALITY = 20


class NonNumericError(DataError):
    """A numeric column has non-numeric cells; `cell` is the first of them."""

    cell: Cell


@dataclass(frozen=True)
class InferredColumn:
    """A column with its inferred type. Its categories are not yet assigned."""

    column: Column
    note: str = ""
    # The first cell whose dot or comma could be a decimal, thousands or list separator.
    ambiguous_cell: Cell | None = None


def infer_column(
    profile: ColumnProfile,
    options: ReadOptions,
    separator: str,
    kind: str | None = None,
    is_lenient: bool = False,
) -> InferredColumn:
    """Infer the type of the column that `profile` describes.

    `separator` is the CSV field separator. `kind` is None to infer the type, "category" or "number"
    to force it, or "numeric" to force numbers and read non-numeric cells as missing. `is_lenient`
    also reads them as missing, if the column is inferred to be numeric.
    """
    quoted_name = quote_text(profile.name)
    non_missing_counts = profile.non_missing_counts
    missing = options.missing_texts
    categorical_column = Column(
        profile.name, "category", missing=missing, held_as=profile.declared_type.source_type
    )
    if kind == "category" or (profile.declared_type.is_categorical and not kind):
        return InferredColumn(categorical_column)
    date_count = _count_matching_rows(profile, lambda candidates: candidates.is_date_like)
    numeric_count = _count_matching_rows(
        profile, lambda candidates: bool(candidates.number_formats) and not candidates.is_date_like
    )
    if not kind and date_count > numeric_count and _is_mostly_parsable(profile, date_count):
        return InferredColumn(
            infer_date_column(
                Column(profile.name, "date", missing=missing), profile, options.date_format
            )
        )
    number_format, parsable_count = _select_number_format(profile, options)
    invalid_counts = [
        type_count
        for candidates, type_count in non_missing_counts.items()
        if not candidates.is_number_in(number_format)
    ]
    if bare_units := _find_bare_units(profile, number_format.unit):
        missing = (*missing, *bare_units)
        invalid_counts = [
            type_count
            for type_count in invalid_counts
            if type_count.first_cell.text not in bare_units
        ]
    if not kind:
        _reject_quoted_numbers(profile, options)
        if code_cell := _find_code_cell(profile, number_format):
            note = f"it has codes such as {quote_text(code_cell.text)}. See --numeric."
            return InferredColumn(
                categorical_column, f"{quoted_name} is read as categories: {note}"
            )
        if (
            all(
                candidates.is_parenthesized and not candidates.unit
                for candidates in non_missing_counts
            )
            and non_missing_counts
        ):
            return InferredColumn(categorical_column)
        if (
            _is_capitalized_word(number_format.unit)
            and profile.distinct_count <= _MAX_NAME_CARDINALITY
        ):
            return InferredColumn(categorical_column)
        is_intended_numeric = (
            invalid_counts
            and profile.distinct_count > SMALL_CARDINALITY
            and numeric_count > 0
            and _is_mostly_parsable(profile, parsable_count)
        )
        has_word_unit = number_format.unit not in SYMBOL_UNITS
        if invalid_counts and (
            not is_intended_numeric
            or has_word_unit
            or identifiers.has_identifier_name(profile.name)
        ):
            is_numeric_minority = parsable_count < sum(
                type_count.row_count for type_count in invalid_counts
            )
            if (
                not parsable_count
                or (profile.distinct_count > SMALL_CARDINALITY and is_numeric_minority)
                or (has_word_unit and not is_intended_numeric)
            ):
                return InferredColumn(categorical_column)
            note = (
                f"{quote_text(invalid_counts[0].first_cell.text)} is not a number. "
                "If missing, see --na and --numeric."
            )
            return InferredColumn(
                categorical_column, f"{quoted_name} is read as categories: {note}"
            )
    if (cell := _find_first_cell(profile, "hours or minutes")) and _find_first_cell(
        profile, "seconds"
    ):
        raise cell.make_value_error(
            "which could be hours or minutes beside times with seconds. Give every cell its "
            "hours and seconds, or use --categorical."
        )
    column = Column(
        profile.name,
        "number",
        missing=missing,
        odd_is_missing=kind == "numeric" or is_lenient,
        decimal=number_format.decimal,
        thousands=number_format.thousands,
        unit=number_format.unit,
        parentheses=any(candidates.is_parenthesized for candidates in non_missing_counts)
        or _is_currency(number_format.unit),
    )
    ambiguous_cell = _find_ambiguous_cell(
        profile, options, separator, number_format, parsable_count
    )
    return InferredColumn(
        column, _check_numeric_cells(column, profile, number_format, parsable_count), ambiguous_cell
    )


def _is_capitalized_word(unit: str) -> bool:
    """Return whether `unit` is a capitalized word of over 3 characters, as in "3 Series"."""
    return len(unit) > 3 and unit.istitle()


def _is_currency(unit: str) -> bool:
    return any(unicodedata.category(character) == "Sc" for character in unit)


def _find_bare_units(profile: ColumnProfile, unit: str) -> list[str]:
    """Return unit-only texts such as "bhp" and "null bhp", if all other cells are numbers."""
    non_numeric_texts = [
        text
        for candidates, type_count in profile.non_missing_counts.items()
        if not candidates.number_formats
        for text in type_count.examples
    ]
    if not unit or len(non_numeric_texts) < len(profile.text_sketch):
        return []
    has_only_units = all(
        unit in text and is_missing_text(text.replace(unit, "").strip())
        for text in non_numeric_texts
    )
    return sorted(non_numeric_texts) if has_only_units else []


def _find_code_cell(profile: ColumnProfile, number_format: NumberFormat) -> Cell | None:
    """Return a cell that shows an integer column to be categorical: 007, 94105-1234, A or B."""
    if not profile.is_integer or profile.min_value > profile.max_value:
        return None
    invalid_candidates = [
        candidates
        for candidates in profile.non_missing_counts
        if not candidates.is_number_in(number_format)
    ]
    # A fixed-width code may have a shorter suffix, as in ZIP+4.
    digit_count = len(f"{profile.min_value:.0f}")
    has_code_suffix = digit_count == len(f"{profile.max_value:.0f}") > 3 and all(
        re.fullmatch(rf"\d{{{digit_count}}}[- ]\d{{1,{digit_count - 1}}}", text)
        for candidates in invalid_candidates
        for text in profile.non_missing_counts[candidates].examples
    )
    is_low_cardinality = (
        len(profile.text_sketch) > 1
        and profile.distinct_count <= _MAX_CODE_CARDINALITY
        and profile.max_value < 1000
    )
    has_labels = all(candidates.trait == "label" for candidates in invalid_candidates) and (
        has_code_suffix or is_low_cardinality
    )
    return _find_first_cell(profile, "code") or (
        _find_first_cell(profile, "label") if has_labels else None
    )


def _count_matching_rows(
    profile: ColumnProfile, predicate: Callable[[TypeCandidates], bool]
) -> int:
    return sum(
        type_count.row_count
        for candidates, type_count in profile.non_missing_counts.items()
        if predicate(candidates)
    )


def _find_first_cell(profile: ColumnProfile, trait: str) -> Cell | None:
    """Return the first cell that has `trait`, or None."""
    return next(
        (
            type_count.first_cell
            for candidates, type_count in profile.counts.items()
            if candidates.trait == trait
        ),
        None,
    )


def _is_mostly_parsable(profile: ColumnProfile, row_count: int) -> bool:
    """Return whether at least 80% of the column is numbers or dates.

    The test is on `row_count` out of the non-missing rows or, above SMALL_CARDINALITY distinct
    values, also on the distinct values.
    """
    value_cardinality = min(sketch.estimate_cardinality(profile.value_sketch), LARGE_CARDINALITY)
    text_cardinality = sketch.estimate_cardinality(profile.text_sketch)
    has_mostly_parsable_values = (
        value_cardinality + text_cardinality > SMALL_CARDINALITY
        and value_cardinality >= 4 * text_cardinality
    )
    return has_mostly_parsable_values or row_count * 5 >= profile.non_missing_count * 4


def _count_parsable_rows(profile: ColumnProfile, number_format: NumberFormat) -> int:
    return _count_matching_rows(profile, lambda candidates: candidates.is_number_in(number_format))


def _select_number_format(profile: ColumnProfile, options: ReadOptions) -> tuple[NumberFormat, int]:
    """Return the number format that parses the most rows, and that count. Prefer the simplest."""
    unit_counts: Counter[str] = Counter()
    for candidates, type_count in profile.non_missing_counts.items():
        unit_counts[candidates.unit] += type_count.row_count * bool(candidates.number_formats)
    unit = max(sorted(unit_counts.keys() - {""}), key=unit_counts.__getitem__, default="")
    # A non-symbol unit is accepted only if more numbers have it than have no unit.
    if unit not in SYMBOL_UNITS and unit_counts[unit] <= unit_counts[""]:
        unit = ""
    formats = [
        allowed_format._replace(unit=format_unit)
        for allowed_format in list_allowed_formats(options)
        for format_unit in ("", unit)
    ]
    best_format = max(
        formats, key=lambda number_format: _count_parsable_rows(profile, number_format)
    )
    return best_format, _count_parsable_rows(profile, best_format)


def _reject_quoted_numbers(profile: ColumnProfile, options: ReadOptions) -> None:
    cell = _find_first_cell(profile, "quoted")
    if (
        cell
        and not options.quote
        and all(candidates.trait == "quoted" for candidates in profile.non_missing_counts)
    ):
        raise cell.make_error(
            f'has numbers in single quotes, such as {cell.text}. Use --quote "\'" or, if the '
            "quotes are data, --categorical."
        )


def _check_numeric_cells(
    column: Column, profile: ColumnProfile, number_format: NumberFormat, parsable_count: int
) -> str:
    """Raise an error for non-numeric cells, unless they are read as missing. Return any notes."""
    quoted_name, notes = quote_text(column.name), []
    invalid_counts = {
        candidates: type_count
        for candidates, type_count in profile.non_missing_counts.items()
        if not candidates.is_number_in(number_format) or candidates.trait == "infinite"
        if type_count.first_cell.text not in column.missing
    }
    if invalid_counts:
        candidates, type_count = next(iter(invalid_counts.items()))
        invalid_row_count = sum(type_count.row_count for type_count in invalid_counts.values())
        examples = list(
            dict.fromkeys(
                text for type_count in invalid_counts.values() for text in type_count.examples
            )
        )[:3]
        if not (column.odd_is_missing and parsable_count):
            raise make_non_numeric_error(
                TypeCount(invalid_row_count, type_count.first_cell, tuple(examples)),
                candidates,
                is_training=bool(parsable_count),
            )
        count_phrase = pluralize(
            invalid_row_count, "cell that is not a number is", "cells that are not numbers are"
        )
        notes.append(
            f"In {quoted_name}, {count_phrase} read as missing, such as {format_list(examples)}."
        )
    if _find_first_cell(profile, "long"):
        notes.append(
            f"{quoted_name} has numbers of over 15 digits. They are rounded, and may be equal."
        )
    return " ".join(notes)


def make_non_numeric_error(
    invalid_cells: TypeCount, candidates: TypeCandidates, is_training: bool
) -> DataError:
    text = invalid_cells.first_cell.text
    problem = f"has {quote_text(text)} among its numbers."
    if candidates.trait == "infinite":
        problem = f"has an infinite value, {quote_text(text)}."
    if invalid_cells.row_count > 1:
        truncated_examples = [example[:20] for example in invalid_cells.examples]
        problem = (
            f"has {invalid_cells.row_count:,} cells that are not numbers, "
            f"such as {format_list(truncated_examples)}."
        )
    advice = f"If it means missing, use --na {shlex.quote(text) if len(text) < 30 else 'TEXT'}."
    if len(set(invalid_cells.examples)) > 1:
        advice = "If they mean missing, give --na for each spelling."
    if candidates.number_formats and candidates.trait != "infinite":
        advice = "Its number format differs from the column's: see --decimal, --thousands and --na."
    if not is_training:
        return invalid_cells.first_cell.make_error(f"{problem} {advice}")
    advice += " --numeric reads all such cells as missing; see also --categorical and --ignore."
    error = NonNumericError(*invalid_cells.first_cell.make_error(f"{problem} {advice}").args)
    error.cell = invalid_cells.first_cell
    return error


def combine_errors(errors: list[NonNumericError]) -> DataError:
    """Return one error that names every column and the --numeric options that resolve them."""
    if len(errors) == 1:
        return DataError(*errors[0].args)
    cells = [error.cell for error in errors]
    locations = "; ".join(
        f"{quote_text(cell.column)} has {quote_text(cell.text)} at {cell.location}"
        for cell in cells
    )
    numeric_flags = " ".join(f"--numeric {shlex.quote(cell.column)}" for cell in cells)
    return DataError(
        f"{len(cells)} numeric columns have non-numeric cells: {locations}. "
        f"To read all such cells as missing, add: {numeric_flags}"
    )


def _find_ambiguous_cell(
    profile: ColumnProfile,
    options: ReadOptions,
    field_separator: str,
    number_format: NumberFormat,
    parsable_count: int,
) -> Cell | None:
    """Return a cell whose dot or comma is ambiguous, or None."""
    decimal_separators = ".," if number_format.decimal == "." else ",."
    for decimal in decimal_separators:
        cell = _find_first_cell(
            profile, "dot or thousands" if decimal == "." else "comma or thousands"
        )
        interpretations = (decimal, ""), (decimal_separators.replace(decimal, ""), decimal)
        if cell and all(
            _count_parsable_rows(profile, NumberFormat(*separators, number_format.unit))
            == parsable_count
            for separators in interpretations
        ):
            return cell
    # "1,5" could be a list, unless the field separator is something other than a comma.
    has_separator_option = options.decimal or options.thousands
    if number_format[:2] == (",", "") and field_separator in (",", "") and not has_separator_option:
        return next(
            (
                type_count.first_cell
                for candidates, type_count in profile.non_missing_counts.items()
                if "," in type_count.first_cell.text
            ),
            None,
        )
    return None


def check_decimal_separators(
    inferred_columns: dict[str, InferredColumn], profiles: dict[str, ColumnProfile], separator: str
) -> None:
    """Raise DataError for an ambiguous decimal separator that other columns do not resolve.

    All columns of a table are assumed to use the same decimal separator.
    """
    numeric_columns = {
        name: inferred
        for name, inferred in inferred_columns.items()
        if inferred.column.kind == "number"
    }
    if not any(inferred.ambiguous_cell for inferred in numeric_columns.values()):
        return
    unambiguous_separators = {
        inferred.column.decimal
        for name, inferred in numeric_columns.items()
        if not inferred.ambiguous_cell
        and any(map(_determines_decimal_separator, profiles[name].non_missing_counts))
    }
    for name, inferred in numeric_columns.items():
        if not inferred.ambiguous_cell:
            continue
        ambiguous_separator = "," if "," in inferred.ambiguous_cell.text else "."
        # In a semicolon-separated file, 1.200 in a column with 950 is more likely 1200 than 1.2.
        has_unambiguous_cell = any(
            candidates.trait != "dot or thousands"
            for candidates in profiles[name].non_missing_counts
        )
        if (
            ambiguous_separator == "."
            and "," not in unambiguous_separators
            and (unambiguous_separators or not (has_unambiguous_cell and separator == ";"))
        ):
            continue
        if ambiguous_separator == "." or unambiguous_separators != {","}:
            raise inferred.ambiguous_cell.make_value_error(
                f"where the {'comma' if ambiguous_separator == ',' else 'dot'} is ambiguous. "
                f"Use --decimal {ambiguous_separator} "
                f"or --thousands {ambiguous_separator} (or --categorical)."
            )


def _determines_decimal_separator(candidates: TypeCandidates) -> bool:
    return len({number_format.decimal for number_format in candidates.number_formats}) == 1
