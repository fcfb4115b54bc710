"""The segment report: its figures, their order, and the files that hold them."""

import io
import zipfile
from functools import partial
from pathlib import Path

import click
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats
from tables import fit_model_quietly, get_dataset_path, make_random_frame

from treecli.output.terminal.console import Terminal
from treecli.output.terminal.segment_table import print_segments

TABLE = pd.DataFrame(
    {"x": list("p" * 10 + "q" * 20 + "r" * 70), "y": ["no"] * 18 + ["yes"] * 19 + ["no"] * 63}
)


def test_two_class_figures_match_their_definitions():
    report = fit_model_quietly(TABLE, algo="id3").segments(sort="rate")
    frame = report.to_frame()
    assert frame.rule.tolist() == ["x is q", "x is r", "x is p"]
    assert frame.events.tolist() == [12, 7, 0]
    assert frame.share.tolist() == pytest.approx([0.2, 0.7, 0.1])
    assert frame.captured.tolist() == pytest.approx([12 / 19, 1, 1])
    non_event_shares, event_shares = np.array([8, 63, 10.5]) / 81, np.array([12, 7, 0.5]) / 19
    woe = np.log(non_event_shares / event_shares)
    assert frame.woe.tolist() == pytest.approx(woe)
    assert report.iv == pytest.approx((non_event_shares - event_shares) @ woe)
    for segment in report.segments:
        expected = stats.binomtest(int(segment.events), int(segment.rows)).proportion_ci(
            method="wilson"
        )
        assert (segment.low, segment.high) == pytest.approx(expected)


def test_top_keeps_the_highest_rates_and_the_information_value_of_all():
    model = fit_model_quietly(TABLE, algo="id3")
    report, full_report = model.segments(top=1), model.segments(sort="rate")
    assert (report.segments, report.iv) == (full_report.segments[:1], full_report.iv)
    assert [segment.leaf for segment in model.segments(sort="leaf", top=2).segments] == [1, 2]


def test_estimate_is_what_predict_gives():
    frame = make_random_frame(1, 300)
    model = fit_model_quietly(frame, algo="refined", prune=None, max_leaves=6)
    probabilities = model.predict_proba(frame)[model.class_names[model.schema.positive]]
    segments = model.segments().to_frame()
    assert segments.estimate.tolist() == pytest.approx(
        probabilities.groupby(model.leaf(frame)).first().tolist()
    )
    assert segments.estimate.tolist() != pytest.approx(segments.rate.tolist())


@pytest.mark.parametrize("row_count", [2, 3, 5, 200])
def test_mean_interval_is_students(row_count):
    targets = np.random.default_rng(0).normal(1e6, 1, row_count)
    frame = pd.DataFrame({"x": [5] * row_count + [7] * 9, "y": [*targets, *[0.5] * 9]})
    model = fit_model_quietly(frame, algo="cart")
    expected = stats.t.ppf(0.975, row_count - 1) * stats.sem(targets)
    for report in (model.segments(), model.evaluate(frame, segments=True)):
        segment = report.segments[0]
        assert segment.high - segment.rate == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("task", ["weighted class", "weighted mean", "rate"])
@pytest.mark.filterwarnings("ignore:Rows are weighted")
def test_intervals_cover_the_true_value_in_95_percent_of_segments(task):
    rng, size = np.random.default_rng(0), 400 * 150
    frame = pd.DataFrame({"x": np.arange(size) % 400, "w": rng.lognormal(0, 0.5, size)})
    frame["y"] = {
        "weighted class": np.where(rng.random(size) < 0.3, "yes", "no"),
        "weighted mean": rng.normal(0.3, 1, size),
        "rate": rng.poisson(0.3 * frame.w * rng.gamma(2, 0.5, size)),
    }[task]
    options = {"exposure" if task == "rate" else "weight": "w"}
    model = fit_model_quietly(frame, algo="cart", split="multiway", categorical="x", **options)
    segments = model.segments().to_frame()
    assert len(segments) == 400
    assert 0.92 < ((segments.low < 0.3) & (segments.high > 0.3)).mean() < 0.98
    evaluated = model.evaluate(frame, segments=True).segment_report.to_frame()
    pd.testing.assert_frame_equal(segments, evaluated)


