"""Compare cluster results with single-machine results. Tasks run in the test process."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clusters import (
    assert_same_tree,
    connect_to_inline_cluster,
    make_mixed_table,
    round_json_numbers,
    write_csv,
)

import treecli
from treecli.cluster import cart, commands, fitting, holdout
from treecli.cluster.growing import growth, shards, splitter
from treecli.cluster.reading import partitions, training
from treecli.core.evaluate import accumulators
from treecli.core.model import file as model_file

pytestmark = [
    pytest.mark.usefixtures("cli"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
UNPRUNED_OPTIONS = {"algo": "cart", "prune": "none", "folds": 0}
CLUSTER_ARGUMENTS = ("--cluster", "local")


@pytest.fixture(autouse=True)
def inline_cluster_with_small_partitions(monkeypatch):
    monkeypatch.setattr(commands, "connect_to_cluster", connect_to_inline_cluster)
    monkeypatch.setattr(partitions, "PARTITION_BYTES", 6_000)
    monkeypatch.setattr(shards, "SHARD_CELLS", 1_500)
    monkeypatch.setattr(fitting, "MAX_PARTITION_CELLS", 0)


def assert_tree_matches_single_machine(frame, **options):
    """Assert that cluster and single-machine fits match, and return the cluster model."""
    path = write_csv(frame, "data.csv")
    actual = treecli.fit(path, cluster="local", **UNPRUNED_OPTIONS, **options)
    expected = treecli.fit(path, **UNPRUNED_OPTIONS, **options)
    assert_same_tree(actual, expected)
    assert actual.report.train_errors == pytest.approx(expected.report.train_errors)
    assert (actual.rows, actual.report.left_out) == (expected.rows, expected.report.left_out)
    return actual


@pytest.mark.parametrize("subtree_cells", [0, 600])
@pytest.mark.parametrize(
    ("class_count", "options"),
    [
        (2, {}),
        (5, {"ordinal": "level=low,mid,high"}),
        (0, {}),
        (2, {"weight": "w", "class_weight": "balanced", "min_leaf": 3}),
        (3, {"weight": "w", "class_weight": {"k1": 2.5}, "min_split": 9}),
        (0, {"weight": "w", "min_gain": 0.02, "max_depth": 12}),
        (2, {"max_leaves": 17}),
    ],
)
def test_unpruned_tree_matches_single_machine(monkeypatch, subtree_cells, class_count, options):
    monkeypatch.setattr(growth, "SUBTREE_CELLS", subtree_cells)
    monkeypatch.setattr(growth, "_MAX_HISTOGRAM_ONLY_LEAVES", 4)
    monkeypatch.setattr(splitter, "HISTOGRAM_BYTES", 60_000)
    frame = make_mixed_table(class_count + subtree_cells, class_count=class_count)
    frame.loc[:4, "y"] = None
    assert assert_tree_matches_single_machine(frame, **options).leaves > 10


@pytest.mark.parametrize("subtree_cells", [0, 900])
def test_zero_gain_xor_splits_match_single_machine(monkeypatch, subtree_cells):
    monkeypatch.setattr(growth, "SUBTREE_CELLS", subtree_cells)
    a, b = np.divmod(np.arange(900), 30)
    frame = pd.DataFrame({"a": a, "b": b, "y": np.where((a < 15) == (b < 15), "same", "other")})
    assert assert_tree_matches_single_machine(frame).leaves == 4


def test_splits_are_exact_for_300_categories_and_255_distinct_values(monkeypatch, cli):
    monkeypatch.setattr(partitions, "PARTITION_BYTES", 1 << 20)
    rng = np.random.default_rng(0)
    shop, x = rng.integers(0, 300, 3000), np.arange(3000) % 255 / 4
    y = 1e9 + (shop % 7 + x / 9 + rng.normal(size=3000)).round(2)
    frame = pd.DataFrame({"shop": np.char.add("s", shop.astype(str)), "x": x, "y": y})
    path = write_csv(frame.mask(rng.random(frame.shape) < [0, 0.1, 0]), "data.csv")
    actual, expected = (
        treecli.fit(path, cluster=cluster, max_depth=4, **UNPRUNED_OPTIONS)
        for cluster in ("local", None)
    )
    assert str(actual) == str(expected) and actual.importance()["shop"] > 0
    assert not actual.report.notes


@pytest.mark.parametrize("algo", ["cart", "forest"])
def test_saved_model_is_independent_of_partitioning(monkeypatch, algo):
    monkeypatch.setattr(growth, "SUBTREE_CELLS", 900)
    monkeypatch.setattr(fitting, "MAX_PARTITION_CELLS", 2_000)
    frame = make_mixed_table(1, 900, class_count=0)
    frame["size"] += np.random.default_rng(0).random(900)
    options = {"weight": "w", "algo": algo, "trees": 7 if algo == "forest" else None}
    treecli.fit(write_csv(frame, "all.csv"), cluster="local", **options).save("one_file.json")
    monkeypatch.setattr(partitions, "PARTITION_BYTES", 1 << 20)
    paths = [
        write_csv(frame[start:stop], f"{start}.csv")
        for start, stop in ((0, 7), (7, 500), (500, 900))
    ]
    treecli.fit(paths, cluster="local", **options).save("three_files.json")
    assert Path("one_file.json").read_bytes() == Path("three_files.json").read_bytes()


def make_noisy_step_table(row_count, seed=0):
    """Return a frame whose optimal tree is the single split a > 0.3, with accuracy 0.8."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 3)).round(5), columns=["a", "b", "c"])
    return frame.assign(y=np.where((frame.a > 0.3) ^ (rng.random(row_count) < 0.2), "yes", "no"))


