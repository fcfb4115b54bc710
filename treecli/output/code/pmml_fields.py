"""PMML's derived fields, for dates and pairs.

A date is ISO text that arithmetic converts to milliseconds, because some consumers, such as
PMML4S, read every value of PMML's own date types as missing.
"""

from functools import reduce

from treecli.core.schema import MILLISECONDS_PER_DAY, Column
from treecli.errors import ModelError
from treecli.messages import quote_text
from treecli.output.code.pmml_elements import (
    apply_function,
    format_constant,
    format_element,
    format_reference,
)
from treecli.output.column_names import choose_column_names

# The start, from 1, and the length of each part of "2024-06-01 09:30:00".
_DATE_PARTS = {
    "year": (1, 4),
    "month": (6, 2),
    "day": (9, 2),
    "hour": (12, 2),
    "minute": (15, 2),
    "second": (18, 2),
}
# The number of 1970-01-01, if 0000-03-01 is day 1.
_EPOCH_DAY = 719_469


def _format_operation(function: str, *operands: str | float) -> str:
    """Apply a binary function from left to right. A string operand is an expression."""
    expressions = (x if isinstance(x, str) else format_constant(float(x)) for x in operands)
    return reduce(lambda first, second: apply_function(function, first, second), expressions)


def _floor_divide(dividend: str, divisor: int) -> str:
    return apply_function("floor", _format_operation("/", dividend, divisor))


class DerivedFields:
    def __init__(self, existing_names: list[str]) -> None:
        self.elements: list[str] = []
        self._existing_names = list(existing_names)
        self._names_by_column: dict[str, str] = {}

    def get_field_name(self, column: Column) -> str:
        """Return the field that tests of `column` refer to, deriving it on first use."""
        if not column.operands and column.kind != "date":
            return column.name
        if column.name not in self._names_by_column:
            self._names_by_column[column.name] = (
                self._add_field(column.name, self._format_pair(column))
                if column.operands
                else self._add_field(f"{column.name} (ms)", self._format_milliseconds(column))
            )
        return self._names_by_column[column.name]

    def _add_field(self, preferred_name: str, expression: str) -> str:
        [name] = choose_column_names([preferred_name], self._existing_names)
        self._existing_names.append(name)
        self.elements.append(
            format_element(
                "DerivedField", expression, name=name, optype="continuous", dataType="double"
            )
        )
        return name

    def _format_pair(self, pair: Column) -> str:
        first, second = (format_reference(self.get_field_name(each)) for each in pair.operands)
        value = _format_operation(pair.operator, first, second)
        if pair.operator == "/":
            # Without a third argument, "if" gives a missing value.
            return apply_function("if", _format_operation("notEqual", second, 0), value)
        return _format_operation("/", value, MILLISECONDS_PER_DAY) if pair.is_day_count else value

    def _format_milliseconds(self, column: Column) -> str:
        if column.date_step == 1:
            raise ModelError(
                f"PMML counts whole seconds, and {quote_text(column.name)} has fractions of one."
            )
        cell, parts = format_reference(column.name), []
        # PMML4S evaluates both branches of "if", so even a missing value must fill every part.
        padded = apply_function("concat", cell, format_constant(" 00:00:00" * 3))
        for part_name, bounds in _DATE_PARTS.items():
            arguments = (format_element("Constant", str(n), dataType="integer") for n in bounds)
            text = apply_function("substring", padded, *arguments)
            text = apply_function("if", apply_function("isNotMissing", cell), text)
            parts.append(format_reference(self._add_field(f"{column.name} ({part_name})", text)))
        year, month, day, hour, minute, second = parts
        # Years start in March, so that a leap day is the last of its year.
        is_before_march = _floor_divide(_format_operation("-", 14, month), 12)
        year = _format_operation("-", year, is_before_march)
        month = _format_operation("+", month, _format_operation("*", is_before_march, 12), -3)
        leap_days = _format_operation("+", _floor_divide(year, 4), _floor_divide(year, 400))
        leap_days = _format_operation("-", leap_days, _floor_divide(year, 100))
        month_start = _floor_divide(
            _format_operation("+", _format_operation("*", month, 153), 2), 5
        )
        total = _format_operation(
            "+", _format_operation("*", year, 365), leap_days, month_start, day, -_EPOCH_DAY
        )
        for factor, part in ((24, hour), (60, minute), (60, second)):
            total = _format_operation("+", _format_operation("*", total, factor), part)
        return _format_operation("*", total, 1000)
