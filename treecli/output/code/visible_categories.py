"""The categories that an export must name. The rest may be private, and route as unseen."""

import numpy as np

from treecli.core.arrays import repeat_group_indices
from treecli.core.model.model import Model


def find_visible_categories(model: Model) -> dict[str, frozenset[str]]:
    """Return, by column name, the categories that a test routes differently from an unseen one."""
    codes: list[set[int]] = [set() for _ in model.features]
    for tree in model.trees if any(column.categories for column in model.features) else ():
        tests = tree.tests
        test_indices = repeat_group_indices(tests.category_count)
        node_indices = repeat_group_indices(tree.test_count)[test_indices]
        # An unseen category falls through to the next surrogate, if there is one.
        has_surrogate = test_indices < tree.first_test[node_indices + 1] - 1
        is_visible = has_surrogate | (tests.category_branch != tree.unseen_to[node_indices])
        # A row that no surrogate routes takes `missing_to` if the split's own feature is missing.
        is_surrogate = test_indices > tree.first_test[node_indices]
        is_visible |= is_surrogate & (tests.category_branch != tree.missing_to[node_indices])
        features, categories = tests.feature[test_indices][is_visible], tests.category[is_visible]
        for feature in np.unique(features):
            codes[feature].update(categories[features == feature].tolist())
    return {column.name: frozenset() for column in model.schema.input_columns} | {
        column.name: frozenset(column.categories[code] for code in visible_codes)
        for column, visible_codes in zip(model.features, codes, strict=True)
    }
