"""--pairs: tests on the ratio, difference or sum of two columns."""

import json

import numpy as np
import pandas as pd
import pytest
from learners import fit_learner
from tables import make_pair_frame

import treecli
from treecli.core.refine import synthetic_samples
from treecli.estimators import TreeClassifier


@pytest.fixture(autouse=True)
def few_synthetic_samples(monkeypatch):
    monkeypatch.setattr(synthetic_samples, "SYNTHETIC_SAMPLE_COUNT", 1500)


@pytest.mark.parametrize("row_count", [600, 12_000])
@pytest.mark.parametrize(
    "name", ["debt / income", "high − low", "low + high", "days from start to end"]
)
def test_two_leaves_recover_a_rule_on_a_pair(name, row_count):
    model = fit_learner(make_pair_frame(name, row_count), None, pairs=True, max_leaves=2)
    assert [feature.name for feature in model.features] == [name] and model.held_out.score > 0.97
    assert model.evaluate(make_pair_frame(name, 2000, seed=1)).score.score > 0.98


def test_pair_is_missing_if_an_operand_is_or_if_the_divisor_is_zero():
    model = fit_learner(make_pair_frame("debt / income"), None, pairs=True, max_leaves=2, folds=0)
    rows = pd.DataFrame({"debt": [None, 5, 5, 0, 10, 90], "income": [50, None, 0, 0, 100, 100]})
    *missing_leaves, low_leaf, high_leaf = model.leaf(rows)
    assert missing_leaves == [model.tree.missing_to[0] + 1] * 4 and (low_leaf, high_leaf) == (1, 2)
    with pytest.raises(treecli.DataError, match="no column 'income'"):
        model.predict(rows[["debt"]])


def test_equal_differences_of_decimals_take_one_branch():
    model = fit_learner(make_pair_frame("high − low"), None, pairs=True, max_leaves=2, folds=0)
    low, step = (grid.ravel() for grid in np.meshgrid(np.arange(100), np.arange(60)))
    leaves = model.leaf(pd.DataFrame({"low": low / 10, "high": (low + step) / 10}))
    assert leaves.groupby(step).nunique().max() == 1 and leaves.nunique() == 2


def test_pairs_chosen_on_noise_do_not_inflate_the_score():
    frame = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (200, 13))).add_prefix("x")
    frame["y"] = np.where(frame.pop("x0") > 1.5, "a", "b")
    assert fit_learner(frame, None, pairs=True, max_leaves=8).held_out.score < 0.6


def test_monotone_column_joins_no_pair_and_forced_splits_combine_with_pairs():
    frame, options = make_pair_frame("debt / income"), {"pairs": True, "folds": 0, "max_leaves": 6}
    model = fit_learner(frame, None, monotone="debt=up", positive="yes", **options)
    assert not any(column.monotone for each in model.features for column in each.operands)
    model = fit_learner(frame, None, force="low<5", **options)
    assert "low < 5 [forced]" in str(model) and "debt / income ≤" in str(model)


def test_estimator_shares_importance_between_operands():
    frame = make_pair_frame("debt / income")
    table = frame[["debt", "income", "low"]].to_numpy()
    estimator = TreeClassifier(pairs=True, max_leaves=2).fit(table, frame.y)
    assert estimator.feature_importances_.tolist() == [0.5, 0.5, 0]
    assert estimator.score(table, frame.y) > 0.98


def test_model_file_holds_the_operands_and_is_validated(cli):
    make_pair_frame("debt / income").to_csv("loans.csv", index=False)
    cli("fit", "loans.csv", "--pairs", "--max-leaves", 2, "--folds", 0, "-o", "model.json")
    assert cli.predict("income,debt / 100,10 / 100,90") == ["no", "yes"]
    document = cli.read_model_json()
    document["schema"]["features"][0]["operands"].pop()
    cli.write_table(json.dumps(document).encode(), "model.json")
    assert "operands are inconsistent" in cli.expect_error("show", "model.json")
    assert "not for cart" in cli.expect_error(
        "fit", "loans.csv", "--pairs", "--algo", "cart", exit_code=2
    )
