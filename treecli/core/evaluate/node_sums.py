"""Sums over the labeled rows that stop at each node, from which segment statistics follow."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from treecli.core.arrays import FloatArray, sum_by_group
from treecli.core.dataset import Dataset
from treecli.core.model.model import Model
from treecli.core.tree.traversal import find_terminal_nodes
from treecli.core.tree.tree import SampleStatistics


@dataclass(frozen=True)
class NodeSums:
    """Sums that can be added across blocks of rows. Weights exclude class weights."""

    # Shape (nodes, outputs): the weight of each of the model's classes, or Σ w·y.
    totals: FloatArray
    # Shape (nodes, 5): the row count, Σ w, Σ w², Σ w²·r and Σ w²·r², where r = y − `center`.
    moments: FloatArray
    center: float

    @staticmethod
    def from_dataset(model: Model, dataset: Dataset) -> NodeSums:
        tree, targets, weights = model.tree, dataset.targets, dataset.weights
        nodes = find_terminal_nodes(tree, dataset.get_feature_values(model.schema))
        # A frequency weight stands for that many rows of weight 1.
        squares = weights if model.report.weights_are_counts else weights * weights
        center = tree.value.item(0, 0) * model.is_regression
        residuals = targets - center
        terms = np.ones(len(nodes)), weights, squares, squares * residuals, squares * residuals**2
        moments = np.stack([sum_by_group(nodes, term, tree.node_count) for term in terms], axis=1)
        if model.is_regression:
            totals = sum_by_group(nodes, weights * targets, tree.node_count)[:, None]
        else:
            is_known = targets < len(model.class_names)
            totals = model.objective.summarize_groups(
                targets[is_known], weights[is_known], nodes[is_known], tree.node_count
            )
        return NodeSums(totals, moments, center)

    def __add__(self, other: NodeSums) -> NodeSums:
        return NodeSums(self.totals + other.totals, self.moments + other.moments, self.center)

    @property
    def weight(self) -> FloatArray:
        return self.moments[:, 1]

    def combine_nodes(self, combine: Callable[[FloatArray], FloatArray]) -> NodeSums:
        """Apply `combine`, which adds up nodes in some way, to every column."""
        totals, moments = (
            np.stack(list(map(combine, array.T)), axis=1) for array in (self.totals, self.moments)
        )
        return NodeSums(totals, moments, self.center)

    def compute_sample_statistics(self) -> SampleStatistics:
        row_count, weight, squares, residuals, squared_residuals = self.moments.T
        divisor = np.where(weight > 0, weight, 1)
        offset = self.totals[:, 0] / divisor - self.center
        variance = np.maximum(squared_residuals - offset * (2 * residuals - offset * squares), 0)
        effective_row_count = weight * weight / np.where(squares > 0, squares, 1)
        return SampleStatistics(row_count, effective_row_count, np.sqrt(variance) / divisor)


def add_sample_statistics(model: Model, dataset: Dataset) -> Model:
    """Store what a segment's interval needs, if the tree's weights and variances do not give it."""
    has_plain_rows = not model.schema.is_weighted or model.report.weights_are_counts
    if model.is_ensemble or (has_plain_rows and not model.schema.is_poisson):
        return model
    sums = NodeSums.from_dataset(model, dataset).combine_nodes(model.tree.sum_subtrees)
    statistics = sums.compute_sample_statistics()
    statistics = statistics._replace(standard_error=statistics.standard_error * model.is_regression)
    return replace(model, trees=(replace(model.tree, sample_statistics=statistics),))


def get_training_statistics(model: Model) -> SampleStatistics:
    tree, row_counts = model.tree, model.node_row_counts
    if tree.sample_statistics:
        return tree.sample_statistics
    # Without stored statistics, every training row is taken to have the mean weight.
    has_row_weights = model.schema.is_weighted and not model.report.weights_are_counts
    row_counts = row_counts * model.rows / row_counts[0] if has_row_weights else row_counts
    variance = np.zeros(tree.node_count) if tree.variance is None else tree.variance
    return SampleStatistics(row_counts, row_counts, np.sqrt(variance / row_counts))
