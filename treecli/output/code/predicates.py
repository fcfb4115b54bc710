"""The expression tree of a test on a row, which each executable export renders in its language.

A `Comparison` or `Membership` is never true of a missing value, and nothing negates a whole
predicate. So SQL's and PMML's three-valued logic gives the same answers as two-valued logic.
"""

from dataclasses import dataclass
from math import inf
from typing import Literal

from treecli.core.model.conditions import Condition, decode_category_bits, find_exclusive_bound
from treecli.core.schema import Column


@dataclass(frozen=True, slots=True)
class IsMissing:
    feature: int
    is_negated: bool = False


@dataclass(frozen=True, slots=True)
class Comparison:
    feature: int
    operator: Literal["<", "<=", ">", ">="]
    threshold: float
    # False if an earlier test has already dealt with a missing value.
    may_be_missing: bool


@dataclass(frozen=True, slots=True)
class Membership:
    feature: int
    categories: tuple[str, ...]
    is_negated: bool
    may_be_missing: bool


@dataclass(frozen=True, slots=True)
class AllOf:
    terms: tuple[Predicate, ...]


@dataclass(frozen=True, slots=True)
class AnyOf:
    terms: tuple[Predicate, ...]


type Predicate = IsMissing | Comparison | Membership | AllOf | AnyOf
TRUE, FALSE = AllOf(()), AnyOf(())


def combine_terms(kind: type[AllOf | AnyOf], *terms: Predicate) -> Predicate:
    """Return the flattened conjunction or disjunction of `terms`, without needless constants."""
    if (absorbing := FALSE if kind is AllOf else TRUE) in terms:
        return absorbing
    flattened = [
        each for term in terms for each in (term.terms if isinstance(term, kind) else [term])
    ]
    return flattened[0] if len(flattened) == 1 else kind(tuple(flattened))


def convert_condition(
    column: Column, condition: Condition, may_be_missing: bool = True
) -> Predicate:
    feature, low, high, category_bits, allows_missing = condition
    if low >= high or not category_bits:
        return IsMissing(feature) if allows_missing else FALSE
    is_unguarded, terms = may_be_missing and not allows_missing, list[Predicate]()
    for threshold, is_upper in ((low, False), (high, True)):
        if abs(threshold) == inf:
            continue
        # A threshold one step below a short number could be misparsed as that number.
        if (bound := find_exclusive_bound(column, threshold)) is None:
            terms.append(Comparison(feature, "<=" if is_upper else ">", threshold, is_unguarded))
        else:
            terms.append(Comparison(feature, "<" if is_upper else ">=", bound, is_unguarded))
    if category_bits != -1:
        codes = decode_category_bits(max(category_bits, ~category_bits))
        categories = tuple(column.categories[code] for code in codes)
        terms.append(Membership(feature, categories, category_bits < 0, is_unguarded))
    if not terms:
        return IsMissing(feature, is_negated=True) if is_unguarded else TRUE
    predicate = terms[0] if len(terms) == 1 else AllOf(tuple(terms))
    return AnyOf((IsMissing(feature), predicate)) if allows_missing else predicate
