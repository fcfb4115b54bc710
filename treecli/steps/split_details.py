"""The statistics behind a feature's score, and its candidate splits, for `--steps`."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from treecli.core.arrays import BoolArray, FloatArray, IntArray
from treecli.core.grow import thresholds
from treecli.core.model.conditions import Condition, decode_category_bits
from treecli.steps.ranking import (
    FeatureRanking,
    FeatureScore,
    ImpurityCalculator,
    SplitConditions,
    make_category_conditions,
    make_threshold_conditions,
)

MAX_LISTED_CANDIDATES = 16
TOP_CANDIDATE_COUNT = 5


@dataclass(frozen=True)
class SplitDetails:
    # One per category, or the two branches of an ordered feature's best cut.
    groups: list[Condition]
    group_statistics: FloatArray
    # Over all rows where the feature is non-missing.
    total_statistics: FloatArray
    # Binary splits with their weighted impurity, in threshold or subset order.
    candidates: list[tuple[SplitConditions, float]]
    # The number of possible binary splits, or 0 if only one-vs-rest splits were enumerated.
    candidate_count: int


def build_split_details(ranking: FeatureRanking, score: FeatureScore) -> SplitDetails:
    assert score.split is not None
    ranking = ranking.get_feature_ranking(score.feature)
    calculator, feature = ranking.calculator, score.feature
    row_indices, ranks = ranking.get_non_missing_rows(feature)
    has_missing = len(row_indices) < calculator.dataset.row_count
    total_statistics = calculator.summarize_rows(row_indices) if has_missing else ranking.statistics
    if calculator.dataset.features[feature].is_nominal:
        codes = decode_category_bits(score.split[0].category_bits | score.split[1].category_bits)
        groups = [
            Condition(feature, category_bits=1 << code, allows_missing=False) for code in codes
        ]
        group_statistics = bin_statistics = calculator.summarize_groups(
            row_indices, ranks, len(codes)
        )
        splits, candidate_count = _list_subset_splits(
            calculator, feature, codes, group_statistics, total_statistics
        )
        splits += [] if score.split in splits else [score.split]
        left_masks = [
            np.isin(codes, decode_category_bits(split[0].category_bits)) for split in splits
        ]
    else:
        splits, candidate_count = _list_threshold_splits(
            calculator, feature, row_indices, ranks, total_statistics
        )
        splits += [] if score.split in splits else [score.split]
        # Summarize the rows once, in bins between the cuts, instead of once per cut.
        cuts = np.sort([split[0].high for split in splits])
        bin_indices = np.searchsorted(cuts, calculator.dataset.values[feature])
        non_missing_rows = np.sort(row_indices) if has_missing else np.arange(len(row_indices))
        bin_statistics = calculator.summarize_groups(
            non_missing_rows, bin_indices[non_missing_rows], len(cuts) + 1
        )
        left_masks = [np.append(cuts, np.inf) <= split[0].high for split in splits]
        groups = list(score.split)
        group_statistics = _merge_branch_statistics(
            calculator, bin_statistics, left_masks[splits.index(score.split)]
        )
    candidates = [
        (
            split,
            calculator.compute_weighted_impurity(
                _merge_branch_statistics(calculator, bin_statistics, is_left)
            ),
        )
        for split, is_left in zip(splits, left_masks, strict=True)
    ]
    return SplitDetails(groups, group_statistics, total_statistics, candidates, candidate_count)


def _merge_branch_statistics(
    calculator: ImpurityCalculator, bin_statistics: FloatArray, is_left: BoolArray
) -> FloatArray:
    return np.stack(
        [
            calculator.objective.merge_statistics(bin_statistics[is_left]),
            calculator.objective.merge_statistics(bin_statistics[~is_left]),
        ]
    )


def _to_additive_statistics(
    calculator: ImpurityCalculator, statistics: FloatArray, total_statistics: FloatArray
) -> FloatArray:
    """Return statistics that can be summed: class weights, or (weight, sum of residuals)."""
    if not calculator.dataset.is_regression:
        return statistics
    return np.stack(
        [statistics[..., 0], statistics[..., 0] * (statistics[..., 1] - total_statistics[1])],
        axis=-1,
    )


def _compute_impurity_proxy(
    calculator: ImpurityCalculator, left: FloatArray, total_statistics: FloatArray
) -> FloatArray:
    """Return a proxy that ranks binary splits like weighted impurity (lower is better).

    `left` has the additive statistics of each split's left branch.
    """
    sides = left, _to_additive_statistics(calculator, total_statistics, total_statistics) - left
    if calculator.dataset.schema.is_poisson:
        rate, compute_losses = total_statistics[1], calculator.objective.compute_losses
        losses = (
            side[:, 0] * compute_losses(rate, rate + side[:, 1] / side[:, 0]) for side in sides
        )
        return np.asarray(-sum(losses))
    if calculator.dataset.is_regression:
        return np.asarray(-sum(side[:, 1] ** 2 / side[:, 0] for side in sides))
    return np.asarray(
        sum(
            calculator.objective.get_weight(side) * calculator.objective.compute_impurity(side)
            for side in sides
        )
    )


def _select_displayed_candidates(proxies: FloatArray) -> IntArray:
    """Return all indices if there are few enough to list, else the best `TOP_CANDIDATE_COUNT`."""
    if len(proxies) <= MAX_LISTED_CANDIDATES:
        return np.arange(len(proxies))
    rounded = np.round(proxies / (np.abs(proxies).max() or 1), 11)
    top_indices = np.flatnonzero(
        rounded <= np.partition(rounded, TOP_CANDIDATE_COUNT)[TOP_CANDIDATE_COUNT]
    )
    return np.sort(
        top_indices[np.argsort(rounded[top_indices], kind="stable")[:TOP_CANDIDATE_COUNT]]
    )


def _list_threshold_splits(
    calculator: ImpurityCalculator,
    feature: int,
    row_indices: IntArray,
    ranks: IntArray,
    total_statistics: FloatArray,
) -> tuple[list[SplitConditions], int]:
    """Return the threshold splits to display, and the total number of cuts."""
    starts = np.flatnonzero(np.diff(ranks, prepend=-1))
    # Process cuts in batches to bound memory: each cut has one statistic per class.
    cut_count, batch_size = len(starts) - 1, max(1, 200_000 // len(total_statistics))
    previous_left, proxies = np.zeros(1), []
    for batch_start in range(0, cut_count, batch_size):
        batch_stop = min(batch_start + batch_size, cut_count)
        span = slice(starts[batch_start], starts[batch_stop])
        statistics = calculator.summarize_groups(
            row_indices[span], ranks[span] - batch_start, batch_stop - batch_start
        )
        left = previous_left + np.cumsum(
            _to_additive_statistics(calculator, statistics, total_statistics), axis=0
        )
        proxies.append(_compute_impurity_proxy(calculator, left, total_statistics))
        previous_left = left[-1]
    displayed_indices = _select_displayed_candidates(np.concatenate(proxies))
    adjacent_rows = row_indices[starts[displayed_indices + 1, None] + np.arange(-1, 1)]
    low, high = calculator.dataset.values[feature, adjacent_rows].T
    cuts = thresholds.compute_thresholds(
        calculator.dataset.features, np.full(len(displayed_indices), feature), low, high
    )
    return [make_threshold_conditions(feature, cut) for cut in cuts.tolist()], cut_count


def _list_subset_splits(
    calculator: ImpurityCalculator,
    feature: int,
    codes: list[int],
    statistics: FloatArray,
    total_statistics: FloatArray,
) -> tuple[list[SplitConditions], int]:
    """Return the subset splits to display, and their total number (0 if only one-vs-rest)."""
    category_count = len(codes)
    is_exhaustive = 2 ** min(category_count - 1, 30) - 1 <= MAX_LISTED_CANDIDATES
    subsets = [
        subset
        for size in range(1, category_count // 2 + 1 if is_exhaustive else 2)
        for subset in combinations(range(category_count), size)
        if 2 * size < category_count or subset[0] == 0
    ]
    additive_statistics = _to_additive_statistics(calculator, statistics, total_statistics)
    left = np.array([additive_statistics[list(subset)].sum(axis=0) for subset in subsets])
    splits = []
    for subset_index in _select_displayed_candidates(
        _compute_impurity_proxy(calculator, left, total_statistics)
    ):
        right_codes = [code for i, code in enumerate(codes) if i not in subsets[subset_index]]
        splits.append(
            make_category_conditions(
                feature, [codes[i] for i in subsets[subset_index]], right_codes
            )
        )
    return splits, len(subsets) if is_exhaustive else 0
