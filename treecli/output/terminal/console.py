"""Print lines and tables: colored and wrapped on a TTY, plain and unwrapped otherwise."""

import io
import os
import shutil
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import NamedTuple, TextIO

lazy from rich import box
lazy from rich.cells import cell_len
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

from treecli.messages import escape_control_characters

_ASCII_TRANSLATION = str.maketrans(
    {
        **{"├": "|", "└": "`", "│": "|", "─": "-", "█": "#", "→": "->", "←": "<-", "…": "..."},
        **{"≤": "<=", "≥": ">=", "×": "x", "±": "+/-", "−": "-", "²": "^2", "₂": "2", "·": "*"},
        "≠": "!=",
    }
)
# rich renders about 1,000 rows per second, so larger tables use `_print_padded_table`.
_MAX_RICH_CELLS = 1_500


def to_ascii(text: str) -> str:
    return text.translate(_ASCII_TRANSLATION)


class StyledLine(NamedTuple):
    """A margin followed by spans, each a (printable text, rich style) pair."""

    spans: Sequence[tuple[str, str]]
    margin: str = ""
    # The margin of continuation lines.
    hanging_margin: str = ""
    # If the line must wrap, the spans from this index on stay on one line where they fit.
    break_index: int | None = None
    margin_style: str = "dim"

    def __str__(self) -> str:
        return self.margin + "".join([text for text, _ in self.spans])


class Terminal:
    def __init__(self, stream: TextIO, ascii_only: bool = False) -> None:
        self.stream, self.is_interactive = stream, stream.isatty()
        self._is_ascii_only = ascii_only or not (stream.encoding or "utf").lower().startswith("utf")
        self.width = shutil.get_terminal_size().columns if self.is_interactive else 1_000_000

    def _make_console(self, file: TextIO) -> Console:
        is_plain = not self.is_interactive or bool(os.environ.get("NO_COLOR"))
        return Console(
            file=file,
            width=self.width,
            height=25,
            color_system=None if is_plain else "auto",
            force_terminal=self.is_interactive,
            markup=False,
            emoji=False,
            highlight=False,
        )

    def _apply_ascii_fallback(self, text: str) -> str:
        return to_ascii(text) if self._is_ascii_only else text

    def print_text(self, text: str = "", style: str = "", indent: int = 0) -> None:
        margin = " " * indent
        self.print_lines(
            [StyledLine([(escape_control_characters(text), style)], margin, margin + "  ")]
        )

    def print_lines(self, lines: Iterable[StyledLine | str]) -> None:
        if not self.is_interactive:
            texts = map(str, lines)
            while batch := list(islice(texts, 2000)):
                self.stream.write(self._apply_ascii_fallback("\n".join(batch) + "\n"))
            return
        console = self._make_console(self.stream)
        for line in lines:
            line = StyledLine([(line, "")], "", "    ") if isinstance(line, str) else line
            text = Text.assemble(
                *((self._apply_ascii_fallback(span_text), style) for span_text, style in line.spans)
            )
            available_width = max(self.width - max(len(line.margin), len(line.hanging_margin)), 20)
            if line.break_index and text.cell_len > available_width:
                break_offset = sum(
                    len(self._apply_ascii_fallback(span_text))
                    for span_text, _ in line.spans[: line.break_index]
                )
                head, tail = text[:break_offset], text[break_offset + 1 :]
                *wrapped_lines, last_line = head.wrap(console, available_width)
                can_fit_tail = last_line.cell_len + 1 + tail.cell_len <= available_width
                wrapped_lines += (
                    [last_line + " " + tail]
                    if can_fit_tail
                    else [last_line, *tail.wrap(console, available_width)]
                )
            else:
                wrapped_lines = list(text.wrap(console, available_width))
            for index, wrapped_line in enumerate(wrapped_lines):
                margin = self._apply_ascii_fallback(line.hanging_margin if index else line.margin)
                wrapped_line.rstrip()
                console.print(
                    Text.assemble((margin, line.margin_style), wrapped_line), soft_wrap=True
                )

    def print_table(
        self,
        headers: Sequence[str],
        rows: Sequence[Sequence[str]],
        text_columns: Collection[int] = (0,),
        marked_row: int | None = None,
        marker: str = "",
        indent: int = 0,
    ) -> None:
        """Print a table, with `text_columns` left-aligned and the others right-aligned.

        The row at index `marked_row` is followed by an arrow and `marker`.
        """
        cells = [
            [self._apply_ascii_fallback(escape_control_characters(cell)) for cell in row]
            for row in (headers, *rows)
        ]
        if marked_row is not None:
            text_columns = {*text_columns, len(headers)}
            for index, row in enumerate(cells):
                row.append(
                    self._apply_ascii_fallback(f"← {marker}") if index == marked_row + 1 else ""
                )
        # rich drops columns if the terminal is too narrow for a few characters in each.
        if len(cells) * len(cells[0]) > _MAX_RICH_CELLS or len(cells[0]) * 8 > self.width:
            self._print_padded_table(cells, text_columns)
            return
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for index, header in enumerate(cells[0]):
            table.add_column(
                header, justify="left" if index in text_columns else "right", overflow="fold"
            )
        # The first column holds names, so avoid wrapping it where the width allows.
        table.columns[0].no_wrap = (
            len(headers) < 7 and max(cell_len(row[0]) for row in cells) * 3 < self.width
        )
        for index, row in enumerate(cells[1:]):
            table.add_row(*row, style="bold green" if index == marked_row else None)
        buffer = io.StringIO()
        self._make_console(buffer).print(table, width=self.width - indent)
        self.stream.writelines(
            " " * indent + self._apply_ascii_fallback(line.rstrip()) + "\n"
            for line in buffer.getvalue().splitlines()
        )

    def _print_padded_table(self, cells: list[list[str]], text_columns: Collection[int]) -> None:
        lengths = [
            [len(cell) if cell.isascii() else cell_len(cell) for cell in row] for row in cells
        ]
        widths = [max(column) for column in zip(*lengths, strict=True)]
        for row, row_lengths in zip(cells, lengths, strict=True):
            padded_cells = (
                (cell.ljust if index in text_columns else cell.rjust)(
                    widths[index] + len(cell) - row_lengths[index]
                )
                for index, cell in enumerate(row)
            )
            self.stream.write("  ".join(padded_cells).rstrip() + "\n")
