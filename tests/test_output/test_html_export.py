"""The HTML export, tested with keyboard input in Chromium."""

import os
import re
import shutil
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cell_formats import (
    CATEGORY_CELLS,
    CLOCK_CELLS,
    NUMBER_CELLS,
    TIMESTAMP_CELLS,
    fit_category_model,
    fit_clock_model,
    fit_date_model,
    fit_number_model,
    predict_cells,
)
from playwright.sync_api import sync_playwright
from tables import fit_model_quietly, get_dataset_path, make_pair_frame, make_random_frame

BROWSER_PATH = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
pytestmark = [
    pytest.mark.skipif(
        not BROWSER_PATH and not os.environ.get("TREECLI_NEED_BROWSER"), reason="no Chromium"
    ),
    pytest.mark.filterwarnings("ignore:.*(never saw|read as missing)"),
]
DESKTOP_VIEWPORT, PHONE_VIEWPORT = {"width": 1200, "height": 800}, {"width": 360, "height": 640}


@pytest.fixture(scope="module")
def browser_tab():
    assert BROWSER_PATH, "Chromium is not installed"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER_PATH)
        yield browser.new_page(timezone_id="America/New_York", offline=True)
        browser.close()


def test_hashed_category_is_distinguished_from_an_unseen_value(browser_tab):
    emails = [f"user{index}@example.com" for index in range(12)]
    frame = pd.DataFrame({"x": emails, "y": ["yes"] + ["no"] * 11})
    html = fit_model_quietly(frame, categorical="x").export("html")
    assert emails[5] not in html
    browser_tab.goto("about:blank")
    browser_tab.set_content(html)
    for text, is_seen in ((emails[5], True), (emails[5].upper(), True), ("usr5", False)):
        browser_tab.fill("input", text)
        assert browser_tab.inner_text("#answer").startswith("y: no")
        assert ("never saw" in browser_tab.inner_text("#row")) != is_seen
        assert ("unseen" in browser_tab.inner_text("#path")) != is_seen


class TreePage:
    def __init__(self, browser_tab, model):
        self.browser_tab = browser_tab
        self.feature_names = [column.name for column in model.schema.input_columns]

    def type_row(self, row):
        """Type `row` into the form and return the text of #answer."""
        keyboard = self.browser_tab.keyboard
        self.browser_tab.evaluate("document.getElementById('clear').focus()")
        for name in self.feature_names:
            # Tab selects the next input's text, so typing replaces it.
            keyboard.press("Tab")
            text = "" if pd.isna(row.get(name)) else str(row[name])
            keyboard.type(text.replace("\t", " ") or " ")
        return self.get_texts("#answer")[0]

    def predict_cells(self, cells):
        """Paste each cell into the only input and return the predictions, None where absent."""
        result_texts = []
        for cell in cells:
            self.browser_tab.evaluate("document.querySelector('input').select()")
            self.browser_tab.keyboard.insert_text(cell or " ")
            result_texts += self.get_texts("#answer")
        return [
            text[3:].rpartition(" (")[0] if text.startswith("y: ") else None
            for text in result_texts
        ]

    def get_texts(self, selector):
        script = "(selector) => [...document.querySelectorAll(selector)].map((e) => e.textContent)"
        return self.browser_tab.evaluate(script, selector)


@pytest.fixture
def open_page(browser_tab, tmp_path):
    """Yield a function that opens a model's HTML export. Fail on any JavaScript error."""
    errors = []

    def record_error(error):
        errors.append(error)

    def open_model_page(model, viewport=DESKTOP_VIEWPORT, **options):
        path = tmp_path / "tree.html"
        path.write_text(model.export("html", **options), "utf-8")
        browser_tab.set_viewport_size(viewport)
        browser_tab.goto(path.as_uri())
        return TreePage(browser_tab, model)

    browser_tab.on("pageerror", record_error)
    yield open_model_page
    browser_tab.remove_listener("pageerror", record_error)
    assert not errors


