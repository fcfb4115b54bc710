"""The table of subtrees on the cost-complexity pruning path."""

from typing import Any

import numpy as np

from treecli.core.prune.refined_loss import has_ranking_loss
from treecli.core.prune.subtrees import PruningResult
from treecli.output.terminal.console import Terminal
from treecli.output.terminal.tree_text import MAX_PRINTED_LEAVES
from treecli.output.text.formatting import get_loss_noun


def print_subtrees(terminal: Terminal, subtrees: PruningResult[Any]) -> None:
    path, is_regression = subtrees.path, subtrees.pruned.tree.is_regression
    has_class_weights = subtrees.pruned.class_weights is not None
    format_error = "{:.6g}".format if is_regression else "{:.4f}".format
    steps = list(range(len(path.alpha)))
    if terminal.is_interactive and len(steps) > MAX_PRINTED_LEAVES:
        log_spaced_steps = len(steps) - np.geomspace(
            1, len(steps), MAX_PRINTED_LEAVES
        ).round().astype(int)
        steps = sorted({*log_spaced_steps.tolist(), subtrees.chosen_step or 0})
    columns = {
        "Alpha": [f"{alpha:.6g}" for alpha in path.alpha[steps].tolist()],
        "Leaves": [f"{leaf_count:,}" for leaf_count in path.leaves[steps].tolist()],
        "Weighted training error" if has_class_weights else "Training error": list(
            map(format_error, path.train_error[steps].tolist())
        ),
    }
    if not np.isnan(subtrees.cv_error).all():
        cv_errors = zip(subtrees.cv_error[steps], subtrees.cv_standard_error[steps], strict=True)
        columns["Cross-validated"] = [
            "" if np.isnan(mean) else f"{format_error(mean)} ± {format_error(standard_error)}"
            for mean, standard_error in cv_errors
        ]
    if subtrees.validation_error is not None:
        columns["Validation"] = list(map(format_error, subtrees.validation_error[steps].tolist()))
    marked_row = None if subtrees.chosen_step is None else steps.index(subtrees.chosen_step)
    terminal.print_table(
        list(columns), list(zip(*columns.values(), strict=True)), (), marked_row, "chosen"
    )
    unit = (
        f"mean {get_loss_noun(subtrees.pruned.schema)}s" if is_regression else "shares of the rows"
    )
    if has_class_weights:
        unit = "shares of the total cost: each row counts by its class's weight"
    terminal.print_text(f"Errors are {unit}. Alpha is the penalty per leaf.", "dim")
    if has_ranking_loss(subtrees.pruned):
        terminal.print_text(
            "A refined tree is cut by its own loss, which also counts how well it ranks rows.",
            "dim",
        )
    if len(steps) < len(path.alpha):
        terminal.print_text(
            f"These are {len(steps)} of {len(path.alpha):,} subtrees. Pipe the output to see all.",
            "dim",
        )
