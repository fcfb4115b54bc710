"""Export a tree in the Graphviz DOT and Mermaid diagram languages."""

import re
from collections.abc import Iterator

from treecli.core.arrays import BoolArray
from treecli.core.model.model import Model
from treecli.errors import ModelError
from treecli.messages import escape_control_characters
from treecli.output.export_options import ExportOptions
from treecli.output.plots.boxes import NodeBoxes, find_visible_nodes
from treecli.output.text.folding import find_nodes_to_fold

# Mermaid's default limits, above which it shows an error instead of the diagram.
MERMAID_MAX_CHARACTERS, MERMAID_MAX_EDGES = 50_000, 500
_MAX_CATEGORIES = 30
_DOT_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
# Mermaid interprets HTML, Markdown and directives in a label, so most punctuation is escaped.
_MERMAID_SPECIAL_PATTERN = re.compile(
    r"[^\w ,.=\-\x80-\U0010ffff]|(?<![^\W_])_|_(?![^\W_])|^-|(?<=\d)\.(?= )"
)


def to_dot(model: Model, options: ExportOptions) -> Iterator[str]:
    yield "digraph tree {"
    if options.title:
        title = escape_control_characters(options.title).translate(_DOT_ESCAPES)
        yield f'  graph [label="{title}", labelloc=t, fontname="Helvetica", fontsize=20];'
    yield '  node [shape=box, style="filled,rounded", fontname="Helvetica"];'
    yield '  edge [fontname="Helvetica"];'
    for box in NodeBoxes(
        model, model.tree.find_nodes_to_fold(options.depth, None), _MAX_CATEGORIES
    ):
        label = "\\n".join(line.translate(_DOT_ESCAPES) for line in box.lines)
        yield f'  n{box.node} [label="{label}", fillcolor="{box.label.color}"];'
        if box.node:
            yield (
                f"  n{box.parent} -> n{box.node} "
                f'[label="{box.edge_label.translate(_DOT_ESCAPES)}"];'
            )
    yield "}"


def to_mermaid(model: Model, options: ExportOptions) -> list[str]:
    """Return the diagram, folding subtrees until it fits Mermaid's limits."""
    tree = model.tree
    is_folded_by_depth = tree.find_nodes_to_fold(options.depth, None)
    max_leaves = min(tree.leaf_count, MERMAID_MAX_EDGES)
    while True:
        is_folded = find_nodes_to_fold(model, options.depth, max_leaves)
        lines = list(_generate_mermaid_lines(model, is_folded))
        # JavaScript measures string length in UTF-16 code units.
        length = len("\n".join([*lines, ""]).encode("utf-16-le")) // 2
        edge_count = int(find_visible_nodes(tree, is_folded).sum()) - 1
        limit_ratio = max(length / MERMAID_MAX_CHARACTERS, edge_count / MERMAID_MAX_EDGES)
        if limit_ratio < 1:
            break
        if max_leaves <= tree.child_count[0]:
            raise ModelError(
                f"The root has {tree.child_count[0]:,} branches, too many for Mermaid. Use HTML."
            )
        max_leaves = min(int(max_leaves / limit_ratio), max_leaves - 1)
    if edge_count + 1 < find_visible_nodes(tree, is_folded_by_depth).sum():
        options.note(
            "The tree is too large for Mermaid, so some boxes stand for subtrees. "
            "-o tree.html has it all."
        )
    return lines


def _generate_mermaid_lines(model: Model, is_folded: BoolArray) -> Iterator[str]:
    yield "flowchart TD"
    for box in NodeBoxes(model, is_folded, _MAX_CATEGORIES):
        yield f'  n{box.node}["{"<br>".join(map(_escape_mermaid_text, box.lines))}"]'
        yield f"  style n{box.node} fill:{box.label.color},color:#111"
        if box.node:
            yield f'  n{box.parent} -->|"{_escape_mermaid_text(box.edge_label)}"| n{box.node}'


def _escape_mermaid_text(text: str) -> str:
    return _MERMAID_SPECIAL_PATTERN.sub(lambda match: f"#{ord(match[0])};", text)
