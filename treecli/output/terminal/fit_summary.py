"""The summary printed below a fitted model: how its size was chosen, and its held-out score."""

import shlex

from treecli.core.learn.greedy import MIN_ROWS_TO_PRUNE
from treecli.core.model.model import Model
from treecli.core.model.scores import HeldOutScore
from treecli.messages import format_count, format_list, format_weight, pluralize, quote_text
from treecli.output.terminal.console import Terminal
from treecli.output.terminal.score_report import (
    format_cost,
    format_score,
    format_score_with_error,
    get_model_noun,
    get_score_name,
    print_score,
)
from treecli.output.text.captions import describe_class_weights, describe_monotone_features

# With fewer groups than this, the standard error estimate is unreliable.
_MIN_RELIABLE_GROUP_COUNT = 20


def print_fit_summary(terminal: Terminal, model: Model) -> None:
    report, held_out, score_name = model.report, model.held_out, get_score_name(model.schema)
    lines = _describe_search(model), _describe_size_selection(model)
    for line in filter(None, (*describe_monotone_features(model), *lines)):
        terminal.print_text(line)
    if report.validation:
        terminal.print_text(
            f"Validation {score_name}: "
            f"{format_score_with_error(report.validation, model.is_regression)} "
            f"({pluralize(report.validation.rows, 'row')}; they chose the size, "
            "so this is optimistic)"
        )
    if held_out:
        positive_code = model.schema.positive
        positive_label = None if positive_code is None else model.class_names[positive_code]
        method = describe_validation_method(held_out, max(model.rows, held_out.rows))
        if report.weights_are_counts and held_out.folds == 1:
            method = "a fifth of the cases held out"
        if weights_text := describe_class_weights(model):
            terminal.print_text(f"{weights_text}.")
        print_score(terminal, model, held_out, f"Held-out {score_name}", method, positive_label)
        for line in _format_score_notes(held_out, model):
            terminal.print_text(line)
    elif report.folds:
        terminal.print_text("There are too few rows to hold any out, so there is no score.")
    if unpredicted_classes := model.find_unpredicted_classes():
        hint = ""
        if len(model.class_names) > 3 and all(map(str.isdecimal, model.class_names)):
            hint = " If it is a count, try --criterion poisson."
        elif model.class_weights is None and _has_minority_class(model, unpredicted_classes):
            hint = " If that matters, try --class-weight balanced."
        terminal.print_text(
            f"The {get_model_noun(model)} never predicts {format_list(unpredicted_classes)}.{hint}",
            "yellow",
        )
    if report.sizes:
        terminal.print_text()
        _print_size_scores(terminal, model)


def _print_size_scores(terminal: Terminal, model: Model) -> None:
    report, sizes = model.report, model.report.sizes
    scores = [*(size.score for size in sizes), report.forest_score]
    columns = {
        "Leaves": [*(f"{size.leaves:,}" for size in sizes), "Forest"],
        get_score_name(model.schema, is_capitalized=True): [
            "" if score is None else format_score(score, model.is_regression) for score in scores
        ],
    }
    if report.forest_auc is not None:
        aucs = [*(size.auc for size in sizes), report.forest_auc]
        columns["AUC"] = [f"{auc:.3f}" for auc in aucs]
    if costs := [format_cost(size.cost) for size in sizes if size.cost is not None]:
        columns["Cost"] = [*costs, ""]
    terminal.print_text("Held-out scores by size, and of a random forest, which cannot be read:")
    marked_row = next((i for i, size in enumerate(sizes) if size.leaves == model.leaves), None)
    rows = list(zip(*columns.values(), strict=True))
    terminal.print_table(list(columns), rows, (), marked_row, "this tree", 2)
    terminal.print_text("--max-leaves N fits the best tree of at most N leaves.", "dim")


def _has_minority_class(model: Model, labels: list[str]) -> bool:
    """Return whether any of `labels` is rarer than the majority class, so balancing can help."""
    counts: list[float] = model.node_class_counts[0].tolist()
    count_by_class = dict(zip(model.class_names, counts, strict=True))
    return min(count_by_class[label] for label in labels) < max(count_by_class.values())