@pytest.fixture
def large_partitions(monkeypatch):
    monkeypatch.setattr(partitions, "PARTITION_BYTES", 60_000)
    monkeypatch.setattr(shards, "SHARD_CELLS", 15_000)


def test_quantile_binned_fit_prints_a_note_and_is_pruned_and_scored(cli, large_partitions):
    path = write_csv(make_noisy_step_table(6000), "data.csv")
    result = cli("fit", path, *CLUSTER_ARGUMENTS, "--json", "-o", "model.json")
    assert "quantiles" in result.stderr
    summary = result.json
    assert summary["leaves"] == 2 < summary["grown_leaves"] and summary["rows"] == 6000
    assert summary["held_out"]["rows"] == pytest.approx(1200, abs=100)
    assert summary["held_out"]["score"] == pytest.approx(0.8, abs=0.03)
    model = treecli.load("model.json")
    assert model.tree.tests.threshold[0] == pytest.approx(0.3, abs=0.03)
    # Routing raw values by threshold must match routing by bin code during training.
    assert summary["train_errors"] == round(6000 * (1 - model.evaluate(path).score.score))


def test_held_out_row_count_is_capped(monkeypatch, large_partitions):
    monkeypatch.setattr(holdout, "_TEST_ROW_RANGE", (1, 300))
    model = treecli.fit(
        write_csv(make_noisy_step_table(6000), "data.csv"), cluster="local", max_depth=2
    )
    assert model.held_out.rows == pytest.approx(300, abs=50)


def test_min_split_is_raised_above_max_full_growth_rows(monkeypatch, large_partitions):
    monkeypatch.setattr(cart, "MAX_FULL_GROWTH_ROWS", 1000)
    monkeypatch.setattr(cart, "_MIN_SPLIT_DIVISOR", 10)
    path = write_csv(make_noisy_step_table(2000), "data.csv")
    pruned, unpruned = (treecli.fit(path, cluster="local", prune=prune) for prune in (None, "none"))
    assert "under 200 rows" in pruned.report.notes[1] and pruned.leaves == 2
    assert pruned.report.grown_leaves < 100 < unpruned.leaves


