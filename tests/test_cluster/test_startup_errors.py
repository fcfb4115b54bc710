"""Errors that `--cluster` reports before starting or connecting to a cluster."""

import subprocess
import sys

import pytest

from treecli import cluster


@pytest.mark.parametrize(
    "option",
    [
        "--algo c45",
        "--criterion entropy",
        "--split multiway",
        "--missing surrogate",
        "--prune error-based",
        "--validation data.csv",
        "--se-rule 0",
        "--folds 5",
        "--time a",
        "--jobs 2",
        "--steps",
    ],
)
def test_unsupported_option_is_named_in_the_error(cli, option):
    path = cli.write_table("a,y / 1,p")
    assert option.split()[0] in cli.expect_error(
        "fit", path, "--cluster", "local", *option.split(), exit_code=2
    )


def test_stdin_input_is_rejected(cli):
    assert "name its files" in cli.expect_error(
        "gini", "--cluster", "local", stdin="a,y\n1,p\n", exit_code=2
    )


def test_address_without_port_is_rejected(cli):
    assert "tcp://host:8786" in cli.expect_error(
        "fit", cli.write_table("a,y"), "--cluster", "locl", exit_code=2
    )


def test_missing_dask_error_gives_the_install_command(cli, monkeypatch):
    monkeypatch.setattr(cluster, "find_spec", lambda name: None)
    assert 'pip install ".[dask]"' in cli.expect_error(
        "fit", cli.write_table("a,y"), "--cluster", "local"
    )


def test_dask_is_imported_lazily():
    script = "import sys, treecli.cli.main, treecli.cluster.commands; print('dask' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
