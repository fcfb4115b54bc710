"""Cost-complexity and reduced-error pruning, and the `prune` command."""

import numpy as np
import pandas as pd
import pytest
from conftest import UNPRUNED_OPTIONS
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor
from tables import (
    fit_model_quietly,
    frames,
    get_dataset_path,
    growth_options,
    has_regression_target,
    make_random_frame,
    seeds,
)

from treecli.core.prune.cost_complexity import PruningPath

pytestmark = pytest.mark.filterwarnings("ignore:.*never s")


@pytest.mark.parametrize("seed", range(3))
def test_regression_pruning_path_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(300, 3)).astype(np.float32)
    target = features[:, 0] * features[:, 1] + rng.normal(size=300)
    expected = DecisionTreeRegressor().cost_complexity_pruning_path(features, target)
    path = PruningPath.from_tree(fit_model_quietly(pd.DataFrame(features).assign(y=target)).tree)
    assert path.alpha == pytest.approx(expected.ccp_alphas, rel=1e-6, abs=1e-12)
    assert path.train_error == pytest.approx(expected.impurities, rel=1e-6, abs=1e-12)


def compute_min_cost_complexity(tree, leaf_penalty):
    """Return the minimum of risk + leaf_penalty × leaf count, and the minimum leaf count for it."""
    best_by_node = {}
    for node in reversed(range(tree.node_count)):
        children_total = np.sum(
            [best_by_node[child] for child in tree.get_children(node)] or [(np.inf, 0)], axis=0
        )
        leaf_cost = tree.risk[node] + leaf_penalty
        best_by_node[node] = (
            (leaf_cost, 1) if leaf_cost <= children_total[0] + 1e-11 else tuple(children_total)
        )
    return best_by_node[0]


@given(frames(), seeds, st.data())
def test_pruned_tree_minimizes_cost_complexity_at_each_alpha(frame, seed, data):
    frame["w"] = np.random.default_rng(seed).choice([1, 1.5, 4], len(frame))
    model = fit_model_quietly(
        frame, weight="w", **data.draw(growth_options(has_regression_target(frame)))
    )
    path, total_weight = PruningPath.from_tree(model.tree), model.tree.weight[0]
    for alpha in [*path.alpha, *(path.alpha[1:] + path.alpha[:-1]) / 2]:
        tree = model.prune(alpha=alpha).tree
        cost = tree.risk[tree.child_count == 0].sum() + alpha * total_weight * tree.leaf_count
        assert (cost, tree.leaf_count) == pytest.approx(
            compute_min_cost_complexity(model.tree, alpha * total_weight)
        )


@given(frames(max_rows=20), seeds, st.data())
def test_path_validation_errors_match_evaluation_of_pruned_models(frame, seed, data):
    model = fit_model_quietly(frame, **data.draw(growth_options(has_regression_target(frame))))
    validation_rows = pd.concat(
        [
            frame[:1],
            make_random_frame(
                seed, 30, has_regression_target(frame), missing_fraction=0.2, categories="abcdef"
            ),
        ]
    )
    subtrees = model.subtrees(validation=validation_rows)
    for leaf_count, error in zip(subtrees.path.leaves, subtrees.validation_error, strict=True):
        result = model.prune(leaves=leaf_count).evaluate(validation_rows)
        assert error == pytest.approx(
            result.rmse**2 if has_regression_target(frame) else 1 - result.score.score
        )


def test_reduced_error_pruning_beats_cost_complexity_on_validation_rows():
    model, validation_rows = fit_model_quietly(make_random_frame(1, 300)), make_random_frame(2, 200)
    pruned = model.prune(validation=validation_rows, method="reduced-error")
    assert 1 < pruned.leaves < model.leaves
    assert (
        pruned.evaluate(validation_rows).score.score
        > model.prune(validation=validation_rows).evaluate(validation_rows).score.score
    )


@pytest.fixture
def iris_cli(cli):
    cli("fit", get_dataset_path("iris"), *UNPRUNED_OPTIONS, "-o", "model.json")
    return cli


def test_prune_lists_path_and_selects_subtree_by_leaves_or_alpha(iris_cli):
    path = iris_cli("prune", "model.json", "--json").json["path"]
    assert [row["leaves"] for row in path] == [9, 7, 4, 3, 2, 1]
    assert path[3] == pytest.approx(
        path[3] | {"alpha": 2 / 150, "train_error": 0.04, "validation_error": None}
    )
    assert iris_cli("prune", "model.json", "--leaves", 5, "--json").json["leaves"] == 4
    assert (
        iris_cli("prune", "model.json", "--alpha", 0.1, "-o", "cut.json", "--json").json["leaves"]
        == 3
    )
    assert iris_cli("show", "cut.json", "--json").json["leaves"] == 3


def test_rounded_alpha_from_table_selects_same_table_row(iris_cli):
    assert "0.0133333" in iris_cli("prune", "model.json").stdout
    chosen_lines = [
        line
        for line in iris_cli("prune", "model.json", "--alpha", "0.0133333").stdout.splitlines()
        if "chosen" in line
    ]
    assert [line.split()[1] for line in chosen_lines] == ["3"]


def test_requesting_more_leaves_than_model_has_suggests_unpruned_fit(cli):
    cli("fit", get_dataset_path("diabetes"), "--algo", "cart", "-o", "model.json")
    assert "Cross-validated" in cli("prune", "model.json").stdout
    assert "fit --prune none" in cli("prune", "model.json", "--leaves", 500).stderr


def test_fit_and_prune_select_same_leaf_count_from_validation_file(cli):
    make_random_frame(1, 300).to_csv("train.csv", index=False)
    make_random_frame(2, 300).to_csv("check.csv", index=False)
    cli("fit", "train.csv", *UNPRUNED_OPTIONS, "-o", "model.json")
    pruned = cli("prune", "model.json", "--validation", "check.csv", "--json").json
    errors_by_leaf_count = {row["leaves"]: row["validation_error"] for row in pruned["path"]}
    assert errors_by_leaf_count[pruned["leaves"]] == min(errors_by_leaf_count.values())
    assert (
        cli("fit", "train.csv", "--validation", "check.csv", "--json").json["leaves"]
        == pruned["leaves"]
    )


def test_class_weighted_errors_are_labeled_as_weighted(cli):
    cli.fit("x,y / 1,a / 2,a / 3,a / 4,b", "--class-weight", "b=2")
    table = cli("prune", "model.json").stdout
    assert "Weighted training error" in table and "shares of the total cost" in table
    assert "0.4000" in table and "shares of the rows" not in table


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("-o cut.json", "Say where to cut"),
        ("--alpha 1 --leaves 2", "--alpha or --leaves, not both"),
        ("--method reduced-error", "needs --validation"),
        ("--alpha nan", "--alpha must be a number of 0 or more"),
        ("--leaves 0", "--leaves must be 1 or more"),
        ("--plot a.gif", "--plot needs a file that ends in .svg"),
    ],
)
def test_invalid_prune_options_are_rejected(iris_cli, options, expected_message):
    assert expected_message in iris_cli.expect_error(
        "prune", "model.json", *options.split(), exit_code=2
    )
