"""Hyperparameters of tree growth."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.dataset import Dataset
from treecli.core.objective import Objective, get_schema_objective
from treecli.core.tree.monotone import get_directions


@dataclass(frozen=True)
class GrowthParams:
    """Size limits are in rows, weighted by row weights but not by class weights."""

    criterion: str = "gini"
    split: str = "subset"
    missing: str = "learned"
    # Enables a minimum size for each side of a cut, the MDL correction, thresholds at data values,
    # and collapsing of subtrees that do not reduce errors.
    c45_rules: bool = False
    max_depth: int | None = None
    max_leaves: int | None = None
    min_split: float = 0
    # None means `SplitParams.min_row_weight`, so that any single row can form a leaf.
    min_leaf: float | None = None
    min_gain: float = 0


@dataclass(frozen=True)
class SplitParams:
    """Growth parameters and feature metadata, in the form that the kernels read."""

    # By feature: 1 if it has unordered categories, and their count (0 for other features).
    is_nominal: NDArray[np.uint8]
    category_counts: IntArray
    max_category_count: int
    # By feature: the monotone constraint on the first output. See `tree/monotone.py`.
    directions: NDArray[np.int8]
    objective: Objective
    split: str
    learns_missing: bool
    c45_rules: bool
    # Whether the search may omit a feature's split that cannot beat that of an earlier feature.
    skips_dominated_splits: bool
    class_weights: FloatArray | None
    # The minimum row weight, capped at 1.
    min_row_weight: float
    min_leaf: float
    # Lookup table of x × log2(x) for integer x, used by the entropy criterion.
    x_log_x: FloatArray

    @property
    def output_size(self) -> int:
        return self.objective.output_size

    @property
    def is_regression(self) -> bool:
        return self.objective.is_regression

    @staticmethod
    def from_dataset(
        dataset: Dataset, params: GrowthParams, scores_all_candidates: bool = False
    ) -> SplitParams:
        category_counts = np.array(
            [len(feature.categories) * feature.is_nominal for feature in dataset.features], np.int64
        )
        objective = get_schema_objective(dataset.schema, params.criterion)
        is_entropy = objective.name == "entropy"
        min_row_weight = float(dataset.weights.min(initial=1))
        integers = np.arange(
            min(dataset.row_count + 1, 1 << 20) if is_entropy else 1, dtype=np.float64
        )
        needs_all_candidates = (
            scores_all_candidates or params.c45_rules or params.criterion == "gain-ratio"
        )
        return SplitParams(
            is_nominal=(category_counts > 0).astype(np.uint8),
            category_counts=category_counts,
            max_category_count=int(category_counts.max(initial=0)),
            directions=get_directions(dataset.schema),
            objective=objective,
            split=params.split,
            learns_missing=params.missing == "learned",
            c45_rules=params.c45_rules,
            skips_dominated_splits=not needs_all_candidates,
            class_weights=dataset.class_weights if dataset.output_size > 1 else None,
            min_row_weight=min_row_weight,
            min_leaf=params.min_leaf or min_row_weight,
            x_log_x=integers * np.log2(np.maximum(integers, 1)),
        )
