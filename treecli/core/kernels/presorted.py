# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Split search over the nodes of a `SortedLevel`, whose features are presorted.

`order` has shape (feature_count, position_count). A node occupies positions [`start`, `stop`) of
each feature's order, and its missing values begin at `non_missing_stop`.
"""

from typing import Any

import cython
import numpy as np

from treecli.core import constants
from treecli.core.kernels.criteria import Criterion
from treecli.core.kernels.cuts import CutSearch
from treecli.core.kernels.histogram_search import HistogramSearch

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)

NO_SPLIT = cython.declare(cython.double, constants.NO_SPLIT)


class LevelSearch:
    """Split search over the nodes of a level. Each thread needs its own instance."""

    def __init__(self, level: Any, params: Any) -> None:
        self.order, self.row_indices, self.weights = level.order, level.row_indices, level.weights
        self.residuals, self.starts, self.stops = level.residuals, level.starts, level.stops
        self.is_unweighted, self.is_nominal = level.is_unweighted, params.is_nominal
        self.skips_dominated_splits = params.skips_dominated_splits
        self.criterion = Criterion(level, params)
        self.cut_search = CutSearch(self.criterion, level.order, level)
        self.histogram_search = HistogramSearch(
            self.criterion, params, params.max_category_count + 1
        )
        self.bin_start = np.empty(params.max_category_count + 2, np.int64)

    def score_features(self, tile: Any, candidates: Any) -> None:
        """Write the best split of each node and feature in `tile` to `candidates`.

        The arrays of `candidates` have shape (node_count, feature_count).
        """
        gain: cython.double[:, ::1] = candidates.gain
        split_info: cython.double[:, ::1] = candidates.split_info
        cut: cython.int[:, ::1] = candidates.cut
        node: index
        feature: index
        first_node: index = tile.first_node
        stop_node: index = tile.stop_node
        first_feature: index = tile.first_feature
        stop_feature: index = tile.stop_feature
        with cython.nogil:
            for node in range(first_node, stop_node):
                self.init_node(node)
                for feature in range(first_feature, stop_feature):
                    if not self.skips_dominated_splits:
                        uses_c45_rules: cython.bint = self.criterion.c45_rules
                        self.criterion.min_gain = (
                            self.criterion.tolerance if uses_c45_rules else NO_SPLIT
                        )
                    gain[node, feature], cut[node, feature] = NO_SPLIT, 0
                    if not self.init_feature(feature):
                        continue
                    if self.is_nominal[feature]:
                        self.search_categories(feature)
                    else:
                        self.cut_search.search_cuts(
                            feature, self.start, self.non_missing_stop, self.stop
                        )
                        # A negative cut sends the missing values left.
                        sign: index = -1 if self.cut_search.missing_go_to_left else 1
                        cut[node, feature] = sign * self.cut_search.cut
                    if self.criterion.gain >= 0:
                        gain[node, feature] = self.criterion.gain * self.criterion.gain_scale
                        if not self.skips_dominated_splits:
                            split_info[node, feature] = self.compute_split_info(feature)

    def assign_branches(self, first_node: index, stop_node: index, splits: Any) -> None:
        """Fill in `splits`, a `LevelSplits`, for the nodes in [`first_node`, `stop_node`).

        A row's branch is -1 if its value is missing and the split has no branch for missing values.
        """
        split_features: cython.int[::1] = splits.tests.feature
        split_cuts: cython.int[::1] = splits.tests.cut
        category_count: cython.int[::1] = splits.tests.category_count
        category_row: cython.int[::1] = splits.tests.category_row
        category_branch: cython.int[::1] = splits.tests.category_branch
        child_count: cython.int[::1] = splits.child_count
        missing_to: cython.int[::1] = splits.missing_to
        node: index
        bin_index: index
        self.branch = splits.branch
        with cython.nogil:
            for node in range(first_node, stop_node):
                feature: index = split_features[node]
                self.init_node(node)
                self.init_feature(feature)
                child_count[node], missing_to[node] = 2, -1
                if self.is_nominal[feature]:
                    self.search_categories(feature)
                    if self.histogram_search.is_multiway:
                        child_count[node] = self.histogram_search.bin_count
                    elif self.histogram_search.is_purest:
                        self.histogram_search.split_purest_bin()
                    for bin_index in range(self.histogram_search.bin_count):
                        bin_start: index = self.bin_start[bin_index]
                        branch: cython.int = self.histogram_search.branch[bin_index]
                        self.set_branch(feature, bin_start, self.bin_start[bin_index + 1], branch)
                        if bin_start == self.non_missing_stop:
                            missing_to[node] = branch
                        else:
                            row: index = self.order[feature, bin_start] >> 2
                            category_row[self.start + bin_index] = self.row_indices[row]
                            category_branch[self.start + bin_index] = branch
                            category_count[node] += 1
                else:
                    cut: index = abs(split_cuts[node])
                    self.set_branch(feature, self.start, cut, 0)
                    self.set_branch(feature, cut, self.non_missing_stop, 1)
                    if self.criterion.learns_missing and self.non_missing_stop < self.stop:
                        missing_to[node] = split_cuts[node] > 0
                self.set_branch(feature, self.non_missing_stop, self.stop, missing_to[node])

    def set_branch(self, feature: index, start: index, stop: index, branch: cython.int) -> None:
        position: index
        for position in range(start, stop):
            self.branch[self.order[feature, position] >> 2] = branch

    def init_node(self, node: index) -> None:
        self.start, self.stop = self.starts[node], self.stops[node]
        self.criterion.init_node(node)

    def init_feature(self, feature: index) -> cython.bint:
        """Sum the rows that lack `feature`, and return False if it cannot split the node."""
        self.non_missing_stop = self.cut_search.sum_missing(feature, self.start, self.stop)
        return self.criterion.init_feature() and self.non_missing_stop > self.start

    def search_categories(self, feature: index) -> None:
        """Build and search a histogram with one bin per run of equal categories in the order."""
        k: index
        position: index = self.start
        stop: index = self.stop if self.criterion.learns_missing else self.non_missing_stop
        uses_moments: cython.bint = self.criterion.uses_moments
        needs_squares: cython.bint = self.histogram_search.is_purest
        bin_count: index = 0
        while position < stop:
            self.bin_start[bin_count] = position
            bin_weight: real = 0
            residual_sum: real = 0
            square_sum: real = 0
            for k in range(self.criterion.statistic_count):
                self.histogram_search.bin_stats[bin_count, k] = 0
            while True:
                row: index = self.order[feature, position] >> 2
                row_weight: real = 1 if self.is_unweighted else self.weights[row]
                bin_weight += row_weight
                if uses_moments:
                    residual_sum += self.residuals[row]
                    if needs_squares:
                        square_sum += self.residuals[row] * (self.residuals[row] / row_weight)
                else:
                    k = cython.cast(index, self.residuals[row])
                    self.histogram_search.bin_stats[bin_count, k] += row_weight
                position += 1
                if position == stop or self.order[feature, position] & 1:
                    break
            self.histogram_search.bin_stats[bin_count, 0] += residual_sum
            self.histogram_search.bin_weight[bin_count] = bin_weight
            self.histogram_search.bin_squares[bin_count] = square_sum
            bin_count += 1
        self.bin_start[bin_count] = stop
        self.histogram_search.bin_count = bin_count
        self.histogram_search.has_missing = stop > self.non_missing_stop
        self.histogram_search.search_categories()

    def compute_split_info(self, feature: index) -> real:
        """Return the split information: the entropy, in bits, of the branch weights.

        Rows that were not scored count as one more branch.
        """
        bin_index: index
        weight: real = self.criterion.weight
        scored_weight: real = self.criterion.scored_weight
        terms: real = self.criterion.compute_x_log_x(weight - scored_weight)
        if self.is_nominal[feature] and (
            self.histogram_search.is_multiway or self.histogram_search.is_purest
        ):
            for bin_index in range(self.histogram_search.bin_count):
                terms += self.criterion.compute_x_log_x(self.histogram_search.bin_weight[bin_index])
        else:
            terms += self.criterion.compute_x_log_x(self.criterion.left_weight)
            terms += self.criterion.compute_x_log_x(scored_weight - self.criterion.left_weight)
        return (self.criterion.compute_x_log_x(weight) - terms) / weight
