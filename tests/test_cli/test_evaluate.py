import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from tables import get_dataset_path, make_random_frame

import treecli

pytestmark = pytest.mark.filterwarnings("ignore:Rows are weighted")


@pytest.mark.parametrize(
    ("is_regression", "positive_class"), [(False, "k0"), (False, "k1"), (True, None)]
)
def test_segments_on_test_data_match_pandas_groupby(cli, is_regression, positive_class):
    for seed, file_name in enumerate(("train.csv", "new.csv")):
        frame = make_random_frame(seed, 300, is_regression, missing_fraction=0.1)
        frame.insert(0, "w", np.resize([1, 1.5, 4], 300))
        frame.to_csv(file_name, index=False)
    cli("fit", "train.csv", "--weight", "w", "--prune", "none", "--max-depth", 2, "-o", "m.json")
    command = ["evaluate", "m.json", "new.csv", "--segments"]
    command += ["--positive", positive_class] if positive_class else []
    weighted_outcomes = frame.w * (frame.y if is_regression else frame.y == positive_class)
    leaf_numbers = treecli.load("m.json").leaf(frame)
    leaf_weights = frame.w.groupby(leaf_numbers).sum()
    rates = weighted_outcomes.groupby(leaf_numbers).sum() / leaf_weights
    expected = np.column_stack(
        [leaf_weights.index, leaf_weights, rates, rates * frame.w.sum() / weighted_outcomes.sum()]
    )
    actual = pd.DataFrame(cli(*command, "--json").json["segments"])
    assert actual[["leaf", "rows", "rate", "lift"]].to_numpy() == pytest.approx(
        expected.astype(float)
    )
    report = cli(*command).stdout
    assert actual.rule[0] in report and (is_regression or f"y is {positive_class}." in report)
    assert actual.rule[0] not in cli(*command, "-o", "segments.csv").stdout
    assert pd.read_csv("segments.csv").lift.tolist() == pytest.approx(actual.lift.tolist())


def test_output_file_requires_segments_and_cannot_be_an_input(cli):
    cli.fit("x,y / 5,a / 6,b")
    command = "evaluate", "model.json", "data.csv"
    assert "needs --segments" in cli.expect_error(*command, "-o", "out.csv", exit_code=2)
    assert "input" in cli.expect_error(*command, "--segments", "-o", "data.csv", exit_code=2)


@pytest.mark.parametrize(("algo", "tree_count"), [("forest", 7), ("adaboost", 7), ("adaboost", 1)])
def test_ensemble_supports_evaluate_but_not_prune_or_segments(cli, algo, tree_count):
    path = get_dataset_path("diabetes")
    fit_report = cli(
        "fit", path, "--algo", algo, "--trees", tree_count, "-o", "m.json", "--json"
    ).json
    evaluation = cli("evaluate", "m.json", path, "--json").json
    model = treecli.load("m.json")
    frame = pd.read_csv(path)
    targets, positive_class = frame.iloc[:, -1], evaluation["positive"]
    assert (fit_report["trees"], len(fit_report.get("rounds", []))) == (
        tree_count,
        0 if algo == "forest" else tree_count,
    )
    assert fit_report["train_errors"] == (model.predict(frame) != targets).sum()
    assert evaluation["score"] == pytest.approx(1 - fit_report["train_errors"] / len(frame))
    assert evaluation["auc"] == pytest.approx(
        roc_auc_score(targets == positive_class, model.predict_proba(frame)[positive_class])
    )
    assert "--trees" in cli.expect_error("prune", "m.json", "--steps")
    assert "single tree" in cli.expect_error("evaluate", "m.json", path, "--segments")
    assert model._repr_svg_() is None


def test_column_names_that_are_numbers_are_accepted_if_the_model_has_them(cli):
    cli.fit("10,20,5 / 1,7,0 / 3,7,1 / 9,8,1", "--header")
    assert cli("evaluate", "model.json", "data.csv", "--json").json["score"] == 1
