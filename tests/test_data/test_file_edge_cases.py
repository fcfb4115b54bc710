"""Files exported by other programs, and files whose first rows are not representative."""

import gzip
import io
import random
import tracemalloc
import zipfile
from pathlib import Path

import pytest
from tables import get_dataset_path


def get_feature_kinds(cli):
    return {column.name: column.kind for column in cli.features}


@pytest.mark.parametrize("step", [1, -1])
def test_ambiguous_dot_separator_is_rejected_in_any_row_order(cli, step):
    prices = [f"{price:,}".replace(",", ".") for price in range(100, 1500, 10)][::step]
    content = "price;y / " + " / ".join(f"{price};{'ab'['.' in price]}" for price in prices)
    assert "--decimal . or --thousands ." in cli.expect_error("fit", cli.write_table(content))
    assert "price ≤ 995 " in cli.fit(content, "--thousands", ".").stdout


def test_may_parses_as_abbreviated_and_full_month_name(cli):
    content = "d,y / 1 May 2024,a / 2 May 2024,a / 3 May 2024,a / 1 June 2024,b"
    assert "d ≤ 2024-05-17 " in cli.fit(content).stdout
    assert cli.predict("d / 2 Sept 2024 / 2 Jan 2024 / 2 december 2024") == ["b", "a", "b"]


def test_long_integers_in_last_rows_get_precision_note(cli):
    cells = [*range(100, 170), 10**16 + 1, 10**16]
    assert "15 digits" in cli.fit("x,y / " + " / ".join(f"{n},{'ab'[n % 2]}" for n in cells)).stderr


def test_space_before_quote_is_skipped_late_in_file(cli):
    cli.fit("x,c,y / 5,red,a / 5,blue,b")
    content = b"x,c\n" + b"1,blue\n" * 30_000 + b'1, "red"\n'
    result = cli("predict", "model.json", stdin=content)
    assert (result.rows[-1], result.stderr) == (["a"], "")


def test_semicolon_separator_is_detected_when_cells_contain_commas(cli):
    cli.fit('shop;price, EUR;y / A;43,5;p / "B; C";35,5;q / A;69,4;p / "B; C";79,4;q')
    assert get_feature_kinds(cli) == {"shop": "category", "price, EUR": "number"}


@pytest.mark.parametrize(
    "content",
    [
        'size,note,y / 1,x,a / 2,",b / 3,",b / 4,z,a',
        'size,note,y / 1,x,a / 2,"big,b / 3,6",b / 4,z,a',
        'size,note / 1,x / 2," / 3," / 4,z',
    ],
)
def test_stray_quotes_on_adjacent_lines_are_rejected(cli, content):
    cli.fit("size,y / 5,a / 7,b")
    for command in (["fit"], ["predict", "model.json"]):
        assert "line 3: column 'note' opens a quote" in cli.expect_error(
            *command, cli.write_table(content)
        )


def test_quoted_multiline_cell_is_accepted(cli):
    content = 'x,to,y / 5,"Flat 1, Hill St / Reno, NV",a / 7,here,b'
    assert cli.fit(content, "--json").json["rows"] == 2


@pytest.mark.parametrize("header", ["'age','y'", "age,y"])
def test_single_quoted_cells_require_quote_option(cli, header):
    content = f"{header} / '40','r' / '50','n, or not' / '45','n, or not' / '61','r'"
    assert "--quote" in cli.expect_error("fit", cli.write_table(content))
    assert "--quote" in cli.expect_error("fit", cli.write_table(content.replace(", or not", "")))
    assert "age ≤ 42.5 → 100% r (1 row; predicts r)" in cli.fit(content, "--quote", "'").stdout


def test_survey_export_requires_header_rows_option(cli):
    content = (
        'Q1,Q2,y / "Your age, / in years",Colour?,Happy? / '
        + ",".join(f'"{{""ImportId"":""QID{n}""}}"' for n in range(3))
        + " / 30,red,a / 40,blue,b / 50,red,a"
    )
    for options in ((), ("--ignore", "Q1"), ("--header-rows", 2)):
        assert "--header-rows 3" in cli.expect_error("fit", cli.write_table(content), *options)
    assert cli.fit(content, "--header-rows", 3, "--json").json["rows"] == 3
    assert cli.predict(content, "--header-rows", 3) == ["a", "b", "a"]


