"""Stacked generalization (Wolpert, 1992) of a forest and kernel ridge regression.

The meta-model is fitted on out-of-sample outputs: linear regression for a numeric target, and
logistic regression for classification.
"""

from dataclasses import dataclass, replace

import numpy as np

from treecli.core.arrays import FloatArray
from treecli.core.impurity import compute_proportions

# Added to the forest's probabilities so that their logarithms are finite.
_PROBABILITY_SMOOTHING = 0.02
# Keeps the coefficients finite if the rows are perfectly separated, and balanced if the two models'
# outputs are collinear.
_L2_PENALTY = 0.2
_MAX_ITERATIONS, _STEP_TOLERANCE = 50, 1e-3
# Outputs are quantized to this many steps between the minimum and maximum label.
_QUANTIZATION_STEPS = 2**16


@dataclass(frozen=True)
class Stacker:
    # The output when both coefficients are 0.
    label_mean: FloatArray
    # The minimum and maximum label.
    low: float
    high: float
    # For the forest and the ridge model. They are constrained to be non-negative: on pure noise,
    # out-of-sample outputs correlate negatively with the labels, since each excludes its own row.
    coefficients: FloatArray

    @staticmethod
    def from_outputs(
        forest_outputs: FloatArray,
        ridge_outputs: FloatArray,
        labels: FloatArray,
        weights: FloatArray,
    ) -> Stacker:
        label_mean = np.average(labels, axis=0, weights=weights)
        stacker = Stacker(label_mean, labels.min(), labels.max(), np.zeros(2))
        meta_features = stacker._compute_meta_features(forest_outputs, ridge_outputs)
        coefficients = stacker._fit_coefficients(meta_features, labels, weights / weights.mean())
        while coefficients.min() < 0:
            meta_features[coefficients.argmin()] = 0
            coefficients = stacker._fit_coefficients(
                meta_features, labels, weights / weights.mean()
            )
        return replace(stacker, coefficients=coefficients)

    def combine_outputs(self, forest_outputs: FloatArray, ridge_outputs: FloatArray) -> FloatArray:
        combined = self._apply_coefficients(
            self.coefficients, self._compute_meta_features(forest_outputs, ridge_outputs)
        )
        # Quantize so that CPU-dependent rounding in linear algebra does not change the tree.
        step_size = (self.high - self.low) / _QUANTIZATION_STEPS or 1
        rounded = self.low + step_size * np.round(
            (combined.clip(self.low, self.high) - self.low) / step_size
        )
        return rounded if self._is_regression else compute_proportions(rounded)

    @property
    def _is_regression(self) -> bool:
        return len(self.label_mean) == 1

    def _compute_meta_features(
        self, forest_outputs: FloatArray, ridge_outputs: FloatArray
    ) -> FloatArray:
        """Return each model's deviation from `label_mean`, shape (2, rows, outputs).

        For classification, the deviations are additive terms of the logits.
        """
        if self._is_regression:
            return np.array([forest_outputs, ridge_outputs]) - self.label_mean
        probability_ratio = (forest_outputs + _PROBABILITY_SMOOTHING) / (
            self.label_mean + _PROBABILITY_SMOOTHING
        )
        return np.array([np.log(probability_ratio), ridge_outputs - self.label_mean])

    def _apply_coefficients(
        self, coefficients: FloatArray, meta_features: FloatArray
    ) -> FloatArray:
        offsets = np.tensordot(coefficients, meta_features, 1)
        if self._is_regression:
            return self.label_mean + offsets
        return compute_proportions(
            self.label_mean * np.exp(offsets - offsets.max(axis=1, keepdims=True))
        )

    def _fit_coefficients(
        self, meta_features: FloatArray, labels: FloatArray, weights: FloatArray
    ) -> FloatArray:
        """Fit by Newton's method, with clipped steps because rare classes cause overshooting."""
        # Scale regression labels by their mean absolute deviation, so that units do not matter.
        scale = (np.abs(labels - self.label_mean).mean() or 1) if self._is_regression else 1
        coefficients, scaled = np.zeros(2), meta_features / scale
        for _ in range(_MAX_ITERATIONS):
            outputs, jacobian = self._apply_coefficients(coefficients, meta_features), scaled
            if not self._is_regression:
                jacobian = outputs * (scaled - (outputs * scaled).sum(axis=2, keepdims=True))
            gradient = np.einsum("r,mrk,rk->m", weights, scaled, (outputs - labels) / scale)
            hessian = np.einsum("r,mrk,nrk->mn", weights, scaled, jacobian)
            step = np.linalg.solve(
                hessian + _L2_PENALTY * np.eye(2), gradient + _L2_PENALTY * coefficients
            )
            coefficients -= step / max(abs(step[0]) * 4, abs(step[1]), 1)
            if np.abs(step).max() < _STEP_TOLERANCE:
                break
        return coefficients
