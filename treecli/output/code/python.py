"""Export a model as a Python module that uses only the standard library."""

import inspect
import json
import keyword
import re
from collections.abc import Iterator
from typing import Any

from treecli.core.constants import FRACTIONAL, STOP
from treecli.core.impurity import CLASS_TIE_TOLERANCE
from treecli.core.model.conditions import BranchConditions
from treecli.core.model.model import Model
from treecli.core.schema import MILLISECONDS_PER_DAY, Column
from treecli.core.tree.traversal import FRACTION_TIE_TOLERANCE
from treecli.data.text import NA_TEXTS, PLAIN_NUMBER_PATTERN
from treecli.output.code import python_runtime as runtime
from treecli.output.code.cell_rules import ISO_DATE_PATTERN, build_parsing_rule
from treecli.output.code.node_table import build_node_table
from treecli.output.code.predicates import AllOf, AnyOf, Comparison, IsMissing, Predicate
from treecli.output.code.program import TreeProgram, make_ensemble_size_error
from treecli.output.code.visible_categories import find_visible_categories
from treecli.output.export_options import ExportOptions
from treecli.output.text import formatting

# Each leaf counts as 1 + class_count / 10. At this limit, the module is about 60 MB.
MAX_ENSEMBLE_LEAVES = 600_000
_HEADER_SOURCE = '''"""A model exported by treecli.

`row` maps column names to cells: numbers, dates, None, or text as a CSV file holds it.
A cell that cannot be parsed raises a ValueError.
"""

import json
import math
import re
import unicodedata
from datetime import UTC, datetime, timedelta
from typing import Any'''
_PREDICT_PROBA_SOURCE = '''

def predict_proba(row):
    """Return each class's probability, keyed by its label."""
    # Class weights are misclassification costs, so divide them out of the votes.
    scores = [
        vote / weight for vote, weight in zip(_compute_votes(_parse_row(row)), _CLASS_WEIGHTS)
    ]
    by_class = {label: score / sum(scores) for label, score in zip(_CLASSES, scores)}
    return {label: by_class[label] for label in CLASSES}'''
_LEAF_SOURCE = '''

def leaf(row):
    """Return the number of the row's highest-weight leaf, or None for an internal node."""
    return _find_leaf_number(_parse_row(row))'''
_PREDICT_CLASS_SOURCE = f'''

def _predict_from_votes(row):
    """Return the class with the largest vote. Ties go to the first class in the training file."""
    votes = _compute_votes(_parse_row(row))
    min_vote = max(votes) - {CLASS_TIE_TOLERANCE!r}
    return next(label for label, vote in zip(_CLASSES, votes) if vote >= min_vote)'''
_PREDICT_VALUE_SOURCE = """

def _predict_from_votes(row):
    return _compute_votes(_parse_row(row))[0]"""
_PARSERS_BY_KIND: dict[str, list[Any]] = {
    "number": [runtime._parse_number],
    "category": [runtime._parse_category],
    "date": [runtime._parse_date, runtime._to_milliseconds],
}


def to_python(model: Model, options: ExportOptions) -> Iterator[str]:
    if model.is_ensemble and model.leaves * (1 + len(model.class_names) / 10) > MAX_ENSEMBLE_LEAVES:
        raise make_ensemble_size_error(model, "a Python module")
    return _generate_module(model)


def _generate_module(model: Model) -> Iterator[str]:
    yield _HEADER_SOURCE
    if not model.is_regression:
        labels = [model.class_names[code] for code in model.target.sorted_codes]
        yield f"\nCLASSES = {labels!r}"
    yield "\n\ndef predict(row):"
    yield from (
        ["    return _predict_from_votes(row)"]
        if model.is_ensemble
        else _PythonTree(model).generate_lines()
    )
    if not model.is_regression:
        yield _PREDICT_PROBA_SOURCE
    if not model.is_ensemble:
        yield _LEAF_SOURCE
    yield _PREDICT_VALUE_SOURCE if model.is_regression else _PREDICT_CLASS_SOURCE
    yield "\n\ndef _parse_row(row):\n    return ["
    yield from (f"        {_format_parser_call(column)}," for column in model.features)
    yield "    ]"
    functions: list[Any] = [runtime._normalize_cell, runtime._normalize_width]
    for kind in sorted({column.kind for column in model.schema.input_columns}):
        functions += _PARSERS_BY_KIND[kind]
    if any(column.operands for column in model.features):
        functions.append(runtime._compute_pair)
    functions += [runtime._find_branch, runtime._find_terminal_nodes, runtime._compute_votes]
    if not model.is_ensemble:
        functions.append(runtime._find_leaf_number)
    yield from (f"\n\n{inspect.getsource(function).rstrip()}" for function in functions)
    yield "\n"
    yield from _generate_constants(model)


