"""--force and prune --merge."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tables import fit_model_quietly, fit_quietly, get_dataset_path

import treecli
from treecli.core.refine import synthetic_samples
from treecli.estimators import TreeClassifier

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")

for_each_algorithm = pytest.mark.parametrize("algo", ["refined", "cart"])


@pytest.fixture(autouse=True)
def few_synthetic_samples(monkeypatch):
    monkeypatch.setattr(synthetic_samples, "SYNTHETIC_SAMPLE_COUNT", 1500)


def fit_three_folds(source, **options):
    return fit_quietly(source, **{"folds": 3} | options)


def make_loan_frame(row_count=500):
    """Return rows whose target depends only on `debt`."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 70, row_count),
            "home": rng.choice(["own", "rent", "board and lodging"], row_count),
            "insured": rng.choice(["yes", "no"], row_count),
            "income": np.where(rng.random(row_count) < 0.1, np.nan, rng.uniform(0, 200, row_count)),
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(99, size=row_count), "D"),
            "debt": rng.random(row_count).round(2),
        }
    )
    is_bad = (frame.debt > 0.7) ^ (rng.random(row_count) < 0.05)
    return frame.assign(y=np.where(is_bad, "bad", "good"))


def list_forced_conditions(model):
    lines = str(model).splitlines()
    return [line.split("─ ")[1].split(" [forced]")[0] for line in lines if "[forced]" in line]


@for_each_algorithm
@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["age<30"], ["age < 30", "age ≥ 30"]),
        (["income>100.25"], ["income ≤ 100.25 or missing", "income > 100.25"]),
        (["income=?"], ["income is not missing", "income is missing"]),
        (["day>=2024-02-01"], ["day < 2024-02-01", "day ≥ 2024-02-01"]),
        (
            ["home=board and lodging and age<=40"],
            ["home = board and lodging", "age ≤ 40", "age > 40", "home in {own, rent}"],
        ),
        (
            ["insured=no and age<=40", "insured=yes and age>50"],
            ["insured = no", "age ≤ 40", "age > 40", "insured = yes", "age ≤ 50", "age > 50"],
        ),
    ],
)
def test_useless_forced_splits_are_kept_exactly_and_the_rest_is_learned(
    tmp_path, algo, paths, expected
):
    frame = make_loan_frame()
    frame.loc[:1, "home"] = "own", "rent"
    fit_three_folds(frame, algo=algo, force=paths).save(tmp_path / "model.json")
    model = treecli.load(tmp_path / "model.json")
    assert list_forced_conditions(model) == expected and model.held_out.score > 0.88
    forced_leaf_count = len(expected) // 2 + 1
    smallest = model.prune(alpha=1e9)
    assert smallest.leaves == forced_leaf_count and list_forced_conditions(smallest) == expected
    assert model.prune(validation=frame[:5], method="reduced-error").leaves >= forced_leaf_count


@for_each_algorithm
def test_strict_threshold_divides_new_values_as_written(algo):
    model = fit_three_folds(make_loan_frame(), algo=algo, force="age<30", max_leaves=2)
    rows = pd.DataFrame({"age": [29, 29.999999, 30, 30.5]})
    rates = model.predict_proba(rows).bad.tolist()
    assert rates[0] == rates[1] != rates[2] == rates[3]
    assert "< 30" in model.export("sql") or ">= 30" in model.export("sql")


@for_each_algorithm
def test_forced_splits_apply_in_every_fold(algo):
    model = fit_three_folds(make_loan_frame(), algo=algo, force="age<30", max_depth=1)
    assert model.held_out.auc < 0.6 and model.held_out.score < 0.75


@for_each_algorithm
def test_bare_column_gets_its_best_split(algo):
    model = fit_three_folds(
        make_loan_frame(), algo=algo, force="insured=yes and debt", max_leaves=3
    )
    assert model.tree.tests.threshold[1] == pytest.approx(0.705)


@for_each_algorithm
def test_branch_that_is_empty_in_a_fold_is_skipped_there(algo):
    frame = make_loan_frame()
    frame.loc[0, "age"] = 99
    model = fit_three_folds(frame, algo=algo, force="age>90")
    assert model.node_row_counts[2] == 1 and model.held_out.score > 0.9


@pytest.mark.parametrize("missing", ["surrogate", "fractional"])
def test_presorted_growth_continues_below_forced_splits(missing):
    model = fit_three_folds(make_loan_frame(), force="age<30", missing=missing, max_depth=2)
    assert (model.leaves, model.depth) == (4, 2) and model.held_out.score > 0.9


