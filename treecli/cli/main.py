"""The `treecli` command group, which converts all errors to messages and exit codes."""

import gc
import os
import signal
import sys
from typing import Any, NoReturn

import click

from treecli import __version__
from treecli.cli import compare, drift, evaluate, fit, predict, prune, rank, sample, show, streams
from treecli.errors import OptionError, TreecliError
from treecli.messages import escape_control_characters
lazy from treecli.core.kernels.sorting import COMPILED

EXIT_INPUT_ERROR, EXIT_USAGE_ERROR, EXIT_INTERRUPTED = 1, 2, 130


class _CommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except KeyboardInterrupt:
            _exit_with_error(ctx, "Interrupted.", EXIT_INTERRUPTED)
        except TreecliError as error:
            _exit_with_error(
                ctx,
                str(error),
                EXIT_USAGE_ERROR if isinstance(error, OptionError) else EXIT_INPUT_ERROR,
            )
        except OSError as error:
            if streams.is_closed_pipe(error):
                # Not an error: the reader exited, and files are saved before printing starts.
                streams.redirect_to_null(sys.stdout)
            else:
                _exit_with_error(ctx, streams.describe_os_error(error), EXIT_INPUT_ERROR)
        except MemoryError:
            _exit_with_error(
                ctx,
                "Out of memory. Use fewer rows or columns, or set --min-leaf.",
                EXIT_INPUT_ERROR,
            )


def _exit_with_error(ctx: click.Context, message: str, exit_code: int) -> NoReturn:
    with streams.suppress_write_errors(sys.stderr):
        click.echo(f"Error: {escape_control_characters(message)}", err=True)
    ctx.exit(exit_code)


def _print_version(ctx: click.Context, _option: click.Parameter, is_requested: bool) -> None:
    if is_requested and not ctx.resilient_parsing:
        kernel_status = (
            "kernels compiled" if COMPILED else "kernels not compiled: slow on large tables"
        )
        click.echo(f"treecli {__version__} ({kernel_status})")
        ctx.exit()


@click.group(cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version, and whether the kernels are compiled.",
)
def treecli() -> None:
    """Grow one readable decision tree from a CSV file.

    \b
    Examples:
      treecli sample weather > weather.csv
      treecli gini weather.csv --steps
      treecli fit weather.csv -o model.json
      treecli predict model.json weather.csv > predictions.csv
      treecli show model.json -o tree.svg
    """


for command in (
    rank.gini,
    rank.gain,
    fit.fit,
    prune.prune,
    predict.predict,
    show.show,
    evaluate.evaluate,
    drift.drift,
    compare.compare,
    sample.sample,
):
    treecli.add_command(command)


def _install_signal_handlers() -> None:
    """Raise SystemExit on SIGTERM and SIGHUP, so that temporary output files are removed."""
    for name in ("SIGTERM", "SIGHUP"):
        signal_number = getattr(signal, name, None)
        # Windows has no SIGHUP, and under nohup it must stay ignored.
        if signal_number and signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, lambda received_signal, _: sys.exit(128 + received_signal))


def run() -> NoReturn:
    """Run as a standalone process, with process-wide settings that a library must not change."""
    # Starting the OpenBLAS thread pool delays the import of numpy.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's default allocator retains more memory than the system allocator.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Importing pandas allocates many objects and almost no garbage, so collect rarely.
    gc.set_threshold(1_000_000)
    _install_signal_handlers()
    streams.configure_streams()
    exit_code = 0
    try:
        treecli(prog_name="treecli", windows_expand_args=False)
    except SystemExit as system_exit:
        exit_code = system_exit.code if isinstance(system_exit.code, int) else EXIT_INPUT_ERROR
    except OSError as error:
        # From --help, --version or a usage error, which are printed before any command runs.
        exit_code = EXIT_INPUT_ERROR
        with streams.suppress_write_errors(sys.stderr):
            click.echo(f"Error: {streams.describe_os_error(error)}", err=True)
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        # Skip interpreter shutdown: freeing a large table and unloading pandas takes about 0.1 s.
        os._exit(exit_code)
