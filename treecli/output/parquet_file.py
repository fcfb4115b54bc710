"""Write blocks of rows as one Parquet file, without changing any value."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import IO

import pyarrow as pa
lazy import pyarrow.parquet as pq

from treecli.data.cells import convert_to_text
from treecli.errors import DataError
from treecli.messages import quote_text


def write_parquet(blocks: Iterable[pa.Table], file: IO[bytes], types_may_vary: bool) -> None:
    """Write `blocks` to `file`.

    If `types_may_vary`, the blocks are first spooled to disk, to find each column's common type.
    """
    if not types_may_vary:
        _write_blocks(iter(blocks), file)
        return
    with tempfile.TemporaryFile() as spool:
        schemas, options = [], pa.ipc.IpcWriteOptions(compression="lz4")
        for block in blocks:
            schemas.append(block.schema)
            with pa.ipc.new_stream(spool, block.schema, options=options) as stream:
                stream.write_table(block)

        def read_spool() -> Iterator[pa.Table]:
            spool.seek(0)
            return (pa.ipc.open_stream(spool).read_all() for _ in schemas)

        types = {name: _find_common_type(name, schemas, read_spool) for name in schemas[0].names}
        _write_blocks((_convert_block(block, types) for block in read_spool()), file)


def _write_blocks(blocks: Iterator[pa.Table], file: IO[bytes]) -> None:
    first_block = next(blocks)
    with pq.ParquetWriter(file, first_block.schema) as writer:
        for block in chain([first_block], blocks):
            writer.write_table(block)


def _find_common_type(
    name: str, schemas: list[pa.Schema], read_blocks: Callable[[], Iterator[pa.Table]]
) -> pa.DataType:
    """Return the type that holds every value of the column exactly, or else text."""
    types = list(dict.fromkeys(schema.field(name).type for schema in schemas))
    if len(types) == 1:
        return types[0]
    if any(map(pa.types.is_timestamp, types)):
        types = [
            pa.timestamp("s") if pa.types.is_date(data_type) else data_type for data_type in types
        ]
    with suppress(pa.ArrowException):
        column_schemas = [pa.schema({name: data_type}) for data_type in types]
        common_type = (
            pa.unify_schemas(column_schemas, promote_options="permissive").field(name).type
        )
        # A safe cast raises if it would change a value.
        for block in read_blocks():
            if pa.types.is_decimal(block[name].type) and not pa.types.is_decimal(common_type):
                return pa.string()
            block[name].cast(common_type)
        return common_type
    return pa.string()


def _convert_block(block: pa.Table, types: dict[str, pa.DataType]) -> pa.Table:
    columns = {}
    for name, data_type in types.items():
        column = block[name].combine_chunks()
        try:
            columns[name] = (
                convert_to_text(column) if data_type == pa.string() else column.cast(data_type)
            )
        except pa.ArrowException:
            raise DataError(
                f"Column {quote_text(name)} holds {column.type} in one file and another type in "
                "others. Choose the columns to copy with --keep."
            ) from None
    return pa.table(columns)
