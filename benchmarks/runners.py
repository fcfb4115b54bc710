"""Build, run and time the commands of treecli and its peers, each as a separate process."""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

BENCHMARK_DIRECTORY = Path(__file__).parent
DATA_DIRECTORY = BENCHMARK_DIRECTORY / "data"
TREECLI_COMMAND = [Path(sys.executable).with_name("treecli")]
WEKA_JAR = Path("/usr/share/java/weka.jar")
_WEKA_COMMAND = ["java", "-Xmx8g", "-cp", WEKA_JAR]
_R_PACKAGES = ("rpart", "ranger")
_MODULES_BY_PEER = {"scikit-learn": "sklearn", "LightGBM": "lightgbm", "YDF": "ydf"}


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float


def run_command(*command):
    """Run `command` and return its stdout."""
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True
    ).stdout


def time_command(command):
    """Run `command` once, and return its wall-clock time and peak resident memory."""
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    seconds, process.returncode = time.perf_counter() - start, status
    if status:
        sys.exit(f"Command failed: {' '.join(map(str, command))}")
    return Timing(seconds, usage.ru_maxrss / 1024)


def benchmark_commands(commands, budget_seconds=4):
    """Return the median time and the peak memory of each command, by name.

    The commands run round-robin, each up to 15 times or until its total reaches `budget_seconds`.
    """
    timings = {name: [] for name in commands}
    for _ in range(15):
        for name, command in commands.items():
            if sum(timing.seconds for timing in timings[name]) < budget_seconds:
                timings[name].append(time_command(command))
    return {
        name: Timing(
            statistics.median(timing.seconds for timing in command_timings),
            max(timing.megabytes for timing in command_timings),
        )
        for name, command_timings in timings.items()
    }


def get_table_path(name):
    """Return the path of the table `name`, generating the file if it does not exist."""
    path = DATA_DIRECTORY / f"{name}.csv"
    if not path.exists():
        DATA_DIRECTORY.mkdir(exist_ok=True)
        run_command(sys.executable, BENCHMARK_DIRECTORY / "make_tables.py", name, DATA_DIRECTORY)
    return path


@cache
def get_legacy_python():
    """Return the interpreter of the peers that have no Python 3.15 build, installing them first."""
    project_directory = BENCHMARK_DIRECTORY / "legacy_peers"
    run_command("uv", "sync", "--directory", project_directory)
    return project_directory / ".venv" / "bin" / "python"


def is_installed(peer):
    if peer.startswith("YDF"):
        return bool(shutil.which("uv"))
    if peer in _R_PACKAGES:
        command = ["Rscript", "-e", f"library({peer})"]
        return (
            shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode
        )
    return (
        WEKA_JAR.exists() if peer == "J48" else bool(find_spec(_MODULES_BY_PEER[peer.split()[0]]))
    )


def get_model_path(tool):
    return DATA_DIRECTORY / f"{tool}.model"


def build_peer_command(peer, action, table_path, *extra_arguments):
    script = "peers.py" if peer in (*_MODULES_BY_PEER, "treecli") else "ensemble_peers.py"
    python = get_legacy_python() if peer.startswith("YDF") else sys.executable
    program = [python, BENCHMARK_DIRECTORY / script, peer]
    if peer in _R_PACKAGES:
        program = ["Rscript", BENCHMARK_DIRECTORY / f"{peer}.R"]
    return [*program, action, table_path, get_model_path(peer), *extra_arguments]


def build_fit_command(peer, table_path, max_depth):
    if peer != "J48":
        return build_peer_command(peer, "fit", table_path, max_depth)
    # Weka reads an ARFF file, converted outside the timed run, and -no-cv skips cross-validation.
    arff_path = table_path.with_suffix(".arff")
    if not arff_path.exists():
        # Weka marks missing values with "?".
        marked_csv_path = table_path.with_suffix(".marked.csv")
        marked_csv_path.write_text(re.sub(r"(?m)(^|(?<=,))(?=,)", "?", table_path.read_text()))
        arff_path.write_text(
            run_command(*_WEKA_COMMAND, "weka.core.converters.CSVLoader", marked_csv_path)
        )
    return [
        *_WEKA_COMMAND,
        "weka.classifiers.trees.J48",
        "-t",
        arff_path,
        "-no-cv",
        "-v",
        "-o",
        "-d",
        get_model_path(peer),
    ]


def evaluate_saved_model(tool, table_path):
    """Return the leaf count of `tool`'s saved model, and its accuracy or R² on the check table."""
    # Weka requires identical category order, so its table, "mixed", is scored on the training file.
    if table_path.stem != "mixed":
        table_path = table_path.with_stem(f"{table_path.stem}-check")
    if tool == "treecli":
        script = "import sys, treecli; print(treecli.load(sys.argv[1]).leaves)"
        leaf_count = int(run_command(sys.executable, "-c", script, get_model_path(tool)))
        return leaf_count, json.loads(
            run_command(*TREECLI_COMMAND, "evaluate", get_model_path(tool), table_path, "--json")
        )["score"]
    if tool == "J48":
        report = run_command(
            *_WEKA_COMMAND,
            "weka.classifiers.trees.J48",
            "-l",
            get_model_path(tool),
            "-T",
            table_path.with_suffix(".arff"),
        )
        leaf_count = int(re.search(r"Number of Leaves\s*:\s*(\d+)", report)[1]) - report.count(
            "(0.0)"
        )
        return leaf_count, float(
            re.search(r"Correctly Classified Instances\s+\d+\s+([\d.]+)", report)[1]
        ) / 100
    leaf_count, score = run_command(*build_peer_command(tool, "check", table_path)).split()[-2:]
    return int(leaf_count), float(score)
