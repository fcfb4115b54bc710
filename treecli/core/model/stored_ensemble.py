"""Serialization and validation of an ensemble, stored as base64-encoded packed arrays."""

from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from treecli.core import limits
from treecli.core.arrays import FloatArray, compute_offsets
from treecli.core.model.validation import InvalidModelError, is_in_range, require
from treecli.core.objective import get_schema_objective
from treecli.core.schema import DATE_RANGE, Schema
from treecli.core.tree.ensemble import Ensemble, VoteTransform
from treecli.core.tree.packed import PackedTrees, get_nominal_flags
from treecli.core.workers import WorkerPool

_INTEGER_DTYPES = ("u1", "u2", "u4")


class StoredArray(msgspec.Struct, forbid_unknown_fields=True):
    """A little-endian array in the narrowest of these dtypes that represents it exactly."""

    type: Literal["u1", "u2", "u4", "f8"]
    base64: bytes

    @staticmethod
    def from_array(array: NDArray[Any]) -> StoredArray:
        min_value, max_value = array.min(initial=0), array.max(initial=0)
        for dtype in _INTEGER_DTYPES:
            if min_value >= 0 and max_value <= np.iinfo(dtype).max:
                narrowed = array.astype("<" + dtype)
                if array.dtype.kind != "f" or np.array_equal(narrowed, array):
                    return StoredArray(dtype, narrowed.tobytes())  # type: ignore[arg-type]
                break
        return StoredArray("f8", array.astype("<f8").tobytes())

    def to_floats(self) -> FloatArray:
        return self._decode_array().astype(np.float64)

    def to_ints(self, exclusive_max: int) -> NDArray[np.int32]:
        values = self._decode_array()
        require(
            self.type != "f8" and values.max(initial=0) < exclusive_max,
            f"an index or count is out of range: expected an integer below {exclusive_max}",
        )
        return values.astype(np.int32)

    def _decode_array(self) -> NDArray[Any]:
        require(
            len(self.base64) % int(self.type[1]) == 0,
            f"an array's byte length is not a multiple of the size of its type, {self.type}",
        )
        return np.frombuffer(self.base64, "<" + self.type)


