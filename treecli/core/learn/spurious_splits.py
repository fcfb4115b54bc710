"""Detect splits on high-cardinality categorical features whose gain is mostly due to chance."""

import numpy as np

from treecli.core.dataset import Dataset
from treecli.core.impurity import compute_gini
from treecli.core.tree.tree import Tree
from treecli.messages import quote_text

_MIN_CATEGORIES = 20
_CHECKED_LEVEL_COUNT = 2
# With a random target, each category adds one row's impurity to the gain of a multiway split, and
# the best binary split retains 2 / π of that.
_CHANCE_GAIN_FACTOR = 2 / np.pi


def describe_spurious_splits(tree: Tree, dataset: Dataset) -> tuple[str, ...]:
    """Return a note on the first such split, if any, of an unpruned Gini or squared-error tree."""
    for node in np.flatnonzero(
        (tree.depth < _CHECKED_LEVEL_COUNT) & (tree.child_count > 0) & ~tree.is_forced
    ):
        test = tree.first_test[node]
        category_count = int(tree.tests.category_count[test])
        if category_count < _MIN_CATEGORIES:
            continue
        impurity = compute_gini(tree.value[node]) if tree.variance is None else tree.variance[node]
        row_weight = np.average(dataset.effective_weights, weights=dataset.effective_weights)
        if tree.gain[node] < 2 * _CHANCE_GAIN_FACTOR * (category_count - 1) * impurity * row_weight:
            name = quote_text(dataset.features[tree.tests.feature[test]].name)
            return (
                f"{name} won a split near the root with {category_count:,} categories, and owes "
                f"most of its gain to chance. Try --ignore {name}, or --algo refined.",
            )
    return ()
