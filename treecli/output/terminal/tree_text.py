"""Print a tree, or an ensemble's feature importances, as text."""

import io
from collections.abc import Iterator
from itertools import islice

from treecli.core.arrays import BoolArray
from treecli.core.constants import FRACTIONAL
from treecli.core.model.conditions import BranchConditions
from treecli.core.model.model import Model
from treecli.messages import escape_control_characters, pluralize
from treecli.output.export_options import ExportOptions
from treecli.output.terminal.console import StyledLine, Terminal
from treecli.output.terminal.importance import print_importance
from treecli.output.text import formatting
from treecli.output.text.captions import (
    describe_class_weights,
    describe_member_counts,
    format_brief_score,
    format_title,
)
from treecli.output.text.folding import find_nodes_to_fold
from treecli.output.text.nodes import NodeFormatter, has_smoothed_outputs

MAX_PRINTED_LEAVES = 30
_MAX_FIT_SUMMARY_FEATURES = 10
_CLASS_STYLES = ("bold yellow", "bold cyan", "bold green", "bold magenta", "bold blue", "bold red")
# From this depth on, lines print their depth instead of indenting further, so that the margin does
# not fill the line.
_MAX_MARGIN_DEPTH = 40


def to_text(model: Model, options: ExportOptions) -> Iterator[str]:
    if model.is_ensemble:
        buffer = io.StringIO()
        print_ensemble_summary(Terminal(buffer), model)
        return iter(buffer.getvalue().splitlines())
    return map(str, iter_tree_lines(model, model.tree.find_nodes_to_fold(options.depth, None)))


def iter_tree_lines(
    model: Model, is_folded: BoolArray | None, max_categories: int | None = None
) -> Iterator[StyledLine]:
    formatter = NodeFormatter(model)
    # By depth: the margin that a node's children inherit.
    margins = [""]
    for step in BranchConditions(model).walk_depth_first(is_folded):
        node, depth, margin = step.node, step.depth, ""
        if step.after is None:
            spans = [(escape_control_characters(model.target.name), "bold")]
            if step.is_expanded:
                spans.append((f" ({formatter.format_distribution(0)})", "dim"))
        else:
            column = model.features[step.after.feature]
            spans = [
                (formatting.format_condition(column, step.after, step.before, max_categories), "")
            ]
            if model.tree.is_forced[model.tree.parent[node]]:
                spans[0] = (spans[0][0] + formatting.FORCED_MARK, "")
            margin, child_indent = margins[depth - 1], "   " if step.is_last_child else "│  "
            margins[depth:] = [margin + child_indent if depth < _MAX_MARGIN_DEPTH else margin]
            margin += "└─ " if step.is_last_child else "├─ "
            if depth >= _MAX_MARGIN_DEPTH:
                margin += f"[depth {depth}] "
        if step.is_expanded:
            yield StyledLine(spans, margin, margins[depth] + "│  ")
        else:
            yield StyledLine(
                spans + _format_leaf_spans(formatter, node),
                margin,
                margins[depth] + "   ",
                break_index=1,
            )


def _format_leaf_spans(formatter: NodeFormatter, node: int) -> list[tuple[str, str]]:
    """Return the spans that follow the condition of a leaf or folded `node`."""
    style = "bold"
    if not formatter.is_regression:
        style = _CLASS_STYLES[formatter.get_predicted_class(node) % len(_CLASS_STYLES)]
    spans = [
        (" → ", ""),
        (formatter.format_headline(node), "bold" if formatter.is_binary else style),
    ]
    support, leaf_number = formatter.format_support(node), formatter.leaf_number[node]
    if formatter.is_binary and leaf_number:
        # The support ends with the predicted class, which has the class's style.
        label = formatter.format_prediction(node)
        spans += [(f" ({support.removesuffix(label)}", "dim"), (label, style), (")", "dim")]
    else:
        spans.append((f" ({support})", "dim"))
    if leaf_number:
        return [*spans, (f" [leaf {leaf_number}]", "dim")]
    return [*spans, (f" … {formatter.format_folded_node(node)}", "italic")]


def print_model(terminal: Terminal, model: Model, show_hint: str) -> None:
    """Print `model` as `fit` displays it."""
    if model.is_ensemble:
        print_ensemble(terminal, model, _MAX_FIT_SUMMARY_FEATURES)
        return
    terminal.print_text(format_title(model))
    terminal.print_text()
    print_tree(terminal, model, None, show_hint)


def print_tree(terminal: Terminal, model: Model, depth: int | None, show_hint: str = "") -> None:
    """Print the tree down to `depth`.

    If `show_hint` is not empty, a large tree is truncated to one screen and followed by that hint.
    """
    tree = model.tree
    is_truncated = bool(show_hint) and tree.node_count > MAX_PRINTED_LEAVES
    is_folded = find_nodes_to_fold(model, depth, MAX_PRINTED_LEAVES // 2 if is_truncated else None)
    lines = iter_tree_lines(model, is_folded, 8 if show_hint else None)
    terminal.print_lines(islice(lines, MAX_PRINTED_LEAVES) if is_truncated else lines)
    if is_truncated:
        terminal.print_text(f"This is the top of {model.leaves:,} leaves. {show_hint}", "italic")
    if note := describe_member_counts(model):
        terminal.print_text(note, "dim")
    if has_smoothed_outputs(model):
        count_unit = "weights of training rows" if model.schema.is_weighted else "training rows"
        terminal.print_text(f"Counts are {count_unit}; est. marks an estimate for new rows.", "dim")
    if any(feature.has_gaps for feature in model.features):
        if (tree.missing_to == FRACTIONAL).any():
            terminal.print_text(
                "A row with a missing value goes down every branch, in part.", "dim"
            )
        elif (tree.test_count > 1).any():
            terminal.print_text("Where a value is missing, surrogate splits stand in.", "dim")


def print_ensemble(terminal: Terminal, model: Model, max_features: int | None = None) -> None:
    """Print an ensemble's feature importances, since it has too many trees to print."""
    terminal.print_text(format_title(model))
    terminal.print_text()
    print_importance(terminal, model, max_features)


def print_ensemble_summary(terminal: Terminal, model: Model) -> None:
    """Print an ensemble as `show` displays it."""
    print_ensemble(terminal, model, MAX_PRINTED_LEAVES // 2 if terminal.is_interactive else None)
    terminal.print_text()
    for caption in filter(None, (describe_class_weights(model), format_brief_score(model))):
        terminal.print_text(f"{caption}.")
    mean_leaves_text = pluralize(round(model.leaves / len(model.trees), 1), "leaf", "leaves")
    terminal.print_text(
        f"A tree has {mean_leaves_text} on average, and the greatest depth is {model.depth}."
    )
    terminal.print_text(f"To see one tree, add --tree N, from 1 to {len(model.trees):,}.", "italic")
