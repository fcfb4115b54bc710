"""The input of the optimal search: rows sorted along each axis, with integer weights."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import FloatArray, IntArray, compute_offsets
from treecli.core.dataset import Dataset
from treecli.core.workers import WorkerPool
from treecli.errors import DataError
from treecli.messages import quote_text

# Every weight is a multiple of this, so a penalty of 1 for each of the 7 splits of a depth-3 tree
# totals less than any difference in error.
WEIGHT_UNIT = 8
# Non-integer weights are scaled to this total and then rounded.
_WEIGHT_RESOLUTION = 2.0**53
_MAX_HISTOGRAM_CELLS = 5_000_000


class Axis(NamedTuple):
    """One sort order of a feature.

    A numeric feature with missing values has two axes, so that a cut can send them to either side.
    """

    feature: int
    missing_first: bool


class AxisHistogramLayout(NamedTuple):
    """Histogram cells, one per value and class, for the nominal and low-cardinality axes."""

    # Shape (number of axes with a histogram, row_count): each row's cell.
    cell_indices: IntArray
    # By axis: the offset of its cells, and its index in `cell_indices`.
    first_cell: IntArray
    axis_slots: IntArray


@dataclass(frozen=True)
class SearchAxes:
    dataset: Dataset
    axes: list[Axis]
    # Shape (axis_count, row_count), with entries as in kernels/stumps.py.
    order: IntArray
    labels: IntArray
    weights: IntArray
    histogram_layout: AxisHistogramLayout

    @staticmethod
    def from_dataset(dataset: Dataset, workers: WorkerPool) -> SearchAxes:
        axes = []
        for feature, column in enumerate(dataset.features):
            axes.append(Axis(feature, column.is_nominal))
            if not column.is_nominal and np.isnan(dataset.values[feature].min()):
                axes.append(Axis(feature, True))
        order = np.empty((len(axes), dataset.row_count), np.int32)

        def sort_axis(axis_index: int) -> None:
            order[axis_index] = _build_order(
                dataset.values[axes[axis_index].feature], axes[axis_index].missing_first
            )
            workers.report_progress()

        workers.map(sort_axis, range(len(axes)))
        labels = dataset.targets.astype(np.int32)
        return SearchAxes(
            dataset,
            axes,
            order,
            labels,
            _quantize_weights(dataset.effective_weights),
            _build_histogram_layout(dataset, axes, order),
        )

    @property
    def is_nominal(self) -> list[bool]:
        return [self.dataset.features[axis.feature].is_nominal for axis in self.axes]


def _build_order(values: FloatArray, missing_first: bool) -> IntArray:
    is_missing = np.isnan(values)
    keys = np.where(is_missing, -np.inf if missing_first else np.inf, values)
    row_indices = np.argsort(keys)
    sorted_keys = keys[row_indices]
    return np.asarray(
        row_indices << 2
        | is_missing[row_indices] << 1
        | np.append(True, sorted_keys[1:] > sorted_keys[:-1])
    )


def _build_histogram_layout(
    dataset: Dataset, axes: list[Axis], order: IntArray
) -> AxisHistogramLayout:
    cell_counts = (
        np.array([np.count_nonzero(entries & 1) for entries in order]) * dataset.output_size
    )
    is_nominal = np.array([dataset.features[axis.feature].is_nominal for axis in axes])
    cell_counts[
        ~is_nominal & (cell_counts > min(dataset.row_count, _MAX_HISTOGRAM_CELLS // len(axes)))
    ] = 0
    if cell_counts.sum() > 2 * _MAX_HISTOGRAM_CELLS:
        name = quote_text(dataset.features[axes[cell_counts.argmax()].feature].name)
        raise DataError(
            f"Column {name} has too many categories for --algo optimal with "
            f"{dataset.output_size:,} classes. Leave it out with --ignore."
        )
    first_cell, histogram_axes = compute_offsets(cell_counts), np.flatnonzero(cell_counts)
    cell_indices = np.empty((len(histogram_axes), dataset.row_count), np.int32)
    for axis_cells, axis in zip(cell_indices, histogram_axes, strict=True):
        axis_cells[order[axis] >> 2] = (
            first_cell[axis] + (np.cumsum(order[axis] & 1) - 1) * dataset.output_size
        )
        axis_cells += dataset.targets.astype(np.int32)
    return AxisHistogramLayout(cell_indices, first_cell, compute_offsets(np.sign(cell_counts)))


def _quantize_weights(effective_weights: FloatArray) -> IntArray:
    """Return integer weights. Their sums are exact, so rounding cannot affect ties or bounds."""
    if (effective_weights % 1).any() or effective_weights.sum() > _WEIGHT_RESOLUTION:
        effective_weights = np.maximum(
            np.rint(effective_weights / effective_weights.sum() * _WEIGHT_RESOLUTION), 1
        )
    return effective_weights.astype(np.int64) * WEIGHT_UNIT
