"""Errors, help and output files."""

import errno
import os
import re
import sys
from pathlib import Path

import pytest
from conftest import UNPRUNED_OPTIONS
from tables import REPOSITORY_ROOT, get_dataset_path

from treecli import api
from treecli.cli import streams
from treecli.cli.main import treecli
from treecli.cli.sample import SAMPLES

IRIS_PATH = get_dataset_path("iris")


def test_input_errors_name_the_file_column_or_remedy(cli):
    assert "absent.csv" in cli.expect_error("fit", "absent.csv")
    assert "Did you mean 'class'?" in cli.expect_error("gini", IRIS_PATH, "--target", "clas")
    assert "Save it as CSV" in cli.expect_error("fit", cli.write_table(b"PK", "book.xls"))


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--algo oak", "--algo must be one of"),
        ("--folds 1", "--folds must be 2 or more"),
        ("--algo id3 --task regression", "--algo id3"),
        ("--algo c45 --criterion squared-error", "squared-error is for regression"),
        ("--algo c45 --missing surrogate", "--missing surrogate needs two-way splits"),
        ("--confidence 0.1", "--confidence applies only to --prune error-based"),
        ("--prune none --se-rule 1", "--se-rule applies only to --prune cv"),
        ("--max-depth -1", "--max-depth must be a whole number from 0"),
        ("--seed 99999999999999999999 -o m.json", "--seed must be a whole number from 0 to"),
        ("--min-leaf nan", "--min-leaf must be a number of 0 or more"),
        ("--class-weight rose=2", "--class-weight: 'class' has no class 'rose'"),
        ("--class-weight heavy", "give 'balanced', or LABEL=W"),
        ("--jobs 0", "--jobs must be 1 or more"),
        ("--sep ab", "--sep must be one"),
        ("--encoding rot13", "--encoding rot13 is unknown"),
        ("--json --steps", "does not go with --json"),
        ("--steps --algo refined", "not for --algo refined"),
        ("--steps --algo forest", "not for --algo forest"),
        ("--feature sepalwidth --ignore sepalwidth", "'sepalwidth'"),
        ("--target class --ignore class", "'class'"),
        ("--decimal , --thousands ,", "--decimal and --thousands must differ"),
    ],
)
def test_invalid_fit_options_are_usage_errors(cli, options, expected_message):
    assert expected_message in cli.expect_error("fit", IRIS_PATH, *options.split(), exit_code=2)


def test_c45_accepts_confidence_near_zero(cli):
    assert (
        cli("fit", IRIS_PATH, "--algo", "c45", "--confidence", "1e-20", "--json").json["leaves"]
        == 3
    )


def test_fit_reports_the_default_target_column(cli):
    assert (
        "The target is the last column, 'class'" in cli("fit", IRIS_PATH, *UNPRUNED_OPTIONS).stdout
    )
    assert "last column" not in cli("fit", IRIS_PATH, *UNPRUNED_OPTIONS, "--target", "class").stdout


def test_einval_is_a_closed_pipe_on_windows_unless_it_names_a_file(monkeypatch):
    error = OSError(errno.EINVAL, os.strerror(errno.EINVAL))
    monkeypatch.setattr(sys, "platform", "linux")
    assert not streams.is_closed_pipe(error)
    monkeypatch.setattr(sys, "platform", "win32")
    assert streams.is_closed_pipe(error)
    assert not streams.is_closed_pipe(OSError(errno.EINVAL, "Cannot write a?.json: Invalid"))


@pytest.mark.parametrize("command_name", treecli.commands)
def test_help_starts_with_examples(cli, command_name):
    assert cli(command_name, "--help").stdout.splitlines()[2].strip() == "Examples:"


def test_every_sample_is_listed_and_printed(cli):
    assert {path.stem for path in (REPOSITORY_ROOT / "sample_data").glob("*.csv")} == set(SAMPLES)
    for name in SAMPLES:
        assert name in cli("sample").stdout
        assert cli("sample", name).stdout.encode() == get_dataset_path(name).read_bytes()


def test_output_never_overwrites_input(cli):
    cli.fit("x,y / 5,a / 6,b")
    Path("link.csv").symlink_to("data.csv")
    original_contents = Path("data.csv").read_bytes(), Path("model.json").read_bytes()
    for command in (
        "fit data.csv -o link.csv",
        "predict model.json data.csv -o ./data.csv",
        "predict model.json data.csv -o model.json",
        "show model.json --format sql -o model.json",
    ):
        assert "input" in cli.expect_error(*command.split(), exit_code=2)
    assert (Path("data.csv").read_bytes(), Path("model.json").read_bytes()) == original_contents


@pytest.mark.parametrize("path", ["absent/model.json", "."])
def test_unwritable_output_path_is_rejected_before_fitting(cli, monkeypatch, path):
    monkeypatch.setattr(api, "fit", pytest.fail)
    assert f"Cannot write {path}" in cli.expect_error("fit", IRIS_PATH, "-o", path)


@pytest.mark.parametrize(
    ("exception", "exit_code"),
    [(OSError(errno.ENOSPC, "No space left"), 1), (KeyboardInterrupt(), 130)],
)
def test_enospc_or_interrupt_leaves_the_existing_output_file_unchanged(
    cli, monkeypatch, exception, exit_code
):
    def raise_exception(_descriptor):
        raise exception

    Path("model.json").write_text("original")
    monkeypatch.setattr(os, "fsync", raise_exception)
    cli.expect_error("fit", IRIS_PATH, "-o", "model.json", exit_code=exit_code)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [
        ("model.json", "original")
    ]


def test_overwriting_output_preserves_symlink_and_permissions(cli):
    Path("real.json").touch(0o600)
    Path("model.json").symlink_to("real.json")
    cli.fit("x,y / 5,a / 6,b")
    assert Path("model.json").is_symlink() and Path("real.json").stat().st_mode & 0o777 == 0o600
    assert cli.read_model_json()["report"]["rows"] == 2


def test_fit_help_lists_each_option_once_with_common_options_first(cli):
    help_text = cli("fit", "--help").stdout
    listed_flags = re.findall(r"^  (?:-\w, )?(--[\w-]+)", help_text, re.MULTILINE)
    declared_flags = [
        max(option.opts, key=len)
        for option in treecli.commands["fit"].params
        if option.opts[0][0] == "-"
    ]
    assert sorted(listed_flags) == sorted([*declared_flags, "--help"])
    assert listed_flags[0] == "--target" and help_text.index("Everyday options:") < help_text.index(
        "Scoring and running:"
    )
