"""The tables of `gini` and `gain`."""

from treecli.core.model.conditions import decode_category_bits
from treecli.core.schema import Column, Schema
from treecli.messages import format_count, format_excluded_columns, pluralize
from treecli.output.terminal.console import Terminal
from treecli.output.text import formatting
from treecli.output.text.formatting import format_loss
from treecli.steps.ranking import FeatureRanking, FeatureScore, SplitConditions

_MAX_LISTED_CATEGORIES = 6
_MAX_LISTED_TIES = 8
CRITERION_NAMES = {
    "gini": "Gini",
    "entropy": "Entropy",
    "squared-error": "Squared error",
    "poisson": "Deviance",
}


def format_impurity(value: float, criterion: str = "") -> str:
    """Format `value` to four decimals.

    Squared error and deviance have the scale of the target, so they get six significant digits.
    """
    if criterion in ("squared-error", "poisson"):
        return format_loss(value)
    # The epsilon makes exact halves round up, as in a manual calculation.
    return f"{value + 1e-13:.4f}"


def format_cut(column: Column, threshold: float) -> str:
    """Format `threshold`. For an ordinal `column`, return the highest level on the left side."""
    if column.ordered:
        return column.categories[int(threshold)]
    return formatting.format_threshold(column, threshold)


def format_split(
    column: Column, conditions: SplitConditions | None, max_categories: int | None = None
) -> str | None:
    if conditions is None:
        return None
    if not column.is_nominal:
        return f"≤ {format_cut(column, conditions[0].high)}"
    left_codes, right_codes = (
        decode_category_bits(condition.category_bits) for condition in conditions
    )
    left_text = (
        column.categories[left_codes[0]]
        if len(left_codes) == 1
        else formatting.format_category_set(column, conditions[0].category_bits, max_categories)
    )
    return f"{left_text} / {column.categories[right_codes[0]] if len(right_codes) == 1 else 'rest'}"


def print_heading(
    terminal: Terminal,
    ranking: FeatureRanking,
    row_count: float,
    where: tuple[str, ...],
    left_out: dict[str, str],
) -> None:
    calculator, target = ranking.calculator, ranking.calculator.dataset.target
    size_text = pluralize(row_count, "row")
    schema = calculator.dataset.schema
    if schema.exposure:
        exposure, rate, _ = ranking.statistics
        size_text += f", {formatting.format_events(rate * exposure, exposure)}"
    elif schema.is_weighted:
        total_weight = (
            ranking.statistics[0] if calculator.dataset.is_regression else ranking.statistics.sum()
        )
        size_text += f", {format_count(total_weight, is_weighted=True)}"
    if calculator.dataset.is_regression:
        mean = format_mean(ranking.statistics.tolist(), schema)
        target_summary = f"regression), {size_text}, {formatting.get_mean_noun(schema)} {mean}"
    else:
        counts_text = formatting.format_class_counts(
            target.categories, ranking.statistics.tolist(), 6
        )
        target_summary = f"classification), {size_text}: {counts_text}"
    terminal.print_text(f"Target: {target.name} ({target_summary}", "bold")
    if where:
        terminal.print_text(f"Where: {' and '.join(where)}")
    if left_out:
        terminal.print_text(f"Left out: {format_excluded_columns(left_out)}")


def format_mean(statistics: list[float], schema: Schema) -> str:
    """Format the mean of regression `statistics`: (weight, mean, variance)."""
    _, mean, variance = statistics
    return formatting.format_rounded(mean, mean if schema.is_poisson else variance**0.5 / 10)


def find_best_binary_split(ranking: FeatureRanking) -> FeatureScore | None:
    """Return the score whose binary split has the highest gain. Ties go to the earliest feature."""
    gains = {
        score: (score.non_missing_impurity - score.split_impurity) * score.non_missing_fraction
        for score in ranking.scores
        if score.split and ranking.impurity > 0
    }
    max_gain = max(gains.values(), default=0)
    tied_scores = [score for score, gain in gains.items() if ranking.is_tied(gain, max_gain)]
    return min(tied_scores, key=lambda score: score.feature, default=None)