def test_json_csv_and_workbook_hold_the_same_figures(cli):
    cli.fit(TABLE.rename(columns={"x": "=x"}).to_csv(index=False).encode(), "--algo", "id3")
    command = ["show", "model.json", "--segments", "--sort", "rate"]
    report = cli(*command, "--json").json
    expected = pd.DataFrame(report["segments"])
    names = [
        "leaf",
        "rows",
        "rate",
        "share",
        "low",
        "high",
        "estimate",
        "events",
        "captured",
        "woe",
    ]
    for path, read in (
        ("out.csv", pd.read_csv),
        ("out.xlsx", partial(pd.read_excel, engine="openpyxl")),
    ):
        cli(*command, "-o", path)
        np.testing.assert_allclose(read(path)[names], expected[names])
    workbook = openpyxl.load_workbook("out.xlsx")
    assert (workbook["Segments"]["B2"].value, workbook["Segments"]["B2"].data_type) == (
        "=x is q",
        "s",
    )
    assert dict(workbook["About"].values)["Information value"] == pytest.approx(report["iv"])


@pytest.mark.parametrize(
    ("suffix", "signature"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"x is q")]
)
def test_chart_is_written_in_the_format_of_its_suffix(cli, suffix, signature):
    cli.fit(TABLE.to_csv(index=False).encode(), "--algo", "id3")
    cli("evaluate", "model.json", "data.csv", "--segments", "-o", f"chart.{suffix}")
    assert signature in Path(f"chart.{suffix}").read_bytes()


def test_terminal_table_fits_80_columns_and_names_what_it_omits():
    model = fit_model_quietly(get_dataset_path("credit-g"), algo="cart", max_leaves=8)
    terminal = Terminal(stream := io.StringIO())
    terminal.is_interactive, terminal.width = True, 80
    print_segments(terminal, model.segments())
    text = click.unstyle(stream.getvalue())
    assert max(map(len, text.splitlines())) <= 80 and "-o adds: WoE" in text


def test_prediction_workbook_keeps_text_as_text(cli):
    cli.fit("x,y / 5,=1+1 / 6,b")
    cli.write_table("id,x / 007,5 / <r>a</r>,6 / 12345678901234567890,6", "new.csv")
    cli("predict", "model.json", "new.csv", "--keep", "id", "--keep", "x", "-o", "out.xlsx")
    assert list(openpyxl.load_workbook("out.xlsx").active.values) == [
        ("id", "x", "prediction"),
        ("007", 5, "=1+1"),
        ("<r>a</r>", 6, "b"),
        ("12345678901234567890", 6, "b"),
    ]
    with zipfile.ZipFile("out.xlsx") as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")


def test_too_many_rows_for_a_sheet_leave_no_file(cli, monkeypatch):
    cli.fit("x,y / 5,a / 6,b")
    monkeypatch.setattr("treecli.output.excel.sheets.MAX_ROWS", 2)
    assert "CSV or Parquet" in cli.expect_error(
        "predict", "model.json", "data.csv", "-o", "out.xlsx"
    )
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "model.json"]


def test_rate_interval_of_aggregated_rows_is_poissons():
    frame = pd.DataFrame({"x": list("ppqq"), "years": [500, 585, 25, 6000], "y": [80, 89, 3, 687]})
    for segment in fit_model_quietly(frame, algo="cart", exposure="years").segments().segments:
        expected = stats.gamma.ppf([0.025, 0.975], [segment.events, segment.events + 1])
        assert [segment.low, segment.high] == pytest.approx(expected / segment.exposure, rel=1e-4)


@pytest.mark.parametrize(
    ("table", "expected"),
    [("x,z / 5,250.10", (250.1, "0.00")), ("x;z / 5;1.000", ("1.000", "General"))],
)
def test_prediction_workbook_shows_a_copied_number_as_it_was_written(cli, table, expected):
    cli.fit("x,y / 5,a / 6,b")
    cli("predict", "model.json", cli.write_table(table), "--keep", "z", "-o", "out.xlsx")
    cell = openpyxl.load_workbook("out.xlsx").active["A2"]
    assert (cell.value, cell.number_format) == expected
