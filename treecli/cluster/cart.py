"""CART on a cluster: grow on all rows, then prune and score using a trial tree grown on 80%."""

from dataclasses import replace
from functools import partial

import numpy as np

from treecli.cluster.growing import shards
from treecli.cluster.growing.growth import get_max_leaves, grow_tree
from treecli.cluster.holdout import HoldOutSplit
from treecli.cluster.reading.training import DistributedDataset
from treecli.cluster.runtime.cluster import Cluster
from treecli.core import limits
from treecli.core.dataset import Dataset
from treecli.core.evaluate.cross_validation import compute_held_out_score
from treecli.core.evaluate.folds import Fold
from treecli.core.evaluate.leakage import describe_leakage
from treecli.core.learn import greedy
from treecli.core.learn.fitting import count_training_errors
from treecli.core.learn.job import FitJob
from treecli.core.learn.options import FitRequest
from treecli.core.model.model import Model
from treecli.core.tree.traversal import predict_outputs
from treecli.core.tree.tree import Tree
from treecli.core.workers import WorkerPool
from treecli.messages import pluralize

# Above MAX_FULL_GROWTH_ROWS rows, and with no options set, min_split is the total weight divided by
# _MIN_SPLIT_DIVISOR. A fully grown tree would be too large to prune on one worker.
MAX_FULL_GROWTH_ROWS, _MIN_SPLIT_DIVISOR = 1_000_000, 25_000
# The memory of a leaf and its parent while the tree is assembled and pruned.
_BYTES_PER_LEAF = 600


def fit_tree(cluster: Cluster, table: DistributedDataset, request: FitRequest) -> Model:
    job = FitJob(
        "cart", request.options, cluster.progress_reporter, request.fold_count, request.seed
    )
    options, notes = greedy.resolve_options(table.make_stub_dataset(), job), table.describe_bins()
    if table.row_count > MAX_FULL_GROWTH_ROWS and not request.options:
        options = replace(options, min_split=float(table.class_counts.sum() // _MIN_SPLIT_DIVISOR))
        notes += (
            f"On so large a table, nodes of under {pluralize(options.min_split, 'row')} are not "
            "split before pruning. --min-split changes that.",
        )
    _check_memory(table, options)
    hold_out = HoldOutSplit.from_table(
        cluster, table, request.fold_count or options.prune == "cv", request.seed
    )
    shard_futures, test_set = shards.load_shards(cluster, table, hold_out)
    full_tree = grow_tree(cluster, table, shard_futures, options, includes_held_out=True)
    trial_tree = None
    if (
        test_set is not None
        and 0 < cluster.get_result(cluster.submit(_get_row_count, test_set)) < table.row_count
    ):
        trial_tree = grow_tree(cluster, table, shard_futures, options, includes_held_out=False)
    del shard_futures
    cluster.progress_reporter.begin_stage("Scoring")
    function = partial(_prune_and_score, request, options, table.make_stub_dataset())
    model: Model = cluster.get_result(
        cluster.submit(function, full_tree, trial_tree, test_set if trial_tree else table.sample)
    )
    return model.update_report(notes=(*notes, *model.report.notes))


def _get_row_count(test_set: Dataset) -> int:
    return test_set.row_count


def _prune_and_score(
    request: FitRequest,
    options: greedy.GreedyOptions,
    stub_dataset: Dataset,
    full_tree: Tree,
    trial_tree: Tree | None,
    dataset: Dataset,
) -> Model:
    """Prune and score `full_tree`.

    `dataset` holds the rows held out from `trial_tree` or, if that is None, a sample of the table.
    """
    job = FitJob("cart", request.options, WorkerPool(1), request.fold_count, request.seed)
    if trial_tree is None:
        stub_dataset = replace(
            stub_dataset, targets=np.zeros(dataset.row_count), weights=dataset.weights
        )
        model = greedy.prune_tree(
            stub_dataset, job, replace(options, prune="none"), full_tree, [], []
        )
    else:
        folds = [Fold(np.zeros(dataset.row_count, bool), np.ones(dataset.row_count, bool))]
        model = greedy.prune_tree(dataset, job, options, full_tree, folds, [trial_tree])
        if job.needs_score and model.held_out is None:
            outputs = [predict_outputs(trial_tree, dataset.values)]
            model = model.update_report(held_out=compute_held_out_score(dataset, folds, outputs))
    return model.update_report(
        train_errors=count_training_errors(model, dataset, job.workers),
        notes=(*model.report.notes, *describe_leakage(model, dataset)),
    )


def _check_memory(table: DistributedDataset, options: greedy.GreedyOptions) -> None:
    """Check that the tree will fit in the client's memory. The rows stay on the workers."""
    # On noisy targets, regression grows one leaf per row, and classification about one per five
    # rows.
    estimated_leaf_count = min(
        table.row_count / (5 if table.schema.target.categories else 1),
        table.class_counts.sum()
        / max(options.min_leaf or 0, options.min_split / 5, table.min_weight),
        # There is at most one leaf per distinct combination of bins.
        2 ** min(np.log2(table.mapper.missing_code + 1).sum(), 100),
        get_max_leaves(options),
    )
    limits.check_memory(
        estimated_leaf_count * _BYTES_PER_LEAF,
        f"A fully grown tree on {table.row_count:,} rows",
        "Set --max-depth, --max-leaves or --min-leaf.",
    )
