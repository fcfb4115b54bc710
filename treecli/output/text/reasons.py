"""The columns of `predict --reasons`: each reason as a feature with the row's value."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.model.reasons import ReasonFinder
from treecli.core.schema import CLOCK_UNIT, Column
from treecli.data import strings
from treecli.data.strings import Array
from treecli.data.table import Table

# A pair's value is shown to this many significant digits.
_PAIR_DIGITS = 6


def list_reason_names(reason_count: int) -> list[str]:
    return [f"{noun}_{rank + 1}" for rank in range(reason_count) for noun in ("reason", "effect")]


def build_reason_columns(finder: ReasonFinder, table: Table, values: FloatArray) -> list[Array]:
    """Return a column for each of `list_reason_names`, null where a row has fewer reasons."""
    features, effects = finder.find_reasons(values)
    order = np.argsort(
        features.ravel().astype(np.int64 if len(values) > 30_000 else np.int16), kind="stable"
    )
    bounds = np.cumsum(np.bincount(features.ravel() + 1, minlength=len(values) + 1))
    texts = [pa.nulls(bounds[0], pa.string())]
    for column, column_values, start, stop in zip(
        finder.model.features, values, bounds[:-1], bounds[1:], strict=True
    ):
        if start < stop:
            rows = order[start:stop] % table.row_count
            texts.append(_describe_values(column, table, column_values[rows], rows))
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    all_texts, columns = pa.concat_arrays(texts), []
    for rank, rank_positions in enumerate(positions.reshape(features.shape)):
        columns += [
            all_texts.take(rank_positions),
            pa.array(effects[rank], mask=features[rank] < 0),
        ]
    return columns


def _describe_values(column: Column, table: Table, values: FloatArray, rows: IntArray) -> Array:
    if column.kind != "number" or column.unit == CLOCK_UNIT:
        texts = pc.utf8_trim_whitespace(table.get_cells(column.name).text.take(rows))
    elif column.operands:
        texts = strings.make_array(f"{value:.{_PAIR_DIGITS}g}" for value in values.tolist())
    else:
        texts = pa.array(values)
    prefix, missing_text = strings.make_array([f"{column.name} = ", f"{column.name} is missing"])
    texts = pc.binary_join_element_wise(prefix, texts.cast(pa.string()), "")
    return pc.if_else(np.isnan(values), missing_text, texts)