def print_ranking(terminal: Terminal, ranking: FeatureRanking) -> None:
    scores, is_entropy = ranking.scores, ranking.calculator.objective.name == "entropy"
    features = [ranking.calculator.dataset.features[score.feature] for score in scores]
    columns = {"Feature": [feature.name for feature in features]}
    columns |= (
        _build_gain_columns(ranking, features)
        if is_entropy
        else _build_gini_columns(ranking, features)
    )
    has_missing = any(score.non_missing_fraction < 1 for score in scores)
    if has_missing:
        columns["Known"] = [
            formatting.format_percent(score.non_missing_fraction) for score in scores
        ]
    text_columns = [
        index
        for index, name in enumerate(columns)
        if name in ("Feature", "Split", "Best binary split")
    ]
    has_best_split = scores[0].split is not None and ranking.impurity > 0
    rows = list(zip(*columns.values(), strict=True))
    if not is_entropy and (best_binary_score := find_best_binary_split(ranking)):
        feature = ranking.calculator.dataset.features[best_binary_score.feature]
        # By default CART also tries missing values on each side, which may change its choice.
        choice_label = "CART's choice with --missing surrogate" if has_missing else "CART's choice"
        name = f"{feature.name}," if feature.is_nominal else feature.name
        terminal.print_text(
            f"Best binary split ({choice_label}): "
            f"{name} {_format_short_split(feature, best_binary_score)}"
        )
        terminal.print_text()
    terminal.print_table(list(columns), rows, text_columns, 0 if has_best_split else None, "best")
    if has_missing:
        terminal.print_text(
            "A feature is scored on its known values, and ranked by gain × their share.", "dim"
        )
    tied_names = [
        feature.name
        for feature, score in zip(features, scores, strict=True)
        if score.split and ranking.is_tied(score.gain, scores[0].gain)
    ]
    if not has_best_split:
        terminal.print_text(
            "These rows are pure, or no feature tells them apart: this node is a leaf."
        )
    elif len(tied_names) > 1:
        names = ", ".join(
            tied_names
            if len(tied_names) <= _MAX_LISTED_TIES
            else [*tied_names[:_MAX_LISTED_TIES], "…"]
        )
        terminal.print_text(f"Tie: {names} score the same. The earliest column wins.")


def _format_short_split(feature: Column, score: FeatureScore) -> str:
    return format_split(feature, score.split, _MAX_LISTED_CATEGORIES) or "none"


def _build_gini_columns(ranking: FeatureRanking, features: list[Column]) -> dict[str, list[str]]:
    criterion, scores = ranking.calculator.objective.name, ranking.scores
    gain_header, split_impurity_header = (
        ("Gini gain", "Its Gini")
        if criterion == "gini"
        else ("Gain", "Its deviance" if criterion == "poisson" else "Its error")
    )
    return {
        CRITERION_NAMES[criterion]: [
            format_impurity(score.impurity, criterion) for score in scores
        ],
        gain_header: [format_impurity(score.gain, criterion) for score in scores],
        "Best binary split": list(map(_format_short_split, features, scores, strict=False)),
        split_impurity_header: [
            format_impurity(score.split_impurity, criterion) for score in scores
        ],
    }


def _build_gain_columns(ranking: FeatureRanking, features: list[Column]) -> dict[str, list[str]]:
    scores = ranking.scores
    columns = {
        "Gain": [format_impurity(score.gain) for score in scores],
        "Split info": [format_impurity(score.split_info) for score in scores],
        "Gain ratio": [format_impurity(score.gain_ratio) for score in scores],
    }
    if not all(feature.is_nominal for feature in features):
        columns["Split"] = [
            "each value"
            if feature.is_nominal and score.split
            else _format_short_split(feature, score)
            for feature, score in zip(features, scores, strict=True)
        ]
    return columns
