"""Extract column names, and reject titles, units, survey metadata or data mistaken for a header."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from treecli.core.limits import MAX_COLUMNS
from treecli.data.options import ReadOptions
from treecli.data.text import is_missing_text, is_number_like, normalize_text
from treecli.errors import DataError
from treecli.messages import pluralize, quote_text

SAMPLE_ROWS = 40


class Record(NamedTuple):
    """One row of a file as text. `line` is the 1-based line on which it starts."""

    line: int
    cells: list[str]
    # The number of line breaks inside its cells.
    line_break_count: int = 0
    is_first_cell_quoted: bool = False
    has_open_quote: bool = False

    @property
    def filled_cell_count(self) -> int:
        return len(list(filter(None, map(str.strip, self.cells))))


def split_header(
    source: str, sample: list[Record], options: ReadOptions, required_names: Collection[str]
) -> tuple[list[str], int]:
    """Return the column names, and the number of header records in `sample`.

    A first row that contains all of the case-folded `required_names` is accepted as the header.
    """
    first = sample[0]
    if len(first.cells) > MAX_COLUMNS:
        raise DataError(
            f"{source} has over {MAX_COLUMNS:,} columns. Check --sep and its line ends."
        )
    if options.header is False:
        return [""] * len(first.cells), 0
    header_record_count = sum(
        _get_row_number(sample, record) <= options.header_rows for record in sample
    )
    if options.header is None:
        _check_survey_rows(source, sample, header_record_count)
        has_required_names = required_names and {
            normalize_text(name).casefold() for name in first.cells
        }.issuperset(required_names)
        if not has_required_names and options.header_rows == 1:
            _check_title_row(source, sample)
            _check_header_is_not_data(source, first, sample[1:])
            _check_units_row(source, sample, options)
    return first.cells, header_record_count


def _get_row_number(sample: list[Record], record: Record) -> int:
    """Return the 1-based row number of `record`, counted from the row of column names.

    Empty rows count, so that one inside a multi-row header does not consume a data row.
    """
    return (
        record.line
        - sample[0].line
        + 1
        - sum(other.line_break_count for other in sample if other.line < record.line)
    )


def make_row_width_error(
    source: str, record: Record, column_count: int, advice: str = ""
) -> DataError:
    if record.line_break_count:
        advice = "Is a quote left unclosed?"
    elif len(record.cells) > column_count:
        advice = advice or (
            "Put quotes around a cell that holds the separator, or check --sep and --quote."
        )
    return DataError(
        f"{source}, line {record.line}: the row has {pluralize(len(record.cells), 'cell')}, "
        f"not {column_count}. {advice or 'Give it a cell for every column, or delete it.'}"
    )


def _check_survey_rows(source: str, sample: list[Record], header_record_count: int) -> None:
    """Reject Qualtrics metadata: a row of questions and a row of import IDs below the names."""
    for record in sample[header_record_count:3]:
        if any(cell.lstrip().startswith(('{"ImportId"', "{'ImportId'")) for cell in record.cells):
            raise DataError(
                f"{source}, line {record.line}: this is part of a survey's header, not an answer. "
                f"Use --header-rows {_get_row_number(sample, record)}."
            )


def _check_title_row(source: str, sample: list[Record]) -> None:
    """Reject a first row that is a sep= line, a title or a comment above the real header."""
    first = sample[0]
    if first.cells[0].lower().startswith("sep=") and first.filled_cell_count == 1:
        raise DataError(f"{source} starts with a sep= line. Skip it with --skip-rows {first.line}.")
    column_count = Counter(len(record.cells) for record in reversed(sample)).most_common(1)[0][0]
    max_filled_count = max(
        (record.filled_cell_count for record in sample if len(record.cells) == column_count),
        default=0,
    )
    is_sparse = first.filled_cell_count * 2 <= max_filled_count and bool(first.cells[0].strip())
    if not (is_sparse or first.cells[0].startswith("#")):
        return
    for record in sample[1:-1]:
        is_all_text = not any(map(is_number_like, record.cells))
        is_better_header = (
            record.filled_cell_count > first.filled_cell_count
            if is_sparse
            else len(first.cells) != column_count
        )
        if (
            is_better_header
            and len(record.cells) == column_count
            and record.filled_cell_count >= max(max_filled_count - 1, 2)
            and is_all_text
        ):
            raise DataError(
                f"{source}, line {first.line}: this looks like a title above the header. "
                f"Use --skip-rows {record.line - 1}, or --header if it does name the columns."
            )
    if first.filled_cell_count == 1 and len(first.cells) == 1 < column_count:
        raise make_row_width_error(
            source,
            sample[1],
            1,
            f"If line {first.line} is a title, use --skip-rows {first.line}; "
            "otherwise check --sep.",
        )


def _extract_columns(rows: list[Record], column_count: int) -> list[list[str]]:
    """Return the non-missing cells of each column, for at most the first 200 columns."""
    complete_rows = [row.cells[:200] for row in rows if len(row.cells) >= column_count]
    return [
        [row[index].strip() for row in complete_rows if not is_missing_text(row[index].strip())]
        for index in range(min(column_count, 200))
    ]


def _check_header_is_not_data(source: str, first: Record, rows: list[Record]) -> None:
    """Reject a `first` row that has numbers above numeric columns or values that recur below."""
    rows = [row for row in rows if row.cells != first.cells]
    numeric_names, recurring_count, columns = [], 0, _extract_columns(rows, len(first.cells))
    for name, cells in zip(map(str.strip, first.cells), columns, strict=False):
        if cells and all(map(is_number_like, cells)):
            if is_number_like(name):
                numeric_names.append(name)
            elif not is_missing_text(name):
                return
        else:
            recurring_count += name in cells
    # Ascending years and generated sequences such as 0, 1, 2 are valid column names.
    steps = (
        {int(b) - int(a) for a, b in pairwise(numeric_names)}
        if "".join(numeric_names).isdecimal()
        else {0}
    )
    is_year_sequence = (
        all(re.fullmatch(r"(19|20)\d\d", name) for name in numeric_names) and not recurring_count
    )
    is_index_sequence = (
        steps == {1} and (numeric_names[0] == "0" or len(numeric_names) > 3) and not recurring_count
    )
    if numeric_names and (is_index_sequence or (is_year_sequence and min(steps, default=0) > 0)):
        return
    if numeric_names or (recurring_count > 1 and recurring_count * 2 >= len(columns)):
        raise DataError(
            f"{source}, line {first.line}: this looks like data, not column names. "
            "Use --no-header, or --header if it does name the columns."
        )


def _check_units_row(source: str, sample: list[Record], options: ReadOptions) -> None:
    """Reject a second row that has text, such as units, above otherwise numeric columns."""
    rows = sample[1:]
    if len(rows) < 4 or any(map(is_number_like, rows[0].cells)):
        return
    units = [
        cell
        for cell, cells in zip(
            rows[0].cells, _extract_columns(rows[1:], len(rows[0].cells)), strict=False
        )
        if len(cells) > 2 and all(map(is_number_like, cells))
        if not (is_missing_text(cell.strip()) or cell.strip() in options.na or cell[0].isdigit())
    ]
    if len(set(units)) > 1 or (
        units and len(units) == rows[0].filled_cell_count < len(rows[0].cells)
    ):
        advice = f"Use --header-rows {_get_row_number(sample, rows[0])}"
        if rows[0].filled_cell_count >= sample[0].filled_cell_count:
            advice += f"; if it holds the names, --skip-rows {rows[0].line - 1};"
        raise DataError(
            f"{source}, line {rows[0].line}: this looks like a row of units or notes, such as "
            f"{quote_text(units[0])}. {advice} or, if it is data, --header."
        )
