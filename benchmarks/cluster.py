"""Time a fit on two Dask workers of 1 GB each against Spark MLlib, as whole processes.

uv run --group bench benchmarks/cluster.py [--write] [cluster] [traffic] [--table NAME]

`cluster` compares fit times, and `traffic` measures the bytes that workers send per tree level.
--write updates the tables in docs/performance.md. The exit code is 1 if the cluster's tree is
over 0.2 percentage points less accurate than the exact single-machine tree.
"""

import argparse
import sys
from importlib.util import find_spec

from reporting import print_markdown_table, update_performance_page
from runners import (
    BENCHMARK_DIRECTORY,
    DATA_DIRECTORY,
    TREECLI_COMMAND,
    benchmark_commands,
    evaluate_saved_model,
    get_model_path,
    get_table_path,
    run_command,
)

MAX_DEPTH = 8
MAX_ACCURACY_LOSS = 0.002
RUNNER_COMMAND = [sys.executable, BENCHMARK_DIRECTORY / "cluster_runs.py"]
inaccurate_tables = []


def benchmark_cluster_fit(table_name):
    table_path, model_path = get_table_path(table_name), get_model_path("treecli")
    unpruned_options = ("--prune", "none", "--folds", 0, "--max-depth", MAX_DEPTH)
    exact_timing = benchmark_commands(
        {"exact": [*TREECLI_COMMAND, "fit", table_path, *unpruned_options, "-o", model_path]}
    )["exact"]
    exact_metrics = evaluate_saved_model("treecli", table_path)
    commands = {
        "treecli, two workers of 1 GB": [*RUNNER_COMMAND, "dask", table_path, model_path, MAX_DEPTH]
    }
    if find_spec("pyspark"):
        commands["Spark MLlib, `local[2]`"] = [
            *RUNNER_COMMAND,
            "spark",
            table_path,
            get_model_path("spark"),
            MAX_DEPTH,
        ]
    timings = benchmark_commands(commands, 60)
    model_metrics = [evaluate_saved_model("treecli", table_path)]
    if find_spec("pyspark"):
        test_table_path = table_path.with_stem(f"{table_path.stem}-check")
        leaf_count, score = run_command(
            *RUNNER_COMMAND, "spark-evaluate", test_table_path, get_model_path("spark"), MAX_DEPTH
        ).split()[-2:]
        model_metrics.append((int(leaf_count), float(score)))
    if exact_metrics[1] - model_metrics[0][1] > MAX_ACCURACY_LOSS:
        inaccurate_tables.append(table_name)
    timings["treecli, exact, one machine"] = exact_timing
    treecli_seconds = next(iter(timings.values())).seconds
    for (tool, timing), (leaf_count, score) in zip(
        timings.items(), [*model_metrics, exact_metrics], strict=True
    ):
        seconds = timing.seconds
        yield [
            tool,
            f"{seconds:.1f}",
            f"{seconds / treecli_seconds:.2f}",
            f"{leaf_count:,}",
            f"{score:.4f}",
        ]


def benchmark_traffic(table_name):
    for line in run_command(
        *RUNNER_COMMAND, "traffic", get_table_path(table_name), get_model_path("treecli"), MAX_DEPTH
    ).splitlines():
        yield line.split("\t")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sections", nargs="*", default=["cluster", "traffic"])
    parser.add_argument("--table", default="dense-10m")
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    DATA_DIRECTORY.mkdir(exist_ok=True)
    sections = {
        "cluster": (["Tool", "Seconds", "× treecli's", "Leaves", "Score"], benchmark_cluster_fit),
        "traffic": (
            ["Work", "Seconds", "MB sent by the workers", "Peak MB of a worker"],
            benchmark_traffic,
        ),
    }
    for section in arguments.sections:
        headers, run_benchmark = sections[section]
        text = print_markdown_table(headers, run_benchmark(arguments.table))
        if arguments.write:
            update_performance_page(section, text)
    sys.exit(
        f"The cluster's tree loses over {MAX_ACCURACY_LOSS} in accuracy on {inaccurate_tables[0]}."
        if inaccurate_tables
        else 0
    )
