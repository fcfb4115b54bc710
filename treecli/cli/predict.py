"""`treecli predict`"""

import io
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import click

from treecli import files
from treecli.cli import options, output
from treecli.messages import escape_for_terminal
lazy from treecli import api
lazy from treecli.cluster import commands
lazy from treecli.cluster.predicting import RemoteTableSource
lazy from treecli.core.model.reasons import ReasonFinder
lazy from treecli.core.workers import WorkerPool
lazy from treecli.data.encode import FeatureEncoder
lazy from treecli.data.options import ReadOptions
lazy from treecli.data.sources.table_source import TableSource
lazy from treecli.observer import Observer
lazy from treecli.output.predictions import ExtraColumns, PredictionWarnings, get_writer_class
lazy from treecli.output.text.explain import Explainer


@click.command(short_help="Write a model's predictions.")
@options.model_argument
@options.data_argument
@options.make_output_option("FILE", "Output file: CSV, .parquet or .xlsx.")
@options.make_column_option("--keep", "Copy this column to the output. Repeatable.")
@click.option("--append", is_flag=True, help="Copy every input column.")
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@click.option("--leaf", is_flag=True, help="Add the number of the row's leaf.")
@click.option("--explain", is_flag=True, help="Add the row's path, as a sentence.")
@click.option("--reasons", type=int, metavar="N", help="Add the N features of most effect.")
@click.option("--strict", is_flag=True, help="Make an unseen category an error.")
@click.option("--verbatim", is_flag=True, help="Do not escape formula-like labels.")
@options.cluster_option
@options.read_options
def predict(
    model: Path,
    data: Path,
    destination: Path | None,
    keep: tuple[str, ...],
    append: bool,
    proba: bool,
    leaf: bool,
    explain: bool,
    reasons: int | None,
    strict: bool,
    verbatim: bool,
    cluster: str | None,
    **provided_options: Any,
) -> None:
    """\b
    Examples:
      treecli predict model.json new.csv > predictions.csv
      treecli predict model.json new.csv --keep id --proba --reasons 3
      cat new.csv | treecli predict model.json --append | head

    Write a header and one line for each input row, in order. Columns are found by
    name, and the input is streamed, so it may be of any size.
    """
    output.check_output(destination, data, model)

    read_options = ReadOptions.pop_from(provided_options)
    writer_class = get_writer_class(destination)
    fitted_model = api.load(model)
    if proba and fitted_model.is_regression:
        raise click.UsageError("--proba is for classification, and this is a regression model.")
    if (explain or leaf) and len(fitted_model.trees) > 1:
        raise click.UsageError(
            f"{'--explain' if explain else '--leaf'} needs a single tree, and this model has "
            f"{len(fitted_model.trees):,}. Use show --tree N to read one of them, or "
            "--reasons N."
        )
    explainer = Explainer(fitted_model) if explain else None
    reason_finder = None if reasons is None else ReasonFinder(fitted_model, reasons)
    extra_columns = ExtraColumns(keep, append, proba, leaf, explainer, reason_finder, verbatim)
    encoder = FeatureEncoder(fitted_model.schema, read_options, strict)
    prediction_warnings = PredictionWarnings()
    is_terminal = files.is_standard_output(destination) and sys.stdout.isatty()

    def iter_prediction_blocks(workers: WorkerPool) -> Iterator[Any]:
        for (block, block_warnings), _ in source.map_blocks(
            writer.predict_block, workers, "Predicting"
        ):
            prediction_warnings.update(block_warnings)
            yield block

    with (
        output.open_observer(show_progress=not is_terminal) as observer,
        _open_source(
            data, read_options, fitted_model.schema.required_column_names, cluster, observer
        ) as source,
        WorkerPool(None, observer.progress) as workers,
        files.open_atomic(destination) as file,
    ):
        writer = writer_class(fitted_model, encoder, extra_columns, source.header)
        writer.write_blocks(
            iter_prediction_blocks(workers),
            _EscapingStream(file) if is_terminal else file,
            destination,
        )
    for note in (*source.notes, *prediction_warnings.format_notes()):
        output.print_note(note)


def _open_source(
    data: Path,
    read_options: ReadOptions,
    required_names: set[str],
    cluster: str | None,
    observer: Observer,
) -> AbstractContextManager[TableSource | RemoteTableSource]:
    if cluster is None:
        return nullcontext(
            TableSource.from_data(data, read_options, required_names, is_single_pass=True)
        )
    return commands.open_dataset_source(cluster, data, read_options, required_names, observer)


class _EscapingStream(io.BytesIO):
    """A stream that escapes control characters before writing to a terminal."""

    def __init__(self, terminal: BinaryIO) -> None:
        self._terminal = terminal

    def write(self, content: Any) -> int:
        return self._terminal.write(escape_for_terminal(content, True))
