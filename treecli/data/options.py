"""Options for reading a table and for assigning column roles and types."""

import codecs
import csv
import string
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

from treecli.data.text import DEFAULT_MISSING_TEXTS, normalize_text
from treecli.errors import OptionError
from treecli.messages import quote_text

# The options that each name one column.
ROLE_OPTION_NAMES = "target", "weight", "exposure", "group", "time"


@dataclass(frozen=True)
class _Options:
    @classmethod
    def pop_from(cls, options: dict[str, Any]) -> Self:
        """Pop this class's fields from `options`. A repeatable option may be a single value."""
        provided = {}
        for field in fields(cls):
            value = options.pop(field.name, None)
            if field.name in ROLE_OPTION_NAMES and not isinstance(value, str | int | None):
                raise TypeError(f"{field.name} is the name of a column, not its values.")
            if field.name == "ordinal" and isinstance(value, Mapping):
                value = [_format_ordinal_option(name, levels) for name, levels in value.items()]
            if value is not None and field.default == ():
                value = tuple(map(str, [value] if isinstance(value, str | int | float) else value))
            if value is not None:
                provided[field.name] = value
        return cls(**provided)


_QUOTE_CHARACTERS = set(string.punctuation) - set("+-.,")
_SEPARATOR_NAMES: Mapping[str, str] = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class ReadOptions(_Options):
    sep: str | None = None
    quote: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    date_format: tuple[str, ...] = ()
    skip_rows: int = 0
    header_rows: int = 1
    # None means a header is expected, and the first row is checked to look like column names.
    header: bool | None = None
    na: tuple[str, ...] = ()
    # Whether NA, NaN and NULL are categories in a text column.
    keep_na: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.sheet, str | None):
            raise OptionError(f"--sheet must be the name of a sheet, not {self.sheet!r}.")
        if self.sep is not None:
            sep = _SEPARATOR_NAMES.get(self.sep.lower(), self.sep)
            if len(sep.encode(errors="replace")) != 1 or sep in '"\r\n\0' or not sep.isascii():
                raise OptionError(
                    f"--sep must be one ASCII character, or the word tab, not {self.sep!r}."
                )
            object.__setattr__(self, "sep", sep)
        if self.quote is not None and not (
            self.quote in _QUOTE_CHARACTERS and self.quote != self.sep
        ):
            raise OptionError(
                "--quote must be one punctuation character, such as \" or ', and not the "
                f"separator. It is {self.quote!r}."
            )
        if self.header_rows < 1:
            raise OptionError(
                f"--header-rows must be 1 or more, not {self.header_rows}. "
                "For none, use --no-header."
            )
        if self.header_rows > 1 and self.header is False:
            raise OptionError("--header-rows does not go with --no-header. See --skip-rows.")
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.thousands not in (None, "", ".", ",", " ", "'", "_"):
            raise OptionError(
                f"--thousands must be one of , . ' _ or a space, not {self.thousands!r}."
            )
        if self.decimal and self.decimal == self.thousands:
            raise OptionError(
                f"--decimal and --thousands must differ, but both are {self.decimal!r}."
            )
        if self.skip_rows < 0:
            raise OptionError(f"--skip-rows must be 0 or more, not {self.skip_rows}.")
        if self.encoding:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except LookupError, UnicodeError:
                raise OptionError(
                    f"--encoding {self.encoding} is unknown. Try cp1252, gbk, big5 or utf-16."
                ) from None

    @cached_property
    def missing_texts(self) -> tuple[str, ...]:
        """The normalized texts that mean missing in any column: the defaults and --na."""
        return tuple(dict.fromkeys((*DEFAULT_MISSING_TEXTS, *map(normalize_text, self.na))))


@dataclass(frozen=True)
class ColumnOptions(_Options):
    target: str | None = None
    feature: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    # Each has the form COL=low,medium,high.
    ordinal: tuple[str, ...] = ()
    weight: str | None = None
    exposure: str | None = None
    task: str | None = None
    group: str | None = None
    time: str | None = None
    # Set by the estimators: disables identifier removal, group detection and label normalization.
    as_given: bool = False

    def __post_init__(self) -> None:
        if self.group is not None and self.time is not None:
            raise OptionError("--group and --time choose the folds in different ways. Use one.")
        if self.task not in (None, "classification", "regression"):
            raise OptionError(f"--task must be classification or regression, not {self.task!r}.")
        self.parse_ordinal_levels()

    def parse_ordinal_levels(self) -> dict[str, tuple[str, ...]]:
        """Return the levels of each --ordinal column, from low to high."""
        levels_by_name: dict[str, tuple[str, ...]] = {}
        for text in self.ordinal:
            name, _, levels_text = text.partition("=")
            lines = [levels_text.replace("\r", " ").replace("\n", " ")]
            levels = tuple(map(normalize_text, next(csv.reader(lines, skipinitialspace=True), ())))
            if len(levels) < 2 or not all(levels):
                raise OptionError(
                    f"--ordinal {quote_text(text)} needs two or more levels, from low to high, "
                    "as in size=small,medium,large."
                )
            if len(set(levels)) < len(levels) or name in levels_by_name:
                duplicate = name if name in levels_by_name else max(levels, key=levels.count)
                raise OptionError(f"--ordinal lists {quote_text(duplicate)} twice.")
            levels_by_name[name] = levels
        return levels_by_name


def _format_ordinal_option(name: object, levels: Iterable[object]) -> str:
    quoted = ('"{}"'.format(str(level).replace('"', '""')) for level in levels)
    return f"{name}={levels if isinstance(levels, str) else ','.join(quoted)}"
