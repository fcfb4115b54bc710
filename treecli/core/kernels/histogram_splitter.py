# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Find a node's exact best binary split from histograms, by branch and bound.

The cuts between bins give a lower bound on the best gain, and each bin has an upper bound on the
gain of the cuts within it. The bins whose upper bound reaches the lower bound are *candidates*:
only their rows are sorted by value and scanned. Small nodes skip the histogram and sort all their
rows.

Ties are broken as in the presorted splitter: the first feature, then missing values on the right,
then the lowest cut. Only the choice among randomly sampled features may be approximate; see
`find_split`.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import sqrt

from treecli.core import constants
from treecli.core.kernels.criteria import Criterion
from treecli.core.kernels.cuts import CutSearch
from treecli.core.kernels.histogram_builder import HistogramBuilder
from treecli.core.kernels.histogram_search import HistogramSearch
from treecli.core.kernels.node_sorter import NodeSorter

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)

NO_SPLIT = cython.declare(cython.double, constants.NO_SPLIT)
GAIN_TIE_TOLERANCE = cython.declare(cython.double, constants.GAIN_TIE_TOLERANCE)
BOUND_MARGIN = cython.declare(cython.double, constants.BOUND_MARGIN)
INFINITY = cython.declare(cython.double, float("inf"))
# A histogram is faster than sorting from this many rows per statistic.
MIN_HISTOGRAM_ROWS = cython.declare(cython.Py_ssize_t, 56)
# From this many rows, candidate bins are searched only after every feature has raised the lower
# bound, even though their histogram must then be rebuilt.
MIN_DEFERRED_ROWS = cython.declare(cython.Py_ssize_t, 8192)
# Every code is below 1 << RANDOM_CUT_SHIFT, so this shift maps the codes to two bins.
RANDOM_CUT_SHIFT = cython.declare(cython.Py_ssize_t, 30)
# Candidate bins with many rows are first subdivided by value, and the sub-bins are bounded again.
MAX_SUBDIVIDED_BINS = cython.declare(cython.Py_ssize_t, constants.MAX_SUBDIVIDED_BINS)
ROWS_PER_SUB_BIN = cython.declare(cython.Py_ssize_t, 12)
MIN_SUB_BINS = cython.declare(cython.Py_ssize_t, 4)
# On pure noise, the best subset of this many categories gains about as much as the best cut of a
# numeric feature, so it needs no correction.
MAX_UNCORRECTED_CATEGORIES = cython.declare(cython.Py_ssize_t, 4)
# Knuth's linear congruential generator, of which only the high bits are used.
LCG_MULTIPLIER = cython.declare(cython.ulonglong, 6364136223846793005)
UINT64_MASK = cython.declare(cython.ulonglong, 18446744073709551615)


