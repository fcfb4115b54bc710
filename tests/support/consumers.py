"""Independent programs that score typed rows with an export: databases, PMML and spreadsheets.

Each takes a model and rows, and returns the values of each output column, by name.
"""

import atexit
import os
import shutil
from contextlib import ExitStack
from datetime import datetime, timedelta
from functools import cache, partial

import formualizer
import mariadb_server
import pypmml
import pytest
import sqlglot
from exported import HAS_POSTGRES, NATIVE_TYPES, predict_in_database, run_query

_MYSQL_TYPES = {"number": "DOUBLE", "category": "TEXT", "date": "DATETIME(6)"}
_EXCEL_EPOCH = datetime(1899, 12, 30)
_exit_stack = ExitStack()
atexit.register(_exit_stack.close)


def _make_sql_options(model):
    return {"plain": True, "proba": not model.is_regression, "leaf": not model.is_ensemble}


def _list_cells(model, rows):
    return [[row[column.name] for column in model.schema.input_columns] for row in rows]


def _collect_outputs(model, names, result_rows):
    columns = list(zip(names, zip(*result_rows, strict=True), strict=True))
    return {name: list(values) for name, values in columns[len(model.schema.input_columns) :]}


def score_with_plain_sql(dialect, model, rows):
    return predict_in_database(model, rows, dialect, **_make_sql_options(model))


def score_with_translated_sql(dialect, model, rows):
    """Translate a warehouse's query with sqlglot, and run it in DuckDB."""
    query = model.export("sql", dialect=dialect, **_make_sql_options(model))
    expression = sqlglot.parse_one(query, read={"sqlserver": "tsql"}.get(dialect, dialect))
    # sqlglot leaves these parts of SQL Server's syntax as they are, and DuckDB lacks them.
    for node in list(expression.find_all(sqlglot.exp.Collate)):
        node.replace(node.this)
    for node in reversed(list(expression.find_all(sqlglot.exp.Add))):
        if node.find(sqlglot.exp.National) and not node.find(sqlglot.exp.Case):
            node.replace(sqlglot.exp.DPipe(this=node.this, expression=node.expression))
    for node in list(expression.find_all(sqlglot.exp.Anonymous)):
        node.set("this", {"NCHAR": "CHR"}.get(node.name, node.name))
    for node in list(expression.find_all(sqlglot.exp.National)):
        node.replace(sqlglot.exp.Literal.string(node.name))
    types = {column.name: NATIVE_TYPES[column.kind] for column in model.schema.input_columns}
    result = run_query("duckdb", expression.sql("duckdb"), types, _list_cells(model, rows))
    return _collect_outputs(model, *result)


@cache
def _connect_to_mariadb():
    return _exit_stack.enter_context(mariadb_server.connect_to_temporary_server())


def score_with_mariadb(model, rows):
    columns = model.schema.input_columns
    definitions = (
        f"`{each.name.replace('`', '``')}` {_MYSQL_TYPES[each.kind]}" for each in columns
    )
    with _connect_to_mariadb().cursor() as cursor:
        cursor.execute(f"CREATE OR REPLACE TEMPORARY TABLE data ({', '.join(definitions)})")
        placeholders = ", ".join(["%s"] * len(columns))
        cursor.executemany(f"INSERT INTO data VALUES ({placeholders})", _list_cells(model, rows))
        cursor.execute(model.export("sql", dialect="mysql", **_make_sql_options(model)))
        return _collect_outputs(model, [each[0] for each in cursor.description], cursor.fetchall())


def score_with_pmml(model, rows):
    scorer, results = pypmml.Model.fromString(model.export("pmml")), []
    for row in rows:
        cells = {name: cell for name, cell in row.items() if cell is not None}
        results.append(scorer.predict(cells))
    return {name: [result[name] for result in results] for name in scorer.outputNames}


def score_with_formulas(model, rows):
    workbook, columns = (
        formualizer.Workbook.from_bytes(model.export("excel")),
        model.schema.input_columns,
    )
    for row_number, cells in enumerate(_list_cells(model, rows), 2):
        for column_number, (column, cell) in enumerate(zip(columns, cells, strict=True), 1):
            if cell is not None and column.kind == "date":
                cell = (datetime.fromisoformat(cell) - _EXCEL_EPOCH) / timedelta(days=1)
            if cell is not None:
                workbook.set_value("Score", row_number, column_number, cell)
    outputs = {}
    for column_number in range(len(columns) + 1, len(columns) + len(model.class_names) + 3):
        name, *values = workbook.evaluate_cells(
            [("Score", row_number, column_number) for row_number in range(1, len(rows) + 2)]
        )
        outputs[name] = [None if value == "-" else value for value in values]
    return outputs


def _make_parameter(name, score, is_installed=True, variable=""):
    """CI sets `variable`, so that a missing program fails its tests."""
    is_skipped = not is_installed and not os.environ.get(variable)
    return pytest.param(score, id=name, marks=pytest.mark.skipif(is_skipped, reason=f"no {name}"))


SQL_CONSUMERS = [
    *(_make_parameter(name, partial(score_with_plain_sql, name)) for name in ("sqlite", "duckdb")),
    _make_parameter("postgres", partial(score_with_plain_sql, "postgres"), HAS_POSTGRES),
    _make_parameter(
        "mariadb", score_with_mariadb, mariadb_server.SERVER_PATH, "TREECLI_NEED_MARIADB"
    ),
    *(
        _make_parameter(name, partial(score_with_translated_sql, name))
        for name in ("bigquery", "snowflake", "sqlserver", "spark")
    ),
]
PMML_CONSUMER = _make_parameter(
    "pypmml", score_with_pmml, shutil.which("java"), "TREECLI_NEED_JAVA"
)
FORMULA_CONSUMER = _make_parameter("formulas", score_with_formulas)
