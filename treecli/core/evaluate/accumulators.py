"""Mergeable score accumulators. A single machine is the case of one partition.

An accumulator starts with one entry per row. Merging aggregates the entries, and gives the same
score as accumulating all the rows at once.
"""

from dataclasses import dataclass, replace
from math import log
from typing import NamedTuple, Protocol, Self

import numpy as np

from treecli.core.arrays import FloatArray, IntArray, find_next_power_of_two, sum_by_group
from treecli.core.dataset import Dataset
from treecli.core.evaluate import roc
from treecli.core.evaluate.uncertainty import compute_mean_influence, compute_standard_error
from treecli.core.model.scores import Score
from treecli.core.objective import Poisson

# Above this many distinct probabilities, as a forest may give, they are rounded to multiples of 1 /
# MAX_ENTRIES.
MAX_ENTRIES = 1 << 20


class Predictions(NamedTuple):
    """The per-row values that scoring needs from a model's outputs."""

    prediction: FloatArray
    # Both are 0 for regression.
    positive_probability: FloatArray
    brier_loss: FloatArray


class ScoreAccumulator(Protocol):
    def merge(self, *others: Self) -> Self: ...

    def compute_score(self, dataset: Dataset) -> Score:
        """Return the score. `dataset` supplies only the schema and class weights, not rows."""


def accumulate_scores(
    dataset: Dataset,
    row_indices: IntArray | slice,
    predictions: Predictions,
    fold_indices: IntArray | None = None,
    weights_are_counts: bool = False,
) -> ClassificationScores | RegressionScores:
    """Return an accumulator for the `predictions` of `row_indices`.

    `fold_indices` identifies the model that predicted each row, if there were several.
    """
    targets, weights = dataset.targets[row_indices], dataset.weights[row_indices]
    groups = None if dataset.groups is None else dataset.groups[row_indices]
    # A frequency weight represents that many independent cases.
    case_counts = (
        weights if weights_are_counts and not (weights % 1).any() else np.ones(len(weights))
    )
    if dataset.is_regression:
        return (PoissonScores if dataset.schema.is_poisson else RegressionScores).from_rows(
            targets, predictions.prediction, weights, case_counts, groups
        )
    return ClassificationScores(
        len(targets),
        targets,
        predictions.prediction,
        predictions.positive_probability,
        np.zeros(len(targets), np.int8) if fold_indices is None else fold_indices,
        groups,
        np.stack(
            [
                weights,
                weights * weights / case_counts,
                case_counts,
                weights * predictions.brier_loss,
            ]
        ),
    )


def factorize_keys(*keys: FloatArray | IntArray) -> tuple[IntArray, IntArray]:
    """Return the first row of each distinct combination of `keys`, and each row's code."""
    combined_codes = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        unique_values, codes = np.unique(key, return_inverse=True)
        _, first_rows, combined_codes = np.unique(
            combined_codes * len(unique_values) + codes, return_index=True, return_inverse=True
        )
    return first_rows, combined_codes


def _encode_groups(groups: IntArray | None) -> IntArray | None:
    """Return non-negative group indices below the row count. On a cluster, `groups` are hashes.

    Return None for a single group, whose rows are treated as independent.
    """
    if groups is None or groups.min() == groups.max():
        return None
    if groups.min() >= 0 and groups.max() < len(groups):
        return groups
    return np.unique(groups, return_inverse=True)[1]


