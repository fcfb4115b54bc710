"""A tree as a sequence of guarded statements, shared by the SQL, Python, Excel and PMML exports."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from treecli.core.constants import FRACTIONAL, STOP
from treecli.core.model.conditions import BranchConditions, Condition
from treecli.core.model.model import Model
from treecli.errors import ModelError
from treecli.output.code.predicates import (
    FALSE,
    TRUE,
    AllOf,
    AnyOf,
    IsMissing,
    Predicate,
    combine_terms,
    convert_condition,
)


class Statement(NamedTuple):
    """The first statement of a block whose guard holds is run. The last has no guard."""

    # "begin" starts a nested block, "return" returns the node's prediction, and "blend" handles a
    # row that a missing value routes fractionally down every branch.
    action: Literal["begin", "return", "blend"]
    depth: int
    guard: Predicate | None
    node: int


class TreeProgram:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.tree, self.conditions = self.model.tree, BranchConditions(self.model)

    def make_predicate(self, condition: Condition, may_be_missing: bool = True) -> Predicate:
        return convert_condition(self.model.features[condition.feature], condition, may_be_missing)

    def generate_statements(self) -> Iterator[Statement]:
        """Yield the tree's statements in source order.

        The child with the most leaves continues in its parent's block, so the nesting depth is at
        most log2(leaf count), whatever the depth of the tree.
        """
        conditions = self.conditions
        leaf_counts = self.tree.subtree_leaf_counts.tolist()
        stack: list[tuple[int, int, Predicate | None]] = [(0, 0, None)]
        while stack:
            node, depth, guard = stack.pop()
            children = conditions.get_children(node)
            if not children:
                yield Statement("return", depth, guard, node)
                continue
            if guard:
                yield Statement("begin", depth, guard, node)
                depth += 1
            test, may_be_missing = conditions.first_test[node], True
            if conditions.missing_to[node] == FRACTIONAL:
                yield Statement("blend", depth, IsMissing(conditions.feature[test]), node)
                may_be_missing = False
            if conditions.unseen_to[node] == STOP and conditions.get_category_branches(test):
                guard = self.make_predicate(conditions.get_unlisted_condition(test), may_be_missing)
                yield Statement("return", depth, guard, node)
            largest_child = max(reversed(children), key=leaf_counts.__getitem__)
            stack.append((largest_child, depth, None))
            branch_conditions = conditions.get_node_conditions(node)
            for child in reversed(children):
                branch = child - children.start
                if child != largest_child and len(conditions.get_tests(node)) > 1:
                    stack.append((child, depth, self._make_surrogate_guard(node, branch)))
                elif child != largest_child:
                    guard = self.make_predicate(branch_conditions[branch], may_be_missing)
                    stack.append((child, depth, guard))

    def _make_surrogate_guard(self, node: int, branch: int) -> Predicate:
        """Return the guard for `branch`, trying the node's split and then each surrogate."""
        conditions = self.conditions
        guard, tests = self._make_default_guard(node, branch), conditions.get_tests(node)
        if guard == TRUE and conditions.get_category_branches(tests[-1]):
            # Negate the other branch's condition, so the default branch's categories stay unnamed.
            other = conditions.get_test_conditions(tests[-1])[1 - branch]
            negation = other._replace(category_bits=~other.category_bits, allows_missing=True)
            guard, tests = self.make_predicate(negation), tests[:-1]
        for test in reversed(tests):
            takes_branch = self.make_predicate(conditions.get_test_conditions(test)[branch])
            is_undecided: Predicate = IsMissing(conditions.feature[test])
            if conditions.get_category_branches(test):
                unlisted = conditions.get_unlisted_condition(test)
                is_undecided = self.make_predicate(unlisted._replace(allows_missing=True))
            guard = combine_terms(AnyOf, takes_branch, combine_terms(AllOf, is_undecided, guard))
        return guard

    def _make_default_guard(self, node: int, branch: int) -> Predicate:
        """Return the guard for `branch`, given that no test routes the row."""
        split = self.conditions.first_test[node]
        takes_missing = self.conditions.missing_to[node] == branch
        takes_unseen = self.conditions.unseen_to[node] == branch
        if takes_missing == takes_unseen or not self.conditions.get_category_branches(split):
            return TRUE if takes_missing else FALSE
        return IsMissing(self.conditions.feature[split], is_negated=takes_unseen)


def check_single_paths(model: Model, format_name: str) -> None:
    """Refuse a tree that sends a row down several branches, for a format that cannot."""
    if not model.is_ensemble and (model.tree.missing_to == FRACTIONAL).any():
        raise ModelError(
            f"This tree blends its leaves for a missing value, which {format_name} cannot do "
            "exactly. Fit it with --missing learned, or use --format sql or python."
        )


def make_ensemble_size_error(model: Model, language: str) -> ModelError:
    size_options = (
        "--max-depth" if model.report.rounds else "--max-depth, --max-leaves or --min-leaf"
    )
    return ModelError(
        f"These {len(model.trees):,} trees have {model.leaves:,} leaves, too many for {language}. "
        f"Fit fewer with --trees, or smaller ones with {size_options}."
    )
