"""Format numbers, conditions and class counts for all human-readable output."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from math import floor, inf, log10
lazy from decimal import Decimal

from treecli.core.model.conditions import Condition, decode_category_bits, find_exclusive_bound
from treecli.core.schema import CLOCK_UNIT, MILLISECONDS_PER_DAY, Column, Schema
from treecli.messages import escape_control_characters, format_weight, pluralize

OR_MISSING = " or missing"
FORCED_MARK = " [forced]"
_NEEDS_QUOTES = re.compile("[,{}]")
# The number of significant decimal digits that a float64 always preserves.
_DOUBLE_DIGITS = 15
# Magnitudes outside this range use scientific notation.
_FIXED_POINT_RANGE = 1e-9, 1e15
# The tolerance for floating-point error in a fraction.
_FRACTION_TOLERANCE = 1e-12


def format_number(value: float) -> str:
    """Return the shortest text that round-trips to `value`."""
    return repr(value).removesuffix(".0")


def format_rounded(value: float, scale: float) -> str:
    """Round `value` at about the fourth significant digit of `scale`, however large `value` is."""
    if not value or not scale:
        return format_quantity(value, _DOUBLE_DIGITS)
    digits = 4 + floor(log10(abs(value))) - floor(log10(scale))
    return format_quantity(value, min(max(digits, 3), _DOUBLE_DIGITS))


def format_quantity(value: float, digits: int, keeps_zeros: bool = False) -> str:
    """Format with thousands separators, rounding the decimals to `digits` significant digits."""
    if not value:
        return "0"
    if not _FIXED_POINT_RANGE[0] <= abs(value) < _FIXED_POINT_RANGE[1]:
        return f"{value:.{digits}g}"
    text = f"{value:,.{max(digits - 1 - floor(log10(abs(value))), 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text and not keeps_zeros else text


def format_percent(fraction: float, decimals: int = 0) -> str:
    """Format `fraction` as a percentage, using < or > instead of rounding to 0% or 100%."""
    resolution = 0.01 / 10**decimals
    if 0 < fraction < resolution - _FRACTION_TOLERANCE:
        return f"<{resolution:.{decimals}%}"
    if 1 - resolution + _FRACTION_TOLERANCE < fraction < 1 - _FRACTION_TOLERANCE:
        return f">{1 - resolution:.{decimals}%}"
    return f"{fraction:.{decimals}%}"


def get_mean_noun(schema: Schema) -> str:
    return "rate" if schema.exposure else "mean"


def get_loss_noun(schema: Schema) -> str:
    """Return the name of a regression model's loss."""
    return "deviance" if schema.is_poisson else "squared error"


def get_size_header(schema: Schema) -> str:
    return "Exposure" if schema.exposure else "Weight" if schema.is_weighted else "Rows"


def format_events(events: float, exposure: float) -> str:
    return f"{pluralize(events, 'event')}, exposure {format_quantity(exposure, 4)}"


def _to_datetime(milliseconds: float) -> datetime:
    return datetime(1970, 1, 1) + timedelta(milliseconds=milliseconds)


def format_clock(seconds: float) -> str:
    """Return a time of day or a duration, such as 09:30 or 36:00:07.5."""
    minutes, remainder = divmod(Decimal(repr(abs(seconds))), 60)
    text = f"{'-' * (seconds < 0)}{minutes // 60:02f}:{minutes % 60:02f}"
    return f"{text}:{'0' * (remainder < 10)}{remainder.normalize():f}" if remainder else text


def format_threshold(column: Column, value: float) -> str:
    if column.unit == CLOCK_UNIT:
        return format_clock(value)
    if column.kind != "date":
        return format_number(value)
    if value % MILLISECONDS_PER_DAY == 0 and column.date_step == MILLISECONDS_PER_DAY:
        return _to_datetime(value).date().isoformat()
    return _to_datetime(value).isoformat(" ", "milliseconds" if value % 1000 else "seconds")


def format_category_set(column: Column, bits: int, max_categories: int | None = None) -> str:
    codes = decode_category_bits(bits)
    names = [escape_control_characters(column.categories[code]) for code in codes[:max_categories]]
    names = [f'"{name}"' if _NEEDS_QUOTES.search(name) else name for name in names]
    overflow = [f"… {len(codes) - len(names):,} more"] if len(names) < len(codes) else []
    return "{" + ", ".join(names + overflow) + "}"


def format_condition(
    column: Column,
    condition: Condition,
    before: Condition | None = None,
    max_categories: int | None = None,
) -> str:
    """Format `condition` as a standalone clause or, with `before`, as a branch label.

    `before` is the path's earlier condition on the same feature. A label omits the bounds that it
    already implies.
    """
    name = escape_control_characters(column.name)
    if column.categories:
        text = _format_categorical_condition(column, condition, before, max_categories)
    elif condition.low >= condition.high:
        text = ""
    else:
        text = _format_numeric_condition(column, condition, before)
    if not text:
        allows_unseen = column.categories and condition.category_bits < 0
        return f"{name} is {'missing' if condition.allows_missing or not allows_unseen else 'new'}"
    if condition.allows_missing and column.has_gaps:
        return text + OR_MISSING if before else f"({text}{OR_MISSING})"
    return text


