# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Top-down and bottom-up passes over the nodes of a tree. Arrays are indexed by node.

Children have higher indices than their parent, so a bottom-up pass iterates in reverse.
"""

import cython
import numpy as np

index = cython.typedef(cython.Py_ssize_t)


def sum_subtrees(parent: cython.longlong[::1], values: cython.double[::1]) -> None:
    """Add to each node's value the values of all its descendants, in place."""
    node: index
    for node in range(parent.shape[0] - 1, 0, -1):
        values[parent[node]] += values[node]


def sum_paths(parent: cython.longlong[::1], values: cython.double[::1]) -> None:
    """Add to each node's value the values of all its ancestors, in place."""
    node: index
    for node in range(1, parent.shape[0]):
        values[node] += values[parent[node]]


def order_breadth_first(
    left_child: cython.int[::1], roots: cython.longlong[::1], order: cython.longlong[::1]
) -> None:
    """Fill `order` with the nodes of each binary tree in `roots`, in breadth-first order.

    `left_child` is 0 at a leaf. The right child is `left_child` + 1.
    """
    tree: index
    position: index = 0
    with cython.nogil:
        for tree in range(roots.shape[0]):
            order[position] = roots[tree]
            queue_stop: index = position + 1
            while position < queue_stop:
                child: index = left_child[order[position]]
                if child:
                    order[queue_stop], order[queue_stop + 1] = child, child + 1
                    queue_stop += 2
                position += 1


def minimize_along_paths(parent: cython.longlong[::1], values: cython.double[::1]) -> None:
    """Replace each node's value with the minimum on its path from the root, in place."""
    node: index
    for node in range(1, parent.shape[0]):
        values[node] = min(values[node], values[parent[node]])


def accumulate_subtree_costs(
    parent: cython.longlong[::1], leaf_cost: cython.double[::1], subtree_cost: cython.double[::1]
) -> None:
    """Add each node's min(`leaf_cost`, `subtree_cost`) to its parent's `subtree_cost`."""
    node: index
    for node in range(parent.shape[0] - 1, 0, -1):
        subtree_cost[parent[node]] += min(leaf_cost[node], subtree_cost[node])


def compute_effective_alphas(
    first_child: cython.longlong[::1], risk_reduction: cython.double[::1], alpha: cython.double[::1]
) -> None:
    """Set `alpha` to the cost-complexity parameter at which each node's best subtree is a leaf.

    `first_child` has shape (node_count + 1,). `risk_reduction` holds the risk that each node's own
    split removes, and is overwritten. A group of splits has

        alpha = total risk reduction / number of leaves added

    Each node starts a group with its own split, and absorbs every descendant group whose alpha is
    at least the group's current alpha. The remaining groups are kept in a skew max-heap keyed by
    alpha, so the pass takes O(n log n).
    """
    node_count: index = risk_reduction.shape[0]
    added_leaves: cython.double[::1] = np.zeros(node_count)
    heap_children: cython.longlong[:, ::1] = np.full((node_count, 2), -1, np.int64)
    node: index
    child: index
    with cython.nogil:
        for node in range(node_count - 1, -1, -1):
            if first_child[node] == first_child[node + 1]:
                continue
            heap_root: index = -1
            for child in range(first_child[node], first_child[node + 1]):
                if added_leaves[child]:
                    heap_root = merge_heaps(heap_children, alpha, heap_root, child)
            added_leaves[node] = first_child[node + 1] - first_child[node] - 1
            while heap_root >= 0 and alpha[heap_root] >= risk_reduction[node] / added_leaves[node]:
                risk_reduction[node] += risk_reduction[heap_root]
                added_leaves[node] += added_leaves[heap_root]
                heap_root = merge_heaps(
                    heap_children, alpha, heap_children[heap_root, 0], heap_children[heap_root, 1]
                )
            alpha[node] = risk_reduction[node] / added_leaves[node]
            heap_children[node, 0] = heap_root


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def merge_heaps(
    heap_children: cython.longlong[:, ::1], key: cython.double[::1], node: index, other_node: index
) -> index:
    """Merge the skew max-heaps rooted at `node` and `other_node`, and return the new root.

    `heap_children` has shape (node_count, 2). An index of -1 is an empty heap.
    """
    if node < 0 or other_node < 0:
        return max(node, other_node)
    if key[node] < key[other_node]:
        node, other_node = other_node, node
    root: index = node
    while other_node >= 0:
        next_node: index = heap_children[node, 1]
        heap_children[node, 1] = heap_children[node, 0]
        if next_node < 0 or key[next_node] < key[other_node]:
            next_node, other_node = other_node, next_node
        heap_children[node, 0] = next_node
        node = next_node
    return root
