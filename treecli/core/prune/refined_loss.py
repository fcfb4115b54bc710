"""The node losses by which a refined classification tree is pruned.

Errors alone would merge all the segments that predict one class, however their rates differ.
"""

import numpy as np

from treecli.core.arrays import FloatArray
from treecli.core.dataset import Dataset
from treecli.core.model.model import Model
from treecli.core.tree.loss import TreeLoss
from treecli.core.tree.traversal import find_terminal_nodes


def has_ranking_loss(model: Model) -> bool:
    return model.report.algo == "refined" and not model.is_regression


def _make_loss(model: Model) -> TreeLoss:
    return TreeLoss.from_class_totals(model.node_class_counts[0], model.class_weights, model.rows)


def compute_training_losses(model: Model) -> FloatArray:
    """Return each node's loss as a leaf, in the units of `tree.weight`."""
    counts = model.node_class_counts
    losses = _make_loss(model).compute_node_losses(counts, counts)
    return np.asarray(losses * model.tree.weight[0] / model.node_row_counts[0])


def compute_validation_losses(model: Model, validation: Dataset) -> FloatArray:
    """Return each node's loss as a leaf on the `validation` rows of the model's classes."""
    tree, rows = model.tree, validation.select_rows(validation.targets < len(model.class_names))
    leaf_counts = model.objective.summarize_groups(
        rows.targets, rows.weights, find_terminal_nodes(tree, rows.values), tree.node_count
    )
    counts = np.stack([tree.sum_subtrees(column) for column in leaf_counts.T], axis=1)
    return _make_loss(model).compute_node_losses(model.node_probabilities, counts)
