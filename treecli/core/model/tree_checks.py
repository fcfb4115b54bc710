"""Validation of the invariants that kernels and exporters assume of a loaded tree."""

import numpy as np

from treecli.core import limits
from treecli.core.arrays import repeat_group_indices
from treecli.core.constants import FRACTIONAL, STOP
from treecli.core.model.validation import is_in_range, require
from treecli.core.schema import DATE_RANGE, Column
from treecli.core.tree.tree import Tree


def check_tree(tree: Tree, features: tuple[Column, ...]) -> None:
    _check_structure(tree)
    _check_statistics(tree)
    _check_tests(tree, features)


def _check_structure(tree: Tree) -> None:
    node_arrays = [tree.test_count, tree.missing_to, tree.unseen_to, tree.weight, tree.value]
    node_arrays += [] if tree.variance is None else [tree.variance]
    node_arrays += tree.sample_statistics or []
    require(
        all(len(array) == tree.node_count for array in node_arrays),
        "the arrays of tree.nodes differ in length",
    )
    child_count = tree.child_count
    require(((child_count == 0) | (child_count > 1)).all(), "child_count must be 0 or at least 2")
    require(
        tree.first_child[-1] == tree.node_count,
        "the sum of child_count must be the node count minus 1",
    )
    require(
        (tree.first_child[:-1] > np.arange(tree.node_count)).all(),
        "child_count makes a node its own ancestor",
    )
    require(is_in_range(tree.test_count, 0, 6), "test_count must be from 0 to 6")
    require(
        ((tree.test_count > 0) == (child_count > 0)).all(),
        "test_count must be positive at a split and 0 at a leaf",
    )
    forced_nodes = tree.forced_nodes
    require(
        np.isin(forced_nodes, np.flatnonzero(child_count)).all()
        and np.isin(tree.parent[forced_nodes], forced_nodes).all(),
        "tree.nodes.forced must list splits, each with all its ancestors",
    )
    last_branch = np.maximum(child_count - 1, 0)
    is_valid = is_in_range(tree.missing_to, FRACTIONAL, last_branch) and is_in_range(
        tree.unseen_to, STOP, last_branch
    )
    require(
        is_valid and (tree.unseen_to != FRACTIONAL).all(),
        "a value of missing_to or unseen_to is out of range",
    )
    allows_surrogates = (child_count == 2) & (tree.missing_to >= 0) & (tree.unseen_to >= 0)
    require(
        (allows_surrogates | (tree.test_count <= 1)).all(),
        "a node with surrogates must have 2 children, and a branch in missing_to and unseen_to",
    )


def _check_statistics(tree: Tree) -> None:
    max_magnitude = limits.MAX_MAGNITUDE
    require(is_in_range(tree.weight, 1e-200, max_magnitude), "a node's weight is out of range")
    require(is_in_range(tree.tests.score, 0, 1e300), "a test's score is out of range")
    if statistics := tree.sample_statistics:
        is_valid = all(is_in_range(array, 0, 4 * max_magnitude) for array in statistics)
        require(
            is_valid and min(statistics.row_count[0], statistics.effective_row_count[0]) > 0,
            "a row count or standard error is out of range",
        )
    if tree.variance is not None:
        is_valid = is_in_range(tree.value, -2 * max_magnitude, 2 * max_magnitude) and is_in_range(
            tree.variance, 0, 4 * max_magnitude**2
        )
        require(is_valid, "a mean or a variance is out of range")
        require(
            is_in_range(tree.output, -2 * max_magnitude, 2 * max_magnitude),
            "an output is out of range",
        )
    else:
        is_valid = is_in_range(tree.value, 0, max_magnitude)
        require(
            is_valid and np.allclose(tree.value.sum(axis=1), tree.weight, 1e-6, 0),
            "a node's class_weight values are out of range or do not sum to its weight",
        )
        is_valid = is_in_range(tree.output, 0, 1) and np.allclose(tree.output.sum(axis=1), 1)
        require(is_valid, "a node's output values must be from 0 to 1 and sum to 1")


def _check_tests(tree: Tree, features: tuple[Column, ...]) -> None:
    tests, total_test_count = tree.tests, tree.first_test[-1]
    test_arrays = tests.feature, tests.threshold, tests.flipped, tests.score, tests.category_count
    require(
        all(len(array) == total_test_count for array in test_arrays),
        "the arrays of tree.tests differ in length from the sum of test_count",
    )
    require(
        is_in_range(tests.feature, 0, len(features) - 1),
        "a value of tree.tests.feature is out of range",
    )
    feature_category_count = np.array([len(feature.categories) for feature in features], np.int64)[
        tests.feature
    ]
    category_count = tests.category_count
    require(
        ((category_count > 0) == (feature_category_count > 0)).all()
        and (category_count >= 0).all(),
        "category_count must be positive for a categorical feature and 0 for any other",
    )
    total_category_count = tests.first_category[-1]
    require(
        total_category_count == len(tests.category) == len(tests.category_branch),
        "the lengths of category and category_branch must equal the sum of category_count",
    )
    node, test = repeat_group_indices(tree.test_count), repeat_group_indices(category_count)
    require(
        (tree.child_count[node][category_count == 0] == 2).all(),
        "a node with a numeric test must have 2 children",
    )
    require(
        is_in_range(tests.category, 0, feature_category_count[test] - 1),
        "a value of tree.tests.category is out of range",
    )
    require(
        ((np.diff(tests.category) > 0) | (np.diff(test) > 0)).all(),
        "a test's category codes are not in ascending order",
    )
    branch_count = tree.child_count[node[test]]
    require(
        is_in_range(tests.category_branch, 0, branch_count - 1),
        "a value of tree.tests.category_branch is out of range",
    )
    is_split = np.diff(node, prepend=-1) > 0
    require(not tests.flipped[is_split].any(), "flipped must be 0 except for a surrogate")
    is_infinite = np.isinf(tests.threshold)
    require(
        (is_split & (tree.missing_to[node] == 1))[is_infinite].all(),
        "a null threshold is valid only for a split whose missing_to is 1",
    )
    is_date = np.array([feature.kind == "date" for feature in features], bool)[tests.feature]
    dates = tests.threshold[is_date & ~is_infinite]
    require(
        is_in_range(dates, DATE_RANGE[0], DATE_RANGE[1] - 1) and (dates % 1 == 0).all(),
        "a date threshold is out of range or not an integer",
    )
    is_reachable = np.zeros(tree.node_count, bool)
    is_reachable[(tree.first_child[node[test]] + tests.category_branch)[is_split[test]]] = True
    categorical_nodes = node[is_split & (category_count > 0)]
    is_reachable[
        (tree.first_child[:-1] + tree.missing_to)[categorical_nodes][
            tree.missing_to[categorical_nodes] >= 0
        ]
    ] = True
    require(
        is_reachable[1:][np.isin(tree.parent[1:], categorical_nodes)].all(),
        "a categorical split has a branch that is in neither category_branch nor missing_to",
    )
