"""Discretize feature values into bin codes: one byte each, or int32 for *wide* features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecli.core.arrays import (
    FloatArray,
    IntArray,
    allocate_table_array,
    compute_offsets,
    repeat_group_indices,
)
from treecli.core.dataset import Dataset
from treecli.core.grow import thresholds
from treecli.core.kernels import binning
from treecli.core.kernels.histogram_builder import HistogramBuilder
from treecli.core.schema import Column
from treecli.core.workers import MIN_CELLS_FOR_THREADS, WorkerPool

ByteArray = NDArray[np.uint8]
# With one more for missing values, a code fits in a byte.
MAX_BINS = 255
_SAMPLE_ROWS = 16_000
_EXTRA_BINS_PER_TAIL = 6
_TRANSPOSE_BLOCK_CELLS = 1 << 18


class _FeatureBins(NamedTuple):
    low: FloatArray
    high: FloatArray


def _find_bins(column: Column, sample: FloatArray, max_bins: int) -> _FeatureBins:
    """Return one bin per category, or per distinct value if those fit, or else per quantile."""
    if column.categories:
        return _FeatureBins(*[np.arange(len(column.categories), dtype=np.float64)] * 2)
    bin_count = min(max_bins, MAX_BINS - 2 * _EXTRA_BINS_PER_TAIL)
    bin_bounds = np.zeros((2, bin_count + 2 * _EXTRA_BINS_PER_TAIL))
    actual_bin_count = (
        binning.find_bins(np.sort(sample), _list_quantiles(bin_count), bin_count, bin_bounds) or 1
    )
    return _FeatureBins(bin_bounds[0, :actual_bin_count], bin_bounds[1, :actual_bin_count])


@cache
def _list_quantiles(bin_count: int) -> FloatArray:
    """Return uniform quantiles, with the outermost bin of each tail halved repeatedly.

    A rare class often lies in a tail, and gain bounds are loosest there.
    """
    tail_ends = 0.5 ** np.arange(1, _EXTRA_BINS_PER_TAIL + 1)
    bin_ends = np.concatenate([tail_ends[::-1], np.arange(1, bin_count), bin_count - tail_ends])
    return np.asarray(bin_ends / bin_count)


@dataclass(frozen=True)
class BinMapper:
    """The bins of all features. Each feature has bins in order of value, then a missing bin."""

    features: tuple[Column, ...]
    # Offset of each feature's first bin, followed by the total bin count.
    first_bin: IntArray
    # Per bin: the minimum and maximum sampled value. NaN for a missing bin.
    low: FloatArray
    high: FloatArray

    @staticmethod
    def from_samples(
        features: Sequence[Column], samples: Iterable[FloatArray], max_bins: int = MAX_BINS
    ) -> BinMapper:
        bins = [_find_bins(*pair, max_bins) for pair in zip(features, samples, strict=True)]
        return BinMapper._from_bins(features, bins)

    @staticmethod
    def _from_bins(features: Sequence[Column], bins: Sequence[_FeatureBins]) -> BinMapper:
        low, high = (
            np.concatenate(
                [
                    [],
                    *(
                        values
                        for feature_bins in bins
                        for values in (feature_bins[bound_index], [np.nan])
                    ),
                ]
            )
            for bound_index in (0, 1)
        )
        bin_counts = np.array([len(feature_bins.low) + 1 for feature_bins in bins], np.int64)
        return BinMapper(tuple(features), compute_offsets(bin_counts), low, high)

    @cached_property
    def missing_code(self) -> IntArray:
        return np.diff(self.first_bin) - 1

    @cached_property
    def max_bin_count(self) -> int:
        return int(self.missing_code.max(initial=0)) + 1

    @cached_property
    def wide_index(self) -> IntArray:
        """Per feature: its index among the features with too many bins for a byte, or -1."""
        is_wide = self.missing_code > MAX_BINS
        return np.where(is_wide, np.cumsum(is_wide) - 1, -1).astype(np.int32)

    @cached_property
    def bin_thresholds(self) -> list[FloatArray]:
        """Per feature: the split threshold above each bin. The last is infinite."""
        non_missing_bins = np.flatnonzero(~np.isnan(self.high))
        feature_indices = repeat_group_indices(self.missing_code)
        all_thresholds = thresholds.compute_thresholds(
            self.features,
            feature_indices,
            self.high[non_missing_bins],
            self.low[non_missing_bins + 1],
        )
        return np.split(all_thresholds, compute_offsets(self.missing_code)[1:-1])

    def bin_values(self, values: FloatArray) -> BinnedDataset:
        """Bin `values`, of shape (features, rows), keeping only codes: cuts fall between bins."""
        codes = np.empty(values.shape, np.uint8)
        for feature, upper_limits in enumerate(self.bin_thresholds):
            _encode_feature(values[feature], upper_limits, codes[feature])
        return BinnedDataset.from_codes(self, codes, self.select_wide_codes(values))

    def select_wide_codes(self, codes: FloatArray) -> IntArray:
        """Return the wide features' integer codes, from `codes` in which missing is NaN."""
        is_wide = self.wide_index >= 0
        return np.fmin(codes[is_wide], self.missing_code[is_wide, None]).astype(np.int32)


