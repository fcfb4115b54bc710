"""Move each threshold from its bin edge to the roundest number with about the same loss."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from math import floor, log10

import numpy as np

from treecli.core.arrays import BoolArray, FloatArray, IntArray, sum_by_group
from treecli.core.constants import SIZE_LIMIT_TOLERANCE
from treecli.core.grow.thresholds import compute_midpoints
from treecli.core.refine.distillation import DistillationDataset
from treecli.core.refine.search import ScoredTree
from treecli.core.refine.synthetic_samples import count_decimal_places
from treecli.core.schema import MILLISECONDS_PER_DAY, Column

# Rounding may increase the loss by this many standard errors, estimated from the rows that change
# branch, plus the loss of this many real rows.
_TOLERANCE_STANDARD_ERRORS = 0.5
_TOLERANCE_ROWS = 0.5
# Shorter thresholds are more readable, so rounding may also cost this fraction of `marginal_gain`.
_TOLERANCE_PENALTY_FRACTION = 0.1
# An interval between adjacent real values is wide if it spans this fraction of their range. A
# threshold inside one stays `_MARGIN_FRACTION` of the interval's width from each end.
_WIDE_INTERVAL_FRACTION = 0.1
_MARGIN_FRACTION = 0.15
_MAX_DIGITS = 12


def round_thresholds(
    scored: ScoredTree, distillation: DistillationDataset
) -> tuple[dict[int, float], dict[int, IntArray]]:
    """Return the threshold of each split on an ordered feature, and each node's rows under them."""
    tree, rounder = scored.tree, _ThresholdRounder(scored, distillation)
    thresholds = {}
    rows_by_node: dict[int, IntArray] = {0: np.arange(distillation.row_count, dtype=np.int32)}
    for node in np.flatnonzero(tree.left_child).tolist():
        row_indices, column = rows_by_node[node], distillation.dataset.features[tree.feature[node]]
        goes_right = tree.find_right_rows(distillation.binned, node, row_indices)
        if not column.is_nominal and tree.feature[node] < distillation.first_forced_feature:
            thresholds[node], goes_right = rounder.round_threshold(node, row_indices, goes_right)
        left = tree.left_child.item(node)
        rows_by_node[left] = row_indices.compress(~goes_right)
        rows_by_node[left + 1] = row_indices.compress(goes_right)
    return thresholds, rows_by_node


