"""Write the segment report as CSV, a workbook or a chart."""

import csv
import io
from pathlib import Path

from treecli import files
from treecli.data.text import parse_plain_number
from treecli.messages import escape_for_terminal
from treecli.output import PLOT_FORMATS
from treecli.output.export_options import ExportOptions
from treecli.output.terminal.console import to_ascii
from treecli.output.text.formatting import format_number
from treecli.output.text.segment_columns import (
    list_segment_values,
)
from treecli.output.text.segments import SegmentReport
lazy from treecli.output.excel.segment_sheets import add_about_sheet, add_segment_sheet
lazy from treecli.output.excel.sheets import open_workbook
lazy from treecli.output.plots.segment_chart import render_segment_chart

SEGMENT_SUFFIXES = ".csv", ".xlsx", *(f".{name}" for name in PLOT_FORMATS)


def save_segments(report: SegmentReport, path: Path, options: ExportOptions) -> None:
    """Write `report` in the format that the suffix of `path` names, or else as CSV."""
    files.check_suffix(path, *SEGMENT_SUFFIXES)
    suffix = path.suffix.lower().lstrip(".")
    with files.open_atomic(path) as stream:
        if suffix in PLOT_FORMATS:
            stream.write(render_segment_chart(report, suffix, options))
        elif suffix == "xlsx":
            with open_workbook(stream) as writer:
                add_segment_sheet(writer, report)
                add_about_sheet(writer, report)
        else:
            text = _format_csv(report)
            stream.write(
                escape_for_terminal(
                    (to_ascii(text) if options.ascii else text).encode(), stream.isatty()
                )
            )


def _format_csv(report: SegmentReport) -> str:
    columns, lines = list_segment_values(report), []
    for row in (columns, *zip(*columns.values(), strict=True)):
        # The default line ending makes the writer quote both of its characters.
        csv.writer(buffer := io.StringIO()).writerow(map(_format_cell, row))
        lines.append(buffer.getvalue().removesuffix("\r\n") + "\n")
    return "".join(lines)


def _format_cell(value: str | float | None) -> str:
    """Format a value, with an apostrophe first if a spreadsheet would run it as a formula."""
    if not isinstance(value, str):
        return "" if value is None else format_number(value)
    is_formula = value.startswith(tuple("=+-@")) and parse_plain_number(value) is None
    return f"'{value}" if is_formula else value
