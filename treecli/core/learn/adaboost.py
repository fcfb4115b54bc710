"""Multiclass AdaBoost: SAMME, by Zhu, Zou, Rosset and Hastie (2009)."""

import math
from dataclasses import asdict, dataclass, replace

import numpy as np

from treecli.core.arrays import BoolArray, FloatArray
from treecli.core.dataset import Dataset
from treecli.core.grow.histogram.binning import BinnedDataset
from treecli.core.grow.histogram.config import HistogramConfig
from treecli.core.grow.params import GrowthParams, SplitParams
from treecli.core.learn.job import FitJob, get_option_names
from treecli.core.model.model import Model
from treecli.core.model.report import BoostingRound
from treecli.core.tree.ensemble import Ensemble, make_predictor
from treecli.core.tree.packed import PackedTrees

# Sample weights have mean 1 and are clipped below at this value, as in scikit-learn.
_MIN_WEIGHT = 1e-15
# An error rate within this tolerance of random guessing counts as no better than it.
_CHANCE_TOLERANCE = 1e-12
MAX_TRACED_ROWS = 30


@dataclass(frozen=True)
class AdaBoostOptions:
    trees: int
    learning_rate: float
    max_depth: int
    min_leaf: float | None


OPTIONS = get_option_names(AdaBoostOptions)


def fit_model(dataset: Dataset, job: FitJob) -> Model:
    options = job.get_options(AdaBoostOptions, dataset)
    workers = job.workers
    class_count = dataset.output_size
    workers.begin_stage("Boosting", options.trees)
    # By default any non-empty branch is allowed, since boosting weights are not row counts.
    min_leaf = (options.min_leaf or 0) / dataset.weights.mean() or _MIN_WEIGHT / 2
    growth_params = GrowthParams(max_depth=options.max_depth, min_leaf=float(min_leaf))
    split_params = SplitParams.from_dataset(replace(dataset, class_weights=None), growth_params)
    binned = BinnedDataset.from_dataset(dataset, workers)
    config = HistogramConfig(binned, dataset.targets, split_params, growth_params)
    builder = config.make_builder(workers.report_progress)
    weights = _normalize_weights(dataset.weights)
    trees: list[PackedTrees] = []
    rounds: list[BoostingRound] = []
    weight_history, stop_reason = [], ""
    while len(rounds) < options.trees and not stop_reason:
        if job.steps and dataset.row_count <= MAX_TRACED_ROWS:
            weight_history.append(weights / weights.sum())
        builder.grow_tree(np.arange(dataset.row_count, dtype=np.int32), weights, config.max_depth)
        tree = builder.take_nodes().pack_trees(dataset.features)
        is_misclassified = _find_misclassified(tree, dataset)
        error, tree_weight = float(weights[is_misclassified].sum() / weights.sum()), 1.0
        if not is_misclassified.any():
            stop_reason = (
                f"tree {len(rounds) + 1} makes no error, so there is nothing left to boost"
            )
            # The SAMME weight would be infinite. This one outvotes all the earlier trees.
            tree_weight = 1.0 + sum(previous.weight for previous in rounds)
        elif error >= 1 - 1 / class_count - _CHANCE_TOLERANCE:
            stop_reason = f"tree {len(rounds) + 1} does no better than chance"
            if rounds:
                break
        else:
            tree_weight = options.learning_rate * (
                math.log((1 - error) / error) + math.log(class_count - 1)
            )
            # Down-weighting correct rows, instead of up-weighting errors, cannot overflow.
            weights = _normalize_weights(
                weights * np.where(is_misclassified, 1, math.exp(-tree_weight))
            )
        trees.append(tree)
        rounds.append(BoostingRound(error, tree_weight))
        workers.report_progress(1)
    if weight_history and not stop_reason:
        weight_history.append(weights / weights.sum())
    tree_weights = np.array([boosting_round.weight for boosting_round in rounds])
    ensemble = Ensemble(
        tuple(trees), tree_weights, dataset.features, dataset.objective, winner_takes_all=True
    )
    if dataset.class_weights is not None:
        # Class weights apply to probabilities, and raw vote fractions are too close to uniform.
        ensemble = replace(ensemble, vote_transform="softmax")
    report = job.make_report(
        dataset,
        asdict(options),
        grown_leaves=ensemble.leaf_count,
        rounds=tuple(rounds),
        stopped=stop_reason,
        row_weights=tuple(weight_history),
    )
    return Model.from_trees(dataset, ensemble, report)


def _normalize_weights(weights: FloatArray) -> FloatArray:
    """Scale `weights` to mean 1, and clip them below at `_MIN_WEIGHT`."""
    return np.asarray(np.maximum(weights / weights.mean(), _MIN_WEIGHT))


def _find_misclassified(tree: PackedTrees, dataset: Dataset) -> BoolArray:
    votes = np.zeros((dataset.row_count, dataset.output_size))
    row_indices = np.arange(dataset.row_count, dtype=np.int32)
    make_predictor(tree, dataset.features, winner_takes_all=True).accumulate_votes(
        dataset.values, row_indices, np.ones(1), votes
    )
    return np.asarray(votes[row_indices, dataset.targets.astype(np.int32)] == 0)
