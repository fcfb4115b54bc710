"""The invariants of test_learners.py on a real Dask cluster, with one partition and with many."""

import inspect

import numpy as np
import pandas as pd
import pytest
import test_learners as invariants
from clusters import start_loopback_cluster, write_csv
from learners import fit_learner
from tables import make_random_frame

from treecli.cluster import fitting
from treecli.cluster.options import ALGORITHMS
from treecli.cluster.reading import partitions, training

for_each_algorithm = pytest.mark.parametrize("algo", ALGORITHMS)
for_each_task = pytest.mark.parametrize("is_regression", [False, True])
DEPENDENCE_FUNCTIONS = [
    invariants.add_duplicates,
    invariants.add_duplicates_across_groups,
    invariants.add_integer_weights,
    invariants.add_undeclared_groups,
]


@pytest.fixture(scope="module")
def scheduler_address():
    with start_loopback_cluster(2) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def fit_on_cluster(scheduler_address, monkeypatch, tmp_path):
    """Return a function that fits on the cluster, and patch it in as `invariants.fit_learner`."""

    def fit_model(frame, algo, **options):
        path = write_csv(frame, tmp_path / "data.csv")
        return fit_learner(path, algo, cluster=scheduler_address, **{"folds": None} | options)

    monkeypatch.setattr(invariants, "fit_learner", fit_model)
    return fit_model


@pytest.fixture
def many_partitions(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_PARTITION_CELLS", 0)
    monkeypatch.setattr(fitting, "PARTITION_ROW_RANGE", (399, 399))
    monkeypatch.setattr(partitions, "PARTITION_BYTES", 50_000)


def generate_invariant_cases():
    """Yield each test function of test_learners.py with every combination of its arguments."""
    values_by_parameter = {
        "algo": ALGORITHMS,
        "is_regression": [False, True],
        "add_dependence": DEPENDENCE_FUNCTIONS,
        "exponent": [256],
    }
    for name, test_function in vars(invariants).items():
        if name.startswith("test_"):
            value_lists = [
                values_by_parameter[parameter]
                for parameter in inspect.signature(test_function).parameters
            ]
            for arguments in pd.MultiIndex.from_product(value_lists):
                labels = (str(getattr(value, "__name__", value)) for value in arguments)
                yield pytest.param(test_function, arguments, id="-".join([name, *labels]))


@pytest.mark.parametrize(("test_function", "arguments"), list(generate_invariant_cases()))
def test_invariant_holds_on_one_partition(fit_on_cluster, test_function, arguments):
    test_function(*arguments)


@for_each_algorithm
@for_each_task
def test_tree_size_limits_are_enforced_on_many_partitions(
    fit_on_cluster, many_partitions, algo, is_regression
):
    invariants.test_tree_size_limits_are_enforced(algo, is_regression)


@for_each_algorithm
@for_each_task
def test_held_out_score_estimates_test_score_on_many_partitions(
    fit_on_cluster, many_partitions, algo, is_regression
):
    model = fit_on_cluster(make_random_frame(1, 6000, is_regression), algo)
    test_score = model.evaluate(make_random_frame(2, 10_000, is_regression)).score.score
    assert model.held_out.score == pytest.approx(test_score, abs=3 * model.held_out.error)


@for_each_algorithm
def test_scores_are_invariant_to_target_scale_on_many_partitions(
    fit_on_cluster, many_partitions, algo
):
    # Without groups, the held-out rows would be chosen by a hash that includes the target.
    frame = make_random_frame(5, 900, is_regression=True).assign(g=np.arange(900) // 2)
    unscaled = fit_on_cluster(frame, algo, group="g")
    scaled = fit_on_cluster(frame.assign(y=frame.y * 2.0**-538), algo, task="regression", group="g")
    assert scaled.held_out.score == pytest.approx(unscaled.held_out.score)
    assert scaled.held_out.rmse / 2.0**-538 == pytest.approx(unscaled.held_out.rmse)


@for_each_algorithm
@pytest.mark.parametrize("add_dependence", DEPENDENCE_FUNCTIONS)
@pytest.mark.parametrize("sample_row_count", [2500, 200_000])
def test_held_out_score_on_noise_is_at_chance_level_on_many_partitions(
    fit_on_cluster, many_partitions, monkeypatch, algo, add_dependence, sample_row_count
):
    monkeypatch.setattr(training, "_SAMPLE_ROW_RANGE", (sample_row_count, sample_row_count))
    monkeypatch.setattr(fitting, "PARTITION_ROW_RANGE", (1400, 1400))
    frame, options = add_dependence(
        invariants.make_noise_table(1500, False), np.random.default_rng(1)
    )
    options |= {"prune": "none"} if algo == "cart" else {"trees": 10}
    assert fit_on_cluster(frame, algo, **options).held_out.score < 0.58