@dataclass(frozen=True)
class ClassificationScores:
    """An *entry* sums the rows with the same target, prediction, probability, fold and group."""

    row_count: int
    target: FloatArray
    prediction: FloatArray
    probability: FloatArray
    fold: IntArray
    group: IntArray | None
    # Shape (4, entry_count): the sums of weight, weight² / case count, case count, and weight ×
    # Brier loss.
    totals: FloatArray
    is_rounded: bool = False

    def merge(self, *others: ClassificationScores) -> ClassificationScores:
        accumulators = self, *others
        key_names = [
            "target",
            "prediction",
            "probability",
            "fold",
            *["group"] * (self.group is not None),
        ]
        keys = {
            name: np.concatenate([getattr(accumulator, name) for accumulator in accumulators])
            for name in key_names
        }
        if is_rounded := any(accumulator.is_rounded for accumulator in accumulators):
            keys["probability"] = np.rint(keys["probability"] * MAX_ENTRIES) / MAX_ENTRIES
        first_rows, entry_indices = factorize_keys(*keys.values())
        totals = np.concatenate([accumulator.totals for accumulator in accumulators], axis=1)
        merged = replace(
            self,
            row_count=sum(accumulator.row_count for accumulator in accumulators),
            totals=np.stack(
                [sum_by_group(entry_indices, values, len(first_rows)) for values in totals]
            ),
            is_rounded=is_rounded,
            **{name: key[first_rows] for name, key in keys.items()},
        )
        if not is_rounded and len(np.unique(merged.probability)) > MAX_ENTRIES:
            return replace(merged, is_rounded=True).merge()
        return merged

    def compute_confusion(self, class_count: int) -> FloatArray:
        """Return the weighted confusion matrix, indexed by [actual class, predicted class]."""
        flat_indices = (self.target * class_count + self.prediction).astype(np.int64)
        return sum_by_group(flat_indices, self.totals[0], class_count**2).reshape(
            class_count, class_count
        )

    def compute_score(self, dataset: Dataset) -> Score:
        (weights, squared_weights, case_counts, brier_losses) = self.totals
        groups = _encode_groups(self.group)

        def compute_entry_standard_error(influence: FloatArray) -> float:
            # An entry's influence is the sum over its cases, but the variance needs the sum of
            # their squares.
            scale = np.sqrt(squared_weights) / weights if groups is None else 1
            return compute_standard_error(influence * scale, groups)

        labels, errors = self.target.astype(np.int64), (self.prediction != self.target) * 1.0
        class_totals = sum_by_group(labels, weights, dataset.output_size)
        score = Score(
            score=float(weights[errors == 0].sum() / weights.sum()),
            error=compute_entry_standard_error(compute_mean_influence(errors, weights)),
            baseline=float(class_totals.max() / class_totals.sum()),
            rows=self.row_count,
            brier=float(brier_losses.sum() / weights.sum()),
        )
        if dataset.schema.positive is not None:
            is_positive = labels == dataset.schema.positive
            if auc_result := roc.compute_auc(self.probability, is_positive, weights, self.fold):
                auc, auc_error = auc_result[0], compute_entry_standard_error(auc_result[1])
                if auc >= 1 - 1e-12:
                    # DeLong's standard error is 0 at an AUC of 1, whatever the sample size. Use the
                    # expected drop in AUC from one more randomly ranked case of the minority class.
                    auc_error = 0.5 / (
                        min(case_counts[is_positive].sum(), case_counts[~is_positive].sum()) + 1
                    )
                score = replace(score, auc=auc, auc_error=float(auc_error))
        if dataset.class_weights is None:
            return score
        effective_weights = replace(dataset, targets=self.target, weights=weights).effective_weights
        return replace(
            score,
            cost=float((effective_weights * errors).sum()),
            cost_error=compute_entry_standard_error(
                compute_mean_influence(errors, effective_weights)
            )
            * float(effective_weights.sum()),
            baseline_cost=float(
                np.sort(sum_by_group(labels, effective_weights, dataset.output_size))[:-1].sum()
            ),
        )


