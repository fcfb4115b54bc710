"""A table that concatenates the rows of one or more sources."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import Any

from treecli.core.workers import WorkerPool
from treecli.data import paths
from treecli.data.options import ReadOptions
from treecli.data.table import Cell, EmptyFileError, Header, LazyBlock, Source, Table
from treecli.errors import DataError, OptionError
from treecli.messages import format_list
lazy from treecli.data.sources.frame import FrameSource

# The module whose `open_source` reads each suffix. Any other file is read as CSV.
FORMATS = {".parquet": "parquet", ".pq": "parquet", ".xlsx": "workbook", ".xlsm": "workbook"}
UNSUPPORTED_FORMATS = {
    ".arff": "an ARFF file",
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "a workbook, but not .xlsx"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "JSON"),
    **dict.fromkeys((".feather", ".arrow"), "an Arrow file"),
    **dict.fromkeys((".tar", ".tgz", ".7z", ".rar"), "an archive of another kind"),
}
# More concurrent blocks would only use memory, because a single thread fetches them all.
_MAX_CONCURRENT_BLOCKS = 8


@dataclass(frozen=True)
class _HivePartition:
    """A source with an added constant column for each key=value directory, such as year=2024."""

    source: Source
    values: dict[str, str]

    @cached_property
    def header(self) -> Header:
        header = self.source.header
        added_names = tuple(name for name in self.values if header.find_index(name) is None)
        return replace(
            header, raw_names=[*header.raw_names, *added_names], partition_names=added_names
        )

    def iter_blocks(self) -> Iterator[LazyBlock]:
        return (
            LazyBlock(partial(self._read_table, block), block.progress)
            for block in self.source.iter_blocks()
        )

    def make_partitions(self, partition_bytes: int) -> list[_HivePartition]:
        return [
            replace(self, source=source) for source in self.source.make_partitions(partition_bytes)
        ]

    def _read_table(self, block: LazyBlock) -> Table:
        table = block.read_table()
        added_columns = {f"={name}": self.values[name] for name in self.header.partition_names}
        frame = table.frame.iloc[:, : len(table.header.names)].assign(**added_columns)
        return replace(table, header=self.header, frame=frame)


@dataclass(frozen=True)
class TableSource:
    sources: Sequence[Source]
    notes: Sequence[str] = ()

    @staticmethod
    def from_data(
        data: Any,
        options: ReadOptions,
        required_names: Collection[str] = (),
        is_single_pass: bool = False,
    ) -> TableSource:
        """Open a data frame, a path or a list of paths.

        `required_names` holds the case-folded feature names of a model, if there is one. Unless
        `is_single_pass`, a pipe is copied to a temporary file so that it can be read again.
        """
        if not paths.is_path(data):
            return TableSource([FrameSource.from_data(data)])
        files, skipped_names = paths.expand_paths(data)
        modules = [_get_reader_module(file.path) for file in files]
        if options.sheet is not None and "workbook" not in modules:
            raise OptionError("--sheet is for .xlsx workbooks.")
        sources = []
        for file, module in zip(files, modules, strict=True):
            try:
                reader = import_module(f"treecli.data.sources.{module}")
                source = reader.open_source(file.path, options, required_names, is_single_pass)
                sources.append(_HivePartition(source, file.partition) if file.partition else source)
            except EmptyFileError:
                if not sources and file is files[-1]:
                    raise
        notes = [f"Skipped {format_list(skipped_names)} in the directory."] if skipped_names else []
        if sources[0].header.has_row_names:
            notes.append("The header is one name short, so the first column is read as row names.")
        return TableSource(sources, [*notes, *sources[0].header.notes])

    @cached_property
    def header(self) -> Header:
        """The first source's columns, followed by those that only later sources have."""
        header, *others = (source.header for source in self.sources)
        for other in others:
            new_names = [
                name
                for name in other.names
                if header.find_index(name) is None and not other.is_unnamed(name)
            ]
            header = (
                replace(header, raw_names=[*header.raw_names, *new_names]) if new_names else header
            )
        if others:
            header = replace(header, source=f"{header.source} (and {len(others):,} more)")
        return replace(header, file_count=len(self.sources))

    def iter_blocks(self) -> Iterator[LazyBlock]:
        for index, source in enumerate(self.sources):
            for block in source.iter_blocks():
                yield LazyBlock(block.read_table, (index + block.progress) / len(self.sources))

    def map_blocks[Result](
        self, function: Callable[[Table], Result], workers: WorkerPool, stage: str
    ) -> Iterator[tuple[Result, float]]:
        """Yield `function(table)` for each block in order, with the fraction of the table read."""

        def submit_block(block: LazyBlock) -> tuple[Callable[[], Result], float]:
            return workers.submit(lambda: function(block.read_table())), block.progress

        blocks = self.iter_blocks()
        first_blocks = list(islice(blocks, 2))
        workers.begin_stage(stage, 1 if first_blocks[0].progress else 0)
        if len(first_blocks) == 1:
            # Use the calling thread, so that the pool is free to process columns in parallel.
            yield function(first_blocks[0].read_table()), 1.0
            return
        blocks, reported_progress = chain(first_blocks, blocks), 0.0
        pending = deque(
            map(submit_block, islice(blocks, min(workers.thread_count, _MAX_CONCURRENT_BLOCKS)))
        )
        while pending:
            pending.extend(map(submit_block, islice(blocks, 1)))
            get_result, progress = pending.popleft()
            yield get_result(), progress
            workers.report_progress(progress - reported_progress)
            reported_progress = progress

    def locate_cell(self, name: str, row: int) -> Cell:
        """Reread the table to find the location of `row`, an index into the whole table."""
        for block in self.iter_blocks():
            table = block.read_table()
            if row < table.row_count:
                break
            row -= table.row_count
        return table.get_cell(name, row)


def _get_reader_module(path: Path) -> str:
    suffix = paths.get_format_suffix(path)
    if suffix in UNSUPPORTED_FORMATS:
        raise DataError(
            f"{path} is {UNSUPPORTED_FORMATS[suffix]}. Save it as CSV, Parquet or .xlsx."
        )
    if suffix in FORMATS and suffix != path.suffix.lower():
        raise DataError(f"{path} is a compressed {suffix} file. Unpack it first.")
    return FORMATS.get(suffix, "csv.reader")
