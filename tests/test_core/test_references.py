"""treecli against the trees of Weka's J48 and Id3 and R's rpart. See tests/data/README.md.

Where a test allows a difference, it names the departure in docs/algorithms.md that causes it.
"""

import json

import numpy as np
import pandas as pd
import pytest
from tables import TEST_DATA_DIRECTORY, fit_model_quietly, get_dataset_path

from treecli.core.model.conditions import BranchConditions

REFERENCES = {
    path.stem: json.loads(path.read_text())
    for path in sorted((TEST_DATA_DIRECTORY / "reference").glob("*.json"))
}
# rpart's minsplit, minbucket and cp for each reference model.
RPART_LIMITS = {"rpart": (20, 7, 0.01), "rpart_deep": (10, 5, 0), "rpart_full": (2, 1, 0)}


def list_reference_cases(*keys):
    return [
        (name, key)
        for name, reference in REFERENCES.items()
        for key in keys
        if key in reference["models"]
    ]


def make_approx(value):
    return pytest.approx(value, rel=1e-7, abs=1e-7)


def load_frame(name):
    return pd.read_csv(get_dataset_path(name), dtype=str, keep_default_na=False)


def fit_reference_dataset(name, frame, **options):
    features = REFERENCES[name]["features"]
    return fit_model_quietly(
        frame,
        task=REFERENCES[name]["task"],
        categorical=[feature["name"] for feature in features if feature["levels"]],
        numeric=[feature["name"] for feature in features if not feature["levels"]],
        ignore=REFERENCES[name]["ignore"],
        **options,
    )


def get_category_groups(model, conditions, test):
    names, groups = model.features[conditions.feature[test]].categories, {}
    for code, branch in conditions.get_category_branches(test):
        groups.setdefault(branch, set()).add(names[code])
    return [groups[branch] for branch in sorted(groups)]


def assert_same_weka_tree(model, root):
    """Assert that the trees match, and return (split, path) where only Weka splits a node.

    A path lists the (ancestor, branch index) pairs from `root` to the split.
    """
    conditions, pending, extra_splits = BranchConditions(model), [(0, root, [])], []
    while pending:
        node, expected, path = pending.pop()
        assert model.tree.value[node].tolist() == make_approx(expected["counts"])
        # Departure: no empty leaves.
        nonempty_branches = [
            branch for branch, child in enumerate(expected.get("children", [])) if child["n"] > 0
        ]
        if nonempty_branches and not conditions.get_children(node):
            extra_splits.append((expected, path))
            continue
        assert len(conditions.get_children(node)) == len(nonempty_branches)
        if nonempty_branches:
            test = conditions.first_test[node]
            assert model.features[conditions.feature[test]].name == expected["feature"]
            if "threshold" in expected:
                assert conditions.threshold[test] == make_approx(expected["threshold"])
            else:
                groups = [set(expected["categories"][branch]) for branch in nonempty_branches]
                assert get_category_groups(model, conditions, test) == groups
            for child, branch in zip(conditions.get_children(node), nonempty_branches, strict=True):
                pending.append((child, expected["children"][branch], [*path, (expected, branch)]))
    return extra_splits


def assert_split_depends_on_j48_tolerance(frame, split, path):
    """Assert that `split` has no gain if every cut is counted, and return its node's row mask.

    Departure: splits are scale invariant. J48 does not count cuts between values under 1e-5
    apart, so its MDL correction is smaller.
    """
    is_in_node = np.ones(len(frame), bool)
    for ancestor, branch in path:
        is_in_node &= (frame[ancestor["feature"]].astype(float) > ancestor["threshold"]) == branch
    values = np.sort(frame[split["feature"]][is_in_node].astype(float))[1:-1]
    j48_cut_count = (values[:-1] + 1e-5 < values[1:]).sum()
    cut_count = (values[:-1] < values[1:]).sum()
    assert split["gain"] - np.log2(cut_count / j48_cut_count) / split["n"] < 0
    return is_in_node


@pytest.mark.parametrize(("name", "key"), list_reference_cases("j48", "j48_unpruned"))
def test_c45_tree_and_probabilities_match_j48(name, key):
    expected, frame = REFERENCES[name]["models"][key], load_frame(name)
    model = fit_reference_dataset(
        name, frame, algo="c45", prune="error-based" if key == "j48" else "none"
    )
    extra_splits = assert_same_weka_tree(model, expected["tree"])
    assert len(extra_splits) == (name == "glass")
    is_comparable = np.ones(len(frame), bool)
    for split, path in extra_splits:
        is_comparable &= ~assert_split_depends_on_j48_tolerance(frame, split, path)
    assert (model.predict(frame) == expected["predictions"])[is_comparable].all()
    probabilities = model.predict_proba(frame).max(axis=1)
    assert probabilities[is_comparable].tolist() == make_approx(
        np.array(expected["probabilities"])[is_comparable].tolist()
    )


