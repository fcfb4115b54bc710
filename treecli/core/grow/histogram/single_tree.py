"""Grow one exact tree from histograms, with its subtrees on several threads."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treecli.core import limits
from treecli.core.arrays import BoolArray, FloatArray, IntArray
from treecli.core.constants import DEFERRED, UNBOUNDED
from treecli.core.dataset import Dataset
from treecli.core.grow.builder import TreeBuilder
from treecli.core.grow.grower import trim_grown_tree
from treecli.core.grow.histogram.binning import BinnedDataset
from treecli.core.grow.histogram.config import HistogramConfig
from treecli.core.grow.histogram.node_table import NodeTable
from treecli.core.grow.params import GrowthParams, SplitParams
from treecli.core.kernels.subtree_builder import SubtreeBuilder
from treecli.core.tree.tree import Tree
from treecli.core.workers import WorkerPool

_MIN_CELLS_FOR_TASKS = 200_000
# A task with over _MAX_TASK_FRACTION of all rows defers subtrees to other tasks: those with at
# least _MIN_TASK_FRACTION of all rows and at most _MAX_DEFERRED_FRACTION of the task's rows.
_MIN_TASK_FRACTION, _MAX_TASK_FRACTION, _MAX_DEFERRED_FRACTION = 1 / 200, 0.3, 0.7
# With more classes, few nodes have enough rows for a histogram, and presorting is faster.
_MAX_CLASSES = 100


class _Task(NamedTuple):
    row_count: int
    # The ID, depth and first row position of the subtree's root.
    node: int
    depth: int
    start: int
    bounds: tuple[float, float]


def can_use_histograms(params: GrowthParams, class_count: int) -> bool:
    is_binary = params.split in ("subset", "value") and params.missing == "learned"
    uses_plain_gain = params.criterion != "gain-ratio" and not params.c45_rules
    return is_binary and uses_plain_gain and class_count <= _MAX_CLASSES


class HistogramTreeFactory:
    """Bins the features once, for the trees of all folds."""

    def __init__(self, dataset: Dataset, params: GrowthParams, workers: WorkerPool) -> None:
        self.dataset = dataset
        self.params = params
        self.workers = workers
        self.weights = dataset.effective_weights
        self.config = HistogramConfig(
            BinnedDataset.from_dataset(dataset, workers),
            dataset.targets,
            SplitParams.from_dataset(dataset, params),
            params,
            is_unweighted=bool((self.weights == 1).all()),
        )

    def grow_on_subset(
        self, is_training: BoolArray, depth: int = 0, bounds: tuple[float, float] = UNBOUNDED
    ) -> Tree:
        """Grow a tree on the rows that the mask selects. Thread-safe.

        `depth` and `bounds` are those of the node that it will replace, if it is a subtree.
        """
        return self._grow_tree(np.flatnonzero(is_training).astype(np.int32), depth, bounds)

    def grow_on_all_rows(self, records_trace: bool = False) -> tuple[Tree, None]:
        return self._grow_tree(
            np.arange(self.dataset.row_count, dtype=np.int32), 0, UNBOUNDED
        ), None

    def _grow_tree(
        self, row_indices: IntArray, root_depth: int, bounds: tuple[float, float]
    ) -> Tree:
        dataset, impurity = self.dataset, 1.0
        if dataset.is_regression and self.params.min_gain:
            # Below a forced split, `min_gain` is still relative to the root.
            rows = slice(None) if root_depth else row_indices
            statistics = dataset.objective.summarize_rows(dataset.targets[rows], self.weights[rows])
            impurity = statistics[2]
        growth_params = replace(self.params, min_gain=self.params.min_gain * impurity)
        config = replace(self.config, growth_params=growth_params)

        uses_subtree_tasks = (
            not growth_params.max_leaves and dataset.values.size > _MIN_CELLS_FOR_TASKS
        )
        # (builder, row capacity) pairs. Allocating a builder takes as long as growing one level.
        idle_builders: list[tuple[SubtreeBuilder, int]] = []

        def grow_subtree(task: _Task) -> tuple[NodeTable, FloatArray]:
            try:
                builder, capacity = idle_builders.pop()
            except IndexError:
                capacity = 0
            if capacity < task.row_count:
                capacity = task.row_count
                builder = config.make_builder(self.workers.report_progress, max_rows=capacity)
            is_deferring = uses_subtree_tasks and task.row_count > _MAX_TASK_FRACTION * len(
                row_indices
            )
            max_rows = int(task.row_count * _MAX_DEFERRED_FRACTION) * is_deferring
            builder.defer_nodes(int(len(row_indices) * _MIN_TASK_FRACTION), max_rows)
            task_row_indices = row_indices[task.start : task.start + task.row_count]
            builder.set_root_bounds(*task.bounds)
            max_depth = config.max_depth - root_depth - task.depth
            builder.grow_tree(task_row_indices, self.weights, max_depth)
            nodes = NodeTable._make(map(np.copy, builder.take_nodes()))
            node_bounds = np.array(builder.bounds[: len(nodes.depth)])
            idle_builders.append((builder, capacity))
            is_leaf = (nodes.left_child == 0) & (nodes.feature != DEFERRED)
            self.workers.report_progress(int((nodes.stop - nodes.start)[is_leaf].sum()))
            return nodes, node_bounds

        tree_builder = TreeBuilder(dataset.features, self.params, dataset.objective)
        tasks = [_Task(len(row_indices), 0, 0, 0, bounds)]
        while tasks:
            # Largest tasks first, to balance the load across threads.
            current_tasks, tasks = sorted(tasks, reverse=True), []
            for task, (nodes, node_bounds) in zip(
                current_tasks, self.workers.map(grow_subtree, current_tasks), strict=True
            ):
                limits.check_tree_size(
                    tree_builder.node_count + len(nodes.depth) - 1,
                    dataset.output_size,
                    len(row_indices),
                )
                node_ids = nodes.add_to_tree(
                    tree_builder, task[1:4] if tree_builder.node_count else None
                )
                for node in np.flatnonzero(nodes.feature == DEFERRED).tolist():
                    start, stop, depth = (
                        int(column[node]) for column in (nodes.start, nodes.stop, nodes.depth)
                    )
                    position = node_ids[node], task.depth + depth, task.start + start
                    bounds = tuple(node_bounds[node]) if len(node_bounds) else UNBOUNDED
                    tasks.append(_Task(stop - start, *position, bounds))
        return trim_grown_tree(tree_builder.build_tree(), self.params)
