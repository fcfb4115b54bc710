"""ID3, C4.5 and CART: grow a tree greedily, then prune it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from treecli.core import limits
from treecli.core.dataset import Dataset
from treecli.core.evaluate.cross_validation import compute_held_out_score
from treecli.core.evaluate.folds import Fold, make_folds
from treecli.core.grow.forced_growth import make_forced_grower
from treecli.core.grow.histogram.single_tree import HistogramTreeFactory, can_use_histograms
from treecli.core.grow.params import GrowthParams
from treecli.core.grow.presorted.tree_factory import PresortedTreeFactory
from treecli.core.learn.job import FitJob, get_option_names
from treecli.core.learn.option_specs import OPTION_SPECS
from treecli.core.learn.options import FitRequest
from treecli.core.learn.spurious_splits import describe_spurious_splits
from treecli.core.model.model import Model
from treecli.core.prune.cost_complexity import PruningPath, compute_validation_errors
from treecli.core.prune.cross_validated import CrossValidatedPruner
from treecli.core.prune.error_based import prune_by_error
from treecli.core.tree.monotone import enforce_monotonicity
from treecli.core.tree.rates import RatePrior
from treecli.core.tree.tree import Tree
from treecli.errors import OptionError

MIN_ROWS_TO_PRUNE, _MIN_ROWS_TO_PRUNE_RATES = 50, 20

# Above this class count, the trees' per-class weights take more memory than the table.
_MEMORY_CHECK_CLASS_COUNT, _BYTES_PER_NODE_CLASS = 100, 13


@dataclass(frozen=True, kw_only=True)
class GreedyOptions(GrowthParams):
    prune: str
    confidence: float
    se_rule: float


OPTIONS = (*get_option_names(GreedyOptions), "validation", "monotone", "force")


def check_request(request: FitRequest) -> None:
    provided = request.options
    if "validation" in provided and "prune" in provided:
        raise OptionError(f"--validation and --prune {provided['prune']} both choose the size.")
    missing, split, prune, criterion = (
        provided.get(name, OPTION_SPECS[name].get_default(request.algo or "cart"))
        for name in ("missing", "split", "prune", "criterion")
    )
    prune = "validation" if "validation" in provided else prune
    if missing == "surrogate" and split == "multiway":
        raise OptionError("--missing surrogate needs two-way splits. Add --split subset.")
    requires_classification = request.algo in ("id3", "c45") or prune == "error-based"
    if criterion == "squared-error" and (requires_classification or request.class_weight):
        raise OptionError(
            "--criterion squared-error is for regression, and id3, c45, --prune error-based and "
            "--class-weight are for classes. Use --algo cart without them."
        )
    if request.is_poisson and split == "purest":
        raise OptionError("--split purest does not go with Poisson deviance. Use --split subset.")
    if "confidence" in provided and prune != "error-based":
        raise OptionError("--confidence applies only to --prune error-based.")
    if "se_rule" in provided and prune != "cv":
        raise OptionError("--se-rule applies only to --prune cv.")
    conflicts = {
        f"--algo {request.algo}": request.algo in ("id3", "c45"),
        "--steps": request.steps,
        "--prune error-based": prune == "error-based",
    }
    monotone_conflicts = conflicts | {
        f"--missing {missing}": missing != "learned",
        f"--split {split}": split not in ("subset", "value"),
        "--criterion gain-ratio": criterion == "gain-ratio",
    }
    for name, flags in (("force", conflicts), ("monotone", monotone_conflicts)):
        if name in provided and (flag := next(filter(flags.get, flags), None)):
            raise OptionError(f"--{name} does not go with {flag}. Leave one of them out.")


def resolve_options(dataset: Dataset, job: FitJob) -> GreedyOptions:
    options = replace(job.get_options(GreedyOptions, dataset), c45_rules=job.algo == "c45")
    options = replace(options, criterion="poisson") if dataset.schema.is_poisson else options
    return replace(options, prune="validation") if "validation" in job.options else options


def fit_model(dataset: Dataset, job: FitJob) -> Model:
    options, workers = resolve_options(dataset, job), job.workers
    # A row with an exposure may total many cases, so a few such rows can choose a size.
    min_row_count = _MIN_ROWS_TO_PRUNE_RATES if dataset.schema.exposure else MIN_ROWS_TO_PRUNE
    is_too_small = options.prune == "cv" and dataset.row_count < min_row_count
    if is_too_small:
        options = replace(options, prune="none")
    folds = make_folds(dataset, job.tuning_fold_count, job.seed) if options.prune == "cv" else []
    if (
        dataset.output_size > _MEMORY_CHECK_CLASS_COUNT
        and options.max_depth is None
        and options.max_leaves is None
    ):
        node_count = 2 * dataset.weights.sum() / max(options.min_leaf or 0, dataset.weights.mean())
        limits.check_memory(
            (len(folds) + 1) * node_count * dataset.output_size * _BYTES_PER_NODE_CLASS,
            f"A fully grown tree for {dataset.output_size:,} classes, with {len(folds)} folds,",
            "Set --min-leaf or --max-depth.",
        )
    workers.begin_stage("Growing", dataset.row_count + sum(int(fold.train.sum()) for fold in folds))
    is_presorted = job.steps or not can_use_histograms(options, dataset.output_size)
    factory = (PresortedTreeFactory if is_presorted else HistogramTreeFactory)(
        dataset, options, workers
    )
    if dataset.forced_splits:
        grow_tree = make_forced_grower(dataset, options, factory.grow_on_subset)
        fold_trees = workers.map(grow_tree, [fold.train for fold in folds])
        unpruned_tree, growth_trace = grow_tree(np.ones(dataset.row_count, bool)), None
    else:
        fold_trees = workers.map(lambda fold: factory.grow_on_subset(fold.train), folds)
        unpruned_tree, growth_trace = factory.grow_on_all_rows(job.steps)
    if dataset.schema.is_poisson:
        floor_outputs = RatePrior.from_dataset(dataset).floor_outputs
        unpruned_tree, *fold_trees = map(floor_outputs, (unpruned_tree, *fold_trees))
    unpruned_tree, *fold_trees = (
        enforce_monotonicity(tree, dataset.schema) for tree in (unpruned_tree, *fold_trees)
    )
    model = prune_tree(dataset, job, options, unpruned_tree, folds, fold_trees)
    return model.update_report(too_small_to_prune=is_too_small, growth_trace=growth_trace)


def prune_tree(
    dataset: Dataset,
    job: FitJob,
    options: GreedyOptions,
    unpruned_tree: Tree,
    folds: Sequence[Fold],
    fold_trees: Sequence[Tree],
) -> Model:
    """Prune `unpruned_tree` as `options.prune` specifies, and return its model.

    `fold_trees[i]` was grown on the training rows of `folds[i]`.
    """
    tree, error_curve, held_out, workers = unpruned_tree, None, None, job.workers
    if folds and options.prune == "cv":
        pruner = CrossValidatedPruner(dataset, folds, fold_trees, options.se_rule, workers)
        tree, error_curve = pruner.prune_tree(unpruned_tree)
        if job.needs_score:
            held_out = compute_held_out_score(
                dataset, folds, pruner.predict_held_out(unpruned_tree)
            )
    elif job.validation:
        path = PruningPath.from_tree(unpruned_tree)
        tree = path.get_subtree(
            compute_validation_errors(path, job.validation, workers).choose_step()
        )
    elif options.prune == "error-based":
        tree = prune_by_error(
            unpruned_tree,
            dataset,
            np.arange(dataset.row_count),
            options,
            options.confidence,
            workers,
        )
    uses_subset_search = options.split == "subset" and options.criterion in (
        "gini",
        "squared-error",
    )
    report = job.make_report(
        dataset,
        asdict(options),
        held_out=held_out,
        prune=options.prune,
        grown_leaves=unpruned_tree.leaf_count,
        reached_leaf_limit=tree.leaf_count == options.max_leaves,
        error_curve=error_curve,
        notes=describe_spurious_splits(unpruned_tree, dataset) if uses_subset_search else (),
    )
    return Model.from_trees(dataset, tree, report)
