"""A small random forest whose score is shown beside a refined tree that has no teacher."""

from dataclasses import replace

import numpy as np

from treecli.core.arrays import IntArray
from treecli.core.grow.histogram.bagging import BaggingOptions, grow_forest
from treecli.core.grow.histogram.binning import BinnedDataset
from treecli.core.grow.params import GrowthParams
from treecli.core.refine.search_table import SearchTable
from treecli.core.refine.teacher import get_max_features, get_min_leaf
from treecli.core.tree.ensemble import Ensemble
from treecli.core.workers import WorkerPool

# The training rows are limited to about this many rows × features per split, within this range.
_SAMPLE_CELLS, _SAMPLE_ROW_RANGE = 200_000, (10_000, 40_000)
TREE_COUNT = 30
# Without the teacher's stacking, so few trees need larger leaves to give stable means and ranks.
_MIN_LEAF_ROWS = 5


def fit_reference_forest(
    table: SearchTable, positions: IntArray, seed: int, workers: WorkerPool
) -> Ensemble:
    """Fit to a sample of `positions`, without class weights, which the caller applies."""
    sample_size = np.clip(_SAMPLE_CELLS // get_max_features(table.rows), *_SAMPLE_ROW_RANGE)
    dataset = table.sample_rows(positions, int(sample_size))
    min_leaf = _MIN_LEAF_ROWS * float(dataset.weights.mean()) if dataset.output_size <= 2 else None
    if dataset.schema.is_poisson:
        min_leaf = max(min_leaf or 0, get_min_leaf(dataset) or 0)
    options = BaggingOptions(TREE_COUNT, get_max_features(dataset), GrowthParams(min_leaf=min_leaf))
    binned = BinnedDataset.from_ranks(dataset, workers)
    dataset = replace(dataset, class_weights=None)
    return grow_forest(dataset, binned, options, [seed], workers).ensemble
