# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Split criteria shared by all splitters, and the best split found so far.

A set of rows is summarized by its weight and a vector s of *statistics*: the weight of each class
present at the node or, if `uses_moments`, one sum of weighted residuals. Moments are used for
squared error, Poisson deviance and two-class Gini impurity (twice the variance of a 0/1 target).

The impurity *proxy* is Σ s² / weight, or Σ s log₂ s − weight log₂ weight for entropy. A split's
gain, the decrease in weight × impurity, is the sum of the children's proxies minus the parent's.

For Poisson deviance, the proxy is the deviance of the rows' mean from the node's. Since
x ln x − x + 1 ≤ (x − 1)², a gain is at most `bound_scale` = 2 / mean times that of squared error.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import log1p, log2

from treecli.core import constants

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)

NO_SPLIT = cython.declare(cython.double, constants.NO_SPLIT)
GAIN_TIE_TOLERANCE = cython.declare(cython.double, constants.GAIN_TIE_TOLERANCE)
ROUNDING_TOLERANCE = cython.declare(cython.double, constants.ROUNDING_TOLERANCE)
C45_EPSILON = cython.declare(cython.double, constants.C45_EPSILON)
SIZE_LIMIT_TOLERANCE = cython.declare(cython.double, constants.SIZE_LIMIT_TOLERANCE)
# Rounding error of a child's weight, which is found by subtraction, relative to the node's weight.
WEIGHT_TOLERANCE = cython.declare(cython.double, 1e-15)


