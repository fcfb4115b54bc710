"""Type inference for features (number, date, category, identifier) and for the target."""

from datetime import datetime

import pytest

from treecli.core import limits


def make_table(name, cells, separator=","):
    """Return table text with `cells` in column `name`, a second feature and alternating labels."""
    rows = [
        (name, "other", "y"),
        *((cell, "pq"[index % 3 == 0], "ab"[index % 2]) for index, cell in enumerate(cells)),
    ]
    return " / ".join(separator.join(map(str, row)) for row in rows)


def get_feature_fields(cli, name):
    """Return the fields of the last fit's feature `name`, even if unused; None if left out."""
    return next(
        (convert_to_dict(feature) for feature in cli.features if feature.name == name), None
    )


def convert_to_dict(feature):
    return vars(feature) | {"categories": list(feature.categories)}


NUMERIC_CELLS = [f"{n}.5" for n in range(20)]


@pytest.mark.parametrize(
    ("na_text", "flags"),
    [("N/A", []), *((na_text, ["--keep-na"]) for na_text in ("NA", "NaN", "null"))],
)
def test_na_text_is_missing_in_numeric_column_and_a_category_in_text_column(cli, na_text, flags):
    content = f"x,c,y / 1.5,p,a / {na_text},q,b / 2.5,{na_text},a / 3.5,None,{na_text}"
    for options in (["--ignore", "x", *flags], flags):
        assert f"'{na_text}' in 'y' is read as a category" in cli.fit(content, *options).stderr
        assert get_feature_fields(cli, "c")["categories"] == ["p", "q", na_text, "None"]
        assert cli.predict(content)[3] == na_text
    assert (
        get_feature_fields(cli, "x")["kind"] == "number"
        and get_feature_fields(cli, "x")["has_gaps"]
    )


@pytest.mark.parametrize("options", [(), ("--task", "classification")])
def test_na_among_numeric_labels_is_missing(cli, options):
    content = "x,y / 5,0 / 6,1 / 7,NA / 8,0 / 9,1"
    assert "Left out 1 row without a target" in cli.fit(content, *options).stderr
    cli.fit(content.replace("NA", "1"), *options)
    assert cli("evaluate", "model.json", cli.write_table(content), "--json").json["rows"] == 4


def test_na_among_country_codes_is_a_category_unless_na_option(cli):
    assert "--na NA" in cli.fit(make_table("country", ["NA", "ZA", "ZA"])).stderr
    assert cli.fit(make_table("country", ["NA", "ZA", "ZA"]), "--na", "NA").stderr == ""
    assert get_feature_fields(cli, "country")["categories"] == ["ZA"]


def test_numeric_na_option_is_stored_in_model(cli):
    assert (
        "x is missing → 100% b (1 row; predicts b)"
        in cli.fit("x,y / 1,a / -999,b / 3,a", "--na", "-999").stdout
    )
    assert cli.predict("x / -999 / -998") == ["b", "a"]


@pytest.mark.parametrize(
    ("low", "high", "options", "threshold"),
    [
        ("1,5", "2,5", (), "2"),
        ("1.000,5", "2.000,5", (), "1500.5"),
        ("1,000.5", "2,000.5", (), "1500.5"),
        ("1,000,000", "2,000", (), "501000"),
        ("1\u202f000,5", "2 000,5", (), "1500.5"),
        ("1,234", "1,236", ("--decimal", ","), "1.235"),
        ("1,234", "1,236", ("--thousands", ","), "1235"),
        ("1.234", "1.236", ("--thousands", "."), "1235"),
        ("1.234", "1.236", (), "1.235"),
        ("−3", "+1E1", (), "3.5"),
    ],
)
def test_number_formats_are_parsed(cli, low, high, options, threshold):
    content = f"x;y / {low};a / {high};b"
    assert f"x ≤ {threshold} " in cli.fit(content, *options).stdout
    assert cli.predict(content) == ["a", "b"]


@pytest.mark.parametrize(
    "content",
    ["x;y / 1,234;a / 2,345;b", 'x,y / "1,234",a / 950,b', "x;z;y / 1.234;1,5;a / 950;2,5;b"],
)
def test_ambiguous_number_separator_is_rejected(cli, content):
    message = cli.expect_error("fit", cli.write_table(content))
    assert "--decimal" in message and "--thousands" in message and "line 2" in message


def test_other_column_resolves_ambiguous_comma(cli):
    assert "x ≤ 1.235 " in cli.fit("x;z;y / 1,234;1,5;a / 1,236;1,5;b").stdout


