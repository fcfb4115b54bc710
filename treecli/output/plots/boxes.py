"""The content of each node's box, independent of the output format."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import BoolArray
from treecli.core.model.conditions import BranchConditions
from treecli.core.model.model import Model
from treecli.core.tree.tree import Tree
from treecli.output.plots.colors import choose_colors
from treecli.output.text import formatting
from treecli.output.text.nodes import NodeFormatter


class NodeLabel(NamedTuple):
    """Text and color of a node, independent of its position."""

    headline: str
    subheading: str
    size_text: str
    color: str
    # The class distribution of the training rows, as (proportion, color) segments.
    class_bar: list[tuple[float, str]]


class NodeBox(NamedTuple):
    node: int
    parent: int
    depth: int
    is_expanded: bool
    # Whether the box represents a subtree that is not drawn.
    is_folded: bool
    # The label of the branch from the parent.
    edge_label: str
    # A leaf's number, or a folded subtree's summary. Empty for an expanded node.
    tag: str
    label: NodeLabel

    @property
    def lines(self) -> list[str]:
        return list(
            filter(
                None, (self.tag, self.label.headline, self.label.subheading, self.label.size_text)
            )
        )


def find_visible_nodes(tree: Tree, is_folded: BoolArray) -> BoolArray:
    """Return a mask of the nodes that have no folded ancestor."""
    return np.asarray(tree.sum_paths(is_folded) == is_folded)


class NodeBoxes:
    """The boxes of the visible nodes in depth-first order, and the legend for their colors."""

    def __init__(self, model: Model, is_folded: BoolArray, max_categories: int) -> None:
        self.model, self.is_folded, self.max_categories = model, is_folded, max_categories
        self.formatter, is_visible = NodeFormatter(model), find_visible_nodes(model.tree, is_folded)
        is_displayed_leaf = is_visible & (is_folded | (model.tree.child_count == 0))
        self._colors = choose_colors(self.formatter, is_visible, is_displayed_leaf)
        self.legend = self._colors.legend

    def make_label(self, node: int) -> NodeLabel:
        formatter, row_count = self.formatter, self.formatter.row_counts[node]
        return NodeLabel(
            formatter.format_headline(node),
            formatter.format_subheading(node),
            f"{formatter.format_row_count(node)} "
            f"({formatting.format_percent(row_count / formatter.row_counts[0])})",
            self._colors.get_fill_color(node),
            self._colors.get_class_bar(node),
        )

    def __iter__(self) -> Iterator[NodeBox]:
        model, parents = self.model, self.model.tree.parent.tolist()
        for step in BranchConditions(model).walk_depth_first(self.is_folded):
            node, edge_label, tag = step.node, "", ""
            if step.after:
                column = model.features[step.after.feature]
                edge_label = formatting.format_condition(
                    column, step.after, step.before, self.max_categories
                )
                edge_label += formatting.FORCED_MARK if model.tree.is_forced[parents[node]] else ""
            leaf_number = self.formatter.leaf_number[node]
            is_folded = not leaf_number and not step.is_expanded
            if not step.is_expanded:
                tag = (
                    f"… {self.formatter.format_folded_node(node)}"
                    if is_folded
                    else f"Leaf {leaf_number}"
                )
            label = self.make_label(node)
            yield NodeBox(
                node, parents[node], step.depth, step.is_expanded, is_folded, edge_label, tag, label
            )
