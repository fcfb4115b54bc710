"""Build the next level from a level whose rows have been assigned to branches."""

from dataclasses import dataclass

import numpy as np

from treecli.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    allocate_table_array,
    compute_offsets,
)
from treecli.core.grow.params import SplitParams
from treecli.core.grow.presorted.level import SortedLevel
from treecli.core.kernels import reordering
from treecli.core.workers import WorkerPool


@dataclass(frozen=True)
class DataPartition:
    """The mapping from the rows of a level to its children. See kernels/reordering.py.

    `branch` and `destinations` are indexed by position, `first_child` and `fractional_count` by
    node, and `row_counts` and `fractions` by child.
    """

    level: SortedLevel
    branch: IntArray
    destinations: IntArray
    first_child: IntArray
    fractional_count: IntArray
    row_counts: IntArray
    fractions: FloatArray
    workers: WorkerPool

    @staticmethod
    def from_branches(
        level: SortedLevel, child_count: IntArray, branch: IntArray, workers: WorkerPool
    ) -> DataPartition:
        first_child = compute_offsets(child_count)
        partition = DataPartition(
            level,
            branch,
            destinations=np.empty(len(level.row_indices), np.int32),
            first_child=first_child,
            fractional_count=np.empty(level.node_count, np.int64),
            row_counts=np.zeros(first_child[-1], np.int64),
            fractions=np.zeros(first_child[-1]),
            workers=workers,
        )
        workers.map(
            lambda tile: reordering.count_child_rows(
                tile.first_node, tile.stop_node, level, partition
            ),
            level.make_tiles(),
        )
        return partition

    @property
    def fits_in_place(self) -> bool:
        """Whether no row is duplicated and over 1/4 of the positions are used (no compaction)."""
        return not self.fractional_count.any() and int(self.row_counts.sum()) * 4 > len(
            self.level.row_indices
        )

    def make_children(self, params: SplitParams, order_buffer: IntArray | None) -> SortedLevel:
        """Return the children with their rows. `partition_orders` then fills in their orders.

        The orders reuse `order_buffer` if it is large enough. It may be this level's own `order`.
        """
        level, offsets = self.level, compute_offsets(self.row_counts)
        starts, position_count, child_count = offsets[:-1], int(offsets[-1]), len(self.row_counts)
        cell_count = position_count * len(level.order)
        if order_buffer is level.order:
            shifts = level.starts - offsets[self.first_child[:-1]]
            starts = starts + np.repeat(shifts, np.diff(self.first_child))
            position_count = len(level.row_indices)
            order = level.order
        else:
            order_buffer = (
                allocate_table_array((cell_count,), np.int32)
                if order_buffer is None or order_buffer.size < cell_count
                else order_buffer
            )
            order = order_buffer.reshape(-1)[:cell_count].reshape(len(level.order), position_count)
        is_unweighted = level.is_unweighted and not self.fractional_count.any()
        children = SortedLevel(
            order=order,
            row_indices=np.empty(position_count, np.int32),
            weights=level.weights if is_unweighted else np.empty(position_count),
            targets=np.empty(position_count),
            residuals=np.empty(position_count),
            labels=np.empty(position_count, np.int8),
            is_unweighted=is_unweighted,
            starts=starts,
            stops=starts + self.row_counts,
            weight=np.empty(child_count),
            value=np.empty((child_count, params.output_size)),
            variance=np.zeros(child_count),
        )

        def fill_children(tile: tuple[int, ...]) -> None:
            first_node, stop_node = tile[:2]
            reordering.move_rows(first_node, stop_node, level, self, children)
            children.summarize_nodes(
                self.first_child[first_node], self.first_child[stop_node], params
            )

        self.workers.map(fill_children, level.make_tiles())
        return children

    def partition_orders(self, children: SortedLevel, is_growing: BoolArray) -> None:
        """Fill in the orders of the children that are still growing."""
        has_growing_child = np.logical_or.reduceat(is_growing, self.first_child[:-1]).view(np.uint8)
        self.workers.map(
            lambda tile: reordering.partition_orders(tile, self, has_growing_child, children),
            self.level.make_tiles(len(children.order)),
        )