@pytest.mark.parametrize("kind", ["duplicates", "explicit group", "detected group"])
def test_duplicate_and_grouped_rows_are_held_out_together(kind, large_partitions):
    rng = np.random.default_rng(0)
    frame = make_noisy_step_table(500).assign(y=rng.choice(["yes", "no"], 500))
    if kind != "duplicates":
        frame.insert(0, "customer_id", np.arange(500) + 1000)
    frame = pd.concat([frame] * 4).sample(frac=1, random_state=0)
    if kind != "duplicates":
        frame["c"] = rng.normal(size=2000).round(4)
    group = "customer_id" if kind == "explicit group" else None
    model = treecli.fit(write_csv(frame, "data.csv"), cluster="local", prune="none", group=group)
    assert model.held_out.score < 0.65 and model.held_out.error > 0.035
    assert model.report.left_out == ({} if kind == "duplicates" else {"customer_id": "group"})


def test_rows_equal_by_chance_are_not_treated_as_duplicates(large_partitions):
    bits = np.random.default_rng(0).integers(0, 2, (2000, 2))
    frame = pd.DataFrame({"a": bits[:, 0], "b": bits[:, 1], "y": np.where(bits.all(1), "p", "q")})
    model = treecli.fit(write_csv(frame, "data.csv"), cluster="local")
    assert model.held_out.score == 1 and model.held_out.rows == pytest.approx(400, abs=60)


def test_forest_trees_are_fitted_on_row_subsamples(monkeypatch, large_partitions):
    monkeypatch.setattr(fitting, "MAX_PARTITION_CELLS", 5_000)
    frame = make_noisy_step_table(5000)
    frame.insert(0, "unused", 1.5)
    options = {"algo": "forest", "trees": 12, "min_leaf": 20}
    model = treecli.fit(write_csv(frame, "data.csv"), cluster="local", **options)
    assert len(model.trees) == 12 and model.rows == 5000
    assert all(tree.weight[0] < 1000 for tree in model.trees)
    assert next(iter(model.importance())) == "a"
    test_score = model.evaluate(make_noisy_step_table(5000, 1)).score.score
    assert test_score > 0.78 and model.held_out.score == pytest.approx(test_score, abs=0.04)


@pytest.mark.parametrize("group", [None, "town"])
@pytest.mark.parametrize("options", [{"algo": "forest", "trees": 5}, {"algo": "cart"}])
def test_single_partition_model_matches_single_machine(monkeypatch, options, group):
    monkeypatch.setattr(fitting, "MAX_PARTITION_CELLS", 100_000)
    path = write_csv(make_mixed_table(0), "data.csv")
    options = options | {"count_errors": True, "group": group}
    actual, expected = (
        treecli.fit(path, cluster=cluster, **options) for cluster in ("local", None)
    )
    actual, expected = (
        model_file.deserialize_model(model_file.serialize_model(model), "model")
        for model in (actual, expected)
    )
    assert model_file.serialize_model(actual) == model_file.serialize_model(expected)
    actual, expected = map(treecli.Model.from_core_model, (actual, expected))
    assert actual.predict_proba(path).equals(expected.predict_proba(path))


@pytest.mark.parametrize(
    ("command", "class_count", "options"),
    [
        ("gini", 3, ()),
        ("gain", 2, ("--weight", "w", "--ordinal", "level=low,mid,high")),
        ("gini", 0, ("--weight", "w")),
        ("gain", 3, ("--where", "colour=red", "--where", "size<=5")),
        ("gini", 0, ("--where", "size=?", "--weight", "w")),
    ],
)
def test_feature_rankings_match_single_machine(cli, command, class_count, options):
    arguments = (
        command,
        write_csv(make_mixed_table(2, class_count=class_count), "data.csv"),
        *options,
    )
    actual, expected = cli(*arguments, "--json", *CLUSTER_ARGUMENTS), cli(*arguments, "--json")
    assert round_json_numbers(actual.json) == round_json_numbers(expected.json)
    assert actual.stderr == expected.stderr
    assert (
        cli(*arguments, "--steps", *CLUSTER_ARGUMENTS).stdout == cli(*arguments, "--steps").stdout
    )


