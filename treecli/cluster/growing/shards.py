"""Fixed-size shards of binned rows, and the per-shard tasks that grow one level of a tree.

Floating-point sums depend on grouping. Shards start at fixed row offsets, regardless of files and
partitions, and are summed in a fixed order, so results are bit-identical for any partitioning.

A shard's `assignments` array holds each row's node ID, or -1 for an excluded row.
"""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecli.cluster.holdout import HoldOutSplit, concatenate_keyed_datasets
from treecli.cluster.reading.blocks import BlockReader, Partition, concatenate_datasets
from treecli.cluster.reading.training import DistributedDataset, compute_row_limit
from treecli.cluster.runtime.cluster import Cluster, Future
from treecli.core.arrays import BoolArray, FloatArray, IntArray, compute_offsets
from treecli.core.dataset import Dataset
from treecli.core.evaluate.duplicates import hash_rows
from treecli.core.grow.histogram.binned_tree import BinnedTree
from treecli.core.grow.histogram.binning import BinMapper, BinnedDataset, ByteArray
from treecli.core.grow.params import SplitParams
from treecli.data.infer.sketch import HashArray

SHARD_CELLS = 1 << 24
_MAX_SHARD_ROWS = 1 << 20


class Shard(NamedTuple):
    """Binned rows with their labels. Every array's first axis indexes rows."""

    codes: ByteArray
    wide_codes: IntArray
    # `targets` and `weights` use compact dtypes where possible: uint16 classes, uint8 unit weights.
    targets: NDArray[Any]
    weights: NDArray[Any]
    is_held_out: BoolArray

    def select_rows(self, row_indices: IntArray | slice) -> Shard:
        return Shard._make(array[row_indices] for array in self)

    def get_labels(
        self, row_indices: IntArray | slice, params: SplitParams
    ) -> tuple[FloatArray, FloatArray]:
        """Return the targets and effective weights (row weight × class weight) of `row_indices`."""
        targets, weights = self.targets[row_indices], self.weights[row_indices].astype(np.float64)
        if params.class_weights is not None:
            weights *= params.class_weights[targets]
        return targets.astype(np.float64), weights

    def get_binned(self, mapper: BinMapper) -> BinnedDataset:
        return BinnedDataset.from_rows(mapper, self.codes, self.wide_codes)


def concatenate_shards(shards: Sequence[Shard]) -> Shard:
    return Shard._make(map(np.concatenate, zip(*shards, strict=True)))


def load_shards(
    cluster: Cluster, table: DistributedDataset, hold_out: HoldOutSplit | None
) -> tuple[list[Future], Future | None]:
    """Return futures of the shards and of the test set, which is None without `hold_out`."""
    partition_count = len(table.partitions)
    function = partial(_encode_partition, table.reader, hold_out)
    encoded_partitions = cluster.map(
        function, [cluster.broadcast_value(table.mapper)] * partition_count, table.partitions
    )
    test_set = (
        cluster.submit(concatenate_keyed_datasets, cluster.map(itemgetter(1), encoded_partitions))
        if hold_out
        else None
    )
    binned_partitions = cluster.map(itemgetter(0), encoded_partitions)
    offsets = compute_offsets(np.array(table.partition_row_counts))
    if hold_out and hold_out.duplicates_cross_groups:
        binned_partitions = cluster.map(
            _hold_out_duplicates,
            encoded_partitions,
            [cluster.submit(hash_rows, test_set)] * partition_count,
        )
    rows_per_shard = compute_row_limit(table.schema, SHARD_CELLS, 1, _MAX_SHARD_ROWS)
    shard_sources, shard_slices = [], []
    for start in range(0, table.row_count, rows_per_shard):
        first_partition, stop = np.searchsorted(offsets, start, "right") - 1, start + rows_per_shard
        stop_partition = min(int(np.searchsorted(offsets, stop)), partition_count)
        shard_sources.append(binned_partitions[first_partition:stop_partition])
        shard_slices.append(
            [
                slice(max(start - offset, 0), stop - offset)
                for offset in offsets[first_partition:stop_partition].tolist()
            ]
        )
    shards = cluster.map(_make_shard, shard_sources, shard_slices)
    del binned_partitions, shard_sources
    cluster.wait_for_futures("Reading", encoded_partitions)
    return shards, test_set


