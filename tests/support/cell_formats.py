"""Models with a single feature `x`, and edge-case cell formats that every export must parse."""

from functools import cache

import pandas as pd
from tables import fit_model_quietly

from treecli import DataError

NUMBER_CELLS = [
    *("39", "39.1", "39,1", " 1490\u00a0", "1.490", "1,490", "1.234,5", "1,234.5", "1 490", "+1e3"),
    *(
        "$12",
        "-$12",
        "$1,490.5",
        "12 €",
        "−5",
        "３９",
        "45-5",
        "4o.5",
        "120 - 130",
        "0x10",
        "1_000",
    ),
    *("39 km/l", "39km/l", "39 km", "Rs. 39", "Rs.1,490", "($12)", "(12)", "(-12)", "($12", "9:30"),
    *("", "?", "NA", "null", "#DIV/0!", "-999", "-999e0", "1e", ".", "-", "1.2.3", ".5", "5."),
]
_CATEGORIES = [
    "2",
    "07",
    "7.0",
    "Red",
    "ok",
    "OK",
    "Zürich",
    "Straße",
    "Москва",
    "NA",
    "a b",
    "中（A）",
]
CATEGORY_CELLS = [
    *_CATEGORIES,
    *(
        "2.0",
        "２",
        "+2",
        "2e0",
        "7.00",
        "oK",
        " red\t",
        "\u3000RED",
        "Ｒｅｄ",
        "ZÜRICH",
        "Zu\u0308rich",
    ),
    *(
        "ZU\u0308RICH",
        "STRASSE",
        "straße",
        "МОСКВА",
        "na",
        "A\u3000B",
        "中(a)",
        "",
        "?",
        "never seen",
    ),
]
TIMESTAMP_CELLS = [
    *("2024-03-10", "2024-03-10 02:30", "2024-03-10T07:31:00Z", "2024-03-10 07:31:00+02"),
    *("2024-03-10T09:31:00+0200", "2024-03-10 09:31:00 +05:30", "2024-03-10T09:31-04:00"),
    *("2024-03-10 11:30:00.0009999", "2024-03-10 11:30:00.001", "2024-03-10 13:30:00.0009+02", ""),
    *("2024-03-09T23:45:00-0900", " 2024-03-10 15:00:00 ", "NaT", "?"),
]


@cache
def fit_number_model(number_format):
    """Fit a tree on numbers written with the `str.format` template `number_format`.

    A `_` in the template selects `.` as the thousands separator and `,` as the decimal separator.
    """

    def format_number(number):
        text = number_format.format(number)
        return text.replace(".", ",").replace("_", ".") if "_" in number_format else text

    labels_by_number = {
        -20.5: "minus",
        1.5: "low",
        12.5: "twelve",
        39.5: "mid",
        1234.5: "high",
        1490.5: "top",
    }
    rows = [(format_number(number), label) for number, label in labels_by_number.items()]
    frame = pd.DataFrame([*rows, ("?", "missing"), ("-999", "missing")], columns=["x", "y"])
    return fit_model_quietly(frame, algo="cart", na=["-999"])


CLOCK_CELLS = ["9:30", "09:30:01", "21:00", "9:00 PM", "12:15 am", "100:00:00", "9:3", "34200", ""]
CLOCK_CELLS += ["0 days 09:31:00", "12 days 00:00:00"]


@cache
def fit_clock_model():
    cells = ["00:10", "00:20", "09:29", "09:31", "20:00", "23:00"]
    return fit_model_quietly(pd.DataFrame({"x": cells, "y": list("abcdef")}), algo="cart")


def fit_category_model(algo):
    categories = [*_CATEGORIES, "Red", "Red"]
    frame = pd.DataFrame({"x": categories, "y": [f"is {category}" for category in categories]})
    return fit_model_quietly(frame, algo=algo, categorical=["x"])


@cache
def fit_date_model():
    hours = pd.date_range("2024-03-10", periods=24, freq="h")
    frame = pd.DataFrame({"x": hours.astype(str), "y": [f"h{hour}" for hour in range(24)]})
    return fit_model_quietly(frame, algo="cart", feature=["x"])


def predict_cells(model, cells):
    """Return the prediction for each cell separately, or None where it raises `DataError`."""
    predictions = []
    for cell in cells:
        try:
            predictions.append(model.predict(pd.DataFrame({"x": [cell]})).item())
        except DataError:
            predictions.append(None)
    return predictions
