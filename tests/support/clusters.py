"""Tables, assertions and an in-process fake cluster for the cluster tests."""

import pickle
from contextlib import contextmanager
from dataclasses import fields

import numpy as np
import pandas as pd
from distributed import LocalCluster

from treecli.cluster.runtime.cluster import Cluster
from treecli.core.workers import WorkerPool


def start_loopback_cluster(worker_count):
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=50,
    )


class CompletedFuture:
    status = "finished"

    def __init__(self, value):
        self.value = value

    def done(self):
        return True

    def result(self):
        return self.value


def _resolve_futures(argument):
    if type(argument) is list and argument and isinstance(argument[0], CompletedFuture):
        return [future.value for future in argument]
    return argument.value if isinstance(argument, CompletedFuture) else argument


class InlineCluster(Cluster):
    """A fake cluster that runs tasks synchronously in the test process.

    The results of `map` are pickled and unpickled, to simulate transfer from a worker.
    """

    thread_count = 2

    def map(self, function, *argument_lists):
        argument_tuples = zip(*argument_lists, strict=True)
        return [
            CompletedFuture(pickle.loads(pickle.dumps(function(*map(_resolve_futures, arguments)))))
            for arguments in argument_tuples
        ]

    def broadcast_value(self, value):
        return CompletedFuture(value)

    def run_on_workers(self, function):
        return {"inline": function()}


@contextmanager
def connect_to_inline_cluster(address, observer):
    yield InlineCluster(None, WorkerPool(1))


def make_mixed_table(seed, row_count=400, class_count=2, missing_fraction=0.1):
    """Return a frame of number, category and date features, weights `w` and a target `y`.

    Features have ties and at most 255 distinct values, so binning is exact. A `class_count` of 0
    gives a regression target.
    """
    rng = np.random.default_rng(seed)
    color_codes, town_codes = rng.integers(0, 4, row_count), rng.integers(0, 20, row_count)
    frame = pd.DataFrame(
        {
            "size": rng.integers(0, 200, row_count) / 8 - 10,
            "count": rng.integers(0, 5, row_count),
            "colour": np.array(["red", "green", "blue", "grey"])[color_codes],
            "town": np.char.add("t", town_codes.astype(str)),
            "day": (rng.integers(0, 90, row_count) + 19_723).astype("datetime64[D]").astype(str),
            "level": rng.choice(["low", "mid", "high"], row_count),
        }
    )
    frame["twin"] = frame["count"] * 2
    latent_target = (
        frame["size"] / 8 + color_codes % 2 + np.sin(town_codes) + rng.normal(size=row_count)
    )
    frame = frame.mask(rng.random(frame.shape) < missing_fraction)
    frame["w"] = rng.uniform(0, 1.5, row_count).round(1)
    if not class_count:
        return frame.assign(y=latent_target.round(2))
    class_thresholds = np.quantile(latent_target, np.arange(1, class_count) / class_count)
    return frame.assign(
        y=np.char.add("k", np.searchsorted(class_thresholds, latent_target).astype(str))
    )


def write_csv(frame, path):
    frame.to_csv(path, index=False)
    return path


def assert_same_tree(actual, expected):
    assert actual.schema == expected.schema
    for name in ("child_count", "test_count", "missing_to", "unseen_to"):
        np.testing.assert_array_equal(getattr(actual.tree, name), getattr(expected.tree, name))
    for field in fields(actual.tree.tests):
        actual_values, expected_values = (
            getattr(model.tree.tests, field.name) for model in (actual, expected)
        )
        tolerance = 1e-8 if field.name == "score" else 0
        np.testing.assert_allclose(
            actual_values, expected_values, tolerance, tolerance, err_msg=field.name
        )
    for name in ("weight", "value", "output", *(["variance"] if actual.is_regression else [])):
        actual_values, expected_values = getattr(actual.tree, name), getattr(expected.tree, name)
        np.testing.assert_allclose(actual_values, expected_values, 1e-9, 1e-9, err_msg=name)


def round_json_numbers(content):
    """Return parsed JSON with floats rounded to 12 decimals and 9 significant digits."""
    if isinstance(content, dict):
        return {key: round_json_numbers(value) for key, value in content.items()}
    if isinstance(content, list):
        return [round_json_numbers(value) for value in content]
    return float(f"{round(content, 12):.9g}") if isinstance(content, float) else content
