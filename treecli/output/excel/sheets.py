"""Write workbooks in which text is always a string cell."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time
from decimal import Decimal
from math import isfinite
from typing import IO, Any

from xlsxwriter import Workbook

from treecli.errors import DataError
from treecli.messages import quote_text

MAX_ROWS, MAX_COLUMNS, _MAX_TEXT_LENGTH = 1_048_576, 16_384, 32_767
# Excel keeps this many digits of a number, so a longer integer is written as text.
MAX_DIGITS = 15
_HEADER_FORMAT = {"bold": True, "bottom": 1, "bg_color": "#eef1f4"}
_DATE_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss"}


class WorkbookWriter:
    """Cells must be written row by row, because finished rows leave memory."""

    def __init__(self, workbook: Workbook) -> None:
        self.workbook = workbook

        self._decimal_formats = [
            workbook.add_format({"num_format": f"{0:.{places}f}"}) for places in range(MAX_DIGITS)
        ]
        self._date_formats = {
            kind: workbook.add_format({"num_format": text}) for kind, text in _DATE_FORMATS.items()
        }

    def add_sheet(
        self,
        name: str,
        headers: Sequence[str],
        widths: Sequence[float] = (),
        formats: Sequence[dict[str, Any]] = (),
    ) -> Any:
        """Add a sheet with a frozen header row, and a width and cell format for each column."""
        if len(headers) > MAX_COLUMNS:
            raise DataError(f"A sheet holds {MAX_COLUMNS:,} columns, not {len(headers):,}.")
        sheet = self.workbook.add_worksheet(name)
        for index, header in enumerate(headers):
            width = widths[index] if widths else min(max(len(header) + 3, 12), 40)
            style = formats[index] if formats else {}
            cell_format = self.workbook.add_format(style) if formats else None
            sheet.set_column(index, index, width, cell_format)
            alignment = {key: style[key] for key in ("align", "indent") if key in style}
            header_format = self.workbook.add_format(_HEADER_FORMAT | alignment)
            write_text(sheet, 0, index, header, header_format)
        sheet.freeze_panes(1, 0)
        return sheet

    def write_row(self, sheet: Any, row_index: int, values: Iterable[object]) -> None:
        if row_index >= MAX_ROWS:
            raise DataError(
                f"A sheet holds {MAX_ROWS - 1:,} rows under its header, and there are more. "
                "Write CSV or Parquet instead."
            )
        for index, value in enumerate(values):
            if value is None or value == "" or value != value:
                continue
            if isinstance(value, bool):
                sheet.write_boolean(row_index, index, value)
            elif (isinstance(value, float) and isfinite(value)) or (
                isinstance(value, int) and abs(value) < 10**MAX_DIGITS
            ):
                sheet.write_number(row_index, index, value)
            elif isinstance(value, Decimal) and len(text := f"{value:f}") <= MAX_DIGITS:
                number_format = self._decimal_formats[len(text.partition(".")[2])]
                sheet.write_number(row_index, index, float(value), number_format)
            elif kind := _get_date_kind(value):
                sheet.write_datetime(row_index, index, value, self._date_formats[kind])
            else:
                write_text(
                    sheet,
                    row_index,
                    index,
                    f"{value:f}" if isinstance(value, Decimal) else str(value),
                )


def _get_date_kind(value: Any) -> type | None:
    """Return the key in `_DATE_FORMATS`, or None unless `value` is a date that Excel can hold."""
    if getattr(value, "tzinfo", None) or getattr(value, "year", 2000) <= 1900:
        return None
    return next((kind for kind in _DATE_FORMATS if isinstance(value, kind)), None)


def write_text(sheet: Any, row_index: int, column_index: int, text: str, *cell_format: Any) -> None:
    if len(text) > _MAX_TEXT_LENGTH:
        raise DataError(
            f"A cell holds {_MAX_TEXT_LENGTH:,} characters, and {quote_text(text)} has more."
        )
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would copy such a string into the file as XML.
        sheet.write_rich_string(row_index, column_index, "<", "r", text[2:], *cell_format)
    else:
        sheet.write_string(row_index, column_index, text, *cell_format)


@contextmanager
def open_workbook(file: IO[bytes]) -> Iterator[WorkbookWriter]:
    """Yield a writer. Nothing is written to `file` unless the block succeeds."""
    with tempfile.TemporaryDirectory() as directory:
        workbook = Workbook(file, {"constant_memory": True, "tmpdir": directory, "use_zip64": True})
        # A fixed date makes the bytes reproducible.
        workbook.set_properties({"created": datetime(2000, 1, 1)})
        try:
            yield WorkbookWriter(workbook)
        except BaseException:
            for sheet in workbook.worksheets():
                sheet.row_data_fh.close()
            raise
        workbook.close()
