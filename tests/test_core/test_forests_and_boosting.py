"""Forests and AdaBoost."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from sklearn.ensemble import AdaBoostClassifier
from tables import (
    encode_features,
    fit_model_quietly,
    frames,
    get_dataset_path,
    make_random_frame,
    seeds,
)

import treecli
from treecli.core import limits
from treecli.core.model import file as model_file
from treecli.core.tree.traversal import predict_outputs
from treecli.observer import Observer

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")


def fit_ensemble(source, algo="forest", **options):
    return treecli.fit(source, algo=algo, observer=Observer(lambda _: None), **options)


@pytest.mark.parametrize("algo", ["forest", "adaboost"])
@given(frames(max_rows=60), seeds)
def test_loaded_ensemble_predicts_weighted_mean_of_its_trees(algo, frame, seed):
    frame["d"] = pd.Categorical(frame.d, list("abc"), ordered=True)
    task = "classification" if algo == "adaboost" else None
    model = fit_ensemble(frame, algo, trees=4, folds=0, seed=seed, max_depth=4, task=task)
    content = model_file.serialize_model(model)
    loaded = model_file.deserialize_model(content, "model")
    assert model_file.serialize_model(loaded) == content
    new_rows = make_random_frame(seed, 40, missing_fraction=0.2, categories="abcfde").assign(
        y=frame.y[0]
    )
    values = encode_features(model, new_rows)
    tree_outputs = [predict_outputs(tree, values) for tree in loaded.trees]
    assert loaded.predict_outputs(values) == pytest.approx(
        np.average(tree_outputs, 0, model.tree_weights)
    )
    assert loaded.depth == max(tree.depth[-1] for tree in loaded.trees)
    assert loaded.leaves == sum(tree.leaf_count for tree in loaded.trees)


def make_noise_frame(row_count, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(row_count, 4))).assign(y=rng.choice(["a", "b"], row_count))


def test_single_tree_forest_is_scored_on_out_of_bag_rows_only():
    held_out = fit_ensemble(pd.DataFrame({"x": np.arange(300) + 0.5, "y": 7.5}), trees=1).held_out
    assert held_out.rmse == 0 and 80 < held_out.rows < 140


@pytest.mark.parametrize(("repeat_count", "options"), [(1, {"class_weight": "balanced"}), (2, {})])
def test_out_of_bag_accuracy_on_random_labels_is_about_half(repeat_count, options):
    held_out = fit_ensemble(
        pd.concat([make_noise_frame(1000)] * repeat_count), trees=30, **options
    ).held_out
    assert held_out.folds == 0 and held_out.score == pytest.approx(0.5, abs=0.05)


def test_bagging_samples_whole_groups():
    people = make_noise_frame(200).assign(person=range(200))
    visits = pd.concat([people] * 5, ignore_index=True)
    visits[[0, 1, 2, 3]] += np.random.default_rng(1).normal(size=(1000, 4)) / 100
    assert fit_ensemble(visits, target="y", ignore="person", trees=30).held_out.score > 0.9
    assert fit_ensemble(visits, target="y", group="person", trees=30).held_out.score < 0.62


@pytest.mark.parametrize("algo", ["forest", "adaboost"])
def test_ensemble_is_independent_of_thread_count_and_only_forest_depends_on_seed(algo):
    frame = make_random_frame(1, 9000, class_count=3, missing_fraction=0.1)
    serial, parallel, reseeded = (
        model_file.serialize_model(
            fit_ensemble(frame, algo, trees=12, folds=2, jobs=jobs, seed=seed)
        )
        for jobs, seed in ((1, 0), (2, 0), (2, 1))
    )
    assert serial == parallel
    assert (json.loads(serial)["ensemble"] == json.loads(reseeded)["ensemble"]) == (
        algo == "adaboost"
    )


@pytest.mark.parametrize("algo", ["forest", "adaboost"])
def test_zero_weight_rows_do_not_affect_ensemble(algo):
    frame = make_random_frame(1, 200).assign(w=np.arange(200) % 7)
    models = [fit_ensemble(rows, algo, weight="w", trees=5) for rows in (frame, frame[frame.w > 0])]
    assert model_file.serialize_model(models[0]) == model_file.serialize_model(models[1])


def test_noise_columns_get_low_importance_and_preserve_forest_accuracy():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, 600)
    frame = pd.DataFrame(
        {
            "town": [f"t{code}" for code in rng.integers(0, 200, 600)],
            "x": x,
            "y": np.where((rng.random(600) < 0.7) == x, "a", "b"),
        }
    )
    assert fit_ensemble(frame).held_out.score > 0.68
    frame.insert(0, "noise", rng.normal(size=600))
    importance = fit_ensemble(frame).importance()
    assert importance["x"] > 0.85 and importance.get("town", 0) < 0.05


def test_forest_uses_informative_high_cardinality_feature():
    rng = np.random.default_rng(0)
    town_codes = rng.integers(0, 60, 3000)
    frame = pd.DataFrame({"town": [f"t{code}" for code in town_codes], "x": rng.normal(size=3000)})
    assert (
        fit_ensemble(frame.assign(y=np.sin(town_codes) + frame.x / 5), trees=20).held_out.score
        > 0.95
    )


def test_serialized_forest_uses_under_16_bytes_per_node():
    model = fit_ensemble(make_noise_frame(5000), trees=10, class_weight={"a": 1.1})
    assert len(model_file.serialize_model(model)) < 16 * (2 * model.leaves - 10)


def test_forest_exceeding_memory_is_rejected(monkeypatch):
    monkeypatch.setattr(limits, "get_memory_size", lambda: 1e9)
    with pytest.raises(treecli.DataError, match=r"--min-leaf, or lower --trees"):
        fit_ensemble(make_noise_frame(1000), trees=100_000)


ADABOOST_EXAMPLE_TABLE = "x,y / " + " / ".join(
    f"{x},{y}" for x, y in enumerate([1, 1, 1, -1, -1, -1, 1, 1, 1, -1])
)


def test_adaboost_matches_worked_example(cli):
    arguments = "fit", cli.write_table(ADABOOST_EXAMPLE_TABLE), "--algo", "adaboost", "--trees", 3
    result = cli(*arguments, "--json", "-o", "model.json").json
    assert [
        (round(entry["error"], 4), round(entry["weight"], 4)) for entry in result["rounds"]
    ] == [
        (0.3, 0.8473),
        (0.2143, 1.2993),
        (0.1818, 1.5041),
    ]
    assert result["train_errors"] == 0
    trees = treecli.load("model.json").trees
    assert [tree.tests.threshold[0] for tree in trees] == [2.5, 8.5, 5.5]
    steps = cli(*arguments, "--steps").stdout
    assert "x ≤ 2.5 → 1" in steps and "ln((1 − 0.2143) / 0.2143) = 1.2993" in steps
    assert "0.0714  0.0714  0.1667" in steps


@pytest.mark.parametrize(
    ("class_count", "learning_rate", "max_depth"), [(2, 1, 1), (4, 0.5, 1), (3, 1, 2)]
)
def test_adaboost_weights_and_predictions_match_scikit_learn(class_count, learning_rate, max_depth):
    from sklearn.tree import DecisionTreeClassifier

    rng = np.random.default_rng(class_count)
    x = rng.normal(size=(900, 5)).astype(np.float32)
    y = (2 * (x[:, 0] + x[:, 1] * x[:, 2] + rng.normal(size=900))).astype(int) // 3 % class_count
    weights = rng.uniform(1, 2, 900)
    reference = AdaBoostClassifier(
        DecisionTreeClassifier(max_depth=max_depth), n_estimators=15, learning_rate=learning_rate
    )
    reference.fit(x[:600], y[:600], weights[:600])
    frame = pd.DataFrame(x).assign(w=weights, y=y)
    options = {
        "trees": 15,
        "learning_rate": learning_rate,
        "max_depth": max_depth,
        "weight": "w",
        "folds": 0,
    }
    model = fit_ensemble(frame[:600], "adaboost", **options)
    assert model.tree_weights == pytest.approx(reference.estimator_weights_)
    assert model.predict(frame).tolist() == reference.predict(x).tolist()


def test_adaboost_weights_and_importances_are_finite_at_high_learning_rate():
    model = fit_ensemble(get_dataset_path("iris"), "adaboost", learning_rate=3, trees=200, folds=0)
    values = [*model.tree_weights, *model.importance().values()]
    assert all(map(math.isfinite, values)) and sum(model.importance().values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("table", "reason", "expected_predictions"),
    [
        ("x,y / 5,a / 6,a / 7,b / 8,b", "makes no error", "aabb"),
        ("x,y / 5,a / 5,b / 7,a / 7,b", "no better than chance", "aaaa"),
    ],
)
def test_adaboost_stops_early_and_reports_reason(cli, table, reason, expected_predictions):
    assert (
        reason
        in cli("fit", cli.write_table(table), "--algo", "adaboost", "-o", "model.json").stdout
    )
    assert cli.predict(table) == list(expected_predictions)


def test_adaboost_error_for_numeric_target_suggests_forest(cli):
    assert "forest" in cli.expect_error("fit", get_dataset_path("cpu"), "--algo", "adaboost")


def test_inapplicable_option_and_excessive_max_features_are_rejected():
    with pytest.raises(treecli.OptionError, match=r"--trees is not for cart.*forest, adaboost"):
        fit_model_quietly(make_noise_frame(20), algo="cart", trees=5)
    with pytest.raises(treecli.OptionError, match="only 4 features"):
        fit_ensemble(make_noise_frame(20), max_features=5)


def test_regression_forest_finds_threshold_in_extreme_tail():
    """The 3 rows of largest x are outliers in y, so a node that samples x must split on it."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(20_000, 3)), columns=["x", "u", "v"])
    frame["y"] = 100.0 * (frame.x >= frame.x.nlargest(3).min()) + (frame.u + frame.v) / 2
    model = treecli.fit(frame, algo="forest", max_features=2, max_depth=1, trees=60)
    splits_on_x = [model.get_member(index).features[0].name == "x" for index in range(60)]
    assert np.mean(splits_on_x) > 0.4
