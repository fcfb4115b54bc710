"""The report of `drift`."""

import numpy as np

from treecli.core.evaluate.drift import DriftReport, get_verdict
from treecli.core.model.model import Model
from treecli.messages import pluralize
from treecli.output.terminal.console import Terminal
from treecli.output.terminal.segment_table import format_rule_table
from treecli.output.text.formatting import format_percent
from treecli.output.text.segments import format_rules

_MAX_SEGMENTS, _MAX_FEATURES = 10, 20
_VERDICT_STYLES = {"stable": "bold green", "moderate": "bold yellow", "shifted": "bold red"}


def print_drift(terminal: Terminal, model: Model, report: DriftReport) -> None:
    if report.psi is not None:
        _print_segments(terminal, model, report)
        terminal.print_text(f"PSI over the leaves: {report.psi:.3f}")
        terminal.print_text()
    if report.features:
        _print_features(terminal, report)
        terminal.print_text()
    terminal.print_text(
        f"Verdict: {report.verdict} ({pluralize(report.rows, 'row')}; the largest PSI beyond "
        f"chance is {report.psi_beyond_chance:.3f})",
        _VERDICT_STYLES[report.verdict],
    )
    terminal.print_text("A PSI under 0.1 is stable, under 0.25 moderate, and else shifted.", "dim")


def _print_segments(terminal: Terminal, model: Model, report: DriftReport) -> None:
    segments = sorted(report.segments, key=lambda each: -abs(each.observed - each.expected))
    segments = segments[:_MAX_SEGMENTS]
    scope = f", for the {len(segments)} leaves that changed most" * (
        len(report.segments) > len(segments)
    )
    terminal.print_text(f"The share of rows in each leaf{scope}:")
    columns = {
        "Leaf": [str(segment.leaf or "-") for segment in segments],
        "Training": [format_percent(segment.expected, 1) for segment in segments],
        "Now": [format_percent(segment.observed, 1) for segment in segments],
    }
    indices = np.array([(segment.leaf or model.leaves + 1) - 1 for segment in segments])
    terminal.print_lines(format_rule_table(columns, format_rules(model, indices)))


def _print_features(terminal: Terminal, report: DriftReport) -> None:
    rows = [
        [
            feature.name,
            f"{feature.psi:.3f}",
            get_verdict(feature.psi_beyond_chance),
            *(
                format_percent(x, 1)
                for x in (feature.missing, feature.expected_missing, feature.unseen)
            ),
        ]
        for feature in report.features[:_MAX_FEATURES]
    ]
    headers = ["Feature", "PSI", "Verdict", "Missing", "In training", "Unseen"]
    terminal.print_table(headers, rows, (0, 2))
    if hidden_count := len(report.features) - len(rows):
        terminal.print_text(f"… and {hidden_count:,} more, which --json lists.", "dim")
