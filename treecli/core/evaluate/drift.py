"""The population stability index (PSI) of new rows against a model's training rows."""

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from treecli.core.arrays import FloatArray, sum_by_group
from treecli.core.dataset import Dataset
from treecli.core.evaluate.node_sums import get_training_statistics
from treecli.core.model.distributions import Distribution, sum_by_bin
from treecli.core.model.model import Model
from treecli.core.pairs import derive_values
from treecli.core.tree.traversal import trace_decision_paths

_SAMPLE_ROWS = 30_000
_MODERATE_PSI, _SHIFTED_PSI = 0.1, 0.25
# A PSI is not significant below this normal quantile: about one in 1,000 for each column.
_CHANCE_Z_SCORE = 3.1


@dataclass(frozen=True)
class SegmentDrift:
    # None for the rows that stop at an internal node.
    leaf: int | None
    expected: float
    observed: float


@dataclass(frozen=True)
class FeatureDrift:
    name: str
    psi: float
    # Shares of the new rows, and then the share of training rows that were missing.
    missing: float
    unseen: float
    expected_missing: float
    psi_beyond_chance: float


@dataclass(frozen=True)
class DriftReport:
    rows: int
    # Over the leaves; None for an ensemble.
    psi: float | None
    verdict: str
    # The largest PSI of the leaves or a feature, less what chance gives. It decides the verdict.
    psi_beyond_chance: float
    segments: list[SegmentDrift]
    # By descending `psi`. Empty if the model stores no distributions.
    features: list[FeatureDrift]


def add_distributions(model: Model, dataset: Dataset) -> Model:
    """Store the distribution of each input column, from a sample of the training rows."""
    if dataset.row_count > _SAMPLE_ROWS:
        indices = np.random.default_rng(0).choice(dataset.row_count, _SAMPLE_ROWS, replace=False)
        dataset = dataset.select_rows(np.sort(indices))
    columns = model.schema.input_columns
    values = dataset.get_feature_values(replace(model.schema, features=columns))
    weights = dataset.weights if uses_row_weights(model) else None
    distributions = (
        Distribution.from_values(*pair, weights) for pair in zip(columns, values, strict=True)
    )
    return model.update_report(distributions=tuple(distributions))


def uses_row_weights(model: Model) -> bool:
    """Return whether shares are of row weights. With an exposure they are of rows."""
    return model.schema.is_weighted and not model.schema.exposure


