"""Kernel ridge regression, for smooth trends that a forest approximates with steps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.dataset import Dataset

# The number of rows sampled as centers for the Nyström approximation of the kernel.
CENTER_COUNT = 200
_MAX_INPUTS = 200
# The RBF kernel coefficient. The input variances sum to about 1, so one value suits all datasets.
_GAMMA = 0.4
# Numeric inputs are clipped to this many standard deviations from their mean.
_MAX_Z_SCORE = 3
# The uncertainty of an importance, as a fraction of the mean importance. It is added to each
# importance, but subtracted for high-cardinality features, whose categories would be overfitted.
_IMPORTANCE_OFFSET = 0.1
_MAX_LOW_CARDINALITY = 8
_L2_PENALTIES = 10 ** np.arange(-3, 3, 0.5)
_FOLD_COUNT = 5
_ROWS_PER_CHUNK = 256


class _InputEncoder(NamedTuple):
    """Standardizes numeric features and one-hot encodes nominal ones, scaled by importance.

    Each field has one element per encoded input.
    """

    feature: IntArray
    # The category code of a one-hot input; NaN for a numeric input.
    category: FloatArray
    mean: FloatArray
    deviation: FloatArray
    scale: FloatArray

    @staticmethod
    def from_dataset(dataset: Dataset, importances: FloatArray) -> _InputEncoder:
        importances = np.maximum(importances, 0)
        is_high_cardinality = [
            feature.is_nominal and len(feature.categories) > _MAX_LOW_CARDINALITY
            for feature in dataset.features
        ]
        offsets = np.where(is_high_cardinality, -_IMPORTANCE_OFFSET, _IMPORTANCE_OFFSET)
        importances = np.maximum(importances / (importances.mean() or 1) + offsets, 0)
        scales, entries = np.sqrt(importances / (importances.sum() or 1)), []
        for feature_index, (feature, feature_values) in enumerate(
            zip(dataset.features, dataset.values, strict=True)
        ):
            non_missing = feature_values[np.isfinite(feature_values)]
            if (
                not scales[feature_index]
                or not len(non_missing)
                or non_missing.min() == non_missing.max()
            ):
                continue
            if feature.is_nominal:
                codes, counts = np.unique(non_missing, return_counts=True)
                for code, fraction in zip(codes, counts / dataset.row_count, strict=True):
                    entries.append(
                        (
                            scales[feature_index] * fraction**0.5,
                            feature_index,
                            code,
                            0,
                            1,
                            scales[feature_index],
                        )
                    )
            else:
                # Divide by the maximum first, so that squares of large values do not overflow.
                max_magnitude = np.abs(non_missing).max()
                mean = (non_missing / max_magnitude).mean() * max_magnitude
                deviation = (non_missing / max_magnitude).std() * max_magnitude
                entries.append(
                    (
                        scales[feature_index],
                        feature_index,
                        np.nan,
                        mean,
                        deviation,
                        scales[feature_index],
                    )
                )
        entries.sort(key=lambda entry: -entry[0])
        _, feature_indices, *input_parameters = np.reshape(entries[:_MAX_INPUTS], (-1, 6)).T
        return _InputEncoder(feature_indices.astype(np.int64), *input_parameters)

    def encode(self, values: FloatArray) -> FloatArray:
        """Return the inputs, shape (rows, inputs). Missing values are encoded as 0."""
        inputs = np.empty((len(self.feature), values.shape[1]))
        for input_values, feature, category, mean, deviation, scale in zip(
            inputs, *self, strict=True
        ):
            if np.isnan(category):
                with np.errstate(all="ignore"):
                    z_scores = np.clip(
                        (values[feature] - mean) / deviation, -_MAX_Z_SCORE, _MAX_Z_SCORE
                    )
                input_values[:] = np.where(np.isnan(z_scores), 0, z_scores * scale)
            else:
                input_values[:] = (values[feature] == category) * scale
        return inputs.T


@dataclass(frozen=True)
class KernelRidge:
    """A linear model plus RBF kernel terms centered on a sample of the training rows."""

    encoder: _InputEncoder
    centers: FloatArray
    kernel_coefficients: FloatArray
    linear_coefficients: FloatArray
    intercept: FloatArray
    # Each training row's output from the model fitted without its fold.
    out_of_fold_outputs: FloatArray

    @staticmethod
    def from_dataset(
        dataset: Dataset, labels: FloatArray, importances: FloatArray, seed: int
    ) -> KernelRidge:
        rng, encoder = np.random.default_rng(seed), _InputEncoder.from_dataset(dataset, importances)
        encoded = encoder.encode(dataset.values)
        centers = encoded[rng.permutation(dataset.row_count)[:CENTER_COUNT]]
        # In this whitened basis, the plain L2 penalty equals the kernel norm penalty.
        eigenvalues, eigenvectors = np.linalg.eigh(_compute_rbf_kernel(centers, centers))
        is_kept = eigenvalues > 1e-6 * eigenvalues[-1]
        eigenvectors = eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])
        design = np.hstack([_compute_rbf_kernel(encoded, centers) @ eigenvectors, encoded])
        design_mean = np.average(design, axis=0, weights=dataset.weights)
        label_mean = np.average(labels, axis=0, weights=dataset.weights)
        groups = np.arange(dataset.row_count) if dataset.groups is None else dataset.groups
        fold_indices = rng.permutation(int(groups.max()) + 1)[groups] % _FOLD_COUNT
        sqrt_weights = np.sqrt(dataset.weights / dataset.weights.mean())[:, None]
        coefficients, out_of_fold = _fit_ridge_cv(
            (design - design_mean) * sqrt_weights,
            (labels - label_mean) * sqrt_weights,
            fold_indices,
        )
        basis_coefficients, linear_coefficients = np.split(coefficients, [eigenvectors.shape[1]])
        intercept = label_mean - design_mean @ coefficients
        return KernelRidge(
            encoder,
            centers,
            eigenvectors @ basis_coefficients,
            linear_coefficients,
            intercept,
            label_mean + out_of_fold / sqrt_weights,
        )

    def predict_outputs(self, values: FloatArray) -> FloatArray:
        encoded = self.encoder.encode(values)
        outputs: FloatArray = encoded @ self.linear_coefficients + self.intercept
        for start in range(0, len(encoded), _ROWS_PER_CHUNK):
            chunk = slice(start, start + _ROWS_PER_CHUNK)
            outputs[chunk] += (
                _compute_rbf_kernel(encoded[chunk], self.centers) @ self.kernel_coefficients
            )
        return outputs


def _compute_rbf_kernel(points: FloatArray, centers: FloatArray) -> FloatArray:
    """Return exp(−gamma × ‖point − center‖²), computed in place because the matrix is large."""
    kernel = points @ (2 * _GAMMA * centers.T)
    kernel -= _GAMMA * np.square(centers).sum(axis=1)
    kernel -= _GAMMA * np.einsum("ri,ri->r", points, points)[:, None]
    return np.asarray(np.exp(kernel, out=kernel))


def _fit_ridge_cv(
    design: FloatArray, labels: FloatArray, fold_indices: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients and out-of-fold outputs at the cross-validated L2 penalty."""
    gram, moments = design.T @ design, design.T @ labels
    out_of_fold = np.empty((len(_L2_PENALTIES), *labels.shape))
    for is_in_fold in (fold_indices == fold for fold in range(_FOLD_COUNT)):
        fold_design = design[is_in_fold]
        eigenvalues, eigenvectors = np.linalg.eigh(gram - fold_design.T @ fold_design)
        rotated = eigenvectors.T @ (moments - fold_design.T @ labels[is_in_fold])
        out_of_fold[:, is_in_fold] = (fold_design @ eigenvectors) @ (
            rotated / (eigenvalues + _L2_PENALTIES[:, None])[..., None]
        )
    best_index = int(np.square(out_of_fold - labels).sum(axis=(1, 2)).argmin())
    penalty = _L2_PENALTIES[best_index] * np.eye(len(gram))
    return np.linalg.solve(gram + penalty, moments), out_of_fold[best_index]
