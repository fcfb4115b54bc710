"""The sheets that list the segments and describe the model."""

from typing import Any

from treecli.output.excel.sheets import WorkbookWriter
from treecli.output.text.captions import explain_score, format_title
from treecli.output.text.segment_columns import (
    explain_columns,
    get_rate_header,
    list_segment_values,
)
from treecli.output.text.segments import SegmentReport

_RULE_WIDTH, _LINE_HEIGHT = 80, 15


def add_segment_sheet(writer: WorkbookWriter, report: SegmentReport) -> None:
    columns = list_segment_values(report)
    rate_format = "0.0%"
    if report.model.is_regression:
        rate_format = "#,##0.00" if abs(report.overall_rate or 0) >= 10 else "General"
    number_formats = dict.fromkeys(
        ("rate", "mean", "low", "high", "estimate", "prediction"), rate_format
    )
    number_formats |= {"share": "0.0%", "captured": "0.0%", "lift": "0.00", "woe": "0.000"}
    formats = [
        {
            "valign": "top",
            "align": "left" if name == "rule" else "right",
            "indent": int(name == "rule"),
            "text_wrap": name == "rule",
            "num_format": number_formats.get(name, "General"),
        }
        for name in columns
    ]
    widths = [_RULE_WIDTH if name == "rule" else 12 for name in columns]
    sheet = writer.add_sheet("Segments", list(columns), widths, formats)
    for row_index, row in enumerate(zip(*columns.values(), strict=True), 1):
        sheet.set_row(row_index, min(_LINE_HEIGHT * (len(row[1]) // _RULE_WIDTH + 1), 400))
        writer.write_row(sheet, row_index, row)
    sheet.autofilter(0, 0, len(report.segments), len(columns) - 1)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)


def add_about_sheet(writer: WorkbookWriter, report: SegmentReport, usage: str = "") -> None:
    headers = [get_rate_header(report), "Estimate", "Lift"]
    headers += ["Captured"] * (report.segments[0].events is not None) + ["WoE"] * (
        report.iv is not None
    )
    source = "training" if report.is_training else "evaluated"
    items = {
        "Model": format_title(report.model),
        "Score": explain_score(report.model),
        "Segments": f"Figures are of the {source} rows. Low and high are a 95% interval. "
        + explain_columns(report, headers),
        "Information value": report.iv,
        "To score rows": usage or None,
    }
    formats: list[dict[str, Any]] = [
        {"valign": "top"},
        {"text_wrap": True, "align": "left", "valign": "top"},
    ]
    sheet = writer.add_sheet("About", ["item", "value"], [18, _RULE_WIDTH], formats)
    for row_index, item in enumerate((item for item in items.items() if item[1] is not None), 1):
        sheet.set_row(row_index, _LINE_HEIGHT * (len(str(item[1])) // _RULE_WIDTH + 1))
        writer.write_row(sheet, row_index, item)
