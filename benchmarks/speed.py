"""Time treecli against the installed peers, as whole processes.

uv run --group bench benchmarks/speed.py [--write] [--only TEXT] [SECTION]...

The sections are main, frames, reading, ensembles, wide, scoring and commands.
--write updates the tables in docs/performance.md. The exit code is 1 if a peer's model scores over
0.03 higher than treecli's or, except with --algo cart, differs in leaf count by a factor of two.
"""

import argparse
import sys
from dataclasses import dataclass

from reporting import print_markdown_table, update_performance_page
from runners import (
    BENCHMARK_DIRECTORY,
    DATA_DIRECTORY,
    TREECLI_COMMAND,
    Timing,
    benchmark_commands,
    build_fit_command,
    build_peer_command,
    evaluate_saved_model,
    get_model_path,
    get_table_path,
    is_installed,
    run_command,
)

UNPRUNED_OPTIONS = ("--prune", "none", "--folds", "0")
CART_OPTIONS = ("--algo", "cart")
FOREST_OPTIONS = ("--algo", "forest", "--max-features", "sqrt")
FOREST_PEERS = ("scikit-learn forest", "YDF forest", "ranger")
EXACT_PEERS = ("YDF", "scikit-learn")
TREE_PEERS = ("LightGBM", *EXACT_PEERS)
WEATHER_PATH = BENCHMARK_DIRECTORY.parent / "sample_data" / "weather.csv"


@dataclass(frozen=True)
class FitCase:
    title: str
    table_name: str
    peers: tuple[str, ...]
    # 0 means unlimited.
    max_depth: int = 8
    options: tuple[str, ...] = UNPRUNED_OPTIONS


MAIN_CASES = [
    FitCase("dense, depth 8", "dense", TREE_PEERS),
    FitCase("dense, to purity", "dense", EXACT_PEERS, 0),
    FitCase("flights, depth 8", "flights", ("rpart", *TREE_PEERS)),
    FitCase("flights, `--algo cart`", "flights", ("rpart",), 0, CART_OPTIONS),
    FitCase("20,000 × 12, `--algo cart`", "medium", ("rpart",), 0, CART_OPTIONS),
    FitCase("mixed, `--algo c45`", "mixed", ("J48",), 0, ("--algo", "c45", "--folds", "0")),
]
FRAME_CASES = [
    FitCase("dense, depth 8", "dense", TREE_PEERS[:1]),
    FitCase("dense × 10, depth 8", "dense-10m", TREE_PEERS[:1]),
    FitCase("regression, 1,000,000 × 28", "regression-1m", TREE_PEERS[:1]),
    FitCase("weights, 1,000,000 × 28", "weights-1m", TREE_PEERS[:1]),
    FitCase("20% missing, 1,000,000 × 28", "missing-1m", TREE_PEERS[:1]),
    FitCase("5,000 columns, 4,000 rows", "columns-5000", EXACT_PEERS[:1]),
    FitCase("a chain 3,000 deep", "chain", EXACT_PEERS[1:], 0),
]
# Peers that are much slower on a table are omitted, because each would add minutes.
ENSEMBLE_CASES = [
    FitCase("forest, 200,000 × 28", "dense-200k", FOREST_PEERS[:2], 0, FOREST_OPTIONS),
    FitCase("forest, flights", "flights", FOREST_PEERS[::2], 0, FOREST_OPTIONS),
    FitCase("forest, 10,000 × 400", "wide-10k", FOREST_PEERS, 0, FOREST_OPTIONS),
    FitCase(
        "forest, regression, 100,000 × 28", "regression-100k", FOREST_PEERS[:1], 0, FOREST_OPTIONS
    ),
    FitCase(
        "forest, 1,000 classes, 5,000 × 28", "classes-1000", FOREST_PEERS[:1], 0, FOREST_OPTIONS
    ),
    FitCase(
        "AdaBoost, flights",
        "flights",
        ("scikit-learn AdaBoost",),
        0,
        ("--algo", "adaboost", "--folds", "0"),
    ),
]
WIDE_CASES = [
    FitCase("regression, 500,000 × 28", "regression", TREE_PEERS[:2]),
    FitCase("7 classes, 500,000 × 28", "classes-7", EXACT_PEERS[:1]),
    FitCase("100 classes, 200,000 × 28", "classes-100", EXACT_PEERS[1:]),
    FitCase("400 columns, 50,000 rows", "columns-400", TREE_PEERS[:2]),
    FitCase("5,000 columns, 4,000 rows", "columns-5000", EXACT_PEERS[:1]),
    FitCase("5,000 categories, 500,000 × 10", "categories-5000", TREE_PEERS[:1]),
    FitCase("20% missing, 500,000 × 28", "missing", TREE_PEERS[:2]),
    FitCase("the same, surrogate", "missing", (), 8, (*UNPRUNED_OPTIONS, "--missing", "surrogate")),
    FitCase(
        "the same, fractional", "missing", (), 8, (*UNPRUNED_OPTIONS, "--missing", "fractional")
    ),
    FitCase(
        "weights, 500,000 × 28",
        "weights",
        TREE_PEERS[:2],
        8,
        (*UNPRUNED_OPTIONS, "--weight", "w", "--target", "y"),
    ),
    FitCase("two date columns, 500,000 × 8", "dates", TREE_PEERS[:2]),
    FitCase("a chain 3,000 deep", "chain", EXACT_PEERS[1:], 0),
    FitCase("20,000 × 12, default `fit`", "medium", (), 0, ()),
    FitCase("flights, default `fit`", "flights", (), 0, ()),
    FitCase("dense, default `fit`", "dense", (), 0, ()),
    FitCase("dense, `--algo cart`", "dense", (), 0, CART_OPTIONS),
    FitCase("dense × 10, depth 8", "dense-10m", TREE_PEERS[:1]),
]
FIT_HEADERS = ["Work", "Tool", "Seconds", "× treecli's", "Peak MB", "Leaves", "Score"]
FRAME_HEADERS = ["Work", "treecli, seconds", "Peer", "Seconds", "× treecli's"]
READING_TABLES = ("dense", "missing", "flights", "dates", "categories-5000", "columns-5000")
READING_HEADERS = ["Table", "`read_csv`, seconds", "Read and type, ×", "`predict`, ×"]
SCORING_HEADERS = ["Table and tree", "`predict`, seconds", "`drift`, ×", "`--reasons 3`, ×"]
mismatched_models = []


