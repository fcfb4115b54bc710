"""Teacher model: a forest and kernel ridge regression, stacked by out-of-sample loss."""

from dataclasses import dataclass, replace

import numpy as np

from treecli.core.arrays import FloatArray
from treecli.core.dataset import Dataset
from treecli.core.grow.histogram.bagging import BaggingOptions, grow_forest
from treecli.core.grow.histogram.binning import BinnedDataset
from treecli.core.grow.params import GrowthParams
from treecli.core.pairs import append_pair_values
from treecli.core.refine.ridge import KernelRidge
from treecli.core.refine.stacking import Stacker
from treecli.core.tree.ensemble import Ensemble
from treecli.core.tree.rates import get_min_rate_weight
from treecli.core.workers import WorkerPool

# The teacher has two forests: a random forest and extremely randomized trees.
TREES_PER_FOREST = 30
# Growing regression trees to single-row leaves takes twice as long and gives no better labels.
_REGRESSION_MIN_LEAF = 3
# Pure leaves give most rows of a rare class no vote, and rank poorly. So a leaf is large enough to
# expect this many rows outside the majority class, whose rate counts as at least the minimum.
_MINORITY_ROWS_PER_LEAF, _MIN_MINORITY_RATE = 0.5, 0.05
# It is at most this fraction of those rows, so that it can still isolate a cluster of them.
_MAX_MINORITY_FRACTION = 0.1
# For regression, each node samples half of the features, capped at this count, but no fewer than
# the square root of the feature count.
_REGRESSION_MAX_FEATURES = 14
# Approximate permutation importances are sufficient to scale the ridge model's inputs.
_PERMUTATION_ROW_COUNT = 4_000


@dataclass(frozen=True)
class Teacher:
    """Fitted without class weights; the caller applies them to its probabilities."""

    forests: list[Ensemble]
    ridge: KernelRidge
    stacker: Stacker

    @staticmethod
    def from_dataset(
        dataset: Dataset, binned: BinnedDataset, seed: int, workers: WorkerPool
    ) -> Teacher:
        dataset, max_features = replace(dataset, class_weights=None), get_max_features(dataset)
        random_forest_options = BaggingOptions(
            TREES_PER_FOREST,
            max_features,
            GrowthParams(min_leaf=get_min_leaf(dataset)),
            tracks_out_of_bag=True,
            permutation_row_count=_PERMUTATION_ROW_COUNT,
        )
        # Random cuts are weaker than optimized ones, so these trees sample twice as many features.
        extra_trees_options = replace(
            random_forest_options,
            max_features=min(2 * max_features, len(dataset.features)),
            uses_random_cuts=True,
        )
        forests = [
            grow_forest(dataset, binned, options, [seed, i], workers)
            for i, options in enumerate((random_forest_options, extra_trees_options))
        ]
        labels = encode_targets(dataset)
        out_of_bag = np.tile(
            np.average(labels, axis=0, weights=dataset.weights), (2, dataset.row_count, 1)
        )
        for outputs, forest in zip(out_of_bag, forests, strict=True):
            outputs[forest.out_of_bag_indices] = forest.out_of_bag_outputs
        ridge = KernelRidge.from_dataset(
            dataset, labels, forests[0].permutation_losses + forests[1].permutation_losses, seed
        )
        stacker = Stacker.from_outputs(
            out_of_bag.mean(axis=0), ridge.out_of_fold_outputs, labels, dataset.weights
        )
        return Teacher([forest.ensemble for forest in forests], ridge, stacker)

    def predict_forest_outputs(self, values: FloatArray) -> FloatArray:
        values = append_pair_values(self.forests[0].features, values)
        return np.asarray(
            np.mean([forest.predict_outputs(values) for forest in self.forests], axis=0)
        )

    def predict_outputs(self, values: FloatArray) -> FloatArray:
        values = append_pair_values(self.forests[0].features, values)
        return self.stacker.combine_outputs(
            self.predict_forest_outputs(values), self.ridge.predict_outputs(values)
        )


def get_min_leaf(dataset: Dataset) -> float | None:
    """Return the minimum weight of a forest's leaf, or None to grow pure leaves."""
    if dataset.is_regression:
        rate_weight = get_min_rate_weight(dataset) if dataset.schema.is_poisson else None
        return max(float(_REGRESSION_MIN_LEAF * dataset.weights.mean()), rate_weight or 0)
    majority_rate = dataset.objective.summarize_rows(dataset.targets, dataset.weights).max()
    majority_rate /= dataset.weights.sum()
    minority_rate = 1 - majority_rate
    row_count = min(
        _MINORITY_ROWS_PER_LEAF / max(minority_rate, _MIN_MINORITY_RATE),
        _MAX_MINORITY_FRACTION * minority_rate * dataset.row_count,
    )
    return float(int(row_count) * dataset.weights.mean()) if row_count >= 2 else None


def get_max_features(dataset: Dataset) -> int:
    feature_count = len(dataset.features)
    return max(
        min(feature_count // 2, _REGRESSION_MAX_FEATURES) if dataset.is_regression else 0,
        round(feature_count**0.5),
    )


def encode_targets(dataset: Dataset) -> FloatArray:
    """Return the targets with shape (rows, outputs), one-hot encoded for classification."""
    if dataset.is_regression:
        return dataset.targets[:, None]
    return np.eye(dataset.output_size)[dataset.targets.astype(np.int64)]
