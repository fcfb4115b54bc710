"""The interface between `Grower` and the splitters, which find and apply the best splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from treecli.core.arrays import BoolArray, FloatArray, IntArray
from treecli.core.grow.params import SplitParams
from treecli.core.objective import Objective
from treecli.core.schema import Schema


@dataclass(frozen=True)
class NodeBatch:
    """Nodes that are grown together. Each splitter subclasses it to track their rows."""

    # Includes class weights.
    weight: FloatArray
    # Shape (node_count, output_size): the weight of each class, or the mean for regression.
    value: FloatArray
    variance: FloatArray

    @property
    def node_count(self) -> int:
        return len(self.weight)

    @property
    def first_row(self) -> IntArray | int:
        """Sort key for nodes of the same depth, if they are not added from left to right."""
        return 0

    @classmethod
    def from_statistics(
        cls, objective: Objective, statistics: FloatArray, *subclass_fields: Any
    ) -> Self:
        """Build a batch from the objective's statistics, which have one row per node."""
        weight, value = objective.get_weight(statistics), objective.get_value(statistics)
        variance = objective.compute_impurity(statistics) / objective.gain_scale
        return cls(*map(np.ascontiguousarray, (weight, value, variance)), *subclass_fields)

    def select_nodes(self, nodes: BoolArray | IntArray | slice) -> Self:
        return replace(
            self, weight=self.weight[nodes], value=self.value[nodes], variance=self.variance[nodes]
        )


@dataclass(frozen=True)
class SplitCandidates:
    """The best split per node and feature. Arrays have shape (node_count, feature_count)."""

    # The decrease in weight × impurity, or -1 where the feature has no split.
    gain: FloatArray
    split_info: FloatArray
    # The cut of a numeric feature, in the splitter's own encoding.
    cut: IntArray

    def compute_gain_ratio(self, weight: FloatArray) -> FloatArray:
        has_ratio = (self.gain > 0) & (self.split_info > 0)
        impurity_decrease = self.gain / weight[:, None]
        return np.divide(
            impurity_decrease,
            self.split_info,
            out=np.zeros_like(impurity_decrease),
            where=has_ratio,
        )

    def select_nodes(self, nodes: IntArray) -> SplitCandidates:
        return SplitCandidates(self.gain[nodes], self.split_info[nodes], self.cut[nodes])


class NodeTests(NamedTuple):
    """One test per listed node: a cut between two values, or a category-to-branch mapping."""

    # Indices into the batch of nodes that were split.
    node: IntArray
    feature: IntArray
    # The values on both sides of a cut. `high` is NaN if it separates non-missing from missing.
    low: FloatArray
    high: FloatArray
    flipped: BoolArray
    score: FloatArray
    category_count: IntArray
    category: IntArray
    category_branch: IntArray


class Splits(NamedTuple):
    child_count: IntArray
    # The branch learned for missing values, or -1.
    missing_to: IntArray
    # The primary splits, followed by any surrogates, best first.
    tests: list[NodeTests]


class Frontier[Level: NodeBatch](Protocol):
    """Nodes that have been split, but whose children have not been created yet."""

    def make_batches(self) -> Sequence[tuple[slice, Frontier[Level]]]:
        """Return (node slice, frontier) batches, or none if all the children fit in memory."""

    def make_children(self, is_growing: Callable[[Level], BoolArray]) -> Level:
        """Return the children from left to right. Only growing ones need to be searchable."""


class Splitter[Level: NodeBatch](Protocol):
    @property
    def schema(self) -> Schema: ...

    @property
    def params(self) -> SplitParams: ...

    @property
    def row_count(self) -> int: ...

    def make_root(self) -> Level: ...

    def find_candidates(self, nodes: Level) -> SplitCandidates: ...

    def split_nodes(
        self, nodes: Level, feature: IntArray, candidates: SplitCandidates
    ) -> tuple[Splits, Frontier[Level]]: ...
