"""The model file: backward compatibility, omission of unused values, and validation."""

import contextlib
import io
import json
import random
from pathlib import Path

import pandas as pd
import pytest
from tables import TEST_DATA_DIRECTORY, fit_model_quietly, get_dataset_path, make_random_frame

import treecli
from treecli.core.model import file as model_file

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("name", ["cart", "c45", "regression"])
def test_version_1_models_load_without_loss(cli, name):
    """These files are never regenerated: every release must read them as they are."""
    directory = TEST_DATA_DIRECTORY / "version-1"
    result = cli(
        "predict",
        directory / f"{name}.json",
        directory / "rows.csv",
        *["--proba"] * (name != "regression"),
    )
    original = json.loads((directory / f"{name}.json").read_bytes())
    actual = pd.read_csv(io.StringIO(result.stdout))
    expected = pd.read_csv(directory / f"{name}.csv")
    if original["class_weights"]:
        # Version 0.1 did not divide the class weights out of its probabilities.
        unweighted = expected.iloc[:, 1:] / original["class_weights"]
        expected.iloc[:, 1:] = unweighted.div(unweighted.sum(axis=1), axis=0)
    pd.testing.assert_frame_equal(actual, expected, check_like=True, rtol=0, atol=1e-12)
    converted = json.loads(model_file.serialize_model(treecli.load(directory / f"{name}.json")))
    assert converted["tree"]["nodes"] == original["nodes"]
    assert (
        original["held_out"] is None
        or original["held_out"].items() <= converted["report"]["held_out"].items()
    )
    assert converted["report"]["features"] == [feature["name"] for feature in original["features"]]


@pytest.mark.parametrize("missing", ["learned", "surrogate", "fractional"])
@pytest.mark.parametrize("algo", ["cart", "id3", "c45", "regression"])
def test_version_1_models_predict_as_released_before_and_after_resaving(cli, algo, missing):
    directory, name = TEST_DATA_DIRECTORY / "version-1", f"dated-{algo}-{missing}"
    expected = pd.read_csv(directory / "dated-answers.csv", dtype=str)[name].tolist()
    treecli.load(directory / f"{name}.json").save("again.json")
    for model_path in (directory / f"{name}.json", "again.json"):
        rows = cli("predict", model_path, directory / "dated-rows.csv").rows[1:]
        assert [prediction for (prediction,) in rows] == expected


VERSION_2_MODELS = sorted((TEST_DATA_DIRECTORY / "version-2").glob("*.json"))


