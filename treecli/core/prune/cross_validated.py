"""Select a tree's size by cross-validation, and score it without selection bias."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.dataset import Dataset
from treecli.core.evaluate.folds import Fold, make_test_subsets, select_tuning_subsets
from treecli.core.evaluate.uncertainty import compute_mean_influence, compute_standard_error
from treecli.core.model.report import ErrorCurve
from treecli.core.prune.cost_complexity import PruningPath, SubtreeErrors, find_steps_for_alpha
from treecli.core.tree.traversal import predict_encoded, predict_outputs
from treecli.core.tree.tree import Tree
from treecli.core.workers import WorkerPool

# Maximum number of subtrees larger than the selected one that the error curve keeps for plotting.
_MAX_LARGER_SUBTREES = 40


class _SubsetResult(NamedTuple):
    """A fold tree's pruning path, and its loss sums on one subset of the fold's test rows."""

    path: PruningPath
    row_indices: IntArray
    loss_sums: FloatArray


class CrossValidatedPruner:
    def __init__(
        self,
        dataset: Dataset,
        folds: Sequence[Fold],
        fold_trees: Sequence[Tree],
        se_rule: float,
        workers: WorkerPool,
    ) -> None:
        self.dataset, self.folds, self.se_rule, self.workers = dataset, folds, se_rule, workers
        self.effective_weights = dataset.effective_weights
        paths = workers.map(PruningPath.from_tree, fold_trees)
        subsets = [
            (paths[fold_index], row_indices)
            for fold_index, row_indices in make_test_subsets(dataset, folds)
        ]
        self.results = workers.map(
            lambda subset: _SubsetResult(
                *subset, subset[0].compute_held_out_losses(dataset, subset[1], workers)
            ),
            subsets,
        )
        self.design_effect = (
            1.0 if dataset.groups is None else self._estimate_design_effect(dataset.groups)
        )

    def _estimate_design_effect(self, groups: IntArray) -> float:
        """Return the factor (>= 1) by which within-group correlation inflates standard errors.

        It is estimated once, on the subtrees with the lowest error.
        """
        path = self.results[0].path
        alpha = path.get_representative_alphas()[
            self._compute_independent_errors(path, self.results).choose_step()
        ]
        predictions = [
            predict_encoded(
                result.path.get_subtree(int(find_steps_for_alpha(result.path.alpha, alpha))),
                self.dataset.values,
                result.row_indices,
            )
            for result in self.results
        ]
        row_indices = np.concatenate([result.row_indices for result in self.results])
        loss = self.dataset.objective.compute_losses(
            np.concatenate(predictions), self.dataset.targets[row_indices]
        )
        influence = compute_mean_influence(loss, self.effective_weights[row_indices])
        independent_error = compute_standard_error(influence, None)
        return (
            max(compute_standard_error(influence, groups[row_indices]) / independent_error, 1)
            if independent_error
            else 1
        )

    def prune_tree(self, tree: Tree) -> tuple[Tree, ErrorCurve]:
        path = PruningPath.from_tree(tree)
        errors = self._compute_errors(path, self.results)
        step = errors.choose_step(self.se_rule)
        larger_steps = np.maximum(
            step - np.geomspace(1, step or 1, _MAX_LARGER_SUBTREES).round(), 0
        )
        kept_steps = np.union1d(larger_steps, np.arange(step, len(path.alpha))).astype(int)
        curve = ErrorCurve(
            path.leaves[kept_steps], errors.mean[kept_steps], errors.standard_error[kept_steps]
        )
        return path.get_subtree(step), curve

    def predict_held_out(self, tree: Tree) -> list[FloatArray]:
        """Return each fold's test outputs, pruned at the alpha that the other subsets select.

        The candidate alphas are those of `tree`, so this scores the rule that `prune_tree` applies.
        """
        path = PruningPath.from_tree(tree)
        is_held_out = np.any([fold.test for fold in self.folds], axis=0)
        output_indices = np.cumsum(is_held_out) - 1
        outputs = np.empty((output_indices[-1] + 1, self.dataset.output_size))

        def predict_subset(index: int) -> None:
            result = self.results[index]
            tuning_results = select_tuning_subsets(self.dataset, self.folds, self.results, index)
            alpha = path.get_representative_alphas()[
                self._compute_errors(path, tuning_results).choose_step(self.se_rule)
            ]
            pruned = result.path.get_subtree(int(find_steps_for_alpha(result.path.alpha, alpha)))
            outputs[output_indices[result.row_indices]] = predict_outputs(
                pruned, self.dataset.values, result.row_indices
            )

        self.workers.map(predict_subset, range(len(self.results)))
        if len(self.folds) == 1:
            return [outputs]
        return [outputs[output_indices[fold.test]] for fold in self.folds]

    def _compute_errors(self, path: PruningPath, results: Sequence[_SubsetResult]) -> SubtreeErrors:
        errors = self._compute_independent_errors(path, results)
        return SubtreeErrors(errors.mean, errors.standard_error * self.design_effect)

    def _compute_independent_errors(
        self, path: PruningPath, results: Sequence[_SubsetResult]
    ) -> SubtreeErrors:
        alphas = path.get_representative_alphas()
        loss_sums = sum(
            result.loss_sums[:, find_steps_for_alpha(result.path.alpha, alphas)]
            for result in results
        )
        row_indices = np.concatenate([result.row_indices for result in results])
        return SubtreeErrors.from_loss_sums(
            np.asarray(loss_sums), self.effective_weights[row_indices]
        )
