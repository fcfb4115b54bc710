"""Per-column type statistics. Block profiles merge, in row order, into the column's profile."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treecli.core import limits
from treecli.core.arrays import BoolArray, FloatArray
from treecli.data import dates, strings
from treecli.data.cells import Cells, DeclaredType, DistinctTexts, ParsedValues
from treecli.data.dates import DateRange
from treecli.data.infer import sketch
from treecli.data.infer.sketch import HashArray
from treecli.data.infer.type_candidates import (
    NA,
    TypeCandidates,
    detect_number,
    detect_types,
    find_first_indices,
)
from treecli.data.numbers import (
    THOUSANDS_LIKE_PATTERN,
    find_missing_numbers,
    is_dot_fraction,
    list_allowed_formats,
)
from treecli.data.options import ReadOptions
from treecli.data.table import Cell, Table
from treecli.data.text import MAX_EXACT_INTEGER

# Thresholds on distinct values. At most SMALL_CARDINALITY suggests categories; a numeric target
# with LARGE_CARDINALITY or more is never inferred to be class labels.
SMALL_CARDINALITY, LARGE_CARDINALITY = 10, 101
# Enough leading values to show that a column is non-integer and has high cardinality.
_HEAD_SIZE = 2 * LARGE_CARDINALITY
# Margin over MAX_CATEGORIES, for texts that turn out to be missing tokens or equivalent variants.
_EXTRA_TEXT_COUNT = 1000


class TypeCount(NamedTuple):
    """The count, first cell and up to 3 example texts of cells with the same type candidates."""

    row_count: int
    first_cell: Cell
    examples: tuple[str, ...]

    def merge(self, other: TypeCount) -> TypeCount:
        examples = tuple(dict.fromkeys(self.examples + other.examples))[:3]
        return TypeCount(self.row_count + other.row_count, self.first_cell, examples)


@dataclass
class ColumnProfile:
    name: str
    declared_type: DeclaredType
    row_count: int
    error_count: int = 0
    # In order of first appearance. Missing cells are omitted, but NA tokens have the key `NA`.
    counts: dict[TypeCandidates, TypeCount] = field(default_factory=dict)
    # Sketches of the distinct numbers and dates, and of the other texts. For a non-integer column,
    # `value_sketch` may stop growing at LARGE_CARDINALITY.
    value_sketch: HashArray = field(default_factory=lambda: sketch.EMPTY_SKETCH)
    text_sketch: HashArray = field(default_factory=lambda: sketch.EMPTY_SKETCH)
    # Whether every number is an integer. The range is exact only if so.
    is_integer: bool = True
    min_value: float = math.inf
    max_value: float = -math.inf
    date_ranges: dict[str, DateRange] = field(default_factory=dict)
    # The distinct texts in order of first appearance, until they exceed MAX_CATEGORIES by
    # `_EXTRA_TEXT_COUNT`. None if any block did not keep its texts.
    texts: strings.Array | None = None
    # The decimal separators assumed for all numbers of a block, without checking each cell.
    assumed_decimal_separators: frozenset[str] = frozenset()

    @cached_property
    def non_missing_counts(self) -> dict[TypeCandidates, TypeCount]:
        """`counts` without the NA tokens, which are missing in a numeric or date column."""
        return {candidates: count for candidates, count in self.counts.items() if candidates != NA}

    @property
    def non_missing_count(self) -> int:
        return sum(count.row_count for count in self.non_missing_counts.values())

    @property
    def distinct_count(self) -> int:
        return sketch.estimate_cardinality(self.value_sketch) + sketch.estimate_cardinality(
            self.text_sketch
        )

    @property
    def has_inexact_counts(self) -> bool:
        """Whether any number conflicts with an assumed decimal separator, forcing a recount."""
        separator_sets = [
            {number_format.decimal for number_format in candidates.number_formats}
            for candidates in self.counts
        ]
        return any(
            separators and not self.assumed_decimal_separators <= separators
            for separators in separator_sets
        )

    def add_count(self, candidates: TypeCandidates, count: TypeCount) -> None:
        existing_count = self.counts.get(candidates)
        self.counts[candidates] = existing_count.merge(count) if existing_count else count

    def add_date_range(self, date_format: str, date_range: DateRange) -> None:
        self.date_ranges[date_format] = self.date_ranges.get(date_format, date_range).merge(
            date_range
        )

    def add_values(self, values: FloatArray, is_exact: bool) -> None:
        # Skip the full sort if the first values are already non-integer with high cardinality.
        sample = values if is_exact else values[:_HEAD_SIZE]
        distinct_values = sketch.sort_unique(sample[~np.isnan(sample)])
        is_integer = not np.count_nonzero(distinct_values != np.rint(distinct_values))
        if (
            not is_exact
            and len(values) > _HEAD_SIZE
            and (is_integer or len(distinct_values) < LARGE_CARDINALITY)
        ):
            self.add_values(values, is_exact=True)
        elif len(distinct_values):
            self.is_integer &= is_integer
            self.min_value = min(self.min_value, distinct_values[0])
            self.max_value = max(self.max_value, distinct_values[-1])
            self.value_sketch = sketch.merge_sketches(
                self.value_sketch, sketch.hash_numbers(distinct_values)
            )

    def merge(self, later: ColumnProfile) -> ColumnProfile:
        texts, is_integer = None, self.is_integer and later.is_integer
        if self.texts is not None and later.texts is not None:
            texts = self.texts
            if len(texts) <= limits.MAX_CATEGORIES + _EXTRA_TEXT_COUNT:
                texts = pc.unique(pa.concat_arrays([texts, later.texts]))
        is_sketch_saturated = (
            texts is None and not is_integer and len(self.value_sketch) >= LARGE_CARDINALITY
        )
        merged = ColumnProfile(
            self.name,
            _merge_declared_types(self, later),
            self.row_count + later.row_count,
            self.error_count + later.error_count,
            dict(self.counts),
            self.value_sketch
            if is_sketch_saturated
            else sketch.merge_sketches(self.value_sketch, later.value_sketch),
            sketch.merge_sketches(self.text_sketch, later.text_sketch),
            is_integer,
            min(self.min_value, later.min_value),
            max(self.max_value, later.max_value),
            dict(self.date_ranges),
            texts,
            self.assumed_decimal_separators | later.assumed_decimal_separators,
        )
        for candidates, count in later.counts.items():
            merged.add_count(candidates, count)
        for date_format, date_range in later.date_ranges.items():
            merged.add_date_range(date_format, date_range)
        return merged


def _merge_declared_types(first: ColumnProfile, later: ColumnProfile) -> DeclaredType:
    if not (first.counts and later.counts):
        return first.declared_type if first.counts else later.declared_type
    if first.declared_type == later.declared_type:
        return first.declared_type
    types = {first.declared_type.source_type, later.declared_type.source_type}
    is_categorical = first.declared_type.is_categorical or later.declared_type.is_categorical
    common_type = "float" if types == {"integer", "float"} else "text"
    return DeclaredType(types.pop() if len(types) == 1 else common_type, is_categorical)  # type: ignore[arg-type]


class ProfiledBlock(NamedTuple):
    """One column's profile for a block, with the parsed cells so that encoding can reuse them."""

    profile: ColumnProfile
    parsed: ParsedValues | None
    distinct: DistinctTexts | None
    # For each date format, the date of each distinct text.
    dates: dict[str, FloatArray]


