"""The presorted splitter: scores the features at a level's nodes, and assigns rows to branches."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from treecli.core import limits
from treecli.core.arrays import BoolArray, FloatArray, IntArray, compute_offsets
from treecli.core.dataset import Dataset
from treecli.core.grow.params import SplitParams
from treecli.core.grow.presorted.level import LevelSplits, LevelTests, SortedLevel
from treecli.core.grow.presorted.partition import DataPartition
from treecli.core.grow.presorted.surrogates import add_surrogates
from treecli.core.grow.splitter import SplitCandidates, Splits
from treecli.core.kernels.presorted import LevelSearch
from treecli.core.schema import Schema
from treecli.core.workers import WorkerPool

# The other per-row arrays take as much memory as the orders of this many features.
_OVERHEAD_CELLS_PER_ROW = 8
# A level with up to this many cells is never split into batches, however many copies of fractional
# rows it has.
_MIN_LEVEL_CELL_BUDGET = 20_000_000


@dataclass
class PresortedSplitter:
    dataset: Dataset
    params: SplitParams
    workers: WorkerPool
    # `make_root` transfers ownership to the grower, which partitions it in place.
    first_level: SortedLevel | None
    row_count: int
    finds_surrogates: bool = False
    # An earlier level's order array, whose memory can be reused.
    reusable_order: IntArray | None = None

    @property
    def schema(self) -> Schema:
        return self.dataset.schema

    def make_root(self) -> SortedLevel:
        level, self.first_level = self.first_level, None
        assert level is not None, "first_level is None: make_root can be called only once"
        return level

    def find_candidates(self, nodes: SortedLevel) -> SplitCandidates:
        shape = nodes.node_count, len(nodes.order)
        candidates = SplitCandidates(np.empty(shape), np.zeros(shape), np.empty(shape, np.int32))
        self.workers.map(
            lambda tile: LevelSearch(nodes, self.params).score_features(tile, candidates),
            nodes.make_tiles(shape[1]),
        )
        return candidates

    def split_nodes(
        self, nodes: SortedLevel, feature: IntArray, candidates: SplitCandidates
    ) -> tuple[Splits, _Frontier]:
        gain = candidates.gain[np.arange(nodes.node_count), feature]
        child_count, missing_to = np.empty((2, nodes.node_count), np.int32)
        tests = LevelTests.from_cuts(nodes, feature, candidates.cut, gain)
        splits = LevelSplits(
            tests, child_count, missing_to, np.empty(len(nodes.row_indices), np.int32)
        )
        self.workers.map(
            lambda tile: LevelSearch(nodes, self.params).assign_branches(*tile[:2], splits),
            nodes.make_tiles(),
        )
        node_tests = [tests.to_node_tests(nodes, self.dataset.values, is_surrogate=False)]
        if self.finds_surrogates:
            for surrogate in add_surrogates(nodes, splits, self.params, self.workers):
                node_tests.append(
                    surrogate.to_node_tests(nodes, self.dataset.values, is_surrogate=True)
                )
        self._check_fractional_rows(nodes, splits)
        frontier = _Frontier(self, nodes, child_count, splits.branch, owns_order=True)
        return Splits(child_count, missing_to, node_tests), frontier

    def get_adjacent_values(
        self, root: SortedLevel, candidates: SplitCandidates
    ) -> tuple[FloatArray, FloatArray]:
        """Return the values just below and above each numeric feature's best cut of `root`."""
        feature_indices = np.arange(len(root.order))
        return root.get_adjacent_values(feature_indices, candidates.cut[0], self.dataset.values)

    def _check_fractional_rows(self, level: SortedLevel, splits: LevelSplits) -> None:
        max_fractional_rows = limits.get_max_fractional_rows(
            self.row_count, len(level.order) + _OVERHEAD_CELLS_PER_ROW
        )
        for node in np.flatnonzero(
            (level.stops - level.starts) * splits.child_count > max_fractional_rows
        ):
            fractional_count = np.count_nonzero(
                splits.branch[level.starts[node] : level.stops[node]] < 0
            )
            if fractional_count * int(splits.child_count[node]) > max_fractional_rows:
                name = self.dataset.features[splits.tests.feature[node]].name
                raise limits.make_fractional_rows_error(
                    name, fractional_count, splits.child_count[node]
                )


@dataclass
class _Frontier:
    splitter: PresortedSplitter
    level: SortedLevel
    child_count: IntArray
    branch: IntArray
    # False while another frontier still needs the level's orders.
    owns_order: bool
    partition: DataPartition | None = None

    def make_batches(self) -> list[tuple[slice, _Frontier]]:
        """Split the nodes into batches if copies of fractional rows exceed the memory budget."""
        level, partition = self.level, self._get_partition()
        cells_per_row = len(level.order) + _OVERHEAD_CELLS_PER_ROW
        max_row_count = max(
            2 * self.splitter.dataset.row_count, _MIN_LEVEL_CELL_BUDGET // cells_per_row
        )
        if partition.row_counts.sum() <= max_row_count or level.node_count == 1:
            return []
        batch_indices = compute_offsets(partition.row_counts)[partition.first_child[:-1]] // (
            max_row_count // 4
        )
        bounds = sorted(
            {0, level.node_count - 1, level.node_count, *np.flatnonzero(np.diff(batch_indices)) + 1}
        )
        node_slices = [slice(start, stop) for start, stop in pairwise(bounds)]
        return [(node_slice, self._select_nodes(node_slice)) for node_slice in node_slices]

    def _select_nodes(self, node_slice: slice) -> _Frontier:
        level, child_count = self.level.select_nodes(node_slice), self.child_count[node_slice]
        return replace(self, level=level, child_count=child_count, owns_order=False, partition=None)

    def make_children(self, is_growing: Callable[[SortedLevel], BoolArray]) -> SortedLevel:
        splitter, partition = self.splitter, self._get_partition()
        is_in_place = self.owns_order and partition.fits_in_place
        children = partition.make_children(
            splitter.params, self.level.order if is_in_place else splitter.reusable_order
        )
        partition.partition_orders(children, is_growing(children))
        if not is_in_place:
            splitter.reusable_order = self.level.order if self.owns_order else None
        return children

    def _get_partition(self) -> DataPartition:
        if self.partition is None:
            self.partition = DataPartition.from_branches(
                self.level, self.child_count, self.branch, self.splitter.workers
            )
        return self.partition
