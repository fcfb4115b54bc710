"""Parse a block of CSV into a data frame, with decimal columns as floats and the rest as text."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from treecli.core.arrays import FloatArray
from treecli.data.cells import Cells, DeclaredType, ParsedValues
from treecli.data.sources.csv.layout import CsvLayout


class _FloatCells(Cells):
    """Cells that pandas parsed as floats. Their original text is parsed only on demand."""

    declared_type = DeclaredType()
    floats: FloatArray

    def __init__(self, series: pd.Series, read_text: Callable[[], pd.Series]) -> None:
        self.floats = series.to_numpy()
        self._read_text = read_text

    @cached_property
    def original(self) -> pd.Series:
        return self._read_text()

    def _parse_typed(self) -> ParsedValues:
        return ParsedValues(self.floats, decimal=".")


@dataclass
class BlockFrame:
    content: bytes
    layout: CsvLayout
    # Indices of the columns to parse as floats, shared by all blocks of a file. A column is removed
    # once its text is needed, so that later blocks are not parsed twice. Results are unaffected.
    float_columns: set[int]

    def read_frame(self) -> pd.DataFrame:
        inferred_columns = self.float_columns.copy()
        frame = self.layout.dialect.read_frame(
            self.content, self.layout.column_count, inferred_columns
        )
        for index, dtype in frame.dtypes.items():
            if index in inferred_columns and dtype != np.float64:
                frame[index] = self._read_text(index)
        return frame

    def make_cells(self, series: pd.Series) -> Cells:
        if series.dtype != np.float64:
            return Cells(series)
        return _FloatCells(series, partial(self._read_text, series.name))

    def _read_text(self, index: int) -> pd.Series:
        self.float_columns.discard(index)
        return self._text_frame[index]

    @cached_property
    def _text_frame(self) -> pd.DataFrame:
        return self.layout.dialect.read_frame(self.content, self.layout.column_count)
