"""Infer whether the target is for classification or regression."""

from collections.abc import Callable
from dataclasses import replace

from treecli.core.schema import CLOCK_UNIT
from treecli.data.infer.columns import InferredColumn
from treecli.data.infer.profile import LARGE_CARDINALITY, SMALL_CARDINALITY, ColumnProfile
from treecli.data.infer.type_candidates import SYMBOL_UNITS
from treecli.errors import DataError, OptionError
from treecli.messages import quote_text

# (task, option): the task that an option such as --algo c45 requires, and that option's text.
ImpliedTask = tuple[str, str] | None
POISSON_TASKS = ("regression", "--criterion poisson"), ("regression", "--exposure")


def get_requested_task(kind: str | None, task: str | None, implied_task: ImpliedTask) -> str | None:
    """Return the task set by --task or by the target's `kind`, or None if neither is set."""
    requested_task = (
        task or {"category": "classification", "numeric": "regression", None: None}[kind]
    )
    if kind and task and (kind == "numeric") != (task == "regression"):
        raise OptionError(
            f"--task {task} conflicts with the target's type, set by --numeric or --categorical. "
            "Remove one of the options."
        )
    if requested_task and implied_task and implied_task[0] != requested_task:
        raise OptionError(
            f"{implied_task[1]} is for {implied_task[0]}, not {requested_task}. "
            f"{_suggest_alternative(implied_task)}."
        )
    return requested_task


def infer_target(
    profile: ColumnProfile,
    infer_as: Callable[[str | None], InferredColumn],
    kind: str | None,
    requested_task: str | None,
    implied_task: ImpliedTask,
) -> InferredColumn:
    """Infer the target column. `infer_as(kind)` reads it as `kind`, or infers the type if None."""
    if requested_task == "classification":
        return infer_as("category")
    if "regression" in (requested_task, implied_task and implied_task[0]):
        return _add_seconds_note(infer_as(kind or "number"))
    inferred = infer_as(None)
    if inferred.column.kind == "category":
        return inferred
    # Labels such as "2 stars".
    has_word_unit = (
        inferred.column.unit not in SYMBOL_UNITS and profile.distinct_count <= SMALL_CARDINALITY
    )
    if (
        inferred.column.kind == "date"
        or has_word_unit
        or _has_class_labels(profile, bool(implied_task))
    ):
        return infer_as("category")
    if implied_task:
        raise DataError(
            f"{implied_task[1]} needs classes, but the target {quote_text(profile.name)} is a "
            f"continuous number. {_suggest_alternative(implied_task)}, "
            "or --task classification."
        )
    return _add_seconds_note(inferred)


def _add_seconds_note(inferred: InferredColumn) -> InferredColumn:
    if inferred.column.unit != CLOCK_UNIT:
        return inferred
    note = (
        f"The target {quote_text(inferred.column.name)} holds times, "
        "which are predicted in seconds."
    )
    return replace(inferred, note=f"{inferred.note} {note}".strip())


def _suggest_alternative(implied_task: tuple[str, str]) -> str:
    if "adaboost" in implied_task[1]:
        return "Use --algo forest"
    return f"Use fit without {implied_task[1]}" if implied_task[1].startswith("--") else "Use gini"


def _has_class_labels(profile: ColumnProfile, expects_classes: bool) -> bool:
    """Return whether a numeric target holds class labels: a few integers that repeat.

    The test is more lenient if `expects_classes`.
    """
    cell_count, distinct_count = profile.non_missing_count, profile.distinct_count
    if expects_classes and profile.is_integer:
        return distinct_count <= max(SMALL_CARDINALITY, min(LARGE_CARDINALITY - 1, cell_count / 10))
    return distinct_count <= min(SMALL_CARDINALITY, 0.75 * cell_count) and (
        profile.is_integer or expects_classes
    )
