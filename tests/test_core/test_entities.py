"""Detection of columns that identify entities, and its effect on held-out scores."""

import numpy as np
import pandas as pd
import pytest
from learners import fit_learner
from tables import fit_model_quietly, get_dataset_path

import treecli


def make_customers(customer_count=200, rows_per_customer=8, seed=0):
    """Return shuffled rows in which each customer has constant attributes and a random label."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "customer": rng.permutation(customer_count) + 1000,
            "age": rng.integers(18, 80, customer_count),
            "income": rng.normal(50, 10, customer_count).round(3),
            "y": rng.choice(["a", "b"], customer_count),
        }
    )
    frame = frame.loc[frame.index.repeat(rows_per_customer)].sample(frac=1, random_state=0)
    return frame.assign(calls=rng.poisson(20, len(frame))).reset_index(drop=True)


@pytest.mark.parametrize(
    ("name", "format_identifier"),
    [("customer", "C{}".format), ("customer_no", int), ("顧客", "{:06}".format)],
)
def test_entity_column_is_detected_under_any_name(name, format_identifier):
    frame = make_customers()
    frame = frame.assign(customer=frame.customer.map(format_identifier)).rename(
        columns={"customer": name}
    )
    model = fit_learner(frame, "cart")
    assert model.report.left_out == {name: "group"} and model.held_out.groups == 200
    assert model.held_out.score == pytest.approx(0.5, abs=0.1)


def test_entity_column_is_detected_in_large_table():
    model = fit_learner(make_customers(20_000, 4), "cart", max_depth=2)
    assert model.report.left_out == {"customer": "group"}


def test_entity_attribute_is_both_group_and_feature_without_an_identifier():
    model = fit_learner(make_customers(), "cart", ignore="customer")
    assert model.report.group == "income" and "income" in model.report.features
    assert model.held_out.score == pytest.approx(0.5, abs=0.1)


def test_entity_like_column_stays_a_feature_if_target_varies_within_its_values():
    frame = make_customers(60, 30).rename(columns={"customer": "airport"})
    is_flipped = np.random.default_rng(1).random(len(frame)) < 0.25
    frame = frame.assign(airport="A" + frame.airport.astype(str), y=(frame.y == "a") ^ is_flipped)
    model = fit_learner(frame, "cart")
    assert not model.report.left_out and model.held_out.groups is None
    assert model.held_out.score == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("name", ["product_id", "product"])
def test_ambiguous_column_is_scored_both_as_feature_and_as_group(cli, name):
    rng = np.random.default_rng(0)
    product_codes = rng.integers(25, size=600)
    frame = pd.DataFrame({name: [f"P{code}" for code in product_codes], "x": rng.random(600)})
    frame.assign(y=rng.choice(["a", "b"], 25)[product_codes]).to_csv("sales.csv", index=False)
    report = cli("fit", "sales.csv", "--algo", "cart", "-o", "model.json").stdout
    held_out = treecli.load("model.json").held_out
    scores_by_option = {
        "--categorical": held_out.score_on_known_values,
        "--group": held_out.score_on_new_values,
    }
    assert held_out.ambiguous_column == name and scores_by_option["--categorical"] == 1
    assert scores_by_option["--group"] < 0.65
    for option, score in scores_by_option.items():
        explicit_result = cli("fit", "sales.csv", "--algo", "cart", option, name, "--json").json[
            "held_out"
        ]
        assert (explicit_result["score"], explicit_result["ambiguous_column"]) == (
            pytest.approx(score),
            None,
        )
        assert f"{score:.1%} on" in report and f"{option} {name}" in report


@pytest.mark.parametrize("name", ["iris", "credit-g", "cpu", "soybean", "diabetes", "glass"])
def test_no_entity_column_is_detected_in_reference_datasets(name):
    model = fit_learner(get_dataset_path(name), "cart", target=None, folds=2)
    assert (model.report.group, model.held_out.ambiguous_column) == (None, None)


def test_small_groups_that_share_duplicate_rows_are_merged():
    frame = make_customers(100, 5)
    renamed = frame.assign(customer=frame.customer + 5000, calls=frame.calls + frame.index % 2)
    held_out = fit_learner(pd.concat([frame, renamed]), "id3", group="customer").held_out
    assert held_out.repeats > 0 and held_out.score < 0.65


def test_evaluate_counts_each_group_once_in_standard_error():
    model = fit_learner(make_customers(), "id3", group="customer")
    new_rows = make_customers(30, 50, seed=1)
    assert model.evaluate(new_rows).score.error == pytest.approx(0.09, abs=0.015)
    assert model.evaluate(new_rows.drop(columns="customer")).score.error < 0.014


@pytest.mark.parametrize("is_regression", [False, True])
def test_entity_column_is_detected_with_noisy_target(is_regression):
    frame, rng = make_customers(), np.random.default_rng(1)
    frame["customer"] = frame.customer.map("C{}".format)
    if is_regression:
        customer_means = rng.normal(size=200)[pd.factorize(frame.customer)[0]]
        frame["y"] = customer_means + rng.normal(0, 0.35, len(frame))
    else:
        frame["y"] = frame.y.where(rng.random(len(frame)) > 0.1, frame.y.map({"a": "b", "b": "a"}))
    model = fit_learner(frame, "cart")
    assert model.report.group == "customer"
    assert model.held_out.score == pytest.approx(0 if is_regression else 0.5, abs=0.1)


def test_column_with_few_large_groups_stays_a_feature_even_if_it_determines_target():
    frame = make_customers(40, 37).rename(columns={"customer": "town"})
    model = fit_learner(frame.assign(town=frame.town.map("T{}".format)), "cart")
    assert model.report.group is None and model.held_out.score == 1
    assert model.held_out.score_on_new_values < 0.75


def make_customer_frame(customer_count, row_count):
    """Return rows whose features identify a customer, and whose target is random for each."""
    rng = np.random.default_rng(0)
    customers = pd.DataFrame(rng.normal(size=(customer_count, 3)), columns=["p", "q", "r"])
    customers["customer_id"] = [f"C{index}" for index in range(customer_count)]
    customers["y"] = rng.choice(["a", "b"], customer_count)
    frame = customers.iloc[np.arange(row_count) % customer_count].reset_index(drop=True)
    return frame.assign(q=rng.normal(size=row_count))


@pytest.mark.parametrize("case", ["under two rows each", "saved index", "omitted by --feature"])
def test_customer_column_is_the_group_although_it_is_no_feature(case, tmp_path):
    source, options = make_customer_frame(200, 1000), {}
    if case == "under two rows each":
        source = make_customer_frame(550, 1000).rename(columns={"customer_id": "customer"})
    elif case == "saved index":
        source.set_index("customer_id").to_parquet(source := tmp_path / "data.parquet")
    else:
        options = {"feature": ["p", "q", "r"]}
    held_out = fit_model_quietly(source, algo="cart", folds=5, **options).held_out
    assert held_out.groups in (200, 550) and held_out.score < 0.62


def test_na_in_a_group_column_is_not_one_group():
    frame = make_customer_frame(100, 100)
    frame.loc[50:, "customer_id"] = "NA"
    assert (
        fit_model_quietly(frame, algo="cart", folds=5, group="customer_id").held_out.groups == 100
    )


@pytest.mark.parametrize("role", ["weight", "exposure"])
def test_group_column_may_also_be_the_weight_or_exposure(role):
    frame = make_customers(40).assign(customer=lambda frame: (frame.customer - 999) / 20)
    options = {"target": "calls", "group": "customer", role: "customer"}
    model = fit_model_quietly(frame, algo="cart", folds=5, **options)
    assert model.held_out.groups == 40
