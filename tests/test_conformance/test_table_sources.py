"""Every source of the same table gives the same schema, model and predictions."""

import io
from compression import zstd
from dataclasses import replace
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import treecli
from treecli.data.sources.table_source import FORMATS
from treecli.files import COMPRESSION_SUFFIXES

pytestmark = pytest.mark.filterwarnings("ignore:.*(Left out|read as categories)")
ROW_COUNT = 120


class ColumnType(NamedTuple):
    """Converters from an integer in [0, 1000) to a frame value, CSV text and a workbook cell."""

    to_value: object
    dtype: str = "object"
    to_text: object = None
    to_cell: object = None
    number_format: str = "General"


def make_time_of_day(minutes):
    return time(minutes // 60, minutes % 60)


COLUMN_TYPES = {
    "integer": ColumnType(int, "Int64"),
    "float": ColumnType(lambda number: number / 7 - 50, "float64"),
    "float32": ColumnType(lambda number: number // 20 / 10, "float32"),
    "category": ColumnType(lambda number: "abcde"[number % 5], "category"),
    "text": ColumnType(lambda number: ["é", "a, b", 'say "a"', "x\ny"][number % 4], "str"),
    "boolean": ColumnType(lambda number: number % 2 == 0, "boolean"),
    "date": ColumnType(lambda number: datetime(2024, 1, 1) + timedelta(number), "datetime64[us]"),
    "timestamp": ColumnType(
        lambda number: datetime(2024, 1, 1) + timedelta(minutes=97 * number), "datetime64[us]"
    ),
    "clock": ColumnType(
        make_time_of_day, to_text=lambda number: f"{make_time_of_day(number):%H:%M}"
    ),
    "duration": ColumnType(
        lambda number: timedelta(minutes=3 * number), "timedelta64[us]", number_format="[h]:mm:ss"
    ),
    "percent": ColumnType(
        lambda number: f"{number / 10}%", "str", None, lambda number: number / 1000, "0.0%"
    ),
    "unit": ColumnType(lambda number: f"{number / 10} bhp", "str"),
    "zeros": ColumnType(
        lambda number: f"{number % 12:03}", "str", None, lambda number: number % 12, "000"
    ),
}


class GeneratedTable:
    def __init__(self, seed, directory):
        rng = np.random.default_rng(seed)
        self.directory = directory
        type_names = list(COLUMN_TYPES)
        # The first column determines the target, and the seed cycles it through every type.
        type_names = [
            type_names.pop(seed % len(type_names)),
            *map(str, rng.choice(type_names, 2, replace=False)),
        ]
        numbers = rng.integers(0, 1000, (len(type_names), ROW_COUNT))
        is_missing = rng.random(numbers.shape) < 0.08
        # Row 7 is entirely missing, and must still get a prediction.
        is_missing[:, 7] = True
        self.numbers_by_column = dict(
            zip(type_names, np.where(is_missing, None, numbers).tolist(), strict=True)
        )
        latent_target = numbers[0] // 300 + (numbers[0] % 2) + rng.integers(0, 2, ROW_COUNT)
        self.targets = [
            f"k{value % 3}" if seed % 4 else value + 0.5 for value in latent_target.tolist()
        ]
        self.targets[7] = None

    def list_cells(self, name, converter=None):
        converter = converter or COLUMN_TYPES[name].to_value
        return [
            None if number is None else converter(number) for number in self.numbers_by_column[name]
        ]

    def make_frame(self):
        columns = {
            name: pd.Series(self.list_cells(name), dtype=COLUMN_TYPES[name].dtype)
            for name in self.numbers_by_column
        }
        return pd.DataFrame(columns | {"y": self.targets})

    def make_arrow_table(self):
        return pa.Table.from_pandas(self.make_frame())

    def write_csv(self, suffix=""):
        frame, path = self.make_frame(), self.directory / f"table.csv{suffix}"
        for name in self.numbers_by_column:
            if to_text := COLUMN_TYPES[name].to_text:
                frame[name] = self.list_cells(name, to_text)
        frame.to_csv(path, index=False)
        return path

    def write_parquet(self):
        self.make_frame().to_parquet(path := self.directory / "table.parquet", row_group_size=50)
        return path

    def write_workbook(self):
        workbook = openpyxl.Workbook()
        for column, name in enumerate([*self.numbers_by_column, "y"], 1):
            column_type = COLUMN_TYPES.get(name, ColumnType(None))
            cells = self.targets if name == "y" else self.list_cells(name, column_type.to_cell)
            for row, value in enumerate([name, *cells], 1):
                cell = workbook.active.cell(row, column, value)
                if row > 1 and column_type.number_format != "General":
                    cell.number_format = column_type.number_format
        workbook.save(path := self.directory / "table.xlsx")
        return path


SOURCE_FACTORIES = {
    "frame": GeneratedTable.make_frame,
    "arrow": GeneratedTable.make_arrow_table,
    "parquet": GeneratedTable.write_parquet,
    "workbook": GeneratedTable.write_workbook,
}


def fit_tree(source):
    return treecli.fit(source, algo="cart", prune="none", folds=0, max_depth=5)


def list_normalized_columns(model):
    """Return the model's columns with `held_as` reset, because it depends on the source."""
    return [replace(column, held_as="text") for column in (*model.features, model.target)]


def test_every_file_format_has_a_source_factory():
    assert set(FORMATS.values()) <= SOURCE_FACTORIES.keys()


@pytest.mark.parametrize("source_name", SOURCE_FACTORIES)
@pytest.mark.parametrize("seed", range(2 * len(COLUMN_TYPES)))
def test_source_matches_csv_in_schema_model_and_predictions(source_name, seed, tmp_path):
    table = GeneratedTable(seed, tmp_path)
    csv_path, source = table.write_csv(), SOURCE_FACTORIES[source_name](table)
    expected, actual = fit_tree(csv_path), fit_tree(source)
    assert next(iter(table.numbers_by_column)) in {feature.name for feature in expected.features}
    assert list_normalized_columns(actual) == list_normalized_columns(expected)
    assert actual.export("rules") == expected.export("rules")
    expected_predictions = expected.predict(csv_path).tolist()
    assert len(expected_predictions) == ROW_COUNT and len(set(expected_predictions)) > 1
    assert expected.predict(source).tolist() == expected_predictions
    assert actual.predict(csv_path).tolist() == expected_predictions


@pytest.mark.parametrize("suffix", COMPRESSION_SUFFIXES)
def test_predict_reads_and_writes_compressed_csv(cli, suffix):
    table = GeneratedTable(1, Path())
    cli("fit", table.write_csv(), "--algo", "cart", "-o", "model.json")
    expected = cli("predict", "model.json", "table.csv").rows[1:]
    # pandas needs another package for Zstandard.
    if suffix == ".zst":
        with zstd.open("table.csv.zst", "wb") as file:
            file.write(Path("table.csv").read_bytes())
    else:
        table.write_csv(suffix)
    cli("predict", "model.json", f"table.csv{suffix}", "-o", path := f"out.csv{suffix}")
    output = io.BytesIO(zstd.decompress(Path(path).read_bytes())) if suffix == ".zst" else path
    assert pd.read_csv(output).to_numpy().tolist() == expected
