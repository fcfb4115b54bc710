"""95% confidence intervals for a segment's proportion, mean or rate. NaN where there is none."""

import numpy as np

from treecli.core.arrays import FloatArray, divide_or_nan

_Z = 1.959963984540054
# Fisher's expansion of Student's t quantile in 1 / degrees of freedom, highest power first.
_T_COEFFICIENTS = 0.732898, 1.589534, 2.555850, 2.822499, 2.372271, _Z
# The expansion converges too slowly below two degrees of freedom.
_T_FOR_ONE_DEGREE = 12.706205
# With fewer rows, their spread says too little about overdispersion.
_MIN_ROWS_FOR_DISPERSION = 5


def compute_proportion_interval(proportions: FloatArray, row_counts: FloatArray) -> FloatArray:
    """Return Wilson's score interval, with shape (2, segments)."""
    ratio = divide_or_nan(_Z**2, row_counts)
    radius = np.sqrt(ratio * (np.maximum(proportions * (1 - proportions), 0) + ratio / 4))
    low, high = (proportions + ratio / 2 + np.array([-radius, radius])) / (1 + ratio)
    return np.array([np.where(proportions == 0, 0, low), np.where(proportions == 1, 1, high)])


def compute_mean_interval(
    means: FloatArray, standard_errors: FloatArray, row_counts: FloatArray
) -> FloatArray:
    """Return Student's interval. `standard_errors` lack Bessel's correction."""
    degrees = np.where(row_counts > 2 - 1e-9, row_counts - 1, np.nan)
    quantiles = np.where(degrees < 1.5, _T_FOR_ONE_DEGREE, np.polyval(_T_COEFFICIENTS, 1 / degrees))
    radius = quantiles * standard_errors * np.sqrt(row_counts / degrees)
    return np.array([means - radius, means + radius])


def compute_rate_interval(
    rates: FloatArray, standard_errors: FloatArray, row_counts: FloatArray, exposures: FloatArray
) -> FloatArray:
    """Return Byar's Poisson interval, widened where the rows are overdispersed.

    Totals that are not integers are not counts, so the spread of their rows alone decides.
    """
    relative_errors = divide_or_nan(standard_errors, rates)
    robust = rates * np.exp(
        compute_mean_interval(np.zeros(len(rates)), relative_errors, row_counts)
    )
    events = rates * exposures
    counts = np.array([events, events + 1])
    divisors = 9 * np.where(counts > 0, counts, np.inf)
    roots = 1 - 1 / divisors + np.array([[-_Z], [_Z]]) / np.sqrt(divisors)
    low, high = divide_or_nan(counts * roots.clip(0) ** 3, exposures)
    if not np.allclose(events, events.round(), 1e-9, 0, equal_nan=True):
        return np.where(rates == 0, [low, high], robust)
    robust[:, row_counts < _MIN_ROWS_FOR_DISPERSION] = np.nan
    return np.array([np.fmin(low, robust[0]), np.fmax(high, robust[1])])
