"""Equality conditions, two-class leaves, folded trees and class-weighted headings."""

import json
import re
from dataclasses import replace
from math import inf
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import UNPRUNED_OPTIONS
from tables import fit_model_quietly, get_dataset_path

from treecli.core.model.conditions import Condition
from treecli.core.model.file import deserialize_model, serialize_model
from treecli.core.schema import Column
from treecli.errors import ModelError
from treecli.output.export_options import ExportOptions
from treecli.output.plots.boxes import find_visible_nodes
from treecli.output.plots.tree_plot import render_tree_plot
from treecli.output.text import captions, formatting
from treecli.output.text.folding import find_nodes_to_fold


def read_page_data(html):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])


def test_single_excluded_category_is_formatted_as_inequality(cli):
    cli.fit(
        "Mask,y / A6,bad" + "".join(f" / B{index},ok" for index in range(4)),
        "--categorical",
        "Mask",
    )
    for options, expected in {
        (): "Mask ≠ A6 →",
        ("--ascii",): "Mask != A6 ->",
        ("--format", "rules"): "if Mask is not A6 then",
        ("--segments",): "  Mask is not A6\n",
        **{("--format", name): "Mask ≠ A6" for name in ("dot", "mermaid", "svg", "html")},
    }.items():
        assert expected in cli("show", "model.json", *options).stdout
    nodes = cli("show", "model.json", "--json").json["nodes"]
    assert {node["condition"] for node in nodes} == {None, "Mask = A6", "Mask ≠ A6"}
    rows = cli("predict", "model.json", cli.write_table("Mask / B1"), "--explain").rows
    assert rows[1] == ["ok", "if Mask is not A6"]


@pytest.mark.parametrize(
    ("excluded_bits", "expected"),
    [(0b001, "x is not a\\x1b"), (0b010, "x is not in {missing}"), (0b1100, "x is not in {c, d}")],
)
def test_inequality_is_escaped_and_used_only_where_unambiguous(excluded_bits, expected):
    column = Column("x", "category", ("a\x1b", "missing", *"cdefg"))
    assert (
        formatting.format_condition(column, Condition(0, category_bits=~excluded_bits)) == expected
    )


@pytest.mark.parametrize(
    ("bounds", "parent_bounds", "expected"),
    [
        ((-inf, 0.0), None, "n = 0"),
        ((-inf, 0.5), None, "n = 0"),
        ((-inf, 1.0), None, "n ≤ 1"),
        ((-inf, -1.0), None, "n ≤ -1"),
        ((-inf, inf), None, "n is not missing"),
        ((0.0, inf), None, "n > 0"),
        ((2.0, 3.0), None, "n = 3"),
        ((2.0, 4.0), None, "2 < n ≤ 4"),
        ((2.0, 3.0), (2.0, inf), "n = 3"),
        ((2.0, 3.0), (-inf, 3.0), "n = 3"),
        ((2.0, 4.0), (2.0, inf), "n ≤ 4"),
    ],
)
def test_interval_with_one_count_is_formatted_as_equality(bounds, parent_bounds, expected):
    column, before = (
        Column("n", "number", is_count=True),
        parent_bounds and Condition(0, *parent_bounds),
    )
    assert formatting.format_condition(column, Condition(0, *bounds), before) == expected


def fit_count_models():
    """Return a model with thresholds 0, 2 and 3, and a copy in which its feature is a count."""
    model = fit_model_quietly(pd.DataFrame({"n": [0, 1, 2, 3, 4, 4], "y": list("abbcdd")}))
    tests = replace(model.tree.tests, threshold=np.floor(model.tree.tests.threshold))
    model = replace(model, trees=(replace(model.tree, tests=tests),))
    column = replace(model.features[0], is_count=True)
    return model, replace(model, schema=replace(model.schema, features=(column,)))


def test_is_count_changes_conditions_but_not_exported_programs(cli):
    model, count_model = fit_count_models()
    Path("model.json").write_bytes(serialize_model(count_model))
    rows = cli("predict", "model.json", cli.write_table("n / 0 / 2 / 3 / 4"), "--explain").rows
    assert [row[1] for row in rows[1:]] == ["if n = 0", "if 0 < n ≤ 2", "if n = 3", "if n > 3"]
    for format_name in ("tree", "rules", "dot", "mermaid", "html"):
        assert {"n = 0", "n = 3"} == set(re.findall(r"\bn = \d", count_model.export(format_name)))
    for format_name in ("sql", "python"):
        assert count_model.export(format_name) == model.export(format_name)


def test_is_count_is_serialized_only_if_true_and_only_for_numbers():
    content, count_content = map(serialize_model, fit_count_models())
    assert b"is_count" not in content
    assert count_content.replace(b',"is_count":true', b"", 1) == content
    assert deserialize_model(content, "model").features[0].is_count is False
    assert deserialize_model(count_content, "model").features[0].is_count is True
    with pytest.raises(ModelError, match="is_count conflicts with kind date"):
        deserialize_model(count_content.replace(b'"kind":"number"', b'"kind":"date"'), "model")


