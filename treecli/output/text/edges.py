"""Vectorized branch labels, for trees too large to traverse node by node.

Numeric intervals, which are most branches of such a tree, are intersected in arrays. Any other
branch is formatted from its `Condition`. A branch is identified by the index of its child node.
"""

from itertools import pairwise

import numpy as np

from treecli.core.arrays import IntArray
from treecli.core.model.conditions import BranchConditions, Condition
from treecli.core.model.model import Model
from treecli.messages import escape_control_characters
from treecli.output.text import formatting


class EdgeLabels:
    def __init__(self, model: Model, conditions: BranchConditions) -> None:
        self.model, self.conditions, tree = model, conditions, model.tree
        self._feature_names = [escape_control_characters(column.name) for column in model.features]
        self._condition_cache: dict[int, Condition] = {}
        # The root has no incoming branch, so its feature is -1.
        split_test, parent = tree.first_test[tree.parent[1:]], tree.parent[1:]
        self.feature = np.concatenate([[-1], tree.tests.feature[split_test]])
        self._previous_branch = self._find_previous_branches()
        branch = np.arange(1, tree.node_count) - tree.first_child[parent]
        threshold = tree.tests.threshold[split_test]
        is_upper = branch != tree.tests.flipped[split_test]
        self._low = np.append(-np.inf, np.where(is_upper, threshold, -np.inf))
        self._high = np.append(np.inf, np.where(is_upper, np.inf, threshold))
        takes_missing = (tree.missing_to[parent] == branch) & (tree.test_count[parent] == 1)
        self._allows_missing = np.append(True, takes_missing)
        # For each node, the branch nearest the root on its path that tests the same feature.
        self._first_branch = np.arange(tree.node_count)
        level_starts = np.flatnonzero(np.diff(tree.depth, append=-1)) + 1
        for start, stop in pairwise(level_starts.tolist()):
            level, previous = slice(start, stop), self._previous_branch[start:stop]
            self._low[level] = np.maximum(self._low[level], self._low[previous])
            self._high[level] = np.minimum(self._high[level], self._high[previous])
            self._allows_missing[level] &= self._allows_missing[previous]
            self._first_branch[level] = np.where(
                previous > 0, self._first_branch[previous], self._first_branch[level]
            )
        is_numeric = np.append(False, tree.tests.category_count[split_test] == 0)
        self._is_interval = is_numeric & (self._low < self._high)

    def _find_previous_branches(self) -> IntArray:
        """Return each node's nearest ancestor branch on the same feature, or 0 if there is none."""
        parent = self.model.tree.parent
        previous, pending = parent.copy(), np.arange(1, len(parent))
        while len(pending):
            ancestors = previous[pending]
            pending = pending[(ancestors > 0) & (self.feature[ancestors] != self.feature[pending])]
            previous[pending] = parent[previous[pending]]
        return previous

    def format_labels(self, max_categories: int) -> list[str]:
        """Return each node's branch label, as `formatting.format_condition` does with `before`."""
        previous_branches, nodes = self._previous_branch, np.arange(1, len(self._previous_branch))
        labels = ["", *self._format_intervals(nodes, previous_branches[1:])]
        has_missing = np.array([*(column.has_gaps for column in self.model.features), False])
        for node in np.flatnonzero(self._allows_missing & has_missing[self.feature]).tolist():
            labels[node] += formatting.OR_MISSING
        for node in nodes[~self._is_interval[1:]].tolist():
            after, previous = self._get_condition(node), previous_branches.item(node)
            before = self._get_condition(previous) if previous else Condition(after.feature)
            labels[node] = formatting.format_condition(
                self.model.features[after.feature], after, before, max_categories
            )
        return labels

    def format_clauses(self, nodes: IntArray, max_categories: int) -> list[str]:
        """Return each node's path condition on non-missing values of the feature tested last."""
        clauses = self._format_intervals(nodes, np.zeros_like(nodes))
        for index in np.flatnonzero(~self._is_interval[nodes]).tolist():
            condition = self._get_condition(nodes.item(index))._replace(allows_missing=False)
            clauses[index] = formatting.format_condition(
                self.model.features[condition.feature], condition, max_categories=max_categories
            )
        return clauses

    def find_last_tests(self, end_nodes: IntArray) -> tuple[IntArray, IntArray]:
        """Return the last branch on each feature along the path to each of `end_nodes`.

        The result is (branches, offsets), with path i in branches[offsets[i]:offsets[i + 1]], in
        the order in which its features are first tested.
        """
        is_seen = np.zeros((len(end_nodes), len(self._feature_names)), bool)
        path_indices, nodes = np.flatnonzero(end_nodes), end_nodes[end_nodes > 0]
        path_chunks, node_chunks = [path_indices[:0]], [nodes[:0]]
        while len(path_indices):
            features = self.feature[nodes]
            is_new = ~is_seen[path_indices, features]
            is_seen[path_indices, features] = True
            path_chunks.append(path_indices[is_new])
            node_chunks.append(nodes[is_new])
            nodes = self.model.tree.parent[nodes]
            path_indices, nodes = path_indices[nodes > 0], nodes[nodes > 0]
        path_indices, nodes = np.concatenate(path_chunks), np.concatenate(node_chunks)
        order = np.argsort(path_indices * len(self.feature) + self._first_branch[nodes])
        return nodes[order], np.searchsorted(path_indices[order], np.arange(len(end_nodes) + 1))

    def _format_intervals(self, nodes: IntArray, ancestors: IntArray) -> list[str]:
        """Return the interval text of each node, or "" if its branch is not a numeric interval.

        A bound is omitted if the node's entry in `ancestors` implies it. The root implies none.
        """
        columns = self.model.features
        names = self._feature_names
        format_interval = formatting.format_interval
        features = np.where(self._is_interval[nodes], self.feature[nodes], -1).tolist()
        lows, highs = self._low[nodes], self._high[nodes]
        bounds = (lows, highs, lows > self._low[ancestors], highs < self._high[ancestors])
        intervals = zip(*(array.tolist() for array in bounds), strict=True)
        return [
            "" if feature < 0 else format_interval(names[feature], columns[feature], *interval)
            for feature, interval in zip(features, intervals, strict=True)
        ]

    def _get_condition(self, node: int) -> Condition:
        """Return the branch's condition, intersected with its ancestors' on the same feature."""
        chain, cache = [node], self._condition_cache
        while chain[-1] and chain[-1] not in cache:
            chain.append(self._previous_branch.item(chain[-1]))
        for ancestor, descendant in pairwise(reversed(chain)):
            parent = self.model.tree.parent.item(descendant)
            # Cache the siblings too, so that a multiway split is decoded only once.
            children = zip(
                self.conditions.get_children(parent),
                self.conditions.get_node_conditions(parent),
                strict=True,
            )
            for child, condition in children:
                cache[child] = cache[ancestor].intersect(condition) if ancestor else condition
        return cache[node]
