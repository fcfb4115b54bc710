"""Column roles (--group, --time, --ordinal, --weight, the target) and the `as_given` option."""

import random

import numpy as np
import pandas as pd
import pytest
from tables import read_training_dataset

from treecli.core.workers import WorkerPool
from treecli.data.loading import read_training_data
from treecli.data.options import ColumnOptions, ReadOptions
from treecli.observer import Observer

SIZE_TABLE = "size,y / large,b / small,a / Medium,a / small,a / huge,b / ,b"
ORDINAL_OPTION = ("--ordinal", "size=tiny,small,medium,large,huge")


def load_training_data(frame, **options):
    column_options = ColumnOptions.pop_from(options)
    return read_training_data(
        frame, ReadOptions(), column_options, None, WorkerPool(1), Observer(lambda _: None)
    )


def make_customer_frame(format_id=str):
    """Return 6 monthly rows for each of 100 customers; the label depends only on the customer."""
    rng, rows = random.Random(0), []
    for customer_id in rng.sample(range(1000, 9000), 100):
        label = rng.choice("ab")
        rows += [(format_id(customer_id), month, rng.randint(0, 2), label) for month in range(6)]
    return pd.DataFrame(rows, columns=["customerID", "month", "plan", "y"])


@pytest.mark.parametrize("format_id", [int, "C-{}".format, "{:06}".format, lambda n: 10**17 + n])
def test_repeated_identifier_becomes_group_column(cli, format_id):
    make_customer_frame(format_id).to_csv("data.csv", index=False)
    training = load_training_data("data.csv")
    assert training.left_out == {"customerID": "group"}
    assert training.dataset.groups.tolist() == np.repeat(range(100), 6).tolist()
    assert "'customerID' repeats, so it is the --group" in training.notes[-1]


def test_type_option_keeps_repeated_identifier_as_feature_and_inflates_score(cli):
    make_customer_frame().to_csv("data.csv", index=False)
    fit_arguments = ("fit", "data.csv", "--algo", "cart", "--prune", "none", "--json")
    assert cli(*fit_arguments).json["held_out"]["score"] < 0.65
    assert cli(*fit_arguments, "--categorical", "customerID").json["held_out"]["score"] > 0.95
    assert load_training_data("data.csv", numeric="customerID").dataset.groups is None


def test_low_cardinality_id_is_a_feature_and_nested_id_is_left_out():
    frame = make_customer_frame().assign(
        region_id=lambda f: f.index % 5, order_id=lambda f: f.index // 2
    )
    assert load_training_data(frame, target="y").left_out == {
        "customerID": "group",
        "order_id": "identifier",
    }


def test_row_with_missing_group_forms_its_own_group():
    frame = pd.DataFrame({"x": range(6), "y": [*"abab", None, "b"], "g": [0, None, 0, None, 3, 4]})
    training = load_training_data(frame, group="g")
    assert training.dataset.groups.tolist() == [0, 1, 0, 2, 3] and training.left_out == {
        "g": "group"
    }


def test_time_column_is_a_feature_only_with_feature_option():
    frame = make_customer_frame()
    training = load_training_data(frame, time="month")
    assert (
        training.dataset.times.tolist() == frame.month.tolist() and training.dataset.groups is None
    )
    assert training.left_out == {"month": "time"}
    dataset = load_training_data(frame, time="month", feature=["month"]).dataset
    assert dataset.values.tolist() == [dataset.times.tolist()]


@pytest.mark.parametrize(
    ("options", "expected_message", "exit_code"),
    [
        (("--group", "constant"), "several groups", 1),
        (("--group", "absent"), "no column 'absent' for --group", 1),
        (("--group", "y", "--target", "y"), "the target and --group", 2),
        (("--group", "c", "--feature", "c"), "--group and a --feature", 2),
        (("--group", "c", "--time", "constant"), "Use one", 2),
        (("--time", "constant"), "only one value", 1),
        (("--time", "c"), "dates or numbers", 1),
        (("--time", "incomplete"), "line 3: column 'incomplete' is missing", 1),
        (("--ordinal", "c"), "two or more levels", 2),
        (("--ordinal", "c=p,q,p"), "'p' twice", 2),
        (("--ordinal", "c=p,r"), "has 'q', which --ordinal does not list", 1),
        (("--ordinal", "c=p,q,?"), "a level of 'c' and missing", 2),
        (("--ordinal", "absent=p,q"), "no column 'absent' for --ordinal", 1),
        (("--ordinal", "c=p,q", "--numeric", "c"), "--ordinal and --numeric", 2),
    ],
)
def test_invalid_column_roles_are_rejected(cli, options, expected_message, exit_code):
    content = "constant,c,incomplete,y / 2024-01-01,p,5,a / 2024-01-01,q,,b / 2024-01-01,q,7,b"
    assert expected_message in cli.expect_error(
        "fit", cli.write_table(content), *options, exit_code=exit_code
    )


