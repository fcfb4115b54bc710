"""Select the leaf penalty by cross-validating greedy trees over a grid of penalties."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import BoolArray, FloatArray
from treecli.core.dataset import Dataset
from treecli.core.refine.distillation import DistillationDataset
from treecli.core.refine.search import ScoredTree

# The size penalty, which favors readable trees, is coefficient × sqrt(attainable gain × leaves).
# Above `_REFERENCE_ROW_COUNT`, smaller gains can be resolved, so it decreases as rows^−exponent.
_SIZE_PENALTY_COEFFICIENT = {"classification": 0.0255, "regression": 0.0143}
_SIZE_PENALTY_EXPONENT = {"classification": 0.5, "regression": 0.3}
_REFERENCE_ROW_COUNT = 3_000
# The attainable gain is the best held-out one, clipped: noise can hide it, and many classes
# inflate it.
_ATTAINABLE_GAIN_RANGE = 0.05, 0.6
# With an explicit leaf limit, this fraction of the size penalty still removes useless leaves.
_EXPLICIT_LIMIT_PENALTY_FRACTION = 0.1
# A tree is eligible if its held-out outputs correlate with the labels at this z-score. If none is,
# the result is a single leaf.
_MIN_Z_SCORE = 2.7
# With a teacher, the low-variance training gain is blended with the noisy held-out gain.
_TRAINING_GAIN_WEIGHT = 0.7
# The teacher is dropped only if that gains this many standard errors, or this fraction of the loss.
# The latter applies to noise-free rules, which the teacher oversmooths.
_MARGIN_STANDARD_ERRORS, _MARGIN_LOSS_FRACTION = 2, 0.2
# The default leaf limit at `_REFERENCE_ROW_COUNT`; it increases with the fourth root of more rows.
_MAX_LEAVES = 160
# The default leaf limit is at most rows / `_MIN_ROWS_PER_LEAF`, but at least `_MIN_LEAF_LIMIT`.
_MIN_ROWS_PER_LEAF, _MIN_LEAF_LIMIT = 6, 16
# With two classes it is also at most the rarer one's rows divided by this, which set the precision.
_MIN_MINORITY_ROWS_PER_LEAF = 5
# The grid ranges from a fraction of one row's loss to more than any tree can gain.
_MIN_PENALTY_ROWS, _MAX_PENALTY, _PENALTY_RATIO = 0.05, 2, sqrt(2)
# Without cross-validation, the penalty is this / max_leaves, so that noise does not fill the limit.
_UNVALIDATED_PENALTY = 0.005


class ValidationCurve(NamedTuple):
    """Greedy trees at each leaf penalty, and their sums over one subset of held-out rows."""

    leaf_counts: FloatArray
    # The decrease in loss from a single leaf, on the rows that the trees were fitted to.
    training_gain: FloatArray
    weight: float
    # The sum of weighted losses, and its variance.
    loss: FloatArray
    loss_variance: FloatArray
    # The weighted sum of products of centered outputs and labels, and its variance.
    covariance: FloatArray
    covariance_variance: FloatArray

    @staticmethod
    def from_path(
        path: Sequence[ScoredTree], distillation: DistillationDataset, test_set: Dataset
    ) -> ValidationCurve:
        """Evaluate `path`, which ends with a single leaf or with the forced splits."""
        binned, root_output = distillation.bin_values(test_set.values), path[-1].outputs[0]
        row_indices = np.arange(test_set.row_count, dtype=np.int32)
        weights, labels = test_set.weights, test_set.targets
        if test_set.is_regression:
            # Ranks keep a few large amounts from hiding the evidence of the other rows.
            _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
            ranks = (np.cumsum(counts) - counts / 2)[codes] / len(labels)
            centered_ranks = ranks - np.average(ranks, weights=weights)
            # The loss of an output of 1, less the part that depends on the output.
            label_terms = test_set.objective.compute_losses(np.ones(1), labels)
            label_terms -= 2 if test_set.schema.is_poisson else 1 - 2 * labels
            labels = labels[:, None]
        else:
            classes = labels.astype(np.int64)
            weights = weights * distillation.loss.class_scales[classes]
            label_terms = 1 + distillation.loss.class_costs[classes]

        def sum_terms(scored: ScoredTree) -> list[float]:
            leaves = scored.tree.find_leaves(binned, row_indices, 0)
            deviations = scored.outputs - root_output
            if test_set.is_regression:
                products = deviations[leaves, 0] * centered_ranks
            else:
                products = deviations[leaves, classes] - (deviations @ root_output)[leaves]
            # The search omits `label_terms`, which are the same for every tree.
            losses = scored.compute_losses(leaves, labels) + label_terms
            return [
                *_sum_with_variance(weights * losses, test_set),
                *_sum_with_variance(weights * products, test_set),
            ]

        # The trees are nested, so a leaf count identifies one.
        trees_by_size = {scored.leaf_count: scored for scored in path}
        sums_by_size = {size: sum_terms(scored) for size, scored in trees_by_size.items()}
        sums = np.transpose([sums_by_size[scored.leaf_count] for scored in path])
        losses = np.array([scored.cost - scored.penalty for scored in path])
        leaf_counts = np.array([scored.leaf_count for scored in path], np.float64)
        return ValidationCurve(leaf_counts, losses[-1] - losses, weights.sum(), *sums)

    @staticmethod
    def from_subsets(curves: Sequence[ValidationCurve]) -> ValidationCurve:
        leaf_counts, training_gain, weight, *sums = (
            np.sum(field, axis=0) for field in zip(*curves, strict=True)
        )
        return ValidationCurve(
            leaf_counts / len(curves), training_gain / len(curves), weight, *sums
        )

    @property
    def gain(self) -> FloatArray:
        """The decrease in mean held-out loss from a single leaf."""
        return np.asarray((self.loss[-1] - self.loss) / self.weight)

    @property
    def is_significant(self) -> BoolArray:
        """Whether each tree's outputs are significantly correlated with the held-out labels."""
        is_correlated = self.covariance > _MIN_Z_SCORE * np.sqrt(self.covariance_variance)
        return np.asarray(is_correlated & (self.leaf_counts > 1))


