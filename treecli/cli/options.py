"""Arguments and options that several commands share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from treecli.output import SEGMENT_ORDERS

PATH = click.Path(path_type=Path, allow_dash=True, readable=False)


def combine_decorators[Command: Callable[..., Any]](
    *decorators: Callable[[Any], Any],
) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _resolve_data_paths(
    ctx: click.Context, _argument: click.Parameter, paths: tuple[Path, ...]
) -> Path | tuple[Path, ...]:
    """Return a single path, a tuple of several, or "-" (standard input) if `paths` is empty."""
    if not paths and not ctx.resilient_parsing and (not sys.stdin or sys.stdin.isatty()):
        model_example = " model.json" if "model" in ctx.params else ""
        example = f"{ctx.command_path}{model_example} weather.csv"
        raise click.UsageError(f"Name a CSV file, or pipe one in. For example: {example}")
    return paths if len(paths) > 1 else (*paths, Path("-"))[0]


def make_column_option(name: str, help_text: str, multiple: bool = True) -> Callable[[Any], Any]:
    return click.option(name, metavar="COL", multiple=multiple, help=help_text)


data_argument = click.argument("data", type=PATH, nargs=-1, callback=_resolve_data_paths)
model_argument = click.argument("model", type=PATH)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
cluster_option = click.option(
    "--cluster", metavar="local|ADDRESS", help="Run on Dask: on workers here, or a scheduler's."
)
segment_options = combine_decorators(
    click.option("--sort", type=click.Choice(SEGMENT_ORDERS), help="The segments' order."),
    click.option("--top", type=int, metavar="N", help="Only the N segments of highest rate."),
)
poisson_option = click.option(
    "--criterion", type=click.Choice(["poisson"]), help="Use Poisson deviance, for counts."
)
validation_option = click.option(
    "--validation", type=PATH, metavar="CSV", help="Choose the tree's size on these labeled rows."
)


def make_output_option(metavar: str, help_text: str) -> Callable[[Any], Any]:
    return click.option("-o", "--output", "destination", type=PATH, metavar=metavar, help=help_text)


read_options = combine_decorators(
    click.option("--sep", metavar="CHAR", help="The separator, or 'tab'. [default: detected]"),
    click.option("--quote", metavar="CHAR", help='The quote character. [default: "]'),
    click.option("--sheet", metavar="NAME", help="The sheet of an .xlsx workbook."),
    click.option("--encoding", metavar="NAME", help="Such as cp1252 or gbk. [default: UTF-8]"),
    click.option("--decimal", metavar="CHAR", help="The decimal separator: '.' or ','."),
    click.option("--thousands", metavar="CHAR", help="The thousands separator."),
    click.option(
        "--date-format", metavar="FORMAT", multiple=True, help="Such as '%d/%m/%Y'. Repeatable."
    ),
    click.option("--skip-rows", type=int, metavar="N", help="Skip the first N lines."),
    click.option("--header-rows", type=int, metavar="N", help="The header is N rows, names first."),
    click.option(
        "--header/--no-header", default=None, help="Whether the first row holds the names."
    ),
    click.option("--na", metavar="TEXT", multiple=True, help="Also read TEXT as missing."),
    click.option("--keep-na", is_flag=True, help="Read NA and NULL in text columns as categories."),
)
column_options = combine_decorators(
    make_column_option("--target", "The column to predict. [default: the last]", multiple=False),
    make_column_option("--feature", "Use only these columns. Repeatable."),
    make_column_option("--ignore", "Leave this column out. Repeatable."),
    make_column_option("--categorical", "Read this column as categories. Repeatable."),
    make_column_option(
        "--numeric", "Read this column as numbers, and other cells as missing. Repeatable."
    ),
    click.option(
        "--ordinal",
        metavar="COL=A,B,C",
        multiple=True,
        help="Read this column as levels, from low to high. Repeatable.",
    ),
    make_column_option("--weight", "The column of row weights.", multiple=False),
    make_column_option(
        "--exposure", "Model the target as events per unit of this column.", multiple=False
    ),
    make_column_option("--group", "Keep rows that share a value here in one fold.", multiple=False),
    make_column_option("--time", "Score on rows that are later in this column.", multiple=False),
    click.option(
        "--task",
        type=click.Choice(["classification", "regression"]),
        help="[default: by the target's values]",
    ),
)


def check_steps_option(steps: bool, as_json: bool) -> None:
    if steps and as_json:
        raise click.UsageError("--steps prints text, so it does not go with --json.")