def test_two_class_leaf_starts_with_the_positive_rate():
    frame = pd.DataFrame({"x": list("ppppqq"), "y": ["good"] * 3 + ["bad"] * 3, "w": 1.5})
    model = fit_model_quietly(frame.drop(columns="w"), positive="bad")
    assert "x = p → 25% bad (4 rows; predicts good) [leaf 2]" in model.export()
    assert "x = p → 75% good (4 rows; predicts good)" in model.export(positive="good")
    assert "if x is p then y: 25% bad (4 rows; predicts good) [leaf 2]" in model.export("rules")
    assert r'"Leaf 2\n25% bad\npredicts good\n4 rows (67%)"' in model.export("dot")
    assert r'"50% bad\n6 rows (100%)"' in model.export("dot")
    weighted_model = fit_model_quietly(frame, target="y", weight="w", positive="bad")
    assert "→ 25% bad (weight 6; predicts good)" in weighted_model.export()
    smoothed_model = weighted_model.update_report(algo="refined")
    assert "→ est. 25% bad (weight 1.5 of 6; predicts good)" in smoothed_model.export()


def test_three_class_leaf_starts_with_the_prediction_despite_a_positive_class():
    model = fit_model_quietly(pd.DataFrame({"x": list("pppq"), "y": list("aabc")}), positive="b")
    assert "x = p → a (3 rows, 1 error) [leaf 1]" in model.export()
    assert "→ a (4 rows, 2 errors) … 2 leaves, 0% to 33% b" in model.export(depth=0)


def test_folded_node_reports_the_rate_range_of_its_leaves():
    model = fit_model_quietly(get_dataset_path("weather"), algo="id3")
    assert "Sunny → 60% No (5 rows) … 2 leaves, 0% to 100%\n" in model.export(depth=1)
    assert "Decision: 60% No (5 rows, 2 leaves, 0% to 100%)\n" in model.export("rules", depth=1)
    assert r"… 2 leaves, 0% to 100%\n60% No\n" in model.export("dot", depth=1)


def test_leaf_ranges_match_a_traversal():
    tree = fit_model_quietly(get_dataset_path("credit-g"), max_leaves=40).tree
    values = np.random.default_rng(0).random(tree.node_count)
    for node, actual in enumerate(zip(*tree.compute_leaf_ranges(values), strict=True)):
        is_descendant = tree.sum_paths(np.arange(tree.node_count) == node) > 0
        leaf_values = values[is_descendant & (tree.child_count == 0)]
        assert actual == (leaf_values.min(), leaf_values.max())


def make_segment_frame(segment_row_count):
    """Return 40 groups with rates of 10% to 29.5%, then small ones with 50%, 100% and 40%."""
    rows = [
        (group, "yes" if index < 20 + group else "no")
        for group in range(40)
        for index in range(200)
    ]
    rows += [(50, "yes"), (50, "no")] * 75 + [(51, "yes")] * segment_row_count
    rows += [(52, "yes")] * 60 + [(52, "no")] * 90
    return pd.DataFrame(rows, columns=["x", "y"])


@pytest.mark.parametrize(("segment_row_count", "is_visible"), [(100, True), (60, False)])
def test_folding_shows_the_highest_rate_segment_only_if_it_has_one_percent_of_the_rows(
    segment_row_count, is_visible
):
    model = fit_model_quietly(make_segment_frame(segment_row_count))
    tree = model.tree
    [segment] = np.flatnonzero(tree.weight == segment_row_count)
    assert not find_visible_nodes(tree, tree.find_nodes_to_fold(None, 5))[segment]
    is_folded = find_nodes_to_fold(model, None, 5)
    assert find_visible_nodes(tree, is_folded)[segment] == is_visible
    assert tree.collapse_nodes(is_folded).leaf_count == 5
    assert tree.collapse_nodes(find_nodes_to_fold(model, 1, 5)).leaf_count == 2


def test_fit_plot_and_page_show_the_highest_rate_segment(cli):
    make_segment_frame(100).to_csv("data.csv", index=False)
    stdout = cli("fit", "data.csv", *UNPRUNED_OPTIONS, "-o", "model.json").stdout
    assert "→ 100% yes (100 rows; predicts yes)" in stdout and "top of 43 leaves" in stdout
    model = deserialize_model(Path("model.json").read_bytes(), "model")
    assert b"predicts yes" in render_tree_plot("svg", model, ExportOptions(), 5)
    [segment] = np.flatnonzero(model.tree.weight == 100)
    page_data = read_page_data(cli("show", "model.json", "--format", "html").stdout)
    assert model.tree.parent[segment] in page_data["expandedNodes"]


def test_class_weighted_heading_states_weights_costs_and_auc():
    model = fit_model_quietly(
        get_dataset_path("credit-g"), max_leaves=4, folds=3, class_weight={"bad": 5}
    )
    cost, auc = f"{model.held_out.cost:,.0f}", f"{model.held_out.auc:.2f}"
    weights_text = "Class weights: a misclassified row costs 5 for bad, 1 for good"
    svg, html = model.export("svg").decode(), model.export("html")
    # Always guessing "bad" misclassifies the 700 good rows.
    assert f"On held-out rows: cost {cost} (cheapest guess 700), AUC {auc}" in svg
    assert f"its errors cost {cost}. Always guessing the cheapest class costs 700. Its AUC" in html
    assert all(weights_text in text and "accuracy" not in text for text in (svg, html))
    assert weights_text in model.update_report(held_out=None).export("svg").decode()


def test_class_weight_list_is_truncated_and_escaped():
    frame = pd.DataFrame({"x": list("ppppqqqq"), "y": [*"abcdefg", "h\x1b"]})
    assert captions.describe_class_weights(
        fit_model_quietly(frame, class_weight={"h\x1b": 2.5})
    ) == (
        "Class weights: a misclassified row costs 2.5 for h\\x1b, 1 for a, 1 for b, 1 for c, "
        "1 for d, 1 for e, … 2 more"
    )
