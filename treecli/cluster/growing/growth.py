"""Grow a tree's upper levels from summed histograms, and each small node's subtree on one worker.

A histogram's size is independent of its node's row count. So in a deep tree, transferring a small
node's rows once is cheaper than transferring its descendants' histograms. Both methods find the
same splits.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from treecli.cluster.growing.shards import Shard, concatenate_shards, find_node_rows
from treecli.cluster.growing.splitter import DistributedSplitter
from treecli.cluster.reading.training import DistributedDataset, compute_row_limit
from treecli.cluster.runtime.cluster import Cluster, Future
from treecli.core.arrays import IntArray, compute_offsets
from treecli.core.grow.builder import TreeBuilder
from treecli.core.grow.grower import Grower, trim_grown_tree
from treecli.core.grow.histogram.binning import BinMapper, BinnedDataset
from treecli.core.grow.histogram.config import HistogramConfig
from treecli.core.grow.histogram.node_table import NodeTable
from treecli.core.grow.params import GrowthParams, SplitParams
from treecli.core.tree.tree import Tree

# The maximum size, in cells, of a node whose subtree is grown on one worker.
SUBTREE_CELLS = 3_000_000
# A tree limited to this many leaves is grown from summed histograms only.
_MAX_HISTOGRAM_ONLY_LEAVES = 512
# The approximate limit on the cells of the deferred nodes that are sent to one task.
_MAX_BATCH_CELLS = 1 << 24


def get_max_leaves(params: GrowthParams) -> float:
    """Return the leaf count limit implied by `max_depth` and `max_leaves`, or infinity."""
    max_leaves_at_depth = np.inf if params.max_depth is None else 2.0 ** min(params.max_depth, 100)
    return min(max_leaves_at_depth, params.max_leaves or np.inf)


def grow_tree(
    cluster: Cluster,
    table: DistributedDataset,
    shards: list[Future],
    growth_params: GrowthParams,
    includes_held_out: bool,
) -> Tree:
    split_params = SplitParams.from_dataset(table.make_stub_dataset(), growth_params)
    max_deferred_rows = 0
    if get_max_leaves(growth_params) > _MAX_HISTOGRAM_ONLY_LEAVES:
        max_deferred_rows = compute_row_limit(table.schema, SUBTREE_CELLS, 0, table.row_count)
    splitter = DistributedSplitter(
        cluster,
        shards,
        table.schema,
        table.mapper,
        split_params,
        table.row_count,
        includes_held_out,
        max_deferred_rows,
    )
    cluster.progress_reporter.begin_stage(
        "Growing" if includes_held_out else "Growing a trial tree", table.row_count
    )
    grower = Grower(splitter, growth_params, cluster.progress_reporter)
    grower.grow_levels()
    _add_subtrees(splitter, grower.builder)
    return trim_grown_tree(grower.builder.build_tree(), growth_params)


def _add_subtrees(splitter: DistributedSplitter, builder: TreeBuilder) -> None:
    """Grow the subtrees of the splitter's deferred nodes, in batches, and add them to `builder`."""
    cluster, split_params, levels = splitter.cluster, splitter.params, splitter.deferred
    parent_leaves = [
        (node_id, level.depth, start)
        for level in levels
        for node_id, start in zip(level.node_ids, level.starts, strict=True)
    ]
    if not parent_leaves:
        return
    gain_scale = splitter.make_root().variance[0] if split_params.is_regression else 1
    growth_params = replace(builder.params, min_gain=builder.params.min_gain * gain_scale)
    row_offsets = compute_offsets(np.concatenate([level.row_counts for level in levels]))
    rows_per_batch = min(
        compute_row_limit(splitter.schema, _MAX_BATCH_CELLS, 1, splitter.row_count),
        row_offsets[-1] // (2 * cluster.thread_count or 1) + 1,
    )
    batch_starts = np.flatnonzero(np.diff(row_offsets[:-1] // rows_per_batch)) + 1
    subtree_futures = []
    for batch in np.split(np.array(parent_leaves), batch_starts):
        shard_subsets = cluster.map(
            partial(_take_rows, batch[:, 0]), splitter.shards, splitter.assignments
        )
        function = partial(_grow_subtrees, split_params, growth_params, batch[:, 1])
        subtree_futures.append(cluster.submit(function, splitter.shared_mapper, shard_subsets))
    del shard_subsets
    cluster.wait_for_futures("Growing subtrees", subtree_futures.copy())
    subtrees = (
        node_table for batch in cluster.get_results(subtree_futures) for node_table in batch
    )
    for parent_leaf, node_table in zip(parent_leaves, subtrees, strict=True):
        node_table.add_to_tree(builder, parent_leaf)


def _take_rows(node_ids: IntArray, shard: Shard, assignments: IntArray) -> tuple[Shard, IntArray]:
    """Return the rows of `shard` in `node_ids`, grouped by node, and each node's offset."""
    row_indices, offsets = find_node_rows(node_ids, assignments)
    return shard.select_rows(row_indices), offsets


def _grow_subtrees(
    split_params: SplitParams,
    growth_params: GrowthParams,
    depths: IntArray,
    mapper: BinMapper,
    shard_subsets: list[tuple[Shard, IntArray]],
) -> list[NodeTable]:
    """Grow one subtree per entry of `depths`, from each shard's result of `_take_rows`."""
    subtrees = []
    for node, depth in enumerate(depths.tolist()):
        shard = concatenate_shards(
            [
                subset.select_rows(slice(*offsets[node : node + 2]))
                for subset, offsets in shard_subsets
            ]
        )
        binned = BinnedDataset.from_codes(mapper, shard.codes.T.copy(), shard.wide_codes.T.copy())
        targets, weights = shard.get_labels(slice(None), split_params)
        config = HistogramConfig(binned, targets, split_params, growth_params)
        builder = config.make_builder(lambda: None)
        builder.grow_tree(
            np.arange(len(targets), dtype=np.int32), weights, config.max_depth - depth
        )
        subtrees.append(builder.take_nodes())
    return subtrees
