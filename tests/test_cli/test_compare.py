import numpy as np
import pandas as pd
import pytest
from tables import get_dataset_path, make_random_frame

import treecli
from treecli.core.learn.registry import ALGORITHMS


def test_compare_scores_match_fit_on_the_same_folds(cli):
    common_arguments = get_dataset_path("credit-g"), "--folds", 3, "--seed", 4, "--json"
    comparison = cli("compare", *common_arguments, "--algo", "c45", "--algo", "id3").json
    assert (comparison["rows"], comparison["baseline"]) == (1000, 0.7)
    assert [result["algo"] for result in comparison["results"]] == ["c45", "id3"]
    for result in comparison["results"]:
        fit_report = cli("fit", *common_arguments, "--algo", result["algo"]).json
        assert result["leaves"] == fit_report["leaves"] and result["seconds"] > 0
        for key in ("score", "error", "auc"):
            assert result[key] == fit_report["held_out"][key]


@pytest.mark.parametrize("is_regression", [False, True])
def test_compare_defaults_to_all_algorithms_that_support_the_task(cli, is_regression):
    make_random_frame(1, 80, is_regression).to_csv("data.csv", index=False)
    results = cli("compare", "data.csv", "--folds", 2, "--json").json["results"]
    expected = [
        name
        for name, algorithm in ALGORITHMS.items()
        if not (is_regression and algorithm.is_classification_only)
    ]
    assert [result["algo"] for result in results] == expected


def test_conclusion_separates_significant_from_insignificant_differences(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1_500, 3)), columns=list("abc"))
    frame["y"] = np.where((frame.a > 0) ^ (rng.random(1_500) < 0.25), "p", "q")
    frame.to_csv("data.csv", index=False)
    algo_options = "--algo", "cart", "--algo", "id3", "--algo", "c45"
    conclusion = cli("compare", "data.csv", *algo_options, "--folds", 5).stdout.splitlines()[-1]
    assert "Its lead over id3 and guessing is beyond noise, but not its lead over c" in conclusion


def test_no_algorithm_significantly_beats_the_baseline_on_random_labels():
    for seed in range(5):
        frame = make_random_frame(seed, 200).assign(
            y=np.random.default_rng(seed + 9).choice(["a", "b"], 200)
        )
        comparison = treecli.compare(frame, algo=["id3", "c45"], folds=5)
        assert "guessing" not in comparison.clearly_behind


def test_report_with_class_weights_shows_costs_and_names_the_lowest(cli):
    options = "--class-weight", "bad=5", "--algo", "cart", "--algo", "id3", "--folds", 3
    report = cli("compare", get_dataset_path("credit-g"), *options).stdout
    assert "Cost" in report and "cart costs least" in report


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--folds 0", "--folds of 2 or more"),
        ("--algo oak", "--algo must be one of"),
        ("--algo cart --time-limit 3", "only to --algo optimal"),
        ("--algo c45 --task regression", "--algo c45"),
    ],
)
def test_invalid_compare_options_are_usage_errors(cli, options, expected_message):
    assert expected_message in cli.expect_error(
        "compare", get_dataset_path("iris"), *options.split(), exit_code=2
    )


def test_compare_rejects_too_few_rows(cli):
    assert "too few rows" in cli.expect_error("compare", cli.write_table("x,y / 5,a / 6,b"))
