"""Print a model's feature importances as a table with bars."""

from treecli.core.model.model import Model
from treecli.output.terminal.console import Terminal
from treecli.output.terminal.score_report import get_model_noun
from treecli.output.text import formatting

_MAX_BAR_WIDTH = 30


def print_importance(terminal: Terminal, model: Model, max_features: int | None = None) -> None:
    importances, model_noun = model.importance(), get_model_noun(model)
    if not importances:
        terminal.print_text(f"The {model_noun} has no split, so it uses no feature.")
        return
    max_importance = max(importances.values()) or 1
    rows = [
        [
            name,
            formatting.format_percent(importance, 1),
            "█" * round(_MAX_BAR_WIDTH * importance / max_importance),
        ]
        for name, importance in list(importances.items())[:max_features]
    ]
    terminal.print_table(["Feature", "Importance", ""], rows, text_columns=(0, 2))
    if len(rows) < len(importances):
        terminal.print_text(
            f"… and {len(importances) - len(rows):,} more, which show --importance lists.", "dim"
        )
    if model.report.permutation_importance is not None:
        terminal.print_text(
            "Importance is by the fall in out-of-bag score when a feature is shuffled.", "dim"
        )
    if unused_count := len(model.report.features) - len(model.schema.input_columns):
        terminal.print_text(
            f"Features that the {model_noun} does not use: {unused_count:,}.", "dim"
        )
