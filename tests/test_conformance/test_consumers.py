"""Plain SQL, PMML and workbooks give `predict`'s answers in independent programs."""

import io
from functools import cache
from itertools import accumulate
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from consumers import (
    FORMULA_CONSUMER,
    PMML_CONSUMER,
    SQL_CONSUMERS,
    score_with_formulas,
    score_with_pmml,
)
from exported import DIALECTS, predict_in_database
from learners import fit_learner
from tables import convert_to_records, fit_model_quietly, make_pair_frame, make_random_frame

import treecli

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")
for_each_consumer = pytest.mark.parametrize(
    "score", [*SQL_CONSUMERS, PMML_CONSUMER, FORMULA_CONSUMER]
)
AWKWARD_TEXTS = [
    *("P", "p", "é", "e", "it's", 'say "no"', "a\\", "\\'; --", "=1+1", "*", "a?", "<b>&amp;"),
    *("50%", "${x}", "$(x)", "日本", "two\nlines", "_x000A_", "<r>x</r>", "[a]", "`", "TRUE x"),
]
MODEL_OPTIONS = {
    "refined": {"max_leaves": 12},
    "cart": {"max_depth": 5, "prune": "none"},
    "surrogate": {"algo": "cart", "max_depth": 3, "prune": "none", "missing": "surrogate"},
    "multiway": {
        "algo": "cart",
        "max_depth": 3,
        "prune": "none",
        "split": "multiway",
        "missing": "learned",
    },
    "forest": {"trees": 4, "max_depth": 3},
}


def assert_scores_match(score, model, rows):
    frame = pd.DataFrame(rows)
    predictions = model.predict(frame).tolist()
    expected = {
        "prediction": pytest.approx(predictions, rel=1e-11) if model.is_regression else predictions
    }
    if not model.is_regression:
        for label, values in model.predict_proba(frame).items():
            expected[f"p_{label}"] = pytest.approx(values.tolist(), abs=1e-11)
    if not model.is_ensemble and score is not score_with_pmml:
        expected["leaf"] = [leaf or None for leaf in model.leaf(frame).fillna(0).tolist()]
    assert score(model, rows) == expected


def make_threshold_rows(model, rows):
    """Return copies of `rows` with a number on, and just beside, each threshold of one tree."""
    tests, copies = model.get_member(0).tree.tests, []
    for index, (feature, threshold) in enumerate(zip(tests.feature, tests.threshold, strict=True)):
        column = model.features[feature]
        for offset in (
            (-1e-9, 0, 1e-9) if column.kind == "number" and np.isfinite(threshold) else ()
        ):
            copies += [row | {column.name: float(threshold + offset)} for row in rows[index::25]]
    return copies


@cache
def fit_case(name, class_count):
    frame = make_random_frame(3, 300, not class_count, class_count or 2, missing_fraction=0.1)
    options = {"algo": name} | MODEL_OPTIONS[name]
    model, rows = fit_learner(frame, folds=0, **options), convert_to_records(frame[:50])
    unseen_rows = [row | {column: "new"} for row in rows[:15] for column in "cd"]
    return model, [*rows, *unseen_rows, *make_threshold_rows(model, rows)]


@for_each_consumer
@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize("name", MODEL_OPTIONS)
def test_consumer_matches_predict_with_missing_unseen_and_threshold_values(
    score, name, class_count
):
    model, rows = fit_case(name, class_count)
    if model.is_ensemble and score is score_with_formulas:
        with pytest.raises(treecli.TreecliError, match="--tree N"):
            model.export("excel")
    else:
        assert_scores_match(score, model, rows)


@pytest.mark.parametrize("score", [*SQL_CONSUMERS, PMML_CONSUMER])
@pytest.mark.parametrize(("algo", "class_weight"), [("adaboost", None), ("forest", {"k1": 3})])
def test_consumer_matches_weighted_votes(score, algo, class_weight):
    frame = make_random_frame(4, 200, class_count=3, missing_fraction=0.1)
    model = fit_learner(frame, algo, folds=0, trees=4, max_depth=2, class_weight=class_weight)
    assert_scores_match(score, model, convert_to_records(frame[:80]))


@pytest.mark.parametrize("score", SQL_CONSUMERS)
def test_plain_sql_blends_leaves_for_a_missing_value(score):
    frame = make_random_frame(5, 80, missing_fraction=0.2)
    assert_scores_match(
        score, fit_model_quietly(frame, algo="c45", max_depth=2), convert_to_records(frame)
    )


