"""Each learner option's type, default, validation and help.

The command line is built from these, and the learners and the cluster read them.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from treecli.errors import OptionError
from treecli.messages import quote_text


class ValueType(NamedTuple):
    # The type that the command line parses the argument as.
    python_type: type
    metavar: str
    # Completes the error message "--option must be ...".
    description: str
    # Returns a built-in Python value that a model file can store, or None if the value is invalid.
    convert: Callable[[Any], Any]
    choices: tuple[str, ...] = ()
    is_repeatable: bool = False


def _make_choice_type(*choices: str) -> ValueType:
    description = f"one of {', '.join(choices)}"
    return ValueType(
        str, "", description, lambda value: value if value in choices else None, choices
    )


def _make_integer_type(minimum: int) -> ValueType:
    def convert_integer(value: Any) -> int | None:
        return int(value) if hasattr(value, "__index__") and minimum <= value < 2**63 else None

    return ValueType(int, "N", f"a whole number from {minimum} to 9e18", convert_integer)


def _make_float_type(
    metavar: str, maximum: float | None = None, minimum: float = 1e-9
) -> ValueType:
    """Return a float type for [`minimum`, `maximum`], or for [0, inf) if `maximum` is None."""

    def convert_float(value: Any) -> float | None:
        if not hasattr(value, "__float__"):
            return None
        is_valid = 0 <= value < math.inf if maximum is None else minimum <= value <= maximum
        return float(value) if is_valid else None

    description = f"from {minimum:g} to {maximum:,}" if maximum else "a number of 0 or more"
    return ValueType(float, metavar, description, convert_float)


def _convert_row_limit(value: Any) -> float | None:
    if isinstance(value, str):
        with suppress(ValueError):
            if not value.endswith("%"):
                value = float(value)
            elif float(value[:-1]) < 100:
                value = float(value[:-1]) / 100
    return float(value) if hasattr(value, "__float__") and 0 <= value < math.inf else None


def _convert_fold_count(value: Any) -> Any:
    return None if value == 1 else _make_integer_type(0).convert(value)


def _convert_max_features(value: Any) -> int | float | str | None:
    """Convert to an int (a count), a float (a fraction) or "sqrt". So 1 differs from 1.0."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = int(value) if value.isdecimal() else float(value)
    if hasattr(value, "__index__") and value >= 1:
        return int(value)
    if hasattr(value, "__float__") and 0 < value <= 1:
        return float(value)
    return "sqrt" if value == "sqrt" else None


def _convert_class_weight(value: Any) -> Any:
    weights = value.values() if isinstance(value, Mapping) else [value == "balanced"]
    is_valid = all(hasattr(weight, "__float__") and 1e-12 <= weight <= 1e12 for weight in weights)
    return value if is_valid else None


def _convert_texts(value: Any) -> list[str] | None:
    texts = [value] if isinstance(value, str) else value
    is_valid = isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts)
    return list(texts) if is_valid else None


def _convert_directions(value: Any) -> dict[str, str] | None:
    """Convert a mapping, or texts of the form COL=up, to {column: "up" or "down"}."""
    if isinstance(value, Mapping):
        value = [f"{name}={direction}" for name, direction in value.items()]
    if (texts := _convert_texts(value)) is None:
        return None
    directions: dict[str, str] = {}
    for text in texts:
        name, _, direction = text.rpartition("=")
        name, direction = name.strip(), direction.strip().lower()
        if not name or direction not in ("up", "down"):
            return None
        if directions.setdefault(name, direction) != direction:
            raise OptionError(f"--monotone gives {quote_text(name)} both up and down.")
    return directions


_DIRECTIONS = ValueType(str, "COL=up|down", "COL=up or COL=down", _convert_directions, (), True)
_FORCED_PATHS = ValueType(str, "PATH", "tests joined by ' and '", _convert_texts, (), True)
_FLAG = ValueType(bool, "", "True or False", lambda x: bool(x) if x in (True, False) else None)
CONSTRAINT_NAMES = ("monotone", "force")
ROW_LIMIT = ValueType(
    str, "N|SHARE", "a number of 0 or more, or a share under 100% such as 5%", _convert_row_limit
)
_FOLD_COUNT = ValueType(int, "K", "2 or more, or 0 to skip the held-out score", _convert_fold_count)
_FEATURE_COUNT = ValueType(
    str, "N|SHARE|sqrt", "a count, a share such as 0.5, or sqrt", _convert_max_features
)
_CLASS_WEIGHT = ValueType(
    str, "balanced|LABEL=W", "'balanced', or LABEL=W with W in 1e-12 to 1e12", _convert_class_weight
)


