"""Minimal cost-complexity (weakest-link) pruning, and reduced-error pruning."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from treecli.core.arrays import BoolArray, FloatArray, IntArray, sum_by_group
from treecli.core.dataset import Dataset
from treecli.core.kernels import tree_passes
from treecli.core.tree.traversal import NodeVisits, map_row_chunks, trace_decision_paths
from treecli.core.tree.tree import Tree
from treecli.core.workers import WorkerPool

# Relative tolerance within which two alphas or two errors are equal.
RELATIVE_TOLERANCE = 1e-9
# Losses are clipped to this before squaring, to avoid overflow. That affects no result: a fit
# scales such targets, and `prune --validation` uses no standard error.
_MAX_LOSS_TO_SQUARE = 1e100


@dataclass(frozen=True)
class PruningPath:
    """A cost-complexity pruning path. Step 0 is the full tree; the last has only forced splits.

    `alpha`, `leaves` (the leaf count) and `train_error` are indexed by step. `alpha` is in units of
    `risk`, and `train_error` of `tree.risk`, per unit of training weight.
    """

    tree: Tree
    # Each node's loss as a leaf, which the path trades against the leaf count.
    risk: FloatArray
    alpha: FloatArray
    leaves: IntArray
    train_error: FloatArray
    # For each node, the first step at which it is no longer split.
    collapse_step: IntArray

    @staticmethod
    def from_tree(tree: Tree, risk: FloatArray | None = None) -> PruningPath:
        """Return the path for `risk`, which defaults to `tree.risk`."""
        split_nodes = np.flatnonzero(tree.child_count * ~tree.is_forced)
        risk = tree.risk if risk is None else risk
        risk_decrease = np.maximum(_compute_split_decreases(tree, risk), 0)
        effective_alphas = np.zeros(tree.node_count)
        tree_passes.compute_effective_alphas(tree.first_child, risk_decrease, effective_alphas)
        effective_alphas[tree.forced_nodes] = np.inf
        tree_passes.minimize_along_paths(tree.parent, effective_alphas)
        split_nodes = split_nodes[np.argsort(effective_alphas[split_nodes])]
        sorted_alphas = effective_alphas[split_nodes]
        is_new_step = np.diff(sorted_alphas, prepend=-1.0) > RELATIVE_TOLERANCE * sorted_alphas
        collapse_step = np.zeros(tree.node_count, np.int64)
        collapse_step[split_nodes] = np.cumsum(is_new_step)
        step_count = int(is_new_step.sum()) + 1
        collapse_step[tree.forced_nodes] = step_count
        removed_leaf_counts = np.cumsum(
            sum_by_group(collapse_step[split_nodes], tree.child_count[split_nodes] - 1, step_count)
        )
        alpha = np.append(0.0, sorted_alphas[is_new_step]) / tree.weight[0]
        leaf_counts = tree.leaf_count - removed_leaf_counts.astype(np.int64)
        train_error = sum_leaf_losses(tree, collapse_step, tree.risk) / tree.weight[0]
        return PruningPath(tree, risk, alpha, leaf_counts, train_error, collapse_step)

    def get_subtree(self, step: int) -> Tree:
        return self.tree.collapse_nodes(self.collapse_step <= step)

    def get_representative_alphas(self) -> FloatArray:
        """Return the geometric mean of the alpha interval in which each subtree is optimal.

        A pruned subtree whose interval starts at 0 gets the arithmetic mean, because at alpha 0 a
        fold's tree would keep every split that overfits the fold.
        """
        low, high = self.alpha[:-1], self.alpha[1:]
        midpoints = np.sqrt(low) * np.sqrt(high)
        midpoints[1:] = np.where(low > 0, midpoints, high / 2)[1:]
        return np.append(midpoints, np.inf)

    def compute_held_out_losses(
        self, dataset: Dataset, row_indices: IntArray, workers: WorkerPool
    ) -> FloatArray:
        """Return each subtree's loss sums over `row_indices`, with shape (3, step_count).

        The sums are of weight × loss, weight² × loss and weight² × loss².
        """
        deltas = np.sum(
            map_row_chunks(
                partial(self._compute_loss_deltas, dataset, dataset.effective_weights),
                row_indices,
                workers,
            ),
            axis=0,
        )
        return np.asarray(np.maximum(np.cumsum(deltas, axis=1)[:, :-1], 0))

    def _compute_loss_deltas(
        self, dataset: Dataset, effective_weights: FloatArray, row_indices: IntArray
    ) -> FloatArray:
        """Return the change in each loss sum at each step, with shape (3, step_count + 1)."""
        step_count = len(self.alpha)
        deltas = np.zeros((3, step_count + 1))
        for visits in trace_decision_paths(
            self.tree, dataset.values, row_indices, terminal_only=False
        ):
            span_rows, start, stop, predictions = self._compute_prediction_spans(visits)
            loss = dataset.objective.compute_losses(predictions, dataset.targets[span_rows])
            weight = effective_weights[span_rows]
            clipped_loss = np.minimum(loss, _MAX_LOSS_TO_SQUARE)
            terms = loss, weight * loss, weight * clipped_loss**2
            for delta, term in zip(deltas, terms, strict=True):
                delta += sum_by_group(start, weight * term, step_count + 1)
                delta -= sum_by_group(stop, weight * term, step_count + 1)
        return deltas

    @cached_property
    def _can_be_leaf(self) -> BoolArray:
        """Whether each node is a leaf at some step, rather than pruned along with its parent."""
        return np.append(True, (self.collapse_step < self.collapse_step[self.tree.parent])[1:])

    def _compute_prediction_spans(
        self, visits: NodeVisits
    ) -> tuple[IntArray, IntArray, IntArray, FloatArray]:
        """Return (row, start, stop, prediction) for step spans with a constant prediction."""
        tree, step_count = self.tree, len(self.alpha)
        # A node predicts from the step at which it becomes a leaf until its parent becomes one.
        visit_indices = np.flatnonzero(
            self._can_be_leaf[visits.node] | visits.is_terminal.view(bool)
        )
        row, node = visits.row[visit_indices], visits.node[visit_indices]
        start = np.where(visits.is_terminal[visit_indices], 0, self.collapse_step[node])
        stop = np.where(node > 0, self.collapse_step[tree.parent[node]], step_count)
        if (visits.fraction == 1).all():
            return row, start, stop, tree.prediction[node]
        # A fractionally routed row averages several nodes' outputs, so sweep over the steps with a
        # running sum of those outputs.
        event_keys = np.concatenate([start, stop]) + np.tile(row.astype(np.int64), 2) * (
            step_count + 1
        )
        order = np.argsort(event_keys, kind="stable")
        origin = tree.output[0] * tree.is_regression
        contributions = (tree.output[node] - origin) * visits.fraction[visit_indices, None]
        running_outputs = np.cumsum(np.concatenate([contributions, -contributions])[order], axis=0)
        row, step = np.divmod(event_keys[order], step_count + 1)
        span_indices = np.flatnonzero(step[:-1] < step[1:])
        predictions = tree.objective.decode_outputs(running_outputs[span_indices] + origin)
        return row[span_indices], step[span_indices], step[span_indices + 1], predictions


def _compute_split_decreases(tree: Tree, node_losses: FloatArray) -> FloatArray:
    """Return the decrease in loss at each split, with rounding error set to 0."""
    decreases = (node_losses - tree.sum_children(node_losses)) * (tree.child_count > 0)
    decreases[np.abs(decreases) < 1e-12 * (node_losses if tree.is_regression else tree.weight)] = 0
    return np.asarray(decreases)


def sum_leaf_losses(tree: Tree, collapse_step: IntArray, node_losses: FloatArray) -> FloatArray:
    """Return the sum of `node_losses` over the leaves of the subtree at each step."""
    decreases = _compute_split_decreases(tree, node_losses)
    # A forced split's step is one past the last.
    step_increases = sum_by_group(collapse_step, decreases, int(collapse_step[0]) + 1)
    step_increases = step_increases[:-1] if len(tree.forced_nodes) else step_increases
    return np.asarray(node_losses[tree.child_count == 0].sum() + np.cumsum(step_increases))


@dataclass(frozen=True)
class SubtreeErrors:
    """The held-out error of each candidate subtree, largest first, and its standard error."""

    mean: FloatArray
    standard_error: FloatArray

    @staticmethod
    def from_loss_sums(loss_sums: FloatArray, weights: FloatArray) -> SubtreeErrors:
        total_weight = weights.sum()
        mean = loss_sums[0] / total_weight
        clipped_mean = np.minimum(mean, _MAX_LOSS_TO_SQUARE)
        squared_deviations = (
            loss_sums[2]
            - 2 * clipped_mean * loss_sums[1]
            + clipped_mean**2 * np.square(weights).sum()
        )
        return SubtreeErrors(mean, np.sqrt(np.maximum(squared_deviations, 0)) / total_weight)

    def choose_step(self, se_rule: float = 0) -> int:
        """Return the step of the smallest subtree within `se_rule` standard errors of the best."""
        tolerance = RELATIVE_TOLERANCE * 1e-3 * self.mean.max()
        best_step = np.flatnonzero(self.mean <= self.mean.min() + tolerance)[-1]
        max_error = self.mean[best_step] + se_rule * self.standard_error[best_step] + tolerance
        return int(np.flatnonzero(self.mean <= max_error)[-1])


def find_steps_for_alpha(path_alphas: FloatArray, alpha: FloatArray | float) -> IntArray:
    """Return the step of the smallest optimal subtree at each `alpha`."""
    return np.asarray(np.searchsorted(path_alphas, alpha * (1 + RELATIVE_TOLERANCE), "right") - 1)


def compute_validation_errors(
    path: PruningPath, validation: Dataset, workers: WorkerPool
) -> SubtreeErrors:
    loss_sums = path.compute_held_out_losses(validation, np.arange(validation.row_count), workers)
    return SubtreeErrors.from_loss_sums(loss_sums, validation.effective_weights)


def find_reduced_error_leaves(tree: Tree, validation: Dataset) -> BoolArray:
    """Return a mask of nodes whose validation loss as a leaf is at most their pruned subtree's."""
    leaf_loss, subtree_loss = np.zeros((2, tree.node_count))
    effective_weights = validation.effective_weights
    for visits in trace_decision_paths(tree, validation.values, None, terminal_only=False):
        loss = validation.objective.compute_losses(
            tree.prediction[visits.node], validation.targets[visits.row]
        )
        loss *= visits.fraction * effective_weights[visits.row]
        leaf_loss += sum_by_group(visits.node, loss, tree.node_count)
        subtree_loss += sum_by_group(visits.node, loss * visits.is_terminal, tree.node_count)
    tree_passes.accumulate_subtree_costs(tree.parent, leaf_loss, subtree_loss)
    return leaf_loss <= subtree_loss * (1 + RELATIVE_TOLERANCE)
