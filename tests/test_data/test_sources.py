"""Multi-file, Parquet and workbook inputs give the same results as a single CSV file."""

from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import get_dataset_path

from treecli.core import limits
from treecli.data.options import ReadOptions
from treecli.data.sources import parquet
from treecli.data.sources.table_source import TableSource

FIT_OPTIONS = (
    "--target",
    "species",
    "--algo",
    "cart",
    "--prune",
    "none",
    "--folds",
    0,
    "-o",
    "model.json",
)


@pytest.fixture
def penguins():
    return pd.read_csv(get_dataset_path("penguins"))


def assert_same_output_as_penguins_csv(cli, *paths):
    expected_tree = cli("fit", get_dataset_path("penguins"), *FIT_OPTIONS).stdout
    expected_predictions = cli(
        "predict", "model.json", get_dataset_path("penguins"), "--proba"
    ).stdout
    assert cli("predict", "model.json", *paths, "--proba").stdout == expected_predictions
    expected_scores = cli("evaluate", "model.json", get_dataset_path("penguins")).stdout
    assert cli("evaluate", "model.json", *paths).stdout == expected_scores
    assert cli("fit", *paths, *FIT_OPTIONS).stdout == expected_tree


def test_directory_glob_and_file_list_match_single_csv(cli, penguins):
    Path("parts").mkdir()
    penguins[:100].to_csv("parts/a.csv", index=False)
    penguins[100:200].iloc[:, ::-1].to_csv("parts/b.csv.gz", index=False, sep=";", decimal=".")
    penguins[:0].to_csv("parts/c.csv", index=False)
    penguins[200:].to_parquet("parts/d.parquet")
    for name in ("e.csv", "_SUCCESS", ".hidden.csv"):
        Path("parts", name).touch()
    for paths in (["parts"], ["parts/*"], sorted(Path("parts").glob("[a-d]*"))):
        assert_same_output_as_penguins_csv(cli, *paths)
    Path("parts/notes.md").write_text("About the parts")
    assert "Skipped 'notes.md'" in cli("gini", "parts").stderr
    assert "input" in cli.expect_error(
        "predict", "model.json", "parts", "-o", "parts/a.csv", exit_code=2
    )


def test_multi_file_errors_name_the_file_and_cause(cli):
    complete_file = cli.write_table("x,z,y / 5,1,a / 7,2,b", "a.csv")
    file_without_z = cli.write_table("y,x / a,6", "b.csv")
    for files in ((complete_file, file_without_z), (file_without_z, complete_file)):
        assert "b.csv has no column 'z'" in cli.expect_error("gini", *files, "--target", "y")
        assert cli("gini", *files, "--target", "y", "--ignore", "z", "--json").json["rows"] == 3
    cli.write_table("x,z,y / 1,1,a / 2,1,a,more", "c.csv")
    assert "c.csv, line 3" in cli.expect_error("gini", complete_file, "c.csv")
    assert "No file matches" in cli.expect_error("gini", "*.tsv")
    Path("empty").mkdir()
    assert "holds no file" in cli.expect_error("gini", "empty")


def test_unseen_classes_are_merged_by_name_across_files(cli):
    cli.fit("x,y / 5,a / 7,b")
    files = (
        cli.write_table("x,y / 5,a / 5,c", "1.csv"),
        cli.write_table("x,y / 7,d / 7,c / 7,d", "2.csv"),
    )
    result = cli("evaluate", "model.json", *files, "--json").json
    class_counts = dict(zip(result["classes"], map(sum, result["confusion"]), strict=True))
    assert class_counts == {"a": 1, "b": 0, "c": 2, "d": 2}


def test_parquet_read_in_blocks_matches_csv_and_keeps_row_numbers(cli, penguins, monkeypatch):
    monkeypatch.setattr(parquet, "_CELLS_PER_BLOCK", 1)
    penguins.set_axis(penguins.index[::-1].to_list()).to_parquet("p.parquet", row_group_size=100)
    assert_same_output_as_penguins_csv(cli, "p.parquet")
    partitions = TableSource.from_data("p.parquet", ReadOptions()).sources[0].make_partitions(1)
    first_row_descriptions = [
        block.read_table().describe_row(0)
        for partition in partitions
        for block in partition.iter_blocks()
    ]
    assert first_row_descriptions == ["row 1", "row 101", "row 201", "row 301"]


