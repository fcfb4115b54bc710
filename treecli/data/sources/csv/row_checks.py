"""Reject rows with the wrong cell count, and stray quotes that merge several rows into one cell."""

from typing import NoReturn

import numpy as np
import pandas as pd

from treecli.data import strings
from treecli.data.cells import Cells
from treecli.data.sources.csv.dialect import count_byte
from treecli.data.sources.csv.layout import CsvLayout
from treecli.data.sources.header_checks import make_row_width_error
from treecli.data.table import Table
from treecli.errors import DataError

# A cell with this many lines is unlikely to match the row structure by chance.
_MIN_CONCLUSIVE_LINES = 6


def may_have_malformed_rows(frame: pd.DataFrame, content: bytes, layout: CsvLayout) -> bool:
    """Return False only if all rows have `layout.column_count` cells and unnamed ones are empty."""
    column_count = layout.column_count
    name_count = len(layout.header.names)
    separator = layout.dialect.separator
    if frame.shape[1] != column_count or not isinstance(frame.index, pd.RangeIndex):
        return True
    if layout.header.has_row_names or (
        column_count > name_count and frame.iloc[:, name_count:].count().any()
    ):
        return True
    # Only a row whose last cell is empty can have been padded.
    if not frame[column_count - 1].hasnans:
        return False
    separator_count = count_byte(content, separator)
    if ord(layout.dialect.quote) in content:
        text_columns = (series for _, series in frame.items() if series.dtype != np.float64)
        cell_bytes = (strings.get_bytes(Cells(series).array) for series in text_columns)
        separator_count -= sum(
            int(np.count_nonzero(column_bytes == ord(separator))) for column_bytes in cell_bytes
        )
    return separator == " " or separator_count != len(frame) * (column_count - 1)


def check_rows(content: bytes, first_line: int, layout: CsvLayout) -> None:
    """Raise DataError for the first malformed row, if there is one."""
    header, name_count = layout.header, len(layout.header.names)
    for record in layout.dialect.read_records(content, first_line):
        if record.has_open_quote:
            raise_unclosed_quote(header.source, record.line)
        if len(record.cells) != layout.column_count:
            raise make_row_width_error(header.source, record, layout.column_count)
        has_no_row_name = header.has_row_names and not record.is_first_cell_quoted
        if has_no_row_name or "".join(record.cells[name_count:]).strip():
            raise make_row_width_error(header.source, record, name_count - header.has_row_names)


def raise_unclosed_quote(source: str, line: int) -> NoReturn:
    raise DataError(f"{source}, line {line}: a quote is opened and never closed.")


def check_stray_quotes(table: Table, column_count: int) -> None:
    """Reject two stray quotes, such as ditto marks, that merge several rows into one cell."""
    separator = table.header.separator
    for column_index, name in enumerate(table.header.names):
        if (cells := table.get_cells(name)).floats is not None:
            continue
        texts = cells.text
        if not (strings.has_byte(texts, "\n") or strings.has_byte(texts, "\r")):
            continue
        is_suspect = strings.match_pattern(texts, r"[\r\n]") & strings.match_pattern(
            texts, rf"\x{ord(separator):02x}"
        )
        for row in np.flatnonzero(is_suspect).tolist():
            if _is_merged_rows(texts[row].as_py(), separator, column_index, column_count - 1):
                raise table.get_cell(name, row).make_error(
                    "opens a quote that absorbs the next rows. Remove the stray quotes or, if "
                    "the cell is meant, give --sep."
                )


def _is_merged_rows(text: str, separator: str, column_index: int, last_column_index: int) -> bool:
    """Return whether the lines of a quoted cell have the separator counts of consecutive rows."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    outer_counts = lines[0].count(separator), lines[-1].count(separator)
    inner_counts = {line.count(separator) for line in lines[1:-1] if line}
    if outer_counts != (last_column_index - column_index, column_index) or inner_counts - {
        last_column_index
    }:
        return False
    has_lone_quotes = text[0] in separator + "\r\n" and text[-1] in separator + "\r\n"
    # Addresses and prose can match by chance, but they have a space after each comma.
    is_unlike_prose = f"{separator} " not in text and (last_column_index > 1 or len(lines) > 2)
    return has_lone_quotes or is_unlike_prose or len(lines) >= _MIN_CONCLUSIVE_LINES