@dataclass(frozen=True)
class DriftCounts:
    """Weights of new rows, which can be added across blocks."""

    # The row count, Σ w and Σ w².
    moments: FloatArray
    # By the node at which a row stops; empty for an ensemble.
    nodes: FloatArray
    # For each distribution: the weight in its bins, of missing values, and of unseen categories.
    bins: list[FloatArray]

    @staticmethod
    def from_values(model: Model, values: FloatArray, weights: FloatArray | None) -> DriftCounts:
        """Count a block. `values` are those of `model.schema.input_columns`."""
        columns, row_weights = model.schema.input_columns, np.ones(values.shape[1])
        row_weights = row_weights if weights is None else weights
        indices, bins = {column.name: index for index, column in enumerate(columns)}, []
        for distribution in model.report.distributions:
            column, column_values = (
                columns[indices[distribution.name]],
                values[indices[distribution.name]],
            )
            unseen = (
                row_weights @ (column_values >= len(column.categories)) if column.categories else 0
            )
            bins.append(
                np.append(sum_by_bin(column, distribution.bins, column_values, weights), unseen)
            )
        nodes = np.zeros(0 if model.is_ensemble else model.tree.node_count)
        if not model.is_ensemble:
            values = derive_values(model.features, columns, values)
            for visits in trace_decision_paths(model.tree, values, None, terminal_only=True):
                nodes += sum_by_group(
                    visits.node, visits.fraction * row_weights[visits.row], len(nodes)
                )
        squares = (
            row_weights.sum() if model.report.weights_are_counts else row_weights @ row_weights
        )
        return DriftCounts(np.array([len(row_weights), row_weights.sum(), squares]), nodes, bins)

    def __add__(self, other: DriftCounts) -> DriftCounts:
        bins = list(map(np.add, self.bins, other.bins, strict=True))
        return DriftCounts(self.moments + other.moments, self.nodes + other.nodes, bins)

    def make_report(self, model: Model) -> DriftReport:
        row_count, weight, squared_weight = self.moments.tolist()
        sample_size, features = weight * weight / squared_weight, []
        for distribution, totals in zip(model.report.distributions, self.bins, strict=True):
            shares = totals / weight
            missing, unseen = shares[-2:].tolist()
            # Unseen categories leave the bin of other values. Up to the Good-Turing estimate, they
            # are expected.
            expected_unseen = min(unseen, distribution.singletons, distribution.shares[-2])
            expected = np.array([*distribution.shares, expected_unseen])
            expected[-3], shares[-3] = expected[-3] - expected_unseen, shares[-3] - unseen
            psi, excess = _compute_psi(expected, shares.clip(0), distribution.rows, sample_size)
            features.append(
                FeatureDrift(
                    distribution.name, psi, missing, unseen, distribution.shares[-1], excess
                )
            )
        features.sort(key=lambda feature: -feature.psi)
        leaf_psi, max_excess, segments = None, 0.0, []
        if not model.is_ensemble:
            segments = _list_segments(model, self.nodes / weight)
            expected, observed = np.array([(each.expected, each.observed) for each in segments]).T
            training_size = get_training_statistics(model).effective_row_count.item(0)
            leaf_psi, max_excess = _compute_psi(expected, observed, training_size, sample_size)
        max_excess = max([max_excess, *(feature.psi_beyond_chance for feature in features)])
        return DriftReport(
            int(row_count), leaf_psi, get_verdict(max_excess), max_excess, segments, features
        )


def get_verdict(psi: float) -> str:
    return "stable" if psi < _MODERATE_PSI else "moderate" if psi < _SHIFTED_PSI else "shifted"


def _list_segments(model: Model, observed: FloatArray) -> list[SegmentDrift]:
    sizes = (
        get_training_statistics(model).row_count if model.schema.exposure else model.node_row_counts
    )
    leaves = model.tree.leaf_nodes
    shares = zip((sizes[leaves] / sizes[0]).tolist(), observed[leaves].tolist(), strict=True)
    segments = [SegmentDrift(number, *pair) for number, pair in enumerate(shares, 1)]
    stopped_share = float(observed[model.tree.child_count > 0].sum())
    return segments + [SegmentDrift(None, 0.0, stopped_share)] * (stopped_share > 0)


def _compute_psi(
    expected: FloatArray, observed: FloatArray, expected_size: float, observed_size: float
) -> tuple[float, float]:
    """Return the PSI, and the part of it that samples of these sizes would not have by chance."""
    is_used = expected + observed > 0
    expected, observed = expected[is_used], observed[is_used]
    # An empty bin counts as half a row, unless that would exceed its share in the other sample.
    expected, observed = (
        np.where(expected > 0, expected, np.minimum(0.5 / expected_size, observed)),
        np.where(observed > 0, observed, np.minimum(0.5 / observed_size, expected)),
    )
    psi = float((observed - expected) @ np.log(observed / expected))
    # Without drift, PSI is (1 / n + 1 / m) χ² (Yurdakul, 2018). The quantile is Wilson-Hilferty's.
    degrees = max(len(expected) - 1, 1)
    chance_mean, variance = degrees * (1 / expected_size + 1 / observed_size), 2 / (9 * degrees)
    chance_limit = chance_mean * (1 - variance + _CHANCE_Z_SCORE * sqrt(variance)) ** 3
    return psi, psi - chance_mean if psi > chance_limit else 0.0
