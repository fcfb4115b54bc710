"""The weakest-link calculations that `prune --steps` prints."""

import re

import pytest
from conftest import UNPRUNED_OPTIONS
from hypothesis import given
from hypothesis import strategies as st
from tables import (
    fit_model_quietly,
    frames,
    get_dataset_path,
    growth_options,
    has_regression_target,
)

from treecli.core.prune.cost_complexity import PruningPath
from treecli.steps.weakest_links import iter_pruning_candidates


def test_prune_steps_print_effective_alpha_calculations_for_iris(cli):
    cli("fit", get_dataset_path("iris"), *UNPRUNED_OPTIONS, "-o", "model.json")
    steps = cli("prune", "model.json", "--steps").stdout
    assert "t4: petalwidth > 1.75 (46 rows" in steps
    assert "g(t4) = (1/150 − 0/150) / (3 − 1) = 0.00333333 ← weakest" in steps
    assert "g(t1) = (100/150 − 1/150) / (7 − 1) = 0.11\n" in steps
    assert re.findall(r"Cut (t.*) at", steps) == ["t4", "t5, t6", "t3", "t2", "t1"]
    assert cli("prune", "model.json", "--steps", "--leaves", 4).stdout.count(" at alpha") == 2
    assert "--json" in cli.expect_error("prune", "model.json", "--steps", "--json", exit_code=2)


@given(frames(), st.data())
def test_weakest_links_have_minimum_effective_alpha(frame, data):
    tree = fit_model_quietly(frame, **data.draw(growth_options(has_regression_target(frame)))).tree
    path = PruningPath.from_tree(tree)
    for step, candidates in enumerate(iter_pruning_candidates(path)):
        for candidate in candidates:
            expected_alpha = (
                (candidate.leaf_risk - candidate.subtree_risk)
                / (candidate.leaf_count - 1)
                / len(frame)
            )
            assert candidate.effective_alpha == pytest.approx(expected_alpha, abs=1e-9)
        assert min(candidate.effective_alpha for candidate in candidates) == pytest.approx(
            path.alpha[step + 1], abs=1e-9
        )
        removed_leaf_count = sum(
            candidate.leaf_count - 1 for candidate in candidates if candidate.is_weakest
        )
        assert (
            candidates[0].leaf_count
            == path.leaves[step]
            == path.leaves[step + 1] + removed_leaf_count
        )