class StoredPart(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    node_count: StoredArray
    # The feature index plus 1, so that a leaf is 0.
    feature: StoredArray
    flags: StoredArray
    threshold: StoredArray
    item_count: StoredArray
    item: StoredArray
    weight: StoredArray
    mean: StoredArray | None = None
    variance: StoredArray | None = None

    @staticmethod
    def from_packed_trees(trees: PackedTrees) -> StoredPart:
        split_arrays = np.diff(trees.roots), trees.feature + 1, trees.flags, trees.threshold
        item_arrays = trees.item_count, trees.item, trees.weight, trees.mean, trees.variance
        return StoredPart(
            *(
                StoredArray.from_array(array)
                for array in (*split_arrays, *item_arrays)
                if array is not None
            )
        )

    def to_packed_trees(self, schema: Schema) -> PackedTrees:
        int32_max = np.iinfo(np.int32).max
        trees = PackedTrees(
            roots=compute_offsets(self.node_count.to_ints(int32_max)),
            feature=self.feature.to_ints(len(schema.features) + 1) - 1,
            flags=self.flags.to_ints(4).astype(np.uint8),
            threshold=self.threshold.to_floats(),
            item_count=self.item_count.to_ints(int32_max),
            item=self.item.to_ints(int32_max),
            weight=self.weight.to_floats(),
            mean=self.mean.to_floats() if self.mean else None,
            variance=self.variance.to_floats() if self.variance else None,
        )
        _check_structure(trees)
        _check_tests(trees, schema)
        _check_leaves(trees, len(schema.target.categories))
        return trees


class StoredEnsemble(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    weights: list[float]
    winner_takes_all: bool
    parts: list[StoredPart]
    vote_transform: VoteTransform = "none"

    @staticmethod
    def from_ensemble(ensemble: Ensemble) -> StoredEnsemble:
        parts = list(map(StoredPart.from_packed_trees, ensemble.parts))
        return StoredEnsemble(
            ensemble.weights.tolist(), ensemble.winner_takes_all, parts, ensemble.vote_transform
        )

    def to_ensemble(self, schema: Schema) -> Ensemble:
        with WorkerPool() as workers:
            parts = tuple(workers.map(lambda part: part.to_packed_trees(schema), self.parts))
        weights, class_count = np.array(self.weights, np.float64), len(schema.target.categories)
        require(
            len(weights) == sum(map(len, parts)) > 0,
            "ensemble.weights must have one value per tree, and at least one",
        )
        require(
            is_in_range(weights, 1e-200, limits.MAX_MAGNITUDE),
            "a value of ensemble.weights is out of range",
        )
        require(
            class_count or not self.winner_takes_all,
            "winner_takes_all must be false for regression",
        )
        require(
            class_count or self.vote_transform == "none",
            "vote_transform must be none for regression",
        )
        return Ensemble(
            parts,
            weights,
            schema.features,
            get_schema_objective(schema),
            self.winner_takes_all,
            self.vote_transform,
        )


def _check_structure(trees: PackedTrees) -> None:
    node_count, roots = len(trees.feature), trees.roots
    require(
        roots[-1] == node_count == len(trees.item_count) > 0,
        "feature and item_count differ in length from the sum of node_count, or are empty",
    )
    require(np.diff(roots).all(), "a tree's node_count is 0")
    # Every node fills one child slot and every split adds two, so a tree's running balance must
    # first reach -1 at its last node. Each earlier tree lowers the cumulative sum by 1.
    balance = np.cumsum(
        (trees.feature >= 0).view(np.int8) * np.int8(2) - np.int8(1), dtype=np.int32
    )
    tree_indices = np.arange(len(trees))
    final_balance = balance[roots[1:] - 1]
    balance[roots[1:] - 1] += 1
    min_balance = np.minimum.reduceat(balance, roots[:-1])
    require(
        (final_balance == -1 - tree_indices).all() and (min_balance >= -tree_indices).all(),
        "a tree's splits and leaves do not form a binary tree of node_count nodes",
    )
    require(
        len(trees.flags) == (node_count - len(trees)) // 2, "flags must have one value per split"
    )


def _check_tests(trees: PackedTrees, schema: Schema) -> None:
    features, feature = schema.features, trees.feature[trees.feature >= 0]
    is_cut = get_nominal_flags(features)[feature] == 0
    require(
        is_cut.sum() == len(trees.threshold),
        "threshold must have one value per numeric, date or ordinal split",
    )
    require((trees.threshold > -np.inf).all(), "a threshold is NaN or -infinity")
    is_infinite = np.isinf(trees.threshold)
    require(
        (trees.flags[is_cut][is_infinite] & 1).all(),
        "a split with an infinite threshold must route missing values to branch 1",
    )
    is_date = np.array([column.kind == "date" for column in features], bool)
    if is_date.any():
        dates = trees.threshold[is_date[feature[is_cut]] & ~is_infinite]
        is_valid = is_in_range(dates, DATE_RANGE[0], DATE_RANGE[1] - 1) and not (dates % 1).any()
        require(is_valid, "a date threshold is out of range or not an integer")
    require(
        trees.item_count.sum(dtype=np.int64) == len(trees.item),
        "the length of item differs from the sum of item_count",
    )
    # Leaves have feature -1, which indexes the class count appended to `item_limits`.
    category_counts = [len(column.categories) * column.is_nominal for column in features]
    item_limits = np.array([*category_counts, len(schema.target.categories)], np.int32)
    nodes_with_items = np.flatnonzero(trees.item_count)
    item_node = np.repeat(nodes_with_items, trees.item_count[nodes_with_items])
    require(
        (trees.item < item_limits[trees.feature[item_node]]).all(),
        "a category or class code in item is out of range",
    )
    require(
        ((np.diff(trees.item) > 0) | (np.diff(item_node) > 0)).all(),
        "a node's codes in item are not in ascending order",
    )


def _check_leaves(trees: PackedTrees, class_count: int) -> None:
    max_magnitude, leaf_class_counts = limits.MAX_MAGNITUDE, trees.item_count[trees.feature < 0]
    require(is_in_range(trees.weight, 1e-200, max_magnitude), "a leaf's weight is out of range")
    if class_count:
        is_valid = leaf_class_counts.all() and leaf_class_counts.sum() == len(trees.weight)
        require(
            is_valid and trees.mean is None,
            "classification requires a class in every leaf, one weight per leaf class, and no mean",
        )
        return
    if trees.mean is None or trees.variance is None:
        raise InvalidModelError("mean and variance are required for regression")
    require(
        len(leaf_class_counts) == len(trees.weight) == len(trees.mean) == len(trees.variance),
        "weight, mean and variance must have one value per leaf",
    )
    is_valid = is_in_range(trees.mean, -2 * max_magnitude, 2 * max_magnitude) and is_in_range(
        trees.variance, 0, 4 * max_magnitude**2
    )
    require(is_valid, "a mean or a variance is out of range")
