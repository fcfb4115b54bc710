"""Parse --monotone and --force against a table's features."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf, nextafter
from typing import Any

import numpy as np

from treecli.core.constraints import ForcedNode, ForcedTest
from treecli.core.dataset import Dataset
from treecli.core.schema import Column
from treecli.data.clauses import WhereClause, find_feature, make_unknown_feature_error
from treecli.errors import DataError, OptionError
from treecli.messages import quote_text


def apply_constraints(dataset: Dataset, options: Mapping[str, Any]) -> Dataset:
    """Return `dataset` with the constraints in the validated learner `options`."""
    if directions := options.get("monotone"):
        features = _mark_monotone_features(dataset, directions)
        dataset = replace(dataset, schema=replace(dataset.schema, features=features))
    roots: list[ForcedNode | None] = [None]
    for path in options.get("force", ()):
        _add_forced_path(roots, path, dataset)
    return replace(dataset, forced_splits=roots[0])


def _mark_monotone_features(dataset: Dataset, directions: Mapping[str, str]) -> tuple[Column, ...]:
    if dataset.output_size > 2:
        raise DataError(
            f"--monotone needs a number or two classes, but {quote_text(dataset.target.name)} has "
            f"{dataset.output_size:,} classes."
        )
    features = list(dataset.features)
    for name, direction in directions.items():
        if (index := find_feature(name, features)) is None:
            raise make_unknown_feature_error("--monotone", name, features)
        column, sign = features[index], 1 if direction == "up" else -1
        if column.is_nominal:
            raise DataError(
                f"--monotone {quote_text(f'{name}={direction}')}: {quote_text(column.name)} holds "
                "categories with no order. Give their order with --ordinal."
            )
        if column.monotone == -sign:
            raise OptionError(f"--monotone gives {quote_text(column.name)} both up and down.")
        features[index] = replace(column, monotone=sign)
    return tuple(features)


def _add_forced_path(roots: list[ForcedNode | None], path: str, dataset: Dataset) -> None:
    siblings, branch = roots, 0
    texts = _split_path(path, dataset.features)
    for position, text in enumerate(texts, 1):
        test, next_branch = _parse_test(text, dataset)
        if test.is_best_split and position < len(texts):
            raise OptionError(
                f"--force {quote_text(path)}: the bare column {quote_text(text)} must come last, "
                "because it does not say which branch to follow."
            )
        node = siblings[branch] = siblings[branch] or ForcedNode(test)
        if node.test.is_best_split and node.test.feature_name == test.feature_name:
            node.test = test
        if _is_complement(node.test, test, dataset.features):
            next_branch = 1 - next_branch
        elif not _is_satisfied_by(test, node.test):
            raise OptionError(
                f"--force {quote_text(node.test.text)} and {quote_text(text)} conflict: both would "
                "split the same node. To force one below the other, join them with ' and '."
            )
        siblings, branch = node.children, next_branch


def _split_path(path: str, features: Sequence[Column]) -> list[str]:
    """Split `path` at each " and " that is not part of a name or of a category."""
    texts = [name for column in features for name in (column.name, *column.categories)]
    protected_spans = [
        match.span()
        for text in texts
        if " and " in text.casefold()
        for match in re.finditer(re.escape(text), path, re.IGNORECASE)
    ]
    parts, start = [], 0
    for match in re.finditer(" and ", path, re.IGNORECASE):
        if not any(first <= match.start() < stop for first, stop in protected_spans):
            parts.append(path[start : match.start()].strip())
            start = match.end()
    return [*parts, path[start:].strip()]


def _is_satisfied_by(test: ForcedTest, existing: ForcedTest) -> bool:
    is_equal = (test.threshold, test.categories) == (existing.threshold, existing.categories)
    return test.feature_name == existing.feature_name and (is_equal or test.is_best_split)


def _is_complement(test: ForcedTest, other: ForcedTest, features: Sequence[Column]) -> bool:
    """Return whether the tests divide the same categories, with the branches exchanged."""
    if test.feature_name != other.feature_name or not (test.categories and other.categories):
        return False
    column = next(column for column in features if column.name == test.feature_name)
    return set(column.categories) - test.categories == other.categories


def _parse_test(text: str, dataset: Dataset) -> tuple[ForcedTest, int]:
    """Return the test, and the branch of the rows that satisfy `text`. Missing values do not."""
    if (feature := find_feature(text, dataset.features)) is not None:
        return ForcedTest(text, dataset.features[feature].name), 0
    clause = WhereClause.from_text(text, dataset.features, "--force")
    column, operator = clause.column, clause.operator
    if clause.tests_missing:
        return ForcedTest(text, column.name, inf), int(operator is np.equal)
    if column.is_nominal:
        categories = frozenset(column.categories[int(code)] for code in clause.encode_values())
        branch = int(operator is np.not_equal)
        return ForcedTest(text, column.name, None, categories, 1 - branch), branch
    if operator in (np.equal, np.not_equal):
        operator, value = _convert_to_inequality(clause, dataset)
    else:
        (value,) = clause.encode_values()
    if operator in (np.less, np.greater_equal):
        # Dates, in milliseconds, and ordinal codes are whole numbers.
        value = nextafter(value, -inf) if column.kind == "number" else value - 1
    branch = int(operator in (np.greater, np.greater_equal))
    return ForcedTest(text, column.name, value, None, 1 - branch), branch


def _convert_to_inequality(clause: WhereClause, dataset: Dataset) -> tuple[np.ufunc, float]:
    """Return the (operator, value) that selects the same rows as a test of = or != does."""
    values, is_equal = dataset.values[clause.feature], clause.operator is np.equal
    if clause.encode_values() == [minimum := float(np.fmin.reduce(values))]:
        return (np.less_equal if is_equal else np.greater), minimum
    if clause.encode_values() == [maximum := float(np.fmax.reduce(values))]:
        return (np.greater_equal if is_equal else np.less), maximum
    raise OptionError(
        f"--force {quote_text(clause.text)} is not a two-way split, because "
        f"{quote_text(clause.column.name)} is ordered. Use <, <=, > or >=."
    )
