"""Measure accuracy and model size on held-out rows of public tables.

uv run benchmarks/accuracy.py [--write] [--each] [--only NAME] [--algo ALGO]... [SECTION]...

The sections, all by default:
  small    each algorithm (or each --algo) on the small tables, by five-fold cross-validation
  rare     AUC on the tables with a rare class, by five-fold cross-validation
  large    the default tree and trees of a fixed size on the large tables, on one hold-out
  pairs    16 leaves with and without --pairs, on the small tables
  seconds  the time of the default fit on the small and the large tables

--each prints per-table results. --write updates docs/performance.md, except with --only or --algo.
The tables need three more packages: see suite_tables.py.
"""

import argparse
import statistics
import time
import warnings

import numpy as np
import pandas as pd
from reporting import print_markdown_table, update_performance_page
from runners import DATA_DIRECTORY, TREECLI_COMMAND, time_command
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from suite_tables import load_suite_tables

import treecli

FOLD_COUNT = 5
# folds=0 skips the held-out score for algorithms that do not select a size by cross-validation.
OPTIONS_BY_ALGORITHM = {
    "refined": {},
    "cart": {},
    "c45": {"folds": 0},
    "adaboost": {"folds": 0},
    "forest": {"folds": 0},
}
CLASSIFICATION_ONLY_ALGORITHMS = ("c45", "adaboost")
GREEDY_OPTIONS = {"algo": "cart", "prune": "none", "folds": 0}
RARE_MODELS = {
    "The default": {},
    "Greedy, 8 leaves of 50 rows or more": GREEDY_OPTIONS | {"max_leaves": 8, "min_leaf": 50},
    "A forest, leaves of 10 rows or more": {"algo": "forest", "folds": 0, "min_leaf": 10},
}
LARGE_MODELS = {"The default": {}} | {
    f"{label}, at most {leaf_count} leaves": options | {"max_leaves": leaf_count}
    for leaf_count in (8, 16, 32)
    for label, options in (("Greedy", GREEDY_OPTIONS), ("`refined`", {"algo": "refined"}))
}


def evaluate_table(frame, task, options, test_folds):
    """Return the pooled score, and the mean AUC and leaf count, over `test_folds`.

    The AUC is NaN unless the target has two classes.
    """
    fold_indices, targets = np.arange(len(frame)) % FOLD_COUNT, frame.iloc[:, -1]
    predictions, aucs, leaf_counts = [], [], []
    for fold in test_folds:
        model = treecli.fit(frame[fold_indices != fold], task=task, **options)
        test_frame = frame[fold_indices == fold]
        predictions.append(model.predict(test_frame))
        leaf_counts.append(model.leaves)
        if len(model.classes) == 2:
            is_positive = test_frame.iloc[:, -1] == model.classes[1]
            aucs.append(roc_auc_score(is_positive, model.predict_proba(test_frame).iloc[:, 1]))
    score_function = r2_score if task == "regression" else accuracy_score
    pooled_predictions = pd.concat(predictions)
    return {
        "score": score_function(targets.loc[pooled_predictions.index], pooled_predictions),
        "auc": statistics.mean(aucs or [np.nan]),
        "leaves": statistics.mean(leaf_counts),
    }


def evaluate_model(tables, options, is_verbose, test_folds=range(FOLD_COUNT)):
    """Return a frame with one row of results for each table whose task the algorithm supports."""
    results = pd.DataFrame(
        (
            {"name": name, "task": task} | evaluate_table(frame, task, options, test_folds)
            for name, task, frame in tables
            if task == "classification" or options.get("algo") not in CLASSIFICATION_ONLY_ALGORITHMS
        ),
        columns=["name", "task", "score", "auc", "leaves"],
    )
    if is_verbose and not results.empty:
        print(results.round(4).to_string(index=False))
    return results


def format_mean(scores, format_spec=".3f"):
    """Format the mean of the scores that are not NaN, or return "" if there are none."""
    return format(scores.mean(), format_spec) if scores.count() else ""


def format_mean_leaves(results):
    """Format the geometric mean of the leaf counts, or return "" if `results` is empty."""
    return "" if results.empty else f"{statistics.geometric_mean(results.leaves):,.0f}"


def format_score_and_leaves(results, column, format_spec=".3f"):
    """Format the mean of `column` with the leaf count in parentheses, as in "0.753 (8)"."""
    score = format_mean(results[column], format_spec)
    return score and f"{score} ({format_mean_leaves(results)})"


