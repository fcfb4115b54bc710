"""The training set of a refined tree: real rows and synthetic samples, binned."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt

import numpy as np

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.dataset import Dataset
from treecli.core.grow.forced_tree import ForcedSplitTree
from treecli.core.grow.histogram.binned_tree import BinnedTree
from treecli.core.grow.histogram.binning import MAX_BINS, BinMapper, BinnedDataset
from treecli.core.grow.histogram.config import HistogramConfig
from treecli.core.grow.params import GrowthParams, SplitParams
from treecli.core.impurity import compute_proportions
from treecli.core.objective import SquaredError
from treecli.core.pairs import append_pair_values
from treecli.core.refine.synthetic_samples import (
    SyntheticSamples,
    count_decimal_places,
    generate_synthetic_samples,
)
from treecli.core.refine.teacher import Teacher, encode_targets
from treecli.core.schema import Column
from treecli.core.tree.loss import TreeLoss
from treecli.core.tree.rates import RatePrior
from treecli.core.workers import WorkerPool

DISTILLATION_BIN_COUNT = 64
# For a split on many categories, the minimum fraction of its gain that must exceed chance.
_MIN_GAIN_FRACTION_ABOVE_CHANCE = 0.5


def distill_teacher(
    dataset: Dataset, pairs: tuple[Column, ...], sample_count: int, seed: int, workers: WorkerPool
) -> tuple[Teacher, SyntheticSamples]:
    """Fit a teacher, and return it with `sample_count` synthetic samples that it has labelled."""
    binned = BinnedDataset.from_ranks(dataset, workers)
    inputs, binned_inputs = dataset, binned
    if pairs:
        input_values = append_pair_values(dataset.features + pairs, dataset.values)
        inputs = _append_features(dataset, pairs, input_values)
        binned_inputs = BinnedDataset.from_ranks(inputs, workers)
    teacher = Teacher.from_dataset(inputs, binned_inputs, seed, workers)
    values, weights = generate_synthetic_samples(dataset, binned, sample_count, seed, workers)
    return teacher, SyntheticSamples(values, teacher.predict_outputs(values), weights)


def _make_indicator_columns(forced: ForcedSplitTree) -> tuple[Column, ...]:
    """Return a column per forced split, with the monotone constraint of its feature."""
    return tuple(
        Column(
            "",
            "number",
            monotone=forced.features[split.feature].monotone * (split.threshold != np.inf),
        )
        for split in forced.splits
        if split
    )


def _append_features(dataset: Dataset, columns: tuple[Column, ...], values: FloatArray) -> Dataset:
    schema = replace(dataset.schema, features=dataset.features + columns)
    return replace(dataset, schema=schema, values=values[:, : dataset.row_count].copy())


def count_pair_decimal_places(pair: Column, dataset: Dataset) -> int | None:
    """Return the decimal places of a pair's operands, or None if many or if it is not a sum."""
    if pair.operator not in ("+", "-") or pair.is_day_count:
        return None
    operands = dataset.get_feature_values(replace(dataset.schema, features=pair.operands))
    return count_decimal_places(operands)


