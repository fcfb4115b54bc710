"""The refined tree on rare classes, skewed amounts and many categories, and its presentation."""

import numpy as np
import pandas as pd
import pytest
from tables import fit_quietly, get_dataset_path

import treecli
from treecli.core.learn import refined

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")


def draw_labels(rates, rng):
    return np.where(rng.random(len(rates)) < rates, "yes", "no")


def make_banded_frame(row_count, seed=0):
    """Return rows whose positive rate is 2%, 7%, 11% or 18%, by `band`."""
    rng = np.random.default_rng(seed)
    band = rng.integers(4, size=row_count)
    labels = draw_labels(np.array([0.02, 0.07, 0.11, 0.18])[band], rng)
    return pd.DataFrame({"band": band, "noise": rng.normal(size=row_count), "y": labels})


def test_rare_class_gets_its_segments():
    rng = np.random.default_rng(0)
    cars = (rng.random(3000) < 0.4).astype(int)
    labels = draw_labels(np.where(cars, 0.11, 0.027), rng)
    frame = pd.DataFrame({"cars": cars, "noise": rng.normal(size=3000), "y": labels})
    model = fit_quietly(frame)
    rates = model.predict_proba(pd.DataFrame({"cars": [0, 1], "noise": 0.0})).yes
    assert rates.tolist() == pytest.approx([0.027, 0.11], abs=0.025)
    assert model.leaves <= 4 and model.held_out.auc > 0.63


def test_skewed_amount_gets_its_segments():
    rng = np.random.default_rng(0)
    is_ill = rng.random(4000) < 0.3
    amounts = rng.lognormal(3, 2.2, 4000) * np.where(is_ill, 3, 1)
    model = fit_quietly(pd.DataFrame({"ill": is_ill, "y": amounts}))
    healthy_mean, ill_mean = model.predict(pd.DataFrame({"ill": [False, True]}))
    assert model.held_out.score < 0.02 and ill_mean > 1.5 * healthy_mean


@pytest.mark.parametrize("target_kind", ["rare", "balanced", "skewed"])
@pytest.mark.parametrize("row_count", [400, 12_000])
def test_noise_gives_one_leaf(target_kind, row_count):
    rng = np.random.default_rng(row_count)
    targets = {
        "rare": draw_labels(np.full(row_count, 0.05), rng),
        "balanced": draw_labels(np.full(row_count, 0.5), rng),
        "skewed": rng.lognormal(0, 2, row_count),
    }
    frame = pd.DataFrame(rng.normal(size=(row_count, 5))).assign(y=targets[target_kind])
    assert fit_quietly(frame, folds=0).leaves == 1


@pytest.mark.parametrize("row_count", [3_000, 30_000])
def test_min_leaf_counts_rows_of_a_rare_class_once(row_count):
    rng = np.random.default_rng(0)
    x = rng.random(row_count)
    frame = pd.DataFrame({"x": x, "y": draw_labels(np.where(x > 0.98, 0.9, 0.01), rng)})
    model = fit_quietly(frame, min_leaf="5%", folds=0)
    last_leaf_rows = model.node_row_counts[model.tree.leaf_number.argmax()]
    assert 0.05 <= last_leaf_rows / row_count < 0.07


def make_car_frame(row_count, seed, model_effect):
    """Return cars of 3,000 models, most of them rare, each of one age."""
    model_rng, rng = np.random.default_rng(0), np.random.default_rng(seed)
    ages, effects = model_rng.integers(15, size=3000), model_rng.normal(0, model_effect, 3000)
    frequencies = 1 / np.arange(1, 3001) ** 1.15
    codes = rng.choice(3000, row_count, p=frequencies / frequencies.sum())
    prices = 30_000 * 0.88 ** ages[codes] * rng.lognormal(effects[codes], 0.12)
    return pd.DataFrame({"model": [f"m{code}" for code in codes], "age": ages[codes], "y": prices})


@pytest.mark.parametrize("algo", ["refined", "forest"])
@pytest.mark.parametrize(("model_effect", "min_improvement"), [(0, -0.015), (0.3, 0.04)])
def test_many_categories_help_only_where_they_inform(algo, model_effect, min_improvement):
    train, test = make_car_frame(1000, 1, model_effect), make_car_frame(5000, 2, model_effect)
    with_names = fit_quietly(train, algo=algo, categorical="model", folds=0)
    without_names = fit_quietly(train, algo=algo, ignore="model", folds=0)
    improvement = with_names.evaluate(test).score.score - without_names.evaluate(test).score.score
    assert improvement > min_improvement


