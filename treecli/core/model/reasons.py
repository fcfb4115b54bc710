"""Each row's largest path contributions (Saabas, 2014), for a tree or a forest."""

from collections.abc import Iterator

import numpy as np

from treecli.core import limits
from treecli.core.arrays import FloatArray, IntArray
from treecli.core.kernels import contributions
from treecli.core.model.model import Model
from treecli.core.tree.ensemble import Ensemble
from treecli.core.tree.traversal import trace_decision_paths
from treecli.errors import OptionError

# Rows × features in one chunk of effects.
_CELLS_PER_CHUNK = 500_000
# Effects below this fraction of the largest change at a split are rounding error.
_RELATIVE_TOLERANCE = 1e-12
_MAX_REASONS = 1_000


class ReasonFinder:
    """Explains the prediction, or the positive or predicted class's probability. Thread-safe."""

    def __init__(self, model: Model, reason_count: int) -> None:
        if isinstance(reason_count, bool) or reason_count not in range(1, _MAX_REASONS + 1):
            raise OptionError(
                f"--reasons must be from 1 to {_MAX_REASONS:,}, not {reason_count!r}."
            )
        if isinstance(model.trees, Ensemble) and model.trees.winner_takes_all:
            raise OptionError(
                "--reasons is for trees and forests: AdaBoost's votes have no path contributions. "
                "Fit with --algo forest."
            )
        self.model, self.reason_count = model, int(reason_count)
        self.follows_prediction = not model.is_regression and model.schema.positive is None
        output_count = len(model.class_names) if self.follows_prediction else 1
        limits.check_memory(
            16 * model.leaves * (output_count + 1), "--reasons", "Use --positive, or fewer --trees."
        )
        self.tables = [self._make_table(model.get_member(i)) for i in range(len(model.trees))]
        max_change = max(np.abs(changes).max() for _, changes in self.tables)
        self.min_effect = _RELATIVE_TOLERANCE * max_change

    def _make_table(self, member: Model) -> tuple[IntArray, FloatArray]:
        """Return the `links` and `changes` of `contributions.add_path_effects`."""
        tree, values = member.tree, member.node_probabilities
        if member.schema.positive is not None:
            values = values[:, [member.schema.positive]]
        features = np.pad(tree.tests.feature, (0, 1))[tree.first_test[tree.parent]]
        changes = (values - values[tree.parent]) / len(self.model.trees)
        return np.column_stack([tree.parent, features]).astype(np.int32), np.ascontiguousarray(
            changes
        )

    def find_reasons(self, values: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return features and effects of shape (reasons, rows). A missing reason has feature -1."""
        chunk_count = values.size // _CELLS_PER_CHUNK + 1
        chunks = map(np.ascontiguousarray, np.array_split(values, chunk_count, axis=1))
        features, effects = zip(*map(self._find_chunk_reasons, chunks), strict=True)
        return np.hstack(features), np.hstack(effects)

    def _find_chunk_reasons(self, values: FloatArray) -> tuple[IntArray, FloatArray]:
        model, row_count = self.model, values.shape[1]
        output_indices = np.zeros(row_count, np.int32)
        if self.follows_prediction:
            output_indices[:] = model.predict_encoded(values)
        effects = np.zeros(values.shape[::-1])
        for tree_index, rows, nodes, fractions in self._iter_terminal_nodes(values):
            links, changes = self.tables[tree_index]
            contributions.add_path_effects(
                links, changes, rows, nodes, fractions, output_indices, effects
            )
        top_features = np.full((self.reason_count, row_count), -1, np.int32)
        top_effects = np.zeros(top_features.shape)
        contributions.find_top_effects(
            effects, not model.is_regression, self.min_effect, top_features, top_effects
        )
        return top_features, top_effects

    def _iter_terminal_nodes(
        self, values: FloatArray
    ) -> Iterator[tuple[int, IntArray, IntArray, FloatArray]]:
        """Yield a tree's index with rows, the nodes where they stop, and their fractions there."""
        if isinstance(self.model.trees, Ensemble):
            rows, fractions = np.arange(values.shape[1], dtype=np.int32), np.ones(values.shape[1])
            for tree_index, leaves in enumerate(self.model.trees.iter_leaves(values)):
                yield tree_index, rows, leaves, fractions
            return
        for visits in trace_decision_paths(self.model.tree, values, None, terminal_only=True):
            yield 0, visits.row, visits.node, visits.fraction
