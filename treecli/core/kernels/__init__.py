"""Inner loops over rows and nodes: pure-Python-mode modules that Cython compiles.

A scan for cuts does not read feature values. It reads an *order*: a node's rows sorted by value,
with missing values last. Each entry of an order is an int32:

    (position of the row in its level) << 2  |  is_missing << 1  |  is_new_value

`is_new_value` is set where the value differs from that of the previous entry, so it marks the start
of a run of equal values.

Compiled kernels do no bounds checking. Callers must pass arrays with consistent shapes and valid
indices.
"""
