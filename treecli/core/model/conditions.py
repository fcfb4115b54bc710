"""The conditions under which a row takes each branch, shared by all renderers and exporters."""

from collections.abc import Iterator, Sequence
from math import inf, nextafter
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import BoolArray
from treecli.core.constants import FRACTIONAL
from treecli.core.model.model import Model
from treecli.core.schema import Column


class Condition(NamedTuple):
    """A set of values of one feature: the interval low < value <= high, or a set of categories.

    `category_bits` has one bit per category code. All higher bits represent categories unseen in
    training, so it is negative if unseen categories satisfy the condition.
    """

    feature: int
    low: float = -inf
    high: float = inf
    category_bits: int = -1
    allows_missing: bool = True

    def intersect(self, other: Condition) -> Condition:
        return Condition(
            self.feature,
            max(self.low, other.low),
            min(self.high, other.high),
            self.category_bits & other.category_bits,
            self.allows_missing and other.allows_missing,
        )


def find_exclusive_bound(column: Column, threshold: float) -> float | None:
    """Return b if "≤ threshold" is "< b" for a much shorter b, as after --force 'age<30'."""
    if column.kind == "date":
        return threshold + 1 if threshold % 1000 == 999 else None
    # Adding 0 turns -0.0 into 0.0.
    bound = nextafter(threshold, inf) + 0.0
    is_short = bound == 0 or (1e-300 < abs(bound) < inf and float(f"{bound:.12g}") == bound)
    return bound if is_short else None


def encode_category_bits(codes: list[int]) -> int:
    return sum(1 << code for code in codes)


def decode_category_bits(bits: int) -> list[int]:
    codes = []
    while bits:
        codes.append(bits.bit_length() - 1)
        bits ^= 1 << codes[-1]
    return codes[::-1]


class PathStep(NamedTuple):
    """A node visited during a traversal, with the conditions on its path from the root."""

    node: int
    depth: int
    is_last_child: bool
    is_expanded: bool
    # The intersection of the path's conditions, by feature.
    path: dict[int, Condition]
    # The condition on the parent's split feature, before and after the parent's split.
    before: Condition | None = None
    after: Condition | None = None


class BranchConditions:
    """Computes branch conditions from list copies of a tree's arrays.

    Python indexes lists several times faster than NumPy arrays.
    """

    def __init__(self, model: Model) -> None:
        self.tree = tree = model.tree
        self.first_child: list[int] = tree.first_child.tolist()
        self.first_test: list[int] = tree.first_test.tolist()
        self.missing_to: list[int] = tree.missing_to.tolist()
        self.unseen_to: list[int] = tree.unseen_to.tolist()
        self.uses_fractional_routing = bool((tree.missing_to == FRACTIONAL).any())
        self.feature: list[int] = tree.tests.feature.tolist()
        self.threshold: list[float] = tree.tests.threshold.tolist()
        self._first_category: list[int] = tree.tests.first_category.tolist()
        self._flipped = set(np.flatnonzero(tree.tests.flipped).tolist())

    def get_children(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node + 1])

    def get_tests(self, node: int) -> range:
        return range(self.first_test[node], self.first_test[node + 1])

    def get_category_branches(self, test: int) -> list[tuple[int, int]]:
        """Return (category code, branch) for each category that `test` lists."""
        span = slice(self._first_category[test], self._first_category[test + 1])
        if span.start == span.stop:
            return []
        tests = self.tree.tests
        return list(
            zip(tests.category[span].tolist(), tests.category_branch[span].tolist(), strict=True)
        )

    def get_test_conditions(self, test: int, branch_count: int = 2) -> list[Condition]:
        """Return, per branch, the condition on non-missing values that `test` routes there."""
        feature, category_branches = self.feature[test], self.get_category_branches(test)
        if not category_branches:
            below = Condition(feature, -inf, self.threshold[test], -1, False)
            above = Condition(feature, self.threshold[test], inf, -1, False)
            return [above, below] if test in self._flipped else [below, above]
        branch_bits = [0] * branch_count
        for code, branch in category_branches:
            branch_bits[branch] |= 1 << code
        return [Condition(feature, -inf, inf, bits, False) for bits in branch_bits]

    def get_unlisted_condition(self, test: int) -> Condition:
        """Return the condition that matches the categories that `test` does not list."""
        listed_bits = encode_category_bits([code for code, _ in self.get_category_branches(test)])
        return Condition(self.feature[test], -inf, inf, ~listed_bits, False)

    def get_node_conditions(self, node: int) -> list[Condition]:
        """Return, per branch, the values that always take it.

        Missing values and unlisted categories are included in their default branch, unless `node`
        has surrogates.
        """
        test = self.first_test[node]
        conditions = self.get_test_conditions(
            test, self.first_child[node + 1] - self.first_child[node]
        )
        if self.first_test[node + 1] > test + 1:
            return conditions
        if conditions[0].category_bits >= 0 and (branch := self.unseen_to[node]) >= 0:
            category_bits = (
                conditions[branch].category_bits | self.get_unlisted_condition(test).category_bits
            )
            conditions[branch] = conditions[branch]._replace(category_bits=category_bits)
        if (branch := self.missing_to[node]) >= 0:
            conditions[branch] = Condition(*conditions[branch][:4], True)
        return conditions

    def get_child_steps(self, step: PathStep, is_folded: Sequence[bool] = ()) -> list[PathStep]:
        first_child, conditions = self.first_child, self.get_node_conditions(step.node)
        feature, last_child = conditions[0].feature, first_child[step.node + 1] - 1
        before = step.path.get(feature) or Condition(feature)
        steps = []
        for child, condition in enumerate(conditions, first_child[step.node]):
            after = before.intersect(condition)
            is_expanded = first_child[child] < first_child[child + 1] and not (
                is_folded and is_folded[child]
            )
            path = step.path | {feature: after}
            steps.append(
                PathStep(
                    child, step.depth + 1, child == last_child, is_expanded, path, before, after
                )
            )
        return steps

    def walk_depth_first(self, is_folded: BoolArray | None = None) -> Iterator[PathStep]:
        """Yield a step per node in preorder, skipping the descendants of folded nodes."""
        folded_flags = [False] * self.tree.node_count if is_folded is None else is_folded.tolist()
        stack = [PathStep(0, 0, True, self.tree.node_count > 1 and not folded_flags[0], {})]
        while stack:
            step = stack.pop()
            yield step
            if step.is_expanded:
                stack += reversed(self.get_child_steps(step, folded_flags))
