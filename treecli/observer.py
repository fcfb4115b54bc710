"""Callbacks that receive notes and progress while a table is read and a model is fitted."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

from treecli.core.workers import ProgressCallback


def issue_warning(note: str) -> None:
    warnings.warn(note, stacklevel=4)


@dataclass(frozen=True)
class Observer:
    """Callbacks for notes and progress. By default, each note is issued as a UserWarning."""

    note: Callable[[str], None] = issue_warning
    progress: ProgressCallback | None = None
