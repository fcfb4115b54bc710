"""Print weakest-link pruning step by step, with each formula and its values."""

from itertools import islice

from treecli.core.model.conditions import BranchConditions
from treecli.core.model.model import Model
from treecli.core.prune.cost_complexity import PruningPath
from treecli.core.prune.refined_loss import has_ranking_loss
from treecli.errors import OptionError
from treecli.messages import pluralize
from treecli.output.terminal.console import Terminal
from treecli.output.text import formatting
from treecli.output.text.formatting import format_loss
from treecli.output.text.nodes import NodeFormatter
from treecli.steps.weakest_links import PruningCandidate, iter_pruning_candidates

_MAX_LEAVES = 2_000
_MAX_LISTED_CANDIDATES = 40
_MAX_INDENT_DEPTH = 20


def check_leaf_count(model: Model) -> None:
    if model.leaves > _MAX_LEAVES:
        raise OptionError(
            f"--steps writes out at most {_MAX_LEAVES:,} leaves, and this tree has "
            f"{model.leaves:,}. Cut it first: treecli prune MODEL --leaves 20 -o small.json"
        )


def print_pruning_steps(
    terminal: Terminal, model: Model, path: PruningPath, max_steps: int | None
) -> None:
    """Print the first `max_steps` steps of `path`, or all if it is None."""
    if model.leaves == 1:
        terminal.print_text("The tree is a single leaf, so there is nothing to cut.")
        return
    risk_name = "misclassified rows" if model.class_weights is None else "cost of the errors"
    if has_ranking_loss(model):
        risk_name = "refined loss (Brier score plus errors)"
    if model.is_regression:
        risk_name = formatting.get_loss_noun(model.schema)
    terminal.print_text("g(t) = (R(t) − R(Tₜ)) / (leaves − 1)", "bold")
    terminal.print_text(
        f"R(t) is the {risk_name} of node t as a "
        f"leaf, over the {'rows' if model.class_weights is None else 'weight'} of the whole "
        "table. R(Tₜ) is the same for the leaves beneath t. The node of least g(t) is the "
        "weakest link."
    )
    terminal.print_text()
    node_numbers = _print_internal_nodes(terminal, model)
    total_weight_text = format_loss(float(path.tree.weight[0]))
    for step, candidates in enumerate(islice(iter_pruning_candidates(path), max_steps)):
        terminal.print_text()
        terminal.print_text(f"Cut {step + 1}, from {path.leaves[step]:,} leaves", "bold underline")
        ranked_candidates = sorted(
            candidates, key=lambda candidate: (not candidate.is_weakest, candidate.effective_alpha)
        )
        for candidate in sorted(ranked_candidates[:_MAX_LISTED_CANDIDATES]):
            _print_candidate(terminal, candidate, node_numbers[candidate.node], total_weight_text)
        if len(candidates) > _MAX_LISTED_CANDIDATES:
            terminal.print_text(
                f"… and {len(candidates) - _MAX_LISTED_CANDIDATES:,} no weaker.", "dim", 2
            )
        weakest_labels = [
            f"t{node_numbers[candidate.node]}" for candidate in candidates if candidate.is_weakest
        ]
        remaining_leaves_text = pluralize(path.leaves[step + 1], "leaf", "leaves")
        terminal.print_text(
            f"Cut {', '.join(weakest_labels)} at alpha = {path.alpha[step + 1]:.6g}: "
            f"{remaining_leaves_text} left.",
            indent=2,
        )


def _print_internal_nodes(terminal: Terminal, model: Model) -> dict[int, int]:
    """Print the internal nodes, and return their display numbers: from 1, breadth-first."""
    internal_nodes = (model.tree.child_count > 0).nonzero()[0].tolist()
    node_numbers = {node: number for number, node in enumerate(internal_nodes, 1)}
    formatter = NodeFormatter(model)
    for step in BranchConditions(model).walk_depth_first(None):
        if step.node in node_numbers:
            label = "the root"
            if step.after:
                label = formatting.format_condition(
                    model.features[step.after.feature], step.after, step.before, 6
                )
            indent = 2 * min(step.depth, _MAX_INDENT_DEPTH)
            terminal.print_text(
                f"t{node_numbers[step.node]}: {label} ({formatter.format_distribution(step.node)})",
                indent=indent,
            )
    return node_numbers


def _print_candidate(
    terminal: Terminal, candidate: PruningCandidate, node_number: int, total_weight_text: str
) -> None:
    risk_difference = (
        f"{format_loss(candidate.leaf_risk)}/{total_weight_text} − "
        f"{format_loss(candidate.subtree_risk)}/{total_weight_text}"
    )
    line = (
        f"g(t{node_number}) = ({risk_difference}) / ({candidate.leaf_count} − 1) = "
        f"{candidate.effective_alpha:.6g}"
    )
    if candidate.is_weakest:
        terminal.print_text(f"{line} ← weakest", "bold green", 2)
    else:
        terminal.print_text(line, indent=2)
