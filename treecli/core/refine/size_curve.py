"""The held-out score by tree size, from which a user can choose `--max-leaves`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from treecli.core.model.report import SizeScore
from treecli.core.model.scores import HeldOutScore, Score
from treecli.core.refine.search import ScoredTree, TreeSearch

# The sizes are powers of two. Of those above `_MAX_LISTED_SIZE`, at most one is reported.
_MIN_SIZE, _MAX_LISTED_SIZE, _MAX_SIZE = 4, 64, 4_096
# Limits on the largest size: its training rows per leaf, and its leaves × outputs.
_MIN_ROWS_PER_LEAF, _MAX_OUTPUT_CELLS = 4, 100_000


def list_sizes(row_count: int, output_size: int) -> list[int]:
    """Return the leaf counts to evaluate, in descending order."""
    max_size = min(_MAX_SIZE, row_count // _MIN_ROWS_PER_LEAF, _MAX_OUTPUT_CELLS // output_size)
    return [_MIN_SIZE << shift for shift in range((max_size // _MIN_SIZE).bit_length())][::-1]


def iter_trees_by_size(
    search: TreeSearch, scored: ScoredTree, sizes: Sequence[int], min_penalty: float
) -> Iterator[ScoredTree]:
    """Yield a tree within each of the descending `sizes`, by extending or pruning `scored`."""
    if larger_sizes := [size for size in sizes if size > scored.leaf_count]:
        yield from search.iter_extensions(scored, min_penalty, larger_sizes)
    for size in sizes[len(larger_sizes) :]:
        scored = search.resize_tree(scored, min_penalty, size)
        yield scored


def select_size_scores(
    scores_by_size: dict[int, HeldOutScore], leaf_count: int, held_out: HeldOutScore
) -> tuple[SizeScore, ...]:
    """Return the small sizes, the fitted tree's, and the smallest that is about the best.

    That is within one standard error. `held_out` is the score of the fitted tree, which has
    `leaf_count` leaves.
    """
    # A cost is a total, and the other sizes may have been scored on a sample of the rows.
    scores_by_size = {
        size: replace(score, cost=score.cost and score.cost * held_out.rows / score.rows)
        for size, score in scores_by_size.items()
    } | {leaf_count: held_out}
    best_metric, standard_error = max(map(_get_metric, scores_by_size.values()))
    sufficient_size = min(
        size
        for size, score in scores_by_size.items()
        if _get_metric(score)[0] >= best_metric - standard_error
    )
    return tuple(
        SizeScore(size, score.score, score.auc, score.cost)
        for size, score in sorted(scores_by_size.items())
        if size <= _MAX_LISTED_SIZE or size in (leaf_count, sufficient_size)
    )


def _get_metric(score: Score) -> tuple[float, float]:
    """Return the AUC if there is one, or else the negated cost or the score, with its error."""
    if score.auc is not None:
        return score.auc, score.auc_error or 0
    if score.cost is not None:
        return -score.cost, score.cost_error or 0
    return score.score, score.error
