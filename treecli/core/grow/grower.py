"""Grow a tree greedily, level by level, with any `Splitter` (Hunt's algorithm)."""

from dataclasses import dataclass

import numpy as np

from treecli.core import limits
from treecli.core.arrays import FloatArray, IntArray
from treecli.core.constants import GAIN_TIE_TOLERANCE, ROUNDING_TOLERANCE, SIZE_LIMIT_TOLERANCE
from treecli.core.grow import c45_rules
from treecli.core.grow.builder import TreeBuilder
from treecli.core.grow.params import GrowthParams
from treecli.core.grow.splitter import Frontier, NodeBatch, SplitCandidates, Splitter
from treecli.core.kernels import feature_selection
from treecli.core.model.growth_trace import GrowthTrace, NodeTrace, StopReason
from treecli.core.tree.tree import Tree
from treecli.core.workers import WorkerPool


@dataclass(frozen=True)
class _PendingFrontier[Level: NodeBatch]:
    frontier: Frontier[Level]
    depth: int
    child_count: IntArray
    # The minimum gain on the path from the root to each node, inclusive.
    min_path_gain: FloatArray


class Grower[Level: NodeBatch]:
    """Grows one tree. The progress that it reports sums to `splitter.row_count`."""

    def __init__(
        self,
        splitter: Splitter[Level],
        params: GrowthParams,
        workers: WorkerPool,
        records_trace: bool = False,
    ) -> None:
        self.splitter, self.params, self.workers = splitter, params, workers
        self.split_params = split_params = splitter.params
        self.builder = TreeBuilder(splitter.schema.features, params, split_params.objective)
        self.node_traces: list[NodeTrace] | None = [] if records_trace else None
        self.pending_frontiers: list[_PendingFrontier[Level]] = []
        self.reported_fraction = 0.0
        self.min_impurity_decrease = params.min_gain
        depth_limits = params.max_depth, params.max_leaves and params.max_leaves - 1
        self.max_depth = min((depth for depth in depth_limits if depth is not None), default=np.inf)
        self.top_path_gains = np.empty(0)
        self.is_averaged = np.ones(len(split_params.is_nominal), bool)
        if params.c45_rules:
            self.is_averaged = c45_rules.select_averaged_features(
                split_params.category_counts, splitter.row_count
            )

    def grow_tree(self) -> tuple[Tree, GrowthTrace | None]:
        self.grow_levels()
        tree, trace = self.builder.build_tree(), None
        if self.node_traces is not None:
            node_traces = [
                self.node_traces[node] for node in self.builder.get_breadth_first_order()
            ]
            trace = GrowthTrace(self.splitter.schema, tree, node_traces)
        return trim_grown_tree(tree, self.params), trace

    def grow_levels(self) -> None:
        """Add every node to `builder`."""
        self._split_root()
        while self.pending_frontiers:
            self._expand_frontier(self.pending_frontiers.pop())
        self.workers.report_progress(self.splitter.row_count * (1 - self.reported_fraction))

    def _split_root(self) -> None:
        root = self.splitter.make_root()
        if self.split_params.is_regression:
            self.min_impurity_decrease *= root.variance[0]
        self._split_level(root, 0, np.full(1, np.inf))

    def _expand_frontier(self, pending: _PendingFrontier[Level]) -> None:
        if batches := pending.frontier.make_batches():
            self.pending_frontiers += [
                _PendingFrontier(
                    batch,
                    pending.depth,
                    pending.child_count[node_slice],
                    pending.min_path_gain[node_slice],
                )
                for node_slice, batch in reversed(batches)
            ]
            return
        depth = pending.depth + 1
        level = pending.frontier.make_children(
            lambda level: self._find_stop_reasons(level, depth) == StopReason.NONE
        )
        self._split_level(level, depth, np.repeat(pending.min_path_gain, pending.child_count))

    def _find_stop_reasons(self, level: Level, depth: int) -> IntArray:
        """Return each node's `StopReason`, from the checks that need no split search."""
        split_params, row_counts = self.split_params, level.weight
        if split_params.class_weights is not None:
            row_counts = (level.value / split_params.class_weights).sum(axis=1)
        min_split_rows = max(self.params.min_split, 2 * split_params.min_leaf)
        stop_reasons = np.where(
            row_counts < min_split_rows * (1 - SIZE_LIMIT_TOLERANCE),
            StopReason.MIN_ROWS,
            StopReason.NONE,
        )
        if depth >= self.max_depth:
            stop_reasons[:] = StopReason.MAX_DEPTH
        is_impure = (
            level.variance > 0
            if split_params.objective.uses_moments
            else np.count_nonzero(level.value, 1) > 1
        )
        stop_reasons[~is_impure] = StopReason.PURE
        return stop_reasons

    def _split_level(self, level: Level, depth: int, min_path_gain: FloatArray) -> None:
        node_indices = self.builder.add_nodes(level, depth, level.first_row)
        stop_reasons = self._find_stop_reasons(level, depth)
        limits.check_tree_size(
            self.builder.node_count, self.split_params.output_size, self.splitter.row_count
        )
        if self.node_traces is not None:
            self.node_traces += [NodeTrace(StopReason(reason)) for reason in stop_reasons]
        growing_indices = np.flatnonzero(stop_reasons == StopReason.NONE)
        self._report_progress(level.weight[growing_indices].sum(), depth)
        if not len(growing_indices):
            return
        level, node_indices = level.select_nodes(growing_indices), node_indices[growing_indices]
        candidates = self.splitter.find_candidates(level)
        feature, gain, stop_reasons = self._choose_features(level, candidates)
        min_path_gain = np.minimum(min_path_gain[growing_indices], gain)
        self._apply_leaf_limit(stop_reasons, min_path_gain)
        self._record_traces(level, node_indices, candidates, stop_reasons)
        split_indices = np.flatnonzero(stop_reasons == StopReason.NONE)
        if not len(split_indices):
            return
        splits, frontier = self.splitter.split_nodes(
            level.select_nodes(split_indices),
            feature[split_indices],
            candidates.select_nodes(split_indices),
        )
        self.builder.add_splits(node_indices[split_indices], splits)
        self.pending_frontiers.append(
            _PendingFrontier(frontier, depth, splits.child_count, min_path_gain[split_indices])
        )

    def _choose_features(
        self, level: Level, candidates: SplitCandidates
    ) -> tuple[IntArray, FloatArray, IntArray]:
        """Return each node's best feature, its gain, and a `StopReason` (NONE to split it)."""
        if not candidates.gain.size:
            return (
                np.zeros(level.node_count, int),
                level.weight,
                np.full(level.node_count, StopReason.NO_SPLIT),
            )
        feature = np.empty(level.node_count, np.int32)
        tolerance = (
            ROUNDING_TOLERANCE
            * level.weight
            * (level.variance if self.split_params.is_regression else 1)
        )
        feature_selection.choose_by_gain(candidates.gain, tolerance, feature)
        if self.params.criterion == "gain-ratio":
            feature_by_ratio = c45_rules.choose_by_ratio(candidates, level.weight, self.is_averaged)
            feature = np.where(
                (feature_by_ratio >= 0) | self.params.c45_rules, feature_by_ratio, feature
            )
        gain = candidates.gain[np.arange(level.node_count), feature]
        has_min_gain = gain >= self.min_impurity_decrease * level.weight * (1 - GAIN_TIE_TOLERANCE)
        stop_reasons = np.where(
            feature < 0,
            StopReason.NO_SPLIT,
            np.where(has_min_gain, StopReason.NONE, StopReason.MIN_GAIN),
        )
        return feature, gain, stop_reasons

    def _apply_leaf_limit(self, stop_reasons: IntArray, min_path_gain: FloatArray) -> None:
        """Mark in `stop_reasons` the splits that best-first growth cannot reach in `max_leaves`.

        Best-first growth makes splits in descending order of `min_path_gain`. Only the paths with
        the highest values so far need to be expanded, and whole levels can still be searched at
        once.
        """
        # C4.5 collapses a split based on its whole subtree's errors, so that must be fully grown.
        if not self.params.max_leaves or self.params.c45_rules:
            return
        # A multiway split that exceeds `max_leaves` is skipped for one of lower gain, so keep more.
        max_path_count = (self.params.max_leaves - 1) * (
            4 if self.params.split == "multiway" else 1
        )
        path_gains = np.append(self.top_path_gains, min_path_gain[stop_reasons == StopReason.NONE])
        self.top_path_gains = np.sort(path_gains)[-max_path_count:]
        if len(path_gains) > max_path_count:
            is_unreachable = min_path_gain < self.top_path_gains[0] * (1 - GAIN_TIE_TOLERANCE)
            stop_reasons[is_unreachable & (stop_reasons == StopReason.NONE)] = StopReason.MAX_LEAVES

    def _record_traces(
        self,
        level: Level,
        node_indices: IntArray,
        candidates: SplitCandidates,
        stop_reasons: IntArray,
    ) -> None:
        if self.node_traces is None:
            return
        impurity_decreases = candidates.gain / level.weight[:, None]
        gain_ratios = candidates.compute_gain_ratio(level.weight)
        average_gains = c45_rules.compute_average_gain(candidates, self.is_averaged) / level.weight
        for i, node in enumerate(node_indices):
            self.node_traces[node] = NodeTrace(
                StopReason(stop_reasons[i]), impurity_decreases[i], gain_ratios[i], average_gains[i]
            )

    def _report_progress(self, growing_weight: float, depth: int) -> None:
        """Report estimated progress: from `depth` at first, then also from the weight in leaves."""
        row_count = self.splitter.row_count
        fraction_done = depth / max(min(self.max_depth, depth + np.log2(row_count)), 1)
        if depth > 8 and not self.pending_frontiers:
            fraction_done = max(fraction_done, 1 - growing_weight / max(row_count, growing_weight))
        increment = max(min(fraction_done, 1) - self.reported_fraction, 0)
        self.reported_fraction += increment
        self.workers.report_progress(increment * row_count)


def trim_grown_tree(tree: Tree, params: GrowthParams) -> Tree:
    """Collapse subtrees that do not reduce impurity (errors, for C4.5), then apply `max_leaves`."""
    if params.c45_rules:
        tree = tree.collapse_nodes(c45_rules.find_collapsible_nodes(tree))
    else:
        tolerance = (
            ROUNDING_TOLERANCE * tree.weight * (1 if tree.variance is None else tree.variance)
        )
        tree = tree.collapse_nodes(tree.sum_subtrees(tree.gain) <= tolerance)
    if not params.max_leaves:
        return tree
    priority = np.where(tree.is_forced, np.inf, tree.gain)
    return tree.collapse_nodes(tree.find_best_first_leaves(priority, params.max_leaves))
