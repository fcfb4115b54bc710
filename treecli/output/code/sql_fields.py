"""The select lists and stages of a query."""

from collections.abc import Iterable
from typing import NamedTuple


class SqlField(NamedTuple):
    """A quoted name and the lines of its expression."""

    name: str
    lines: list[str]


class SqlStage(NamedTuple):
    """Fields that are computed once per row, and referenced later as `stage.field`."""

    name: str
    comment: str
    fields: list[SqlField]
    # The names of the earlier stages that its fields reference.
    dependencies: tuple[str, ...] = ()


def join_with_commas(expressions: Iterable[list[str]]) -> list[str]:
    joined: list[str] = []
    for lines in expressions:
        joined += [*lines[:-1], f"{lines[-1]},"]
    joined[-1] = joined[-1].removesuffix(",")
    return joined


def format_select_list(fields: Iterable[SqlField]) -> list[str]:
    return join_with_commas([*lines[:-1], f"{lines[-1]} AS {name}"] for name, lines in fields)
