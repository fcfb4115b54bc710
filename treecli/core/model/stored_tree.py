"""Serialization of a single tree as flat JSON lists, readable by people and scripts."""

from typing import Annotated, Literal

import msgspec
import numpy as np

from treecli.core import limits
from treecli.core.arrays import FloatArray, IntArray, repeat_group_indices
from treecli.core.model.tree_checks import check_tree
from treecli.core.model.validation import require
from treecli.core.objective import get_objective
from treecli.core.schema import Schema
from treecli.core.tree.tree import SampleStatistics, SplitTests, Tree

Int32 = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]


class StoredNodes(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    child_count: list[Int32]
    test_count: list[Int32]
    missing_to: list[Int32]
    unseen_to: list[Int32]
    weight: list[float]
    # For regression.
    mean: list[float] = []
    variance: list[float] = []
    # For classification, stored sparsely: each node lists only its classes with positive weight.
    class_count: list[Int32] = []
    label: list[Int32] = msgspec.field(name="class", default_factory=list)
    class_weight: list[float] = []
    # Flattened (nodes, outputs). Omitted if equal to the training class proportions or means.
    output: list[float] = []
    # The indices of the forced splits.
    forced: list[Int32] = []
    # The fields of `SampleStatistics`, if the tree has them.
    row_count: list[float] = []
    effective_row_count: list[float] = []
    standard_error: list[float] = []


class StoredTests(msgspec.Struct, forbid_unknown_fields=True):
    feature: list[Int32]
    # Infinity is stored as null, because JSON cannot represent it.
    threshold: list[float | None]
    flipped: list[Literal[0, 1]]
    score: list[float]
    category_count: list[Int32]
    category: list[Int32]
    category_branch: list[Int32]


class StoredTree(msgspec.Struct, forbid_unknown_fields=True):
    nodes: StoredNodes
    tests: StoredTests

    @staticmethod
    def from_tree(tree: Tree) -> StoredTree:
        node_arrays = (
            tree.child_count,
            tree.test_count,
            tree.missing_to,
            tree.unseen_to,
            tree.weight,
        )
        nodes = StoredNodes(*(array.tolist() for array in node_arrays))
        nodes.forced = tree.forced_nodes.tolist()
        for name, array in (
            tree.sample_statistics._asdict().items() if tree.sample_statistics else ()
        ):
            setattr(nodes, name, array.tolist())
        if tree.variance is not None:
            nodes.mean, nodes.variance = tree.value[:, 0].tolist(), tree.variance.tolist()
        else:
            is_present = tree.value > 0
            nodes.class_count = is_present.sum(axis=1).tolist()
            nodes.label = np.nonzero(is_present)[1].tolist()
            nodes.class_weight = tree.value[is_present].tolist()
        if not np.array_equal(tree.output, tree.objective.compute_outputs(tree.value)):
            nodes.output = tree.output.ravel().tolist()
        tests = (getattr(tree.tests, name).tolist() for name in StoredTests.__struct_fields__)
        return StoredTree(nodes, StoredTests(*tests))

    def to_tree(self, schema: Schema) -> Tree:
        nodes, tests, class_count = self.nodes, self.tests, len(schema.target.categories)
        value = (
            self._decode_class_weights(class_count)
            if class_count
            else _to_float_array(nodes.mean)[:, None]
        )
        require(
            len(nodes.output) in (0, value.size),
            "tree.nodes.output must have one value per node and class, or per node for regression",
        )
        output = _to_float_array(nodes.output).reshape(-1, value.shape[1])
        threshold = np.array(tests.threshold, np.float64)
        statistics = [_to_float_array(getattr(nodes, name)) for name in SampleStatistics._fields]
        tree = Tree(
            child_count=_to_int_array(nodes.child_count),
            test_count=_to_int_array(nodes.test_count),
            missing_to=_to_int_array(nodes.missing_to),
            unseen_to=_to_int_array(nodes.unseen_to),
            weight=_to_float_array(nodes.weight),
            value=value,
            variance=None if class_count else _to_float_array(nodes.variance),
            output=output if nodes.output else get_objective(class_count).compute_outputs(value),
            tests=SplitTests(
                feature=_to_int_array(tests.feature),
                threshold=np.where(np.isnan(threshold), np.inf, threshold),
                flipped=np.array(tests.flipped, np.uint8),
                score=_to_float_array(tests.score),
                category_count=_to_int_array(tests.category_count),
                category=_to_int_array(tests.category),
                category_branch=_to_int_array(tests.category_branch),
            ),
            forced_nodes=_to_int_array(nodes.forced),
            sample_statistics=SampleStatistics(*statistics) if any(map(len, statistics)) else None,
        )
        check_tree(tree, schema.features)
        return tree

    def _decode_class_weights(self, class_count: int) -> FloatArray:
        classes_per_node = _to_int_array(self.nodes.class_count)
        label = _to_int_array(self.nodes.label)
        weight = _to_float_array(self.nodes.class_weight)
        has_valid_counts = (classes_per_node > 0).all() and classes_per_node.sum() == len(
            label
        ) == len(weight)
        require(
            has_valid_counts,
            "class_count must be positive and sum to the lengths of class and class_weight",
        )
        require(
            ((label >= 0) & (label < class_count)).all(),
            "a value of tree.nodes.class is out of range",
        )
        is_in_range = (weight > 0) & (weight <= limits.MAX_MAGNITUDE)
        require(is_in_range.all(), "a value of tree.nodes.class_weight is out of range")
        require(
            len(classes_per_node) * class_count <= limits.MAX_NODE_CLASSES,
            f"node count × class count exceeds {limits.MAX_NODE_CLASSES:,}",
        )
        value = np.zeros((len(classes_per_node), class_count))
        value[repeat_group_indices(classes_per_node), label] = weight
        return value


def _to_int_array(items: list[int]) -> IntArray:
    return np.array(items, np.int32)


def _to_float_array(items: list[float]) -> FloatArray:
    return np.array(items, np.float64)
