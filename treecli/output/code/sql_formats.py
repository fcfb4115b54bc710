"""SQL that converts numbers and dates from the training file's format to the standard one.

SQLite has no regular expressions or date parser, so this uses only `replace`, `substr` and
character classes, which every dialect has.
"""

import re
from collections.abc import Iterator
from itertools import product, takewhile

from treecli.core.schema import CLOCK_UNIT, Column
from treecli.data.numbers import NumberFormat, escape_literal
from treecli.output.code import cell_rules
from treecli.output.code.sql_dialects import indent_lines
from treecli.output.code.sql_text_dialects import TextDialect

_DIGIT = "[0-9]"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# By strptime directive: its character class, and its possible widths, the padded one first.
_DIRECTIVES: dict[str, tuple[str, tuple[int, ...]]] = {
    "%Y": (_DIGIT, (4,)),
    **dict.fromkeys(("%y", "%M", "%S"), (_DIGIT, (2,))),
    **dict.fromkeys(("%m", "%d", "%H", "%I"), (_DIGIT, (2, 1))),
    **dict.fromkeys(("%b", "%a"), ("[a-z]", (3, 4, 5, 6, 7, 8, 9))),
    "%p": ("[apm]", (2,)),
    # Extensions to strptime: a duration's days (%1), and its hours if three digits (%2).
    "%1": (_DIGIT, (1, 2, 3)),
    "%2": (_DIGIT, (3,)),
}
_SECONDS_PER_DIRECTIVE = {"%1": 86400, "%2": 3600, "%H": 3600, "%M": 60, "%S": 1}
_MAX_DATE_LAYOUTS = 200
_TIME_FORMATS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M%p", "%I:%M:%S %p")
_DURATION_FORMATS = ("%1 days %H:%M:%S", "%2:%M:%S")


def has_number_format(column: Column) -> bool:
    number_format = NumberFormat.from_column(column)
    return column.kind == "number" and column.unit != CLOCK_UNIT and number_format != NumberFormat()


def list_clock_cases(dialect: TextDialect, text: str) -> list[str]:
    """Return WHEN lines that convert a time to seconds. Fractional seconds are unreadable."""
    cases = []
    for time_format in (*_TIME_FORMATS, *_DURATION_FORMATS):
        for layout in _expand_widths(re.findall("%.|.", time_format)):
            conditions, fields = _match_layout(layout, dialect, f"lower({text})")
            terms = [
                f"CAST({fields[directive]} AS INTEGER) * {seconds}"
                for directive, seconds in _SECONDS_PER_DIRECTIVE.items()
                if directive in fields
            ]
            terms += [f"({_convert_to_24_hour(fields)}) * 3600"] if "%I" in fields else []
            cases += [
                f"WHEN {' AND '.join(conditions)}",
                f"  THEN {' + '.join(terms)}",
            ]
    return [
        *cases,
        f"WHEN {dialect.format_glob_match(text, '[0-9][:][0-9][0-9]')} "
        f"THEN {dialect.invalid_number}",
    ]


def strip_unit(column: Column, dialect: TextDialect, text: str) -> list[str]:
    """Return the text without its unit, or NULL if the unit lies between digits."""
    group_separators = NumberFormat.from_column(column).thousands_separators
    stripped = _replace_all(
        dialect,
        text,
        {"\u00a0": " ", "\u202f": " "} | ({"’": "'"} if "’" in group_separators else {}),
    )
    if column.parentheses:
        is_negative = dialect.format_glob_match(text, "[(]*[0-9]*[)]")
        negated = _replace_all(dialect, stripped, {"(": "-", ")": ""})
        stripped = f"CASE WHEN {is_negative} THEN {negated} ELSE {stripped} END"
    if not column.unit:
        return [stripped]
    unit = column.unit
    stripped = _replace_all(dialect, stripped, {f"{unit} ": unit, f" {unit}": unit, unit: ""})
    is_between_digits = dialect.format_glob_match(text, f"{_DIGIT}*{escape_literal(unit)}*{_DIGIT}")
    return [f"CASE WHEN NOT {is_between_digits}", f"  THEN {stripped} END"]


def convert_number(column: Column, dialect: TextDialect, text: str) -> tuple[list[str], str]:
    """Return the conditions for valid separators in `text`, and `text` as a plain number."""
    separator, patterns = column.thousands, []
    if separator:
        patterns = [
            *(f"[{separator}]{suffix}" for suffix in ("[^0-9]", f"{_DIGIT}[^0-9]", _DIGIT * 4)),
            f"[{separator}]{_DIGIT * 2}[^0-9{separator}]",
            *(
                f"{prefix}[{separator}]"
                for prefix in (_DIGIT * 4, "[-+#][0]*", f"[{column.decimal}]*")
            ),
        ]
    if "." not in (separator, column.decimal):
        patterns.append("[.]")
    padded = f"('#' || {text} || '#')"
    replacements = ({separator: ""} if separator else {}) | (
        {",": "."} if column.decimal == "," else {}
    )
    conditions = [f"NOT {dialect.format_glob_match(padded, pattern)}" for pattern in patterns]
    return conditions, _replace_all(dialect, text, replacements)


