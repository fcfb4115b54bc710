"""Table headers, blocks of rows, and the protocol that data sources implement."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol
lazy from difflib import get_close_matches

import pandas as pd

from treecli.data.cells import Cells
from treecli.data.text import normalize_text
from treecli.errors import DataError, TreecliError
from treecli.messages import format_list, quote_text


class EmptyFileError(DataError):
    """A file has no header or rows. This is allowed if other files of the table are not empty."""


@contextmanager
def translate_errors(name: str) -> Iterator[None]:
    """Convert exceptions to DataError. The readers and codecs share no narrower base class."""
    try:
        yield
    except TreecliError, MemoryError:
        raise
    except Exception as error:
        reason = str(getattr(error, "strerror", None) or error).partition("\n")[0]
        raise DataError(f"Cannot read {name}: {reason[:200].rstrip('.')}.") from None


@dataclass(frozen=True)
class Header:
    source: str
    # The column names before normalization. They may be blank.
    raw_names: Sequence[str]
    # Empty unless the table is CSV.
    separator: str = ""
    # True for CSV files and workbooks, where users may have added non-data rows such as totals.
    is_editable: bool = False
    # The header has one name fewer than the rows have cells, so the first column holds row names.
    has_row_names: bool = False
    # The number of files that make up the table.
    file_count: int = 1
    # Columns that are never the default target: a saved pandas index, and Hive partition keys.
    index_names: tuple[str, ...] = ()
    partition_names: tuple[str, ...] = ()
    # The types of nested columns, such as lists, which can be copied to the output but not parsed.
    nested_types: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @cached_property
    def names(self) -> list[str]:
        return [
            normalize_text(name) or f"column{index + 1}"
            for index, name in enumerate(self.raw_names)
        ]

    @cached_property
    def indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    def validate_names(self, advice: str = "") -> Header:
        if len(self.indices) < len(self.names):
            name, count = Counter(self.names).most_common(1)[0]
            raise DataError(
                f"{self.source}: {count} columns are named {quote_text(name)}. Rename one{advice}."
            )
        return self

    def is_unnamed(self, name: str) -> bool:
        return not self.raw_names[self.indices[name]].strip()

    def find_index(self, name: str) -> int | None:
        """Return the index of an exact match or a unique case-insensitive match, or None."""
        if name in self.indices or (name := normalize_text(name)) in self.indices:
            return self.indices[name]
        matches = [
            index
            for index, other_name in enumerate(self.names)
            if other_name.casefold() == name.casefold()
        ]
        return matches[0] if len(matches) == 1 else None

    def resolve_name(self, name: str, required_by: str) -> str:
        """Return the header's form of `name`. `required_by` names the option in the error."""
        index = self.find_index(name)
        if index is not None:
            return self.names[index]
        close_matches = get_close_matches(name, self.names[:2000], 1, 0.7)
        hint = (
            f"Did you mean {quote_text(close_matches[0])}?"
            if close_matches
            else f"It has {format_list(self.names)}."
        )
        raise DataError(f"{self.source} has no column {quote_text(name)} for {required_by}. {hint}")


class Cell(NamedTuple):
    """The location and text of a cell, for error messages."""

    location: str
    column: str
    text: str

    def make_error(self, problem: str) -> DataError:
        return DataError(f"{self.location}: column {quote_text(self.column)} {problem}")

    def make_value_error(self, problem: str) -> DataError:
        return self.make_error(f"has {quote_text(self.text)}, {problem}")


@dataclass
class Table:
    """A block of rows."""

    header: Header
    # Its columns are in the header's order.
    frame: pd.DataFrame
    # Maps a row index in this block to a location for messages, such as "line 12".
    describe_row: Callable[[int], str]
    make_cells: Callable[[pd.Series], Cells] = Cells

    @cached_property
    def row_count(self) -> int:
        return len(self.frame)

    @cached_property
    def _columns(self) -> list[Cells]:
        return [self.make_cells(series) for _, series in self.frame.items()]

    def get_cells(
        self, name: str, is_optional: bool = False, is_passthrough: bool = False
    ) -> Cells:
        """Return the cells of the column `name`.

        With `is_optional`, an absent column gives empty cells. With `is_passthrough`, the cells are
        only copied, so a nested type is allowed.
        """
        index, source = self.header.find_index(name), self.header.source
        if index is None and is_optional:
            return Cells(pd.Series([""] * self.row_count, dtype="str"))
        if index is None:
            raise DataError(
                f"{source} has no column {quote_text(name)}, which another file has. "
                "Add it, or leave it out with --ignore."
            )
        if not is_passthrough and (
            nested_type := self.header.nested_types.get(self.header.raw_names[index])
        ):
            raise DataError(
                f"{source}: column {quote_text(name)} holds {nested_type}, "
                "not numbers, dates or text. Leave it out with --ignore, "
                "or name the others with --feature."
            )
        return self._columns[index]

    def get_cell(self, name: str, row: int, text: str = "") -> Cell:
        return Cell(f"{self.header.source}, {self.describe_row(row)}", name, text)


class LazyBlock(NamedTuple):
    # May be called once, on any thread.
    read_table: Callable[[], Table]
    # The fraction of the source consumed at the end of this block, or 0 if unknown.
    progress: float


class Source(Protocol):
    """A file or a data frame. A source backed by a file on disk is picklable."""

    @property
    def header(self) -> Header: ...

    def iter_blocks(self) -> Iterator[LazyBlock]:
        """Yield at least one block, even if there are no rows."""

    def make_partitions(self, partition_bytes: int) -> Sequence[Source]:
        """Split the rows into sources of about `partition_bytes` bytes each."""