@pytest.mark.parametrize("cell", ["12 kg", "inf", "-Infinity", "1e999"])
def test_invalid_cell_in_numeric_column_is_rejected_with_remedies(cli, cell):
    content = make_table("x", [*NUMERIC_CELLS, cell])
    message = cli.expect_error("fit", cli.write_table(content))
    assert all(phrase in message for phrase in ("line 22", f"'{cell}'", "--na", "--categorical"))
    cli.fit(content, "--na", cell)
    assert get_feature_fields(cli, "x")["kind"] == "number"
    cli.fit(content, "--categorical", "x")
    assert len(get_feature_fields(cli, "x")["categories"]) == 21


@pytest.mark.parametrize("cells", [["2", "3", "4", "5more"], ["007", "012", "120", "7"]])
def test_mixed_cells_and_zero_padded_codes_are_categorical(cli, cells):
    assert "'x' is read as categories" in cli.fit(make_table("x", cells * 4)).stderr
    assert get_feature_fields(cli, "x")["categories"] == cells


def test_numeric_option_parses_zero_padded_codes(cli):
    assert "x ≤ 9.5" in cli.fit("x,y / 007,a / 012,b", "--numeric", "x").stdout


def test_case_variants_are_merged_only_for_booleans(cli):
    assert cli.fit(make_table("x", ["true", "TRUE", "True", "false"])).stderr == ""
    assert get_feature_fields(cli, "x")["categories"] == ["true", "false"]
    assert "'Sunny', 'sunny'" in cli.fit("x,y / Sunny,a / sunny,b / Rain,c / Rain,c / Fog,d").stderr
    result = cli("predict", "model.json", cli.write_table("x / sunny / FOG / SUNNY"))
    assert (
        result.rows[1:3] == [["b"], ["d"]]
        and "1 row" in result.stderr
        and "'SUNNY'" in result.stderr
    )


@pytest.mark.parametrize(
    ("early", "late"),
    [
        ("2023-12-30", "2024-01-15"),
        ("2023/12/30", "2024/1/15"),
        ("30/12/2023", "15/01/2024"),
        ("12/30/2023", "1/15/2024"),
        ("30.12.2023", "15.01.2024"),
        ("30-Dec-23", "15-Jan-24"),
        ('"December 30, 2023"', '"January 15, 2024"'),
        ("2023年12月30日", "2024年1月15日"),
        ("2023-12-30T01:00:00+01:00", "2024-01-15T00:00:00Z"),
        ("12/30/23 12:00 AM", "1/15/24 12:00 AM"),
    ],
)
def test_dates_are_ordered_chronologically_in_any_format(cli, early, late):
    content = f"day,y / {early},a / {late},b / NA,b"
    assert "day ≤ 2024-01-07 →" in cli.fit(content).stdout
    assert cli.predict(content) == list("abb")
    assert cli.predict("day / 2024-01-07 / 2024-01-08") == ["a", "b"]
    assert "line 2" in cli.expect_error("predict", "model.json", cli.write_table("day / now"))


def test_date_threshold_includes_time_of_day(cli):
    assert (
        "t ≤ 2024-01-01 10:30:00 →"
        in cli.fit("t,y / 2024-01-01 10:00,a / 2024-01-01 11:00,b").stdout
    )


def test_full_width_characters_are_normalized_and_similar_categories_noted(cli):
    assert "x ≤ 10 " in cli.fit("x,c,y / ８,A,a / 12,Ａ,b").stdout
    assert get_feature_fields(cli, "c")["categories"] == ["A"]
    assert "'Rain', 'Rain.'" in cli.fit("c,y / Rain,a / Rain.,b").stderr


def test_date_format_option_parses_ambiguous_and_compact_dates(cli):
    content = "day,y / 01/02/2024,a / 03/02/2024,b"
    assert "--date-format '%d/%m/%Y' or '%m/%d/%Y'" in cli.expect_error(
        "fit", cli.write_table(content)
    )
    assert "day ≤ 2024-02-02" in cli.fit(content, "--date-format", "%d/%m/%Y").stdout
    assert (
        "day ≤ 2024-02-02"
        in cli.fit("day,y / 20240201,a / 20240203,b", "--date-format", "%Y%m%d").stdout
    )


@pytest.mark.parametrize("invalid_cell", ["2024-02-30", "soon", "15/01/2024"])
def test_invalid_cell_in_date_column_is_rejected(cli, invalid_cell):
    message = cli.expect_error(
        "fit",
        cli.write_table(
            make_table("day", [*(f"2024-01-{n}" for n in range(10, 20)), invalid_cell])
        ),
    )
    assert "line 12" in message and "--date-format" in message


