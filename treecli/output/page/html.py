"""Export a tree as one self-contained HTML page that works offline."""

from collections.abc import Iterator
from html import escape
from importlib.resources import files
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from treecli.core.constants import FRACTIONAL, STOP
from treecli.core.impurity import CLASS_TIE_TOLERANCE
from treecli.core.model.conditions import BranchConditions
from treecli.core.model.model import Model
from treecli.core.tree.traversal import FRACTION_TIE_TOLERANCE
from treecli.data.text import NA_TEXTS, PLAIN_NUMBER_PATTERN
from treecli.messages import escape_control_characters
from treecli.output.code import cell_rules
from treecli.output.code.node_table import build_node_table
from treecli.output.code.visible_categories import find_visible_categories
from treecli.output.export_options import ExportOptions
from treecli.output.page.feature_rules import (
    add_displayed_categories,
    build_feature_rule,
    build_pair_rule,
)
from treecli.output.plots.boxes import NodeBoxes
from treecli.output.terminal.tree_text import iter_tree_lines
from treecli.output.text import captions
from treecli.output.text.edges import EdgeLabels
from treecli.output.text.folding import find_nodes_to_fold
from treecli.output.text.formatting import FORCED_MARK
from treecli.output.text.nodes import NodeFormatter
from treecli.output.text.segment_columns import explain_columns, format_segment_columns
from treecli.output.text.segments import SegmentReport, compute_segments

_MAX_INITIAL_LEAVES, _MAX_CATEGORIES, _MAX_CLASSES, _MAX_SEGMENTS = 24, 30, 12, 200
_DEVIATION_CLAUSE = ", and sd says how far they typically lie from their mean"


def to_html(model: Model, options: ExportOptions) -> Iterator[str]:
    """Yield the page. It holds the whole tree; `options.depth` only sets the initial expansion."""
    tree, depth, conditions = model.tree, options.depth, BranchConditions(model)
    boxes = NodeBoxes(model, np.zeros(tree.node_count, bool), _MAX_CATEGORIES)
    is_folded = find_nodes_to_fold(model, depth, _MAX_INITIAL_LEAVES if depth is None else None)
    node_labels, label_indices = _build_node_labels(boxes)
    edge_labels = ["All rows", *EdgeLabels(model, conditions).format_labels(_MAX_CATEGORIES)[1:]]
    for node in np.flatnonzero(tree.is_forced[tree.parent])[1:].tolist():
        edge_labels[node] += FORCED_MARK
    report = compute_segments(model, sort="rate", top=_MAX_SEGMENTS)
    visible_categories = add_displayed_categories(
        model, edge_labels, find_visible_categories(model)
    )
    # The operands of pairs follow the features, unless they are features too.
    columns = {column.name: column for column in (*model.features, *model.schema.input_columns)}
    page_data = {
        "features": [
            build_pair_rule(column, list(columns))
            if column.operands
            else build_feature_rule(column, visible_categories[name])
            for name, column in columns.items()
        ],
        "target": escape_control_characters(model.target.name),
        "classes": boxes.formatter.labels,
        "classWeights": None if model.class_weights is None else model.class_weights.tolist(),
        "positive": model.schema.positive,
        "isBinary": boxes.formatter.is_binary,
        "isSmoothed": boxes.formatter.is_smoothed,
        "rateDecimals": boxes.formatter.rate_decimals,
        "tree": build_node_table(model, conditions, visible_categories),
        "edgeLabels": edge_labels,
        "nodeLabels": node_labels,
        "labelIndices": label_indices,
        "legend": boxes.legend._asdict(),
        "expandedNodes": (~is_folded).nonzero()[0].tolist(),
        "constants": {
            "spaces": cell_rules.WHITESPACE_CHARACTERS,
            "naWords": NA_TEXTS,
            "plainNumber": PLAIN_NUMBER_PATTERN,
            "isoDate": cell_rules.ISO_DATE_PATTERN,
            "classTieTolerance": CLASS_TIE_TOLERANCE,
            "fractionTieTolerance": FRACTION_TIE_TOLERANCE,
            "fractional": FRACTIONAL,
            "stop": STOP,
        },
    }
    scripts = "\n".join(_read_resource(f"page.{name}.js") for name in ("cells", "route", "view"))
    yield _read_resource("page.html").format(
        title=escape(
            escape_control_characters(options.title or "") or captions.format_default_heading(model)
        ),
        model=escape(captions.format_title(model)),
        score=escape(captions.explain_score(model)),
        label_explanation=escape(_explain_node_labels(boxes.formatter)),
        tree_text=escape(
            "\n".join(
                islice(map(str, iter_tree_lines(model, is_folded, _MAX_CATEGORIES)), _MAX_SEGMENTS)
            )
        ),
        segments="\n".join(_iter_segment_table(report)),
        style=_read_resource("page.css"),
        script=scripts,
        # Escape "<", so that no value can close the script element.
        data=msgspec.json.encode(page_data).decode().replace("<", "\\u003c"),
    )


