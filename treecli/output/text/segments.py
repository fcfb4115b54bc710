"""Report a tree's leaves as segments, each with its rule, size, rate and lift."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from treecli.core.arrays import FloatArray, IntArray, divide_or_nan, sum_by_group
from treecli.core.evaluate import intervals
from treecli.core.evaluate.node_sums import NodeSums, get_training_statistics
from treecli.core.model.model import Model
from treecli.core.tree.tree import SampleStatistics
from treecli.errors import OptionError
from treecli.output import SEGMENT_ORDERS
from treecli.output.text.rules import generate_antecedents

_INTERNAL_NODE_RULE = "stopped above the leaves, at a category unseen there"


@dataclass(frozen=True, slots=True)
class Segment:
    """The fields are JSON keys, which docs/show.md defines. None where one does not apply."""

    # None for the rows that stop at an internal node.
    leaf: int | None
    rule: str
    rows: float
    # The proportion of the positive class or, if there is none, of the leaf's predicted class. For
    # regression, the mean target.
    rate: float | None
    lift: float | None
    share: float
    low: float | None
    high: float | None
    estimate: float | None
    events: float | None
    captured: float | None
    woe: float | None
    exposure: float | None


@dataclass(frozen=True)
class SegmentReport:
    model: Model
    segments: list[Segment]
    # The information value of all segments, listed or not. None without a positive class.
    iv: float | None
    # The rate over all rows. None if each leaf's rate is that of its own class.
    overall_rate: float | None
    segment_count: int
    is_training: bool


def check_segment_options(model: Model, sort: str | None, top: int | None) -> None:
    if model.is_ensemble:
        raise OptionError(
            "--segments lists the leaves of one tree, and this model is an ensemble. "
            "Use show --tree N --segments, or fit without --algo."
        )
    if sort not in (None, *SEGMENT_ORDERS):
        raise OptionError(f"--sort must be {' or '.join(SEGMENT_ORDERS)}, not {sort!r}.")
    if top is not None and top < 1:
        raise OptionError(f"--top must be 1 or more, not {top}.")


def compute_segments(
    model: Model, sums: NodeSums | None = None, sort: str | None = None, top: int | None = None
) -> SegmentReport:
    """Return the segments of the rows in `sums`, or of the training rows.

    The order is by leaf number, or by descending rate if `sort` is "rate" or only `top` is set.
    """
    check_segment_options(model, sort, top)
    columns, overall_rate = _compute_columns(model, sums)
    order = np.arange(len(columns["rows"]))
    if sort == "rate" or (sort is None and top is not None):
        order = np.argsort(-columns["rate"], kind="stable")
    iv = None
    if "events" in columns:
        events = columns["events"]
        if model.schema.positive is not None:
            columns["woe"], iv = _compute_weights_of_evidence(events, columns["rows"] - events)
        columns["captured"] = np.empty(len(order))
        captured = divide_or_nan(np.cumsum(events[order]), events.sum())
        columns["captured"][order] = captured.clip(max=1)
    indices, leaf_count = order[:top], model.leaves
    names = [field.name for field in fields(Segment)][2:]
    statistics = np.array(
        [columns.get(name, np.full(len(order), np.nan))[indices] for name in names]
    )
    rows: list[Any] = np.where(np.isnan(statistics), np.array(None), statistics).T.tolist()
    segments = [
        Segment(index + 1 if index < leaf_count else None, rule, *row)
        for index, rule, row in zip(
            indices.tolist(), format_rules(model, indices), rows, strict=True
        )
    ]
    return SegmentReport(model, segments, iv, overall_rate, len(order), sums is None)


def compute_training_rates(model: Model) -> list[float]:
    """Return each leaf's rate in the training rows, or 0 if it has none."""
    columns, _ = _compute_columns(model, None)
    return [float(rate) for rate in np.nan_to_num(columns["rate"])]