def split_by_task(results):
    """Return the classification results and the regression results."""
    return results[results.task == "classification"], results[results.task == "regression"]


def report_small_tables(arguments):
    tables = load_suite_tables("small", arguments.only)

    def compute_row(algo):
        options = {"algo": algo} | OPTIONS_BY_ALGORITHM[algo]
        classification, regression = split_by_task(evaluate_model(tables, options, arguments.each))
        return [
            f"`{algo}`",
            format_mean(classification.score, ".1%"),
            format_mean(classification.auc),
            format_mean_leaves(classification),
            format_mean(regression.score),
            format_mean_leaves(regression),
        ]

    headers = ["Algorithm", "Accuracy", "AUC", "Leaves", "R²", "Leaves"]
    return print_markdown_table(headers, map(compute_row, arguments.algo or OPTIONS_BY_ALGORITHM))


def report_rare_tables(arguments):
    tables = load_suite_tables("rare", arguments.only)
    names = [name for name, _, _ in tables]

    def compute_row(label):
        results = evaluate_model(tables, RARE_MODELS[label], arguments.each)
        groups = [*(results[results.name == name] for name in names), results]
        return [label, *(format_score_and_leaves(group, "auc") for group in groups)]

    return print_markdown_table(["Algorithm", *names, "Mean"], map(compute_row, RARE_MODELS))


def report_large_tables(arguments):
    tables = load_suite_tables("large", arguments.only)

    def compute_row(label):
        results = evaluate_model(tables, LARGE_MODELS[label], arguments.each, test_folds=[0])
        classification, regression = split_by_task(results)
        is_binary = classification.auc.notna()
        return [
            label,
            format_score_and_leaves(classification[~is_binary], "score", ".1%"),
            format_score_and_leaves(classification[is_binary], "auc"),
            format_score_and_leaves(regression, "score"),
        ]

    headers = ["Algorithm", "Accuracy, many classes", "AUC, two classes", "R²"]
    return print_markdown_table(headers, map(compute_row, LARGE_MODELS))


def report_pairs(arguments):
    tables = load_suite_tables("small", arguments.only)

    def compute_row(uses_pairs):
        options, start = {"max_leaves": 16, "folds": 0, "pairs": uses_pairs}, time.perf_counter()
        classification, regression = split_by_task(evaluate_model(tables, options, arguments.each))
        return [
            "`--pairs`" if uses_pairs else "Single columns",
            format_mean(classification.score, ".1%"),
            format_mean(classification.auc),
            format_mean(regression.score),
            f"{time.perf_counter() - start:.0f}",
        ]

    headers = ["Algorithm", "Accuracy", "AUC", "R²", "Seconds"]
    return print_markdown_table(headers, map(compute_row, (False, True)))


def report_fit_times(arguments):
    """Time a default `treecli fit` process on each full table, and return a sentence per suite."""
    DATA_DIRECTORY.mkdir(exist_ok=True)
    path, sentences = DATA_DIRECTORY / "suite.csv", []
    for suite, subject in (("small", "The default `fit`"), ("large", "It")):
        seconds = pd.Series(dtype=float)
        for name, task, frame in load_suite_tables(suite, arguments.only):
            frame.to_csv(path, index=False)
            seconds[name] = time_command([*TREECLI_COMMAND, "fit", path, "--task", task]).seconds
        if seconds.empty:
            continue
        if arguments.each:
            print(seconds.round(2).to_string())
        sentences.append(
            f"{subject} takes a median of {seconds.median():.1f} s on the {suite} tables, "
            f"and at most {seconds.max():.1f} s ({seconds.idxmax()})."
        )
        print(sentences[-1])
    return "\n".join(sentences)


# Section -> (marker in docs/performance.md, function that prints and returns its text).
SECTIONS = {
    "small": ("accuracy", report_small_tables),
    "rare": ("rare", report_rare_tables),
    "large": ("large", report_large_tables),
    "pairs": ("pairs", report_pairs),
    "seconds": ("seconds", report_fit_times),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sections", nargs="*", choices=SECTIONS)
    parser.add_argument("--algo", action="append", choices=OPTIONS_BY_ALGORITHM)
    parser.add_argument("--only", default="")
    parser.add_argument("--each", action="store_true")
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for section in arguments.sections or SECTIONS:
        marker, report_section = SECTIONS[section]
        text = report_section(arguments)
        if arguments.write and not (arguments.only or arguments.algo):
            update_performance_page(marker, text)