def format_timing_rows(title, timings, model_metrics=None):
    """Yield a result row per tool. `model_metrics` maps each tool to (leaf count, score)."""
    treecli_seconds = timings["treecli"].seconds
    for name, timing in timings.items():
        leaf_count, score = (
            (f"{model_metrics[name][0]:,}", f"{model_metrics[name][1]:.3f}")
            if model_metrics
            else ("", "")
        )
        ratio = "" if name == "treecli" else f"{timing.seconds / treecli_seconds:.2f}"
        yield [
            title * (name == "treecli"),
            name,
            f"{timing.seconds:.{2 if timing.seconds > 0.1 else 3}f}",
            ratio,
            f"{timing.megabytes:,.0f}" if timing.megabytes else "",
            leaf_count,
            score,
        ]


def benchmark_fits(cases, name_filter, budget_seconds):
    for case in (case for case in cases if name_filter in case.title):
        table_path = get_table_path(case.table_name)
        depth_options = ("--max-depth", case.max_depth) * (case.max_depth > 0)
        commands = {
            "treecli": [
                *TREECLI_COMMAND,
                "fit",
                table_path,
                *case.options,
                *depth_options,
                "-o",
                get_model_path("treecli"),
            ]
        }
        commands |= {
            peer: build_fit_command(peer, table_path, case.max_depth)
            for peer in filter(is_installed, case.peers)
        }
        timings = benchmark_commands(commands, budget_seconds)
        model_metrics = {name: evaluate_saved_model(name, table_path) for name in commands}
        treecli_leaf_count, treecli_score = model_metrics["treecli"]
        for name, (leaf_count, score) in model_metrics.items():
            # Trees chosen by cross-validation may differ in size, but must score similarly.
            if score > treecli_score + 0.03 or (
                case.options != CART_OPTIONS and not 0.5 < leaf_count / treecli_leaf_count < 2
            ):
                mismatched_models.append(f"{case.title}: {name}")
        yield from format_timing_rows(case.title, timings, model_metrics)


