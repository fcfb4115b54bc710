"""Grow trees on bootstrap samples, and compute their out-of-bag statistics."""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.dataset import Dataset
from treecli.core.grow.histogram.binning import BinnedDataset
from treecli.core.grow.histogram.config import HistogramConfig
from treecli.core.grow.params import GrowthParams, SplitParams
from treecli.core.kernels.ensemble_predictor import EnsemblePredictor
from treecli.core.kernels.subtree_builder import SubtreeBuilder
from treecli.core.tree.ensemble import Ensemble, make_predictor
from treecli.core.tree.packed import PackedTrees
from treecli.core.tree.rates import RatePrior
from treecli.core.workers import WorkerPool

# Small trees are grown in batches, to amortize the Python overhead.
_ROWS_PER_BATCH = 50_000
_MAX_TREES_PER_BATCH = 25
# Weights are capped at this quantile for the sampling threshold, so that outliers do not shrink the
# bootstrap samples.
_WEIGHT_QUANTILE = 0.99


@dataclass(frozen=True)
class BaggingOptions:
    tree_count: int
    max_features: int
    growth_params: GrowthParams
    uses_random_cuts: bool = False
    # Whether to predict each tree's out-of-bag rows, for a score and permutation importances.
    tracks_out_of_bag: bool = False
    # Total over all trees. More rows would not change the importances at their printed precision.
    permutation_row_count: int = 25_000
    # From `CategoryPooling.get_pool_codes`, if unseen categories are to follow the pooled ones.
    pool_codes: IntArray | None = None


class _Batch(NamedTuple):
    trees: PackedTrees
    predictor: EnsemblePredictor | None
    # Per tree: its out-of-bag row indices, and the leaf that each reaches.
    out_of_bag: list[tuple[IntArray, IntArray]]
    # Per feature: the increase in weighted loss when it is permuted. `permuted_weight` is the total
    # weight of the rows used.
    loss_increases: FloatArray
    permuted_weight: float
    # The in-bag rows of impure leaves, repeated once per tree.
    impure_indices: IntArray


class BaggingResult(NamedTuple):
    ensemble: Ensemble
    # The rows that are out of bag for at least one tree, and the mean output of those trees.
    out_of_bag_indices: IntArray
    out_of_bag_outputs: FloatArray
    # Per feature: the mean increase in a tree's loss when the feature is permuted.
    permutation_losses: FloatArray
    # Rows that the forest might misclassify. For the others, the true class has a majority.
    uncertain_indices: IntArray


def grow_forest(
    dataset: Dataset,
    binned: BinnedDataset,
    options: BaggingOptions,
    seed: list[int],
    workers: WorkerPool,
) -> BaggingResult:
    """Grow a bagged ensemble, reporting each tree to `workers` as one unit of progress."""
    grower = _BatchGrower(dataset, binned, options, seed, workers)
    tracks_out_of_bag = options.tracks_out_of_bag
    tree_indices, batch_size = range(options.tree_count), grower.batch_size
    output_sums = np.zeros((dataset.row_count * tracks_out_of_bag, dataset.output_size))
    out_of_bag_counts = np.zeros(dataset.row_count * tracks_out_of_bag)
    tree_batches, loss_increases, permuted_weight = [], np.zeros(len(dataset.features)), 0.0
    impure_counts = np.zeros(dataset.row_count * tracks_out_of_bag)
    for batch in workers.imap(
        grower.grow_batch,
        [tree_indices[start : start + batch_size] for start in tree_indices[::batch_size]],
    ):
        tree_batches.append(batch.trees)
        for row_indices, leaf_indices in batch.out_of_bag:
            assert batch.predictor is not None
            batch.predictor.add_leaf_outputs(leaf_indices, row_indices, output_sums)
            out_of_bag_counts[row_indices] += 1
        loss_increases = loss_increases + batch.loss_increases
        permuted_weight = permuted_weight + batch.permuted_weight
        np.add.at(impure_counts, batch.impure_indices, 1)
        workers.report_progress(len(batch.trees))
    class_count, row_indices = len(dataset.target.categories), np.flatnonzero(out_of_bag_counts)
    ensemble = Ensemble(
        tuple(tree_batches), np.ones(options.tree_count), dataset.features, dataset.objective
    )
    uncertain_indices = row_indices[:0]
    if tracks_out_of_bag and class_count:
        # A tree gives an in-bag row's class its full vote, unless the row's leaf is impure.
        true_class_votes = options.tree_count - out_of_bag_counts - impure_counts
        true_class_votes += output_sums[np.arange(dataset.row_count), dataset.targets.astype(int)]
        uncertain_indices = np.flatnonzero(
            (true_class_votes < 0.501 * options.tree_count) | (grower.inclusion_probabilities < 1)
        )
    outputs = output_sums[row_indices] / out_of_bag_counts[row_indices, None]
    return BaggingResult(
        ensemble, row_indices, outputs, loss_increases / (permuted_weight or 1), uncertain_indices
    )


def _compute_inclusion_probabilities(weights: FloatArray) -> FloatArray:
    """Return min(1, weight / threshold), where the threshold is the weighted mean weight.

    A pure leaf's vote does not depend on its weight, so weights must act through sampling. With
    draws proportional to weight, a heavy row would almost never be out of bag.
    """
    capped_weights = np.minimum(weights, np.quantile(weights, _WEIGHT_QUANTILE, method="lower"))
    if capped_weights.min() == capped_weights.max():
        return np.ones(len(weights))
    return np.minimum(weights / np.average(capped_weights, weights=capped_weights), 1)


