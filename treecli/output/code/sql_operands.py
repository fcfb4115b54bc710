"""How a query refers to the features: in typed columns, or in the `_cell` stage."""

import re
from collections.abc import Callable
from typing import NamedTuple

from treecli.core.schema import MILLISECONDS_PER_DAY, Column
from treecli.data.numbers import find_missing_numbers
from treecli.data.text import parse_plain_number
from treecli.output.code.sql_dialects import SqlDialect

_TEXT_CODE_PATTERN = re.compile(r"^0[0-9]|^[0-9]{16,}$")
_BOOLEAN_TEXTS = {"true": ("true", "1"), "false": ("false", "0")}


class SqlOperand(NamedTuple):
    """A feature's expression, which is NULL if it is missing."""

    value: str
    # For a category: the expression to compare, and each category's literals.
    text: str = ""
    format_category: Callable[[str], list[str]] | None = None


def make_pair_operand(pair: Column, first: str, second: str, dialect: SqlDialect) -> SqlOperand:
    """Return the operand of a pair, given its columns as doubles or timestamps."""
    if pair.is_day_count:
        duration = dialect.cast_value(
            dialect.duration_template.format(start=second, end=first), "double"
        )
        return SqlOperand(f"({duration} / {MILLISECONDS_PER_DAY})")
    second = f"NULLIF({second}, 0)" if pair.operator == "/" else second
    return SqlOperand(f"({first} {pair.operator} {second})")


def make_parsed_operand(column: Column, dialect: SqlDialect) -> SqlOperand:
    if column.operands:
        first, second = (make_parsed_operand(each, dialect).value for each in column.operands)
        return make_pair_operand(column, first, second, dialect)
    cell = f"_cell.{dialect.quote_identifier(column.name)}"
    return SqlOperand(cell, cell, lambda category: [dialect.quote_string(category)])


def make_plain_operand(column: Column, dialect: SqlDialect, lowercase: bool) -> SqlOperand:
    if column.operands:
        first, second = (
            make_plain_operand(each, dialect, lowercase).value for each in column.operands
        )
        if not column.is_day_count:
            # Integers would be divided as integers.
            first, second = (dialect.cast_value(cell, "double") for cell in (first, second))
        return make_pair_operand(column, first, second, dialect)
    cell = f"t.{quote_source_name(column.name, dialect, lowercase)}"
    if column.kind == "category":
        return _make_category_operand(column, cell, dialect)
    if column.kind == "date":
        return SqlOperand(dialect.cast_to_timestamp(cell))
    for sentinel in find_missing_numbers(column.missing):
        cell = f"NULLIF({cell}, {dialect.format_number(sentinel)})"
    return SqlOperand(cell)


def quote_source_name(name: str, dialect: SqlDialect, lowercase: bool) -> str:
    """Quote a table or column name. `lowercase` folds only ASCII, as PostgreSQL does."""
    return dialect.quote_identifier(name.encode().lower().decode() if lowercase else name)


def _make_category_operand(column: Column, cell: str, dialect: SqlDialect) -> SqlOperand:
    """Return an operand that suits each type in which a table may hold these categories."""
    categories, text = column.categories, dialect.cast_value(cell, "text")
    if column.is_boolean:
        return SqlOperand(
            cell,
            f"LOWER({text})",
            lambda category: list(map(dialect.quote_string, _BOOLEAN_TEXTS[category.lower()])),
        )
    numbers = set(map(parse_plain_number, categories))
    is_numeric = None not in numbers and len(numbers) == len(categories)
    # A table may hold the code 4 as 4.0. Only text can hold 007, or over 15 digits.
    if is_numeric and not any(_TEXT_CODE_PATTERN.search(category) for category in categories):
        number = dialect.cast_value(cell, "double")
        return SqlOperand(cell, number, lambda category: [dialect.format_number(float(category))])
    # `predict` ignores case too, unless that would confuse two categories.
    is_ambiguous = len({category.casefold() for category in categories}) < len(categories)
    if dialect.exact_text_template and (is_ambiguous or not _is_plain_text("".join(categories))):
        text = dialect.exact_text_template.format(cell)
    elif not is_numeric:
        text = cell
    return SqlOperand(cell, text, lambda category: [dialect.quote_string(category)])


def _is_plain_text(text: str) -> bool:
    return text.isascii() and text.isprintable()
