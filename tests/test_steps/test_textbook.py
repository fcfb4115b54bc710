"""Textbook values for the weather dataset, and the calculations that `--steps` prints."""

import pytest
from conftest import UNPRUNED_OPTIONS
from tables import get_dataset_path

WEATHER_PATH = get_dataset_path("weather")


def get_feature_scores(result, *keys):
    return [
        (feature["name"], *(round(feature[key], 4) for key in keys))
        for feature in result.json["features"]
    ]


def test_gini_matches_textbook_values(cli):
    result = cli("gini", WEATHER_PATH, "--json")
    assert (result.json["rows"], result.json["target"]) == (14, "Decision")
    assert round(result.json["gini"], 4) == 0.4592
    assert get_feature_scores(result, "gini", "split_gini", "gini_gain") == [
        ("Outlook", 0.3429, 0.3571, 0.1163),
        ("Humidity", 0.3673, 0.3673, 0.0918),
        ("Wind", 0.4286, 0.4286, 0.0306),
        ("Temp.", 0.4405, 0.4429, 0.0187),
    ]
    splits = [feature["split"] for feature in result.json["features"]]
    assert splits == ["Overcast / rest", "High / Normal", "Weak / Strong", "Hot / rest"]


def test_gain_matches_textbook_values(cli):
    result = cli("gain", WEATHER_PATH, "--json")
    assert round(result.json["entropy"], 4) == 0.9403
    assert get_feature_scores(result, "gain", "split_info", "gain_ratio") == [
        ("Outlook", 0.2467, 1.5774, 0.1564),
        ("Humidity", 0.1518, 1.0, 0.1518),
        ("Wind", 0.0481, 0.9852, 0.0488),
        ("Temp.", 0.0292, 1.5567, 0.0188),
    ]


def test_gini_table_shows_target_best_feature_and_excluded_columns(cli):
    lines = cli("gini", WEATHER_PATH).stdout.splitlines()
    assert lines[0].startswith("Target: Decision (classification)")
    assert lines[1] == "Left out: Day (identifier)"
    assert [line.split()[0] for line in lines if "← best" in line] == ["Outlook"]


def test_where_scores_features_on_matching_rows(cli):
    result = cli("gain", WEATHER_PATH, "--where", "Outlook=Sunny", "--json")
    assert result.json["rows"] == 5
    assert get_feature_scores(result, "gain") == [
        ("Humidity", 0.971),
        ("Temp.", 0.571),
        ("Wind", 0.02),
    ]


@pytest.mark.parametrize(
    ("conditions", "expected_row_count"),
    [(["humidity<=70"], 4), (["humidity > 70", "outlook=sunny,rainy"], 7), (["windy!=true"], 8)],
)
def test_where_accepts_comparisons_and_sets(cli, conditions, expected_row_count):
    options = [argument for condition in conditions for argument in ("--where", condition)]
    assert (
        cli("gini", get_dataset_path("weather-numeric"), *options, "--json").json["rows"]
        == expected_row_count
    )


def test_where_accepts_values_containing_operators(cli):
    assert (
        cli("gini", get_dataset_path("credit-g"), "--where", "checking_status=<0", "--json").json[
            "rows"
        ]
        == 274
    )


def test_where_errors_identify_invalid_condition(cli):
    assert "'Sunny'" in cli.expect_error("gini", WEATHER_PATH, "--where", "Outlook=Snow")
    assert "'Outlook'" in cli.expect_error("gini", WEATHER_PATH, "--where", "Sky=Sunny")
    assert "= or !=" in cli.expect_error(
        "gini", WEATHER_PATH, "--where", "Outlook<Sunny", exit_code=2
    )
    assert "No row" in cli.expect_error(
        "gini", WEATHER_PATH, "--where", "Wind=Weak", "--where", "Wind=Strong"
    )


TABLE_WITH_MISSING_VALUE = "c,d,y / p,u,a / p,v,b / p,u,a / q,v,b / ,v,a"


def test_gain_is_scaled_by_non_missing_fraction(cli):
    scores = {
        feature["name"]: feature
        for feature in cli("gini", cli.write_table(TABLE_WITH_MISSING_VALUE), "--json").json[
            "features"
        ]
    }
    assert scores["c"]["gini"] == pytest.approx(3 / 4 * 4 / 9)
    assert scores["c"]["gini_gain"] == pytest.approx(4 / 5 * (0.5 - 1 / 3))
    assert "Gain = 4/5 × (0.5 − 0.3333) = 0.1333" in cli("gini", "data.csv", "--steps").stdout


def test_where_includes_row_with_missing_value_fractionally(cli):
    result = cli("gini", cli.write_table(TABLE_WITH_MISSING_VALUE), "--where", "c=p", "--json")
    assert result.json["rows"] == 3.75
    assert result.json["gini"] == pytest.approx(1 - (2.75 / 3.75) ** 2 - (1 / 3.75) ** 2)


def test_features_are_ranked_by_squared_error_for_numeric_target(cli):
    result = cli("gini", cli.write_table("x,y / 5,1.5 / 6,2.5 / 7,5.5 / 8,6.5"), "--json").json
    assert (result["gini"], result["features"][0]["gini"]) == pytest.approx((4.25, 0.25))
    assert "2/4 × 0.25 + 2/4 × 0.25 = 0.25" in cli("gini", "data.csv", "--steps").stdout
    assert "gini" in cli.expect_error("gain", "data.csv")


