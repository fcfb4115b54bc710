"""A level of nodes with their presorted rows. The kernels process a whole level at a time."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treecli.core.arrays import BoolArray, FloatArray, IntArray, compute_offsets, concatenate_ranges
from treecli.core.dataset import Dataset
from treecli.core.grow.params import SplitParams
from treecli.core.grow.sort_orders import sort_features
from treecli.core.grow.splitter import NodeBatch, NodeTests
from treecli.core.kernels.node_statistics import NodeSummarizer
from treecli.core.workers import WorkerPool


class Tile(NamedTuple):
    """One thread's task: a range of nodes × a range of features of a level."""

    first_node: int
    stop_node: int
    first_feature: int
    stop_feature: int


@dataclass(frozen=True)
class SortedLevel(NodeBatch):
    # Indexed by position. A node occupies positions [start, stop) in every feature's order.
    order: IntArray
    row_indices: IntArray
    weights: FloatArray
    targets: FloatArray
    residuals: FloatArray
    # Two classes only. At one byte per row, they fit in the cache when `residuals` would not.
    labels: NDArray[np.int8]
    is_unweighted: bool
    # Indexed by node.
    starts: IntArray
    stops: IntArray

    @staticmethod
    def from_dataset(dataset: Dataset, params: SplitParams, workers: WorkerPool) -> SortedLevel:
        weights = dataset.effective_weights
        level = SortedLevel(
            order=sort_features(dataset.values, workers),
            row_indices=np.arange(dataset.row_count, dtype=np.int32),
            weights=weights,
            targets=dataset.targets,
            residuals=np.empty(dataset.row_count),
            labels=np.empty(dataset.row_count, np.int8),
            is_unweighted=bool((weights == 1).all()),
            starts=np.zeros(1, np.int64),
            stops=np.full(1, dataset.row_count, np.int64),
            weight=np.empty(1),
            value=np.empty((1, params.output_size)),
            variance=np.zeros(1),
        )
        level.summarize_nodes(0, 1, params)
        return level

    def summarize_nodes(self, first_node: int, stop_node: int, params: SplitParams) -> None:
        NodeSummarizer(self, params).summarize_nodes(first_node, stop_node, self.starts, self.stops)

    def select_nodes(self, nodes: BoolArray | IntArray | slice) -> Self:
        return replace(
            super().select_nodes(nodes), starts=self.starts[nodes], stops=self.stops[nodes]
        )

    def get_non_missing_rows(self, feature: int) -> tuple[IntArray, IntArray]:
        """Return the sorted rows that have `feature`, and their dense ranks. Root level only."""
        entries = self.order[feature][self.order[feature] & 2 == 0]
        return entries >> 2, np.cumsum(entries & 1, dtype=np.int64) - 1

    def get_extreme_values(self, values: FloatArray) -> FloatArray:
        """Return each feature's first and last sorted value (NaN sorts last). Root level only."""
        return np.take_along_axis(values, self.order[:, [0, -1]] >> 2, axis=1)

    def get_adjacent_values(
        self, feature: IntArray, cut: IntArray, values: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the values just below and above each cut. They are arbitrary if `cut` is 0."""
        entry_indices = np.abs(cut)[:, None] + [-1, 0]
        positions = np.where(
            entry_indices[:, 1:] > 0,
            self.order[feature[:, None], entry_indices] >> 2,
            self.starts[0],
        )
        low, high = values[feature[:, None], self.row_indices[positions]].T
        return low, high

    def make_tiles(self, feature_count: int = 1) -> list[Tile]:
        """Split the level into tiles: small nodes are grouped, large ones are split by feature."""
        cell_counts = (self.stops - self.starts) * feature_count
        total_cells = int(cell_counts.sum())
        cells_per_tile = min(max(total_cells // 12, 1 << 16), 1 << 22)
        if total_cells <= cells_per_tile:
            return [Tile(0, self.node_count, 0, feature_count)]
        first_nodes = np.flatnonzero(
            np.diff(compute_offsets(cell_counts)[:-1] // cells_per_tile, prepend=-1)
        ).tolist()
        tiles = []
        for first_node, stop_node in zip(
            first_nodes, [*first_nodes[1:], self.node_count], strict=True
        ):
            chunk_count = min(
                feature_count,
                max(1, int(cell_counts[first_node:stop_node].sum()) // cells_per_tile),
            )
            tiles += [
                Tile(
                    first_node,
                    stop_node,
                    feature_count * chunk // chunk_count,
                    feature_count * (chunk + 1) // chunk_count,
                )
                for chunk in range(chunk_count)
            ]
        return tiles


@dataclass(frozen=True)
class LevelTests:
    """One test per node of a level, expressed as positions and rows rather than feature values.

    A node's categories are stored from its start position, each as the index of a row that has it.
    """

    # -1 where a node has no test.
    feature: IntArray
    cut: IntArray
    score: FloatArray
    category_count: IntArray
    category_row: IntArray
    category_branch: IntArray

    @staticmethod
    def from_cuts(
        level: SortedLevel, feature: IntArray, cuts: IntArray, score: FloatArray
    ) -> LevelTests:
        cut = cuts[np.arange(level.node_count), feature]
        category_row, category_branch = np.empty((2, len(level.row_indices)), np.int32)
        category_count = np.zeros(level.node_count, np.int32)
        return LevelTests(
            feature.astype(np.int32), cut, score, category_count, category_row, category_branch
        )

    def to_node_tests(
        self, level: SortedLevel, values: FloatArray, is_surrogate: bool
    ) -> NodeTests:
        node = np.flatnonzero(self.feature >= 0)
        feature, cut, category_count = self.feature[node], self.cut[node], self.category_count[node]
        category_indices = concatenate_ranges(level.starts[node], category_count)
        category = values[np.repeat(feature, category_count), self.category_row[category_indices]]
        # A negative cut sends missing values left in a primary split, and flips a surrogate.
        return NodeTests(
            node,
            feature,
            *level.get_adjacent_values(feature, cut, values),
            flipped=(cut < 0) & is_surrogate,
            score=self.score[node],
            category_count=category_count,
            category=category.astype(np.int32),
            category_branch=self.category_branch[category_indices],
        )


@dataclass(frozen=True)
class LevelSplits:
    tests: LevelTests
    child_count: IntArray
    # The branch learned for missing values, or -1.
    missing_to: IntArray
    # Indexed by position: each row's branch, or -1 if the split cannot route it.
    branch: IntArray