def test_form_highlights_the_decision_path_and_clear_resets_it(open_page):
    page = open_page(fit_model_quietly(get_dataset_path("weather"), algo="id3"))
    assert (
        page.type_row({"Outlook": "sunny", "Humidity": "High"}) == "Decision: No (100% No, leaf 1)"
    )
    assert page.get_texts(".lit > .label .edge") == [
        "All rows",
        "Outlook = Sunny",
        "Humidity = High",
    ]
    assert page.get_texts("#path li") == ["Outlook = Sunny", "Humidity = High"]
    page.browser_tab.click("#clear")
    assert page.get_texts(".lit, #path li, [src], [href]:not([href^='#'])") == []
    assert page.browser_tab.locator("input").first.input_value() == ""
    assert page.get_texts("#answer")[0].startswith("Try a row")


@pytest.mark.parametrize("name", ["debt / income", "days from start to end"])
def test_form_asks_for_the_operands_of_a_pair(open_page, name):
    frame = make_pair_frame(name)
    model = fit_model_quietly(frame, algo="refined", prune=None, pairs=True, max_leaves=2)
    page, rows = open_page(model), frame[:8].astype({"start": str, "end": str})
    assert page.get_texts("label") == page.feature_names
    for row, expected in zip(rows.to_dict("records"), model.predict(rows), strict=True):
        assert page.type_row(row).startswith(f"y: {expected} ")
        assert page.get_texts("#path li")[0].startswith(name)


def test_counts_are_visible_without_hover_and_enter_folds_a_subtree(open_page):
    browser_tab = open_page(fit_model_quietly(get_dataset_path("weather"), algo="id3")).browser_tab
    assert browser_tab.inner_text("#node-1 > .label .counts") == "5 rows: 3 No, 2 Yes"
    browser_tab.press("#node-1 > summary", "Enter")
    assert (browser_tab.is_visible("#node-4"), browser_tab.is_visible("#node-6")) == (False, True)


def test_two_class_nodes_start_with_the_rate_and_folded_nodes_show_the_range(open_page):
    page = open_page(fit_model_quietly(get_dataset_path("weather"), algo="id3"), depth=1)
    assert page.get_texts(".headline") == ["36% No", "60% No", "0% No", "40% No"]
    assert page.get_texts(".subheading") == ["", "", "predicts Yes", ""]
    assert page.browser_tab.inner_text("#node-1 .folded") == "… 2 leaves, 0% to 100%"


def test_decision_path_reports_missing_and_unseen_values(open_page):
    page = open_page(fit_model_quietly(get_dataset_path("weather"), algo="c45"))
    page.type_row({"Outlook": "Sunny", "Humidity": "?"})
    assert page.get_texts("#path li")[1] == "Humidity is missing, so the branches below are blended"
    page.type_row({"Outlook": "Sunyn"})
    assert page.get_texts("#path li") == [
        "Outlook is “Sunyn”, which is unseen in training, so the row stops here"
    ]
    assert page.get_texts(".lit > .label .edge") == ["All rows"]
    assert "Training never saw this category. Did you mean “Sunny”?" in page.get_texts("small")


@pytest.mark.parametrize(
    "options",
    [{"missing": "learned"}, {"missing": "surrogate"}, {"algo": "id3", "class_weight": "balanced"}],
)
def test_form_predictions_match_predict(open_page, options):
    model = fit_model_quietly(
        make_random_frame(1, 150, class_count=3, missing_fraction=0.2), **options
    )
    test_frame = make_random_frame(2, 8, class_count=3, missing_fraction=0.3, categories="afbcde")
    page, probabilities = open_page(model), model.predict_proba(test_frame)
    for row, (prediction, leaf) in enumerate(
        zip(model.predict(test_frame), model.leaf(test_frame), strict=True)
    ):
        result_text = page.type_row(test_frame.iloc[row])
        assert result_text.startswith(f"y: {prediction} (confidence ")
        percent = float(result_text.split()[3].strip("<>%,)"))
        assert percent == pytest.approx(100 * probabilities[prediction][row], abs=1)
        assert "leaf" not in result_text if pd.isna(leaf) else result_text.endswith(f"leaf {leaf})")


