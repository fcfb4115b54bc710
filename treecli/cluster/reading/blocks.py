"""Encode the usable rows of a partition, one block at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from treecli.cluster.reading.partitions import infer_schema, partition_table, read_tables
from treecli.cluster.runtime.cluster import Cluster
from treecli.core.arrays import FloatArray, compute_offsets
from treecli.core.dataset import Dataset
from treecli.core.schema import Schema
from treecli.data import rows
from treecli.data.clauses import WhereClause
from treecli.data.encode import ColumnReader
from treecli.data.infer.plan import InferencePlan, InferredSchema
from treecli.data.infer.sketch import HashArray
from treecli.data.infer.target import ImpliedTask
from treecli.data.options import ColumnOptions, ReadOptions
from treecli.data.statistics import DatasetStatistics
from treecli.data.table import Source, Table
from treecli.errors import DataError


class Partition(NamedTuple):
    source: Source
    # The index of its first row in the whole table, counting unusable rows too.
    first_row: int
    row_count: int


class EncodedBlock(NamedTuple):
    dataset: Dataset
    # Each row's index in the whole table.
    row_numbers: HashArray
    # Hashed group keys, by name of candidate group column.
    group_keys: dict[str, HashArray]
    # The fraction of each row's weight that passes --where.
    fractions: FloatArray
    compute_statistics: Callable[[], DatasetStatistics]


@dataclass(frozen=True)
class BlockReader:
    source: str
    schema: Schema
    read_options: ReadOptions
    group_names: Sequence[str] = ()
    mean_weight: float = 1.0
    target_scale: float = 1.0
    class_weights: FloatArray | None = None
    # Each --where clause, with the fraction of a row that passes if the tested value is missing.
    clauses: Sequence[tuple[WhereClause, float]] = ()

    @cached_property
    def _column_readers(self) -> list[ColumnReader]:
        columns = filter(None, (*self.schema.features, self.schema.target, self.schema.weight))
        # Passing the column's own decimal separator disables the ambiguous-separator check, which
        # is meant for prediction input.
        return [ColumnReader(column, ReadOptions(decimal=column.decimal)) for column in columns]

    def read_blocks(self, partition: Partition) -> Iterator[EncodedBlock]:
        first_row, stop_row = partition.first_row, partition.first_row + partition.row_count
        for table in read_tables(partition.source):
            yield self._encode_block(table, first_row)
            first_row += table.row_count
        if first_row != stop_row:
            raise DataError(f"{partition.source.header.source} changed while it was being read.")

    def _encode_block(self, table: Table, first_row: int) -> EncodedBlock:
        schema = self.schema
        values = np.empty((len(schema.features), table.row_count))
        (targets, weights) = np.ones((2, table.row_count))
        for reader, out in zip(self._column_readers, (*values, targets, weights), strict=False):
            reader.read_column(table, out)
        is_labeled, is_usable = rows.find_usable_rows(schema, targets, weights, table.get_cell)
        fractions, targets = np.ones(table.row_count), targets / self.target_scale
        for clause, missing_fraction in self.clauses:
            passes, is_missing = clause.evaluate_values(values[clause.feature])
            fractions *= np.where(is_missing, missing_fraction, passes)
        is_usable = is_usable & (fractions > 0)
        dataset = Dataset(
            schema, values, targets, weights / self.mean_weight * fractions, self.class_weights
        )
        group_keys = {
            name: rows.hash_group_keys(table.get_cells(name), self.read_options)
            for name in self.group_names
        }
        return EncodedBlock(
            dataset if is_usable.all() else dataset.select_rows(is_usable),
            (np.flatnonzero(is_usable) + first_row).astype(np.uint64),
            {name: column_keys[is_usable] for name, column_keys in group_keys.items()},
            fractions[is_usable],
            lambda: DatasetStatistics.from_rows(
                schema, list(values), targets, dataset.weights, (is_labeled, is_usable), group_keys
            ),
        )


class TypedTable(NamedTuple):
    partitions: list[Partition]
    reader: BlockReader
    inferred: InferredSchema
    notes: Sequence[str]


def infer_table_schema(
    cluster: Cluster,
    paths: list[Path],
    read_options: ReadOptions,
    column_options: ColumnOptions,
    implied_task: ImpliedTask,
) -> TypedTable:
    table = partition_table(cluster, paths, read_options)
    inferred_schema, row_counts = infer_schema(
        cluster, table, InferencePlan(table.header, read_options, column_options, implied_task)
    )
    partitions = list(
        map(
            Partition,
            table.partitions,
            compute_offsets(np.array(row_counts)).tolist(),
            row_counts,
            strict=False,
        )
    )
    reader = BlockReader(
        table.header.source, inferred_schema.schema, read_options, inferred_schema.group_names
    )
    return TypedTable(partitions, reader, inferred_schema, table.notes)


def concatenate_datasets(datasets: Sequence[Dataset]) -> Dataset:
    """Concatenate the rows of `datasets` in order. `groups` may hold keys not yet factorized."""
    first = datasets[0]
    groups = [dataset.groups for dataset in datasets if dataset.groups is not None]
    return replace(
        first,
        values=np.concatenate([dataset.values for dataset in datasets], axis=1),
        targets=np.concatenate([dataset.targets for dataset in datasets]),
        weights=np.concatenate([dataset.weights for dataset in datasets]),
        groups=np.concatenate(groups) if groups else None,
    )
