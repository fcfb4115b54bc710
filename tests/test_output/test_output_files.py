"""An output file's format matches its suffix, and passthrough cells keep their values."""

from datetime import date, datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


@pytest.mark.parametrize(
    ("command", "file_name"),
    [
        (command, f"out.{suffix}")
        for command, suffixes in {
            "show model.json --segments": "html pmml",
            "show model.json --json": "html pmml png xlsx",
            "evaluate model.json data.csv --segments": "html pmml",
            "predict model.json data.csv": "html pmml png",
            "prune model.json --leaves 1": "html pmml png xlsx",
            "fit data.csv": "html pmml png xlsx",
        }.items()
        for suffix in suffixes.split()
    ],
)
def test_output_suffix_of_another_format_is_rejected(cli, command, file_name):
    cli.fit("x,y / 5,a / 6,b")
    assert Path(file_name).suffix in cli.expect_error(
        *command.split(), "-o", file_name, exit_code=2
    )
    assert not Path(file_name).exists()


def test_tsv_output_is_tab_separated(cli):
    cli.fit('x,note,y / 5,"a,b",p / 6,c\td,q', "--feature", "x", "--sep", ",")
    cli("predict", "model.json", "data.csv", "--keep", "note", "--sep", ",", "-o", "out.tsv")
    assert Path("out.tsv").read_text() == 'note\tprediction\na,b\tp\n"c\td"\tq\n'


@pytest.mark.parametrize(
    ("first_values", "second_values", "expected"),
    [
        (pa.array([7]), pa.array(["007"]), ["7", "007"]),
        (pa.array([None], pa.int8()), pa.array(["a"]), [None, "a"]),
        (pa.array([1], pa.int8()), pa.array([2.5]), [1, 2.5]),
        (pa.array([2**60 + 1]), pa.array([2.5]), [str(2**60 + 1), "2.5"]),
        (pa.array([1.5], pa.float32()), pa.array([123456789.01]), [1.5, 123456789.01]),
        (
            pa.array([date(2024, 1, 2)]),
            pa.array([datetime(2024, 1, 2, 9, 30)]),
            [datetime(2024, 1, 2), datetime(2024, 1, 2, 9, 30)],
        ),
    ],
)
def test_append_preserves_values_across_files_with_different_column_types(
    cli, first_values, second_values, expected
):
    cli.fit("x,y / 5,a / 6,b")
    pq.write_table(pa.table({"x": [5], "value": first_values}), "first.parquet")
    pq.write_table(pa.table({"x": [6], "value": second_values}), "second.parquet")
    cli("predict", "model.json", "first.parquet", "second.parquet", "--append", "-o", "out.parquet")
    actual = pq.read_table("out.parquet").to_pydict()
    assert actual == {"x": [5, 6], "value": expected, "prediction": ["a", "b"]}


def test_appended_durations_and_periods_match_pandas_to_csv(cli):
    cli.fit("x,y / 5,a / 6,b")
    frame = pd.DataFrame(
        {
            "x": [5, 6],
            "wait": pd.to_timedelta(["90min", None]),
            "month": pd.PeriodIndex(["2024-01", None], freq="M"),
        }
    )
    frame.to_parquet("new.parquet")
    expected = frame.assign(prediction=["a", "b"]).to_csv(index=False, lineterminator="\n")
    assert cli("predict", "model.json", "new.parquet", "--append").stdout == expected


def test_formula_like_label_is_escaped_unless_verbatim(cli):
    cli.fit("x,y / 5,+ (positive) / 6,b")
    assert cli.predict("x / 5") == ["'+ (positive)"]
    assert "--verbatim" in cli("predict", "model.json", "new.csv").stderr
    assert cli.predict("x / 5", "--verbatim") == ["+ (positive)"]
