"""Read Parquet files in batches of rows."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

# This import registers the Arrow extension types for periods and intervals.
import pandas.core.arrays.arrow.extension_types
import pyarrow as pa
import pyarrow.parquet as pq

from treecli.data.options import ReadOptions
from treecli.data.table import Header, LazyBlock, Table, translate_errors
from treecli.messages import format_list

_CELLS_PER_BLOCK = 1 << 21


def open_source(
    path: Path, options: ReadOptions, required_names: Collection[str], is_single_pass: bool
) -> ParquetSource:
    with translate_errors(str(path)), path.open("rb") as file:
        parquet_file = pq.ParquetFile(file)
    schema, metadata = parquet_file.schema_arrow, parquet_file.schema_arrow.pandas_metadata or {}
    names = [name for name in schema.names if not re.match(r"__\w*(index|dask)\w*__", name)]
    is_ordered = {
        column["field_name"]: column["metadata"]["ordered"]
        for column in metadata.get("columns", ())
        if column["pandas_type"] == "categorical" and column["field_name"] in names
    }
    # The level order of strings is stored only in a dictionary page. Numbers are ordered by value.
    names_without_order = [
        name for name in is_ordered if is_ordered[name] and _lacks_dictionary(parquet_file, name)
    ]
    note = (
        f"{path} does not hold the order of the levels of {format_list(names_without_order)}. "
        "Give it with --ordinal."
    )
    header = Header(
        str(path),
        names,
        index_names=tuple(name for name in metadata.get("index_columns", ()) if name in names),
        nested_types={
            field.name: str(field.type) for field in schema if pa.types.is_nested(field.type)
        },
        notes=(note,) if names_without_order else (),
    )
    is_ordered |= dict.fromkeys(names_without_order, False)
    return ParquetSource(
        path, header.validate_names(), range(parquet_file.num_row_groups), is_ordered
    )


def _lacks_dictionary(parquet_file: pq.ParquetFile, name: str) -> bool:
    if not (
        parquet_file.num_row_groups
        and pa.types.is_dictionary(parquet_file.schema_arrow.field(name).type)
    ):
        return False
    row_group = parquet_file.metadata.row_group(0)
    chunks = map(row_group.column, range(row_group.num_columns))
    return any(chunk.path_in_schema == name and not chunk.has_dictionary_page for chunk in chunks)


@dataclass(frozen=True)
class ParquetSource:
    path: Path
    header: Header
    row_groups: range
    # Whether each column that pandas saved as a categorical is ordered, by name.
    categoricals: dict[str, bool]

    def iter_blocks(self) -> Iterator[LazyBlock]:
        with translate_errors(str(self.path)), self.path.open("rb") as file:
            # With pre_buffer, Arrow would fetch every row group before the first batch.
            parquet_file = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 16)
            row_counts = [
                parquet_file.metadata.row_group(i).num_rows for i in range(self.row_groups.stop)
            ]
            start, stop = sum(row_counts[: self.row_groups.start]), sum(row_counts)
            if start == stop:
                yield LazyBlock(
                    partial(self._read_table, parquet_file.schema_arrow.empty_table(), start), 1.0
                )
                return
            row, batch_size = start, max(_CELLS_PER_BLOCK // max(len(self.header.names), 1), 1000)
            for batch in parquet_file.iter_batches(batch_size, self.row_groups):
                progress = (row + len(batch) - start) / (stop - start)
                yield LazyBlock(partial(self._read_table, batch, row), progress)
                row += len(batch)

    def make_partitions(self, partition_bytes: int) -> list[ParquetSource]:
        with translate_errors(str(self.path)), self.path.open("rb") as file:
            metadata = pq.read_metadata(file)
        partitions, start, byte_count = [], self.row_groups.start, 0
        for index in self.row_groups:
            byte_count += metadata.row_group(index).num_rows * metadata.num_columns * 8
            if byte_count >= partition_bytes or index == self.row_groups[-1]:
                partitions.append(replace(self, row_groups=range(start, index + 1)))
                start, byte_count = index + 1, 0
        return partitions or [self]

    def _read_table(self, batch: pa.RecordBatch, first_row: int) -> Table:
        batch = batch.select(self.header.raw_names)
        frame = batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
        for name, is_ordered in self.categoricals.items():
            if not pa.types.is_dictionary(batch[name].type):
                frame[name] = pd.Categorical(frame[name], ordered=is_ordered)
            elif batch[name].type.ordered and not is_ordered:
                frame[name] = batch[name].to_pandas().cat.as_unordered()
        return Table(self.header, frame, lambda row: f"row {first_row + row + 1}")