@pytest.mark.parametrize("algo", ["refined", "forest"])
def test_unseen_category_is_predicted_like_the_rare_ones(algo):
    names = [*(f"common{i % 10}" for i in range(400)), *(f"rare{i}" for i in range(100))]
    frame = pd.DataFrame({"name": names, "y": np.repeat([0.5, 9.5], [400, 100])})
    frame.insert(0, "noise", np.random.default_rng(0).random(500))
    model = fit_quietly(frame, algo=algo, categorical="name", folds=0)
    predictions = model.predict(pd.DataFrame({"name": ["common3", "rare7", "new"], "noise": 0.5}))
    assert predictions.tolist() == pytest.approx([0.5, 9.5, 9.5], abs=0.1)


@pytest.mark.parametrize(
    ("name", "target"), [("credit-g", "class"), ("penguins", "body_mass_g"), ("iris", None)]
)
def test_row_order_does_not_change_the_tree_or_its_score(name, target):
    frame = pd.read_csv(get_dataset_path(name))
    original, reordered = (
        fit_quietly(rows, target=target, folds=2) for rows in (frame, frame[::-1])
    )
    assert original.leaves > 1 and original.export("rules") == reordered.export("rules")
    assert original.held_out.score == pytest.approx(reordered.held_out.score, abs=1e-12)


@pytest.mark.parametrize(("singleton_count", "weight"), [(0, 1), (20, 40.5)])
def test_forest_keeps_categories_of_two_rows_unless_unseen_ones_are_likely(singleton_count, weight):
    codes = np.append(np.repeat(np.arange(50), 2), 50 + np.arange(singleton_count))
    frame = pd.DataFrame({"name": [f"n{code}" for code in codes], "w": weight})
    frame["y"] = codes % 7 + np.random.default_rng(0).normal(0, 0.1, len(codes))
    model = fit_quietly(frame, algo="forest", categorical="name", weight="w")
    assert np.corrcoef(model.predict(frame), frame.y)[0, 1] > 0.85


def test_tied_classes_are_decided_by_label():
    frame = pd.DataFrame({"x": np.arange(60.0), "y": ["b", "a"] * 30})
    for rows in (frame, frame[::-1]):
        assert set(fit_quietly(rows, max_depth=0).predict(frame)) == {"a"}


def test_depth_is_at_most_16_by_default():
    # Each column marks a few rows of the positive class, so only a chain separates them all.
    marks = np.repeat(np.eye(24, 20, dtype=int), 500, axis=0)
    frame = pd.DataFrame(marks).add_prefix("x").assign(y=marks.any(axis=1))
    frame["noise"] = np.random.default_rng(0).random(len(frame))
    options = {"target": "y", "max_leaves": 30, "folds": 0}
    assert fit_quietly(frame, **options).depth <= 16
    assert fit_quietly(frame, max_depth=30, **options).depth == 20


def test_column_in_a_second_unit_is_not_used():
    rng = np.random.default_rng(0)
    minutes = rng.uniform(0, 400, 1500).round(1)
    frame = pd.DataFrame({"charge": (minutes * 0.17).round(2), "minutes": minutes})
    model = fit_quietly(frame.assign(y=np.sin(minutes / 40) + rng.normal(0, 0.2, 1500)), folds=0)
    assert model.leaves > 5 and len(model.features) == 1


def test_whole_numbers_get_whole_thresholds():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"claims": rng.poisson(0.7, 800), "income": rng.integers(20, 200, 800)})
    frame["y"] = 3.0 * (frame.claims > 0) + frame.income // 61 + rng.normal(0, 0.1, 800)
    model = fit_quietly(frame, folds=0)
    assert (model.tree.tests.threshold % 1 == 0).all() and "claims = 0" in model.export("tree")


