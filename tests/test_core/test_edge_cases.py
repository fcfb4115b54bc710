"""Edge cases: extreme values, ambiguous labels, ties, missing values and very deep trees."""

import json
import re
from pathlib import Path

import pytest
from exported import predict_with_all_exports
from tables import make_random_frame

import treecli


def get_leaves(cli):
    return [node for node in cli("show", "model.json", "--json").json["nodes"] if node["leaf"]]


@pytest.mark.parametrize("algo", ["cart", "id3", "c45"])
@pytest.mark.parametrize(
    ("low", "high"),
    [
        ("1700000002", "1700000003"),
        ("0.3", "0.30000000000000004"),
        ("1e308", "1.5e308"),
        ("-1.7e308", "1.7e308"),
        ("0", "5e-324"),
    ],
)
def test_adjacent_and_extreme_floats_are_separated(cli, low, high, algo):
    table = f"x,y / {low},a / {low},a / {high},b / {high},b"
    cli.fit(table, "--algo", algo)
    assert cli.predict(table) == list("aabb")
    assert predict_with_all_exports(
        treecli.load("model.json"), [{"x": float(low)}, {"x": float(high)}]
    ) == ["a", "b"]


def test_value_equal_to_threshold_goes_left(cli):
    cli.fit("x,y / 1.1,a / 1.3,b")
    assert [leaf["condition"] for leaf in get_leaves(cli)] == ["x ≤ 1.2", "x > 1.2"]
    assert cli.predict("x / 1.2") == ["a"]
    assert predict_with_all_exports(treecli.load("model.json"), [{"x": 1.2}]) == ["a"]


@pytest.mark.parametrize(("low", "high"), [("1e-9", "3e-9"), ("1000000000.1", "1000000000.2")])
def test_regression_split_is_invariant_to_target_scale_and_offset(cli, low, high):
    text = cli.fit(
        "x,y / " + " / ".join(f"{x},{low if x < 4 else high}" for x in range(1, 7))
    ).stdout
    assert [(leaf["condition"], leaf["prediction"]) for leaf in get_leaves(cli)] == [
        ("x ≤ 3.5", float(low)),
        ("x > 3.5", float(high)),
    ]
    assert float(re.search(r"→ (\S+)", text)[1].replace(",", "")) == float(low)


def test_constant_target_yields_single_leaf(cli):
    cli.fit("x,y / " + " / ".join(f"{x},1000.1" for x in range(1, 7)))
    assert cli.read_model_json()["tree"]["nodes"]["variance"] == [0] and cli.predict("x / 1") == [
        "1000.1"
    ]
    assert cli("gini", "data.csv", "--json").json["gini"] == 0


def test_printed_threshold_equals_stored_threshold(cli):
    assert "x ≤ 0.00125 " in cli.fit("x,y / 0.0011,a / 0.0012,a / 0.0013,b / 0.0014,b").stdout
    assert cli.read_model_json()["tree"]["tests"]["threshold"] == [0.00125]


def test_keep_na_reads_none_and_na_as_categories(cli):
    assert "--na" in cli.fit("cover,y / None,a / NA,b / Full,c / ,c", "--keep-na").stderr
    (feature,) = cli.read_model_json()["schema"]["features"]
    assert feature["categories"] == ["None", "NA", "Full"] and feature["has_gaps"]


def test_class_labels_keep_their_original_text(cli):
    cli.fit("x,y / p,01 / q,1")
    assert cli.predict("x / p / q") == ["01", "1"]


def test_binary_numeric_target_is_read_as_classes(cli):
    cli.fit("x,y / p,0 / p,1 / p,1 / q,0")
    assert cli.predict("x / p") == ["1"]


def test_quoted_line_breaks_are_parsed_in_large_file(cli):
    content = b"y,address\n" + b'yes,"7 High St\nLeeds, UK"\n' * 50_000
    for stdin_options in ({}, {"stdin": content}):
        name = "-" if stdin_options else cli.write_table(content)
        result = cli(
            "fit", name, "--target", "y", "--json", "-o", "model.json", **stdin_options
        ).json
        assert result["rows"] == 50_000 and cli.read_model_json()["schema"]["target"][
            "categories"
        ] == ["yes"]
    assert (
        cli("predict", "model.json", "data.csv", "--keep", "address").rows[1:]
        == [["7 High St\nLeeds, UK", "yes"]] * 50_000
    )


