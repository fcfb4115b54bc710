"""One tree as SQL expressions."""

from collections.abc import Callable, Iterator
from functools import cached_property

from sqlglot import exp

from treecli.core.constants import STOP
from treecli.core.model.conditions import Condition
from treecli.core.model.model import Model
from treecli.errors import ModelError
from treecli.output.code.predicates import AllOf, AnyOf, Comparison, IsMissing, Predicate
from treecli.output.code.program import TreeProgram
from treecli.output.code.sql_dialects import SqlDialect, embed_sql
from treecli.output.code.sql_operands import SqlOperand
from treecli.output.text import formatting

# Limit on the CASE factors for fractional routing. Databases take seconds to plan this many.
MAX_BLEND_FACTORS = 100_000
_COMPARISONS = {"<": exp.LT, "<=": exp.LTE, ">": exp.GT, ">=": exp.GTE}


class SqlTree(TreeProgram):
    def __init__(self, model: Model, dialect: SqlDialect, operands: list[SqlOperand]) -> None:
        super().__init__(model)
        self.dialect, self.operands = dialect, operands
        self._factor_count = 0

    def format_predicate(self, predicate: Predicate) -> str:
        return self.dialect.render_expression(self._convert_predicate(predicate))

    def _convert_predicate(self, predicate: Predicate) -> exp.Expr:
        if isinstance(predicate, AllOf | AnyOf):
            is_conjunction = isinstance(predicate, AllOf)
            if not predicate.terms:
                return exp.Literal.number(1).eq(int(is_conjunction))
            terms = map(self._convert_predicate, predicate.terms)
            return (exp.and_ if is_conjunction else exp.or_)(*terms, copy=False)
        column, operand = self.model.features[predicate.feature], self.operands[predicate.feature]
        if isinstance(predicate, IsMissing):
            return exp.Is(
                this=embed_sql(operand.value), expression=exp.Null(), negate=predicate.is_negated
            )
        if isinstance(predicate, Comparison):
            if column.kind == "date":
                text = self.dialect.format_timestamp(
                    formatting.format_threshold(column, predicate.threshold)
                )
            else:
                text = self.dialect.format_number(predicate.threshold)
            return _COMPARISONS[predicate.operator](
                this=embed_sql(operand.value), expression=embed_sql(text)
            )
        assert operand.format_category is not None
        literals = [
            embed_sql(each)
            for name in predicate.categories
            for each in operand.format_category(name)
        ]
        if len(literals) == 1:
            return (exp.NEQ if predicate.is_negated else exp.EQ)(
                this=embed_sql(operand.text), expression=literals[0]
            )
        # sqlglot would put NOT before the operand, which is harder to read.
        return exp.In(
            this=embed_sql(operand.text + " NOT" * predicate.is_negated), expressions=literals
        )

    @cached_property
    def _statements(self) -> list[tuple[str, int, str, int]]:
        statements: list[tuple[str, int, str, int]] = [
            (action, depth, self.format_predicate(guard) if guard else "", node)
            for action, depth, guard, node in self.generate_statements()
        ]
        # One level is left for a CASE that chooses among votes.
        if max(depth for _, depth, _, _ in statements) + 2 > self.dialect.max_case_depth:
            raise ModelError(
                f"This tree is too large for the {self.dialect.max_case_depth} nested levels of "
                f"CASE that {self.dialect.name} allows. Use a tree of fewer leaves."
            )
        return statements

    def build_case(
        self, format_result: Callable[[int], str], adds_leaf_comments: bool = False
    ) -> list[str]:
        """Return a CASE that gives `format_result(node)` for the node where the row stops.

        It gives NULL if a missing value routes the row down several branches.
        """
        if self.tree.node_count == 1:
            return [format_result(0)]
        lines = ["CASE"]
        for action, depth, guard, node in self._statements:
            indent = "  " * (depth + 1)
            value = {"begin": "CASE", "blend": "NULL"}.get(action) or format_result(node)
            if adds_leaf_comments and (leaf_number := self.tree.leaf_number.item(node)):
                value += f"  -- leaf {leaf_number}"
            if guard:
                lines.append(f"{indent}WHEN {guard} THEN {value}")
            else:
                lines += [f"{indent}ELSE {value}", f"{indent[2:]}END"]
        return lines

    def generate_leaf_fractions(
        self, is_included: Callable[[int], bool] = lambda _: True
    ) -> Iterator[tuple[int, str]]:
        """Yield each terminal node with SQL for the fraction of a row that stops there."""
        for node, factors in self._generate_terminal_paths():
            if not is_included(node):
                continue
            self._factor_count += len(factors)
            if self._factor_count > MAX_BLEND_FACTORS:
                raise _make_blend_size_error()
            yield node, " * ".join(self._format_factor(*factor) for factor in factors)

    def _generate_terminal_paths(self) -> Iterator[tuple[int, list[tuple[Condition, float]]]]:
        """Yield each terminal node with a (condition, fraction) pair per feature on its path.

        Non-missing values must satisfy the condition. A missing value passes with that fraction.
        """
        tree_conditions = self.conditions
        stack: list[tuple[int, dict[int, tuple[Condition, float]]]] = [(0, {})]
        while stack:
            node, path = stack.pop()
            if not tree_conditions.get_children(node):
                yield node, list(path.values())
                continue
            test = tree_conditions.first_test[node]
            feature = tree_conditions.feature[test]
            path_condition, fraction = path.get(feature, (Condition(feature), 1.0))
            if tree_conditions.unseen_to[node] == STOP and tree_conditions.get_category_branches(
                test
            ):
                stopped_path = path | {
                    feature: (
                        path_condition.intersect(tree_conditions.get_unlisted_condition(test)),
                        0.0,
                    )
                }
                yield node, list(stopped_path.values())
            conditions = zip(
                tree_conditions.get_children(node),
                tree_conditions.get_node_conditions(node),
                strict=True,
            )
            for child, condition in reversed(list(conditions)):
                child_fraction = fraction * self.tree.branch_fraction.item(child)
                stack.append(
                    (child, path | {feature: (path_condition.intersect(condition), child_fraction)})
                )

    def _format_factor(self, condition: Condition, fraction: float) -> str:
        test = self.format_predicate(self.make_predicate(condition, may_be_missing=False))
        return (
            f"CASE WHEN {self.operands[condition.feature].value} IS NULL "
            f"THEN {self.dialect.format_double(fraction)} WHEN {test} THEN 1 ELSE 0 END"
        )


def _make_blend_size_error() -> ModelError:
    return ModelError(
        "This tree blends its leaves for missing values, and is too large to do so in SQL. "
        "Prune it, or fit it with --missing learned."
    )