def _sum_with_variance(terms: FloatArray, test_set: Dataset) -> tuple[float, float]:
    """Return the sum of one term per row, and its variance, with each group as one observation."""
    if test_set.groups is not None:
        terms = np.bincount(test_set.groups, terms)[np.bincount(test_set.groups) > 0]
    return terms.sum(), len(terms) * terms.var(ddof=1) if len(terms) > 1 else terms[0] ** 2


class PenaltyChoice(NamedTuple):
    distillation_index: int
    leaf_penalty: float

    @property
    def allows_splits(self) -> bool:
        return self.leaf_penalty < _MAX_PENALTY


@dataclass(frozen=True)
class PenaltyGrid:
    # Ascending, from a value too low to be selected to one that allows no split.
    leaf_penalties: FloatArray
    max_leaves: int
    size_penalty_coefficient: float

    @staticmethod
    def from_dataset(dataset: Dataset, sample_size: int, max_leaves: int | None) -> PenaltyGrid:
        """Build the grid for a search on `sample_size` of the rows.

        An explicit `max_leaves` replaces the default limit and most of the size penalty.
        """
        task, row_ratio = dataset.target.task, max(sample_size / _REFERENCE_ROW_COUNT, 1)
        coefficient = _SIZE_PENALTY_COEFFICIENT[task] / row_ratio ** _SIZE_PENALTY_EXPONENT[task]
        supported_leaves = sample_size // _MIN_ROWS_PER_LEAF
        if dataset.output_size == 2:
            # A tree for a rare class is used to rank rows, which takes more segments.
            rate = np.average(dataset.targets, weights=dataset.weights)
            coefficient *= 2 * sqrt(rate * (1 - rate))
            minority_count = int(np.bincount(dataset.targets.astype(np.int64), minlength=2).min())
            supported_leaves = min(supported_leaves, minority_count // _MIN_MINORITY_ROWS_PER_LEAF)
        supported_leaves = max(supported_leaves, _MIN_LEAF_LIMIT, 2 * dataset.output_size)
        leaf_limit = max_leaves or min(int(_MAX_LEAVES * row_ratio**0.25), supported_leaves)
        leaf_limit += 0 if max_leaves else dataset.forced_split_count
        step_count = np.log(_MAX_PENALTY * sample_size / _MIN_PENALTY_ROWS) / np.log(_PENALTY_RATIO)
        return PenaltyGrid(
            _MAX_PENALTY * _PENALTY_RATIO ** -np.arange(np.ceil(step_count), -1, -1),
            min(leaf_limit, sample_size),
            coefficient * (_EXPLICIT_LIMIT_PENALTY_FRACTION if max_leaves else 1),
        )

    def choose_penalty(self, curves: Sequence[Sequence[ValidationCurve]]) -> PenaltyChoice:
        """Return the best distillation dataset and its leaf penalty.

        `curves[i][j]` is for held-out subset i and distillation dataset j. The dataset with teacher
        labels, if any, comes first.
        """
        if not curves:
            return PenaltyChoice(0, _UNVALIDATED_PENALTY / self.max_leaves)
        pooled_curves = list(map(ValidationCurve.from_subsets, zip(*curves, strict=True)))

        attainable_gain = max(curve.gain.max() for curve in pooled_curves)
        size_penalty = self.size_penalty_coefficient * sqrt(
            np.clip(attainable_gain, *_ATTAINABLE_GAIN_RANGE)
        )
        candidates = []
        for distillation_index, curve in enumerate(pooled_curves):
            gain, leaf_counts = curve.gain, curve.leaf_counts
            score = gain - size_penalty * np.sqrt(leaf_counts)
            # The size penalty's increase for one leaf. A far lower penalty could win only by noise.
            marginal_penalties = size_penalty / np.sqrt(4 * leaf_counts)
            is_allowed = self.leaf_penalties >= marginal_penalties / 4
            score[~(is_allowed & curve.is_significant)] = -np.inf
            has_teacher = distillation_index + 1 < len(pooled_curves)
            blend = _TRAINING_GAIN_WEIGHT * (curve.training_gain - gain) * has_teacher
            # Of the penalties that give the same trees, take the nearest below that increase.
            index = int(np.argmax(score + blend))
            first, last = np.flatnonzero(leaf_counts == leaf_counts[index])[[0, -1]]
            marginal_index = np.searchsorted(self.leaf_penalties, marginal_penalties[index]) - 1
            index = int(np.clip(marginal_index, first, last))
            margin = min(
                _MARGIN_STANDARD_ERRORS * sqrt(curve.loss_variance[index]),
                _MARGIN_LOSS_FRACTION * curve.loss[index],
            )
            cost = distillation_index * margin / curve.weight - score[index]
            candidates.append((cost, distillation_index, index))
        cost, distillation_index, index = min(candidates)
        if cost == np.inf:
            return PenaltyChoice(len(pooled_curves) - 1, _MAX_PENALTY)
        return PenaltyChoice(distillation_index, float(self.leaf_penalties[index]))
