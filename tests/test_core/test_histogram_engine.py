"""The histogram engine must grow the same tree as the presorted engine."""

from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import frames, read_training_dataset, seeds

from treecli.core.dataset import Dataset
from treecli.core.grow.histogram.binning import MAX_BINS, BinMapper, BinnedDataset
from treecli.core.grow.histogram.single_tree import HistogramTreeFactory
from treecli.core.grow.params import GrowthParams
from treecli.core.grow.presorted.tree_factory import PresortedTreeFactory
from treecli.core.schema import Column, Schema
from treecli.core.tree.traversal import find_terminal_nodes
from treecli.core.workers import WorkerPool


def assert_same_tree(dataset, **growth_params):
    """Assert that the engines agree, and return the histogram factory and presorted tree."""
    params = GrowthParams(**growth_params)
    expected, _ = PresortedTreeFactory(dataset, params, WorkerPool(1)).grow_on_all_rows()
    factory = HistogramTreeFactory(dataset, params, WorkerPool(1))
    actual, _ = factory.grow_on_all_rows()
    for name in ("child_count", "missing_to", "unseen_to"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), name)
    for name in (field.name for field in fields(actual.tests) if field.name != "score"):
        np.testing.assert_array_equal(
            getattr(actual.tests, name), getattr(expected.tests, name), name
        )
    np.testing.assert_allclose(actual.value, expected.value, 1e-9, 1e-12)
    tolerance = 1e-9 * expected.weight * (expected.variance if dataset.is_regression else 1)
    assert (np.abs(actual.gain - expected.gain) <= tolerance).all()
    return factory, expected


@given(
    frames(max_rows=120),
    seeds,
    st.sampled_from([None, 2.5, 9]),
    st.sampled_from([None, 3]),
    st.sampled_from(["subset", "value"]),
)
def test_engines_match_on_small_tables_with_many_ties(frame, seed, min_leaf, max_depth, split):
    frame.insert(0, "w", np.random.default_rng(seed).choice([1, 1.5, 4], len(frame)))
    dataset = read_training_dataset(frame, weight="w")
    assert_same_tree(dataset, min_leaf=min_leaf, max_depth=max_depth, split=split)


def make_dataset(
    seed, row_count, class_count, missing_fraction=0.0, is_weighted=False, signal_strength=1.0
):
    """Return a dataset with a feature of each distribution that binning treats differently.

    A `class_count` of 0 gives a regression target.
    """
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=(5, row_count))
    numeric_columns = {
        "normal": normal[0],
        "skewed": np.exp(8 * normal[1]),
        "mostly zero": np.maximum(normal[2] - 1, 0),
        "rounded": (normal[3] * 100).round(),
        "few": rng.integers(0, 7, row_count),
        "outliers": np.where(rng.random(row_count) < 0.002, 1e300, normal[4]),
        "twin": normal[0] * 3,
    }
    category_counts = {"narrow": 6, "wide": 300, "ordinal": 400}
    features = [Column(name, "number") for name in numeric_columns] + [
        Column(name, "category", tuple(map(str, range(count))), ordered=name == "ordinal")
        for name, count in category_counts.items()
    ]
    codes = [rng.integers(0, count, row_count) for count in category_counts.values()]
    values = np.array([*numeric_columns.values(), *codes], np.float64)
    targets = signal_strength * (normal[0] + normal[1] * normal[2] + codes[0] % 2 + codes[2] / 400)
    targets += rng.normal(size=row_count)
    values[rng.random(values.shape) < missing_fraction] = np.nan
    target = Column("y", "number")
    if class_count:
        target = Column("y", "category", tuple(map(str, range(class_count))))
        targets = np.argsort(np.argsort(targets)) * class_count // row_count * 1.0
    weights = rng.uniform(0.1, 3, row_count) if is_weighted else np.ones(row_count)
    return Dataset(Schema(tuple(features), target), values, targets, weights)


