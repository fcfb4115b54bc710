"""A tree of two-way splits on bin codes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import (
    BoolArray,
    IntArray,
)
from treecli.core.grow.histogram.binning import BinMapper, BinnedDataset, ByteArray
from treecli.core.kernels import binning


class BinnedTree(NamedTuple):
    """A binary tree that routes binned rows. A leaf's `left_child` is 0."""

    feature: IntArray
    left_child: IntArray
    # Offset of each node's entries in `branches`, which has one per code. Branch 1 is right.
    first_branch: IntArray
    branches: ByteArray

    @staticmethod
    def from_splits(
        node_count: int, splits: Iterable[tuple[int, int, int, ByteArray]]
    ) -> BinnedTree:
        """Build a tree from (node, feature, left child, branch of each code) tuples."""
        columns, branches, offset = np.zeros((3, node_count), np.int64), [np.empty(0, np.uint8)], 0
        for node, feature, left_child, branch_by_code in splits:
            columns[:, node] = feature, left_child, offset
            branches.append(branch_by_code)
            offset += len(branch_by_code)
        return BinnedTree(columns[0], columns[1], columns[2], np.concatenate(branches))

    def find_leaves(
        self, binned: BinnedDataset, row_indices: IntArray, start_nodes: IntArray | int
    ) -> IntArray:
        """Return the leaf that each row reaches from its entry of `start_nodes`."""
        leaf_indices = np.full(len(row_indices), start_nodes, np.int32)
        binning.route_rows(binned, self, row_indices, leaf_indices)
        return leaf_indices

    def get_branches(self, node: int, mapper: BinMapper) -> ByteArray:
        """Return the branch of each code under a node's split."""
        return self.branches[self.first_branch[node] :][
            : mapper.missing_code[self.feature[node]] + 1
        ]

    def find_right_rows(self, binned: BinnedDataset, node: int, row_indices: IntArray) -> BoolArray:
        """Return a mask of the rows that go right at `node`."""
        codes = binned.get_codes(int(self.feature[node]), row_indices)
        return np.asarray(self.get_branches(node, binned.mapper).take(codes) == 1)

    def count_leaves(self, node: int) -> int:
        nodes = [node]
        for left in map(self.left_child.item, nodes):
            nodes += (left, left + 1) if left else ()
        return (len(nodes) + 1) // 2

    def replace_subtree(self, node: int, subtree: BinnedTree) -> BinnedTree:
        """Return the tree with `subtree` at `node`. The replaced nodes become unreachable."""
        node_count = len(self.feature)
        left_child = np.where(subtree.left_child, subtree.left_child + node_count, 0)
        new_fields = subtree.feature, left_child, subtree.first_branch + len(self.branches)
        tree = BinnedTree._make(map(np.append, self, (*new_fields, subtree.branches), strict=True))
        for column in tree[:3]:
            column[node] = column[node_count]
        return tree