class HistogramSplitter:
    """Finds the best split of the builder's current node. `feature` is -1 if there is none.

    For a numeric feature, codes from `cut_code` up go right, except the values below `cut_value`
    within that bin. For a nominal one, the first `category_count` entries of `categories` and
    `category_branches` give the split. `missing_to` is the branch of missing values, or -1 if there
    are none.
    """

    def __init__(self, config: Any, node: Any, builder: HistogramBuilder) -> None:
        binned, params, self.builder = config.binned, config.split_params, builder
        self.criterion = Criterion(node, params)
        self.sorter = NodeSorter(binned, node.row_indices, builder.codes)
        self.cut_search = CutSearch(self.criterion, self.sorter.order, node)
        max_bins = max(binned.mapper.max_bin_count + 2, MAX_SUBDIVIDED_BINS)
        self.bin_low, self.bin_high = binned.mapper.low, binned.mapper.high
        self.first_sub_bin, self.sub_bin_scale = np.empty(256, np.int32), np.empty(256)
        self.histogram_search = HistogramSearch(self.criterion, params, max_bins)
        self.categories, self.category_branches, self.original_codes = np.empty(
            (3, max_bins), np.int32
        )
        self.is_candidate = np.empty(max_bins, np.uint8)
        self.saved_left_stats = np.empty(params.output_size)
        self.is_nominal, self.first_bin = params.is_nominal, binned.mapper.first_bin
        self.directions = params.directions
        self.features = np.arange(len(params.is_nominal), dtype=np.int32)
        self.deferred_positions = np.empty(len(params.is_nominal), np.int32)
        self.deferred_bounds = np.empty(len(params.is_nominal))
        self.max_features = config.max_features or len(params.is_nominal)
        self.uses_random_cuts = config.uses_random_cuts
        self.min_corrected_gain_fraction = config.min_corrected_gain_fraction
        self.random_state = 0

    def init_node(self, full_offset: index, min_gain: real) -> None:
        """Reset the best split. `full_offset` is that of the node's full histogram, or -1."""
        self.criterion.init_node(0)
        self.full_offset, self.feature, self.gain = full_offset, -1, NO_SPLIT
        self.gain_lower_bound = min_gain if min_gain > 0 else NO_SPLIT
        self.can_approximate = False

    def find_split(self) -> None:
        """Search `max_features` random features, or more if none of those can split the node."""
        position: index
        feature_count: index = self.features.shape[0]
        deferred_count: index = 0
        best_position: index = -1
        can_defer: cython.bint = (
            self.full_offset >= 0 or self.builder.row_count >= MIN_DEFERRED_ROWS
        )
        # Sampled features are compared by their cuts between bins, except in regression, where the
        # best cut often lies within a tail bin.
        self.can_approximate = self.max_features < feature_count and not self.builder.is_regression
        for position in range(feature_count):
            if self.max_features < feature_count:
                if position >= self.max_features and self.gain_lower_bound >= 0:
                    break
                i: index = position + self.draw_random_integer(feature_count - position)
                drawn_feature: cython.int = self.features[i]
                self.features[i], self.features[position] = self.features[position], drawn_feature
            bound: real = self.search_feature(self.features[position], can_defer)
            if bound >= 0:
                self.deferred_positions[deferred_count] = position
                self.deferred_bounds[deferred_count] = bound
                deferred_count += 1
            elif self.feature == self.features[position]:
                best_position = position
        self.can_approximate = False
        if self.feature >= 0 and self.is_approximate:
            self.criterion.min_gain = NO_SPLIT
            self.search_feature(self.feature, False)
        for i in range(deferred_count):
            if self.deferred_bounds[i] < self.get_pruning_bound():
                continue
            position = self.deferred_positions[i]
            if position < best_position:
                # The earlier feature wins a tie.
                self.criterion.min_gain = (
                    self.gain * (1 - GAIN_TIE_TOLERANCE) - self.criterion.tolerance
                )
            self.search_feature(self.features[position], False)
            if self.feature == self.features[position]:
                best_position = position
            elif self.feature >= 0:
                self.criterion.accept_split(self.gain, 0)

    def draw_random_integer(self, limit: index) -> index:
        """Return a pseudo-random integer in [0, `limit`)."""
        self.random_state = self.random_state * LCG_MULTIPLIER + 1 & UINT64_MASK
        return (self.random_state >> 32) * cython.cast(index, limit) >> 32

    def get_pruning_bound(self) -> real:
        """Return the gain bound below which a bin cannot contain the best cut."""
        return self.gain_lower_bound * (1 - BOUND_MARGIN) - self.criterion.tolerance

    def search_feature(self, feature: index, can_defer: cython.bint) -> real:
        """Record the feature's best split if it is the best so far, and return NO_SPLIT.

        If `can_defer` and the result depends on candidate bins, return an upper bound on the
        feature's gain instead.
        """
        self.missing_code = self.first_bin[feature + 1] - self.first_bin[feature] - 1
        self.base_code, self.shift, self.is_renumbered = 0, 0, False
        self.criterion.direction = self.directions[feature]
        offset: index = self.full_offset + self.builder.first_cell[feature]
        bin_count: index = self.missing_code + 1
        is_gathered: cython.bint = self.full_offset < 0 and not self.can_skip_gather(feature)
        if is_gathered:
            self.gather_codes(feature)
            self.has_missing = self.builder.max_code == self.missing_code
            offset, bin_count = 0, self.choose_bins(feature)
            if not bin_count:
                return NO_SPLIT
            self.builder.build_feature_histogram(0, bin_count, -1, self.base_code, self.shift)
        elif self.full_offset < 0:
            offset = 0
            self.builder.build_feature_histogram(0, bin_count, feature, 0, 0)
        has_missing_bin: cython.bint = not is_gathered or (
            self.has_missing and self.shift < RANDOM_CUT_SHIFT
        )
        if not self.histogram_search.load_bins(self.builder, offset, bin_count, has_missing_bin):
            return NO_SPLIT
        if not is_gathered:
            self.has_missing = self.histogram_search.has_missing
        is_exact: cython.bint = self.uses_random_cuts or (
            self.sorter.is_exact[feature] and not self.shift
        )
        if self.is_nominal[feature]:
            self.search_categories(feature)
        elif is_exact or (self.can_approximate and self.shift):
            self.histogram_search.search_cuts()
            if self.criterion.gain >= 0:
                cut_code: index = self.get_first_code(self.histogram_search.cut)
                self.record_cut(
                    feature, cut_code, -INFINITY, self.histogram_search.missing_go_to_left
                )
                self.is_approximate = not is_exact
                self.previous_code = self.get_first_code(self.histogram_search.cut - 1)
        else:
            self.gain_lower_bound = self.histogram_search.compute_gain_bounds(
                self.builder.is_regression, self.gain_lower_bound
            )
            if self.histogram_search.max_bound < max(self.get_pruning_bound(), 0.0):
                return NO_SPLIT
            if can_defer and self.gain_lower_bound >= 0:
                return self.histogram_search.max_bound
            if not is_gathered:
                self.gather_codes(feature)
            if self.gain_lower_bound > 2 * self.criterion.tolerance:
                self.search_candidate_bins(feature, offset)
            else:
                self.search_sorted_rows(feature)
        return NO_SPLIT

    def can_skip_gather(self, feature: index) -> cython.bint:
        """Return whether to build all the feature's bins directly, without gathering its codes."""
        row_count: index = self.builder.row_count
        is_large: cython.bint = row_count >= (self.missing_code + 1) * self.builder.stride
        # For sparse rows, a separate gather loop lets the cache misses overlap.
        is_dense: cython.bint = 16 * row_count >= self.builder.codes_by_row.shape[0]
        has_byte_codes: cython.bint = self.builder.wide_index[feature] < 0
        return (
            is_large
            and is_dense
            and has_byte_codes
            and not (self.uses_random_cuts or self.builder.has_soft_labels)
        )

    def gather_codes(self, feature: index) -> None:
        self.builder.gather_codes(feature)
        self.builder.find_code_range()

    def choose_bins(self, feature: index) -> index:
        """Set `base_code` and `shift` for the gathered codes, and return the bin count.

        If the feature is constant or faster to search by sorting, finish its search and return 0.
        """
        position: index
        row_count: index = self.builder.row_count
        code_count: index = self.builder.max_code - self.builder.min_code + 1
        self.base_code = self.builder.min_code
        is_exact: cython.bint = self.uses_random_cuts or self.sorter.is_exact[feature]
        if code_count == 1 and (
            is_exact or not self.sorter.is_mixed[self.first_bin[feature] + self.base_code]
        ):
            return 0
        if self.is_nominal[feature]:
            if code_count * self.builder.stride <= 8 * row_count:
                return code_count
            # Most categories are absent, so those present are renumbered consecutively.
            self.sort_node_rows(feature)
            code_count, self.base_code, self.is_renumbered = 0, 0, True
            for position in range(row_count):
                code_count += self.sorter.order[0, position] & 1
                self.original_codes[code_count - 1] = self.sorter.sorted_codes[position]
                self.builder.codes[(self.sorter.order[0, position] >> 2) - self.builder.start] = (
                    code_count - 1
                )
            return code_count
        if self.uses_random_cuts:
            # One bin on each side of a random cut, as in extremely randomized trees.
            self.shift = RANDOM_CUT_SHIFT
            self.base_code += 1 + self.draw_random_integer(code_count - 1) - (1 << self.shift)
            return 2
        if self.builder.has_soft_labels or (
            is_exact and code_count * self.criterion.statistic_count <= min(row_count, 4096)
        ):
            return code_count
        if row_count < MIN_HISTOGRAM_ROWS * self.criterion.statistic_count:
            self.search_sorted_rows(feature)
            return 0
        if self.builder.is_regression and self.builder.stride == 2:
            # Without sums of squares there are no bounds.
            return code_count
        max_bins: index = min(cython.cast(index, 2 * sqrt(row_count)), 1024)
        while code_count >> self.shift > max_bins:
            self.shift += 1
        # Align `base_code` so that missing values get a separate bin.
        self.base_code -= self.base_code - self.missing_code & (1 << self.shift) - 1
        return (self.builder.max_code - self.base_code >> self.shift) + 1

    def get_first_code(self, position: index) -> index:
        """Return the lowest code of the loaded bin at `position`."""
        bin_index: index = self.histogram_search.bin_indices[position]
        return (
            self.original_codes[bin_index]
            if self.is_renumbered
            else self.base_code + (bin_index << self.shift)
        )

    def record_cut(
        self, feature: index, cut_code: index, cut_value: real, missing_go_to_left: cython.bint
    ) -> None:
        self.feature, self.gain, self.category_count = feature, self.criterion.gain, 0
        self.gain_lower_bound = max(self.gain_lower_bound, self.gain)
        self.cut_code, self.cut_value, self.previous_code = cut_code, cut_value, 0
        self.is_approximate = False
        self.missing_to = 1 - missing_go_to_left if self.has_missing else -1

    def record_sorted_cut(
        self, feature: index, cut: index, missing_go_to_left: cython.bint
    ) -> None:
        """Record the cut before position `cut` of the sorter's order."""
        code: index = self.sorter.sorted_codes[cut]
        code = self.original_codes[code] if self.is_renumbered else code
        value: real = -INFINITY
        if self.is_renumbered or (cut and self.sorter.sorted_codes[cut - 1] == code):
            value = self.sorter.values[
                feature, self.builder.row_indices[self.sorter.order[0, cut] >> 2]
            ]
        self.record_cut(feature, code, value, missing_go_to_left)

    def sort_node_rows(self, feature: index) -> None:
        position: index
        for position in range(self.builder.row_count):
            self.sorter.positions[position] = self.builder.start + position
        self.sorter.sort_codes(
            feature, self.builder.row_count, self.builder.min_code, self.builder.max_code
        )

    def search_sorted_rows(self, feature: index) -> None:
        """Sort all the node's rows by value, and scan every cut."""
        row_count: index = self.builder.row_count
        self.sort_node_rows(feature)
        self.sorter.sort_mixed_bins(feature, row_count, False)
        non_missing_count: index = self.cut_search.sum_missing(0, 0, row_count)
        if self.criterion.init_feature() and non_missing_count:
            self.cut_search.search_cuts(0, 0, non_missing_count, row_count)
            if self.criterion.gain >= 0:
                self.record_sorted_cut(
                    feature, self.cut_search.cut, self.cut_search.missing_go_to_left
                )

    def search_candidate_bins(self, feature: index, offset: index) -> None:
        """Sort and scan the candidate bins of the histogram at `offset`, subdividing large ones."""
        position: index
        for position in range(self.builder.row_count):
            self.sorter.positions[position] = self.builder.start + position
        selected_count: index = self.select_candidate_rows(feature, self.builder.row_count)
        min_code: index = self.builder.min_code
        max_code: index = self.builder.max_code
        sub_bin_count: index = min(
            selected_count // ROWS_PER_SUB_BIN // self.criterion.statistic_count,
            MAX_SUBDIVIDED_BINS - 256,
        )
        sub_bin_count //= max(self.candidate_count, 1)
        if sub_bin_count >= MIN_SUB_BINS and not self.shift:
            min_code = 0
            max_code = self.subdivide_bins(feature, offset, selected_count, sub_bin_count) - 1
            self.gain_lower_bound = self.histogram_search.compute_gain_bounds(
                self.builder.is_regression, self.gain_lower_bound
            )
            selected_count = self.select_candidate_rows(feature, selected_count)
        self.sorter.sort_codes(feature, selected_count, min_code, max_code)
        self.sorter.sort_mixed_bins(feature, selected_count, self.is_renumbered)
        self.scan_candidate_bins(feature, selected_count)

    def select_candidate_rows(self, feature: index, row_count: index) -> index:
        """Filter the first `row_count` codes and positions to the rows of candidate bins.

        Return the number of rows that remain.
        """
        position: index
        pruning_bound: real = self.get_pruning_bound()
        self.candidate_count = 0
        for position in range(self.histogram_search.bin_count):
            is_candidate: cython.bint = (
                position < self.histogram_search.bin_count - self.histogram_search.has_missing
                and self.histogram_search.bin_bound[position] >= pruning_bound
                and (
                    self.shift > 0
                    or self.sorter.is_mixed[self.first_bin[feature] + self.get_first_code(position)]
                )
            )
            self.is_candidate[self.histogram_search.bin_indices[position]] = is_candidate
            self.candidate_count += is_candidate
        selected_count: index = 0
        base_code: index = self.base_code
        shift: index = self.shift
        for position in range(row_count):
            code: cython.int = self.builder.codes[position]
            self.builder.codes[selected_count] = code
            self.sorter.positions[selected_count] = self.sorter.positions[position]
            selected_count += self.is_candidate[code - base_code >> shift]
        return selected_count

    def subdivide_bins(
        self, feature: index, offset: index, selected_count: index, sub_bin_count: index
    ) -> index:
        """Load a histogram that divides each candidate bin into `sub_bin_count` equal-width bins.

        Replace the selected rows' codes with their bins in it, and return its bin count.
        """
        position: index
        k: index
        stride: index = self.builder.stride
        new_offset: index = 256 * stride
        first_bin: index = self.first_bin[feature]
        new_bin_count: index = 0
        for position in range(self.histogram_search.bin_count):
            bin_index: index = self.histogram_search.bin_indices[position]
            code: index = self.base_code + bin_index
            output_bin_count: index = sub_bin_count if self.is_candidate[bin_index] else 1
            for k in range(output_bin_count):
                self.original_codes[new_bin_count + k] = code
            for k in range(output_bin_count * stride):
                self.builder.cells[new_offset + new_bin_count * stride + k] = (
                    0
                    if output_bin_count > 1
                    else self.builder.cells[offset + bin_index * stride + k]
                )
            # Values are halved because max - min can overflow.
            half_width: real = (
                self.bin_high[first_bin + code] / 2 - self.bin_low[first_bin + code] / 2
            )
            self.sub_bin_scale[code] = sub_bin_count / half_width if half_width > 1e-280 else 0
            self.first_sub_bin[code] = new_bin_count
            new_bin_count += output_bin_count
        # A separate loop, so that the cache misses overlap.
        for position in range(selected_count):
            row: index = self.builder.row_indices[self.sorter.positions[position]]
            self.sorter.sorted_values[position] = self.sorter.values[feature, row]
        for position in range(selected_count):
            code = self.builder.codes[position]
            low: real = self.bin_low[first_bin + code]
            value: real = max(
                min(self.sorter.sorted_values[position], self.bin_high[first_bin + code]), low
            )
            sub_bin: index = cython.cast(index, (value / 2 - low / 2) * self.sub_bin_scale[code])
            self.builder.codes[position] = self.first_sub_bin[code] + min(
                sub_bin, sub_bin_count - 1
            )
        self.builder.add_selected_rows(new_offset, selected_count, self.sorter.positions)
        self.histogram_search.load_bins(
            self.builder, new_offset, new_bin_count, self.histogram_search.has_missing
        )
        self.base_code, self.is_renumbered = 0, True
        return new_bin_count

    def scan_candidate_bins(self, feature: index, selected_count: index) -> None:
        """Try the cuts between bins, and those among the `selected_count` sorted rows."""
        position: index
        missing_go_to_left: index
        k: index
        parent_proxy: real = self.criterion.compute_parent_proxy()
        base_code: index = self.base_code
        self.cut_search.feature = 0
        for missing_go_to_left in range(1 + self.histogram_search.has_missing):
            left_weight: real = self.criterion.missing_weight * missing_go_to_left
            self.criterion.reset_left(missing_go_to_left)
            stop: index = 0
            for position in range(self.histogram_search.bin_count - missing_go_to_left):
                start: index = stop
                bin_index: index = self.histogram_search.bin_indices[position]
                while (
                    stop < selected_count
                    and self.sorter.sorted_codes[stop] - base_code >> self.shift == bin_index
                ):
                    stop += 1
                if (
                    position
                    and self.histogram_search.can_exceed_min_gain(left_weight)
                    and self.criterion.try_split(left_weight, parent_proxy)
                ):
                    if start < stop:
                        self.record_sorted_cut(feature, start, missing_go_to_left)
                    else:
                        self.record_cut(
                            feature, self.get_first_code(position), -INFINITY, missing_go_to_left
                        )
                if start + 1 < stop:
                    for k in range(self.criterion.statistic_count):
                        self.saved_left_stats[k] = self.criterion.left_stats[k]
                    self.cut_search.range_start, self.cut_search.cut = start, 0
                    self.cut_search.scan_cuts(start, stop, left_weight, missing_go_to_left)
                    if self.cut_search.cut:
                        self.record_sorted_cut(feature, self.cut_search.cut, missing_go_to_left)
                    for k in range(self.criterion.statistic_count):
                        self.criterion.left_stats[k] = self.saved_left_stats[k]
                left_weight += self.histogram_search.move_bin_left(position, 1)

    def search_categories(self, feature: index) -> None:
        """Record a nominal feature's best split if its corrected gain is the best so far."""
        position: index
        gain_fraction: real = (
            self.compute_corrected_gain_fraction() if self.min_corrected_gain_fraction >= 0 else 1
        )
        if gain_fraction <= self.min_corrected_gain_fraction:
            return
        min_gain: real = self.criterion.min_gain
        self.histogram_search.search_categories()
        gain: real = self.criterion.gain * gain_fraction
        self.criterion.min_gain = min_gain
        if self.criterion.gain < 0 or gain <= min_gain:
            return
        self.criterion.accept_split(gain, self.criterion.left_weight)
        self.record_cut(feature, 0, 0, False)
        self.category_count = self.histogram_search.bin_count
        for position in range(self.histogram_search.bin_count):
            self.categories[position] = self.get_first_code(position)
            self.category_branches[position] = self.histogram_search.branch[position]

    def compute_corrected_gain_fraction(self) -> real:
        """Return the fraction of the multiway gain that remains after correcting for chance.

        As in the analysis of variance, noise alone gives a gain of about σ² χ², here with one
        degree of freedom per category beyond MAX_UNCORRECTED_CATEGORIES. Its mean plus two standard
        deviations is subtracted.
        """
        degrees_of_freedom: real = self.histogram_search.bin_count - MAX_UNCORRECTED_CATEGORIES
        if degrees_of_freedom <= 0:
            return 1
        noise_gain: real = self.compute_noise_variance() * (
            degrees_of_freedom + 2 * sqrt(2 * degrees_of_freedom)
        )
        multiway_gain: real = self.histogram_search.compute_multiway_gain()
        return 1 - noise_gain / multiway_gain if multiway_gain > noise_gain else 0

    def compute_noise_variance(self) -> real:
        """Return the gain that noise gives a category: the larger of two estimates.

        For large categories it is Σ (weight × residual)² / Σ weight. For those of one row it is the
        mean of weight × residual², which is larger if the node's rarer class has the lower weight.
        """
        position: index
        k: index
        start: index = self.builder.start
        total_weight: real = self.criterion.weight
        sum_of_squares: real = 0
        total_impurity: real = 0
        if self.criterion.uses_moments:
            for position in range(start, start + self.builder.row_count):
                square: real = (
                    self.cut_search.residuals[position] * self.cut_search.residuals[position]
                )
                sum_of_squares += square
                total_impurity += square / self.builder.weights[position]
            variance: real = max(
                sum_of_squares / total_weight, total_impurity / self.builder.row_count
            )
            # A deviance is close to a squared error divided by the mean.
            return variance / self.criterion.center if self.criterion.is_poisson else variance
        squared_proportion_sum: real = self.criterion.compute_parent_proxy() / total_weight
        for position in range(start, start + self.builder.row_count):
            squared_distance: real = 0
            if self.builder.has_soft_labels:
                for k in range(self.criterion.statistic_count):
                    residual: real = self.builder.soft_labels[self.builder.row_indices[position], k]
                    residual -= self.criterion.total_stats[k] / total_weight
                    squared_distance += residual * residual
            else:
                k = cython.cast(index, self.cut_search.residuals[position])
                squared_distance = (
                    1 - 2 * self.criterion.total_stats[k] / total_weight + squared_proportion_sum
                )
            weighted_distance: real = self.builder.weights[position] * squared_distance
            sum_of_squares += self.builder.weights[position] * weighted_distance
            total_impurity += weighted_distance
        return max(sum_of_squares / total_weight, total_impurity / self.builder.row_count)
