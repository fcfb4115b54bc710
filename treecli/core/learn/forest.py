"""Breiman's random forest, with its out-of-bag score and permutation importance."""

import math
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from treecli.core import limits
from treecli.core.arrays import FloatArray, IntArray
from treecli.core.dataset import Dataset
from treecli.core.evaluate.cross_validation import score_rows
from treecli.core.grow.histogram.bagging import BaggingOptions, BaggingResult, grow_forest
from treecli.core.grow.histogram.binning import BinnedDataset
from treecli.core.grow.histogram.category_pooling import CategoryPooling
from treecli.core.grow.params import GrowthParams
from treecli.core.learn.job import FitJob, get_option_names
from treecli.core.learn.options import FitRequest
from treecli.core.model.model import Model
from treecli.core.objective import SquaredError
from treecli.core.tree.rates import get_calibration_factor, get_min_rate_weight
from treecli.core.tree.traversal import map_row_chunks
from treecli.core.workers import WorkerPool
from treecli.errors import OptionError

# Memory per node while a forest is grown, saved and used.
BYTES_PER_NODE = 77
_SORT_KEY_COUNT = 3


@dataclass(frozen=True)
class ForestOptions:
    trees: int
    # A feature count, a fraction of the features, or "sqrt".
    max_features: int | float | str
    max_depth: int | None
    max_leaves: int | None
    min_split: float
    min_leaf: float | None


OPTIONS = (*get_option_names(ForestOptions), "monotone")


def check_request(request: FitRequest) -> None:
    if request.steps:
        raise OptionError(
            "--steps is not for --algo forest, which has too many steps to show. Use show --tree N "
            "to see a tree."
        )


def fit_model(dataset: Dataset, job: FitJob) -> Model:
    options = job.get_options(ForestOptions, dataset)
    max_features = _resolve_max_features(options.max_features, dataset)
    options = replace(options, max_features=max_features)
    if dataset.schema.is_poisson and options.min_leaf is None:
        options = replace(options, min_leaf=get_min_rate_weight(dataset))
    _check_memory(dataset, options)
    job.workers.begin_stage("Growing", options.trees)
    pooling = CategoryPooling.from_dataset(dataset)
    pooled = pooling.pool_categories(dataset)
    binned = BinnedDataset.from_ranks(pooled, job.workers)
    growth_params = GrowthParams(
        max_depth=options.max_depth,
        max_leaves=options.max_leaves,
        min_split=options.min_split,
        min_leaf=options.min_leaf,
    )
    bagging_options = BaggingOptions(
        options.trees,
        max_features,
        growth_params,
        tracks_out_of_bag=job.needs_report,
        pool_codes=pooling.get_pool_codes(len(dataset.features)),
    )
    # Class weights have no effect within a pure leaf, so they are applied to the mean vote instead.
    unweighted = replace(pooled, class_weights=None, groups=_assign_sampling_units(dataset))
    forest = grow_forest(unweighted, binned, bagging_options, [job.seed], job.workers)
    parts = tuple(map(pooling.restore_codes, forest.ensemble.parts))
    forest = forest._replace(
        ensemble=replace(forest.ensemble, parts=parts, features=dataset.features)
    )
    if dataset.schema.is_poisson:
        forest = _calibrate_rates(dataset, forest, job.workers)
    if dataset.class_weights is not None:
        ensemble = replace(forest.ensemble, vote_transform="class-weights")
        outputs = ensemble.transform_votes(forest.out_of_bag_outputs, dataset.class_weights)
        forest = forest._replace(
            ensemble=ensemble,
            out_of_bag_outputs=outputs,
            uncertain_indices=np.arange(dataset.row_count),
        )
    report = job.make_report(dataset, asdict(options), grown_leaves=forest.ensemble.leaf_count)
    if job.needs_report:
        report = replace(
            report,
            permutation_importance=_compute_permutation_importance(
                dataset, forest.permutation_losses
            ),
        )
        if not dataset.is_regression:
            report = replace(
                report, train_errors=_count_training_errors(dataset, forest, job.workers)
            )
    # With --time, the score comes from time series folds, as for any other learner.
    if job.fold_count and dataset.times is None and len(forest.out_of_bag_indices):
        report = replace(
            report,
            held_out=score_rows(dataset, forest.out_of_bag_indices, forest.out_of_bag_outputs, 0),
        )
    return Model.from_trees(dataset, forest.ensemble, report)


