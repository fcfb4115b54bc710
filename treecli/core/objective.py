"""Training objectives: a node's statistics, impurity and output, and a row's loss.

The *statistics* of a set of rows lie along the last axis of an array. The kernels have their own
implementation of each objective, which `uses_moments` and `gain_scale` select.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from treecli.core import impurity
from treecli.core.arrays import FloatArray, IntArray, sum_by_group
from treecli.core.schema import Schema


class Objective(ABC):
    name: ClassVar[str]
    is_regression: ClassVar[bool]
    # The length of an output vector: the class count, or 1 for regression.
    output_size: int

    @property
    def uses_moments(self) -> bool:
        """Whether split search needs only one sum of residuals, rather than a sum per class."""
        return False

    @property
    def gain_scale(self) -> float:
        """The decrease in weight × impurity per unit of the gain that the kernels compute."""
        return 1.0

    @abstractmethod
    def summarize_groups(
        self, targets: FloatArray, weights: FloatArray, group_indices: IntArray, group_count: int
    ) -> FloatArray:
        """Return each group's statistics, with shape (group_count, statistic_count)."""

    def summarize_rows(self, targets: FloatArray, weights: FloatArray) -> FloatArray:
        return np.asarray(
            self.summarize_groups(targets, weights, np.zeros(len(targets), int), 1)[0]
        )

    @abstractmethod
    def merge_statistics(self, statistics: FloatArray) -> FloatArray:
        """Return the statistics of the union of the sets along the first axis."""

    @abstractmethod
    def get_weight(self, statistics: FloatArray) -> FloatArray: ...

    @abstractmethod
    def get_value(self, statistics: FloatArray) -> FloatArray:
        """Return a node's `Tree.value`."""

    @abstractmethod
    def compute_impurity(self, statistics: FloatArray) -> FloatArray: ...

    @abstractmethod
    def compute_outputs(self, value: FloatArray) -> FloatArray:
        """Return each node's output (mean target or class proportions) from its `Tree.value`."""

    @abstractmethod
    def decode_outputs(self, outputs: FloatArray) -> FloatArray:
        """Return the prediction for each output: a target value or a class index."""

    @abstractmethod
    def compute_losses(self, predictions: FloatArray, targets: FloatArray) -> FloatArray: ...


@dataclass(frozen=True)
class Classification(Objective):
    """The statistics are the per-class weights, and the loss is the 0-1 loss."""

    is_regression = False
    output_size: int

    def summarize_groups(
        self, targets: FloatArray, weights: FloatArray, group_indices: IntArray, group_count: int
    ) -> FloatArray:
        # Class-major layout makes sums over a few classes much faster.
        flat_indices = targets.astype(np.int64) * group_count + group_indices
        return (
            sum_by_group(flat_indices, weights, group_count * self.output_size)
            .reshape(self.output_size, -1)
            .T
        )

    def merge_statistics(self, statistics: FloatArray) -> FloatArray:
        return np.asarray(statistics.sum(axis=0))

    def get_weight(self, statistics: FloatArray) -> FloatArray:
        return np.asarray(statistics.sum(axis=-1))

    def get_value(self, statistics: FloatArray) -> FloatArray:
        return statistics

    def compute_outputs(self, value: FloatArray) -> FloatArray:
        return impurity.compute_proportions(value)

    def decode_outputs(self, outputs: FloatArray) -> FloatArray:
        return impurity.find_majority_class(outputs).astype(np.float64)

    def compute_losses(self, predictions: FloatArray, targets: FloatArray) -> FloatArray:
        return np.asarray(predictions != targets, np.float64)


class Gini(Classification):
    """Gini impurity. For two classes it is twice the variance of a 0/1 target."""

    name = "gini"

    @property
    def uses_moments(self) -> bool:
        return self.output_size <= 2

    @property
    def gain_scale(self) -> float:
        return 2.0 if self.uses_moments else 1.0

    def compute_impurity(self, statistics: FloatArray) -> FloatArray:
        return impurity.compute_gini(statistics)


class Entropy(Classification):
    name = "entropy"

    def compute_impurity(self, statistics: FloatArray) -> FloatArray:
        return impurity.compute_entropy(statistics)


