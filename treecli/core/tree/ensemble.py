"""Tree ensembles: random forests and boosted trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Literal, overload

import numpy as np

from treecli.core.arrays import FloatArray, IntArray, compute_offsets
from treecli.core.impurity import CLASS_TIE_TOLERANCE, compute_proportions
from treecli.core.kernels.ensemble_predictor import EnsemblePredictor
from treecli.core.objective import Objective
from treecli.core.schema import Column
from treecli.core.tree.packed import PackedTrees, get_nominal_flags
from treecli.core.tree.routing_table import RoutingTable
from treecli.core.tree.tree import Tree
from treecli.core.workers import WorkerPool

# Rows routed through one tree before moving to the next, so that the tree stays in cache.
_ROWS_PER_CHUNK = 15_000

# How class weights are applied to the mean vote of trees grown without them. "class-weights"
# multiplies the vote by them. "softmax" first converts boosting's summed votes to probabilities.
VoteTransform = Literal["none", "class-weights", "softmax"]


@dataclass(frozen=True, eq=False)
class Ensemble(Sequence[Tree]):
    """Packed trees whose outputs are averaged with `weights`. Indexing unpacks one tree."""

    parts: tuple[PackedTrees, ...]
    weights: FloatArray
    features: tuple[Column, ...]
    objective: Objective
    # Hard voting: each tree votes for its leaf's majority class instead of its class proportions.
    winner_takes_all: bool = False
    vote_transform: VoteTransform = "none"

    def __getstate__(self) -> dict[str, object]:
        """Return only the dataclass fields, because the cached predictors cannot be pickled."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __len__(self) -> int:
        return len(self.weights)

    @overload
    def __getitem__(self, index: int) -> Tree: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Tree]: ...
    def __getitem__(self, index: int | slice) -> Tree | Sequence[Tree]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        index = range(len(self))[index]
        part_index = int(np.searchsorted(self._tree_offsets, index, "right")) - 1
        tree = self.parts[part_index].unpack_tree(
            index - self._tree_offsets[part_index], self.features, self.objective
        )
        if self.winner_takes_all:
            one_hot = np.eye(self.objective.output_size)
            return replace(tree, output=one_hot[tree.prediction.astype(np.int64)])
        return tree

    @cached_property
    def _tree_offsets(self) -> IntArray:
        """The index of each part's first tree, followed by the total tree count."""
        return compute_offsets(np.array([len(part) for part in self.parts]))

    @property
    def leaf_count(self) -> int:
        return sum(part.leaf_count for part in self.parts)

    @property
    def depth(self) -> int:
        return max(part.depth for part in self.parts)

    def find_used_features(self) -> IntArray:
        # Leaves have feature -1, which indexes the extra last element.
        is_used = np.zeros(len(self.features) + 1, bool)
        for part in self.parts:
            is_used[part.feature] = True
            if is_used.all():
                break
        return np.flatnonzero(is_used[:-1])

    def renumber_features(self, feature_indices: IntArray) -> Ensemble:
        if len(feature_indices) == len(self.features):
            return self
        parts = tuple(part.renumber_features(feature_indices) for part in self.parts)
        return replace(self, parts=parts, features=tuple(self.features[i] for i in feature_indices))

    @cached_property
    def _predictors(self) -> list[EnsemblePredictor]:
        with WorkerPool() as workers:
            return workers.map(
                lambda part: make_predictor(part, self.features, self.winner_takes_all), self.parts
            )

    def predict_outputs(
        self, values: FloatArray, row_indices: IntArray | None = None
    ) -> FloatArray:
        """Return the weighted mean vote, shape (rows, outputs), before `transform_votes`."""
        row_indices = (
            np.arange(values.shape[1], dtype=np.int32)
            if row_indices is None
            else row_indices.astype(np.int32)
        )
        vote_sums = np.zeros((len(row_indices), self.objective.output_size))
        for chunk_start in range(0, len(row_indices), _ROWS_PER_CHUNK):
            chunk = slice(chunk_start, chunk_start + _ROWS_PER_CHUNK)
            chunk_values = self._mask_unseen_ordinal_levels(
                np.take(values, row_indices[chunk], axis=1)
            )
            chunk_rows = np.arange(chunk_values.shape[1], dtype=np.int32)
            for predictor, start, stop in zip(
                self._predictors, self._tree_offsets, self._tree_offsets[1:], strict=False
            ):
                predictor.accumulate_votes(
                    chunk_values, chunk_rows, self.weights[start:stop], vote_sums[chunk]
                )
        return np.asarray(vote_sums / self.weights.cumsum()[-1])

    def iter_leaves(self, values: FloatArray) -> Iterator[IntArray]:
        """Yield, for each tree, the index in that tree of each row's leaf."""
        values = self._mask_unseen_ordinal_levels(values.copy())
        rows = np.arange(values.shape[1], dtype=np.int32)
        for part, predictor in zip(self.parts, self._predictors, strict=True):
            for tree_index in range(len(part)):
                predictor.find_leaves(tree_index, values, rows, leaves := np.empty_like(rows))
                yield leaves - part.roots.item(tree_index)

    def scale_means(self, factor: float, impurity_factor: float = 1) -> Ensemble:
        """Multiply a regression ensemble's leaf means and impurities."""
        parts = tuple(
            replace(part, mean=part.mean * factor, variance=part.variance * impurity_factor)
            for part in self.parts
            if part.mean is not None and part.variance is not None
        )
        return replace(self, parts=parts)

    def transform_votes(self, votes: FloatArray, class_weights: FloatArray | None) -> FloatArray:
        """Return the model's outputs, given the mean `votes` from `predict_outputs`."""
        if self.vote_transform == "none" or class_weights is None:
            return votes
        if self.vote_transform == "softmax":
            votes = np.exp((votes - votes.max(axis=1, keepdims=True)) * self.weights.sum())
        return compute_proportions(votes * class_weights)

    def _mask_unseen_ordinal_levels(self, values: FloatArray) -> FloatArray:
        """Set ordinal levels not seen in training to NaN, in place."""
        for feature_values, feature in zip(values, self.features, strict=True):
            if feature.ordered:
                feature_values[feature_values >= len(feature.categories)] = np.nan
        return values


def make_predictor(
    trees: PackedTrees, features: Sequence[Column], winner_takes_all: bool = False
) -> EnsemblePredictor:
    leaf_values = trees.weight if trees.mean is None else trees.mean
    if winner_takes_all:
        class_counts = trees.item_count[trees.feature < 0]
        starts = compute_offsets(class_counts)[:-1]
        proportions = leaf_values / np.repeat(np.add.reduceat(leaf_values, starts), class_counts)
        majority_indices = np.flatnonzero(
            proportions
            >= np.repeat(np.maximum.reduceat(proportions, starts), class_counts)
            - CLASS_TIE_TOLERANCE
        )
        leaf_values = np.zeros(len(leaf_values))
        leaf_values[majority_indices[np.searchsorted(majority_indices, starts)]] = 1
    table = RoutingTable.allocate_nodes(len(trees.feature), trees.item)
    return EnsemblePredictor(trees, table, get_nominal_flags(features), leaf_values)
