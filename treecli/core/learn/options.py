"""Validate the options of a fit before any row is read, and choose its algorithm."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from treecli.core.learn.option_specs import OPTION_SPECS, ROW_LIMIT, format_flag, validate_option
from treecli.core.learn.registry import ALGORITHMS
from treecli.errors import OptionError
lazy from treecli.core.kernels import sorting

MIN_ROWS_TO_REFINE = 50
# Refining stores a probability per class per row, and has too few leaves to predict more classes.
_MAX_CLASSES_TO_REFINE = 100
# Options that every algorithm accepts.
_COMMON_OPTION_NAMES = ("class_weight", "positive", "seed")
OPTION_NAMES = frozenset({"algo", *OPTION_SPECS})


@dataclass(frozen=True)
class FitRequest:
    """The validated options of a fit, as the user provided them."""

    # None defers to `choose_algorithm`.
    algo: str | None = None
    # The learner-specific options that the user provided, without defaults.
    options: Mapping[str, Any] = field(default_factory=dict)
    class_weight: str | Mapping[Any, float] | None = None
    positive: object = None
    # None means the algorithm's default.
    requested_fold_count: int | None = None
    seed: int = OPTION_SPECS["seed"].default
    steps: bool = False
    # The option that asks for Poisson deviance, if any.
    poisson_flag: str = ""

    @staticmethod
    def from_options(
        options: Mapping[str, Any],
        has_validation: bool = False,
        steps: bool = False,
        has_exposure: bool = False,
    ) -> FitRequest:
        provided = {name: value for name, value in options.items() if value is not None}
        algo = provided.pop("algo", None)
        if algo is not None:
            algo = str(algo).lower().replace(".", "")
            if algo not in ALGORITHMS:
                names = ", ".join(ALGORITHMS)
                raise OptionError(f"--algo must be one of {names}, not {options['algo']!r}.")
        provided = {name: validate_option(name, value) for name, value in provided.items()}
        provided = {
            name: value
            for name, value in provided.items()
            if (value not in ([], {}) and value is not False) or name == "positive"
        }
        if poisson_flag := find_poisson_flag(provided.get("criterion"), has_exposure):
            provided.pop("criterion", None)
        common_options = {
            name: provided.pop(name) for name in _COMMON_OPTION_NAMES if name in provided
        }
        common_options["requested_fold_count"] = provided.pop("folds", None)
        if has_validation:
            provided["validation"] = True
        request = FitRequest(
            algo, provided, steps=steps, poisson_flag=poisson_flag, **common_options
        )
        request._check_options()
        return request

    def _check_options(self) -> None:
        algo = self.algo or ("cart" if self._requires_greedy_growth else "refined")
        learner = ALGORITHMS[algo].learner
        for name in self.options:
            if name not in learner.OPTIONS:
                supporting_algorithms = [
                    other for other in ALGORITHMS if name in ALGORITHMS[other].learner.OPTIONS
                ]
                cause = "" if self.algo or algo != "cart" else ", which another option selects"
                raise OptionError(
                    f"{format_flag(name)} is not for {algo}{cause}. It is for --algo "
                    f"{', '.join(supporting_algorithms)}."
                )
        if self.is_poisson and (flag := self._find_classification_flag()):
            raise OptionError(f"{self.poisson_flag} is for counts, and {flag} is for classes.")
        if hasattr(learner, "check_request"):
            learner.check_request(self)

    def choose_algorithm(self, row_count: float, class_count: int = 0) -> str:
        if self.algo:
            return self.algo
        if "pairs" in self.options:
            return "refined"
        # With uncompiled kernels, fitting a refined tree's teacher would take hours.
        can_refine = (
            row_count >= MIN_ROWS_TO_REFINE
            and class_count <= _MAX_CLASSES_TO_REFINE
            and sorting.COMPILED
        )
        return "refined" if can_refine and not self._requires_greedy_growth else "cart"

    @property
    def _requires_greedy_growth(self) -> bool:
        return self.steps or any(
            name == "validation" or OPTION_SPECS[name].selects_cart for name in self.options
        )

    def resolve_fractional_limits(self, total_weight: float) -> FitRequest:
        """Return the request with row limits below 1 converted from fractions to row counts."""
        row_limits = {
            name: round(fraction * total_weight, 9)
            for name, spec in OPTION_SPECS.items()
            if spec.value_type is ROW_LIMIT and 0 < (fraction := self.options.get(name, 0)) < 1
        }
        return replace(self, options={**self.options, **row_limits})

    @property
    def fold_count(self) -> int:
        return (
            OPTION_SPECS["folds"].default
            if self.requested_fold_count is None
            else self.requested_fold_count
        )

    @property
    def is_poisson(self) -> bool:
        return bool(self.poisson_flag)

    @property
    def implied_task(self) -> tuple[str, str] | None:
        """The task that the options require and the option that requires it, or None."""
        if self.is_poisson:
            return "regression", self.poisson_flag
        if self.options.get("criterion") == "squared-error":
            return "regression", "--criterion squared-error"
        flag = self._find_classification_flag()
        return ("classification", flag) if flag else None

    def _find_classification_flag(self) -> str:
        if self.algo and ALGORITHMS[self.algo].is_classification_only:
            return f"--algo {self.algo}"
        if criterion := self.options.get("criterion"):
            return f"--criterion {criterion}"
        if self.options.get("prune") == "error-based":
            return "--prune error-based"
        if self.positive is not None:
            return "--positive"
        return "--class-weight" if self.class_weight else ""


def find_poisson_flag(criterion: str | None, has_exposure: bool) -> str:
    """Return the option that asks for Poisson deviance, or "" if none does."""
    if has_exposure and criterion not in (None, "poisson"):
        raise OptionError(f"--exposure needs --criterion poisson, not {criterion}.")
    return "--exposure" if has_exposure else "--criterion poisson" * (criterion == "poisson")