def test_sizes_are_reported_and_saved(cli):
    make_banded_frame(5000).to_csv("rows.csv", index=False)
    result = cli("fit", "rows.csv", "--json").json
    sizes = {size["leaves"]: size for size in result["sizes"]}
    assert list(sizes) == sorted(sizes) and {4, 8, 16, 32} <= set(sizes)
    chosen, held_out = sizes[result["leaves"]], result["held_out"]
    assert (chosen["score"], chosen["auc"]) == (held_out["score"], held_out["auc"])
    # The bands allow an AUC of about 0.68.
    assert 0.58 < result["forest_auc"] < 0.74
    assert "← this tree" in cli("fit", "rows.csv", "-o", "model.json").stdout
    model = treecli.load("model.json")
    assert [size.leaves for size in model.report.sizes] == list(sizes)
    assert model.prune(leaves=1).report.sizes == ()


def test_size_scores_estimate_scores_on_new_rows_and_include_a_much_larger_tree():
    def make_frame(seed):
        x = np.random.default_rng(seed).random((30_000, 2))
        return pd.DataFrame(x).assign(y=np.sin(12 * x[:, 0]) + np.sin(12 * x[:, 1]))

    sizes = fit_quietly(make_frame(0), max_leaves=16).report.sizes
    assert sizes[-1].leaves >= 256 and sizes[-1].score > 0.95
    for size in sizes[:4]:
        model = fit_quietly(make_frame(0), max_leaves=size.leaves, folds=0)
        assert model.evaluate(make_frame(1)).score.score == pytest.approx(size.score, abs=0.06)


def test_max_leaves_beats_greedy_growth_of_the_same_size():
    x = np.random.default_rng(0).normal(size=(12_000, 4))
    frame = pd.DataFrame(x).assign(y=2 * np.sign(x[:, 0] * x[:, 1]) + 0.5 * x[:, 2])
    searched = fit_quietly(frame, max_leaves=4, folds=0)
    greedy = fit_quietly(frame, algo="cart", prune="none", max_leaves=4, folds=0)
    assert searched.evaluate(frame).score.score > 0.9 > 0.5 > greedy.evaluate(frame).score.score


def test_sampled_search_counts_all_rows(monkeypatch):
    monkeypatch.setattr(refined, "SAMPLE_ROWS", 3_000)
    frame = make_banded_frame(30_000)
    model = fit_quietly(frame)
    leaf_rows = model.node_row_counts[model.tree.child_count == 0]
    assert leaf_rows.sum() == 30_000 and model.leaves > 1
    assert model.predict_proba(frame).yes.mean() == pytest.approx((frame.y == "yes").mean(), 0.01)


def test_prune_keeps_bands_that_predict_one_class():
    model = fit_quietly(make_banded_frame(40_000), max_leaves=4, folds=0)
    assert [model.prune(leaves=count).leaves for count in (4, 3, 2)] == [4, 3, 2]
    assert model.prune(validation=make_banded_frame(40_000, seed=1)).leaves == 4
    path = model.subtrees().path
    assert path.train_error == pytest.approx(model.report.train_errors / 40_000)


def test_rare_class_has_at_most_one_leaf_for_five_of_its_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 4)), columns=list("abcd"))
    frame["y"] = (frame**2).sum(axis=1).rank() > 2900
    assert 8 < treecli.fit(frame, folds=0).leaves <= 20


def test_noise_in_many_categories_is_not_split_where_the_rare_class_is_the_majority():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.integers(100, size=30_000)})
    frame["code"] = [f"v{code}" for code in rng.integers(3000, size=len(frame))]
    frame["y"] = rng.random(len(frame)) < np.where(frame.x < 3, 0.85, 0.03)
    assert treecli.fit(frame, folds=0, max_leaves=8).importance().keys() == {"x"}


def test_leaf_of_one_class_is_still_smoothed():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(90, 3)), columns=list("abc"))
    frame["y"] = frame.a + frame.b + rng.normal(size=len(frame)) > 1
    assert treecli.fit(frame, folds=0, max_leaves=30).predict_proba(frame).max(axis=None) < 1


def test_weak_effect_that_one_holdout_cannot_confirm_gets_five_folds():
    x = np.tile(["p", "q"], 15_000)
    y = np.random.default_rng(0).random(len(x)) < np.where(x == "p", 0.487, 0.513)
    frame = pd.DataFrame({"x": x, "y": y, "z": np.arange(len(x)) % 7})
    models = [treecli.fit(frame, target="y", seed=seed) for seed in range(3)]
    assert all(model.leaves > 1 for model in models)
    assert 5 in {model.held_out.folds for model in models}
