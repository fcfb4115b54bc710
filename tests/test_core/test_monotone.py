"""--monotone: the property on a grid, agreement with scikit-learn, and its errors."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor
from tables import fit_quietly

import treecli
from treecli.core.refine import synthetic_samples
from treecli.estimators import TreeRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")

GRADES = ["low", "mid", "high", "top"]
CONSTRAINTS = {"x": "up", "grade": "down"}


def make_wavy_frame(seed, row_count, is_regression):
    """Return rows whose target follows `CONSTRAINTS` overall, but not locally."""
    rng = np.random.default_rng(seed)
    x, z, grade = (
        rng.uniform(0, 10, row_count),
        rng.normal(size=row_count),
        rng.integers(4, size=row_count),
    )
    town = rng.choice(list("abc"), row_count)
    target = x / 3 + np.sin(2 * x) - np.array([0, 1.5, 0.5, 2])[grade] + z * np.cos(x)
    target += (town == "a") + rng.normal(0, 0.5, row_count)
    x[rng.random(row_count) < 0.1] = np.nan
    frame = pd.DataFrame({"x": x, "z": z, "town": town})
    frame["grade"] = pd.Categorical.from_codes(grade, GRADES, ordered=True)
    return frame.assign(y=target if is_regression else np.where(target > 1.5, "yes", "no"))


def find_worst_violation(model):
    """Return the largest step against `CONSTRAINTS` on a grid that includes missing values."""
    axes = {
        "x": [*np.linspace(-1, 11, 61), np.nan],
        "grade": [*GRADES, None],
        "z": [*np.linspace(-2.5, 2.5, 11), np.nan],
        "town": ["a", "b", "c", "new"],
    }
    grid = pd.DataFrame(itertools.product(*axes.values()), columns=list(axes))
    outputs = model.predict(grid) if model.is_regression else model.predict_proba(grid).yes
    outputs = np.reshape(outputs.to_numpy(), [len(values) for values in axes.values()])
    return max(-np.diff(outputs[:-1], axis=0).min(), np.diff(outputs[:, :-1], axis=1).max())


@pytest.mark.parametrize("is_regression", [False, True])
@pytest.mark.parametrize(
    ("row_count", "options"),
    [
        (600, {"algo": "refined"}),
        (12_000, {"algo": "refined", "max_leaves": 40}),
        (600, {"algo": "refined", "force": "town=a and x>5"}),
        (600, {"algo": "cart", "prune": "none"}),
        (60_000, {"algo": "cart", "prune": "none"}),
        (
            600,
            {"algo": "cart", "prune": "none", "force": ["grade<=mid and x", "grade>mid and x=?"]},
        ),
        (600, {"algo": "forest", "trees": 10}),
    ],
)
def test_outputs_are_monotone_on_a_grid_and_after_pruning(
    monkeypatch, tmp_path, is_regression, row_count, options
):
    monkeypatch.setattr(synthetic_samples, "SYNTHETIC_SAMPLE_COUNT", 2000)
    frame = make_wavy_frame(row_count, row_count, is_regression)
    options = options | {"folds": 0} | ({} if is_regression else {"positive": "yes"})
    fit_quietly(frame, monotone=CONSTRAINTS, **options).save(tmp_path / "model.json")
    model = treecli.load(tmp_path / "model.json")
    assert model.leaves > 4 and find_worst_violation(model) <= 1e-12
    if not model.is_ensemble:
        assert find_worst_violation(model.prune(leaves=max(model.leaves // 2, 4))) <= 1e-12
        assert find_worst_violation(model.prune(merge=[2, 3])) <= 1e-12


def test_unconstrained_tree_is_not_monotone_on_the_grid():
    model = fit_quietly(make_wavy_frame(0, 600, True), algo="cart", prune="none", folds=0)
    assert find_worst_violation(model) > 0.5


@pytest.mark.parametrize("options", [{"criterion": "entropy"}, {"class_weight": "balanced"}])
@pytest.mark.parametrize("first_label", ["yes", "no"])
def test_direction_refers_to_the_positive_class_whatever_its_code(options, first_label):
    frame = make_wavy_frame(1, 2000, False)
    frame.loc[0, "y"] = first_label
    model = fit_quietly(
        frame, algo="cart", prune="none", positive="yes", monotone=CONSTRAINTS, **options
    )
    assert find_worst_violation(model) <= 1e-12 and model.held_out.auc > 0.75


@pytest.mark.parametrize("row_count", [300, 20_000])
def test_cart_grows_the_same_tree_as_scikit_learn(row_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, 3)).astype(np.float32).astype(np.float64)
    y = x[:, 0] + np.sin(3 * x[:, 0]) - x[:, 1] * (1 + x[:, 2]) + rng.normal(size=row_count)
    expected = DecisionTreeRegressor(max_depth=6, min_samples_leaf=5, monotonic_cst=[1, -1, 0])
    actual = TreeRegressor(
        "cart", max_depth=6, min_leaf=5, prune="none", monotone={"x0": "up", "x1": "down"}
    )
    assert actual.fit(x, y).predict(x) == pytest.approx(expected.fit(x, y).predict(x))


def test_missing_values_may_be_split_off_in_either_direction():
    frame = pd.DataFrame({"x": [*range(60), *[np.nan] * 20], "y": [5.5] * 60 + [0.5] * 20})
    for direction in ("up", "down"):
        model = fit_quietly(
            frame, algo="cart", task="regression", numeric="x", monotone={"x": direction}
        )
        assert model.predict(frame).tolist() == frame.y.tolist()


def test_summary_and_model_state_the_constraint(cli):
    make_wavy_frame(0, 300, False).to_csv("rows.csv", index=False)
    result = cli("fit", "rows.csv", "--algo", "cart", "--monotone", "X=up", "-o", "model.json")
    assert "The chance of 'yes' never falls with 'x'." in result.stdout
    assert treecli.load("model.json").report.options["monotone"] == {"X": "up"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": "town=up"}, "'town=up': 'town' holds categories with no order"),
        ({"monotone": "height=up"}, "'height' is not a feature"),
        ({"monotone": "x=sideways"}, "must be COL=up or COL=down"),
        ({"monotone": ["x=up", "x=down"]}, "'x' both up and down"),
        ({"monotone": ["x=up", "X=down"]}, "'x' both up and down"),
        ({"monotone": "x=up", "target": "town"}, "'town' has 3 classes"),
        ({"monotone": "x=up", "missing": "surrogate"}, "does not go with --missing surrogate"),
        ({"monotone": "x=up", "missing": "fractional"}, "does not go with --missing fractional"),
        ({"monotone": "x=up", "algo": "c45"}, "does not go with --algo c45"),
        ({"monotone": "x=up", "algo": "adaboost"}, "--monotone is not for adaboost"),
        ({"monotone": "x=up", "cluster": "local"}, "--monotone does not go with --cluster"),
    ],
)
def test_invalid_constraint_is_refused(options, message):
    with pytest.raises(treecli.TreecliError, match=message):
        fit_quietly(make_wavy_frame(0, 100, False), **options)
