"""Tree layout that packs sibling subtrees as closely as their contours allow."""

from collections.abc import Sequence


def compute_node_centers(
    parents: Sequence[int], breadths: Sequence[float], spacing: float
) -> list[float]:
    """Return each node's center on the axis perpendicular to depth.

    `breadths` are the nodes' sizes on that axis, and `spacing` is the minimum distance between
    neighbors. `parents` must list each parent before its children.
    """
    children: list[list[int]] = [[] for _ in parents]
    for node, parent in enumerate(parents[1:], 1):
        children[parent].append(node)
    offsets = [0.0] * len(parents)
    # A subtree's contour: its (low, high) extent at each level, relative to its root's center.
    contours: dict[int, list[tuple[float, float]]] = {}
    for node in reversed(range(len(parents))):
        merged_contour: list[tuple[float, float]] = []
        for child in children[node]:
            contour = contours.pop(child)
            required_shifts = (
                high - low + spacing
                for (_, high), (low, _) in zip(merged_contour, contour, strict=False)
            )
            offsets[child] = shift = max(required_shifts, default=0.0)
            for level, (low, high) in enumerate(contour):
                merged_low = (
                    merged_contour[level][0] if level < len(merged_contour) else low + shift
                )
                merged_contour[level : level + 1] = [(merged_low, high + shift)]
        midpoint = offsets[children[node][-1]] / 2 if children[node] else 0
        for child in children[node]:
            offsets[child] -= midpoint
        node_extent = (-breadths[node] / 2, breadths[node] / 2)
        contours[node] = [
            node_extent,
            *((low - midpoint, high - midpoint) for low, high in merged_contour),
        ]
    root_center = -min(low for low, _ in contours[0])
    centers = [root_center] * len(parents)
    for node, parent in enumerate(parents[1:], 1):
        centers[node] = centers[parent] + offsets[node]
    return centers
