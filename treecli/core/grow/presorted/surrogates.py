"""Find surrogate splits, which route rows that lack the primary split's feature, as in rpart."""

from dataclasses import dataclass

import numpy as np

from treecli.core.arrays import (
    FloatArray,
    IntArray,
    concatenate_ranges,
    repeat_group_indices,
    sum_by_group,
)
from treecli.core.grow.params import SplitParams
from treecli.core.grow.presorted.level import LevelSplits, LevelTests, SortedLevel
from treecli.core.kernels.surrogate_search import SurrogateSearch
from treecli.core.workers import WorkerPool

MAX_SURROGATES = 5


@dataclass(frozen=True)
class _PrimarySplit:
    """The split that the surrogates approximate."""

    # Indexed by position: +weight if the row goes left, -weight if right, 0 if it is unrouted.
    signed_weights: FloatArray
    # Shape (node_count, 2).
    side_weights: FloatArray
    # By node: the side with the higher mean target. An evenly divided category goes there if both
    # sides have equal weight.
    tie_branches: IntArray


def add_surrogates(
    level: SortedLevel, splits: LevelSplits, params: SplitParams, workers: WorkerPool
) -> list[LevelTests]:
    """Return the surrogates, best first, and assign a branch to every unrouted row of `splits`."""
    row_counts = level.stops - level.starts
    positions = concatenate_ranges(level.starts, row_counts)
    node_indices = repeat_group_indices(row_counts)
    primary_split = _summarize_primary_split(
        level, splits.branch[positions], positions, node_indices
    )
    shape = level.node_count, len(level.order)
    agreement, cuts = np.empty(shape), np.empty(shape, np.int32)
    workers.map(
        lambda tile: SurrogateSearch(level, params, primary_split).score_features(
            tile, agreement, cuts
        ),
        level.make_tiles(shape[1]),
    )
    nodes = np.arange(level.node_count)
    agreement[nodes, splits.tests.feature] = 0
    majority_weight = primary_split.side_weights.max(axis=1)
    minority_weight = primary_split.side_weights.min(axis=1)
    # Round, so that ties go to the lowest feature index despite floating-point error.
    adjusted_agreement = np.round(
        (agreement - majority_weight[:, None]) / minority_weight[:, None], 11
    )
    search = SurrogateSearch(level, params, primary_split)
    surrogates = []
    for feature in np.argsort(-adjusted_agreement, axis=1, kind="stable")[:, :MAX_SURROGATES].T:
        score = adjusted_agreement[nodes, feature]
        surrogates.append(
            LevelTests.from_cuts(level, np.where(score > 0, feature, -1), cuts, score)
        )
        search.apply_surrogates(surrogates[-1], splits.branch)
    is_unrouted = splits.branch[positions] < 0
    majority_branch = primary_split.side_weights.argmax(axis=1)[node_indices[is_unrouted]]
    splits.branch[positions[is_unrouted]] = majority_branch
    # Rows routed by surrogates may make the other child heavier, so store the side for prediction.
    splits.missing_to[node_indices[is_unrouted]] = majority_branch
    return surrogates


def _summarize_primary_split(
    level: SortedLevel, branch: IntArray, positions: IntArray, node_indices: IntArray
) -> _PrimarySplit:
    weights = level.weights[positions] * (branch >= 0)
    side_indices = 2 * node_indices + (branch == 1)
    side_weights = sum_by_group(side_indices, weights, 2 * level.node_count).reshape(-1, 2)
    side_means = (
        sum_by_group(
            side_indices, weights * level.targets[positions], 2 * level.node_count
        ).reshape(-1, 2)
        / side_weights
    )
    signed_weights = np.empty(len(level.row_indices))
    signed_weights[positions] = np.where(branch == 1, -weights, weights)
    return _PrimarySplit(
        signed_weights, side_weights, (side_means[:, 0] < side_means[:, 1]).astype(np.int32)
    )