def test_steps_print_gini_and_gain_ratio_calculations(cli):
    text = cli("gini", WEATHER_PATH, "--steps").stdout
    assert "Gini(Sunny) = 1 − (3/5)² − (2/5)² = 0.48" in text
    assert "5/14 × 0.48 + 4/14 × 0 + 5/14 × 0.48 = 0.3429" in text
    assert "Gain ratio = 0.2467 / 1.5774 = 0.1564" in cli("gain", WEATHER_PATH, "--steps").stdout


def test_steps_list_midpoints_and_ties(cli):
    text = cli("gini", cli.write_table("u,v,y / 2,2,a / 3,3,b / 4,4,b / 5,5,a"), "--steps").stdout
    assert (
        "≤ 3.5" in text
        and "The lowest midpoint wins" in text
        and "The earliest column wins" in text
    )
    assert "The best 5 of 42 midpoints" in cli("gini", get_dataset_path("iris"), "--steps").stdout


@pytest.mark.parametrize("algo", ["id3", "c45", "C4.5"])
def test_id3_and_c45_match_textbook_tree(cli, algo):
    assert (
        """\
├─ Outlook = Sunny
│  ├─ Humidity = High → 100% No (3 rows; predicts No) [leaf 1]
│  └─ Humidity = Normal → 0% No (2 rows; predicts Yes) [leaf 2]
├─ Outlook = Overcast → 0% No (4 rows; predicts Yes) [leaf 3]
└─ Outlook = Rain
   ├─ Wind = Weak → 0% No (3 rows; predicts Yes) [leaf 4]
   └─ Wind = Strong → 100% No (2 rows; predicts No) [leaf 5]
"""
        in cli("fit", WEATHER_PATH, "--algo", algo).stdout
    )


@pytest.mark.parametrize("split", ["subset", "value", "purest"])
def test_cart_splits_off_overcast_and_stays_unpruned(cli, split):
    text = cli("fit", "--algo", "cart", "--split", split, stdin=WEATHER_PATH.read_bytes()).stdout
    assert "├─ Outlook = Overcast → 0% No (4 rows; predicts Yes) [leaf 1]\n└─ Outlook in" in text
    assert "└─ Outlook in {Sunny, Rain}" in text
    assert "Not pruned" in text and "rough" in text


def test_fit_steps_print_scores_chosen_splits_and_stopping_reasons(cli):
    text = cli("fit", WEATHER_PATH, "--algo", "id3", "--steps").stdout
    sunny_section = text[text.index("Node 2: Outlook is Sunny") : text.index("Node 3")]
    assert (
        "Humidity  0.9710  ← chosen" in sunny_section
        and "0.5710" in sunny_section
        and "0.0200" in sunny_section
    )
    assert text.count("its rows all have the same target") == 5
    assert (
        "--max-depth"
        in cli("fit", WEATHER_PATH, "--steps", "--max-depth", 1, *UNPRUNED_OPTIONS).stdout
    )


def test_target_outlier_does_not_reduce_variance_precision(cli):
    cli.write_table("x,y / 1,1e9 / 2,1.1 / 3,1.2 / 4,1.4 / 5,1.5")
    assert "1/5 × 0 + 4/5 × 0.025 = 0.02" in cli("gini", "data.csv", "--steps").stdout
    assert cli("gini", "data.csv", "--json").json["features"][0]["gini"] == pytest.approx(0.02)


def test_gini_reports_binary_split_that_cart_selects(cli):
    assert "(CART's choice): Outlook, Overcast / rest" in cli("gini", WEATHER_PATH).stdout
    # c has the best multiway split, but x has the best binary split.
    table = "c,x,y / p,1,a / p,1,a / q,1,b / q,1,b / r,2,c / r,2,c / s,2,c / s,1,a / p,1,a"
    result = cli("gini", cli.write_table(table), "--json").json
    assert (result["features"][0]["name"], result["best_binary"]) == ("c", "x")
    cli.fit(table, "--max-depth", 1)
    assert cli("show", "model.json", "--json").json["nodes"][1]["condition"] == "x ≤ 1.5"


def test_long_category_sets_are_truncated_in_piped_text_but_not_in_json(cli):
    cli.write_table(
        "town,y / " + " / ".join(f"t{code},{'ab'[code % 2]}" for code in list(range(549)) * 3)
    )
    for options in ([], ["--steps"]):
        assert max(map(len, cli("gini", "data.csv", *options).stdout.splitlines())) < 500
    assert cli("gini", "data.csv", "--json").json["features"][0]["split"].count(",") == 273


def test_steps_print_tiny_weight_in_scientific_notation(cli):
    table = cli.write_table("x,w,y / p,1e-12,a / q,1,b")
    assert (
        "Gini(p) = 1 − (2e-12/2e-12)² = 0" in cli("gini", table, "--steps", "--weight", "w").stdout
    )


def test_ordinal_feature_is_split_between_adjacent_levels_and_shown_by_level_name(cli):
    table = "size,y / m,b / m,b / s,a / s,a / s,a / l,a / xl,b"
    ordinal_option = "--ordinal", "size=s,m,l,xl"
    (feature,) = cli("gini", cli.write_table(table), *ordinal_option, "--json").json["features"]
    assert (feature["type"], feature["split"], feature["threshold"]) == ("ordinal", "≤ s", None)
    assert feature["gini"] == feature["split_gini"] == pytest.approx(4 / 7 * 3 / 8)
    steps = cli("gini", "data.csv", *ordinal_option, "--steps").stdout
    assert "Gini(size > s) = 1 − (3/4)² − (1/4)² = 0.375" in steps
    cuts = [line.split()[1:3] for line in steps.splitlines() if line.startswith("  ≤")]
    assert cuts == [["s", "0.2143"], ["m", "0.4857"], ["l", "0.3810"]]
    assert "≤ s" in cli("gain", "data.csv", *ordinal_option).stdout
