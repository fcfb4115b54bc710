"""Behavior that requires a subprocess: pipes, signals, terminals, memory use and imports."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from subprocess import PIPE

import pytest
from tables import REPOSITORY_ROOT, get_dataset_path

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's pipes and devices")
TREECLI_COMMAND = [sys.executable, "-m", "treecli"]
LARGE_CSV = b"x,note\n" + b"5,some words to pass through\n" * 100_000


def run_treecli(*arguments, **options):
    return subprocess.run([*TREECLI_COMMAND, *map(str, arguments)], capture_output=True, **options)


@pytest.fixture
def fitted_cli(cli):
    cli.fit("x,y / 5,a / 6,b")
    return cli


def test_closed_stdout_pipe_exits_0_with_empty_stderr(fitted_cli):
    command = [
        *TREECLI_COMMAND,
        "predict",
        "model.json",
        fitted_cli.write_table(LARGE_CSV),
        "--append",
    ]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE) as process:
        assert process.stdout.readline() == b"x,note,prediction\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_model_is_saved_when_stdout_and_stderr_pipes_are_closed(fitted_cli):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    command = [
        *TREECLI_COMMAND,
        "fit",
        fitted_cli.write_table("x,y / 5,a / 6,b / 7,b / 8,"),
        "-o",
        "model.json",
    ]
    assert subprocess.run(command, stdout=write_fd, stderr=write_fd).returncode == 0
    os.close(write_fd)
    assert fitted_cli.read_model_json()["report"]["rows"] == 3


def test_closed_stdout_is_an_error_and_closed_stderr_is_ignored(fitted_cli):
    closed_stdout_result = run_treecli("show", "model.json", preexec_fn=lambda: os.close(1))
    assert closed_stdout_result.returncode == 1
    assert closed_stdout_result.stderr.startswith(b"Error: Standard output is closed")
    closed_stderr_result = run_treecli(
        "gini", fitted_cli.write_table("x,y / 5,a / 6,b / 8,"), preexec_fn=lambda: os.close(2)
    )
    assert closed_stderr_result.returncode == 0 and b"Gini: 0.5" in closed_stderr_result.stdout


def test_redirected_output_is_utf_8_regardless_of_code_page(fitted_cli):
    fitted_cli.fit("x,y / 5,é / 6,雨")
    stdout = run_treecli(
        "show", "model.json", env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    ).stdout
    assert "x ≤ 5.5 → 0% 雨 (1 row; predicts é)" in stdout.decode()


def test_arguments_are_not_expanded_on_windows(fitted_cli):
    script = "import click.core, os, types; from treecli.cli.main import run\n"
    script += "click.core.os = types.SimpleNamespace(**vars(os) | {'name': 'nt'}); run()"
    arguments = [
        "gini",
        fitted_cli.write_table("$HOME,x / a,5 / b,6"),
        "--target",
        "$HOME",
        "--json",
    ]
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    assert json.loads(result.stdout)["target"] == "$HOME"


def test_output_path_can_be_a_device_file(fitted_cli):
    assert (
        json.loads(run_treecli("fit", "data.csv", "-o", "/dev/stdout").stdout)["report"]["rows"]
        == 2
    )
    assert fitted_cli("predict", "model.json", "data.csv", "-o", "/dev/null").stdout == ""
    assert Path("/dev/null").is_char_device()
    assert "No space left" in fitted_cli.expect_error(
        "predict", "model.json", "data.csv", "-o", "/dev/full"
    )


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL]
)
def test_signal_leaves_the_existing_output_file_unchanged(fitted_cli, signal_number):
    Path("out.csv").write_text("original")
    with subprocess.Popen(
        [*TREECLI_COMMAND, "predict", "model.json", "-o", "out.csv"],
        stdin=PIPE,
        stderr=PIPE,
        # A background test run inherits SIG_IGN for SIGINT, so restore the default handler.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(LARGE_CSV)
        process.stdin.flush()
        process.send_signal(signal_number)
        process.stdin.close()
        assert process.wait(30) != 0 and b"Traceback" not in process.stderr.read()
    assert Path("out.csv").read_text() == "original"
    assert signal_number == signal.SIGKILL or not list(Path().glob(".treecli*"))


def test_predict_streams_in_constant_memory(fitted_cli):
    def measure_peak_rss(content):
        script = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True)\n"
        script += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        command = [
            sys.executable,
            "-c",
            script,
            *TREECLI_COMMAND,
            "predict",
            "model.json",
            "--append",
            "-o",
            "/dev/null",
        ]
        return int(subprocess.run(command, input=content, capture_output=True, check=True).stdout)

    assert measure_peak_rss(LARGE_CSV + LARGE_CSV[7:] * 9) < 1.5 * measure_peak_rss(LARGE_CSV)


def test_progress_is_shown_on_a_tty_and_tty_stdin_is_a_usage_error(fitted_cli):
    import pty
    import select

    master_fd, slave_fd = pty.openpty()
    environment, tty_output = os.environ | {"TERM": "xterm"}, b""
    with subprocess.Popen(
        [*TREECLI_COMMAND, "gini"], stdin=PIPE, stdout=PIPE, stderr=slave_fd, env=environment
    ) as process:
        deadline = time.monotonic() + 60
        while b"Reading" not in tty_output and time.monotonic() < deadline:
            tty_output += (
                os.read(master_fd, 999) if select.select([master_fd], [], [], 1)[0] else b""
            )
        stdout, _ = process.communicate(Path("data.csv").read_bytes())
    assert b"Reading" in tty_output and b"Gini" in stdout and b"\x1b" not in stdout
    tty_stdin_result = run_treecli("fit", stdin=slave_fd)
    assert (
        tty_stdin_result.returncode == 2 and b"treecli fit weather.csv" in tty_stdin_result.stderr
    )


@pytest.mark.parametrize(
    ("arguments", "slow_module"), [(["--help"], "numpy"), (["show", "model.json"], "pandas")]
)
def test_help_and_show_do_not_import_slow_modules(fitted_cli, arguments, slow_module):
    import_log = run_treecli(
        *arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    ).stderr.decode()
    assert "click" in import_log and slow_module not in import_log and "rich" not in import_log


def test_bash_completion_lists_matching_algorithms():
    completion_variables = {
        "_TREECLI_COMPLETE": "bash_complete",
        "COMP_WORDS": "treecli fit --algo c",
        "COMP_CWORD": "3",
    }
    assert run_treecli(env=os.environ | completion_variables).stdout.split() == [
        b"plain,cart",
        b"plain,c45",
    ]


def test_uncompiled_kernels_pass_bounds_checks_and_match_compiled_output(cli):
    shutil.copytree(
        REPOSITORY_ROOT / "treecli",
        "treecli",
        ignore=shutil.ignore_patterns("*.so", "*.c", "__pycache__"),
    )
    assert b"not compiled" in run_treecli("--version").stdout
    for dataset_name, options in [
        ("labor", "--algo c45 --folds 0"),
        ("labor", "--missing surrogate --prune none --folds 0"),
        ("contact-lenses", "--folds 2"),
        ("labor", "--algo optimal --max-depth 2 --folds 0 --feature pension --feature duration"),
        ("contact-lenses", "--algo optimal --folds 0"),
        ("weather-numeric", "--algo optimal --max-depth 2 --folds 0 --target outlook"),
        ("cpu", "--algo cart --max-depth 2 --folds 2 --feature vendor --feature MMAX"),
        ("labor", "--algo forest --trees 3"),
        ("iris", "--algo forest --trees 2 --folds 0"),
        ("cpu", "--algo forest --trees 1 --max-depth 4"),
        ("labor", "--algo adaboost --trees 3 --folds 0"),
    ]:
        arguments = ["fit", get_dataset_path(dataset_name), *options.split()]
        assert run_treecli(*arguments).stdout.decode() == cli(*arguments).stdout
    # With uncompiled kernels, --algo defaults to cart rather than to a different refined tree,
    # and the summary names it.
    assert (
        b"CART classification tree"
        in run_treecli("fit", get_dataset_path("iris"), "--folds", 2).stdout
    )
    assert b"without a C compiler" in run_treecli("gini", get_dataset_path("glass")).stderr
