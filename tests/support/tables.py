"""Paths of the test datasets, and random tables for property tests."""

from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import treecli
from treecli.core.workers import WorkerPool
from treecli.data.loading import read_labeled_data, read_training_data
from treecli.data.options import ColumnOptions, ReadOptions
from treecli.observer import Observer

REPOSITORY_ROOT = Path(__file__).parents[2]
TEST_DATA_DIRECTORY = REPOSITORY_ROOT / "tests" / "data"


def get_dataset_path(name):
    sample_path = REPOSITORY_ROOT / "sample_data" / f"{name}.csv"
    return (
        sample_path if sample_path.exists() else TEST_DATA_DIRECTORY / "reference" / f"{name}.csv"
    )


def fit_quietly(source, **options):
    """Fit a model with notes suppressed."""
    return treecli.fit(source, observer=Observer(note=lambda _: None), **options)


def fit_model_quietly(source, **options):
    """Call `fit_quietly` with the defaults `prune="none"` and `folds=0`."""
    return fit_quietly(source, **{"prune": "none", "folds": 0} | options)


def convert_to_records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def make_random_frame(
    seed, row_count, is_regression=False, class_count=2, missing_fraction=0.0, categories="abcde"
):
    """Return a frame of two numeric and two categorical features and a target, with many ties."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "n": rng.integers(0, 6, row_count).astype(float),
            "c": rng.choice(list(categories), row_count),
            "x": rng.normal(size=row_count).round(1),
            "d": rng.choice(list(categories[:3]), row_count),
        }
    )
    latent_target = frame.n / 3 + frame.x + (frame.c == categories[0]) + rng.normal(size=row_count)
    for name in frame:
        # Row 0 has no missing values, so that no column is entirely missing.
        frame.loc[(rng.random(row_count) < missing_fraction) & (frame.index > 0), name] = None
    frame["y"] = (
        latent_target.round(1) + 0.25
        if is_regression
        else [f"k{int(value) % class_count}" for value in latent_target]
    )
    return frame


def make_pair_frame(pair_name, row_count=600, seed=0):
    """Return rows whose class follows a rule on the named pair. With None, y sums all the rules."""
    rng = np.random.default_rng(seed)
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=row_count), "D")
    frame = pd.DataFrame(
        {
            "debt": rng.integers(1, 100, row_count),
            "income": rng.integers(20, 250, row_count),
            "low": rng.integers(100, size=row_count) / 10,
            "high": rng.integers(20, 120, row_count) / 10,
            "start": start,
            "end": start + pd.to_timedelta(rng.integers(60, size=row_count), "D"),
        }
    )
    rules = {
        "debt / income": frame.debt / frame.income > 0.4,
        "high − low": frame.high - frame.low > 1.65,
        "low + high": frame.high + frame.low > 12.05,
        "days from start to end": (frame.end - frame.start).dt.days > 30,
    }
    if pair_name is None:
        return frame.assign(y=sum(rules.values()) + rng.normal(0, 0.01, row_count))
    return frame.assign(y=np.where(rules[pair_name], "yes", "no"))


seeds = st.integers(0, 2**31)


@st.composite
def frames(draw, is_regression=None, max_rows=40):
    return make_random_frame(
        draw(seeds),
        draw(st.integers(4, max_rows)),
        draw(st.booleans()) if is_regression is None else is_regression,
        draw(st.integers(2, 4)),
        draw(st.sampled_from([0, 0.15, 0.4])),
    )


@st.composite
def growth_options(draw, is_regression):
    """Draw a valid combination of the `algo`, `split`, `missing` and `prune` options."""
    split = draw(st.sampled_from(["subset", "value", "purest", "multiway"]))
    missing_modes = ["learned", "fractional"] + ["surrogate"] * (split != "multiway")
    algo = "cart" if is_regression else draw(st.sampled_from(["cart", "id3", "c45"]))
    prune = draw(st.sampled_from(["none", "error-based"])) if algo == "c45" else "none"
    return {
        "algo": algo,
        "split": split,
        "missing": draw(st.sampled_from(missing_modes)),
        "prune": prune,
    }


def has_regression_target(frame):
    return frame.y.dtype == float


def encode_features(model, frame):
    """Return the encoded feature matrix of `frame`, using `model`'s schema."""
    return read_labeled_data(model.schema, frame, ReadOptions(), Observer(lambda _: None)).values


def read_training_dataset(frame, **column_arguments):
    silent_observer = Observer(lambda _: None)
    column_options = ColumnOptions.pop_from(column_arguments)
    return read_training_data(
        frame, ReadOptions(), column_options, None, WorkerPool(1), silent_observer
    ).dataset