def profile_column(
    table: Table, name: str, cells: Cells, options: ReadOptions, as_text: bool, may_be_labels: bool
) -> ProfiledBlock:
    """Profile one column of a block.

    `as_text` also keeps the texts of numbers, as a categorical column requires. `may_be_labels`
    keeps them if the cardinality is low enough for class labels.
    """
    profile = ColumnProfile(name, cells.declared_type, table.row_count, cells.count_errors())
    as_text = as_text or cells.declared_type.is_categorical
    parsed = cells.parse_values(options.missing_texts)
    # Values parsed from text lose leading zeros and separators, which `as_text` must preserve.
    if as_text and parsed and parsed.decimal is not None:
        parsed = None
    if not (parsed and _count_parsed_types(profile, table, cells, parsed, options)):
        profile.texts = cells.distinct.texts
        date_values = _count_text_types(profile, table, cells.distinct, options)
        return ProfiledBlock(profile, None, cells.distinct, date_values)
    profile.add_values(parsed.values, as_text)
    # Collect the texts now if they are likely to be needed, to avoid another pass.
    if as_text or (may_be_labels and len(profile.value_sketch) < LARGE_CARDINALITY):
        profile.texts = cells.distinct.texts
        return ProfiledBlock(profile, parsed, cells.distinct, {})
    return ProfiledBlock(profile, parsed, None, {})


def _count_parsed_types(
    profile: ColumnProfile, table: Table, cells: Cells, parsed: ParsedValues, options: ReadOptions
) -> bool:
    """Count the types of parsed values. Return False if their texts must be examined instead."""
    is_non_missing = (
        np.ones(len(parsed.values), bool) if parsed.is_complete else ~np.isnan(parsed.values)
    )
    is_text = parsed.decimal is not None
    if not is_non_missing.any():
        return not is_text
    if parsed.is_date:
        if is_text and options.date_format:
            return False
        groups = [(TypeCandidates(date_formats=frozenset([dates.ISO])), is_non_missing)]
        profile.add_date_range(dates.ISO, DateRange.from_values(parsed.values[is_non_missing]))
    elif (is_text or cells.declared_type.source_type == "integer") and (
        any(map(dates.get_numeric_example, options.date_format))
        or max(np.fmax.reduce(parsed.values), -np.fmin.reduce(parsed.values)) >= MAX_EXACT_INTEGER
    ):
        return False
    elif not is_text:
        groups = [
            (TypeCandidates(frozenset(list_allowed_formats(options)), parsed.unit), is_non_missing)
        ]
    elif not (groups := _group_numbers_by_type(profile, cells, parsed, is_non_missing, options)):
        return False
    for row, candidates, mask in sorted((int(mask.argmax()), key, mask) for key, mask in groups):
        has_text = is_text and cells.floats is None
        text = cells.text[row].as_py().strip() if has_text else f"{parsed.values[row]:.15g}"
        row_count = int(np.count_nonzero(mask))
        profile.add_count(
            candidates, TypeCount(row_count, table.get_cell(profile.name, row, text), (text,))
        )
    return True


