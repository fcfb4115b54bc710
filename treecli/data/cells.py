"""The raw cells of one column in one block of rows, from any source, before type inference."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from treecli.core.arrays import BoolArray, FloatArray, IntArray
from treecli.core.schema import CLOCK_UNIT, SourceType
from treecli.data import dates, strings
from treecli.data.numbers import find_missing_numbers
from treecli.data.strings import Array
from treecli.data.text import DEFAULT_MISSING_TEXTS, NA_TEXTS, SPREADSHEET_ERRORS, normalize_text

# Results of `infer_dtype` for object columns that convert to a single Arrow type.
_UNIFORM_OBJECT_DTYPES = (
    "string",
    "integer",
    "floating",
    "mixed-integer-float",
    "boolean",
    "date",
    "datetime",
)
_SOURCE_TYPE_PREDICATES: dict[SourceType, Any] = {
    "integer": pa.types.is_integer,
    "float": pa.types.is_floating,
    "boolean": pa.types.is_boolean,
    "date": pa.types.is_date,
    "datetime": pa.types.is_timestamp,
}
# A failing cast is slow, so each cast is first tried on this many cells.
_PROBE_CELL_COUNT = 16


class DeclaredType(NamedTuple):
    """The column type that a data frame or a Parquet file declares."""

    source_type: SourceType = "text"
    is_categorical: bool = False
    # The levels of an ordered categorical, from low to high. Otherwise empty.
    levels: tuple[str, ...] = ()


class ParsedValues(NamedTuple):
    """Cells parsed without type inference: all numbers or all dates, with NaN for missing."""

    values: FloatArray
    is_date: bool = False
    unit: str = ""
    # None if the source is typed. For text, the decimal separator, or "" if no cell has one.
    decimal: str | None = None
    # True only if no value is missing.
    is_complete: bool = False


@dataclass(frozen=True)
class DistinctTexts:
    """Dictionary-encoded cells: distinct `texts` by first appearance, and a code for each row."""

    texts: Array
    codes: IntArray

    @staticmethod
    def from_texts(texts: Array) -> DistinctTexts:
        encoded = pc.dictionary_encode(texts)
        return DistinctTexts(encoded.dictionary, np.asarray(encoded.indices))

    def normalize_texts(self) -> DistinctTexts:
        """Apply `normalize_text` to each text, and merge the texts that become equal."""
        needs_normalizing = pc.match_substring_regex(self.texts, r"[^ -~]|^ | $")
        if not needs_normalizing.true_count:
            return self
        normalized = strings.make_array(
            map(normalize_text, self.texts.filter(needs_normalizing).to_pylist())
        )
        merged = DistinctTexts.from_texts(
            pc.replace_with_mask(self.texts, needs_normalizing, normalized)
        )
        return DistinctTexts(merged.texts, merged.codes[self.codes])

    @cached_property
    def counts(self) -> IntArray:
        """The row count of each distinct text."""
        return np.bincount(self.codes, minlength=len(self.texts))

    def find_first(self, is_selected: BoolArray) -> tuple[int, str]:
        """Return the first row whose text is selected by a mask over `texts`, and that text."""
        code = int(is_selected.argmax())
        return int((self.codes == code).argmax()), self.texts[code].as_py()


class Cells:
    """One column of a block, with lazily computed views as an Arrow array and as text."""

    # Set if pandas parsed a CSV column as floats: every cell is a plain number or missing.
    floats: FloatArray | None = None

    def __init__(self, original: pd.Series) -> None:
        self.original = original

    @cached_property
    def series(self) -> pd.Series:
        """The cells, with Arrow dictionary and extension types converted to pandas dtypes."""
        arrow_type = getattr(self.original.dtype, "pyarrow_dtype", None)
        if isinstance(arrow_type, pa.DictionaryType | pa.BaseExtensionType):
            return pa.array(self.original.array).to_pandas()
        return self.original

    @cached_property
    def array(self) -> Array:
        """The cells as an Arrow array, of strings if no other type can represent them all."""
        series, dtype = self.series, self.series.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            codes = series.array.codes
            return Cells(pd.Series(dtype.categories)).text.take(pa.array(codes, mask=codes < 0))
        if isinstance(dtype, pd.PeriodDtype):
            series = series.dt.to_timestamp()
        elif isinstance(dtype, pd.SparseDtype):
            series = series.sparse.to_dense()
        elif isinstance(dtype, np.dtype) and dtype.kind in "iuf":
            # Arrow has no float16 arithmetic, and supports only the native byte order.
            series = series.astype("f4" if dtype == "f2" else dtype.newbyteorder("="))
        is_uniform = (
            dtype != np.dtype(object) or pd.api.types.infer_dtype(series) in _UNIFORM_OBJECT_DTYPES
        )
        if is_uniform and not isinstance(dtype, pd.IntervalDtype):
            with suppress(pa.ArrowException, OverflowError, UnicodeError):
                array = pa.array(series.array, from_pandas=True)
                if isinstance(array, pa.ChunkedArray):
                    array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
                if not pa.types.is_nested(array.type):
                    return array
        pairs = zip(series, series.isna(), strict=True)
        return strings.make_array("" if is_missing else str(cell) for cell, is_missing in pairs)

    @cached_property
    def declared_type(self) -> DeclaredType:
        dtype = self.series.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            category_cells, categories = Cells(pd.Series(dtype.categories)), dtype.categories
            source_type = category_cells.declared_type.source_type
            if isinstance(categories, pd.IntervalIndex) and categories.left.dtype.kind in "if":
                source_type = "interval"
            levels = map(normalize_text, category_cells.text.to_pylist()) if dtype.ordered else ()
            return DeclaredType(source_type, True, tuple(levels))
        if dtype.kind in "iuf":
            return DeclaredType("float" if dtype.kind == "f" else "integer")
        source_type = next(
            (
                name
                for name, predicate in _SOURCE_TYPE_PREDICATES.items()
                if predicate(self.array.type)
            ),
            "text",
        )
        return DeclaredType(source_type, source_type == "boolean")

    @cached_property
    def text(self) -> Array:
        """The cells as strings, with "" for a missing cell."""
        return convert_to_text(self.array).fill_null("")

    @cached_property
    def distinct(self) -> DistinctTexts:
        """The cells as normalized, dictionary-encoded strings."""
        return DistinctTexts.from_texts(self.text).normalize_texts()

    def count_errors(self) -> int:
        """Return the number of cells that are spreadsheet errors, such as #DIV/0!."""
        is_text = self.floats is None and self.declared_type.source_type == "text"
        if not (is_text and strings.has_byte(self.text, "#")):
            return 0
        return int(strings.is_in(self.text, SPREADSHEET_ERRORS).sum())

    def strip_percent_format(self) -> Cells:
        """Return the cells without a workbook's percent format: 45% becomes 0.45."""
        return self

    def parse_values(self, missing_texts: Collection[str]) -> ParsedValues | None:
        """Return the cells as finite numbers or dates, or None if they need parsing as text.

        Cells that match `missing_texts` become NaN.
        """
        parsed = self._parse_typed() or self._parse_text(missing_texts)
        if parsed is None:
            return None
        with np.errstate(all="ignore"):
            # A finite sum rules out both infinities and NaNs in one pass, for most columns.
            is_finite = bool(np.isfinite(parsed.values.sum()))
        if not is_finite and np.isinf(parsed.values).any():
            return None
        if not parsed.is_date and (missing_numbers := find_missing_numbers(missing_texts)):
            values = np.where(np.isin(parsed.values, missing_numbers), np.nan, parsed.values)
            return parsed._replace(values=values)
        return parsed._replace(is_complete=is_finite)

    def _parse_typed(self) -> ParsedValues | None:
        """Return the values of a numeric or temporal column, or None for any other type."""
        if isinstance(self.series.dtype, np.dtype) and self.series.dtype.kind in "iuf":
            return ParsedValues(widen_floats(self.series.to_numpy()))
        array = self.array
        if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
            return ParsedValues(widen_floats(np.asarray(array)))
        if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
            return ParsedValues(dates.to_milliseconds(array), is_date=True)
        if pa.types.is_time(array.type):
            array = array.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
        if pa.types.is_duration(array.type):
            return ParsedValues(np.asarray(array) / np.timedelta64(1, "s"), unit=CLOCK_UNIT)
        return None

    def _parse_text(self, missing_texts: Collection[str]) -> ParsedValues | None:
        """Cast text to plain numbers or ISO dates, or return None if any cell is neither."""
        texts = convert_to_text(self.array)
        for cast in (_cast_numbers, _cast_dates):
            with suppress(pa.ArrowInvalid):
                cast(_nullify_missing(texts[:_PROBE_CELL_COUNT], missing_texts))
                return cast(_nullify_missing(texts, missing_texts))
        return None


