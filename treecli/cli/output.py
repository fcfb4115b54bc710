"""Write the commands' results, notes and output files."""

import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import click
lazy import msgspec

from treecli import files
from treecli.cli import streams
from treecli.data.paths import list_files
from treecli.errors import OptionError
from treecli.messages import escape_for_terminal
from treecli.output import PLOT_FORMATS
lazy from treecli.observer import Observer
lazy from treecli.output.terminal.console import Terminal
lazy from treecli.output.terminal.progress import ProgressBar


def print_note(text: str) -> None:
    # Continue if a stream is closed, because an output file may still have to be saved.
    with suppress(OSError):
        sys.stdout.flush()
    with streams.suppress_write_errors(sys.stderr):
        Terminal(sys.stderr).print_text(f"Note: {text}", "dim")
        sys.stderr.flush()


def format_show_hint(model_path: Path | None) -> str:
    if model_path and model_path.is_file() and not files.is_standard_output(model_path):
        return f"To see all: treecli show {shlex.quote(str(model_path))} | less"
    return "To see all, add -o MODEL and use treecli show."


@contextmanager
def open_observer(show_progress: bool = True) -> Iterator[Observer]:
    """Yield an Observer that updates a progress bar and prints each note immediately."""
    with ProgressBar(show_progress) as progress:

        def print_note_above_bar(text: str) -> None:
            with progress.pause():
                print_note(text)

        yield Observer(print_note_above_bar, progress.update)


def get_report_terminal(output_path: Path | None) -> Terminal:
    """Return a Terminal on stdout, or on stderr if `output_path` is standard output."""
    return Terminal(
        sys.stderr if output_path and files.is_standard_output(output_path) else sys.stdout
    )


def check_output(
    output_path: Path | None, *input_paths: Path | None, as_json: bool = False
) -> None:
    """Fail early if `output_path` is not writable or is one of `input_paths`."""
    if output_path is None:
        return
    if files.is_standard_output(output_path) and as_json:
        raise OptionError("--json and the output file cannot share standard output.")
    for source in (
        path for input_path in filter(None, input_paths) for path in list_files(input_path)
    ):
        with suppress(OSError):
            source_stat = os.fstat(sys.stdin.fileno()) if str(source) == "-" else source.stat()
            if output_path.is_file() and os.path.samestat(source_stat, output_path.stat()):
                raise OptionError(f"{output_path} is this command's input. Write to another file.")
    files.check_writable(output_path)


def write_lines(output_path: Path | None, lines: Iterable[str]) -> None:
    """Write `lines` as UTF-8, escaping control characters if the stream is a terminal."""
    lines = iter(lines)
    with files.open_atomic(output_path) as stream:
        while batch := list(islice(lines, 2000)):
            stream.write(escape_for_terminal(("\n".join(batch) + "\n").encode(), stream.isatty()))


def print_json(content: dict[str, Any], output_path: Path | None = None) -> None:
    """Write `content`. If its last value is a non-empty iterator, that list is streamed."""
    write_lines(output_path, _iter_json_lines(content))


def _iter_json_lines(content: dict[str, Any]) -> Iterator[str]:
    last_key = next(reversed(content))
    if not isinstance(items := content[last_key], Iterator):
        yield _format_json(content)
        return
    yield _format_json(content | {last_key: []}).removesuffix("]\n}")
    text = _format_json(next(items))
    for item in items:
        yield f"    {text},".replace("\n", "\n    ")
        text = _format_json(item)
    yield f"    {text}".replace("\n", "\n    ") + "\n  ]\n}"


def _format_json(value: Any) -> str:
    # numpy arrays and scalars both have `tolist`. NaN is written as null.
    return msgspec.json.format(
        msgspec.json.encode(value, enc_hook=lambda item: item.tolist())
    ).decode()


def get_plot_format(path: Path, option_name: str) -> str:
    suffix = path.suffix.lower().lstrip(".")
    if suffix not in PLOT_FORMATS:
        raise click.UsageError(f"{option_name} needs a file that ends in .svg, .png or .pdf.")
    return suffix
