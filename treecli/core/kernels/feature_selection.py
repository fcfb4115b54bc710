# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Select each node's split among the features' candidates. Ties go to the lowest feature index.

`gain` and `gain_ratio` have shape (node_count, feature_count); other arrays have shape
(node_count,). A gain of -1 means that the feature has no split.
"""

import cython

from treecli.core import constants

index = cython.typedef(cython.Py_ssize_t)

GAIN_TIE_TOLERANCE = cython.declare(cython.double, constants.GAIN_TIE_TOLERANCE)
C45_EPSILON = cython.declare(cython.double, constants.C45_EPSILON)


def choose_by_gain(
    gain: cython.double[:, ::1], tolerance: cython.double[::1], best_feature: cython.int[::1]
) -> None:
    """Set `best_feature` to the feature of highest gain, even if zero, or -1 if none has a split.

    A later feature must exceed the best gain so far by more than the node's `tolerance` plus a
    relative GAIN_TIE_TOLERANCE.
    """
    node: index
    feature: index
    with cython.nogil:
        for node in range(gain.shape[0]):
            min_gain: cython.double = -0.5
            best_feature[node] = -1
            for feature in range(gain.shape[1]):
                if gain[node, feature] > min_gain:
                    best_feature[node] = feature
                    min_gain = gain[node, feature] * (1 + GAIN_TIE_TOLERANCE) + tolerance[node]


def choose_by_ratio(
    gain: cython.double[:, ::1],
    gain_ratio: cython.double[:, ::1],
    min_gain: cython.double[::1],
    best_feature: cython.int[::1],
) -> None:
    """Set `best_feature` to the feature of highest gain ratio among those that reach `min_gain`.

    It is -1 if none of those features has a positive gain ratio.
    """
    node: index
    feature: index
    with cython.nogil:
        for node in range(gain.shape[0]):
            best_ratio: cython.double = 0
            best_feature[node] = -1
            for feature in range(gain.shape[1]):
                if (
                    gain[node, feature] >= min_gain[node]
                    and gain_ratio[node, feature] > best_ratio + C45_EPSILON
                ):
                    best_feature[node], best_ratio = feature, gain_ratio[node, feature]
