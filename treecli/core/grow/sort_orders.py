"""Sort each feature of a dataset into an order, as defined in `kernels/__init__.py`."""

import numpy as np

from treecli.core.arrays import FloatArray, IntArray, allocate_table_array
from treecli.core.kernels import sorting
from treecli.core.workers import MIN_CELLS_FOR_THREADS, WorkerPool


def sort_features(values: FloatArray, workers: WorkerPool) -> IntArray:
    """Return the orders of `values`. Both have shape (feature_count, row_count)."""
    feature_count, row_count = values.shape
    order = allocate_table_array(values.shape, np.int32)
    row_bits = row_count.bit_length()
    task_count = workers.thread_count if values.size > MIN_CELLS_FOR_THREADS else 1

    def sort_feature_subset(task_index: int) -> None:
        keys, sorted_values = np.empty(row_count, np.int64), np.empty(row_count)
        for feature in range(task_index, feature_count, task_count):
            column = values[feature]
            sorting.pack_keys(column, keys, row_bits)
            keys.sort()
            if not sorting.finish_order(column, keys, row_bits, sorted_values, order[feature]):
                keys[:] = np.argsort(column, kind="stable")
                sorting.finish_order(column, keys, row_bits, sorted_values, order[feature])
            workers.report_progress()

    workers.map(sort_feature_subset, range(task_count))
    return order
