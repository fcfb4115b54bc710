"""Resolve a fit's class weights, positive class, and groups of rows to hold out together."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import FloatArray, IntArray, sum_by_group
from treecli.core.dataset import Dataset
from treecli.core.evaluate.duplicates import find_duplicates, merge_groups_by_duplicates
from treecli.core.evaluate.folds import check_group_count
from treecli.core.evaluate.frequency_tables import (
    FrequencyEvidence,
    assess_frequency_weights,
    expand_frequency_weights,
)
from treecli.core.learn.options import FitRequest
from treecli.core.model.positive import find_class_code, find_minority_class


class PreparedDataset(NamedTuple):
    # Has the class weights, positive class and groups that the fit will use.
    dataset: Dataset
    # Groups of equal rows that may be duplicates. `dataset.groups` does not include them.
    possible_duplicate_groups: IntArray | None = None
    # The number of duplicates that were assigned to their original's group.
    duplicate_count: int = 0
    # Whether the weights were frequencies, which `dataset` has expanded into rows.
    is_expanded: bool = False


def prepare_dataset(dataset: Dataset, request: FitRequest) -> PreparedDataset:
    if not dataset.is_regression:
        class_totals = sum_by_group(
            dataset.targets.astype(np.int64), dataset.weights, dataset.output_size
        )
        dataset = apply_class_options(dataset, request, class_totals)
    if dataset.groups is not None:
        check_group_count(int(np.count_nonzero(np.bincount(dataset.groups))), request.fold_count)
        groups, duplicate_count = merge_groups_by_duplicates(dataset)
        return PreparedDataset(replace(dataset, groups=groups), duplicate_count=duplicate_count)
    if dataset.times is not None:
        return PreparedDataset(dataset)
    evidence = (
        FrequencyEvidence.NONE if dataset.schema.exposure else assess_frequency_weights(dataset)
    )
    if evidence != FrequencyEvidence.NONE:
        expanded = _group_duplicates(expand_frequency_weights(dataset))
        is_ambiguous = (
            evidence == FrequencyEvidence.WEAK and expanded.possible_duplicate_groups is not None
        )
        if not (expanded.duplicate_count or is_ambiguous):
            return expanded._replace(is_expanded=True)
    return _group_duplicates(dataset)


def _group_duplicates(dataset: Dataset) -> PreparedDataset:
    duplicates = find_duplicates(dataset)
    if duplicates is None or not duplicates.is_certain:
        return PreparedDataset(dataset, duplicates.groups if duplicates else None)
    duplicate_count = dataset.row_count - int(duplicates.groups.max()) - 1
    return PreparedDataset(
        replace(dataset, groups=duplicates.groups, groups_are_duplicates=True),
        None,
        duplicate_count,
    )


def apply_class_options(dataset: Dataset, request: FitRequest, class_totals: FloatArray) -> Dataset:
    """Return `dataset` with its positive class and class weights set.

    `class_totals` is the total row weight of each class.
    """
    positive = find_minority_class(dataset.target, class_totals)
    if request.positive is not None:
        positive = find_class_code(dataset.target, request.positive, "--positive")
    return replace(
        dataset,
        schema=replace(dataset.schema, positive=positive),
        class_weights=_compute_class_weights(dataset, request, class_totals),
    )


def _compute_class_weights(
    dataset: Dataset, request: FitRequest, class_totals: FloatArray
) -> FloatArray | None:
    if not request.class_weight:
        return None
    if isinstance(request.class_weight, str):
        return np.asarray(class_totals.mean() / class_totals)
    weights = np.ones(dataset.output_size)
    for label, weight in request.class_weight.items():
        weights[find_class_code(dataset.target, label, "--class-weight")] = weight
    return weights
