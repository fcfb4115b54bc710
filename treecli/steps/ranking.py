"""Score every feature at one node with the tree builder's splitter, for `gini` and `gain`."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.dataset import Dataset
from treecli.core.grow import thresholds
from treecli.core.grow.params import GrowthParams, SplitParams
from treecli.core.grow.presorted.level import SortedLevel
from treecli.core.grow.presorted.splitting import PresortedSplitter
from treecli.core.grow.splitter import SplitCandidates
from treecli.core.model.conditions import Condition, decode_category_bits, encode_category_bits
from treecli.core.objective import Objective
from treecli.core.workers import WorkerPool

SplitConditions = tuple[Condition, Condition]


@dataclass(frozen=True)
class FeatureScore:
    """Impurities cover only non-missing rows; `gain` is scaled by their weight fraction."""

    feature: int
    non_missing_fraction: float
    non_missing_impurity: float
    impurity: float
    gain: float
    split_info: float
    gain_ratio: float
    # The best binary split; None if the feature has fewer than two distinct values.
    split: SplitConditions | None
    split_impurity: float


@dataclass(frozen=True)
class ImpurityCalculator:
    """Computes the statistics and impurities of subsets of `dataset` under `objective`."""

    dataset: Dataset
    objective: Objective

    def summarize_groups(
        self, row_indices: IntArray, group_indices: IntArray, group_count: int
    ) -> FloatArray:
        targets, weights = self.dataset.targets[row_indices], self.dataset.weights[row_indices]
        return self.objective.summarize_groups(targets, weights, group_indices, group_count)

    def summarize_rows(self, row_indices: IntArray) -> FloatArray:
        return self.objective.summarize_rows(
            self.dataset.targets[row_indices], self.dataset.weights[row_indices]
        )

    def compute_grouped_impurity(self, row_indices: IntArray, group_indices: IntArray) -> float:
        return self.compute_weighted_impurity(
            self.summarize_groups(row_indices, group_indices, int(group_indices.max()) + 1)
        )

    def compute_weighted_impurity(self, statistics: FloatArray) -> float:
        weights = self.objective.get_weight(statistics)
        return float(np.average(self.objective.compute_impurity(statistics), weights=weights))

    def assign_branches(self, row_indices: IntArray, split: SplitConditions) -> IntArray:
        """Return the branch (0 or 1) of each of `row_indices`, whose values must be non-missing."""
        left_condition = split[0]
        values = self.dataset.values[left_condition.feature, row_indices]
        goes_left = (
            values <= left_condition.high
            if left_condition.category_bits < 0
            else np.isin(values, decode_category_bits(left_condition.category_bits))
        )
        return np.asarray(~goes_left, np.int64)


@dataclass(frozen=True)
class FeatureRanking:
    calculator: ImpurityCalculator
    root: SortedLevel
    statistics: FloatArray
    impurity: float
    # By descending gain. Ties go to a feature with a split, then to the lower feature index.
    scores: list[FeatureScore]

    def get_non_missing_rows(self, feature: int) -> tuple[IntArray, IntArray]:
        """Return the non-missing row indices sorted by value, and each value's dense rank."""
        return self.root.get_non_missing_rows(feature)

    def get_feature_ranking(self, feature: int) -> FeatureRanking:
        """Return the ranking that has `feature`'s rows. On a cluster, each feature has its own."""
        return self

    def is_tied(self, first: float, second: float) -> bool:
        return abs(first - second) <= 1e-9 * max(first, second) + 1e-12 * self.impurity


def make_split_params(dataset: Dataset, criterion: str) -> SplitParams:
    return SplitParams.from_dataset(
        dataset, GrowthParams(criterion, "multiway", "fractional"), True
    )


