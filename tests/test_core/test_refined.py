"""The refined learner: lookahead, distillation, threshold rounding and held-out scores."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import encode_features, frames, get_dataset_path, make_random_frame, seeds

import treecli
from treecli.core.model import file as model_file
from treecli.core.refine import synthetic_samples
from treecli.core.tree.traversal import find_terminal_nodes
from treecli.observer import Observer

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")


@pytest.fixture
def few_synthetic_samples(monkeypatch):
    """Reduce the synthetic sample count, to speed up tests that do not depend on it."""
    monkeypatch.setattr(synthetic_samples, "SYNTHETIC_SAMPLE_COUNT", 1000)


def fit_refined(source, **options):
    options = {"algo": "refined", "folds": 3} | options
    return treecli.fit(source, observer=Observer(lambda _: None), **options)


@pytest.mark.parametrize(
    ("name", "options", "expected_algo"),
    [
        ("iris", (), "refined"),
        ("iris", ("--max-leaves", 3, "--class-weight", "balanced"), "refined"),
        ("weather", (), "cart"),
        *(("iris", option.split(), "cart") for option in ("--criterion gini", "--min-split 5")),
    ],
)
def test_default_algorithm_depends_on_dataset_and_options(
    cli, few_synthetic_samples, name, options, expected_algo
):
    assert cli("fit", get_dataset_path(name), *options, "--json").json["algo"] == expected_algo


@settings(max_examples=15)
@given(frames(max_rows=150), seeds, st.sampled_from([None, 4]), st.sampled_from([None, 7.5]))
def test_leaf_counts_exclude_synthetic_samples_and_limits_are_enforced(
    few_synthetic_samples, frame, seed, max_leaves, min_leaf
):
    rng = np.random.default_rng(seed)
    frame["d"] = pd.Categorical(frame.d, list("abc"), ordered=True)
    frame.insert(0, "w", rng.choice([1, 1.5, 4], len(frame)))
    frame.insert(0, "day", pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.n * 9, "D"))
    class_weight_options = {} if frame.y.dtype == float else {"class_weight": "balanced"}
    limits = {"max_depth": 3, "max_leaves": max_leaves, "min_leaf": min_leaf}
    fitted = fit_refined(frame, weight="w", seed=seed, **limits, **class_weight_options)
    model = model_file.deserialize_model(model_file.serialize_model(fitted), "model")
    tree, is_leaf = model.tree, model.tree.child_count == 0
    node_weights = np.bincount(
        find_terminal_nodes(tree, encode_features(model, frame)), frame.w, tree.node_count
    )
    assert model.node_row_counts[is_leaf] == pytest.approx(node_weights[is_leaf])
    assert model.leaves == 1 or node_weights[is_leaf].min() >= (min_leaf or 1)
    assert model.depth <= 3 and model.leaves <= (max_leaves or 8)
    assert (tree.output == fitted.tree.output).all()


def test_serialized_model_is_independent_of_thread_count(few_synthetic_samples):
    frame = make_random_frame(1, 400, class_count=3, missing_fraction=0.1)
    serial, parallel = (
        model_file.serialize_model(fit_refined(frame, jobs=jobs)) for jobs in (1, 3)
    )
    assert serial == parallel


@pytest.mark.parametrize("is_regression", [False, True])
def test_noise_gives_baseline_score_and_few_leaves(few_synthetic_samples, is_regression):
    models = []
    for rng in map(np.random.default_rng, range(8)):
        target = rng.normal(size=200) if is_regression else rng.choice(["a", "b"], 200)
        models.append(fit_refined(pd.DataFrame(rng.normal(size=(200, 5))).assign(y=target)))
    scores = [model.held_out for model in models]
    standard_error = np.mean([score.error for score in scores]) / len(scores) ** 0.5
    assert np.mean([score.score - score.baseline for score in scores]) < standard_error
    assert np.median([model.leaves for model in models]) <= 2


@pytest.mark.parametrize("row_count", [1_500, 25_000])
def test_held_out_score_estimates_score_on_new_rows(row_count):
    model = fit_refined(make_random_frame(1, row_count, is_regression=True))
    test_score = model.evaluate(make_random_frame(2, 50_000, is_regression=True)).score.score
    assert abs(model.held_out.score - test_score) < 3 * model.held_out.error < 0.06
    assert abs(model.report.forest_score - test_score) < 0.08


@pytest.mark.parametrize("row_count", [1_000, 30_000])
def test_noise_free_rule_is_recovered_with_round_thresholds(row_count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"age": rng.uniform(18, 90, row_count), "pay": rng.lognormal(10, 1, row_count)}
    )
    frame["other"] = rng.normal(size=row_count)
    model = fit_refined(
        frame.assign(y=np.where((frame.age > 40) & (frame.pay > 25_000), "yes", "no"))
    )
    assert sorted(model.tree.tests.threshold) == [40, 25_000]


def test_step_function_is_recovered_exactly():
    x = np.random.default_rng(0).uniform(0, 3, 600)
    model = fit_refined(pd.DataFrame({"x": x, "y": np.floor(x) * 10 + 0.5}))
    assert model.leaves == 3
    assert model.predict(pd.DataFrame({"x": [0.5, 1.5, 2.5]})).tolist() == pytest.approx(
        [0.5, 10.5, 20.5]
    )


def test_lookahead_finds_xor_interaction():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(1000, 3)), columns=list("uvw"))
    frame["y"] = np.where((frame.u > 0) ^ (frame.v > 0), "a", "b")
    assert fit_refined(frame, max_depth=2).held_out.score > 0.95
    assert fit_refined(frame, algo="cart", max_depth=2).held_out.score < 0.8


def test_rare_class_in_feature_tail_is_separated():
    amount = np.random.default_rng(0).lognormal(4, 1, 30_000)
    is_fraud = amount > np.quantile(amount, 0.999)
    frame = pd.DataFrame({"amount": amount, "y": np.where(is_fraud, "fraud", "fine")})
    assert fit_refined(frame).report.train_errors == 0


@pytest.mark.parametrize("row_count", [600, 12_000])
def test_high_cardinality_noise_feature_is_not_used(row_count):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, row_count)
    frame = pd.DataFrame(
        {"town": [f"t{code}" for code in rng.integers(0, row_count // 3, row_count)], "x": x}
    )
    model = fit_refined(frame.assign(y=np.where((rng.random(row_count) < 0.7) == x, "a", "b")))
    assert [feature.name for feature in model.features] == ["x"] and model.held_out.score > 0.67


@pytest.mark.parametrize("seed", [0, 1, 5])
def test_fold_trees_do_not_overfit_high_cardinality_noise_feature(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 2, 600)
    frame = pd.DataFrame({"town": [f"t{code}" for code in rng.integers(0, 200, 600)], "x": x})
    is_a = (rng.random(600) < 0.7) == x
    model = fit_refined(frame.assign(y=np.where(is_a, "a", "b")), folds=5)
    assert model.held_out.score == pytest.approx(np.mean(is_a == x))


def test_penguins_tree_is_small_and_accurate_with_round_thresholds():
    penguins = pd.read_csv(get_dataset_path("penguins"))
    model = fit_refined(penguins, target="species", folds=5)
    assert model.leaves <= 10 and model.held_out.score > 0.97
    assert model.node_row_counts.min() > 1
    # No measurement has more than one decimal place.
    thresholds = model.tree.tests.threshold[np.isfinite(model.tree.tests.threshold)]
    assert thresholds.tolist() == thresholds.round(1).tolist()


def test_class_weights_change_predictions_but_not_probabilities():
    rng = np.random.default_rng(0)
    x = rng.choice(["p", "q"], 2000)
    frame = pd.DataFrame(
        {
            "x": x,
            "y": np.where(rng.random(2000) < np.where(x == "q", 0.3, 0.02), "rare", "usual"),
        }
    )
    model, new_rows = fit_refined(frame, class_weight={"rare": 5}), pd.DataFrame({"x": ["p", "q"]})
    assert model.predict(new_rows).tolist() == ["usual", "rare"]
    assert model.predict_proba(new_rows).rare.tolist() == pytest.approx([0.02, 0.3], abs=0.03)


@pytest.mark.parametrize("algo", ["refined", "cart"])
def test_report_states_when_max_leaves_determined_leaf_count(cli, algo):
    arguments = "fit", get_dataset_path("iris"), "--algo", algo, "--folds", 3, "--max-leaves"
    assert "was decided by the limit, --max-leaves 2" in cli(*arguments, 2).stdout
    assert "limit" not in cli(*arguments, 40).stdout


def test_max_leaves_sets_leaf_count_without_cross_validation(cli):
    result = cli("fit", get_dataset_path("iris"), "--folds", 0, "--max-leaves", 3, "--json").json
    assert (result["leaves"], result["held_out"]) == (3, None) and result["train_errors"] <= 7


def test_cart_warns_when_high_cardinality_feature_is_selected_by_chance(cli):
    rng = np.random.default_rng(0)
    town_codes = rng.integers(0, 200, 600)
    frame = pd.DataFrame(
        {"town": [f"t{code}" for code in town_codes], "y": rng.choice(["a", "b"], 600)}
    )
    frame.to_csv("noise.csv", index=False)
    frame.assign(y=np.where(town_codes % 2, "a", "b")).to_csv("real.csv", index=False)
    assert "--ignore 'town'" in cli("fit", "noise.csv", "--algo", "cart").stderr
    assert "chance" not in cli("fit", "real.csv", "--algo", "cart").stderr


def make_rare_tail_frame():
    return pd.DataFrame({"x": np.arange(1000) / 7, "y": ["a"] * 997 + ["b"] * 3})


def test_pure_leaf_probability_stays_above_half_with_class_weights(few_synthetic_samples):
    frame = make_rare_tail_frame()
    model = fit_refined(frame, class_weight="balanced")
    assert np.asarray(model.predict_proba(frame))[-1, 1] > 0.5


def test_threshold_rounding_preserves_perfect_separation():
    assert fit_refined(make_rare_tail_frame(), folds=5).report.train_errors == 0


def make_normal_frame(row_count, seed, column_count=4):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("x")


def test_ten_separable_classes_are_fitted_without_errors():
    frame = make_normal_frame(200, 2)
    frame["y"] = "c" + pd.qcut(frame.x0, 10, labels=False).astype(str)
    model = fit_refined(frame, folds=5)
    assert (model.leaves, model.report.train_errors) == (10, 0)


@pytest.mark.parametrize("seed", range(4))
def test_each_leaf_contains_rows_of_its_predicted_class(seed):
    frame = make_normal_frame(300, seed)
    frame["y"] = np.where(frame.x0 > 0, "a", "b")
    frame.loc[:1, ["x1", "y"]] = 9, "z"
    model = fit_refined(frame, class_weight="balanced", folds=5)
    leaf_indices = np.flatnonzero(model.tree.child_count == 0)
    assert (
        model.node_class_counts[leaf_indices, model.tree.prediction[leaf_indices].astype(int)].min()
        > 0
    )


def test_smoothing_does_not_predict_high_weight_class_absent_from_leaf(monkeypatch):
    monkeypatch.setattr(synthetic_samples, "SYNTHETIC_SAMPLE_COUNT", 0)
    frame = pd.DataFrame({"x": list("ppppqqqq"), "y": list("aaaazzzz")})
    model = fit_refined(frame, class_weight={"z": 50}, folds=0, max_leaves=2)
    assert model.predict(frame).tolist() == frame.y.tolist()


def test_noise_free_rule_is_recovered_among_100_features():
    frame = make_normal_frame(200, 0, column_count=100)
    model = fit_refined(
        frame.assign(y=np.where((frame.x0 > 0) & (frame.x1 > 0), "a", "b")), folds=5
    )
    assert (model.leaves, model.report.train_errors) == (3, 0)


def test_two_target_outliers_keep_a_separate_leaf():
    frame = make_normal_frame(600, 1, column_count=2).assign(
        flag=np.where(np.arange(600) < 2, "yes", "no")
    )
    frame["y"] = np.where(frame.flag == "yes", 25, 2 * frame.x0 + frame.pop("x1"))
    assert fit_refined(frame, folds=5).predict(frame[:2]).min() > 10


def test_threshold_shifts_to_satisfy_min_leaf(few_synthetic_samples):
    frame = make_rare_tail_frame()
    model = fit_refined(frame, class_weight="balanced", min_leaf=50)
    is_predicted_rare = np.asarray(model.predict(frame)) == "b"
    assert is_predicted_rare[-3:].all() and model.leaves == 2
    assert 50 <= is_predicted_rare.sum() < 100


def test_single_leaf_predicts_mean_or_majority_class(few_synthetic_samples):
    iris = pd.read_csv(get_dataset_path("iris"))
    assert set(fit_refined(iris, max_depth=0).predict(iris)) == {iris.iloc[0, -1]}
    frame = pd.DataFrame({"x": np.arange(60.0), "y": np.arange(60.0) ** 3 + 0.5})
    assert np.asarray(fit_refined(frame, max_depth=0).predict(frame)) == pytest.approx(
        frame.y.mean()
    )


def test_noise_splits_are_not_added_to_reach_max_leaves_without_cross_validation(
    few_synthetic_samples,
):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(70, 2)), columns=["noise", "x"])
    assert fit_refined(frame.assign(y=frame.x > 0), max_leaves=4, folds=0).leaves == 2


def test_small_table_gets_at_most_one_leaf_per_six_rows(few_synthetic_samples):
    x = np.random.default_rng(0).random(120)
    assert fit_refined(pd.DataFrame({"x": x, "y": np.sin(40 * x)})).leaves <= 20


def test_default_algorithm_is_cart_for_over_100_classes():
    frame = pd.DataFrame({"x": np.arange(1010), "y": [f"c{row // 10}" for row in range(1010)]})
    assert fit_refined(frame, algo=None).report.algo == "cart"
