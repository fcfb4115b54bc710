"""Displayed statistics: rates, leaf numbers, ordinal levels, estimates, segments and colors."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import UNPRUNED_OPTIONS
from tables import fit_model_quietly, get_dataset_path, make_random_frame

from treecli.core.model.conditions import Condition
from treecli.core.schema import Column
from treecli.observer import Observer
from treecli.output import formats
from treecli.output.plots.boxes import NodeBoxes
from treecli.output.text import formatting

IMBALANCED_TABLE = "x,y" + " / p,a" * 8 + " / q,a" * 3 + " / q,b"


def run_show(cli, *options):
    return cli("show", "model.json", *options).stdout


def test_class_weights_change_predictions_but_not_displayed_rates(cli):
    cli.fit(IMBALANCED_TABLE, "--class-weight", "balanced")
    assert "if x is q then y: 25% b (4 rows; predicts b)" in run_show(cli, "--format", "rules")
    for format_name in ("svg", "dot", "html"):
        assert "25% b" in run_show(cli, "--format", format_name)
    assert "THEN 0.25" in run_show(cli, "--format", "sql", "--proba").replace("ELSE", "THEN")
    assert cli("show", "model.json", "--json").json["nodes"][1]["probabilities"] == [0.75, 0.25]
    assert re.search(
        r"\n +1 +4 +33% +1 +25.0% +4.6% to 69.9% +3.00 .* x is q\n", run_show(cli, "--segments")
    )
    assert "75% a" in run_show(cli, "--format", "dot", "--positive", "a")


def test_percentages_are_not_rounded_to_0_or_100(cli):
    cli.fit("x,y" + " / p,a" * 995 + " / q,b" * 5)
    assert "5 rows (<1%)" in run_show(cli, "--format", "dot")
    assert "995 rows (>99%)" in run_show(cli, "--format", "dot")
    assert [formatting.format_percent(fraction) for fraction in (0, 0.005, 0.01, 0.99, 1)] == [
        "0%",
        "<1%",
        "1%",
        "99%",
        "100%",
    ]


def test_large_and_small_values_avoid_scientific_notation(cli):
    cli.fit("x,y / 5,1250000 / 5,1350000 / 6,24000000000")
    assert "→ 1,300,000 (2 rows, sd 50,000)" in run_show(cli)
    assert "y is 24,000,000,000 (" in run_show(cli, "--format", "rules")
    cli.fit("x,y / 5,0.00001 / 5,0.00002 / 6,0.00009")
    assert "→ 0.000015 (2 rows, sd 0.000005)" in run_show(cli)


def test_leaf_numbers_are_consistent_across_formats(cli):
    cli(
        "fit",
        get_dataset_path("credit-g"),
        "--max-leaves",
        12,
        *UNPRUNED_OPTIONS,
        "-o",
        "model.json",
    )
    nodes = cli("show", "model.json", "--json").json["nodes"]
    expected = [(str(node["leaf_number"]), f"{node['rows']:.0f}") for node in nodes if node["leaf"]]
    assert [leaf_number for leaf_number, _ in expected] == [
        str(leaf_number) for leaf_number in range(1, 13)
    ]
    for options, pattern in {
        (): r"\((?P<rows>\d+) rows?; .*\[leaf (?P<leaf>\d+)\]",
        ("--format", "rules"): r"\((?P<rows>\d+) rows?; .*\[leaf (?P<leaf>\d+)\]",
        ("--format", "dot"): r"Leaf (?P<leaf>\d+).*n(?P<rows>\d+) rows? ",
        ("--segments",): r"\n +(?P<leaf>\d+) +(?P<rows>\d+) ",
    }.items():
        matches = re.finditer(pattern, run_show(cli, *options))
        assert [match.group("leaf", "rows") for match in matches] == expected


def test_classes_are_listed_in_sorted_order(cli):
    cli.fit("x,y / 5,z / 5,z / 6,m / 7,a")
    assert "(4 rows: 1 a, 1 m, 2 z)" in run_show(cli)
    model_json = cli("show", "model.json", "--json").json
    assert (model_json["classes"], model_json["nodes"][0]["counts"]) == (["a", "m", "z"], [1, 1, 2])


@pytest.mark.parametrize(
    ("category_bits", "parent_bits", "expected"),
    [
        (0b0011, None, "size ≤ medium"),
        (~0b0011, None, "size > medium"),
        (0b0110, None, "small < size ≤ large"),
        (0b0100, None, "size is large"),
        (0b0100, 0b1100, "size ≤ large"),
        (0b0010, 0b0011, "size > small"),
    ],
)
def test_ordinal_condition_is_formatted_with_level_names(category_bits, parent_bits, expected):
    column = Column("size", "category", ("small", "medium", "large", "huge"), ordered=True)
    parent_condition = parent_bits and Condition(0, category_bits=parent_bits)
    assert (
        formatting.format_condition(
            column, Condition(0, category_bits=category_bits), parent_condition
        )
        == expected
    )


def fit_smoothed_model(frame):
    """Fit a tree and shrink each node's output 25% toward the root's."""
    model = fit_model_quietly(frame, algo="cart")
    tree = replace(model.tree, output=(model.tree.output * 3 + model.tree.output[0]) / 4)
    return replace(model, trees=(tree,)).update_report(algo="refined")


def test_smoothed_output_is_labeled_as_estimate_and_counts_are_unchanged():
    model = fit_smoothed_model(pd.DataFrame({"x": [5] * 6 + [6] * 4, "y": list("aaaaaabbbb")}))
    assert "→ est. 85% b (4 of 4 rows; predicts b)" in model.export()
    assert "y: est. 85% b (4 of 4 rows; predicts b)" in model.export("rules")
    assert b"est. 85% b" in model.export("svg")
    assert '"est. 85% b","4 rows: 4 b"' in model.export("html")
    assert model.segments().segments[1].rate == 1
    model = fit_smoothed_model(pd.DataFrame({"x": [5, 6], "y": [0.5, 8.5]}))
    assert "→ 7.5 (est.; 1 row)" in model.export()
    assert '"7.5","est. value","1 row, mean 8.5"' in model.export("html")
    assert model.segments().segments[1].rate == 8.5


@pytest.mark.parametrize(("is_regression", "class_count"), [(False, 2), (False, 3), (True, 0)])
@pytest.mark.filterwarnings("ignore:Rows are weighted")
def test_segments_match_pandas_groupby(is_regression, class_count):
    train_frame, test_frame = (
        make_random_frame(seed, 300, is_regression, class_count, missing_fraction=0.1).assign(
            w=np.arange(300) % 4 + 0.5
        )
        for seed in (1, 2)
    )
    class_weight_options = {} if is_regression else {"class_weight": "balanced"}
    model = fit_model_quietly(
        train_frame, algo="cart", max_leaves=9, weight="w", **class_weight_options
    )
    evaluation = model.evaluate(test_frame, segments=True)
    for frame, report in ((train_frame, model.segments()), (test_frame, evaluation)):
        segments = [segment for segment in report.segments if segment.rows]
        leaf_groups = list(frame.assign(prediction=model.predict(frame)).groupby(model.leaf(frame)))
        assert [segment.leaf for segment in segments] == [
            leaf_number for leaf_number, _ in leaf_groups
        ]
        for segment, (_, leaf_frame) in zip(segments, leaf_groups, strict=True):
            outcomes = frame.y
            if not is_regression:
                label = (
                    model.class_names[model.schema.positive]
                    if class_count == 2
                    else leaf_frame.prediction.iloc[0]
                )
                outcomes = frame.y == label
            expected_rate = np.average(outcomes[leaf_frame.index], weights=leaf_frame.w)
            expected_lift = expected_rate / np.average(outcomes, weights=frame.w)
            assert (segment.rows, segment.rate, segment.lift) == pytest.approx(
                (leaf_frame.w.sum(), expected_rate, expected_lift)
            )


def test_segments_include_empty_leaves_and_rows_that_reach_no_leaf():
    model = fit_model_quietly(pd.DataFrame({"x": list("pqq"), "y": list("baa")}), algo="id3")
    test_frame = pd.DataFrame({"x": list("pprr"), "y": list("bbab")})
    segments = model.evaluate(
        test_frame, segments=True, observer=Observer(note=lambda _: None)
    ).segments
    actual = [(segment.leaf, segment.rows, segment.rate) for segment in segments]
    assert actual == [(1, 2, 1), (2, 0, None), (None, 2, 0.5)]


def test_segments_csv_escapes_spreadsheet_formulas(cli):
    cli.fit('=x,y / "p,1",@a / q,-1 / q,-1 / q,-1')
    cli("show", "model.json", "--segments", "-o", "segments.csv")
    rows = list(csv.reader(Path("segments.csv").read_text("utf-8").splitlines()))
    assert rows[0][6:] == ["share", "low", "high", "estimate", "events", "captured", "woe"]
    assert [float(row[-1]) for row in rows[1:]] == pytest.approx(np.log([3.5 / 1.5, 0.5 / 4.5]))
    assert [row[:6] for row in rows] == [
        ["leaf", "rule", "rows", "rate", "lift", "prediction"],
        ["1", "'=x is q", "3", "0", "0", "-1"],
        ["2", "'=x is p,1", "1", "1", "4", "'@a"],
    ]


def compute_leaf_darkness(model):
    """Return the darkness of each leaf's color, from 0 (white) to 765 (black)."""
    boxes = NodeBoxes(model, model.tree.find_nodes_to_fold(None, None), 12)
    return [
        255 * 3 - sum(bytes.fromhex(box.label.color[1:])) for box in boxes if not box.is_expanded
    ]


