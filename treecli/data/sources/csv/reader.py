"""Read a CSV file or standard input in blocks of complete rows."""

import codecs
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from treecli.data.options import ReadOptions
from treecli.data.sources.csv import row_checks
from treecli.data.sources.csv.block_frame import BlockFrame
from treecli.data.sources.csv.dialect import MAX_ROW_BYTES, count_lines
from treecli.data.sources.csv.layout import CsvLayout, read_layout
from treecli.data.sources.csv.stream import InputStream
from treecli.data.sources.header_checks import SAMPLE_ROWS
from treecli.data.table import Header, LazyBlock, Table
from treecli.errors import DataError

_HEAD_BYTES = 1 << 16
BLOCK_BYTES, _MALLOC_WARMUP_BYTES = 4 << 20, 31 << 20
# Each column of each block has a fixed cost, so a very wide file gets larger blocks.
_MIN_BYTES_PER_COLUMN, _MAX_BYTES_PER_COLUMN, _MAX_BLOCK_FACTOR = 1 << 15, 1 << 18, 12


class ByteRange(NamedTuple):
    """A range of complete rows, as offsets into the decompressed UTF-8 bytes of the file."""

    start: int
    stop: int | None
    first_line: int


@dataclass(frozen=True)
class CsvFile:
    stream: InputStream
    layout: CsvLayout
    byte_range: ByteRange
    # Whether --sep or --quote was passed, which disables the stray-quote check.
    is_dialect_explicit: bool
    block_bytes: int

    @property
    def header(self) -> Header:
        return self.layout.header

    def iter_blocks(self) -> Iterator[LazyBlock]:
        # After freeing an allocation this large, glibc reuses block pages, and reading is 25%
        # faster.
        pa.allocate_buffer(_MALLOC_WARMUP_BYTES, pa.system_memory_pool())
        float_columns = set(self.layout.fraction_columns)
        for content, byte_range, line_count, progress in self._split_blocks(self.block_bytes):
            read_table = partial(
                self._read_table, content, byte_range.first_line, line_count, float_columns
            )
            yield LazyBlock(read_table, progress)

    def make_partitions(self, partition_bytes: int) -> list[CsvFile]:
        """Scan the file once for row boundaries, because a quoted cell can contain a line break."""
        if not self.stream.can_seek:
            return [self]
        byte_ranges: list[ByteRange] = []
        for _, byte_range, _, _ in self._split_blocks(min(partition_bytes, BLOCK_BYTES)):
            if byte_ranges and byte_range.start - byte_ranges[-1].start < partition_bytes:
                byte_ranges[-1] = byte_ranges[-1]._replace(stop=byte_range.stop)
            else:
                byte_ranges.append(byte_range)
        return [replace(self, byte_range=byte_range) for byte_range in byte_ranges]

    def _split_blocks(self, chunk_bytes: int) -> Iterator[tuple[bytes, ByteRange, int, float]]:
        """Yield the bytes, byte range, line count and progress of each block of complete rows."""
        (start, stop, line), remainder = self.byte_range, b""
        for chunk, progress in self.stream.read_chunks(chunk_bytes, start, stop):
            if progress == 1:
                content, remainder = remainder + chunk, b""
            else:
                content, remainder = self.layout.dialect.split_at_last_row(remainder, chunk)
            if len(remainder) > MAX_ROW_BYTES:
                row_checks.raise_unclosed_quote(self.stream.name, line)
            if content or progress == 1:
                line_count = count_lines(content)
                yield content, ByteRange(start, start + len(content), line), line_count, progress
                start, line = start + len(content), line + line_count

    def _read_table(
        self, content: bytes, first_line: int, line_count: int, float_columns: set[int]
    ) -> Table:
        layout = self.layout
        with self.stream.translate_errors():
            try:
                block = BlockFrame(content, layout, float_columns)
                frame = block.read_frame()
            except pd.errors.ParserError:
                row_checks.check_rows(content, first_line, layout)
                raise
            if row_checks.may_have_malformed_rows(frame, content, layout):
                row_checks.check_rows(content, first_line, layout)
        is_line_per_row = len(frame) == line_count + (not content.endswith((b"\n", b"\r")))

        @cache
        def list_line_numbers() -> list[int]:
            records = layout.dialect.read_records(content, first_line, layout.column_count == 1)
            return [record.line for record in records]

        def describe_row(row: int) -> str:
            return f"line {first_line + row if is_line_per_row else list_line_numbers()[row]}"

        table = Table(self.header, frame, describe_row, block.make_cells)
        if not (is_line_per_row or self.is_dialect_explicit) and len(self.header.names) > 1:
            row_checks.check_stray_quotes(table, layout.column_count)
        return table


def open_source(
    path: Path, options: ReadOptions, required_names: Collection[str], is_single_pass: bool
) -> CsvFile:
    stream = InputStream(path, options.encoding, is_single_pass)
    # Read enough lines to validate the header, however long they are.
    head_bytes, min_line_count = _HEAD_BYTES, options.skip_rows + options.header_rows + SAMPLE_ROWS
    while (
        len(head := stream.read_head(head_bytes)) >= head_bytes
        and count_lines(head) < min_line_count
        and head_bytes < MAX_ROW_BYTES
    ):
        head_bytes *= 4
    # Detect UTF-16: half the bytes of ASCII text in it are zero, which is still valid UTF-8.
    if head[:100].count(0) * 4 > len(head[:100]):
        raise stream.make_encoding_error()
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    lines = head[start:].splitlines(keepends=True)
    sample = b"".join(lines[options.skip_rows : None if len(head) < head_bytes else -1])
    with stream.translate_errors():
        if re.match(r"(?i)(\s|%.*\n)*@relation\s", sample.decode()):
            raise DataError(f"{stream.name} is an ARFF file. Save it as CSV, Parquet or .xlsx.")
    layout = read_layout(stream.name, sample, options, required_names)
    start += sum(map(len, lines[: layout.first_data_line - 1]))
    byte_range = ByteRange(start, None, layout.first_data_line)
    block_bytes = _choose_block_bytes(layout.column_count, is_single_pass)
    return CsvFile(stream, layout, byte_range, bool(options.sep or options.quote), block_bytes)


def _choose_block_bytes(column_count: int, is_single_pass: bool) -> int:
    # Larger blocks are faster, and their memory is negligible when the whole table is loaded.
    block_bytes = BLOCK_BYTES if is_single_pass else BLOCK_BYTES * 3 // 2
    block_bytes = max(block_bytes, column_count * _MIN_BYTES_PER_COLUMN)
    return min(block_bytes, column_count * _MAX_BYTES_PER_COLUMN, BLOCK_BYTES * _MAX_BLOCK_FACTOR)
