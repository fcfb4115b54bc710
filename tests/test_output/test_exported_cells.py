"""SQL and Python exports parse each cell as `predict` does, or return no prediction."""

import csv
from dataclasses import replace

import pandas as pd
import pytest
from cell_formats import (
    CATEGORY_CELLS,
    CLOCK_CELLS,
    NUMBER_CELLS,
    TIMESTAMP_CELLS,
    fit_category_model,
    fit_clock_model,
    fit_date_model,
    fit_number_model,
    predict_cells,
)
from exported import (
    DATABASE_ERRORS,
    DIALECTS,
    NATIVE_TYPES,
    TEXT_TYPES,
    convert_to_text_rows,
    load_python_export,
    predict_in_database,
    predict_with_all_exports,
    run_query,
)
from tables import fit_model_quietly, get_dataset_path

pytestmark = pytest.mark.filterwarnings("ignore:.*(never saw|read as missing)")


def predict_with_sql_export(model, cells, dialect):
    """Return the SQL export's predictions for `cells`, stored in a TEXT column `x`."""
    return predict_in_database(model, [{"x": cell} for cell in cells], dialect, TEXT_TYPES)[
        "prediction"
    ]


def predict_with_python_export(model, cells):
    """Return the Python export's prediction for each cell, or None if it raises ValueError."""
    predict, predictions = load_python_export(model)["predict"], []
    for cell in cells:
        try:
            predictions.append(predict({"x": cell}))
        except ValueError:
            predictions.append(None)
    return predictions


@pytest.mark.parametrize("dataset_name", ["cpu", "penguins"])
def test_exports_match_predict_on_csv_imported_as_text(dataset_name):
    with get_dataset_path(dataset_name).open(newline="") as file:
        rows = list(csv.DictReader(file))
    model = fit_model_quietly(get_dataset_path(dataset_name), max_leaves=30)
    assert len(set(predict_with_all_exports(model, rows, TEXT_TYPES))) > 2


def test_exports_match_predict_on_real_and_decimal_columns():
    frame = pd.read_csv(get_dataset_path("iris"))
    model = fit_model_quietly(frame, algo="c45")
    predict_with_all_exports(model, frame.to_dict("records"), NATIVE_TYPES | {"number": "REAL"})
    predict_with_all_exports(
        model, frame.to_dict("records"), NATIVE_TYPES | {"number": "DECIMAL(5, 1)"}
    )


@pytest.mark.parametrize("number_format", ["{}", "${:,}", "{:_} €", "{:_}", "{} km/l", "Rs. {:,}"])
@pytest.mark.parametrize("invalid_is_missing", [False, True])
def test_exports_parse_numbers_like_predict_or_return_null(number_format, invalid_is_missing):
    model = fit_number_model(number_format)
    column = replace(model.features[0], odd_is_missing=invalid_is_missing)
    model = replace(model, schema=replace(model.schema, features=(column,)))
    expected = dict(zip(NUMBER_CELLS, predict_cells(model, NUMBER_CELLS), strict=True))
    assert predict_with_python_export(model, NUMBER_CELLS) == list(expected.values())
    plain_predictions = dict(
        zip(NUMBER_CELLS, predict_cells(fit_number_model("{}"), NUMBER_CELLS), strict=True)
    )
    for dialect in DIALECTS:
        actual = dict(
            zip(NUMBER_CELLS, predict_with_sql_export(model, NUMBER_CELLS, dialect), strict=True)
        )
        # SQL parses a plain number even if the training file used another `number_format`.
        for cell, prediction in actual.items():
            assert prediction in (None, expected[cell] or plain_predictions[cell]), (dialect, cell)
        for cell in ("39", " 1490\u00a0", "+1e3", "", "?", "NA", "null", "-999", "-999e0"):
            assert actual[cell] == expected[cell] is not None, (dialect, cell)
        assert actual["4o.5"] == expected["4o.5"] == ("missing" if invalid_is_missing else None)
        for cell in set(NUMBER_CELLS) - {"３９"}:
            # SQL may differ only on a plain number that `predict` rejects or treats as missing.
            if plain_predictions[cell] is None or expected[cell] not in (None, "missing"):
                assert actual[cell] == expected[cell], (dialect, cell)