@pytest.mark.parametrize("format_name", ["excel", "pmml"])
def test_blending_tree_is_refused_without_a_partial_file(cli, format_name):
    fit_model_quietly(make_random_frame(5, 80), algo="c45").save("model.json")
    path = Path("out.xlsx" if format_name == "excel" else "out.pmml")
    assert "--missing learned" in cli.expect_error("show", "model.json", "-o", path)
    assert list(Path().iterdir()) == [Path("model.json")]


@for_each_consumer
def test_consumer_keeps_awkward_names_and_categories_as_text(score):
    category_name, number_name = 'it\'s "a" <b> & c', "=select %s é"
    frame = pd.DataFrame(
        {category_name: AWKWARD_TEXTS * 4, number_name: np.repeat(range(4), len(AWKWARD_TEXTS))}
    )
    labels = ["=A1", "o'k \\", '"<no>"']
    frame["y"] = [labels[(index % len(AWKWARD_TEXTS) + index // 66) % 3] for index in frame.index]
    model = fit_model_quietly(frame, algo="cart", categorical=category_name)
    assert model.predict(frame).tolist() == frame.y.tolist()
    assert_scores_match(score, model, convert_to_records(frame))


@cache
def fit_pair_model():
    frame = make_pair_frame(None)
    frame["y"] += 2 * (frame.start > "2024-06-01")
    return fit_learner(frame, "refined", folds=0, pairs=True, max_leaves=24)


@for_each_consumer
def test_consumer_matches_predict_on_dates_and_pairs(score):
    model = fit_pair_model()
    assert {"start", "debt / income", "days from start to end"} <= {
        each.name for each in model.features
    }
    rows = convert_to_records(make_pair_frame(None, 100, seed=1).astype({"start": str, "end": str}))
    changes = [{"income": 0}, {"income": None}, {"debt": 40, "income": 100}, {"start": None}]
    changes += [{"start": f"2024-06-0{day}"} for day in (1, 2)]
    assert_scores_match(
        score, model, rows + [row | change for row in rows[:8] for change in changes]
    )


def test_workbook_splits_formulas_to_fit_the_limits_of_excel():
    frame = pd.DataFrame({"x": range(700), "y": ["a", "b"] * 350})
    model = fit_model_quietly(frame, algo="cart")
    sheet = openpyxl.load_workbook(io.BytesIO(model.export("excel")), read_only=True)["Score"]
    formulas = [cell for cell in next(sheet.iter_rows(2, 2, values_only=True)) if cell]
    assert model.leaves == 700 and max(map(len, formulas)) <= 8192
    assert (
        max(max(accumulate((char == "(") - (char == ")") for char in text)) for text in formulas)
        <= 64
    )
    assert_scores_match(score_with_formulas, model, convert_to_records(frame[::17]))


@for_each_consumer
def test_consumer_matches_predict_on_timestamps_around_leap_days(score):
    days = ["1904-02-29", "1969-12-31", "2000-02-29", "2024-12-31", "2100-02-28"]
    offsets = pd.to_timedelta([86_398, 86_399, 86_400, 86_401], "s")
    timestamps = [str(pd.Timestamp(day) + offset) for day in days for offset in offsets]
    frame = pd.DataFrame({"x": timestamps, "y": ["a", "b"] * 10})
    model = fit_model_quietly(frame, algo="cart", feature=["x"])
    assert model.leaves == 20
    assert_scores_match(score, model, [{"x": None}, *convert_to_records(frame)])


def test_workbook_flags_an_unreadable_cell_and_leaves_trailing_blank_rows_empty():
    model = fit_model_quietly(
        pd.DataFrame({"x": [1.5, 2.5, 3.5, 4.5], "y": list("aabb")}), algo="cart"
    )
    rows = [{"x": cell} for cell in ("abc", None, "4", "NA", None)]
    [if_missing] = model.predict(pd.DataFrame({"x": [None]}))
    expected = ["cannot read a cell", if_missing, "b", if_missing, ""]
    assert score_with_formulas(model, rows)["prediction"] == expected


def test_plain_sql_takes_at_most_two_lines_for_each_leaf():
    model, _ = fit_case("refined", 2)
    lines = model.export("sql", dialect="postgres", plain=True).splitlines()
    assert "typed and clean" in lines[0] and len(lines) <= 2 * model.leaves + 4


@pytest.mark.parametrize("sql_type", ["INTEGER", "DOUBLE PRECISION", "DECIMAL(5, 2)", "TEXT"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_plain_sql_matches_integer_categories_in_any_column_type(dialect, sql_type):
    frame = pd.DataFrame({"x": [1, 2, 3, 4] * 3, "y": list("abab") * 3})
    model = fit_model_quietly(frame, algo="cart", categorical="x")
    actual = predict_in_database(
        model, convert_to_records(frame), dialect, {"category": sql_type}, plain=True
    )
    assert actual == {"prediction": frame.y.tolist()}
