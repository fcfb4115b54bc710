"""Invariants of every learner in `ALGORITHMS`. test_cluster_learners.py reruns them on Dask."""

import numpy as np
import pandas as pd
import pytest
from learners import fit_learner, for_each_classifier, for_each_learner, for_each_regressor
from tables import make_random_frame

from treecli.core.learn.registry import ALGORITHMS


def make_noise_table(row_count, is_regression):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(row_count, 3)).round(4)).add_prefix("x")
    target = rng.normal(size=row_count)
    return frame.assign(y=target if is_regression else np.where(target > 0, "a", "b"))


def repeat_rows(frame, counts):
    return frame.loc[frame.index.repeat(counts)].reset_index(drop=True)


def add_duplicates(frame, rng):
    return repeat_rows(frame, 3), {}


def add_duplicates_across_groups(frame, rng):
    return repeat_rows(frame, 3).assign(store=rng.integers(30, size=3 * len(frame))), {
        "group": "store"
    }


def add_integer_weights(frame, rng):
    return frame.assign(w=rng.integers(1, 6, len(frame))), {"weight": "w"}


def add_undeclared_groups(frame, rng):
    """Repeat each row under an ID in `customer`, which is not passed as the `group` option."""
    frame = repeat_rows(frame.assign(customer=[f"k{index}" for index in frame.index]), 4)
    return frame.assign(calls=rng.normal(size=len(frame))), {}


@for_each_learner
@pytest.mark.parametrize(
    "add_dependence",
    [add_duplicates, add_duplicates_across_groups, add_integer_weights, add_undeclared_groups],
)
def test_held_out_score_on_noise_is_at_chance_level(algo, is_regression, add_dependence):
    frame, options = add_dependence(make_noise_table(160, is_regression), np.random.default_rng(2))
    held_out = fit_learner(frame, algo, **options).held_out
    assert held_out.score < (0.05 if is_regression else 0.62)
    # 160 independent rows give a standard error of 0.04, however often each is repeated.
    assert is_regression or 0.03 < held_out.error < 0.06


@for_each_learner
def test_held_out_score_estimates_test_score(algo, is_regression):
    model = fit_learner(make_random_frame(1, 600, is_regression), algo)
    test_score = model.evaluate(make_random_frame(2, 10_000, is_regression)).score.score
    assert model.held_out.score == pytest.approx(test_score, abs=3 * model.held_out.error)


def make_frequency_table(is_regression):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.choice(list("pqr"), 900) for name in ("a", "b")})
    latent_target = (frame.a == "p") * 1.5 + (frame.b == "q") + rng.normal(size=len(frame))
    target = (
        latent_target.clip(-1, 2).round() + 0.5
        if is_regression
        else np.where(latent_target > 1, "u", "v")
    )
    return frame.assign(y=target).value_counts(sort=False).reset_index(name="n")


@for_each_learner
def test_frequency_weights_are_equivalent_to_repeated_rows(algo, is_regression):
    table, task = make_frequency_table(is_regression), "regression" if is_regression else None
    expanded_table = repeat_rows(table, table.n).drop(columns="n")
    weighted_model = fit_learner(table, algo, weight="n", task=task)
    expanded_model = fit_learner(expanded_table, algo, task=task)
    assert (
        weighted_model.held_out == expanded_model.held_out
        and weighted_model.held_out.beats_baseline
    )
    assert weighted_model.predict(table).tolist() == expanded_model.predict(table).tolist()
    assert (weighted_model.rows, expanded_model.rows) == (len(table), 900)


@for_each_classifier
def test_row_weights_determine_predictions_despite_a_noise_feature(algo):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.choice(list("ab"), 1500), "noise": rng.random(1500)})
    frame["y"] = rng.choice(list("ab"), 1500)
    frame["w"] = np.where(frame.x == frame.y, 9, 1)
    # ID3 and C4.5 do not prune by cross-validation, so they would overfit the noise feature.
    depth_options = {"max_depth": 2} if algo in ("id3", "c45") else {}
    model = fit_learner(frame, algo, weight="w", **depth_options)
    assert model.held_out.score == pytest.approx(0.89, abs=0.03)


def make_imbalanced_table(seed, row_count):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(0, 8, (row_count, 3))).add_prefix("x")
    minority_probability = 1 / (1 + np.exp(3.2 - 0.4 * frame.x0 - 0.2 * frame.x1))
    return frame.assign(y=np.where(rng.random(row_count) < minority_probability, "bad", "good"))


@for_each_classifier
def test_class_weights_shift_predictions_and_keep_probabilities_calibrated(algo):
    train, test = make_imbalanced_table(0, 1000), make_imbalanced_table(1, 3000)
    depth_options = {"max_depth": 4} if algo in ("id3", "c45") else {}
    unweighted = fit_learner(train, algo, folds=0, **depth_options)
    weighted = fit_learner(train, algo, folds=0, class_weight={"bad": 5}, **depth_options)
    probability = weighted.predict_proba(test).bad
    is_predicted_bad = weighted.predict(test) == "bad"
    assert probability.mean() == pytest.approx((train.y == "bad").mean(), abs=0.025)
    assert is_predicted_bad.sum() > 1.4 * (unweighted.predict(test) == "bad").sum()
    is_off_threshold = ~np.isclose(probability, 1 / 6)
    assert (is_predicted_bad == (probability > 1 / 6))[is_off_threshold].all()


@for_each_learner
def test_tree_size_limits_are_enforced(algo, is_regression):
    frame = make_random_frame(3, 400, is_regression)
    supported_options = ALGORITHMS[algo].learner.OPTIONS
    limits = {"max_depth": 3, "max_leaves": 6, "min_leaf": "10%"}
    limits = {name: value for name, value in limits.items() if name in supported_options}
    model = fit_learner(
        frame, algo, folds=0, class_weight=None if is_regression else "balanced", **limits
    )
    for member in map(model.get_member, range(len(model.trees))):
        assert 1 <= member.depth <= 3 and member.leaves <= limits.get("max_leaves", 8)
        # In a multiway split, only two branches must have min_leaf rows (10% of 400).
        for node in np.flatnonzero(member.tree.child_count) if "min_leaf" in limits else ():
            assert np.sort(member.node_row_counts[member.tree.get_children(node)])[-2] >= 40 - 1e-6


@for_each_learner
def test_zero_folds_omit_held_out_score_without_changing_predictions(algo, is_regression):
    frame = make_random_frame(4, 120, is_regression)
    scored, unscored = fit_learner(frame, algo, folds=None), fit_learner(frame, algo, folds=0)
    assert scored.held_out is not None and unscored.held_out is None
    assert unscored.predict(frame).tolist() == scored.predict(frame).tolist()


@for_each_regressor
@pytest.mark.parametrize("exponent", [-538, 256])
def test_scores_and_importances_are_invariant_to_target_scale(algo, exponent):
    frame, scale = make_random_frame(5, 150, is_regression=True), 2.0**exponent
    scaled_frame = frame.assign(y=frame.y * scale)
    unscaled, scaled = fit_learner(frame, algo), fit_learner(scaled_frame, algo, task="regression")
    for expected, actual in [
        (unscaled.held_out, scaled.held_out),
        (unscaled.evaluate(frame).score, scaled.evaluate(scaled_frame).score),
    ]:
        metrics = actual.score, actual.error, actual.rmse / scale
        assert metrics == pytest.approx((expected.score, expected.error, expected.rmse))
    assert scaled.importance() == pytest.approx(unscaled.importance())
