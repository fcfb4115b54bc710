"""Suggestions and baseline comparisons in the summaries of `fit` and `evaluate`."""


def make_table(**row_counts):
    """Return a table with columns x and y, in which `pa=10` adds 10 rows of `p,a`."""
    return " / ".join(
        ["x,y", *(",".join(row) for row, count in row_counts.items() for _ in range(count))]
    )


def test_balanced_class_weight_is_suggested_only_for_imbalanced_classes(cli):
    equal_classes_stdout = cli.fit(make_table(pa=10, qb=10), "--max-depth", "0").stdout
    assert "never predicts 'b'" in equal_classes_stdout and "balanced" not in equal_classes_stdout
    assert "--class-weight balanced" in cli.fit(make_table(pa=12, qb=8), "--max-depth", "0").stdout


def test_summary_distinguishes_below_baseline_from_insignificant_gain(cli):
    cli.fit(make_table(pa=5, qb=4), "--prune", "none")
    below_baseline = cli(
        "evaluate", "model.json", stdin=make_table(pa=80, qa=30, qb=10).replace(" / ", "\n")
    )
    assert "are no more accurate than a guess, but it ranks" in below_baseline.stdout
    above_baseline = cli(
        "evaluate", "model.json", stdin=make_table(pa=80, qa=10, qb=11).replace(" / ", "\n")
    )
    assert "are not clearly more accurate than a guess, but it ranks" in above_baseline.stdout


def test_costs_are_stated_only_with_class_weights(cli):
    path = cli.write_table(make_table(pa=80, qa=30, qb=10))
    weighted, unweighted = cli("fit", path, "--class-weight", "b=5").stdout, cli("fit", path).stdout
    assert "a misclassified row costs 5 for b, 1 for a" in weighted and "AUC  Cost" in weighted
    assert "cost" not in unweighted.lower()


def test_count_target_that_is_read_as_classes_suggests_poisson(cli):
    rows = ["5,0"] * 30 + [f"5,{count}" for count in (1, 2, 3)] * 3
    assert (
        "--criterion poisson"
        in cli.fit(" / ".join(["x,visits", *rows]), "--task", "classification").stdout
    )
