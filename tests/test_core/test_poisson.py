"""--criterion poisson and --exposure."""

import numpy as np
import pandas as pd
import pytest
from learners import fit_learner, for_each_regressor
from sklearn.metrics import d2_tweedie_score, mean_poisson_deviance
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeRegressor
from tables import fit_model_quietly

import treecli
from treecli.core.evaluate.accumulators import PoissonScores
from treecli.core.refine import synthetic_samples
from treecli.estimators import TreeRegressor


@pytest.fixture(autouse=True)
def few_synthetic_samples(monkeypatch):
    monkeypatch.setattr(synthetic_samples, "SYNTHETIC_SAMPLE_COUNT", 1500)


def make_claim_frame(row_count=1500, seed=0):
    """Return rows whose rate is 0 without cover, and otherwise 0.5, or 2 if `age` is under 30."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 70, row_count),
            "cover": rng.choice(["full", "part", "nil"], row_count),
            "years": rng.uniform(0.1, 2, row_count).round(2),
        }
    )
    rates = np.where(frame.age < 30, 2, 0.5) * (frame.cover != "nil")
    return frame.assign(y=rng.poisson(rates * frame.years))


@pytest.mark.parametrize("missing", ["learned", "surrogate"])
@pytest.mark.parametrize("has_exposure", [False, True])
@pytest.mark.parametrize("row_count", [400, 30_000])
def test_cart_grows_the_same_tree_as_scikit_learn(row_count, has_exposure, missing):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, 3)).astype(np.float32).astype(np.float64)
    exposures = rng.uniform(0.5, 3, row_count) if has_exposure else np.ones(row_count)
    y = rng.poisson(exposures * np.exp(2.5 + x[:, 0] / 2 - np.abs(x[:, 1]) / 3)) + 1
    peer = DecisionTreeRegressor(criterion="poisson", max_depth=3)
    expected = peer.fit(x, y / exposures, sample_weight=exposures).predict(x)
    options = {"exposure": "x3"} if has_exposure else {"criterion": "poisson"}
    table = np.column_stack([x, exposures])
    estimator = TreeRegressor("cart", max_depth=3, prune="none", missing=missing, **options)
    assert estimator.fit(table, y).predict(table) == pytest.approx(expected)


@for_each_regressor
def test_rates_are_positive_and_expected_events_match_observed(algo, tmp_path):
    frame = make_claim_frame()
    fit_learner(frame, algo, exposure="years").save(tmp_path / "model.json")
    model = treecli.load(tmp_path / "model.json")
    rows = pd.DataFrame({"age": [20, 50, 50], "cover": ["full", "part", "nil"]})
    young, old, uncovered = model.predict(rows)
    assert (young, old) == pytest.approx((2, 0.5), rel=0.3) and 0 < uncovered < 0.1
    assert model.held_out.beats_baseline
    for each in [model] if model.is_ensemble else [model, model.prune(leaves=2)]:
        assert each.predict(frame).min() > 0
        assert each.predict_expected(frame).sum() == pytest.approx(frame.y.sum(), rel=0.01)


@for_each_regressor
@pytest.mark.parametrize("options", [{}, {"monotone": "age=up"}])
def test_few_events_and_clipped_rates_stay_calibrated(algo, options):
    frame = make_claim_frame(60).assign(y=[1, 0, 2] + [0] * 57)
    pruning = {"prune": "none"} if algo == "cart" else {}
    model = fit_learner(frame, algo, exposure="years", **options, **pruning)
    assert model.predict(frame).min() > 0
    assert model.predict_expected(frame).sum() == pytest.approx(3, rel=0.01)


@for_each_regressor
def test_unit_of_exposure_only_scales_the_rates(algo):
    frame = make_claim_frame(400)
    by_year = fit_learner(frame, algo, exposure="years")
    by_period = fit_learner(frame.assign(years=frame.years * 512), algo, exposure="years")
    assert by_period.held_out.score == pytest.approx(by_year.held_out.score, abs=0.02)


def test_criterion_keeps_the_default_algorithm_and_reads_counts_as_numbers():
    model = fit_learner(make_claim_frame(300), None, criterion="poisson")
    assert (model.report.algo, model.task) == ("refined", "regression")
    assert model.held_out.mae > 0 and model.held_out.deviance > 0


def test_scores_match_scikit_learn_and_merge_across_blocks():
    model, rows = (
        fit_learner(make_claim_frame(), "cart", exposure="years"),
        make_claim_frame(900, 1),
    )
    score, rates = model.evaluate(rows).score, model.predict(rows).to_numpy()
    targets, weights = (rows.y / rows.years).to_numpy(), rows.years.to_numpy()
    assert score.score == pytest.approx(
        d2_tweedie_score(targets, rates, sample_weight=weights, power=1)
    )
    assert score.deviance == pytest.approx(
        mean_poisson_deviance(targets, rates, sample_weight=weights)
    )
    assert (score.events, score.expected) == pytest.approx((rows.y.sum(), rates @ weights))
    first, second = (
        PoissonScores.from_rows(targets[part], rates[part], weights[part], np.ones(450), None)
        for part in (slice(450), slice(450, None))
    )
    merged = first.merge(second).compute_score(model)
    assert vars(merged) == pytest.approx(vars(score))
    other_scores = [
        model.evaluate(make_claim_frame(900, seed)).score.score for seed in range(2, 32)
    ]
    assert score.error == pytest.approx(np.std(other_scores), rel=0.35)


def test_estimator_scores_by_deviance_explained():
    frame = make_claim_frame()
    frame.loc[0, ["years", "y"]] = 0
    estimator = TreeRegressor("cart", exposure="years")
    assert cross_val_score(estimator, frame.drop(columns="y"), frame.y, cv=3).min() > 0.4


def test_commands_speak_of_rates_and_deviance(cli):
    cli.write_table("zone,years,y / a,2,1 / a,2,3 / b,1,6 / b,3,10 / b,0,0")
    ranking = cli("gini", "data.csv", "--exposure", "years", "--json").json
    expected_gain = 2 * (4 * np.log(1 / 2.5) + 16 * np.log(4 / 2.5)) / 8
    assert ranking["measure"] == "poisson"
    assert ranking["features"][0]["gini_gain"] == pytest.approx(expected_gain)
    assert "ln(y / 2.5t)" in cli("gini", "data.csv", "--exposure", "years", "--steps").stdout
    result = cli("fit", "data.csv", "--exposure", "years", "-o", "model.json")
    assert "zone = b → rate 4 (16 events, exposure 4) [leaf 2]" in result.stdout
    assert "1 row of exposure 0" in result.stderr
    new_rows = cli.write_table("zone,years / b,0.5 / a,", "new.csv")
    assert cli("predict", "model.json", new_rows).stdout == "prediction,expected\n4,2\n1,\n"
    assert cli.predict("zone / b") == ["4"]
    assert "Deviance explained" in cli("evaluate", "model.json", "data.csv").stdout
    segments = cli("show", "model.json", "--segments").stdout
    assert "Events" in segments and "Exposure" in segments
    make_claim_frame(200).to_csv("claims.csv", index=False)
    assert (
        "Deviance explained"
        in cli("compare", "claims.csv", "--exposure", "years", "--folds", 2).stdout
    )


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ({"y": -1}, {}, "'y' has -1, but Poisson deviance needs"),
        ({"y": 2, "years": 0}, {}, "'years' has 0, but 'y' has 2"),
        ({"years": -0.5}, {}, "'years' has -0.5, but an exposure"),
        ({"years": np.nan}, {}, "'years' is missing, but an exposure"),
        ({}, {"criterion": "gini"}, "--exposure needs --criterion poisson, not gini"),
        ({}, {"algo": "c45"}, "--exposure is for counts, and --algo c45 is for classes"),
        ({}, {"class_weight": "balanced"}, "--class-weight is for classes"),
    ],
)
def test_invalid_counts_and_options_are_refused(cells, options, message):
    frame = make_claim_frame(20)
    frame.loc[3, list(cells)] = list(cells.values())
    with pytest.raises(treecli.TreecliError, match=message):
        treecli.fit(frame, exposure="years", **options)
    if "class_weight" not in options:
        with pytest.raises(treecli.TreecliError, match=message):
            TreeRegressor(exposure="years", **options).fit(frame.drop(columns="y"), frame.y)


def test_zero_counts_and_a_cluster_are_refused():
    frame = make_claim_frame(20)
    with pytest.raises(treecli.DataError, match="'y' is 0 in every row"):
        treecli.fit(frame.assign(y=0), exposure="years")
    with pytest.raises(treecli.OptionError, match="--exposure does not go with --cluster"):
        treecli.fit("claims.csv", exposure="years", cluster="local")


def test_few_aggregated_rows_are_pruned():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.random(34), "z": rng.random(34), "years": 500})
    frame["y"] = rng.poisson(frame.years * np.where(frame.x < 0.5, 0.02, 0.1))
    assert fit_model_quietly(frame, exposure="years", prune=None, folds=None).leaves <= 4
