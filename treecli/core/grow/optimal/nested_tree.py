"""A recursive representation of shallow trees, and its conversion to and from `Tree`."""

from typing import NamedTuple

import numpy as np

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.constants import ROUNDING_TOLERANCE
from treecli.core.dataset import Dataset
from treecli.core.grow.builder import TreeBuilder
from treecli.core.grow.params import GrowthParams
from treecli.core.grow.splitter import NodeBatch, NodeTests, Splits
from treecli.core.impurity import compute_gini
from treecli.core.model.model import Model
from treecli.core.tree.tree import Tree


class ValueSplit(NamedTuple):
    feature: int
    # The highest numeric value, or the single category, that goes left. NaN if only missing values
    # go left.
    value: float
    missing_go_to_left: bool

    def partition_rows(self, dataset: Dataset, row_indices: IntArray) -> tuple[IntArray, IntArray]:
        values = dataset.values[self.feature, row_indices]
        is_nominal = dataset.features[self.feature].is_nominal
        goes_left = values == self.value if is_nominal else values <= self.value
        if self.missing_go_to_left:
            goes_left |= np.isnan(values)
        return row_indices[goes_left], row_indices[~goes_left]


class NestedTree(NamedTuple):
    """An internal node; a leaf is None. These trees are shallow, so recursion is safe."""

    split: ValueSplit
    left: NestedTree | None
    right: NestedTree | None


def compute_depth(nested_tree: NestedTree | None) -> int:
    return (
        1 + max(compute_depth(nested_tree.left), compute_depth(nested_tree.right))
        if nested_tree
        else 0
    )


def convert_from_model(model: Model, dataset: Dataset, node: int = 0) -> NestedTree | None:
    """Return the subtree of `model` at `node` as a `NestedTree`.

    Nominal splits must be one-vs-rest, and every split must send missing values to a single branch.
    """
    tree = model.tree
    if not tree.child_count[node]:
        return None
    test, children = tree.tests.take(tree.first_test[node : node + 1]), tree.get_children(node)
    column = model.features[test.feature[0]]
    left_branch = 0
    if column.is_nominal:
        # The branch with a single category, or with only missing values, becomes the left child.
        left_branch = int(np.bincount(test.category_branch, minlength=2).argmin())
    left_categories = test.category[test.category_branch == left_branch].tolist()
    value = max(left_categories, default=np.nan) if column.categories else test.threshold[0]
    feature = [feature.name for feature in dataset.features].index(column.name)
    split = ValueSplit(feature, float(value), tree.missing_to[node] == left_branch)
    return NestedTree(
        split,
        convert_from_model(model, dataset, children[left_branch]),
        convert_from_model(model, dataset, children[1 - left_branch]),
    )


def convert_to_tree(
    nested_tree: NestedTree | None, dataset: Dataset, row_indices: IntArray
) -> Tree:
    objective, effective_weights = dataset.objective, dataset.effective_weights
    builder = TreeBuilder(dataset.features, GrowthParams(), objective)

    def compute_statistics(subset_indices: IntArray) -> FloatArray:
        return objective.summarize_rows(
            dataset.targets[subset_indices], effective_weights[subset_indices]
        )

    # Children are appended during iteration, so the traversal is breadth first.
    queue = [(nested_tree, row_indices, 0)]
    for node, node_rows, depth in queue:
        value = compute_statistics(node_rows)[None]
        node_indices = builder.add_nodes(NodeBatch.from_statistics(objective, value), depth)
        if node:
            children = list(
                zip(
                    (node.left, node.right),
                    node.split.partition_rows(dataset, node_rows),
                    strict=True,
                )
            )
            if np.isnan(node.split.value):
                # In a `Tree`, the branch with the non-missing values comes first.
                children.reverse()
            left_rows, right_rows = (child[1] for child in children)
            statistics = np.stack(
                [value[0], compute_statistics(left_rows), compute_statistics(right_rows)]
            )
            parent_impurity, *child_impurities = (
                statistics.sum(axis=1) * compute_gini(statistics)
            ).tolist()
            builder.add_splits(
                node_indices,
                _make_splits(
                    dataset,
                    node.split.feature,
                    left_rows,
                    right_rows,
                    max(parent_impurity - sum(child_impurities), 0),
                ),
            )
            queue += [(*child, depth + 1) for child in children]
    tree = builder.build_tree()
    return tree.collapse_nodes(tree.find_collapsible_nodes(ROUNDING_TOLERANCE * tree.weight))


def _make_splits(
    dataset: Dataset, feature: int, left_rows: IntArray, right_rows: IntArray, gain: float
) -> Splits:
    side_values = [dataset.values[feature, row_indices] for row_indices in (left_rows, right_rows)]
    missing_to = next(
        (branch for branch, values in enumerate(side_values) if np.isnan(values).any()), -1
    )
    non_missing_values = [values[~np.isnan(values)] for values in side_values]
    categories = np.empty(0)
    if dataset.features[feature].is_nominal:
        categories = np.unique(np.concatenate(non_missing_values))
    tests = NodeTests(
        node=np.zeros(1, np.int32),
        feature=np.array([feature]),
        low=np.array([non_missing_values[0].max()]),
        high=np.array([non_missing_values[1].min() if len(non_missing_values[1]) else np.nan]),
        flipped=np.zeros(1, bool),
        score=np.array([gain]),
        category_count=np.array([len(categories)]),
        category=categories.astype(np.int32),
        category_branch=np.isin(categories, non_missing_values[1]).astype(np.int32),
    )
    return Splits(np.array([2]), np.array([missing_to]), [tests])
