import pickle
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from tables import get_dataset_path, make_random_frame

import treecli
from treecli import TreeClassifier, TreeRegressor
from treecli.core.learn.option_specs import OPTION_SPECS, validate_option
from treecli.core.learn.options import OPTION_NAMES
from treecli.core.learn.registry import ALGORITHMS


def make_estimators():
    for name, algorithm in ALGORITHMS.items():
        options = {"max_depth": 2} if name == "optimal" else {}
        yield TreeClassifier(None if name == "refined" else name, **options)
        if not algorithm.is_classification_only:
            yield TreeRegressor(None if name == "refined" else name)


@parametrize_with_checks(list(make_estimators()))
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_every_fit_option_is_an_estimator_parameter():
    parameters = TreeClassifier().get_params()
    assert {name: parameters[name] for name in OPTION_NAMES} == dict.fromkeys(OPTION_NAMES)
    annotations = {field.name: str(field.type) for field in fields(TreeClassifier)}
    for name, spec in OPTION_SPECS.items():
        assert name == "positive" or spec.value_type.python_type.__name__ in annotations[name]


def test_every_learner_option_has_spec_with_valid_default():
    learner_options = {
        name for algorithm in ALGORITHMS.values() for name in algorithm.learner.OPTIONS
    }
    common_options = {"class_weight", "positive", "folds", "seed"}
    assert learner_options - {"c45_rules", "validation"} == OPTION_SPECS.keys() - common_options
    for name, spec in OPTION_SPECS.items():
        for default in filter(None, (spec.default, *spec.defaults.values())):
            assert validate_option(name, default) == default


@pytest.mark.parametrize("is_regression", [False, True])
@pytest.mark.parametrize("is_array", [False, True])
def test_estimator_builds_same_tree_as_treecli_fit(is_regression, is_array):
    frame = make_random_frame(1, 300, is_regression, missing_fraction=0.1)
    if is_array:
        frame = frame[["n", "x", "y"]].set_axis(["x0", "x1", "y"], axis=1)
    weights = np.resize([1, 0, 2.5], 300)
    X = frame.drop(columns="y").to_numpy() if is_array else frame.drop(columns="y")
    options = {"max_depth": 3, "prune": "none"}
    estimator = (TreeRegressor if is_regression else TreeClassifier)(**options)
    estimator.fit(X, frame.y, sample_weight=weights)
    model = treecli.fit(frame.assign(w=weights)[weights > 0], "y", weight="w", **options)
    assert str(estimator.model_) == str(model) and model.leaves > 1
    assert list(pickle.loads(pickle.dumps(estimator)).predict(X)) == list(model.predict(frame))
    expected_importances = [model.importance().get(name, 0) for name in frame.columns[:-1]]
    assert estimator.feature_importances_ == pytest.approx(expected_importances)


def test_estimator_preserves_columns_and_labels():
    labels = ["NA", " a", "a", "", "A", "1.0", "1"] * 2
    X = pd.DataFrame({"id": range(14), "y": 0})
    estimator = pickle.loads(pickle.dumps(TreeClassifier("cart").fit(X, labels)))
    assert list(estimator.predict(X)) == labels and list(estimator.classes_) == sorted(set(labels))


def test_probabilities_and_tie_breaking_use_sorted_class_order():
    X, y = np.array([[0], [0], [1], [2]]), np.array([10, 2, 2, 10])
    estimator = TreeClassifier("cart").fit(X, y)
    assert estimator.model_.classes == (2, 10) and estimator.predict(X).tolist() == [2, 2, 2, 10]
    assert roc_auc_score(y, estimator.predict_proba(X)[:, 1]) == 0.875


def test_forest_prediction_is_argmax_of_probabilities_including_ties():
    frame = make_random_frame(0, 300, class_count=3)
    estimator = TreeClassifier("forest", trees=6).fit(frame[["n", "x"]][:150], frame.y[:150])
    probabilities = estimator.predict_proba(frame[["n", "x"]])
    assert (np.diff(np.sort(probabilities))[:, -1] == 0).any()
    expected = estimator.classes_[probabilities.argmax(axis=1)]
    assert estimator.predict(frame[["n", "x"]]).tolist() == expected.tolist()


def test_column_option_accepts_pandas_index_and_decomposed_unicode():
    X = pd.DataFrame({"cafe\u0301": [1, 2, 3, 1], "b": 0, "c": 1.5})
    estimator = TreeClassifier("cart", categorical=X.columns[:2]).fit(X, list("abca"))
    assert estimator.feature_importances_.tolist() == [1, 0, 0]
    assert estimator.model_.features[0].kind == "category"


def test_min_weight_fraction_leaf_includes_class_weights():
    frame = make_random_frame(0, 300)
    estimator = TreeClassifier("id3", class_weight={"k0": 2}, min_weight_fraction_leaf=0.02)
    tree = estimator.fit(frame[["n", "x"]], frame.y).model_.tree
    assert tree.leaf_count > 1 and tree.weight.min() >= 0.02 * tree.weight[0]


def test_read_options_are_estimator_parameters():
    X = pd.DataFrame({"day": ["01/02/2024", "02/01/2024", "-", "03/01/2024"]})
    estimator = clone(TreeClassifier("cart", na=["-"], date_format="%d/%m/%Y"))
    estimator.fit(X, ["late", "early", "unknown", "early"])
    new_rows = pd.DataFrame({"day": ["10/01/2024", "01/10/2024", "-"]})
    assert estimator.predict(new_rows).tolist() == ["early", "late", "unknown"]


def test_estimator_works_in_grid_search_and_pipeline():
    frame = pd.read_csv(get_dataset_path("penguins"))
    X, y = frame.drop(columns="species"), frame.species
    grid = {"algo": ["cart", "c45"], "max_depth": [1, 3]}
    search = GridSearchCV(TreeClassifier(), grid, cv=3).fit(X, y)
    assert search.best_params_["max_depth"] == 3 and search.best_score_ > 0.9
    pipeline = make_pipeline(SimpleImputer(), TreeClassifier("cart"))
    assert cross_val_score(pipeline, X.select_dtypes("number"), y, cv=3).mean() > 0.9


def test_group_and_folds_parameters_give_grouped_held_out_score():
    frame = make_random_frame(1, 200)
    estimator = clone(TreeClassifier("cart", categorical=["n"], group="c", folds=5))
    model = estimator.fit(frame.drop(columns="y"), frame.y).model_
    assert model.held_out.groups == 5 and "c" not in model.report.features


def test_regressor_rejects_classification_only_algorithm():
    with pytest.raises(treecli.OptionError, match="--algo c45 is not for regression"):
        TreeRegressor("c45").fit([[1], [2]], [1.5, 2.5])


def test_only_estimators_require_scikit_learn():
    script = "import sys; sys.modules['sklearn'] = None; from treecli import *; import treecli\n"
    script += (
        f"print(fit({str(get_dataset_path('iris'))!r}, algo='c45').leaves); treecli.TreeClassifier"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout == "5\n" and 'pip install ".[sklearn]"' in process.stderr


def test_estimator_keeps_repeated_identifier_as_feature_and_accepts_ordinal():
    X = pd.DataFrame({"customerID": np.arange(300) // 3, "size": ["s", "m", "l"] * 100})
    estimator = TreeRegressor("cart", ordinal={"size": ["s", "m", "l"]}, max_depth=1, folds=3)
    model = estimator.fit(X, np.tile([1, 5, 2], 100)).model_
    assert (model.rows, model.report.features) == (300, ("customerID", "size"))
    assert estimator.predict(X[:3]).tolist() == [1, 3.5, 3.5] and model.held_out.groups is None
