"""The optimal tree learner, against brute force and ConTree, and its time limit."""

import time
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import fit_model_quietly, get_dataset_path, make_random_frame, seeds

import treecli
from treecli.core.grow.optimal import solver
from treecli.core.learn import optimal as learner
from treecli.observer import Observer


def fit_optimal(source, **options):
    return fit_model_quietly(source, algo="optimal", prune=None, **options)


def solve_by_brute_force(features, labels, effective_weights, depth):
    """Return the minimum weighted error within `depth`, and the minimum leaf count for it."""

    def to_bitset(mask):
        return sum(1 << int(row) for row in np.flatnonzero(mask))

    left_bitsets = set()
    for _, column in features.items():
        is_ordered = column.dtype == float or getattr(column.dtype, "ordered", False)
        for value in column.dropna().unique():
            bitset = to_bitset(column <= value if is_ordered else column == value)
            left_bitsets |= {bitset, bitset | to_bitset(column.isna()), to_bitset(column.isna())}

    @cache
    def solve_subtree(row_bitset, depth):
        row_indices = [row for row in range(len(labels)) if row_bitset >> row & 1]
        class_totals = np.bincount(labels[row_indices], effective_weights[row_indices])
        best = round(class_totals.sum() - class_totals.max(), 9), 1
        for left in (
            {bitset & row_bitset for bitset in left_bitsets} - {0, row_bitset}
            if depth and best[0]
            else ()
        ):
            (left_error, left_leaf_count) = solve_subtree(left, depth - 1)
            (right_error, right_leaf_count) = solve_subtree(row_bitset ^ left, depth - 1)
            best = min(
                best, (round(left_error + right_error, 9), left_leaf_count + right_leaf_count)
            )
        return best

    return solve_subtree((1 << len(labels)) - 1, depth)


@settings(max_examples=2 * settings.default.max_examples)
@given(seeds, st.integers(0, 4))
def test_training_error_matches_brute_force_minimum(seed, depth):
    rng = np.random.default_rng(seed)
    row_count = rng.integers(4, [80, 80, 60, 26, 16][depth])
    frame = make_random_frame(
        seed, row_count, class_count=rng.integers(2, 5), missing_fraction=rng.choice([0, 0.2])
    )
    frame["y"] = frame.y.where(rng.random(row_count) < 0.7, rng.permutation(frame.y))
    frame["d"] = pd.Categorical(frame.d, list("bca"), ordered=bool(rng.integers(2)))
    features = frame.drop(columns="y")
    frame["w"] = rng.choice([[1, 1, 1], [1, 2, 7], [1, 1.1, 3.3]][rng.integers(3)], row_count)
    class_weight = {frame.y[0]: rng.choice([1, 2.5])}
    effective_weights = (frame.w * frame.y.map(class_weight).fillna(1)).to_numpy()
    model = fit_optimal(frame, target="y", weight="w", max_depth=depth, class_weight=class_weight)
    min_error, min_leaf_count = solve_by_brute_force(
        features, frame.y.factorize()[0], effective_weights, depth
    )
    assert model.report.proven and model.depth <= depth
    assert effective_weights[model.predict(frame) != frame.y].sum() == pytest.approx(
        min_error, abs=1e-6
    )
    tree = model.tree
    risk_reductions = tree.risk - tree.sum_subtrees(tree.risk * (tree.child_count == 0))
    assert (risk_reductions[tree.child_count > 0] > 1e-6).all()
    if depth <= 2 and class_weight[frame.y[0]] == 1 and not (frame.w % 1).any():
        assert model.leaves == min_leaf_count


@pytest.mark.parametrize(
    ("name", "depth", "expected_errors"),
    [("diabetes", 2, 171), ("diabetes", 3, 151), ("glass", 3, 45)],
)
def test_training_errors_match_contree(name, depth, expected_errors):
    assert (
        fit_optimal(get_dataset_path(name), max_depth=depth).report.train_errors == expected_errors
    )