@pytest.mark.parametrize("cells", [["october", "may"], ["3-5", "10-12"], ["1.2.10", "1.3.11"]])
def test_month_names_ranges_and_version_numbers_are_categorical(cli, cells):
    cli.fit(make_table("x", cells))
    assert get_feature_fields(cli, "x")["categories"] == cells


@pytest.mark.parametrize(
    ("name", "cells", "is_identifier"),
    [
        ("name", [f"n{n}" for n in range(10)], True),
        ("name", [f"n{n}" for n in range(9)], False),
        ("name", [f"n{n % 21}" for n in range(40)], True),
        ("name", [f"n{n % 20}" for n in range(40)], False),
        *((name, [7, 3, 90, 12], True) for name in ("id", "PassengerId", "user_id", "编号", "")),
        *((name, [7, 3, 90, 12], False) for name in ("paid", "Day", "width")),
        ("id", [7, 3, 7, 12], False),
        *((name, range(1, 6), True) for name in ("Day", "No", "row")),
        ("Day", ["", 2, 3, "NA", 5], True),
        ("hours", range(1, 11), False),
        ("t", range(50), True),
        ("t", range(2, 60), False),
    ],
)
def test_identifier_detection_depends_on_name_and_values(cli, name, cells, is_identifier):
    left_out = cli.fit(make_table(name, cells), "--json").json["left_out"]
    assert ("identifier" in left_out.values()) == is_identifier
    assert len(cli.features) == 2 - is_identifier


def test_identifier_is_kept_if_named_by_option_or_only_feature(cli):
    for option in ("--feature", "--numeric", "--categorical"):
        cli.fit(make_table("id", [7, 3, 90]), option, "id")
        assert get_feature_fields(cli, "id")
    assert "id ≤ 5" in cli.fit("id,y / 7,a / 3,b").stdout


def test_types_are_inferred_before_where_filter(cli):
    result = cli(
        "gini",
        cli.write_table(make_table("name", [f"n{n}" for n in range(12)]).replace("other", "o")),
        "--where",
        "o=q",
        "--json",
    ).json
    assert result["left_out"] == {"name": "identifier"} and result["rows"] == 4


@pytest.mark.parametrize(
    ("labels", "options", "expected_task"),
    [
        ([1, 2, 3] * 4, (), "classification"),
        (list(range(11)) * 2, (), "regression"),
        ([1.5, 2.5] * 4, (), "regression"),
        ([10, 20, 35, 41], (), "regression"),
        ([1, 2, 3] * 4, ("--task", "regression"), "regression"),
        ([1, 2, 3] * 4, ("--criterion", "squared-error"), "regression"),
        (NUMERIC_CELLS, ("--task", "classification"), "classification"),
        (list(range(11)) * 10, ("--algo", "c45"), "classification"),
    ],
)
def test_task_is_inferred_from_target_and_options(cli, labels, options, expected_task):
    content = "x,y / " + " / ".join(f"{index % 4},{label}" for index, label in enumerate(labels))
    assert cli.fit(content, *options, "--json").json["task"] == expected_task


@pytest.mark.parametrize("algo", ["id3", "c45"])
def test_id3_and_c45_reject_continuous_target(cli, algo):
    assert "Use fit without" in cli.expect_error(
        "fit", cli.write_table("x,y / 1,1.5 / 2,2.7"), "--algo", algo
    )


def test_weights_are_applied_and_validated(cli):
    assert "1 row of weight 0" in cli.fit("x,y,w / 5,a,3 / 5,b,1 / 6,c,0", "--weight", "w").stderr
    assert cli("predict", "model.json", "data.csv", "--proba").rows[:2] == [
        ["prediction", "p_a", "p_b"],
        ["a", "0.75", "0.25"],
    ]
    for weight in ("-1", "", "heavy"):
        assert "line 3" in cli.expect_error(
            "fit", cli.write_table(f"x,w,y / 5,1,a / 6,{weight},b"), "--weight", "w"
        )


def test_limit_errors_suggest_an_option(cli, monkeypatch):
    rows = " / ".join(f"c{n % 400},k{n}" for n in range(1200))
    assert "--target" in cli.expect_error("fit", cli.write_table(f"x,y / {rows}"))
    monkeypatch.setattr(limits, "MAX_CATEGORIES", 399)
    assert "--ignore" in cli.expect_error(
        "fit", cli.write_table(make_table("c", [f"c{n % 400}" for n in range(1200)]))
    )
    assert "--sep" in cli.expect_error(
        "fit", cli.write_table(",".join(f"c{n}" for n in range(50_001)))
    )


