"""Route rows through a tree to get decision paths, terminal nodes and predictions."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecli.core.arrays import FloatArray, IntArray, sum_by_group
from treecli.core.kernels.routing import Router
from treecli.core.tree.tree import Tree
from treecli.core.workers import WorkerPool

# Relative tolerance within which two fractions of a row are equal.
FRACTION_TIE_TOLERANCE = 1e-9


class NodeVisits(NamedTuple):
    """(row, node) pairs, grouped by row and in depth-first order within each row."""

    row: IntArray
    node: IntArray
    # The fraction of the row at the node; below 1 after fractional routing of a missing value.
    fraction: FloatArray
    is_terminal: NDArray[np.uint8]
    # At a split: the test that routed the row, or -1 if no test applied.
    test: IntArray


def trace_decision_paths(
    tree: Tree, values: FloatArray, row_indices: IntArray | None, terminal_only: bool
) -> Iterator[NodeVisits]:
    """Yield the visits of `row_indices` (all rows if None). No row spans two batches."""
    row_indices = (
        np.arange(values.shape[1], dtype=np.int32)
        if row_indices is None
        else row_indices.astype(np.int32)
    )
    router, start_nodes = Router(tree.routing_table), np.zeros(len(row_indices), np.int32)
    if terminal_only:
        router.find_terminal_nodes(0, values, row_indices, start_nodes)
    capacity = tree.node_count + max(2_000, 250_000 // tree.value.shape[1])
    while len(row_indices):
        visits = NodeVisits._make(
            np.empty(capacity, dtype) for dtype in ("i4", "i4", "f8", "u1", "i4")
        )
        traced_row_count, visit_count = router.trace_rows(
            tree, values, row_indices, start_nodes, visits, terminal_only
        )
        visits = NodeVisits._make(np.asarray(column)[:visit_count] for column in visits)
        yield visits._replace(test=tree.routing_tests.take(visits.test))
        row_indices, start_nodes = row_indices[traced_row_count:], start_nodes[traced_row_count:]


def _blend_outputs(tree: Tree, visits: NodeVisits) -> FloatArray:
    """Return each row's sum of node outputs, weighted by the row's fraction at each node."""
    batch_row = np.cumsum(np.diff(visits.row, prepend=visits.row[0]) != 0)
    weighted_outputs = tree.output[visits.node] * visits.fraction[:, None]
    if batch_row[-1] + 1 == len(batch_row):
        return weighted_outputs
    return np.stack(
        [sum_by_group(batch_row, column, int(batch_row[-1]) + 1) for column in weighted_outputs.T],
        axis=1,
    )


def predict_outputs(
    tree: Tree, values: FloatArray, row_indices: IntArray | None = None
) -> FloatArray:
    """Return each row's class proportions or predicted value, averaged over its terminal nodes."""
    batches = [
        _blend_outputs(tree, visits)
        for visits in trace_decision_paths(tree, values, row_indices, True)
    ]
    return np.concatenate([tree.output[:0], *batches])


def predict_encoded(
    tree: Tree, values: FloatArray, row_indices: IntArray | None = None
) -> FloatArray:
    """Return each row's predicted class code or regression value."""
    batches = [
        tree.prediction[visits.node]
        if (visits.fraction == 1).all() and np.diff(visits.row).all()
        else tree.objective.decode_outputs(_blend_outputs(tree, visits))
        for visits in trace_decision_paths(tree, values, row_indices, True)
    ]
    return np.concatenate([tree.prediction[:0], *batches])


def find_terminal_nodes(
    tree: Tree, values: FloatArray, row_indices: IntArray | None = None
) -> IntArray:
    """Return each row's terminal node; of several, the first with the largest fraction."""
    batches: list[IntArray] = [np.empty(0, np.int32)]
    for visits in trace_decision_paths(tree, values, row_indices, True):
        starts = np.flatnonzero(np.diff(visits.row, prepend=-1))
        max_fraction = np.repeat(
            np.maximum.reduceat(visits.fraction, starts), np.diff(starts, append=len(visits.row))
        )
        max_positions = np.flatnonzero(
            visits.fraction >= max_fraction * (1 - FRACTION_TIE_TOLERANCE)
        )
        batches.append(visits.node[max_positions[np.searchsorted(max_positions, starts)]])
    return np.concatenate(batches)


def map_row_chunks(
    function: Callable[[IntArray], FloatArray], row_indices: IntArray, workers: WorkerPool
) -> list[FloatArray]:
    """Apply `function` to chunks of `row_indices` in parallel.

    Chunk boundaries do not depend on the thread count, so floating-point sums are reproducible.
    """
    return workers.map(function, np.array_split(row_indices, len(row_indices) // 50_000 + 1))