def _format_numeric_condition(
    column: Column, condition: Condition, before: Condition | None
) -> str:
    name, before = escape_control_characters(column.name), before or Condition(condition.feature)
    low, high = condition.low, condition.high
    return format_interval(name, column, low, high, low > before.low, high < before.high)


def format_interval(
    name: str, column: Column, low: float, high: float, shows_low: bool, shows_high: bool
) -> str:
    """Format low < value <= high, with only the bounds that `shows_low` and `shows_high` select.

    An interval of a count column that contains exactly one count is formatted as an equality.
    """
    if not shows_low and not shows_high:
        return f"{name} is not missing"
    if column.is_count and 0 <= high < inf and floor(high) - floor(max(low, -1)) == 1:
        return f"{name} = {format_threshold(column, float(floor(high)))}"
    upper_text = ""
    if shows_high:
        bound = find_exclusive_bound(column, high)
        operator, high = ("≤", high) if bound is None else ("<", bound)
        upper_text = f" {operator} {format_threshold(column, high)}"
    if not shows_low:
        return name + upper_text
    bound = find_exclusive_bound(column, low)
    low_text = format_threshold(column, low if bound is None else bound)
    if not shows_high:
        return f"{name} {'>' if bound is None else '≥'} {low_text}"
    return f"{low_text} {'<' if bound is None else '≤'} {name}{upper_text}"


def _format_categorical_condition(
    column: Column, condition: Condition, before: Condition | None, max_categories: int | None
) -> str:
    """Format the allowed categories, or return "" if no known category is allowed."""
    name, all_bits = escape_control_characters(column.name), (1 << len(column.categories)) - 1
    allowed_bits = condition.category_bits & all_bits
    excluded_bits = (before.category_bits & all_bits if before else all_bits) & ~allowed_bits
    allowed_count = allowed_bits.bit_count()
    if (
        column.ordered
        and excluded_bits
        and allowed_count
        and allowed_count == allowed_bits.bit_length() - _find_lowest_bit(allowed_bits)
    ):
        return _format_ordinal_condition(column, allowed_bits, before)
    if allowed_count == 1:
        label = escape_control_characters(column.categories[allowed_bits.bit_length() - 1])
        return f"{name} {'=' if before else 'is'} {label}"
    if not allowed_count:
        return ""
    if not excluded_bits:
        return f"{name} is not missing"
    prefix = name if before else f"{name} is"
    if condition.category_bits < 0 and allowed_count > max(3, 2 * excluded_bits.bit_count()):
        label = escape_control_characters(column.categories[excluded_bits.bit_length() - 1])
        # "is not missing" would describe a non-missing value, not the category named "missing".
        if excluded_bits.bit_count() == 1 and label != "missing":
            return f"{name} {'≠' if before else 'is not'} {label}"
        return f"{prefix} not in {format_category_set(column, excluded_bits, max_categories)}"
    return f"{prefix} in {format_category_set(column, allowed_bits, max_categories)}"


def _format_ordinal_condition(column: Column, allowed_bits: int, before: Condition | None) -> str:
    """Format a contiguous range of ordinal levels like a numeric interval."""
    name, levels = escape_control_characters(column.name), column.categories
    all_bits = (1 << len(levels)) - 1
    reachable_bits = before.category_bits & all_bits if before else all_bits
    first, last = _find_lowest_bit(allowed_bits), allowed_bits.bit_length() - 1
    has_low = first > _find_lowest_bit(reachable_bits)
    has_high = last < reachable_bits.bit_length() - 1
    low_label = escape_control_characters(levels[first - 1])
    high_label = escape_control_characters(levels[last])
    if has_low and has_high and first == last:
        return f"{name} {'=' if before else 'is'} {high_label}"
    if has_low and has_high:
        return f"{low_label} < {name} ≤ {high_label}"
    return f"{name} > {low_label}" if has_low else f"{name} ≤ {high_label}"


def _find_lowest_bit(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def format_class_counts(
    class_names: Sequence[str], counts: list[float], max_classes: int = 4
) -> str:
    """Format class counts in descending order, such as '9 Yes, 5 No'."""
    return format_ordered_counts(class_names, counts, _argsort_nonzero_counts(counts), max_classes)


def format_ordered_counts(
    class_names: Sequence[str], counts: list[float], order: Sequence[int], max_classes: int
) -> str:
    """Format the counts of the `max_classes` most frequent classes, listed in `order`."""
    present_codes = _argsort_nonzero_counts(counts)
    shown_codes = set(present_codes[:max_classes])
    # A label that starts with a digit or a sign would be read as part of its count.
    separator = " × " if any(label[:1] in "0123456789<>+-" for label in class_names) else " "
    parts = [
        f"{format_weight(counts[code])}{separator}{escape_control_characters(class_names[code])}"
        for code in order
        if code in shown_codes
    ]
    if len(present_codes) > max_classes:
        parts.append("…")
    return ", ".join(parts)


def _argsort_nonzero_counts(counts: list[float]) -> list[int]:
    """Return the class codes with a nonzero count, in descending order of count."""
    return sorted(
        (code for code, count in enumerate(counts) if count), key=lambda code: -counts[code]
    )


def format_loss(value: float) -> str:
    """Format to six significant digits, without an exponent unless `value` is extreme."""
    return f"{value:.0f}" if 1e5 <= value < 1e15 else f"{value:.6g}"