def _group_numbers_by_type(
    profile: ColumnProfile,
    cells: Cells,
    parsed: ParsedValues,
    is_non_missing: BoolArray,
    options: ReadOptions,
) -> list[tuple[TypeCandidates, BoolArray]]:
    """Return (type candidates, row mask) pairs for plain numbers that were parsed from text.

    The list is empty if an integer has a leading zero, or if `options` disallow the decimal
    separator.
    """
    decimal = parsed.decimal or ""
    if decimal and not detect_number(f"0{decimal}5", options).number_formats:
        return []
    # One unambiguous fraction determines the decimal separator. For a comma, only the first cell is
    # tested, because a later ambiguity error quotes that cell.
    if cells.floats is not None or any(
        is_dot_fraction(text.replace(decimal, "."), options.na)
        for text in cells.text[: {".": SMALL_CARDINALITY, ",": 1, "": 0}[decimal]].to_pylist()
    ):
        profile.assumed_decimal_separators = frozenset(decimal)
        return [(detect_number(f"0{decimal}5", options), is_non_missing)]
    texts = pc.ascii_trim_whitespace(cells.text)
    if strings.match_pattern(texts.filter(pc.starts_with(texts, "0")), r"^0\d+$").any():
        return []
    masks = {"1": is_non_missing}
    if decimal:
        has_decimal = is_non_missing & strings.to_mask(pc.match_substring(texts, decimal))
        is_ambiguous = has_decimal & strings.match_pattern(texts, f"^{THOUSANDS_LIKE_PATTERN}$")
        masks = {
            "1": is_non_missing & ~has_decimal,
            f"1{decimal}111": is_ambiguous,
            f"0{decimal}5": has_decimal & ~is_ambiguous,
        }
    return [(detect_number(text, options), mask) for text, mask in masks.items() if mask.any()]


def _count_text_types(
    profile: ColumnProfile, table: Table, distinct: DistinctTexts, options: ReadOptions
) -> dict[str, FloatArray]:
    """Count the types of distinct texts, and return their dates by format."""
    texts, detection = distinct.texts, detect_types(distinct.texts, options)
    is_non_missing = ~strings.is_in(texts, options.missing_texts)
    is_non_missing &= ~np.isin(detection.numbers, find_missing_numbers(options.na))
    non_missing_indices = np.flatnonzero(is_non_missing)
    first_rows = find_first_indices(distinct.codes)
    indices_by_type = non_missing_indices[
        np.argsort(detection.indices[is_non_missing], kind="stable")
    ]
    groups = np.split(
        indices_by_type, np.flatnonzero(np.diff(detection.indices[indices_by_type])) + 1
    )
    for indices in sorted(filter(len, groups), key=lambda indices: indices[0]):
        examples = tuple(texts.take(indices[:3]).to_pylist())
        first_cell = table.get_cell(profile.name, int(first_rows[indices[0]]), examples[0])
        count = TypeCount(int(distinct.counts[indices].sum()), first_cell, examples)
        profile.add_count(detection.candidates[detection.indices[indices[0]]], count)

    for date_format, values in detection.dates.items():
        if (is_date := is_non_missing & ~np.isnan(values)).any():
            profile.add_date_range(date_format, DateRange.from_values(values[is_date]))
    candidate_list, candidate_indices = detection.candidates, detection.indices
    is_value = np.array(
        [
            bool(candidates.number_formats) or candidates.is_date_like
            for candidates in candidate_list
        ],
        bool,
    )[candidate_indices]
    is_long = np.array([candidates.trait == "long" for candidates in candidate_list], bool)[
        candidate_indices
    ]
    is_na = np.array([candidates == NA for candidates in candidate_list], bool)[candidate_indices]
    values = np.fmax(detection.numbers, detection.dates.get(dates.ISO, np.nan))
    has_value = is_non_missing & ~np.isnan(values) & ~is_long
    profile.add_values(values[has_value], is_exact=True)
    unparsed_value_texts = texts.filter(is_non_missing & is_value & ~has_value)
    profile.value_sketch = sketch.merge_sketches(
        profile.value_sketch, sketch.hash_texts(unparsed_value_texts)
    )
    non_value_texts = texts.filter(is_non_missing & ~is_value & ~is_na)
    profile.text_sketch = sketch.merge_sketches(
        profile.text_sketch, sketch.hash_texts(non_value_texts)
    )
    return detection.dates
