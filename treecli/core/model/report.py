"""The fit report: options, scores and diagnostics stored with a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.model.distributions import Distribution
from treecli.core.model.growth_trace import GrowthTrace
from treecli.core.model.scores import HeldOutScore


@dataclass(frozen=True)
class ErrorCurve:
    """The cross-validated error of each subtree on the pruning path, largest subtree first."""

    leaves: IntArray
    error: FloatArray
    standard_error: FloatArray


@dataclass(frozen=True)
class SizeScore:
    """The held-out score of trees with at most `leaves` leaves."""

    leaves: int
    score: float
    auc: float | None = None
    # With class weights: the total misclassification cost.
    cost: float | None = None


@dataclass(frozen=True)
class BoostingRound:
    """One boosting round: its tree's weighted error and its weight in the ensemble."""

    error: float
    weight: float


@dataclass(frozen=True)
class Report:
    algo: str
    # The learner's options, including defaults.
    options: Mapping[str, Any]
    rows: int
    # The names of all features passed to the learner, including unused ones.
    features: tuple[str, ...]
    # Excluded columns, each mapped to the reason for its exclusion.
    left_out: Mapping[str, str] = field(default_factory=dict)
    # The column whose groups were held out together. Format 2 may name it only in `left_out`.
    group: str | None = None
    # Whether row weights are frequency weights, which count independent observations.
    weights_are_counts: bool = False
    folds: int = 0
    seed: int = 0
    # The total weight of misclassified training rows; None for regression.
    train_errors: float | None = None
    held_out: HeldOutScore | None = None
    # The score on the validation set that selected the tree size, if one was provided.
    validation: HeldOutScore | None = None

    # The pruning method: cv, error-based, validation or none.
    prune: str = "none"
    grown_leaves: int = 0
    too_small_to_prune: bool = False
    # Whether the leaf limit, rather than pruning, determined the tree size.
    reached_leaf_limit: bool = False
    error_curve: ErrorCurve | None = None

    # For a refined tree: the held-out scores by size, in ascending order, and those of a forest.
    sizes: tuple[SizeScore, ...] = ()
    forest_score: float | None = None
    forest_auc: float | None = None
    # For an optimal tree: whether the search completed, and the greedy tree's training errors.
    proven: bool | None = None
    greedy_errors: float | None = None
    # For boosting: the rounds, and the reason for early stopping, if any.
    rounds: tuple[BoostingRound, ...] = ()
    stopped: str = ""
    # For a forest: the decrease in out-of-bag score when each feature is permuted.
    permutation_importance: Mapping[str, float] | None = None

    # One for each input column that the model uses. Models in formats 1 and 2 have none.
    distributions: tuple[Distribution, ...] = ()

    # The remaining fields are not serialized.
    notes: tuple[str, ...] = ()
    growth_trace: GrowthTrace | None = None
    # For boosting on a small dataset: the row weights before each round and after the last.
    row_weights: tuple[FloatArray, ...] = ()

    @property
    def group_name(self) -> str | None:
        return self.group or next(
            (name for name, reason in self.left_out.items() if reason == "group"), None
        )