def test_estimator_takes_forced_splits():
    frame = make_loan_frame()
    estimator = TreeClassifier("cart", force=["home=rent"]).fit(frame.drop(columns="y"), frame.y)
    assert list_forced_conditions(estimator.model_)[0] == "home = rent"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"force": "age<10"}, "'age<10' leaves one branch empty: all 500 rows"),
        ({"force": "age<30 and age>40"}, "'age>40' leaves one branch empty"),
        ({"force": "home=rent and home"}, "'home': the column has no split"),
        ({"force": ["age<30", "age<=30"]}, "'age<30' and 'age<=30' conflict"),
        ({"force": "age and home=rent"}, "the bare column 'age' must come last"),
        ({"force": "age=30"}, "'age=30' is not a two-way split"),
        ({"force": "home=tent"}, "'home' has no category 'tent'"),
        ({"force": "height<2"}, "--force: 'height' is not a feature"),
        ({"force": "age<30 and debt", "max_depth": 1}, "a depth of 2, but --max-depth is 1"),
        ({"force": "age<30 and debt", "max_leaves": 2}, "3 leaves, but --max-leaves is 2"),
        ({"force": "age<20", "min_leaf": 100}, "in one branch, but --min-leaf is 100"),
        ({"force": "age<30", "prune": "error-based"}, "does not go with --prune error-based"),
        ({"force": "age<30", "algo": "forest"}, "--force is not for forest"),
        ({"force": "age<30", "cluster": "local", "folds": 0}, "--force does not go with --cluster"),
    ],
)
def test_invalid_forced_split_is_refused(options, message):
    with pytest.raises(treecli.TreecliError, match=message):
        fit_three_folds(make_loan_frame(), **options)


@pytest.fixture
def forced_model(cli):
    """Save model.json, whose leaves 1 and 2 are young, and 3 and 4 are not."""
    make_loan_frame().to_csv("loans.csv", index=False)
    cli(
        "fit",
        "loans.csv",
        "--algo",
        "cart",
        "--force",
        "age<30",
        "--max-depth",
        2,
        "-o",
        "model.json",
    )
    return treecli.load("model.json")


def test_merge_makes_one_leaf_of_the_smallest_common_subtree(cli, forced_model):
    cli("prune", "model.json", "--merge", "3,4", "-o", "merged.json")
    merged = treecli.load("merged.json")
    assert merged.leaves == 3 and merged.held_out is None
    assert merged.node_row_counts[2] == (make_loan_frame().age >= 30).sum()
    assert forced_model.prune(merge=[[1, 2], [3, 4]]).leaves == 2
    assert forced_model.prune(merge=[2, 3]).leaves == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"merge": [3, 3]}, "needs two or more leaves"),
        ({"merge": [3, 5]}, "numbered 1 to 4"),
        ({"merge": [3, 4], "leaves": 2}, "does not go with"),
        ({"leaves": 1}, "the forced splits make 2 leaves. To remove one, use --merge"),
    ],
)
def test_invalid_pruning_is_refused(forced_model, options, message):
    with pytest.raises(treecli.OptionError, match=message):
        forced_model.prune(**options)


def test_forced_splits_are_marked_in_every_drawing(cli, forced_model):
    for format_name in ("tree", "dot", "mermaid", "html"):
        assert "forced" in forced_model.export(format_name), format_name
    nodes = cli("show", "model.json", "--json").json["nodes"]
    assert [node["forced"] for node in nodes] == [False, True, False, False, True, False, False]
    assert "Cut 1, from 4 leaves" in cli("prune", "model.json", "--steps").stdout


def test_forced_leaf_in_a_model_file_is_refused(forced_model):
    document = json.loads(Path("model.json").read_text())
    document["tree"]["nodes"]["forced"] = [0, 6]
    Path("model.json").write_text(json.dumps(document))
    with pytest.raises(treecli.ModelError, match="forced must list splits"):
        treecli.load("model.json")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("duration", {"criterion": "entropy"}),
        ("duration", {"criterion": "gain-ratio"}),
        ("purpose", {"split": "value"}),
    ],
)
def test_forced_column_is_split_by_the_requested_criterion(name, options):
    frame, options = pd.read_csv(get_dataset_path("credit-g")), options | {"max_depth": 1}
    forced = fit_model_quietly(frame, algo="cart", force=name, **options)
    unforced = fit_model_quietly(frame, algo="cart", feature=[name], **options)
    assert forced.leaf(frame).tolist() == unforced.leaf(frame).tolist()


@pytest.mark.parametrize("missing", ["learned", "surrogate"])
def test_min_gain_stays_relative_to_the_root_below_a_forced_split(missing):
    x = np.arange(200)
    frame = pd.DataFrame({"x": x / 2, "y": 100 * (x >= 100) + x % 100 / 10 + 0.25})
    model = fit_model_quietly(frame, algo="cart", force="x<50", min_gain=0.05, missing=missing)
    assert model.leaves == 2