@pytest.mark.parametrize(("name", "key"), list_reference_cases("id3", "id3_missing_as_category"))
def test_id3_tree_matches_weka(name, key):
    expected, frame = REFERENCES[name]["models"][key], load_frame(name).replace("", "(missing)")
    # Departure: ID3 splits at zero gain, unless min_gain is set.
    model = fit_reference_dataset(name, frame, algo="id3", min_gain=1e-6)
    tree = json.loads(json.dumps(expected["tree"]).replace('"?"', '"(missing)"'))
    assert assert_same_weka_tree(model, tree) == []
    assert model.predict(frame).tolist() == expected["predictions"]


def fit_as_rpart(name, key):
    frame = load_frame(name)
    # Departure: rpart drops rows in which every feature is missing, and treecli does not.
    frame = frame[(frame.iloc[:, :-1] != "").any(axis=1)]
    min_split, min_leaf, _ = RPART_LIMITS[key]
    return fit_reference_dataset(
        name,
        frame,
        missing="surrogate",
        min_split=min_split,
        min_leaf=min_leaf,
        max_depth=30,
        min_gain=1e-10,
    )


def iter_matching_nodes(model, root):
    """Yield (node, rpart node) pairs, stopping where rounding error broke a tie in rpart."""
    conditions, pending = BranchConditions(model), [(0, root)]
    while pending:
        node, expected = pending.pop()
        yield node, expected
        if "children" in expected and expected.get("tie") != "rounding":
            branch_order = [0, 1]
            if "categories" in expected:
                groups = get_category_groups(model, conditions, conditions.first_test[node])
                branch_order = [groups.index(set(group)) for group in expected["categories"]]
            pending += zip(
                [conditions.first_child[node] + branch for branch in branch_order],
                expected["children"],
                strict=True,
            )


@pytest.mark.parametrize(("name", "key"), list_reference_cases(*RPART_LIMITS))
def test_cart_splits_and_surrogates_match_rpart(name, key):
    model = fit_as_rpart(name, key)
    tree, conditions = model.tree, BranchConditions(model)
    for node, expected in iter_matching_nodes(model, REFERENCES[name]["models"][key]["tree"]):
        assert tree.weight[node] == expected["n"]
        assert tree.risk[node] == make_approx(expected["risk"])
        if "children" in expected:
            assert tree.gain[node] == make_approx(expected["improvement"])
        if "children" in expected and expected.get("tie") != "rounding":
            split, *surrogates = conditions.get_tests(node)
            # Departure: a perfect categorical surrogate is kept. It may displace rpart's fifth.
            comparable_surrogates = [
                test
                for test in surrogates
                if not (
                    conditions.get_category_branches(test) and is_perfect_surrogate(model, test)
                )
            ]
            assert len(comparable_surrogates) == len(expected["surrogates"]) or len(surrogates) == 5
            for test, expected_test in zip(
                [split, *comparable_surrogates], [expected, *expected["surrogates"]], strict=False
            ):
                assert model.features[conditions.feature[test]].name == expected_test["feature"]
                assert conditions.threshold[test] == make_approx(expected_test.get("threshold", 0))
                assert tree.tests.score[test] == make_approx(
                    expected_test.get("adjusted", tree.gain[node])
                )


def is_perfect_surrogate(model, test):
    return model.tree.tests.score[test] == 1


@pytest.mark.parametrize(("name", "key"), list_reference_cases(*RPART_LIMITS))
def test_tree_pruned_at_cp_matches_rpart(name, key):
    expected, model = REFERENCES[name]["models"][key], fit_as_rpart(name, key)
    pruned = model.prune(alpha=RPART_LIMITS[key][2] * model.tree.risk[0] / model.rows)
    if (name, key) == ("synthetic-growth-bound", "rpart"):
        # Departure: there is no growth bound, so treecli finds one more split that exceeds cp.
        error_reduction = (
            expected["cp_table"][-1]["rel_error"]
            - pruned.tree.risk[pruned.tree.child_count == 0].sum() / model.tree.risk[0]
        )
        assert pruned.leaves == expected["leaves"] + 1 and error_reduction > 0.01
    elif expected["exact"]:
        assert pruned.leaves == expected["leaves"]
        expected_predictions = expected["predictions"]
        assert pruned.predict(load_frame(name)).tolist() == (
            expected_predictions if model.classes else make_approx(expected_predictions)
        )
    else:
        assert '"rounding"' in json.dumps(expected["tree"])


@pytest.mark.parametrize("name", ["iris", "diabetes", "vote", "cpu", "credit-g"])
def test_feature_importance_matches_rpart(name):
    expected, model = REFERENCES[name]["models"]["rpart"]["importance"], fit_as_rpart(name, "rpart")
    pruned = model.prune(alpha=0.01 * model.tree.risk[0] / model.rows)
    total = sum(expected.values())
    assert pruned.importance() == make_approx(
        {name: value / total for name, value in expected.items()}
    )
