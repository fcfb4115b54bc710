"""The cell parsing rules of `predict`, as plain data for the SQL, Python and HTML exports."""

import unicodedata
from collections.abc import Collection, Iterable
from functools import cache
from typing import Any

from treecli.core.schema import CLOCK_UNIT, Column
from treecli.data import numbers
from treecli.data.text import CategoryKeys, fold_case, list_missing_texts

# Every character that is trimmed from the ends of a cell.
WHITESPACE_CHARACTERS = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\ufeff\u200b"
# Uses only the regular expression syntax that Python, JavaScript and the databases share.
ISO_DATE_PATTERN = (
    "[0-9]{4}-[0-9]{2}-[0-9]{2}"
    "([T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
    " ?(Z|[-+][0-9]{2}(:?[0-9]{2})?)?)?"
)
# Exclusive upper bound of the code points that have a case mapping.
_CASED_CODE_POINT_LIMIT = 0x1F000


def build_parsing_rule(column: Column, visible_categories: Collection[str]) -> dict[str, Any]:
    """Return the parameters for parsing the cells of `column`, in JSON-serializable types.

    Categories that are not in `visible_categories` are omitted.
    """
    rule: dict[str, Any] = {"kind": column.kind, "missing": list(list_missing_texts(column))}
    if column.kind == "date":
        return rule | {"formats": get_date_formats(column)}
    if column.kind == "number":
        number_format = numbers.NumberFormat.from_column(column)
        return rule | {
            "pattern": number_format.pattern,
            "clock_pattern": numbers.CLOCK_PATTERN if column.unit == CLOCK_UNIT else None,
            "decimal": column.decimal,
            "unit": column.unit,
            "ignored_characters": f"{numbers.SPACES}{number_format.thousands_separators})",
            "missing_numbers": numbers.find_missing_numbers(column.missing),
            "odd_is_missing": column.odd_is_missing,
        }
    return rule | {
        "categories": [name for name in column.categories if name in visible_categories],
        "by_folded": list(map_folded_categories(column, visible_categories).items()),
        "by_number": list(map_numeric_categories(column, visible_categories).items()),
    }


def map_folded_categories(column: Column, visible_categories: Collection[str]) -> dict[str, str]:
    """Return a mapping from case-folded text to visible category."""
    return _map_keys_to_categories(
        CategoryKeys(column.categories).codes_by_folded_text, column, visible_categories
    )


def map_numeric_categories(column: Column, visible_categories: Collection[str]) -> dict[Any, str]:
    """Return a mapping from numeric value to visible category."""
    return _map_keys_to_categories(
        CategoryKeys(column.categories).codes_by_number, column, visible_categories
    )


def _map_keys_to_categories(
    codes: dict[Any, int], column: Column, visible_categories: Collection[str]
) -> dict[Any, str]:
    names = column.categories
    return {key: names[code] for key, code in codes.items() if names[code] in visible_categories}


def get_date_formats(column: Column) -> list[str]:
    """Return the strptime formats that are tried, in order, before ISO 8601."""
    formats = (column.date_format, *column.more_date_formats)
    return [date_format for date_format in formats if "%" in date_format]


def build_case_folding_table(folded_keys: Iterable[str]) -> dict[str, str]:
    """Map each character whose case folding occurs in `folded_keys` to that folding.

    This subset is enough to match the keys in a language that has no case folding.
    """
    text = "\n".join(folded_keys)
    text += unicodedata.normalize("NFD", text)
    characters = set(text)
    return {
        character: folded
        for character, folded in _build_full_folding_table().items()
        if folded[0] in characters and folded in text
    }


@cache
def _build_full_folding_table() -> dict[str, str]:
    characters = map(chr, range(_CASED_CODE_POINT_LIMIT))
    return {
        character: folded
        for character in characters
        if (folded := fold_case(character)) != character
    }
