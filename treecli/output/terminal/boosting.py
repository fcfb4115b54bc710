"""Print AdaBoost's calculations round by round, for `fit --steps`."""

from treecli.core.model.conditions import BranchConditions
from treecli.core.model.model import Model
from treecli.output.terminal.console import Terminal
from treecli.output.text import formatting

_MAX_LISTED_ROUNDS = 200
_WEIGHTS_PER_LINE = 7


def print_rounds(terminal: Terminal, model: Model) -> None:
    report, class_count = model.report, len(model.class_names)
    for round_index, boosting_round in enumerate(report.rounds[:_MAX_LISTED_ROUNDS]):
        terminal.print_text(f"Round {round_index + 1}", "bold")
        if report.row_weights:
            _print_row_weights(terminal, report.row_weights[round_index].tolist())
        _print_leaves(terminal, model.get_member(round_index))
        terminal.print_text(
            f"Error = weight of the rows it gets wrong = {boosting_round.error:.4f}", indent=2
        )
        if not _has_finite_positive_weight(boosting_round.error, class_count):
            terminal.print_text(
                f"Weight = {boosting_round.weight:.4f}, "
                "since the formula gives no finite, positive one",
                indent=2,
            )
        else:
            formula = _format_weight_formula(
                boosting_round.error, class_count, report.options["learning_rate"]
            )
            terminal.print_text(f"Weight = {formula} = {boosting_round.weight:.4f}", indent=2)
        terminal.print_text()
    if len(report.rounds) > _MAX_LISTED_ROUNDS:
        terminal.print_text(f"… and {len(report.rounds) - _MAX_LISTED_ROUNDS:,} more rounds.")
    elif len(report.row_weights) > len(report.rounds):
        terminal.print_text("After the last round", "bold")
        _print_row_weights(terminal, report.row_weights[-1].tolist())
    terminal.print_text(
        "After each round, the weight of every row that it got wrong is multiplied by e to the "
        "power of the round's weight. Then all are scaled to add up to 1.",
        "dim",
    )
    if class_count == 2:
        terminal.print_text(
            "Many textbooks halve a round's weight, which changes no answer.", "dim"
        )
    terminal.print_text()


def _has_finite_positive_weight(error: float, class_count: int) -> bool:
    return 0 < error < 1 - 1 / class_count - 1e-12


def _format_weight_formula(error: float, class_count: int, learning_rate: float) -> str:
    formula = f"ln((1 − {error:.4f}) / {error:.4f})"
    if class_count > 2:
        formula += f" + ln({class_count} − 1)"
    if learning_rate == 1:
        return formula
    return (
        f"{learning_rate:g} × ({formula})" if class_count > 2 else f"{learning_rate:g} × {formula}"
    )


def _print_row_weights(terminal: Terminal, weights: list[float]) -> None:
    for start in range(0, len(weights), _WEIGHTS_PER_LINE):
        line_weights = weights[start : start + _WEIGHTS_PER_LINE]
        row_range = (
            f"{start + 1}–{start + len(line_weights)}" if len(line_weights) > 1 else f"{start + 1}"
        )
        label = f"Row weights {row_range}:".ljust(18)
        terminal.print_text(
            f"{label} {'  '.join(f'{weight:.4f}' for weight in line_weights)}", indent=2
        )


def _print_leaves(terminal: Terminal, member: Model) -> None:
    for step in BranchConditions(member).walk_depth_first():
        if not step.is_expanded:
            conditions = [
                formatting.format_condition(member.features[feature], condition, max_categories=8)
                for feature, condition in step.path.items()
            ]
            predicted_label = member.class_names[int(member.tree.prediction[step.node])]
            terminal.print_text(
                f"{' and '.join(conditions) or 'All rows'} → {predicted_label}", indent=2
            )
