"""Find numeric features that repeat another in a different unit, such as minutes and their cost."""

import numpy as np

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.dataset import Dataset

_SAMPLE_ROWS = 2_000
# With fewer distinct values, a feature may be a useful banding of the other, or agree by chance.
_MIN_DISTINCT_VALUES = 20
# Only the pairs above this rank correlation in the sample are checked on all rows.
_MIN_RANK_CORRELATION = 0.999
# The correlation matrix takes quadratic time and memory.
_MAX_COMPARED_FEATURES = 500


def find_redundant_features(dataset: Dataset, order: IntArray) -> list[int]:
    """Return the features that are a monotonic function of another with as many distinct values.

    Such a feature offers no split that the other lacks. `order` is a random order of the rows.
    """
    numeric_features = [i for i, column in enumerate(dataset.features) if not column.categories]
    distinct_counts, ranks = {}, {}
    for index in numeric_features[:_MAX_COMPARED_FEATURES]:
        sample = dataset.values[index].take(order[:_SAMPLE_ROWS])
        distinct_values, codes = np.unique(sample, return_inverse=True)
        if len(distinct_values) >= _MIN_DISTINCT_VALUES:
            distinct_counts[index] = len(distinct_values)
            ranks[index] = np.where(np.isnan(sample), (len(distinct_values) - 2) / 2, codes)
    features = sorted(ranks, key=lambda index: -distinct_counts[index])
    if len(features) < 2:
        return []
    correlations = np.tril(np.corrcoef([ranks[index] for index in features]), -1)
    redundant_features: list[int] = []
    for i, j in np.argwhere(np.abs(correlations) > _MIN_RANK_CORRELATION).tolist():
        copy, original = features[i], features[j]
        if not {copy, original} & set(redundant_features) and _is_non_decreasing(
            dataset.values[original], dataset.values[copy] * np.sign(correlations[i, j])
        ):
            redundant_features.append(copy)
    return sorted(set(redundant_features) - dataset.constrained_features)


def _is_non_decreasing(x: FloatArray, y: FloatArray) -> bool:
    """Return whether both are missing in the same rows, and a larger x never has a smaller y."""
    sorted_y = y[np.lexsort((y, x))]
    return bool((np.isnan(x) == np.isnan(y)).all() and not (sorted_y[1:] < sorted_y[:-1]).any())
