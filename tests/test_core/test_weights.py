"""Row weights, frequency tables and class weights, on example tables."""

import numpy as np
import pandas as pd
import pytest
from learners import fit_learner
from tables import get_dataset_path, make_random_frame

import treecli

# Dawson (1995), as in R's datasets package: deaths and survivals by class, sex and age.
TITANIC_COUNTS = [
    *(0, 0, 35, 0, 0, 0, 17, 0, 118, 154, 387, 670, 4, 13, 89, 3),
    *(5, 11, 13, 0, 1, 13, 14, 0, 57, 14, 75, 192, 140, 80, 76, 20),
]


def make_titanic():
    levels = {
        "y": ["No", "Yes"],
        "Age": ["Child", "Adult"],
        "Sex": ["Male", "Female"],
        "Class": ["1st", "2nd", "3rd", "Crew"],
    }
    combinations = pd.MultiIndex.from_product(levels.values(), names=list(levels))
    return combinations.to_frame(index=False).assign(Freq=TITANIC_COUNTS)


@pytest.mark.parametrize("algo", [None, "cart", "forest"])
@pytest.mark.parametrize("ignore", [None, "Age"])
def test_frequency_table_scores_like_expanded_rows(algo, ignore):
    held_out = fit_learner(make_titanic(), algo, weight="Freq", ignore=ignore).held_out
    assert held_out.score == pytest.approx(0.785, abs=0.012) and held_out.auc > 0.7
    assert held_out.error == pytest.approx((0.785 * 0.215 / 2201) ** 0.5, rel=0.05)


def test_frequency_table_with_billions_of_cases_is_partially_expanded():
    table = make_titanic()
    model = fit_learner(table.assign(Freq=table.Freq * 1_000_003), "cart", weight="Freq")
    assert model.held_out.score == pytest.approx(0.79, abs=0.01)
    assert model.node_row_counts[0] == 2201 * 1_000_003


def test_evaluate_uses_total_frequency_for_standard_error():
    model = fit_learner(make_titanic(), "cart", weight="Freq")
    with pytest.warns(UserWarning, match="weighted by 'Freq'"):
        score = model.evaluate(make_titanic()).score
    assert score.rows == 24
    assert score.error == pytest.approx((score.score * (1 - score.score) / 2201) ** 0.5)


@pytest.mark.parametrize("columns", [["fine"], ["a", "b", "c"], list("abcdefgh")])
def test_non_frequency_weights_keep_each_row_in_one_fold(columns):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.choice(list("pqrstu"), 600) for name in "abcdefgh"})
    frame = frame.assign(fine=rng.random(600))[columns]
    frame = frame.assign(w=rng.integers(1, 200, 600), y=rng.choice(["m", "n"], 600))
    model = fit_learner(frame, "id3", weight="w")
    assert not model.report.weights_are_counts and model.held_out.score < 0.57


@pytest.mark.parametrize("extra_weight", [0, 0.5])
@pytest.mark.parametrize("seed", range(4))
def test_held_out_score_matches_saved_tree_when_deeper_splits_remove_no_error(seed, extra_weight):
    rng = np.random.default_rng(seed)
    combinations = pd.MultiIndex.from_product([list("pq"), list("abcd"), list("wxyz"), list("pq")])
    table = combinations.to_frame(index=False, name=["x", "c", "d", "y"])
    table["n"] = np.where(table.x == table.y, 60, 15) + rng.integers(0, 12, 64) + extra_weight
    model = fit_learner(table, "cart", weight="n", folds=10)
    accuracy = 1 - model.report.train_errors / table.n.sum()
    assert model.held_out.score < accuracy + 0.03
    assert extra_weight or (model.leaves, model.held_out.score) == (2, pytest.approx(accuracy))


def test_forest_class_weights_shift_predictions_and_preserve_mean_probability():
    frame = pd.read_csv(get_dataset_path("credit-g"))
    train, test = frame[:700], frame[700:]
    model = treecli.fit(train, algo="forest", class_weight={"bad": 5})
    assert model.predict_proba(test).bad.mean() == pytest.approx(0.31, abs=0.02)
    assert 160 < (model.predict(test) == "bad").sum() < 230
    assert model.report.train_errors == (model.predict(train) != train["class"]).sum()
    assert model.held_out.cost < model.held_out.baseline_cost


def test_extreme_row_weight_does_not_shrink_forest_trees():
    frame = make_random_frame(0, 500).assign(w=1.5)
    frame.loc[0, "w"] = 1e4
    unweighted = fit_learner(frame, "forest", ignore="w")
    weighted = fit_learner(frame, "forest", weight="w")
    assert weighted.leaves == pytest.approx(unweighted.leaves, rel=0.1)


def test_output_labels_total_weight_as_weight_not_rows(cli):
    make_titanic().to_csv("counts.csv", index=False)
    options = "counts.csv", "--weight", "Freq", "--target", "y"
    outputs = [cli("fit", *options, "-o", "model.json").stdout, cli("gini", *options).stdout]
    outputs += [
        cli("show", "model.json", "--format", name).stdout for name in ("dot", "html", "svg")
    ]
    for output in outputs:
        assert "weight 2,201" in output and "2,201 rows" not in output
    assert "24 rows" in outputs[0] and "24 rows" in outputs[1]
    assert " rows" not in cli("show", "model.json", "--format", "rules").stdout
    assert "Weight" in cli("evaluate", "model.json", "counts.csv", "--segments").stdout


@pytest.mark.parametrize("option", ["--min-leaf", "--min-split"])
def test_row_limit_accepts_fraction_or_percentage(cli, option):
    arguments = "fit", get_dataset_path("credit-g"), "--prune", "none", "--folds", 2, "--json"
    count_result, *fraction_results = (
        cli(*arguments, option, limit).json for limit in ("50", "0.05", "5%")
    )
    assert (
        fraction_results == [count_result] * 2
        and count_result["leaves"] < cli(*arguments).json["leaves"]
    )
    assert "'120%'" in cli.expect_error(*arguments, option, "120%", exit_code=2)


@pytest.mark.parametrize(("row_count", "column_count"), [(400, 6), (83, 4)])
@pytest.mark.parametrize("max_weight", [5, 3000])
def test_integer_survey_weights_are_not_treated_as_frequencies(row_count, column_count, max_weight):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(list("abcd"), (row_count, column_count))).add_prefix("q")
    frame = frame.drop_duplicates() if row_count > 100 else frame
    frame["w"] = rng.integers(1, max_weight, len(frame))
    frame["y"] = rng.choice(["p", "n"], len(frame))
    model = fit_learner(frame, "cart", weight="w")
    assert not model.report.weights_are_counts and model.held_out.score < 0.65


@pytest.mark.filterwarnings("ignore:The weights are scaled")
def test_relative_frequencies_score_like_expanded_rows():
    table = make_titanic()
    held_out = fit_learner(table.assign(Freq=table.Freq / 2201), "cart", weight="Freq").held_out
    assert held_out.score == pytest.approx(0.785, abs=0.012) and held_out.auc > 0.7


def test_report_names_min_leaf_when_pruning_removes_nothing(cli):
    cli.write_table("x,y / " + " / ".join(f"{index}.5,{index}.5" for index in range(200)))
    assert (
        "from what --min-leaf allowed"
        in cli("fit", "data.csv", "--algo", "cart", "--min-leaf", "20%").stdout
    )
