"""Convert a searched tree to a `Tree` with real-row statistics and smoothed outputs."""

from dataclasses import replace
from math import floor

import numpy as np

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.dataset import Dataset
from treecli.core.impurity import compute_proportions
from treecli.core.refine.distillation import DistillationDataset, count_pair_decimal_places
from treecli.core.refine.search import ScoredTree
from treecli.core.refine.search_table import SearchTable
from treecli.core.refine.threshold_rounding import round_thresholds
from treecli.core.tree.monotone import enforce_monotonicity
from treecli.core.tree.packed import PackedSplit, PackedTrees
from treecli.core.tree.rates import RatePrior, calibrate_outputs
from treecli.core.tree.traversal import find_terminal_nodes, map_row_chunks
from treecli.core.tree.tree import Tree
from treecli.core.workers import WorkerPool

# The weight, in real rows, of the prior that smooths a node's output: the teacher's output or, for
# classification without a teacher, the parent's.
TEACHER_PRIOR_ROWS = 100
_PARENT_PRIOR_ROWS = 1
# A class with no row in a node gets at most this fraction of the top output of those that have.
_MAX_ABSENT_RATIO = 0.95


def build_final_tree(
    scored: ScoredTree, distillation: DistillationDataset, table: SearchTable, positions: IntArray
) -> Tree:
    """Return the tree, with the statistics of the rows of `table` at `positions`.

    `distillation` may have only a sample of those rows.
    """
    rows, splits = table.rows, _describe_splits(scored, distillation, table)
    packed = table.pooling.restore_codes(PackedTrees.from_splits(splits))
    nodes = find_terminal_nodes(packed.unpack_tree(0, rows.features), table.values)
    leaf_indices = np.cumsum(packed.feature < 0) - 1

    def summarize_chunk(chunk: IntArray) -> FloatArray:
        chunk_rows, leaves = rows.select_rows(chunk), leaf_indices[nodes[table.order[chunk]]]
        return rows.objective.summarize_groups(
            chunk_rows.targets, chunk_rows.effective_weights, leaves, scored.leaf_count
        )

    chunk_statistics = map_row_chunks(summarize_chunk, positions, WorkerPool(1))
    statistics = rows.objective.merge_statistics(np.array(chunk_statistics))
    packed = PackedTrees.from_splits(splits, statistics, rows.is_regression)
    packed = table.pooling.restore_codes(packed)
    tree = packed.unpack_tree(0, rows.features, rows.objective)
    is_forced = scored.tree.feature >= distillation.first_forced_feature
    tree = replace(tree, forced_nodes=np.flatnonzero(is_forced & (tree.child_count > 0)))
    has_teacher = distillation.has_synthetic_samples
    teacher_outputs = table.decode_outputs(scored.outputs) if has_teacher else None
    tree = replace(tree, output=_compute_smoothed_outputs(tree, teacher_outputs, rows))
    if rows.schema.is_poisson:
        tree = RatePrior.from_dataset(rows.select_rows(positions)).floor_outputs(tree)
    tree = enforce_monotonicity(tree, rows.schema)
    tree = calibrate_outputs(tree) if rows.schema.is_poisson else tree
    # Rounding moves rows, which can leave a split of rows that all have one class.
    return tree.collapse_nodes(
        (np.count_nonzero(tree.value, axis=1) == 1) & (not tree.is_regression)
    )


