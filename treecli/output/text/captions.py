"""Titles and score summaries for plots and HTML pages."""

from treecli.core.learn.registry import get_algorithm_title
from treecli.core.model.model import Model
from treecli.core.model.scores import Score
from treecli.messages import escape_control_characters, format_list, pluralize, quote_text
from treecli.output.text import formatting

_MAX_LISTED_CLASS_WEIGHTS = 6


def format_title(model: Model) -> str:
    algorithm_title = get_algorithm_title(model.report.algo)
    target = escape_control_characters(model.target.name)
    if exposure := model.schema.exposure:
        target += f" / {escape_control_characters(exposure.name)}"
    leaves_text, rows_text = pluralize(model.leaves, "leaf", "leaves"), pluralize(model.rows, "row")
    if model.is_ensemble:
        return (
            f"{algorithm_title} for {target}: {pluralize(len(model.trees), 'tree')}, "
            f"{leaves_text}, {rows_text}"
        )
    if describe_member_counts(model):
        return f"{algorithm_title} for {target}, one tree: {leaves_text}, depth {model.depth}"
    kind = "Poisson" if model.schema.is_poisson else model.task
    return (
        f"{algorithm_title} {kind} tree for {target}: "
        f"{leaves_text}, depth {model.depth}, {rows_text}"
    )


def format_default_heading(model: Model) -> str:
    """Return the heading of a plot or page that has no --title."""
    return f"What predicts {escape_control_characters(model.target.name)}?"


def describe_member_counts(model: Model) -> str:
    """Explain the row counts of a tree taken from an ensemble. Return "" for any other tree."""
    return {
        "forest": "Counts are the rows drawn for this tree, some of them more than once.",
        "adaboost": "Counts are the rows' weights in this round of boosting.",
    }.get(model.report.algo, "")


def describe_class_weights(model: Model) -> str:
    """List the class weights in descending order, or return "" if the model has none."""
    if model.class_weights is None:
        return ""
    weights = model.class_weights.tolist()
    codes = sorted(model.target.sorted_codes, key=lambda code: -weights[code])
    entries = [
        f"{formatting.format_quantity(weights[code], 3)} for "
        f"{escape_control_characters(model.class_names[code])}"
        for code in codes[:_MAX_LISTED_CLASS_WEIGHTS]
    ]
    if len(entries) < len(codes):
        entries.append(f"… {len(codes) - len(entries):,} more")
    return f"Class weights: a misclassified row costs {', '.join(entries)}"


def describe_monotone_features(model: Model) -> list[str]:
    """Return a sentence for each direction of the monotone features that the model uses."""
    subject, positive = "The prediction", model.schema.positive
    if positive is not None:
        subject = f"The chance of {quote_text(model.class_names[positive])}"
    sentences = [
        f"{subject} never {verb} with {format_list(names)}."
        for sign, verb in ((1, "falls"), (-1, "rises"))
        if (names := [column.name for column in model.features if column.monotone == sign])
    ]
    return sentences and [
        *sentences,
        "To ensure that, an estimate may be clipped, and differ from its rows.",
    ]


def _format_costs(score: Score) -> tuple[str, str] | None:
    """Return the model's cost and the cheapest guess's, or None if `score` has no costs."""
    if score.cost is None or score.baseline_cost is None:
        return None
    return (
        formatting.format_quantity(score.cost, 4),
        formatting.format_quantity(score.baseline_cost, 4),
    )


def format_brief_score(model: Model) -> str:
    """Return a one-line summary of the held-out score, or "" if the model has none."""
    score = model.held_out
    if score is None:
        return ""
    if model.schema.is_poisson:
        return f"On held-out rows: {score.score:.1%} of the deviance explained"
    if model.is_regression:
        mae_text = (
            ""
            if score.mae is None
            else f", mean absolute error {formatting.format_quantity(score.mae, 3)}"
        )
        return f"On held-out rows: R² {score.score:.2f}{mae_text}"
    auc_text = "" if score.auc is None else f", AUC {score.auc:.2f}"
    if costs := _format_costs(score):
        return f"On held-out rows: cost {costs[0]} (cheapest guess {costs[1]}){auc_text}"
    return f"On held-out rows: accuracy {score.score:.1%} (guessing {score.baseline:.1%}){auc_text}"


def explain_score(model: Model) -> str:
    """Describe the class weights and held-out score for a reader who does not know the metrics."""
    weights_text, score_text = describe_class_weights(model), _explain_held_out_score(model)
    return f"{weights_text}. {score_text}" if weights_text else score_text


def _explain_held_out_score(model: Model) -> str:
    score = model.held_out
    if score is None:
        return (
            describe_member_counts(model)
            or "This tree has no held-out score, so how well it does on new rows is not known."
        )
    if model.schema.is_poisson:
        sentences = [
            f"On held-out rows, which it did not learn from, it explains {score.score:.1%} of the "
            "Poisson deviance. Always guessing the overall "
            f"{formatting.get_mean_noun(model.schema)} explains none."
        ]
    elif model.is_regression:
        sentences = [
            f"On held-out rows, which it did not learn from, its R² is {score.score:.3f}: "
            f"1 is perfect, and always guessing the mean scores {score.baseline:g}."
        ]
        if score.mae is not None:
            sentences.append(f"It is off by {formatting.format_quantity(score.mae, 3)} on average.")
    else:
        if costs := _format_costs(score):
            comparison = (
                f"errors cost {costs[0]}. Always guessing the cheapest class costs {costs[1]}"
            )
        else:
            comparison = (
                f"accuracy is {score.score:.1%}. "
                f"Always guessing the commonest class scores {score.baseline:.1%}"
            )
        sentences = [f"On held-out rows, which it did not learn from, its {comparison}."]
        if score.auc is not None:
            sentences.append(
                f"Its AUC, which says how well it ranks rows, is {score.auc:.2f}: "
                "0.5 is chance and 1 is perfect."
            )
    if not score.beats_baseline and not score.ranks_above_chance:
        sentences.append("It does not clearly beat guessing.")
    return " ".join(sentences)
