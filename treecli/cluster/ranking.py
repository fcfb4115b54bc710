"""Feature ranking for `gini` and `gain`, from one histogram per feature.

Each histogram is converted to a small weighted dataset with the same sums, which the single-machine
ranking code then scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from treecli.cluster.growing import shards
from treecli.cluster.growing.splitter import DistributedSplitter
from treecli.cluster.reading.blocks import BlockReader, Partition
from treecli.cluster.reading.training import DistributedDataset, compute_table_statistics
from treecli.cluster.runtime.cluster import Cluster
from treecli.core.arrays import FloatArray
from treecli.core.dataset import Dataset
from treecli.core.grow.histogram.binning import BinMapper
from treecli.core.grow.params import GrowthParams, SplitParams
from treecli.core.grow.presorted.level import SortedLevel
from treecli.core.schema import Schema
from treecli.core.workers import WorkerPool
from treecli.data.clauses import WhereClause
from treecli.steps import ranking as local_ranking
from treecli.steps.ranking import FeatureRanking, FeatureScore, ImpurityCalculator
from treecli.steps.where import list_ranked_features

# A bin's variance below this fraction of its mean square is rounding error.
_VARIANCE_TOLERANCE = 1e-11


@dataclass(frozen=True)
class _PerFeatureRanking(FeatureRanking):
    feature_rankings: list[FeatureRanking]

    def get_feature_ranking(self, feature: int) -> FeatureRanking:
        return self.feature_rankings[feature]


def filter_rows(
    cluster: Cluster, table: DistributedDataset, where: Sequence[str]
) -> DistributedDataset:
    """Return `table` restricted to the rows that pass `where`, with notes on the clauses."""
    reader, notes = table.reader, []
    for clause in [WhereClause.from_text(text, table.schema.features) for text in where]:
        function = partial(_count_clause_outcomes, reader, clause)
        totals_future = cluster.map_and_merge("Selecting", function, table.partitions, np.add)
        passing_weight, non_missing_weight, missing_count = cluster.get_result(
            totals_future
        ).tolist()
        passing_fraction = passing_weight / (non_missing_weight or 1)
        if not passing_weight:
            raise clause.make_empty_result_error()
        notes += clause.format_notes(int(missing_count), passing_fraction)
        reader = replace(
            reader, clauses=(*reader.clauses, (clause, passing_fraction)), group_names=()
        )
    filtered_table = compute_table_statistics(cluster, table.partitions, reader, None)
    return replace(filtered_table, left_out=table.left_out, notes=notes)


def _count_clause_outcomes(
    reader: BlockReader, clause: WhereClause, partition: Partition
) -> FloatArray:
    """Return [passing weight, non-missing weight, missing row count] for `clause`."""
    totals = np.zeros(3)
    for block in reader.read_blocks(partition):
        passes, is_missing = clause.evaluate_values(block.dataset.values[clause.feature])
        totals += (
            block.dataset.weights[passes].sum(),
            block.dataset.weights[~is_missing].sum(),
            is_missing.sum(),
        )
    return totals


def rank_features(cluster: Cluster, table: DistributedDataset, criterion: str) -> FeatureRanking:
    mapper = table.mapper
    params = SplitParams.from_dataset(table.make_stub_dataset(), GrowthParams())
    shard_futures, _ = shards.load_shards(cluster, table, None)
    cluster.progress_reporter.begin_stage("Scoring")
    splitter = DistributedSplitter(
        cluster, shard_futures, table.schema, mapper, params, table.row_count, True, 0
    )
    root = splitter.make_root()
    stride = 3 if params.is_regression else params.output_size
    root_histogram = cluster.get_result(splitter.sum_histograms(root, stride))[0].astype(np.float64)
    feature_indices = _select_ranked_features(table)
    schema, feature_rankings = table.schema.select_features(feature_indices), []
    for position, feature in enumerate(feature_indices):
        histogram = root_histogram[mapper.first_bin[feature] : mapper.first_bin[feature + 1]]
        dataset = _convert_histogram_to_dataset(
            table.schema.select_features([feature]), histogram, root.value[0, 0]
        )
        feature_rankings.append(
            _expand_ranking(
                schema, position, _rank_single_feature(dataset, mapper, feature, criterion)
            )
        )
    first, scores = feature_rankings[0], [ranking.scores[0] for ranking in feature_rankings]
    combined_ranking = _PerFeatureRanking(
        first.calculator, first.root, first.statistics, first.impurity, scores, feature_rankings
    )
    local_ranking.sort_scores_by_gain(combined_ranking)
    return combined_ranking


def _select_ranked_features(table: DistributedDataset) -> list[int]:
    """Return the feature indices, except --where features that are now constant.

    If that excludes every feature, all are returned.
    """
    constant_features = {
        clause.feature for clause, _ in table.reader.clauses
    } & table.constant_features
    return list_ranked_features(len(table.schema.features), constant_features)


def _convert_histogram_to_dataset(schema: Schema, histogram: FloatArray, mean: float) -> Dataset:
    """Return a one-feature dataset with the same sums as `histogram`.

    Each (bin, class) pair becomes two rows of half its weight. For regression, each bin becomes two
    rows with targets at its mean ± standard deviation. The feature values are the bin codes, with
    NaN for the missing bin.
    """
    if schema.target.categories:
        bin_codes, class_codes = np.nonzero(histogram)
        weights = histogram[bin_codes, class_codes]
        targets = np.repeat(class_codes.astype(np.float64), 2)
    else:
        bin_codes = np.flatnonzero(histogram[:, 0])
        weights = histogram[bin_codes, 0]
        mean_residual, mean_square = histogram[bin_codes, 1:].T / weights
        variance = mean_square - mean_residual**2
        standard_deviation = np.sqrt(
            np.where(variance > _VARIANCE_TOLERANCE * mean_square, variance, 0)
        )
        targets = (mean + mean_residual[:, None] + standard_deviation[:, None] * [-1, 1]).ravel()
    values = np.repeat(np.where(bin_codes < len(histogram) - 1, bin_codes, np.nan), 2)
    return Dataset(schema, values[None], targets, np.repeat(weights / 2, 2))


def _rank_single_feature(
    dataset: Dataset, mapper: BinMapper, feature: int, criterion: str
) -> FeatureRanking:
    """Rank a dataset from `_convert_histogram_to_dataset`, overwriting its values.

    Rows are sorted by bin code. The codes are then replaced by each bin's lowest and highest
    values, from which the thresholds are computed.
    """
    workers = WorkerPool(1)
    root = SortedLevel.from_dataset(
        dataset, local_ranking.make_split_params(dataset, criterion), workers
    )
    row_indices, ranks = root.get_non_missing_rows(0)
    bin_indices = mapper.first_bin[feature] + dataset.values[0, row_indices].astype(np.int64)
    dataset.values[0, row_indices] = np.where(
        np.diff(ranks, prepend=-1), mapper.low[bin_indices], mapper.high[bin_indices]
    )
    return local_ranking.rank_dataset_features(dataset, criterion, workers, root)


def _expand_ranking(schema: Schema, feature_index: int, ranking: FeatureRanking) -> FeatureRanking:
    """Expand a one-feature `ranking` to the full `schema`, with its feature at `feature_index`."""
    shape, (score,) = (len(schema.features), ranking.calculator.dataset.row_count), ranking.scores
    values = np.broadcast_to(ranking.calculator.dataset.values, shape)
    return replace(
        ranking,
        calculator=ImpurityCalculator(
            replace(ranking.calculator.dataset, schema=schema, values=values),
            ranking.calculator.objective,
        ),
        root=replace(ranking.root, order=np.broadcast_to(ranking.root.order, shape)),
        scores=[_replace_feature_index(score, feature_index)],
    )


def _replace_feature_index(score: FeatureScore, feature: int) -> FeatureScore:
    if score.split is None:
        return replace(score, feature=feature)
    first, second = (condition._replace(feature=feature) for condition in score.split)
    return replace(score, feature=feature, split=(first, second))
