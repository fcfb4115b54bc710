"""`treecli gini` and `treecli gain`: feature rankings by Gini impurity and information gain."""

from pathlib import Path
from typing import Any

import click

from treecli.cli import options, output
lazy from treecli import api
lazy from treecli.output.terminal import feature_table as tables
lazy from treecli.output.terminal.arithmetic import ArithmeticPrinter
lazy from treecli.output.terminal.feature_table import find_best_binary_split, format_split
lazy from treecli.steps.ranking import FeatureRanking

_ranking_options = options.combine_decorators(
    options.data_argument,
    click.option("--steps", is_flag=True, help="Write out the arithmetic."),
    click.option(
        "--where",
        metavar="TEST",
        multiple=True,
        help="Score a node, such as Outlook=Sunny or 'age<=30'. Repeatable.",
    ),
    options.json_option,
    options.cluster_option,
    options.column_options,
    options.read_options,
)


@click.command(short_help="Rank the features by weighted Gini.")
@options.poisson_option
@_ranking_options
def gini(criterion: str | None, **provided_options: Any) -> None:
    """\b
    Examples:
      treecli gini weather.csv
      treecli gini weather.csv --steps --where Outlook=Sunny

    Rank the features by weighted Gini, with each one's best binary split.
    A numeric target is ranked by squared error, or by Poisson deviance.
    """
    _run_ranking(criterion or "gini", **provided_options)


@click.command(short_help="Rank the features by information gain.")
@_ranking_options
def gain(**provided_options: Any) -> None:
    """\b
    Examples:
      treecli gain weather.csv
      treecli gain weather.csv --steps --where Outlook=Sunny

    Rank the features by information gain, with split information and gain ratio.
    """
    _run_ranking("entropy", **provided_options)


def _run_ranking(
    criterion: str,
    data: Path,
    steps: bool,
    where: tuple[str, ...],
    as_json: bool,
    **provided_options: Any,
) -> None:
    options.check_steps_option(steps, as_json)
    with output.open_observer() as observer:
        ranking, row_count, left_out = api.rank_features(
            data, criterion, where, observer, **provided_options
        )
    if as_json:
        output.print_json(_to_json(ranking, row_count, left_out))
        return
    terminal, criterion_name = output.get_report_terminal(None), ranking.calculator.objective.name
    tables.print_heading(terminal, ranking, row_count, where, left_out)
    if steps:
        ArithmeticPrinter(terminal, ranking).print_steps()
    else:
        terminal.print_text(
            f"{tables.CRITERION_NAMES[criterion_name]}: "
            f"{tables.format_impurity(ranking.impurity, criterion_name)}"
        )
    terminal.print_text()
    tables.print_ranking(terminal, ranking)


def _to_json(ranking: FeatureRanking, row_count: float, left_out: dict[str, str]) -> dict[str, Any]:
    dataset, is_entropy = ranking.calculator.dataset, ranking.calculator.objective.name == "entropy"
    features = []
    for score in ranking.scores:
        column = dataset.features[score.feature]
        if is_entropy:
            statistics = {
                "gain": score.gain,
                "split_info": score.split_info,
                "gain_ratio": score.gain_ratio,
            }
        else:
            statistics = {
                "gini": score.impurity,
                "gini_gain": score.gain,
                "split_gini": score.split_impurity,
            }
        is_numeric_split = score.split and column.kind == "number"
        features.append(
            {
                "name": column.name,
                **statistics,
                "split": format_split(column, score.split),
                "threshold": score.split[0].high if score.split and is_numeric_split else None,
                "known_share": score.non_missing_fraction,
                "type": "ordinal" if column.ordered else column.kind,
            }
        )
    best_binary_split = None if is_entropy else find_best_binary_split(ranking)
    return {
        "rows": int(row_count) if row_count % 1 == 0 else row_count,
        "target": dataset.target.name,
        "task": dataset.target.task,
        "measure": ranking.calculator.objective.name,
        "entropy" if is_entropy else "gini": ranking.impurity,
        "left_out": left_out,
        "features": features,
    } | (
        {}
        if is_entropy
        else {"best_binary": best_binary_split and dataset.features[best_binary_split.feature].name}
    )
