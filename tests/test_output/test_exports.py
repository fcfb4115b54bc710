"""SQL and Python exports return the same predictions as `predict`."""

import numpy as np
import pandas as pd
import pytest
from exported import (
    DIALECTS,
    TEXT_TYPES,
    assert_exports_match,
    convert_to_text_rows,
    predict_with_all_exports,
    run_query,
)
from hypothesis import given
from hypothesis import strategies as st
from tables import (
    convert_to_records,
    fit_model_quietly,
    frames,
    get_dataset_path,
    growth_options,
    has_regression_target,
    make_random_frame,
    seeds,
)

import treecli
from treecli import ModelError
from treecli.output.code import sql_tree
from treecli.output.text import formatting

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")


def add_date_column(frame, seed, unit):
    """Insert a column `when` of random timestamps at resolution `unit`, some of them missing."""
    offsets = np.random.default_rng(seed).integers(0, 40, len(frame))
    dates = pd.Series(pd.Timestamp("2023-12-20") + pd.to_timedelta(offsets, unit)).astype(str)
    frame.insert(0, "when", dates.where((offsets % 7 > 0) | (frame.index == 0)))
    return frame


def insert_threshold_values(model, rows):
    """Write each numeric or date threshold into one of `rows`, to test the boundary values."""
    tests = model.tree.tests
    for test_index, (feature_index, threshold) in enumerate(
        zip(tests.feature, tests.threshold.tolist(), strict=True)
    ):
        column = model.features[feature_index]
        if column.kind != "category" and np.isfinite(threshold):
            cell = (
                formatting.format_threshold(column, threshold)
                if column.kind == "date"
                else threshold
            )
            rows[test_index % len(rows)][column.name] = cell
    return rows


@given(frames(max_rows=30), seeds, st.sampled_from(["D", "h", "ms"]), st.data())
def test_exports_match_predict(frame, seed, unit, data):
    options = data.draw(growth_options(has_regression_target(frame)))
    if not has_regression_target(frame) and seed % 3 == 0:
        options["class_weight"] = "balanced"
    model = fit_model_quietly(
        add_date_column(frame, seed, unit), feature=["when", *"ncxd"], **options
    )
    rows = convert_to_records(
        add_date_column(
            make_random_frame(seed, 40, missing_fraction=0.2, categories="afbcde"), seed + 1, unit
        )
    )
    rows = insert_threshold_values(model, rows)
    if data.draw(st.booleans()):
        assert_exports_match(model, convert_to_text_rows(rows), TEXT_TYPES)
    else:
        assert_exports_match(model, rows)


@pytest.mark.parametrize("missing_mode", ["learned", "surrogate", "fractional"])
def test_exports_match_predict_on_unpruned_soybean_tree(missing_mode):
    frame = pd.read_csv(get_dataset_path("soybean"))
    model = fit_model_quietly(frame, missing=missing_mode)
    assert len(set(predict_with_all_exports(model, convert_to_records(frame[::5])))) > 15


def test_17_digit_thresholds_round_trip_exactly():
    rng = np.random.default_rng(0)
    values = np.sort(rng.normal(size=300) * 10.0 ** rng.integers(-20, 20, 300))
    model = fit_model_quietly(pd.DataFrame({"x": values, "y": rng.normal(size=300)}))
    thresholds = model.tree.tests.threshold
    rows = [{"x": x} for x in [*thresholds.tolist(), *np.nextafter(thresholds, np.inf).tolist()]]
    assert len(set(predict_with_all_exports(model, rows))) == 300
    assert (
        len(
            set(
                predict_with_all_exports(
                    model, convert_to_text_rows(rows[: len(thresholds)]), TEXT_TYPES
                )
            )
        )
        == 299
    )


def test_4096_leaf_tree_exports_within_nesting_limits():
    model = fit_model_quietly(
        pd.DataFrame({"x": np.arange(4096.0) + 5, "y": np.arange(4096) + 0.5})
    )
    assert predict_with_all_exports(model, [{"x": 5.0}, {"x": 4000.0}]) == [0.5, 3995.5]


SPECIAL_CHARACTER_VALUES = [
    "a,b",
    '6" pipe',
    "O'Neil",
    "x\\",
    "'); DROP TABLE data; --",
    "{0} %s ?",
    "a\nb",
    "é中",
    '"""',
]


