# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Route rows through an ensemble of binary trees, and sum the outputs of their leaves.

`values` has shape (feature_count, row_count). `totals` has one column per class, or one column for
regression.
"""

from typing import Any

import cython
import numpy as np

from treecli.core.kernels.routing import Router

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)


@cython.final
@cython.cclass
class EnsemblePredictor:
    """Thread-safe predictor for the trees of a `PackedTrees`."""

    router: Router
    first_item: cython.int[::1]
    item: cython.int[::1]
    # Classification uses the class proportions, by item; regression uses the leaf means, by node.
    proportions: cython.double[::1]
    means: cython.double[::1]
    roots: cython.longlong[::1]
    is_regression: cython.bint

    def __init__(
        self, trees: Any, table: Any, is_nominal: cython.uchar[::1], leaf_values: cython.double[::1]
    ) -> None:
        """Unpack `trees` into `table`, a newly allocated `RoutingTable`.

        `leaf_values` has one mean per regression leaf, or one weight per listed class of each leaf.
        """
        feature: cython.int[::1] = trees.feature
        item_count: cython.int[::1] = trees.item_count
        flags: cython.uchar[::1] = trees.flags
        threshold: cython.double[::1] = trees.threshold
        node_count: index = feature.shape[0]

        self.router, self.first_item, self.item = Router(table), table.first_item, table.item
        self.roots, self.is_regression = trees.roots, trees.mean is not None
        self.proportions = np.empty(0 if self.is_regression else self.item.shape[0])
        self.means = np.empty(node_count if self.is_regression else 0)
        leaf_threshold: real = float("inf")
        category_threshold: real = float("nan")
        tree_index: index
        node: index
        i: index
        split_index: index = 0
        threshold_index: index = 0
        item_offset: index = 0
        value_offset: index = 0
        with cython.nogil:
            for tree_index in range(self.roots.shape[0] - 1):
                next_child: index = self.roots[tree_index] + 1
                for node in range(self.roots[tree_index], self.roots[tree_index + 1]):
                    self.first_item[node] = item_offset
                    node_item_count: index = item_count[node]
                    if feature[node] >= 0:
                        is_cut: cython.bint = not is_nominal[feature[node]]
                        self.router.thresholds[node, 0] = (
                            threshold[threshold_index] if is_cut else category_threshold
                        )
                        self.router.links[node, 2] = feature[node]
                        self.router.links[node, 3] = next_child
                        self.router.fallback[node, 0] = flags[split_index] & 1
                        self.router.fallback[node, 1] = flags[split_index] >> 1
                        next_child = next_child + 2
                        split_index = split_index + 1
                        threshold_index = threshold_index + is_cut
                    else:
                        self.router.thresholds[node, 0] = leaf_threshold
                        self.router.links[node, 2], self.router.links[node, 3] = 0, node
                        total_weight: real = 0
                        for i in range(node_item_count):
                            total_weight += leaf_values[value_offset + i]
                        for i in range(node_item_count):
                            self.proportions[item_offset + i] = (
                                leaf_values[value_offset + i] / total_weight
                            )
                        if self.is_regression:
                            self.means[node] = leaf_values[value_offset]
                        value_offset += node_item_count + self.is_regression
                    item_offset += node_item_count
            self.first_item[node_count] = item_offset

    def find_leaves(self, tree_index: index, values: Any, row_indices: Any, leaves: Any) -> None:
        self.router.find_terminal_nodes(self.roots[tree_index], values, row_indices, leaves)

    def add_leaf_outputs(
        self,
        leaves: cython.int[::1],
        output_indices: cython.int[::1],
        totals: cython.double[:, ::1],
    ) -> None:
        """Add the output of `leaves[i]` to `totals[output_indices[i]]`, for each i."""
        i: index
        with cython.nogil:
            for i in range(leaves.shape[0]):
                self.add_leaf_output(leaves[i], 1, totals, output_indices[i])

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def add_leaf_output(
        self, leaf: index, weight: real, totals: cython.double[:, ::1], row: index
    ) -> cython.void:
        item_index: index
        if self.is_regression:
            totals[row, 0] += weight * self.means[leaf]
        for item_index in range(self.first_item[leaf], self.first_item[leaf + 1]):
            totals[row, self.item[item_index]] += weight * self.proportions[item_index]

    def accumulate_votes(
        self,
        values: cython.double[:, ::1],
        row_indices: cython.int[::1],
        weights: cython.double[::1],
        totals: cython.double[:, ::1],
    ) -> None:
        """Add each tree's output for `row_indices[i]`, times the tree's weight, to `totals[i]`."""
        leaves: cython.int[::1] = np.empty(row_indices.shape[0], np.int32)
        tree_index: index
        i: index
        for tree_index in range(weights.shape[0]):
            self.find_leaves(tree_index, values, row_indices, leaves)
            with cython.nogil:
                for i in range(row_indices.shape[0]):
                    self.add_leaf_output(leaves[i], weights[tree_index], totals, i)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_loss(self, leaf: index, target: real) -> real:
        """Return the squared error, or 1 minus the leaf's proportion of class `target`."""
        item_index: index
        if self.is_regression:
            return (self.means[leaf] - target) * (self.means[leaf] - target)
        target_proportion: real = 0
        for item_index in range(self.first_item[leaf], self.first_item[leaf + 1]):
            target_proportion += self.proportions[item_index] * (self.item[item_index] == target)
        return 1 - target_proportion

    def add_permutation_losses(
        self,
        tree_index: index,
        dataset: Any,
        row_indices: cython.int[::1],
        loss_increases: cython.double[::1],
    ) -> None:
        """Add one tree's permutation importances to `loss_increases`, of shape (feature_count,).

        Each is the increase in weighted loss when every row takes that feature's value from the
        next row of `row_indices`, cyclically. Only features on a row's decision path can change its
        leaf, so the row is rerouted only for those, from the first node that tests each.
        """
        values: cython.double[:, ::1] = dataset.values
        targets: cython.double[::1] = dataset.targets
        weights: cython.double[::1] = dataset.weights
        last_seen_position: cython.int[::1] = np.full(loss_increases.shape[0], -1, np.int32)
        permuted_features: cython.int[::1] = np.empty(loss_increases.shape[0], np.int32)
        current_nodes: cython.int[::1] = np.empty(loss_increases.shape[0], np.int32)
        position: index
        i: index
        feature: index
        with cython.nogil:
            for position in range(row_indices.shape[0]):
                row: index = row_indices[position]
                donor_row: index = row_indices[(position + 1) % row_indices.shape[0]]
                node: index = self.roots[tree_index]
                active_count: index = 0
                while self.router.links[node, 3] != node:
                    feature = self.router.links[node, 2]
                    if last_seen_position[feature] != position:
                        last_seen_position[feature] = position
                        permuted_features[active_count], current_nodes[active_count] = feature, node
                        active_count += 1
                    node = self.router.find_next_node(node, values[feature, row])
                baseline_loss: real = self.compute_loss(node, targets[row])
                while active_count:
                    kept_count: index = 0
                    for i in range(active_count):
                        node, feature = current_nodes[i], permuted_features[i]
                        split_feature: index = self.router.links[node, 2]
                        source_row: index = donor_row if split_feature == feature else row
                        next_node: index = self.router.find_next_node(
                            node, values[split_feature, source_row]
                        )
                        if next_node == node:
                            loss_increases[feature] += weights[row] * (
                                self.compute_loss(node, targets[row]) - baseline_loss
                            )
                        permuted_features[kept_count] = feature
                        current_nodes[kept_count] = next_node
                        kept_count += next_node != node
                    active_count = kept_count
