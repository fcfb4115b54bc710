"""Normalize and classify cell text. Pure Python, so that exported code can apply the same rules."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property

from treecli.core.schema import Column
from treecli.messages import format_list, pluralize

DEFAULT_MISSING_TEXTS = ("", "?", "？")
# Spreadsheet error values, which are read as missing in a column of any type.
SPREADSHEET_ERRORS = (
    "#N/A",
    "#DIV/0!",
    "#REF!",
    "#VALUE!",
    "#NAME?",
    "#NUM!",
    "#NULL!",
    "#SPILL!",
    "#CALC!",
)
# How R, pandas and databases write a missing value in a text column.
STANDARD_NA_TOKENS = ("NA", "NaN", "nan", "NULL", "null", "<NA>")
# Read as missing in numeric and date columns. Matched case-insensitively.
NA_TEXTS = ("na", "n/a", "nan", "null", "<na>", "nat", *map(str.lower, SPREADSHEET_ERRORS))
PLAIN_NUMBER_PATTERN = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_FULL_WIDTH_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: 0x20}
_NUMBER_LIKE_PATTERN = re.compile(r"\s*[-+−]?[.,]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?\s*")
# float64 represents every integer below this exactly. Larger codes could collide by rounding.
MAX_EXACT_INTEGER = 2**53


def normalize_text(text: str) -> str:
    """Apply NFC, unify line endings, and strip whitespace, BOMs and zero-width spaces."""
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")
    return text.strip().strip("\ufeff\u200b").strip()


def normalize_width(text: str) -> str:
    """Convert East Asian full-width letters, digits and punctuation to ASCII."""
    return text if text.isascii() else text.translate(_FULL_WIDTH_TO_ASCII)


def fold_case(text: str) -> str:
    return normalize_width(text).casefold()


def parse_plain_number(text: str) -> float | None:
    return float(text) if re.fullmatch(PLAIN_NUMBER_PATTERN, text) else None


def _parse_category_number(text: str) -> float | None:
    """Return the numeric key by which "2.0" matches the category "2", or None."""
    number = parse_plain_number(text)
    return number if number is not None and abs(number) < MAX_EXACT_INTEGER else None


def is_missing_text(text: str) -> bool:
    return text in DEFAULT_MISSING_TEXTS or text.lower() in NA_TEXTS


def list_missing_texts(column: Column) -> tuple[str, ...]:
    """Return the missing texts of `column`. A spreadsheet error that is a category is not one."""
    includes_errors = column.kind == "category" and column.missing
    errors = [
        error for error in SPREADSHEET_ERRORS if includes_errors and error not in column.categories
    ]
    return tuple(dict.fromkeys((*column.missing, *errors)))


def describe_spreadsheet_errors(counts: Mapping[str, int]) -> list[str]:
    """Return a note on the spreadsheet error `counts` by column, or [] if all are 0."""
    if not (names := [name for name, count in counts.items() if count]):
        return []
    count_text = pluralize(
        sum(counts.values()), "cell is a spreadsheet error", "cells are spreadsheet errors"
    )
    return [f"In {format_list(names)}, {count_text} such as #DIV/0!, and read as missing."]


def is_number_like(text: str) -> bool:
    return bool(_NUMBER_LIKE_PATTERN.fullmatch(text))


class CategoryKeys:
    """Maps the equivalent forms of a category (case, width, numeric value) to its code."""

    def __init__(self, categories: Sequence[str]) -> None:
        self.categories = categories
        self.codes_by_text = {category: code for code, category in enumerate(categories)}

    @cached_property
    def codes_by_folded_text(self) -> dict[Hashable, int]:
        return self._index_by_unique_key(fold_case)

    @cached_property
    def codes_by_number(self) -> dict[Hashable, int]:
        """Codes by numeric value. True and false match 1 and 0, as databases store them."""
        boolean_values = {"false": 0.0, "true": 1.0}
        if all(category.lower() in boolean_values for category in self.categories):
            return self._index_by_unique_key(lambda category: boolean_values[category.lower()])
        return self._index_by_unique_key(_parse_category_number)

    def find_code(self, text: str) -> int | None:
        """Return the category code for normalized `text`, or None if it is unseen."""
        code = self.codes_by_text.get(text)
        if code is None:
            code = self.codes_by_folded_text.get(fold_case(text))
        if code is None and self.codes_by_number:
            code = self.codes_by_number.get(_parse_category_number(text))
        return code

    def _index_by_unique_key(self, get_key: Callable[[str], Hashable]) -> dict[Hashable, int]:
        """Map keys to category codes, omitting None and any key that several categories share."""
        codes_by_key: dict[Hashable, list[int]] = {}
        for code, category in enumerate(self.categories):
            codes_by_key.setdefault(get_key(category), []).append(code)
        return {
            key: codes[0]
            for key, codes in codes_by_key.items()
            if len(codes) == 1 and key is not None
        }