class _BatchGrower:
    def __init__(
        self,
        dataset: Dataset,
        binned: BinnedDataset,
        options: BaggingOptions,
        seed: list[int],
        workers: WorkerPool,
    ) -> None:
        self.dataset = dataset
        self.effective_weights = dataset.effective_weights
        self.seed = seed
        self.workers = workers
        self.tracks_out_of_bag, self.pool_codes = options.tracks_out_of_bag, options.pool_codes
        self.permutation_rows_per_tree = options.permutation_row_count // options.tree_count + 2
        self.batch_size = min(max(_ROWS_PER_BATCH // dataset.row_count, 1), _MAX_TREES_PER_BATCH)
        self.config = HistogramConfig(
            binned,
            dataset.targets,
            SplitParams.from_dataset(dataset, options.growth_params),
            options.growth_params,
            options.max_features,
            min_corrected_gain_fraction=0,
            uses_random_cuts=options.uses_random_cuts,
        )
        # The sampling unit is a row or, if rows are not independent, a group.
        self.unit_indices = (
            None if dataset.groups is None else np.unique(dataset.groups, return_inverse=True)[1]
        )
        self.unit_count = (
            dataset.row_count if self.unit_indices is None else int(self.unit_indices.max()) + 1
        )
        # A row and its duplicates are sampled as one row with their total weight.
        self.is_sampled_by_unit = (
            dataset.groups_are_duplicates or self.unit_count == dataset.row_count
        )
        weights = dataset.weights
        if self.unit_indices is not None and self.is_sampled_by_unit:
            weights = np.bincount(self.unit_indices, weights)
        self.inclusion_probabilities = self._expand_to_rows(
            _compute_inclusion_probabilities(weights)
        )
        self.rate_prior = RatePrior.from_dataset(dataset) if dataset.schema.is_poisson else None
        self.builders_by_thread: dict[int, SubtreeBuilder] = {}

    def _expand_to_rows(self, values: FloatArray) -> FloatArray:
        return (
            values[self.unit_indices]
            if self.unit_indices is not None and self.is_sampled_by_unit
            else values
        )

    def _sample_by_weight(self, weights: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Drop low-weight rows at random and rescale the rest, preserving the expected weights."""
        if self.inclusion_probabilities.min() == 1:
            return weights
        draw_count = self.unit_count if self.is_sampled_by_unit else self.dataset.row_count
        is_included = self._expand_to_rows(rng.random(draw_count)) < self.inclusion_probabilities
        sampled_weights = weights * is_included / self.inclusion_probabilities
        return sampled_weights if sampled_weights.any() else weights

    def grow_batch(self, tree_indices: range) -> _Batch:
        rng = np.random.default_rng([*self.seed, tree_indices.start])
        if (thread_id := threading.get_ident()) not in self.builders_by_thread:
            self.builders_by_thread[thread_id] = self.config.make_builder(
                self.workers.report_progress, self.batch_size
            )
        builder, in_bag_indices = self.builders_by_thread[thread_id], []
        out_of_bag_indices: list[IntArray] = []
        for seed in rng.integers(2**63, size=len(tree_indices)).tolist():
            draw_counts = np.bincount(
                rng.integers(self.unit_count, size=self.unit_count), None, self.unit_count
            )
            draw_counts = (
                draw_counts if self.unit_indices is None else draw_counts[self.unit_indices]
            )
            if self.tracks_out_of_bag:
                out_of_bag_indices.append(np.flatnonzero(draw_counts == 0).astype(np.int32))
            weights = self._sample_by_weight(draw_counts * self.effective_weights, rng)
            in_bag_indices.append(np.flatnonzero(weights > 0).astype(np.int32))
            builder.grow_tree(in_bag_indices[-1], weights, self.config.max_depth, seed=seed)
        nodes = builder.take_nodes()
        if self.rate_prior:
            nodes = nodes._replace(mean=self.rate_prior.floor_rates(nodes.mean, nodes.weight))
        if len(builder.bounds):
            nodes = nodes.clip_outputs(np.asarray(builder.bounds))
        trees = nodes.pack_trees(self.dataset.features, self.pool_codes)
        impure_indices = (
            nodes.find_impure_rows(in_bag_indices)
            if self.tracks_out_of_bag
            else np.empty(0, np.int32)
        )
        loss_increases, permuted_weight, out_of_bag = np.zeros(len(self.dataset.features)), 0.0, []
        predictor = make_predictor(trees, self.dataset.features) if self.tracks_out_of_bag else None
        for tree_index, row_indices in enumerate(out_of_bag_indices):
            assert predictor is not None
            out_of_bag.append((row_indices, np.empty_like(row_indices)))
            predictor.find_leaves(tree_index, self.dataset.values, *out_of_bag[-1])
            permuted_indices = rng.choice(
                row_indices, min(self.permutation_rows_per_tree, len(row_indices)), replace=False
            )
            predictor.add_permutation_losses(
                tree_index, self.dataset, permuted_indices, loss_increases
            )
            permuted_weight += self.dataset.weights[permuted_indices].sum()
        return _Batch(trees, predictor, out_of_bag, loss_increases, permuted_weight, impure_indices)
