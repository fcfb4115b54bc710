# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Path contributions: the change in a node's value at each split, summed by feature."""

import cython

index = cython.typedef(cython.Py_ssize_t)
real = cython.typedef(cython.double)


def add_path_effects(
    links: cython.int[:, ::1],
    changes: cython.double[:, ::1],
    rows: cython.int[::1],
    nodes: cython.int[::1],
    fractions: cython.double[::1],
    output_indices: cython.int[::1],
    effects: cython.double[:, ::1],
) -> None:
    """For each i, add `fractions[i]` of the path to `nodes[i]` to `effects[rows[i]]`.

    `links` has each node's parent and the feature that the parent tests. `changes`, of shape
    (nodes, outputs), has its value minus the parent's. `output_indices` selects each row's output.
    """
    i: index
    with cython.nogil:
        for i in range(rows.shape[0]):
            row: index = rows[i]
            node: index = nodes[i]
            while node:
                effects[row, links[node, 1]] += fractions[i] * changes[node, output_indices[row]]
                node = links[node, 0]


def find_top_effects(
    effects: cython.double[:, ::1],
    is_signed: cython.bint,
    min_effect: real,
    top_features: cython.int[:, ::1],
    top_effects: cython.double[:, ::1],
) -> None:
    """Insert each row's largest effects above `min_effect`, in descending order.

    The outputs have shape (count, rows), and start as -1 and 0. Unless `is_signed`, effects are
    compared by their absolute values.
    """
    row: index
    feature: index
    count: index = top_features.shape[0]
    with cython.nogil:
        for row in range(effects.shape[0]):
            for feature in range(effects.shape[1]):
                size: real = effects[row, feature] if is_signed else abs(effects[row, feature])
                if size <= max(min_effect, abs(top_effects[count - 1, row])):
                    continue
                rank: index = count - 1
                while rank and size > abs(top_effects[rank - 1, row]):
                    top_features[rank, row] = top_features[rank - 1, row]
                    top_effects[rank, row] = top_effects[rank - 1, row]
                    rank -= 1
                top_features[rank, row], top_effects[rank, row] = feature, effects[row, feature]
