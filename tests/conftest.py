"""Hypothesis settings, and the `cli` fixture that runs treecli in the test process."""

import csv
import io
import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, Phase, settings

from treecli.cli.main import treecli
from treecli.core.learn import fitting

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TREECLI_EXAMPLES", 40)),
    # No shrink phase: tables are generated from seeds, and a smaller seed is no simpler.
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

UNPRUNED_OPTIONS = ("--prune", "none", "--folds", "0")


@dataclass
class CliResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def rows(self):
        return list(csv.reader(io.StringIO(self.stdout, newline="")))


class CliHarness:
    def __call__(self, *arguments, stdin=None, exit_code=0):
        """Run treecli with `arguments`, and assert that it exits with `exit_code`."""
        arguments = [str(argument) for argument in arguments]
        result = CliRunner().invoke(treecli, arguments, input=stdin, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return CliResult(
            result.exit_code, result.stdout_bytes.decode(errors="replace"), result.stderr
        )

    def expect_error(self, *arguments, stdin=None, exit_code=1):
        """Return the error message, asserting that it is one line of under 400 characters."""
        message = self(*arguments, stdin=stdin, exit_code=exit_code).stderr.partition("Error: ")[2]
        assert 0 < len(message) < 400 and message.count("\n") == 1
        return message

    def write_table(self, table, name="data.csv"):
        """Write `table` to the file `name` and return `name`. In a str, ` / ` separates lines."""
        content = (
            table if isinstance(table, bytes) else (table.replace(" / ", "\n") + "\n").encode()
        )
        Path(name).write_bytes(content)
        return name

    def fit(self, table, *options):
        """Fit an unpruned tree on `table` and save it as model.json."""
        return self("fit", self.write_table(table), *UNPRUNED_OPTIONS, "-o", "model.json", *options)

    def predict(self, table, *options):
        """Return model.json's predictions for `table`, as strings."""
        rows = self("predict", "model.json", self.write_table(table, "new.csv"), *options).rows
        return [row[0] for row in rows[1:]]

    def read_model_json(self):
        return json.loads(Path("model.json").read_text("utf-8"))


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Return a `CliHarness`, with a temporary directory as the working directory.

    After a fit, its `features` attribute lists every feature of the training dataset.
    """
    monkeypatch.chdir(tmp_path)
    cli, original_fit_and_score = CliHarness(), fitting.fit_and_score

    def record_features_and_fit(dataset, *arguments):
        # The fitted model keeps only the features that its tree uses.
        cli.features = dataset.features
        return original_fit_and_score(dataset, *arguments)

    monkeypatch.setattr(fitting, "fit_and_score", record_features_and_fit)
    return cli
