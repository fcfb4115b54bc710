"""The rules by which the page's form parses each feature."""

import re
import unicodedata
from typing import Any

from treecli.core.model.model import Model
from treecli.core.schema import MILLISECONDS_PER_DAY, Column
from treecli.messages import escape_control_characters
from treecli.output.code import cell_rules
from treecli.output.text.formatting import FORCED_MARK, OR_MISSING

# The strptime directives that the page can parse. Dates in other formats must be typed as ISO.
_DIRECTIVE_PATTERNS = {
    "%Y": "(?<year>[0-9]{4})",
    "%m": "(?<month>[0-9]{1,2})",
    "%d": "(?<day>[0-9]{1,2})",
    "%H": "(?<hour>[0-9]{1,2})",
    "%M": "(?<minute>[0-9]{1,2})",
    "%S": "(?<second>[0-9]{1,2})",
}


def add_displayed_categories(
    model: Model, edge_labels: list[str], visible_categories: dict[str, frozenset[str]]
) -> dict[str, frozenset[str]]:
    """Add the categories that the edge labels display anyway, and the levels of ordinals."""
    result = dict(visible_categories)
    labels = {label.removesuffix(FORCED_MARK).removesuffix(OR_MISSING) for label in edge_labels}
    for column in model.features:
        pattern = re.compile(
            re.escape(escape_control_characters(column.name)) + r" (?:= (.*)|in \{(.*)\})"
        )
        displayed: set[str] = set()
        for match in filter(None, map(pattern.fullmatch, labels if column.categories else ())):
            displayed.update([match[1]] if match[1] else match[2].split(", "))
        result[column.name] |= {
            category for category in column.categories if column.ordered or category in displayed
        }
    return result


def _hash_category(text: str) -> int:
    """Return the 32-bit FNV-1a hash of normalized `text`. page.cells.js has the same function."""
    text = re.sub(r"^(-?[0-9]+)\.0*$", r"\1", unicodedata.normalize("NFKC", text).lower())
    hash_value = 0x811C9DC5
    for byte in text.encode(errors="replace"):
        hash_value = (hash_value ^ byte) * 0x01000193 & 0xFFFFFFFF
    return hash_value


def build_pair_rule(pair: Column, column_names: list[str]) -> dict[str, Any]:
    return {
        "name": escape_control_characters(pair.name),
        "kind": "pair",
        "operator": pair.operator,
        "operands": [column_names.index(operand.name) for operand in pair.operands],
        "unit": MILLISECONDS_PER_DAY if pair.is_day_count else 1,
    }


def build_feature_rule(column: Column, visible_categories: frozenset[str]) -> dict[str, Any]:
    rule = cell_rules.build_parsing_rule(column, visible_categories) | {
        "name": escape_control_characters(column.name)
    }
    if column.kind == "category":
        rule["foldings"] = cell_rules.build_case_folding_table(
            cell_rules.map_folded_categories(column, visible_categories)
        )
        rule["choices"] = rule["categories"] if column.ordered else sorted(visible_categories)
        rule["hashes"] = sorted(map(_hash_category, set(column.categories) - visible_categories))
    elif column.kind == "date":
        rule["patterns"] = [_build_date_pattern(date_format) for date_format in rule.pop("formats")]
        rule["example"] = (
            "2024-12-31" if column.date_step == MILLISECONDS_PER_DAY else "2024-12-31 23:59"
        )
    else:
        rule["example"] = "09:30" if rule["clock_pattern"] else f"12{column.decimal}5"
    return rule


def _build_date_pattern(date_format: str) -> str | None:
    """Return a JavaScript regular expression for `date_format`, or None if it is unsupported."""
    tokens = re.findall("%.|.", date_format)
    directives = [token for token in tokens if len(token) > 1]
    if not {"%Y", "%m", "%d"} <= set(directives) <= set(_DIRECTIVE_PATTERNS):
        return None
    patterns = [_DIRECTIVE_PATTERNS.get(token) or re.escape(token) for token in tokens]
    if re.search("%.%.", date_format):
        # Without separators, only the zero-padded widths are unambiguous.
        return "".join(patterns).replace("{1,2}", "{2}")
    return "".join(patterns)
