"""Detect a CSV file's separator, column names and first data line from its first rows."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

from treecli.data.numbers import is_dot_fraction
from treecli.data.options import ReadOptions
from treecli.data.sources.csv.dialect import CsvDialect
from treecli.data.sources.header_checks import (
    SAMPLE_ROWS,
    Record,
    make_row_width_error,
    split_header,
)
from treecli.data.table import EmptyFileError, Header
from treecli.data.text import normalize_text
from treecli.errors import DataError

# Ties go to the first, so those least likely to occur inside a cell come first.
_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class CsvLayout:
    dialect: CsvDialect
    header: Header
    # The number of cells in each row. Any beyond the header's come from trailing separators.
    column_count: int
    first_data_line: int
    # Indices of the columns with a sampled non-integer whose dot cannot be a thousands separator.
    fraction_columns: frozenset[int]


def read_layout(
    source: str, head: bytes, options: ReadOptions, required_names: Collection[str]
) -> CsvLayout:
    """Detect the layout from `head`, the first bytes of the file after --skip-rows."""
    quote = options.quote or '"'
    present_separators = [
        separator for separator in _SEPARATORS if ord(separator) in head and separator != quote
    ]
    dialects = [
        CsvDialect(separator, quote) for separator in options.sep or present_separators or ","
    ]
    samples = {dialect: _read_sample(dialect, head, options) for dialect in dialects}
    dialect = max(dialects, key=lambda dialect: _score_separator(samples[dialect]))
    sample = samples[dialect]
    if not sample:
        if head.count(dialect.quote.encode()) % 2:
            raise DataError(f"{source}: a quote in the first row is opened and never closed.")
        raise EmptyFileError(
            f"{source} is empty{' after --skip-rows' if options.skip_rows else ''}."
        )
    first = sample[0]
    if not options.sep and [normalize_text(name).casefold() for name in first.cells] == list(
        required_names
    ):
        dialect = dialect if len(required_names) > 1 else CsvDialect(_NO_SEPARATOR, dialect.quote)
        sample = _read_sample(dialect, head, options)
    if not options.quote and all(re.fullmatch(r"\s*'.*'\s*", name) for name in first.cells):
        raise DataError(
            f'{source}, line {first.line}: the cells are in single quotes. Use --quote "\'".'
        )
    has_row_names = options.header is not False and _has_row_names(dialect, sample)
    if has_row_names:
        first = sample[0] = first._replace(cells=["", *first.cells])
    names, header_record_count = split_header(source, sample, options, required_names)
    column_count = (
        _infer_column_count(source, first, sample[header_record_count:])
        if header_record_count
        else len(names)
    )
    header = Header(source, names[:column_count], dialect.separator, True, has_row_names)
    last_header_record = sample[:header_record_count][-1] if header_record_count else None
    first_data_line = (
        last_header_record.line + last_header_record.line_break_count + 1
        if last_header_record
        else options.skip_rows + 1
    )
    fraction_columns = frozenset(
        index
        for index, cells in enumerate(
            zip(*(record.cells for record in sample[header_record_count:]), strict=False)
        )
        if any(is_dot_fraction(cell, options.na) for cell in cells)
    )
    header = header.validate_names(", or use --no-header")
    return CsvLayout(dialect, header, column_count, first_data_line, fraction_columns)


def _read_sample(dialect: CsvDialect, head: bytes, options: ReadOptions) -> list[Record]:
    records = dialect.read_records(head, options.skip_rows + 1)
    complete_records = (
        record for record in records if record.filled_cell_count and not record.has_open_quote
    )
    return list(islice(complete_records, SAMPLE_ROWS + options.header_rows))


def _score_separator(sample: list[Record]) -> tuple[bool, bool, float]:
    """Return a sort key that is highest for the separator that parsed `sample` best.

    In order of priority: it splits the first row, every row fits the header, and the fraction of
    rows that have the most common cell count.
    """
    cell_counts = [len(record.cells) for record in sample]
    if not cell_counts or max(cell_counts) == 1:
        return False, False, 0.0
    name_count = sample[0].filled_cell_count
    # Either the header or the rows may have trailing separators that the other lacks.
    fits_header = [
        len(row.cells) >= name_count and row.filled_cell_count <= cell_counts[0] for row in sample
    ]
    frequencies = Counter(
        cell_count for cell_count in cell_counts[1:] or cell_counts if cell_count > 1
    )
    mode_fraction = max(frequencies.values(), default=0) / max(len(cell_counts) - 1, 1)
    return cell_counts[0] > 1, all(fits_header), mode_fraction


def _has_row_names(dialect: CsvDialect, sample: list[Record]) -> bool:
    """Return whether rows start with an unnamed cell of row names, as R's write.table writes.

    This requires a space separator. With any other, a short header could also mean that a decimal
    comma has split a cell.
    """
    header, *rows = sample
    return (
        dialect.separator == " "
        and all(
            row.is_first_cell_quoted and len(row.cells) == len(header.cells) + 1 for row in rows
        )
        and len({row.cells[0] for row in rows}) == len(rows) > 0
    )


def _infer_column_count(source: str, header: Record, rows: list[Record]) -> int:
    """Return the cell count per row. Either `header` or all `rows` may have trailing separators."""
    name_count = max(index for index, name in enumerate(header.cells) if name.strip()) + 1
    frequencies = Counter(len(row.cells) for row in rows)
    if len(header.cells) in frequencies or not rows:
        return len(header.cells)
    column_count = frequencies.most_common(1)[0][0]
    for row in rows:
        if column_count < name_count or "".join(row.cells[len(header.cells) :]).strip():
            advice = "Check --sep, and give every column a name in the header, even row names."
            raise make_row_width_error(source, row, len(header.cells), advice)
    return column_count
