"""Parsed values depend on the entire column, not on row order, block size or ignored columns."""

import csv
import io
import pickle
import random
import re
import struct
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treecli
from treecli.core.workers import WorkerPool
from treecli.data import encoded_table
from treecli.data.encode import FeatureEncoder
from treecli.data.infer.plan import InferencePlan, InferredSchema, TableProfile
from treecli.data.loading import read_training_data
from treecli.data.options import ColumnOptions, ReadOptions
from treecli.data.sources.csv import reader
from treecli.data.sources.csv.dialect import CsvDialect
from treecli.data.sources.table_source import TableSource
from treecli.observer import Observer

MONTHS = ["May", "May", "June", "Sept", "Jan"]
CELL_GENERATORS = {
    "integer": lambda rng: str(rng.randint(-5, 999)),
    "small integer": lambda rng: str(rng.randint(0, 3)),
    "decimal point": lambda rng: f"{rng.uniform(-9, 9):.{rng.randint(1, 4)}f}",
    "full precision": lambda rng: repr(rng.random()),
    "decimal comma": lambda rng: f"{rng.uniform(0, 9):.2f}".replace(".", ","),
    "ambiguous dot": lambda rng: f"{rng.uniform(1, 9):.3f}",
    "thousands": lambda rng: f"{rng.randint(1, 10 ** rng.randint(2, 7)):,}",
    "currency": lambda rng: f"${rng.randint(1, 99)}.50",
    "code": lambda rng: f"{rng.randint(0, 20):03}",
    "long integer": lambda rng: str(10**17 + rng.randint(0, 9)),
    "text": lambda rng: rng.choice(["red", " red", "Red", "blue", "5more", "a\nb", 'say "a"', "é"]),
    "identifier": lambda rng: f"n{rng.randint(0, 500)}",
    "missing": lambda rng: rng.choice(["", "?", "NA", "null", "-999"]),
    "irregular": lambda rng: rng.choice(["-", "12 kg", "inf", "1e-300"]),
    "iso date": lambda rng: f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
    "timestamp": lambda rng: (
        f"2024-01-02T{rng.randint(0, 23):02}:00:00{rng.choice(['', '', 'Z', '+02:00'])}"
    ),
    "slash date": lambda rng: f"{rng.randint(1, 13)}/{rng.randint(1, 12)}/2024",
    "named month": lambda rng: f"{rng.randint(1, 28)} {rng.choice(MONTHS)} 2024",
}


def make_random_column(rng, row_count):
    primary_kind = rng.choice(list(CELL_GENERATORS))
    secondary_kind = rng.choice([*CELL_GENERATORS, *["missing"] * 9])
    secondary_fraction = rng.choice([0, 0, 0.03, 0.2, 0.5])
    return [
        CELL_GENERATORS[secondary_kind if rng.random() < secondary_fraction else primary_kind](rng)
        for _ in range(row_count)
    ]


def write_csv(path, names, rows, separator):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([names, *rows])
    return path


def load_training_data(path, **options):
    with WorkerPool(1) as workers:
        read_options = ReadOptions.pop_from(options)
        column_options = ColumnOptions.pop_from(options)
        return read_training_data(
            path, read_options, column_options, None, workers, Observer(lambda _: None)
        )


def decode_values(column, values):
    decode = column.categories.__getitem__ if column.categories else float
    cast = int if column.categories else float
    return [None if np.isnan(value) else decode(cast(value)) for value in values]


def summarize_table(path, **options):
    """Return (column types, left-out columns, sorted rows), or the column named by a DataError."""
    try:
        training = load_training_data(path, **options)
    except treecli.DataError as error:
        return re.findall(r"column '\w+'|target|feature", str(error))[:1]
    dataset = training.dataset
    columns = [*dataset.features, dataset.target]
    values = map(decode_values, columns, [*dataset.values, dataset.targets], strict=False)
    types = [vars(column) | {"categories": sorted(column.categories)} for column in columns]
    left_out = {name: reason for name, reason in training.left_out.items() if reason != "ignored"}
    return types, left_out, sorted(zip(*values, strict=True), key=repr)


@pytest.mark.parametrize("seed", range(150))
def test_result_is_independent_of_row_order_block_size_and_ignored_columns(
    tmp_path, monkeypatch, seed
):
    rng = random.Random(seed)
    row_count, separator = rng.choice([4, 15, 60, 250]), rng.choice(",;\t")
    names = [rng.choice(["a", "a", "user_id"]), "b", "y"]
    labels = make_random_column(rng, row_count) if seed % 3 == 0 else rng.choices("pq", k=row_count)
    rows = list(
        zip(
            make_random_column(rng, row_count),
            make_random_column(rng, row_count),
            labels,
            strict=True,
        )
    )
    options = {"sep": separator, "header": True, "na": rng.choice([(), (), "-999"])}
    options["numeric"] = rng.choice([(), (), (), "b"])
    expected = summarize_table(write_csv(tmp_path / "a.csv", names, rows, separator), **options)

    shuffled_path = write_csv(tmp_path / "b.csv", names, rng.sample(rows, row_count), separator)
    assert summarize_table(shuffled_path, **options) == expected
    extended_rows = [
        (cell, *row) for cell, row in zip(make_random_column(rng, row_count), rows, strict=True)
    ]
    path = write_csv(tmp_path / "c.csv", ["extra", *names], extended_rows, separator)
    assert summarize_table(path, ignore="extra", **options) == expected
    monkeypatch.setattr(reader, "BLOCK_BYTES", rng.randint(row_count, row_count * 9))
    monkeypatch.setattr(encoded_table, "MAX_RETAINED_BYTES", rng.choice([0, 10**9]))
    assert summarize_table(shuffled_path, **options) == expected


