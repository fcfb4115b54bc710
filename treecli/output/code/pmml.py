"""Export a tree or an ensemble as PMML 4.4."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from xml.sax.saxutils import escape

from treecli.core.impurity import CLASS_TIE_TOLERANCE
from treecli.core.model.model import Model
from treecli.core.schema import Column
from treecli.data.numbers import find_missing_numbers
from treecli.data.text import list_missing_texts
from treecli.errors import ModelError
from treecli.output.code.pmml_elements import (
    apply_function,
    check_text,
    format_constant,
    format_element,
    format_reference,
    wrap_lines,
)
from treecli.output.code.pmml_fields import DerivedFields
from treecli.output.code.predicates import (
    TRUE,
    AllOf,
    AnyOf,
    Comparison,
    IsMissing,
    Membership,
    Predicate,
    combine_terms,
)
from treecli.output.code.program import TreeProgram, check_single_paths, make_ensemble_size_error
from treecli.output.column_names import (
    choose_column_names,
    list_probability_names,
    list_training_names,
)
from treecli.output.export_options import ExportOptions

# Leaves × outputs. At this limit, the file is about 100 MB.
MAX_ENSEMBLE_OUTPUTS = 600_000
_OPERATORS = {"<": "lessThan", "<=": "lessOrEqual", ">": "greaterThan", ">=": "greaterOrEqual"}
# Consumers disagree on escapes within an Array, so it holds only text that needs none.
_ARRAY_ITEM = re.compile(r'[^"\\\s]+( [^"\\\s]+)*')


def to_pmml(model: Model, options: ExportOptions) -> Iterator[str]:
    check_single_paths(model, "PMML")
    if (
        model.is_ensemble
        and model.class_weights is not None
        and model.vote_transform != "class-weights"
    ):
        raise ModelError(
            "PMML cannot apply this ensemble's class weights exactly. Fit a forest, or leave out "
            "--class-weight."
        )
    if model.is_ensemble and model.leaves * (len(model.class_names) or 1) > MAX_ENSEMBLE_OUTPUTS:
        raise make_ensemble_size_error(model, "PMML")
    # A list, so that text that XML forbids is found before anything is written.
    return iter(list(_PmmlWriter(model).generate_lines()))


class _PmmlWriter:
    def __init__(self, model: Model) -> None:
        self.model, self.columns = model, model.schema.input_columns
        existing = list_training_names(model)
        probability_names = list_probability_names(model).values()
        self.output_names = choose_column_names(["prediction", *probability_names], existing)
        self.derived_fields = DerivedFields([*existing, *self.output_names])
        self.field_names = list(map(self.derived_fields.get_field_name, model.features))

    def generate_lines(self) -> Iterator[str]:
        application = format_element("Application", name="treecli")
        fields = map(self._format_data_field, (*self.columns, self.model.target))
        lines = chain(
            [format_element("Header", application)],
            wrap_lines("DataDictionary", fields),
            wrap_lines("TransformationDictionary", self.derived_fields.elements),
            self._iter_ensemble() if self.model.is_ensemble else self._iter_tree(self.model, True),
        )
        yield '<?xml version="1.0" encoding="UTF-8"?>'
        yield from wrap_lines("PMML", lines, xmlns="http://www.dmg.org/PMML-4_4", version="4.4")

    def _format_data_field(self, column: Column) -> str:
        if column is self.model.target:
            values = [format_element("Value", value=label) for label in sorted(column.categories)]
            data_type = "string" if values else "double"
        else:
            data_type = _get_data_type(column)
            markers: Iterable[object] = find_missing_numbers(column.missing) * (
                data_type == "double"
            )
            markers = list_missing_texts(column) if data_type == "string" else markers
            values = [format_element("Value", value=each, property="missing") for each in markers]
        optype = "continuous" if data_type == "double" and not column.categories else "categorical"
        return format_element(
            "DataField", *values, name=column.name, optype=optype, dataType=data_type
        )

    def _iter_preamble(self, has_outputs: bool) -> Iterator[str]:
        fields = [
            format_element("MiningField", name=column.name, invalidValueTreatment="asIs")
            if column.kind != "number"
            else format_element("MiningField", name=column.name)
            for column in self.columns
        ]
        target = format_element("MiningField", name=self.model.target.name, usageType="target")
        yield from wrap_lines("MiningSchema", [*fields, target])
        if has_outputs:
            yield from wrap_lines("Output", self._iter_output_fields())

    def _iter_output_fields(self) -> Iterator[str]:
        model, (prediction_name, *probability_names) = self.model, self.output_names
        names_by_code = dict(zip(model.target.sorted_codes, probability_names, strict=True))
        for code, name in names_by_code.items():
            yield format_element(
                "OutputField",
                name=name,
                optype="continuous",
                dataType="double",
                feature="probability",
                value=model.class_names[code],
            )
        types = {"optype": "categorical", "dataType": "string"}
        types = {"optype": "continuous", "dataType": "double"} if model.is_regression else types
        if model.is_regression or not model.is_ensemble:
            yield format_element(
                "OutputField", name=prediction_name, **types, feature="predictedValue"
            )
            return
        argmax = self._format_argmax([names_by_code[code] for code in sorted(names_by_code)])
        yield format_element(
            "OutputField", argmax, name=prediction_name, **types, feature="transformedValue"
        )

    def _format_argmax(self, probability_names: list[str]) -> str:
        """Return the class as `predict` chooses it. PMML leaves ties to the consumer."""
        model, votes = self.model, list(map(format_reference, probability_names))
        if model.class_weights is not None:
            factors = map(
                format_constant, (model.class_weights / model.class_weights.min()).tolist()
            )
            votes = [apply_function("*", *pair) for pair in zip(votes, factors, strict=True)]
        expression = format_constant(model.class_names[-1])
        for code in reversed(range(len(votes) - 1)):
            min_vote = apply_function(
                "-", apply_function("max", *votes[code:]), format_constant(CLASS_TIE_TOLERANCE)
            )
            is_best = apply_function("greaterOrEqual", votes[code], min_vote)
            expression = apply_function(
                "if", is_best, format_constant(model.class_names[code]), expression
            )
        return expression

    def _iter_ensemble(self) -> Iterator[str]:
        model = self.model
        segments = (
            line
            for index, weight in enumerate(model.tree_weights.tolist())
            for line in wrap_lines(
                "Segment",
                chain(["<True/>"], self._iter_tree(model.get_member(index), False)),
                id=index + 1,
                weight=weight,
            )
        )
        segmentation = wrap_lines("Segmentation", segments, multipleModelMethod="weightedAverage")
        return wrap_lines(
            "MiningModel", chain(self._iter_preamble(True), segmentation), functionName=model.task
        )

    def _iter_tree(self, model: Model, has_outputs: bool) -> Iterator[str]:
        lines = chain(self._iter_preamble(has_outputs), self._iter_nodes(model))
        return wrap_lines(
            "TreeModel", lines, functionName=model.task, splitCharacteristic="multiSplit"
        )

    def _iter_nodes(self, model: Model) -> Iterator[str]:
        """Yield a Node for each statement. The first sibling whose predicate is true is taken."""
        tree, labels = model.tree, model.class_names
        yield "<Node><True/>"
        for action, depth, guard, node in TreeProgram(model).generate_statements():
            indent, predicate = " " * (depth + 1), self._format_predicate(guard or TRUE)
            if action == "begin":
                yield f"{indent}<Node>{predicate}"
                continue
            prediction = tree.prediction.item(node)
            distributions = [
                format_element(
                    "ScoreDistribution",
                    value=label,
                    recordCount=model.node_class_counts.item(node, code),
                    probability=model.node_probabilities.item(node, code),
                )
                for code, label in enumerate(labels)
            ]
            attributes = {"id": number} if (number := tree.leaf_number.item(node)) else {}
            yield indent + format_element(
                "Node",
                predicate,
                *distributions,
                **attributes,
                score=labels[int(prediction)] if labels else prediction,
                recordCount=model.node_row_counts.item(node),
            )
            if guard is None:
                yield f"{indent[1:]}</Node>"

    def _format_predicate(self, predicate: Predicate) -> str:
        if isinstance(predicate, AllOf | AnyOf):
            is_conjunction = isinstance(predicate, AllOf)
            if not predicate.terms:
                return "<True/>" if is_conjunction else "<False/>"
            terms = map(self._format_predicate, predicate.terms)
            return format_element(
                "CompoundPredicate", *terms, booleanOperator="and" if is_conjunction else "or"
            )
        name, column = self.field_names[predicate.feature], self.model.features[predicate.feature]
        match predicate:
            case IsMissing(_, is_negated):
                return format_element(
                    "SimplePredicate",
                    field=name,
                    operator="isNotMissing" if is_negated else "isMissing",
                )
            case Comparison(_, operator, threshold):
                return format_element(
                    "SimplePredicate", field=name, operator=_OPERATORS[operator], value=threshold
                )
            case Membership(_, (category,), is_negated):
                value = category.lower() if _get_data_type(column) == "boolean" else category
                return format_element(
                    "SimplePredicate",
                    field=name,
                    operator="notEqual" if is_negated else "equal",
                    value=value,
                )
        categories, is_negated = predicate.categories, predicate.is_negated
        if _get_data_type(column) != "string" or not all(map(_ARRAY_ITEM.fullmatch, categories)):
            tests = (replace(predicate, categories=(category,)) for category in categories)
            return self._format_predicate(combine_terms(AllOf if is_negated else AnyOf, *tests))
        items = escape(check_text(" ".join(f'"{category}"' for category in categories)))
        array = format_element("Array", items, type="string", n=len(categories))
        return format_element(
            "SimpleSetPredicate",
            array,
            field=name,
            booleanOperator="isNotIn" if is_negated else "isIn",
        )


def _get_data_type(column: Column) -> str:
    if column.kind == "category":
        return {"integer": "double", "float": "double", "boolean": "boolean"}.get(
            column.held_as, "string"
        )
    return "string" if column.kind == "date" else "double"
