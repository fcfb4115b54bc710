"""A fitted model's pruning path, its errors, and the subtree that the options select."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from treecli.core.arrays import FloatArray
from treecli.core.dataset import Dataset
from treecli.core.model.model import Model
from treecli.core.prune.cost_complexity import (
    PruningPath,
    SubtreeErrors,
    compute_validation_errors,
    find_reduced_error_leaves,
    find_steps_for_alpha,
    sum_leaf_losses,
)
from treecli.core.prune.refined_loss import (
    compute_training_losses,
    compute_validation_losses,
    has_ranking_loss,
)
from treecli.core.workers import WorkerPool
from treecli.errors import OptionError

METHODS = ("cost-complexity", "reduced-error")


@dataclass(frozen=True)
class PruningResult[ModelT: Model]:
    path: PruningPath
    validation_error: FloatArray | None
    # NaN at the steps that the model's error curve lacks.
    cv_error: FloatArray
    cv_standard_error: FloatArray
    # The step of `path` that gives `pruned`, or None after reduced-error pruning or a merge.
    chosen_step: int | None
    pruned: ModelT


def check_request(
    method: str, alpha: float | None, max_leaves: int | None, has_validation: bool
) -> None:
    if method not in METHODS:
        raise OptionError(f"--method must be one of {', '.join(METHODS)}, not {method!r}.")
    if alpha is not None and max_leaves is not None:
        raise OptionError("Give --alpha or --leaves, not both.")
    if alpha is not None and not 0 <= alpha < inf:
        raise OptionError(f"--alpha must be a number of 0 or more, not {alpha}.")
    if max_leaves is not None and max_leaves < 1:
        raise OptionError(f"--leaves must be 1 or more, not {max_leaves}.")
    if method == "reduced-error" and (not has_validation or (alpha, max_leaves) != (None, None)):
        raise OptionError(
            "--method reduced-error needs --validation, and takes no --alpha or --leaves."
        )


def merge_leaves[ModelT: Model](model: ModelT, groups: Sequence[Sequence[int]]) -> ModelT:
    """Make one leaf of the smallest subtree that holds each group of leaf numbers."""
    tree = model.tree
    is_collapsed = np.zeros(tree.node_count, bool)
    for group in groups:
        text = ",".join(map(str, group))
        if len(set(group)) < 2:
            raise OptionError(f"--merge {text} needs two or more leaves, as in --merge 3,4.")
        if min(group) < 1 or max(group) > tree.leaf_count:
            raise OptionError(f"--merge {text}: the leaves are numbered 1 to {tree.leaf_count:,}.")
        member_counts = tree.sum_subtrees(np.isin(tree.leaf_number, group))
        is_collapsed[np.flatnonzero(member_counts == len(set(group)))[-1]] = True
    merged = tree.collapse_nodes(is_collapsed, overrides_forced=True)
    return model.replace_tree(merged, is_on_pruning_path=False)


def choose_subtree[ModelT: Model](
    model: ModelT,
    method: str,
    alpha: float | None,
    max_leaves: int | None,
    validation: Dataset | None,
) -> PruningResult[ModelT]:
    """Return the pruning path and the selected subtree. `check_request` validates the arguments."""
    path = PruningPath.from_tree(
        model.tree, compute_training_losses(model) if has_ranking_loss(model) else None
    )
    errors, chosen_step = None, 0
    if validation:
        validation = replace(validation, class_weights=model.class_weights)
        with WorkerPool() as workers:
            errors = compute_validation_errors(path, validation, workers)
        chosen_step = errors.choose_step()
        if has_ranking_loss(model):
            node_losses = compute_validation_losses(model, validation)
            losses = sum_leaf_losses(model.tree, path.collapse_step, node_losses)
            chosen_step = SubtreeErrors(losses, np.zeros(len(losses))).choose_step()
    if alpha is not None:
        # An alpha copied from the printed table selects that step, even if it was rounded down.
        matching_steps = [
            step
            for step, step_alpha in enumerate(path.alpha.tolist())
            if float(f"{step_alpha:.6g}") == alpha
        ]
        chosen_step = max([int(find_steps_for_alpha(path.alpha, alpha)), *matching_steps[:1]])
    if max_leaves is not None:
        if path.leaves[-1] > max_leaves:
            raise OptionError(
                f"--leaves is {max_leaves}, but the forced splits make {path.leaves[-1]:,} leaves. "
                "To remove one, use --merge."
            )
        chosen_step = int(np.argmax(path.leaves <= max_leaves))
    cv_statistics = np.full((2, len(path.alpha)), np.nan)
    if curve := model.report.error_curve:
        _, steps, curve_indices = np.intersect1d(path.leaves, curve.leaves, return_indices=True)
        cv_statistics[:, steps] = curve.error[curve_indices], curve.standard_error[curve_indices]
    validation_error = errors.mean if errors else None
    if validation and method == "reduced-error":
        tree = model.tree.collapse_nodes(find_reduced_error_leaves(model.tree, validation))
        return PruningResult(
            path,
            validation_error,
            cv_statistics[0],
            cv_statistics[1],
            None,
            model.replace_tree(tree, is_on_pruning_path=False),
        )
    pruned = model.replace_tree(path.get_subtree(chosen_step), is_on_pruning_path=True)
    return PruningResult(
        path, validation_error, cv_statistics[0], cv_statistics[1], chosen_step, pruned
    )