@dataclass(frozen=True)
class DistillationDataset:
    """Real rows, then synthetic samples. `weights` include `loss.class_scales`, and sum to 1."""

    dataset: Dataset
    loss: TreeLoss
    values: FloatArray
    # Shape (rows, outputs): class proportions or standardized targets. It has no rows if all the
    # labels are the classes in `dataset.targets`.
    labels: FloatArray
    weights: FloatArray
    binned: BinnedDataset
    max_depth: int
    # The weight of real rows that a leaf must have.
    min_leaf: float
    # The forced splits. `dataset` has an extra feature for each: the indicator of its right child.
    forced: ForcedSplitTree

    @staticmethod
    def from_dataset(
        dataset: Dataset,
        loss: TreeLoss,
        growth_params: GrowthParams,
        synthetic_samples: SyntheticSamples | None = None,
        pairs: tuple[Column, ...] = (),
    ) -> DistillationDataset:
        values, weights = dataset.values, dataset.weights
        if synthetic_samples:
            values = np.hstack([values, synthetic_samples.values])
            labels = np.vstack([encode_targets(dataset), synthetic_samples.labels])
            weights = np.append(weights, synthetic_samples.weights)
            if not dataset.is_regression:
                labels = labels * loss.class_scales
                labels, weights = compute_proportions(labels), weights * labels.sum(axis=1)
        elif dataset.is_regression:
            labels = encode_targets(dataset)
        else:
            labels = np.empty((0, dataset.output_size))
            weights = weights * loss.class_scales[dataset.targets.astype(np.int64)]
        if pairs:
            values = append_pair_values(dataset.features + pairs, values)
            for pair, pair_values in zip(pairs, values[-len(pairs) :], strict=True):
                # Without rounding, 5.1 − 3.5 and 4.9 − 3.3 would be different values.
                if decimal_places := count_pair_decimal_places(pair, dataset):
                    pair_values[:] = pair_values.round(decimal_places)
            dataset = _append_features(dataset, pairs, values)
        forced = ForcedSplitTree.from_dataset(dataset, growth_params)
        if indicator_columns := _make_indicator_columns(forced):
            values = np.vstack([values, forced.compute_indicators(values)])
            dataset = _append_features(dataset, indicator_columns, values)
        bin_count = DISTILLATION_BIN_COUNT if synthetic_samples else MAX_BINS
        mapper = BinMapper.from_samples(dataset.features, dataset.values, bin_count)
        return DistillationDataset(
            dataset,
            loss,
            values,
            labels,
            weights / weights.sum(),
            mapper.bin_values(values),
            len(weights) if growth_params.max_depth is None else growth_params.max_depth,
            growth_params.min_leaf or float(dataset.weights.min()),
            forced,
        )

    @property
    def first_forced_feature(self) -> int:
        return len(self.forced.features)

    @property
    def pairs(self) -> tuple[Column, ...]:
        return tuple(column for column in self.dataset.features if column.operands)

    @property
    def rate_prior(self) -> RatePrior:
        """For Poisson deviance, the prior in the units of `weights`."""
        total_weight = self.dataset.weights.sum()
        return RatePrior(*(each / total_weight for each in RatePrior.from_dataset(self.dataset)))

    def make_initial_tree(self) -> BinnedTree:
        """Return the forced splits, as tests of their indicators."""
        tree, branches = self.forced.tree, np.array([0, 1, 0], np.uint8)
        nodes = enumerate(np.flatnonzero(tree.child_count).tolist(), self.first_forced_feature)
        splits = [(node, feature, tree.first_child[node], branches) for feature, node in nodes]
        return BinnedTree.from_splits(tree.node_count, splits)

    def bin_values(self, values: FloatArray) -> BinnedDataset:
        """Bin other rows, which lack the pairs and the indicators."""
        values = append_pair_values(self.forced.features, values)
        if self.forced.tree.leaf_count > 1:
            values = np.vstack([values, self.forced.compute_indicators(values)])
        return self.binned.mapper.bin_values(values)

    @property
    def row_count(self) -> int:
        return len(self.weights)

    @property
    def has_synthetic_samples(self) -> bool:
        return self.row_count > self.dataset.row_count

    def get_labels(self, row_indices: IntArray) -> FloatArray:
        """Return the label vector of each row, or its class if the labels are one-hot."""
        return (self.labels if len(self.labels) else self.dataset.targets).take(row_indices, axis=0)

    def select_real_rows(self, row_indices: IntArray) -> IntArray:
        """Return the non-synthetic prefix of `row_indices`, which must be in ascending order."""
        return row_indices[: np.searchsorted(row_indices, self.dataset.row_count)]

    @cached_property
    def config(self) -> HistogramConfig:
        """The configuration of greedy growth.

        Two classes are fitted as regression on the first's proportion, which is equivalent and
        faster.
        """
        dataset, min_leaf, class_scales = self.dataset, self.min_leaf, self.loss.class_scales
        params = replace(SplitParams.from_dataset(dataset, GrowthParams()), class_weights=None)
        if dataset.is_regression or min_leaf <= dataset.weights.min():
            min_leaf *= class_scales.min()
        else:
            params = replace(params, class_weights=class_scales)
        if self.has_synthetic_samples and self.min_leaf > dataset.weights.min():
            # Growth counts synthetic samples too, and pruning removes a leaf with too few real
            # rows. A margin of one standard deviation lets most leaves stay.
            min_leaf += sqrt(min_leaf * dataset.weights.mean())
        params = replace(params, min_leaf=min_leaf / dataset.weights.sum())
        targets, soft_labels = np.resize(dataset.targets, self.row_count), None
        if dataset.output_size <= 2:
            params = params if dataset.is_regression else replace(params, objective=SquaredError())
            targets = self.labels[:, 0].copy() if len(self.labels) else 1 - targets
        elif self.has_synthetic_samples:
            # The splitter skips classes absent from a node, so keep every proportion positive.
            soft_labels = self.labels + 1e-12
        return HistogramConfig(
            self.binned,
            targets,
            params,
            GrowthParams(max_leaves=self.row_count),
            min_corrected_gain_fraction=_MIN_GAIN_FRACTION_ABOVE_CHANCE,
            soft_labels=soft_labels,
        )
