"""A random forest whose trees are bagged from samples that each fit on one worker."""

from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np

from treecli.cluster.holdout import (
    HoldOutSplit,
    attach_split_keys,
    concatenate_keyed_datasets,
    get_split_keys,
)
from treecli.cluster.reading import hashing
from treecli.cluster.reading.blocks import BlockReader, Partition, concatenate_datasets
from treecli.cluster.reading.training import DistributedDataset
from treecli.cluster.runtime.cluster import Cluster, Future
from treecli.core import limits
from treecli.core.arrays import FloatArray
from treecli.core.dataset import Dataset
from treecli.core.evaluate.cross_validation import score_rows
from treecli.core.evaluate.duplicates import hash_rows
from treecli.core.learn import forest
from treecli.core.learn.job import FitJob
from treecli.core.learn.option_specs import OPTION_SPECS
from treecli.core.learn.options import FitRequest
from treecli.core.model.model import Model
from treecli.core.model.scores import HeldOutScore
from treecli.core.tree.ensemble import Ensemble
from treecli.core.workers import WorkerPool
from treecli.data.infer.sketch import HashArray

# Transferring a sample takes about as long as growing one tree from it.
_TREES_PER_SAMPLE = 5
_MAX_SAMPLE_COUNT = 40


def fit_forest(
    cluster: Cluster, table: DistributedDataset, request: FitRequest, sample_size: int
) -> Model:
    """Fit a forest from samples of about `sample_size` rows each."""
    tree_count = request.options.get("trees", OPTION_SPECS["trees"].default)
    batches = np.array_split(
        np.arange(tree_count), min(-(-tree_count // _TREES_PER_SAMPLE), _MAX_SAMPLE_COUNT)
    )
    hold_out = HoldOutSplit.from_table(cluster, table, request.fold_count, request.seed)
    test_set, samples = _draw_samples(
        cluster, table, hold_out, sample_size, request.seed, len(batches)
    )
    batch_sizes = [len(batch) for batch in batches]
    subforest_futures = cluster.map(
        partial(_grow_trees, request), range(len(batches)), batch_sizes, samples
    )
    del samples
    if test_set is not None:
        votes = cluster.merge_futures(
            np.add, cluster.map(_sum_votes, subforest_futures, [test_set] * len(subforest_futures))
        )
        score_future = cluster.submit(
            partial(_score_votes, tree_count), subforest_futures[0], votes, test_set
        )
    cluster.progress_reporter.begin_stage("Growing", tree_count)
    subforests = []
    for future, batch_size in zip(subforest_futures, batch_sizes, strict=True):
        subforests.append(cluster.get_result(future))
        cluster.progress_reporter.report_progress(batch_size)
        if len(subforests) == 1:
            _check_memory(subforests[0], tree_count)
    model = _merge_forests(table, subforests)
    note = f"Each tree is bagged from a sample of about {subforests[0].rows:,} of the rows."
    held_out = None if test_set is None else cluster.get_result(score_future)
    return model.update_report(held_out=held_out, notes=(note,))


def _draw_samples(
    cluster: Cluster,
    table: DistributedDataset,
    hold_out: HoldOutSplit | None,
    sample_size: int,
    seed: int,
    sample_count: int,
) -> tuple[Future | None, list[Future]]:
    """Return futures of the test set (None without `hold_out`) and of samples that exclude it."""
    function = partial(
        _sample_partition, table.reader, hold_out, sample_size / table.row_count, seed, sample_count
    )
    partition_samples = cluster.map(function, table.partitions)
    samples = [
        cluster.submit(
            concatenate_keyed_datasets, cluster.map(itemgetter(sample_index), partition_samples)
        )
        for sample_index in range(sample_count)
    ]
    test_set = (
        cluster.submit(concatenate_keyed_datasets, cluster.map(itemgetter(-1), partition_samples))
        if hold_out
        else None
    )
    if hold_out and hold_out.duplicates_cross_groups:
        samples = cluster.map(
            _drop_test_duplicates, samples, [cluster.submit(hash_rows, test_set)] * sample_count
        )
    cluster.wait_for_futures("Sampling", partition_samples)
    return test_set, samples


def _drop_test_duplicates(sample: Dataset, test_hashes: HashArray) -> Dataset:
    keep_mask = ~np.isin(hash_rows(sample), test_hashes)
    return sample.select_rows(keep_mask) if keep_mask.any() else sample


def _sample_partition(
    reader: BlockReader,
    hold_out: HoldOutSplit | None,
    sample_fraction: float,
    seed: int,
    sample_count: int,
    partition: Partition,
) -> list[Dataset]:
    """Return `sample_count` samples of `partition`, followed by its test rows if `hold_out`."""
    block_samples = []
    for block in reader.read_blocks(partition):
        dataset = attach_split_keys(block.dataset, get_split_keys(block, False))
        is_held_out, test_subsets = np.zeros(dataset.row_count, bool), []
        if hold_out:
            is_held_out, test_subset = hold_out.split_block(block)
            test_subsets.append(test_subset)
        uniform_arrays = (
            hashing.hash_to_uniform(block.row_numbers, hashing.BAGGING, seed, sample_index)
            for sample_index in range(sample_count)
        )
        block_samples.append(
            [
                dataset.select_rows(~is_held_out & (uniform_values < sample_fraction))
                for uniform_values in uniform_arrays
            ]
            + test_subsets
        )
    return list(map(concatenate_datasets, zip(*block_samples, strict=True)))


def _grow_trees(request: FitRequest, batch_index: int, tree_count: int, sample: Dataset) -> Model:
    seed = int(np.random.default_rng([request.seed, batch_index]).integers(2**63))
    # Fractional size limits are relative to the sample, not to the whole table.
    options = request.resolve_fractional_limits(float(sample.weights.sum())).options
    job = FitJob("forest", {**options, "trees": tree_count}, WorkerPool(1), 0, seed)
    return forest.fit_model(sample, job).update_report(folds=request.fold_count, seed=request.seed)


def _sum_votes(subforest: Model, test_set: Dataset) -> FloatArray:
    assert isinstance(subforest.trees, Ensemble)
    return subforest.trees.predict_outputs(test_set.get_feature_values(subforest.schema)) * len(
        subforest.trees
    )


def _score_votes(
    tree_count: int, subforest: Model, votes: FloatArray, test_set: Dataset
) -> HeldOutScore | None:
    assert isinstance(subforest.trees, Ensemble)
    outputs = subforest.trees.transform_votes(votes / tree_count, test_set.class_weights)
    return (
        score_rows(test_set, np.arange(test_set.row_count), outputs, 0)
        if test_set.row_count
        else None
    )


def _merge_forests(table: DistributedDataset, subforests: list[Model]) -> Model:
    stub_dataset, packed_trees = table.make_stub_dataset(), []
    feature_index_by_name = {
        feature.name: index for index, feature in enumerate(stub_dataset.features)
    }
    tree_count = sum(len(subforest.trees) for subforest in subforests)
    importance = dict.fromkeys(feature_index_by_name, 0.0)
    for subforest in subforests:
        assert isinstance(subforest.trees, Ensemble)
        # Each subforest indexes only the features that it uses. A leaf's feature index, -1, selects
        # the trailing -1.
        feature_indices = np.array(
            [*(feature_index_by_name[feature.name] for feature in subforest.features), -1], np.int32
        )
        packed_trees += [
            replace(packed, feature=feature_indices[packed.feature])
            for packed in subforest.trees.parts
        ]
        for name, loss_increase in (subforest.report.permutation_importance or {}).items():
            importance[name] += loss_increase * len(subforest.trees) / tree_count
    transform = subforests[0].vote_transform
    ensemble = Ensemble(
        tuple(packed_trees),
        np.ones(tree_count),
        stub_dataset.features,
        stub_dataset.objective,
        False,
        transform,
    )
    report = replace(
        subforests[0].report,
        options={**subforests[0].report.options, "trees": tree_count},
        rows=table.row_count,
        grown_leaves=ensemble.leaf_count,
        permutation_importance=importance,
        train_errors=None,
    )
    return Model.from_trees(stub_dataset, ensemble, report)


def _check_memory(first_subforest: Model, tree_count: int) -> None:
    limits.check_memory(
        2
        * first_subforest.leaves
        / len(first_subforest.trees)
        * tree_count
        * forest.BYTES_PER_NODE,
        f"A forest of {tree_count:,} such trees",
        "Raise --min-leaf, or lower --trees.",
    )
