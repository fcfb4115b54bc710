"""A training table that stays on the workers, and the statistics of it that the client holds."""

from collections import Counter
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial, reduce
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from treecli.cluster.reading import hashing
from treecli.cluster.reading.blocks import (
    BlockReader,
    EncodedBlock,
    Partition,
    concatenate_datasets,
)
from treecli.cluster.runtime.cluster import Cluster, Future
from treecli.core.arrays import FloatArray
from treecli.core.dataset import Dataset
from treecli.core.evaluate.duplicates import find_duplicates, find_repetition_factor, hash_rows
from treecli.core.grow.histogram.binning import MAX_BINS, BinMapper
from treecli.core.schema import Schema
from treecli.core.workers import WorkerPool
from treecli.data.groups import group_by_entity
from treecli.data.infer import sketch
from treecli.data.infer.plan import InferredSchema
from treecli.data.infer.sketch import HashArray
from treecli.data.statistics import DatasetStatistics, TrainingPlan, sum_exactly
from treecli.messages import format_list

# Size limits of the sample used for bin quantiles and for duplicate and entity detection.
_MAX_SAMPLE_CELLS, _SAMPLE_ROW_RANGE = 4_000_000, (5_000, 200_000)
# If at most this fraction of the sample's rows are repeats, holding equal rows out together is
# harmless.
_MAX_NEGLIGIBLE_REPEAT_FRACTION = 0.02


@dataclass(frozen=True)
class DistributedDataset:
    partitions: list[Partition]
    reader: BlockReader
    mapper: BinMapper
    # The features that have more distinct values than bins.
    quantized_names: list[str]
    # Indices of the features whose non-missing values are all equal. Computed only after --where.
    constant_features: set[int]
    # The usable row count of each partition.
    partition_row_counts: list[int]
    # The row count after --where. A row that passes fractionally counts as that fraction.
    filtered_row_count: float
    # The total weight of each class, or of all rows for regression.
    class_counts: FloatArray
    # The smallest row weight, and the largest absolute target.
    min_weight: float
    target_magnitude: float
    # A sketch of the smallest hashed group keys, if a group column was specified or inferred.
    group_sketch: HashArray | None
    # Whether equal rows are treated as duplicates, which must be held out together.
    equal_rows_are_duplicates: bool
    # The reason for excluding each column that is not a feature.
    left_out: dict[str, str]
    notes: list[str]
    # A feature that determines the target, and could equally be the group column.
    ambiguous_column_name: str | None
    # A random sample of the rows.
    sample: Future = None

    @property
    def schema(self) -> Schema:
        return self.reader.schema

    @property
    def row_count(self) -> int:
        return sum(self.partition_row_counts)

    def make_stub_dataset(self) -> Dataset:
        """Return a one-row dataset, for code that reads only the schema and weights.

        It has the table's class weights, and the row's weight is `min_weight`.
        """
        values, weights = np.zeros((len(self.schema.features), 1)), np.full(1, self.min_weight)
        return Dataset(self.schema, values, np.zeros(1), weights, self.reader.class_weights)

    def describe_bins(self) -> tuple[str, ...]:
        if not self.quantized_names:
            return ()
        verb = "has" if len(self.quantized_names) == 1 else "have"
        return (
            f"{format_list(self.quantized_names, 3)} {verb} over {MAX_BINS} distinct values, "
            "so cuts are tried at quantiles, not between every two values.",
        )


