# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Surrogate splits: for each feature, the test that agrees most with a node's primary split.

Agreement is the weight of the rows that a test sends to the same child as the primary split.
`signed_weights` has, by position, +weight for a row that the primary split sends left, -weight for
one that it sends right, and 0 for one that it cannot route.
"""

from typing import Any

import cython
import numpy as np

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)

# Agreements that differ by less than this fraction of the node's weight are tied.
TIE_TOLERANCE = cython.declare(cython.double, 1e-9)


@cython.final
@cython.cclass
class SurrogateSearch:
    """Surrogate search over the nodes of a level. Each thread needs its own instance."""

    order: cython.int[:, ::1]
    row_indices: cython.int[::1]
    starts: cython.longlong[::1]
    stops: cython.longlong[::1]
    is_nominal: cython.uchar[::1]
    signed_weights: cython.double[::1]
    side_weights: cython.double[:, ::1]
    tie_branches: cython.int[::1]
    min_weight: real

    # State for the current node and feature. The side weights count only the rows in which both
    # this feature and the primary feature are non-missing.
    non_missing_stop: index
    left_weight: real
    right_weight: real
    agreement: real
    cut: index
    run_start: cython.longlong[::1]
    run_branch: cython.int[::1]

    def __init__(self, level: Any, params: Any, primary_split: Any) -> None:
        self.order, self.row_indices = level.order, level.row_indices
        self.starts, self.stops, self.is_nominal = level.starts, level.stops, params.is_nominal
        self.signed_weights = primary_split.signed_weights
        self.side_weights = primary_split.side_weights
        self.tie_branches = primary_split.tie_branches
        self.min_weight = 2 * params.min_row_weight * (1 - TIE_TOLERANCE)
        self.run_start = np.empty(params.max_category_count + 1, np.int64)
        self.run_branch = np.empty(params.max_category_count + 1, np.int32)

    def score_features(
        self, tile: Any, agreement: cython.double[:, ::1], cut: cython.int[:, ::1]
    ) -> None:
        """Write the agreement and cut of the best test of each node and feature in `tile`.

        Both arrays have shape (node_count, feature_count). A negative cut sends low values right.
        """
        node: index
        feature: index
        first_node: index = tile.first_node
        stop_node: index = tile.stop_node
        first_feature: index = tile.first_feature
        stop_feature: index = tile.stop_feature
        with cython.nogil:
            for node in range(first_node, stop_node):
                for feature in range(first_feature, stop_feature):
                    self.init_feature(node, feature)
                    if self.is_nominal[feature]:
                        self.search_categories(node, feature)
                    else:
                        self.search_cuts(node, feature)
                    agreement[node, feature], cut[node, feature] = self.agreement, self.cut

    def apply_surrogates(self, tests: Any, row_branches: cython.int[::1]) -> None:
        """Apply `tests`, which has at most one surrogate per node, and fill in its categories.

        `row_branches` is indexed by position. Only its negative (unrouted) entries are assigned.
        """
        test_features: cython.int[::1] = tests.feature
        test_cuts: cython.int[::1] = tests.cut
        category_count: cython.int[::1] = tests.category_count
        category_row: cython.int[::1] = tests.category_row
        category_branch: cython.int[::1] = tests.category_branch
        node: index
        run: index
        with cython.nogil:
            for node in range(self.starts.shape[0]):
                feature: index = test_features[node]
                if feature < 0:
                    continue
                self.init_feature(node, feature)
                start: index = self.starts[node]
                if not self.is_nominal[feature]:
                    cut: index = abs(test_cuts[node])
                    self.assign_unrouted_rows(
                        row_branches, feature, start, cut, test_cuts[node] < 0
                    )
                    self.assign_unrouted_rows(
                        row_branches, feature, cut, self.non_missing_stop, test_cuts[node] > 0
                    )
                    continue
                for run in range(self.search_categories(node, feature)):
                    if self.run_branch[run] >= 0:
                        position: index = self.run_start[run]
                        category_index: index = start + category_count[node]
                        category_row[category_index] = self.row_indices[
                            self.order[feature, position] >> 2
                        ]
                        category_branch[category_index] = self.run_branch[run]
                        category_count[node] += 1
                        self.assign_unrouted_rows(
                            row_branches,
                            feature,
                            position,
                            self.run_start[run + 1],
                            category_branch[category_index],
                        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def assign_unrouted_rows(
        self,
        row_branches: cython.int[::1],
        feature: index,
        start: index,
        stop: index,
        branch: cython.int,
    ) -> cython.void:
        position: index
        for position in range(start, stop):
            if row_branches[self.order[feature, position] >> 2] < 0:
                row_branches[self.order[feature, position] >> 2] = branch

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def init_feature(self, node: index, feature: index) -> cython.void:
        """Find the rows that lack `feature`, and exclude them from the node's side weights."""
        self.left_weight, self.right_weight = self.side_weights[node, 0], self.side_weights[node, 1]
        position: index = self.stops[node]
        while position > self.starts[node] and self.order[feature, position - 1] & 2:
            position -= 1
            signed_weight: real = self.signed_weights[self.order[feature, position] >> 2]
            self.left_weight -= (abs(signed_weight) + signed_weight) / 2
            self.right_weight -= (abs(signed_weight) - signed_weight) / 2
        self.non_missing_stop, self.agreement, self.cut = position, 0, 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def search_cuts(self, node: index, feature: index) -> cython.void:
        """Set `cut` and `agreement` from the best cut that has `min_weight` on both sides."""
        position: index
        total_weight: real = self.left_weight + self.right_weight
        prefix_weight: real = 0
        signed_sum: real = 0
        min_agreement: real = 0
        for position in range(self.starts[node], self.non_missing_stop):
            entry: cython.int = self.order[feature, position]
            direct_agreement: real = self.right_weight + signed_sum
            flipped_agreement: real = self.left_weight - signed_sum
            agreement: real = max(direct_agreement, flipped_agreement)
            if (
                agreement > min_agreement
                and entry & 1
                and min(prefix_weight, total_weight - prefix_weight) >= self.min_weight
            ):
                self.agreement, min_agreement = agreement, agreement + TIE_TOLERANCE * total_weight
                self.cut = position if direct_agreement >= flipped_agreement else -position
            signed_sum += self.signed_weights[entry >> 2]
            prefix_weight += abs(self.signed_weights[entry >> 2])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def search_categories(self, node: index, feature: index) -> index:
        """Assign each category to the side with most of its weight, and return the category count.

        This sets `agreement`, and `run_start` and `run_branch` for each category's run of entries.
        """
        tolerance: real = TIE_TOLERANCE * (self.left_weight + self.right_weight)
        default_branch: cython.int = self.tie_branches[node]
        if abs(self.left_weight - self.right_weight) > tolerance:
            default_branch = self.right_weight > self.left_weight
        run_count: index = 0
        position: index = self.starts[node]
        while position < self.non_missing_stop:
            self.run_start[run_count] = position
            signed_sum: real = 0
            weight: real = 0
            while position == self.run_start[run_count] or (
                position < self.non_missing_stop and not self.order[feature, position] & 1
            ):
                signed_sum += self.signed_weights[self.order[feature, position] >> 2]
                weight += abs(self.signed_weights[self.order[feature, position] >> 2])
                position += 1
            self.agreement += (weight + abs(signed_sum)) / 2
            self.run_branch[run_count] = (
                default_branch if abs(signed_sum) <= tolerance else signed_sum < 0
            )
            run_count += 1
        self.run_start[run_count] = self.non_missing_stop
        # Like rpart, discard a test that disagrees on fewer than two rows, but keep a perfect one.
        if tolerance < self.left_weight + self.right_weight - self.agreement < self.min_weight:
            self.agreement = 0
        return run_count