def test_predict_matches_columns_by_name(cli):
    cli.fit("u,v,y / 1,9,a / 9,1,b")
    assert cli.predict("v,id,u / 9,77,1") == cli.predict("U / 1") == ["a"]
    assert "no column 'u'" in cli.expect_error(
        "predict", "model.json", cli.write_table("v,id / 9,77")
    )


@pytest.mark.parametrize("algo", ["cart", "id3"])
def test_unseen_category_is_predicted_and_reported(cli, algo):
    cli.fit("c,y / ash,a / ash,a / elm,b", "--algo", algo)
    result = cli("predict", "model.json", cli.write_table("c / yew / elm / yew"))
    assert (
        result.stdout == "prediction\na\nb\na\n"
        and "2 rows" in result.stderr
        and "'yew'" in result.stderr
    )
    assert "line 2" in cli.expect_error("predict", "model.json", "data.csv", "--strict")


def test_all_exports_route_missing_values_like_predict(cli):
    cli.fit("x,y / 1,a / 2,a / ,a / 8,b / 9,b")
    assert (
        cli.predict("x,z / ,1")
        == predict_with_all_exports(treecli.load("model.json"), [{"x": None}])
        == ["a"]
    )


def test_split_on_missingness_is_printed_saved_and_exported(cli):
    text = cli.fit("x,y / 1,a / 2,a / ,b / ,b").stdout
    assert "x is missing → 100% b (2 rows; predicts b)" in text
    assert "x is not missing → 0% b (2 rows; predicts a)" in text
    json.loads(Path("model.json").read_text(), parse_constant=pytest.fail)
    assert predict_with_all_exports(treecli.load("model.json"), [{"x": None}, {"x": 1e300}]) == [
        "b",
        "a",
    ]


def test_tie_between_features_selects_earlier_column(cli):
    cli.fit("u,v,y / 1,1,a / 2,2,b")
    assert [leaf["condition"] for leaf in get_leaves(cli)] == ["u ≤ 1.5", "u > 1.5"]


@pytest.mark.parametrize("algo", ["cart", "id3"])
def test_zero_gain_splits_learn_xor(cli, algo):
    cli.fit("k,u,v,y / z,0,0,a / z,0,1,b / z,1,0,b / z,1,1,a", "--algo", algo)
    assert len(get_leaves(cli)) == 4 and [
        column["name"] for column in cli.read_model_json()["schema"]["features"]
    ] == ["u", "v"]
    last_feature = cli("gain", "data.csv", "--json").json["features"][-1]
    assert (last_feature["name"], last_feature["gain_ratio"]) == ("k", 0)


def test_multiclass_split_of_many_categories_yields_pure_leaves(cli):
    cli.fit("c,y / " + " / ".join(f"L{i % 60},k{i % 3}" for i in range(600)))
    assert sorted(max(leaf["counts"]) for leaf in get_leaves(cli)) == [200, 200, 200]


def test_degenerate_tree_with_3000_leaves_is_shown_pruned_and_exported(cli):
    table = "x,y / " + " / ".join(f"{x},{'ab'[x % 2]}" for x in range(3000))
    assert len(cli.fit(table).stdout.splitlines()) < 40
    assert cli.predict(table, "--explain") == list("ab" * 1500)
    assert cli("prune", "model.json", "--json").json["path"][0]["leaves"] == 3000
    for format_name in ("tree", "rules", "dot", "html"):
        assert "2998.5" in cli("show", "model.json", "--format", format_name).stdout
    rows = [{"x": float(x)} for x in (0, 1, 1500, 2998, 2999)]
    assert predict_with_all_exports(treecli.load("model.json"), rows) == list("abaab")


def test_memory_check_depends_on_algorithm(monkeypatch):
    frame = make_random_frame(0, 2000)
    monkeypatch.setattr("treecli.core.limits.get_memory_size", lambda: 2000 * 4 * 35)
    with pytest.raises(treecli.DataError, match="--algo refined on 2,000 rows"):
        treecli.fit(frame)
    assert treecli.fit(frame, algo="cart").rows == 2000
