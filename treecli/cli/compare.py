"""`treecli compare`"""

from typing import Any

import click

from treecli.cli import options, output
from treecli.cli.fit import fit
from treecli.core.learn.registry import ALGORITHMS
lazy from treecli import api
lazy from treecli.core.learn.comparison import Comparison
lazy from treecli.output.terminal.comparison_table import print_comparison

_OPTIONS_SHARED_WITH_FIT = "class_weight", "positive", "seed", "jobs"


@click.command(
    short_help="Score several algorithms on the same folds.",
    params=[option for option in fit.params if option.name in _OPTIONS_SHARED_WITH_FIT],
)
@options.data_argument
@click.option(
    "--algo",
    metavar="NAME",
    multiple=True,
    help=f"One of {', '.join(ALGORITHMS)}. Repeatable. [default: all that suit the target]",
)
@click.option("--folds", type=int, metavar="K", help="How many folds. [default: 10]")
@click.option(
    "--time-limit", type=float, metavar="SECONDS", help="For all of optimal's fits. [default: 20]"
)
@options.poisson_option
@options.json_option
@options.column_options
@options.read_options
def compare(as_json: bool, **provided_options: Any) -> None:
    """\b
    Examples:
      treecli compare penguins.csv --target species
      treecli compare credit-g.csv --algo cart --algo forest

    Score guessing and the algorithms on the same folds, and say which differences
    are beyond noise.
    """
    with output.open_observer() as observer:
        comparison = api.compare(observer=observer, **provided_options)
    if as_json:
        output.print_json(_to_json(comparison))
    else:
        print_comparison(output.get_report_terminal(None), comparison)


def _to_json(comparison: Comparison) -> dict[str, Any]:
    results = [
        {
            "algo": result.algo,
            **{key: getattr(result.held_out, key) for key in ("score", "error", "auc", "cost")},
            "leaves": result.leaves,
            "seconds": result.seconds,
        }
        for result in comparison.results
    ]
    keys = "rows", "baseline", "best", "clearly_behind", "within_noise"
    return {key: getattr(comparison, key) for key in keys} | {"results": results}