def benchmark_main_cases(name_filter):
    yield from benchmark_fits(MAIN_CASES, name_filter, 10)
    if name_filter in "predict":
        dense_path, output_path = get_table_path("dense"), DATA_DIRECTORY / "predictions.csv"
        run_command(
            *TREECLI_COMMAND,
            "fit",
            dense_path,
            *UNPRUNED_OPTIONS,
            "--max-depth",
            8,
            "-o",
            get_model_path("treecli"),
        )
        commands = {
            "treecli": [
                *TREECLI_COMMAND,
                "predict",
                get_model_path("treecli"),
                dense_path,
                "-o",
                output_path,
            ]
        }
        if is_installed("scikit-learn"):
            run_command(*build_fit_command("scikit-learn", dense_path.with_stem("dense-check"), 8))
            commands["scikit-learn"] = build_peer_command(
                "scikit-learn", "predict", dense_path, output_path
            )
        yield from format_timing_rows("dense, `predict`", benchmark_commands(commands, 10))
    run_command(*TREECLI_COMMAND, "fit", WEATHER_PATH, "-o", get_model_path("treecli"))
    for arguments in (
        ("gini", WEATHER_PATH),
        ("fit", WEATHER_PATH),
        ("show", get_model_path("treecli")),
        ("--help",),
    ):
        if name_filter in f"weather {arguments[0]}":
            commands = {
                "treecli": [*TREECLI_COMMAND, *arguments],
                "`import pandas`": [sys.executable, "-c", "import pandas"],
            }
            yield from format_timing_rows(
                f"weather, `{arguments[0]}`", benchmark_commands(commands)
            )


def benchmark_frame_fits(name_filter):
    for case in (case for case in FRAME_CASES if name_filter in case.title):
        for peer in filter(is_installed, case.peers):
            commands = (
                build_peer_command(tool, "time", get_table_path(case.table_name), case.max_depth)
                for tool in ("treecli", peer)
            )
            treecli_seconds, peer_seconds = (
                float(run_command(*command).split()[-1]) for command in commands
            )
            yield [
                case.title,
                f"{treecli_seconds:.3f}",
                peer,
                f"{peer_seconds:.3f}",
                f"{peer_seconds / treecli_seconds:.2f}",
            ]


def benchmark_reading(name_filter):
    for name in (name for name in READING_TABLES if name_filter in name):
        table_path, model_path = get_table_path(name), get_model_path("treecli")
        run_command(
            *TREECLI_COMMAND,
            "fit",
            table_path,
            *UNPRUNED_OPTIONS,
            "--max-depth",
            8,
            "-o",
            model_path,
        )
        commands = {
            "read_csv": [
                sys.executable,
                "-c",
                f"import pandas; pandas.read_csv({str(table_path)!r})",
            ],
            "read": [sys.executable, BENCHMARK_DIRECTORY / "read_table.py", table_path],
            "predict": [
                *TREECLI_COMMAND,
                "predict",
                model_path,
                table_path,
                "-o",
                DATA_DIRECTORY / "predictions.csv",
            ],
        }
        timings = benchmark_commands(commands, 20 if name == "dense" else 8)
        yield [name, *format_relative_timings(timings)]


def benchmark_ensembles(name_filter):
    for case in ENSEMBLE_CASES:
        yield from benchmark_fits([case], name_filter, 4)
        # Time prediction with the forests that this case saved.
        if case.table_name == "dense-200k" and name_filter in case.title:
            table_path = get_table_path("dense-100k")
            output_path = DATA_DIRECTORY / "predictions.csv"
            peer = FOREST_PEERS[0]
            commands = {
                "treecli": [
                    *TREECLI_COMMAND,
                    "predict",
                    get_model_path("treecli"),
                    table_path,
                    "-o",
                    output_path,
                ]
            }
            if is_installed(peer):
                commands[peer] = build_peer_command(peer, "predict", table_path, output_path)
            yield from format_timing_rows(
                "its `predict`, 100,000 rows", benchmark_commands(commands, 8)
            )
    if name_filter in "estimator":
        lines = run_command(sys.executable, BENCHMARK_DIRECTORY / "small_forest.py").splitlines()
        timings = {
            name: Timing(float(seconds), 0)
            for name, seconds in (line.split("\t") for line in lines)
        }
        yield from format_timing_rows("forest, 1,000 × 28, estimator", timings)


