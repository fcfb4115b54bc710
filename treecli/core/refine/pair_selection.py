"""Choose the few pairs of columns that a training set's search may split on."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from treecli.core.arrays import FloatArray
from treecli.core.dataset import Dataset
from treecli.core.grow.params import GrowthParams
from treecli.core.pairs import compute_pair_values, make_pair
from treecli.core.refine.distillation import DistillationDataset
from treecli.core.refine.synthetic_samples import SyntheticSamples
from treecli.core.schema import CLOCK_UNIT, Column, PairOperator
from treecli.core.tree.loss import TreeLoss

# Candidates are screened on at most this many real rows, and this many synthetic samples.
SCREENING_ROWS, _SCREENING_SAMPLES = 10_000, 5_000
_MAX_OPERANDS, _MAX_PAIRS, _SCREENING_SPLITS = 10, 16, 31
# A pair must gain this many times as much as the best single column at a node.
_MIN_GAIN_RATIO = 1.1
# A sum or difference needs standard deviations within this ratio, or one column would decide it.
_MAX_SPREAD_RATIO = 3
# A divisor is never negative, and is 0 in at most this fraction of the rows.
_MAX_ZERO_FRACTION = 0.05
_MIN_DISTINCT_VALUES = 3


def select_pairs(
    dataset: Dataset,
    loss: TreeLoss,
    samples: SyntheticSamples | None,
    check_interrupt: Callable[[], None],
) -> tuple[Column, ...]:
    """Return the pairs with the most gain over the single columns in a small greedy tree."""
    dataset = replace(dataset, forced_splits=None)
    if samples:
        kept = slice(_SCREENING_SAMPLES)
        weights = samples.weights[kept] * samples.weights.sum() / samples.weights[kept].sum()
        samples = SyntheticSamples(samples.values[:, kept], samples.labels[kept], weights)

    def compute_gains(pairs: tuple[Column, ...]) -> FloatArray:
        distillation = DistillationDataset.from_dataset(
            dataset, loss, GrowthParams(), samples, pairs
        )
        return _compute_node_gains(distillation, check_interrupt)

    ranking = np.argsort(-compute_gains(()).sum(axis=0), kind="stable").tolist()
    operands = [index for index in ranking if _can_be_operand(dataset, index)][:_MAX_OPERANDS]
    if not (candidates := tuple(_iter_candidates(dataset, sorted(operands)))):
        return ()
    single_gains, pair_gains = np.hsplit(compute_gains(candidates), [len(dataset.features)])
    advantages = np.maximum(pair_gains.max(axis=1) - single_gains.max(axis=1), 0)
    totals = np.bincount(pair_gains.argmax(axis=1), advantages, len(candidates))
    best_indices = np.argsort(-totals, kind="stable")[:_MAX_PAIRS]
    return tuple(candidates[index] for index in sorted(best_indices) if totals[index] > 0)


def _can_be_operand(dataset: Dataset, feature: int) -> bool:
    column, values = dataset.features[feature], dataset.values[feature]
    if column.categories or column.monotone:
        return False
    return len(np.unique(values[~np.isnan(values)])) >= _MIN_DISTINCT_VALUES


def _iter_candidates(dataset: Dataset, operands: list[int]) -> Iterator[Column]:
    names = {column.name for column in dataset.features}
    for indices in combinations(operands, 2):
        for first, operator, second in _list_operations(dataset, *indices):
            pair = make_pair(dataset.features[first], operator, dataset.features[second])
            values = compute_pair_values(pair, dataset.values[first], dataset.values[second])
            if pair.name not in names and np.isfinite(values).any() and not np.isinf(values).any():
                names.add(pair.name)
                yield pair


def _list_operations(dataset: Dataset, *indices: int) -> list[tuple[int, PairOperator, int]]:
    """Return the operations that suit two columns, oriented so that they read naturally."""
    low, high = sorted(indices, key=lambda index: np.nanmedian(dataset.values[index]))
    columns, values = [dataset.features[i] for i in (low, high)], dataset.values[[low, high]]
    time_flags = {(column.kind == "date", column.unit == CLOCK_UNIT) for column in columns}
    if time_flags != {(False, False)}:
        return [(high, "-", low)] if len(time_flags) == 1 else []
    is_divisor = (np.nanmin(values, axis=1) >= 0) & (
        (values == 0).mean(axis=1) <= _MAX_ZERO_FRACTION
    )
    operations: list[tuple[int, PairOperator, int]] = []
    if is_divisor.any():
        operations.append((low, "/", high) if is_divisor[1] else (high, "/", low))
    spreads = np.nanstd(values / np.nanmax(np.abs(values)), axis=1)
    if spreads.max() <= _MAX_SPREAD_RATIO * spreads.min():
        operations += [(high, "-", low), (min(indices), "+", max(indices))]
    return operations


def _compute_node_gains(
    distillation: DistillationDataset, check_interrupt: Callable[[], None]
) -> FloatArray:
    """Grow a tree best first, and return each feature's gain at each split, discounted if a pair.

    The shape is (splits, features).
    """
    builder, binned = distillation.config.make_builder(check_interrupt), distillation.binned
    discounts = np.array(
        [_MIN_GAIN_RATIO if each.operator else 1 for each in binned.mapper.features]
    )
    new_nodes = [np.arange(distillation.row_count, dtype=np.int32)]
    heap: list[tuple[float, int, FloatArray, list[np.ndarray]]] = []
    node_gains = []
    for _ in range(_SCREENING_SPLITS):
        for rows in new_nodes:
            builder.search_each_feature(rows, distillation.weights)
            stumps = builder.take_nodes()
            gains = np.maximum(stumps.gain, 0) / discounts
            if gains[feature := int(gains.argmax())] > 0:
                branches = stumps.get_branches(feature, binned.mapper)
                goes_right = branches.take(binned.get_codes(feature, rows)) == 1
                children = [rows[~goes_right], rows[goes_right]]
                heapq.heappush(heap, (-gains[feature], int(rows[0]), gains, children))
        if not heap:
            break
        *_, gains, new_nodes = heapq.heappop(heap)
        node_gains.append(gains)
    return np.reshape(node_gains, (-1, len(discounts)))
