"""A `Splitter` whose rows stay on the workers. Only node statistics and splits reach the client."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from treecli.cluster.growing import shards
from treecli.cluster.runtime.cluster import Cluster, Future
from treecli.core.arrays import BoolArray, FloatArray, IntArray
from treecli.core.grow.histogram.binned_tree import BinnedTree
from treecli.core.grow.histogram.binning import BinMapper
from treecli.core.grow.histogram.config import HistogramConfig
from treecli.core.grow.histogram.node_table import NodeTable
from treecli.core.grow.params import GrowthParams, SplitParams
from treecli.core.grow.splitter import NodeBatch, SplitCandidates, Splits
from treecli.core.objective import Objective
from treecli.core.schema import Schema

# The histogram size limit of one search task. A larger level is searched in several batches.
HISTOGRAM_BYTES = 1 << 24


@dataclass(frozen=True)
class DistributedLevel(NodeBatch):
    # Node IDs in the `TreeBuilder`.
    node_ids: IntArray
    row_counts: IntArray
    # Each node's start offset if all rows were partitioned in one array.
    starts: IntArray
    depth: int

    @property
    def first_row(self) -> IntArray:
        return self.starts

    def select_nodes(self, nodes: BoolArray | IntArray | slice) -> Self:
        selected_fields = {
            name: getattr(self, name)[nodes] for name in ("node_ids", "row_counts", "starts")
        }
        return replace(super().select_nodes(nodes), **selected_fields)


@dataclass
class DistributedSplitter:
    cluster: Cluster
    shards: list[Future]
    schema: Schema
    mapper: BinMapper
    params: SplitParams
    row_count: int
    # If false, held-out rows are excluded.
    includes_held_out: bool
    # Nodes with at most this many rows are appended to `deferred` instead of being split.
    max_deferred_rows: int

    def __post_init__(self) -> None:
        self.assignments = self.cluster.map(
            partial(shards.assign_root, self.includes_held_out), self.shards
        )
        self.shared_mapper = self.cluster.broadcast_value(self.mapper)
        self.deferred: list[DistributedLevel] = []
        self.node_count = 0
        # By node ID: the `NodeTable` that holds its best split, and its index in that table.
        self._best_splits: dict[int, tuple[NodeTable, int]] = {}
        self._root = self.make_level(np.zeros(1, np.int64), 0)

    def make_root(self) -> DistributedLevel:
        return self._root

    def make_level(self, parent_starts: IntArray, depth: int) -> DistributedLevel:
        """Allocate and summarize one new node per entry of `parent_starts`, its parent's offset."""
        node_ids = np.arange(len(parent_starts)) + self.node_count
        self.node_count += len(node_ids)
        cluster, objective = self.cluster, self.params.objective
        function = partial(shards.summarize_nodes, self.params, node_ids)
        shard_statistics = cluster.map(function, self.shards, self.assignments)
        row_counts, statistics = cluster.get_result(
            cluster.merge_futures(partial(_merge_node_statistics, objective), shard_statistics)
        )
        starts = parent_starts.copy()
        starts[1::2] += row_counts[:-1:2]
        return DistributedLevel.from_statistics(
            objective, statistics, node_ids, row_counts, starts, depth
        )

    def sum_histograms(self, nodes: DistributedLevel, stride: int) -> Future:
        function = partial(
            shards.build_histograms, self.params, stride, nodes.node_ids, nodes.value[:, 0]
        )
        mappers = [self.shared_mapper] * len(self.shards)
        shard_histograms = self.cluster.map(function, mappers, self.shards, self.assignments)
        return self.cluster.merge_futures(partial(np.add, dtype=np.float64), shard_histograms)

    def find_candidates(self, nodes: DistributedLevel) -> SplitCandidates:
        """Return each node's best feature's gain. Other features and deferred nodes get -1."""
        is_small = nodes.row_counts <= self.max_deferred_rows
        self.deferred.append(nodes.select_nodes(is_small))
        large_node_indices = np.flatnonzero(~is_small)
        stride = 2 if self.params.is_regression else self.params.output_size
        batch_size = max(HISTOGRAM_BYTES // (8 * len(self.mapper.low) * stride), 1)
        batches = [
            large_node_indices[start : start + batch_size]
            for start in range(0, len(large_node_indices), batch_size)
        ]
        search_function = partial(_search_histograms, self.params)
        futures = [
            self.cluster.submit(
                search_function,
                self.shared_mapper,
                batch_nodes,
                self.sum_histograms(batch_nodes, stride),
            )
            for batch_nodes in map(nodes.select_nodes, batches)
        ]
        gain, self._best_splits = np.full((nodes.node_count, len(self.schema.features)), -1.0), {}
        for batch, node_table in zip(batches, self.cluster.get_results(futures), strict=True):
            gain[batch, node_table.feature] = np.where(node_table.feature < 0, -1, node_table.gain)
            self._best_splits |= {
                node_id: (node_table, index) for index, node_id in enumerate(nodes.node_ids[batch])
            }
        return SplitCandidates(gain, np.zeros(gain.shape), np.zeros(gain.shape, np.int32))

    def split_nodes(
        self, nodes: DistributedLevel, feature: IntArray, candidates: SplitCandidates
    ) -> tuple[Splits, _Frontier]:
        binned_splits, tests, missing_to = [], [], np.empty(nodes.node_count, np.int32)
        for position, node_id in enumerate(nodes.node_ids):
            node_table, index = self._best_splits[node_id]
            branches = node_table.get_branches(index, self.mapper)
            binned_splits.append(
                (node_id, feature[position], self.node_count + 2 * position, branches)
            )
            _, (missing_to[position],), (test,) = node_table.describe_splits(np.array([index]))
            tests.append(test._replace(node=np.array([position])))
        tree = BinnedTree.from_splits(self.node_count + 2 * nodes.node_count, binned_splits)
        mappers = [self.shared_mapper] * len(self.shards)
        function = partial(shards.assign_children, tree)
        self.assignments = self.cluster.map(function, mappers, self.shards, self.assignments)
        return Splits(np.full(nodes.node_count, 2), missing_to, tests), _Frontier(self, nodes)


def _merge_node_statistics(
    objective: Objective, first: tuple[IntArray, FloatArray], second: tuple[IntArray, FloatArray]
) -> tuple[IntArray, FloatArray]:
    return first[0] + second[0], objective.merge_statistics(np.stack([first[1], second[1]]))


def _search_histograms(
    params: SplitParams, mapper: BinMapper, nodes: DistributedLevel, histograms: FloatArray
) -> NodeTable:
    empty_dataset = mapper.bin_values(np.empty((len(mapper.features), 0)))
    config = HistogramConfig(empty_dataset, np.empty(0), params, GrowthParams())
    builder = config.make_builder(lambda: None, nodes.node_count, max_rows=1)
    builder.search_histograms(nodes, histograms.astype(np.float64).reshape(nodes.node_count, -1))
    node_table: NodeTable = builder.take_nodes()
    return node_table


@dataclass(frozen=True)
class _Frontier:
    splitter: DistributedSplitter
    parents: DistributedLevel

    def make_batches(self) -> list[tuple[slice, _Frontier]]:
        return []

    def make_children(
        self, is_growing: Callable[[DistributedLevel], BoolArray]
    ) -> DistributedLevel:
        return self.splitter.make_level(np.repeat(self.parents.starts, 2), self.parents.depth + 1)
