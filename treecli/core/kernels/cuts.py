# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Find the best cut of a numeric feature by scanning rows sorted by value.

`order` has shape (features, rows) and the entry format that `treecli.core.kernels` describes.
`weights`, `residuals` and `labels` have shape (rows,).
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import fabs, log2

from treecli.core import constants
from treecli.core.kernels.criteria import Criterion

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)

NO_SPLIT = cython.declare(cython.double, constants.NO_SPLIT)
# The cuts in a chunk of this many rows are pruned with one bound.
CHUNK_ROWS = cython.declare(cython.Py_ssize_t, 32)
# Running sums accumulate rounding error under fractional weights, so they are recomputed after this
# many rows.
RECOMPUTE_INTERVAL_ROWS = cython.declare(cython.Py_ssize_t, 1024)
MAX_ZERO_GAIN_CUTS = cython.declare(cython.Py_ssize_t, constants.MAX_ZERO_GAIN_CUTS)


class CutSearch:
    """A scan that sets `cut` to the position in `order` of the first row above the best cut."""

    def __init__(self, criterion: Criterion, order: Any, row_arrays: Any) -> None:
        self.criterion, self.order = criterion, order
        self.weights = row_arrays.weights
        self.residuals = row_arrays.residuals
        self.labels = row_arrays.labels
        self.is_unweighted, self.is_entropy = row_arrays.is_unweighted, criterion.is_entropy
        self.x_log_x, self.terms = criterion.x_log_x, np.empty((criterion.class_count, 2))
        self.feature, self.range_start, self.cut, self.tried_cut_count = 0, 0, 0, 0

    def sum_missing(self, feature: index, start: index, stop: index) -> index:
        """Sum the rows with a missing value into the criterion, and return their first position."""
        self.criterion.clear_missing()
        while stop > start and self.order[feature, stop - 1] & 2:
            stop -= 1
            row: index = self.order[feature, stop] >> 2
            weight: real = 1 if self.is_unweighted else self.weights[row]
            self.criterion.missing_weight += weight
            if self.criterion.uses_moments:
                self.criterion.missing_stats[0] += self.residuals[row]
            else:
                self.criterion.missing_stats[cython.cast(index, self.residuals[row])] += weight
        return stop

    def search_cuts(
        self, feature: index, start: index, non_missing_stop: index, stop: index
    ) -> None:
        """Search all cuts of a node. Missing values are at `non_missing_stop` to `stop`."""
        self.feature, self.range_start, self.tried_cut_count = feature, start, 0
        self.cut, self.missing_go_to_left = 0, False
        if self.criterion.c45_rules:
            # C4.5: each child needs 10% of the non-missing rows per class, capped at 25 rows.
            min_branch_rows: real = min(
                25.0, 0.1 * self.criterion.count_scored_rows() / self.criterion.class_count
            )
            self.criterion.set_min_branch_rows(
                max(self.criterion.min_branch_rows, min_branch_rows - 1e-6)
            )
        self.criterion.reset_left(False)
        if self.criterion.learns_missing and non_missing_stop < stop:
            # The cut before the first missing value is the split "is missing".
            self.scan_cuts(start, non_missing_stop + 1, 0, False)
            self.criterion.reset_left(True)
            self.scan_cuts(start, non_missing_stop, self.criterion.missing_weight, True)
        else:
            self.scan_cuts(start, non_missing_stop, 0, False)
        if self.criterion.gain < 0:
            return
        if self.criterion.c45_rules and self.is_entropy:
            # MDL correction: subtract the bits needed to encode the chosen cut.
            self.criterion.gain -= log2(self.tried_cut_count)
            if self.criterion.gain <= self.criterion.tolerance:
                self.criterion.gain = NO_SPLIT
        elif (
            self.criterion.gain <= self.criterion.tolerance
            and non_missing_stop - start > MAX_ZERO_GAIN_CUTS
        ):
            self.move_cut_to_middle(start, non_missing_stop)

    def scan_cuts(
        self, start: index, stop: index, left_weight: real, missing_go_to_left: cython.bint
    ) -> None:
        """Try the cut before each position from `start` to `stop`, other than `range_start`.

        `left_weight` and the criterion's `left_stats` must cover the rows to the left of `start`.
        """
        if not self.criterion.uses_moments:
            if self.is_entropy:
                self.scan_classes(start, stop, left_weight, missing_go_to_left, True)
            else:
                self.scan_classes(start, stop, left_weight, missing_go_to_left, False)
        elif self.is_unweighted:
            self.scan_moments(start, stop, left_weight, missing_go_to_left, True)
        else:
            self.scan_moments(start, stop, left_weight, missing_go_to_left, False)

    def scan_moments(
        self,
        start: index,
        stop: index,
        left_weight: real,
        missing_go_to_left: cython.bint,
        is_unweighted: cython.bint,
    ) -> None:
        """Scan cuts for a criterion that uses moments.

        gain = deviation² · total_weight / (left_weight · right_weight), where deviation is the left
        residual sum minus its expected value. The comparison is cross-multiplied to avoid a
        division. For Poisson deviance it gives only an upper bound.
        """
        position: index
        feature: index = self.feature
        total_weight: real = self.criterion.scored_weight
        mean: real = self.criterion.scored_stats[0] / total_weight
        left_sum: real = self.criterion.left_stats[0]
        gain_divisor: real = total_weight * self.criterion.bound_scale
        min_gain: real = self.criterion.min_gain / gain_divisor
        parent_proxy: real = self.criterion.compute_parent_proxy()
        chunk_size: index = (
            CHUNK_ROWS if is_unweighted and stop - start > 16 * CHUNK_ROWS else stop - start
        )
        while start < stop:
            chunk_stop: index = min(start + chunk_size, stop)
            if chunk_stop - start == CHUNK_ROWS and is_unweighted:
                # Skip the chunk if an upper bound on its gains is below `min_gain`.
                self.summarize_chunk(start)
                max_deviation: real = (
                    fabs(left_sum - left_weight * mean)
                    + self.max_partial_sum
                    + CHUNK_ROWS * fabs(mean)
                )
                min_weight_product: real = min(
                    left_weight * (total_weight - left_weight),
                    (left_weight + CHUNK_ROWS) * (total_weight - left_weight - CHUNK_ROWS),
                )
                if max_deviation * max_deviation < min_gain * min_weight_product:
                    left_sum = left_sum + self.chunk_sum
                    left_weight = left_weight + CHUNK_ROWS
                    start = chunk_stop
                    continue
            for position in range(start, chunk_stop):
                entry: cython.int = self.order[feature, position]
                deviation: real = left_sum - left_weight * mean
                right_weight: real = total_weight - left_weight
                if (
                    deviation * deviation > min_gain * left_weight * right_weight
                    and entry & 1
                    and position > self.range_start
                ):
                    self.criterion.left_stats[0] = left_sum
                    gain: real = (
                        self.criterion.compute_gain(left_weight, parent_proxy)
                        if self.criterion.is_poisson and right_weight > 0
                        else deviation
                        * deviation
                        * total_weight
                        / max(left_weight * right_weight, 1e-300)
                    )
                    is_better: cython.bint = (
                        not self.criterion.is_poisson or gain > self.criterion.min_gain
                    )
                    if is_better and self.criterion.is_valid_split(left_weight):
                        self.criterion.accept_split(gain, left_weight)
                        self.cut, self.missing_go_to_left = position, missing_go_to_left
                        min_gain = self.criterion.min_gain / gain_divisor
                left_sum += self.residuals[entry >> 2]
                left_weight += 1 if is_unweighted else self.weights[entry >> 2]
            start = chunk_stop

    def summarize_chunk(self, start: index) -> None:
        """Set `chunk_sum` and `max_partial_sum` for the unweighted chunk at `start`.

        They are the sum of its residuals, and the largest absolute sum of any subset of them.
        """
        position: index
        residual_sum: real = 0
        absolute_sum: real = 0
        if self.criterion.class_count == 2:
            second_class_count: index = 0
            for position in range(CHUNK_ROWS):
                second_class_count += self.labels[self.order[self.feature, start + position] >> 2]
            residual_sum = CHUNK_ROWS * self.criterion.second_class_fraction - second_class_count
            absolute_sum = residual_sum + 2 * second_class_count * (
                1 - self.criterion.second_class_fraction
            )
        else:
            for position in range(CHUNK_ROWS):
                residual: real = self.residuals[self.order[self.feature, start + position] >> 2]
                residual_sum += residual
                absolute_sum += fabs(residual)
        self.chunk_sum, self.max_partial_sum = residual_sum, (absolute_sum + fabs(residual_sum)) / 2

    def scan_classes(
        self,
        start: index,
        stop: index,
        left_weight: real,
        missing_go_to_left: cython.bint,
        is_entropy: cython.bint,
    ) -> None:
        """Scan cuts on class weights, updating only the proxy term of each moved row's class."""
        position: index = start
        k: index
        feature: index = self.feature
        total_weight: real = self.criterion.scored_weight
        min_branch_weight: real = self.criterion.min_branch_weight
        parent_proxy: real = self.criterion.compute_parent_proxy()
        while position < stop:
            left_term_sum: real = 0
            right_term_sum: real = 0
            for k in range(self.criterion.statistic_count):
                left_statistic: real = self.criterion.left_stats[k]
                right_statistic: real = self.criterion.scored_stats[k] - left_statistic
                self.terms[k, 0] = (
                    self.compute_x_log_x(left_statistic)
                    if is_entropy
                    else left_statistic * left_statistic
                )
                self.terms[k, 1] = (
                    self.compute_x_log_x(right_statistic)
                    if is_entropy
                    else right_statistic * right_statistic
                )
                left_term_sum += self.terms[k, 0]
                right_term_sum += self.terms[k, 1]
            recompute_position: index = min(stop, position + RECOMPUTE_INTERVAL_ROWS)
            while position < recompute_position:
                entry: cython.int = self.order[feature, position]
                right_weight: real = total_weight - left_weight
                is_valid_cut: cython.bint = (
                    entry & 1
                    and min(left_weight, right_weight) >= min_branch_weight
                    and position > self.range_start
                )
                if is_valid_cut and (
                    not (self.criterion.has_class_weights or self.criterion.is_constrained)
                    or self.criterion.is_valid_split(left_weight)
                ):
                    self.tried_cut_count += 1
                    proxy: real = (
                        (left_term_sum - self.compute_x_log_x(left_weight))
                        + (right_term_sum - self.compute_x_log_x(right_weight))
                        if is_entropy
                        else left_term_sum / left_weight + right_term_sum / right_weight
                    )
                    if proxy - parent_proxy > self.criterion.min_gain:
                        self.criterion.accept_split(proxy - parent_proxy, left_weight)
                        self.cut, self.missing_go_to_left = position, missing_go_to_left
                weight: real = 1 if self.is_unweighted else self.weights[entry >> 2]
                k = cython.cast(index, self.residuals[entry >> 2])
                left_statistic = self.criterion.left_stats[k] + weight
                right_statistic = self.criterion.scored_stats[k] - left_statistic
                left_term: real = (
                    self.compute_x_log_x(left_statistic)
                    if is_entropy
                    else left_statistic * left_statistic
                )
                right_term: real = (
                    self.compute_x_log_x(right_statistic)
                    if is_entropy
                    else right_statistic * right_statistic
                )
                left_term_sum += left_term - self.terms[k, 0]
                right_term_sum += right_term - self.terms[k, 1]
                self.criterion.left_stats[k] = left_statistic
                self.terms[k, 0], self.terms[k, 1] = left_term, right_term
                left_weight += weight
                position += 1

    def compute_x_log_x(self, x: real) -> real:
        """Return x log₂ x, repeating the criterion's table lookup so that it can be inlined."""
        if x < self.x_log_x.shape[0] and x >= 0 and cython.cast(index, x) == x:
            return self.x_log_x[cython.cast(index, x)]
        return self.criterion.compute_x_log_x(x)

    def move_cut_to_middle(self, start: index, stop: index) -> None:
        """Move a zero-gain `cut` to the weighted median, if over MAX_ZERO_GAIN_CUTS cuts follow it.

        Taking the lowest cut would split off one value per level and give a degenerate tree.
        """
        position: index
        cut_count: index = 0
        middle_cut: index = self.cut
        left_weight: real = self.criterion.missing_weight if self.missing_go_to_left else 0
        for position in range(start, stop):
            if self.order[self.feature, position] & 1 and position > self.cut:
                cut_count += 1
                if 2 * left_weight <= self.criterion.scored_weight:
                    middle_cut = position
            left_weight += (
                1 if self.is_unweighted else self.weights[self.order[self.feature, position] >> 2]
            )
        if cut_count > MAX_ZERO_GAIN_CUTS:
            self.cut = middle_cut
