"""Write blocks of predictions as a workbook."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import IO, Any

import pyarrow as pa

from treecli.core.schema import Schema
from treecli.output.excel.sheets import open_workbook

_INTEGER_PATTERN = re.compile(r"0|-?[1-9][0-9]*")
_NUMBER_PATTERN = re.compile(rf"{_INTEGER_PATTERN.pattern}|-?(0|[1-9][0-9]*)[.][0-9]+")


def list_number_patterns(
    names: Sequence[str], schema: Schema, has_decimal_comma: bool
) -> list[re.Pattern[str] | None]:
    """Return the pattern of each copied column's numbers, or None for categories."""
    columns = (*schema.input_columns, schema.target)
    category_names = {column.name for column in columns if column.categories}
    # Where the decimal separator is a comma, 1.000 is a thousand.
    has_decimal_comma |= any(column.decimal == "," for column in columns)
    pattern = _INTEGER_PATTERN if has_decimal_comma else _NUMBER_PATTERN
    return [None if name in category_names else pattern for name in names]


def write_predictions(
    blocks: Iterable[pa.Table], file: IO[bytes], number_patterns: Sequence[re.Pattern[str] | None]
) -> None:
    """Write `blocks`. In the first columns, text that matches its pattern becomes a number."""
    with open_workbook(file) as writer:
        sheet, row_index = None, 1
        for block in blocks:
            sheet = sheet or writer.add_sheet("Predictions", block.column_names)
            for batch in block.to_batches(10_000):
                columns = [column.to_pylist() for column in batch.columns]
                for index, pattern in enumerate(number_patterns):
                    if pattern:
                        columns[index] = [_convert_text(cell, pattern) for cell in columns[index]]
                for row in zip(*columns, strict=True):
                    writer.write_row(sheet, row_index, row)
                    row_index += 1


def _convert_text(cell: Any, pattern: re.Pattern[str]) -> Any:
    """Return a text's number as a Decimal, which keeps its trailing zeros."""
    return Decimal(cell) if isinstance(cell, str) and pattern.fullmatch(cell) else cell
