"""The SQL syntax of a plain query, rendered by sqlglot, and how the warehouses depart from it."""

import re
from collections.abc import Iterable
from math import inf

from sqlglot import Dialect, exp

from treecli.errors import ModelError
from treecli.messages import quote_text

# A decimal literal of up to this many characters is converted to the nearest double everywhere.
_MAX_DECIMAL_LENGTH = 15


def indent_lines(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def embed_sql(text: str) -> exp.Var:
    """Return rendered SQL as an operand of a sqlglot expression."""
    return exp.Var(this=text)


class SqlDialect:
    name: str
    greatest, ignores_case = "GREATEST", True
    timestamp_type = "TIMESTAMP"
    # An expression for the milliseconds from one timestamp to another.
    duration_template: str
    # For a database whose default collation ignores case and accents: text that compares exactly.
    exact_text_template = ""
    # Comment lines for the top of a query.
    advice: tuple[str, ...] = ()
    max_case_depth = max_query_length = inf

    def __init__(self, sqlglot_name: str = "") -> None:
        self._generator = Dialect.get_or_raise(sqlglot_name or self.name).generator()

    def render_expression(self, expression: exp.Expr) -> str:
        return self._generator.sql(expression)

    def quote_identifier(self, name: str) -> str:
        return self.render_expression(exp.to_identifier(_check_text(name), quoted=True))

    def quote_string(self, text: str) -> str:
        return self.render_expression(exp.Literal.string(_check_text(text)))

    def quote_strings(self, texts: Iterable[str]) -> str:
        return ", ".join(map(self.quote_string, texts))

    def cast_value(self, value: str, type_name: str) -> str:
        """Cast to the dialect's equivalent of sqlglot's type `type_name`."""
        return self.render_expression(exp.cast(embed_sql(value), type_name))

    def cast_to_timestamp(self, value: str) -> str:
        return f"CAST({value} AS {self.timestamp_type})"

    def format_timestamp(self, text: str) -> str:
        return self.cast_to_timestamp(self.quote_string(text))

    def format_number(self, value: float) -> str:
        """Return a literal that the database compares as exactly this double."""
        text = repr(value).removesuffix(".0")
        return text if len(text) <= _MAX_DECIMAL_LENGTH else self.format_double(value)

    def format_double(self, value: float) -> str:
        """Like `format_number`, but the literal has type double in any context."""
        text = repr(value)
        return text if "e" in text else f"{text}e0"


def _check_text(text: str) -> str:
    if "\0" in text:
        raise ModelError(f"SQL cannot hold the NUL character in {quote_text(text)}.")
    return text


class MySql(SqlDialect):
    name, timestamp_type = "mysql", "DATETIME(6)"
    duration_template = "FLOOR(TIMESTAMPDIFF(MICROSECOND, {start}, {end}) / 1000)"
    exact_text_template = "CONVERT({} USING utf8mb4) COLLATE utf8mb4_bin"


class BigQuery(SqlDialect):
    name, timestamp_type, max_query_length = "bigquery", "DATETIME", 1_024_000
    duration_template = "DATETIME_DIFF({end}, {start}, MILLISECOND)"


class Snowflake(SqlDialect):
    name, timestamp_type = "snowflake", "TIMESTAMP_NTZ"
    duration_template = "DATEDIFF(MILLISECOND, {start}, {end})"
    advice = (
        "If the table was created without quotes around its names, first run",
        "ALTER SESSION SET QUOTED_IDENTIFIERS_IGNORE_CASE = TRUE",
    )


class SqlServer(SqlDialect):
    name, timestamp_type, max_case_depth = "sqlserver", "DATETIME2", 10
    duration_template = "DATEDIFF_BIG(MILLISECOND, {start}, {end})"
    exact_text_template = "CAST({} AS NVARCHAR(MAX)) COLLATE Latin1_General_100_BIN2"

    def __init__(self) -> None:
        super().__init__("tsql")

    def quote_identifier(self, name: str) -> str:
        _refuse_substitution(name, r"\$\(|[\r\n]", "sqlcmd")
        return super().quote_identifier(name)

    def quote_string(self, text: str) -> str:
        # Within a literal, sqlcmd expands $(name) and obeys a line such as GO, and the server drops
        # a backslash before a line break.
        parts = [
            f"NCHAR({ord(part)})" if index % 2 else f"N{super().quote_string(part)}"
            for index, part in enumerate(re.split(r"([\r\n]|\$(?=\())", text))
        ]
        return " + ".join(parts)


class Spark(SqlDialect):
    name, duration_template = "spark", "TIMESTAMPDIFF(MILLISECOND, {start}, {end})"

    def quote_identifier(self, name: str) -> str:
        _refuse_substitution(name, r"\$\{", "Spark")
        return super().quote_identifier(name)

    def quote_string(self, text: str) -> str:
        # Spark expands ${name} even within a literal.
        return super().quote_string(text).replace("${", "$\\{")


def _refuse_substitution(name: str, pattern: str, program: str) -> None:
    if re.search(pattern, name):
        raise ModelError(
            f"{program} would read part of the name {quote_text(name)} as a command or variable. "
            "Rename it, and fit again."
        )
