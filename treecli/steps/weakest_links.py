"""The per-step calculations of cost-complexity (weakest link) pruning, for `prune --steps`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treecli.core.prune.cost_complexity import PruningPath


class PruningCandidate(NamedTuple):
    """An inner node t. Risks are in the units of `PruningPath.risk`, not normalized."""

    node: int
    # R(t) and R(Tₜ): the risk of the node as a leaf, and the total risk of its subtree's leaves.
    leaf_risk: float
    subtree_risk: float
    leaf_count: int
    # g(t) = (R(t) − R(Tₜ)) / (leaf_count − 1), divided by the total training weight.
    effective_alpha: float
    is_weakest: bool


def iter_pruning_candidates(path: PruningPath) -> Iterator[list[PruningCandidate]]:
    """Yield the inner nodes, breadth first, of each subtree on `path` except the last."""
    tree = path.tree
    for step in range(len(path.alpha) - 1):
        is_inner = path.collapse_step > step
        is_leaf = ~is_inner & is_inner[tree.parent]
        subtree_risks = tree.sum_subtrees(path.risk * is_leaf)
        leaf_counts = tree.sum_subtrees(is_leaf)
        candidates = []
        for node in np.flatnonzero(is_inner).tolist():
            risk_reduction = max(path.risk[node] - subtree_risks[node], 0)
            alpha = float(risk_reduction / (leaf_counts[node] - 1) / tree.weight[0])
            # A descendant of a weakest link is removed with it, regardless of its own alpha.
            is_collapsed = path.collapse_step[node] == step + 1
            is_topmost = node == 0 or path.collapse_step[tree.parent[node]] > step + 1
            if is_collapsed and is_topmost:
                alpha = float(path.alpha[step + 1])
            candidates.append(
                PruningCandidate(
                    node,
                    float(path.risk[node]),
                    float(subtree_risks[node]),
                    int(leaf_counts[node]),
                    alpha,
                    bool(is_collapsed and is_topmost),
                )
            )
        yield candidates
