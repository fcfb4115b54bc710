"""Trees, rules, explanations, diagrams and plots."""

import io
import re
from dataclasses import replace
from itertools import combinations, pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import UNPRUNED_OPTIONS
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.patches import FancyBboxPatch
from rich.cells import cell_len
from tables import (
    fit_model_quietly,
    frames,
    get_dataset_path,
    growth_options,
    has_regression_target,
    make_random_frame,
)

from treecli.core.model.conditions import BranchConditions
from treecli.output.plots import canvas
from treecli.output.plots.boxes import NodeBoxes
from treecli.output.plots.tree_plot import TreePlot
from treecli.output.terminal.console import Terminal
from treecli.output.terminal.tree_text import print_tree
from treecli.output.text import formatting
from treecli.output.text.edges import EdgeLabels

PUNCTUATION_TABLE = 'R&D <5,y / "a,b",p / "6"" pipe",q / O\'Neil,r'
AGE_HOUSING_TABLE = "age,housing,y / " + " / ".join(
    f"{age},{housing},{'yes' if age == 40 and housing == 'own' else 'no'}"
    for age in (20, 40, 50)
    for housing in ("own", "own", "rent")
)


def test_rules_merge_conditions_on_the_same_feature(cli):
    cli.fit(AGE_HOUSING_TABLE)
    rules = cli("show", "model.json", "--format", "rules").stdout.splitlines()
    assert (
        "if 30 < age ≤ 45 and housing is own then y: 100% yes (2 rows; predicts yes) [leaf 2]"
        in rules
    )
    assert len(rules) == 4


def get_explanations(cli, table):
    return [
        row[-1]
        for row in cli("predict", "model.json", cli.write_table(table), "--explain").rows[1:]
    ]


def test_explain_reports_merged_conditions_and_missing_or_unseen_values(cli):
    cli.fit(AGE_HOUSING_TABLE)
    assert get_explanations(cli, "age,housing / 41,own / 41, / 41,boat / 9,own / 41,own") == [
        "if 30 < age ≤ 45 and housing is own",
        "if 30 < age ≤ 45 and housing is missing",
        "if 30 < age ≤ 45 and housing has a value unseen in training",
        "if age ≤ 30",
        "if 30 < age ≤ 45 and housing is own",
    ]


def test_explain_reports_fractional_routing_and_surrogate_splits(cli):
    cli("fit", get_dataset_path("weather"), "--algo", "c45", "-o", "model.json")
    assert get_explanations(cli, "Outlook,Humidity,Wind / Sunny,,Weak / Snow,High,Weak") == [
        "if Outlook is Sunny and Humidity is missing, so its branches are blended",
        "if Outlook has a value unseen in training, so this node answers",
    ]
    cli.fit("u,v,y / 2,9,a / 3,8,a / 7,3,b / 8,2,b", "--missing", "surrogate")
    assert get_explanations(cli, "u,v / ,1") == ["if u is missing (v ≤ 5.5 stood in)"]


def test_importance_has_a_bar_for_each_used_feature(cli):
    cli.fit(AGE_HOUSING_TABLE)
    lines = cli("show", "model.json", "--importance").stdout.splitlines()[2:]
    assert [line.split()[:2] for line in lines] == [["age", "57.1%"], ["housing", "42.9%"]]
    assert lines[0].count("█") > lines[1].count("█") > 0


def test_fit_truncates_a_large_tree_and_piped_show_prints_every_leaf(cli):
    fit_stdout = cli(
        "fit", get_dataset_path("credit-g"), *UNPRUNED_OPTIONS, "-o", "model.json"
    ).stdout
    assert len(fit_stdout.splitlines()) < 40 and "treecli show model.json" in fit_stdout
    leaf_count = cli("prune", "model.json", "--json").json["leaves"]
    assert cli("show", "model.json").stdout.count("→") == leaf_count > 100
    assert cli("show", "model.json", "--depth", 1).stdout.count("leaves") == 2


@pytest.mark.parametrize(
    "options", [(), ("--format", "rules"), ("--importance",), ("--format", "dot")]
)
def test_ascii_option_restricts_output_to_ascii(cli, options):
    cli.fit(AGE_HOUSING_TABLE)
    assert not cli("show", "model.json", *options).stdout.isascii()
    assert cli("show", "model.json", "--ascii", *options).stdout.isascii()


@pytest.mark.parametrize("column_name", ["weight [kg]", "rate [/h]", "a:100:b", "[bold]x", "a\\"])
def test_column_names_are_not_parsed_as_rich_markup(cli, column_name):
    assert f"{column_name} ≤ 5.5" in cli.fit(f"{column_name},y / 5,a / 6,b").stdout
    for command in (
        ("gini", "data.csv"),
        ("gain", "data.csv", "--steps"),
        ("show", "model.json", "--importance"),
    ):
        assert f"\n{column_name} " in cli(*command).stdout


def test_control_characters_are_escaped_in_output(cli):
    results = [
        cli.fit("\x1b[2Jx,y\x9b / \x1b]0;p,a\x07 / q\u202e,b"),
        cli("gini", "data.csv", "--steps"),
    ]
    results += [
        cli("show", "model.json", "--format", format_name)
        for format_name in ("rules", "dot", "mermaid", "svg", "python")
    ]
    results += [
        cli("fit", "data.csv", "--target", "z", exit_code=1),
        cli("evaluate", "model.json", "data.csv"),
    ]
    for result in results:
        assert not re.search("[\x1b\x07\x9b\u202e]", result.stdout + result.stderr)
    assert "\\x1b[2Jx" in results[0].stdout


