"""Run a learner, and score it on held-out rows."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from treecli.core import limits
from treecli.core.constants import FRACTIONAL
from treecli.core.dataset import Dataset
from treecli.core.evaluate.cross_validation import compute_held_out_score, cross_validate
from treecli.core.evaluate.drift import add_distributions
from treecli.core.evaluate.folds import make_folds
from treecli.core.evaluate.leakage import describe_leakage
from treecli.core.evaluate.metrics import evaluate_model
from treecli.core.evaluate.node_sums import add_sample_statistics
from treecli.core.grow.params import GrowthParams
from treecli.core.learn import scaling
from treecli.core.learn.job import FitJob
from treecli.core.learn.options import FitRequest
from treecli.core.learn.preparation import PreparedDataset, prepare_dataset
from treecli.core.learn.registry import ALGORITHMS
from treecli.core.model.model import Model
from treecli.core.model.scores import HeldOutScore, is_significant
from treecli.core.schema import Column
from treecli.core.tree.traversal import map_row_chunks
from treecli.core.workers import WorkerPool
lazy from treecli.core.grow import forced_tree

# Peak memory per table cell for one greedy tree without folds.
_SINGLE_TREE_BYTES_PER_CELL = 15


def fit_and_score(
    input_dataset: Dataset,
    request: FitRequest,
    workers: WorkerPool,
    validation: Dataset | None = None,
    count_errors: bool = False,
) -> Model:
    """Fit a model, and add its scores and notes to its report.

    An ensemble's training errors are counted only if `count_errors` is set, because that adds a
    third to the fit time.
    """
    prepared = prepare_dataset(input_dataset, request)
    dataset = prepared.dataset
    if validation:
        validation = replace(validation, class_weights=dataset.class_weights)
    job = FitJob.from_request(request, dataset, workers, validation=validation, steps=request.steps)
    _check_job(dataset, job)
    model = _record_input_metadata(_fit_with_held_out_score(dataset, job), input_dataset, prepared)
    held_out = model.held_out
    if held_out:
        group_count = None if input_dataset.groups is None else len(np.unique(input_dataset.groups))
        held_out = replace(held_out, repeats=prepared.duplicate_count, groups=group_count)
        score_job = replace(job, steps=False, is_score_only=True)
        held_out = _add_alternative_scores(held_out, prepared, request, score_job)
    if count_errors or not model.is_ensemble:
        model = model.update_report(train_errors=count_training_errors(model, dataset, workers))
    return model.update_report(
        held_out=held_out,
        validation=validation and _compute_validation_score(model, validation),
        notes=(*model.report.notes, *describe_leakage(model, dataset)),
    )


def fit_unscored(dataset: Dataset, request: FitRequest, workers: WorkerPool) -> Model:
    """Fit the same trees as `fit_and_score`, without computing scores or notes."""
    prepared = prepare_dataset(dataset, request)
    job = FitJob.from_request(request, prepared.dataset, workers, needs_report=False)
    _check_job(prepared.dataset, job)
    return _record_input_metadata(run_learner(prepared.dataset, job), dataset, prepared)


def _check_job(dataset: Dataset, job: FitJob) -> None:
    _check_memory(dataset, job)
    if dataset.forced_splits:
        forced_tree.check_forced_splits(dataset, job.get_options(GrowthParams, dataset))


def _check_memory(dataset: Dataset, job: FitJob) -> None:
    is_single_tree = job.options.get("prune") == "none" and not job.fold_count
    bytes_per_cell = (
        _SINGLE_TREE_BYTES_PER_CELL if is_single_tree else ALGORITHMS[job.algo].bytes_per_cell
    )
    estimate_memory = getattr(ALGORITHMS[job.algo].learner, "estimate_memory", lambda *_: 0)
    limits.check_memory(
        dataset.values.size * bytes_per_cell + estimate_memory(dataset, job),
        f"--algo {job.algo} on {dataset.row_count:,} rows of {len(dataset.features):,} features",
        "Use --algo cart --prune none --folds 0, --cluster, or fewer rows or columns.",
    )


def _record_input_metadata(
    model: Model, input_dataset: Dataset, prepared: PreparedDataset
) -> Model:
    model = model.update_report(
        rows=input_dataset.row_count,
        group=input_dataset.group_name,
        weights_are_counts=prepared.is_expanded,
    )
    return add_distributions(add_sample_statistics(model, prepared.dataset), prepared.dataset)


def _add_alternative_scores(
    held_out: HeldOutScore, prepared: PreparedDataset, request: FitRequest, job: FitJob
) -> HeldOutScore:
    """Add scores under the alternative treatment of possible duplicates and an ambiguous column."""
    dataset = prepared.dataset
    if prepared.possible_duplicate_groups is not None:
        grouped = replace(
            dataset, groups=prepared.possible_duplicate_groups, groups_are_duplicates=True
        )
        if alternative := _fit_with_held_out_score(grouped, job).held_out:
            held_out = replace(held_out, score_if_copies=alternative.score)
    if dataset.ambiguous_column_name is None or job.validation:
        return held_out
    alternative = _fit_with_held_out_score(
        prepare_dataset(_swap_ambiguous_role(dataset), request).dataset, job
    ).held_out
    if alternative is None:
        return held_out
    on_known_values, on_new_values = (
        (held_out, alternative) if dataset.group_name is None else (alternative, held_out)
    )
    if not is_significant(
        on_known_values.score - on_new_values.score,
        math.hypot(on_known_values.error, on_new_values.error),
    ):
        return held_out
    return replace(
        held_out,
        ambiguous_column=dataset.ambiguous_column_name,
        score_on_known_values=on_known_values.score,
        score_on_new_values=on_new_values.score,
    )


def _swap_ambiguous_role(dataset: Dataset) -> Dataset:
    """Make the ambiguous column a feature if it is the group column, and vice versa."""
    names = [feature.name for feature in dataset.features]
    if dataset.group_name is None:
        index = names.index(str(dataset.ambiguous_column_name))
        groups = np.unique(dataset.values[index], return_inverse=True, equal_nan=False)[1]
        values = dataset.values.copy()
        values[index] = 0
        return replace(dataset, values=values, groups=groups, groups_are_duplicates=False)
    assert dataset.groups is not None
    if dataset.group_name in names:
        return replace(dataset, groups=None)
    categories = tuple(map(str, range(dataset.groups.max() + 1)))
    features = (*dataset.features, Column(dataset.group_name, "category", categories))
    values = np.vstack([dataset.values, dataset.groups])
    return replace(
        dataset, schema=replace(dataset.schema, features=features), values=values, groups=None
    )


def _fit_with_held_out_score(dataset: Dataset, job: FitJob) -> Model:
    model = run_learner(dataset, job)
    # A learner that holds rows out for its own purposes has already set `held_out`.
    if (
        job.needs_score
        and model.held_out is None
        and (folds := make_folds(dataset, job.fold_count, job.seed))
    ):
        fold_job = replace(job, steps=False, needs_report=False)
        outputs = cross_validate(
            lambda training_set: run_learner(training_set, fold_job), dataset, folds, job.workers
        )
        model = model.update_report(held_out=compute_held_out_score(dataset, folds, outputs))
    return model


def _compute_validation_score(model: Model, validation: Dataset) -> HeldOutScore:
    evaluation = evaluate_model(model, validation)
    mean_recall = None if model.is_regression else float(np.nanmean(evaluation.recall))
    return HeldOutScore(**vars(evaluation.score), folds=1, mean_recall=mean_recall)


def count_training_errors(model: Model, dataset: Dataset, workers: WorkerPool) -> float | None:
    """Return the total weight of the misclassified training rows, or None for regression."""
    if model.is_regression or model.report.train_errors is not None:
        return model.report.train_errors
    if not model.is_ensemble and not _has_fractional_routing(model):
        leaf_indices = np.flatnonzero(model.tree.child_count == 0)
        is_other_class = model.tree.prediction[leaf_indices, None] != np.arange(dataset.output_size)
        return float(model.node_class_counts[leaf_indices].sum(where=is_other_class))
    predict_rows = partial(model.predict_encoded, dataset.get_feature_values(model.schema))
    is_misclassified = (
        np.concatenate(map_row_chunks(predict_rows, np.arange(dataset.row_count), workers))
        != dataset.targets
    )
    return float(dataset.weights[is_misclassified].sum())


def _has_fractional_routing(model: Model) -> bool:
    has_missing = any(feature.has_gaps for feature in model.features)
    return has_missing and bool((model.tree.missing_to == FRACTIONAL).any())


def run_learner(dataset: Dataset, job: FitJob) -> Model:
    """Call the learner of `job.algo`, scaling the target if its magnitude is extreme."""
    if (scale := scaling.get_target_scale(dataset)) != 1:
        validation = job.validation and scaling.divide_target(job.validation, scale)
        scaled_model = run_learner(
            scaling.divide_target(dataset, scale), replace(job, validation=validation)
        )
        return scaling.rescale_model(scaled_model, scale)
    model: Model = ALGORITHMS[job.algo].learner.fit_model(dataset, job)
    return model
