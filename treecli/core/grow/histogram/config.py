"""Inputs of the histogram engine, shared by all trees grown on one binned dataset."""

from collections.abc import Callable
from dataclasses import dataclass

from treecli.core.arrays import FloatArray
from treecli.core.grow.histogram.binning import BinnedDataset
from treecli.core.grow.histogram.node_table import NodeTable
from treecli.core.grow.params import GrowthParams, SplitParams
from treecli.core.kernels.subtree_builder import SubtreeBuilder


@dataclass(frozen=True)
class HistogramConfig:
    """Data and parameters for binary splits with a learned branch for missing values."""

    binned: BinnedDataset
    targets: FloatArray
    split_params: SplitParams
    # For regression, `min_gain` is in the target's squared units.
    growth_params: GrowthParams
    # Number of features sampled at each node; None for all.
    max_features: int | None = None
    # A nominal feature's gain is scaled by the fraction that remains after correcting for chance,
    # and that fraction must exceed this value. A negative value disables the correction.
    min_corrected_gain_fraction: float = -1
    # Whether each numeric feature is tried at one random cut, as in extremely randomized trees.
    uses_random_cuts: bool = False
    # Class probabilities of shape (rows, classes), which replace `targets` if given.
    soft_labels: FloatArray | None = None
    # Whether every row has a weight of 1.
    is_unweighted: bool = False

    @property
    def stride(self) -> int:
        """The number of statistics per bin. Σ w·r² is needed only to bound cuts within bins."""
        if not self.split_params.is_regression:
            return self.split_params.output_size
        return 3 if self.binned.values.size else 2

    @property
    def max_depth(self) -> int:
        return 2**62 if self.growth_params.max_depth is None else self.growth_params.max_depth

    def make_builder(
        self, check_interrupt: Callable[[], None], tree_count: int = 1, max_rows: int | None = None
    ) -> SubtreeBuilder:
        """Return a builder for one thread, with capacity for `tree_count` trees.

        It periodically calls `check_interrupt`, which may raise an exception to cancel the growth.
        """
        max_rows = max_rows or len(self.targets)
        max_leaves = min(
            max_rows, self.growth_params.max_leaves or max_rows, 2 ** min(self.max_depth, 62)
        )
        capacity = max(2 * max_leaves * tree_count, len(self.split_params.is_nominal))
        return SubtreeBuilder(self, NodeTable.allocate_nodes(capacity), max_rows, check_interrupt)
