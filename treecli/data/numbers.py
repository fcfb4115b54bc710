"""Formats of numbers, amounts and times of day. Exported code uses the same patterns."""

import re
from collections.abc import Collection
from functools import cache
from math import isfinite
from typing import NamedTuple

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from treecli.core.arrays import FloatArray
from treecli.core.schema import CLOCK_UNIT, Column
from treecli.data.options import ReadOptions
from treecli.data.text import normalize_width, parse_plain_number
lazy from treecli.data import strings

# These patterns use only the syntax common to Python, RE2 and JavaScript.
SPACES = " \u00a0\u202f"
# Capture groups: days, hours, minutes, seconds, and the A or P of AM/PM.
CLOCK_PATTERN = (
    "(?:(-?[0-9]+) days?,? [+]?)?([0-9]+):([0-9]{2})(?::([0-9]{2}(?:[.][0-9]+)?))?"
    "(?: ?([AaPp])[Mm])?"
)
THOUSANDS_LIKE_PATTERN = "[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}"


class NumberFormat(NamedTuple):
    decimal: str = "."
    thousands: str = ""
    # An optional prefix or suffix, or CLOCK_UNIT for times, which are parsed as seconds.
    unit: str = ""
    # Whether (5) means −5, as in accounting.
    parentheses: bool = False

    @staticmethod
    def from_column(column: Column) -> NumberFormat:
        return NumberFormat(column.decimal, column.thousands, column.unit, column.parentheses)

    @property
    def thousands_separators(self) -> str:
        """The characters accepted as the thousands separator."""
        return {" ": SPACES, "'": "'’"}.get(self.thousands, self.thousands)

    @property
    def pattern(self) -> str:
        """The regular expression for a whole numeric cell. It does not cover times."""
        sign = "[-+−]"
        decimal = f"[{self.decimal}]"
        separators = self.thousands_separators
        integer = "[0-9]+"
        if separators:
            # Indian notation also has groups of two digits.
            integer = (
                f"([0-9]+|[1-9][0-9]{{0,2}}([{separators}][0-9]{{2}})*([{separators}][0-9]{{3}})+)"
            )
        number = f"({integer}({decimal}[0-9]*)?|{decimal}[0-9]+)([eE]{sign}?[0-9]+)?"
        prefix = suffix = ""
        if self.unit not in ("", CLOCK_UNIT):
            unit = escape_literal(self.unit)
            prefix, suffix = f"({unit}[{SPACES}]?)?", f"([{SPACES}]?{unit})?"
        pattern = f"({sign}{prefix}|{prefix}{sign}?){number}{suffix}"
        if self.parentheses:
            pattern += f"|{prefix}[(]{prefix}{number}{suffix}[)]{suffix}"
        return pattern

    def parse(self, texts: strings.Array) -> FloatArray:
        """Return the value of each normalized text, or NaN if it does not match this format."""
        texts = normalize_digit_width(texts)
        is_number = strings.match_pattern(texts, f"^({self.pattern})$")
        values = _parse_times(texts) if self.unit == CLOCK_UNIT else np.full(len(texts), np.nan)
        texts = texts.filter(is_number)
        ignored_texts = filter(None, [self.unit, *self.thousands_separators, *SPACES, ")"])
        replacements = dict.fromkeys(ignored_texts, "") | {self.decimal: ".", "−": "-", "(": "-"}
        content = strings.get_bytes(texts).tobytes()
        for old, new in replacements.items():
            if old != new and old.encode() in content:
                texts = pc.replace_substring(texts, old, new)
        values[is_number] = texts.cast(pa.float64())
        return values


def escape_literal(text: str) -> str:
    """Escape each character as a character class, which works in both regexes and SQLite GLOB."""
    return "".join(f"[{character}]" for character in text)


@cache
def list_allowed_formats(options: ReadOptions) -> tuple[NumberFormat, ...]:
    """Return the separator combinations that `options` allow, simplest first."""
    thousands_separators = (
        ("", ",", ".", " ", "'") if options.thousands is None else (options.thousands,)
    )
    decimal_separators = options.decimal or ".,"
    return tuple(
        NumberFormat(decimal, thousands)
        for thousands in thousands_separators
        for decimal in decimal_separators
        if decimal != thousands
    )


def normalize_digit_width(texts: strings.Array) -> strings.Array:
    """Apply `normalize_width` to each text that contains a full-width digit."""
    if strings.get_bytes(texts).max(initial=0) < 0x80:
        return texts
    is_wide = pc.match_substring_regex(texts, "[０-９]")
    normalized = strings.make_array(map(normalize_width, texts.filter(is_wide).to_pylist()))
    return pc.replace_with_mask(texts, is_wide, normalized)


def _parse_times(texts: strings.Array) -> FloatArray:
    """Return the seconds of each text that matches CLOCK_PATTERN, and NaN for the others."""
    group_names = iter("dhmsp")
    named_pattern = re.sub(r"\((?!\?)", lambda _: f"(?P<{next(group_names)}>", CLOCK_PATTERN)
    *fields, am_pm = pc.extract_regex(texts, f"^{named_pattern}$").flatten()
    days, hours, minutes, seconds = (
        np.asarray(pc.utf8_lpad(field, 1, "0").cast(pa.float64())) for field in fields
    )
    hours_of_day = hours % 12 + 12 * strings.match_pattern(am_pm, "[Pp]")
    hours = np.where(strings.match_pattern(am_pm, "."), hours_of_day, hours)
    return np.asarray(((days * 24 + hours) * 60 + minutes) * 60 + seconds)


def is_dot_fraction(text: str, missing_texts: Collection[str]) -> bool:
    """Return whether `text` is a non-integer whose dot cannot be a thousands separator.

    One such cell determines the column's decimal separator, and rules out integer codes.
    """
    number = parse_plain_number(text := text.strip()) if "." in text else None
    if number is None or re.fullmatch(THOUSANDS_LIKE_PATTERN, text):
        return False
    return number % 1 > 0 and number not in find_missing_numbers(missing_texts)


def find_missing_numbers(missing_texts: Collection[str]) -> list[float]:
    """Return the finite numbers in `missing_texts`. They match by value: -999 equals -999.0."""
    numbers = map(parse_plain_number, missing_texts)
    return sorted({number for number in numbers if number is not None and isfinite(number)})
