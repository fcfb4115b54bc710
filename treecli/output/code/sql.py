"""Export a model as one query: a CASE, above typed columns or a layer that parses the cells."""

from collections.abc import Iterator

from treecli.core.model.model import Model
from treecli.core.schema import CLOCK_UNIT
from treecli.errors import ModelError, OptionError
from treecli.messages import format_list, quote_text
from treecli.output.code import sql_dialects, sql_text_dialects
from treecli.output.code.sql_dialects import SqlDialect, indent_lines
from treecli.output.code.sql_fields import SqlField, SqlStage, format_select_list
from treecli.output.code.sql_operands import (
    make_parsed_operand,
    make_plain_operand,
    quote_source_name,
)
from treecli.output.code.sql_outputs import OutputBuilder
from treecli.output.code.sql_text_dialects import TextDialect
from treecli.output.export_options import ExportOptions
lazy from treecli.output.code.sql_cells import CellReader

_DIALECT_CLASSES: dict[str, type[SqlDialect]] = {
    dialect.name: dialect
    for dialect in (
        *(sql_text_dialects.SQLite, sql_text_dialects.Postgres, sql_text_dialects.DuckDB),
        *(sql_dialects.MySql, sql_dialects.BigQuery, sql_dialects.Snowflake),
        *(sql_dialects.SqlServer, sql_dialects.Spark),
    )
}

_PLAIN_ASSUMPTION = (
    "Exported by treecli. It assumes typed and clean columns: numbers in double precision",
    "or decimal, dates as dates, categories spelled as in training, and NULL if missing.",
)


def to_sql(model: Model, options: ExportOptions) -> Iterator[str]:
    _check_options(model, options)
    dialect = _DIALECT_CLASSES[options.dialect]()
    _check_column_names(model, dialect, options.lowercase)
    source = ".".join(
        quote_source_name(part, dialect, options.lowercase) for part in options.table.split(".")
    )
    if isinstance(dialect, TextDialect) and not options.plain:
        return iter(_build_tolerant_query(model, dialect, source, options))
    return iter(_build_plain_query(model, dialect, source, options))


def _check_options(model: Model, options: ExportOptions) -> None:
    if options.dialect not in _DIALECT_CLASSES:
        raise OptionError(
            f"--dialect must be one of {', '.join(_DIALECT_CLASSES)}, not {options.dialect!r}."
        )
    if options.proba and model.is_regression:
        raise OptionError("--proba is for classification, and this is a regression model.")
    if options.leaf and model.is_ensemble:
        raise OptionError(
            "--leaf is for one tree, and this model is an ensemble. Add --tree N to choose one."
        )
    if "" in (options.column, *options.table.split(".")):
        raise OptionError("--table and --column need a name.")


def _check_column_names(model: Model, dialect: SqlDialect, lowercase: bool) -> None:
    names_by_key: dict[bytes, str] = {}
    for column in model.schema.input_columns if dialect.ignores_case or lowercase else ():
        first_name = names_by_key.setdefault(column.name.encode().lower(), column.name)
        if first_name != column.name:
            raise ModelError(
                f"The features {quote_text(first_name)} and {quote_text(column.name)} differ "
                f"only in case, which {dialect.name} ignores. Rename one, and fit again."
            )


def _build_plain_query(
    model: Model, dialect: SqlDialect, source: str, options: ExportOptions
) -> list[str]:
    operands = [make_plain_operand(column, dialect, options.lowercase) for column in model.features]
    outputs = OutputBuilder(model, dialect, operands, options, is_plain=True).build_fields()
    comments = [*_PLAIN_ASSUMPTION, *dialect.advice]
    units = {column.unit for column in model.schema.input_columns}
    comments += ["A percentage such as 45% is 45."] * ("%" in units)
    comments += ["A time of day or a duration is in seconds."] * (CLOCK_UNIT in units)
    lines = [*(f"-- {comment}" for comment in comments), "SELECT t.*,"]
    lines += [*indent_lines(format_select_list(outputs)), f"FROM {source} AS t;"]
    if (length := sum(map(len, lines)) + len(lines)) > dialect.max_query_length:
        raise ModelError(
            f"The query has {length:,} characters, and {dialect.name} takes at most "
            f"{dialect.max_query_length:,}. Use a smaller model, or fewer added columns."
        )
    return lines


def _build_tolerant_query(
    model: Model, dialect: TextDialect, source: str, options: ExportOptions
) -> list[str]:
    reader = CellReader(model, dialect, options.lowercase)
    for name in reader.find_unreadable_dates():
        options.note(
            f"The SQL cannot read the date format of {quote_text(name)}, and gives NULL for such "
            "text. Load that column as dates or as ISO text."
        )
    if names := [column.name for column in reader.columns if column.unit == CLOCK_UNIT]:
        options.note(
            f"In {format_list(names)}, the SQL reads seconds and text such as 09:30, 9:30:15 PM or "
            "2 days 09:30:15. It gives NULL for other text, such as a negative duration."
        )
    operands = [make_parsed_operand(column, dialect) for column in model.features]
    builder = OutputBuilder(model, dialect, operands, options, is_plain=False)
    outputs, stages = builder.build_fields(), reader.build_stages()
    if unreadable_condition := reader.build_unreadable_condition():
        outputs = [_nullify_when(unreadable_condition, field) for field in outputs]
    lines = ["-- Exported by treecli. A row with a cell that cannot be read gets NULL."]
    if builder.vote_fields:
        comment = "A row with a missing value takes every branch, and the leaves are averaged."
        comment = "The weighted mean of the trees' votes." if model.is_ensemble else comment
        stages.append(SqlStage("_vote", comment, builder.vote_fields, ("_cell",) if stages else ()))
        if dialect.name == "postgres":
            lines.append(
                "-- Run SET jit = off; first. Compiling this query takes longer than running it."
            )
    return [*lines, *dialect.build_query(source, stages, outputs)]


def _nullify_when(condition: str, field: SqlField) -> SqlField:
    guard, lines = f"  WHEN {condition} THEN NULL", field.lines
    if lines[0] == "CASE":
        return field._replace(lines=["CASE", guard, *lines[1:]])
    return field._replace(
        lines=["CASE", guard, f"  ELSE {lines[0]}", *indent_lines(lines[1:]), "END"]
    )