@pytest.mark.parametrize("path", VERSION_2_MODELS, ids=lambda path: path.stem)
def test_version_2_models_predict_as_released(cli, path):
    """These files are never regenerated: every release must read them as they are."""
    expected = pd.read_csv(path.with_suffix(".csv"))
    options = ["--proba"] * ("regression" not in path.stem) + ["--leaf"] * ("leaf" in expected)
    input_path = path.with_name("rows.xlsx" if "workbook" in path.stem else "rows.csv")
    treecli.load(path).save("saved-again.json")
    for model_path in (path, "saved-again.json"):
        actual = pd.read_csv(io.StringIO(cli("predict", model_path, input_path, *options).stdout))
        pd.testing.assert_frame_equal(actual, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("path", VERSION_2_MODELS, ids=lambda path: path.stem)
def test_resaving_version_2_models_preserves_all_fields(path):
    def assert_contains(actual, expected):
        if isinstance(expected, dict):
            for key in expected.keys() - {"version"}:
                assert_contains(actual[key], expected[key])
        elif isinstance(expected, list):
            for pair in zip(actual, expected, strict=True):
                assert_contains(*pair)
        else:
            assert actual == expected

    resaved = json.loads(model_file.serialize_model(treecli.load(path)))
    assert_contains(resaved, json.loads(path.read_bytes()))


def test_model_file_omits_values_of_unused_columns(cli):
    rows = " / ".join(
        f"user{row % 4}@example.com,{row % 3 + 5},{'abc'[row % 3]}" for row in range(24)
    )
    cli.fit(f"email,x,y / {rows}")
    assert cli.read_model_json()["report"]["features"] == ["email", "x"]
    assert b"example.com" not in Path("model.json").read_bytes()


def test_model_file_omits_values_of_columns_removed_by_pruning(cli):
    cli.fit(
        "x,email,y / 5,ann@x.org,a / 5,ann@x.org,a / 6,bob@x.org,b / 6,ann@x.org,c / 5,bob@x.org,a"
    )
    assert b"bob@" in Path("model.json").read_bytes()
    cli("prune", "model.json", "--leaves", 2, "-o", "model.json")
    assert b"bob@" not in Path("model.json").read_bytes()


def test_target_type_inconsistent_with_labels_is_rejected(cli):
    cli.fit("x,y / 5,a / 6,b")
    document = cli.read_model_json()
    document["schema"]["target"]["held_as"] = "integer"
    Path("model.json").write_text(json.dumps(document))
    assert "damaged" in cli.expect_error("predict", "model.json", "data.csv")


@pytest.mark.parametrize(
    ("section", "key", "value", "expected_message"),
    [
        (None, "version", 4, "Upgrade"),
        ("nodes", "child_count", [0, 2, 0], "own ancestor"),
        ("nodes", "weight", [2, 1], "differ in length"),
        ("nodes", "missing_to", [2, 0, 0], "out of range"),
        ("tests", "feature", [1], "out of range"),
        ("tests", "threshold", ["5"], "got `str`"),
    ],
)
def test_invalid_model_field_is_rejected(cli, section, key, value, expected_message):
    cli.fit("x,y / 5,a / 6,b")
    document = cli.read_model_json()
    (document["tree"][section] if section else document)[key] = value
    Path("model.json").write_text(json.dumps(document))
    assert expected_message in cli.expect_error("predict", "model.json", "data.csv")


def test_truncated_unrelated_and_missing_files_are_rejected(cli):
    cli.fit("x,y / 5,a / 6,b")
    model_bytes = Path("model.json").read_bytes()
    assert "truncated" in cli.expect_error(
        "show", cli.write_table(model_bytes[: len(model_bytes) // 2], "cut.json")
    )
    for content in (
        b"",
        b"{}",
        b"[" * 100_000,
        b'{"a":' * 100_000,
        b"\x80\x04",
        get_dataset_path("iris").read_bytes(),
    ):
        assert "other.json is not a treecli model" in cli.expect_error(
            "show", cli.write_table(content, "other.json")
        )
    assert "absent.json" in cli.expect_error("show", "absent.json")


CORRUPT_VALUES = [
    None,
    -1,
    -2,
    0,
    1,
    2,
    7,
    2**31 - 1,
    2**40,
    0.5,
    -1e308,
    1e308,
    "",
    "a",
    "date",
    "%",
    "integer",
    True,
    [],
    {},
    [0],
]


def corrupt_document(document, rng):
    """Delete or overwrite one random, usually deeply nested, entry of `document` in place."""
    container = document
    while True:
        key = rng.choice(list(container) if isinstance(container, dict) else range(len(container)))
        if not (isinstance(container[key], dict | list) and container[key] and rng.random() < 0.93):
            break
        container = container[key]
    if rng.random() < 0.15:
        del container[key]
    else:
        container[key] = rng.choice(CORRUPT_VALUES)


@pytest.mark.parametrize(
    ("is_regression", "options"),
    [
        (False, {"missing": "surrogate", "class_weight": "balanced"}),
        (False, {"algo": "id3"}),
        (True, {"prune": "cv", "folds": 2}),
    ],
)
def test_corrupted_model_works_or_raises_treecli_error(tmp_path, is_regression, options):
    frame = make_random_frame(1, 60, is_regression, missing_fraction=0.1)
    rng = random.Random(0)
    rejected_count = 0
    content = model_file.serialize_model(fit_model_quietly(frame, max_depth=3, **options))
    for _ in range(250):
        document = json.loads(content)
        for section in rng.choices([document, *document["tree"].values()], k=rng.randint(1, 2)):
            corrupt_document(section, rng)
        (tmp_path / "model.json").write_text(json.dumps(document))
        try:
            model = treecli.load(tmp_path / "model.json")
        except treecli.ModelError:
            rejected_count += 1
            continue
        with contextlib.suppress(treecli.TreecliError):
            assert all(
                model.export(format_name)
                for format_name in ("tree", "rules", "python", "dot", "html", "sql")
            )
            assert model.prune(leaves=2).leaves <= 2
            assert len(model.predict(frame)) == model.evaluate(frame).score.rows == 60
    assert 100 < rejected_count < 250
