"""Export options, named after the options of `treecli show`."""

from collections.abc import Callable
from dataclasses import dataclass


def _ignore_note(_: str) -> None:
    pass


@dataclass(frozen=True)
class ExportOptions:
    depth: int | None = None
    ascii: bool = False
    title: str | None = None
    table: str = "data"
    dialect: str = "sqlite"
    plain: bool = False
    column: str | None = None
    lowercase: bool = False
    proba: bool = False
    leaf: bool = False
    # Callback for notes to the user, such as that a format cannot hold the whole tree.
    note: Callable[[str], None] = _ignore_note