def _describe_splits(
    scored: ScoredTree, distillation: DistillationDataset, table: SearchTable
) -> list[PackedSplit | None]:
    """Return each node's split, with a rounded threshold, or None for a leaf.

    A missing value or a category that a node never saw takes the branch with more real rows. Unseen
    categories follow the pooled ones if the node has any.
    """
    tree, dataset = scored.tree, distillation.dataset
    node_thresholds, rows_by_node = round_thresholds(scored, distillation)
    pool_codes = table.pooling.get_pool_codes(len(dataset.features))
    forced_splits = [split for split in distillation.forced.splits if split]
    splits: list[PackedSplit | None] = [None] * len(tree.feature)
    for node in np.flatnonzero(tree.left_child).tolist():
        feature, left = tree.feature.item(node), tree.left_child.item(node)
        if feature >= distillation.first_forced_feature:
            splits[node] = forced_splits[feature - distillation.first_forced_feature]
            continue
        left_weight, right_weight = (
            dataset.weights.take(distillation.select_real_rows(rows_by_node[child])).sum()
            for child in (left, left + 1)
        )
        default_branch = int(right_weight > left_weight)
        branches = tree.get_branches(node, distillation.binned.mapper)
        codes = distillation.binned.get_codes(feature, rows_by_node[node])
        is_present = np.bincount(codes, minlength=len(branches)) > 0
        missing_to = int(branches[-1]) if is_present[-1] else default_branch
        if dataset.features[feature].is_nominal:
            if pool_codes[feature] >= 0 and is_present[pool_codes[feature]]:
                default_branch = int(branches[pool_codes[feature]])
            categories = np.flatnonzero((is_present & (branches != default_branch))[:-1])
            splits[node] = PackedSplit(feature, missing_to, default_branch, None, categories)
        else:
            threshold = _offset_threshold(node_thresholds[node], dataset, feature)
            splits[node] = PackedSplit(feature, missing_to, default_branch, threshold)
    return splits


def _offset_threshold(threshold: float, dataset: Dataset, feature: int) -> float:
    """Put the threshold of a sum of decimals midway between values, clear of rounding error."""
    decimal_places = count_pair_decimal_places(dataset.features[feature], dataset)
    if not decimal_places or threshold == np.inf:
        return threshold
    steps = floor(round(threshold * 10**decimal_places, 6))
    return float(f"{10 * steps + 5}e{-decimal_places - 1}")


def _compute_smoothed_outputs(
    tree: Tree, teacher_outputs: FloatArray | None, dataset: Dataset
) -> FloatArray:
    """Shrink each node's empirical output toward a prior.

    Empirical outputs are unbiased but have high variance; the teacher's have low variance but are
    oversmoothed. Both `teacher_outputs` and the result include class weights.
    """
    if tree.variance is not None:
        pooled_variance = tree.risk[tree.child_count == 0].sum() / tree.weight[0]
        if teacher_outputs is None or not pooled_variance:
            return tree.output
        # Increase the effective row count of nodes with low target variance.
        row_counts = tree.weight / dataset.weights.mean()
        row_counts *= (row_counts + 1) / (tree.variance / pooled_variance * row_counts + 2)
        return _shrink_outputs(tree.output, teacher_outputs, TEACHER_PRIOR_ROWS / row_counts)
    # Class weights determine the predicted class but must not bias the probabilities.
    class_weights = 1 if dataset.class_weights is None else dataset.class_weights
    class_counts = tree.value / class_weights
    proportions = compute_proportions(class_counts)
    priors, prior_rows = proportions[tree.parent], _PARENT_PRIOR_ROWS
    if teacher_outputs is not None:
        priors, prior_rows = (
            compute_proportions(teacher_outputs / class_weights),
            TEACHER_PRIOR_ROWS,
        )
    prior_ratios = prior_rows * dataset.weights.mean() / class_counts.sum(axis=1)
    smoothed = _shrink_outputs(proportions, priors, prior_ratios) * class_weights
    # Smoothing must not make a node predict a class that none of its rows has.
    max_present = smoothed.max(axis=1, where=tree.value > 0, initial=0, keepdims=True)
    smoothed = np.where(
        tree.value > 0, smoothed, np.minimum(smoothed, _MAX_ABSENT_RATIO * max_present)
    )
    return compute_proportions(smoothed)


def _shrink_outputs(
    outputs: FloatArray, priors: FloatArray, prior_ratios: FloatArray
) -> FloatArray:
    """Return the mean of each node's output and prior, weighted 1 to `prior_ratios`.

    The root keeps its output, because the teacher was fitted on exactly its rows.
    """
    prior_fractions = np.append(0, prior_ratios[1:] / (1 + prior_ratios[1:]))
    return np.asarray(outputs + prior_fractions[:, None] * (priors - outputs))
