"""`treecli fit`"""

from pathlib import Path
from typing import Any

import click

from treecli import files
from treecli.cli import options, output
from treecli.cli.grouped_help import GroupedCommand
from treecli.cli.learner_options import learner_options
from treecli.messages import quote_text
lazy from treecli import api
lazy from treecli.api import Model
lazy from treecli.output.terminal.fit_summary import print_fit_summary
lazy from treecli.output.terminal.growth import print_growth
lazy from treecli.output.terminal.tree_text import print_model

_HELP_GROUPS = {
    "Everyday options": [
        *("--target", "--output", "--algo", "--max-leaves", "--max-depth", "--min-leaf"),
        *("--class-weight", "--positive", "--ignore", "--steps", "--json", "--help"),
    ],
    "Shaping the tree": ["--monotone", "--force", "--exposure", "--pairs"],
    "Scoring and running": ["--group", "--time", "--folds", "--seed", "--jobs", "--cluster"],
    "Greedy trees (cart, id3, c45)": [
        *("--criterion", "--split", "--missing", "--min-split", "--min-gain"),
        *("--prune", "--validation", "--se-rule", "--confidence"),
    ],
    "Other algorithms": ["--trees", "--max-features", "--learning-rate", "--time-limit"],
    "Columns and reading": [],
}


@click.command(short_help="Grow, prune and score a tree.", cls=GroupedCommand, groups=_HELP_GROUPS)
@options.data_argument
@options.make_output_option("MODEL", "Save the model to this file.")
@learner_options
@click.option("--steps", is_flag=True, help="Walk through the growth, node by node.")
@options.json_option
@options.cluster_option
@options.column_options
@options.read_options
def fit(
    data: Path, destination: Path | None, steps: bool, as_json: bool, **provided_options: Any
) -> None:
    """\b
    Examples:
      treecli fit weather.csv --algo id3 --steps
      treecli fit penguins.csv --target species -o model.json
      treecli fit --max-leaves 8 --class-weight balanced < credit-g.csv

    Grow and prune a tree, print it, and say how well it does on rows it has not seen.
    """
    options.check_steps_option(steps, as_json)
    output.check_output(destination, data, provided_options["validation"], as_json=as_json)
    files.check_suffix(destination, ".json")

    with output.open_observer() as observer:
        model = api.fit(
            data, steps=steps, count_errors=as_json, observer=observer, **provided_options
        )
    if destination:
        model.save(destination)
    if as_json:
        output.print_json(_to_json(model))
        return
    terminal = output.get_report_terminal(destination)
    if steps:
        print_growth(terminal, model)
    if provided_options["target"] is None:
        terminal.print_text(
            f"The target is the last column, {quote_text(model.target.name)}. "
            "--target names another.",
            "dim",
        )
    print_model(terminal, model, output.format_show_hint(destination))
    terminal.print_text()
    print_fit_summary(terminal, model)


def _to_json(model: Model) -> dict[str, Any]:
    report = model.report
    required_fields = {
        "algo": report.algo,
        "task": model.task,
        "rows": model.rows,
        "target": model.target.name,
        "features": report.features,
        "left_out": report.left_out,
        "trees": len(model.trees),
        "leaves": model.leaves,
        "depth": model.depth,
        "grown_leaves": report.grown_leaves,
        "prune": report.prune,
        "train_errors": report.train_errors,
        "held_out": model.held_out,
        "never_predicted": model.find_unpredicted_classes(),
        "importance": model.importance(),
    }
    optional_fields = {
        "positive": None
        if model.schema.positive is None
        else model.class_names[model.schema.positive],
        "validation": report.validation,
        "sizes": report.sizes or None,
        "forest_score": report.forest_score,
        "forest_auc": report.forest_auc,
        "proven": report.proven,
        "greedy_errors": report.greedy_errors,
        "rounds": report.rounds or None,
        "stopped": report.stopped or None,
    }
    return required_fields | {
        key: value for key, value in optional_fields.items() if value is not None
    }
