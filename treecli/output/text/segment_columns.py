"""The segment report as formatted columns, shared by the terminal, the page and the chart."""

from collections.abc import Callable
from typing import Any

from treecli.messages import escape_control_characters, format_weight
from treecli.output.text import formatting
from treecli.output.text.nodes import NodeFormatter
from treecli.output.text.segments import SegmentReport, compute_training_rates

INTERVAL_HEADER = "95% interval"


def get_rate_header(report: SegmentReport) -> str:
    return "Mean" if report.model.is_regression and not report.model.schema.exposure else "Rate"


def make_rate_formatter(report: SegmentReport) -> Callable[[float], str]:
    if report.model.is_regression:
        return NodeFormatter(report.model).format_value
    return lambda rate: formatting.format_percent(rate, 1)


def format_segment_columns(report: SegmentReport) -> dict[str, list[str]]:
    """Return the cells of each column that applies, by header. Rules are not included."""
    model, segments, format_rate = report.model, report.segments, make_rate_formatter(report)
    schema = model.schema

    def format_field(name: str, format_value: Callable[[float], str]) -> list[str]:
        values = (getattr(segment, name) for segment in segments)
        return ["-" if value is None else format_value(value) for value in values]

    columns = {"Leaf": format_field("leaf", str)}
    if report.overall_rate is None:
        labels = list(map(escape_control_characters, map(str, list_predictions(report))))
        columns["Class"] = [label or "-" for label in labels]
    size_header = "Weight" if schema.is_weighted and not schema.exposure else "Rows"
    columns[size_header] = format_field("rows", format_weight)
    if schema.exposure:
        columns["Exposure"] = format_field("exposure", lambda x: formatting.format_quantity(x, 4))
    columns["Share"] = format_field("share", formatting.format_percent)
    has_events = segments[0].events is not None
    if has_events:
        columns["Events"] = format_field("events", format_weight)
    columns[get_rate_header(report)] = rates = format_field("rate", format_rate)
    bounds = zip(format_field("low", format_rate), format_field("high", format_rate), strict=True)
    columns[INTERVAL_HEADER] = ["-" if low == "-" else f"{low} to {high}" for low, high in bounds]
    if not report.is_training:
        training_rates = compute_training_rates(model)
        columns["In training"] = format_field(
            "leaf", lambda leaf: format_rate(training_rates[int(leaf) - 1])
        )
    estimates = format_field("estimate", format_rate)
    if estimates != columns.get("In training", rates):
        columns["Estimate"] = estimates
    columns["Lift"] = format_field("lift", "{:,.2f}".format)
    if has_events:
        columns["Captured"] = format_field("captured", formatting.format_percent)
    if report.iv is not None:
        columns["WoE"] = format_field("woe", "{:z.2f}".format)
    return columns


def list_predictions(report: SegmentReport) -> list[str | float]:
    """Return each segment's predicted label or value, or "" if it is not a leaf."""
    model = report.model
    values = model.tree.prediction[model.tree.leaf_nodes].tolist()
    values = values if model.is_regression else [model.class_names[int(code)] for code in values]
    return [values[segment.leaf - 1] if segment.leaf else "" for segment in report.segments]


def describe_rate(report: SegmentReport) -> str:
    """Return what the rate or mean measures, as a noun phrase."""
    schema = report.model.schema
    text = f"mean {schema.target.name}"
    if schema.exposure:
        text = f"total {schema.target.name} per unit of {schema.exposure.name}"
    elif schema.target.categories:
        label = (
            "the leaf's class"
            if schema.positive is None
            else schema.target.categories[schema.positive]
        )
        text = f"share of rows where {schema.target.name} is {label}"
    return escape_control_characters(text)


def explain_columns(report: SegmentReport, headers: list[str]) -> str:
    """Return a definition of each of `headers` that needs one."""
    noun = get_rate_header(report)
    overall = (
        ""
        if report.overall_rate is None
        else f", {make_rate_formatter(report)(report.overall_rate)}"
    )
    sentences = {
        noun: f"{noun} is the {describe_rate(report)}.",
        "Estimate": "Estimate is what the model predicts.",
        "Lift": f"Lift is relative to all rows{overall}.",
        "Captured": "Captured is the share of all events so far.",
        "WoE": f"WoE is the weight of evidence; the information value is {report.iv or 0:.3f}.",
    }
    return " ".join(sentence for header, sentence in sentences.items() if header in headers)


def list_segment_values(report: SegmentReport) -> dict[str, list[Any]]:
    """Return the unformatted values of each column that applies, by name."""
    schema = report.model.schema
    names = [
        "leaf",
        "rule",
        "rows",
        "rate",
        "lift",
        "prediction",
        "share",
        "low",
        "high",
        "estimate",
    ]
    names += ["events", "captured", "woe"] * (schema.positive is not None)
    names += ["events", "captured", "exposure"] * bool(schema.exposure)
    return {
        get_rate_header(report).lower() if name == "rate" else name: list_predictions(report)
        if name == "prediction"
        else [getattr(segment, name) for segment in report.segments]
        for name in names
    }