def test_parquet_types_map_to_feature_kinds_and_survive_append(cli):
    columns = {
        "decimal": [Decimal("1.50"), Decimal("2.25"), None],
        "day": [date(2024, 1, 1), None, date(2024, 2, 1)],
        "zoned": pa.array([0, 10**18, None], pa.timestamp("ns", "Asia/Tokyo")),
        "flag": [True, False, None],
        "level": pa.DictionaryArray.from_arrays([1, 0, None], ["low", "high"], ordered=True),
        "nothing": [None] * 3,
        "list": [[1], [], [2]],
        "y": [3, 3, 7],
    }
    pq.write_table(pa.table(columns), "p.parquet")
    assert "column 'list' holds list" in cli.expect_error("fit", "p.parquet")
    assert (
        "nothing (empty)" in cli("fit", "p.parquet", "--ignore", "list", "-o", "model.json").stderr
    )
    assert [(feature.kind, feature.categories, feature.has_gaps) for feature in cli.features] == [
        ("number", (), True),
        ("date", (), True),
        ("date", (), True),
        ("category", ("True", "False"), True),
        ("category", ("low", "high"), True),
    ]
    cli("predict", "model.json", "p.parquet", "--append", "-o", "out.parquet")
    output_table = pq.read_table("out.parquet")
    assert output_table.drop_columns("prediction") == pq.read_table("p.parquet")
    assert output_table["prediction"].type == pa.int64()
    assert "Cannot read bad.parquet" in cli.expect_error(
        "fit", cli.write_table(b"PAR1", "bad.parquet")
    )


def test_predictions_are_written_as_typed_parquet_columns(cli):
    cli.fit("x,y / 5,b / 7,=a")
    output_options = ("--keep", "id", "--proba", "--leaf", "--explain")
    cli(
        "predict",
        "model.json",
        cli.write_table("id,x / 007,5 / 8,7"),
        *output_options,
        "-o",
        "out.parquet",
    )
    assert pq.read_table("out.parquet").to_pydict() == {
        "id": ["007", "8"],
        "prediction": ["b", "=a"],
        "p_=a": [0, 1],
        "p_b": [1, 0],
        "leaf": [1, 2],
        "because": ["if x ≤ 6", "if x > 6"],
    }


def write_workbook(**sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save("book.xlsx")
    return "book.xlsx"


def test_workbook_matches_csv(cli, penguins):
    penguins.to_excel("penguins.xlsx", index=False)
    assert_same_output_as_penguins_csv(cli, "penguins.xlsx")


def test_sheet_is_selected_by_name_and_title_and_total_rows_are_rejected(cli):
    rows = [["code", "day", "x", "y"]]
    rows += [[f"0{n % 2}", datetime(2024, 1, n), n / 2, "ab"[n > 3]] for n in range(1, 7)]
    rows[2][2] = "NA"
    path = write_workbook(
        Data=rows, Titled=[["Report"], [], *rows], Summed=[*rows, ["Total", None, 9]]
    )
    assert "'Data', 'Titled', 'Summed'. Name one with --sheet" in cli.expect_error("fit", path)
    assert "no sheet 'Other'" in cli.expect_error("fit", path, "--sheet", "Other")
    expected = cli("fit", path, "--sheet", "data").stdout
    assert [column.kind for column in cli.features] == ["category", "date", "number"]
    assert "--skip-rows 2" in cli.expect_error("fit", path, "--sheet", "Titled")
    assert cli("fit", path, "--sheet", "Titled", "--skip-rows", 2).stdout == expected
    assert "row 8: column 'code' has 'Total'" in cli.expect_error("fit", path, "--sheet", "Summed")


def test_table_exceeding_memory_is_rejected_before_it_is_fully_read(cli, monkeypatch):
    monkeypatch.setattr(limits, "get_memory_size", lambda: 10_000_000)
    content = b"x,y\n" + b"1.5,a\n" * 1_000_000 + b"a row that is never reached\n"
    assert "--cluster" in cli.expect_error("fit", cli.write_table(content))
