"""An in-memory table source: a data frame or a worksheet."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from treecli.data.table import Header, LazyBlock, Table


@dataclass(frozen=True)
class FrameSource:
    table: Table

    @staticmethod
    def from_data(data: Any) -> FrameSource:
        frame = convert_to_pandas(data)
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(f"Expected a pandas DataFrame or a path, not {type(data).__name__}.")
        header = Header("the data frame", list(map(str, frame.columns.tolist()))).validate_names()
        return FrameSource(Table(header, frame, lambda row: f"row {frame.index[row]}"))

    @property
    def header(self) -> Header:
        return self.table.header

    def iter_blocks(self) -> Iterator[LazyBlock]:
        yield LazyBlock(lambda: self.table, 1.0)

    def make_partitions(self, partition_bytes: int) -> list[FrameSource]:
        return [self]


def convert_to_pandas(data: Any) -> Any:
    """Convert a polars or Arrow table to a pandas frame, and return anything else unchanged."""
    is_table = hasattr(data, "columns") and hasattr(data, "__arrow_c_stream__")
    if not is_table or isinstance(data, pd.DataFrame):
        return data
    return pa.table(data).to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
