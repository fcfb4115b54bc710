"""Runtime functions of an exported Python module. They use only the standard library.

Their source is copied into the export, which defines the constants below for its model.
"""

import math
import re
import unicodedata
from datetime import UTC, datetime, timedelta
from typing import Any

_PARSING_RULES: dict[str, Any] = {}
_TREES: list[Any] = []
_TREE_WEIGHTS: list[float] = []
_CLASS_WEIGHTS: list[float] = []
_NA_WORDS: tuple[str, ...] = ()
_PLAIN_NUMBER = _ISO_DATE = _VOTE_TRANSFORM = ""
_OUTPUT_SIZE = _FRACTIONAL = _STOP = 0
_FRACTION_TIE_TOLERANCE = 0.0


def _normalize_cell(value: Any, rule: Any) -> str | None:
    """Return the cell as trimmed, NFC-normalized text, or None if it is missing."""
    text = str(value)
    if not isinstance(value, str) and text in ("None", "nan", "NaT", "<NA>"):
        return None
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")
    text = text.strip().strip("\ufeff\u200b").strip()
    if text in rule["missing"] or (rule["kind"] != "category" and text.lower() in _NA_WORDS):
        return None
    return text


def _normalize_width(text: str) -> str:
    """Replace full-width letters, digits, punctuation and spaces with their ASCII forms."""
    text = text.replace("\u3000", " ")
    return re.sub("[\uff01-\uff5e]", lambda match: chr(ord(match[0]) - 0xFEE0), text)


def _parse_number(value: Any, name: str) -> float | None:
    rule = _PARSING_RULES[name]
    if isinstance(value, float) and math.isfinite(value):
        return None if value in rule["missing_numbers"] else value
    text = _normalize_cell(value, rule)
    if text is None:
        return None
    text, number = _normalize_width(text), math.nan
    if rule["clock_pattern"] and (clock_match := re.fullmatch(rule["clock_pattern"], text)):
        days, hours, minutes, seconds = (float(group or 0) for group in clock_match.groups()[:4])
        if clock_match[5]:
            hours = hours % 12 + 12 * (clock_match[5] in "Pp")
        number = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    elif not isinstance(value, str):
        # Convert through text, so that a float32 1.6 becomes 1.6 and not 1.600000023841858.
        number = float(text if re.fullmatch(_PLAIN_NUMBER, text) else value)
    elif re.fullmatch(rule["pattern"], text):
        digits = "".join(
            character
            for character in text.replace(rule["unit"], "")
            if character not in rule["ignored_characters"]
        )
        number = float(re.sub("[(\u2212]", "-", digits.replace(rule["decimal"], ".")))
    if math.isfinite(number):
        return None if number in rule["missing_numbers"] else number
    if rule["odd_is_missing"]:
        return None
    raise ValueError(f"Cannot parse {value!r} as a number in column {name!r}")


def _parse_category(value: Any, name: str) -> str | None:
    """Return the category that the cell matches, or its text if the category is unseen."""
    rule = _PARSING_RULES[name]
    text = _normalize_cell(value, rule)
    if text is None or text in rule["categories"]:
        return text
    category: str | None = rule["by_folded"].get(_normalize_width(text).casefold())
    if category is None and re.fullmatch(_PLAIN_NUMBER, text):
        category = rule["by_number"].get(float(text))
    return text if category is None else category


def _parse_date(value: Any, name: str) -> int | None:
    rule = _PARSING_RULES[name]
    text = _normalize_cell(value, rule)
    if text is None:
        return None
    for date_format in rule["formats"] if isinstance(value, str) else []:
        try:
            return _to_milliseconds(datetime.strptime(text, date_format))
        except ValueError:
            continue
    if re.fullmatch(_ISO_DATE, text):
        return _to_milliseconds(re.sub(" (?=[-+Z])", "", text))
    raise ValueError(f"Cannot parse {value!r} as a date in column {name!r}")


def _to_milliseconds(date: datetime | str) -> int:
    """Return milliseconds since the Unix epoch. A date without a time zone is taken as UTC."""
    timestamp = datetime.fromisoformat(date) if isinstance(date, str) else date
    timestamp = timestamp.replace(tzinfo=timestamp.tzinfo or UTC)
    return (timestamp - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)


def _compute_pair(first: Any, operator: str, second: Any, unit: int = 1) -> float | None:
    """Return a ratio, sum or difference, or None if an operand is missing or the divisor is 0."""
    if first is None or second is None or (operator == "/" and second == 0):
        return None
    if operator == "/":
        return float(first / second)
    return float(first + second if operator == "+" else first - second) / unit


def _find_branch(tree: Any, node: int, values: list[Any]) -> Any:
    """Return the branch from the first test that can route the row, or the node's default.

    The result is a child's index among its siblings, `_STOP` or `_FRACTIONAL`.
    """
    tests = range(tree["first_test"][node], tree["first_test"][node + 1])
    if not tests:
        return _STOP
    for test in tests:
        value, rule = values[tree["feature"][test]], tree["rule"][test]
        if value is None:
            continue
        if not isinstance(rule, dict):
            return int(rule is not None and value > rule) ^ tree["flipped"][test]
        if value in rule:
            return rule[value]
    is_missing = values[tree["feature"][tests[0]]] is None
    return tree["missing_to" if is_missing else "unseen_to"][node]


def _find_terminal_nodes(tree: Any, values: list[Any]) -> list[tuple[int, float]]:
    """Return (node, fraction of the row) for each node where the row stops.

    A missing value can send the row down every branch, in proportion to their training rows.
    """
    terminals, stack = [], [(0, 1.0)]
    while stack:
        node, fraction = stack.pop()
        children = range(tree["first_child"][node], tree["first_child"][node + 1])
        branch = _find_branch(tree, node, values)
        if branch == _STOP:
            terminals.append((node, fraction))
        elif branch == _FRACTIONAL:
            stack += [
                (child, fraction * tree["branch_fraction"][child]) for child in reversed(children)
            ]
        else:
            stack.append((children[branch], fraction))
    return terminals


def _compute_votes(values: list[Any]) -> list[float]:
    """Return each class's fraction of the vote, or the single prediction of a regression."""
    totals = [0.0] * _OUTPUT_SIZE
    for tree, weight in zip(_TREES, _TREE_WEIGHTS, strict=True):
        for node, fraction in _find_terminal_nodes(tree, values):
            for index in range(_OUTPUT_SIZE):
                totals[index] += weight * fraction * tree["output"][node * _OUTPUT_SIZE + index]
    if _VOTE_TRANSFORM == "none":
        return [total / sum(_TREE_WEIGHTS) for total in totals]
    if _VOTE_TRANSFORM == "softmax":
        totals = [math.exp(total - max(totals)) for total in totals]
    totals = [total * weight for total, weight in zip(totals, _CLASS_WEIGHTS, strict=True)]
    return [total / sum(totals) for total in totals]


def _find_leaf_number(values: list[Any]) -> int | None:
    """Return the number of the leaf with the largest fraction, or None for an internal node."""
    terminals = _find_terminal_nodes(_TREES[0], values)
    min_fraction = max(fraction for _, fraction in terminals) * (1 - _FRACTION_TIE_TOLERANCE)
    node = next(node for node, fraction in terminals if fraction >= min_fraction)
    return _TREES[0]["leaf_number"][node] or None
