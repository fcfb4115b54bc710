"""Rank a table's features at one node, as `gini` and `gain` do."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from treecli.api.model import DataSource
from treecli.core.workers import WorkerPool
from treecli.data.options import ColumnOptions, ReadOptions
from treecli.errors import OptionError
from treecli.observer import Observer
lazy from treecli.cluster import commands
lazy from treecli.core.learn.options import find_poisson_flag
lazy from treecli.data.loading import read_training_data
lazy from treecli.steps.ranking import FeatureRanking, rank_dataset_features
lazy from treecli.steps.where import filter_rows


class RankedNode(NamedTuple):
    ranking: FeatureRanking
    row_count: float
    left_out: dict[str, str]


def rank_features(
    data: DataSource,
    criterion: str = "gini",
    where: Sequence[str] = (),
    observer: Observer | None = None,
    *,
    cluster: str | None = None,
    **options: Any,
) -> RankedNode:
    read_options, column_options = ReadOptions.pop_from(options), ColumnOptions.pop_from(options)
    implied_task = ("classification", "Information gain") if criterion == "entropy" else None
    has_exposure = column_options.exposure is not None
    if flag := find_poisson_flag(None if criterion == "gini" else criterion, has_exposure):
        implied_task = "regression", flag
        if cluster is not None:
            raise OptionError(f"{flag} does not go with --cluster. Leave one of them out.")
    if options:
        raise TypeError(f"rank_features() has no option {min(options)!r}")
    observer = observer or Observer()
    if cluster is not None:
        return RankedNode(
            *commands.rank_on_cluster(
                cluster,
                data,
                read_options,
                column_options,
                implied_task,
                criterion,
                where,
                observer,
            )
        )
    with WorkerPool(None, observer.progress) as workers:
        training = read_training_data(
            data, read_options, column_options, implied_task, workers, observer
        )
        node = filter_rows(training, tuple(where))
        for note in node.notes:
            observer.note(note)
        return RankedNode(
            rank_dataset_features(node.dataset, criterion, workers),
            node.row_count,
            training.left_out,
        )
