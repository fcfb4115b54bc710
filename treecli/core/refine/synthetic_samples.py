"""Generate synthetic samples near the real rows, for the teacher to label."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.dataset import Dataset
from treecli.core.grow.histogram.bagging import BaggingOptions, grow_forest
from treecli.core.grow.histogram.binning import BinnedDataset
from treecli.core.grow.params import GrowthParams
from treecli.core.refine.teacher import get_max_features
from treecli.core.tree.ensemble import make_predictor
from treecli.core.workers import WorkerPool

SYNTHETIC_SAMPLE_COUNT = 10_500
# The final tree is fitted only once, so it gets this many times as many samples as a fold's tree.
_FINAL_SAMPLE_MULTIPLIER = 4
# The total weight of the synthetic samples relative to the real rows; high because real labels are
# noisy.
SYNTHETIC_WEIGHT_RATIO = 12
# Wide datasets get fewer synthetic samples, to stay near `_TARGET_CELLS` cells.
_TARGET_CELLS, _MIN_SYNTHETIC_SAMPLES = 1_500_000, 6_000
# Above either limit, no teacher is used.
_MAX_CELLS, _MAX_ROWS = 6_000_000, 10_000
# Two rows are neighbors if they share a leaf in one of `_NEIGHBOR_TREE_COUNT` trees, whose leaves
# have at least `NEIGHBOR_MIN_LEAF` rows.
_NEIGHBOR_TREE_COUNT, NEIGHBOR_MIN_LEAF = 10, 8
# A numeric value is interpolated toward its neighbor's by `_MEAN_STEP`, plus uniform jitter per row
# and per cell. These ranges allow extrapolation and preserve the real rows' variance, which pure
# interpolation would shrink.
_MEAN_STEP, _ROW_JITTER, _CELL_JITTER = 0.25, 0.55, 0.5
# The probability that a categorical value, or missingness, is copied from the neighbor.
_SWAP_PROBABILITY = 0.3
_MAX_DECIMAL_PLACES = 4


class SyntheticSamples(NamedTuple):
    values: FloatArray
    labels: FloatArray
    weights: FloatArray


def estimate_row_cost(dataset: Dataset) -> int:
    """Return the approximate search cost per row, in cells of a two-class dataset."""
    return len(dataset.features) * max((dataset.output_size + 2) // 3, 1)


def get_synthetic_sample_count(dataset: Dataset) -> int:
    """Return the sample count per fold, or 0 if a teacher would add little or be too slow."""
    sample_count = min(
        SYNTHETIC_SAMPLE_COUNT,
        max(_TARGET_CELLS // estimate_row_cost(dataset), _MIN_SYNTHETIC_SAMPLES),
    )
    is_affordable = (sample_count + dataset.row_count) * estimate_row_cost(dataset) <= _MAX_CELLS
    return sample_count if is_affordable and dataset.row_count <= _MAX_ROWS else 0


def get_final_synthetic_sample_count(dataset: Dataset) -> int:
    return min(
        _FINAL_SAMPLE_MULTIPLIER * get_synthetic_sample_count(dataset),
        _MAX_CELLS // estimate_row_cost(dataset),
    )


def generate_synthetic_samples(
    dataset: Dataset, binned: BinnedDataset, sample_count: int, seed: int, workers: WorkerPool
) -> tuple[FloatArray, FloatArray]:
    """Return the samples' values, shape (features, sample_count), and their weights.

    Each sample is a real row moved toward or away from a neighbor.
    """
    rng = np.random.default_rng(seed)
    # Use each real row about equally often. Shuffle so that lookahead's strided subsamples do not
    # alias with the repetition.
    base_rows = rng.permutation(np.resize(rng.permutation(dataset.row_count), sample_count))
    neighbor_rows = _sample_neighbors(
        _compute_leaf_assignments(dataset, binned, seed, workers), base_rows, rng
    )
    row_step = _MEAN_STEP + rng.uniform(-_ROW_JITTER, _ROW_JITTER, sample_count)
    values = np.empty((len(dataset.features), sample_count))
    for feature, feature_values, synthetic_values in zip(
        dataset.features, dataset.values, values, strict=True
    ):
        base_values = feature_values[base_rows]
        neighbor_values = feature_values[neighbor_rows]
        uniform = rng.random(sample_count)
        synthetic_values[:] = np.where(uniform < _SWAP_PROBABILITY, neighbor_values, base_values)
        if not feature.categories:
            step = row_step + _CELL_JITTER * (1 - 2 * uniform)
            with np.errstate(all="ignore"):
                interpolated = base_values * (1 - step) + neighbor_values * step
            interpolated = interpolated.clip(
                np.fmin.reduce(feature_values), np.fmax.reduce(feature_values)
            )
            # Match the real values' precision, so that thresholds do not get extra digits.
            if (decimal_places := count_decimal_places(feature_values)) is not None:
                interpolated = interpolated.round(decimal_places)
            np.copyto(
                synthetic_values,
                interpolated,
                where=~np.isnan(interpolated) & (base_values != neighbor_values),
            )
    weights = dataset.weights[base_rows]
    return values, weights * (SYNTHETIC_WEIGHT_RATIO * dataset.weights.sum() / weights.sum())


def count_decimal_places(feature_values: FloatArray) -> int | None:
    """Return the decimal places of the values, or None if over `_MAX_DECIMAL_PLACES`."""
    for decimal_places in range(_MAX_DECIMAL_PLACES + 1):
        with np.errstate(over="ignore"):
            if np.array_equal(feature_values.round(decimal_places), feature_values, equal_nan=True):
                return decimal_places
    return None


def _compute_leaf_assignments(
    dataset: Dataset, binned: BinnedDataset, seed: int, workers: WorkerPool
) -> IntArray:
    """Fit a small forest and return each real row's leaf, shape (trees, rows)."""
    growth_params = GrowthParams(min_leaf=NEIGHBOR_MIN_LEAF * dataset.weights.mean())
    bagging_options = BaggingOptions(_NEIGHBOR_TREE_COUNT, get_max_features(dataset), growth_params)
    forest = grow_forest(
        replace(dataset, class_weights=None), binned, bagging_options, [seed, 2], workers
    )
    row_indices, leaves = np.arange(dataset.row_count, dtype=np.int32), []
    for part in forest.ensemble.parts:
        predictor = make_predictor(part, dataset.features)
        for tree_index in range(len(part)):
            leaves.append(np.empty_like(row_indices))
            predictor.find_leaves(tree_index, dataset.values, row_indices, leaves[-1])
    return np.array(leaves)


def _sample_neighbors(
    leaf_assignments: IntArray, row_indices: IntArray, rng: np.random.Generator
) -> IntArray:
    """Return, for each of `row_indices`, a random row in the same leaf of a random tree."""
    tree_count, row_count = leaf_assignments.shape
    leaf_keys = (
        leaf_assignments + np.arange(tree_count)[:, None] * (leaf_assignments.max() + 1)
    ).ravel()
    leaf_sizes, order = np.bincount(leaf_keys), np.argsort(leaf_keys, kind="stable")
    sampled_keys = leaf_keys[
        rng.integers(tree_count, size=len(row_indices)) * row_count + row_indices
    ]
    return np.asarray(
        order[np.cumsum(leaf_sizes)[sampled_keys] - 1 - rng.integers(leaf_sizes[sampled_keys])]
        % row_count
    )
