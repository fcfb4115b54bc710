"""Reject rows that are not data: a totals row or a repeated header."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from treecli.data import strings
from treecli.data.cells import DistinctTexts
from treecli.data.table import Cell, Table
from treecli.data.text import normalize_text
from treecli.errors import DataError

_TOTAL_PATTERN = r"(?i)^\s*((grand )?totals?:?|合计|总计|合計|總計)\s*$"


class TotalRowDetector(NamedTuple):
    """Detects a totals row: a label such as "Total" only in the first column's last filled cell."""

    match_count: int = 0
    has_non_empty_cell: bool = False
    # The column's last non-empty cell, if it matches `_TOTAL_PATTERN`.
    last_match: Cell | None = None

    @staticmethod
    def from_table(table: Table, name: str) -> TotalRowDetector:
        cells = table.get_cells(name, is_passthrough=True)
        if cells.floats is not None:
            return TotalRowDetector(0, not np.isnan(cells.floats).all())
        texts = cells.text
        non_empty_indices = np.flatnonzero(pc.binary_length(texts))
        if not len(non_empty_indices) or strings.get_bytes(texts).max() <= ord("9"):
            return TotalRowDetector(0, len(non_empty_indices) > 0)
        is_total, row = strings.match_pattern(texts, _TOTAL_PATTERN), int(non_empty_indices[-1])
        last_match = (
            table.get_cell(name, row, texts[row].as_py().strip()) if is_total[row] else None
        )
        return TotalRowDetector(int(is_total.sum()), True, last_match)

    def merge(self, later: TotalRowDetector) -> TotalRowDetector:
        return (later if later.has_non_empty_cell else self)._replace(
            match_count=self.match_count + later.match_count
        )

    def check_last_row(self) -> None:
        if self.last_match and self.match_count == 1:
            raise self.last_match.make_value_error(
                "which looks like a row of totals. Delete it, or use --categorical."
            )


def reject_repeated_header(table: Table, target: str, target_texts: DistinctTexts | None) -> None:
    """Raise DataError if a row repeats the header, as in concatenated files.

    `target_texts` holds the target column's distinct texts, or None if they were not collected.
    """
    header = table.header
    if target_texts is None or not any(header.raw_names):
        return
    is_target_name = strings.is_in(target_texts.texts, [target])
    if is_target_name.any():
        row = target_texts.find_first(is_target_name)[0]
        name_pairs = zip(header.names, header.raw_names, strict=True)
        if all(
            normalize_text(table.get_cells(name).text[row].as_py()) == normalize_text(raw_name)
            or name in header.partition_names
            for name, raw_name in name_pairs
        ):
            location = table.get_cell(target, row).location
            raise DataError(f"{location}: the header is repeated. Delete it.")