def _encode_partition(
    reader: BlockReader, hold_out: HoldOutSplit | None, mapper: BinMapper, partition: Partition
) -> tuple[Shard, Dataset | None, list[HashArray]]:
    """Return the binned rows of `partition`, its test rows, and each block's row hashes.

    The hashes are computed only if `hold_out.duplicates_cross_groups`.
    """
    shards, test_subsets, hashes = [], [], []
    for block in reader.read_blocks(partition):
        dataset, is_held_out = block.dataset, np.zeros(block.dataset.row_count, bool)
        if hold_out:
            is_held_out, test_subset = hold_out.split_block(block)
            test_subsets.append(test_subset)
            hashes += [hash_rows(dataset)] if hold_out.duplicates_cross_groups else []
        targets = dataset.targets if dataset.is_regression else dataset.targets.astype(np.uint16)
        weights = dataset.weights.astype(
            float if dataset.schema.weight or reader.clauses else np.uint8
        )
        binned = mapper.bin_values(dataset.values)
        shards.append(
            Shard(binned.codes_by_row, binned.wide_codes_by_row, targets, weights, is_held_out)
        )
    return (
        concatenate_shards(shards),
        concatenate_datasets(test_subsets) if test_subsets else None,
        hashes,
    )


def _hold_out_duplicates(
    encoded_partition: tuple[Shard, Dataset, list[HashArray]], test_hashes: HashArray
) -> Shard:
    shard, _, hashes = encoded_partition
    return shard._replace(
        is_held_out=shard.is_held_out | np.isin(np.concatenate(hashes), test_hashes)
    )


def _make_shard(partitions: list[Shard], row_slices: list[slice]) -> Shard:
    return concatenate_shards(
        [
            partition.select_rows(row_slice)
            for partition, row_slice in zip(partitions, row_slices, strict=True)
        ]
    )


def assign_root(includes_held_out: bool, shard: Shard) -> IntArray:
    return np.where(shard.is_held_out & (not includes_held_out), np.int32(-1), np.int32(0))


def assign_children(
    splits: BinnedTree, mapper: BinMapper, shard: Shard, assignments: IntArray
) -> IntArray:
    row_indices, assignments = np.flatnonzero(assignments >= 0).astype(np.int32), assignments.copy()
    assignments[row_indices] = splits.find_leaves(
        shard.get_binned(mapper), row_indices, assignments[row_indices]
    )
    return assignments


def find_node_rows(node_ids: IntArray, assignments: IntArray) -> tuple[IntArray, IntArray]:
    """Return the indices of the rows in `node_ids`, grouped by node, and each node's offset."""
    # Rows of other nodes, and excluded rows (-1), sort last. NumPy radix-sorts small integer types.
    node_positions = np.full(max(node_ids.max(), assignments.max()) + 2, len(node_ids))
    node_positions[node_ids] = np.arange(len(node_ids))
    sort_keys = node_positions.astype(np.min_scalar_type(len(node_ids))).take(assignments)
    offsets = compute_offsets(np.bincount(sort_keys, minlength=len(node_ids))[: len(node_ids)])
    return np.argsort(sort_keys, kind="stable")[: offsets[-1]].astype(np.int32), offsets


def summarize_nodes(
    params: SplitParams, node_ids: IntArray, shard: Shard, assignments: IntArray
) -> tuple[IntArray, FloatArray]:
    """Return the row count and statistics of each of `node_ids`, the newest consecutive IDs."""
    row_indices = np.flatnonzero(assignments >= node_ids[0])
    node_indices = assignments[row_indices] - node_ids[0]
    statistics = params.objective.summarize_groups(
        *shard.get_labels(row_indices, params), node_indices, len(node_ids)
    )
    return np.bincount(node_indices, minlength=len(node_ids)), statistics


def build_histograms(
    params: SplitParams,
    stride: int,
    node_ids: IntArray,
    means: FloatArray,
    mapper: BinMapper,
    shard: Shard,
    assignments: IntArray,
) -> FloatArray:
    """Return histograms of shape (nodes, bins, stride). Regression centers targets on `means`."""
    (row_indices, offsets), binned = find_node_rows(node_ids, assignments), shard.get_binned(mapper)
    targets, weights = shard.get_labels(row_indices, params)
    # One shard's counts are exact in float32, which halves the histogram's size.
    has_integer_counts = shard.weights.dtype == np.uint8 and params.class_weights is None
    dtype: Any = np.float32 if has_integer_counts and not params.is_regression else np.float64
    histograms = np.zeros((len(node_ids), mapper.first_bin[-1], stride), dtype)
    for node in np.flatnonzero(np.diff(offsets)):
        node_slice = slice(*offsets[node : node + 2])
        center = means[node] if params.is_regression else None
        histograms[node] = binned.build_histogram(
            row_indices[node_slice], weights[node_slice], targets[node_slice], stride, center
        )
    return histograms
