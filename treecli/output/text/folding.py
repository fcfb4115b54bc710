"""Select the nodes to fold when a tree has more leaves than a display can show."""

import numpy as np

from treecli.core.arrays import BoolArray, FloatArray
from treecli.core.model.model import Model

# A segment needs this fraction of the training rows, and this many rows, to be unfolded first.
_MIN_SEGMENT_FRACTION, _MIN_SEGMENT_ROWS = 0.01, 10
# The fraction of `max_leaves` that the paths to such segments may use.
_SEGMENT_LEAF_FRACTION = 0.8


def find_nodes_to_fold(model: Model, max_depth: int | None, max_leaves: int | None) -> BoolArray:
    """Return a mask of the nodes to fold.

    The paths to the segments with the highest rate of the positive class are expanded first, and
    then the heaviest nodes.
    """
    first_nodes: list[int] = []
    if max_leaves is not None and model.leaves > max_leaves and model.schema.positive is not None:
        rates = model.node_probabilities[:, model.schema.positive]
        first_nodes = _find_segment_ancestors(
            model, rates, max_depth, int(_SEGMENT_LEAF_FRACTION * max_leaves)
        )
    return model.tree.find_nodes_to_fold(max_depth, max_leaves, first_nodes)


def _rank_segments(model: Model, rates: FloatArray, max_depth: int | None) -> list[int]:
    """Return the large nodes whose positive rate exceeds the root's, by descending rate."""
    row_counts = model.node_row_counts
    min_fraction = max(_MIN_SEGMENT_FRACTION, _MIN_SEGMENT_ROWS / max(model.rows, 1))
    is_segment = (rates > rates[0]) & (row_counts / row_counts[0] >= min_fraction)
    if max_depth is not None:
        is_segment &= model.tree.depth <= max_depth
    nodes = np.flatnonzero(is_segment)
    return list(nodes[np.lexsort((-row_counts[nodes], -rates[nodes]))].tolist())


def _find_segment_ancestors(
    model: Model, rates: FloatArray, max_depth: int | None, max_leaves: int
) -> list[int]:
    """Return the nodes to expand so that the best-ranked segments show within `max_leaves`.

    A segment's rate must be at least halfway from the root's to that of the first one selected.
    """
    tree, leaf_count, min_rate = model.tree, 1, 0.0
    expanded_nodes: set[int] = set()
    selected_segments: set[int] = set()
    for segment in _rank_segments(model, rates, max_depth):
        if rates[segment] < min_rate:
            break
        ancestors, node, new_leaf_count = [], segment, leaf_count
        while node and new_leaf_count <= max_leaves:
            node = tree.parent.item(node)
            if node in expanded_nodes:
                break
            ancestors.append(node)
            new_leaf_count += tree.child_count.item(node) - 1
        # A descendant of a selected segment has a lower rate, so it does not justify expanding it.
        if new_leaf_count <= max_leaves and selected_segments.isdisjoint(ancestors):
            expanded_nodes.update(ancestors)
            selected_segments.add(segment)
            leaf_count = new_leaf_count
            min_rate = max(min_rate, (rates[0] + rates[segment]) / 2)
    return sorted(expanded_nodes)
