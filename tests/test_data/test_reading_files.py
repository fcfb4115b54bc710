"""CSV parsing: each variant of a file gives the same result as its clean form, or an error."""

import bz2
import csv
import gzip
import io
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from tables import get_dataset_path

from treecli import DataError
from treecli.data.options import ReadOptions
from treecli.data.sources.table_source import TableSource

CLEAN_CSV = "size,café,y\n1.5,crème,a\n2.5,noir,b\n3.5,,a\n4.5,noir,b\n5.5,noir,a\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV.replace(",", " , ").replace("\n", " \n"),
        CLEAN_CSV.replace("é", "e\u0301").replace("è", "e\u0300"),
        CLEAN_CSV.replace("noir,b", "noir\u00a0,b", 1),
        *(
            CLEAN_CSV.replace("\n", line_ending)
            for line_ending in ("\r\n", "\r", "\r\r\n", "\n\n", "\n,,\n", "\n  \n")
        ),
        CLEAN_CSV.rstrip(),
        "\n\n" + CLEAN_CSV + "\n\n",
        "\ufeff" + CLEAN_CSV,
        CLEAN_CSV.replace("\n", ",\n"),
        CLEAN_CSV.replace("\n", ",,,\n"),
        CLEAN_CSV.replace("y\n", "y,\n"),
        CLEAN_CSV.replace("a\n", "a,\n").replace("b\n", "b,\n"),
        "," + CLEAN_CSV.replace("\n", "\n,")[:-1],
        *(CLEAN_CSV.replace(",", separator) for separator in ";\t|"),
        CLEAN_CSV.replace(",", ";").replace(".", ","),
        CLEAN_CSV.replace(",", "\t").replace(".", ","),
        CLEAN_CSV.replace(",noir", ', "noir"'),
        re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN_CSV),
        CLEAN_CSV.replace(",,", ",?,"),
    ],
)
def test_csv_variant_gives_same_output_as_clean_file(cli, content):
    expected = cli.fit(CLEAN_CSV.encode())
    actual = cli.fit(content.encode())
    assert (actual.stdout, actual.stderr) == (expected.stdout, "")
    assert (
        cli("fit", "--prune", "none", "--folds", 0, stdin=content.encode()).stdout
        == expected.stdout
    )


@pytest.mark.parametrize(
    ("content", "suggested_option"),
    [
        ("Sales report\n" + CLEAN_CSV, "--skip-rows 1"),
        ("Sales report,,\n,,\n" + CLEAN_CSV, "--skip-rows 2"),
        ("# made today\n# by hand\n" + CLEAN_CSV, "--skip-rows 2"),
        ("Report\n\n" + CLEAN_CSV.replace(",", ";"), "--skip-rows 2"),
        ("sep=;\n" + CLEAN_CSV.replace(",", ";"), "--skip-rows 1"),
    ],
)
def test_suggested_skip_rows_option_skips_lines_above_header(cli, content, suggested_option):
    assert suggested_option in cli.expect_error("fit", cli.write_table(content.encode()))
    assert (
        cli.fit(content.encode(), *suggested_option.split()).stdout
        == cli.fit(CLEAN_CSV.encode()).stdout
    )


@pytest.mark.parametrize("name", ["iris", "weather", "vote"])
def test_headerless_file_requires_no_header_option(cli, name):
    header, rows = get_dataset_path(name).read_bytes().split(b"\n", 1)
    assert "--no-header" in cli.expect_error("gini", cli.write_table(rows))
    result = cli("gini", "data.csv", "--no-header", "--json").json
    assert (result["rows"], result["target"]) == (
        rows.count(b"\n"),
        f"column{header.count(b',') + 1}",
    )


def test_numeric_column_names_are_accepted(cli):
    assert "2019 ≤" in cli.fit("2019,2020,y / 5,6,a / 7,8,b").stdout
    assert "7.5 ≤" in cli.fit("7.5,y / 5,a / 7,b", "--header").stdout


@pytest.mark.parametrize(
    ("table", "expected_message"),
    [
        ("x,z,y / 1,2,a / 3,b / 4,5,a", "line 3: the row has 2 cells, not 3"),
        ("x,z,y / 1,2,a /  / 3,4,5,b / 4,5,a", "line 4: the row has 4 cells, not 3"),
        ("x,y / 1,2,a / 3,4,b", "line 2: the row has 3 cells, not 2"),
        ('x,y / "p / q",a / 3 / 4,b', "line 4: the row has 1 cell"),
        ('x,y / 1,a / 2,"b / 3,c', "line 3: a quote is opened"),
        ("x,x,y / 1,2,a", "2 columns are named 'x'"),
        ("x,y", "no rows"),
        ("", "is empty"),
        ("y / a / b", "only one column"),
        ("x,z,y / cm,kg, / 1,2,a / 3,4,b / 5,6,a", "--header-rows 2"),
        ("c,x,y / p,1,a / q,2,b / Total,3,", "row of totals"),
        ("c,y / p,a / q,b / c,y / p,a", "line 4: the header is repeated"),
    ],
)
def test_malformed_table_error_names_cause_for_file_and_stdin(cli, table, expected_message):
    assert expected_message in cli.expect_error("fit", cli.write_table(table))
    assert expected_message in cli.expect_error("fit", stdin=Path("data.csv").read_bytes())


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-8-sig"])
def test_non_utf8_file_requires_encoding_option(cli, encoding):
    content = CLEAN_CSV.encode(encoding)
    if encoding != "utf-8-sig":
        assert "--encoding" in cli.expect_error("fit", cli.write_table(content))
    assert cli.fit(content, "--encoding", encoding).stdout == cli.fit(CLEAN_CSV.encode()).stdout


