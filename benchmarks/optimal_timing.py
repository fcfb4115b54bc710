"""Time one fit of an optimal tree. As a script, it times ConTree in the legacy peers' environment.

python benchmarks/optimal_timing.py ARRAYS.npz DEPTH    prints the training errors and CPU seconds
"""

import sys
import time

import numpy as np

RUN_COUNT = 3


def time_fit(estimator, features, labels):
    """Return the training errors, and the lowest CPU time of `RUN_COUNT` fits."""
    durations = []
    for _ in range(RUN_COUNT):
        start = time.process_time()
        estimator.fit(features, labels)
        durations.append(time.process_time() - start)
    return int((estimator.predict(features) != labels).sum()), min(durations)


if __name__ == "__main__":
    from pycontree import ConTree

    arrays = np.load(sys.argv[1])
    print(*time_fit(ConTree(max_depth=int(sys.argv[2])), arrays["features"], arrays["labels"]))
