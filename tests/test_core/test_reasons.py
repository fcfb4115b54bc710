"""`predict --reasons`: path contributions of trees and forests."""

import numpy as np
import pandas as pd
import pytest
from learners import fit_learner
from tables import fit_model_quietly, get_dataset_path, make_pair_frame, make_random_frame

MODEL_OPTIONS = [
    {"algo": "refined", "max_leaves": 10},
    {"algo": "cart", "max_depth": 5, "prune": "none", "missing": "surrogate"},
    {"algo": "cart", "max_depth": 4, "prune": "none", "missing": "fractional"},
    {"algo": "forest", "trees": 7},
]


def compute_root_value(model, output_index):
    members = map(model.get_member, range(len(model.trees)))
    return np.mean([member.node_probabilities[0, output_index] for member in members], axis=0)


@pytest.mark.parametrize("options", MODEL_OPTIONS)
def test_effects_sum_to_the_prediction_less_the_root_value(options):
    frame = make_random_frame(1, 300, is_regression=True, missing_fraction=0.15)
    model = fit_learner(frame, folds=0, **options)
    result = model.predict(frame, reasons=4)
    effects = result.filter(like="effect_").fillna(0)
    pd.testing.assert_series_equal(result.prediction, model.predict(frame))
    np.testing.assert_allclose(
        effects.sum(axis=1), result.prediction - compute_root_value(model, 0), atol=1e-9
    )
    assert (np.diff(effects.abs(), axis=1) <= 0).all()


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    "options", [{"algo": "cart", "prune": "none"}, {"algo": "forest", "trees": 5}]
)
def test_class_reasons_match_a_walk_down_each_tree(options, class_count):
    frame = make_random_frame(2, 200, class_count=class_count)[["n", "x", "y"]]
    model = fit_learner(frame, folds=0, max_depth=4, **options)
    result = model.predict(frame[:40], reasons=2)
    for row, actual in zip(frame.to_dict("records"), result.to_dict("records"), strict=False):
        code = (
            model.schema.positive
            if class_count == 2
            else model.class_names.index(actual["prediction"])
        )
        effects = {"n": 0.0, "x": 0.0}
        for member in map(model.get_member, range(len(model.trees))):
            tree, values, node = member.tree, member.node_probabilities[:, code], 0
            while tree.child_count[node]:
                test = tree.first_test[node]
                name = member.features[tree.tests.feature[test]].name
                child = tree.first_child[node] + (row[name] > tree.tests.threshold[test])
                effects[name] += (values[child] - values[node]) / len(model.trees)
                node = child
        listed = {
            actual[f"reason_{rank}"]: actual[f"effect_{rank}"]
            for rank in (1, 2)
            if pd.notna(actual[f"reason_{rank}"])
        }
        expected = {
            f"{name} = {row[name]:zg}": effect for name, effect in effects.items() if effect > 1e-12
        }
        assert listed == pytest.approx(expected)


def test_command_names_the_value_and_leaves_absent_reasons_blank(cli):
    cli("fit", get_dataset_path("weather"), "--algo", "id3", "--folds", "0", "-o", "model.json")
    cli.write_table("Outlook,Humidity,Wind / Sunny,High,Weak / Overcast,High,Weak / Sunny,,Weak")
    header, *rows = cli("predict", "model.json", "data.csv", "--reasons", "2").rows
    assert header == ["prediction", "reason_1", "effect_1", "reason_2", "effect_2"]
    assert [row[1::2] for row in rows] == [
        ["Humidity = High", "Outlook = Sunny"],
        ["", ""],
        ["Outlook = Sunny", ""],
    ]
    assert list(map(float, rows[0][2::2])) == pytest.approx([1 - 3 / 5, 3 / 5 - 5 / 14], abs=1e-6)


def test_reason_names_a_pair_and_its_value():
    frame = make_pair_frame("debt / income")
    model = fit_model_quietly(
        frame, algo="refined", prune=None, pairs=True, max_leaves=2, positive="yes"
    )
    result = model.predict(frame[:1].assign(debt=60, income=80), reasons=1)
    assert result.reason_1.tolist() == ["debt / income = 0.75"]


def test_adaboost_and_invalid_counts_are_refused(cli):
    fit_learner(make_random_frame(1, 60), "adaboost", folds=0, trees=3).save("model.json")
    make_random_frame(1, 5).to_csv("data.csv", index=False)
    command = ["predict", "model.json", "data.csv", "--reasons"]
    assert "--algo forest" in cli.expect_error(*command, "1", exit_code=2)
    assert "--reasons" in cli.expect_error(*command, "0", exit_code=2)