def test_r_row_names_are_detected_only_if_quoted_unique_and_space_separated(cli):
    content = '"x" "c" "y" / "1" 1.5 "p" "a" / "2" 2.5 "p q" "b"'
    assert "--sep space" in cli.expect_error("fit", cli.write_table(content))
    assert "row names" in cli.fit(content, "--sep", "space").stderr
    assert get_feature_kinds(cli) == {"x": "number", "c": "category"}
    assert cli.predict(content, "--sep", "space") == ["a", "b"]
    extra_rows = "".join(f' / "{n}" 1 "p" "a"' for n in range(3, 60))
    for invalid_content in (
        content.replace('"2"', "2"),
        content.replace('"2"', '"1"'),
        content + extra_rows * 2,
    ):
        cli.expect_error("fit", cli.write_table(invalid_content), "--sep", "space")
    for invalid_content in ("price,y / 1,5,a / 2,5,b", 'x,y / "1",5,a / "2",6,b'):
        assert "3 cells, not 2" in cli.expect_error("fit", cli.write_table(invalid_content))


def test_space_aligned_columns_give_same_tree_as_csv(cli):
    content = b"   x  c    y\n 1.5  red  a  \n12.5  blue b\n"
    assert (
        cli.fit(content, "--sep", "space").stdout
        == cli.fit("x,c,y / 1.5,red,a / 12.5,blue,b").stdout
    )


def test_many_invalid_cells_in_numeric_column_require_numeric_option(cli):
    invalid_cells = [f"{120 + n % 222} - 130" for n in range(247)]
    content = "x,y / " + " / ".join(
        [f"{n}.5,a" for n in range(1200)] + [f"{cell},b" for cell in invalid_cells]
    )
    message = cli.expect_error("fit", cli.write_table(content))
    assert all(phrase in message for phrase in ("247", "'120 - 130', '121 - 130'", "--numeric"))
    assert "--na for each spelling" in message
    assert "247 cells that are not numbers" in cli.fit(content, "--numeric", "x").stderr
    result = cli("predict", "model.json", stdin="x\nabout 7\n7\n")
    assert result.rows[1:] == [["b"], ["a"]] and "'about 7'" in result.stderr
    assert "'p'" in cli.expect_error("fit", cli.write_table("x,y / p,a / q,b"), "--numeric", "x")


def test_column_with_two_date_formats_requires_both(cli):
    content = "d,y / 01-02-07,a / 01-03-07,a / 01-04-07,a / 01-05-07,a / 3/18/2009,b"
    slash_format_option = ("--date-format", "%m/%d/%Y")
    assert "line 2: column 'd' has '01-02-07'" in cli.expect_error(
        "fit", cli.write_table(content), *slash_format_option
    )
    assert (
        "d ≤ 2008-02-" in cli.fit(content, *slash_format_option, "--date-format", "%m-%d-%y").stdout
    )
    assert cli.predict(content) == list("aaaab")


def test_each_column_uses_date_format_that_parses_all_its_cells(cli):
    format_options = ("--date-format", "%d/%m/%Y", "--date-format", "%m/%d/%Y")
    content = "eu,us,y / 13/1/2024,1/3/2024,a / 13/1/2024,1/13/2024,b"
    assert "us ≤ 2024-01-08 " in cli.fit(content, *format_options).stdout
    assert cli.predict(content, *format_options) == ["a", "b"]


def test_max_sql_server_timestamp_parses_as_date(cli):
    content = "t,y / 2024-01-01 10:00:00.1234567,a / 9999-12-31 23:59:59.9999999,b"
    cli.fit(content)
    assert get_feature_kinds(cli) == {"t": "date"} and cli.predict(content) == ["a", "b"]