@dataclass(frozen=True)
class RegressionScores:
    """Sufficient statistics for R², its standard error, RMSE and MAE.

    With y = (target − origin) / scale and e = error / scale, a row's *terms* are its weight times
    (1, y, y², e²). Its influence on R² is a linear function of them.
    """

    row_count: int
    origin: float
    scale: float
    target_range: tuple[float, float]
    # The sums of the four terms, and of weight × |e|. A subclass may append unscaled sums.
    totals: FloatArray
    # Shape (n, 4): the terms of each case, or any matrix with the same Gram matrix.
    terms: FloatArray
    # Group keys, if any, and the terms that belong to each key.
    group: IntArray | None
    group_terms: FloatArray

    @staticmethod
    def from_rows(
        targets: FloatArray,
        predictions: FloatArray,
        weights: FloatArray,
        case_counts: FloatArray,
        groups: IntArray | None,
    ) -> RegressionScores:
        # Dividing by a power of two is exact, and keeps the squares representable.
        scale = find_next_power_of_two(max(np.abs(targets).max(), np.abs(predictions).max()))
        origin = float(targets[0] + np.average(targets - targets[0], weights=weights))
        offsets, errors = (targets - origin) / scale, predictions / scale - targets / scale
        terms = weights * np.stack([np.ones(len(targets)), offsets, offsets**2, errors**2])
        totals = np.append(terms.sum(axis=1), (weights * np.abs(errors)).sum())
        case_terms = terms.T / np.sqrt(case_counts)[:, None]
        target_range = float(targets.min()), float(targets.max())
        return RegressionScores(
            len(targets), origin, scale, target_range, totals, case_terms, groups, terms.T
        )

    def merge(self, *others: RegressionScores) -> RegressionScores:
        accumulators = self, *others
        scale = max(accumulator.scale for accumulator in accumulators)
        origins, weights = np.array(
            [(accumulator.origin, accumulator.totals[0]) for accumulator in accumulators]
        ).T
        origin = float(self.origin + np.average(origins - self.origin, weights=weights))
        all_totals, all_terms, all_group_terms = [], [], []
        for accumulator in accumulators:
            ratio, shift = accumulator.scale / scale, (accumulator.origin - origin) / scale
            transform = np.eye(len(self.totals))
            transform[:5, :5] = np.diag([1, ratio, ratio**2, ratio**2, ratio])
            transform[0, 1:3], transform[1, 2] = (shift, shift**2), 2 * ratio * shift
            all_totals.append(accumulator.totals @ transform)
            all_terms.append(accumulator.terms @ transform[:4, :4])
            all_group_terms.append(accumulator.group_terms @ transform[:4, :4])
        terms = np.linalg.qr(np.concatenate(all_terms), "r")
        groups = None
        group_terms = np.empty((0, 4))
        if group_keys := [
            accumulator.group for accumulator in accumulators if accumulator.group is not None
        ]:
            groups, codes = np.unique(np.concatenate(group_keys), return_inverse=True)
            columns = np.concatenate(all_group_terms).T
            group_terms = np.stack(
                [sum_by_group(codes, column, len(groups)) for column in columns], axis=1
            )
        bounds = [bound for accumulator in accumulators for bound in accumulator.target_range]
        row_count = sum(accumulator.row_count for accumulator in accumulators)
        totals = np.stack(all_totals).sum(axis=0)
        return type(self)(
            row_count, origin, scale, (min(bounds), max(bounds)), totals, terms, groups, group_terms
        )

    def compute_score(self, dataset: Dataset) -> Score:
        _, mean, mean_square, mse, mae = (self.totals / self.totals[0]).tolist()
        is_constant = self.target_range[0] == self.target_range[1]
        score, standard_error, variance = float(mse == 0), 0.0, mean_square - mean**2
        if variance > 0 and not is_constant:
            # R² is 1 minus a ratio of means, so its influence comes from the delta method.
            ratio, groups = mse / variance, _encode_groups(self.group)
            weight, offset, squared_offset, squared_error = (
                self.terms if groups is None else self.group_terms
            ).T
            influence = (
                ratio * (squared_offset - 2 * mean * offset + mean**2 * weight) - squared_error
            )
            influence = influence / self.totals[0] / variance
            score, standard_error = 1 - ratio, compute_standard_error(influence, groups)
        return Score(
            score=score,
            error=standard_error,
            # The baseline, the mean, predicts a constant target exactly.
            baseline=float(is_constant),
            rows=self.row_count,
            rmse=self.scale * mse**0.5,
            mae=self.scale * mae,
        )


class PoissonScores(RegressionScores):
    """Sufficient statistics for the share of deviance explained, and its standard error.

    A row's terms are its weight times (1, y, 2 y ln y, deviance), with an origin of 0 and a scale
    of 1. The last two totals are of the squared errors and of the predictions.
    """

    @staticmethod
    def from_rows(
        targets: FloatArray,
        predictions: FloatArray,
        weights: FloatArray,
        case_counts: FloatArray,
        groups: IntArray | None,
    ) -> RegressionScores:
        deviances, errors = Poisson().compute_losses(predictions, targets), predictions - targets
        log_terms = 2 * targets * np.log(np.where(targets > 0, targets, 1))
        terms = weights * np.stack([np.ones(len(targets)), targets, log_terms, deviances])
        totals = np.append(terms.sum(axis=1), [np.abs(errors), errors**2, predictions] @ weights)
        case_terms = terms.T / np.sqrt(case_counts)[:, None]
        target_range = float(targets.min()), float(targets.max())
        return PoissonScores(len(targets), 0, 1, target_range, totals, case_terms, groups, terms.T)

    def compute_score(self, dataset: Dataset) -> Score:
        _, rate, log_term, deviance, mae, mse, _ = (self.totals / self.totals[0]).tolist()
        is_constant = self.target_range[0] == self.target_range[1]
        score, standard_error = float(deviance == 0), 0.0
        if not is_constant and (null_deviance := log_term - 2 * rate * log(rate)) > 0:
            ratio, groups = deviance / null_deviance, _encode_groups(self.group)
            coefficients = [*(ratio * np.array([2 * rate, -2 * log(rate) - 2, 1])), -1]
            influence = (self.terms if groups is None else self.group_terms) @ coefficients
            influence /= self.totals[0] * null_deviance
            score, standard_error = 1 - ratio, compute_standard_error(influence, groups)
        # The error of a single row's rate says nothing useful.
        has_errors = dataset.schema.exposure is None
        return Score(
            score=score,
            error=standard_error,
            baseline=float(is_constant),
            rows=self.row_count,
            rmse=mse**0.5 if has_errors else None,
            mae=mae if has_errors else None,
            deviance=deviance,
            events=float(self.totals[1]),
            expected=float(self.totals[-1]),
        )
