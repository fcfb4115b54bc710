"""Summaries and exports of forest and AdaBoost models."""

from pathlib import Path

import pandas as pd
import pytest
from exported import NATIVE_TYPES, TEXT_TYPES, assert_exports_match, convert_to_text_rows
from tables import convert_to_records, get_dataset_path, make_random_frame

import treecli
from treecli.observer import Observer
from treecli.output import formats
from treecli.output.code import python, sql_votes

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")


def fit_without_cv(frame, **options):
    return treecli.fit(frame, folds=0, observer=Observer(note=lambda _: None), **options)


@pytest.mark.parametrize(
    ("class_count", "options"),
    [
        (2, {"algo": "forest", "trees": 45, "max_depth": 3}),
        (2, {"algo": "forest", "trees": 2, "class_weight": "balanced"}),
        (4, {"algo": "forest", "trees": 4, "class_weight": "balanced"}),
        (0, {"algo": "forest", "trees": 5}),
        (2, {"algo": "adaboost", "trees": 9}),
        (3, {"algo": "adaboost", "trees": 9, "max_depth": 2}),
        (2, {"algo": "forest", "trees": 3, "max_depth": 0}),
    ],
)
def test_ensemble_exports_match_predict(class_count, options):
    train_frame, test_frame = (
        make_random_frame(
            seed, 80, not class_count, class_count, missing_fraction=0.15, categories=categories
        )
        for seed, categories in ((1, "abcde"), (2, "afbcde"))
    )
    train_frame["d"] = pd.Categorical(train_frame.d, list("bac"), ordered=True)
    model = fit_without_cv(train_frame, **options)
    rows = convert_to_records(test_frame)
    assert_exports_match(
        model,
        *((rows, NATIVE_TYPES) if class_count == 2 else (convert_to_text_rows(rows), TEXT_TYPES)),
    )


@pytest.fixture
def forest_fit_stdout(cli):
    """Fit a 7-tree forest to model.json and return the command's stdout."""
    return cli(
        "fit", get_dataset_path("iris"), "--algo", "forest", "--trees", 7, "-o", "model.json"
    ).stdout


def test_fit_and_show_print_ensemble_summary_with_importances(cli, forest_fit_stdout):
    model, summary = treecli.load("model.json"), cli("show", "model.json").stdout
    top_feature, importance = next(iter(model.importance().items()))
    for text in (forest_fit_stdout, summary, str(model)):
        assert f": 7 trees, {model.leaves} leaves, 150 rows" in text
        assert next(line for line in text.splitlines() if "█" in line).split()[:2] == [
            top_feature,
            f"{importance:.1%}",
        ]
    assert "--tree N, from 1 to 7" in summary
    assert cli("show", "model.json", "--json").json["trees"] == 7


def test_show_exports_a_member_tree_in_every_format(cli, forest_fit_stdout):
    member = treecli.load("model.json").get_member(6)
    assert cli("show", "model.json", "--tree", 7).stdout.count("→") == member.leaves
    assert (
        cli("show", "model.json", "--tree", 7, "--json").json["nodes"][1]["rows"]
        == member.node_row_counts[1]
    )
    for format_name in formats.FORMATS:
        depth_options = ("--depth", 1) if "depth" in formats.FORMATS[format_name].options else ()
        for tree_number in (1, 7):
            cli(
                "show",
                "model.json",
                "--tree",
                tree_number,
                "--format",
                format_name,
                *depth_options,
                "-o",
                f"tree{tree_number}",
            )
        assert Path("tree1").read_bytes() != Path("tree7").read_bytes()


def test_adaboost_stump_rules_show_weighted_class_proportions():
    model = fit_without_cv(
        pd.DataFrame({"x": list("ppppqq"), "y": list("aaabbb")}), algo="adaboost"
    )
    assert "if x is p then y: 25% b (4 rows; predicts a)" in model.export("rules", tree=1)


def test_single_tree_options_on_an_ensemble_are_rejected_with_a_remedy(cli, forest_fit_stdout):
    for options in (
        ("--format", "rules"),
        ("-o", "tree.svg"),
        ("-o", "tree.html"),
        ("--depth", 2),
        ("--segments",),
        ("--format", "sql", "--leaf"),
    ):
        assert "--tree N" in cli.expect_error("show", "model.json", *options, exit_code=2)
    for tree_number in (0, 8):
        assert "7 trees, counted from 1" in cli.expect_error(
            "show", "model.json", "--tree", tree_number, exit_code=2
        )
    assert "--reasons" in cli.expect_error(
        "predict", "model.json", get_dataset_path("iris"), "--explain", exit_code=2
    )


@pytest.mark.parametrize(("format_name", "module"), [("sql", sql_votes), ("python", python)])
def test_export_over_the_leaf_limit_suggests_trees_and_max_depth(
    cli, forest_fit_stdout, monkeypatch, format_name, module
):
    monkeypatch.setattr(module, "MAX_ENSEMBLE_LEAVES", 20)
    message = cli.expect_error("show", "model.json", "--format", format_name, "-o", "out")
    assert "--trees" in message and "--max-depth" in message
    assert not Path("out").exists()
