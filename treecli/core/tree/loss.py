"""The loss of a refined tree: squared error or, for classes, Brier score plus the cost of errors.

Two classes have equal total weight in the Brier score, so that it rewards ranking a rare class.
"""

from dataclasses import dataclass

import numpy as np

from treecli.core.arrays import FloatArray
from treecli.core.dataset import Dataset
from treecli.core.impurity import compute_proportions

# The weight of the misclassification error, relative to the Brier score.
_MULTICLASS_ERROR_WEIGHT = 0.8
# For two classes. On a large table it costs more in ranking than it gains in accuracy.
_SMALL_TABLE_ERROR_WEIGHT, _LARGE_TABLE_ERROR_WEIGHT, _MAX_SMALL_TABLE_ROWS = 1.5, 0.3, 10_000


@dataclass(frozen=True)
class TreeLoss:
    """The weights that define the loss. Both arrays have one element per output."""

    # Each class's multiplier in the Brier score, scaled so that the total weight is unchanged.
    class_scales: FloatArray
    # The cost of misclassifying one unit of a class's scaled weight.
    class_costs: FloatArray

    @staticmethod
    def from_dataset(dataset: Dataset) -> TreeLoss:
        if dataset.is_regression:
            return TreeLoss(np.ones(1), np.zeros(1))
        class_totals = dataset.objective.summarize_rows(dataset.targets, dataset.weights)
        return TreeLoss.from_class_totals(class_totals, dataset.class_weights, dataset.row_count)

    @staticmethod
    def from_class_totals(
        class_totals: FloatArray, class_weights: FloatArray | None, row_count: int
    ) -> TreeLoss:
        priors = class_totals / class_totals.sum()
        scales = costs = np.ones(len(priors)) if class_weights is None else class_weights
        error_weight = _MULTICLASS_ERROR_WEIGHT
        if len(priors) == 2 and priors.all():
            is_small = row_count <= _MAX_SMALL_TABLE_ROWS
            scales = 1 / priors
            error_weight = _SMALL_TABLE_ERROR_WEIGHT if is_small else _LARGE_TABLE_ERROR_WEIGHT
        scales = scales / (scales @ priors)
        return TreeLoss(scales, error_weight * costs / (costs @ priors) / scales)

    def compute_node_losses(
        self, probabilities: FloatArray, class_counts: FloatArray
    ) -> FloatArray:
        """Return the total loss of each node's `class_counts` under its `probabilities`.

        Both have shape (nodes, classes), and neither includes class weights.
        """
        outputs = compute_proportions(probabilities * self.class_scales)
        predictions = (outputs * self.class_costs).argmax(axis=1, keepdims=True)
        losses = np.square(outputs).sum(axis=1, keepdims=True) - 2 * outputs + 1
        losses += self.class_costs * (predictions != np.arange(len(self.class_costs)))
        return np.asarray(np.vecdot(losses, class_counts * self.class_scales))