class Criterion:
    """Per-thread state: the current node, the current feature and the best split so far.

    `total_stats`, `missing_stats`, `scored_stats` and `left_stats` each hold `statistic_count`
    statistics; statistic k belongs to the class `present_classes[k]` unless `uses_moments`. The
    *scored* rows are those that the gain is computed on: all rows if `learns_missing`, or else
    those with a non-missing value.

    A splitter writes a candidate's left child to `left_stats`. The candidate becomes the best split
    if its gain exceeds `min_gain`.

    If the current feature has a `direction`, both children's first outputs must lie from
    `lower_bound` to `upper_bound`, and the right one minus the left must have its sign. The
    children of other splits are clipped to the bounds later, as in scikit-learn.
    """

    def __init__(self, nodes: Any, params: Any) -> None:
        self.node_weight, self.node_value = nodes.weight, nodes.value
        self.node_variance, self.class_count = nodes.variance, nodes.value.shape[1]
        self.uses_moments = params.objective.uses_moments
        self.gain_scale = params.objective.gain_scale
        self.is_entropy = params.objective.name == "entropy"
        self.is_poisson, self.bound_scale = params.objective.name == "poisson", 1.0
        self.learns_missing, self.c45_rules = params.learns_missing, params.c45_rules
        self.x_log_x, self.min_leaf = params.x_log_x, params.min_leaf
        self.has_class_weights = params.class_weights is not None
        class_weights = params.class_weights if self.has_class_weights else np.ones(1)
        self.rows_per_weight, self.min_class_weight = 1 / class_weights, class_weights.min()
        self.total_stats, self.scored_stats, self.missing_stats, self.left_stats = np.empty(
            (4, self.class_count)
        )
        self.present_rows_per_weight = np.empty(self.class_count)
        self.present_classes = np.empty(self.class_count, np.int32)
        self.is_constrained, self.direction = params.directions.any(), 0

    def init_node(self, node: index) -> None:
        k: index
        self.weight, self.center = self.node_weight[node], 0
        if self.uses_moments:
            self.statistic_count, self.total_stats[0] = 1, 0
            self.first_class_fraction = self.node_value[node, 0] / self.weight
            self.second_class_fraction = self.node_value[node, self.class_count - 1] / self.weight
            self.center = self.first_class_fraction
            if self.class_count == 1:
                self.center = self.node_value[node, 0]
                # With class weights, a regression target is the first of two classes' proportion.
                self.second_class_fraction = 1 - self.node_value[node, 0]
            self.tolerance = ROUNDING_TOLERANCE * self.node_variance[node] * self.weight
        else:
            self.statistic_count = 0
            for k in range(self.class_count):
                if self.node_value[node, k] > 0:
                    self.total_stats[self.statistic_count] = self.node_value[node, k]
                    self.present_classes[self.statistic_count] = k
                    if self.has_class_weights:
                        self.present_rows_per_weight[self.statistic_count] = self.rows_per_weight[k]
                    self.statistic_count += 1
            self.tolerance = ROUNDING_TOLERANCE * self.weight
        if self.c45_rules:
            self.tolerance = C45_EPSILON * self.weight
        self.min_gain = NO_SPLIT

    def clear_missing(self) -> None:
        k: index
        self.missing_weight = 0.0
        for k in range(self.statistic_count):
            self.missing_stats[k] = 0

    def init_feature(self) -> cython.bint:
        """Compute `scored_stats` from `missing_stats`. Return False if too few rows are scored."""
        k: index
        self.scored_weight = self.weight - (0 if self.learns_missing else self.missing_weight)
        for k in range(self.statistic_count):
            self.scored_stats[k] = self.total_stats[k] - (
                0 if self.learns_missing else self.missing_stats[k]
            )
        weight_tolerance: real = WEIGHT_TOLERANCE * self.weight
        self.set_min_branch_rows(
            max(
                self.min_leaf * (1 - SIZE_LIMIT_TOLERANCE) - weight_tolerance, 10 * weight_tolerance
            )
        )
        self.gain = NO_SPLIT
        if self.is_poisson and self.scored_weight > 0:
            mean: real = self.center + self.scored_stats[0] / self.scored_weight
            self.bound_scale = 2 / max(mean, 1e-12 * self.center, 1e-200)
        return self.scored_weight >= 2 * self.min_branch_weight

    # `min_leaf` is a row count, so class weights are divided out before comparing with it.

    def set_min_branch_rows(self, row_count: real) -> None:
        """Set the minimum child row count, and the minimum weight that it implies."""
        self.min_branch_rows, self.min_branch_weight = row_count, row_count * self.min_class_weight

    def count_scored_rows(self) -> real:
        k: index
        if not self.has_class_weights:
            return self.scored_weight
        if self.uses_moments:
            second_class_weight: real = (
                self.scored_weight * self.second_class_fraction - self.scored_stats[0]
            )
            first_class_weight: real = self.scored_weight - second_class_weight
            return (
                first_class_weight * self.rows_per_weight[0]
                + second_class_weight * self.rows_per_weight[1]
            )
        row_count: real = 0
        for k in range(self.statistic_count):
            row_count += self.scored_stats[k] * self.present_rows_per_weight[k]
        return row_count

    def count_left_rows(self, left_weight: real) -> real:
        k: index
        if not self.has_class_weights:
            return left_weight
        if self.uses_moments:
            second_class_weight: real = (
                left_weight * self.second_class_fraction - self.left_stats[0]
            )
            return (left_weight - second_class_weight) * self.rows_per_weight[
                0
            ] + second_class_weight * self.rows_per_weight[1]
        row_count: real = 0
        for k in range(self.statistic_count):
            row_count += self.left_stats[k] * self.present_rows_per_weight[k]
        return row_count

    def is_valid_split(self, left_weight: real) -> cython.bint:
        """Return whether the split in `left_stats` satisfies `min_branch_rows` and constraints."""
        if min(left_weight, self.scored_weight - left_weight) < self.min_branch_weight:
            return False
        if self.direction and not self.is_monotone_split(left_weight):
            return False
        if not self.has_class_weights:
            return True
        row_count: real = self.count_left_rows(left_weight)
        return min(row_count, self.count_scored_rows() - row_count) >= self.min_branch_rows

    def is_monotone_split(self, left_weight: real) -> cython.bint:
        right_weight: real = self.scored_weight - left_weight
        left_output: real = self.left_stats[0] / left_weight
        right_output: real = (self.scored_stats[0] - self.left_stats[0]) / right_weight
        step: real = right_output - left_output
        # A cut of zero gain would be moved to the median, where it might not be monotone.
        gain_bound: real = step * step * left_weight * right_weight * self.bound_scale
        if gain_bound <= 2 * self.tolerance * self.scored_weight:
            return False
        # Missing values are not ordered, so they may be split off in either direction.
        separates_missing: cython.bint = (
            not self.is_missing_left and right_weight <= self.missing_weight * (1 + 1e-12)
        )
        return (
            (self.direction * step >= 0 or separates_missing)
            and self.center + min(left_output, right_output) >= self.lower_bound
            and self.center + max(left_output, right_output) <= self.upper_bound
        )

    # Impurity proxy

    def compute_x_log_x(self, x: real) -> real:
        if x < self.x_log_x.shape[0] and x >= 0 and cython.cast(index, x) == x:
            return self.x_log_x[cython.cast(index, x)]
        return x * log2(x) if x > C45_EPSILON * self.c45_rules else 0

    def compute_term(self, statistic: real) -> real:
        if self.is_poisson:
            return statistic
        return self.compute_x_log_x(statistic) if self.is_entropy else statistic * statistic

    def compute_proxy(self, term_sum: real, weight: real) -> real:
        if self.is_poisson:
            return self.compute_poisson_proxy(term_sum, weight)
        return term_sum - self.compute_x_log_x(weight) if self.is_entropy else term_sum / weight

    def compute_poisson_proxy(self, residual_sum: real, weight: real) -> real:
        expected_events: real = self.center * weight
        events: real = expected_events + residual_sum
        if min(events, expected_events) <= 1e-13 * expected_events:
            return 2 * expected_events
        return 2 * (events * log1p(residual_sum / expected_events) - residual_sum)

    def compute_parent_proxy(self) -> real:
        k: index
        term_sum: real = 0
        for k in range(self.statistic_count):
            term_sum += self.compute_term(self.scored_stats[k])
        return self.compute_proxy(term_sum, self.scored_weight)

    # The best split so far

    def reset_left(self, includes_missing: cython.bint) -> None:
        k: index
        self.is_missing_left = includes_missing
        for k in range(self.statistic_count):
            self.left_stats[k] = self.missing_stats[k] if includes_missing else 0

    def compute_gain(self, left_weight: real, parent_proxy: real) -> real:
        """Return the gain of splitting `left_stats` from the other scored rows."""
        k: index
        left_term_sum: real = 0
        right_term_sum: real = 0
        for k in range(self.statistic_count):
            left_term_sum += self.compute_term(self.left_stats[k])
            right_term_sum += self.compute_term(self.scored_stats[k] - self.left_stats[k])
        right_weight: real = self.scored_weight - left_weight
        return (
            self.compute_proxy(left_term_sum, left_weight)
            + self.compute_proxy(right_term_sum, right_weight)
            - parent_proxy
        )

    def try_split(self, left_weight: real, parent_proxy: real) -> cython.bint:
        """Accept the split in `left_stats` and return True, if it is valid and the best so far."""
        if not self.is_valid_split(left_weight):
            return False
        gain: real = self.compute_gain(left_weight, parent_proxy)
        if max(gain, 0.0) <= self.min_gain:
            return False
        self.accept_split(gain, left_weight)
        return True

    def accept_split(self, gain: real, left_weight: real) -> None:
        self.gain, self.left_weight = max(gain, 0.0), left_weight
        self.min_gain = self.gain * (1 + GAIN_TIE_TOLERANCE) + self.tolerance
