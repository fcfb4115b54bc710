"""Parsing of cell formats: units, parenthesized negatives, times, NA and codes."""

import shlex

import pytest
from tables import get_dataset_path

NUMBERS = [index + 0.5 for index in range(40)]


def make_table(cells, labels=None, separator=","):
    """Return CSV bytes with x = `cells`; y defaults to a in the first half and b in the second."""
    labels = labels or ["ab"[2 * index >= len(cells)] for index in range(len(cells))]
    rows = [("x", "y"), *zip(cells, labels, strict=True)]
    return "\n".join(separator.join(f'"{cell}"' for cell in row) for row in rows).encode()


def get_feature(cli, name="x"):
    return next(feature for feature in cli.features if feature.name == name)


@pytest.mark.parametrize(
    ("cell_format", "unit"),
    [
        ("{} bhp", "bhp"),
        ("{} km/l", "km/l"),
        ("{}kg", "kg"),
        ("{} sq ft", "sq ft"),
        ("{} Miles", "Miles"),
        ("{} 公里", "公里"),
        ("R$ {}", "R$"),
        ("Rs. {}", "Rs."),
        ("{} EUR", "EUR"),
    ],
)
@pytest.mark.parametrize("options", [(), ("--numeric", "x")])
def test_numbers_with_common_unit_are_numeric(cli, cell_format, unit, options):
    cli.fit(make_table(list(map(cell_format.format, NUMBERS))), *options)
    assert (get_feature(cli).kind, get_feature(cli).unit) == ("number", unit)
    cells = [cell_format.format(19.9), cell_format.format(20.1), "19.9", "20.1"]
    assert cli.predict(make_table(cells)) == list("abab")


def test_currency_with_european_separators_is_numeric(cli):
    cells = [f"R$ {index}.200,50" for index in range(1, 41)]
    assert "20700.5" in cli.fit(make_table(cells, separator=";")).stdout.replace(",", "")
    assert cli.predict(make_table(["R$ 999,00", "R$ 21.000,00"], separator=";")) == ["a", "b"]


def test_unit_without_number_is_missing(cli):
    cli.fit(make_table([f"{number} bhp" for number in NUMBERS] + [" bhp", "null bhp"]))
    assert get_feature(cli).kind == "number" and get_feature(cli).has_gaps


def test_predict_rejects_different_unit(cli):
    cli.fit(make_table([f"{number} kg" for number in NUMBERS]))
    assert "'5 lb'" in cli.expect_error("predict", "model.json", cli.write_table("x / 5 lb"))