@pytest.mark.parametrize(
    ("number_format", "invalid_is_missing"),
    [("{}", False), ("${:,}", True), ("{:_} €", False), ("{} km/l", False), ("Rs. {:,}", False)],
)
def test_form_parses_numbers_like_predict(open_page, number_format, invalid_is_missing):
    model = fit_number_model(number_format)
    column = replace(model.features[0], odd_is_missing=invalid_is_missing)
    model = replace(model, schema=replace(model.schema, features=(column,)))
    actual = open_page(model).predict_cells(NUMBER_CELLS)
    assert actual == predict_cells(model, NUMBER_CELLS)


def test_invalid_number_is_flagged_and_wheel_and_arrow_key_keep_the_value(open_page):
    page = open_page(fit_number_model("{}"))
    for invalid_text in ("39,1", "45-5", "4o.5"):
        assert page.type_row({"x": invalid_text}) == "No answer until x is a number."
        assert len(page.get_texts("[aria-invalid=true]")) == 1
        assert page.get_texts(".lit") == []
    result_text = page.type_row({"x": "26"})
    page.browser_tab.hover("input")
    page.browser_tab.mouse.wheel(0, -300)
    page.browser_tab.keyboard.press("ArrowUp")
    assert (page.browser_tab.input_value("input"), page.get_texts("#answer")) == (
        "26",
        [result_text],
    )


def test_form_parses_categories_and_dates_like_predict(open_page):
    day_first_frame = pd.DataFrame(
        {"x": ["13/01/2024", "02/03/2024", "01/04/2024"], "y": list("abc")}
    )
    for model, cells in (
        (fit_category_model("cart"), CATEGORY_CELLS),
        (fit_clock_model(), CLOCK_CELLS),
        (fit_date_model(), [*TIMESTAMP_CELLS[:10], "2024-02-30", "soon"]),
        (
            fit_model_quietly(day_first_frame, feature=["x"]),
            ["3/2/2024", "02/03/2024", "2024-04-01", "1/13/2024"],
        ),
    ):
        assert open_page(model).predict_cells(cells) == predict_cells(model, cells)


def test_phone_viewport_has_no_overflow_and_keeps_the_prediction_visible(open_page):
    model = fit_model_quietly(get_dataset_path("credit-g"), algo="cart", max_leaves=30, folds=3)
    page = open_page(model, PHONE_VIEWPORT, title="Who defaults?")
    assert page.get_texts("h1") == ["Who defaults?"]
    assert f"{model.held_out.score:.1%}" in page.get_texts("#score")[0]
    page.type_row({"duration": 12})
    result_box, input_box = (
        page.browser_tab.locator(selector).bounding_box() for selector in ("#result", "input:focus")
    )
    assert (
        0
        <= result_box["y"]
        < result_box["y"] + result_box["height"]
        <= input_box["y"]
        < PHONE_VIEWPORT["height"]
    )
    assert page.browser_tab.evaluate("scrollY") > 0
    assert (
        page.browser_tab.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]
    )


def test_html_escapes_title_column_names_and_values(open_page):
    values = ["</script><b>", "<!--<script>", "__proto__", "{style}&amp;"]
    model = fit_model_quietly(pd.DataFrame({"<i>c": values, "</title><u>": values}), algo="id3")
    page = open_page(model, title="<b>{data}")
    assert page.get_texts(".edge") == ["All rows", *(f"<i>c = {value}" for value in values)]
    assert (
        page.type_row({"<i>c": "__proto__"}) == "</title><u>: __proto__ (confidence 100%, leaf 3)"
    )
    assert (page.get_texts("b, i, u"), page.get_texts("h1")) == ([], ["<b>{data}"])


def test_segments_match_the_report_and_link_to_folded_leaves(open_page):
    model = fit_model_quietly(get_dataset_path("credit-g"), algo="cart", max_leaves=9)
    page, segments = open_page(model, depth=1), model.segments(sort="rate").segments
    headers = page.get_texts("#segments th")
    for header, expected in (
        ("Leaf", [f"Leaf {segment.leaf}" for segment in segments]),
        ("Rate", [f"{segment.rate:.1%}" for segment in segments]),
        ("WoE", [f"{segment.woe:.2f}" for segment in segments]),
        ("Rule", [segment.rule for segment in segments]),
    ):
        assert page.get_texts(f"#segments td:nth-child({headers.index(header) + 1})") == expected
    for index, segment in enumerate(segments):
        page.browser_tab.click("#fold")
        page.browser_tab.locator("#segments a").nth(index).click()
        assert page.browser_tab.is_visible(":target")
        assert page.get_texts(":target .leaf") == [f"Leaf {segment.leaf}"]


