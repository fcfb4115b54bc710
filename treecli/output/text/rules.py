"""One if-then rule per leaf, with the tests on each feature merged into one condition."""

from collections.abc import Iterator
from functools import lru_cache

from treecli.core.arrays import BoolArray
from treecli.core.model.conditions import BranchConditions, Condition
from treecli.core.model.model import Model
from treecli.messages import escape_control_characters
from treecli.output.export_options import ExportOptions
from treecli.output.text import formatting
from treecli.output.text.nodes import NodeFormatter


def generate_antecedents(
    model: Model, is_folded: BoolArray | None = None
) -> Iterator[tuple[int, str]]:
    """Yield each leaf or folded node with its path condition, in order of leaf number."""

    @lru_cache(maxsize=4096)
    def format_clause(condition: Condition) -> str:
        return formatting.format_condition(model.features[condition.feature], condition)

    for step in BranchConditions(model).walk_depth_first(is_folded):
        if not step.is_expanded:
            yield step.node, " and ".join(map(format_clause, step.path.values()))


def to_rules(model: Model, options: ExportOptions) -> Iterator[str]:
    formatter, target = NodeFormatter(model), escape_control_characters(model.target.name)
    for node, antecedent in generate_antecedents(
        model, model.tree.find_nodes_to_fold(options.depth, None)
    ):
        prefix = f"if {antecedent} then" if node else "always"
        if formatter.is_regression or formatter.is_binary:
            details = formatter.format_support(node)
        else:
            details = f"{formatter.format_row_count(node)}, {formatter.format_confidence(node)}"
        leaf_number = formatter.leaf_number[node]
        suffix = (
            f"({details}) [leaf {leaf_number}]"
            if leaf_number
            else f"({details}, {formatter.format_folded_node(node)})"
        )
        subject = f"{target}:" if formatter.is_binary or formatter.has_exposure else f"{target} is"
        yield f"{prefix} {subject} {formatter.format_headline(node)} {suffix}"