@pytest.mark.parametrize("format_spec", ["A{}", "{}th", "{}A", "{} PM", "{} Series", "{} kg|{} lb"])
def test_codes_and_mixed_units_are_categorical(cli, format_spec):
    cell_formats = format_spec.split("|")
    cells = [cell_formats[index % len(cell_formats)].format(index // 4 + 4) for index in range(60)]
    cli.fit(make_table(cells))
    assert get_feature(cli).kind == "category"


@pytest.mark.parametrize("negative_format", ["(${})", "$({})", "({})"])
def test_parenthesized_amount_is_negative(cli, negative_format):
    cells = [*map(negative_format.format, NUMBERS), *map("${}".format, NUMBERS)]
    assert "x ≤ 0" in cli.fit(make_table(cells)).stdout
    assert not get_feature(cli).has_gaps
    assert cli.predict(make_table(["($17.25)", "$13.50", "-$1"])) == list("aba")


def test_times_are_ordered_and_printed_as_times(cli):
    cells = [f"{hour:02}:{minute:02}" for hour in range(4, 16) for minute in (0, 30)]
    assert "x ≤ 09:45" in cli.fit(make_table(cells)).stdout
    cells = ["9:45", "09:45:01", "9:00 AM", "9:00 PM", "12:10 am"]
    assert cli.predict(make_table(cells)) == list("ababa")


def test_time_target_is_predicted_in_seconds(cli):
    times = [f"09:{minute:02}" for minute in range(40)]
    assert "predicted in seconds" in cli.fit(make_table(NUMBERS, times)).stderr
    assert cli.predict("x / 1.5") == [str(9 * 3600 + 60)]


@pytest.mark.parametrize("na_text", ["NA", "NaN", "NULL", "<NA>"])
@pytest.mark.parametrize(
    "category_pair", ["male female", "YES NO", "TRUE FALSE", "MALE FEMALE", "M F"]
)
def test_na_in_text_column_is_missing_unless_keep_na(cli, na_text, category_pair):
    first, second = category_pair.split()
    content = make_table([first] * 3 + [na_text] + [second] * 4, [*"aaaabbb", na_text])
    notes = cli.fit(content).stderr
    assert "read as missing" in notes and "--keep-na" in notes and "Left out 1 row" in notes
    assert get_feature(cli).categories == (first, second)
    na_prediction, empty_prediction = cli.predict(make_table([na_text, ""]))
    assert na_prediction == empty_prediction
    cli.fit(content, "--keep-na")
    assert get_feature(cli).categories == (first, na_text, second)


def test_na_among_uppercase_codes_is_a_category(cli):
    assert "--na NA" in cli.fit(make_table(["EU", "US", "NA", "APAC", "NULL", "EU"])).stderr
    assert get_feature(cli).categories == ("EU", "US", "NA", "APAC")


def test_na_is_not_a_category_of_penguins_sex_column(cli):
    cli("fit", get_dataset_path("penguins"), "--target", "species")
    assert set(get_feature(cli, "sex").categories) == {"male", "female"}


@pytest.mark.parametrize(
    "cells",
    [
        [*(str(94100 + index) for index in range(21)), "94105-1234"] * 3,
        [*map(str, range(1, 17))] * 6 + [*"ABCD", "C D", "13 15"],
    ],
    ids=["postal codes", "integers and letters"],
)
def test_integers_mixed_with_codes_are_categorical(cli, cells):
    assert "'x' is read as categories" in cli.fit(make_table(cells)).stderr
    assert set(get_feature(cli).categories) == set(cells)


@pytest.mark.parametrize("invalid_cell", ["45K", "20000-30000"])
def test_invalid_cell_among_equal_width_integers_is_rejected(cli, invalid_cell):
    content = make_table([*range(20_000, 60_000, 500), invalid_cell])
    assert f"'{invalid_cell}' among its numbers" in cli.expect_error(
        "fit", cli.write_table(content)
    )


def test_ambiguous_duration_format_is_rejected(cli):
    content = make_table(["20:30", "59:30", "1:00:30", "1:19:30"])
    assert "'59:30', which could be hours or minutes" in cli.expect_error(
        "fit", cli.write_table(content)
    )


def test_most_frequent_unit_is_detected_among_many_rare_suffixes(cli):
    rare_suffix_cells = [f"5 {first}{second}z" for first in "abcdefgh" for second in "abcdefgh"]
    cli.fit(
        make_table([*rare_suffix_cells, *(f"{index}.5 kg" for index in range(200))]),
        "--numeric",
        "x",
    )
    assert get_feature(cli).unit == "kg"


def test_one_error_suggests_options_that_fix_all_numeric_columns(cli):
    rows = [f"{number},{number},{number},{'ab'[number > 20]}" for number in NUMBERS]
    content = " / ".join(["a,b c,d,y", *rows, "for,NEW,-,a"])
    message = cli.expect_error("fit", cli.write_table(content))
    assert all(text in message for text in ("'for'", "'NEW'", "'-'"))
    cli.fit(content, *shlex.split(message.partition("add: ")[2]))
    assert [feature.kind for feature in cli.features] == ["number"] * 3


def test_two_digit_year_with_ambiguous_century_is_rejected(cli):
    def get_error_message(year):
        content = make_table([f"20/06/{year}", "21/07/85", "25/01/99", "13/02/01"])
        return cli.expect_error("fit", cli.write_table(content))

    assert get_error_message(35) == get_error_message(55).replace("55", "35")


def test_placeholder_row_above_header_requires_skip_rows(cli):
    rows = [f"{number},{number},{'ab'[number > 20]}" for number in NUMBERS]
    content = " / ".join(["X1,X2,Y", "limit,age,default", *rows])
    message = cli.expect_error("fit", cli.write_table(content))
    assert "--skip-rows 1" in message and "--header-rows 2" in message
    assert "limit ≤ 20" in cli.fit(content, "--skip-rows", 1).stdout