class _ThresholdRounder:
    """Rounds top-down, so the splits below the current node are still those between bins."""

    def __init__(self, scored: ScoredTree, distillation: DistillationDataset) -> None:
        self.scored, self.tree, self.distillation = scored, scored.tree, distillation
        self.dataset = dataset = distillation.dataset
        self.real_row_weight = distillation.weights[: dataset.row_count].mean()
        self.used_thresholds: defaultdict[int, list[float]] = defaultdict(list)
        self.decimal_places = {
            feature: count_decimal_places(dataset.values[feature])
            for feature in set(self.tree.feature[self.tree.left_child > 0].tolist())
        }
        # The real rows' current leaves, and the weight that they give each leaf.
        real_rows = np.arange(dataset.row_count, dtype=np.int32)
        self.leaves = self.tree.find_leaves(distillation.binned, real_rows, 0)
        self.leaf_weights = sum_by_group(self.leaves, dataset.weights, len(self.tree.feature))

    def round_threshold(
        self, node: int, row_indices: IntArray, goes_right: BoolArray
    ) -> tuple[float, BoolArray]:
        """Return the node's threshold, and `goes_right` updated for it."""
        feature, mapper = self.tree.feature.item(node), self.distillation.binned.mapper
        column, branches = self.dataset.features[feature], self.tree.get_branches(node, mapper)
        bin_index = np.count_nonzero(branches[:-1] == 0) - 1
        if column.ordered:
            return bin_index + 0.5, goes_right
        bin_bounds = np.append(-np.inf, mapper.bin_thresholds[feature])[bin_index : bin_index + 3]
        if bin_bounds[1] == np.inf:
            return np.inf, goes_right
        values = self.distillation.values[feature].take(row_indices)
        threshold = self._find_round_threshold(node, row_indices, values, bin_bounds)
        new_goes_right = np.where(np.isnan(values), goes_right, values > threshold)
        is_moved = (new_goes_right != goes_right) & (row_indices < self.dataset.row_count)
        if not self._move_rows(node, row_indices[is_moved], new_goes_right[is_moved]):
            real_values = np.sort(values[row_indices < self.dataset.row_count])
            below, above = _find_adjacent_values(real_values[~np.isnan(real_values)], bin_bounds[1])
            radius = np.nan_to_num(above / 2 - below / 2, posinf=0)
            round_numbers = _iter_round_numbers(bin_bounds[1], radius, column)
            threshold = next((x for x in round_numbers if below <= x < above), bin_bounds[1])
            threshold, new_goes_right = self._floor_to_precision(threshold, feature), goes_right
        self.used_thresholds[feature].append(threshold)
        return threshold, new_goes_right

    def _move_rows(self, node: int, row_indices: IntArray, goes_right: BoolArray) -> bool:
        """Move real rows to their other branch and return True, unless a leaf gets too small."""
        start_nodes = self.tree.left_child[node] + goes_right
        new_leaves = self.tree.find_leaves(self.distillation.binned, row_indices, start_nodes)
        old_leaves, weights = self.leaves[row_indices], self.dataset.weights[row_indices]
        leaf_weights = self.leaf_weights + sum_by_group(
            np.append(new_leaves, old_leaves), np.append(weights, -weights), len(self.leaf_weights)
        )
        if (
            leaf_weights[old_leaves] < self.distillation.min_leaf * (1 - SIZE_LIMIT_TOLERANCE)
        ).any():
            return False
        self.leaves[row_indices], self.leaf_weights = new_leaves, leaf_weights
        return True

    def _compute_loss_differences(self, node: int, row_indices: IntArray) -> FloatArray:
        """Return each row's weighted loss in `node`'s left subtree minus that in its right."""
        left_losses, right_losses = (
            self.scored.compute_losses(
                self.tree.find_leaves(self.distillation.binned, row_indices, child),
                self.distillation.get_labels(row_indices),
            )
            for child in self.tree.left_child[node] + (0, 1)
        )
        return (left_losses - right_losses) * self.distillation.weights.take(row_indices)

    def _find_round_threshold(
        self, node: int, row_indices: IntArray, values: FloatArray, bin_bounds: FloatArray
    ) -> float:
        """Return a threshold within the two bins of `bin_bounds` whose loss is within tolerance.

        One that the tree already uses comes first, and then the roundest.
        """
        feature = self.tree.feature.item(node)
        is_integer = self.decimal_places[feature] == 0
        real_values = np.sort(values[: len(self.distillation.select_real_rows(row_indices))])
        real_values = real_values[: np.searchsorted(real_values, np.nan)]
        below, above = _find_adjacent_values(real_values, bin_bounds[1])
        if is_integer and above - below == 1 and _has_single_value_bins(real_values, bin_bounds):
            return self._floor_to_precision(below, feature)
        # The search evaluated only bin edges, so the best cut may be inside either adjacent bin.
        low = _find_adjacent_values(real_values, bin_bounds[0])[0]
        high = _find_adjacent_values(real_values, bin_bounds[2])[1]
        nearby_indices = np.flatnonzero((values >= low) & (values <= high))
        nearby_indices = nearby_indices[np.argsort(values[nearby_indices], kind="stable")]
        sorted_values, nearby_rows = values[nearby_indices], row_indices[nearby_indices]
        cuts = np.flatnonzero(sorted_values[1:] > sorted_values[:-1]) + 1
        if not len(cuts):
            return self._floor_to_precision(bin_bounds[1], feature)
        # Indexed by the number of nearby rows that go left: the loss, and the sum of squared terms.
        loss_differences = self._compute_loss_differences(node, nearby_rows)
        cumulative_loss = np.append(0, np.cumsum(loss_differences))
        cumulative_squares = np.append(0, np.cumsum(np.square(loss_differences)))
        total_difference = np.abs(loss_differences).sum()
        is_best = cumulative_loss[cuts] <= cumulative_loss[cuts].min() + 1e-9 * total_difference
        middle_cut = cuts[is_best][np.count_nonzero(is_best) // 2]
        center = _compute_midpoint(*sorted_values[middle_cut - 1 : middle_cut + 1])
        # If the real rows are perfectly separable, rounding must not misroute any of them.
        separating_low, separating_high = self._find_separating_interval(
            node, nearby_rows, row_indices
        )
        if not separating_low <= center < separating_high:
            center = _compute_midpoint(separating_low, separating_high)
        center = np.clip(center, *_get_threshold_bounds(center, real_values, is_integer))
        center_position = np.searchsorted(sorted_values, center, "right")
        mean_difference = total_difference / self.distillation.weights[nearby_rows].sum()
        base_tolerance = (
            _TOLERANCE_ROWS * self.real_row_weight * mean_difference
            + _TOLERANCE_PENALTY_FRACTION * self.scored.marginal_gain
        )
        radius = sorted_values[-1] / 2 - sorted_values[0] / 2
        for threshold in chain(
            sorted(self.used_thresholds[feature], key=lambda used: abs(used - center)),
            _iter_round_numbers(center, radius, self.dataset.features[feature]),
        ):
            position = np.searchsorted(sorted_values, threshold, "right")
            if not (
                0 < position < len(nearby_rows) and separating_low <= threshold < separating_high
            ):
                continue
            # A ratio such as 2.1 / 0.7 exceeds 3 only by rounding error.
            if 0 < sorted_values[position] - threshold < 1e-12 * abs(threshold):
                continue
            variance = abs(cumulative_squares[position] - cumulative_squares[center_position])
            tolerance = _TOLERANCE_STANDARD_ERRORS * variance**0.5 + base_tolerance
            min_threshold, max_threshold = _get_threshold_bounds(threshold, real_values, is_integer)
            if (
                cumulative_loss[position] - cumulative_loss[center_position] <= tolerance
                and min_threshold <= threshold <= max_threshold
            ):
                center = threshold
                break
        floored = self._floor_to_precision(center, feature)
        is_whole = is_integer or self.dataset.features[feature].kind == "date"
        min_threshold = _get_threshold_bounds(center, real_values, is_integer)[0]
        return floored if is_whole or floored >= min_threshold else float(center)

    def _find_separating_interval(
        self, node: int, nearby_rows: IntArray, node_rows: IntArray
    ) -> tuple[float, float]:
        """Return the threshold interval that routes every real row to its lower-loss branch.

        Return (-inf, inf) if the real rows, or those in `nearby_rows`, have no such finite
        interval.
        """
        # Check the nearby rows first: they are few, and usually show that no interval exists.
        for row_indices in (nearby_rows, node_rows):
            real_rows = row_indices[row_indices < self.dataset.row_count]
            values = self.dataset.values[self.tree.feature[node]].take(real_rows)
            loss_differences = self._compute_loss_differences(node, real_rows)
            below = np.fmax.reduce(values, where=loss_differences < 0, initial=-np.inf)
            above = np.fmin.reduce(values, where=loss_differences > 0, initial=np.inf)
            if not -np.inf < below < above < np.inf:
                return -np.inf, np.inf
        return below, above

    def _floor_to_precision(self, threshold: float, feature: int) -> float:
        """Round down to the precision of the feature's values, which moves none of them."""
        column, decimal_places = self.dataset.features[feature], self.decimal_places[feature]
        if column.kind == "date":
            return float(threshold - threshold % column.date_step)
        if decimal_places is None:
            return float(threshold)
        nearest = round(float(threshold), decimal_places)
        return (
            nearest
            if nearest <= threshold
            else round(nearest - 10.0**-decimal_places, decimal_places)
        )


def _compute_midpoint(low: float, high: float) -> float:
    return float(compute_midpoints(np.array([low]), np.array([high]))[0])


def _has_single_value_bins(real_values: FloatArray, bin_bounds: FloatArray) -> bool:
    """Return whether each of the two bins in `bin_bounds` has exactly one distinct real value."""
    first, middle, last = np.searchsorted(real_values, bin_bounds, "right")
    return bool(
        first < middle < last
        and real_values[first] == real_values[middle - 1]
        and real_values[middle] == real_values[last - 1]
    )


def _find_adjacent_values(real_values: FloatArray, cut: float) -> tuple[float, float]:
    """Return the nearest of the sorted `real_values` on each side of `cut`, or ±inf if none."""
    position = np.searchsorted(real_values, cut, "right")
    below = real_values[position - 1] if position else -np.inf
    return below, real_values[position] if position < len(real_values) else np.inf


def _get_threshold_bounds(
    cut: float, real_values: FloatArray, is_integer: bool
) -> tuple[float, float]:
    """Return the allowed range for `cut` between its adjacent real values.

    In a wide interval, a margin keeps new values that are close to a training value on the same
    branch. Otherwise the range is unbounded.
    """
    below, above = _find_adjacent_values(real_values, cut)
    half_width = above / 2 - below / 2
    if np.isinf(half_width) or (is_integer and half_width == 0.5):
        return -np.inf, np.inf
    if half_width < _WIDE_INTERVAL_FRACTION * (real_values[-1] / 2 - real_values[0] / 2):
        return -np.inf, np.inf
    return below + 2 * _MARGIN_FRACTION * half_width, above - 2 * _MARGIN_FRACTION * half_width


def _iter_round_numbers(center: float, radius: float, column: Column) -> Iterator[float]:
    """Yield the two multiples nearest to `center` of each step: … 100, 50, 10, 5, 1, 0.5 …

    `radius` determines the largest step. For dates, the steps range from a day to `date_step`.
    """
    steps = [
        (step, 0)
        for step in (MILLISECONDS_PER_DAY, 3_600_000, 60_000, 1000, 1)
        if step >= column.date_step
    ]
    if column.kind != "date" and radius > 1e-290:
        max_power = min(floor(log10(radius)) + 1, 300)
        steps = [
            (unit, power)
            for power in range(max_power, max_power - _MAX_DIGITS, -1)
            for unit in (5, 1)
        ]
    for unit, power in steps:
        quotient = center / (unit * 10.0**power)
        multipliers = sorted(
            (floor(quotient), floor(quotient) + 1),
            key=lambda multiplier: abs(multiplier - quotient),
        )
        yield from (float(f"{multiplier * unit}e{power}") for multiplier in multipliers)
