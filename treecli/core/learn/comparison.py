"""Cross-validate several algorithms on the same folds, and test their differences."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from treecli.core.arrays import FloatArray, repeat_group_indices
from treecli.core.dataset import Dataset
from treecli.core.evaluate.cross_validation import compute_held_out_score, cross_validate
from treecli.core.evaluate.folds import Fold, make_folds
from treecli.core.evaluate.uncertainty import compute_mean_influence, compute_standard_error
from treecli.core.learn.fitting import run_learner
from treecli.core.learn.job import FitJob
from treecli.core.learn.options import FitRequest
from treecli.core.learn.preparation import prepare_dataset
from treecli.core.learn.scaling import get_target_scale
from treecli.core.model.scores import HeldOutScore, is_significant
from treecli.core.schema import Schema
from treecli.core.workers import WorkerPool
from treecli.errors import DataError

BASELINE_NAME = "guessing"


@dataclass(frozen=True)
class AlgorithmResult:
    algo: str
    held_out: HeldOutScore
    # Leaf count and duration of one fit on all the rows.
    leaves: int
    seconds: float
    # False if the search reached --time-limit.
    is_finished: bool


@dataclass(frozen=True)
class Comparison:
    rows: int
    schema: Schema
    results: list[AlgorithmResult]
    # The algorithm with the lowest held-out loss, or BASELINE_NAME.
    best: str
    # The others, by whether their loss is significantly higher than the best's.
    clearly_behind: list[str]
    within_noise: list[str]
    # The error message of each algorithm that raised `DataError`.
    error_messages: dict[str, str]

    @property
    def is_regression(self) -> bool:
        return not self.schema.target.categories

    @property
    def baseline(self) -> float:
        return self.results[0].held_out.baseline


def compare_algorithms(
    dataset: Dataset, requests: Sequence[FitRequest], workers: WorkerPool
) -> Comparison:
    """Compare `requests`, which differ only in the algorithm and its options."""
    row_count, dataset = dataset.row_count, prepare_dataset(dataset, requests[0]).dataset
    folds = make_folds(dataset, requests[0].fold_count, requests[0].seed)
    if not folds:
        raise DataError("There are too few rows to hold any out, so there is nothing to compare.")
    paired_losses = _PairedLosses(dataset, folds)
    results, errors, losses = [], {}, {BASELINE_NAME: paired_losses.compute_baseline_losses()}
    for request in requests:
        try:
            result, outputs = _evaluate_algorithm(dataset, request, folds, workers)
        except DataError as error:
            errors[str(request.algo)] = str(error)
        else:
            results.append(result)
            losses[result.algo] = paired_losses.compute_losses(outputs)
    if not results:
        raise DataError(next(iter(errors.values())))
    best = min(
        losses, key=lambda name: float((losses[name] * paired_losses.effective_weights).sum())
    )
    others = [name for name in (*list(losses)[1:], BASELINE_NAME) if name != best]
    significantly_worse = [
        name for name in others if paired_losses.is_significantly_worse(losses[name] - losses[best])
    ]
    tied = [name for name in others if name not in significantly_worse]
    return Comparison(row_count, dataset.schema, results, best, significantly_worse, tied, errors)


def _evaluate_algorithm(
    dataset: Dataset, request: FitRequest, folds: list[Fold], workers: WorkerPool
) -> tuple[AlgorithmResult, list[FloatArray]]:
    job = FitJob.from_request(request, dataset, workers, needs_report=False)
    algo = job.algo
    if "time_limit" in job.options:
        job = replace(
            job, options={**job.options, "time_limit": job.options["time_limit"] / (len(folds) + 1)}
        )
    start_time = perf_counter()
    model = run_learner(dataset, job)
    seconds = perf_counter() - start_time
    outputs = cross_validate(
        lambda training_set: run_learner(training_set, job),
        dataset,
        folds,
        workers,
        f"Scoring {algo}",
    )
    held_out = compute_held_out_score(dataset, folds, outputs)
    return AlgorithmResult(
        algo, held_out, model.leaves, seconds, model.report.proven is not False
    ), outputs


class _PairedLosses:
    """Per-row losses on the held-out rows, in a fixed order, for paired comparisons."""

    def __init__(self, dataset: Dataset, folds: list[Fold]) -> None:
        test_indices = [np.flatnonzero(fold.test) for fold in folds]
        row_indices = np.concatenate(test_indices)
        self.scale = get_target_scale(dataset)
        self.objective, self.targets = dataset.objective, dataset.targets[row_indices] / self.scale
        self.effective_weights = dataset.effective_weights[row_indices]
        self.groups = None if dataset.groups is None else dataset.groups[row_indices]
        self.fold_indices = repeat_group_indices(
            np.array([len(indices) for indices in test_indices])
        )
        # Folds share training rows, so their variance is underestimated. This is Nadeau and
        # Bengio's correction.
        mean_training_row_count = np.mean([np.count_nonzero(fold.train) for fold in folds])
        self.correction = float(np.sqrt(1 + len(row_indices) / mean_training_row_count))

    def compute_losses(self, outputs: list[FloatArray]) -> FloatArray:
        predictions = np.concatenate(
            [self.objective.decode_outputs(fold_outputs) for fold_outputs in outputs]
        )
        return self.objective.compute_losses(predictions / self.scale, self.targets)

    def compute_baseline_losses(self) -> FloatArray:
        objective = self.objective
        value = objective.get_value(objective.summarize_rows(self.targets, self.effective_weights))
        baseline_prediction = objective.decode_outputs(objective.compute_outputs(value[None]))
        return objective.compute_losses(baseline_prediction, self.targets)

    def is_significantly_worse(self, loss_differences: FloatArray) -> bool:
        """Return whether the mean of `loss_differences` is significantly above 0.

        Use the larger of the per-row and per-fold standard errors, since a few folds may agree by
        chance.
        """
        loss_differences = loss_differences / (np.abs(loss_differences).max() or 1)
        influence = compute_mean_influence(loss_differences, self.effective_weights)
        standard_error = compute_standard_error(influence, self.groups)
        if self.fold_indices.any():
            standard_error = max(
                standard_error,
                compute_standard_error(influence, self.fold_indices) * self.correction,
            )
        return is_significant(
            float(np.average(loss_differences, weights=self.effective_weights)), standard_error
        )