def benchmark_scoring(name_filter):
    model_path, output_path = get_model_path("treecli"), DATA_DIRECTORY / "predictions.csv"
    for title, training_name, scored_name, options in (
        ("dense, default", "dense", "dense", ()),
        ("dense, to purity", "dense", "dense", UNPRUNED_OPTIONS),
        ("flights, default", "flights", "flights", ()),
        ("dense × 10, default", "dense", "dense-10m", ()),
    ):
        if name_filter not in title:
            continue
        run_command(
            *TREECLI_COMMAND, "fit", get_table_path(training_name), *options, "-o", model_path
        )
        paths = model_path, get_table_path(scored_name)
        predict_command = [*TREECLI_COMMAND, "predict", *paths, "-o", output_path]
        commands = {
            "predict": predict_command,
            "drift": [*TREECLI_COMMAND, "drift", *paths],
            "reasons": [*predict_command, "--reasons", 3],
        }
        yield [title, *format_relative_timings(benchmark_commands(commands, 12))]


def format_relative_timings(timings):
    """Yield the first timing in seconds and the others as ratios, each with its peak memory."""
    baseline, *other_timings = timings.values()
    yield f"{baseline.seconds:.2f} ({baseline.megabytes:,.0f})"
    for timing in other_timings:
        yield f"{timing.seconds / baseline.seconds:.2f} ({timing.megabytes:,.0f})"


def benchmark_other_commands(name_filter):
    """Time the other commands and the Python API on the dense table and its unpruned tree."""
    dense_path, model_path = get_table_path("dense"), DATA_DIRECTORY / "full.json"
    run_command(*TREECLI_COMMAND, "fit", dense_path, *UNPRUNED_OPTIONS, "-o", model_path)
    for command in (
        "gini DATA",
        "gain DATA",
        "gini DATA --steps",
        "prune MODEL",
        "prune MODEL --validation DATA",
        "evaluate MODEL DATA",
        "predict MODEL DATA --proba",
        "predict MODEL DATA --append",
        "predict MODEL DATA --explain",
        "show MODEL",
        "show MODEL --segments",
        "show MODEL --importance",
        "show MODEL --json",
        *(
            f"show MODEL --format {format_name}"
            for format_name in ("rules", "sql", "python", "pmml", "dot", "html", "svg")
        ),
    ):
        if name_filter in command:
            arguments = [
                {"DATA": dense_path, "MODEL": model_path}.get(token, token)
                for token in command.split()
            ]
            timing = benchmark_commands({command: [*TREECLI_COMMAND, *arguments]})[command]
            yield [f"`{command}`", f"{timing.seconds:.2f}", f"{timing.megabytes:,.0f}"]
    if name_filter in "api":
        for line in run_command(
            sys.executable, BENCHMARK_DIRECTORY / "in_memory.py", dense_path, model_path
        ).splitlines():
            yield [*line.split("\t"), ""]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sections", nargs="*", default=["main"])
    parser.add_argument("--only", default="")
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    DATA_DIRECTORY.mkdir(exist_ok=True)
    sections = {
        "main": (FIT_HEADERS, benchmark_main_cases(arguments.only)),
        "frames": (FRAME_HEADERS, benchmark_frame_fits(arguments.only)),
        "reading": (READING_HEADERS, benchmark_reading(arguments.only)),
        "ensembles": (FIT_HEADERS, benchmark_ensembles(arguments.only)),
        "wide": (FIT_HEADERS, benchmark_fits(WIDE_CASES, arguments.only, 4)),
        "scoring": (SCORING_HEADERS, benchmark_scoring(arguments.only)),
        "commands": (["Command", "Seconds", "Peak MB"], benchmark_other_commands(arguments.only)),
    }
    for section in arguments.sections:
        text = print_markdown_table(*sections[section])
        if arguments.write and not arguments.only:
            update_performance_page(section, text)
    sys.exit(
        f"Leaf count or score differs from treecli's: {'; '.join(mismatched_models)}"
        if mismatched_models
        else 0
    )
