"""Infer the schema of a whole table and encode it locally, usually in one pass over its blocks.

Parsed values go directly into the buffer. For any other block of a column, the distinct texts are
retained, and encoded once the schema is known. A column is read again only if its texts were
discarded or its parsed values do not match the inferred type.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import FloatArray
from treecli.core.schema import Column
from treecli.core.workers import MIN_ROWS_FOR_THREADS, WorkerPool
from treecli.data.cells import DistinctTexts
from treecli.data.column_buffer import ColumnBuffer
from treecli.data.encode import ColumnReader
from treecli.data.infer.plan import InferencePlan, InferredSchema, TableProfile
from treecli.data.infer.profile import ProfiledBlock
from treecli.data.infer.sketch import HashArray
from treecli.data.options import ReadOptions
from treecli.data.rows import hash_group_keys
from treecli.data.sources.table_source import TableSource
from treecli.data.table import Table
from treecli.errors import DataError

# The limit on retained text over all blocks. Above it, the largest column's texts are discarded.
MAX_RETAINED_BYTES = 1 << 27


class _RetainedBlock(NamedTuple):
    """The state needed to finish encoding one column of one block."""

    row_slice: slice
    texts: DistinctTexts | None
    # The `is_date` and `decimal` of the values already in the buffer, or None if there are none.
    parsed_as: tuple[bool, str | None] | None
    # The parsed date of each distinct text, by date format.
    dates: dict[str, FloatArray]


@dataclass
class EncodedTable:
    inferred: InferredSchema
    buffer: ColumnBuffer
    # The index of each column in `buffer`, by name.
    column_indices: dict[str, int]
    group_keys: dict[str, HashArray]

    def get_values(self, column: Column) -> FloatArray:
        return self.buffer[self.column_indices[column.name]]


def encode_table(
    table_source: TableSource, plan: InferencePlan, workers: WorkerPool
) -> EncodedTable:
    """Infer the schema and encode every column, with another pass whenever the plan is revised."""
    while True:
        read_pass = _ReadPass(table_source, plan, workers)
        result = plan.infer_schema(read_pass.build_profile())
        if isinstance(result, InferredSchema):
            return read_pass.encode_columns(result)
        plan = result


class _ReadPass:
    """One pass over the table, which profiles its columns and buffers their values."""

    def __init__(self, table_source: TableSource, plan: InferencePlan, workers: WorkerPool) -> None:
        self.table_source, self.plan, self.workers = table_source, plan, workers
        self.column_indices = {name: index for index, name in enumerate(plan.profiled_names)}
        self.buffer = ColumnBuffer(table_source.header.source, len(self.column_indices))
        self.retained_blocks: dict[str, list[_RetainedBlock]] = {
            name: [] for name in self.column_indices
        }
        self.retained_bytes = dict.fromkeys(self.column_indices, 0)
        self.group_keys: dict[str, list[HashArray]] = {
            name: [] for name in (*plan.group_names, *plan.repeated_names)
        }

    def build_profile(self) -> TableProfile:
        table_profile = None
        for (block_profile, column_blocks, group_keys), progress in self.table_source.map_blocks(
            self._profile_block, self.workers, "Reading"
        ):
            table_profile = (
                block_profile if table_profile is None else table_profile.merge(block_profile)
            )
            self._store_block(block_profile.row_count, column_blocks, progress)
            for name, hashes in group_keys.items():
                self.group_keys[name].append(hashes)
        assert table_profile is not None
        return table_profile

    def _profile_block(
        self, table: Table
    ) -> tuple[TableProfile, list[ProfiledBlock], dict[str, HashArray]]:
        plan = self.plan
        profile, column_blocks = plan.profile_block(
            table, self._select_workers(table.row_count).map
        )
        group_keys = {
            name: hash_group_keys(table.get_cells(name), plan.read_options)
            for name in self.group_keys
        }
        return profile, column_blocks, group_keys

    def _select_workers(self, row_count: int) -> WorkerPool:
        return self.workers.parallelize_if(row_count >= MIN_ROWS_FOR_THREADS)

    def _store_block(
        self, row_count: int, column_blocks: list[ProfiledBlock], progress: float
    ) -> None:
        row_slice = slice(self.buffer.row_count, self.buffer.row_count + row_count)
        destination = self.buffer.append_rows(row_count, progress)
        copies = [
            (out, block.parsed.values)
            for out, block in zip(destination, column_blocks, strict=True)
            if block.parsed
        ]
        # Copy in parallel only for a single block. Otherwise the threads are reading later blocks.
        workers = self._select_workers(
            row_count if row_count == self.buffer.row_count and progress == 1 else 0
        )
        workers.map(lambda pair: np.copyto(*pair), copies)
        for profile, parsed, texts, dates in column_blocks:
            if profile.name in self.retained_blocks:
                parsed_as = (parsed.is_date, parsed.decimal) if parsed else None
                self.retained_blocks[profile.name].append(
                    _RetainedBlock(row_slice, texts, parsed_as, dates)
                )
                self.retained_bytes[profile.name] += texts.texts.nbytes if texts else 0
        while sum(self.retained_bytes.values()) > MAX_RETAINED_BYTES:
            largest_name = max(self.retained_bytes, key=self.retained_bytes.__getitem__)
            del self.retained_blocks[largest_name], self.retained_bytes[largest_name]

    def encode_columns(self, inferred: InferredSchema) -> EncodedTable:
        schema = inferred.schema
        other_columns = schema.target, schema.weight, schema.exposure, inferred.time
        columns = filter(None, [*schema.features, *other_columns])
        # An explicit decimal separator skips the ambiguous-dot check, which is meant for new data.
        options_by_decimal = {decimal: ReadOptions(decimal=decimal) for decimal in ".,"}
        readers = list(
            {
                column.name: ColumnReader(column, options_by_decimal[column.decimal])
                for column in columns
            }.values()
        )
        is_encoded = self._select_workers(self.buffer.row_count).map(
            self._encode_retained_blocks, readers
        )
        self.retained_blocks.clear()
        if pending_readers := [
            reader for reader, is_done in zip(readers, is_encoded, strict=True) if not is_done
        ]:
            self._reread_columns(pending_readers)
        group_keys = {
            name: np.concatenate(self.group_keys[name])
            for name in (*inferred.group_names, *inferred.repeated_names)
        }
        return EncodedTable(inferred, self.buffer, self.column_indices, group_keys)

    def _encode_retained_blocks(self, reader: ColumnReader) -> bool:
        """Encode a column from its retained blocks. Return False if it must be read again."""
        name = reader.column.name
        for block in self.retained_blocks.get(name, ()):
            if block.parsed_as and reader.accepts_values(*block.parsed_as):
                continue
            if block.texts is None:
                return False
            dates = block.dates.get(reader.column.date_format)
            # If the first format does not parse every date, the reader tries all formats in order.
            if dates is not None and np.isnan(dates).any():
                dates = None
            reader.encode_texts(
                block.texts, self.buffer[self.column_indices[name]][block.row_slice], dates
            )
        return name in self.retained_blocks

    def _reread_columns(self, readers: list[ColumnReader]) -> None:
        def encode_block(table: Table) -> FloatArray:
            values = np.empty((len(readers), table.row_count))
            for reader, out in zip(readers, values, strict=True):
                reader.read_column(table, out)
            return values

        start = 0
        for values, _ in self.table_source.map_blocks(encode_block, self.workers, "Reading"):
            stop = start + values.shape[1]
            if stop > self.buffer.row_count:
                break
            for reader, column_values in zip(readers, values, strict=True):
                self.buffer[self.column_indices[reader.column.name]][start:stop] = column_values
            start = stop
        if stop != self.buffer.row_count:
            raise DataError(f"{self.table_source.header.source} changed while it was being read.")