def test_ordinal_keeps_all_declared_levels_in_order(cli):
    cli.fit(SIZE_TABLE, *ORDINAL_OPTION)
    (size_feature,) = cli.features
    assert size_feature.ordered and size_feature.categories == (
        "tiny",
        "small",
        "medium",
        "large",
        "huge",
    )
    assert cli.predict("size / tiny / medium / large") == ["a", "a", "b"]


def test_where_compares_ordinal_levels(cli):
    gini_arguments = (
        "gini",
        cli.write_table(SIZE_TABLE.removesuffix(" / ,b")),
        "--json",
        "--where",
    )
    for condition, row_count in {"size<=medium": 3, "size>medium": 2, "size=small,huge": 3}.items():
        assert cli(*gini_arguments, condition, *ORDINAL_OPTION).json["rows"] == row_count
    assert "no category 'vast'" in cli.expect_error(*gini_arguments, "size<vast", *ORDINAL_OPTION)
    assert "--ordinal" in cli.expect_error(*gini_arguments, "size<=small", exit_code=2)


def test_ordered_pandas_categorical_is_ordinal():
    levels = ["low", "so, so", "high"]
    frame = pd.DataFrame({"x": ["high", "low"], "y": ["a", "b"]})
    ordered_frame = frame.assign(x=pd.Categorical(frame.x, levels, ordered=True))
    assert (
        load_training_data(ordered_frame).dataset.features
        == load_training_data(frame, ordinal={"x": levels}).dataset.features
    )
    assert load_training_data(ordered_frame).dataset.values.tolist() == [[2, 0]]
    assert not load_training_data(ordered_frame, categorical="x").dataset.features[0].ordered


def test_as_given_preserves_columns_and_labels():
    labels = ["NA", "?", "", " a", "a", "true", "True", "Ａ", "A", "b"]
    frame = make_customer_frame().assign(id=range(600), y=labels * 60)
    training = load_training_data(frame, target="y", task="classification", as_given=True)
    assert training.left_out == {} and training.dataset.groups is None
    assert list(training.dataset.target.categories) == labels
    assert training.dataset.targets.tolist() == list(range(10)) * 60


@pytest.mark.parametrize(("cell", "expected_noun"), [("a", "class"), ("2.5", "value")])
def test_constant_target_gets_note(cli, cell, expected_noun):
    assert (
        f"has only one {expected_noun}" in cli.fit(f"x,y / p,{cell} / q,{cell} / p,{cell}").stderr
    )
    assert "has only one" not in cli.fit(f"x,y / p,{cell} / q,7.5 / p,{cell}").stderr


def test_as_given_suppresses_constant_target_note():
    frame = pd.DataFrame({"x": list("pqp"), "y": 0.0})
    assert load_training_data(frame, task="regression").notes
    assert not load_training_data(frame, task="regression", as_given=True).notes


@pytest.mark.parametrize("prefix", ["u", "v", "c-", "guest"])
def test_one_large_group_among_unique_identifiers_is_detected(prefix):
    row_indices = np.arange(60_000)
    ids = np.char.add(prefix, np.where(row_indices % 3, row_indices, 0).astype(str))
    frame = pd.DataFrame({"customer_id": ids, "x": row_indices % 7, "y": row_indices % 2})
    assert read_training_dataset(frame).group_name == "customer_id"


def test_weights_with_mean_one_get_no_scaling_note(cli):
    rows = " / ".join(f"{index},{(0.1, 1.9)[index % 2]},{'ab'[index % 2]}" for index in range(300))
    assert "scaled" not in cli("gini", cli.write_table(f"x,w,y / {rows}"), "--weight", "w").stderr
