"""Split a table's files into partitions, and infer the schema from their merged profiles."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import NamedTuple

from treecli.cluster import ClusterError
from treecli.cluster.runtime.cluster import Cluster
from treecli.data import paths
from treecli.data.infer.plan import InferencePlan, InferredSchema, TableProfile
from treecli.data.options import ReadOptions
from treecli.data.sources.table_source import TableSource
from treecli.data.table import Header, Source, Table
from treecli.errors import DataError

PARTITION_BYTES = 1 << 25


@dataclass(frozen=True)
class PartitionedTable:
    header: Header
    # Each partition holds the location of its rows, not the rows themselves.
    partitions: list[Source]
    notes: Sequence[str]


def partition_table(
    cluster: Cluster,
    input_paths: list[Path],
    read_options: ReadOptions,
    required_names: Collection[str] = (),
) -> PartitionedTable:
    cluster.progress_reporter.begin_stage("Opening")
    _check_shared_files(cluster, input_paths)
    table_source = cluster.get_result(
        cluster.submit(TableSource.from_data, input_paths, read_options, required_names)
    )
    partitions_by_source = cluster.get_results(
        cluster.map(
            _partition_source, table_source.sources, [PARTITION_BYTES] * len(table_source.sources)
        )
    )
    return PartitionedTable(
        table_source.header,
        [
            partition
            for source_partitions in partitions_by_source
            for partition in source_partitions
        ],
        table_source.notes,
    )


def _partition_source(source: Source, partition_bytes: int) -> Sequence[Source]:
    return source.make_partitions(partition_bytes)


def _check_shared_files(cluster: Cluster, input_paths: list[Path]) -> None:
    """Check that all workers see the same file sizes, since any worker may read any partition."""
    sizes_by_worker = cluster.run_on_workers(partial(_get_file_sizes, input_paths))
    hint = "Every worker needs the same files at the same paths, as on a shared disk."
    for worker, file_sizes in sizes_by_worker.items():
        if isinstance(file_sizes, str):
            raise ClusterError(f"The worker at {worker} cannot see the table. {file_sizes} {hint}")
    first_worker = next(iter(sizes_by_worker), "")
    for worker, file_sizes in sizes_by_worker.items():
        if mismatches := file_sizes.items() ^ sizes_by_worker[first_worker].items():
            raise ClusterError(
                f"The workers at {first_worker} and {worker} do not see the same "
                f"{min(mismatches)[0]}. {hint}"
            )


def _get_file_sizes(input_paths: list[Path]) -> dict[str, int] | str:
    """Return each file's size in bytes by path, or an error message."""
    try:
        return {os.fspath(path): path.stat().st_size for path in paths.list_files(input_paths)}
    except OSError as error:
        return f"{error.filename}: {error.strerror}."
    except DataError as error:
        return str(error)


def read_tables(partition: Source) -> Iterator[Table]:
    return (block.read_table() for block in partition.iter_blocks())


class _PartitionProfile(NamedTuple):
    profile: TableProfile
    # One entry per partition.
    row_counts: list[int]

    def merge(self, other: _PartitionProfile) -> _PartitionProfile:
        return _PartitionProfile(
            self.profile.merge(other.profile), self.row_counts + other.row_counts
        )


def infer_schema(
    cluster: Cluster, table: PartitionedTable, plan: InferencePlan
) -> tuple[InferredSchema, list[int]]:
    """Return the inferred schema and each partition's row count.

    The table is profiled again whenever inference returns a revised `InferencePlan`.
    """
    while True:
        merged_profile = cluster.map_and_merge(
            "Inferring types",
            partial(_profile_partition, plan),
            table.partitions,
            _PartitionProfile.merge,
        )
        outcome, row_counts = cluster.get_result(
            cluster.submit(_infer_from_profile, plan, merged_profile)
        )
        if isinstance(outcome, InferredSchema):
            return outcome, row_counts
        plan = outcome


def _profile_partition(plan: InferencePlan, partition: Source) -> _PartitionProfile:
    profile = reduce(
        TableProfile.merge, (plan.profile_block(table)[0] for table in read_tables(partition))
    )
    return _PartitionProfile(profile, [profile.row_count])


def _infer_from_profile(
    plan: InferencePlan, merged_profile: _PartitionProfile
) -> tuple[InferredSchema | InferencePlan, list[int]]:
    return plan.infer_schema(merged_profile.profile), merged_profile.row_counts
