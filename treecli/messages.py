"""Escape and format users' text and counts for messages."""

import re
from collections.abc import Mapping, Sequence
from typing import SupportsFloat

# Control codes, line separators, bidirectional controls, and characters that XML forbids.
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters escaped, so that a terminal cannot interpret them."""
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda match: ascii(match[0])[1:-1], text)


def escape_for_terminal(content: bytes, is_terminal: bool) -> bytes:
    if not is_terminal:
        return content
    return "\n".join(map(escape_control_characters, content.decode().split("\n"))).encode()


def quote_text(text: str) -> str:
    """Return `text` in single quotes, truncated to 50 characters."""
    return f"'{text}'" if len(text) <= 50 else f"'{text[:47]}...'"


def format_list(texts: Sequence[str], max_count: int = 6) -> str:
    """Return the first `max_count` of `texts`, quoted, followed by a count of the rest."""
    joined = ", ".join(quote_text(text) for text in texts[:max_count])
    return joined if len(texts) <= max_count else f"{joined} and {len(texts) - max_count:,} more"


def pluralize(count: SupportsFloat, noun: str, plural_noun: str = "") -> str:
    """Return `count` followed by its noun: '1 leaf', '1,200 rows', '2.5 rows'."""
    formatted_count = format_weight(count)
    return f"{formatted_count} {noun if formatted_count == '1' else plural_noun or noun + 's'}"


def format_count(count: SupportsFloat, is_weighted: bool, noun: str = "row") -> str:
    """Return "12 rows" or "12 errors" or, for weights, "weight 12" or "error weight 12"."""
    if not is_weighted:
        return pluralize(count, noun)
    return f"{'' if noun == 'row' else f'{noun} '}weight {format_weight(count)}"


def format_weight(count: SupportsFloat) -> str:
    """Format a row count, which weights and fractional routing can make a non-integer."""
    return f"{float(count):,.2f}".rstrip("0").rstrip(".")


def format_excluded_columns(reasons: Mapping[str, str], max_count: int = 12) -> str:
    """Return "name (reason)" for the first `max_count` columns, and a count of the rest."""
    entries = [f"{name} ({reason})" for name, reason in reasons.items()]
    joined = ", ".join(entries[:max_count])
    return (
        joined if len(entries) <= max_count else f"{joined} and {len(entries) - max_count:,} more"
    )
