"""`treecli drift`"""

from contextlib import nullcontext, suppress
from math import inf
from pathlib import Path
from typing import Any

import click

from treecli.cli import options, output
lazy from treecli import api
lazy from treecli.output.terminal.drift_report import print_drift

EXIT_DRIFTED = 3


@click.command(short_help="Compare new rows with the training rows.")
@options.model_argument
@options.data_argument
@click.option(
    "--fail-above",
    type=float,
    metavar="PSI",
    help="Exit with 3 if a PSI beyond chance exceeds this.",
)
@options.json_option
@options.read_options
def drift(
    model: Path, data: Path, fail_above: float | None, as_json: bool, **provided_options: Any
) -> None:
    """\b
    Examples:
      treecli drift model.json march.csv
      treecli drift model.json march.csv --fail-above 0.25 --json

    Measure how far the leaves' shares and each feature have moved since training,
    by the population stability index (PSI). The rows need no target.
    """
    if fail_above is not None and not 0 <= fail_above < inf:
        raise click.UsageError(f"--fail-above must be a number of 0 or more, not {fail_above}.")
    fitted_model = api.load(model)
    with output.open_observer() as observer:
        report = fitted_model.drift(data, observer=observer, **provided_options)
    has_failed = fail_above is not None and report.psi_beyond_chance > fail_above
    # A reader that stops early must not hide the exit code.
    with suppress(BrokenPipeError) if has_failed else nullcontext():
        if as_json:
            output.print_json(vars(report))
        else:
            print_drift(output.get_report_terminal(None), fitted_model, report)
    if has_failed:
        click.get_current_context().exit(EXIT_DRIFTED)
