"""Sentinels and tolerances that several kernels and their callers must agree on.

A kernel copies each into a C variable with `cython.declare`.
"""

# Branch sentinels for a row that no test routes. FRACTIONAL sends it down every branch with
# fractional weights, as in C4.5. STOP ends its path at the node.
FRACTIONAL = -1
STOP = -2
# Feature index of a node whose subtree is deferred to another `SubtreeBuilder`.
DEFERRED = -2
# Gain of a feature that has no valid split.
NO_SPLIT = -1.0

# Gains whose relative difference is below this are tied.
GAIN_TIE_TOLERANCE = 1e-9
# A gain below this fraction of the node's weight × impurity is rounding error.
ROUNDING_TOLERANCE = 1e-12
# Relative margin on a gain bound. It covers rounding error and GAIN_TIE_TOLERANCE.
BOUND_MARGIN = 1e-6
# Relative amount by which fractional row weights may fall short of a size limit.
SIZE_LIMIT_TOLERANCE = 5e-7
# Weka's J48 treats smaller values as zero.
C45_EPSILON = 1e-6

# With up to this many zero-gain cuts, the lowest is chosen, as for any other tie.
MAX_ZERO_GAIN_CUTS = 12
# Capacity of the scratch histogram in which candidate bins are subdivided.
MAX_SUBDIVIDED_BINS = 2048
# The bounds of an output that no monotone constraint limits.
UNBOUNDED = (float("-inf"), float("inf"))
