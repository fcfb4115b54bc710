"""Entry points for the commands that accept --cluster. The API calls only this module.

Dask is imported lazily, after the options are validated and `require_dask` has found it.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from treecli.cluster import require_dask
from treecli.cluster.options import make_request, resolve_paths
from treecli.core.evaluate.metrics import Evaluation
from treecli.core.model.model import Model
from treecli.data.options import ColumnOptions, ReadOptions
from treecli.observer import Observer
lazy from treecli.cluster import evaluation, ranking
lazy from treecli.cluster.fitting import fit_model
lazy from treecli.cluster.predicting import RemoteTableSource
lazy from treecli.cluster.reading.blocks import infer_table_schema
lazy from treecli.cluster.reading.partitions import partition_table
lazy from treecli.cluster.reading.training import compute_table_statistics
lazy from treecli.cluster.runtime.cluster import Cluster
lazy from treecli.cluster.runtime.connection import connect_to_cluster
lazy from treecli.core.evaluate.node_sums import NodeSums
lazy from treecli.data.infer.target import ImpliedTask
lazy from treecli.steps.ranking import FeatureRanking


@contextmanager
def _open_cluster(
    address: str, data_source: Any, observer: Observer
) -> Iterator[tuple[Cluster, list[Path]]]:
    """Validate the input paths and connect. Yield the cluster and the absolute paths."""
    paths = resolve_paths(data_source)
    require_dask("dask", "distributed")
    with connect_to_cluster(address, observer) as cluster:
        yield cluster, paths


def fit_on_cluster(
    address: str,
    data_source: Any,
    read_options: ReadOptions,
    column_options: ColumnOptions,
    options: Mapping[str, Any],
    observer: Observer,
) -> Model:
    column_roles = {"time": column_options.time, "exposure": column_options.exposure}
    request = make_request({**options, **column_roles})
    with _open_cluster(address, data_source, observer) as (cluster, paths):
        return fit_model(cluster, paths, read_options, column_options, request, observer)


def rank_on_cluster(
    address: str,
    data_source: Any,
    read_options: ReadOptions,
    column_options: ColumnOptions,
    implied_task: ImpliedTask,
    criterion: str,
    where: Sequence[str],
    observer: Observer,
) -> tuple[FeatureRanking, float, dict[str, str]]:
    """Return the ranking, the row count after `where`, and the reason for each excluded column."""
    with _open_cluster(address, data_source, observer) as (cluster, paths):
        typed_table = infer_table_schema(cluster, paths, read_options, column_options, implied_task)
        table = compute_table_statistics(
            cluster, typed_table.partitions, typed_table.reader, typed_table.inferred
        )
        notes = [*typed_table.notes, *table.notes]
        if where:
            table = ranking.filter_rows(cluster, table, where)
            notes = notes + table.notes
        for note in (*notes, *table.describe_bins()):
            observer.note(note)
        return (
            ranking.rank_features(cluster, table, criterion),
            table.filtered_row_count,
            table.left_out,
        )


def evaluate_on_cluster(
    address: str,
    data_source: Any,
    read_options: ReadOptions,
    model: Model,
    with_segments: bool,
    observer: Observer,
) -> tuple[Evaluation, NodeSums | None]:
    with _open_cluster(address, data_source, observer) as (cluster, paths):
        table = partition_table(cluster, paths, read_options, model.schema.required_column_names)
        return evaluation.evaluate_model(
            cluster, table, model, read_options, with_segments, observer
        )


@contextmanager
def open_dataset_source(
    address: str,
    data_source: Any,
    read_options: ReadOptions,
    required_names: Collection[str],
    observer: Observer,
) -> Iterator[RemoteTableSource]:
    """Yield the cluster's equivalent of `TableSource.from_data`, for `predict`."""
    with _open_cluster(address, data_source, observer) as (cluster, paths):
        table = partition_table(cluster, paths, read_options, required_names)
        yield RemoteTableSource(cluster, table.header, table.partitions, table.notes)
