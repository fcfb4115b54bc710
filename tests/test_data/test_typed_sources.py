"""Metadata in workbooks, Parquet files and data frames: formats, dtypes, indexes, partitions."""

from datetime import time
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.model_selection import cross_val_score
from tables import get_dataset_path

import treecli

UNPRUNED_CART_OPTIONS = ("--algo", "cart", "--prune", "none", "--folds", 0, "-o", "model.json")


def make_workbook(rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


def predict_labels(cli, *paths):
    return [row[0] for row in cli("predict", "model.json", *paths).rows[1:]]


def test_workbook_percentages_are_read_in_training_scale(cli):
    workbook = make_workbook([["x"], [0.07], [0.45], [0.57], [0.58]])
    for (cell,) in workbook.active.iter_rows(2):
        cell.number_format = "0%"
    workbook.save("new.xlsx")
    # The second table has fractions, which is how release 0.2 read workbook percentages.
    for content in ("x,y / 56%,a / 58%,b", "x,y / 0.565,a / 0.585,b"):
        cli.fit(content)
        assert predict_labels(cli, "new.xlsx") == list("aaab")
    for content in ("x,y / 7%,a / 7%,a / 58%,b", "x,y / 0.07,a / 0.07,a / 0.58,b"):
        cli.fit(content, "--categorical", "x")
        assert predict_labels(cli, "new.xlsx") == list("aaab")
    cli("predict", "model.json", "new.xlsx", "--append", "-o", "out.parquet")
    assert pd.read_parquet("out.parquet").x.tolist() == [0.07, 0.45, 0.57, 0.58]


def test_percent_or_time_format_scales_entire_column(cli):
    workbook = make_workbook([["x", "t", "y"], [0.2, 0.5, "a"], [0.4, 1.25, "b"]])
    workbook.active["A2"].number_format = "0%"
    workbook.active["B2"].number_format = workbook.active["B3"].number_format = "h:mm"
    workbook.save("book.xlsx")
    assert (
        "x ≤ 30 → 0% b (1 row; predicts a)"
        in cli("fit", "book.xlsx", "--feature", "x", *UNPRUNED_CART_OPTIONS).stdout
    )
    assert (
        "t ≤ 21:00 → 0% b (1 row; predicts a)"
        in cli("fit", "book.xlsx", "--feature", "t", *UNPRUNED_CART_OPTIONS).stdout
    )


def test_fractions_for_percentage_feature_are_rejected(cli):
    cli.fit("x,y / 20%,a / 80%,b")
    Path("new.csv").write_text("x,y\n0.2,a\n0.8,b\n")
    for command in ("predict", "evaluate"):
        assert "45% or 0.45%" in cli.expect_error(command, "model.json", "new.csv")
    with pytest.raises(treecli.DataError, match="plain numbers"):
        treecli.load("model.json").predict(pd.DataFrame({"x": [0.2, 0.8]}))
    for cells in ("20\n80", "0.2%\n0.8%"):
        assert cli("predict", "model.json", stdin=f"x\n{cells}\n").stderr == ""


def test_format_2_models_read_periods_as_integers_and_times_as_text(cli):
    periods = pd.period_range("2020-01", periods=2, freq="M")
    pd.DataFrame({"x": periods}).to_parquet("periods.parquet")
    cli.fit("x,y / 600,a / 601,b")
    assert predict_labels(cli, "periods.parquet") == ["a", "b"]
    pd.DataFrame({"x": [time(8), time(16)]}).to_parquet("times.parquet")
    cli.fit("x,y / 08:00:00.000000,a / 16:00:00.000000,b", "--categorical", "x")
    assert predict_labels(cli, "times.parquet") == ["a", "b"]


def test_empty_workbook_row_gets_prediction(cli):
    cli.fit("x,z,y / 1,0,a / 2,0,a / 8,0,b")
    make_workbook([["x", "z"], [8, 0], [], [9, 0]]).save("new.xlsx")
    assert predict_labels(cli, "new.xlsx") == list("bab")


def test_merged_cell_value_fills_its_range(cli):
    workbook = make_workbook([["x", "y"], ["p", "a"], [None, "a"], ["q", "b"], [None, "b"]])
    workbook.active.merge_cells("A2:A3")
    workbook.active.merge_cells("A4:A5")
    workbook.save("book.xlsx")
    cli("fit", "book.xlsx", *UNPRUNED_CART_OPTIONS)
    assert not cli.features[0].has_gaps
    assert predict_labels(cli, "book.xlsx") == list("aabb")


def test_spreadsheet_errors_are_missing_and_counted(cli):
    rows = [["x", "c", "y"], [1.5, "p", "a"], ["#DIV/0!", "q", "a"], [7.5, "#REF!", "b"]]
    make_workbook(rows).save("book.xlsx")
    cli.write_table(" / ".join(",".join(map(str, row)) for row in rows))
    for path in ("book.xlsx", "data.csv"):
        assert "2 cells are spreadsheet errors" in cli("fit", path, *UNPRUNED_CART_OPTIONS).stderr
        numeric_feature, categorical_feature = cli.features
        assert (
            numeric_feature.kind == "number"
            and numeric_feature.has_gaps
            and categorical_feature.categories == ("p", "q")
        )
        assert "spreadsheet error" in cli("predict", "model.json", path).stderr


def test_hidden_sheet_is_read_only_with_sheet_option(cli):
    workbook = make_workbook([["secret", "y"], [1, "a"], [5, "b"]])
    workbook.active.sheet_state = "hidden"
    for row in (["x", "y"], [1, "a"], [5, "b"]):
        (workbook["Data"] if "Data" in workbook else workbook.create_sheet("Data")).append(row)
    workbook.active = 1
    workbook.save("book.xlsx")
    assert "x ≤ 3" in cli("fit", "book.xlsx", *UNPRUNED_CART_OPTIONS).stdout
    assert (
        "secret ≤ 3" in cli("fit", "book.xlsx", "--sheet", "Sheet", *UNPRUNED_CART_OPTIONS).stdout
    )


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_hive_partition_directories_become_columns(cli, suffix):
    for directory, label in [
        ("contract=monthly/year=2024", "a"),
        ("contract=two%20years/year=2025", "b"),
        ("_temporary/0", "c"),
    ]:
        Path("table", directory).mkdir(parents=True)
        frame = pd.DataFrame({"x": [1, 2, 1], "y": label})
        getattr(frame, f"to_{suffix}")(f"table/{directory}/part-0.{suffix}", index=False)
    for path in ("table", f"table/**/*.{suffix}"):
        result = cli("fit", path, *UNPRUNED_CART_OPTIONS, "--json").json
        assert (result["target"], result["leaves"]) == ("y", 2)
        columns = {column.name: column.categories or column.kind for column in cli.features}
        assert columns == {"x": "number", "contract": ("monthly", "two years"), "year": "number"}
        assert predict_labels(cli, path) == list("aaabbb")


def test_float32_input_gives_same_predictions_as_csv(cli):
    frame = pd.read_csv(get_dataset_path("iris"))
    float32_frame = frame.astype(dict.fromkeys(frame.columns[:4], "float32"))
    float32_frame.to_parquet("iris.parquet")
    # C4.5 thresholds are training values, so float32 1.7 cast to float64 would exceed one.
    cli("fit", get_dataset_path("iris"), "--algo", "c45", "-o", "model.json")
    expected = predict_labels(cli, get_dataset_path("iris"))
    assert predict_labels(cli, "iris.parquet") == expected
    assert treecli.load("model.json").predict(float32_frame).tolist() == expected
    estimator = treecli.TreeClassifier(algo="c45").fit(frame.to_numpy()[:, :4], frame.iloc[:, 4])
    assert estimator.predict(float32_frame.iloc[:, :4].to_numpy()).tolist() == expected


def test_saved_pandas_index_is_neither_target_nor_feature(cli):
    frame = pd.DataFrame({"x": [1, 2, 8, 9], "y": list("aabb"), "key": [4, 3, 7, 1]})
    frame.set_index("key").to_parquet("table.parquet")
    assert cli("fit", "table.parquet", *UNPRUNED_CART_OPTIONS, "--json").json["target"] == "y"
    assert [feature.name for feature in cli.features] == ["x"]
    assert cli("predict", "model.json", "table.parquet", "--keep", "key").rows[1] == ["4", "a"]


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_parquet_categorical_is_ordinal_only_with_dictionary_encoding(cli, use_dictionary):
    size = pd.Categorical(["mid", "high", "low", "mid"], ["low", "mid", "high"], ordered=True)
    frame = pd.DataFrame({"size": size, "code": pd.Categorical([3, 1, 2, 3]), "y": list("abaa")})
    pq.write_table(pa.Table.from_pandas(frame), "table.parquet", use_dictionary=use_dictionary)
    notes = cli("fit", "table.parquet", *UNPRUNED_CART_OPTIONS).stderr
    size, code = cli.features
    assert set(code.categories) == {"1", "2", "3"} and not code.ordered
    if use_dictionary:
        assert size.ordered and size.categories == ("low", "mid", "high")
    else:
        # Without a dictionary, the file does not store the category order.
        assert not size.ordered and "--ordinal" in notes


def test_estimator_keeps_arrow_column_names():
    table = pa.table({"age": [1, 2, 8, 9], "town": list("pqpq")})
    estimator = treecli.TreeClassifier(algo="cart", prune="none").fit(table, list("aabb"))
    assert estimator.feature_names_in_.tolist() == ["age", "town"]
    assert estimator.model_.features[0].name == "age"
    assert estimator.predict(table).tolist() == list("aabb")


@pytest.mark.filterwarnings("ignore:.*read as (missing|categories)")
def test_cross_validation_accepts_non_numeric_text_absent_from_training_fold():
    doors = np.array(["2", "4", "6"] * 20 + ["more"] * 10)
    frame, labels = pd.DataFrame({"doors": doors}), np.where(doors == "2", "a", "b")
    folds = [(np.arange(60), np.arange(60, 70)), (np.arange(10, 70), np.arange(10))]
    estimator = treecli.TreeClassifier(algo="cart")
    assert cross_val_score(estimator, frame, labels, cv=folds, error_score="raise").min() == 1


def test_kept_times_omit_zero_fractional_seconds(cli):
    frame = pd.DataFrame({"x": [time(9, 30), time(21, 0, 0, 250_000)], "y": list("ab")})
    frame.to_parquet("table.parquet")
    cli("fit", "table.parquet", *UNPRUNED_CART_OPTIONS)
    rows = cli("predict", "model.json", "table.parquet", "--keep", "x").rows
    assert rows[1:] == [["09:30:00", "a"], ["21:00:00.250000", "b"]]