def _calibrate_rates(dataset: Dataset, forest: BaggingResult, workers: WorkerPool) -> BaggingResult:
    predict_rows = partial(forest.ensemble.predict_outputs, dataset.values)
    rates = np.concatenate(map_row_chunks(predict_rows, np.arange(dataset.row_count), workers))
    factor = get_calibration_factor(
        *(dataset.weights @ each for each in (dataset.targets, rates[:, 0]))
    )
    return forest._replace(
        ensemble=forest.ensemble.scale_means(factor),
        out_of_bag_outputs=forest.out_of_bag_outputs * factor,
    )


def _assign_sampling_units(dataset: Dataset) -> IntArray:
    """Return each row's bootstrap sampling unit: its group, or else the row and its duplicates.

    The latter are numbered in sorted order, so that duplicating a row draws the same samples as
    increasing its weight.
    """
    if dataset.groups is not None and not dataset.groups_are_duplicates:
        return dataset.groups
    units = np.arange(dataset.row_count) if dataset.groups is None else dataset.groups
    _, first_indices, unit_indices = np.unique(units, return_index=True, return_inverse=True)
    sort_keys = dataset.targets[first_indices], *dataset.values[:_SORT_KEY_COUNT, first_indices]
    return np.asarray(np.argsort(np.lexsort(sort_keys))[unit_indices])


def _resolve_max_features(max_features: int | float | str, dataset: Dataset) -> int:
    feature_count = len(dataset.features)
    if isinstance(max_features, str):
        return max(math.isqrt(feature_count), 1)
    if isinstance(max_features, float):
        return max(int(max_features * feature_count), 1)
    if max_features > feature_count:
        raise OptionError(
            f"--max-features is {max_features:,}, but there are only {feature_count:,} features."
        )
    return max_features


def _count_training_errors(dataset: Dataset, forest: BaggingResult, workers: WorkerPool) -> float:
    row_indices = forest.uncertain_indices
    outputs = map_row_chunks(
        lambda chunk: forest.ensemble.predict_outputs(dataset.values, chunk), row_indices, workers
    )
    votes = forest.ensemble.transform_votes(np.concatenate(outputs), dataset.class_weights)
    is_misclassified = dataset.objective.decode_outputs(votes) != dataset.targets[row_indices]
    return float(dataset.weights[row_indices][is_misclassified].sum())


def _compute_permutation_importance(
    dataset: Dataset, loss_increases: FloatArray
) -> dict[str, float]:
    """Return each feature's importance as the decrease in a tree's accuracy or R²."""
    if dataset.is_regression:
        loss_increases = loss_increases / (
            SquaredError().summarize_rows(dataset.targets, dataset.weights)[2] or 1
        )
    return {
        feature.name: increase
        for feature, increase in zip(dataset.features, loss_increases.tolist(), strict=True)
    }


def _check_memory(dataset: Dataset, options: ForestOptions) -> None:
    # A bootstrap sample has 63% of the distinct rows. In regression each may get its own leaf, and
    # with k classes about 1 - 1 / k of them do.
    leaf_count = (
        0.63
        * dataset.row_count
        * (1 if dataset.is_regression else 1 - 1 / max(dataset.output_size, 2))
    )
    leaf_count = min(
        leaf_count,
        dataset.weights.sum() / max(options.min_leaf or 0, options.min_split / 2, 1e-30),
        options.max_leaves or math.inf,
        2 ** min(60, options.max_depth if options.max_depth is not None else 60),
    )
    limits.check_memory(
        options.trees * (2 * max(leaf_count, 1) * BYTES_PER_NODE + 100),
        f"A forest of {options.trees:,} trees on {dataset.row_count:,} rows",
        "Raise --min-leaf, or lower --trees.",
    )
