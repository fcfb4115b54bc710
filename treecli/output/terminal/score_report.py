"""Print a model's scores next to the baseline's."""

import numpy as np

from treecli.core.arrays import FloatArray
from treecli.core.evaluate.metrics import Evaluation
from treecli.core.model.model import Model
from treecli.core.model.scores import SCORE_TIE_TOLERANCE, Score
from treecli.core.schema import Schema
from treecli.messages import format_weight, pluralize, quote_text
from treecli.output.terminal.console import Terminal
from treecli.output.text.formatting import format_quantity

_MAX_CONFUSION_MATRIX_CLASSES = 30


def _format_quantity(value: float) -> str:
    return format_quantity(value, 4, keeps_zeros=True)


def format_score(score: float, is_regression: bool) -> str:
    return f"{score:.3f}" if is_regression else f"{score:.1%}"


def get_score_name(schema: Schema, is_capitalized: bool = False) -> str:
    name = "accuracy" if schema.target.categories else "R²"
    name = "deviance explained" if schema.is_poisson else name
    return name.capitalize() if is_capitalized else name


def format_score_with_error(score: Score, is_regression: bool) -> str:
    return (
        f"{format_score(score.score, is_regression)} ± {format_score(score.error, is_regression)}"
    )


def get_model_noun(model: Model) -> str:
    return "model" if model.is_ensemble else "tree"


def print_score(
    terminal: Terminal,
    model: Model,
    score: Score,
    title: str,
    method: str,
    positive_label: str | None,
) -> None:
    """Print `score`, the baseline, and a warning unless the model significantly beats it."""
    terminal.print_text(
        f"{title}: {format_score_with_error(score, model.is_regression)} ({method})", "bold"
    )
    if model.is_regression:
        noun = "overall rate" if model.schema.exposure else "mean"
        terminal.print_text(f"Always guessing the {noun} scores {score.baseline:g}.")
    else:
        terminal.print_text(f"Always guessing the commonest class scores {score.baseline:.1%}.")
    if score.deviance is not None and score.events is not None and score.expected is not None:
        terminal.print_text(
            f"Mean deviance: {_format_quantity(score.deviance)}. Observed total: "
            f"{_format_quantity(score.events)}; expected: {_format_quantity(score.expected)}."
        )
    if score.rmse is not None and score.mae is not None:
        terminal.print_text(
            f"RMSE: {_format_quantity(score.rmse)}. MAE: {_format_quantity(score.mae)}."
        )
    if score.auc is not None and positive_label is not None:
        terminal.print_text(
            f"AUC for {quote_text(positive_label)}: {score.auc:.3f} ± {score.auc_error:.3f} "
            "(guessing: 0.5)"
        )
    if score.cost is not None and score.baseline_cost is not None:
        terminal.print_text(
            f"With the class weights, its errors cost {format_cost(score.cost)}; "
            f"the cheapest guess costs {format_cost(score.baseline_cost)}."
        )
    if warning := _format_baseline_warning(model, score, positive_label):
        terminal.print_text(warning, "yellow")


def format_cost(cost: float) -> str:
    return f"{cost:,.0f}" if cost % 1 == 0 else _format_quantity(cost)


def _format_baseline_warning(model: Model, score: Score, positive_label: str | None) -> str:
    if score.beats_baseline:
        return ""
    if positive_label is not None and score.ranks_above_chance:
        comparative = "more accurate" if score.cost is None else "cheaper"
        qualifier = "not clearly" if score.baseline_margin[0] > SCORE_TIE_TOLERANCE else "no"
        return (
            f"Its answers are {qualifier} {comparative} than a guess, but it ranks rows by their "
            f"chance of {quote_text(positive_label)} better than one. "
            "Use predict --proba with a cut-off."
        )
    cost_suffix = "" if score.cost is None else " on cost"
    margin_suffix = (
        " by a clear margin (two standard errors)"
        if score.baseline_margin[0] > SCORE_TIE_TOLERANCE
        else ""
    )
    return f"The {get_model_noun(model)} does not beat guessing{cost_suffix}{margin_suffix}."


def print_evaluation(terminal: Terminal, model: Model, evaluation: Evaluation) -> None:
    score = evaluation.score
    if evaluation.confusion is not None:
        _print_confusion_matrix(terminal, evaluation.classes, evaluation.confusion)
        terminal.print_text()
        size_header = "Weight" if model.schema.is_weighted else "Rows"
        _print_class_metrics(terminal, evaluation, evaluation.confusion.sum(axis=1), size_header)
        terminal.print_text()
    if evaluation.cutoffs:
        _print_cutoffs(terminal, evaluation)
        terminal.print_text()
    title = get_score_name(model.schema, is_capitalized=True)
    print_score(terminal, model, score, title, pluralize(score.rows, "row"), evaluation.positive)
    if score.brier is not None:
        terminal.print_text(f"Brier score: {score.brier:.4f} (0 is perfect)")


def _print_confusion_matrix(
    terminal: Terminal, classes: tuple[str, ...], confusion: FloatArray
) -> None:
    if len(classes) > _MAX_CONFUSION_MATRIX_CLASSES:
        terminal.print_text(
            f"The confusion matrix of {len(classes):,} classes is in --json.", "dim"
        )
        return
    terminal.print_text(
        "Confusion matrix: a row for each actual class, a column for each predicted one."
    )
    rows = [
        [label, *map(format_weight, row)] for label, row in zip(classes, confusion, strict=True)
    ]
    headers = list(classes)
    if sum(len(label) + 2 for label in classes) + max(map(len, classes)) > terminal.width:
        headers = [f"({class_number})" for class_number in range(1, len(classes) + 1)]
        rows = [[f"{header} {row[0]}", *row[1:]] for header, row in zip(headers, rows, strict=True)]
    terminal.print_table(["Actual", *headers], rows)


def _print_class_metrics(
    terminal: Terminal, evaluation: Evaluation, counts: FloatArray, size_header: str
) -> None:
    columns = zip(evaluation.classes, counts, evaluation.precision, evaluation.recall, strict=True)
    rows = [
        [label, format_weight(count), *("-" if np.isnan(rate) else f"{rate:.1%}" for rate in rates)]
        for label, count, *rates in columns
    ]
    terminal.print_table(["Class", size_header, "Precision", "Recall"], rows)


def _print_cutoffs(terminal: Terminal, evaluation: Evaluation) -> None:
    terminal.print_text(
        f"Flagging the rows whose probability of {quote_text(evaluation.positive or '')} "
        "is at least:"
    )
    rows = [
        [
            np.format_float_positional(row.cutoff, min_digits=2),
            *(f"{fraction:.1%}" for fraction in (row.flagged, row.precision, row.recall)),
            f"{row.lift:.2f}",
        ]
        for row in evaluation.cutoffs
    ]
    terminal.print_table(["Cut-off", "Flagged", "Precision", "Recall", "Lift"], rows)
