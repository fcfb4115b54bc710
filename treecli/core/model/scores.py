"""A model's evaluation scores and their serialized form. See docs/scores.md."""

from dataclasses import dataclass

import msgspec

# A margin is significant if it exceeds this many standard errors.
SIGNIFICANCE_STANDARD_ERRORS = 2
# Scores that differ by less than this are equal.
SCORE_TIE_TOLERANCE = 1e-12


@dataclass(frozen=True, kw_only=True)
class Score:
    """Accuracy, R² or deviance explained, its standard error, and a constant prediction's score."""

    score: float
    error: float
    baseline: float
    rows: int
    # AUC is for the positive class; None unless the rows have both positives and negatives.
    auc: float | None = None
    auc_error: float | None = None
    brier: float | None = None
    rmse: float | None = None
    mae: float | None = None
    # For a Poisson model: the mean deviance, and the observed and predicted totals.
    deviance: float | None = None
    events: float | None = None
    expected: float | None = None
    # With class weights: the total misclassification cost, its standard error, and the cost of the
    # best constant prediction.
    cost: float | None = None
    cost_error: float | None = None
    baseline_cost: float | None = None

    @property
    def baseline_margin(self) -> tuple[float, float]:
        """The improvement over the baseline, and its standard error.

        With class weights this is the relative cost reduction; otherwise, the score difference.
        """
        if self.cost is None or self.baseline_cost is None or self.cost_error is None:
            return self.score - self.baseline, self.error
        scale = self.baseline_cost or 1
        return (self.baseline_cost - self.cost) / scale, self.cost_error / scale

    @property
    def beats_baseline(self) -> bool:
        return is_significant(*self.baseline_margin)

    @property
    def ranks_above_chance(self) -> bool:
        return self.auc is not None and is_significant(self.auc - 0.5, self.auc_error or 0)


def is_significant(margin: float, standard_error: float) -> bool:
    return margin > max(SIGNIFICANCE_STANDARD_ERRORS * standard_error, SCORE_TIE_TOLERANCE)


@dataclass(frozen=True, kw_only=True)
class HeldOutScore(Score):
    # 1 means a single hold-out, and 0 a forest's out-of-bag rows.
    folds: int
    # Balanced accuracy; None for regression.
    mean_recall: float | None
    # The number of duplicate rows, each held out together with its first occurrence.
    repeats: int = 0
    # If identical rows may or may not be duplicates: the score when they are held out together.
    score_if_copies: float | None = None
    # The number of groups in the group column.
    groups: int | None = None
    # Whether each row was predicted from earlier rows only.
    by_time: bool = False
    # A column that could be either the group column or a feature, and the score in each role.
    ambiguous_column: str | None = None
    score_on_known_values: float | None = None
    score_on_new_values: float | None = None


class StoredHeldOutScore(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """New fields need a default, so that older model files still load."""

    score: float
    error: float
    baseline: float
    rows: int
    folds: int
    mean_recall: float | None
    repeats: int
    auc: float | None = None
    auc_error: float | None = None
    brier: float | None = None
    rmse: float | None = None
    mae: float | None = None
    deviance: float | None = None
    events: float | None = None
    expected: float | None = None
    cost: float | None = None
    cost_error: float | None = None
    baseline_cost: float | None = None
    score_if_copies: float | None = None
    groups: int | None = None
    by_time: bool = False
    ambiguous_column: str | None = None
    score_on_known_values: float | None = None
    score_on_new_values: float | None = None

    @staticmethod
    def from_score(held_out: HeldOutScore) -> StoredHeldOutScore:
        return msgspec.convert(held_out, StoredHeldOutScore, from_attributes=True)

    def to_score(self) -> HeldOutScore:
        return msgspec.convert(self, HeldOutScore, from_attributes=True)