def _nullify_missing(texts: Array, missing_texts: Collection[str]) -> Array:
    """Return trimmed `texts`, with nulls for `missing_texts` and for NA markers in any case."""
    content = strings.get_bytes(texts)
    if content.min(initial=255) <= ord(" "):
        texts = pc.ascii_trim_whitespace(texts)
    # Skip the lookup if no cell can match, as in most numeric columns.
    may_have_missing_texts = content.max(initial=0) > ord("9") or len(missing_texts) > len(
        DEFAULT_MISSING_TEXTS
    )
    if not may_have_missing_texts and pc.min(pc.binary_length(texts)).as_py() != 0:
        return texts
    is_missing = strings.is_in(texts, missing_texts) | strings.is_in(
        pc.ascii_lower(texts), NA_TEXTS
    )
    return pc.if_else(is_missing, None, texts) if is_missing.any() else texts


def _cast_numbers(texts: Array) -> ParsedValues | None:
    decimal = next((separator for separator in ".," if strings.has_byte(texts, separator)), "")
    if decimal == ",":
        texts = pc.replace_substring(texts, ",", ".")
    values = np.asarray(texts.cast(pa.float64()))
    # Arrow also parses texts such as "+nan", which are not numbers here.
    is_all_numeric = np.count_nonzero(np.isnan(values)) == texts.null_count
    return ParsedValues(values, decimal=decimal) if is_all_numeric else None


