"""`treecli evaluate`"""

from pathlib import Path
from typing import Any

import click

from treecli import files
from treecli.cli import options, output
lazy from treecli import api
lazy from treecli.api.model import Evaluation
lazy from treecli.core.model.positive import set_positive_class
lazy from treecli.output.export_options import ExportOptions
lazy from treecli.output.segment_files import SEGMENT_SUFFIXES, save_segments
lazy from treecli.output.terminal.score_report import print_evaluation
lazy from treecli.output.terminal.segment_table import print_segments


@click.command(short_help="Score a model on labeled rows.")
@options.model_argument
@options.data_argument
@click.option(
    "--positive", metavar="LABEL", help="The class for AUC and lift. [default: as in fit]"
)
@click.option("--segments", is_flag=True, help="Add each leaf's rows, rate and lift on these rows.")
@options.segment_options
@options.make_output_option("FILE", "Write the segments as CSV, .xlsx or a chart.")
@options.json_option
@options.cluster_option
@options.read_options
def evaluate(
    model: Path, data: Path, destination: Path | None, as_json: bool, **provided_options: Any
) -> None:
    """\b
    Examples:
      treecli evaluate model.json test.csv
      treecli evaluate model.json test.csv --positive Yes --json
      treecli evaluate model.json march.csv --segments -o segments.csv

    Score a model on labeled rows, beside always guessing. The rows that it was
    fitted on flatter it, so use others.
    """
    if destination and not provided_options["segments"]:
        raise click.UsageError("-o writes the segments, so it needs --segments.")
    output.check_output(destination, data, model, as_json=as_json)
    files.check_suffix(destination, *SEGMENT_SUFFIXES)

    fitted_model = api.load(model)
    with output.open_observer() as observer:
        evaluation = fitted_model.evaluate(data, observer=observer, **provided_options)
    if provided_options["positive"] is not None:
        fitted_model = set_positive_class(fitted_model, provided_options["positive"])
    if destination and evaluation.segment_report:
        save_segments(evaluation.segment_report, destination, ExportOptions(note=output.print_note))
    if as_json:
        output.print_json({"task": fitted_model.task, **_to_json(evaluation)})
        return
    terminal = output.get_report_terminal(destination)
    if evaluation.segment_report and not destination:
        print_segments(terminal, evaluation.segment_report)
        terminal.print_text()
    print_evaluation(terminal, fitted_model, evaluation)


def _to_json(evaluation: Evaluation) -> dict[str, Any]:
    scores = {key: value for key, value in vars(evaluation.score).items() if value is not None}
    if evaluation.segments:
        scores |= {"segments": evaluation.segments, "iv": evaluation.iv}
    if evaluation.confusion is None:
        return scores
    keys = "auc", "positive", "cutoffs", "classes", "confusion", "precision", "recall"
    return scores | {key: getattr(evaluation, key) for key in keys}
