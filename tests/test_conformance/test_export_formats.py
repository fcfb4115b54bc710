"""Every learner's executable exports match `predict`, and no export leaks unused categories."""

import csv
import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from exported import NATIVE_TYPES, TEXT_TYPES, assert_exports_match
from learners import fit_learner, for_each_classifier, for_each_learner, for_each_regressor
from tables import convert_to_records, make_pair_frame, make_random_frame

from treecli.output import DIALECTS, PLOT_FORMATS
from treecli.output.formats import FORMATS

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")
# `assert_exports_match` executes sql and python, test_consumers.py excel and pmml, and the HTML
# page's tests html.
EXECUTED_FORMATS = {"sql", "python", "excel", "pmml", "html"}
DISPLAY_FORMATS = {"tree", "rules", "dot", "mermaid", *PLOT_FORMATS}
SMALL_MODEL_OPTIONS = {"forest": {"trees": 3}, "adaboost": {"trees": 6}}


def fit_small_model(source, algo, **options):
    return fit_learner(source, algo, folds=0, **SMALL_MODEL_OPTIONS.get(algo, {}), **options)


def test_every_format_is_classified_as_executed_or_display_only():
    assert FORMATS.keys() == EXECUTED_FORMATS | DISPLAY_FORMATS


@for_each_learner
def test_exports_match_predict_on_the_training_file_as_text(algo, is_regression, tmp_path):
    frame = make_random_frame(1, 90, is_regression, class_count=3, missing_fraction=0.1)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.x * 100, "D")
    frame["n"] = frame.n.map("{:.0f}%".format, na_action="ignore")
    frame["x"] = (frame.x * 1234).map("${:,.2f}".format, na_action="ignore")
    frame["day"] = days.sample(frac=1, random_state=0).dt.strftime("%d/%m/%Y").to_numpy()
    frame.to_csv(path := tmp_path / "train.csv", index=False)
    class_weight = None if is_regression else {"k1": 3}
    model = fit_small_model(path, algo, max_depth=3, class_weight=class_weight)
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {"n", "x"} & {feature.name for feature in model.features}
    assert_exports_match(model, [*rows, rows[0] | {"c": "new", "d": "new"}], TEXT_TYPES)


@for_each_classifier
def test_exports_omit_categories_routed_like_unseen_categories(algo):
    emails = np.repeat([f"user{index}@example.com" for index in range(40)], 8)
    frame = pd.DataFrame({"email": emails, "y": np.where(emails == emails[0], "yes", "no")})
    frame["x"] = np.arange(len(frame)) % 8
    # A multiway split would create one branch per email address.
    split_options = {"split": "subset", "missing": "learned"} if algo in ("id3", "c45") else {}
    model = fit_small_model(frame, algo, categorical="email", **split_options)
    for format_name in FORMATS.keys() - set(PLOT_FORMATS):
        options = {} if FORMATS[format_name].supports_ensembles else {"tree": 1}
        for dialect_options in (
            [{"dialect": dialect} for dialect in DIALECTS] if format_name == "sql" else [{}]
        ):
            content = model.export(format_name, **options, **dialect_options)
            if format_name == "excel":
                with zipfile.ZipFile(io.BytesIO(content)) as archive:
                    content = b"".join(map(archive.read, archive.namelist())).decode()
            exported_users = set(re.findall(r"user\d+", content))
            assert exported_users <= {"user0"} and (
                exported_users or format_name not in EXECUTED_FORMATS
            ), format_name
    assert_exports_match(
        model, [{"email": email, "x": 1} for email in (*emails[::64], "new", None)]
    )


def assert_displays_contain(model, text):
    for format_name in DISPLAY_FORMATS - {"png", "pdf", "svg"}:
        assert text in model.export(format_name, tree=1), format_name
    assert model.export("png", tree=1, depth=2).startswith(b"\x89PNG")


@pytest.mark.parametrize("types", [NATIVE_TYPES, TEXT_TYPES])
def test_exports_match_predict_on_pairs(types):
    model = fit_small_model(make_pair_frame(None), "refined", pairs=True, max_leaves=16)
    assert len([feature for feature in model.features if feature.operands]) >= 4
    rows = make_pair_frame(None, 300, seed=1).astype({"start": str, "end": str}).to_dict("records")
    changes = [{"income": 0}, {"income": None}, {"debt": 40, "income": 100}, {"start": None}]
    rows += [row | change for row in rows[:20] for change in changes]
    assert_exports_match(model, rows, types)
    assert_displays_contain(model, "days from start to end")


@for_each_regressor
def test_exports_match_predict_on_rates(algo):
    frame = make_random_frame(1, 200, is_regression=True, missing_fraction=0.1)
    frame = frame.assign(y=frame.y.clip(0).round(), years=1 + frame.index % 3)
    model = fit_small_model(frame, algo, exposure="years", max_depth=3)
    assert_exports_match(model, convert_to_records(frame))
    assert_displays_contain(model, "exposure")


@pytest.mark.parametrize("algo", ["refined", "cart"])
def test_exports_match_predict_at_forced_thresholds(algo):
    frame = make_random_frame(1, 200, is_regression=True, missing_fraction=0.1)
    frame["day"] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.index, "D")).astype(str)
    paths = ["x<0 and day>=2024-03-01 and c=?", "x>=0 and n<3 and c!=a,b"]
    model = fit_small_model(frame, algo, force=paths, monotone={"x": "up", "n": "up"})
    rows = [
        {"x": x, "n": n, "day": day, "c": c, "d": "a"}
        for x in (-1e-9, 0, None)
        for n in (2.9999999, 3, None)
        for day in ("2024-02-29", "2024-03-01")
        for c in ("a", "e", "new", None)
    ]
    assert_exports_match(model, rows)
