"""Split rows into cross-validation folds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import BoolArray, FloatArray, IntArray
from treecli.core.dataset import Dataset
from treecli.errors import DataError
from treecli.messages import pluralize

# Above this row count, a single 20% holdout replaces k-fold cross-validation.
MAX_ROWS_FOR_K_FOLD = 20_000
MIN_ROWS_FOR_K_FOLD = 10
_HOLDOUT_FOLD_COUNT = 5
# With fewer groups, a single holdout is too noisy whatever the row count, so all 5 folds are used.
_MIN_GROUPS_FOR_HOLDOUT = 100
_MIN_GROUPS_FOR_K_FOLD = 5


class Fold(NamedTuple):
    """Boolean masks over a dataset's rows."""

    train: BoolArray
    test: BoolArray


def make_folds(
    dataset: Dataset, fold_count: int, seed: int, allows_holdout: bool = True
) -> list[Fold]:
    """Return folds stratified by target, with each group in one fold, or time series folds.

    The list is empty if `fold_count` is 0 or there are too few rows.
    """
    if not fold_count or dataset.row_count < min(fold_count, MIN_ROWS_FOR_K_FOLD):
        return []
    if dataset.times is not None:
        return _make_time_series_folds(dataset.times, fold_count)
    row_indices = np.arange(dataset.row_count)
    group_first_rows: IntArray | slice = slice(None)
    if dataset.groups is not None:
        _, first_indices, group_indices = np.unique(
            dataset.groups, return_index=True, return_inverse=True
        )
        row_indices, group_first_rows = np.sort(first_indices), first_indices[group_indices]
    if len(row_indices) < 2:
        return []
    row_indices = np.random.default_rng(seed).permutation(row_indices)
    strata = dataset.targets[row_indices]
    if dataset.is_regression:
        # Stratify by decile: sorting by the exact target would leave `seed` with no effect.
        strata = np.searchsorted(np.quantile(strata, np.arange(1, 10) / 10), strata).astype(float)
    else:
        # Order the classes by first appearance, so that the folds do not depend on the class codes.
        class_first_rows = np.full(dataset.output_size, dataset.row_count)
        np.minimum.at(
            class_first_rows, dataset.targets.astype(np.int64), np.arange(dataset.row_count)
        )
        strata = np.argsort(np.argsort(class_first_rows))[strata.astype(np.int64)].astype(float)
    row_indices = row_indices[np.argsort(strata.astype(np.int16), kind="stable")]
    is_large = dataset.row_count > MAX_ROWS_FOR_K_FOLD
    is_single_holdout = allows_holdout and is_large and len(row_indices) >= _MIN_GROUPS_FOR_HOLDOUT
    fold_count = min(_HOLDOUT_FOLD_COUNT if is_large else fold_count, len(row_indices))
    fold_indices = np.full(dataset.row_count, -1)
    fold_indices[row_indices] = np.arange(len(row_indices)) % fold_count
    fold_indices = fold_indices[group_first_rows]
    return [
        Fold(fold_indices != i, fold_indices == i)
        for i in range(1 if is_single_holdout else fold_count)
    ]


def _make_time_series_folds(times: FloatArray, fold_count: int) -> list[Fold]:
    """Return expanding-window folds that test the later half of the rows in `fold_count` periods.

    A large table has one period, its last 20%. Rows with equal times stay together, so there may be
    fewer periods.
    """
    unique_times, row_counts = np.unique(times, return_counts=True)
    if len(unique_times) < 2:
        return []
    cumulative_fractions = np.cumsum(row_counts)[:-1] / len(times)
    start_fractions = 0.5 + np.arange(fold_count) / (2 * fold_count)
    if len(times) > MAX_ROWS_FOR_K_FOLD:
        start_fractions = np.array([1 - 1 / _HOLDOUT_FOLD_COUNT])
    boundary_indices = {
        int(np.abs(cumulative_fractions - fraction).argmin()) for fraction in start_fractions
    }
    starts = [unique_times[i + 1] for i in sorted(boundary_indices)]
    return [
        Fold(times < start, (times >= start) & (times < stop))
        for start, stop in zip(starts, [*starts[1:], np.inf], strict=True)
    ]


def check_group_count(group_count: int, fold_count: int) -> None:
    """Raise `DataError` if the --group column has too few groups for cross-validation."""
    if group_count < min(fold_count, _MIN_GROUPS_FOR_K_FOLD):
        raise DataError(
            f"The --group column has only {pluralize(group_count, 'group')}, too few to hold some "
            f"out. Name a column with at least {_MIN_GROUPS_FOR_K_FOLD}, or use --folds "
            f"{group_count} for a rough score."
        )


def select_tuning_subsets[Subset](
    dataset: Dataset, folds: Sequence[Fold], subsets: Sequence[Subset], index: int
) -> list[Subset]:
    """Return the subsets that select the size of the tree that predicts `subsets[index]`.

    These are all the other subsets or, for time series folds, the earlier ones. The first period
    falls back on the later ones, and a sole subset on itself.
    """
    earlier, later = list(subsets[:index]), list(subsets[index + 1 :])
    if dataset.times is not None and len(folds) > 1 and earlier:
        return earlier
    return earlier + later or [subsets[index]]


def make_test_subsets(dataset: Dataset, folds: Sequence[Fold]) -> list[tuple[int, IntArray]]:
    """Return (fold index, row indices) for each subset of the held-out rows.

    The subsets are the folds' test rows. A single holdout is split into five, so that each subset's
    tree size can be selected on the others.
    """
    test_indices = [np.flatnonzero(fold.test) for fold in folds]
    if len(test_indices) > 1:
        return list(enumerate(test_indices))
    row_indices = test_indices[0]
    sampling_units = row_indices if dataset.groups is None else dataset.groups[row_indices]
    subset_indices = np.unique(sampling_units, return_inverse=True)[1] % _HOLDOUT_FOLD_COUNT
    return [(0, row_indices[subset_indices == i]) for i in range(subset_indices.max() + 1)]
