# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Find the best split of a histogram: a subset of its categories, or a cut between its bins."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import fabs, floor, sqrt

from treecli.core import constants
from treecli.core.kernels.criteria import Criterion
from treecli.core.kernels.histogram_builder import HistogramBuilder

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)

NO_SPLIT = cython.declare(cython.double, constants.NO_SPLIT)
# Up to this many categories, every subset is tried for three or more classes.
MAX_EXHAUSTIVE_CATEGORIES = cython.declare(cython.int, 12)
# With more, the categories are sorted by the proportion of each of this many classes, and the best
# split is then refined.
MAX_PROJECTED_CLASSES = cython.declare(cython.int, 4)
MAX_REFINEMENT_ITERATIONS = cython.declare(cython.int, 8)
BOUND_MARGIN = cython.declare(cython.double, constants.BOUND_MARGIN)
LN_2 = cython.declare(cython.double, 0.6931471805599453)
MAX_ZERO_GAIN_CUTS = cython.declare(cython.Py_ssize_t, constants.MAX_ZERO_GAIN_CUTS)


class HistogramSearch:
    """A split search over `bin_count` non-empty bins, in order of value.

    The splitter fills in `bin_weight` and `bin_squares` (Σ w·r²), of shape (bins,), and
    `bin_stats`, of shape (bins, statistics). If `has_missing`, the last bin holds the missing
    values, whose branch is learned.
    """

    def __init__(self, criterion: Criterion, params: Any, max_bins: int) -> None:
        self.criterion = criterion
        self.is_multiway, self.is_subset = params.split == "multiway", params.split == "subset"
        self.is_purest, self.coefficients = (
            params.split == "purest",
            np.empty(criterion.class_count),
        )
        self.bin_weight, self.bin_squares, self.sort_keys = np.empty((3, max_bins))
        self.sorted_bins, self.branch, self.bin_indices = np.empty((3, max_bins), np.int32)
        self.bin_stats = np.empty(
            (max_bins, 1 if criterion.uses_moments else criterion.class_count)
        )
        self.bin_bound, self.max_empty_weight = np.empty(max_bins), 0.0

    def load_bins(
        self,
        builder: HistogramBuilder,
        offset: index,
        bin_count: index,
        has_missing_bin: cython.bint,
    ) -> cython.bint:
        """Load the non-empty bins of the histogram at `offset`, as the criterion's statistics.

        `bin_indices` receives each loaded bin's index in the histogram. If `has_missing_bin`, the
        histogram's last bin is for missing values. Return False if the feature cannot split the
        node.
        """
        position: index
        k: index
        loaded_count: index = 0
        residual_sum: real = 0
        for position in range(bin_count):
            cell: index = offset + position * builder.stride
            weight: real = builder.cells[cell]
            if builder.is_regression:
                self.bin_stats[loaded_count, 0] = builder.cells[cell + 1]
                self.bin_squares[loaded_count] = builder.cells[cell + builder.stride - 1]
                residual_sum += builder.cells[cell + 1]
            elif self.criterion.uses_moments:
                self.bin_stats[loaded_count, 0] = (
                    weight * self.criterion.second_class_fraction
                    - builder.cells[cell + 1] * self.criterion.first_class_fraction
                )
                weight += builder.cells[cell + 1]
            else:
                weight = 0
                for k in range(self.criterion.statistic_count):
                    self.bin_stats[loaded_count, k] = builder.cells[
                        cell + self.criterion.present_classes[k]
                    ]
                    weight += self.bin_stats[loaded_count, k]
            self.bin_weight[loaded_count], self.bin_indices[loaded_count] = weight, position
            loaded_count += weight > self.max_empty_weight
        # The criterion needs residuals from the node's own mean, not from the histogram's center.
        mean: real = residual_sum / self.criterion.weight
        for position in range(loaded_count if builder.is_regression else 0):
            centered_sum: real = self.bin_stats[position, 0] - mean * self.bin_weight[position]
            self.bin_squares[position] -= mean * (self.bin_stats[position, 0] + centered_sum)
            self.bin_stats[position, 0] = centered_sum
        self.bin_count = loaded_count
        self.has_missing = has_missing_bin and self.bin_indices[loaded_count - 1] == bin_count - 1
        self.criterion.clear_missing()
        if self.has_missing:
            self.criterion.missing_weight = self.bin_weight[loaded_count - 1]
            for k in range(self.criterion.statistic_count):
                self.criterion.missing_stats[k] = self.bin_stats[loaded_count - 1, k]
        return self.criterion.init_feature()

    # Numeric features

    def search_cuts(self) -> None:
        """Try each cut between bins, and set `cut` to the first bin above the best one."""
        position: index
        missing_go_to_left: index
        parent_proxy: real = self.criterion.compute_parent_proxy()
        for missing_go_to_left in range(1 + self.has_missing):
            left_weight: real = self.criterion.missing_weight * missing_go_to_left
            self.criterion.reset_left(missing_go_to_left)
            for position in range(1, self.bin_count - missing_go_to_left):
                left_weight += self.move_bin_left(position - 1, 1)
                if self.can_exceed_min_gain(left_weight) and self.criterion.try_split(
                    left_weight, parent_proxy
                ):
                    self.cut, self.missing_go_to_left = position, missing_go_to_left
        non_missing_count: index = self.bin_count - self.has_missing
        is_zero_gain: cython.bint = 0 <= self.criterion.gain <= self.criterion.tolerance
        if is_zero_gain and non_missing_count - 1 - self.cut > MAX_ZERO_GAIN_CUTS:
            # With zero gain, the lowest cut would split off one bin per level. Use the median.
            left_weight = self.criterion.missing_weight * self.missing_go_to_left
            for position in range(non_missing_count):
                if position > self.cut and 2 * left_weight <= self.criterion.scored_weight:
                    self.cut = position
                left_weight += self.bin_weight[position]

    def can_exceed_min_gain(self, left_weight: real) -> cython.bint:
        """Return False if the cut cannot exceed `min_gain`; always True for entropy.

        This rejects most cuts without a function call or a division.
        """
        k: index
        total_weight: real = self.criterion.scored_weight
        squared_deviation: real = 0
        for k in range(self.criterion.statistic_count):
            deviation: real = (
                self.criterion.left_stats[k] * total_weight
                - self.criterion.scored_stats[k] * left_weight
            )
            squared_deviation += deviation * deviation
        return (
            self.criterion.is_entropy
            or squared_deviation * self.criterion.bound_scale
            > self.criterion.min_gain * total_weight * left_weight * (total_weight - left_weight)
        )

    def compute_gain_bounds(self, is_regression: cython.bint, gain_lower_bound: real) -> real:
        """Set `bin_bound` to an upper bound on the gain of any cut within or adjacent to each bin.

        A bin whose bound is below `gain_lower_bound` may get NO_SPLIT instead. Return
        `gain_lower_bound`, raised to the gain of the best cut between bins.

        gain = total_weight · Σ deviation² / (left_weight · right_weight), where a deviation is a
        left statistic minus its expected value. Across a bin, the deviation changes by
        `net_change`, and its absolute changes sum to at most `total_variation`. For regression,
        Cauchy-Schwarz gives total_variation² ≤ weight · Σ w·r².
        """
        position: index
        missing_go_to_left: index
        k: index
        total_weight: real = self.criterion.scored_weight
        inverse_weight: real = 1 / total_weight
        parent_proxy: real = self.criterion.compute_parent_proxy()
        self.max_bound = NO_SPLIT
        for k in range(self.criterion.statistic_count):
            # An information gain is at most χ² / ln 2.
            self.coefficients[k] = (
                total_weight / self.criterion.scored_stats[k] / LN_2
                if self.criterion.is_entropy
                else self.criterion.bound_scale
            )
        for missing_go_to_left in range(1 + self.has_missing):
            left_weight: real = self.criterion.missing_weight * missing_go_to_left
            self.criterion.reset_left(missing_go_to_left)
            for position in range(self.bin_count - self.has_missing):
                weight: real = self.bin_weight[position]
                max_squared_deviation: real = 0
                for k in range(self.criterion.statistic_count):
                    mean: real = self.criterion.scored_stats[k] * inverse_weight
                    net_change: real = self.bin_stats[position, k] - weight * mean
                    self.criterion.left_stats[k] += self.bin_stats[position, k]
                    deviation: real = self.criterion.left_stats[k] - (left_weight + weight) * mean
                    class_fraction: real = (
                        self.criterion.first_class_fraction if self.criterion.uses_moments else mean
                    )
                    total_variation: real = net_change * (
                        1 - 2 * class_fraction
                    ) + 2 * weight * class_fraction * (1 - class_fraction)
                    if is_regression:
                        total_variation = sqrt(fabs(weight * self.bin_squares[position]))
                    max_deviation: real = fabs(deviation - net_change / 2) + total_variation / 2
                    max_squared_deviation += max_deviation * max_deviation * self.coefficients[k]
                weight_product: real = left_weight * (total_weight - left_weight)
                left_weight += weight
                if not missing_go_to_left:
                    self.bin_bound[position] = NO_SPLIT
                weight_product = min(weight_product, left_weight * (total_weight - left_weight))
                pruning_bound: real = (
                    gain_lower_bound * (1 - BOUND_MARGIN) - self.criterion.tolerance
                )
                if max_squared_deviation * total_weight < pruning_bound * weight_product:
                    continue
                if (
                    min(left_weight, total_weight - left_weight + weight)
                    < self.criterion.min_branch_weight
                ):
                    continue
                if self.criterion.is_valid_split(left_weight):
                    gain_lower_bound = max(
                        gain_lower_bound,
                        self.criterion.compute_gain(left_weight, parent_proxy),
                        0.0,
                    )
                bound: real = (
                    self.compute_proxy_bound(position, left_weight, is_regression) - parent_proxy
                )
                if weight_product > 0:
                    bound = min(bound, max_squared_deviation * total_weight / weight_product)
                self.bin_bound[position] = max(self.bin_bound[position], bound, 0.0)
                self.max_bound = max(self.max_bound, self.bin_bound[position])
        return gain_lower_bound

    def compute_proxy_bound(
        self, position: index, left_weight: real, is_regression: cython.bint
    ) -> real:
        """Return an upper bound on the proxy of any cut within a bin, for any criterion.

        It is the proxy of the partition into the rows below the bin, the rows above it, and each of
        the bin's rows alone. `left_weight` and the criterion's `left_stats` include the bin.
        """
        k: index
        weight: real = self.bin_weight[position]
        proxy: real = 0 if self.criterion.is_entropy else weight
        if is_regression:
            proxy = self.bin_squares[position] * self.criterion.bound_scale
        elif self.criterion.uses_moments:
            class_fraction: real = self.criterion.first_class_fraction
            proxy = self.bin_stats[position, 0] * (
                1 - 2 * class_fraction
            ) + weight * class_fraction * (1 - class_fraction)
        lower_term_sum: real = 0
        upper_term_sum: real = 0
        for k in range(self.criterion.statistic_count):
            lower_term_sum += self.criterion.compute_term(
                self.criterion.left_stats[k] - self.bin_stats[position, k]
            )
            upper_term_sum += self.criterion.compute_term(
                self.criterion.scored_stats[k] - self.criterion.left_stats[k]
            )
        right_weight: real = self.criterion.scored_weight - left_weight
        # An empty side has a weight of 0 only up to rounding.
        min_weight: real = max(self.max_empty_weight, 1e-15 * self.criterion.weight)
        proxy += (
            self.criterion.compute_proxy(lower_term_sum, left_weight - weight)
            if left_weight - weight > min_weight
            else 0
        )
        return proxy + (
            self.criterion.compute_proxy(upper_term_sum, right_weight)
            if right_weight > min_weight
            else 0
        )

    # Nominal features

    def search_categories(self) -> None:
        """Search the splits of the categories, and write each bin's best branch to `branch`."""
        # Which subset wins a near tie must not depend on the other features.
        previous_min_gain: real = self.criterion.min_gain
        self.criterion.min_gain = NO_SPLIT
        if self.bin_count < 2:
            pass
        elif self.is_multiway or self.is_purest:
            self.try_multiway_split()
        elif not self.is_subset:
            self.try_one_vs_rest_splits()
        elif self.criterion.class_count <= 2:
            # Breiman: the best subset is a prefix of the categories in order of their means.
            self.set_class_projection(0)
            self.try_prefixes()
        elif self.bin_count <= MAX_EXHAUSTIVE_CATEGORIES:
            self.try_all_subsets()
        else:
            self.try_heuristic_subsets()
        is_zero_gain: cython.bint = 0 <= self.criterion.gain <= self.criterion.tolerance
        if is_zero_gain and self.bin_count > MAX_EXHAUSTIVE_CATEGORIES and not self.is_multiway:
            # With zero gain, the first split would separate only one category per level.
            self.criterion.gain, self.criterion.min_gain = NO_SPLIT, NO_SPLIT
            if self.is_subset:
                self.try_midpoint_split()
        self.criterion.min_gain = max(self.criterion.min_gain, previous_min_gain)

    def compute_multiway_gain(self) -> real:
        position: index
        gain: real = -self.criterion.compute_parent_proxy()
        for position in range(self.bin_count):
            gain += self.compute_bin_proxy(position)
        return gain

    def compute_bin_proxy(self, position: index) -> real:
        k: index
        term_sum: real = 0
        for k in range(self.criterion.statistic_count):
            term_sum += self.criterion.compute_term(self.bin_stats[position, k])
        return self.criterion.compute_proxy(term_sum, self.bin_weight[position])

    def move_bin_left(self, position: index, sign: real) -> real:
        """Add `sign` × the bin's statistics to `left_stats`, and return `sign` × its weight."""
        k: index
        for k in range(self.criterion.statistic_count):
            self.criterion.left_stats[k] += sign * self.bin_stats[position, k]
        return sign * self.bin_weight[position]

    def count_bin_rows(self, position: index) -> real:
        """Return the bin's row count, overwriting `left_stats` with the bin's statistics."""
        self.criterion.reset_left(False)
        return self.criterion.count_left_rows(self.move_bin_left(position, 1))

    def try_multiway_split(self) -> None:
        """Give each category a branch, if at least two have `min_branch_rows`."""
        position: index
        valid_branch_count: index = 0
        for position in range(self.bin_count):
            self.branch[position] = position
            valid_branch_count += self.count_bin_rows(position) >= self.criterion.min_branch_rows
        if valid_branch_count >= 2:
            self.criterion.accept_split(self.compute_multiway_gain(), 0)

    def try_one_vs_rest_splits(self) -> None:
        """Try each category against the rest, with the missing values on either side."""
        position: index
        missing_go_to_left: index
        parent_proxy: real = self.criterion.compute_parent_proxy()
        last_position: index = self.bin_count - 1
        best_position: index = -1
        missing_position: index = -1
        for missing_go_to_left in range(2 if self.has_missing else 1):
            for position in range(self.bin_count - missing_go_to_left):
                self.criterion.reset_left(False)
                left_weight: real = self.move_bin_left(position, 1) + self.move_bin_left(
                    last_position, missing_go_to_left
                )
                if self.criterion.try_split(left_weight, parent_proxy):
                    best_position = position
                    missing_position = last_position if missing_go_to_left else -1
        for position in range(self.bin_count):
            self.branch[position] = position != best_position and position != missing_position

    def split_purest_bin(self) -> None:
        """Send the category with the lowest impurity left. The larger weight breaks a tie."""
        position: index
        best_position: index = -1
        min_impurity: real = 0
        tolerance: real = 1e3 * self.criterion.tolerance / self.criterion.weight
        for position in range(self.bin_count):
            self.criterion.reset_left(False)
            weight: real = self.move_bin_left(position, 1)
            if not self.criterion.is_valid_split(weight):
                continue
            impurity: real = (
                self.bin_squares[position] - self.compute_bin_proxy(position)
            ) / weight
            if best_position < 0 or impurity < min_impurity - tolerance:
                best_position, min_impurity = position, impurity
            elif impurity <= min_impurity + tolerance and weight > self.bin_weight[best_position]:
                best_position = position
        for position in range(self.bin_count):
            self.branch[position] = position != max(best_position, 0)

    def try_all_subsets(self) -> None:
        """Try every subset in Gray-code order, so that each step moves one category."""
        step: cython.int
        position: index
        parent_proxy: real = self.criterion.compute_parent_proxy()
        left_weight: real = 0
        subset_mask: cython.int = 0
        best_mask: cython.int = 0
        self.criterion.reset_left(False)
        for step in range(1, 1 << (self.bin_count - 1)):
            position = 0
            while not step >> position & 1:
                position += 1
            subset_mask ^= 1 << position
            left_weight += self.move_bin_left(position, 1 if subset_mask >> position & 1 else -1)
            if self.criterion.try_split(left_weight, parent_proxy):
                best_mask = subset_mask
        for position in range(self.bin_count):
            self.branch[position] = 1 - (best_mask >> position & 1)

    def try_heuristic_subsets(self) -> None:
        """Search subsets heuristically, as prefixes of the categories sorted by a projection.

        The first projections are the proportions of the most frequent classes. The next is the
        difference between the class proportions of the best split's children, repeated while the
        gain improves.
        """
        k: index
        position: index
        _iteration: index
        for k in range(self.criterion.statistic_count):
            weight: real = self.criterion.scored_stats[k]
            class_rank: index = 0
            for position in range(self.criterion.statistic_count):
                other_weight: real = self.criterion.scored_stats[position]
                class_rank += other_weight > weight or (other_weight == weight and position < k)
            if class_rank < MAX_PROJECTED_CLASSES:
                self.set_class_projection(k)
                self.try_prefixes()
        for _iteration in range(MAX_REFINEMENT_ITERATIONS):
            if self.criterion.gain < 0:
                return
            self.criterion.reset_left(False)
            for position in range(self.bin_count):
                self.move_bin_left(position, 1 - self.branch[position])
            for k in range(self.criterion.statistic_count):
                self.coefficients[k] = (
                    self.criterion.scored_stats[k] / self.criterion.scored_weight
                    - self.criterion.left_stats[k] / self.criterion.left_weight
                )
            if not self.try_prefixes():
                return

    def try_midpoint_split(self) -> None:
        """Try the split of the first half of the categories from the second half."""
        position: index
        left_weight: real = 0
        self.criterion.reset_left(False)
        for position in range(self.bin_count):
            self.branch[position] = 2 * position >= self.bin_count
            left_weight += self.move_bin_left(position, 1 - self.branch[position])
        self.criterion.try_split(left_weight, self.criterion.compute_parent_proxy())

    def set_class_projection(self, statistic_index: index) -> None:
        """Set `coefficients` to the unit vector that selects one statistic."""
        k: index
        for k in range(self.criterion.statistic_count):
            self.coefficients[k] = k == statistic_index

    def try_prefixes(self) -> cython.bint:
        """Sort the categories by mean statistics · `coefficients`, and try each prefix.

        Return True if a prefix became the best split.
        """
        position: index
        k: index
        # Keys are rounded so that equal means stay in category order whatever their rounding error.
        key_resolution: real = 1e-10
        if self.criterion.uses_moments:
            variance_tolerance: real = self.criterion.tolerance / self.criterion.bound_scale
            key_resolution = 1e-4 * sqrt(variance_tolerance / self.criterion.weight) + 1e-300
        for position in range(self.bin_count):
            key: real = 0
            for k in range(self.criterion.statistic_count):
                key += self.coefficients[k] * self.bin_stats[position, k]
            self.sort_keys[position] = floor(key / self.bin_weight[position] / key_resolution + 0.5)
        self.sort_bins()
        parent_proxy: real = self.criterion.compute_parent_proxy()
        left_weight: real = 0
        best_position: index = -1
        self.criterion.reset_left(False)
        for position in range(self.bin_count - 1):
            left_weight += self.move_bin_left(self.sorted_bins[position], 1)
            if self.criterion.try_split(left_weight, parent_proxy):
                best_position = position
        if best_position >= 0:
            for position in range(self.bin_count):
                self.branch[self.sorted_bins[position]] = position > best_position
        return best_position >= 0

    def sort_bins(self) -> None:
        """Shell sort the bins into `sorted_bins`, by `sort_keys` and then by position."""
        position: index
        for position in range(self.bin_count):
            self.sorted_bins[position] = position
        gap: index = self.bin_count
        while gap > 1:
            gap = gap * 5 // 11 | 1 if gap > 12 else 1
            for position in range(gap, self.bin_count):
                current_bin: cython.int = self.sorted_bins[position]
                key: real = self.sort_keys[position]
                destination: index = position
                while destination >= gap and (
                    self.sort_keys[destination - gap] > key
                    or (
                        self.sort_keys[destination - gap] == key
                        and self.sorted_bins[destination - gap] > current_bin
                    )
                ):
                    self.sorted_bins[destination] = self.sorted_bins[destination - gap]
                    self.sort_keys[destination] = self.sort_keys[destination - gap]
                    destination -= gap
                self.sorted_bins[destination], self.sort_keys[destination] = current_bin, key
