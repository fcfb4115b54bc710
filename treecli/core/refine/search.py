"""Search for the tree of lowest cost, by lookahead and tree alternating optimization.

The cost is the loss plus a penalty for each leaf. See `kernels/tree_optimizer.py`.
"""

from collections.abc import Callable, Iterator
from math import log2, sqrt
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.constants import UNBOUNDED
from treecli.core.grow.histogram.binned_tree import BinnedTree
from treecli.core.grow.histogram.binning import ByteArray
from treecli.core.kernels.tree_optimizer import TreeOptimizer
from treecli.core.refine.distillation import DistillationDataset
from treecli.core.refine.synthetic_samples import estimate_row_cost

_COST_TOLERANCE = 1e-13
# A search's work is rows × cost per row × log₂(nodes)². Within this limit, which is a few seconds,
# it increases its *breadth*: the number of candidate splits per node, and of passes over the tree.
_WORK_LIMIT, _MAX_BREADTH = 5e7, 3
# Candidate splits are compared on a sample of a node's rows: this many cells, or at least this many
# rows. Teacher labels have little noise, so fewer cells suffice.
_SAMPLE_CELLS, _SAMPLE_CELLS_WITH_TEACHER, _MIN_SAMPLE_ROWS = 1_500_000, 150_000, 2_500
# Greedy growth stops at a split that gains less than this fraction of `marginal_gain`.
_MIN_GAIN_FRACTION = 0.2
# A leaf with this many real rows, or this fraction of them if that is fewer, has twice the penalty.
_SMALL_LEAF_ROWS, _SMALL_LEAF_FRACTION = 6, 0.01
_REGROW_PASS_COUNT = 3
# On a small table, near-equal roots would alternate with the seed. So the greedy root is replaced
# only by one that saves the penalty of this many leaves.
_ROOT_MARGIN_LEAVES = 2.5


class Region(NamedTuple):
    """What a node passes to its subtree."""

    row_indices: IntArray
    depth: int = 0
    # The range that monotone constraints leave for the first output.
    bounds: tuple[float, float] = UNBOUNDED


class ScoredTree(NamedTuple):
    """A tree in breadth-first order, with its cost on the rows that it was fitted to."""

    tree: BinnedTree
    # Per node: the mean label, the coefficients of a row's loss, and its `Region`'s bounds.
    outputs: FloatArray
    constants: FloatArray
    slopes: FloatArray
    bounds: FloatArray
    cost: float
    # The part of `cost` that is not loss.
    penalty: float
    leaf_count: int
    # The loss that the least useful leaf had to save.
    marginal_gain: float

    def compute_losses(self, leaves: IntArray, labels: FloatArray) -> FloatArray:
        """Return each row's loss at its leaf. `labels` has a vector or a class for each row."""
        if labels.ndim == 1:
            return np.asarray(self.constants[leaves] - self.slopes[leaves, labels.astype(np.int64)])
        return np.asarray(self.constants[leaves] - np.vecdot(self.slopes[leaves], labels))


