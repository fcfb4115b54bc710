"""The table of `compare`, and its conclusion."""

from treecli.core.learn.comparison import BASELINE_NAME, Comparison
from treecli.output.terminal.console import Terminal
from treecli.output.terminal.fit_summary import describe_validation_method
from treecli.output.terminal.score_report import (
    format_cost,
    format_score,
    format_score_with_error,
    get_score_name,
)


def print_comparison(terminal: Terminal, comparison: Comparison) -> None:
    results, is_regression = comparison.results, comparison.is_regression
    first_score = results[0].held_out
    terminal.print_text(
        f"Held-out {get_score_name(comparison.schema)} "
        f"({describe_validation_method(first_score, comparison.rows)})"
    )
    terminal.print_text()
    columns = {
        "Algorithm": [BASELINE_NAME, *(result.algo for result in results)],
        get_score_name(comparison.schema, is_capitalized=True): [
            format_score(comparison.baseline, is_regression),
            *(format_score_with_error(result.held_out, is_regression) for result in results),
        ],
    }
    if first_score.auc is not None:
        columns["AUC"] = ["0.500", *(f"{result.held_out.auc:.3f}" for result in results)]
    if first_score.baseline_cost is not None:
        costs = [first_score.baseline_cost, *(result.held_out.cost or 0 for result in results)]
        columns["Cost"] = list(map(format_cost, costs))
    columns["Leaves"] = ["1", *(f"{result.leaves:,}" for result in results)]
    columns["Seconds"] = ["", *(f"{result.seconds:.2f}" for result in results)]
    best_index = columns["Algorithm"].index(comparison.best)
    terminal.print_table(
        list(columns), list(zip(*columns.values(), strict=True)), (0, 1), best_index, "best"
    )
    terminal.print_text("Leaves and seconds are those of one fit on all the rows.", "dim")
    for result in results:
        if not result.is_finished:
            terminal.print_text(
                f"{result.algo} ran out of time. --time-limit gives it more.", "dim"
            )
    terminal.print_text()
    terminal.print_text(_format_conclusion(comparison))


def _format_conclusion(comparison: Comparison) -> str:
    if comparison.best == BASELINE_NAME:
        return "No algorithm beats guessing."
    uses_cost = comparison.results[0].held_out.cost is not None
    best_text = f"{comparison.best} {'costs least' if uses_cost else 'scores best'}"
    clearly_behind = _join_names(comparison.clearly_behind)
    within_noise = _join_names(comparison.within_noise)
    if not clearly_behind:
        return f"{best_text}, but its lead over {within_noise} is within noise."
    if not within_noise:
        return f"{best_text}, and its lead over {clearly_behind} is beyond noise."
    return (
        f"{best_text}. Its lead over {clearly_behind} is beyond noise, "
        f"but not its lead over {within_noise}."
    )


def _join_names(names: list[str]) -> str:
    """Join `names` as "a, b and c"."""
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