def test_quantile_binned_ranking_reports_exact_gini_of_its_threshold(cli, large_partitions):
    frame = make_noisy_step_table(3000)
    result = cli("gini", write_csv(frame, "data.csv"), *CLUSTER_ARGUMENTS, "--json")
    best_feature = result.json["features"][0]
    child_statistics = (
        (frame.y == "yes").groupby(frame.a <= best_feature["threshold"]).agg(["mean", "size"])
    )
    expected_gini = np.average(
        2 * child_statistics["mean"] * (1 - child_statistics["mean"]),
        weights=child_statistics["size"],
    )
    assert (
        best_feature["split_gini"] == pytest.approx(expected_gini) and "quantiles" in result.stderr
    )


@pytest.mark.parametrize(
    ("class_count", "options"),
    [
        (2, ("--weight", "w", "--class-weight", "k1=3", "--algo", "cart")),
        (3, ("--algo", "c45")),
        (0, ("--weight", "w", "--algo", "cart")),
        (2, ("--algo", "forest", "--trees", 5)),
    ],
)
def test_evaluate_output_matches_single_machine(cli, class_count, options):
    cli(
        "fit",
        write_csv(make_mixed_table(3, class_count=class_count), "data.csv"),
        *options,
        "-o",
        "model.json",
    )
    frame = make_mixed_table(4, class_count=class_count)
    frame.loc[:2, "y"], frame.loc[9, "town"] = None, "new"
    if class_count:
        frame.loc[[5, 390], "y"], frame.loc[380, "y"] = "later", "earlier"
    arguments = ["evaluate", "model.json", write_csv(frame, "new.csv"), "--json"]
    arguments += [] if "forest" in options else ["--segments"]
    actual, expected = cli(*arguments, *CLUSTER_ARGUMENTS), cli(*arguments)
    assert round_json_numbers(actual.json) == round_json_numbers(expected.json)
    assert actual.stderr == expected.stderr


def test_auc_is_approximated_above_max_entries_distinct_probabilities(monkeypatch):
    path = write_csv(make_mixed_table(5), "data.csv")
    model = treecli.fit(path, algo="forest", trees=9, min_leaf=20)
    monkeypatch.setattr(accumulators, "MAX_ENTRIES", 100)
    actual, expected = model.evaluate(path, cluster="local"), model.evaluate(path)
    assert actual.score.score == pytest.approx(expected.score.score)
    assert 0 < abs(actual.auc - expected.auc) < 0.005


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("a,y", ()),
        ("a,y / 1, / 2,", ()),
        ("a,w,y / 1,0,p / 2,0,q", ("--weight", "w")),
        ("a,w,y / 1,1,p / 2,-1,q", ("--weight", "w")),
        ("a,g,y / 1,x,p / 2,x,q", ("--group", "g")),
    ],
)
def test_invalid_table_errors_match_single_machine(cli, table, options):
    path = Path(cli.write_table(table)).absolute()
    assert cli.expect_error("fit", path, *options, *CLUSTER_ARGUMENTS) == cli.expect_error(
        "fit", path, *options
    )


@pytest.mark.parametrize("partition_cells", [0, 5_000_000])
def test_duplicated_discrete_noise_is_pruned_to_at_most_two_leaves(monkeypatch, partition_cells):
    monkeypatch.setattr(fitting, "MAX_PARTITION_CELLS", partition_cells)
    monkeypatch.setattr(shards, "SHARD_CELLS", 15_000)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 200, (2000, 2)), columns=["a", "b"])
    frame = frame.assign(c=rng.choice(list("pqrstu"), 2000), y=rng.choice(["u", "v"], 2000))
    model = treecli.fit(write_csv(pd.concat([frame] * 3), "data.csv"), cluster="local")
    assert model.leaves <= 2 and model.held_out.score == pytest.approx(0.5, abs=0.06)