@pytest.mark.parametrize("algo", ["cart", "id3"])
@pytest.mark.parametrize(
    "column_name", ["R&D <5", 'a"b', "class", "row", "_number", "2x", "t", "plain", "a\nb"]
)
def test_exports_escape_column_names_and_values(column_name, algo):
    model = fit_model_quietly(
        pd.DataFrame({column_name: SPECIAL_CHARACTER_VALUES, "y": SPECIAL_CHARACTER_VALUES[::-1]}),
        algo=algo,
    )
    rows = [{column_name: value} for value in [*SPECIAL_CHARACTER_VALUES, None]]
    assert predict_with_all_exports(model, rows)[:-1] == SPECIAL_CHARACTER_VALUES[::-1]


def test_sql_export_rejects_fractional_routing_over_the_factor_limit(monkeypatch):
    monkeypatch.setattr(sql_tree, "MAX_BLEND_FACTORS", 50)
    with pytest.raises(ModelError, match="--missing learned"):
        fit_model_quietly(make_random_frame(1, 100), algo="id3").export("sql")


def test_sql_export_rejects_depth_and_quotes_the_table_name(cli):
    cli.fit("x,y / 5,a / 6,b")
    assert "prune" in cli.expect_error(
        "show", "model.json", "--format", "sql", "--depth", 1, exit_code=2
    )
    assert (
        'FROM "shop"."my ""rows" AS t'
        in cli("show", "model.json", "--format", "sql", "--table", 'shop.my "rows').stdout
    )


@pytest.mark.parametrize("training_cells", [(True, False), ("TRUE", "FALSE")])
def test_boolean_categories_match_bool_and_string_inputs(training_cells):
    model = fit_model_quietly(pd.DataFrame({"vip": training_cells, "y": ["a", "b"]}))
    for input_cells in ((True, False), ("true", "false")):
        assert predict_with_all_exports(model, [{"vip": cell} for cell in input_cells]) == [
            "a",
            "b",
        ]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_output_column_names_do_not_collide_with_training_columns(cli, dialect):
    cli.fit("x,Prediction,leaf,y / 5,p,1,a / 6,p,1,b")
    columns = {"x": "INTEGER", "Prediction": "TEXT", "leaf": "INTEGER"}
    command = ("show", "model.json", "--format", "sql", "--dialect", dialect, "--leaf")
    for options, expected_name in (((), "prediction_2"), (("--column", 'my "guess'), 'my "guess')):
        column_names, rows = run_query(
            dialect, cli(*command, *options).stdout, columns, [(6, "old", 9)]
        )
        assert column_names == [*columns, expected_name, "leaf_2"]
        assert rows == [(6, "old", 9, "b", 2)]


def test_postgres_export_with_fractional_routing_suggests_jit_off():
    frame = make_random_frame(1, 30)
    assert "SET jit = off" in fit_model_quietly(frame, algo="c45").export("sql", dialect="postgres")
    assert "jit" not in fit_model_quietly(frame, algo="cart").export("sql", dialect="postgres")


def test_options_unsupported_by_the_format_or_task_are_rejected(cli):
    cli.fit("x,y / 5,1.5 / 6,2.5")
    for options, expected_message in {
        ("--proba",): "--proba applies only to --format sql",
        ("--format", "rules", "--title", "T"): "--title applies only to",
        ("--format", "sql", "--proba"): "--proba is for classification",
        ("--format", "sql", "--column", ""): "need a name",
        ("--positive", "a"): "--positive is for classification",
    }.items():
        assert expected_message in cli.expect_error("show", "model.json", *options, exit_code=2)


@pytest.mark.parametrize(("low", "high"), [(0, 1), ("p", "q")])
def test_row_that_no_surrogate_routes_survives_saving_and_export(tmp_path, low, high):
    # The surrogate makes the other child heavier, so missing and unseen values take different
    # branches.
    rows = [(low, 0, "a")] * 12 + [(high, 1, "b")] * 9 + [(None, 1, "a"), (None, 1, "b")] * 3
    frame = pd.DataFrame([*rows, (None, None, "a")], columns=["x", "z", "y"])
    frame.loc[[0, 1, 12, 13], "z"] = 1, 1, 0, 0
    model = fit_model_quietly(frame, algo="cart", missing="surrogate", max_depth=1, prune="none")
    assert model.tree.missing_to[0] != model.tree.unseen_to[0]
    model.save(tmp_path / "model.json")
    unseen = 7 if low == 0 else "new"
    new_rows = [{"x": x, "z": z} for x in (low, high, unseen, None) for z in (0, 1, None)]
    assert_exports_match(treecli.load(tmp_path / "model.json"), new_rows)


def test_sql_error_names_the_features_that_differ_only_in_case():
    frame = pd.DataFrame({"age": [0, 0, 1, 1], "Age": [0, 1, 0, 1], "y": list("abcd")})
    with pytest.raises(ModelError, match="'age' and 'Age' differ only in case"):
        fit_model_quietly(frame, algo="cart", prune="none").export("sql", dialect="sqlite")
