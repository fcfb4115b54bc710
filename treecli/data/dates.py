"""Date formats and parsing. A date is stored as epoch milliseconds, in UTC if it has a zone."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treecli.core.arrays import FloatArray
from treecli.core.schema import DATE_RANGE, MILLISECONDS_PER_DAY
from treecli.data import strings
from treecli.data.strings import Array
from treecli.data.text import parse_plain_number
from treecli.errors import OptionError

ISO = "ISO8601"
_ISO_PATTERN = r"^\d{4}-\d\d?-\d\d?([T ]\d.*)?$"
_STRICT_ISO_PATTERN = r"\d{4}-\d\d?-\d\d?([T ][\d:.]+ ?(Z|[-+][\d:]+)?)?"
_MONTH_PATTERN = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR_PATTERN = r"[12]\d{3}"
_DAY_PATTERNS = (
    rf"{_YEAR_PATTERN}[-/.年]\d\d?[-/.月]\d\d?日?",
    rf"\d\d?[-/.]\d\d?[-/.]{_YEAR_PATTERN}",
    r"\d\d?/\d\d?/\d\d",
    # Leading zeros are required here, or version numbers would match.
    r"\d\d[-.][0-3]\d[-.]\d\d",
    rf"\d\d?[-/ ]?{_MONTH_PATTERN}[-/ ]?(?:{_YEAR_PATTERN}|\d\d)",
    rf"{_YEAR_PATTERN}[-/ ]{_MONTH_PATTERN}[-/ ]\d\d?",
    rf"{_MONTH_PATTERN}[-/ ]\d\d?,?[-/ ]{_YEAR_PATTERN}",
)
# Capture groups: weekday, day, time.
_DATETIME_PATTERN = (
    r"(?i)^((?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"({'|'.join(_DAY_PATTERNS)})([T:, ]+\d\d?:\d\d.*)?$"
)
DATE_LIKE_PATTERN = f"{_DATETIME_PATTERN}|^{_STRICT_ISO_PATTERN}$"
_MONTH_AND_WEEKDAY_NAMES = (
    "january february march april june july august september sept october november december "
    "monday tuesday wednesday thursday friday saturday sunday"
)
_EXAMPLE_DATETIME = datetime(2001, 11, 22, 13, 44, 55, tzinfo=UTC)


class DateRange(NamedTuple):
    """The range and resolution of the dates that one format parses, in milliseconds."""

    low: float
    high: float
    # The largest of one day, one second and one millisecond that divides every date.
    step: int

    @staticmethod
    def from_values(values: FloatArray) -> DateRange:
        milliseconds = values.astype(np.int64)
        step = next(
            step for step in (MILLISECONDS_PER_DAY, 1000, 1) if not (milliseconds % step).any()
        )
        return DateRange(float(values.min()), float(values.max()), step)

    def merge(self, other: DateRange) -> DateRange:
        low, high = min(self.low, other.low), max(self.high, other.high)
        return DateRange(low, high, min(self.step, other.step))


def to_milliseconds(dates: Array) -> FloatArray:
    """Return epoch milliseconds (UTC if zoned): NaN for null, inf outside the years 1 to 9999."""
    values = np.asarray(dates).astype("datetime64[ms]")
    milliseconds = np.where(np.isnat(values), np.nan, values.view(np.int64))
    return np.where(
        (milliseconds < DATE_RANGE[0]) | (milliseconds >= DATE_RANGE[1]), np.inf, milliseconds
    )


@lru_cache(4096)
def find_candidate_formats(text: str) -> tuple[str, ...]:
    """Return the formats that match the layout of a date-like `text`, ignoring digit values."""
    match = re.match(_DATETIME_PATTERN, text)
    if not match or re.fullmatch(_STRICT_ISO_PATTERN, text):
        return (ISO,)
    return tuple(_generate_formats(*match.groups("")))


def _generate_formats(weekday: str, day: str, time: str) -> Iterator[str]:
    """Yield a strptime format for each field order (dmy, mdy, ymd) that fits `day`."""
    weekday = re.sub("[A-Za-z]+", "%a", weekday)
    time = re.sub(r"(?<=[\d ])[-+]\d\d:?\d\d$", "%z", time.replace("%", "%%"))
    time, am_pm_count = re.subn(r"(?i)[ap]m\b", "%p", time)
    clock_format = "%I:%M" if am_pm_count else "%H:%M"
    time = re.sub(
        r"\d+:\d+(:\d+)?(\.\d+)?",
        lambda match: clock_format + (":%S" if match[1] else "") + (".%f" if match[2] else ""),
        time,
        count=1,
    )
    tokens = re.split(r"(\d+|[A-Za-z]+)", day)
    # The directive for each field, by digit count. A count of 0 means a month name.
    directives = {
        "d": {1: "%d", 2: "%d"},
        "m": {0: "%b", 1: "%m", 2: "%m"},
        "y": {2: "%y", 4: "%Y"},
    }
    lengths = [len(token) if token.isdigit() else 0 for token in tokens[1::2]]
    for order in ("dmy", "mdy", "ymd"):
        day_directives = [
            directives[field].get(length, "") for field, length in zip(order, lengths, strict=True)
        ]
        if all(day_directives):
            tokens[1::2] = day_directives
            yield weekday + "".join(tokens) + time


def get_numeric_example(date_format: str) -> str:
    """Return an example date if `date_format` yields plain numbers, as %Y%m%d does, else ""."""
    try:
        text = _EXAMPLE_DATETIME.strftime(date_format)
    except ValueError:
        return ""
    return "" if parse_plain_number(text) is None else text


def parse_dates(texts: Array, date_format: str) -> FloatArray:
    """Return epoch milliseconds, with NaN for each text that does not match `date_format`."""
    # Filter first, because pandas also accepts a bare year and "now".
    pattern = _ISO_PATTERN if date_format == ISO else r"\d"
    if example := get_numeric_example(date_format):
        # Without separators, a shorter number is ambiguous, so require the full length.
        pattern = rf"^[\d.]{{{len(example)}}}$"
    is_match, values = strings.match_pattern(texts, pattern), np.full(len(texts), np.nan)
    if is_match.any():
        values[is_match] = _parse_with_pandas(texts.filter(is_match), date_format)
    return values


def _parse_with_pandas(texts: Array, date_format: str) -> FloatArray:
    # Truncate to microseconds, or pandas uses nanoseconds, which overflow in the year 2262.
    if date_format == ISO or "%f" in date_format:
        texts = pc.replace_substring_regex(texts, r"(:\d\d[.,]\d{6})\d+", r"\1")
    # Abbreviate month and weekday names, so that one format parses May, June, Jun and Sept.
    date_format = date_format.replace("%B", "%b").replace("%A", "%a")
    if "%b" in date_format or "%a" in date_format:
        content = strings.get_bytes(texts).tobytes().lower()
        for name in (name for name in _MONTH_AND_WEEKDAY_NAMES.split() if name.encode() in content):
            texts = pc.replace_substring_regex(texts, f"(?i)({name[:3]}){name[3:]}", r"\1")
    try:
        timestamps = pd.to_datetime(
            texts.to_pandas(), format=date_format, errors="coerce", utc=True
        )
    except (ValueError, re.error) as error:
        raise OptionError(f"--date-format cannot be used: {error}") from None
    values = to_milliseconds(pa.array(timestamps))
    return np.where(np.isinf(values), np.nan, values)