def test_exports_parse_times_like_predict(cli):
    fit_clock_model().save("model.json")
    assert "NULL for other text" in cli("show", "model.json", "--format", "sql").stderr
    expected = predict_cells(fit_clock_model(), CLOCK_CELLS)
    assert expected[:8] == ["c", "d", "e", "e", "a", "f", None, "c"]
    assert predict_with_python_export(fit_clock_model(), CLOCK_CELLS) == expected
    for dialect in DIALECTS:
        assert predict_with_sql_export(fit_clock_model(), CLOCK_CELLS, dialect) == expected, dialect


@pytest.mark.parametrize("algo", ["cart", "id3"])
def test_exports_normalize_categories_like_predict(algo):
    model = fit_category_model(algo)
    rows = [{"x": cell} for cell in CATEGORY_CELLS]
    predictions = dict(
        zip(CATEGORY_CELLS, predict_with_all_exports(model, rows, TEXT_TYPES), strict=True)
    )
    assert predictions["2.0"] == predictions["２"] == "is 2"
    assert predictions["ZÜRICH"] == predictions["Zu\u0308rich"] == "is Zürich"
    assert predictions["STRASSE"] == "is Straße"
    assert predictions["oK"] == predictions["7.00"] == predictions["never seen"] != "is OK"


def test_numeric_column_values_match_their_categories():
    model = fit_model_quietly(
        pd.DataFrame({"x": [1, 1, 1, 2, 3], "y": list("aaaba")}), categorical=["x"]
    )
    for sql_type in ("REAL", "INTEGER", "DECIMAL(4, 2)"):
        rows = [{"x": 2}, {"x": 3}]
        assert predict_with_all_exports(model, rows, {"category": sql_type}) == ["b", "a"]
    assert predict_with_all_exports(model, [{"x": 2.0}, {"x": None}]) == ["b", "a"]


def test_timestamp_predictions_are_independent_of_time_zone():
    model = fit_date_model()
    assert (
        len(
            set(
                predict_with_all_exports(
                    model, [{"x": cell} for cell in TIMESTAMP_CELLS], TEXT_TYPES
                )
            )
        )
        > 5
    )
    timestamps = pd.date_range("2024-03-10", periods=24, freq="h", tz="UTC")
    rows = convert_to_text_rows(
        [{"x": timestamp.tz_convert("Asia/Kolkata")} for timestamp in timestamps]
    )
    assert len(set(predict_with_all_exports(model, rows, {"date": "TIMESTAMPTZ"}))) == 24


@pytest.mark.parametrize("dialect", DIALECTS)
def test_non_iso_or_invalid_date_gets_no_prediction(dialect):
    model = fit_date_model()
    cells = [
        "03/10/2024",
        "now",
        "today",
        "2024",
        "2460379.5",
        "12:30",
        "2024-03-10 noon",
        "2024-03-10 7",
    ]
    assert (
        predict_with_sql_export(model, cells, dialect)
        == predict_with_python_export(model, cells)
        == [None] * len(cells)
    )
    try:
        actual = predict_with_sql_export(model, ["2024-02-30"], dialect)
    except DATABASE_ERRORS as error:
        assert "2024-02-30" in str(error)
    else:
        assert actual == [None]


def test_python_export_parses_the_training_date_format():
    frame = pd.DataFrame({"x": ["13/01/2024", "02/03/2024", "01/04/2024"], "y": list("abc")})
    cells = ["03/02/2024", "02/03/2024", "2024-04-01", "30/02/2024"]
    model = fit_model_quietly(frame, feature=["x"])
    assert (
        predict_with_python_export(model, cells)
        == predict_cells(model, cells)
        == ["a", "b", "c", None]
    )