def test_leaf_colors_stay_distinct_with_an_outlier_leaf():
    darkness = compute_leaf_darkness(
        fit_model_quietly(pd.DataFrame({"x": [5, 7, 9, 12], "y": [1.5, 2.5, 3.5, 1e6]}))
    )
    assert min(np.diff(darkness)) > 50


def test_binary_leaf_colors_are_linear_in_the_positive_rate():
    frame = pd.DataFrame({"x": np.repeat([5, 7, 9], 4), "y": list("aaaaaaababbb")})
    first, second, third = compute_leaf_darkness(fit_model_quietly(frame))
    assert (second - first) / (third - first) == pytest.approx(1 / 3, abs=0.02)


def test_svg_contains_title_score_and_legend():
    model = fit_model_quietly(get_dataset_path("credit-g"), max_leaves=4, folds=3)
    svg = model.export("svg", title="Who <defaults>?").decode()
    for text in ("Who &lt;defaults&gt;?", f"{model.held_out.score:.1%}", "Rate of class = bad"):
        assert text in svg
    assert formats.render_notebook_svg(model).startswith("<svg")


def test_mermaid_export_is_folded_to_the_size_and_edge_limits(cli):
    cli("fit", get_dataset_path("credit-g"), "--algo", "id3", *UNPRUNED_OPTIONS, "-o", "model.json")
    result = cli("show", "model.json", "--format", "mermaid")
    assert 40_000 < len(result.stdout) < 50_000 and result.stdout.count("-->") < 500
    assert "too large for Mermaid" in result.stderr
    assert not cli("show", "model.json", "--format", "mermaid", "--depth", 2).stderr


def test_explain_shows_the_row_value_instead_of_a_long_category_set(cli):
    cli.fit("town,y" + "".join(f" / t{index},{'ab'[index % 2]}" * 2 for index in range(24)))
    rows = cli(
        "predict", "model.json", cli.write_table("town / t3 / t5 / t4 / t3"), "--explain"
    ).rows
    assert [row[-1] for row in rows[1:]] == [f"if town is t{index}" for index in (3, 5, 4, 3)]


def test_standard_deviation_is_omitted_for_single_row_leaves(cli):
    stdout = cli.fit("x,y / p,0.5 / p,0.5 / q,8.5", "--prune", "none").stdout
    assert "(2 rows, sd 0)" in stdout and "(1 row)" in stdout
