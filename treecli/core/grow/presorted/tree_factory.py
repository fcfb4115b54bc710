"""Grow trees on a dataset or on subsets of its rows, sorting the features only once."""

from dataclasses import replace

import numpy as np

from treecli.core.arrays import BoolArray
from treecli.core.constants import UNBOUNDED
from treecli.core.dataset import Dataset
from treecli.core.grow import c45_rules
from treecli.core.grow.grower import Grower
from treecli.core.grow.params import GrowthParams, SplitParams
from treecli.core.grow.presorted.level import SortedLevel
from treecli.core.grow.presorted.partition import DataPartition
from treecli.core.grow.presorted.splitting import PresortedSplitter
from treecli.core.model.growth_trace import GrowthTrace
from treecli.core.tree.tree import Tree
from treecli.core.workers import WorkerPool


class PresortedTreeFactory:
    def __init__(self, dataset: Dataset, params: GrowthParams, workers: WorkerPool) -> None:
        self.dataset, self.params, self.workers = dataset, params, workers
        self.split_params = SplitParams.from_dataset(dataset, params)
        self._root: SortedLevel | None = SortedLevel.from_dataset(
            dataset, self.split_params, workers
        )

    def grow_on_subset(
        self, is_training: BoolArray, depth: int = 0, _bounds: tuple[float, float] = UNBOUNDED
    ) -> Tree:
        """Grow a tree on the rows where `is_training` is true, from `depth` down. Thread-safe."""
        params = self.params
        if params.max_depth is not None:
            params = replace(params, max_depth=params.max_depth - depth)
        if depth and params.min_gain and (dataset := self.dataset).is_regression:
            # The grower scales `min_gain` by its root's impurity, which is here a forced leaf's.
            root_impurity, impurity = (
                dataset.objective.summarize_rows(dataset.targets[rows], dataset.weights[rows])[2]
                for rows in (slice(None), is_training)
            )
            params = replace(params, min_gain=params.min_gain * root_impurity / (impurity or 1))
        splitter = self._make_splitter(
            self._select_rows(is_training), int(is_training.sum()), self.split_params
        )
        tree, _ = Grower(splitter, params, self.workers).grow_tree()
        return self._finalize_thresholds(tree, is_training)

    def grow_on_all_rows(self, records_trace: bool = False) -> tuple[Tree, GrowthTrace | None]:
        """Grow a tree on all rows. This consumes the sorted orders, so it must be called last."""
        split_params = (
            SplitParams.from_dataset(self.dataset, self.params, True)
            if records_trace
            else self.split_params
        )
        splitter = self._make_splitter(self._root, self.dataset.row_count, split_params)
        self._root = None
        tree, trace = Grower(splitter, self.params, self.workers, records_trace).grow_tree()
        if trace:
            trace = replace(trace, tree=self._finalize_thresholds(trace.tree, slice(None)))
        return self._finalize_thresholds(tree, slice(None)), trace

    def _select_rows(self, is_selected: BoolArray) -> SortedLevel:
        assert self._root is not None
        partition = DataPartition.from_branches(
            self._root, np.full(1, 2), (~is_selected).astype(np.int32), self.workers
        )
        children = partition.make_children(self.split_params, None)
        partition.partition_orders(children, np.ones(2, bool))
        return children.select_nodes(slice(1))

    def _make_splitter(
        self, root: SortedLevel | None, row_count: int, split_params: SplitParams
    ) -> PresortedSplitter:
        finds_surrogates = self.params.missing == "surrogate"
        return PresortedSplitter(
            self.dataset, split_params, self.workers, root, row_count, finds_surrogates
        )

    def _finalize_thresholds(self, tree: Tree, training_rows: BoolArray | slice) -> Tree:
        if self.params.c45_rules:
            return c45_rules.snap_thresholds_to_values(tree, self.dataset, training_rows)
        return tree
