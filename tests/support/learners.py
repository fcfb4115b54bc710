"""Parametrization over every registered learner and task, and options that keep fits fast."""

import pytest

import treecli
from treecli.core.learn.registry import ALGORITHMS
from treecli.observer import Observer

_FAST_FIT_OPTIONS = {"forest": {"trees": 40}, "optimal": {"max_depth": 2}}

for_each_classifier = pytest.mark.parametrize("algo", ALGORITHMS)
for_each_regressor = pytest.mark.parametrize(
    "algo", [name for name, algorithm in ALGORITHMS.items() if not algorithm.is_classification_only]
)
for_each_learner = pytest.mark.parametrize(
    ("algo", "is_regression"),
    [
        pytest.param(name, is_regression, id=name + "-regression" * is_regression)
        for name, algorithm in ALGORITHMS.items()
        for is_regression in ([False] if algorithm.is_classification_only else [False, True])
    ],
)


def fit_learner(source, algo, **options):
    options = {"target": "y", "folds": 4} | _FAST_FIT_OPTIONS.get(algo, {}) | options
    return treecli.fit(source, algo=algo, observer=Observer(note=lambda _: None), **options)
