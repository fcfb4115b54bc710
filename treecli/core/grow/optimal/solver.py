"""Improve a tree until it is proven optimal or the deadline passes."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from time import monotonic
from typing import Any

import numpy as np

from treecli.core.arrays import IntArray
from treecli.core.grow.optimal.axes import WEIGHT_UNIT, SearchAxes
from treecli.core.grow.optimal.nested_tree import NestedTree, ValueSplit, compute_depth
from treecli.core.kernels.optimal_search import LEAF, SHALLOWER, BranchAndBound
from treecli.core.workers import MIN_CELLS_FOR_THREADS, WorkerPool

# Subtrees up to this depth are searched again, for the fewest leaves at the same error.
_MAX_SIMPLIFY_DEPTH = 3
# Ranks break ties between equal errors. Axes are ranked from 0 in search order. The initial upper
# bound ranks before all of them, followed by the shallower tree.
_UPPER_BOUND_RANK, _SHALLOWER_RANK = -2, -1


class OptimalTreeSolver:
    """Anytime solver for optimal trees. Errors are in the integer weights of `SearchAxes`."""

    def __init__(
        self, axes: SearchAxes, workers: WorkerPool, deadline: float, callback: Callable[[], None]
    ) -> None:
        self.axes, self.dataset, self.workers = axes, axes.dataset, workers
        self.deadline, self.callback = deadline, callback
        self.has_timed_out = False

    def solve(
        self, initial_tree: NestedTree | None, row_indices: IntArray, depth: int
    ) -> tuple[NestedTree | None, bool]:
        """Return the best tree found from `initial_tree`, and whether it is optimal for `depth`.

        Shallower searches run first. They give the final search a tight upper bound, and leave a
        good tree if it times out.
        """
        best_tree = initial_tree
        for subtree_depth in range(1, depth + 1):
            # A shallower tree is preferred at equal error.
            best_tree = self._improve_tree(
                best_tree,
                row_indices,
                subtree_depth,
                accepts_ties=compute_depth(best_tree) > subtree_depth,
            )
            if subtree_depth < depth:
                best_tree = self._improve_subtrees(best_tree, row_indices, depth, subtree_depth)
        is_proven = not self.has_timed_out or not self.compute_error(best_tree, row_indices)
        return self._minimize_leaves(best_tree, row_indices), is_proven

    def compute_error(self, tree: NestedTree | None, row_indices: IntArray) -> int:
        if tree:
            left_rows, right_rows = tree.split.partition_rows(self.dataset, row_indices)
            return self.compute_error(tree.left, left_rows) + self.compute_error(
                tree.right, right_rows
            )
        class_totals = np.zeros(self.dataset.output_size, np.int64)
        np.add.at(class_totals, self.axes.labels[row_indices], self.axes.weights[row_indices])
        return int(class_totals.sum() - class_totals.max())

    def _improve_subtrees(
        self, tree: NestedTree | None, row_indices: IntArray, depth: int, subtree_depth: int
    ) -> NestedTree | None:
        """Optimize the bottom `subtree_depth` of `depth` levels, keeping the splits above them."""
        if depth == subtree_depth or not tree:
            return self._improve_tree(tree, row_indices, subtree_depth)
        left_rows, right_rows = tree.split.partition_rows(self.dataset, row_indices)
        return NestedTree(
            tree.split,
            self._improve_subtrees(tree.left, left_rows, depth - 1, subtree_depth),
            self._improve_subtrees(tree.right, right_rows, depth - 1, subtree_depth),
        )

    def _minimize_leaves(
        self, tree: NestedTree | None, row_indices: IntArray, is_root: bool = True
    ) -> NestedTree | None:
        """Return a tree with the same error whose shallow subtrees have the fewest leaves.

        Those subtrees are searched from scratch, so that they do not depend on thread timing.
        """
        depth = compute_depth(tree)
        if not tree or depth == 1:
            return tree
        # Searching the root again would double the time, unless it is shallow.
        if depth <= (2 if is_root else _MAX_SIMPLIFY_DEPTH):
            return self._improve_tree(tree, row_indices, depth, accepts_ties=True, split_penalty=1)
        left_rows, right_rows = tree.split.partition_rows(self.dataset, row_indices)
        return NestedTree(
            tree.split,
            self._minimize_leaves(tree.left, left_rows, False),
            self._minimize_leaves(tree.right, right_rows, False),
        )

    def _improve_tree(
        self,
        tree: NestedTree | None,
        row_indices: IntArray,
        depth: int,
        accepts_ties: bool = False,
        split_penalty: int = 0,
    ) -> NestedTree | None:
        """Return the best tree of `depth` if it has less error than `tree`, or else `tree`.

        With `accepts_ties`, a tree with equal error also replaces `tree`.
        """
        if self.check_deadline():
            return tree
        upper_bound = self.compute_error(tree, row_indices) + (WEIGHT_UNIT if accepts_ties else 0)
        encoded_tree = (
            _ParallelSearch(self, row_indices, depth, upper_bound, split_penalty).find_best_tree()
            if upper_bound
            else None
        )
        return tree if encoded_tree is None else self._decode_tree(encoded_tree, row_indices, depth)

    def _decode_tree(
        self, encoded_tree: IntArray, row_indices: IntArray, depth: int
    ) -> NestedTree | None:
        """Convert the preorder encoding from `BranchAndBound` to a `NestedTree`."""
        axis, row, includes_missing = encoded_tree[0].tolist()
        subtree_size = 2 ** (depth - 1) - 1
        if axis == LEAF:
            return None
        if axis == SHALLOWER:
            return self._decode_subtree(encoded_tree[1:], row_indices, depth - 1)
        feature, missing_first = self.axes.axes[axis]
        value = float(self.dataset.values[feature, row])
        missing_go_to_left = (
            includes_missing or np.isnan(value)
            if self.dataset.features[feature].is_nominal
            else missing_first
        )
        split = ValueSplit(feature, value, bool(missing_go_to_left))
        left_rows, right_rows = split.partition_rows(self.dataset, row_indices)
        return NestedTree(
            split,
            self._decode_subtree(encoded_tree[1:], left_rows, depth - 1),
            self._decode_subtree(encoded_tree[1 + subtree_size :], right_rows, depth - 1),
        )

    def _decode_subtree(
        self, encoded_tree: IntArray, row_indices: IntArray, depth: int
    ) -> NestedTree | None:
        if depth > 1:
            return self._decode_tree(encoded_tree, row_indices, depth)
        # The search stores only the error of a bottom-level split. Recomputing the split is fast.
        encoded_stump = (
            _ParallelSearch(
                self, row_indices, 1, self.compute_error(None, row_indices), 0, has_deadline=False
            ).find_best_tree()
            if depth
            else None
        )
        return None if encoded_stump is None else self._decode_tree(encoded_stump, row_indices, 1)

    def check_deadline(self) -> bool:
        """Call `callback`, and return whether `deadline` has passed."""
        self.callback()
        self.has_timed_out |= monotonic() > self.deadline
        return self.has_timed_out


class _ParallelSearch:
    """Search of one node, with its axes distributed over threads. Ties go to the lowest rank."""

    def __init__(
        self,
        solver: OptimalTreeSolver,
        row_indices: IntArray,
        depth: int,
        upper_bound: int,
        split_penalty: int,
        has_deadline: bool = True,
    ) -> None:
        self.solver = solver
        self.depth = depth
        self.split_penalty = split_penalty
        self.has_deadline = has_deadline
        self.is_outside = np.ones(solver.dataset.row_count, np.uint8)
        self.is_outside[row_indices] = 0
        cell_count = len(row_indices) * len(solver.axes.axes)
        uses_threads = depth > 2 or (depth == 2 and cell_count > MIN_CELLS_FOR_THREADS)
        self.thread_count = (
            min(solver.workers.thread_count, len(solver.axes.axes)) if uses_threads else 1
        )
        # The best error and encoded tree so far for each rank.
        self.errors_by_rank = {_UPPER_BOUND_RANK: upper_bound}
        self.trees_by_rank: dict[int, IntArray] = {}

    def find_best_tree(self) -> IntArray | None:
        """Return the best encoded tree, or None if no error is below the upper bound."""
        with suppress(TimeoutError), closing(_SearchWorker(self)) as first_worker:
            lower_bounds = first_worker.branch_and_bound.search_shallower()
            first_worker.publish_best_tree()
            # The best root axes for a shallower tree are likely to be good at this depth too.
            ranked_axes = enumerate(np.argsort(lower_bounds, kind="stable").tolist())

            def run_thread(thread_index: int) -> None:
                with (
                    suppress(TimeoutError),
                    closing(_SearchWorker(self) if thread_index else first_worker) as worker,
                ):
                    if thread_index:
                        worker.branch_and_bound.search_shallower()
                    worker.search_axes(ranked_axes)

            self.solver.workers.map(run_thread, range(self.thread_count))
        _, best_rank = min((error, rank) for rank, error in self.errors_by_rank.items())
        return self.trees_by_rank.get(best_rank)


class _SearchWorker:
    """One thread's state in a `_ParallelSearch`."""

    def __init__(self, parallel_search: _ParallelSearch) -> None:
        self.parallel_search, self.rank = parallel_search, _SHALLOWER_RANK
        axes = parallel_search.solver.axes
        self.branch_and_bound: Any = BranchAndBound(
            axes,
            parallel_search.is_outside,
            parallel_search.depth,
            parallel_search.split_penalty,
            self.poll_upper_bound,
        )

    def close(self) -> None:
        """Break the reference cycle through `poll_upper_bound`, to free the arrays immediately."""
        self.branch_and_bound = None

    def search_axes(self, ranked_axes: Iterator[tuple[int, int]]) -> None:
        for rank, axis in ranked_axes:
            self.rank = rank
            try:
                self.branch_and_bound.try_axis(axis)
            finally:
                self.publish_best_tree()

    def publish_best_tree(self) -> None:
        error, encoded_tree = self.branch_and_bound.get_best_tree()
        if error < self.parallel_search.errors_by_rank[_UPPER_BOUND_RANK]:
            self.parallel_search.errors_by_rank[self.rank] = error
            self.parallel_search.trees_by_rank[self.rank] = encoded_tree

    def poll_upper_bound(self) -> int:
        """Publish this thread's best tree, and return the error that it must now be below."""
        if self.parallel_search.has_deadline and self.parallel_search.solver.check_deadline():
            raise TimeoutError
        self.publish_best_tree()
        # A tie with a higher rank is a win, so add 1 to its error.
        return min(
            error + int(rank > self.rank)
            for rank, error in self.parallel_search.errors_by_rank.copy().items()
        )
