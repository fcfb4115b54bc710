"""SQLite, PostgreSQL and DuckDB, whose queries can also parse cells of any type as text."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from fractions import Fraction
from math import ulp

from treecli.data.text import PLAIN_NUMBER_PATTERN
from treecli.output.code.cell_rules import ISO_DATE_PATTERN, WHITESPACE_CHARACTERS
from treecli.output.code.sql_dialects import SqlDialect, indent_lines
from treecli.output.code.sql_fields import SqlField, SqlStage, format_select_list, join_with_commas

_PLAIN_NUMBER_PATTERN = PLAIN_NUMBER_PATTERN.replace("\\.", "[.]")
_TIME_ZONE_PATTERN = "[T ].*[-+Z]"
# SQLite can misparse a decimal literal by 1 ULP if it is near the midpoint of two doubles. A
# literal whose error exceeds this many ULPs is written with more digits.
_MAX_LITERAL_ERROR_ULPS = 0.48


def _convert_glob_to_regex(pattern: str, at_end: bool) -> str:
    return pattern.replace("*", ".*") + ("$" if at_end else "")


class TextDialect(SqlDialect, ABC):
    double_type: str
    duration_template = "round(extract(epoch FROM {end} - {start}) * 1000)"
    infinities = ("'Infinity'", "'-Infinity'")
    has_booleans_and_times = True
    # An expression for all the characters that are trimmed.
    spaces: str
    # Sentinel literals for a cell that cannot be parsed.
    invalid_number, invalid_date = "'NaN'", "'infinity'"

    @abstractmethod
    def build_query(
        self, source: str, stages: list[SqlStage], outputs: list[SqlField]
    ) -> Iterator[str]:
        """Yield a query that selects every row of `source`, aliased as `t`, with `outputs` added.

        The outputs may reference the stages `_cell` and `_vote`.
        """

    @abstractmethod
    def format_is_exact_number(self, cell: str) -> str:
        """Return a condition that is true if the type of `cell` can be cast directly to double.

        Other types are parsed from their text, so that a REAL 5.1 is 5.1 and not 5.0999999.
        """

    @abstractmethod
    def format_is_text(self, cell: str) -> str: ...

    @abstractmethod
    def format_glob_match(self, text: str, pattern: str, at_end: bool = False) -> str:
        """Return a condition that `text` contains `pattern`, or ends with it if `at_end`.

        `pattern` is a GLOB pattern of character classes and asterisks.
        """

    @abstractmethod
    def format_is_plain_number(self, text: str) -> str: ...

    @abstractmethod
    def list_date_cases(self, cell: str, text: str) -> list[str]:
        """Return WHEN and ELSE lines that parse an ISO date as UTC, truncated to milliseconds."""

    def format_has_type(self, cell: str, types: list[str]) -> str:
        return f"lower(typeof({cell})) IN ({self.quote_strings(types)})"

    def cast_exact_number(self, cell: str) -> str:
        return f"NULLIF(CAST({cell} AS {self.double_type}), 'NaN')"

    def list_quantity_cases(self, cell: str, text: str) -> list[str]:
        """Return WHEN lines for numeric types whose text is not a number. Durations are seconds."""
        return []

    def cast_text_to_number(self, text: str, thresholds: Iterable[float] = ()) -> str:
        return f"CAST({text} AS {self.double_type})"

    def trim_text(self, text: str) -> str:
        return f"trim({text}, _letters.spaces)"

    def cast_date_to_text(self, cell: str) -> str:
        return f"CAST({cell} AS TEXT)"

    def format_timestamp(self, text: str) -> str:
        return f"TIMESTAMP '{text}'"

    def translate_characters(self, text: str) -> list[str]:
        """Return `text` with each character of `_letters.variant` mapped to `_letters.plain`."""
        return [f"translate({text}, _letters.variant, _letters.plain)"]


class SQLite(TextDialect):
    name, double_type, greatest = "sqlite", "REAL", "max"
    infinities, has_booleans_and_times = ("9e999", "-9e999"), False
    duration_template = "round(({end} - {start}) * 86400000)"
    spaces = f"char({', '.join(str(ord(space)) for space in WHITESPACE_CHARACTERS)})"

    def build_query(
        self, source: str, stages: list[SqlStage], outputs: list[SqlField]
    ) -> Iterator[str]:
        """Yield a query with one common table expression per stage.

        SQLite has no LATERAL, but a subquery inlines the stages where `t` is in scope. OFFSET stops
        SQLite from duplicating a field's expression at every reference.
        """
        yield "WITH"
        for stage in stages:
            yield f"-- {stage.comment}"
            yield f"{stage.name} AS (SELECT"
            yield from indent_lines(format_select_list(stage.fields))
            yield (
                f"FROM {', '.join(stage.dependencies)} LIMIT 1 OFFSET 0),"
                if stage.dependencies
                else "),"
            )
        yield "_scored AS (SELECT"
        stage_names = [stage.name for stage in stages if stage.name in ("_cell", "_vote")]
        yield from indent_lines(
            format_select_list(self._wrap_in_subquery(field, stage_names) for field in outputs)
        )
        yield f", t.* FROM {source} AS t)"
        yield "-- The table's columns come first. An added column replaces one of the same name."
        yield f"SELECT * FROM (SELECT * FROM {source} LIMIT 0) NATURAL RIGHT JOIN _scored;"

    @staticmethod
    def _wrap_in_subquery(field: SqlField, stage_names: list[str]) -> SqlField:
        if not stage_names:
            return field
        lines = [f"(SELECT {field.lines[0]}", *field.lines[1:]]
        lines[-1] += f" FROM {', '.join(stage_names)})"
        return SqlField(field.name, lines)

    def format_number(self, value: float) -> str:
        text = repr(value)
        if abs(Fraction(text) - Fraction(value)) > _MAX_LITERAL_ERROR_ULPS * ulp(value):
            text = f"{value:.18g}"
        return text if "e" in text or "." in text else f"{text}e0"

    def format_is_exact_number(self, cell: str) -> str:
        return f"typeof({cell}) IN ('real', 'integer')"

    def format_is_text(self, cell: str) -> str:
        return f"typeof({cell}) = 'text'"

    def format_glob_match(self, text: str, pattern: str, at_end: bool = False) -> str:
        return f"{text} GLOB {self.quote_string(f'*{pattern}' if at_end else f'*{pattern}*')}"

    def format_is_plain_number(self, text: str) -> str:
        # For this comparison, SQLite converts the text only if all of it is a number.
        return f"CAST({text} AS NUMERIC) = {text}"

    def cast_exact_number(self, cell: str) -> str:
        return f"CAST({cell} AS REAL)"

    def cast_text_to_number(self, text: str, thresholds: Iterable[float] = ()) -> str:
        """Return a cast to REAL that parses the text of each of `thresholds` exactly."""
        cases = [
            f"WHEN '{value!r}' THEN {self.format_number(value)}"
            for value in thresholds
            if self.format_number(value) != repr(value)
        ]
        cast = f"CAST({text} AS REAL)"
        return f"CASE {text} {' '.join(cases)} ELSE {cast} END" if cases else cast

    def format_double(self, value: float) -> str:
        return self.format_number(value)

    def cast_to_timestamp(self, value: str) -> str:
        return f"julianday({value})"

    def format_timestamp(self, text: str) -> str:
        return self.cast_to_timestamp(f"'{text}'")

    def list_date_cases(self, cell: str, text: str) -> list[str]:
        day = f"substr({text}, 1, 10)"
        return [
            f"WHEN date({day}, '+0 days') = {day} THEN (SELECT coalesce(julianday(",
            f"    substr({text}, 1, min(23, length({text}) - length(zone))) || CASE length(zone)",
            "    WHEN 3 THEN zone || ':00'",
            "    WHEN 5 THEN substr(zone, 1, 3) || ':' || substr(zone, 4)",
            f"    ELSE zone END), {self.invalid_date})",
            f"  FROM (SELECT ltrim(substr({text}, 11), 'T :.0123456789') AS zone))",
            f"ELSE {self.invalid_date}",
        ]

    def translate_characters(self, text: str) -> list[str]:
        """Emulate translate(), which SQLite lacks, by replacing one character at a time."""
        return [
            f"(WITH RECURSIVE step(n, done) AS (SELECT 1, {text} UNION ALL",
            "  SELECT n + 1, replace(done, substr(_letters.variant, n, 1), "
            "substr(_letters.plain, n, 1))",
            "  FROM step WHERE n <= length(_letters.variant)) "
            "SELECT done FROM step ORDER BY n DESC)",
        ]


class Postgres(TextDialect):
    name, double_type, ignores_case = "postgres", "float8", False
    # With the SQL_ASCII encoding, trim() would remove single bytes of multibyte characters.
    spaces = (
        "CASE getdatabaseencoding() WHEN 'UTF8' THEN "
        f"convert_from(decode('{WHITESPACE_CHARACTERS.encode().hex()}', 'hex'), 'UTF8') "
        "ELSE E' \\t\\n\\r' END"
    )

    def build_query(
        self, source: str, stages: list[SqlStage], outputs: list[SqlField]
    ) -> Iterator[str]:
        """Yield a query with one LATERAL subquery per stage.

        OFFSET stops the planner from duplicating a field's expression at every reference.
        """
        yield "SELECT t.*,"
        yield from indent_lines(format_select_list(outputs))
        lines = [f"FROM {source} AS t"]
        for stage in stages:
            lines += [f"-- {stage.comment}", "CROSS JOIN LATERAL (SELECT"]
            lines += indent_lines(format_select_list(stage.fields))
            if stage.dependencies:
                # The planner allows only 1,664 outer references, so select from a copy.
                lines.append(
                    f"FROM (SELECT {stage.dependencies[0]}.* OFFSET 0) AS {stage.dependencies[0]}"
                )
            lines.append(f"OFFSET 0) AS {stage.name}")
        lines[-1] += ";"
        yield from lines

    def quote_string(self, text: str) -> str:
        # E'…' treats backslashes the same under any standard_conforming_strings setting.
        quoted = super().quote_string(text)
        return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted

    def format_number(self, value: float) -> str:
        return repr(value)

    def format_double(self, value: float) -> str:
        return f"{value!r}::float8" if value > 0 else f"({value!r})::float8"

    def format_has_type(self, cell: str, types: list[str]) -> str:
        return f"pg_typeof({cell}) = ANY ('{{{','.join(types)}}}'::regtype[])"

    def format_is_exact_number(self, cell: str) -> str:
        return self.format_has_type(cell, ["float8", "int4", "int8"])

    def format_is_text(self, cell: str) -> str:
        non_text_types = ["float4", "numeric", "date", "timestamp", "timestamptz"]
        return f"NOT {self.format_has_type(cell, non_text_types)}"

    def format_glob_match(self, text: str, pattern: str, at_end: bool = False) -> str:
        return f"{text} ~ {self.quote_string(_convert_glob_to_regex(pattern, at_end))}"

    def cast_exact_number(self, cell: str) -> str:
        # Cast through text: a cast must be valid for the column's type even if it never runs.
        return super().cast_exact_number(f"CAST({cell} AS TEXT)")

    def list_quantity_cases(self, cell: str, text: str) -> list[str]:
        values = {
            "money": f"CAST(CAST({text} AS money) AS numeric)",
            "interval": f"extract(epoch FROM CAST({text} AS interval))",
        }
        return [
            f"WHEN {self.format_has_type(cell, [name])} THEN CAST({value} AS float8)"
            for name, value in values.items()
        ]

    def format_is_plain_number(self, text: str) -> str:
        return f"{text} ~ '^{_PLAIN_NUMBER_PATTERN}$'"

    def cast_date_to_text(self, cell: str) -> str:
        # to_json() formats dates as ISO 8601 regardless of DateStyle.
        return f"to_json({cell}) #>> '{{}}'"

    def list_date_cases(self, cell: str, text: str) -> list[str]:
        truncated = f"regexp_replace({text}, '([.][0-9]{{3}})[0-9]+', E'\\\\1')"
        return [
            f"WHEN {self.format_has_type(cell, ['timestamptz'])}",
            f"  THEN date_trunc('milliseconds', CAST({cell} AS timestamptz) AT TIME ZONE 'UTC')",
            f"WHEN {text} !~ '^{ISO_DATE_PATTERN}$' THEN {self.invalid_date}",
            f"WHEN {text} ~ '{_TIME_ZONE_PATTERN}' "
            f"THEN CAST({truncated} AS timestamptz) AT TIME ZONE 'UTC'",
            f"ELSE CAST({truncated} AS timestamp)",
        ]


class DuckDB(TextDialect):
    name, double_type = "duckdb", "DOUBLE"
    spaces = f"decode(from_hex('{WHITESPACE_CHARACTERS.encode().hex()}'))"

    def build_query(
        self, source: str, stages: list[SqlStage], outputs: list[SqlField]
    ) -> Iterator[str]:
        """Yield a query in which each stage adds one struct column to the row.

        LATERAL would be slow, and would reorder the rows.
        """
        yield "WITH"
        for stage in stages:
            yield f"-- {stage.comment}"
            yield f"{stage.name}_added AS (SELECT struct_pack("
            yield from indent_lines(
                join_with_commas(
                    [f"{name} := {lines[0]}", *lines[1:]] for name, lines in stage.fields
                )
            )
            yield f") AS {stage.name}, t.* FROM {source} AS t),"
            source = f"{stage.name}_added"
        # An added column replaces one of the same name.
        names = [name[1:-1].replace('""', '"') for name, _ in outputs]
        names += [stage.name for stage in stages]
        excluded_names = self.quote_strings(name.lower() for name in names)
        yield f"_scored AS (SELECT COLUMNS(lambda name: lower(name) NOT IN ({excluded_names})),"
        yield from indent_lines(format_select_list(outputs))
        yield f"FROM {source} AS t)"
        yield "SELECT * FROM _scored;"

    def format_is_exact_number(self, cell: str) -> str:
        return self.format_has_type(cell, ["double", "integer", "bigint"])

    def trim_text(self, text: str) -> str:
        # DuckDB's trim() with many characters is ten times slower than this check.
        has_ascii_ends = f"{text} SIMILAR TO '[!-~](.*[!-~])?'"
        return f"if({has_ascii_ends}, {text}, {super().trim_text(text)})"

    def format_is_text(self, cell: str) -> str:
        return f"(typeof({cell}) = 'VARCHAR' OR typeof({cell}) LIKE 'ENUM%')"

    def format_glob_match(self, text: str, pattern: str, at_end: bool = False) -> str:
        return (
            f"regexp_matches({text}, {self.quote_string(_convert_glob_to_regex(pattern, at_end))})"
        )

    def list_quantity_cases(self, cell: str, text: str) -> list[str]:
        return [
            f"WHEN {self.format_has_type(cell, ['interval'])} THEN epoch(CAST({text} AS INTERVAL))"
        ]

    def format_is_plain_number(self, text: str) -> str:
        return f"regexp_full_match({text}, '{_PLAIN_NUMBER_PATTERN}')"

    def list_date_cases(self, cell: str, text: str) -> list[str]:
        # DuckDB requires seconds before a time zone, and no space between them.
        with_seconds = f"regexp_replace({text}, '^(.{{16}})( ?[-+Z])', '\\1:00\\2')"
        normalized = f"regexp_replace({with_seconds}, ' ([-+Z])', '\\1')"

        def convert_to_utc(timestamp: str) -> str:
            microseconds = f"epoch_us(CAST({timestamp} AS TIMESTAMPTZ))"
            return f"date_trunc('millisecond', make_timestamp({microseconds}))"

        return [
            f"WHEN typeof({cell}) = 'TIMESTAMP WITH TIME ZONE' THEN {convert_to_utc(cell)}",
            f"WHEN NOT regexp_full_match({text}, '{ISO_DATE_PATTERN}') THEN {self.invalid_date}",
            f"WHEN regexp_matches({text}, '{_TIME_ZONE_PATTERN}') "
            f"THEN {convert_to_utc(normalized)}",
            f"ELSE date_trunc('millisecond', CAST({text} AS TIMESTAMP))",
        ]