def test_terminal_output_wraps_to_width_without_truncation(monkeypatch):
    class FakeTty(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setenv("NO_COLOR", "1")
    model, tty = fit_model_quietly(get_dataset_path("credit-g"), max_depth=4), FakeTty()
    print_tree(Terminal(tty), model, None)
    assert max(map(cell_len, tty.getvalue().splitlines())) <= 50
    assert re.sub(r"[\s│]", "", tty.getvalue()) == re.sub(r"[\s│]", "", str(model))


def test_dot_and_mermaid_escape_punctuation(cli):
    cli.fit(PUNCTUATION_TABLE, "--algo", "id3")
    assert 'label="R&amp;D <5 = 6\\" pipe"' in cli("show", "model.json", "--format", "dot").stdout
    labels = re.findall(
        r'-->\|"([^"<>&`]*)"\|', cli("show", "model.json", "--format", "mermaid").stdout
    )
    decoded_labels = [
        re.sub(r"#(\d+);", lambda match: chr(int(match[1])), label) for label in labels
    ]
    assert decoded_labels == ["R&D <5 = a,b", 'R&D <5 = 6" pipe', "R&D <5 = O'Neil"]


def test_svg_preserves_label_text_verbatim(cli):
    cli.fit(PUNCTUATION_TABLE + " / $a^{$,<s>", "--algo", "id3")
    cli("show", "model.json", "-o", "tree.svg")
    texts = {element.text for element in ElementTree.parse("tree.svg").iter()}
    assert texts >= {
        "R&D <5 = a,b",
        'R&D <5 = 6" pipe',
        "R&D <5 = $a^{$",
        "<s>",
        "confidence 100%",
        "1 row (25%)",
        "Leaf 4",
    }


@pytest.mark.parametrize(
    ("suffix", "signature"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")]
)
def test_plot_files_have_the_format_signature_and_are_deterministic(cli, suffix, signature):
    cli.fit(AGE_HOUSING_TABLE)
    for name in ("tree", "repeated"):
        cli("show", "model.json", "-o", f"{name}.{suffix}")
    cli("prune", "model.json", "--validation", "data.csv", "--plot", f"error.{suffix}")
    tree_plot, repeated_plot, error_plot = (
        Path(f"{name}.{suffix}").read_bytes() for name in ("tree", "repeated", "error")
    )
    assert (
        tree_plot == repeated_plot
        and tree_plot.startswith(signature)
        and error_plot.startswith(signature)
    )


def test_missing_font_error_names_a_font_package(cli, monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    cli.fit("纹理,好瓜 / 清晰,是 / 模糊,否")
    assert "fonts-noto-cjk" in cli.expect_error("show", "model.json", "-o", "tree.png")
    assert not Path("tree.png").exists()


@pytest.mark.parametrize(
    ("source", "leaf_count"),
    [
        (get_dataset_path("credit-g"), 9),
        (get_dataset_path("credit-g"), 40),
        (make_random_frame(1, 99, True), 12),
    ],
)
def test_plot_elements_do_not_overlap_or_exceed_the_figure(source, leaf_count):
    with canvas.configure_matplotlib("", "png"):
        model = fit_model_quietly(source, max_leaves=leaf_count)
        boxes = NodeBoxes(model, model.tree.find_nodes_to_fold(None, None), 12)
        plot = TreePlot(list(boxes), boxes.legend, "A long title " * 9, ["Its details"])
        renderer = FigureCanvasAgg(plot.figure).get_renderer()
        text_bboxes, node_bboxes = (
            [artist.get_window_extent(renderer) for artist in artists]
            for artists in (plot.axes.texts, plot.axes.findobj(FancyBboxPatch))
        )
    figure_bbox = plot.figure.bbox
    assert len(node_bboxes) == 2 * leaf_count - 1
    assert all(
        figure_bbox.count_contains(bbox.corners()) == 4 for bbox in text_bboxes + node_bboxes
    )
    for bboxes in (text_bboxes, node_bboxes):
        assert not any(first.overlaps(second) for first, second in combinations(bboxes, 2))
    assert all(
        node_bbox.count_contains(text_bbox.corners()) == 4
        for text_bbox in text_bboxes
        for node_bbox in node_bboxes
        if node_bbox.overlaps(text_bbox)
    )


@given(frames(max_rows=60), st.data())
def test_vectorized_edge_labels_match_format_condition(frame, data):
    model = fit_model_quietly(frame, **data.draw(growth_options(has_regression_target(frame))))
    is_count = data.draw(st.booleans())
    columns = [
        replace(column, is_count=is_count and column.kind == "number") for column in model.features
    ]
    model = replace(model, schema=replace(model.schema, features=tuple(columns)))
    branches = BranchConditions(model)
    edge_labels, steps = EdgeLabels(model, branches), list(branches.walk_depth_first())[1:]
    labels = edge_labels.format_labels(2)
    last_tests, offsets = edge_labels.find_last_tests(np.array([step.node for step in steps], int))
    clauses = edge_labels.format_clauses(last_tests, 2)
    for step, (start, stop) in zip(steps, pairwise(offsets), strict=True):
        column = model.features[step.after.feature]
        assert labels[step.node] == formatting.format_condition(column, step.after, step.before, 2)
        assert clauses[start:stop] == [
            formatting.format_condition(
                model.features[feature_index],
                condition._replace(allows_missing=False),
                max_categories=2,
            )
            for feature_index, condition in step.path.items()
        ]


def test_explain_preserves_row_order_with_missing_values(cli):
    cli.fit("u,v,y / 2,9,a / 3,8,a / 7,3,b")
    assert get_explanations(cli, "u,v / 9,1 / ,1 / 1,1 / ,2") == [
        "if u > 5",
        "if u is missing",
        "if u ≤ 5",
        "if u is missing",
    ]
