"""Print a tree's growth trace node by node, for `fit --steps`."""

from dataclasses import replace
from itertools import islice

import numpy as np

from treecli.core import impurity
from treecli.core.model.conditions import BranchConditions, PathStep
from treecli.core.model.growth_trace import NodeTrace, StopReason
from treecli.core.model.model import Model
from treecli.output.terminal.boosting import print_rounds
from treecli.output.terminal.console import Terminal
from treecli.output.terminal.feature_table import format_impurity
from treecli.output.text import formatting
from treecli.output.text.nodes import NodeFormatter

_MAX_LISTED_NODES = 500
_MAX_LISTED_FEATURES = 10
_STOP_REASON_TEXTS = {
    StopReason.PURE: "its rows all have the same target",
    StopReason.MAX_DEPTH: "it is as deep as --max-depth or --max-leaves allows",
    StopReason.MIN_ROWS: "it has too few rows to split (--min-split, --min-leaf)",
    StopReason.NO_SPLIT: "no feature offers a split of its rows",
    StopReason.MIN_GAIN: "its best gain is under --min-gain",
    StopReason.MAX_LEAVES: "splits of greater gain use up --max-leaves",
}


def print_growth(terminal: Terminal, model: Model) -> None:
    if model.report.rounds:
        print_rounds(terminal, model)
    if model.report.growth_trace is None:
        return
    growth_trace = model.report.growth_trace
    tree = growth_trace.tree.expand_ordinal_splits(growth_trace.schema.features)
    grown_model = replace(model, schema=growth_trace.schema, trees=(tree,))
    formatter, conditions = NodeFormatter(grown_model), BranchConditions(grown_model)
    for node_number, step in enumerate(islice(conditions.walk_depth_first(), _MAX_LISTED_NODES), 1):
        node_trace = growth_trace.nodes[step.node]
        clauses = [
            formatting.format_condition(grown_model.features[feature], condition)
            for feature, condition in step.path.items()
        ]
        terminal.print_text(f"Node {node_number}: {' and '.join(clauses) or 'all rows'}", "bold")
        terminal.print_text(
            f"{formatter.format_distribution(step.node)}; "
            f"{_format_node_impurity(grown_model, step.node)}",
            indent=2,
        )
        split_feature = (
            conditions.feature[conditions.first_test[step.node]] if step.is_expanded else None
        )
        _print_scores(terminal, grown_model, node_trace, split_feature)
        if step.is_expanded:
            terminal.print_text(
                f"Split: {_format_branch_labels(grown_model, conditions, step)}", indent=2
            )
        else:
            terminal.print_text(
                f"Leaf → {formatter.format_prediction(step.node)}, "
                f"because {_STOP_REASON_TEXTS[node_trace.stop_reason]}.",
                indent=2,
            )
        terminal.print_text()
    if grown_model.tree.node_count > _MAX_LISTED_NODES:
        terminal.print_text(
            f"… and {grown_model.tree.node_count - _MAX_LISTED_NODES:,} more nodes. "
            "Set --max-depth to see every step."
        )
    if grown_model.leaves > model.report.grown_leaves:
        reason = "exceeded --max-leaves" if model.report.options["max_leaves"] else "did not help"
        terminal.print_text(
            f"Splits that {reason} are undone: {grown_model.leaves:,} leaves become "
            f"{model.report.grown_leaves:,}."
        )
        terminal.print_text()


def _format_node_impurity(model: Model, node: int) -> str:
    tree = model.tree
    if tree.variance is not None:
        return f"{formatting.get_loss_noun(model.schema)} {tree.variance[node]:.6g}"
    if model.report.options["criterion"] == "gini":
        return f"Gini {format_impurity(float(impurity.compute_gini(tree.value[node])))}"
    return f"entropy {format_impurity(float(impurity.compute_entropy(tree.value[node])))}"


def _format_branch_labels(model: Model, conditions: BranchConditions, step: PathStep) -> str:
    labels = [
        formatting.format_condition(
            model.features[child.after.feature], child.after, child.before, 8
        )
        for child in conditions.get_child_steps(step)[:12]
        if child.after
    ]
    return " | ".join(labels + ["…"] * (len(conditions.get_children(step.node)) > 12))


def _print_scores(
    terminal: Terminal, model: Model, node_trace: NodeTrace, split_feature: int | None
) -> None:
    if node_trace.gain is None or node_trace.gain_ratio is None or not (node_trace.gain >= 0).any():
        return
    criterion = model.report.options["criterion"]
    uses_gain_ratio = criterion == "gain-ratio"
    scores = node_trace.gain_ratio if uses_gain_ratio else node_trace.gain
    candidate_features = np.flatnonzero(node_trace.gain >= 0).tolist()
    ranked_features = sorted(
        candidate_features,
        key=lambda feature: (feature != split_feature, -float(f"{scores[feature]:.9g}")),
    )
    rows = [
        [
            model.features[feature].name,
            format_impurity(node_trace.gain[feature], criterion),
            *[format_impurity(node_trace.gain_ratio[feature])] * uses_gain_ratio,
        ]
        for feature in ranked_features[:_MAX_LISTED_FEATURES]
    ]
    headers = [
        "Feature",
        "Gini gain" if criterion == "gini" else "Gain",
        *["Gain ratio"] * uses_gain_ratio,
    ]
    terminal.print_table(
        headers, rows, marked_row=None if split_feature is None else 0, marker="chosen", indent=2
    )
    notes = [f"… and {len(ranked_features) - _MAX_LISTED_FEATURES:,} more features."] * (
        len(ranked_features) > _MAX_LISTED_FEATURES
    )
    if uses_gain_ratio and np.isfinite(node_trace.average_gain):
        notes.append(
            "Only features of at least average gain "
            f"({format_impurity(node_trace.average_gain)}) compete."
        )
    if model.report.options["c45_rules"] and any(
        not model.features[feature].categories for feature in candidate_features
    ):
        notes.append("A number's gain is after the MDL correction.")
    if split_feature is not None and any(
        feature > split_feature and np.isclose(scores[feature], scores[split_feature], 1e-9, 0)
        for feature in candidate_features
    ):
        notes.append("Tie: the earliest column wins.")
    for note in notes:
        terminal.print_text(note, "dim", indent=2)
