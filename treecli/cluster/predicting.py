"""Distributed prediction: workers score their partitions, and the client writes them in order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from treecli.cluster.reading.partitions import read_tables
from treecli.cluster.runtime.cluster import Cluster
from treecli.core.workers import WorkerPool
from treecli.data.table import Header, Source, Table


@dataclass(frozen=True)
class RemoteTableSource:
    """The cluster's equivalent of `TableSource`."""

    cluster: Cluster
    header: Header
    partitions: list[Source]
    notes: Sequence[str]

    def map_blocks[Result](
        self, function: Callable[[Table], Result], _workers: WorkerPool, stage: str
    ) -> Iterator[tuple[Result, float]]:
        """Yield `function`'s result for each block, in order, with the fraction completed."""
        partition_results = self.cluster.stream_results(
            stage, _map_partition_blocks, self.cluster.broadcast_value(function), self.partitions
        )
        for completed_count, results in enumerate(partition_results, 1):
            for result in results:
                yield result, completed_count / len(self.partitions)


def _map_partition_blocks(function: Callable[[Table], Any], partition: Source) -> list[Any]:
    return list(map(function, read_tables(partition)))
