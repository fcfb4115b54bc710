"""`drift`: PSI, verdicts, and what the model stores of its training rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from learners import fit_learner, for_each_classifier
from tables import fit_model_quietly, make_random_frame

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")


def test_psi_matches_its_definition():
    frame = pd.DataFrame({"x": list("p" * 500 + "q" * 500), "y": list("a" * 500 + "b" * 500)})
    report = fit_model_quietly(frame, algo="cart").drift(
        pd.DataFrame({"x": list("p" * 800 + "q" * 200)})
    )
    expected_psi = 0.3 * np.log(0.8 / 0.5) - 0.3 * np.log(0.2 / 0.5)
    assert (report.rows, report.verdict) == (1000, "shifted")
    assert [report.psi, report.features[0].psi] == pytest.approx([expected_psi] * 2)
    assert sorted((each.expected, each.observed) for each in report.segments) == [
        (0.5, 0.2),
        (0.5, 0.8),
    ]


@for_each_classifier
def test_training_rows_have_no_drift_and_a_shifted_feature_comes_first(algo):
    frame = make_random_frame(1, 600, is_regression=True, missing_fraction=0.05)
    frame["y"] = frame.y > 1
    model = fit_learner(
        frame, algo, folds=0, **({} if algo in ("adaboost", "optimal") else {"max_depth": 4})
    )
    report = model.drift(frame.drop(columns="y"))
    assert [report.psi or 0, *(each.psi for each in report.features)] == pytest.approx(
        [0] * (len(report.features) + 1), abs=1e-4
    )
    report = model.drift(frame.assign(x=frame.x + 1))
    assert (report.verdict, report.features[0].name) == ("shifted", "x")


@pytest.mark.parametrize("row_count", [10, 30, 200])
def test_small_files_from_the_same_population_are_stable(row_count):
    model = fit_model_quietly(make_random_frame(0, 2000), algo="cart", max_leaves=20)
    reports = [model.drift(make_random_frame(seed, row_count)) for seed in range(1, 61)]
    assert max(report.psi for report in reports) > 0.1
    assert sum(report.verdict != "stable" for report in reports) <= 1


def test_missing_and_unseen_shares_are_reported():
    frame = make_random_frame(0, 1000)
    model = fit_model_quietly(frame, algo="cart", max_leaves=30)
    frame.loc[:99, "c"], frame.loc[100:299, "c"] = None, "new"
    feature = model.drift(frame).features[0]
    assert (feature.name, feature.missing, feature.unseen) == ("c", 0.1, 0.2)


def test_model_stores_no_extreme_value_or_unused_column(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.lognormal(10, 1, 500), "unused": rng.random(500)})
    model = fit_model_quietly(frame.assign(y=frame.x > 20_000), algo="cart")
    model.save(tmp_path / "model.json")
    [distribution] = json.loads((tmp_path / "model.json").read_text())["report"]["distributions"]
    assert distribution["name"] == "x" and not set(distribution["bins"]) & set(frame.x)
    assert min(distribution["shares"][:-1]) * 500 >= 20


def test_fail_above_exits_3_and_json_has_the_documented_keys(cli):
    frame = make_random_frame(0, 1000)
    fit_model_quietly(frame, algo="cart", max_leaves=8).save("model.json")
    frame.to_csv("same.csv", index=False)
    frame.assign(x=frame.x + 1).to_csv("shifted.csv", index=False)
    assert "Verdict: stable" in cli("drift", "model.json", "same.csv", "--fail-above", "0.1").stdout
    report = cli(
        "drift", "model.json", "shifted.csv", "--fail-above", "0.1", "--json", exit_code=3
    ).json
    assert report.keys() >= {"rows", "psi", "verdict", "segments", "features"}
    assert report["segments"][0].keys() == {"leaf", "expected", "observed"}
    assert report["features"][0].keys() >= {"name", "psi", "missing", "unseen"}
    frame.drop(columns="x").to_csv("short.csv", index=False)
    assert "'x'" in cli.expect_error("drift", "model.json", "short.csv")
    frame[:0].to_csv("empty.csv", index=False)
    assert "no rows" in cli.expect_error("drift", "model.json", "empty.csv")


def test_model_without_distributions_compares_the_leaves_alone(cli):
    frame = make_random_frame(0, 500)
    fit_model_quietly(frame, algo="cart", max_leaves=4).save("model.json")
    content = cli.read_model_json()
    del content["report"]["distributions"]
    Path("model.json").write_text(json.dumps(content | {"version": 2}))
    frame.assign(x=frame.x + 2).to_csv("new.csv", index=False)
    result = cli("drift", "model.json", "new.csv", "--json")
    assert (result.json["features"], result.json["verdict"]) == ([], "shifted")
    assert "fit it again" in result.stderr


def test_recoded_rare_categories_are_drift_and_ordinary_new_ones_are_not():
    rng = np.random.default_rng(0)
    frame, later = (
        pd.DataFrame({"c": [f"v{code}" for code in rng.integers(1100, size=3000)]})
        for _ in range(2)
    )
    model = fit_model_quietly(frame.assign(y=frame.c.str.len() > 4), algo="cart", categorical="c")
    assert model.drift(later).features[0].psi_beyond_chance < 0.1
    assert model.drift("new " + later).features[0].psi_beyond_chance > 1


def test_frequent_value_has_its_own_bin():
    values = np.concatenate([np.linspace(-30, -1, 150), np.zeros(2700), np.linspace(1, 30, 150)])
    model = fit_model_quietly(pd.DataFrame({"x": values, "y": values < 0}), algo="cart")
    assert model.drift(pd.DataFrame({"x": np.where(values == 0, -20, values)})).features[0].psi > 1


def test_absent_weight_column_is_named():
    frame = make_random_frame(0, 200).assign(w=np.linspace(0.5, 3, 200))
    model = fit_model_quietly(frame, algo="cart", weight="w")
    with pytest.warns(UserWarning, match="'w', which this table lacks"):
        model.drift(frame.drop(columns="w"))