def test_invalid_byte_late_in_file_suggests_encoding_option(cli):
    assert "--encoding" in cli.expect_error(
        "fit", cli.write_table(b"c,y\n" + b"p,a\n" * 200_000 + b"\xe9,b\n")
    )


def test_gbk_file_with_wide_characters_prints_aligned_table(cli):
    table = "编号,色泽,含糖率,好瓜\n1,青绿,0.46,是\n2,乌黑,0.37,是\n3,浅白,0.09,否\n4,青绿,0.1,否\n"
    assert (
        "含糖率 ≤ 0.235 → 0% 是 (2 rows; predicts 否)"
        in cli.fit(table.encode("gbk"), "--encoding", "gbk").stdout
    )
    text = cli("gini", "data.csv", "--encoding", "gbk").stdout
    assert "编号 (identifier)" in text
    lines = [line.removesuffix("  ← best") for line in text.splitlines()]
    rows = [line for line in lines if line.startswith(("Feature", "含糖率", "色泽"))]
    assert len(rows) == 3 and len(set(map(cell_len, rows))) == 1


def test_gzip_file_is_read_and_corrupt_archives_are_rejected(cli):
    compressed = gzip.compress(CLEAN_CSV.encode())
    assert (
        cli("gini", cli.write_table(compressed, "a.csv.gz")).stdout
        == cli("gini", stdin=CLEAN_CSV).stdout
    )
    assert "Cannot read b.csv.gz" in cli.expect_error(
        "gini", cli.write_table(compressed[:-20], "b.csv.gz")
    )
    assert "Cannot read c.zip" in cli.expect_error("gini", cli.write_table(b"junk", "c.zip"))


cell_strategy = st.text(st.sampled_from(list("ab1 ,;|\t\"'\n\ré中\\")), max_size=6).map(
    lambda text: text and f"x{text}x"
)


@given(
    st.integers(2, 4).flatmap(
        lambda column_count: st.lists(
            st.lists(cell_strategy, min_size=column_count, max_size=column_count),
            min_size=1,
            max_size=8,
        )
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([None, "utf-16"]),
)
def test_csv_round_trips_with_any_separator_quoting_and_line_ending(
    tmp_path, rows, separator, quoting, line_ending, encoding
):
    names, lines = [f"name{index}" for index in range(len(rows[0]))], []
    for row in (names, *rows):
        line = io.StringIO()
        csv.writer(line, delimiter=separator, quoting=quoting).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n") + line_ending)
    (tmp_path / "table.csv").write_bytes("".join(lines).encode(encoding or "utf-8"))

    def read_table(**options):
        source = TableSource.from_data(
            tmp_path / "table.csv", ReadOptions(encoding=encoding, **options)
        )
        return next(source.iter_blocks()).read_table()

    try:
        table = read_table()
    except DataError as error:
        # A quoted cell whose lines parse as complete rows is ambiguous; --sep resolves it.
        assert "absorbs the next rows" in str(error) and "--sep" in str(error)
        table = read_table(sep=separator)
    assert table.header.names == names
    columns = (table.get_cells(name).text.to_pylist() for name in names)
    assert [list(row) for row in zip(*columns, strict=True)] == rows


def test_stray_quotes_and_multiline_cells_are_parsed_across_blocks(cli):
    cli.fit("x,y / 5,a / 6,b")
    notes = ['6" pipe', "one\ntwo\nthree\nfour", "plain"] * 30_000
    content = "x,note\n" + "".join(
        f'5,"{note}"\n' if "\n" in note else f"5,{note}\n" for note in notes
    )
    assert [
        row[0] for row in cli("predict", "model.json", "--keep", "note", stdin=content).rows[1:]
    ] == notes
    assert "line 180002:" in cli.expect_error("predict", "model.json", stdin=content + "oops,z\n")


def test_stray_quotes_enclosing_rows_are_rejected_unless_sep_option(cli):
    content = 'x,n,y / 5,",a / 6,foo,a / 7,",b / 8,k,b'
    assert "line 2: column 'n' opens a quote" in cli.expect_error("fit", cli.write_table(content))
    assert cli.fit(content, "--sep", ",", "--json").json["rows"] == 2


@pytest.mark.parametrize("separator", ["\t", ";"])
def test_separator_is_detected_when_every_line_contains_a_comma(cli, separator):
    content = "city, state_y" + " / Austin, TX_p / Reno, NV_q" * 50
    assert (
        "city, state = Reno, NV → 100% q (50 rows; predicts q)"
        in cli.fit(content.replace("_", separator)).stdout
    )


def test_compressed_stdin_is_rejected(cli):
    for compress in (gzip.compress, bz2.compress):
        assert "compressed" in cli.expect_error(
            "fit", stdin=compress(get_dataset_path("weather").read_bytes())
        )


def test_single_column_may_be_quoted_with_a_separator_character(cli):
    cli.fit("a,y / x,p / z,q")
    assert cli.predict("|a| / |z| / |x|", "--quote", "|") == ["q", "p"]
