"""The refined learner's teacher model, and the synthetic samples that it labels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from tables import read_training_dataset

from treecli.core.grow.histogram.binning import BinnedDataset
from treecli.core.refine.ridge import KernelRidge
from treecli.core.refine.stacking import Stacker
from treecli.core.refine.synthetic_samples import count_decimal_places, generate_synthetic_samples
from treecli.core.refine.teacher import Teacher
from treecli.core.workers import WorkerPool


def fit_teacher(dataset):
    return Teacher.from_dataset(
        dataset, BinnedDataset.from_ranks(dataset, WorkerPool(1)), 0, WorkerPool(1)
    )


def make_dataset(x, y):
    return read_training_dataset(pd.DataFrame(x).add_prefix("x").assign(y=y))


def compute_relative_mse(outputs, targets):
    return np.mean(np.square(outputs[:, -1] - targets)) / np.var(targets)


def test_teacher_fits_linear_target_better_than_forest_alone():
    x, x_test = np.random.default_rng(0).uniform(size=(2, 400, 6))
    teacher, targets = fit_teacher(make_dataset(x, x.sum(axis=1))), x_test.sum(axis=1)
    assert compute_relative_mse(teacher.predict_outputs(x_test.T.copy()), targets) < 0.01
    assert compute_relative_mse(teacher.predict_forest_outputs(x_test.T.copy()), targets) > 0.1


def test_stacker_favors_forest_for_step_function():
    x = np.random.default_rng(0).uniform(size=(600, 2))
    forest_coefficient, ridge_coefficient = fit_teacher(
        make_dataset(x, np.floor(20 * x[:, 0]) % 2 + 0.5)
    ).stacker.coefficients
    assert forest_coefficient > 0.9 and ridge_coefficient < 0.1


def test_teacher_predicts_class_prior_on_noise():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(500, 5)), rng.choice(["a", "b"], 500, p=[0.8, 0.2])
    teacher = fit_teacher(make_dataset(x, y))
    assert teacher.predict_outputs(x.T.copy())[:, 1] == pytest.approx(np.mean(y == "b"), abs=0.08)


@pytest.mark.parametrize("scale", [1e-200, 1e300])
def test_teacher_is_invariant_to_feature_scale(scale):
    x = np.random.default_rng(0).normal(size=(200, 3))
    y = x[:, 0] + np.square(x[:, 1])
    unscaled, scaled = (
        fit_teacher(make_dataset(x * factor, y)).predict_outputs(x.T.copy() * factor)
        for factor in (1, scale)
    )
    assert scaled == pytest.approx(unscaled, abs=0.05)


def test_kernel_ridge_holds_out_whole_groups():
    rng = np.random.default_rng(0)
    group_codes = np.arange(400) // 10
    dataset = make_dataset(rng.normal(size=(40, 8))[group_codes], rng.normal(size=40)[group_codes])
    ungrouped_outputs, grouped_outputs = (
        KernelRidge.from_dataset(
            replace(dataset, groups=groups), dataset.targets[:, None], np.ones(8), 0
        ).out_of_fold_outputs
        for groups in (None, group_codes)
    )
    assert (
        compute_relative_mse(ungrouped_outputs, dataset.targets) < 0.1
        and compute_relative_mse(grouped_outputs, dataset.targets) > 0.8
    )


def test_stacking_is_non_negative_least_squares():
    forest_outputs, ridge_outputs = np.random.default_rng(0).normal(size=(2, 5_000, 1))
    weights = np.ones(5_000)
    unconstrained = Stacker.from_outputs(
        forest_outputs, ridge_outputs, 0.3 * forest_outputs + 0.6 * ridge_outputs, weights
    )
    assert unconstrained.coefficients == pytest.approx([0.3, 0.6], abs=0.002)
    constrained = Stacker.from_outputs(
        forest_outputs, ridge_outputs, 0.5 * forest_outputs - ridge_outputs, weights
    )
    assert (
        constrained.coefficients[0] == pytest.approx(0.5, abs=0.05)
        and constrained.coefficients[1] == 0
    )


@pytest.mark.parametrize("scale", [1e-162, 1e200])
def test_stacking_is_invariant_to_target_scale(scale):
    forest_outputs, ridge_outputs = np.random.default_rng(0).normal(size=(2, 5_000, 1)) * scale
    stacker = Stacker.from_outputs(
        forest_outputs, ridge_outputs, 0.3 * forest_outputs + 0.6 * ridge_outputs, np.ones(5_000)
    )
    assert stacker.coefficients == pytest.approx([0.3, 0.6], abs=0.002)


def test_stacking_recovers_log_odds_of_rare_class():
    rng = np.random.default_rng(0)
    score = rng.normal(size=50_000) / 10
    probabilities = 1 / (1 + np.exp(5 - 16 * score))
    labels = np.eye(2)[(rng.random(50_000) < probabilities).astype(int)]
    priors = np.tile(labels.mean(axis=0), (50_000, 1))
    # Center the ridge outputs so that they equal the priors where the true probabilities do.
    shift = (np.log(priors[0, 1] / priors[0, 0]) + 5) / 16
    ridge_outputs = priors + np.outer(score - shift, [-1, 1])
    stacker = Stacker.from_outputs(priors, ridge_outputs, labels, np.ones(50_000))
    assert stacker.combine_outputs(priors, ridge_outputs)[:, 1] == pytest.approx(
        probabilities, abs=0.05
    )


def test_synthetic_samples_preserve_standard_deviation_range_and_decimal_places():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1_000, 8)).round(2)
    dataset = make_dataset(x, rng.choice(["a", "b"], 1_000))
    values, _ = generate_synthetic_samples(
        dataset, BinnedDataset.from_ranks(dataset, WorkerPool(1)), 20_000, 0, WorkerPool(1)
    )
    assert values.std(axis=1) == pytest.approx(x.std(axis=0), rel=0.04)
    assert (x.min(axis=0) <= values.T).all() and (x.max(axis=0) >= values.T).all()
    assert {count_decimal_places(feature_values) for feature_values in values} == {2}
