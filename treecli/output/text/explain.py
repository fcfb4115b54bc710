"""Describe each row's decision path in a short sentence."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.constants import FRACTIONAL
from treecli.core.model.conditions import BranchConditions
from treecli.core.model.model import Model
from treecli.core.tree.traversal import NodeVisits, find_terminal_nodes, trace_decision_paths
from treecli.errors import OptionError
from treecli.messages import escape_control_characters
from treecli.output.text import formatting
from treecli.output.text.edges import EdgeLabels

# Fallback reasons: why a split's primary test could not route a row.
_MISSING, _UNSEEN_IN_TRAINING, _UNSEEN_AT_SPLIT = 1, 2, 3
_REASON_TEXTS = {
    _MISSING: "is missing",
    _UNSEEN_IN_TRAINING: "has a value unseen in training",
    _UNSEEN_AT_SPLIT: "has a value unseen at this split",
}
# A node, the fallback reason, and the surrogate test that routed the row or -1.
Fallback = tuple[int, int, int]
# A larger category set is replaced by the row's own category.
_MAX_LISTED_CATEGORIES = 8


class Explainer:
    """Builds one sentence for all rows that share a decision path and the same fallbacks."""

    def __init__(self, model: Model) -> None:
        if model.is_ensemble:
            raise OptionError(
                "--explain needs a single tree, and this model is an ensemble. Use show "
                "--importance to see what it relies on, or fit without --algo for a single tree."
            )
        self.model, self.tree, self.conditions = model, model.tree, BranchConditions(model)
        # Infinite for a feature that is not categorical.
        self._category_counts = np.array(
            [len(column.categories) or np.inf for column in model.features]
        )
        self._has_many_categories = np.array(
            [len(column.categories) > _MAX_LISTED_CATEGORIES for column in model.features]
        )
        self.edges = EdgeLabels(model, self.conditions)
        # Lazy caches by node: the clause of its branch, and the sentence for a row with no
        # fallback. Both are empty where a category set is too large to list.
        self._clauses, self._sentences = np.empty((2, self.tree.node_count), object)
        self._has_clause, self._has_sentence = np.zeros((2, self.tree.node_count), bool)

    def __call__(self, values: FloatArray) -> tuple[list[str], IntArray]:
        """Return the sentences, and each row's index into them.

        `values` has shape (feature_count, row_count).
        """
        if self.tree.node_count == 1:
            return ["the tree is a single leaf"], np.zeros(values.shape[1], np.int64)
        # Non-missing numbers need no fallback, so the leaf, which is faster to find, determines the
        # sentence.
        is_simple = ~np.isnan(values).any(axis=0) & np.isinf(self._category_counts).all()
        simple_indices, traced_indices = np.flatnonzero(is_simple), np.flatnonzero(~is_simple)
        sentence_indices = np.empty(len(is_simple), np.int64)
        end_nodes, sentence_indices[simple_indices] = np.unique(
            find_terminal_nodes(self.tree, values, simple_indices), return_inverse=True
        )
        sentences: list[str] = self._get_default_sentences(end_nodes).tolist()
        values, offset = np.take(values, traced_indices, axis=1), 0
        for visits in trace_decision_paths(self.tree, values, None, terminal_only=False):
            batch_sentences, batch_indices = self._explain_batch(
                _drop_fractional_visits(visits), values
            )
            sentence_indices[traced_indices[offset : offset + len(batch_indices)]] = (
                batch_indices + len(sentences)
            )
            sentences += batch_sentences
            offset += len(batch_indices)
        return sentences, sentence_indices

    def _get_default_sentences(self, end_nodes: IntArray) -> NDArray[np.object_]:
        """Return the sentence for a row that reaches each of `end_nodes` with no fallback."""
        uncached_nodes = np.unique(end_nodes[~self._has_sentence[end_nodes]])
        _, clauses, offsets = self._get_path_clauses(uncached_nodes)
        paths = (clauses[start:stop] for start, stop in pairwise(offsets))
        self._sentences[uncached_nodes] = [
            f"if {' and '.join(path)}" if all(path) else "" for path in paths
        ]
        self._has_sentence[uncached_nodes] = True
        return np.asarray(self._sentences[end_nodes])

    def _get_path_clauses(self, end_nodes: IntArray) -> tuple[list[int], list[str], list[int]]:
        """Return the features and clauses on the paths to `end_nodes`, and each path's offset."""
        nodes, offsets = self.edges.find_last_tests(end_nodes)
        uncached_nodes = np.unique(nodes[~self._has_clause[nodes]])
        self._clauses[uncached_nodes] = list(
            map(
                _discard_if_truncated,
                self.edges.format_clauses(uncached_nodes, _MAX_LISTED_CATEGORIES),
            )
        )
        self._has_clause[uncached_nodes] = True
        return self.edges.feature[nodes].tolist(), self._clauses[nodes].tolist(), offsets.tolist()

    def _explain_batch(self, visits: NodeVisits, values: FloatArray) -> tuple[list[str], IntArray]:
        """Return the distinct sentences for `visits`, and each row's index into them."""
        tree = self.tree
        end_nodes = visits.node[np.flatnonzero(np.diff(visits.row, append=-1))]
        primary_test = tree.first_test[visits.node]
        fallback_indices = np.flatnonzero(
            (visits.test != primary_test) & (tree.child_count[visits.node] > 0)
        )
        node = visits.node[fallback_indices]
        test = visits.test[fallback_indices]
        row = visits.row[fallback_indices]
        feature = tree.tests.feature[primary_test[fallback_indices]]
        value = values[feature, row]
        reason = np.where(
            np.isnan(value),
            _MISSING,
            np.where(
                value >= self._category_counts[feature], _UNSEEN_IN_TRAINING, _UNSEEN_AT_SPLIT
            ),
        )
        row = row - visits.row[0]
        # A 64-bit hash of the path and its fallbacks groups the rows without a Python loop.
        path_hashes = _hash_integers(end_nodes)
        np.add.at(
            path_hashes, row, _hash_integers((node.astype(np.int64) * 4 + reason << 31) + test + 1)
        )
        batch_values = values[:, visits.row[0] : visits.row[-1] + 1]
        path_hashes += self._hash_row_categories(visits, batch_values)
        _, example_rows, sentence_indices = np.unique(
            path_hashes, return_index=True, return_inverse=True
        )
        end_nodes = end_nodes[example_rows]
        bounds = np.searchsorted(row, [example_rows, example_rows + 1])
        sentences = self._get_default_sentences(end_nodes)
        custom_indices = np.flatnonzero((bounds[0] < bounds[1]) | (sentences == ""))
        features, clauses, offsets = self._get_path_clauses(end_nodes[custom_indices])
        fallbacks = list(zip(node.tolist(), reason.tolist(), test.tolist(), strict=True))
        cases = np.stack(
            [
                custom_indices,
                example_rows[custom_indices],
                end_nodes[custom_indices],
                *bounds[:, custom_indices],
            ],
            axis=1,
        )
        for (index, example_row, end_node, fallback_start, fallback_stop), (start, stop) in zip(
            cases.tolist(), pairwise(offsets), strict=True
        ):
            path = dict(zip(features[start:stop], clauses[start:stop], strict=True))
            sentences[index] = self._build_sentence(
                end_node,
                path,
                fallbacks[fallback_start:fallback_stop],
                batch_values[:, example_row],
            )
        return sentences.tolist(), sentence_indices

    def _hash_row_categories(self, visits: NodeVisits, batch_values: FloatArray) -> IntArray:
        """Hash, for each row, the categories that its sentence may name instead of a large set."""
        hashes = np.zeros(batch_values.shape[1], np.int64)
        if self._has_many_categories.any():
            routed_indices = np.flatnonzero((visits.test >= 0) & (visits.is_terminal == 0))
            feature = self.tree.tests.feature[visits.test[routed_indices]]
            has_many_categories = self._has_many_categories[feature]
            feature = feature[has_many_categories]
            row = visits.row[routed_indices[has_many_categories]] - visits.row[0]
            np.add.at(
                hashes,
                row,
                _hash_integers(
                    _hash_integers(batch_values[feature, row].astype(np.int64)) + feature
                ),
            )
        return hashes

    def _build_sentence(
        self,
        end_node: int,
        clauses: dict[int, str],
        fallbacks: list[Fallback],
        row_values: FloatArray,
    ) -> str:
        """Join `clauses`, keyed by feature, replacing those of features that had a fallback."""
        surrogates_by_feature: dict[int, list[str]] = {}
        suffix = ""
        for node, reason, test in fallbacks:
            feature = self.conditions.feature[self.conditions.first_test[node]]
            surrogate_clauses = surrogates_by_feature.setdefault(feature, [])
            if node == end_node:
                is_fractional = (
                    reason == _MISSING and self.conditions.missing_to[node] == FRACTIONAL
                )
                suffix = (
                    ", so its branches are blended" if is_fractional else ", so this node answers"
                )
                clauses.pop(feature, None)
            elif test >= 0:
                surrogate_clauses.append(self._format_surrogate(node, test, end_node, row_values))
            clauses[feature] = (
                f"{escape_control_characters(self.model.features[feature].name)} "
                f"{_REASON_TEXTS[reason]}"
            )
            if surrogate_clauses:
                clauses[feature] += f" ({' and '.join(dict.fromkeys(surrogate_clauses))} stood in)"
        clause_texts = (
            clause or self._format_row_category(feature, row_values)
            for feature, clause in clauses.items()
        )
        return f"if {' and '.join(clause_texts)}{suffix}"

    def _format_surrogate(self, node: int, test: int, end_node: int, row_values: FloatArray) -> str:
        """Return the condition of the surrogate `test` for the branch from `node` to `end_node`."""
        while self.tree.parent[end_node] != node:
            end_node = self.tree.parent[end_node]
        condition = self.conditions.get_test_conditions(test)[
            end_node - self.conditions.first_child[node]
        ]
        column = self.model.features[condition.feature]
        clause = formatting.format_condition(
            column, condition, max_categories=_MAX_LISTED_CATEGORIES
        )
        return _discard_if_truncated(clause) or self._format_row_category(
            condition.feature, row_values
        )

    def _format_row_category(self, feature: int, row_values: FloatArray) -> str:
        column = self.model.features[feature]
        return (
            f"{escape_control_characters(column.name)} is "
            f"{escape_control_characters(column.categories[int(row_values[feature])])}"
        )


def _discard_if_truncated(clause: str) -> str:
    """Return `clause`, or "" if its category set was truncated."""
    return "" if clause.endswith(" more}") and ", … " in clause else clause


def _drop_fractional_visits(visits: NodeVisits) -> NodeVisits:
    """Keep each row's visits up to the node at which FRACTIONAL divides it among the branches."""
    is_whole_row = visits.fraction == 1
    return (
        visits
        if is_whole_row.all()
        else NodeVisits._make(np.asarray(column)[is_whole_row] for column in visits)
    )


def _hash_integers(values: IntArray) -> IntArray:
    hashes = values.astype(np.int64) + 1
    for multiplier in (0x3C79AC492BA7B653, 0x1C69B3F74AC4AE35):
        hashes = (hashes ^ hashes >> 29) * multiplier
    return hashes ^ hashes >> 32
