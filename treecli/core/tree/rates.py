"""Keep a Poisson model's rates positive, and its expected events close to the observed ones."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import FloatArray
from treecli.core.dataset import Dataset
from treecli.core.tree.tree import Tree

# The size of one event is this quantile of the positive totals: 1 for counts.
_EVENT_SIZE_QUANTILE = 0.05
# Rates are rescaled only above this relative bias, so most leaves show exactly events / exposure.
_MAX_BIAS = 0.005
# For counts, this is a leaf that expects 5 events. The fraction keeps small tables splittable.
_MAX_RELATIVE_VARIANCE, _MAX_LEAF_FRACTION = 0.2, 0.02


class RatePrior(NamedTuple):
    """A gamma prior of half an event at the overall rate, for nodes that have no events."""

    events: float
    weight: float

    @staticmethod
    def from_dataset(dataset: Dataset) -> RatePrior:
        totals = dataset.targets * dataset.weights
        if not totals.any():
            return RatePrior(0.5, 0)
        event_size = np.quantile(totals[totals > 0], _EVENT_SIZE_QUANTILE, method="lower")
        return RatePrior(event_size / 2, event_size / 2 * dataset.weights.sum() / totals.sum())

    def floor_rates(self, rates: FloatArray, weights: FloatArray) -> FloatArray:
        """Raise each rate to the posterior mean of a node of that weight with no events."""
        return np.maximum(rates, self.events / (weights + self.weight))

    def floor_outputs(self, tree: Tree) -> Tree:
        return replace(tree, output=self.floor_rates(tree.output, tree.weight[:, None]))


def get_min_rate_weight(dataset: Dataset) -> float | None:
    """Return the weight that a forest's leaf needs for a stable rate, or None if a row has it."""
    weights, rate = dataset.weights, np.average(dataset.targets, weights=dataset.weights)
    if not rate:
        return None
    # A mean over weight w has a relative variance of dispersion / w.
    dispersion = np.square(weights * (dataset.targets / rate - 1)).sum() / weights.sum()
    min_weight = min(dispersion / _MAX_RELATIVE_VARIANCE, _MAX_LEAF_FRACTION * weights.sum())
    return float(min_weight) if min_weight > weights.min() else None


def get_calibration_factor(events: float, expected_events: float) -> float:
    factor = events / expected_events
    return factor if events and abs(factor - 1) > _MAX_BIAS else 1


def calibrate_outputs(tree: Tree) -> Tree:
    """Scale the outputs so that the training rows' expected events match the observed ones."""
    expected_events = (tree.output[:, 0] * tree.weight)[tree.child_count == 0].sum()
    factor = get_calibration_factor(tree.value[0, 0] * tree.weight[0], expected_events)
    return replace(tree, output=tree.output * factor)
