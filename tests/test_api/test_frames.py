from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from tables import fit_model_quietly, get_dataset_path

import treecli


@pytest.mark.parametrize(
    ("name", "target"), [("penguins", "species"), ("credit-g", None), ("cpu", None)]
)
def test_frame_gives_same_tree_as_csv_file(name, target):
    frame = pd.read_csv(get_dataset_path(name))
    model = fit_model_quietly(frame, target=target)
    assert str(model) == str(fit_model_quietly(get_dataset_path(name), target=target))
    assert model.predict(frame).tolist() == model.predict(get_dataset_path(name)).tolist()


@pytest.mark.parametrize(
    "labels",
    [
        [3, 3, 7, 7],
        [True, True, False, False],
        [0.0, 0.0, 1.0, 1.0],
        list("aabb"),
        np.array([0, 0, 1, 1], np.float16),
        pd.Categorical([5, 5, 6, 6]),
        pd.array([3, 3, 7, 7], "Int64"),
    ],
)
def test_predictions_preserve_label_type_and_frame_index(tmp_path, labels):
    frame = pd.DataFrame({"x": [5, 6, 7, 8], "y": labels}, index=list("wxyz"))
    fit_model_quietly(frame, class_weight={labels[0]: 2}).save(tmp_path / "model.json")
    predicted = treecli.load(tmp_path / "model.json").predict(frame)
    assert predicted.index.equals(frame.index)
    assert list(map(repr, predicted.tolist())) == list(map(repr, frame.y.tolist()))


@pytest.mark.parametrize(
    ("cells", "expected_kind"),
    [
        (pd.to_datetime(["2024-01-01", "2024-03-01", None], utc=True), "date"),
        (pd.to_timedelta([5, 9, None], "s"), "number"),
        (pd.PeriodIndex(["2024-01", "2024-03", None], freq="M"), "date"),
        (pd.array([5, 9, None], "Int64"), "number"),
        (pd.array([5.5, 9.5, None], "float32[pyarrow]"), "number"),
        (pd.Categorical([5, 9, None]), "category"),
        (pd.array([True, False, None], "boolean"), "category"),
        (np.array([5, "nine", None], object), "category"),
        (np.array([5, 9, np.nan], ">f8"), "number"),
        (pd.array([[5], [9], None], pd.ArrowDtype(pa.list_(pa.int64()))), "category"),
    ],
)
def test_dtype_determines_feature_kind_and_frame_is_not_modified(cells, expected_kind):
    frame = pd.DataFrame({"x": cells, "y": list("abc")})
    original_frame, model = frame.copy(), fit_model_quietly(frame)
    assert model.features[0].kind == expected_kind and model.predict(frame).tolist() == list("abc")
    assert frame.equals(original_frame)


def test_notes_are_user_warnings_and_strict_raises_on_unseen_category():
    with pytest.warns(UserWarning, match=r"Day \(identifier\)"):
        model = treecli.fit(get_dataset_path("weather"), algo="id3")
    row = pd.DataFrame({"Outlook": ["Snow"], "Humidity": ["High"], "Wind": ["Weak"]})
    with pytest.warns(UserWarning, match="Snow"):
        assert model.predict_proba(row).Yes[0] == pytest.approx(9 / 14)
    with pytest.raises(treecli.DataError, match="row 0"):
        model.predict(row, strict=True)


def test_invalid_data_and_options_raise_specific_exceptions():
    frame = pd.DataFrame({"x": [1.0, np.inf], "y": list("ab")})
    with pytest.raises(treecli.DataError, match="row 1: column 'x' has an infinite"):
        treecli.fit(frame)
    with pytest.raises(TypeError, match="max_dpeth"):
        treecli.fit(frame, max_dpeth=2)
    with pytest.raises(treecli.OptionError, match="--max-depth"):
        treecli.fit(frame, max_depth=2.5)


@pytest.mark.parametrize(
    "labels",
    [
        pd.array([10, 10, 2, 2, None], "Int64"),
        [date(2024, 2, 1)] * 2 + [date(2024, 1, 1)] * 2 + [None],
        pd.to_datetime(["2024-02-01 10:30"] * 2 + ["2024-01-01 00:00"] * 2 + [None]),
        pd.to_datetime(["2024-02-01"] * 2 + ["2024-01-01"] * 2 + [None]).tz_localize("Asia/Tokyo"),
        pd.cut([50, 50, 7, 7, 999], [5, 10, 100]),
        pd.cut([50, 50, 7, 7, 999], [-np.inf, 10.5, 100], right=False),
        [1.0, 1.0, 0.0, -0.0, None],
    ],
)
def test_labels_keep_their_type_and_are_sorted(tmp_path, labels):
    frame = pd.DataFrame({"x": [5, 6, 7, 8, 9], "y": labels})
    fit_model_quietly(frame).save(tmp_path / "model.json")
    model, expected = treecli.load(tmp_path / "model.json"), frame.y[:4].tolist()
    predicted = model.predict(frame[:4]).tolist()
    assert predicted == expected and type(predicted[0]) is type(expected[0])
    probabilities = model.predict_proba(frame[:1])
    assert probabilities.columns.tolist() == [expected[2], expected[0]]
    assert probabilities.to_numpy().tolist() == [[0, 1]]
    assert model.evaluate(frame[:4]).score.score == 1


@pytest.mark.parametrize(
    "pandas_option", [("mode.string_storage", "python"), ("future.infer_string", False)]
)
@pytest.mark.filterwarnings("ignore:The 'future.infer_string' option is deprecated")
def test_fit_and_predict_work_with_non_default_pandas_string_options(pandas_option):
    with pd.option_context(*pandas_option):
        frame = pd.DataFrame({"x": ["p", "q", None], "n": ["1.5", "NA", "2"], "y": list("abc")})
        assert fit_model_quietly(frame).predict(frame).tolist() == list("abc")


def test_long_integers_emit_precision_warning():
    frame = pd.DataFrame({"x": [5, 10**16, 10**16 + 1], "y": list("abc")})
    with pytest.warns(UserWarning, match="15 digits"):
        treecli.fit(frame)


def test_percent_check_ignores_rows_outside_a_slice():
    frame = pd.DataFrame({"x": [f"{n}%" for n in range(100)], "y": ["a"] * 50 + ["b"] * 50})
    model = fit_model_quietly(frame, algo="cart")
    with pytest.raises(treecli.DataError, match="%"):
        model.predict(pd.DataFrame({"x": ["0.9", "0.8", "90%"]}).iloc[:2])
