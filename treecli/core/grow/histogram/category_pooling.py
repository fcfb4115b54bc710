"""Pool the rare categories of high-cardinality features, for the forest and the refined tree.

A split can fit a category of one or two rows perfectly, yet new rows often have a category that
training never saw. By the Good-Turing estimate, those are as frequent as the rare ones are in
training. With the rare ones pooled and unseen ones routed with them, a split's training gain
includes the cost of not recognizing a category.
"""

from dataclasses import dataclass, replace

import numpy as np

from treecli.core.arrays import IntArray
from treecli.core.dataset import Dataset, recode_categories
from treecli.core.schema import Column
from treecli.core.tree.packed import PackedTrees

# A feature with at most this many categories is left as it is.
MAX_UNPOOLED_CATEGORIES = 8
# A category of one row is rare. So is one of two rows, unless those of one row are fewer than this
# fraction of them: then few categories are unseen.
_MIN_SINGLETON_RATIO = 0.25


@dataclass(frozen=True)
class CategoryPooling:
    # By the index of each feature that has rare categories: the codes of its other categories. In
    # the pooled feature these are numbered from 0, and the pool is last.
    frequent_codes: dict[int, IntArray]

    @staticmethod
    def from_dataset(dataset: Dataset) -> CategoryPooling:
        frequent_codes: dict[int, IntArray] = {}
        constrained_features = dataset.constrained_features
        for index, column in enumerate(dataset.features):
            is_high_cardinality = (
                column.is_nominal and len(column.categories) > MAX_UNPOOLED_CATEGORIES
            )
            # A forced split may name any category.
            if is_high_cardinality and index not in constrained_features:
                counts = _count_independent_rows(dataset, index)
                has_long_tail = (counts == 1).sum() >= _MIN_SINGLETON_RATIO * (counts == 2).sum()
                is_frequent = counts > (2 if has_long_tail else 1)
                if not is_frequent.all():
                    frequent_codes[index] = np.flatnonzero(is_frequent)
        return CategoryPooling(frequent_codes)

    def pool_categories(self, dataset: Dataset) -> Dataset:
        if not self.frequent_codes:
            return dataset
        features, values = list(dataset.features), dataset.values.copy()
        for index, codes in self.frequent_codes.items():
            new_codes = np.full(len(features[index].categories), len(codes))
            new_codes[codes] = np.arange(len(codes))
            values[index] = recode_categories(values[index], new_codes)
            features[index] = Column(features[index].name, "category", ("",) * (len(codes) + 1))
        schema = replace(dataset.schema, features=tuple(features))
        return replace(dataset, schema=schema, values=values)

    def get_pool_codes(self, feature_count: int) -> IntArray:
        """Return each feature's code of the pool, or -1 if it has none."""
        pool_codes = np.full(feature_count, -1)
        pool_codes[list(self.frequent_codes)] = list(map(len, self.frequent_codes.values()))
        return pool_codes

    def restore_codes(self, trees: PackedTrees) -> PackedTrees:
        """Convert the listed categories to their original codes. No split may list the pool."""
        if not self.frequent_codes:
            return trees
        item, item_feature = trees.item.copy(), np.repeat(trees.feature, trees.item_count)
        for index, codes in self.frequent_codes.items():
            item[item_feature == index] = codes[item[item_feature == index]]
        return replace(trees, item=item)


def _count_independent_rows(dataset: Dataset, feature_index: int) -> IntArray:
    """Return the number of rows in each category or, if there is a group column, of groups.

    A weight above 1 may be a frequency, so it counts in full.
    """
    category_count = len(dataset.features[feature_index].categories)
    codes = np.fmin(dataset.values[feature_index], category_count).astype(np.int64)
    if dataset.groups is None or dataset.groups_are_duplicates:
        counts = np.bincount(codes, np.maximum(dataset.weights, 1), category_count + 1)
        return counts[:-1].astype(np.int64)
    pairs = np.unique(dataset.groups.astype(np.int64) * (category_count + 1) + codes)
    return np.bincount(pairs % (category_count + 1), minlength=category_count + 1)[:-1]