def _compute_columns(
    model: Model, sums: NodeSums | None
) -> tuple[dict[str, FloatArray], float | None]:
    """Return each statistic by leaf, then for any rows that reach no leaf, and the overall rate."""
    tree, schema, leaves = model.tree, model.schema, model.tree.leaf_nodes
    if sums is None:
        weights, totals = model.node_row_counts[leaves], model.node_class_counts[leaves]
        totals = totals * weights[:, None] if model.is_regression else totals
        sample = SampleStatistics(*(array[leaves] for array in get_training_statistics(model)))
    else:
        segment_indices = np.where(tree.leaf_number, tree.leaf_number - 1, len(leaves))
        segment_count = len(leaves) + bool(sums.weight[tree.child_count > 0].any())
        sums = sums.combine_nodes(
            lambda values: sum_by_group(segment_indices, values, len(leaves) + 1)[:segment_count]
        )
        weights, totals, sample = sums.weight, sums.totals, sums.compute_sample_statistics()
    outputs = np.full(len(weights), schema.positive or 0)
    has_own_class = not model.is_regression and schema.positive is None
    if has_own_class:
        outputs[: len(leaves)] = tree.prediction[leaves]
    events = totals[np.arange(len(weights)), outputs]
    events[len(leaves) :] = np.nan if has_own_class else events[len(leaves) :]
    rates = divide_or_nan(events, weights)
    overall_rates = (totals.sum(axis=0) / weights.sum())[outputs]
    estimates = np.append(model.node_probabilities[leaves, outputs[: len(leaves)]], np.nan)
    columns = {"rows": weights, "rate": rates, "lift": divide_or_nan(rates, overall_rates)}
    columns |= {"share": weights / weights.sum(), "estimate": estimates[: len(weights)]}
    if schema.exposure:
        columns |= {"rows": sample.row_count, "exposure": weights}
    if schema.exposure or schema.positive is not None:
        # A rate times its exposure may miss a whole number by rounding error.
        is_integer = np.isclose(events, events.round(), 1e-12, 0)
        columns["events"] = np.where(is_integer, events.round(), events)
    columns["low"], columns["high"] = _compute_intervals(model, rates, weights, sample)
    return columns, None if has_own_class else float(overall_rates[0])


def _compute_intervals(
    model: Model, rates: FloatArray, weights: FloatArray, sample: SampleStatistics
) -> FloatArray:
    _, row_counts, standard_errors = sample
    if model.schema.is_poisson:
        return intervals.compute_rate_interval(rates, standard_errors, row_counts, weights)
    if model.is_regression:
        return intervals.compute_mean_interval(rates, standard_errors, row_counts)
    return intervals.compute_proportion_interval(rates, row_counts)


def _compute_weights_of_evidence(
    events: FloatArray, non_events: FloatArray
) -> tuple[FloatArray, float | None]:
    """Return each segment's weight of evidence, and the information value."""
    counts = np.array([non_events, events])
    counts[counts <= 1e-12 * counts.sum(axis=0)] = 0
    totals = counts.sum(axis=1, keepdims=True)
    counts[:, ~counts.any(axis=0)] = np.nan
    adjusted_counts = counts + 0.5 * (counts == 0).any(axis=0)
    non_event_shares, event_shares = divide_or_nan(adjusted_counts, totals)
    woe = np.log(non_event_shares / event_shares)
    return woe, float(np.nansum((non_event_shares - event_shares) * woe)) if totals.all() else None


def format_rules(model: Model, indices: IntArray) -> list[str]:
    """Return the rule of each leaf at `indices`, from 0. The leaf count stands for no leaf."""
    tree = model.tree
    is_selected = np.isin(tree.leaf_number, indices + 1)
    rules = dict(generate_antecedents(model, tree.sum_subtrees(is_selected) == 0))
    nodes = np.append(tree.leaf_nodes, -1)[indices].tolist()
    return [rules.get(node, _INTERNAL_NODE_RULE) or "all rows" for node in nodes]