def test_report_compares_optimal_and_greedy_trees(cli):
    options = get_dataset_path("glass"), "--max-depth", 2, "--json"
    optimal_result = cli("fit", *options, "--algo", "optimal", "--folds", 3).json
    greedy_result = cli("fit", *options, "--split", "value", "--prune", "none").json
    assert (
        optimal_result["proven"]
        and optimal_result["train_errors"] < optimal_result["greedy_errors"]
    )
    assert optimal_result["greedy_errors"] == greedy_result["train_errors"]
    assert optimal_result["held_out"]["rows"] == 214 and optimal_result["held_out"]["score"] > 0.5
    report = cli("fit", *options[:-1], "--algo", "optimal", "-o", "model.json").stdout
    assert f"against the rest: {optimal_result['train_errors']:.0f} training errors" in report
    assert "Proven optimal among numeric cuts" in report
    assert f"the greedy tree of depth 2 makes {greedy_result['train_errors']:.0f}" in report
    assert treecli.load("model.json").report.proven


@pytest.mark.parametrize(("seed", "depth"), [(0, 3), (1, 4), (2, 4), (3, 5)])
def test_saved_model_is_independent_of_thread_count(cli, seed, depth):
    frame = make_random_frame(seed, 40, class_count=3, missing_fraction=0.1)
    # Duplicating each column guarantees ties between threads.
    frame = frame.drop(columns="y").add_suffix("2").join(frame)
    serialized_models = set()
    for jobs in (1, 2, 5):
        fit_optimal(frame, max_depth=depth, jobs=jobs).save(
            name := cli.write_table(b"", "model.json")
        )
        serialized_models.add(treecli.load(name).export("rules") + str(cli.read_model_json()))
    assert len(serialized_models) == 1


def make_noise_frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(600, 10))).assign(y=rng.choice(["a", "b"], 600))


def test_time_limit_includes_folds_and_result_beats_greedy_tree(cli, monkeypatch):
    # The fake clock advances one second per call, so the test is independent of CPU speed.
    timestamps = iter(range(10**9))
    for module in (solver, learner):
        monkeypatch.setattr(module, "monotonic", lambda: next(timestamps))
    make_noise_frame().add_prefix("x").to_csv("hard.csv", index=False)
    options = "--algo", "optimal", "--max-depth", 5, "--folds", 3, "--time-limit", 1_000
    report = cli("fit", "hard.csv", *options, "--jobs", 1, "-o", "model.json").stdout
    assert 1_000 < next(timestamps) < 1_300
    model = treecli.load("model.json")
    assert model.report.proven is False and model.held_out.rows == 600
    assert model.report.train_errors < model.report.greedy_errors
    assert "Not proven optimal" in report and "--time-limit" in report


def test_immediate_timeout_matches_greedy_training_errors():
    frame = make_random_frame(1, 300, class_count=3, missing_fraction=0.2)
    report = fit_optimal(frame, max_depth=5, time_limit=1e-9).report
    assert report.proven is False and report.train_errors == report.greedy_errors


@pytest.mark.parametrize("jobs", [1, 2])
def test_keyboard_interrupt_stops_search(jobs):
    start_time = time.monotonic()

    def raise_interrupt(stage, _fraction):
        if stage == "Searching" and time.monotonic() > start_time + 0.3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        options = {"max_depth": 6, "time_limit": 1e6, "jobs": jobs}
        treecli.fit(
            make_noise_frame(),
            algo="optimal",
            observer=Observer(progress=raise_interrupt),
            **options,
        )


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--max-depth 9", "at most 8"),
        ("--steps", "too many steps"),
        ("--min-leaf 5", "--min-leaf"),
        ("--time-limit -1", "--time-limit"),
        ("--task regression", "--algo optimal"),
    ],
)
def test_unsupported_options_are_rejected(cli, options, expected_message):
    arguments = "fit", get_dataset_path("iris"), "--algo", "optimal", *options.split()
    assert expected_message in cli.expect_error(*arguments, exit_code=2)
