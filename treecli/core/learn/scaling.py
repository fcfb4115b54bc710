"""Target scaling, for a numeric target whose squares would overflow or underflow."""

from dataclasses import replace

import numpy as np

from treecli.core.arrays import find_next_power_of_two
from treecli.core.dataset import Dataset
from treecli.core.model.model import Model
from treecli.core.model.report import ErrorCurve
from treecli.core.tree.ensemble import Ensemble
from treecli.core.tree.tree import Tree

# Within this range, fourth powers of the target times the largest weights are representable.
_SAFE_MAGNITUDE_RANGE = 1e-30, 1e30
# Only the ratios of split gains matter, so their scale factor is clipped to avoid underflow.
_MIN_GAIN_SCALE = 1e-250
_METRICS_IN_TARGET_UNITS = "rmse", "mae", "deviance", "events", "expected"


def get_target_scale(dataset: Dataset) -> float:
    """Return the divisor for the target, usually 1. It is a power of two, so division is exact."""
    return choose_target_scale(float(np.abs(dataset.targets).max()) if dataset.is_regression else 1)


def choose_target_scale(magnitude: float) -> float:
    if not magnitude or _SAFE_MAGNITUDE_RANGE[0] <= magnitude <= _SAFE_MAGNITUDE_RANGE[1]:
        return 1.0
    return find_next_power_of_two(magnitude)


def divide_target(dataset: Dataset, scale: float) -> Dataset:
    return replace(dataset, targets=dataset.targets / scale)


def rescale_model(model: Model, scale: float) -> Model:
    """Convert a model that was fitted on target / `scale` to the target's original units."""
    loss_scale = scale if model.schema.is_poisson else scale**2
    if isinstance(model.trees, Ensemble):
        model = replace(model, trees=model.trees.scale_means(scale, loss_scale))
    else:
        model = replace(model, trees=(_rescale_tree(model.tree, scale, loss_scale),))
    held_out, curve, trace = model.held_out, model.report.error_curve, model.report.growth_trace
    if held_out:
        metrics = {name: getattr(held_out, name) for name in _METRICS_IN_TARGET_UNITS}
        held_out = replace(held_out, **{name: x and x * scale for name, x in metrics.items()})
    if curve:
        curve = ErrorCurve(
            curve.leaves, curve.error * loss_scale, curve.standard_error * loss_scale
        )
    if trace:
        nodes = [
            node if node.gain is None else replace(node, gain=node.gain * loss_scale)
            for node in trace.nodes
        ]
        trace = replace(trace, tree=_rescale_tree(trace.tree, scale, loss_scale), nodes=nodes)
    return model.update_report(held_out=held_out, error_curve=curve, growth_trace=trace)


def _rescale_tree(tree: Tree, scale: float, loss_scale: float) -> Tree:
    assert tree.variance is not None
    is_primary_test = np.isin(np.arange(len(tree.tests.score)), tree.first_test)
    gain_scale = np.where(is_primary_test, max(loss_scale, _MIN_GAIN_SCALE), 1)
    return replace(
        tree,
        value=tree.value * scale,
        output=tree.output * scale,
        variance=tree.variance * loss_scale,
        tests=replace(tree.tests, score=tree.tests.score * gain_scale),
    )
