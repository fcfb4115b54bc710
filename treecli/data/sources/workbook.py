"""Read one sheet of an Excel workbook."""

import re
import warnings
import zipfile
from collections.abc import Collection
from datetime import date, datetime, time
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)
lazy import openpyxl

from treecli.data.cells import Cells, DeclaredType, ParsedValues
from treecli.data.options import ReadOptions
from treecli.data.sources.frame import FrameSource
from treecli.data.sources.header_checks import SAMPLE_ROWS, Record, split_header
from treecli.data.table import EmptyFileError, Header, Table, translate_errors
from treecli.data.text import is_missing_text
from treecli.errors import DataError
from treecli.messages import format_list, quote_text

_EXCEL_EPOCH = datetime(1899, 12, 31)


class _Percentage(NamedTuple):
    """A cell with a percent format: it stores 0.45 and displays 45%."""

    fraction: float

    def __str__(self) -> str:
        return f"{self.fraction * 100:.15g}%"


class _SheetCells(Cells):
    """Cells whose numbers stay typed among percentages and NA texts, so --decimal is ignored."""

    @cached_property
    def _has_percentages(self) -> bool:
        return _Percentage in map(type, self.series)

    @cached_property
    def declared_type(self) -> DeclaredType:
        return DeclaredType() if self._has_percentages else super().declared_type

    def strip_percent_format(self) -> Cells:
        if not self._has_percentages:
            return self
        cells = [cell.fraction if type(cell) is _Percentage else cell for cell in self.series]
        return _SheetCells(pd.Series(cells, dtype=object))

    def _parse_typed(self) -> ParsedValues | None:
        values, unit = np.full(len(self.series), np.nan), ""
        for row, cell in enumerate(self.series):
            if type(cell) is _Percentage:
                values[row], unit = float(str(cell)[:-1]), "%"
            elif type(cell) in (int, float):
                values[row] = cell
            elif not (cell is None or (isinstance(cell, str) and is_missing_text(cell.strip()))):
                return super()._parse_typed()
        return ParsedValues(values, unit=unit)


def _make_cells(series: pd.Series) -> Cells:
    """Convert a column to one scale, even if only some cells have its percent or time format."""
    cells, types = series.tolist(), set(map(type, series))
    if _Percentage in types:
        cells = [_Percentage(cell) if type(cell) in (int, float) else cell for cell in cells]
    if time in types:
        # Excel returns a time of 24 hours or more as a date in 1900.
        cells = [
            cell - _EXCEL_EPOCH if type(cell) is datetime and cell.year == 1900 else cell
            for cell in cells
        ]
    return _SheetCells(pd.Series(cells, dtype=object))


def open_source(
    path: Path, options: ReadOptions, required_names: Collection[str], is_single_pass: bool
) -> FrameSource:
    with translate_errors(str(path)), CalamineWorkbook.from_path(path) as workbook:
        sheet = _select_sheet(workbook, path, options.sheet)
        cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        rows = [list(map(_convert_cell, row)) for row in cells]
        _apply_number_formats(path, sheet.name, rows)
    non_empty_indices = (
        i for i in range(options.skip_rows, len(rows)) if rows[i].count(None) < len(rows[i])
    )
    sample = [
        Record(index + 1, ["" if cell is None else str(cell) for cell in rows[index]])
        for index, _ in zip(
            non_empty_indices, range(SAMPLE_ROWS + options.header_rows), strict=False
        )
    ]
    if not sample:
        raise EmptyFileError(f"{path} is empty{' after --skip-rows' if options.skip_rows else ''}.")
    names, header_record_count = split_header(str(path), sample, options, required_names)
    start = sample[0].line - 1
    if header_record_count:
        start = max(sample[header_record_count - 1].line, start + options.header_rows)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        for row in rows[top : bottom + 1] if top >= start else ():
            row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])
    header = Header(str(path), names, is_editable=True).validate_names(", or use --no-header")
    frame = pd.DataFrame(rows, dtype=object).iloc[start:]
    return FrameSource(Table(header, frame, partial(_describe_row, start), _make_cells))


def _describe_row(start: int, row: int) -> str:
    return f"row {start + row + 1}"


def _select_sheet(workbook: CalamineWorkbook, path: Path, name: str | None) -> CalamineSheet:
    """Return the sheet `name`, or else the only non-empty sheet, preferring visible sheets."""
    entries = [entry for entry in workbook.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
    names = [entry.name for entry in entries]
    if name is not None:
        entries = [entry for entry in entries if entry.name.casefold() == name.casefold()]
        if not entries:
            raise DataError(f"{path} has no sheet {quote_text(name)}. It has {format_list(names)}.")
    sheets = [workbook.get_sheet_by_name(entry.name, load_merged_cells=True) for entry in entries]
    non_empty_sheets = [sheet for sheet in sheets if sheet.height]
    visible_names = {entry.name for entry in entries if entry.visible == SheetVisibleEnum.Visible}
    non_empty_sheets = [
        sheet for sheet in non_empty_sheets if sheet.name in visible_names
    ] or non_empty_sheets
    if len(non_empty_sheets) > 1:
        names = [sheet.name for sheet in non_empty_sheets]
        raise DataError(f"{path} has the sheets {format_list(names)}. Name one with --sheet.")
    return (non_empty_sheets or sheets)[0]


def _convert_cell(cell: Any) -> Any:
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 1e18 else cell
    if type(cell) is date:
        return datetime.combine(cell, time())
    return cell.value if isinstance(cell, CellError) else None if cell == "" else cell


def _apply_number_formats(path: Path, sheet_name: str, rows: list[list[Any]]) -> None:
    """Apply in place the formats that affect a CSV export: percentages and leading zeros."""
    with zipfile.ZipFile(path) as archive:
        styles = [archive.read(name) for name in archive.namelist() if name.endswith("styles.xml")]
    # openpyxl is slow, so it is used only if the workbook has such a format.
    if not re.search(rb'numFmtId="(9|10)"|formatCode="([^"]*%|00+")', b"".join(styles)):
        return
    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        sheet = openpyxl.load_workbook(file, read_only=True, data_only=True)[sheet_name]
        sheet.reset_dimensions()
        for row, cells in zip(rows, sheet.iter_rows(), strict=False):
            for index, (value, cell) in enumerate(zip(row, cells, strict=False)):
                number_format = cell.number_format if type(value) in (int, float) else None
                # A quoted or escaped percent sign is a literal, and does not scale the value.
                if (
                    number_format
                    and "%" in number_format
                    and "%" in re.sub(r'"[^"]*"|[\\_*].', "", number_format)
                ):
                    row[index] = _Percentage(value)
                elif (
                    number_format
                    and type(value) is int
                    and not number_format.strip("0")
                    and len(str(value)) < len(number_format)
                ):
                    row[index] = str(value).zfill(len(number_format))