def _encode_feature(values: FloatArray, upper_limits: FloatArray, codes: ByteArray) -> ByteArray:
    """Fill in `codes`, and return whether each bin holds a value other than its upper limit."""
    is_mixed = np.zeros(len(upper_limits) + 1, np.uint8)
    if len(upper_limits) > MAX_BINS:
        codes[:] = 0
    else:
        binning.map_to_bins(values, upper_limits, codes, is_mixed)
    return is_mixed


@dataclass(frozen=True)
class BinnedDataset:
    mapper: BinMapper
    # Shapes (rows, features) and (rows, wide features). A wide feature is 0 in `codes_by_row`.
    codes_by_row: ByteArray
    wide_codes_by_row: IntArray
    # Per bin: whether it may hold several distinct values.
    is_mixed: ByteArray
    # Feature-major copies of the codes, which a `SubtreeBuilder` needs.
    codes: ByteArray = field(default_factory=lambda: np.empty((0, 0), np.uint8))
    wide_codes: IntArray = field(default_factory=lambda: np.empty((0, 0), np.int32))
    # Shape (features, rows). If empty, cuts fall only between bins.
    values: FloatArray = field(default_factory=lambda: np.empty((0, 0)))

    @staticmethod
    def from_rows(mapper: BinMapper, codes: ByteArray, wide_codes: IntArray) -> BinnedDataset:
        return BinnedDataset(mapper, codes, wide_codes, np.zeros(len(mapper.low), np.uint8))

    @staticmethod
    def from_codes(
        mapper: BinMapper, codes: ByteArray, wide_codes: IntArray, workers: WorkerPool | None = None
    ) -> BinnedDataset:
        transposed = (
            _transpose_codes(array, workers or WorkerPool(1)) for array in (codes, wide_codes)
        )
        return replace(
            BinnedDataset.from_rows(mapper, *transposed), codes=codes, wide_codes=wide_codes
        )

    @staticmethod
    def from_dataset(dataset: Dataset, workers: WorkerPool) -> BinnedDataset:
        """Bin by sample quantiles, keeping the values so that cuts can also fall within bins."""
        codes = allocate_table_array(dataset.values.shape, np.uint8)
        stride = dataset.row_count // _SAMPLE_ROWS + 1
        # One random row per stride, because the dataset may be periodic.
        sample_indices = np.arange(0, dataset.row_count - stride + 1, stride)
        sample_indices += np.random.default_rng(0).integers(stride, size=len(sample_indices))

        def bin_feature(feature: int) -> tuple[_FeatureBins, ByteArray]:
            column, values = dataset.features[feature], dataset.values[feature]
            # If a frequent value shares its bin with unsampled values, that bin would have to be
            # sorted in every search, so bin again from all rows.
            for sample in (values.take(sample_indices), values):
                bins = _find_bins(column, sample, MAX_BINS)
                is_mixed = _encode_feature(values, bins.high, codes[feature])
                if not is_mixed[:-1][bins.low == bins.high].any():
                    break
            workers.report_progress()
            return bins, is_mixed

        pool = workers.parallelize_if(dataset.values.size > MIN_CELLS_FOR_THREADS)
        results = pool.map(bin_feature, range(len(dataset.features)))
        mapper = BinMapper._from_bins(dataset.features, [bins for bins, _ in results])
        is_mixed = np.concatenate([np.empty(0, np.uint8), *(flags for _, flags in results)])
        binned = BinnedDataset.from_codes(
            mapper, codes, mapper.select_wide_codes(dataset.values), pool
        )
        return replace(binned, is_mixed=is_mixed, values=dataset.values)

    @staticmethod
    def from_ranks(dataset: Dataset, workers: WorkerPool) -> BinnedDataset:
        """Give each distinct value its own bin.

        This costs one sort per feature, but a forest's many small nodes then never read a value.
        """

        def rank_feature(feature: int) -> tuple[FloatArray, IntArray]:
            column, values = dataset.features[feature], dataset.values[feature]
            workers.report_progress()
            if category_count := len(column.categories):
                return np.arange(float(category_count)), np.fmin(values, category_count).astype(
                    np.int32
                )
            distinct_values, ranks = np.unique(values, return_inverse=True)
            return distinct_values[~np.isnan(distinct_values)], ranks.astype(np.int32)

        pool = workers.parallelize_if(dataset.values.size > MIN_CELLS_FOR_THREADS)
        results = pool.map(rank_feature, range(len(dataset.features)))
        mapper = BinMapper._from_bins(
            dataset.features, [_FeatureBins(bin_values, bin_values) for bin_values, _ in results]
        )
        codes = np.zeros(dataset.values.shape, np.uint8)
        wide_codes = np.empty((mapper.wide_index.max(initial=-1) + 1, dataset.row_count), np.int32)
        for feature, (wide_index, (_, ranks)) in enumerate(
            zip(mapper.wide_index, results, strict=True)
        ):
            (codes[feature] if wide_index < 0 else wide_codes[wide_index])[:] = ranks
        return replace(
            BinnedDataset.from_codes(mapper, codes, wide_codes, workers), values=dataset.values
        )

    @cached_property
    def is_exact(self) -> ByteArray:
        """Per feature: whether none of its bins is mixed."""
        return (np.diff(compute_offsets(self.is_mixed > 0)[self.mapper.first_bin]) == 0).view(
            np.uint8
        )

    def build_histogram(
        self,
        row_indices: IntArray,
        weights: FloatArray,
        targets: FloatArray,
        stride: int,
        center: float | None = None,
    ) -> FloatArray:
        """Return the full histogram of `row_indices`, of shape (bins, `stride`).

        `weights` and `targets` are aligned with `row_indices`. If `center` is None, the targets are
        class indices.
        """
        histogram = np.empty((self.mapper.first_bin[-1], stride))
        classes = targets.astype(np.int32) if center is None else row_indices
        node = SimpleNamespace(
            row_indices=row_indices,
            weights=weights,
            targets=targets,
            classes=classes,
            soft_labels=None,
        )
        builder = HistogramBuilder(self, node, center is not None, stride, histogram.reshape(-1))
        builder.build_histogram(center or 0)
        return histogram

    def get_codes(self, feature: int, row_indices: IntArray) -> IntArray:
        wide_index = self.mapper.wide_index[feature]
        return np.asarray(
            (self.codes[feature] if wide_index < 0 else self.wide_codes[wide_index]).take(
                row_indices
            )
        )


def _transpose_codes(codes: NDArray[Any], workers: WorkerPool) -> NDArray[Any]:
    codes_by_row = np.empty(codes.shape[::-1], codes.dtype)
    block_rows = _TRANSPOSE_BLOCK_CELLS // (len(codes) + 1) + 1

    def transpose_block(start: int) -> None:
        codes_by_row[start : start + block_rows] = codes[:, start : start + block_rows].T

    workers.map(transpose_block, range(0, len(codes_by_row) if len(codes) else 0, block_rows))
    return codes_by_row
