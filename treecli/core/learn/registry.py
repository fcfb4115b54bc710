"""The algorithms, by name. A learner's module is imported only when it is used."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class Algorithm:
    title: str
    # A module of this package. It defines `OPTIONS` (the option names that it accepts),
    # `fit_model`, and optionally `check_request`, which rejects incompatible options, and
    # `estimate_memory`.
    module: str
    is_classification_only: bool = False
    # Peak memory per table cell with default options, as documented in docs/input.md.
    bytes_per_cell: int = 30

    @property
    def learner(self) -> Any:
        return import_module(f"treecli.core.learn.{self.module}")


ALGORITHMS = {
    "refined": Algorithm("Refined", "refined", bytes_per_cell=20),
    "cart": Algorithm("CART", "greedy"),
    "id3": Algorithm("ID3", "greedy", is_classification_only=True),
    "c45": Algorithm("C4.5", "greedy", is_classification_only=True),
    "optimal": Algorithm("Optimal", "optimal", is_classification_only=True),
    "forest": Algorithm("Random forest", "forest", bytes_per_cell=40),
    "adaboost": Algorithm("AdaBoost", "adaboost", is_classification_only=True, bytes_per_cell=40),
}


def get_algorithm_title(algo: str) -> str:
    return ALGORITHMS[algo].title if algo in ALGORITHMS else "Decision"
