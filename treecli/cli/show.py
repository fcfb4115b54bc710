"""`treecli show`"""

import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from treecli import files
from treecli.cli import options, output
from treecli.output import DIALECTS, PLOT_FORMATS, formats
lazy from treecli import api
lazy from treecli.core.model.model import Model
lazy from treecli.output.export_options import ExportOptions
lazy from treecli.output.segment_files import SEGMENT_SUFFIXES, save_segments
lazy from treecli.output.terminal.console import Terminal
lazy from treecli.output.terminal.importance import print_importance
lazy from treecli.output.terminal.segment_table import print_segments
lazy from treecli.output.terminal.tree_text import print_ensemble_summary, print_tree
lazy from treecli.output.text.description import describe_model
lazy from treecli.output.text.segments import SegmentReport, compute_segments


@click.command(short_help="Print, draw or export a model.")
@options.model_argument
@options.make_output_option("FILE", "Write here. The suffix sets the format.")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(formats.FORMATS)),
    metavar="FORMAT",
    help=f"{', '.join(formats.FORMATS)}. [default: tree]",
)
@click.option("--depth", type=click.IntRange(0), metavar="N", help="Show only the top N levels.")
@click.option("--tree", type=int, metavar="N", help="Show one tree of an ensemble, from 1.")
@click.option("--segments", is_flag=True, help="List each leaf's rule, rows, rate and lift.")
@options.segment_options
@click.option("--importance", is_flag=True, help="Show a bar for each feature.")
@click.option("--positive", metavar="LABEL", help="The class whose rate is shown.")
@click.option("--title", metavar="TEXT", help="The heading of a picture or page.")
@click.option("--ascii", is_flag=True, help="Use ASCII for lines and signs.")
@click.option("--table", metavar="NAME", help="The table that the SQL reads. [default: data]")
@click.option(
    "--dialect",
    type=click.Choice(DIALECTS),
    metavar="NAME",
    help=f"{', '.join(DIALECTS)}. [default: sqlite]",
)
@click.option("--plain", is_flag=True, help="One readable CASE, for typed and clean columns.")
@click.option("--column", metavar="NAME", help="The SQL's answer column. [default: prediction]")
@click.option("--lowercase", is_flag=True, help="The SQL table's names are in lower case.")
@click.option("--proba", is_flag=True, help="Add each class's probability to the SQL.")
@click.option("--leaf", is_flag=True, help="Add the leaf's number to the SQL.")
@options.json_option
def show(
    model: Path,
    destination: Path | None,
    format_name: str | None,
    segments: bool,
    sort: str | None,
    top: int | None,
    importance: bool,
    as_json: bool,
    **provided_options: Any,
) -> None:
    """\b
    Examples:
      treecli show model.json --format rules
      treecli show model.json -o tree.svg --title "Who leaves?"
      treecli show model.json --segments --sort rate -o segments.xlsx
      treecli show model.json --format sql --table loans --dialect postgres --proba

    Print, draw or export the model. At a terminal, a large tree is cut to a screenful.
    """
    suffix = destination.suffix if destination and not (as_json or segments) else ""
    format_name = format_name or formats.find_format(suffix)
    if format_name is None:
        raise click.UsageError("The output file's suffix names no format. Add --format.")
    if (importance or segments or as_json) and format_name != "tree":
        raise click.UsageError("--importance, --segments and --json go with no other --format.")
    if segments and (importance or provided_options["depth"] is not None):
        raise click.UsageError("--segments lists every leaf. Leave out --importance and --depth.")
    if not segments and (sort or top is not None):
        raise click.UsageError("--sort and --top are for --segments.")
    if format_name in ("png", "pdf", "excel") and not destination and sys.stdout.isatty():
        suffix = formats.FORMATS[format_name].suffixes[0]
        raise click.UsageError(f"--format {format_name} needs a file. Add -o tree{suffix}.")
    is_chart = segments and destination and destination.suffix.lower()[1:] in PLOT_FORMATS
    provided_options = formats.validate_options(
        "png" if is_chart else format_name, provided_options
    )
    if as_json or segments:
        files.check_suffix(destination, *([".json"] if as_json else SEGMENT_SUFFIXES))
    output.check_output(destination, model)

    model_view = formats.select_model_view(api.load(model), provided_options)
    if segments:
        report = compute_segments(model_view, None, sort, top)
        export_options = ExportOptions(**provided_options, note=output.print_note)
        _write_segments(report, as_json, export_options, destination)
    elif as_json:
        output.print_json(describe_model(model_view, provided_options.get("depth")), destination)
    elif format_name == "tree":
        _write_terminal_text(
            lambda terminal: _print_model_view(
                terminal, model_view, importance, provided_options.get("depth")
            ),
            provided_options,
            destination,
        )
    else:
        _export_model(model_view, format_name, provided_options, destination)


def _export_model(
    model: Model, format_name: str, provided_options: dict[str, Any], destination: Path | None
) -> None:
    content = formats.render_model(model, format_name, note=output.print_note, **provided_options)
    if isinstance(content, bytes):
        with files.open_atomic(destination) as stream:
            stream.write(content)
    elif format_name == "rules" and not destination:
        _write_terminal_text(lambda terminal: terminal.print_lines(content), provided_options, None)
    else:
        output.write_lines(destination, content)


def _print_model_view(
    terminal: Terminal, model: Model, shows_importance: bool, depth: int | None
) -> None:
    if shows_importance:
        print_importance(terminal, model)
    elif model.is_ensemble:
        print_ensemble_summary(terminal, model)
    else:
        is_limited_to_screen = terminal.is_interactive and depth is None
        print_tree(
            terminal,
            model,
            depth,
            "To see more, add --depth N or | less." if is_limited_to_screen else "",
        )


def _write_segments(
    report: SegmentReport, as_json: bool, export_options: ExportOptions, destination: Path | None
) -> None:
    if as_json:
        output.print_json({"segments": report.segments, "iv": report.iv}, destination)
    elif destination:
        save_segments(report, destination, export_options)
    else:
        print_segments(Terminal(sys.stdout, export_options.ascii), report)


def _write_terminal_text(
    print_function: Callable[[Terminal], None],
    provided_options: dict[str, Any],
    destination: Path | None,
) -> None:
    """Call `print_function` with a Terminal that writes to `destination`, or to stdout if None."""
    buffer = io.StringIO()
    print_function(Terminal(buffer if destination else sys.stdout, "ascii" in provided_options))
    if destination:
        output.write_lines(destination, [buffer.getvalue().removesuffix("\n")])
