"""The table of `--segments`."""

lazy from rich.cells import cell_len

from treecli.output.terminal.console import StyledLine, Terminal
from treecli.output.text.segment_columns import (
    INTERVAL_HEADER,
    explain_columns,
    format_segment_columns,
)
from treecli.output.text.segments import SegmentReport

# Columns are dropped in this order until the rules have `_MIN_RULE_WIDTH` characters.
_OPTIONAL_HEADERS = "WoE", "Share", "Events", INTERVAL_HEADER, "Captured", "Estimate", "Lift"
_MIN_RULE_WIDTH = 32


def print_segments(terminal: Terminal, report: SegmentReport) -> None:
    columns, dropped_headers = format_segment_columns(report), []
    widths = {name: max(map(cell_len, [name, *cells])) + 2 for name, cells in columns.items()}
    for header in _OPTIONAL_HEADERS:
        if header in columns and sum(widths.values()) + _MIN_RULE_WIDTH > terminal.width:
            del columns[header], widths[header]
            dropped_headers.append(header)
    terminal.print_text(explain_columns(report, list(columns)))
    terminal.print_text()
    rules = [segment.rule for segment in report.segments]
    terminal.print_lines(format_rule_table(columns, rules))
    if len(rules) < report.segment_count:
        terminal.print_text(
            f"These are {len(rules):,} of {report.segment_count:,} segments.", "dim"
        )
    if dropped_headers:
        terminal.print_text(f"A wider terminal or -o adds: {', '.join(dropped_headers)}.", "dim")


def format_rule_table(columns: dict[str, list[str]], rules: list[str]) -> list[StyledLine]:
    """Return the table's lines. The rule is the last column, so it wraps with a hanging indent."""
    widths = [max(map(cell_len, [name, *cells])) for name, cells in columns.items()]
    hanging_margin = " " * sum(width + 2 for width in widths)
    table = zip(
        [tuple(columns), *zip(*columns.values(), strict=True)], ["Rule", *rules], strict=True
    )
    lines = []
    for cells, rule in table:
        padded_cells = (
            " " * (width - cell_len(cell)) + cell for cell, width in zip(cells, widths, strict=True)
        )
        lines.append(
            StyledLine(
                [(rule, "")], "  ".join(padded_cells) + "  ", hanging_margin, margin_style=""
            )
        )
    return lines