def _describe_search(model: Model) -> str:
    """Describe why boosting stopped or whether optimality was proven; "" if neither applies."""
    report = model.report
    if report.stopped:
        reason = report.stopped.rstrip(".")
        return f"Boosting stopped after {pluralize(len(model.trees), 'round')}: {reason}."
    if report.proven is None or report.train_errors is None:
        return ""
    errors_text = format_count(report.train_errors, model.schema.is_weighted, "training error")
    if report.greedy_errors is not None:
        depth = report.options.get("max_depth")
        errors_text += (
            f", where the greedy tree of depth {depth} makes {format_weight(report.greedy_errors)}"
        )
    optimality = "optimal" if model.class_weights is None else "optimal in cost"
    search_space = "numeric cuts and tests of one category against the rest"
    if report.proven:
        return f"Proven {optimality} among {search_space}: {errors_text}."
    return f"Not proven {optimality}: {errors_text}. Raise --time-limit to search longer."


def _describe_size_selection(model: Model) -> str:
    report, held_out = model.report, model.held_out
    if report.too_small_to_prune:
        return f"Not pruned: under {MIN_ROWS_TO_PRUNE} rows are too few to choose a size by."
    cv_method = "by cross-validation"
    if held_out and held_out.by_time:
        cv_method = "on later rows"
    elif held_out and held_out.folds == 1:
        cv_method = "on held-out rows"
    methods = {
        "cv": cv_method,
        "error-based": "by estimated errors",
        "validation": "on the validation rows",
    }
    size_text = f"The size, {pluralize(model.leaves, 'leaf', 'leaves')},"
    if report.reached_leaf_limit:
        if max_leaves := report.options.get("max_leaves"):
            return f"{size_text} was decided by the limit, --max-leaves {max_leaves}."
        return f"{size_text} was decided by the default limit. --max-leaves raises it."
    if report.prune not in methods:
        return ""
    method = methods[report.prune]
    if model.depth == report.options.get("max_depth"):
        method += f", within the limit of --max-depth {model.depth}"
    if report.algo == "refined":
        return f"{size_text} was chosen {method}."
    if report.grown_leaves > model.leaves:
        return f"Pruned from {report.grown_leaves:,} leaves to {model.leaves:,} {method}."
    limit_names = [
        name for name in ("max_depth", "min_leaf", "min_split") if report.options.get(name)
    ]
    if not limit_names:
        return "Pruning removed nothing."
    flags = " and ".join(f"--{name.replace('_', '-')}" for name in limit_names)
    return f"Pruning removed nothing from what {flags} allowed."


def describe_validation_method(held_out: HeldOutScore, row_count: int) -> str:
    if held_out.by_time:
        method = f"the latest {pluralize(held_out.rows, 'row')}, predicted from earlier ones"
    elif held_out.folds == 0:
        method = "out of bag"
    elif held_out.folds == 1:
        method = f"{pluralize(held_out.rows, 'row')} held out"
    else:
        method = f"{held_out.folds}-fold cross-validation"
    if row_count < MIN_ROWS_TO_PRUNE:
        return f"{method}; rough: few rows"
    if held_out.groups is not None and held_out.groups < _MIN_RELIABLE_GROUP_COUNT:
        return f"{method}; rough: few groups"
    return method


def _describe_ambiguous_column(held_out: HeldOutScore, model: Model) -> list[str]:
    name = held_out.ambiguous_column
    known_value_score = held_out.score_on_known_values
    new_value_score = held_out.score_on_new_values
    if name is None or known_value_score is None or new_value_score is None:
        return []
    shell_argument = shlex.quote(name)
    return [
        f"{quote_text(name)} nearly decides the target, so there are two scores:",
        f"  {format_score(known_value_score, model.is_regression)} on known values, "
        f"with --categorical {shell_argument}",
        f"  {format_score(new_value_score, model.is_regression)} on new values, "
        f"with --group {shell_argument}",
    ]


def _format_score_notes(held_out: HeldOutScore, model: Model) -> list[str]:
    lines = []
    if model.report.weights_are_counts:
        lines.append("The weights are counts, so each row's cases are held out one by one.")
    if held_out.groups is not None:
        lines.append(f"Each of the {held_out.groups:,} groups is held out whole.")
    lines += _describe_ambiguous_column(held_out, model)
    if held_out.repeats:
        lines.append(f"Copies of a row ({held_out.repeats:,} here) are held out together with it.")
    if held_out.score_if_copies is not None:
        lines.append(
            "Some rows are equal, and it cannot be told whether by chance. The score takes them "
            f"as separate cases. If they are copies, expect "
            f"{format_score(held_out.score_if_copies, model.is_regression)}, and remove them."
        )
    return lines
