"""Impurity measures and the majority class, from per-class weights along the last axis."""

import numpy as np

from treecli.core.arrays import FloatArray, IntArray

# Classes whose probabilities differ by less than this are tied, and the lowest index wins.
# Prediction and every export share this tolerance.
CLASS_TIE_TOLERANCE = 1e-9


def compute_proportions(counts: FloatArray) -> FloatArray:
    return np.asarray(counts / counts.sum(axis=-1, keepdims=True))


def compute_gini(counts: FloatArray) -> FloatArray:
    return np.asarray(1 - np.square(compute_proportions(counts)).sum(axis=-1))


def compute_entropy(counts: FloatArray) -> FloatArray:
    """Return the entropy in bits."""
    proportions = compute_proportions(counts)
    return np.asarray(
        0.0 - (proportions * np.log2(np.where(proportions > 0, proportions, 1))).sum(axis=-1)
    )


def find_majority_class(probabilities: FloatArray) -> IntArray:
    max_probability = probabilities.max(axis=-1, keepdims=True)
    return np.asarray(np.argmax(probabilities >= max_probability - CLASS_TIE_TOLERANCE, axis=-1))
