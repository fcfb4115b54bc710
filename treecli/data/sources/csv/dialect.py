"""Parse CSV bytes into a data frame with pandas, or into records with the csv module."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from treecli.core.kernels.row_boundaries import find_last_row_end
from treecli.data.sources.header_checks import Record

MAX_ROW_BYTES = 1 << 28
# pandas builds Arrow strings without Python objects, and they preserve each cell's exact text.
_TEXT_DTYPE = pd.ArrowDtype(pa.string())
_FLOAT_NA_VALUES = ["", "NA"]


def count_byte(content: bytes, character: str) -> int:
    """Count `character` in `content`, several times faster than bytes.count and without the GIL."""
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord(character)))


def count_lines(content: bytes) -> int:
    """Count line terminators: LF, CR or CRLF."""
    if b"\r" not in content:
        return count_byte(content, "\n")
    byte_values = np.frombuffer(content, np.uint8)
    is_cr, is_lf = byte_values == ord("\r"), byte_values == ord("\n")
    return int(np.count_nonzero(is_cr) + is_lf[0] + np.count_nonzero(is_lf[1:] > is_cr[:-1]))


@dataclass(frozen=True)
class CsvDialect:
    separator: str
    quote: str

    def read_frame(
        self, content: bytes, column_count: int, inferred_columns: Collection[int] = ()
    ) -> pd.DataFrame:
        """Parse `content` into text columns, with nulls for empty cells.

        Columns in `inferred_columns` get the dtype that pandas infers. pandas pads short rows.
        """
        is_single_column, column_indices = column_count == 1, range(column_count)
        try:
            return pd.read_csv(
                io.BytesIO(self._strip_padding(content)),
                sep=self.separator,
                quotechar=self.quote,
                skipinitialspace=self.separator == " ",
                header=None,
                # With one column, a blank line is a row.
                names=[0] if is_single_column else None,
                skip_blank_lines=not is_single_column,
                dtype={
                    index: _TEXT_DTYPE for index in column_indices if index not in inferred_columns
                },
                keep_default_na=False,
                na_values={
                    i: _FLOAT_NA_VALUES if i in inferred_columns else [""] for i in column_indices
                },
                low_memory=False,
            )
        except pd.errors.EmptyDataError:
            return pd.DataFrame(columns=column_indices, dtype=_TEXT_DTYPE)

    def read_records(
        self, content: bytes, first_line: int, keep_blank: bool = False
    ) -> Iterator[Record]:
        """Yield records with their line numbers. An unclosed quote ends the last record."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        lines = self._strip_padding(content).splitlines(keepends=True)
        reader = csv.reader(
            map(bytes.decode, [*lines, b"\n"]),
            delimiter=self.separator,
            quotechar=self.quote,
            skipinitialspace=self.separator == " ",
        )
        start = 0
        for cells in reader:
            if start < len(lines) and (
                keep_blank or len(cells) > 1 or lines[start].strip(b" \t\r\n")
            ):
                is_quoted = lines[start].lstrip().startswith(self.quote.encode())
                line_break_count = reader.line_num - start - 1
                has_open_quote = reader.line_num > len(lines)
                yield Record(
                    first_line + start, cells or [""], line_break_count, is_quoted, has_open_quote
                )
            start = reader.line_num

    def split_at_last_row(self, head: bytes, tail: bytes) -> tuple[bytes, bytes]:
        """Split `head + tail`, which starts a row, into complete rows and a remainder."""
        quote = ord(self.quote)
        if quote in head or quote in tail or b"\n" not in tail:
            head, tail = b"", head + tail
            end = find_last_row_end(tail, ord(self.separator), quote)
        else:
            end = tail.rfind(b"\n") + 1
        return head + memoryview(tail)[:end], tail[end:]

    def _strip_padding(self, content: bytes) -> bytes:
        """Remove spaces before an opening quote or, if spaces separate cells, at a line's end."""
        separator, quote = re.escape(self.separator), re.escape(self.quote)
        cell_start_pattern = f"(?<![^{separator}\r\n])"
        quoted_cell_pattern = f"({quote}(?:[^{quote}]++|{quote}{quote})*+{quote}?)"
        if self.separator == " ":
            return re.sub(
                rf"{cell_start_pattern}{quoted_cell_pattern}| +(?=[\r\n]|\Z)".encode(),
                rb"\1",
                content,
            )
        if ord(self.quote) not in content or f" {self.quote}".encode() not in content:
            return content
        return re.sub(f"{cell_start_pattern} *{quoted_cell_pattern}".encode(), rb"\1", content)
