"""A JSON description of a model with formatted conditions, unlike the model file's raw arrays."""

from collections.abc import Iterator
from typing import Any

from treecli.core.model.conditions import BranchConditions
from treecli.core.model.model import Model
from treecli.output.text import formatting
from treecli.output.text.nodes import NodeFormatter


def describe_model(model: Model, max_depth: int | None) -> dict[str, Any]:
    labels, positive = model.class_names, model.schema.positive
    return {
        "algo": model.report.algo,
        "task": model.task,
        "target": model.target.name,
        "classes": [labels[code] for code in model.target.sorted_codes] or None,
        "positive": None if positive is None else labels[positive],
        "trees": len(model.trees),
        "leaves": model.leaves,
        "depth": model.depth,
        "held_out": model.held_out,
        "importance": model.importance(),
        "nodes": None if model.is_ensemble else _describe_nodes(model, max_depth),
    }


def _describe_nodes(model: Model, max_depth: int | None) -> Iterator[dict[str, Any]]:
    tree, formatter = model.tree, NodeFormatter(model)
    sorted_codes, labels = model.target.sorted_codes, model.class_names
    parents = tree.parent.tolist()
    for step in BranchConditions(model).walk_depth_first(tree.find_nodes_to_fold(max_depth, None)):
        node, condition = step.node, step.after
        yield {
            "id": node,
            "parent": parents[node] if node else None,
            "condition": condition
            and formatting.format_condition(
                model.features[condition.feature], condition, step.before
            ),
            "forced": bool(node and tree.is_forced[parents[node]]),
            "leaf": not step.is_expanded,
            "leaf_number": formatter.leaf_number[node] or None,
            "prediction": labels[formatter.get_predicted_class(node)]
            if labels
            else formatter.predictions[node],
            "rows": formatter.row_counts[node],
            "counts": model.node_class_counts[node, sorted_codes].tolist() if labels else None,
            "probabilities": model.node_probabilities[node, sorted_codes].tolist()
            if labels
            else None,
        }
