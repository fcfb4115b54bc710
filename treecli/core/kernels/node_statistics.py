# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Compute each node's statistics, and the `residuals` that a split search reads.

If the criterion uses moments, a row's entry in `residuals` is weight × (target − node mean).
Otherwise it is the index of the row's class among the classes present at the node.

`weights`, `targets`, `residuals` and `labels` have shape (rows,), `node_weight` and `variance`
(nodes,), and `value` (nodes, output_size).
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import log

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)


class NodeSummarizer:
    """Writes each node's weight and value and, if the criterion uses moments, its variance."""

    def __init__(self, nodes: Any, params: Any) -> None:
        self.weights = nodes.weights
        self.targets = nodes.targets
        self.is_unweighted = nodes.is_unweighted
        self.residuals, self.labels = nodes.residuals, nodes.labels
        self.node_weight, self.value, self.variance = nodes.weight, nodes.value, nodes.variance
        self.is_regression, self.uses_moments = params.is_regression, params.objective.uses_moments
        self.is_poisson = params.objective.name == "poisson"
        self.statistic_indices = np.empty(nodes.value.shape[1])

    def summarize_nodes(
        self,
        first_node: index,
        stop_node: index,
        starts: cython.longlong[::1],
        stops: cython.longlong[::1],
    ) -> None:
        node: index
        with cython.nogil:
            for node in range(first_node, stop_node):
                self.summarize_node(node, starts[node], stops[node])

    def summarize_node(self, node: index, start: index, stop: index) -> None:
        position: index
        k: index
        weight: real
        is_unweighted: cython.bint = self.is_unweighted
        total_weight: real = 0
        for k in range(self.value.shape[1]):
            self.value[node, k] = 0
        if not self.uses_moments:
            for position in range(start, stop):
                weight = 1 if is_unweighted else self.weights[position]
                total_weight += weight
                self.value[node, cython.cast(index, self.targets[position])] += weight
            present_class_count: index = 0
            for k in range(self.value.shape[1]):
                self.statistic_indices[k] = present_class_count
                present_class_count += self.value[node, k] > 0
            for position in range(start, stop):
                self.residuals[position] = self.statistic_indices[
                    cython.cast(index, self.targets[position])
                ]
            self.node_weight[node] = total_weight
            return
        if not self.is_regression:
            self.summarize_two_classes(node, start, stop)
            return
        # Offsets from one of the node's targets give a constant target a variance of exactly 0.
        origin: real = self.targets[start]
        offset_sum: real = 0
        for position in range(start, stop):
            weight = 1 if is_unweighted else self.weights[position]
            total_weight += weight
            offset_sum += weight * (self.targets[position] - origin)
        mean_offset: real = offset_sum / total_weight
        squared_error: real = 0
        for position in range(start, stop):
            weight = 1 if is_unweighted else self.weights[position]
            residual: real = self.targets[position] - origin - mean_offset
            self.residuals[position] = weight * residual
            squared_error += weight * residual * residual
        self.node_weight[node], self.variance[node] = total_weight, squared_error / total_weight
        mean: real = origin + mean_offset
        self.value[node, 0] = mean
        if self.is_poisson and squared_error > 0:
            self.variance[node] = self.sum_deviances(mean, start, stop) / total_weight

    def sum_deviances(self, mean: real, start: index, stop: index) -> real:
        position: index
        total: real = 0
        for position in range(start, stop):
            target: real = self.targets[position]
            deviance: real = (target * log(target / mean) if target > 0 else 0) - (target - mean)
            total += deviance * (1 if self.is_unweighted else self.weights[position])
        return max(2 * total, 0.0)

    def summarize_two_classes(self, node: index, start: index, stop: index) -> None:
        """Summarize a two-class node as a regression on the indicator of the first class.

        `first_class` and `second_class` accumulate the class weights, and are then normalized to
        proportions.
        """
        position: index
        is_unweighted: cython.bint = self.is_unweighted
        first_class: real = 0
        second_class: real = 0
        for position in range(start, stop):
            weight: real = 1 if is_unweighted else self.weights[position]
            second_class += weight * self.targets[position]
            first_class += weight - weight * self.targets[position]
        self.node_weight[node] = first_class + second_class
        self.value[node, self.value.shape[1] - 1] = second_class
        self.value[node, 0] = first_class
        first_class, second_class = (
            first_class / (first_class + second_class),
            second_class / (first_class + second_class),
        )
        self.variance[node] = first_class * second_class
        for position in range(start, stop):
            weight = 1 if is_unweighted else self.weights[position]
            target: real = self.targets[position]
            self.residuals[position] = weight * ((1 - target) * second_class - target * first_class)
        for position in range(start, stop if is_unweighted else start):
            self.labels[position] = self.targets[position] > 0