class TreeSearch:
    """The searches on one distillation dataset. Each thread needs its own instance."""

    def __init__(
        self, distillation: DistillationDataset, check_interrupt: Callable[[], None]
    ) -> None:
        self.distillation, self.check_interrupt = distillation, check_interrupt
        self.builder = distillation.config.make_builder(check_interrupt)
        self.optimizer = TreeOptimizer(distillation, self.builder)
        self.initial_tree = distillation.make_initial_tree()
        self.all_rows = np.arange(distillation.row_count, dtype=np.int32)
        has_teacher, real_row_count = (
            distillation.has_synthetic_samples,
            distillation.dataset.row_count,
        )
        sample_cells = _SAMPLE_CELLS_WITH_TEACHER if has_teacher else _SAMPLE_CELLS
        self.sample_size = max(
            sample_cells // estimate_row_cost(distillation.dataset), _MIN_SAMPLE_ROWS
        )
        self.min_lookahead_rows = 0.0
        self.small_leaf_rows = min(_SMALL_LEAF_ROWS, _SMALL_LEAF_FRACTION * real_row_count)
        # `marginal_gain` is the loss that one more leaf would have to save.
        self.leaf_penalty = self.marginal_gain = self.min_gain = 0.0

    def grow_greedy_path(self, leaf_penalties: FloatArray, max_leaves: int) -> list[ScoredTree]:
        """Return the best subtree of one greedy tree at each of the ascending `leaf_penalties`."""
        self.leaf_penalty = self.marginal_gain = leaf_penalties[0]
        self._load_tree(self.initial_tree)
        self._grow_leaves(2 * max_leaves)
        path = []
        for leaf_penalty in leaf_penalties.tolist():
            self.leaf_penalty = self.marginal_gain = leaf_penalty
            self._set_leaf_rules()
            path.append(self._prune_tree(max_leaves))
        return path

    def search_tree(self, leaf_penalty: float, max_leaves: int, work_fraction: float) -> ScoredTree:
        """Return the tree of lowest cost that the search finds within `max_leaves`.

        `work_fraction` is the fraction of `_WORK_LIMIT` that this search may use.
        """
        self.leaf_penalty = self.marginal_gain = leaf_penalty
        self._load_tree(self.initial_tree)
        self._grow_leaves(max_leaves)
        larger = self._prune_tree(max_leaves + max_leaves // 4 + 1)
        best = self._prune_tree(max_leaves)
        # Where the limit binds, a leaf is worth more than its penalty.
        if larger.leaf_count > best.leaf_count:
            self.marginal_gain += (best.cost - larger.cost) / (larger.leaf_count - best.leaf_count)
        dataset = self.distillation.dataset
        row_cost = len(dataset.features) * max(dataset.output_size / 2, 1) ** 0.25 + 8
        work = len(self.all_rows) * row_cost * log2(2 * best.leaf_count) ** 2
        # With a teacher, a wider search lowers the cost but not the held-out loss.
        has_teacher = self.distillation.has_synthetic_samples
        work_ratio = 1 if has_teacher else work_fraction * _WORK_LIMIT / work
        breadth = int(np.clip(work_ratio, 1, _MAX_BREADTH))
        if work_ratio > 1:
            # Under a penalty in place of the limit, leaves can move between subtrees.
            self.leaf_penalty = self.marginal_gain
            tree = self._improve_subtrees(best, 2 * max_leaves, breadth)
            self.leaf_penalty = leaf_penalty
            best = self._regrow_and_optimize(tree, max_leaves)
        elif work_ratio < 1:
            # Compare candidates on smaller samples, and only near the root.
            sample_size = max(int(len(self.all_rows) * work_ratio / 2), _MIN_SAMPLE_ROWS)
            self.sample_size = min(self.sample_size, sample_size)
            self.min_lookahead_rows = len(self.all_rows) * (1 - work_ratio) ** 2 / 4
        return self._regrow_and_optimize(
            self._improve_subtrees(best, max_leaves, breadth), max_leaves
        )

    def resize_tree(self, scored: ScoredTree, leaf_penalty: float, max_leaves: int) -> ScoredTree:
        """Prune `scored` for a higher penalty or a lower limit, and reoptimize its splits."""
        self.leaf_penalty = leaf_penalty
        self.marginal_gain = max(leaf_penalty, scored.marginal_gain)
        self._load_tree(scored.tree)
        return self._optimize_splits(max_leaves, 1)

    def iter_extensions(
        self, scored: ScoredTree, leaf_penalty: float, sizes: list[int]
    ) -> Iterator[ScoredTree]:
        """Grow `scored` greedily, and yield its best subtree for each of the descending `sizes`."""
        self.leaf_penalty = self.marginal_gain = leaf_penalty
        self._load_tree(scored.tree)
        self._grow_leaves(sizes[0])
        return map(self._prune_tree, sizes)

    def _set_leaf_rules(self, sample_fraction: float = 1) -> None:
        """Scale the penalties for `sample_fraction` of a node's rows.

        A sample has that fraction of the loss but more noise, so they scale by its square root.
        """
        scale, min_leaf = sqrt(sample_fraction), self.distillation.min_leaf
        small_leaf_penalty = self.marginal_gain * (self.small_leaf_rows * sample_fraction) ** 2
        if sample_fraction < 1:
            # A valid leaf may have no real row in the sample.
            min_leaf = max(min_leaf * sample_fraction - self.distillation.dataset.weights.min(), 0)
        self.optimizer.set_leaf_rules(
            self.leaf_penalty * scale, small_leaf_penalty * scale, min_leaf, sample_fraction == 1
        )
        # For two classes, the splitter's gain is half the decrease in the Brier score.
        gain_scale = 0.5 if self.distillation.dataset.output_size == 2 else 1
        self.min_gain = _MIN_GAIN_FRACTION * self.marginal_gain * scale * gain_scale

    def _load_tree(
        self,
        tree: BinnedTree,
        root: int = 0,
        region: Region | None = None,
        sample_fraction: float = 1,
    ) -> None:
        self.check_interrupt()
        self._set_leaf_rules(sample_fraction)
        self.optimizer.load_tree(tree, root, region or Region(self.all_rows))

    def _grow_leaves(self, max_leaves: int) -> None:
        """Grow each leaf greedily beyond `max_leaves`, so that pruning has a choice."""
        self.optimizer.grow_leaves(self.min_gain, min(2 * max_leaves, len(self.all_rows)))

    def _prune_tree(self, max_leaves: int) -> ScoredTree:
        cost, penalty, leaf_count = self.optimizer.prune_tree(max_leaves)
        *fields, outputs, constants, slopes, bounds = self.optimizer.get_arrays()
        return ScoredTree(
            BinnedTree(*fields),
            outputs,
            constants,
            slopes,
            bounds,
            cost,
            penalty,
            leaf_count,
            self.marginal_gain,
        )

    def _optimize_splits(
        self, max_leaves: int, pass_count: int, regrows: bool = False
    ) -> ScoredTree:
        """Prune the loaded tree, and return the best tree of up to `pass_count` passes over it."""
        best = self._prune_tree(max_leaves)
        for _ in range(pass_count):
            self.optimizer.optimize_splits()
            if regrows:
                self._grow_leaves(max_leaves)
            previous, best = best, min(best, self._prune_tree(max_leaves), key=_get_cost)
            if previous.cost - best.cost < self.marginal_gain / 20:
                break
        return best

    def _regrow_and_optimize(self, tree: BinnedTree, max_leaves: int) -> ScoredTree:
        self._load_tree(tree)
        self._grow_leaves(max_leaves)
        return self._optimize_splits(max_leaves, _REGROW_PASS_COUNT, regrows=True)

    def _improve_subtrees(self, scored: ScoredTree, max_leaves: int, breadth: int) -> BinnedTree:
        """Top-down, replace each subtree with the best that starts from a candidate split."""
        tree, spare_leaves = scored.tree, max_leaves - scored.leaf_count
        queue = [(0, Region(self.all_rows))]
        for node, region in queue:
            leaf_budget, row_indices = tree.count_leaves(node) + spare_leaves, region.row_indices
            is_small = leaf_budget < 3 or len(row_indices) < self.min_lookahead_rows
            if region.depth >= self.distillation.max_depth or is_small:
                continue
            self._load_tree(tree, node, region)
            best = self._prune_tree(leaf_budget)
            has_margin = node == 0 and self.distillation.has_synthetic_samples
            max_cost = best.cost - _ROOT_MARGIN_LEAVES * self.leaf_penalty * has_margin
            if best.tree.feature[0] < self.distillation.first_forced_feature:
                for candidate in self._iter_best_candidates(
                    best.tree, region, leaf_budget, breadth
                ):
                    if candidate.cost < min(best.cost - _COST_TOLERANCE, max_cost):
                        best = candidate
            tree = tree.replace_subtree(node, best.tree)
            spare_leaves = leaf_budget - best.leaf_count
            if left := tree.left_child.item(node):
                goes_right = tree.find_right_rows(self.distillation.binned, node, row_indices)
                for branch, (lower, upper) in enumerate(best.bounds[1:3]):
                    child_rows = row_indices.compress(goes_right == branch)
                    queue.append(
                        (left + branch, Region(child_rows, region.depth + 1, (lower, upper)))
                    )
        return tree

    def _iter_best_candidates(
        self, tree: BinnedTree, region: Region, max_leaves: int, breadth: int
    ) -> Iterator[ScoredTree]:
        """Complete each candidate split greedily, and yield the best `breadth` trees, optimized."""
        row_indices = region.row_indices
        stride = len(row_indices) // self.sample_size + 1
        sample, trials = (
            region._replace(row_indices=np.ascontiguousarray(row_indices[::stride])),
            {},
        )
        self.builder.set_root_bounds(*region.bounds)
        for feature, branches in self._iter_candidate_splits(tree, row_indices, breadth):
            if (key := (feature, (branches == 1).tobytes())) not in trials:
                stump = BinnedTree.from_splits(3, [(0, feature, 1, branches)])
                self._load_tree(stump, 0, sample, 1 / stride)
                self._grow_leaves(max_leaves)
                trials[key] = self._prune_tree(max_leaves)
        for trial in sorted(trials.values(), key=_get_cost)[:breadth]:
            if trial.leaf_count > 1:
                self._load_tree(trial.tree, 0, region)
                if stride > 1:
                    self._grow_leaves(max_leaves)
                yield self._optimize_splits(max_leaves, min(breadth, 2))

    def _iter_candidate_splits(
        self, tree: BinnedTree, row_indices: IntArray, breadth: int
    ) -> Iterator[tuple[int, ByteArray]]:
        """Yield the features' best splits, the splits of `tree`'s children, and quantile cuts."""
        binned = self.distillation.binned
        self.builder.search_each_feature(row_indices, self.distillation.weights)
        stumps = self.builder.take_nodes()
        features = np.argsort(-stumps.gain, kind="stable")[: 2 * breadth + 1]
        splits = [
            (feature, stumps.get_branches(feature, binned.mapper))
            for feature in features[stumps.feature[features] >= 0].tolist()
        ]
        yield from splits
        for child in (np.flatnonzero(tree.left_child[1:3]) + 1).tolist():
            yield tree.feature.item(child), tree.get_branches(child, binned.mapper)
        for feature, branches in splits[:breadth]:
            if not binned.mapper.features[feature].is_nominal:
                codes = binned.get_codes(feature, row_indices)
                left_counts = np.bincount(codes, minlength=len(branches))[:-1].cumsum()
                for quantile in np.arange(1, breadth + 1) / (breadth + 1):
                    last_left_code = np.abs(left_counts - left_counts[-1] * quantile).argmin()
                    goes_right = np.arange(len(left_counts)) > last_left_code
                    yield feature, np.append(goes_right, branches[-1]).astype(np.uint8)


def _get_cost(scored: ScoredTree) -> float:
    return scored.cost
