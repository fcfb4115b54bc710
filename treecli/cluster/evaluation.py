"""Score a model on labeled rows that stay on the workers."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from treecli.cluster.reading.partitions import PartitionedTable, read_tables
from treecli.cluster.runtime.cluster import Cluster
from treecli.core.dataset import Dataset
from treecli.core.evaluate import metrics
from treecli.core.evaluate.accumulators import (
    ClassificationScores,
    ScoreAccumulator,
)
from treecli.core.evaluate.node_sums import NodeSums
from treecli.core.model.model import Model
from treecli.core.schema import Schema
from treecli.data.labeled import LabeledCounts, LabeledReader, renumber_classes
from treecli.data.options import ReadOptions
from treecli.data.table import Source
from treecli.observer import Observer


class _ScoredBlock(NamedTuple):
    counts: LabeledCounts
    # None if the block has no usable rows.
    scores: ScoreAccumulator | None
    # None unless segments are requested.
    node_sums: NodeSums | None


def evaluate_model(
    cluster: Cluster,
    table: PartitionedTable,
    model: Model,
    read_options: ReadOptions,
    with_segments: bool,
    observer: Observer,
) -> tuple[metrics.Evaluation, NodeSums | None]:
    headers = [table.header, *(partition.header for partition in table.partitions)]
    reader = LabeledReader(model.schema, read_options, headers, model.report.group_name)
    shared_model, counts = cluster.broadcast_value(model), LabeledCounts()
    function = partial(_score_partition, reader, with_segments)
    partition_count = len(table.partitions)
    scored_partitions = cluster.map(
        function, [shared_model] * partition_count, range(partition_count), table.partitions
    )
    cluster.wait_for_futures("Scoring", scored_partitions.copy())
    for partition_counts in cluster.get_results(cluster.map(_get_counts, scored_partitions)):
        for block_counts in partition_counts:
            counts.update(block_counts)
    schema, notes = counts.extend_schema(table.header.source, reader.schema)
    for note in (*table.notes, *notes):
        observer.note(note)
    renumbered_partitions = cluster.map(
        partial(_renumber_blocks, counts.new_classes, len(model.class_names)), scored_partitions
    )
    merged = cluster.merge_futures(_merge_blocks, renumbered_partitions)
    evaluation, node_sums = cluster.get_result(
        cluster.submit(partial(_summarize_evaluation, schema), shared_model, merged)
    )
    return evaluation, node_sums


def _score_partition(
    reader: LabeledReader,
    with_segments: bool,
    model: Model,
    partition_index: int,
    partition: Source,
) -> list[_ScoredBlock]:
    scored_blocks, first_key = [], (partition_index + 1) << 32
    for dataset, counts in map(reader.read_block, read_tables(partition)):
        if dataset.groups is not None:
            # A row with a missing group key (0) gets a unique key.
            unique_keys = first_key + np.arange(dataset.row_count)
            first_key = first_key + dataset.row_count
            dataset = replace(dataset, groups=np.where(dataset.groups, dataset.groups, unique_keys))
        scores = metrics.score_model(model, dataset).merge() if dataset.row_count else None
        node_sums = NodeSums.from_dataset(model, dataset) if with_segments else None
        scored_blocks.append(_ScoredBlock(counts, scores, node_sums))
    return scored_blocks


def _get_counts(blocks: list[_ScoredBlock]) -> list[LabeledCounts]:
    return [block.counts for block in blocks]


def _renumber_blocks(
    new_classes: list[str], known_class_count: int, blocks: list[_ScoredBlock]
) -> _ScoredBlock:
    """Convert each block's local codes for unseen classes to `new_classes` order, and merge."""
    renumbered = []
    for counts, scores, node_sums in blocks:
        if isinstance(scores, ClassificationScores):
            target = renumber_classes(
                scores.target, counts.new_classes, new_classes, known_class_count
            )
            scores = replace(scores, target=target)
        renumbered.append(_ScoredBlock(counts, scores, node_sums))
    return _merge_blocks(*renumbered)


def _merge_blocks(*blocks: _ScoredBlock) -> _ScoredBlock:
    accumulators = [block.scores for block in blocks if block.scores]
    scores = accumulators[0].merge(*accumulators[1:]) if accumulators else None
    sums = [block.node_sums for block in blocks if block.node_sums]
    return _ScoredBlock(LabeledCounts(), scores, sum(sums[1:], sums[0]) if sums else None)


def _summarize_evaluation(
    schema: Schema, model: Model, merged: _ScoredBlock
) -> tuple[metrics.Evaluation, NodeSums | None]:
    assert merged.scores is not None
    dataset = Dataset(schema, np.empty((len(schema.features), 0)), np.empty(0), np.empty(0))
    return metrics.summarize_scores(model, dataset, merged.scores), merged.node_sums