@given(
    seeds,
    st.sampled_from([300, 2500]),
    st.sampled_from([0, 2, 3, 12]),
    st.sampled_from([0, 0.2]),
    st.booleans(),
    st.sampled_from([0, 1]),
    st.sampled_from([{}, {"min_leaf": 7}, {"max_leaves": 25}, {"min_gain": 0.01, "min_split": 30}]),
)
def test_engines_match_on_varied_feature_distributions(
    seed, row_count, class_count, missing_fraction, is_weighted, signal_strength, growth_params
):
    dataset = make_dataset(
        seed, row_count, class_count, missing_fraction, is_weighted, signal_strength
    )
    assert_same_tree(dataset, **growth_params)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("class_count", "criterion"), [(0, "squared-error"), (2, "gini"), (2, "entropy"), (5, "gini")]
)
def test_engines_match_with_sampled_bins_and_subtree_tasks(class_count, criterion, is_weighted):
    dataset = make_dataset(class_count, 25_000, class_count, 0.1 * is_weighted, is_weighted)
    if class_count and is_weighted:
        dataset = replace(dataset, class_weights=np.arange(class_count) * 2.7 + 0.5)
    assert_same_tree(dataset, criterion=criterion, min_leaf=3)


@pytest.mark.parametrize(
    ("offset", "outlier", "weight_exponent"), [(1e9, 0, 0), (0, 1e12, 0), (0, 0, 5)]
)
def test_histogram_subtraction_preserves_precision(offset, outlier, weight_exponent):
    dataset = make_dataset(0, 6000, 0, is_weighted=True)
    targets = dataset.targets + offset + outlier * (dataset.values[4] == 0)
    dataset = replace(dataset, targets=targets, weights=dataset.weights**weight_exponent)
    assert_same_tree(dataset, max_depth=7)


def test_entropy_splits_are_invariant_to_class_weight_scale():
    dataset = make_dataset(0, 2000, 2)
    unscaled, scaled = (
        assert_same_tree(
            replace(dataset, class_weights=np.full(2, scale)), criterion="entropy", max_depth=4
        )[1]
        for scale in (1, 2.0**-30)
    )
    np.testing.assert_array_equal(scaled.tests.threshold, unscaled.tests.threshold)


def test_zero_gain_cut_is_moved_to_middle_of_node():
    feature_a, feature_b = np.divmod(np.arange(300.0**2), 300)
    features = Column("a", "number"), Column("b", "number")
    schema = Schema(features, Column("y", "category", ("same", "other")))
    targets = ((feature_a < 150) != (feature_b < 150)) * 1.0
    dataset = Dataset(schema, np.array([feature_a, feature_b]), targets, np.ones(len(feature_a)))
    assert assert_same_tree(dataset)[1].leaf_count == 4


@pytest.mark.parametrize("class_count", [0, 3])
def test_pack_and_unpack_preserve_tree(class_count):
    dataset = make_dataset(1, 3000, class_count, 0.1, True)
    factory, expected = assert_same_tree(dataset, max_depth=6, min_leaf=5)
    builder = factory.config.make_builder(lambda: None)
    builder.grow_tree(np.arange(dataset.row_count, dtype=np.int32), dataset.weights, 6)
    tree = (
        builder.take_nodes()
        .pack_trees(dataset.features)
        .unpack_tree(0, dataset.features, dataset.objective)
    )
    assert tree.value == pytest.approx(expected.value)
    assert (
        find_terminal_nodes(tree, dataset.values) == find_terminal_nodes(expected, dataset.values)
    ).all()


def test_frequent_value_uses_one_bin_and_other_values_share_the_rest():
    sample = np.append(np.zeros(90_000), np.arange(1.0, 10_001))
    mapper = BinMapper.from_samples([Column("x", "number")], [sample])
    bin_counts = np.bincount(mapper.bin_values(sample[None]).codes[0])
    assert (
        240 < len(bin_counts) <= MAX_BINS and bin_counts[0] == 90_000 and bin_counts[1:].max() <= 42
    )


def test_frequent_value_and_unsampled_value_get_separate_bins():
    dataset = make_dataset(0, 40_000, 2)
    dataset.values[0] = np.arange(dataset.row_count) == 1
    assert BinnedDataset.from_dataset(dataset, WorkerPool(1)).is_exact[0]
