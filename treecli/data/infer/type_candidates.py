"""Detect the types that each cell could have. A column's type is inferred from their counts."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treecli.core.arrays import BoolArray, FloatArray, IntArray
from treecli.core.schema import CLOCK_UNIT
from treecli.data import dates, strings
from treecli.data.numbers import (
    CLOCK_PATTERN,
    SPACES,
    THOUSANDS_LIKE_PATTERN,
    NumberFormat,
    list_allowed_formats,
    normalize_digit_width,
)
from treecli.data.options import ReadOptions
from treecli.data.text import MAX_EXACT_INTEGER, NA_TEXTS

SYMBOL_UNITS = "$€£¥₹￥元%"
_CURRENCY_PATTERN = (
    f"[A-Z]{{0,3}}[{SYMBOL_UNITS}₩₽₺₫₪₱฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs[.]?|Rp|kr[.]?"
)
# Units that may directly follow digits. Any other suffix, as in 3rd or 12A, is not a unit.
_ATTACHED_UNIT_PATTERN = "[mkc]?m|[mk]?g|ml|cc|lbs?|ft|b?hp|[mk]ph|kWh?|[KMGT]B|[kMG]Hz|°[CF]?|円"
_LETTER_RANGES = "A-Za-zÀ-ÖØ-žµΩ°А-я一-鿿"
_WORD_UNIT_PATTERN = (
    f"(?:(?:sq|cu|fl|per|square)[.]? )?[{_LETTER_RANGES}][{_LETTER_RANGES}/.²³]{{0,11}}"
)
_NUMBER_PATTERN = f"[0-9.,][0-9.,'’_{SPACES}]*?(?:[eE][-+−]?[0-9]+)?"
# Capture groups: 1 currency prefix, 2 number, 3 currency or attached unit suffix, 4 word unit.
_AMOUNT_PATTERN = (
    f"[-+−(]?({_CURRENCY_PATTERN})?[{SPACES}]?[-+−(]?({_NUMBER_PATTERN})[)]?"
    f"(?:[{SPACES}]?({_CURRENCY_PATTERN}|{_ATTACHED_UNIT_PATTERN})"
    f"|[{SPACES}]({_WORD_UNIT_PATTERN}))?[)]?"
)
_MAX_CACHED_TEXTS, _MAX_UNITS = 4, 50
_TRAIT_PATTERNS = {
    "infinite": "(?i)^[-+−]?inf(inity)?$",
    "quoted": r"^'[-+]?[\d.]+'$",
    "hours or minutes": r"^(2[5-9]|[3-9]\d|\d{3,}):\d\d$",
    "seconds": r"^\d+:\d\d:\d\d(\.\d+)?$",
    # As in 94105-1234, B and 15A.
    "label": r"^([A-Z]|\d+[A-Z]?|[A-Z]\d+)([- /]([A-Z]|\d+))*$",
}


class TypeCandidates(NamedTuple):
    # The separators with which the cell parses as a number, and the cell's unit.
    number_formats: frozenset[NumberFormat] = frozenset()
    unit: str = ""
    is_parenthesized: bool = False
    date_formats: frozenset[str] = frozenset()
    # A key of `_TRAIT_PATTERNS`, or "code", "dot or thousands", "comma or thousands", "long",
    # "date-like", "na" or "".
    trait: str = ""

    def is_number_in(self, number_format: NumberFormat) -> bool:
        separators = NumberFormat(number_format.decimal, number_format.thousands)
        return separators in self.number_formats and self.unit in ("", number_format.unit)

    @property
    def is_date_like(self) -> bool:
        return bool(self.date_formats) or self.trait == "date-like"


NA = TypeCandidates(trait="na")


class DetectedTypes(NamedTuple):
    # The distinct candidates in order of first appearance, and each text's index into them.
    candidates: list[TypeCandidates]
    indices: IntArray
    # Each text's value in the simplest format that parses it. NaN if its unit is not a symbol.
    numbers: FloatArray
    # For each date format that was tried, each text's date, or NaN.
    dates: dict[str, FloatArray]


@lru_cache(4096)
def detect_number(text: str, options: ReadOptions) -> TypeCandidates:
    """Return the numeric type candidates of `text`, which hold for all texts of its shape."""
    allowed_formats = list_allowed_formats(options)
    if re.fullmatch(CLOCK_PATTERN, text):
        return TypeCandidates(frozenset(allowed_formats), CLOCK_UNIT)
    # AM and PM are not units: as numbers, 12 PM would sort after 1 PM.
    if not (amount_match := re.fullmatch(_AMOUNT_PATTERN, text)) or re.search(
        r"(?i) [ap]\.?m\.?$", text
    ):
        return TypeCandidates()
    unit, trait = amount_match[1] or amount_match[3] or amount_match[4] or "", ""
    # Substitute "$" for every unit, to avoid compiling one pattern per unit.
    text_with_placeholder = text.replace(unit, "$") if unit else text
    formats = [
        number_format
        for number_format in allowed_formats
        if re.fullmatch(NumberFormat(*number_format[:2], "$", True).pattern, text_with_placeholder)
    ]
    if re.fullmatch("0[0-9]+", text):
        trait = "code"
    elif re.fullmatch(THOUSANDS_LIKE_PATTERN, amount_match[2]):
        trait = "dot or thousands" if "." in amount_match[2] else "comma or thousands"
    return (
        TypeCandidates(frozenset(formats), unit, "(" in text, trait=trait)
        if formats
        else TypeCandidates()
    )


def detect_types(texts: strings.Array, options: ReadOptions) -> DetectedTypes:
    """Detect the types of distinct, normalized `texts`. The result may be cached: do not mutate."""
    if len(texts) > _MAX_CACHED_TEXTS:
        return _detect_types(texts, options)
    return _detect_cached_types(tuple(texts.to_pylist()), options)


@lru_cache(256)
def _detect_cached_types(texts: tuple[str, ...], options: ReadOptions) -> DetectedTypes:
    """Cache detection, as blocks repeat categories and Arrow recompiles patterns on every call."""
    return _detect_types(strings.make_array(texts), options)


def _detect_types(texts: strings.Array, options: ReadOptions) -> DetectedTypes:
    """Detect types with vectorized operations, running Python code on one text per shape."""
    texts, numbers = normalize_digit_width(texts), np.full(len(texts), np.nan)
    is_date_like = strings.match_pattern(texts, dates.DATE_LIKE_PATTERN)
    is_amount = strings.match_pattern(texts, f"^({_AMOUNT_PATTERN}|{CLOCK_PATTERN})$")
    is_examined = is_date_like | (is_amount & ~_has_rare_unit(texts, is_amount))
    shape_codes = np.zeros(len(texts), np.int64)
    shape_codes[is_examined] = _encode_shapes(texts.filter(is_examined)) + 1
    shape_codes = pd.factorize(2 * shape_codes + is_date_like)[0]
    first_indices = find_first_indices(shape_codes)
    examples = texts.take(first_indices).to_pylist()
    candidates_by_shape = [
        detect_number(text if is_examined[index] else "", options)
        for text, index in zip(examples, first_indices, strict=True)
    ]

    formats = [_get_simplest_format(candidates, options) for candidates in candidates_by_shape]
    for number_format in set(filter(None, formats)):
        has_format = np.array([other == number_format for other in formats])[shape_codes]
        numbers[has_format] = number_format.parse(texts.filter(has_format))
    # Try a format only on texts of its shape, so that no result depends on the other texts.
    date_formats_by_shape = [
        (*options.date_format, *(dates.find_candidate_formats(text) if is_date_like[index] else ()))
        for text, index in zip(examples, first_indices, strict=True)
    ]
    date_values = {}
    for date_format in {name for names in date_formats_by_shape for name in names}:
        is_tried = np.array([date_format in names for names in date_formats_by_shape])[shape_codes]
        date_values[date_format] = np.full(len(texts), np.nan)
        date_values[date_format][is_tried] = dates.parse_dates(texts.filter(is_tried), date_format)

    is_date = {name: ~np.isnan(values) for name, values in date_values.items()}
    is_non_numeric = np.isnan(numbers)
    traits = {name: np.zeros(len(texts), bool) for name in _TRAIT_PATTERNS}
    for name, pattern in _TRAIT_PATTERNS.items() if is_non_numeric.any() else ():
        traits[name][is_non_numeric] = strings.match_pattern(texts.filter(is_non_numeric), pattern)
    traits["infinite"] |= np.isinf(numbers)
    traits["label"] &= ~is_date_like
    traits["na"] = strings.is_in(pc.ascii_lower(texts), NA_TEXTS)
    if (is_large := np.abs(numbers) >= MAX_EXACT_INTEGER).any():
        traits["long"] = is_large & strings.match_pattern(texts, r"^[-+]?\d+$")
    if is_date_like.any():
        # Three short numbers that do not parse as a date are a code, not an invalid date.
        is_unparsed = is_date_like & ~np.any(list(is_date.values()), axis=0)
        traits["date-like"] = is_unparsed & strings.match_pattern(texts, r"\d{4}|[:A-Za-z]")
    indices = shape_codes
    for mask in filter(np.any, (*is_date.values(), *traits.values())):
        indices = pd.factorize(2 * indices + mask)[0]

    def combine_candidates(index: int) -> TypeCandidates:
        shape_candidates = candidates_by_shape[int(shape_codes[index])]
        trait = next((name for name, mask in traits.items() if mask[index]), shape_candidates.trait)
        if trait == "infinite":
            shape_candidates = TypeCandidates(frozenset(list_allowed_formats(options)))
        date_formats = frozenset(name for name, mask in is_date.items() if mask[index])
        return shape_candidates._replace(date_formats=date_formats, trait=trait)

    candidates = list(map(combine_candidates, find_first_indices(indices).tolist()))
    return DetectedTypes(candidates, indices, numbers, date_values)


def _has_rare_unit(texts: strings.Array, is_amount: BoolArray) -> BoolArray:
    """Return a mask of the texts whose unit is not among the `_MAX_UNITS` most frequent.

    In a column of addresses, each street name would otherwise be examined as a unit.
    """
    is_rare = np.zeros(len(texts), bool)
    if is_amount.sum() > _MAX_UNITS and strings.has_byte(texts, " "):
        units = pc.utf8_ltrim(texts.filter(is_amount), "0123456789.,+-").dictionary_encode()
        codes = np.asarray(units.indices)
        unit_mask = strings.match_pattern(units.dictionary, r"^\D+$")
        unit_mask[np.argsort(-np.bincount(codes) * unit_mask, kind="stable")[:_MAX_UNITS]] = False
        is_rare[is_amount] = unit_mask[codes]
    return is_rare


def find_first_indices(codes: IntArray) -> IntArray:
    """Return the first index of each code. Codes must be numbered in order of first appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _get_simplest_format(candidates: TypeCandidates, options: ReadOptions) -> NumberFormat | None:
    if candidates.unit not in SYMBOL_UNITS:
        return None
    formats = (
        number_format
        for number_format in list_allowed_formats(options)
        if number_format in candidates.number_formats
    )
    return next(
        (
            number_format._replace(unit=candidates.unit, parentheses=True)
            for number_format in formats
        ),
        None,
    )


def _encode_shapes(texts: strings.Array) -> IntArray:
    """Return a code for each text's shape: the text with each digit replaced by 1.

    A zero that starts a run of digits is kept, so that 007 and 107 have different shapes.
    """
    content, offsets = strings.get_bytes(texts), np.frombuffer(texts.buffers()[1], np.int32)
    is_digit = content - np.uint8(ord("0")) < 10
    follows_digit = np.concatenate([[False], is_digit])
    follows_digit[offsets[: len(texts)]] = False
    masked_bytes = np.where(
        is_digit & (follows_digit[:-1] | (content > ord("0"))), ord("1"), content
    )
    shapes = pa.StringArray.from_buffers(len(texts), texts.buffers()[1], pa.py_buffer(masked_bytes))
    return np.asarray(pc.dictionary_encode(shapes).indices)
