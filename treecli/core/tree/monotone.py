"""Make a tree's outputs monotone in the constrained features, for every row and every subtree.

A split on such a feature divides its node's range of outputs at the midpoint of its children's, and
every node below is clipped to its side. Directions and bounds refer to the first output: the mean
target, or the proportion of the first of two classes.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.schema import Schema
from treecli.core.tree.tree import Tree


def get_directions(schema: Schema) -> NDArray[np.int8]:
    """Return, per feature, 1 if the first output must not fall with it, -1 if not rise, or 0."""
    sign = -1 if schema.positive == 1 else 1
    return np.array([sign * feature.monotone for feature in schema.features], np.int8)


def clip_outputs(tree: Tree, schema: Schema) -> tuple[FloatArray, FloatArray]:
    """Return the nodes' monotone first outputs, and their bounds with shape (nodes, 2)."""
    outputs, bounds = tree.output[:, 0].copy(), np.tile([-np.inf, np.inf], (tree.node_count, 1))
    if not get_directions(schema).any():
        return outputs, bounds
    split_nodes = np.flatnonzero(tree.child_count)
    all_directions = np.zeros(tree.node_count, np.int64)
    all_directions[split_nodes] = _get_split_directions(tree, split_nodes, schema)
    for nodes in np.split(split_nodes, np.flatnonzero(np.diff(tree.depth[split_nodes])) + 1):
        left, directions = tree.first_child[nodes], all_directions[nodes]
        for children in (left, left + 1):
            bounds[children] = bounds[nodes]
            outputs[children] = outputs[children].clip(*bounds[nodes].T)
        is_violated = directions * np.sign(outputs[left + 1] - outputs[left]) < 0
        midpoints = np.where(is_violated, outputs[nodes], outputs[left] / 2 + outputs[left + 1] / 2)
        left, midpoints = left[directions != 0], midpoints[directions != 0]
        is_increasing = (directions[directions != 0] > 0).astype(np.int64)
        bounds[left, is_increasing] = bounds[left + 1, 1 - is_increasing] = midpoints
        for children in (left, left + 1):
            outputs[children] = outputs[children].clip(*bounds[children].T)
    return outputs, bounds


def _get_split_directions(tree: Tree, split_nodes: IntArray, schema: Schema) -> IntArray:
    """Return the sign that each right child's output minus the left's may have, or 0 for either."""
    tests = tree.tests.take(tree.first_test[split_nodes])
    # An ordinal test may list its levels. A test that only separates missing values has no order.
    branches = np.pad(tests.category_branch, (0, 1))
    orientation = np.where(
        tests.category_count,
        branches[tests.first_category[1:] - 1] - branches[tests.first_category[:-1]],
        np.isfinite(tests.threshold) * np.where(tests.flipped, -1, 1),
    )
    return np.asarray(get_directions(schema)[tests.feature] * orientation)


def enforce_monotonicity(tree: Tree, schema: Schema) -> Tree:
    """Return `tree` with monotone outputs, and without the splits that they make redundant."""
    if not get_directions(schema).any():
        return tree
    first_outputs = clip_outputs(tree, schema)[0]
    output, is_changed = tree.output.copy(), first_outputs != tree.output[:, 0]
    output[is_changed, -1] = 1 - first_outputs[is_changed]
    output[:, 0] = first_outputs
    minima, maxima = tree.compute_leaf_ranges(first_outputs)
    return replace(tree, output=output).collapse_nodes(
        (minima == maxima) & (minima == first_outputs)
    )
