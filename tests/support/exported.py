"""Execute a model's SQL and Python exports, and compare them with `Model.predict`."""

import atexit
import os
import sqlite3
from contextlib import ExitStack
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import postgres
import pytest

# CI sets TREECLI_NEED_POSTGRES, so that a missing server fails the tests instead of omitting them.
HAS_POSTGRES = bool(postgres.find_postgres_directory() or os.environ.get("TREECLI_NEED_POSTGRES"))
DIALECTS = ["sqlite", "duckdb", "postgres"] if HAS_POSTGRES else ["sqlite", "duckdb"]
NATIVE_TYPES = {"number": "DOUBLE PRECISION", "category": "TEXT", "date": "TIMESTAMP"}
TEXT_TYPES = dict.fromkeys(NATIVE_TYPES, "TEXT")
DATABASE_ERRORS = (sqlite3.Error, duckdb.Error, postgres.psycopg.DataError)
_exit_stack = ExitStack()
atexit.register(_exit_stack.close)


@cache
def get_database_connection(dialect):
    """Return the shared connection for `dialect`. DuckDB and PostgreSQL use a non-UTC time zone."""
    if dialect == "sqlite":
        return sqlite3.connect(":memory:")
    if dialect == "duckdb":
        connection = duckdb.connect(config={"threads": 1})
    else:
        connection = _exit_stack.enter_context(postgres.connect_to_temporary_server())
        connection.execute("SET DateStyle = 'SQL, DMY'")
    connection.execute("SET TimeZone = 'America/New_York'")
    return connection


def _format_sql_literal(cell):
    return "NULL" if cell is None else "'{}'".format(str(cell).replace("'", "''"))


def run_query(dialect, query, column_types, rows):
    """Load `rows` into a table `data`, run `query`, and return its column names and rows."""
    connection = get_database_connection(dialect)
    column_definitions = [
        '"{}" {}'.format(name.replace('"', '""'), sql_type)
        for name, sql_type in column_types.items()
    ]
    connection.execute("DROP TABLE IF EXISTS data")
    connection.execute(f"CREATE TEMP TABLE data ({', '.join(column_definitions)})")
    if dialect == "sqlite":
        connection.executemany(
            f"INSERT INTO data VALUES ({', '.join('?' * len(column_types))})", rows
        )
    else:
        values = ", ".join(f"({', '.join(map(_format_sql_literal, row))})" for row in rows)
        connection.execute(f"INSERT INTO data VALUES {values}")
    if dialect == "postgres":
        # With DateStyle 'SQL, DMY', psycopg can parse timestamps only from binary results.
        cursor = connection.execute(query, binary=True)
    else:
        cursor = connection.execute(query)
    return [column[0] for column in cursor.description], cursor.fetchall()


def predict_in_database(model, rows, dialect, types=NATIVE_TYPES, **options):
    """Run the SQL export on `rows`, and return the values of each column that it adds, by name."""
    column_types = {column.name: types[column.kind] for column in model.schema.input_columns}
    table_rows = [[*(row[name] for name in column_types), index] for index, row in enumerate(rows)]
    query = model.export("sql", dialect=dialect, **options)
    column_names, result_rows = run_query(
        dialect, query, column_types | {"row_index": "INTEGER"}, table_rows
    )
    first_output_index = len(column_types) + 1
    assert column_names[:first_output_index] == [*column_types, "row_index"]
    if dialect == "postgres":
        # PostgreSQL does not store rows in insertion order. The other dialects must preserve it.
        result_rows.sort(key=lambda row: row[first_output_index - 1])
    assert [row[first_output_index - 1] for row in result_rows] == list(range(len(rows)))
    return {
        name: [row[index] for row in result_rows]
        for index, name in enumerate(column_names)
        if index >= first_output_index
    }


def load_python_export(model):
    """Execute the Python export and return its global namespace."""
    namespace = {}
    exec(model.export("python"), namespace)
    return namespace


def convert_to_text_rows(rows):
    """Convert each cell to str and None to "", like an untyped CSV import into a database."""
    return [{name: "" if cell is None else str(cell) for name, cell in row.items()} for row in rows]


def predict_with_all_exports(model, rows, types=NATIVE_TYPES):
    """Return `model.predict` of `rows`, asserting that the Python and SQL exports match it."""
    frame, namespace = pd.DataFrame(rows), load_python_export(model)
    expected = model.predict(frame).tolist()
    assert [namespace["predict"](row) for row in rows] == expected
    # SQL sums the weighted leaf outputs in a different order, so rounding errors may differ.
    is_fractional_regression = (
        model.is_regression and model.report.options.get("missing") == "fractional"
    )
    expected_sql = (
        pytest.approx(expected, rel=1e-12, abs=1e-12) if is_fractional_regression else expected
    )
    for dialect in DIALECTS:
        assert predict_in_database(model, rows, dialect, types) == {"prediction": expected_sql}, (
            dialect
        )
    return expected


def assert_exports_match(model, rows, types=NATIVE_TYPES):
    """Assert that Python and SQL exports match `model` in predictions, leaves and probabilities."""
    frame, namespace = pd.DataFrame(rows), load_python_export(model)
    predictions = model.predict(frame).tolist()
    expected = {
        "prediction": _approximate_numbers(predictions) if model.is_regression else predictions
    }
    assert [namespace["predict"](row) for row in rows] == expected["prediction"]
    if not model.is_regression:
        labels = sorted(model.class_names)
        probabilities = model.predict_proba(frame)[labels]
        exported_probabilities = pd.DataFrame([namespace["predict_proba"](row) for row in rows])
        assert list(exported_probabilities) == labels
        np.testing.assert_allclose(exported_probabilities, probabilities, atol=1e-11)
        expected |= {
            f"p_{label}": _approximate_numbers(probabilities[label].tolist()) for label in labels
        }
    if not model.is_ensemble:
        expected["leaf"] = [leaf_id or None for leaf_id in model.leaf(frame).fillna(0).tolist()]
        assert [namespace["leaf"](row) for row in rows] == expected["leaf"]
    for dialect in DIALECTS:
        actual = predict_in_database(
            model, rows, dialect, types, proba=not model.is_regression, leaf=not model.is_ensemble
        )
        assert list(actual) == list(expected)
        assert actual == expected, dialect


def _approximate_numbers(numbers):
    return pytest.approx(numbers, rel=1e-11, abs=1e-11)