class SquaredError(Objective):
    """The statistics are (weight, mean, variance), all 0 for an empty set."""

    name, is_regression, output_size = "squared-error", True, 1

    @property
    def uses_moments(self) -> bool:
        return True

    def summarize_groups(
        self, targets: FloatArray, weights: FloatArray, group_indices: IntArray, group_count: int
    ) -> FloatArray:
        # Shifting by one of the group's own targets gives a constant group a variance of exactly 0.
        origin = np.zeros(group_count)
        origin[group_indices] = targets
        total_weight = sum_by_group(group_indices, weights, group_count)
        offsets = targets - origin[group_indices]
        divisor = np.where(total_weight > 0, total_weight, 1)
        mean = sum_by_group(group_indices, weights * offsets, group_count) / divisor
        variance = (
            sum_by_group(group_indices, weights * (offsets - mean[group_indices]) ** 2, group_count)
            / divisor
        )
        return np.stack([total_weight, origin + mean, variance], axis=1)

    def merge_statistics(self, statistics: FloatArray) -> FloatArray:
        weights, means, variances = np.moveaxis(statistics, -1, 0)
        origin = np.take_along_axis(means, weights.argmax(axis=0)[None], axis=0)[0]
        total_weight = weights.sum(axis=0)
        fractions = weights / np.where(total_weight > 0, total_weight, 1)
        mean_offset = (fractions * (means - origin)).sum(axis=0)
        variance = (fractions * (variances + np.square(means - origin - mean_offset))).sum(axis=0)
        return np.stack([total_weight, origin + mean_offset, variance], axis=-1)

    def get_weight(self, statistics: FloatArray) -> FloatArray:
        return statistics[..., 0]

    def get_value(self, statistics: FloatArray) -> FloatArray:
        return statistics[..., 1:2]

    def compute_impurity(self, statistics: FloatArray) -> FloatArray:
        return statistics[..., 2]

    def compute_outputs(self, value: FloatArray) -> FloatArray:
        return value

    def decode_outputs(self, outputs: FloatArray) -> FloatArray:
        return outputs[:, 0]

    def compute_losses(self, predictions: FloatArray, targets: FloatArray) -> FloatArray:
        return np.square(predictions - targets)


class Poisson(SquaredError):
    """The statistics are (weight, mean, mean deviance)."""

    name = "poisson"

    def summarize_groups(
        self, targets: FloatArray, weights: FloatArray, group_indices: IntArray, group_count: int
    ) -> FloatArray:
        statistics = super().summarize_groups(targets, weights, group_indices, group_count)
        total_weight, mean, _ = statistics.T
        losses = weights * self.compute_losses(mean[group_indices], targets)
        divisor = np.where(total_weight > 0, total_weight, 1)
        statistics[:, 2] = sum_by_group(group_indices, losses, group_count) / divisor
        return statistics

    def merge_statistics(self, statistics: FloatArray) -> FloatArray:
        weights, means, deviances = np.moveaxis(statistics, -1, 0)
        merged = super().merge_statistics(statistics)
        losses = weights * (deviances + self.compute_losses(merged[..., 1], means))
        merged[..., 2] = losses.sum(axis=0) / np.where(merged[..., 0] > 0, merged[..., 0], 1)
        return merged

    def compute_losses(self, predictions: FloatArray, targets: FloatArray) -> FloatArray:
        # The lower bound makes 0 × log 0 equal 0.
        log_ratio = np.log(np.maximum(targets, 1e-300)) - np.log(np.maximum(predictions, 1e-300))
        return np.asarray(2 * np.maximum(targets * log_ratio - (targets - predictions), 0))


def get_schema_objective(schema: Schema, criterion: str = "gini") -> Objective:
    class_count = len(schema.target.categories)
    return Poisson() if schema.is_poisson else get_objective(class_count, criterion)


def get_objective(class_count: int, criterion: str = "gini") -> Objective:
    """Return the objective for `criterion`. `class_count` is 0 for squared error."""
    if not class_count:
        return SquaredError()
    return Entropy(class_count) if criterion in ("entropy", "gain-ratio") else Gini(class_count)