@pytest.mark.parametrize("seed", range(30))
def test_merged_partition_profiles_give_same_schema_and_values_as_full_table(tmp_path, seed):
    rng = random.Random(seed)
    kinds = rng.sample(
        ["integer", "decimal point", "full precision", "text", "iso date", "named month", "code"], 3
    )
    rows = [[*(CELL_GENERATORS[kind](rng) for kind in kinds), rng.choice("pq")] for _ in range(80)]
    rows[70][0] = "NA"
    path = write_csv(tmp_path / "a.csv", "abcy", rows, ",")
    expected, source = load_training_data(path).dataset, TableSource.from_data(path, ReadOptions())

    def pickle_round_trip(item):
        return pickle.loads(pickle.dumps(item))

    partitions = pickle_round_trip(source.sources[0].make_partitions(rng.randint(50, 500)))
    tables = [block.read_table() for partition in partitions for block in partition.iter_blocks()]
    assert len(partitions) > 1
    plan = InferencePlan(source.header, ReadOptions(), ColumnOptions())
    while not isinstance(plan, InferredSchema):
        profiles = [
            pickle_round_trip(pickle_round_trip(plan).profile_block(table)[0]) for table in tables
        ]
        plan = plan.infer_schema(reduce(TableProfile.merge, profiles))
    assert plan.schema == expected.schema
    encoder = pickle_round_trip(FeatureEncoder(plan.schema, ReadOptions()))
    values = np.hstack([encoder.encode_features(table)[0] for table in tables])
    assert np.array_equal(values, expected.values, equal_nan=True)


def test_parsed_numbers_are_bit_identical_to_python_float(tmp_path):
    rng = random.Random(0)
    texts = ["9007199254740993", "0.1e23", "-0", "5.", ".5", "+1E+2", "1e-400", "0." + "3" * 120]
    for _ in range(3000):
        digits = str(rng.getrandbits(rng.choice([8, 30, 52, 53, 54, 64, 70])))
        point_index = rng.randint(0, len(digits))
        exponent = rng.choice(["", "", f"e{rng.randint(-30, 30)}"])
        texts.append(
            f"{rng.choice(['', '-'])}{digits[:point_index]}.{digits[point_index:]}{exponent}"
        )
    for decimal in ".,":
        rows = [(text.replace(".", decimal), "p") for text in texts]
        values = load_training_data(
            write_csv(tmp_path / "a.csv", "xy", rows, ";"), decimal=decimal
        ).dataset.values[0]
        assert values.tobytes() == struct.pack(f"{len(texts)}d", *map(float, texts))


@given(st.lists(st.sampled_from(["a", "1", ",", '"', '""', "\n", "\r\n", "\r"]), max_size=30))
def test_records_match_csv_module_at_any_block_boundary(tokens):
    text, dialect = "".join(tokens) + "\n", CsvDialect(",", '"')
    expected = list(csv.reader(io.StringIO(text + "end\n", newline="")))[:-1]

    def read_rows(content):
        records = dialect.read_records(content.encode(), 1)
        return [row.cells for row in records if row.cells != [""] and not row.has_open_quote]

    actual = read_rows(text)
    assert actual == [cells for cells in expected if cells not in ([], [""])]
    for prefix_length in range(len(text)):
        head = text[: prefix_length // 2].encode()
        tail = text[prefix_length // 2 : prefix_length].encode()
        end = len(dialect.split_at_last_row(head, tail)[0])
        assert read_rows(text[:end]) + read_rows(text[end:]) == actual


def test_all_rows_are_kept_when_first_block_underestimates_row_count(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_BYTES", 1 << 18)
    long_rows = f"1.5,2.5,{'p' * 200}\n" * 2000
    short_rows = "".join(f"{n}.5,3,q\n" for n in range(300_000))
    Path(tmp_path / "a.csv").write_text("a,b,y\n" + long_rows + short_rows + "7,8,\n")
    dataset = load_training_data(tmp_path / "a.csv").dataset
    assert np.array_equal(dataset.values[0], [1.5] * 2000 + [n + 0.5 for n in range(300_000)])
    assert np.array_equal(dataset.values[1], [2.5] * 2000 + [3] * 300_000)
