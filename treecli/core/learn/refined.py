"""A small tree, found by lookahead search and distilled from a teacher. See docs/algorithms.md."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.dataset import Dataset
from treecli.core.evaluate.cross_validation import FoldPredictions, score_fold_predictions
from treecli.core.evaluate.folds import Fold, make_folds, make_test_subsets, select_tuning_subsets
from treecli.core.grow.params import GrowthParams
from treecli.core.learn.job import FitJob, get_option_names
from treecli.core.learn.options import FitRequest
from treecli.core.model.model import Model
from treecli.core.model.report import Report
from treecli.core.refine import reference_forest, size_curve
from treecli.core.refine.distillation import DistillationDataset, distill_teacher
from treecli.core.refine.final_tree import build_final_tree
from treecli.core.refine.pair_selection import SCREENING_ROWS, select_pairs
from treecli.core.refine.penalty_selection import PenaltyGrid, ValidationCurve
from treecli.core.refine.search import TreeSearch
from treecli.core.refine.search_table import SearchTable
from treecli.core.refine.synthetic_samples import (
    SyntheticSamples,
    get_final_synthetic_sample_count,
    get_synthetic_sample_count,
)
from treecli.core.schema import Column
from treecli.core.tree.traversal import predict_outputs
from treecli.core.tree.tree import Tree
from treecli.errors import OptionError

# A larger table is searched on a sample of this many rows, or of this many per requested leaf.
SAMPLE_ROWS, _SAMPLE_ROWS_PER_LEAF = 100_000, 200
# The most rows of each test subset that select the size, and score other sizes and the forest.
_SUBSET_SAMPLE_ROWS = 20_000
_BYTES_PER_SAMPLE_CELL = 25
# A second score, such as that without duplicates, gets this fraction of the search's work limit.
_SCORE_ONLY_WORK_FRACTION = 0.25


@dataclass(frozen=True)
class RefinedOptions:
    max_depth: int | None
    max_leaves: int | None
    min_leaf: float | None
    pairs: bool | None


OPTIONS = (*get_option_names(RefinedOptions), "monotone", "force")


class _TrainingSet(NamedTuple):
    """The training rows of a fold, or all the rows, as positions in the `SearchTable`."""

    positions: IntArray
    # With the teacher's synthetic samples, if there are any, and then without them.
    distillations: list[DistillationDataset]
    # Indexed by [test subset][distillation].
    curves: list[list[ValidationCurve]]
    # Those of the teacher's forest, if there is a teacher and the fit needs a score.
    forest_predictions: list[FoldPredictions]


class _SearchTask(NamedTuple):
    """One tree search, and the test subsets that its tree predicts at each leaf penalty."""

    # None for the final tree.
    fold_index: int | None
    positions: IntArray
    distillation: DistillationDataset
    subsets_by_penalty: dict[float, list[IntArray]]


class _SearchResult(NamedTuple):
    tree: Tree
    # The pair features, which follow the table's features in the tree's numbering.
    pairs: tuple[Column, ...]
    predictions: list[FoldPredictions]
    # For each size of the curve: the tree's leaf count, and its predictions.
    curve: list[tuple[int, FoldPredictions]]


def check_request(request: FitRequest) -> None:
    if request.steps:
        raise OptionError(
            "--steps shows greedy growth or boosting, so it is not for --algo refined."
        )


def estimate_memory(dataset: Dataset, job: FitJob) -> int:
    """Return the bytes that the search needs beyond `Algorithm.bytes_per_cell`."""
    sample_size = _get_sample_size(dataset, job.get_options(RefinedOptions, dataset))
    return sample_size * len(dataset.features) * _BYTES_PER_SAMPLE_CELL


def _get_sample_size(dataset: Dataset, options: RefinedOptions) -> int:
    row_count = dataset.row_count
    # A sample could not guarantee a leaf's minimum size, or rows in each forced branch.
    if options.min_leaf or dataset.forced_splits:
        return row_count
    return min(max(SAMPLE_ROWS, _SAMPLE_ROWS_PER_LEAF * (options.max_leaves or 0)), row_count)


def fit_model(dataset: Dataset, job: FitJob) -> Model:
    refiner, workers = _Refiner(dataset, job), job.workers
    full_set, fold_sets, curves = refiner.prepare_training_sets()
    choice = refiner.penalty_grid.choose_penalty(curves)
    if len(refiner.folds) == 1 and dataset.times is None and not choice.allows_splits:
        # One hold-out may be too small to confirm a weak signal.
        refiner.assign_folds(allows_holdout=False)
        full_set, fold_sets, curves = refiner.prepare_training_sets()
        choice = refiner.penalty_grid.choose_penalty(curves)
    distillation = full_set.distillations[choice.distillation_index]
    tasks = [_SearchTask(None, full_set.positions, distillation, {choice.leaf_penalty: []})]
    if job.needs_score:
        tasks += refiner.plan_fold_searches(fold_sets, curves)
    workers.begin_stage("Refining", len(tasks))
    final_result, *fold_results = workers.map_with_progress(refiner.search_tree, tasks)
    leaf_count = final_result.tree.leaf_count
    report = job.make_report(
        dataset,
        asdict(refiner.options),
        prune="cv" if refiner.folds else "none",
        grown_leaves=leaf_count,
        reached_leaf_limit=leaf_count == refiner.penalty_grid.max_leaves > 1,
    )
    if fold_results:
        report = refiner.add_scores(report, fold_sets, fold_results)
    table = refiner.table.add_pairs(final_result.pairs)
    return table.make_model(final_result.tree, dataset, report)


class _Refiner:
    def __init__(self, dataset: Dataset, job: FitJob) -> None:
        self.job, self.options = job, job.get_options(RefinedOptions, dataset)
        self.growth_params = GrowthParams(
            max_depth=self.options.max_depth, min_leaf=self.options.min_leaf
        )
        self.table = SearchTable.from_dataset(dataset, job.seed)
        self.rows = rows = self.table.rows
        max_leaves = self.options.max_leaves
        self.sample_size = _get_sample_size(rows, self.options)
        self.penalty_grid = PenaltyGrid.from_dataset(rows, self.sample_size, max_leaves)
        sizes = size_curve.list_sizes(self.sample_size, rows.output_size)
        self.curve_sizes = [size for size in sizes if size > rows.forced_split_count]
        if job.is_score_only:
            self.curve_sizes = []
        self.assign_folds(allows_holdout=True)

    def assign_folds(self, allows_holdout: bool) -> None:
        job = self.job
        fold_count = job.fold_count if self.options.max_leaves else job.tuning_fold_count
        self.folds: list[Fold] = make_folds(self.rows, fold_count, job.seed, allows_holdout)
        self.test_subsets = make_test_subsets(self.rows, self.folds) if self.folds else []

    def prepare_training_sets(
        self,
    ) -> tuple[_TrainingSet, list[_TrainingSet], list[list[ValidationCurve]]]:
        """Return the set of all rows, that of each fold, and the curves of each test subset."""
        workers = self.job.workers
        workers.begin_stage("Validating", len(self.folds) + 1)
        # BLAS rounding can depend on the thread count, which would change the teacher.
        with threadpool_limits(1, "blas"):
            full_set, *fold_sets = workers.map_with_progress(
                self.prepare_training_set, [None, *range(len(self.folds))]
            )
        return full_set, fold_sets, [curves for each in fold_sets for curves in each.curves]

    def prepare_training_set(self, fold_index: int | None) -> _TrainingSet:
        """Build the distillation datasets of a fold, or of all rows if `fold_index` is None."""
        table, job = self.table, self.job
        if fold_index is None:
            positions = np.arange(self.rows.row_count)
            sample_count = get_final_synthetic_sample_count(self.rows)
        else:
            positions = np.flatnonzero(self.folds[fold_index].train)
            sample_count = get_synthetic_sample_count(self.rows)
        dataset = table.sample_rows(positions, self.sample_size)

        def choose_pairs(samples: SyntheticSamples | None) -> tuple[Column, ...]:
            if not self.options.pairs:
                return ()
            screening_rows = table.sample_rows(positions, SCREENING_ROWS)
            return select_pairs(screening_rows, table.loss, samples, job.workers.report_progress)

        distill = partial(DistillationDataset.from_dataset, dataset, table.loss, self.growth_params)
        pairs, forest_predictions = choose_pairs(None), []
        distillations = [distill(None, pairs)]
        if sample_count:
            teacher, samples = distill_teacher(dataset, pairs, sample_count, job.seed, job.workers)
            if fold_index is not None and job.needs_score:
                predict = teacher.predict_forest_outputs
                forest_predictions = self._predict_with_forest(fold_index, predict)
            distillations.insert(0, distill(samples, choose_pairs(samples)))
        curves = [] if fold_index is None else self._compute_curves(fold_index, distillations)
        return _TrainingSet(positions, distillations, curves, forest_predictions)

    def _get_test_subsets(self, fold_index: int) -> list[IntArray]:
        return [positions for index, positions in self.test_subsets if index == fold_index]

    def _compute_curves(
        self, fold_index: int, distillations: list[DistillationDataset]
    ) -> list[list[ValidationCurve]]:
        grid, curves = self.penalty_grid, []
        paths = [
            TreeSearch(distillation, self.job.workers.report_progress).grow_greedy_path(
                grid.leaf_penalties, grid.max_leaves
            )
            for distillation in distillations
        ]
        for positions in self._get_test_subsets(fold_index):
            test_set = self.table.sample_rows(positions, _SUBSET_SAMPLE_ROWS)
            curves.append(
                [
                    ValidationCurve.from_path(path, distillation, test_set)
                    for path, distillation in zip(paths, distillations, strict=True)
                ]
            )
        return curves

    def _predict_with_reference_forests(self) -> list[FoldPredictions]:
        workers, predictions = self.job.workers, []
        workers.begin_stage("Scoring", len(self.folds) * reference_forest.TREE_COUNT)
        for fold_index, fold in enumerate(self.folds):
            forest = reference_forest.fit_reference_forest(
                self.table, np.flatnonzero(fold.train), self.job.seed, workers
            )
            predictions += self._predict_with_forest(fold_index, forest.predict_outputs)
        return predictions

    def _predict_with_forest(
        self, fold_index: int, predict: Callable[[FloatArray], FloatArray]
    ) -> list[FoldPredictions]:
        fold_predictions = []
        for subset in self._get_test_subsets(fold_index):
            positions = subset[:_SUBSET_SAMPLE_ROWS]
            outputs = predict(self.table.select_rows(positions).values)
            outputs = self.table.decode_outputs(outputs, is_balanced=False)
            fold_predictions.append(
                FoldPredictions.from_outputs(self.rows, fold_index, positions, outputs)
            )
        return fold_predictions

    def plan_fold_searches(
        self, fold_sets: list[_TrainingSet], curves: list[list[ValidationCurve]]
    ) -> list[_SearchTask]:
        """Return tasks that predict each test subset at the penalty that the others select."""
        tasks: dict[tuple[int, int], _SearchTask] = {}
        for subset_index, (fold_index, positions) in enumerate(self.test_subsets):
            distillation_index, leaf_penalty = self.penalty_grid.choose_penalty(
                select_tuning_subsets(self.rows, self.folds, curves, subset_index)
            )
            fold_set = fold_sets[fold_index]
            distillation = fold_set.distillations[distillation_index]
            task = tasks.setdefault(
                (fold_index, distillation_index),
                _SearchTask(fold_index, fold_set.positions, distillation, {}),
            )
            task.subsets_by_penalty.setdefault(leaf_penalty, []).append(positions)
        return list(tasks.values())

    def search_tree(self, task: _SearchTask) -> _SearchResult:
        """Search at the task's lowest leaf penalty, and prune that tree for each higher one."""
        fold_index, max_leaves = task.fold_index, self.penalty_grid.max_leaves
        pairs = task.distillation.pairs
        search = TreeSearch(task.distillation, self.job.workers.report_progress)
        min_penalty = min(task.subsets_by_penalty)
        work_fraction = 1 if fold_index is None else 1 / len(self.folds)
        work_fraction *= _SCORE_ONLY_WORK_FRACTION if self.job.is_score_only else 1
        searched = scored = search.search_tree(min_penalty, max_leaves, work_fraction)
        table = self.table.add_pairs(pairs)
        if fold_index is None:
            tree = build_final_tree(scored, task.distillation, table, task.positions)
            return _SearchResult(tree, pairs, [], [])
        predictions = []
        for leaf_penalty, test_subsets in sorted(task.subsets_by_penalty.items()):
            if leaf_penalty > min_penalty:
                scored = search.resize_tree(scored, leaf_penalty, max_leaves)
            tree = build_final_tree(scored, task.distillation, table, task.positions)
            positions = np.concatenate(test_subsets)
            outputs = predict_outputs(tree, table.values, table.order[positions])
            predictions.append(
                FoldPredictions.from_outputs(self.rows, fold_index, positions, outputs)
            )
        subsets = chain.from_iterable(task.subsets_by_penalty.values())
        positions = np.concatenate([subset[:_SUBSET_SAMPLE_ROWS] for subset in subsets])
        binned = task.distillation.bin_values(self.table.select_rows(positions).values)
        row_indices, curve = np.arange(len(positions), dtype=np.int32), []
        for scored in size_curve.iter_trees_by_size(
            search, searched, self.curve_sizes, self.penalty_grid.leaf_penalties[0]
        ):
            leaves = scored.tree.find_leaves(binned, row_indices, 0)
            outputs = table.decode_outputs(scored.outputs)[leaves]
            part = FoldPredictions.from_outputs(self.rows, fold_index, positions, outputs)
            curve.append((scored.leaf_count, part))
        return _SearchResult(tree, pairs, predictions, curve)

    def add_scores(
        self, report: Report, fold_sets: list[_TrainingSet], results: list[_SearchResult]
    ) -> Report:
        held_out = score_fold_predictions(
            self.rows, [part for result in results for part in result.predictions]
        )
        if self.job.is_score_only:
            return replace(report, held_out=held_out)
        forest_predictions = [part for each in fold_sets for part in each.forest_predictions]
        forest_score = score_fold_predictions(
            self.rows, forest_predictions or self._predict_with_reference_forests()
        )
        scores_by_size = {}
        for entries in zip(*(result.curve for result in results), strict=True):
            leaf_counts, parts = zip(*entries, strict=True)
            scores_by_size[max(leaf_counts)] = score_fold_predictions(self.rows, parts)
        return replace(
            report,
            held_out=held_out,
            sizes=size_curve.select_size_scores(scores_by_size, report.grown_leaves, held_out),
            forest_score=forest_score.score,
            forest_auc=forest_score.auc,
        )
