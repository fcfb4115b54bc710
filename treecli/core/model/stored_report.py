"""Serialization of the fit report."""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from treecli.core.model.distributions import Distribution
from treecli.core.model.report import BoostingRound, ErrorCurve, Report, SizeScore
from treecli.core.model.scores import StoredHeldOutScore
from treecli.core.model.validation import require

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]


class StoredCurve(msgspec.Struct, forbid_unknown_fields=True):
    leaves: list[Count]
    error: list[float]
    standard_error: list[float]


class StoredRound(msgspec.Struct, forbid_unknown_fields=True):
    error: float
    weight: float


class StoredSize(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    leaves: Count
    score: float
    auc: float | None = None
    cost: float | None = None


class StoredReport(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """New fields need a default, so that older model files still load."""

    algo: str
    options: dict[str, Any]
    rows: Count
    features: tuple[str, ...]
    left_out: dict[str, str] = {}
    group: str | None = None
    weights_are_counts: bool = False
    folds: int = 0
    seed: int = 0
    train_errors: float | None = None
    held_out: StoredHeldOutScore | None = None
    validation: StoredHeldOutScore | None = None
    prune: Literal["cv", "error-based", "validation", "none"] = "none"
    grown_leaves: Count = 0
    too_small_to_prune: bool = False
    reached_leaf_limit: bool = False
    error_curve: StoredCurve | None = None
    sizes: tuple[StoredSize, ...] = ()
    forest_score: float | None = None
    forest_auc: float | None = None
    proven: bool | None = None
    greedy_errors: float | None = None
    rounds: tuple[StoredRound, ...] = ()
    stopped: str = ""
    permutation_importance: dict[str, float] | None = None
    distributions: tuple[Distribution, ...] = ()

    @staticmethod
    def from_report(report: Report) -> StoredReport:
        fields = {name: getattr(report, name) for name in StoredReport.__struct_fields__}
        curve = report.error_curve
        fields |= {
            "held_out": report.held_out and StoredHeldOutScore.from_score(report.held_out),
            "validation": report.validation and StoredHeldOutScore.from_score(report.validation),
            "error_curve": curve
            and StoredCurve(*(array.tolist() for array in vars(curve).values())),
            "sizes": tuple(StoredSize(**vars(size)) for size in report.sizes),
            "rounds": tuple(
                StoredRound(**vars(boosting_round)) for boosting_round in report.rounds
            ),
        }
        return StoredReport(**fields)

    def to_report(self) -> Report:
        fields: dict[str, Any] = msgspec.structs.asdict(self) | {
            "held_out": self.held_out and self.held_out.to_score(),
            "validation": self.validation and self.validation.to_score(),
            "sizes": tuple(SizeScore(**msgspec.structs.asdict(size)) for size in self.sizes),
            "rounds": tuple(
                BoostingRound(boosting_round.error, boosting_round.weight)
                for boosting_round in self.rounds
            ),
        }
        if curve := self.error_curve:
            has_equal_lengths = len(curve.leaves) == len(curve.error) == len(curve.standard_error)
            require(has_equal_lengths, "the arrays of report.error_curve differ in length")
            fields["error_curve"] = ErrorCurve(
                np.array(curve.leaves, np.int64),
                np.array(curve.error),
                np.array(curve.standard_error),
            )
        return Report(**fields)