def make_edge_case_table(kind):
    frame = make_noisy_step_table(600)
    if kind == "perfect ranking":
        return frame.assign(y=np.where(frame.a > 0, "yes", "no"))
    if kind == "constant target":
        return frame.assign(y=2.5)
    if kind == "constant column":
        return frame.assign(b=1.0, c="same")
    if kind == "groups":
        return frame.assign(a=frame.a.round(), c=np.arange(600) // 7, y=1e9 + frame.b + frame.c)
    labels = np.random.default_rng(1).choice(["yes", "no"], 600)
    return frame.assign(c=[f"town {index % 60}" for index in range(600)], y=labels)


@pytest.mark.parametrize(
    "kind", ["perfect ranking", "constant target", "constant column", "groups", "chance"]
)
def test_edge_case_notes_and_scores_match_single_machine(cli, kind):
    frame = make_edge_case_table(kind).round({"a": 1, "b": 1, "c": 1, "y": 3})
    arguments = ["fit", write_csv(frame, "data.csv"), "--algo", "cart", "--max-depth", 2]
    arguments += ["--group", "c"] if kind == "groups" else []
    actual, expected = cli(*arguments, *CLUSTER_ARGUMENTS), cli(*arguments, "-o", "model.json")
    assert actual.stderr.splitlines() == expected.stderr.splitlines()[: actual.stderr.count("\n")]
    assert ("chance" in actual.stderr) == ("chance" in expected.stderr) == (kind == "chance")
    assert ("only one value" in actual.stderr) == (kind == "constant target")
    arguments = "evaluate", "model.json", "data.csv", "--json"
    assert round_json_numbers(cli(*arguments, *CLUSTER_ARGUMENTS).json) == round_json_numbers(
        cli(*arguments).json
    )


def test_duplicates_missed_by_random_sampling_are_held_out_together(monkeypatch, large_partitions):
    monkeypatch.setattr(training, "_SAMPLE_ROW_RANGE", (2000, 2000))
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 24, (6000, 3)), columns=["a", "b", "c"])
    frame = pd.concat([frame.assign(y=rng.choice(["u", "v"], 6000))] * 2)
    model = treecli.fit(write_csv(frame, "data.csv"), cluster="local", prune="none")
    assert model.held_out.score < 0.54


def test_forest_min_leaf_percentage_is_relative_to_the_subsample(monkeypatch, large_partitions):
    monkeypatch.setattr(fitting, "MAX_PARTITION_CELLS", 5_000)
    options = {"algo": "forest", "trees": 3, "min_leaf": "15%", "max_features": 3}
    model = treecli.fit(
        write_csv(make_noisy_step_table(6000), "data.csv"), cluster="local", **options
    )
    assert model.held_out.score > 0.75


def test_frequency_table_held_out_score_is_near_bayes_accuracy(large_partitions):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 6, (9000, 3)), columns=["a", "b", "c"])
    frame["y"] = np.where((frame.a > 2) ^ (rng.random(9000) < 0.3), "u", "v")
    path = write_csv(frame.value_counts(sort=False).reset_index(name="n"), "data.csv")
    model = treecli.fit(path, target="y", weight="n", cluster="local", prune="none")
    assert model.held_out.score == pytest.approx(0.7, abs=0.05)


@pytest.mark.parametrize("class_count", [0, 2])
@pytest.mark.parametrize("group_keys", ["one", "mostly missing"])
def test_standard_errors_for_degenerate_groups_match_single_machine(cli, class_count, group_keys):
    frame = make_mixed_table(6, 600, class_count, 0)[["colour", "town", "y"]]
    cli(
        "fit", write_csv(frame, "data.csv"), "--algo", "cart", "--group", "town", "-o", "model.json"
    )
    frame["town"] = "t0" if group_keys == "one" else frame.town.where(frame.index % 30 == 0)
    paths = [write_csv(frame[start : start + 30], f"{start}.csv") for start in range(0, 600, 30)]
    arguments = "evaluate", "model.json", *paths, "--json"
    assert round_json_numbers(cli(*arguments, *CLUSTER_ARGUMENTS).json) == round_json_numbers(
        cli(*arguments).json
    )
