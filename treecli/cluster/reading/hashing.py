"""Pseudo-random values hashed from each row, independent of partitioning."""

import numpy as np

from treecli.core.arrays import FloatArray
from treecli.core.evaluate.duplicates import mix_bits
from treecli.data.infer.sketch import HashArray

# Random stream IDs, passed in `seed`. Different streams are independent.
QUANTILES, HOLD_OUT, TESTING, BAGGING = range(4)


def hash_to_uniform(keys: HashArray, *seed: int) -> FloatArray:
    """Return a uniform value in [0, 1) for each key, determined by the key and `seed`."""
    bits = keys ^ np.random.SeedSequence(seed).generate_state(1, np.uint64)
    for _ in range(3):
        mix_bits(bits)
    return (bits >> np.uint64(11)) * 2.0**-53