def get_readable_formats(column: Column) -> list[str]:
    """Return the date formats before the first unsupported one, since they are tried in order."""
    formats = cell_rules.get_date_formats(column) if column.kind == "date" else []
    return list(
        takewhile(
            lambda date_format: 0 < len(_list_layouts(date_format)) <= _MAX_DATE_LAYOUTS, formats
        )
    )


def reorder_date(column: Column, dialect: TextDialect, cell: str, text: str) -> list[str]:
    """Return the date's parts in ISO order, or NULL if it is in none of the column's formats."""
    cases = []
    for date_format in get_readable_formats(column):
        for layout in _list_layouts(date_format):
            conditions, fields = _match_layout(layout, dialect, f"lower({text})")
            iso_text = " || ".join(_list_iso_parts(fields))
            if date_format.startswith("%Y-"):
                # The text of a typed date would match too.
                conditions.append(dialect.format_is_text(cell))
            cases += [f"WHEN {' AND '.join(conditions)}", f"  THEN {iso_text}"]
    return ["CASE", *indent_lines(cases), "END"]


def replace_month_names(column: Column, dialect: TextDialect, text: str) -> str:
    has_month_names = any(
        re.search("%[bB]", date_format) for date_format in get_readable_formats(column)
    )
    month_numbers = {name: f"{number:02}" for number, name in enumerate(_MONTHS, 1)}
    return _replace_all(dialect, text, month_numbers if has_month_names else {})


def _list_layouts(date_format: str) -> list[list[tuple[str, int]]]:
    """Return every assignment of fixed widths to the format's tokens, or [] if unsupported."""
    tokens = re.findall("%.|.", date_format.replace("%B", "%b").replace("%A", "%a"))
    directives = {token for token in tokens if len(token) > 1}
    is_complete = all(
        directives & {f"%{letter}" for letter in letters} for letters in ("Yy", "mb", "d")
    )
    if not is_complete or directives - _DIRECTIVES.keys() or set(tokens) & set("]^\\*"):
        return []
    return _expand_widths(tokens)


def _expand_widths(tokens: list[str]) -> list[list[tuple[str, int]]]:
    widths = [_DIRECTIVES[token][1] if token in _DIRECTIVES else (1,) for token in tokens]
    if re.search("%[^abp]%[^abp]", "".join(tokens)):
        # Without separators, only the padded widths are unambiguous.
        widths = [candidates[:1] for candidates in widths]
    return [list(zip(tokens, combination, strict=True)) for combination in product(*widths)]


def _match_layout(
    layout: list[tuple[str, int]], dialect: TextDialect, text: str
) -> tuple[list[str], dict[str, str]]:
    """Return conditions that hold if `text` has the layout, and each directive's substring."""
    fields, pattern, start = {}, "", 1
    for token, width in layout:
        if token in _DIRECTIVES:
            padding = "'0' || " if width == 1 else ""
            fields[token] = f"{padding}substr({text}, {start}, {3 if token == '%b' else width})"
        pattern += (
            _DIRECTIVES[token][0] * width if token in _DIRECTIVES else escape_literal(token.lower())
        )
        start += width
    conditions = [f"length({text}) = {start - 1}", dialect.format_glob_match(text, pattern)]
    if "%m" in fields:
        conditions.append(f"{fields['%m']} <= '12'")
    return conditions, fields


def _convert_to_24_hour(fields: dict[str, str]) -> str:
    """Return an expression that converts the 12-hour field %I to an hour from 0 to 23."""
    offset = f"CASE {fields['%p']} WHEN 'pm' THEN 12 ELSE 0 END" if "%p" in fields else 0
    return f"CAST({fields['%I']} AS INTEGER) % 12 + {offset}"


def _list_iso_parts(fields: dict[str, str]) -> Iterator[str]:
    if year := fields.get("%y"):
        yield f"CASE WHEN {year} < '69' THEN '20' ELSE '19' END"
    yield from (year or fields["%Y"], "'-'", fields.get("%m") or fields["%b"], "'-'", fields["%d"])
    hour = fields.get("%H")
    if "%I" in fields:
        hour = f"substr(CAST(100 + {_convert_to_24_hour(fields)} AS TEXT), 2)"
    if hour:
        yield from ("' '", hour, "':'", fields.get("%M", "'00'"), "':'", fields.get("%S", "'00'"))


def _replace_all(dialect: TextDialect, text: str, replacements: dict[str, str]) -> str:
    for old, new in replacements.items():
        text = f"replace({text}, {dialect.quote_string(old)}, {dialect.quote_string(new)})"
    return text
