# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Partition the rows of a level among its children, keeping every feature's order sorted.

`level` and `children` are `SortedLevel`s, and `partition` is a `DataPartition`. A row whose branch
is -1 (FRACTIONAL) is a *fractional* row: it is copied to every child, with its weight divided in
proportion to the children's weights. Each child stores its own rows first and the fractional rows
last.
"""

from typing import Any

import cython
import numpy as np

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)

SIGN_BIT = cython.declare(cython.int, -2147483647 - 1)


def count_child_rows(first_node: index, stop_node: index, level: Any, partition: Any) -> None:
    """Fill in `partition`: `row_counts` and `fractions` by child, `fractional_count` by node.

    `fractions` is computed only for the children of nodes that have fractional rows.
    """
    starts: cython.longlong[::1] = level.starts
    stops: cython.longlong[::1] = level.stops
    weights: cython.double[::1] = level.weights
    branch: cython.int[::1] = partition.branch
    first_child: cython.longlong[::1] = partition.first_child
    row_counts: cython.longlong[::1] = partition.row_counts
    fractions: cython.double[::1] = partition.fractions
    fractional_count: cython.longlong[::1] = partition.fractional_count
    node: index
    position: index
    child: index
    with cython.nogil:
        for node in range(first_node, stop_node):
            child_offset: index = first_child[node]
            fractional_row_count: index = 0
            for position in range(starts[node], stops[node]):
                if branch[position] < 0:
                    fractional_row_count += 1
                else:
                    row_counts[child_offset + branch[position]] += 1
            fractional_count[node] = fractional_row_count
            if fractional_row_count:
                routed_weight: real = 0
                for position in range(starts[node], stops[node]):
                    if branch[position] >= 0:
                        fractions[child_offset + branch[position]] += weights[position]
                        routed_weight += weights[position]
                for child in range(child_offset, first_child[node + 1]):
                    row_counts[child] += fractional_row_count
                    fractions[child] /= routed_weight


def move_rows(
    first_node: index, stop_node: index, level: Any, partition: Any, children: Any
) -> None:
    """Copy rows to their children, and record the new positions in `partition.destinations`.

    A destination is the new position << 2, with the lowest bit of the branch in the sign bit. A
    fractional row has its index among the node's fractional rows instead of a position.
    """
    starts: cython.longlong[::1] = level.starts
    stops: cython.longlong[::1] = level.stops
    row_indices: cython.int[::1] = level.row_indices
    weights: cython.double[::1] = level.weights
    targets: cython.double[::1] = level.targets
    branch: cython.int[::1] = partition.branch
    first_child: cython.longlong[::1] = partition.first_child
    fractions: cython.double[::1] = partition.fractions
    fractional_count: cython.longlong[::1] = partition.fractional_count
    destinations: cython.int[::1] = partition.destinations
    write_positions: cython.longlong[::1] = children.starts.copy()
    child_stops: cython.longlong[::1] = children.stops
    new_row_indices: cython.int[::1] = children.row_indices
    new_weights: cython.double[::1] = children.weights
    new_targets: cython.double[::1] = children.targets
    is_unweighted: cython.bint = children.is_unweighted
    node: index
    position: index
    child: index
    destination: index
    with cython.nogil:
        for node in range(first_node, stop_node):
            remaining_fractional_count: index = fractional_count[node]
            for position in range(starts[node], stops[node]):
                if branch[position] >= 0:
                    child = first_child[node] + branch[position]
                    destination = write_positions[child]
                    write_positions[child] = destination + 1
                    new_row_indices[destination] = row_indices[position]
                    new_targets[destination] = targets[position]
                    if not is_unweighted:
                        new_weights[destination] = weights[position]
                    destinations[position] = destination << 2 | -(branch[position] & 1) & SIGN_BIT
                    continue
                for child in range(first_child[node], first_child[node + 1]):
                    destination = child_stops[child] - remaining_fractional_count
                    new_row_indices[destination] = row_indices[position]
                    new_targets[destination] = targets[position]
                    # The minimum keeps the weight of a repeatedly divided row from underflowing to
                    # 0.
                    new_weights[destination] = max(weights[position] * fractions[child], 1e-150)
                destinations[position] = fractional_count[node] - remaining_fractional_count << 2
                remaining_fractional_count -= 1


def partition_orders(
    tile: Any, partition: Any, has_growing_child: cython.uchar[::1], children: Any
) -> None:
    """Stably partition the orders of `tile` among the children of each node.

    Orders have shape (feature_count, position_count). A node is skipped unless `has_growing_child`
    is set for it. An entry starts a new value in its child if its run of equal values differs from
    that of the child's previous entry.
    """
    starts: cython.longlong[::1] = partition.level.starts
    stops: cython.longlong[::1] = partition.level.stops
    order: cython.int[:, ::1] = partition.level.order
    branch: cython.int[::1] = partition.branch
    first_child: cython.longlong[::1] = partition.first_child
    fractional_count: cython.longlong[::1] = partition.fractional_count
    destinations: cython.int[::1] = partition.destinations
    child_starts: cython.longlong[::1] = children.starts
    child_stops: cython.longlong[::1] = children.stops
    new_order: cython.int[:, ::1] = children.order
    write_positions: cython.longlong[::1] = np.empty(child_starts.shape[0], np.int64)
    last_run: cython.longlong[::1] = np.empty(child_starts.shape[0], np.int64)
    max_row_count = (partition.level.stops - partition.level.starts)[
        tile.first_node : tile.stop_node
    ].max()
    entries: cython.int[::1] = np.empty(max_row_count, np.int32)
    entry_branches: cython.int[::1] = np.empty(max_row_count, np.int32)
    node: index
    feature: index
    i: index
    child: index
    entry: cython.int
    first_node: index = tile.first_node
    stop_node: index = tile.stop_node
    first_feature: index = tile.first_feature
    stop_feature: index = tile.stop_feature
    with cython.nogil:
        for node in range(first_node, stop_node):
            if not has_growing_child[node]:
                continue
            child_offset: index = first_child[node]
            child_end: index = first_child[node + 1]
            start: index = starts[node]
            row_count: index = stops[node] - start
            for feature in range(first_feature, stop_feature):
                for child in range(child_end - child_offset):
                    write_positions[child], last_run[child] = child_starts[child_offset + child], -1
                run: index = 0
                # Gather the destinations in a separate loop, so that the cache misses overlap. The
                # copy also allows the children's orders to overwrite the parent's.
                for i in range(row_count):
                    entry = order[feature, start + i]
                    entries[i] = destinations[entry >> 2] | entry & 3
                if child_end - child_offset == 2 and not fractional_count[node]:
                    for i in range(row_count):
                        entry = entries[i]
                        child = entry >> 31 & 1
                        run += entry & 1
                        new_order[feature, write_positions[child]] = entry & 0x7FFFFFFE | (
                            last_run[child] != run
                        )
                        write_positions[child], last_run[child] = write_positions[child] + 1, run
                    continue
                for i in range(row_count):
                    entry_branches[i] = branch[order[feature, start + i] >> 2]
                for i in range(row_count):
                    run += entries[i] & 1
                    is_fractional: cython.bint = entry_branches[i] < 0
                    for child in range(
                        max(entry_branches[i], 0),
                        child_end - child_offset if is_fractional else entry_branches[i] + 1,
                    ):
                        entry = entries[i] & 0x7FFFFFFE
                        if is_fractional:
                            entry += child_stops[child_offset + child] - fractional_count[node] << 2
                        new_order[feature, write_positions[child]] = entry | (
                            last_run[child] != run
                        )
                        write_positions[child], last_run[child] = write_positions[child] + 1, run
