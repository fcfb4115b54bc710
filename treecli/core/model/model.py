"""A fitted model: a schema, one or more trees, and the report of its fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.dataset import Dataset
from treecli.core.impurity import compute_proportions
from treecli.core.model.report import Report
from treecli.core.model.scores import HeldOutScore
from treecli.core.objective import Objective, get_schema_objective
from treecli.core.schema import Column, Schema
from treecli.core.tree import traversal
from treecli.core.tree.ensemble import Ensemble, VoteTransform
from treecli.core.tree.rates import calibrate_outputs
from treecli.core.tree.tree import Tree
from treecli.errors import ModelError

# Decimals kept after dividing out class weights, which leaves floating-point rounding error.
_UNWEIGHTED_DECIMALS = 12


@dataclass(frozen=True, eq=False)
class Model:
    # Has only the features that the trees test, so the model stores no other feature's values.
    schema: Schema
    trees: Sequence[Tree]
    class_weights: FloatArray | None
    report: Report

    @classmethod
    def from_trees(cls, dataset: Dataset, trees: Tree | Ensemble, report: Report) -> Self:
        """Build a model from `trees` whose feature indices refer to `dataset.features`."""
        if isinstance(trees, Tree) and dataset.schema.is_poisson:
            trees = calibrate_outputs(trees)
        tree_sequence = (
            (trees.expand_ordinal_splits(dataset.features),) if isinstance(trees, Tree) else trees
        )
        return cls(
            dataset.schema, tree_sequence, dataset.class_weights, report
        ).drop_unused_features()

    def drop_unused_features(self) -> Self:
        trees: Sequence[Tree]
        if isinstance(self.trees, Ensemble):
            used_features = self.trees.find_used_features()
            trees = self.trees.renumber_features(used_features)
        else:
            used_features = np.flatnonzero(np.bincount(self.tree.tests.feature))
            trees = (self.tree.renumber_features(used_features),)
        schema = self.schema.select_features(used_features.tolist())
        names = {column.name for column in schema.input_columns}
        distributions = tuple(each for each in self.report.distributions if each.name in names)
        return replace(self, schema=schema, trees=trees).update_report(distributions=distributions)

    @property
    def is_ensemble(self) -> bool:
        return isinstance(self.trees, Ensemble)

    @property
    def tree(self) -> Tree:
        if self.is_ensemble:
            raise ModelError(
                f"This needs a single tree, and the model is an ensemble of {len(self.trees):,}. "
                "To see one of them, use show --tree N; for one tree, fit without --algo."
            )
        return self.trees[0]

    @property
    def tree_weights(self) -> FloatArray:
        """Each tree's weight in the weighted mean of the trees' outputs."""
        return self.trees.weights if isinstance(self.trees, Ensemble) else np.ones(1)

    def get_member(self, tree_index: int) -> Self:
        """Return tree `tree_index` (0-based) of an ensemble as a single-tree model.

        It keeps the ensemble's features. Its node counts reflect that tree's bootstrap sample, or
        the row weights of its boosting round.
        """
        if not self.is_ensemble:
            return self
        report = Report(self.report.algo, self.report.options, self.rows, self.report.features)
        class_weights = self.class_weights if self.vote_transform == "none" else None
        trees = (self.trees[tree_index],)
        return replace(self, trees=trees, class_weights=class_weights, report=report)

    @property
    def vote_transform(self) -> VoteTransform:
        return self.trees.vote_transform if isinstance(self.trees, Ensemble) else "none"

    @property
    def features(self) -> tuple[Column, ...]:
        return self.schema.features

    @property
    def target(self) -> Column:
        return self.schema.target

    @property
    def task(self) -> str:
        return self.target.task

    @property
    def is_regression(self) -> bool:
        return self.target.kind != "category"

    @property
    def objective(self) -> Objective:
        return get_schema_objective(self.schema)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The class labels as text, in output column order (their order in the training file)."""
        return self.target.categories

    @property
    def leaves(self) -> int:
        return self.trees.leaf_count if isinstance(self.trees, Ensemble) else self.tree.leaf_count

    @property
    def depth(self) -> int:
        return self.trees.depth if isinstance(self.trees, Ensemble) else int(self.tree.depth[-1])

    @property
    def rows(self) -> int:
        return self.report.rows

    @property
    def held_out(self) -> HeldOutScore | None:
        return self.report.held_out

    def predict_outputs(
        self, values: FloatArray, row_indices: IntArray | None = None
    ) -> FloatArray:
        """Return each row's predicted value or class proportions, including class weights."""
        if isinstance(self.trees, Ensemble):
            return self.trees.transform_votes(
                self.trees.predict_outputs(values, row_indices), self.class_weights
            )
        return traversal.predict_outputs(self.tree, values, row_indices)

    def predict_encoded(
        self, values: FloatArray, row_indices: IntArray | None = None
    ) -> FloatArray:
        """Return each row's predicted class code or regression value."""
        if self.is_ensemble:
            return self.objective.decode_outputs(self.predict_outputs(values, row_indices))
        return traversal.predict_encoded(self.tree, values, row_indices)

    def predict_probabilities(
        self, values: FloatArray, row_indices: IntArray | None = None
    ) -> FloatArray:
        return convert_to_probabilities(
            self.predict_outputs(values, row_indices), self.class_weights
        )

    def predict_leaf_numbers(
        self, values: FloatArray, row_indices: IntArray | None = None
    ) -> IntArray:
        """Return the 1-based number of the leaf with the largest fraction of each row.

        The number is 0 for a row that terminates at an inner node.
        """
        return np.asarray(
            self.tree.leaf_number[traversal.find_terminal_nodes(self.tree, values, row_indices)]
        )

    @cached_property
    def node_probabilities(self) -> FloatArray:
        """The result of `predict_probabilities` for a row that terminates at each node."""
        return convert_to_probabilities(self.tree.output, self.class_weights)

    @cached_property
    def node_class_counts(self) -> FloatArray:
        """Each node's row count per class, weighted by row weights but not by class weights."""
        if self.class_weights is None:
            return self.tree.value
        counts = self.tree.value / self.class_weights
        is_integer = np.isclose(counts, counts.round(), 10.0**-_UNWEIGHTED_DECIMALS * 1e3, 0)
        return np.where(is_integer, counts.round(), counts)

    @cached_property
    def node_row_counts(self) -> FloatArray:
        return self.tree.weight if self.is_regression else self.node_class_counts.sum(axis=1)

    def importance(self) -> dict[str, float]:
        """Return the used features' importances in descending order, normalized to sum to 1."""
        feature_count = len(self.features)
        permutation_importance = self.report.permutation_importance
        if permutation_importance is not None:
            importances = np.array(
                [max(permutation_importance.get(feature.name, 0), 0) for feature in self.features]
            )
        elif self.is_ensemble:
            importances = np.zeros(feature_count)
            for tree, weight in zip(self.trees, self.tree_weights, strict=True):
                importances += (
                    weight
                    * (tree_importances := tree.compute_importances(feature_count))
                    / (tree_importances.sum() or 1)
                )
        else:
            importances = self.tree.compute_importances(feature_count)
        order = sorted(range(len(self.features)), key=lambda feature: -importances[feature])
        return {
            self.features[i].name: float(importances[i] / (importances.sum() or 1)) for i in order
        }

    def find_unpredicted_classes(self) -> list[str]:
        if self.is_ensemble:
            return []
        predicted_codes = set(np.unique(self.tree.prediction[self.tree.child_count == 0]).tolist())
        return [label for code, label in enumerate(self.class_names) if code not in predicted_codes]

    def update_report(self, **changes: object) -> Self:
        return replace(self, report=replace(self.report, **changes))  # type: ignore[arg-type]

    def replace_tree(self, tree: Tree, is_on_pruning_path: bool) -> Self:
        """Return the model with the subtree `tree`, clearing scores measured on the original.

        The error curve is kept only if `is_on_pruning_path`.
        """
        if tree.node_count == self.tree.node_count:
            return self
        tree = calibrate_outputs(tree) if self.schema.is_poisson else tree
        pruned = replace(self, trees=(tree,)).drop_unused_features()
        return pruned.update_report(
            held_out=None,
            validation=None,
            train_errors=None,
            proven=None,
            sizes=(),
            error_curve=self.report.error_curve if is_on_pruning_path else None,
        )


def convert_to_probabilities(outputs: FloatArray, class_weights: FloatArray | None) -> FloatArray:
    """Divide out `class_weights`: they are misclassification costs and bias probabilities."""
    if class_weights is None:
        return outputs
    return compute_proportions(outputs / class_weights).round(_UNWEIGHTED_DECIMALS)
