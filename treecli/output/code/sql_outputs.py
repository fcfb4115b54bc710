"""The expressions of the columns that a query adds: prediction, probabilities and leaf."""

from collections.abc import Callable

from treecli.core.impurity import CLASS_TIE_TOLERANCE
from treecli.core.model.model import Model
from treecli.core.tree.traversal import FRACTION_TIE_TOLERANCE
from treecli.errors import ModelError
from treecli.output.code.sql_dialects import SqlDialect, indent_lines
from treecli.output.code.sql_fields import SqlField
from treecli.output.code.sql_operands import SqlOperand
from treecli.output.code.sql_tree import SqlTree
from treecli.output.code.sql_votes import build_blended_votes, build_ensemble_votes
from treecli.output.column_names import (
    choose_column_names,
    list_probability_names,
    list_training_names,
)
from treecli.output.export_options import ExportOptions

# A plain query repeats a sum of votes at each use, up to about this many characters in all.
_MAX_REPEATED_LENGTH = 30_000_000


class OutputBuilder:
    """A row that stops at one node is predicted by a CASE.

    A row that reaches several, because of a missing value or in an ensemble, is predicted from the
    sums in `vote_fields`. A plain query inlines them, and any other reads them from `_vote`.
    """

    def __init__(
        self,
        model: Model,
        dialect: SqlDialect,
        operands: list[SqlOperand],
        options: ExportOptions,
        is_plain: bool,
    ) -> None:
        self.model, self.dialect, self.options, self.is_plain = model, dialect, options, is_plain
        self.tree = None if model.is_ensemble else SqlTree(model, dialect, operands)
        self.vote_fields: list[SqlField] = []
        codes = range(len(model.class_names) or 1)
        # An ensemble's two votes sum to 1, so only one is computed, which halves the query.
        is_complemented = model.is_ensemble and len(codes) == 2
        if self.tree is None:
            self.vote_fields = build_ensemble_votes(
                model, dialect, operands, codes[is_complemented:]
            )
        elif self.tree.conditions.uses_fractional_routing:
            self.vote_fields = build_blended_votes(self.tree, codes, options.leaf)
        references = {
            name: "\n".join(lines) if is_plain else f"_vote.{name}"
            for name, lines in self.vote_fields
        }
        repeat_count = len(codes) * (1 + 2 * options.proba) + model.leaves * options.leaf
        if sum(map(len, references.values())) * repeat_count * is_plain > _MAX_REPEATED_LENGTH:
            raise ModelError(
                "This model sums the votes of too many leaves for a plain query. Use a smaller "
                "model, or --dialect sqlite, postgres or duckdb without --plain."
            )
        self.max_fraction = references.pop("heaviest", "")
        self.votes = list(references.values())
        if is_complemented:
            self.votes.insert(0, f"{dialect.greatest}(1 - {self.votes[0]}, 0)")

    def build_fields(self) -> list[SqlField]:
        model, options = self.model, self.options
        columns = {"prediction": self.build_prediction()}
        for code, name in list_probability_names(model).items() if options.proba else ():
            columns[name] = self.build_probability(code)
        if options.leaf:
            columns["leaf"] = self.build_leaf()
        # The columns of the table to be scored are unknown, so avoid those of the training table.
        given_names = [] if options.column is None else [options.column]
        existing_names = [*list_training_names(model), *given_names]
        names = given_names + choose_column_names(list(columns)[len(given_names) :], existing_names)
        quoted_names = map(self.dialect.quote_identifier, names)
        return list(map(SqlField, quoted_names, columns.values(), strict=True))

    def build_prediction(self) -> list[str]:
        model, dialect = self.model, self.dialect
        labels = [dialect.quote_string(label) for label in model.class_names]

        def format_prediction(node: int) -> str:
            value = model.tree.prediction.item(node)
            return dialect.format_double(value) if model.is_regression else labels[int(value)]

        return self._combine_case_and_votes(
            format_prediction,
            lambda: self._build_argmax(labels) if labels else self.votes,
            adds_leaf_comments=self.is_plain,
        )

    def build_probability(self, code: int) -> list[str]:
        return self._combine_case_and_votes(
            lambda node: self.dialect.format_double(self.model.node_probabilities.item(node, code)),
            lambda: self._build_voted_probability(code),
        )

    def build_leaf(self) -> list[str]:
        return self._combine_case_and_votes(self._format_leaf_number, self._build_max_weight_leaf)

    def _combine_case_and_votes(
        self,
        format_node_value: Callable[[int], str],
        build_from_votes: Callable[[], list[str]],
        adds_leaf_comments: bool = False,
    ) -> list[str]:
        """Return the tree's CASE, falling back on the vote expression where the CASE is NULL."""
        if self.tree is None:
            return build_from_votes()
        lines = self.tree.build_case(format_node_value, adds_leaf_comments)
        if not self.votes:
            return lines
        lines[-1] += ","
        return ["coalesce(", *indent_lines([*lines, *build_from_votes()]), ")"]

    def _build_argmax(self, labels: list[str]) -> list[str]:
        """Return a CASE for the top-voted class. Ties go to the first class, as in `predict`."""
        cases, votes, weights = [], self.votes, self.model.class_weights
        if self.model.vote_transform != "none" and weights is not None:
            votes = self._list_unweighted_votes()
            factors = map(self.dialect.format_double, (weights / weights.min()).tolist())
            votes = [f"{vote} * {factor}" for vote, factor in zip(votes, factors, strict=True)]
        for code, vote in enumerate(votes[:-1]):
            later_votes = votes[code + 1 :]
            max_later_vote = (
                f"{self.dialect.greatest}({', '.join(later_votes)})"
                if later_votes[1:]
                else later_votes[0]
            )
            cases.append(
                f"WHEN {vote} >= {max_later_vote} - {CLASS_TIE_TOLERANCE!r} THEN {labels[code]}"
            )
        return ["CASE", *indent_lines([*cases, f"ELSE {labels[-1]}"]), "END"] if cases else labels

    def _build_voted_probability(self, code: int) -> list[str]:
        if self.model.class_weights is None:
            return [self.votes[code]]
        votes = self._list_unweighted_votes()
        return [f"{votes[code]} / ({' + '.join(votes)})"]

    def _list_unweighted_votes(self) -> list[str]:
        """Return expressions proportional to the probabilities of a class-weighted model."""
        model, dialect = self.model, self.dialect
        assert model.class_weights is not None
        if model.vote_transform == "softmax":
            max_vote = f"{dialect.greatest}({', '.join(self.votes)}, 0)"
            total_weight = dialect.format_double(float(model.tree_weights.sum()))
            # PostgreSQL raises an error on underflow.
            return [
                f"exp({dialect.greatest}(({vote} - {max_vote}) * {total_weight}, -600))"
                for vote in self.votes
            ]
        if model.vote_transform == "class-weights":
            return self.votes
        weights = map(dialect.format_double, model.class_weights.tolist())
        return [f"{vote} / {weight}" for vote, weight in zip(self.votes, weights, strict=True)]

    def _format_leaf_number(self, node: int) -> str:
        return str(self.model.tree.leaf_number[node] or "NULL")

    def _build_max_weight_leaf(self) -> list[str]:
        assert self.tree is not None
        min_fraction = (
            f"{self.max_fraction} * {self.dialect.format_double(1 - FRACTION_TIE_TOLERANCE)}"
        )
        cases = [
            f"WHEN {fraction} >= {min_fraction} THEN {self._format_leaf_number(node)}"
            for node, fraction in self.tree.generate_leaf_fractions()
        ]
        return [
            "CASE",
            f"  WHEN {self.max_fraction} IS NULL THEN NULL",
            *indent_lines(cases),
            "END",
        ]
