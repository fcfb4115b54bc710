import gzip
from pathlib import Path

import pytest
from tables import get_dataset_path

import treecli


@pytest.fixture
def fitted_cli(cli):
    cli.fit("x,y / 1,a / 2,a / 8,b / ,c")
    return cli


def test_saved_model_predicts_penguin_species(cli):
    cli("fit", get_dataset_path("penguins"), "--target", "species", "-o", "m.json")
    rows = cli("predict", "m.json", get_dataset_path("penguins"), "--keep", "species").rows
    assert len(rows) == 345 and sum(actual == predicted for actual, predicted in rows) > 320


def test_output_column_order_is_independent_of_option_order(fitted_cli):
    result = fitted_cli(
        "predict",
        "model.json",
        fitted_cli.write_table("id,x / 007,8"),
        "--explain",
        "--proba",
        "--keep",
        "id",
    )
    assert result.stdout == "id,prediction,p_a,p_b,p_c,because\n007,b,0,1,0,if x > 5\n"


def test_append_copies_input_cells_unchanged(fitted_cli):
    content = 'id;x; note \n007;8.0;" a,b "\n1e3;NA;"say ""hi"""\n=1+1;?;e\u0301\n'
    assert fitted_cli("predict", "model.json", "--append", stdin=content).rows == [
        ["id", "x", " note ", "prediction"],
        ["007", "8.0", " a,b ", "b"],
        ["1e3", "NA", 'say "hi"', "c"],
        ["=1+1", "?", "e\u0301", "c"],
    ]


def test_output_has_one_row_per_input_row(fitted_cli):
    assert fitted_cli.predict("x,z / 1,p / , /  / 8,q / ,") == list("acbc")
    assert fitted_cli.predict("x /  / 1 /  / 8") == list("cacb")
    assert fitted_cli("predict", "model.json", stdin="x\n").stdout == "prediction\n"
    assert fitted_cli.predict(b"x\n" + b"1\n\n\n8\n" * 100_000) == list("accb" * 100_000)


def test_blank_last_line_of_single_column_file_is_a_row(fitted_cli):
    assert fitted_cli.predict(b"x\n1\n\n") == ["a", "c"]


def test_regression_predictions_round_trip_and_proba_is_rejected(cli):
    cli.fit("x,y / 5,0.1 / 5,0.7 / 5,1e-7 / 6,1e22")
    assert (
        list(map(float, cli.predict("x / 5 / 6")))
        == treecli.load("model.json").predict("new.csv").tolist()
    )
    assert "--proba" in cli.expect_error("predict", "model.json", "new.csv", "--proba", exit_code=2)


def test_only_labels_that_are_spreadsheet_formulas_are_escaped(cli):
    labels = ["=1+1", "@x", "+cmd|a", "-SUM(1)", "+", "-1", "+ve", "<=50K"]
    content = "x,y / " + " / ".join(f"{index + 2},{label}" for index, label in enumerate(labels))
    cli.fit(content)
    assert cli.predict(content) == [f"'{label}" for label in labels[:4]] + labels[4:]
    assert "apostrophe" in cli("predict", "model.json", "new.csv").stderr


def test_invalid_last_row_leaves_no_partial_output_file(fitted_cli):
    Path("out.csv").write_text("existing content")
    fitted_cli.write_table(b"x\n" + b"1\n" * 500_000 + b"12 kg\n")
    for name in ("out.csv", "new_out.csv"):
        assert "line 500002: column 'x' has '12 kg'" in fitted_cli.expect_error(
            "predict", "model.json", "data.csv", "-o", name
        )
    assert Path("out.csv").read_text() == "existing content"
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "model.json", "out.csv"]


def test_gzip_input_and_output_are_supported(fitted_cli):
    fitted_cli(
        "predict",
        "model.json",
        fitted_cli.write_table(gzip.compress(b"x\n8\n"), "in.csv.gz"),
        "-o",
        "out.csv.gz",
    )
    assert gzip.decompress(Path("out.csv.gz").read_bytes()) == b"prediction\nb\n"


def test_conflicting_output_column_names_get_suffix(fitted_cli):
    fitted_cli.write_table("x,prediction,Prediction_2,p_a,leaf,because / 1,z,z,z,z,z")
    output_options = ("--append", "--proba", "--leaf", "--explain")
    header, row = fitted_cli("predict", "model.json", "data.csv", *output_options).rows
    assert header[6:] == ["prediction_3", "p_a_2", "p_b", "p_c", "leaf_2", "because_2"]
    assert row[:7] == ["1", *"zzzzz", "a"]
    assert fitted_cli("predict", "model.json", "data.csv", "--keep", "x").rows[0] == [
        "x",
        "prediction",
    ]


@pytest.mark.parametrize(
    "content",
    [
        "c / a|b / c;d",
        "c,2023 / a|b,5 / c;d,6",
        "c,u,v / a|b,none,few / c;d,1,2 / c;d,2,3 / c;d,4,5",
    ],
)
def test_header_containing_model_columns_is_accepted(cli, content):
    cli.fit("c,y / a|b,p / c;d,q")
    assert cli.predict(content)[:2] == ["p", "q"]


def test_space_before_closing_quote_does_not_strip_other_cells(fitted_cli):
    result = fitted_cli("predict", "model.json", "--keep", "n", stdin='x,n\n1,"hi, "\n2,  007\n')
    assert [row[0] for row in result.rows] == ["n", "hi, ", "  007"]


def test_unsupported_output_compression_is_rejected(fitted_cli):
    assert ".gz" in fitted_cli.expect_error(
        "predict", "model.json", "data.csv", "-o", "out.csv.7z", exit_code=2
    )


def test_probability_columns_are_sorted_by_label(cli):
    cli.fit("x,y / 5,yes / 5,yes / 5,yes / 5,no / 7,maybe")
    assert cli("predict", "model.json", "--proba", "--leaf", stdin="x\n5\n7\n").rows == [
        ["prediction", "p_maybe", "p_no", "p_yes", "leaf"],
        ["yes", "0", "0.25", "0.75", "1"],
        ["maybe", "1", "0", "0", "2"],
    ]


def test_leaf_option_is_rejected_for_ensemble(cli):
    cli("fit", get_dataset_path("iris"), "--algo", "forest", "--trees", 3, "-o", "m.json")
    assert "show --tree N" in cli.expect_error(
        "predict", "m.json", get_dataset_path("iris"), "--leaf", exit_code=2
    )
