"""Held-out scores and metrics: baselines, duplicate rows, groups, time order and leakage."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from tables import fit_model_quietly, frames, get_dataset_path, growth_options, make_random_frame

import treecli
from treecli.core.dataset import Dataset
from treecli.core.evaluate import roc
from treecli.core.evaluate.folds import make_folds, select_tuning_subsets
from treecli.observer import Observer


def make_noise_frame(seed, row_count, is_regression=False):
    rng = np.random.default_rng(seed)
    target = rng.normal(size=row_count) if is_regression else rng.choice(["a", "b"], row_count)
    return pd.DataFrame(rng.normal(size=(row_count, 6))).assign(y=target)


@pytest.mark.parametrize("is_regression", [False, True])
def test_held_out_score_on_noise_does_not_exceed_baseline(is_regression):
    scores = [
        treecli.fit(make_noise_frame(seed, 150, is_regression), folds=5, se_rule=0).held_out
        for seed in range(12)
    ]
    # An unbiased score equals the baseline in expectation. Scoring the best leaf count on the
    # folds that selected it would exceed the baseline by more than this standard error.
    standard_error = np.mean([score.error for score in scores]) / len(scores) ** 0.5
    assert np.mean([score.score - score.baseline for score in scores]) < standard_error
    assert not any(score.beats_baseline for score in scores)


def test_report_states_when_model_does_not_beat_baseline(cli):
    make_noise_frame(0, 300).add_prefix("x").to_csv("noise.csv", index=False)
    assert "does not beat guessing" in cli("fit", "noise.csv").stdout
    assert "beat guessing" not in cli("fit", get_dataset_path("iris")).stdout


@pytest.mark.parametrize("row_count", [3_000, 25_000])
@pytest.mark.parametrize("is_regression", [False, True])
def test_held_out_score_estimates_score_on_new_rows(row_count, is_regression):
    model = treecli.fit(make_random_frame(1, row_count, is_regression), folds=3)
    test_score = model.evaluate(make_random_frame(2, 50_000, is_regression)).score.score
    assert abs(model.held_out.score - test_score) < 3 * model.held_out.error < 0.05
    assert model.held_out.folds == (1 if row_count > 20_000 else 3)


def test_fit_json_is_deterministic_per_seed_and_includes_held_out_score(cli):
    first, repeated, reseeded = (
        cli(
            "fit",
            get_dataset_path("credit-g"),
            "--algo",
            "cart",
            "--json",
            "--folds",
            3,
            "--seed",
            seed,
        ).json
        for seed in (1, 1, 2)
    )
    assert first == repeated and first["held_out"] != reseeded["held_out"]
    assert first.keys() >= {"algo", "task", "rows", "target", "features", "leaves", "depth"}
    assert first["held_out"]["baseline"] == 0.7
    assert first["held_out"]["error"] == pytest.approx(
        (first["held_out"]["score"] * (1 - first["held_out"]["score"]) / 1000) ** 0.5
    )


def test_larger_se_rule_gives_fewer_leaves():
    zero_se_leaf_count, three_se_leaf_count = (
        treecli.fit(get_dataset_path("diabetes"), se_rule=se_rule, folds=5).leaves
        for se_rule in (0, 3)
    )
    assert three_se_leaf_count < zero_se_leaf_count


def test_report_names_class_that_is_never_predicted(cli):
    frame = make_random_frame(1, 600)
    frame["y"] = np.where((frame.x > 0.5) & (frame.index % 6 == 0), "rare", "common")
    frame.to_csv("rare.csv", index=False)
    assert (
        "never predicts 'rare'. If that matters, try --class-weight balanced"
        in cli("fit", "rare.csv").stdout
    )
    cli("fit", "rare.csv", "--class-weight", "balanced", "-o", "model.json")
    assert "rare" in treecli.load("model.json").predict(frame).tolist()


def test_held_out_score_is_omitted_with_too_few_rows(cli):
    assert cli("fit", cli.write_table("x,y / 5,a / 6,b"), "--json").json["held_out"] is None


def test_classification_metrics_match_scikit_learn(cli):
    train, test = make_random_frame(1, 200, class_count=3), make_random_frame(2, 300, class_count=3)
    model = fit_model_quietly(train, max_depth=4)
    model.save("model.json")
    test.to_csv("test.csv", index=False)
    result = cli("evaluate", "model.json", "test.csv", "--json").json
    predictions = model.predict(test)
    labels = list(model.classes)
    assert (
        result["confusion"] == metrics.confusion_matrix(test.y, predictions, labels=labels).tolist()
    )
    precision, recall, _, _ = metrics.precision_recall_fscore_support(
        test.y, predictions, labels=labels, average=None
    )
    assert (result["precision"], result["recall"]) == (
        pytest.approx(precision),
        pytest.approx(recall),
    )
    assert result["score"] == pytest.approx(metrics.accuracy_score(test.y, predictions))
    assert result["baseline"] == pytest.approx(test.y.value_counts().max() / 300)
    assert f"Accuracy: {result['score']:.1%}" in cli("evaluate", "model.json", "test.csv").stdout


def test_regression_metrics_match_scikit_learn():
    model = fit_model_quietly(make_random_frame(1, 200, True), max_depth=3)
    test = make_random_frame(2, 300, True)
    result, predictions = model.evaluate(test), model.predict(test)
    assert result.score.score == pytest.approx(metrics.r2_score(test.y, predictions))
    assert result.rmse == pytest.approx(metrics.root_mean_squared_error(test.y, predictions))
    assert result.mae == pytest.approx(metrics.mean_absolute_error(test.y, predictions))


def test_unseen_class_counts_as_misclassification(cli):
    cli.fit("x,y / 5,a / 6,b")
    result = cli("evaluate", "model.json", cli.write_table("x,y / 5,a / 6,c / 6,"), "--json")
    assert (result.json["rows"], result.json["score"]) == (2, 0.5)
    assert "'c'" in result.stderr and "1 row without a target" in result.stderr


def test_duplicate_rows_do_not_inflate_held_out_score():
    held_out = treecli.fit(pd.concat([make_noise_frame(0, 200)] * 3), algo="cart", folds=5).held_out
    assert held_out.repeats == 400 and held_out.score < 0.6


def load_categorical_credit():
    return pd.read_csv(get_dataset_path("credit-g")).select_dtypes(exclude="number")


def make_led_digits(row_count):
    """Return seven-segment digits with 10% of segments flipped. Most rows repeat by chance."""
    rng = np.random.default_rng(0)
    digits = rng.integers(0, 10, row_count)
    segment_masks = np.array([119, 18, 93, 91, 58, 107, 111, 82, 127, 123])[digits, None]
    is_lit = (segment_masks >> np.arange(7) & 1) ^ (rng.random((row_count, 7)) < 0.1)
    return pd.DataFrame(is_lit).assign(y=[f"d{digit}" for digit in digits])


def fit_cart(frame, **options):
    return fit_model_quietly(frame, algo="cart", prune=None, **{"folds": 5} | options)


@pytest.mark.parametrize(
    "make_frame",
    [
        load_categorical_credit,
        lambda: pd.read_csv(get_dataset_path("vote")),
        lambda: make_led_digits(500),
    ],
)
def test_duplicating_categorical_table_preserves_held_out_score(make_frame):
    original, doubled = fit_cart(make_frame()), fit_cart(pd.concat([make_frame()] * 2))
    assert (original.held_out.repeats, original.held_out.score_if_copies) == (0, None)
    assert doubled.held_out.repeats == original.rows
    assert doubled.held_out.score == pytest.approx(original.held_out.score, abs=0.015)
    assert doubled.held_out.error == pytest.approx(original.held_out.error, rel=0.1)
    assert doubled.leaves < 20 + original.leaves
    # Adjacent duplicates preserve the fold assignment of the original rows.
    assert fit_cart(make_frame().loc[np.arange(original.rows).repeat(2)]).leaves == original.leaves


def test_oversampled_rows_are_detected_as_duplicates():
    frame = load_categorical_credit()
    oversampled = frame[frame["class"] == "bad"].sample(400, replace=True, random_state=0)
    held_out = fit_cart(pd.concat([frame, oversampled])).held_out
    assert held_out.repeats >= 400 and held_out.score < 0.72


def test_both_scores_are_reported_when_duplicates_are_ambiguous(cli):
    frame = load_categorical_credit().iloc[:, 1:].sample(1300, replace=True, random_state=0)
    frame.to_csv("drawn.csv", index=False)
    report = cli("fit", "drawn.csv", "--algo", "cart", "--folds", 5, "-o", "model.json").stdout
    held_out = treecli.load("model.json").held_out
    assert held_out.score_if_copies < 0.72 < held_out.score
    assert "cannot be told" in report and f"expect {held_out.score_if_copies:.1%}" in report


def test_single_frequent_row_is_not_treated_as_duplicates():
    rng = np.random.default_rng(0)
    cells = rng.choice(list("abcd"), (600, 12))
    cells[:200] = "a"
    held_out = fit_cart(pd.DataFrame(cells)).held_out
    assert (held_out.repeats, held_out.score_if_copies) == (0, None)


def make_customers(customer_count, rows_per_customer):
    """Return rows in which each customer has a constant income and an independent label."""
    rng = np.random.default_rng(0)
    attributes = {
        "who": [f"c{index}" for index in range(customer_count)],
        "income": rng.normal(size=customer_count),
    }
    frame = pd.DataFrame(attributes | {"y": rng.choice(["a", "b"], customer_count)})
    frame = frame.loc[frame.index.repeat(rows_per_customer)].reset_index(drop=True)
    return frame.assign(calls=rng.normal(size=len(frame)))[["who", "income", "calls", "y"]]


def test_groups_are_held_out_together_and_count_once_in_standard_error():
    frame = make_customers(200, 6)
    assert fit_cart(frame, ignore="who").held_out.score > 0.8
    held_out = fit_cart(frame, group="who").held_out
    assert not held_out.beats_baseline and (held_out.groups, held_out.repeats) == (200, 0)
    assert 0.8 < held_out.error / (0.25 / 200) ** 0.5 < 1.05


def test_large_table_with_few_groups_is_fully_cross_validated():
    held_out = fit_cart(make_customers(10, 2_100), group="who", max_depth=2).held_out
    assert (held_out.rows, held_out.folds) == (21_000, 5)


def test_fewer_groups_than_folds_is_rejected(cli):
    make_customers(3, 30).to_csv("few.csv", index=False)
    message = cli.expect_error("fit", "few.csv", "--group", "who")
    assert "only 3 groups" in message and "--folds 3" in message
    assert "rough: few groups" in cli("fit", "few.csv", "--group", "who", "--folds", 3).stdout


def make_drifting_frame(row_count):
    """Return rows with concept drift: the class for x ≤ 0 alternates every 20 days."""
    rng = np.random.default_rng(0)
    day, x = rng.integers(0, 400, row_count), rng.normal(size=row_count)
    y = np.where((x > 0) | (day // 20 % 2 == 0), "a", "b")
    return pd.DataFrame(
        {"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"), "x": x, "y": y}
    )


@pytest.mark.parametrize(
    ("row_count", "expected_fold_count", "expected_test_fraction"),
    [(900, 4, 0.5), (21_000, 1, 0.2)],
)
def test_time_series_folds_train_on_exactly_the_earlier_rows(
    row_count, expected_fold_count, expected_test_fraction
):
    times = np.random.default_rng(0).integers(0, 100, row_count).astype(float)
    dataset = Dataset(
        None, np.zeros((1, row_count)), np.zeros(row_count), np.ones(row_count), times=times
    )
    folds = make_folds(dataset, 4, 0)
    assert len(folds) == expected_fold_count
    for fold in folds:
        assert (fold.train == (times < times[fold.test].min())).all()
    times_tested = np.sum([fold.test for fold in folds], axis=0)
    assert times_tested.max() == 1 and times_tested.mean() == pytest.approx(
        expected_test_fraction, abs=0.02
    )


def test_predictive_date_suggests_time_option_which_scores_in_time_order(cli):
    make_drifting_frame(2_000).to_csv("days.csv", index=False)
    shuffled = cli("fit", "days.csv", "--algo", "cart", "--json")
    assert shuffled.json["held_out"]["score"] > 0.95 and "--time 'day'" in shuffled.stderr
    ordered = cli("fit", "days.csv", "--algo", "cart", "--time", "day", "-o", "model.json")
    assert "predicted from earlier ones" in ordered.stdout and "--time" not in ordered.stderr
    assert treecli.load("model.json").held_out.score < 0.8


def test_constant_time_column_is_rejected(cli):
    make_drifting_frame(100).assign(day="2024-01-01").to_csv("day.csv", index=False)
    assert "--time" in cli.expect_error("fit", "day.csv", "--time", "day")


@pytest.mark.parametrize(
    "make_leaking_column",
    [lambda is_wet: is_wet * np.arange(1, 301) / 7, lambda is_wet: np.where(is_wet, 1.0, np.nan)],
)
def test_note_names_column_that_leaks_target(cli, make_leaking_column):
    frame = make_noise_frame(0, 300).add_prefix("x")
    frame.insert(2, "rainfall", make_leaking_column(frame.xy == "a"))
    frame.to_csv("rain.csv", index=False)
    note = cli("fit", "rain.csv").stderr
    assert "'rainfall' alone gives the answer" in note and "--ignore" in note


def test_perfect_tree_on_several_features_gets_no_leakage_note(cli):
    frame = make_random_frame(0, 600)
    frame["y"] = np.where((frame.n > 1) & (frame.d != "a"), "a", "b")
    frame.to_csv("exact.csv", index=False)
    result = cli("fit", "exact.csv", "--json")
    assert (result.json["held_out"]["score"], result.stderr) == (1, "")


def test_fit_reports_both_validation_and_held_out_scores(cli):
    make_random_frame(1, 300).to_csv("train.csv", index=False)
    make_random_frame(2, 200).to_csv("check.csv", index=False)
    report = cli("fit", "train.csv", "--validation", "check.csv", "-o", "model.json").stdout
    score = cli("evaluate", "model.json", "check.csv", "--json").json["score"]
    assert f"Validation accuracy: {score:.1%}" in report and "they chose the size" in report
    assert "Held-out accuracy" in report


def test_class_weights_make_baseline_comparison_use_cost(cli):
    credit_path = get_dataset_path("credit-g")
    fit_result = cli(
        "fit", credit_path, "--algo", "cart", "--class-weight", "bad=5", "-o", "model.json"
    )
    result = cli("evaluate", "model.json", credit_path, "--json").json
    (_, false_negatives), (false_positives, _) = result["confusion"]
    assert result["score"] < result["baseline"]
    assert (result["cost"], result["baseline_cost"]) == (5 * false_negatives + false_positives, 700)
    for report in (fit_result.stdout, cli("evaluate", "model.json", credit_path).stdout):
        assert "the cheapest guess costs 700" in report and "beat guessing" not in report
    frame = pd.read_csv(credit_path)
    frame.assign(**{"class": frame["class"][::-1].to_numpy()}).to_csv("mixed.csv", index=False)
    assert "does not beat guessing on cost" in cli("evaluate", "model.json", "mixed.csv").stdout


def test_report_states_ranking_ability_when_accuracy_equals_baseline(cli):
    rng = np.random.default_rng(0)
    x = rng.random(2_000)
    y = np.where(rng.random(2_000) < 0.02 + 0.3 * (x > 0.7), "rare", "common")
    pd.DataFrame({"x": x, "y": y}).to_csv("rare.csv", index=False)
    report = cli("fit", "rare.csv", "--prune", "none", "--max-depth", 1).stdout
    assert "ranks rows by their chance of 'rare'" in report and "beat guessing" not in report


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_auc_brier_and_cutoffs_match_scikit_learn_with_weights_and_ties(class_count, class_weight):
    train, test = (
        make_random_frame(seed, 400, class_count=class_count, missing_fraction=0.1)
        for seed in (1, 2)
    )
    for frame in (train, test):
        frame.insert(0, "w", np.random.default_rng(3).choice([1, 1.5, 7], 400))
    model = fit_model_quietly(train, weight="w", min_leaf=20, class_weight=class_weight)
    result = model.evaluate(test, positive="k1", observer=Observer(lambda _: None))
    probabilities, is_positive = model.predict_proba(test)[list(model.classes)], test.y == "k1"
    assert result.auc == pytest.approx(
        metrics.roc_auc_score(is_positive, probabilities.k1, sample_weight=test.w)
    )
    assert result.brier == pytest.approx(
        metrics.brier_score_loss(test.y, probabilities, sample_weight=test.w, labels=model.classes)
    )
    assert 3 <= len(result.cutoffs) <= 7
    for cutoff_metrics in result.cutoffs:
        is_flagged = cutoff_metrics.cutoff <= probabilities.k1
        precision = metrics.precision_score(is_positive, is_flagged, sample_weight=test.w)
        assert (
            cutoff_metrics.flagged,
            cutoff_metrics.precision,
            cutoff_metrics.recall,
            cutoff_metrics.lift,
        ) == pytest.approx(
            (
                np.average(is_flagged, weights=test.w),
                precision,
                metrics.recall_score(is_positive, is_flagged, sample_weight=test.w),
                precision / np.average(is_positive, weights=test.w),
            )
        )


def test_auc_variance_matches_delong():
    rng = np.random.default_rng(0)
    is_positive = rng.random(300) < 0.3
    probabilities = (rng.random(300) + is_positive / 3).round(1)
    concordance = np.sign(probabilities[is_positive, None] - probabilities[~is_positive]) / 2 + 0.5
    expected_variance = (
        concordance.mean(1).var() / is_positive.sum()
        + concordance.mean(0).var() / (~is_positive).sum()
    )
    auc, influence = roc.compute_auc(probabilities, is_positive, np.ones(300), np.zeros(300, int))
    assert (auc, np.square(influence).sum()) == pytest.approx(
        (concordance.mean(), expected_variance)
    )


def test_single_leaf_has_held_out_auc_of_one_half():
    # A pooled AUC would be lower: the more test rows a class has, the fewer training rows.
    assert fit_model_quietly(make_noise_frame(0, 57), max_depth=0, folds=10).held_out.auc == 0.5


def test_rmse_and_mae_are_reported_in_target_units(cli):
    frame = make_random_frame(1, 200, True)
    frame.assign(y=frame.y * 1e7).to_csv("prices.csv", index=False)
    report = cli("fit", "prices.csv", "-o", "model.json").stdout
    held_out = treecli.load("model.json").held_out
    assert f"RMSE: {held_out.rmse:,.0f}. MAE: {held_out.mae:,.0f}." in report
    assert held_out.rmse == pytest.approx(1e7 * frame.y.std(ddof=0) * (1 - held_out.score) ** 0.5)


def test_unknown_positive_class_is_rejected(cli):
    cli.fit("x,y / 5,a / 6,b")
    message = cli.expect_error("evaluate", "model.json", "data.csv", "--positive", "c", exit_code=2)
    assert "--positive: 'y' has no class 'c'" in message


@given(frames(is_regression=False), st.sampled_from([None, "balanced"]), st.data())
def test_train_errors_match_predictions(frame, class_weight, data):
    frame["w"] = np.resize([1, 2.5, 4], len(frame))
    options = data.draw(growth_options(False))
    model = fit_model_quietly(
        frame, target="y", weight="w", max_depth=2, class_weight=class_weight, **options
    )
    assert model.report.train_errors == pytest.approx(
        frame.w[model.predict(frame) != frame.y].sum()
    )


def test_repeated_identifier_is_used_as_group_by_default(cli):
    make_customers(300, 6).rename(columns={"who": "customerID"}).to_csv("months.csv", index=False)
    held_out = cli("fit", "months.csv", "--algo", "cart", "--json").json["held_out"]
    assert held_out["groups"] == 300 and held_out["score"] < 0.6


def test_time_series_tuning_uses_only_earlier_periods():
    time_series, periods = SimpleNamespace(times=np.arange(9)), "abcd"
    assert select_tuning_subsets(time_series, periods, periods, 2) == ["a", "b"]
    assert select_tuning_subsets(SimpleNamespace(times=None), periods, periods, 2) == [
        "a",
        "b",
        "d",
    ]


def test_perfect_auc_on_three_rows_is_not_significant():
    frame = pd.DataFrame({"x": np.arange(60), "y": ["no"] * 40 + ["yes"] * 20})
    model = treecli.fit(frame, algo="cart")
    assert not model.evaluate(frame.iloc[[0, 1, 59]]).score.ranks_above_chance
    assert model.evaluate(frame).score.ranks_above_chance


def test_constant_target_does_not_beat_baseline():
    frame = pd.DataFrame({"x": np.arange(60), "y": 2.5})
    score = treecli.fit(frame, algo="cart", observer=Observer(lambda _: None)).report.held_out
    assert (score.baseline, score.beats_baseline) == (1, False)


def test_row_missing_all_surrogates_takes_same_branch_in_fit_and_predict():
    # Most rows with non-missing x go left. The surrogate then makes the right child heavier.
    rows = [(0, 0, "a")] * 12 + [(1, 1, "b")] * 9 + [(None, 1, "a"), (None, 1, "b")] * 3
    frame = pd.DataFrame([*rows, (None, None, "a")], columns=["x", "z", "y"])
    frame.loc[[0, 1, 12, 13], "z"] = 1, 1, 0, 0
    model = fit_model_quietly(frame, algo="cart", missing="surrogate", max_depth=1, prune="none")
    assert model.predict(frame).iloc[-1] == "a"
    assert model.report.train_errors == (model.predict(frame) != frame.y).sum()
