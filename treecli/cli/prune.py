"""`treecli prune`"""

from pathlib import Path
from typing import Any

import click

from treecli import files
from treecli.cli import options, output
lazy from treecli import api
lazy from treecli.core.prune.subtrees import PruningResult
lazy from treecli.messages import pluralize
lazy from treecli.output.plots.error_plot import render_error_plot
lazy from treecli.output.terminal import pruning_steps
lazy from treecli.output.terminal.pruning_table import print_subtrees
lazy from treecli.output.terminal.tree_text import print_tree


def _parse_leaf_groups(
    _ctx: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> list[list[int]]:
    try:
        return [list(map(int, text.split(","))) for text in texts]
    except ValueError:
        raise click.BadParameter("give leaf numbers with commas between, as in 3,4.") from None


@click.command(short_help="List a tree's subtrees, or cut it to one.")
@options.model_argument
@options.make_output_option("MODEL", "Save the pruned model to this file.")
@options.validation_option
@click.option("--alpha", type=float, metavar="A", help="Prune at this penalty per leaf.")
@click.option("--leaves", type=int, metavar="N", help="Cut to at most N leaves.")
@click.option(
    "--merge",
    multiple=True,
    callback=_parse_leaf_groups,
    metavar="N,N",
    help="Make one leaf of the smallest subtree that holds these leaves. Repeatable.",
)
@click.option(
    "--method",
    type=click.Choice(["cost-complexity", "reduced-error"]),
    default="cost-complexity",
    help="reduced-error needs --validation.",
)
@click.option(
    "--plot", type=options.PATH, metavar="FILE", help="Draw error against size: .svg, .png or .pdf."
)
@click.option("--steps", is_flag=True, help="Write out the weakest-link arithmetic.")
@options.json_option
@options.read_options
def prune(
    model: Path,
    destination: Path | None,
    validation: Path | None,
    alpha: float | None,
    leaves: int | None,
    merge: list[list[int]],
    method: str,
    plot: Path | None,
    steps: bool,
    as_json: bool,
    **read_options: Any,
) -> None:
    """\b
    Examples:
      treecli prune model.json
      treecli prune model.json --steps
      treecli prune model.json --leaves 5 -o small.json
      treecli prune model.json --validation held-out.csv --plot error.svg

    Print the cost-complexity table, or cut the tree. A model holds only the tree
    that it predicts with, so start from `fit --prune none` to see every size.
    """
    is_pruning = (validation, alpha, leaves, merge) != (None, None, None, [])
    if steps and merge:
        raise click.UsageError("--steps shows cost-complexity pruning, not --merge.")
    options.check_steps_option(steps, as_json)
    if steps and method == "reduced-error":
        raise click.UsageError("--steps shows cost-complexity pruning, not reduced-error.")
    if destination and not is_pruning:
        raise click.UsageError("Say where to cut, with --leaves, --alpha, --validation or --merge.")
    if plot and destination and plot.resolve() == destination.resolve():
        raise click.UsageError("--plot and -o name the same file.")
    plot_format = plot and output.get_plot_format(plot, "--plot")
    output.check_output(destination, validation, as_json=as_json)
    files.check_suffix(destination, ".json")
    output.check_output(plot, validation, model)
    original_model = api.load(model)
    if steps and not original_model.is_ensemble:
        pruning_steps.check_leaf_count(original_model)
    with output.open_observer() as observer:
        subtrees = original_model.subtrees(
            alpha=alpha,
            leaves=leaves,
            validation=validation,
            method=method,
            merge=merge,
            observer=observer,
            **read_options,
        )
    if plot and plot_format:
        plot_bytes = render_error_plot(subtrees, plot_format)
        with files.open_atomic(plot) as stream:
            stream.write(plot_bytes)
    if destination:
        subtrees.pruned.save(destination)
    if steps:
        terminal = output.get_report_terminal(destination)
        step_count = subtrees.chosen_step if is_pruning else None
        pruning_steps.print_pruning_steps(terminal, original_model, subtrees.path, step_count)
        terminal.print_text()
    if as_json:
        output.print_json(_to_json(subtrees))
    else:
        _print_report(subtrees, original_model.leaves if is_pruning else None, destination)
    is_unchanged = (
        subtrees.pruned.leaves == original_model.leaves < original_model.report.grown_leaves
    )
    if (leaves or 0) > original_model.leaves or (is_unchanged and leaves is None and not as_json):
        output.print_note(
            f"The model holds a tree of {original_model.leaves:,} leaves, and prune only makes it "
            "smaller. For larger ones, use fit --prune none."
        )
    if leaves and subtrees.pruned.leaves < leaves < original_model.leaves and not as_json:
        output.print_note(
            f"No subtree in the table has {leaves:,} leaves. For the best tree within that size, "
            f"use fit --max-leaves {leaves}."
        )
    if is_pruning and not destination and not as_json:
        output.print_note("Nothing was saved. Add -o MODEL to keep this tree.")


def _print_report(
    subtrees: PruningResult[Any], original_leaf_count: int | None, destination: Path | None
) -> None:
    """Print the pruning path and, unless `original_leaf_count` is None, the pruned tree."""
    terminal = output.get_report_terminal(destination)
    if subtrees.chosen_step is not None:
        print_subtrees(terminal, subtrees)
    if original_leaf_count:
        terminal.print_text()
        terminal.print_text(
            f"Cut from {pluralize(original_leaf_count, 'leaf', 'leaves')} "
            f"to {subtrees.pruned.leaves:,}."
        )
        print_tree(terminal, subtrees.pruned, None, output.format_show_hint(destination))


def _to_json(subtrees: PruningResult[Any]) -> dict[str, Any]:
    path, validation_error = subtrees.path, subtrees.validation_error
    columns = {
        "alpha": path.alpha.tolist(),
        "leaves": path.leaves.tolist(),
        "train_error": path.train_error.tolist(),
        "validation_error": [None] * len(path.alpha)
        if validation_error is None
        else validation_error.tolist(),
        # NaN is written as null.
        "cv_error": subtrees.cv_error.tolist(),
        "cv_standard_error": subtrees.cv_standard_error.tolist(),
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return {"leaves": subtrees.pruned.leaves, "chosen": subtrees.chosen_step, "path": rows}
