"""A record of the split decisions made during growth, for `fit --steps`."""

from dataclasses import dataclass
from enum import IntEnum

from treecli.core.arrays import FloatArray
from treecli.core.schema import Schema
from treecli.core.tree.tree import Tree


class StopReason(IntEnum):
    """Why a node is a leaf."""

    NONE = 0
    PURE = 1
    MAX_DEPTH = 2
    MIN_ROWS = 3
    NO_SPLIT = 4
    MIN_GAIN = 5
    MAX_LEAVES = 6


@dataclass(frozen=True)
class NodeTrace:
    """The split search results at one node.

    `gain` is the impurity decrease per feature, negative for a feature with no valid split.
    """

    stop_reason: StopReason
    gain: FloatArray | None = None
    gain_ratio: FloatArray | None = None
    average_gain: float = 0


@dataclass(frozen=True)
class GrowthTrace:
    """The unpruned tree, the schema of all features, and a trace per node."""

    schema: Schema
    tree: Tree
    nodes: list[NodeTrace]
