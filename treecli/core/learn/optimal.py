"""The tree with the fewest training errors for a maximum depth. See docs/optimal.md."""

from dataclasses import asdict, dataclass, replace
from time import monotonic

import numpy as np

from treecli.core.arrays import BoolArray
from treecli.core.dataset import Dataset
from treecli.core.evaluate.cross_validation import compute_held_out_score
from treecli.core.evaluate.folds import make_folds
from treecli.core.grow.optimal import nested_tree
from treecli.core.grow.optimal.axes import SearchAxes
from treecli.core.grow.optimal.solver import OptimalTreeSolver
from treecli.core.learn import greedy
from treecli.core.learn.job import FitJob, get_option_names
from treecli.core.learn.options import FitRequest
from treecli.core.model.model import Model
from treecli.core.workers import WorkerPool
from treecli.errors import OptionError

MAX_DEPTH = 8
# Fraction of --time-limit for the final tree. The folds get all the remaining time.
_FINAL_TREE_TIME_FRACTION = 0.8


@dataclass(frozen=True)
class OptimalOptions:
    max_depth: int
    time_limit: float


OPTIONS = get_option_names(OptimalOptions)


def check_request(request: FitRequest) -> None:
    if request.steps:
        raise OptionError("--algo optimal has too many steps to show. Use --algo cart --steps.")
    if request.options.get("max_depth", 0) > MAX_DEPTH:
        raise OptionError(
            f"--algo optimal searches to a --max-depth of at most {MAX_DEPTH}, not "
            f"{request.options['max_depth']}, and each level takes tens of times longer. For a "
            "deeper tree, use --algo refined."
        )


def fit_model(dataset: Dataset, job: FitJob) -> Model:
    options = job.get_options(OptimalOptions, dataset)
    budget = _TimeBudget(options.time_limit, job.workers)
    axes = SearchAxes.from_dataset(dataset, job.workers)
    folds = make_folds(dataset, job.fold_count, job.seed) if job.needs_score else []

    def search_tree(train_mask: BoolArray | None, time_fraction: float) -> Model:
        deadline = budget.get_deadline(time_fraction)
        training_set = dataset if train_mask is None else dataset.select_rows(train_mask)
        row_indices = (
            np.arange(dataset.row_count) if train_mask is None else np.flatnonzero(train_mask)
        )
        greedy_model = _fit_greedy_model(training_set, options.max_depth, job)
        solver = OptimalTreeSolver(axes, job.workers, deadline, budget.report_progress)
        best_tree, is_proven = solver.solve(
            nested_tree.convert_from_model(greedy_model, dataset), row_indices, options.max_depth
        )
        greedy_errors = training_set.weights[
            greedy_model.predict_encoded(training_set.get_feature_values(greedy_model.schema))
            != training_set.targets
        ].sum()
        report = job.make_report(
            training_set, asdict(options), proven=is_proven, greedy_errors=float(greedy_errors)
        )
        model = Model.from_trees(
            training_set, nested_tree.convert_to_tree(best_tree, dataset, row_indices), report
        )
        return model.update_report(grown_leaves=model.leaves)

    model = search_tree(None, _FINAL_TREE_TIME_FRACTION if folds else 1)
    if not folds:
        return model
    fold_models = [search_tree(fold.train, 1 / (len(folds) - i)) for i, fold in enumerate(folds)]
    outputs = [
        fold_model.predict_outputs(
            dataset.get_feature_values(fold_model.schema), np.flatnonzero(fold.test)
        )
        for fold_model, fold in zip(fold_models, folds, strict=True)
    ]
    notes = []
    if model.report.proven and not all(fold_model.report.proven for fold_model in fold_models):
        notes.append(
            "The held-out score is that of the best trees found for the folds within "
            f"--time-limit {options.time_limit:,g}, so it may vary from run to run."
        )
    return model.update_report(
        held_out=compute_held_out_score(dataset, folds, outputs), notes=tuple(notes)
    )


def _fit_greedy_model(dataset: Dataset, max_depth: int, job: FitJob) -> Model:
    """Fit CART with the same maximum depth and candidate splits as the optimal search."""
    options = {"split": "value", "max_depth": max_depth, "prune": "none"}
    return greedy.fit_model(dataset, replace(job, algo="cart", options=options, steps=False))


class _TimeBudget:
    """Divides a time limit among searches, and reports the elapsed time as progress."""

    def __init__(self, seconds: float, workers: WorkerPool) -> None:
        self.seconds, self.workers, self.start_time = seconds, workers, monotonic()

    def get_deadline(self, time_fraction: float) -> float:
        """Return the monotonic time at which `time_fraction` of the remaining time is spent."""
        now = monotonic()
        return now + (self.start_time + self.seconds - now) * time_fraction

    def report_progress(self) -> None:
        self.workers.begin_stage("Searching", self.seconds)
        self.workers.report_progress(monotonic() - self.start_time)
