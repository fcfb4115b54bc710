"""Fit a model to a table that stays on the workers."""

from dataclasses import replace
from pathlib import Path

from treecli.cluster import cart, forest
from treecli.cluster.reading.blocks import infer_table_schema
from treecli.cluster.reading.training import compute_row_limit, compute_table_statistics
from treecli.cluster.runtime.cluster import Cluster
from treecli.core.dataset import Dataset
from treecli.core.evaluate.drift import add_distributions
from treecli.core.evaluate.folds import check_group_count
from treecli.core.learn import fitting, scaling
from treecli.core.learn.options import FitRequest
from treecli.core.learn.preparation import apply_class_options
from treecli.core.model.distributions import Distribution
from treecli.core.model.model import Model
from treecli.core.workers import WorkerPool
from treecli.data.loading import read_training_data
from treecli.data.options import ColumnOptions, ReadOptions
from treecli.messages import quote_text
from treecli.observer import Observer

# A table within these limits is fitted by one worker, with the single-machine code.
MAX_PARTITION_CELLS = 5_000_000
PARTITION_ROW_RANGE = 100, 500_000


def fit_model(
    cluster: Cluster,
    paths: list[Path],
    read_options: ReadOptions,
    column_options: ColumnOptions,
    request: FitRequest,
    observer: Observer,
) -> Model:
    typed_table = infer_table_schema(
        cluster, paths, read_options, column_options, request.implied_task
    )
    max_rows = compute_row_limit(
        typed_table.reader.schema, MAX_PARTITION_CELLS, *PARTITION_ROW_RANGE
    )
    if sum(partition.row_count for partition in typed_table.partitions) <= max_rows:
        cluster.progress_reporter.begin_stage("Growing")
        model, notes = cluster.get_result(
            cluster.submit(_fit_partition, paths, read_options, column_options, request)
        )
        for note in notes:
            observer.note(note)
        return model  # type: ignore[no-any-return]
    table = compute_table_statistics(
        cluster, typed_table.partitions, typed_table.reader, typed_table.inferred
    )
    for note in (*typed_table.notes, *table.notes):
        observer.note(note)
    if table.group_sketch is not None:
        check_group_count(len(table.group_sketch), request.fold_count)
    if table.schema.target.categories:
        stub_dataset = apply_class_options(table.make_stub_dataset(), request, table.class_counts)
        reader = replace(
            table.reader, schema=stub_dataset.schema, class_weights=stub_dataset.class_weights
        )
        table = replace(table, reader=reader)
    target_scale = scaling.choose_target_scale(table.target_magnitude)
    table = replace(table, reader=replace(table.reader, target_scale=target_scale))
    if request.algo == "forest":
        model = forest.fit_forest(cluster, table, request, max_rows)
    else:
        model = cart.fit_tree(
            cluster, table, request.resolve_fractional_limits(float(table.class_counts.sum()))
        )
    model = model if target_scale == 1 else scaling.rescale_model(model, target_scale)
    if table.ambiguous_column_name and model.held_out:
        quoted_name = quote_text(table.ambiguous_column_name)
        observer.note(
            f"{quoted_name} decides the target, so the score is that on its known values. "
            f"For the score on new ones, add --group {quoted_name}."
        )
    # The model is sent without its trees, which may be large.
    stub_model = replace(model, trees=())
    distributions = cluster.get_result(
        cluster.submit(_measure_distributions, stub_model, table.sample)
    )
    model = model.update_report(distributions=distributions)
    group_name = next(iter(table.reader.group_names), None)
    return model.update_report(rows=table.row_count, left_out=table.left_out, group=group_name)


def _measure_distributions(model: Model, sample: Dataset) -> tuple[Distribution, ...]:
    return add_distributions(model, sample).report.distributions if sample.row_count else ()


def _fit_partition(
    paths: list[Path], read_options: ReadOptions, column_options: ColumnOptions, request: FitRequest
) -> tuple[Model, list[str]]:
    notes: list[str] = []
    workers, observer = WorkerPool(1), Observer(notes.append)
    training_data = read_training_data(
        paths, read_options, column_options, request.implied_task, workers, observer
    )
    model = fitting.fit_and_score(training_data.dataset, request, workers, None, True)
    return model.update_report(left_out=training_data.left_out), notes