def compute_row_limit(schema: Schema, max_cells: int, min_rows: int, max_rows: int) -> int:
    """Return the row count that fits in `max_cells`, clamped to [`min_rows`, `max_rows`].

    A row takes one cell per feature and one per class.
    """
    cells_per_row = len(schema.features) + len(schema.target.categories)
    return min(max(max_cells // cells_per_row, min_rows), max_rows)


class _BlockSummary(NamedTuple):
    """Mergeable statistics of one or more blocks, with a sample of their rows."""

    statistics: DatasetStatistics
    # The usable row count of each block or, after `_summarize_partition`, of each partition.
    row_counts: list[int]
    filtered_row_count: Fraction
    min_weight: float
    # By feature: the distinct values, or None if there are more than MAX_BINS.
    distinct_values: list[FloatArray | None]
    sample: list[Dataset]

    def merge(self, other: _BlockSummary) -> _BlockSummary:
        return _BlockSummary(
            self.statistics.merge(other.statistics),
            self.row_counts + other.row_counts,
            self.filtered_row_count + other.filtered_row_count,
            min(self.min_weight, other.min_weight),
            [
                None
                if values is None or other_values is None
                else _find_distinct_values(np.append(values, other_values))
                for values, other_values in zip(
                    self.distinct_values, other.distinct_values, strict=True
                )
            ],
            self.sample + other.sample,
        )


def _find_distinct_values(values: FloatArray) -> FloatArray | None:
    """Return the sorted distinct non-missing `values`, or None if there are over MAX_BINS."""
    # A short prefix is enough to reject most continuous columns without a full sort.
    for subset in (values[: 2 * MAX_BINS], values):
        if len(distinct_values := sketch.sort_unique(subset[~np.isnan(subset)] + 0.0)) > MAX_BINS:
            return None
    return distinct_values


def _summarize_block(sample_fraction: float, block: EncodedBlock) -> _BlockSummary:
    dataset = block.dataset
    return _BlockSummary(
        block.compute_statistics(),
        [dataset.row_count],
        sum_exactly(np.zeros(dataset.row_count, np.int64), block.fractions, 1)[0],
        float(dataset.weights.min(initial=np.inf)),
        [
            np.empty(0) if column.is_nominal else _find_distinct_values(values)
            for column, values in zip(dataset.features, dataset.values, strict=True)
        ],
        [
            dataset.select_rows(
                hashing.hash_to_uniform(block.row_numbers, hashing.QUANTILES) < sample_fraction
            )
        ],
    )


def _summarize_partition(
    reader: BlockReader, sample_fraction: float, partition: Partition
) -> _BlockSummary:
    summary = reduce(
        _BlockSummary.merge,
        map(partial(_summarize_block, sample_fraction), reader.read_blocks(partition)),
    )
    return summary._replace(row_counts=[sum(summary.row_counts)])


def compute_table_statistics(
    cluster: Cluster,
    partitions: list[Partition],
    reader: BlockReader,
    inferred_schema: InferredSchema | None,
) -> DistributedDataset:
    """Scan `partitions` once, for the table's statistics, bins and a random sample.

    If `inferred_schema` is None, the schema, group column and weights of `reader` are final.
    """
    sample_size = compute_row_limit(reader.schema, _MAX_SAMPLE_CELLS, *_SAMPLE_ROW_RANGE)
    function = partial(
        _summarize_partition,
        reader,
        sample_size / sum(partition.row_count for partition in partitions),
    )
    summary = cluster.map_and_merge(
        "Computing statistics", function, partitions, _BlockSummary.merge
    )
    table_and_sample = cluster.submit(partial(_plan_training, reader, inferred_schema), summary)
    table: DistributedDataset = cluster.get_result(cluster.submit(itemgetter(0), table_and_sample))
    return replace(
        table, partitions=partitions, sample=cluster.submit(itemgetter(1), table_and_sample)
    )


def _plan_training(
    reader: BlockReader, inferred_schema: InferredSchema | None, summary: _BlockSummary
) -> tuple[DistributedDataset, Dataset]:
    """Return the table, with its final schema and bins but no partitions, and its sample."""
    statistics, sample = summary.statistics, concatenate_datasets(summary.sample)
    plan, class_counts = TrainingPlan(reader.schema, None, 1, {}, []), statistics.class_weight_sums
    if inferred_schema:
        plan = statistics.plan_training(reader.source, inferred_schema, as_given=False)
        class_counts = [class_counts[code] for code in statistics.columns[-1].codes] or class_counts
    # The sample keeps its original class codes, which are only compared with each other.
    sample = replace(sample, schema=plan.schema, values=sample.get_feature_values(plan.schema))
    sample = replace(sample, weights=sample.weights / plan.mean_weight, group_name=plan.group_name)
    if inferred_schema and not plan.group_name and sample.row_count:
        row_count, named_features = statistics.row_count, inferred_schema.named_features
        sample = group_by_entity(
            sample, row_count, named_features, plan.left_out, plan.notes, WorkerPool(1)
        )
    distinct_by_name = dict(
        zip(
            (feature.name for feature in reader.schema.features),
            summary.distinct_values,
            strict=True,
        )
    )
    distinct_by_feature = [distinct_by_name[feature.name] for feature in sample.features]
    value_pairs = zip(distinct_by_feature, sample.values, strict=True)
    table = DistributedDataset(
        [],
        replace(
            reader,
            schema=sample.schema,
            group_names=[sample.group_name] if sample.group_name else [],
            mean_weight=reader.mean_weight * plan.mean_weight,
        ),
        BinMapper.from_samples(
            sample.features,
            [
                sampled_values if distinct_values is None else distinct_values
                for distinct_values, sampled_values in value_pairs
            ],
        ),
        [
            feature.name
            for feature in sample.features
            if distinct_by_name[feature.name] is None and not feature.categories
        ],
        {
            index
            for index, (distinct_values, column_statistics) in enumerate(
                zip(distinct_by_feature, statistics.columns, strict=False)
            )
            if distinct_values is not None
            and len(distinct_values) + len(column_statistics.codes) < 2
            and not inferred_schema
        },
        summary.row_counts,
        float(summary.filtered_row_count),
        np.array(class_counts, np.float64) / plan.mean_weight,
        summary.min_weight / plan.mean_weight,
        max(map(abs, statistics.target_range)),
        statistics.groups[plan.group_name].sketch if plan.group_name else None,
        _are_equal_rows_duplicates(sample),
        plan.left_out,
        plan.notes,
        None if sample.group_name else sample.ambiguous_column_name,
    )
    return table, sample


def are_rows_duplicated(cluster: Cluster, table: DistributedDataset) -> bool:
    """Return whether the rows were duplicated a fixed number of times.

    A random sample hides that, so this rereads the table and samples by each row's content hash.
    """
    sample_fraction = _SAMPLE_ROW_RANGE[1] / table.row_count
    function = partial(_count_sampled_rows, table.reader, sample_fraction)
    hash_counts = cluster.map_and_merge(
        "Counting duplicates", function, table.partitions, Counter.__add__
    )
    return bool(cluster.get_result(cluster.submit(_find_repetition_factor, hash_counts)) > 1)


def _count_sampled_rows(
    reader: BlockReader, sample_fraction: float, partition: Partition
) -> Counter[int]:
    hash_counts: Counter[int] = Counter()
    for block in reader.read_blocks(partition):
        hashes = hash_rows(block.dataset)
        hash_counts.update(
            hashes[hashing.hash_to_uniform(hashes, hashing.QUANTILES) < sample_fraction].tolist()
        )
    return hash_counts


def _find_repetition_factor(hash_counts: Counter[int]) -> int:
    return find_repetition_factor(np.array([1, *hash_counts.values()]))


def _are_equal_rows_duplicates(sample: Dataset) -> bool:
    """Return whether to treat equal rows as duplicates, rather than as equal by chance.

    Sampling separates most duplicates from their originals, but preserves frequent value
    combinations. So the result is True if `sample` has few repeats.
    """
    if (
        len(np.unique(hash_rows(sample)))
        >= (1 - _MAX_NEGLIGIBLE_REPEAT_FRACTION) * sample.row_count
    ):
        return True
    duplicates = find_duplicates(sample)
    return bool(duplicates and duplicates.is_certain)
