"""Invariants of tree growth, on seeded random tables with weights and missing values."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import (
    encode_features,
    fit_model_quietly,
    frames,
    growth_options,
    has_regression_target,
    make_random_frame,
    seeds,
)

import treecli
from treecli.core import limits
from treecli.core.model import file as model_file
from treecli.core.tree.traversal import trace_decision_paths


def compute_weighted_impurity(targets, weights, criterion):
    """Return total weight × impurity, computed directly from the definition of `criterion`."""
    if not len(weights):
        return 0
    if criterion == "squared-error":
        return (weights * (targets - np.average(targets, weights=weights)) ** 2).sum()
    proportions = np.bincount(np.unique(targets, return_inverse=True)[1], weights) / weights.sum()
    impurity = (
        1 - (proportions**2).sum()
        if criterion == "gini"
        else -(proportions * np.log2(proportions)).sum()
    )
    return weights.sum() * impurity


def list_candidate_splits(cells, split):
    """Return every split of the non-missing `cells`, each as a series of branch labels."""
    values = sorted(cells.dropna().unique())
    if cells.dtype == float:
        return [cells <= value for value in values]
    if split == "multiway":
        return [cells]
    subset_sizes = [1] if split == "value" else range(1, len(values) + 1)
    return [
        cells.isin(subset)
        for subset_size in subset_sizes
        for subset in combinations(values, subset_size)
    ]


def compute_best_gain(frame, criterion, split, missing):
    gains = [0]
    for name in "ncxd":
        is_missing = frame[name].isna()
        rows = frame if missing == "learned" else frame[~is_missing]
        candidates = list_candidate_splits(frame[name], split)
        if missing == "learned" and candidates and candidates[0].dtype == bool:
            candidates += [is_missing, *(candidate | is_missing for candidate in candidates)]
        for candidate in candidates:
            branches = pd.factorize(candidate[rows.index], use_na_sentinel=False)[0]
            targets, weights = rows.y.to_numpy(), rows.w.to_numpy()
            child_impurity = sum(
                compute_weighted_impurity(
                    targets[branches == branch], weights[branches == branch], criterion
                )
                for branch in set(branches)
            )
            gains.append(compute_weighted_impurity(targets, weights, criterion) - child_impurity)
    return max(gains)


def iter_node_rows(model, frame):
    """Yield each node and its training rows, with `w` scaled by the fraction that reaches it."""
    values = encode_features(model, frame)
    (visits,) = trace_decision_paths(model.tree, values, None, terminal_only=False)
    for node in range(model.tree.node_count):
        is_at_node = visits.node == node
        rows = frame.iloc[visits.row[is_at_node]]
        yield node, rows.assign(w=rows.w * visits.fraction[is_at_node])


@given(frames(max_rows=14), seeds, st.data())
def test_split_gain_matches_brute_force(frame, seed, data):
    frame["w"] = np.random.default_rng(seed).choice([1, 1.5, 4], len(frame))
    criteria = ["squared-error"] if has_regression_target(frame) else ["gini", "entropy"]
    criterion = data.draw(st.sampled_from(criteria))
    split = data.draw(st.sampled_from(["subset", "value", "multiway"]))
    missing = data.draw(st.sampled_from(["learned", "fractional"]))
    model = fit_model_quietly(
        frame,
        weight="w",
        criterion=criterion,
        split=split,
        missing=missing,
        max_depth=3,
        min_leaf=1e-9,
        feature=list("ncxd"),
    )
    for node, rows in iter_node_rows(model, frame):
        if model.tree.depth[node] < 3:
            expected = compute_best_gain(rows, criterion, split, missing)
            assert model.tree.gain[node] == pytest.approx(expected, abs=1e-9)


def get_tree_structure(model):
    tree = model.tree
    arrays = tree.child_count, tree.tests.feature, tree.tests.category_branch, tree.missing_to
    return [array.tolist() for array in arrays]


@given(frames(), seeds, st.data())
def test_integer_weights_are_equivalent_to_repeated_rows(frame, seed, data):
    options = data.draw(growth_options(has_regression_target(frame)))
    options |= {
        "algo": options["algo"].replace("c45", "id3"),
        "prune": "none",
        "feature": list("ncxd"),
    }
    weights = np.random.default_rng(seed).integers(1, 3, len(frame))
    weighted = fit_model_quietly(frame.assign(w=weights), weight="w", **options)
    repeated = fit_model_quietly(frame.loc[frame.index.repeat(weights)], **options)
    assert get_tree_structure(weighted) == get_tree_structure(repeated)
    assert weighted.tree.value == pytest.approx(repeated.tree.value)
    assert weighted.tree.tests.threshold.tolist() == repeated.tree.tests.threshold.tolist()


@given(frames(), st.sampled_from([(1e-12, 0), (1e12, 0), (1, 1e4), (3.7, -11)]), st.data())
def test_tree_structure_is_invariant_to_scale_and_shift(frame, scale_and_shift, data):
    options = data.draw(growth_options(has_regression_target(frame))) | {"feature": list("ncxd")}
    scale, shift = scale_and_shift
    transformed = frame.assign(x=frame.x * scale + shift, n=frame.n * scale + shift)
    if has_regression_target(frame):
        # Multiples of 0.25 stay exact when shifted, so tied splits stay tied.
        frame["y"] = (frame.y * 4).round() / 4
        transformed["y"] = frame.y * scale + shift
        options["task"] = "regression"
    assert get_tree_structure(fit_model_quietly(transformed, **options)) == get_tree_structure(
        fit_model_quietly(frame, **options)
    )


@pytest.mark.parametrize("is_regression_task", [False, True])
@pytest.mark.parametrize("missing", ["learned", "surrogate", "fractional"])
def test_serialized_model_is_independent_of_thread_count(is_regression_task, missing):
    frame = make_random_frame(1, 40_000, is_regression_task, class_count=3, missing_fraction=0.1)
    frame.insert(0, "w", np.random.default_rng(2).uniform(1, 2, len(frame)))
    options = {"weight": "w", "missing": missing, "prune": "cv", "folds": 3, "max_depth": 9}
    serial, parallel = (
        model_file.serialize_model(fit_model_quietly(frame, jobs=jobs, **options))
        for jobs in (1, 5)
    )
    assert serial == parallel


@given(frames(), st.data())
def test_cross_validation_is_independent_of_thread_count(frame, data):
    options = data.draw(growth_options(has_regression_target(frame))) | {"folds": 3}
    serial, parallel = (
        model_file.serialize_model(fit_model_quietly(frame, jobs=jobs, **options))
        for jobs in (1, 3)
    )
    assert serial == parallel


@pytest.mark.filterwarnings("ignore:.*never saw")
@given(frames(), seeds, st.data())
def test_serialization_round_trip_preserves_predictions(frame, seed, data):
    model = fit_model_quietly(frame, **data.draw(growth_options(has_regression_target(frame))))
    content = model_file.serialize_model(model)
    loaded = treecli.Model(**vars(model_file.deserialize_model(content, "model")))
    new_rows = make_random_frame(seed, 50, missing_fraction=0.3, categories="abcdef")
    predict = treecli.Model.predict if has_regression_target(frame) else treecli.Model.predict_proba
    assert predict(loaded, new_rows).equals(predict(model, new_rows))
    assert model_file.serialize_model(loaded) == content


@given(frames(), st.data())
def test_decision_paths_of_training_rows_reproduce_node_weights(frame, data):

    model = fit_model_quietly(frame, **data.draw(growth_options(has_regression_target(frame))))
    values = encode_features(model, frame)
    node_weights = sum(
        np.bincount(visits.node, visits.fraction, model.tree.node_count)
        for visits in trace_decision_paths(model.tree, values, None, terminal_only=False)
    )
    assert node_weights == pytest.approx(model.tree.weight)


def test_purest_split_isolates_purest_category_and_value_split_maximizes_gain(cli):
    frame = pd.DataFrame({"c": list("ppppqqqqrr"), "y": list("aaabbbbaaa")})
    for split, expected in {"purest": ("c = r", "a"), "value": ("c = q", "b")}.items():
        fit_model_quietly(frame, split=split).save("model.json")
        first_child = cli("show", "model.json", "--json").json["nodes"][1]
        assert first_child["leaf"]
        assert (first_child["condition"], first_child["prediction"]) == expected


@pytest.mark.parametrize(
    ("limit", "satisfies_limit"),
    [
        ({"max_depth": 3}, lambda tree: tree.depth.max() == 3),
        ({"max_leaves": 7}, lambda tree: tree.leaf_count == 7),
        ({"min_leaf": 9}, lambda tree: tree.weight.min() == 9),
        ({"min_split": 30}, lambda tree: tree.weight[tree.child_count > 0].min() >= 30),
        (
            {"min_gain": 0.02},
            lambda tree: (tree.gain / tree.weight)[tree.child_count > 0].min() >= 0.02,
        ),
    ],
)
def test_growth_limit_is_enforced(limit, satisfies_limit):
    frame = make_random_frame(3, 400)
    frame.loc[frame.n > 3, "y"] = "k0"
    assert satisfies_limit(fit_model_quietly(frame, **limit).tree)
    assert not satisfies_limit(fit_model_quietly(frame).tree)


def test_class_weights_are_equivalent_to_row_weights():
    frame = make_random_frame(4, 200)
    row_weighted = fit_model_quietly(frame.assign(w=np.where(frame.y == "k1", 3, 1)), weight="w")
    class_weighted = fit_model_quietly(frame, class_weight={"k1": 3})
    assert get_tree_structure(class_weighted) == get_tree_structure(row_weighted)
    assert class_weighted.node_row_counts[0] == pytest.approx(200)
    assert replace(class_weighted, class_weights=None).node_row_counts[0] > 200


@pytest.mark.parametrize("is_regression_task", [False, True])
@pytest.mark.parametrize("missing", ["learned", "fractional"])
def test_skipping_cuts_by_gain_bound_matches_exhaustive_scan(is_regression_task, missing):
    """Cuts are skipped only for unweighted rows, so weights of 2 force an exhaustive scan."""
    frame = make_random_frame(5, 20_000, is_regression_task, missing_fraction=0.1)
    frame["x"] += np.random.default_rng(0).normal(size=len(frame)) / 10
    options = {"missing": missing, "max_depth": 6}
    assert get_tree_structure(bounded := fit_model_quietly(frame, **options)) == get_tree_structure(
        exhaustive := fit_model_quietly(frame.assign(w=2), weight="w", min_leaf=2, **options)
    )
    assert bounded.tree.tests.threshold.tolist() == exhaustive.tree.tests.threshold.tolist()


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("algo", ["cart", "c45"])
def test_min_leaf_and_min_split_ignore_class_weights(class_count, algo):
    x = np.arange(1000) + 0.5
    labels = np.where(x < 3, "rare", np.where((x > 600) & (class_count == 3), "other", "common"))
    model = fit_model_quietly(
        pd.DataFrame({"x": x, "y": labels}), algo=algo, min_leaf=50, class_weight="balanced"
    )
    assert model.node_row_counts.min() == 50
    min_split_model = fit_model_quietly(
        pd.DataFrame({"x": x[:20], "y": labels[:20]}), min_split=21, class_weight={"rare": 9}
    )
    assert min_split_model.leaves == 1


def test_low_weight_class_can_form_leaf_of_min_leaf_rows():
    frame = pd.DataFrame({"c": list("pppppqqqqq"), "y": list("aaaaabbbbb")})
    for split in ("subset", "multiway"):
        assert (
            fit_model_quietly(frame, min_leaf=5, class_weight={"a": 0.01}, split=split).leaves == 2
        )


@given(frames(max_rows=200), st.integers(2, 12), st.data())
def test_best_first_growth_matches_best_first_truncation_of_full_tree(frame, max_leaves, data):
    options = data.draw(growth_options(has_regression_target(frame))) | {"prune": "none"}
    full_model = fit_model_quietly(frame, max_depth=max_leaves - 1, **options)
    expected = full_model.replace_tree(
        full_model.tree.collapse_nodes(
            full_model.tree.find_best_first_leaves(full_model.tree.gain, max_leaves)
        ),
        False,
    )
    assert get_tree_structure(
        fit_model_quietly(frame, max_leaves=max_leaves, **options)
    ) == get_tree_structure(expected)


def test_best_first_growth_discards_few_nodes():
    frame = make_random_frame(1, 20_000).assign(x=np.random.default_rng(0).normal(size=20_000))
    model = fit_model_quietly(frame, algo="cart", max_leaves=31, steps=True)
    assert model.leaves == 31 and model.report.growth_trace.tree.leaf_count < 4 * 31


@pytest.mark.parametrize("cell_format", ["c{}", "{}.5"])
def test_zero_gain_splits_are_balanced(cell_format):
    cells = [cell_format.format(row // 2) for row in range(20_000)]
    model = fit_model_quietly(pd.DataFrame({"x": cells, "y": list("ab") * 10_000}), steps=True)
    assert model.leaves == 1 and model.report.growth_trace.tree.depth.max() < 30


def test_xor_is_learned_with_high_cardinality_feature():
    frame = pd.DataFrame(
        [(f"c{c}", f"d{d}", "ab"[(c + d) % 2]) for c in range(30) for d in range(2)] * 2
    )
    assert fit_model_quietly(frame).predict(frame).tolist() == frame[2].tolist()


def test_tree_with_1000_classes_has_no_training_errors():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=12_000), "y": rng.integers(0, 1000, 12_000)})
    assert fit_model_quietly(frame, task="classification").report.train_errors == 0


def test_excessive_node_count_and_fractional_row_count_are_rejected():
    rng = np.random.default_rng(0)
    with pytest.raises(treecli.DataError, match="too many nodes for 1,000 classes"):
        limits.check_tree_size(node_count=1_000_001, class_count=1000, row_count=600_000)
    cells = pd.Series(rng.integers(0, 4000, 10_000)).map("c{}".format)
    frame_with_missing = pd.DataFrame(
        {"c": cells.where(cells.index % 5 > 0), "y": list("ab") * 5000}
    )
    with pytest.raises(treecli.DataError, match="'c' would send 2,000 rows"):
        fit_model_quietly(frame_with_missing, algo="id3")
