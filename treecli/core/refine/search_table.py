"""The rows of a refined tree, in a form that does not depend on their order in the file."""

from dataclasses import dataclass, replace

import numpy as np

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.dataset import Dataset, find_new_codes, recode_categories
from treecli.core.evaluate.duplicates import hash_rows
from treecli.core.grow.histogram.category_pooling import CategoryPooling
from treecli.core.impurity import CLASS_TIE_TOLERANCE, compute_proportions, find_majority_class
from treecli.core.model.model import Model
from treecli.core.model.report import Report
from treecli.core.pairs import append_pair_values
from treecli.core.refine.redundant_features import find_redundant_features
from treecli.core.schema import Column
from treecli.core.tree.loss import TreeLoss
from treecli.core.tree.tree import Tree


@dataclass(frozen=True)
class SearchTable:
    """A dataset with sorted categories and classes, and a pseudo-random order of its rows.

    A *position* is an index into that order. `values` is not reordered, to save memory.
    """

    # By position. It has the schema and every field of the rows except their values.
    rows: Dataset
    values: FloatArray
    # The column of `values` at each position.
    order: IntArray
    pooling: CategoryPooling
    redundant_features: list[int]
    loss: TreeLoss
    # The search fits (target − origin) / scale, so that it is independent of units.
    origin: float
    scale: float

    @staticmethod
    def from_dataset(dataset: Dataset, seed: int) -> SearchTable:
        dataset = _sort_categories(dataset)
        order = np.random.default_rng(seed).permutation(_sort_rows(dataset))
        rows = replace(dataset, values=dataset.values[:0]).select_rows(order)
        if rows.groups is not None:
            _, first_positions, groups = np.unique(rows.groups, True, True)
            rows = replace(rows, groups=np.argsort(np.argsort(first_positions))[groups])
        statistics = rows.objective.summarize_rows(rows.targets, rows.weights)
        origin, scale = (statistics[1], statistics[2] ** 0.5 or 1) if rows.is_regression else (0, 1)
        if rows.schema.is_poisson:
            # Deviance is proportional to the scale, and needs an origin of 0.
            origin, scale = 0, statistics[2] or 1
        return SearchTable(
            rows,
            dataset.values,
            order,
            CategoryPooling.from_dataset(dataset),
            find_redundant_features(dataset, order),
            TreeLoss.from_dataset(rows),
            origin,
            scale,
        )

    def add_pairs(self, pairs: tuple[Column, ...]) -> SearchTable:
        features = self.rows.features + pairs
        rows = replace(self.rows, schema=replace(self.rows.schema, features=features))
        return replace(self, rows=rows, values=append_pair_values(features, self.values))

    def select_rows(self, positions: IntArray) -> Dataset:
        """Return rows to search on: categories pooled, redundant features constant, unit scale."""
        rows = self.rows.select_rows(positions)
        values = self.values.take(self.order[positions], axis=1)
        values[self.redundant_features] = 0
        rows = replace(rows, values=values, targets=(rows.targets - self.origin) / self.scale)
        return self.pooling.pool_categories(rows)

    def sample_rows(self, positions: IntArray, sample_size: int) -> Dataset:
        """Return about `sample_size` of the rows, weighted to represent all of `positions`.

        Rare classes are oversampled, so that a class of 0.1% still has enough rows.
        """
        if len(positions) <= sample_size:
            return self.select_rows(positions)
        class_count = self.rows.output_size
        classes = (self.rows.targets[positions] * (class_count > 1)).astype(np.int64)
        class_sizes = np.bincount(classes, minlength=class_count)
        sample_sizes = np.maximum(
            class_sizes * sample_size // len(positions),
            np.minimum(class_sizes, sample_size // (2 * class_count) + 1),
        )
        indices = np.sort(
            np.concatenate(
                [np.flatnonzero(classes == code)[:size] for code, size in enumerate(sample_sizes)]
            )
        )
        sample = self.select_rows(positions[indices])
        multipliers = class_sizes / np.maximum(sample_sizes, 1)
        return replace(sample, weights=sample.weights * multipliers[classes[indices]])

    def decode_outputs(self, outputs: FloatArray, is_balanced: bool = True) -> FloatArray:
        """Convert outputs on `select_rows` to a model's: target units, or weighted proportions.

        `is_balanced` is whether class proportions include `loss.class_scales`.
        """
        if self.rows.is_regression:
            return outputs * self.scale + self.origin
        class_weights = 1 if self.rows.class_weights is None else self.rows.class_weights
        class_scales = self.loss.class_scales if is_balanced else 1
        return compute_proportions(outputs / class_scales * class_weights)

    def make_model(self, tree: Tree, dataset: Dataset, report: Report) -> Model:
        """Return the model of `tree`, with the class order of the original `dataset`."""
        if not dataset.is_regression:
            new_codes = find_new_codes(dataset.target, self.rows.target)
            predicted_codes = np.argsort(new_codes)[tree.prediction.astype(np.int64)]
            output = tree.output[:, new_codes]
            # A tie goes to the first class of the file. Make the first in sorted order win instead.
            tied_nodes = np.flatnonzero(find_majority_class(output) != predicted_codes)
            output[tied_nodes, predicted_codes[tied_nodes]] += 4 * CLASS_TIE_TOLERANCE
            tree = replace(tree, value=tree.value[:, new_codes], output=compute_proportions(output))
        features = list(self.rows.features)
        for index in np.unique(tree.tests.feature).tolist():
            values = self.values[index]
            if features[index].operands:
                features[index] = replace(features[index], has_gaps=bool(np.isnan(values).any()))
            elif features[index].kind == "number":
                is_count = not ((values < 0) | (values > np.floor(values))).any()
                features[index] = replace(features[index], is_count=is_count)
        schema = replace(dataset.schema, features=tuple(features))
        return Model.from_trees(replace(dataset, schema=schema), tree, report)


def _sort_column(column: Column) -> Column:
    categories = tuple(column.categories[code] for code in column.sorted_codes)
    return replace(column, categories=categories) if column.is_nominal else column


def _sort_categories(dataset: Dataset) -> Dataset:
    """Recode categories and classes, whose codes follow their first appearance, in sorted order."""
    schema = replace(
        dataset.schema,
        features=tuple(map(_sort_column, dataset.features)),
        target=_sort_column(dataset.target),
    )
    targets, class_weights = dataset.targets, dataset.class_weights
    if not dataset.is_regression:
        new_codes = find_new_codes(dataset.target, schema.target)
        targets = recode_categories(targets, new_codes)
        class_weights = None if class_weights is None else class_weights[np.argsort(new_codes)]
        if schema.positive is not None:
            schema = replace(schema, positive=int(new_codes[schema.positive]))
    values = dataset.get_feature_values(schema)
    return replace(
        dataset, schema=schema, values=values, targets=targets, class_weights=class_weights
    )


def _sort_rows(dataset: Dataset) -> IntArray:
    """Return an order of the rows that depends only on their contents."""
    # The target is not hashed, so that the order does not depend on its unit.
    hashes = hash_rows(replace(dataset, targets=np.zeros(dataset.row_count)))
    keys = [hashes, dataset.targets, dataset.weights]
    keys += [] if dataset.times is None else [dataset.times]
    if dataset.groups is not None:
        group_hashes = np.zeros(dataset.groups.max() + 1, np.uint64)
        np.add.at(group_hashes, dataset.groups, hash_rows(dataset))
        keys += [group_hashes[dataset.groups], dataset.groups]
    order = np.argsort(hashes)
    return order if np.diff(hashes[order]).all() else np.lexsort(keys[::-1])