def _iter_segment_table(report: SegmentReport) -> Iterator[str]:
    columns = format_segment_columns(report)
    text = explain_columns(report, list(columns))
    if len(report.segments) < report.segment_count:
        text += f" These are the first {len(report.segments):,} of {report.segment_count:,}."
    yield f'<p class="hint">These figures are of the training rows. {escape(text)}</p>'
    header_cells = "".join(f"<th>{header}</th>" for header in (*columns, "Rule"))
    yield f"<table><thead><tr>{header_cells}</tr></thead>"
    for segment, (leaf, *cells) in zip(
        report.segments, zip(*columns.values(), strict=True), strict=True
    ):
        link = f'<a href="#node-{report.model.tree.leaf_nodes[int(leaf) - 1]}">Leaf {leaf}</a>'
        texts = link, *map(escape, (*cells, segment.rule))
        yield f"<tr>{''.join(f'<td>{text}</td>' for text in texts)}</tr>"
    yield "</table>"


def _read_resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8").rstrip()


def _build_node_labels(boxes: NodeBoxes) -> tuple[list[Any], list[int]]:
    """Return the distinct node labels, and each node's index into them.

    A label is (prediction, statistic, counts, fill color, class bar, subheading, folded summary).
    """
    tree, formatter = boxes.model.tree, boxes.formatter
    statistics = [tree.weight, tree.value, tree.output, np.array(formatter.leaf_counts)]
    if tree.variance is not None:
        statistics.append(tree.variance)
    if formatter.positive is not None:
        statistics += formatter.rate_ranges
    table = np.ascontiguousarray(np.column_stack(statistics))
    row_keys = table.view(f"V{table.shape[1] * table.itemsize}").ravel()
    _, representative_nodes, label_indices = np.unique(
        row_keys, return_index=True, return_inverse=True
    )
    node_labels = []
    for node in representative_nodes.tolist():
        label = boxes.make_label(node)
        class_bar = [(round(proportion, 3), color) for proportion, color in label.class_bar]
        node_labels.append(
            (
                formatter.format_prediction(node),
                formatter.format_statistic(node),
                formatter.format_distribution(node, _MAX_CLASSES),
                label.color,
                class_bar,
                label.subheading if formatter.is_binary else "",
                "" if formatter.leaf_number[node] else formatter.format_folded_node(node),
            )
        )
    return node_labels, label_indices.tolist()


def _explain_node_labels(formatter: NodeFormatter) -> str:
    target = escape_control_characters(formatter.model.target.name)
    if exposure := formatter.model.schema.exposure:
        return (
            f"The coloured number is the {'estimated ' * formatter.is_smoothed}rate of {target} "
            f"per unit of {escape_control_characters(exposure.name)} on that branch. The events "
            "and exposure are those that the tree learned from."
        )
    if formatter.is_regression:
        value_text = (
            f"the {target} estimated for new rows"
            if formatter.is_smoothed
            else f"the mean {target}"
        )
        return (
            f"The coloured number is {value_text} on that branch. The counts are the rows that "
            f"the tree learned from{'' if formatter.is_poisson else _DEVIATION_CLAUSE}."
        )
    if formatter.positive is None:
        class_clause = "that have that answer"
    else:
        class_clause = f"whose {target} is {formatter.labels[formatter.positive]}"
    proportion_text = (
        "estimated share of new rows" if formatter.is_smoothed else "share of the branch's rows"
    )
    subject = (
        "The coloured percentage"
        if formatter.is_binary
        else "The coloured word is the branch's answer, and the percentage"
    )
    explanation = (
        f"{subject} is the {proportion_text} {class_clause}. "
        "The bar and the counts are the rows that the tree learned from."
    )
    if formatter.model.class_weights is not None:
        explanation += (
            " Some mistakes were given a higher cost, so an answer need not be the majority."
        )
    return explanation
