"""`fit` and `compare`: read a table and fit models on it."""

from collections.abc import Sequence
from typing import Any

from treecli.api.model import DataSource, Model
from treecli.core.workers import WorkerPool
from treecli.data.options import ColumnOptions, ReadOptions
from treecli.errors import OptionError
from treecli.messages import format_excluded_columns
from treecli.observer import Observer
lazy from treecli.cluster import commands
lazy from treecli.core.learn import comparison, fitting
lazy from treecli.core.learn.comparison import Comparison
lazy from treecli.core.learn.options import OPTION_NAMES, FitRequest
lazy from treecli.core.learn.registry import ALGORITHMS
lazy from treecli.data.constraints import apply_constraints
lazy from treecli.data.loading import read_labeled_data, read_training_data

_COMPARE_OPTION_NAMES = {"class_weight", "criterion", "positive", "folds", "seed"}
_DEFAULT_TIME_LIMIT_SECONDS = 20.0
# Exclusion reasons that need no note, or that are reported in a separate note.
_UNREPORTED_REASONS = ("ignored", "exposure", "group", "time")


def fit(
    data: DataSource,
    target: str | None = None,
    *,
    validation: DataSource | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    steps: bool = False,
    count_errors: bool = False,
    observer: Observer | None = None,
    **options: Any,
) -> Model:
    """Fit and score a model. The options are those of `treecli fit`, with underscores.

    `count_errors` also computes `report.train_errors` for an ensemble, as `--json` does.
    """
    options["target"] = target
    read_options, column_options = ReadOptions.pop_from(options), ColumnOptions.pop_from(options)
    if unknown_names := sorted(options.keys() - OPTION_NAMES):
        raise TypeError(f"fit() has no option {unknown_names[0]!r}")
    observer = observer or Observer()
    if cluster is not None:
        options |= {"validation": validation, "jobs": jobs, "steps": steps or None}
        model = commands.fit_on_cluster(
            cluster, data, read_options, column_options, options, observer
        )
        _report_excluded_columns(dict(model.report.left_out), observer)
        for note in model.report.notes:
            observer.note(note)
        return Model.from_core_model(model)
    has_exposure = column_options.exposure is not None
    request = FitRequest.from_options(options, validation is not None, steps, has_exposure)
    with WorkerPool(jobs, observer.progress) as workers:
        training = read_training_data(
            data, read_options, column_options, request.implied_task, workers, observer
        )
        _report_excluded_columns(training.left_out, observer)
        validation_dataset = None
        if validation is not None:
            validation_observer = Observer(lambda note: observer.note(f"Validation: {note}"))
            schema, group_name = training.dataset.schema, training.dataset.group_name
            validation_dataset = read_labeled_data(
                schema, validation, read_options, validation_observer, group_name
            )
        dataset = apply_constraints(training.dataset, request.options)
        model = fitting.fit_and_score(dataset, request, workers, validation_dataset, count_errors)
    for note in model.report.notes:
        observer.note(note)
    return Model.from_core_model(model.update_report(left_out=training.left_out))


def compare(
    data: DataSource,
    target: str | None = None,
    *,
    algo: str | Sequence[str] = (),
    time_limit: float | None = None,
    jobs: int | None = None,
    observer: Observer | None = None,
    **options: Any,
) -> Comparison:
    """Score the algorithms in `algo` (default: all that support the task) on the same folds."""
    options["target"], observer = target, observer or Observer()
    read_options, column_options = ReadOptions.pop_from(options), ColumnOptions.pop_from(options)
    if unknown_names := sorted(options.keys() - _COMPARE_OPTION_NAMES):
        raise TypeError(f"compare() has no option {unknown_names[0]!r}")
    if options.get("folds") in (0, 1):
        raise OptionError("compare needs --folds of 2 or more.")
    requested_algorithms, requests = [algo] if isinstance(algo, str) else algo, {}
    time_limit_option = {
        "time_limit": _DEFAULT_TIME_LIMIT_SECONDS if time_limit is None else time_limit
    }
    if options.get("criterion") not in (None, "poisson"):
        raise OptionError("compare takes no --criterion but poisson: each algorithm has its own.")
    has_exposure = column_options.exposure is not None
    default_algorithms = [
        name
        for name, algorithm in ALGORITHMS.items()
        if not (algorithm.is_classification_only and (has_exposure or options.get("criterion")))
    ]
    for name in requested_algorithms or default_algorithms:
        algorithm_options = time_limit_option if name.lower() == "optimal" else {}
        request = FitRequest.from_options(
            options | algorithm_options | {"algo": name}, has_exposure=has_exposure
        )
        requests[str(request.algo)] = request
    if time_limit is not None and "optimal" not in requests:
        raise OptionError("--time-limit applies only to --algo optimal.")
    # Only an explicitly requested algorithm may determine the task.
    task_requests = requests.values() if requested_algorithms else [requests["cart"]]
    implied_task = next(filter(None, (request.implied_task for request in task_requests)), None)
    with WorkerPool(jobs, observer.progress) as workers:
        training = read_training_data(
            data, read_options, column_options, implied_task, workers, observer
        )
        _report_excluded_columns(training.left_out, observer)
        applicable_requests = [
            request
            for name, request in requests.items()
            if not (training.dataset.is_regression and ALGORITHMS[name].is_classification_only)
        ]
        result = comparison.compare_algorithms(training.dataset, applicable_requests, workers)
    for name, reason in result.error_messages.items():
        observer.note(f"{name} is left out. {reason}")
    return result


def _report_excluded_columns(left_out: dict[str, str], observer: Observer) -> None:
    reasons_to_report = {
        name: reason for name, reason in left_out.items() if reason not in _UNREPORTED_REASONS
    }
    if not reasons_to_report:
        return
    note = f"Left out {format_excluded_columns(reasons_to_report)}."
    if "identifier" in reasons_to_report.values():
        note += " To keep one, use --numeric or --categorical."
    observer.note(note)