def _cast_dates(texts: Array) -> ParsedValues:
    """Parse ISO 8601 dates that have no time zone."""
    return ParsedValues(dates.to_milliseconds(texts.cast(pa.timestamp("ms"))), True, decimal="")


def widen_floats(numbers: NDArray[Any]) -> FloatArray:
    """Convert to float64. A float32 goes through its shortest decimal form, so 1.6 stays 1.6."""
    if numbers.dtype.kind != "f" or numbers.itemsize != 4:
        return np.asarray(numbers, np.float64)
    texts = pa.array(np.asarray(numbers, np.float32).ravel()).cast(pa.large_string())
    return np.asarray(texts.cast(pa.float64())).reshape(numbers.shape)


def convert_to_text(array: Array) -> Array:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_duration(array.type) or isinstance(array.type, pa.BaseExtensionType):
        # An Arrow cast would format the underlying integer of a duration or a period.
        return pa.array(array.to_pandas().astype("str"), pa.string())
    if array.type == pa.bool_():
        return pc.if_else(array, "True", "False")
    if pa.types.is_floating(array.type):
        # Adding 0 turns -0.0 into 0.0, so that both give the same label.
        array = pc.if_else(pc.is_nan(array), None, pc.add(array, pa.scalar(0, pa.float32())))
    return array if array.type == pa.string() else array.cast(pa.string())