def test_fractional_routing_over_cell_limit_is_rejected(cli, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FRACTIONAL_CELLS", 1000)
    rows = " / ".join(f"c{n % 100},{n % 2} / ,{n % 2}" for n in range(400))
    assert "--missing learned" in cli.expect_error(
        "fit", cli.write_table(f"c,y / {rows}"), "--algo", "id3"
    )


@pytest.mark.parametrize("marker", ["-", ".", "\\N"])
def test_possible_missing_marker_suggests_na_option(cli, marker):
    assert "If it means missing, use --na" in cli.fit(make_table("c", ["p", "q", marker])).stderr
    assert "--na" in cli.expect_error(
        "fit", cli.write_table(make_table("x", NUMERIC_CELLS + [marker] * 20))
    )
    days = [f"2024-01-{day}" for day in range(10, 30)]
    assert "--na" in cli.expect_error("fit", cli.write_table(make_table("x", days + [marker] * 20)))


def test_numeric_na_option_matches_equal_values_in_any_format(cli):
    assert (
        "x is missing → 0% a (3 rows; predicts b)"
        in cli.fit("x,y / 1,a / -999.0,b / -999,b / ？,b / 3,a", "--na", "-999").stdout
    )
    assert cli.predict("x / -999.00 / -998") == ["b", "a"]


@pytest.mark.parametrize(
    ("low", "high"),
    [("$950", "$1,050.00"), ("950%", "1050%"), ("950,0 €", "1.050,0 €"), ("-£50", "£2050")],
)
def test_currency_amounts_and_percentages_are_numeric(cli, low, high):
    content = f"x;y / {low};a / {high};b"
    assert "x ≤ 1000 " in cli.fit(content).stdout
    assert cli.predict(content) == cli.predict("x / 999 / 1001") == ["a", "b"]


def test_ambiguous_dot_requires_separator_option_in_fit_and_predict(cli):
    content = "x;y / 1.200;a / 2.500;a / 950;b"
    assert "--thousands ." in cli.expect_error("fit", cli.write_table(content))
    assert "x ≤ 1075 " in cli.fit(content, "--thousands", ".").stdout
    assert "--decimal ." in cli.expect_error(
        "predict", "model.json", cli.write_table("x,k / 1.075,1")
    )
    assert cli.predict("x,k / 1.076,1", "--decimal", ".") == ["b"]


def test_where_accepts_threshold_in_printed_or_file_format(cli):
    assert "x ≤ 1.125 " in cli.fit("x;y / 1,1;a / 1,15;b / 2.500,5;b / 1,05;a").stdout
    for condition in ("x<=1.125", "x＜＝1,125"):
        assert cli("gini", "data.csv", "--where", condition, "--json").json["rows"] == 2


@pytest.mark.parametrize(
    "date_format",
    [
        "%d %b %y",
        "%m/%d/%Y %I:%M%p",
        "%d.%m.%Y, %H:%M",
        "%Y/%m/%d %H:%M:%S +0000",
        "%d/%b/%Y",
        "%Y-%b-%d",
        "%Y-%m-%d %H:%M:%S UTC",
        "%a, %d %B %Y",
        "%Y/%m/%d %I:%M:%S %p GMT+1",
    ],
)
def test_less_common_date_formats_are_detected(cli, date_format):
    early, late = (
        day.strftime(date_format) for day in (datetime(2023, 12, 30), datetime(2024, 1, 15))
    )
    assert "day ≤ 2024-01-07 →" in cli.fit(f"day;y / {early};a / {late};b").stdout


@pytest.mark.parametrize(
    ("days", "expected_message"),
    [
        (["24-01-15", "24-12-28", "25-01-03"], "day and year could swap"),
        (["1/15/55", "6/13/72"], "century"),
        (["01/01/2020", "01/01/2021"], "day and month could swap"),
    ],
)
def test_ambiguous_dates_are_rejected(cli, days, expected_message):
    assert expected_message in cli.expect_error("fit", cli.write_table(make_table("day", days)))


def test_alphanumeric_and_nonconsecutive_identifiers_are_left_out(cli):
    result = cli.fit(make_table("ID", [*range(5, 30), "15A"]), "--json").json
    assert result["left_out"] == {"ID": "identifier"}
    result = cli.fit(make_table("rownames", [85, 86, 4, 10]), "--json").json
    assert result["left_out"] == {"rownames": "identifier"}


def test_distinct_texts_with_equal_float_value_get_note(cli):
    assert "'1', '1.0'" in cli.fit("x,y / 5,1 / 6,1.0 / 7,1 / 8,0").stderr
    assert (
        "15 digits" in cli.fit(make_table("t", [1700000000000000001, 1700000000000000002])).stderr
    )