def _format_parser_call(column: Column) -> str:
    if column.operands:
        first, second = map(_format_parser_call, column.operands)
        unit = f", {MILLISECONDS_PER_DAY}" * column.is_day_count
        return f"_compute_pair({first}, {column.operator!r}, {second}{unit})"
    return f"_parse_{column.kind}(row[{column.name!r}], {column.name!r})"


def _generate_constants(model: Model) -> Iterator[str]:
    yield f"_NA_WORDS = {NA_TEXTS!r}"
    yield f"_PLAIN_NUMBER = {PLAIN_NUMBER_PATTERN!r}"
    yield f"_ISO_DATE = {ISO_DATE_PATTERN!r}"
    yield f"_FRACTIONAL, _STOP = {FRACTIONAL}, {STOP}"
    yield f"_FRACTION_TIE_TOLERANCE = {FRACTION_TIE_TOLERANCE!r}"
    yield f"_OUTPUT_SIZE = {len(model.class_names) or 1}"
    yield f"_VOTE_TRANSFORM = {model.vote_transform!r}"
    if not model.is_regression:
        weights = model.class_weights
        yield f"_CLASSES = {list(model.class_names)!r}"
        yield f"_CLASS_WEIGHTS = {'[1.0] * _OUTPUT_SIZE' if weights is None else weights.tolist()}"
    yield "_PARSING_RULES = {"
    visible_categories = find_visible_categories(model)
    for column in model.schema.input_columns:
        rule = build_parsing_rule(column, visible_categories[column.name])
        if column.kind == "category":
            rule["categories"] = dict.fromkeys(rule["categories"])
            rule |= {key: dict(rule[key]) for key in ("by_folded", "by_number")}
        yield f"    {column.name!r}: {rule!r},"
    yield "}"
    yield "# Stored as JSON, which Python parses far faster than it compiles long list literals."
    yield "_TREES = ["
    for tree_index in range(len(model.trees)):
        member = model.get_member(tree_index)
        node_table = json.dumps(
            build_node_table(member, BranchConditions(member), visible_categories),
            separators=(",", ":"),
        )
        yield f"    json.loads({node_table!r}),"
    yield "]"
    yield f"_TREE_WEIGHTS = {model.tree_weights.tolist()!r}"


class _PythonTree(TreeProgram):
    """Generates the body of `predict` as readable `if` statements."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.variables: list[str] = []
        used_names = {"row"}
        for feature, column in enumerate(self.model.features):
            name = re.sub("[^a-z0-9]+", "_", column.name.lower()).strip("_")[:30]
            if not name.isidentifier() or keyword.iskeyword(name) or name in used_names:
                name = f"x__{feature}"
            used_names.add(name)
            self.variables.append(name)

    def _format_predicate(self, predicate: Predicate) -> str:
        if isinstance(predicate, AnyOf):
            return " or ".join(map(self._format_predicate, predicate.terms)) or "False"
        if isinstance(predicate, AllOf):
            terms = (
                f"({self._format_predicate(term)})"
                if isinstance(term, AnyOf)
                else self._format_predicate(term)
                for term in predicate.terms
            )
            return " and ".join(terms) or "True"
        variable, column = self.variables[predicate.feature], self.model.features[predicate.feature]
        if isinstance(predicate, IsMissing):
            return f"{variable} {'is not' if predicate.is_negated else 'is'} None"
        prefix = f"{variable} is not None and " * predicate.may_be_missing
        if isinstance(predicate, Comparison):
            value = formatting.format_number(predicate.threshold)
            if column.kind == "date":
                timestamp = formatting.format_threshold(column, predicate.threshold)
                value = f"_to_milliseconds({timestamp!r})"
            return f"{prefix}{variable} {predicate.operator} {value}"
        value, operators = ", ".join(map(repr, predicate.categories)), ("==", "!=")
        if len(predicate.categories) > 1:
            value, operators = f"{{{value}}}", ("in", "not in")
        return (
            f"{prefix * predicate.is_negated}{variable} {operators[predicate.is_negated]} {value}"
        )

    def generate_lines(self) -> Iterator[str]:
        for variable, column in zip(self.variables, self.model.features, strict=True):
            yield f"    {variable} = {_format_parser_call(column)}"
        class_names, predictions = self.model.class_names, self.tree.prediction.tolist()
        leaf_numbers = self.tree.leaf_number.tolist()
        for action, depth, guard, node in self.generate_statements():
            indent = "    " * (depth + 1)
            if guard:
                yield f"{indent}if {self._format_predicate(guard)}:"
                indent += "    "
            if action == "blend":
                yield f"{indent}return _predict_from_votes(row)  # weighted mean of leaves"
            elif action == "return":
                prediction = (
                    class_names[int(predictions[node])] if class_names else predictions[node]
                )
                comment = f"  # leaf {leaf_numbers[node]}" if leaf_numbers[node] else ""
                yield f"{indent}return {prediction!r}{comment}"
