"""A tree as plain lists, for exports that traverse it at run time."""

from collections.abc import Collection, Mapping
from math import inf
from typing import Any

from treecli.core.model.conditions import BranchConditions
from treecli.core.model.model import Model


def build_node_table(
    model: Model, conditions: BranchConditions, visible_categories: Mapping[str, Collection[str]]
) -> dict[str, list[Any]]:
    """Return per-node and per-test lists, named as in `Tree`. `output` is flattened by node.

    A test's `rule` is either a threshold or a mapping from visible category to branch. A threshold
    of None stands for infinity: no non-missing value exceeds it.
    """
    tree = model.tree
    rules: list[Any] = [
        None if threshold == inf else threshold for threshold in conditions.threshold
    ]
    for test in tree.tests.category_count.nonzero()[0].tolist():
        column = model.features[conditions.feature[test]]
        names = column.categories
        category_branches = (
            (names[code], branch) for code, branch in conditions.get_category_branches(test)
        )
        rules[test] = {
            name: branch
            for name, branch in category_branches
            if name in visible_categories[column.name]
        }
    return {
        "first_child": conditions.first_child,
        "first_test": conditions.first_test,
        "missing_to": conditions.missing_to,
        "unseen_to": conditions.unseen_to,
        "branch_fraction": tree.branch_fraction.tolist()
        if conditions.uses_fractional_routing
        else [],
        "leaf_number": tree.leaf_number.tolist(),
        "output": tree.output.ravel().tolist(),
        "feature": conditions.feature,
        "rule": rules,
        "flipped": tree.tests.flipped.tolist(),
    }