def test_printing_without_backgrounds_gives_one_sheet_with_colored_bars(open_page):
    browser_tab = open_page(
        fit_model_quietly(get_dataset_path("credit-g"), algo="cart", max_leaves=10)
    ).browser_tab
    pdf = browser_tab.pdf(format="A4", print_background=False)
    assert len(re.findall(rb"/Type /Page\b", pdf)) == 1
    streams = re.findall(rb"/FlateDecode\n/Length \d+>> stream\n(.*?)\nendstream", pdf, re.DOTALL)
    printed_colors = {
        tuple(round(255 * float(channel)) for channel in color)
        for stream in streams
        for color in re.findall(rb"([\d.]+) ([\d.]+) ([\d.]+) rg", zlib.decompress(stream))
    }
    script = """() => [...document.querySelectorAll('#tree *, #legend *')]
        .map((element) => getComputedStyle(element).backgroundColor)"""
    backgrounds = {
        tuple(map(int, re.findall(r"\d+", color)))
        for color in browser_tab.evaluate(script)
        if color.startswith("rgb(")
    }
    assert len(backgrounds) >= 2 and backgrounds <= printed_colors
    browser_tab.emulate_media(media="print")
    is_form_visible = browser_tab.is_visible("#row")
    browser_tab.emulate_media(media="null")
    assert not is_form_visible


def test_warning_and_answer_stay_visible_after_a_long_path_on_a_phone(open_page):
    frame = pd.DataFrame(np.eye(13, 12), columns=[f"x{index}" for index in range(12)])
    frame = pd.concat([frame, frame[-1:]]).assign(color=["red"] * 13 + ["yellow"])
    model = fit_model_quietly(
        frame.assign(y=[*(4.0**-index for index in range(13)), 0]), algo="cart", categorical="color"
    )
    page = open_page(model, PHONE_VIEWPORT)
    page.type_row(dict.fromkeys(frame, 0) | {"color": "yelow"})
    assert len(page.get_texts("#path li")) >= 12
    assert "Did you mean “yellow”?" in page.get_texts("#warning")[0]
    page.browser_tab.evaluate("document.getElementById('path').scrollTop = 1000")
    result_box = page.browser_tab.locator("#result").bounding_box()
    for selector in ("#answer", "#warning"):
        box = page.browser_tab.locator(selector).bounding_box()
        assert 0 <= result_box["y"] <= box["y"]
        assert box["y"] + box["height"] <= result_box["y"] + result_box["height"]


def test_blended_row_states_its_share_in_the_leaf(open_page):
    page = open_page(fit_model_quietly(get_dataset_path("weather"), algo="c45"))
    assert re.search(r", 60% in leaf \d\)$", page.type_row({"Outlook": "Sunny"}))


def test_key_of_a_multiclass_tree_says_darker(open_page):
    page = open_page(fit_model_quietly(get_dataset_path("iris"), algo="cart", max_leaves=3))
    assert "Darker" in page.get_texts("#legend")[0]


def test_typing_after_fold_all_opens_only_the_path_and_erasing_restores_the_prompt(open_page):
    page = open_page(fit_model_quietly(get_dataset_path("weather"), algo="id3"))
    browser_tab, outlook = page.browser_tab, page.browser_tab.get_by_label("Outlook")
    browser_tab.click("#fold")
    outlook.fill("Rain")
    outlook.fill("Sunny")
    assert page.get_texts("details[open] > .label .edge") == ["All rows", "Outlook = Sunny"]
    outlook.fill("")
    assert page.get_texts("#answer")[0].startswith("Try a row")


def test_page_without_javascript_shows_the_tree_and_segments(browser_tab):
    model = fit_model_quietly(get_dataset_path("weather"), algo="id3")
    with browser_tab.context.browser.new_page(java_script_enabled=False, offline=True) as tab:
        tab.set_content(model.export("html"))
        text = tab.inner_text("body")
        assert "Outlook = Sunny" in text and "Outlook is Overcast" in text
        assert not tab.is_visible("#row")