@dataclass(frozen=True)
class OptionSpec:
    value_type: ValueType
    help: str
    default: Any = None
    # Overrides of `default`, keyed by algorithm name or "regression".
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # Whether providing the option selects CART when --algo is not given.
    selects_cart: bool = False
    # Whether --cluster supports the option.
    supports_cluster: bool = False

    def get_default(self, algo: str, task: str = "") -> Any:
        return self.defaults.get(task, self.defaults.get(algo, self.default))

    def describe_defaults(self) -> str:
        """Return the "[default: ...]" suffix of the help. The manual lists those of choices."""
        if self.default is None or self.value_type.choices:
            return ""
        entries = [self.default, *(f"{name}: {value}" for name, value in self.defaults.items())]
        return f" [default: {'; '.join(str(entry).removesuffix('.0') for entry in entries)}]"


OPTION_SPECS = {
    "criterion": OptionSpec(
        _make_choice_type("gini", "entropy", "gain-ratio", "squared-error", "poisson"),
        "What a split is scored by. poisson, for counts, keeps the default algorithm.",
        "gini",
        {"id3": "entropy", "c45": "gain-ratio", "regression": "squared-error"},
        selects_cart=True,
    ),
    "split": OptionSpec(
        _make_choice_type("subset", "value", "purest", "multiway"),
        "How categories are divided.",
        "subset",
        {"id3": "multiway", "c45": "multiway"},
        selects_cart=True,
    ),
    "missing": OptionSpec(
        _make_choice_type("learned", "surrogate", "fractional"),
        "Where missing cells go.",
        "learned",
        {"id3": "fractional", "c45": "fractional"},
        selects_cart=True,
    ),
    "prune": OptionSpec(
        _make_choice_type("cv", "error-based", "none"),
        "How the size is chosen.",
        "cv",
        {"id3": "none", "c45": "error-based"},
        selects_cart=True,
    ),
    # A few large residuals inflate the standard error of a squared error, so the regression default
    # is lower.
    "se_rule": OptionSpec(
        _make_float_type("K"),
        "Take the smallest tree within K standard errors of the best.",
        1.0,
        {"regression": 0.5},
        selects_cart=True,
    ),
    "confidence": OptionSpec(
        _make_float_type("CF", 0.5, math.ulp(0)),
        "For error-based pruning; lower prunes more.",
        0.25,
        selects_cart=True,
    ),
    "max_depth": OptionSpec(
        _make_integer_type(0),
        "The most splits on a path.",
        defaults={"refined": 16, "optimal": 3, "adaboost": 1},
        supports_cluster=True,
    ),
    "max_leaves": OptionSpec(
        _make_integer_type(1), "The most leaves; best splits first.", supports_cluster=True
    ),
    "min_split": OptionSpec(
        ROW_LIMIT, "The fewest rows to split a node.", 0, selects_cart=True, supports_cluster=True
    ),
    "min_leaf": OptionSpec(
        ROW_LIMIT,
        "The fewest rows in a branch: 20, or 5%.",
        defaults={"c45": 2},
        supports_cluster=True,
    ),
    "min_gain": OptionSpec(
        _make_float_type("G"),
        "The least drop in impurity to split for.",
        0,
        selects_cart=True,
        supports_cluster=True,
    ),
    "monotone": OptionSpec(
        _DIRECTIONS, "The prediction may only rise (up) or fall (down) with COL. Repeatable."
    ),
    "force": OptionSpec(
        _FORCED_PATHS, "Start with these splits, as in 'Home=rent and Income<=100'. Repeatable."
    ),
    "pairs": OptionSpec(_FLAG, "Also test the ratio, difference or sum of two columns."),
    "class_weight": OptionSpec(
        _CLASS_WEIGHT, "Make some classes count for more. Repeatable.", supports_cluster=True
    ),
    "positive": OptionSpec(
        ValueType(str, "LABEL", "a class", lambda value: value),
        "The class for rates, AUC and lift. [default: the rarer]",
        supports_cluster=True,
    ),
    "trees": OptionSpec(
        _make_integer_type(1),
        "The trees of a forest or adaboost.",
        100,
        {"adaboost": 50},
        supports_cluster=True,
    ),
    "max_features": OptionSpec(
        _FEATURE_COUNT,
        "The features that a forest draws at each node.",
        "sqrt",
        {"regression": 0.5},
        supports_cluster=True,
    ),
    "learning_rate": OptionSpec(
        _make_float_type("R", 1000), "Scales the weight of each round of adaboost.", 1.0
    ),
    "time_limit": OptionSpec(
        _make_float_type("SECONDS", 10**9), "Then optimal returns its best tree so far.", 60.0
    ),
    "folds": OptionSpec(_FOLD_COUNT, "0 skips the held-out score.", 10, {"refined": 5}),
    "seed": OptionSpec(
        _make_integer_type(0), "Decides the folds and a forest's draws.", 0, supports_cluster=True
    ),
}


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def validate_option(name: str, value: Any) -> Any:
    value_type = OPTION_SPECS[name].value_type
    if (converted := value_type.convert(value)) is None:
        raise OptionError(f"{format_flag(name)} must be {value_type.description}, not {value!r}.")
    return converted