def write_zip(members):
    with zipfile.ZipFile("data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return "data.zip"


def test_zip_must_contain_one_table_excluding_macos_metadata(cli):
    iris = get_dataset_path("iris").read_bytes()
    members = {"a/": "", "a/iris.csv": iris, "a/.DS_Store": "x", "__MACOSX/a/._iris.csv": "x"}
    assert cli("gini", write_zip(members)).stdout == cli("gini", stdin=iris).stdout
    assert "'a.csv', 'b.csv'" in cli.expect_error("gini", write_zip({"a.csv": iris, "b.csv": iris}))


def test_zip_is_streamed_in_bounded_memory(cli):
    cli.fit("x,y / 5,a / 7,b")
    write_zip({"data.csv": "x,note\n" + f"5,{'z' * 997}\n" * 40_000})
    tracemalloc.start()
    cli("predict", "model.json", "data.zip", "-o", "out.csv")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert Path("out.csv").read_text() == "prediction\n" + "a\n" * 40_000
    assert peak_bytes < 20_000_000


def test_compressed_output_stores_uncompressed_file_name(cli):
    cli.fit("x,y / 5,a / 7,b")
    for name in ("out.csv.gz", "out.csv.zip"):
        cli("predict", "model.json", "data.csv", "-o", name)
    compressed = Path("out.csv.gz").read_bytes()
    assert compressed[10:18] == b"out.csv\0"
    assert zipfile.ZipFile("out.csv.zip").read("out.csv") == gzip.decompress(compressed)


@pytest.mark.parametrize("name", ["file:iris.csv", "iris[1].csv"])
def test_existing_file_name_is_not_parsed_as_url_or_glob(cli, name):
    assert (
        cli("gini", cli.write_table(get_dataset_path("iris").read_bytes(), name), "--json").json[
            "rows"
        ]
        == 150
    )


def test_unsupported_file_format_is_named_in_error(cli):
    arff = b"% A comment\n@RELATION r\n@attribute x {a,b,c}\n@data\na\n"
    assert "ARFF" in cli.expect_error("fit", cli.write_table(arff, "r.arff"))
    assert "ARFF" in cli.expect_error("fit", stdin=io.BytesIO(arff))
    cli.fit("x,y / 5,a / 7,b")
    assert ".png" in cli.expect_error(
        "predict", "model.json", "data.csv", "-o", "out.png", exit_code=2
    )
    assert not Path("out.png").exists()


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Id", [*range(1, 151), 150]),
        ("index", random.Random(0).sample(range(190), 151)),
        ("row", range(2, 153)),
        ("n", random.Random(0).sample(range(151), 151)),
    ],
)
def test_identifier_is_detected_when_shuffled_offset_or_with_one_duplicate(cli, name, cells):
    header, *rows = get_dataset_path("iris").read_text().splitlines()
    lines = map("{},{}".format, [name, *cells], [header, *rows, rows[-1]], strict=False)
    result = cli("gini", cli.write_table(" / ".join(lines)), "--json").json
    assert result["left_out"] == {name: "identifier"}


def test_equivalent_text_matches_training_category(cli):
    cli.fit("code,y / 1,a / 1,a / 1,a / 2,b / 3,a / Ab,c", "--categorical", "code")
    assert cli.predict("code / 2.0 / 02 / +2e0 / ２ / aＢ / 2.5") == list("bbbbca")
    cli.fit("code,y / 1,a / 1,a / 1,a / 2,b / 2.0,c", "--categorical", "code")
    assert cli.predict("code / 2 / 2.0 / 2.00") == list("bca")
    cli.fit("on,y / true,a / false,b")
    assert cli.predict("on / 0 / 1 / FALSE") == list("bab")


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (("--quote", "ab"), "--quote must be one punctuation"),
        (("--quote", ";", "--sep", ";"), "not the separator"),
        (("--header-rows", 0), "1 or more"),
        (("--header-rows", 2, "--no-header"), "--skip-rows"),
        (("--sheet", "one"), ".xlsx"),
    ],
)
def test_invalid_read_options_are_usage_errors(cli, options, expected_message):
    assert expected_message in cli.expect_error(
        "fit", get_dataset_path("iris"), *options, exit_code=2
    )


@pytest.mark.parametrize("second_row", [",", ""])
def test_empty_second_header_row_drops_no_data_row(cli, second_row):
    assert (
        cli.fit(f"x,y / {second_row} / 5,a / 7,b", "--header-rows", 2, "--json").json["rows"] == 2
    )