def rank_dataset_features(
    dataset: Dataset, criterion: str, workers: WorkerPool, root: SortedLevel | None = None
) -> FeatureRanking:
    """Score and rank all features. Pass `root` to reuse already sorted rows."""
    workers.begin_stage("Scoring")
    params = make_split_params(dataset, criterion)
    calculator = ImpurityCalculator(dataset, params.objective)
    root = root or SortedLevel.from_dataset(dataset, params, workers)
    multiway_splitter = PresortedSplitter(dataset, params, workers, root, dataset.row_count)
    binary_splitter = replace(multiway_splitter, params=replace(params, split="subset"))
    candidates = binary_candidates = multiway_splitter.find_candidates(root)
    if params.max_category_count > 2:
        binary_candidates = binary_splitter.find_candidates(root)
    splits = _find_best_splits(binary_splitter, root, binary_candidates)
    total_statistics = calculator.summarize_rows(root.row_indices)
    total_weight = float(root.weight[0])
    root_impurity = float(
        root.variance[0]
        if dataset.is_regression
        else calculator.objective.compute_impurity(total_statistics)
    )
    ranking = FeatureRanking(calculator, root, total_statistics, root_impurity, [])
    gain_ratios = candidates.compute_gain_ratio(root.weight)[0]
    extreme_values = root.get_extreme_values(dataset.values)
    for feature in range(len(dataset.features)):
        non_missing_weight, non_missing_impurity = total_weight, root_impurity
        if np.isnan(extreme_values[feature, 0]):
            non_missing_weight, non_missing_impurity = 0.0, 0.0
        elif np.isnan(extreme_values[feature, 1]):
            statistics = calculator.summarize_rows(ranking.get_non_missing_rows(feature)[0])
            non_missing_weight = float(calculator.objective.get_weight(statistics))
            non_missing_impurity = float(calculator.objective.compute_impurity(statistics))
        multiway_gain, binary_gain = (
            max(float(split_candidates.gain[0, feature]), 0)
            for split_candidates in (candidates, binary_candidates)
        )
        child_impurity, binary_child_impurity = (
            non_missing_impurity - gain / (non_missing_weight or 1)
            for gain in (multiway_gain, binary_gain)
        )
        if feature in splits and child_impurity < 1e-4 * non_missing_impurity:
            # Recompute a tiny impurity directly, to avoid cancellation error in the subtraction.
            row_indices, ranks = ranking.get_non_missing_rows(feature)
            binary_child_impurity = calculator.compute_grouped_impurity(
                row_indices, calculator.assign_branches(row_indices, splits[feature])
            )
            child_impurity = (
                calculator.compute_grouped_impurity(row_indices, ranks)
                if params.is_nominal[feature]
                else binary_child_impurity
            )
        split_info = float(candidates.split_info[0, feature])
        ranking.scores.append(
            FeatureScore(
                feature,
                non_missing_weight / total_weight,
                non_missing_impurity,
                child_impurity,
                multiway_gain / total_weight,
                split_info,
                float(gain_ratios[feature]),
                splits.get(feature),
                binary_child_impurity,
            )
        )
    sort_scores_by_gain(ranking)
    return ranking


def sort_scores_by_gain(ranking: FeatureRanking) -> None:
    """Sort `ranking.scores` by descending gain, treating gains within tolerance as tied."""
    ranking.scores.sort(key=lambda score: -score.gain)
    tied_gain, tied_gains = ranking.scores[0].gain, {}
    for score in ranking.scores:
        tied_gain = tied_gain if ranking.is_tied(tied_gain, score.gain) else score.gain
        tied_gains[score.feature] = tied_gain
    ranking.scores.sort(
        key=lambda score: (-tied_gains[score.feature], score.split is None, score.feature)
    )


def _find_best_splits(
    splitter: PresortedSplitter, root: SortedLevel, candidates: SplitCandidates
) -> dict[int, SplitConditions]:
    has_split, is_nominal = candidates.gain[0] >= 0, splitter.params.is_nominal > 0
    numeric_features = np.flatnonzero(has_split & ~is_nominal)
    low, high = splitter.get_adjacent_values(root, candidates)
    cuts = thresholds.compute_thresholds(
        splitter.schema.features, numeric_features, low[numeric_features], high[numeric_features]
    )
    splits = {
        feature: make_threshold_conditions(feature, cut)
        for feature, cut in zip(numeric_features.tolist(), cuts.tolist(), strict=True)
    }
    for feature in np.flatnonzero(has_split & is_nominal).tolist():
        (test,) = splitter.split_nodes(root, np.full(1, feature), candidates)[0].tests
        left_codes, right_codes = (
            test.category[test.category_branch == branch].tolist() for branch in (0, 1)
        )
        splits[feature] = make_category_conditions(feature, left_codes, right_codes)
    return splits


def make_threshold_conditions(feature: int, threshold: float) -> SplitConditions:
    return Condition(feature, -inf, threshold, -1, False), Condition(
        feature, threshold, inf, -1, False
    )


def make_category_conditions(
    feature: int, left_codes: list[int], right_codes: list[int]
) -> SplitConditions:
    """Return the conditions of both branches, the one with fewer categories first."""
    first, second = (
        Condition(feature, category_bits=encode_category_bits(codes), allows_missing=False)
        for codes in sorted((left_codes, right_codes), key=lambda codes: (len(codes), codes))
    )
    return first, second
