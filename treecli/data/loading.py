"""Load files or a data frame for training or evaluation. The path "-" is standard input."""

from typing import Any

from treecli.core.dataset import Dataset
from treecli.core.kernels.sorting import COMPILED
from treecli.core.schema import Schema
from treecli.core.workers import WorkerPool
from treecli.data.encoded_table import encode_table
from treecli.data.infer.plan import InferencePlan
from treecli.data.infer.target import ImpliedTask
from treecli.data.labeled import LabeledReader
from treecli.data.options import ColumnOptions, ReadOptions
from treecli.data.sources.table_source import TableSource
from treecli.data.training import TrainingData, build_training_data
from treecli.observer import Observer

# Without compiled kernels, a table of this many cells takes seconds.
_MAX_CELLS_UNCOMPILED = 1_000


def read_training_data(
    data: Any,
    read_options: ReadOptions,
    column_options: ColumnOptions,
    implied_task: ImpliedTask,
    workers: WorkerPool,
    observer: Observer,
) -> TrainingData:
    table_source = TableSource.from_data(data, read_options)
    plan = InferencePlan(table_source.header, read_options, column_options, implied_task)
    training_data = build_training_data(
        table_source, encode_table(table_source, plan, workers), column_options.as_given, workers
    )
    for note in training_data.notes:
        observer.note(note)
    if not COMPILED and training_data.dataset.values.size > _MAX_CELLS_UNCOMPILED:
        observer.note(
            "treecli was installed without a C compiler, so a table this large will be very slow, "
            "and the default --algo is cart. Install one (gcc, clang or MSVC), then reinstall "
            "treecli."
        )
    return training_data


def read_labeled_data(
    schema: Schema,
    data: Any,
    read_options: ReadOptions,
    observer: Observer,
    group_name: str | None = None,
) -> Dataset:
    """Read rows to evaluate a model on, grouped by the column `group_name` if the table has it."""
    with WorkerPool(None, observer.progress) as workers:
        table_source = TableSource.from_data(data, read_options, schema.required_column_names)
        headers = [table_source.header, *(source.header for source in table_source.sources)]
        dataset, notes = LabeledReader(schema, read_options, headers, group_name).read_table(
            table_source, workers
        )
    for note in notes:
        observer.note(note)
    return dataset