@pytest.mark.parametrize("dialect", DIALECTS[1:])
def test_categories_in_boolean_char_and_time_columns_match_or_raise(dialect):
    def fit_and_predict(cells, sql_type):
        model = fit_model_quietly(pd.DataFrame({"x": cells, "y": ["a", "b"]}), categorical=["x"])
        rows = [{"x": cell} for cell in cells]
        return predict_in_database(model, rows, dialect, {"category": sql_type})["prediction"]

    for cells in (["Yes", "No"], ["t", "f"], ["True", "False"], ["0", "1"]):
        assert fit_and_predict(cells, "BOOLEAN") == ["a", "b"]
    assert fit_and_predict(["up", "down"], "CHAR(9)") == ["a", "b"]
    assert fit_and_predict(["09:30:00", "10:30:00"], "TIME") == ["a", "b"]
    with pytest.raises(DATABASE_ERRORS, match="Load x as text"):
        fit_and_predict(["9:30", "10:30"], "TIME")


def test_exports_match_predict_on_sql_date_column():
    frame = pd.DataFrame({"x": ["1850-01-13", "2024-03-02", "2024-03-03"], "y": list("abc")})
    model = fit_model_quietly(frame, feature=["x"])
    assert predict_with_all_exports(model, frame.to_dict("records"), {"date": "DATE"}) == list(
        "abc"
    )


@pytest.mark.parametrize(
    "date_format",
    [
        *("%d/%m/%Y", "%-m/%-d/%Y %-I:%M %p", "%d.%m.%y", "%d-%b-%Y", "%A, %B %-d, %Y"),
        *("%Y%m%d", "%Y-%d-%m", "%Y/%m/%d %H:%M:%S"),
    ],
)
def test_all_exports_parse_the_training_date_format(date_format):
    timestamps = pd.date_range("2023-11-01 00:30", periods=14, freq="797h")
    frame = pd.DataFrame({"x": timestamps.strftime(date_format), "y": list("abcdefghijklmn")})
    model = fit_model_quietly(frame, feature="x", date_format=date_format.replace("%-", "%"))
    assert predict_with_all_exports(model, frame[["x"]].to_dict("records"), TEXT_TYPES) == list(
        frame.y
    )


def test_date_format_unsupported_in_sql_prints_a_note(cli):
    cli.fit("x,y / 13/01/2024 09:30+0200,a / 14/01/2024 09:30+0200,b")
    assert "date format of 'x'" in cli("show", "model.json", "--format", "sql").stderr


@pytest.mark.parametrize("dialect", DIALECTS)
def test_new_prediction_column_shadows_an_existing_one(dialect):
    model = fit_model_quietly(pd.DataFrame({"x": [5, 6], "y": ["a", "b"]}))
    columns, rows = {"prediction": "TEXT", "x": "INTEGER"}, [["old", 5], ["old", 6]]
    column_names, result_rows = run_query(
        dialect, model.export("sql", dialect=dialect), columns, rows
    )
    # PostgreSQL cannot drop a column that may not exist. It rejects an ambiguous name instead.
    assert column_names.count("prediction") == (2 if dialect == "postgres" else 1)
    assert [dict(zip(column_names, row, strict=True))["prediction"] for row in result_rows] == [
        "a",
        "b",
    ]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_lowercase_option_matches_unquoted_identifiers(dialect):
    model = fit_model_quietly(pd.DataFrame({"Rate": [5, 6], "y": ["a", "b"]}))
    query = model.export("sql", dialect=dialect, table="Data", lowercase=True)
    assert run_query(dialect, query, {"rate": "FLOAT8"}, [[5], [6]])[1] == [(5, "a"), (6, "b")]


@pytest.mark.parametrize(
    ("dialect", "sql_type", "cells"),
    [
        ("postgres", "money", ["$1,200.25", "$5,400.00"]),
        ("postgres", "interval", ["20 minutes", "90 minutes"]),
        ("duckdb", "interval", ["20 minutes", "90 minutes"]),
    ],
)
def test_money_and_interval_columns_are_read_as_numbers(dialect, sql_type, cells):
    if dialect not in DIALECTS:
        pytest.skip("no PostgreSQL")
    model = fit_model_quietly(pd.DataFrame({"x": [1200, 5400], "y": ["a", "b"]}))
    actual = predict_in_database(
        model, [{"x": cell} for cell in cells], dialect, {"number": sql_type}
    )
    assert actual == {"prediction": ["a", "b"]}
