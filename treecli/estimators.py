"""`TreeClassifier` and `TreeRegressor`, for scikit-learn. See docs/python.md."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
lazy import pandas as pd

from treecli.api import Model
from treecli.core import limits
from treecli.core.arrays import FloatArray
from treecli.core.dataset import Dataset
from treecli.core.learn import fitting
from treecli.core.learn.options import FitRequest
from treecli.core.learn.preparation import apply_class_options
from treecli.core.pairs import derive_values
from treecli.core.schema import Column, Schema, SourceType
from treecli.core.tree.traversal import map_row_chunks
from treecli.core.workers import WorkerPool
from treecli.data.cells import widen_floats
from treecli.data.options import ColumnOptions, ReadOptions
from treecli.data.sources.frame import convert_to_pandas
from treecli.data.table import Cell, Header
from treecli.errors import DataError, OptionError
from treecli.observer import Observer, issue_warning
lazy from treecli.api import predicting
lazy from treecli.data import rows
lazy from treecli.data.constraints import apply_constraints
lazy from treecli.data.loading import read_training_data

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
    from sklearn.metrics import d2_tweedie_score, r2_score
    from sklearn.utils import assert_all_finite, check_array, check_consistent_length, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ImportError(
        "TreeClassifier and TreeRegressor need scikit-learn: in a clone of "
        'treecli, run pip install ".[sklearn]"'
    ) from error

_SOURCE_TYPE_BY_DTYPE_KIND: Mapping[str, SourceType] = {
    "i": "integer",
    "u": "integer",
    "f": "float",
    "b": "boolean",
}
_PROBABILITY_DIGITS = 12
_COLUMN_OPTIONS = "feature", "ignore", "categorical", "numeric", "ordinal", "group", "time"


# The dataclass generates the `__init__` that scikit-learn requires: it only stores its arguments.
@dataclass(repr=False, eq=False)
class _TreeEstimator(BaseEstimator):  # type: ignore[misc]
    """Base estimator. Parameters are the options of `treecli fit`; None selects the default."""

    algo: str | None = None
    _: KW_ONLY
    max_depth: int | None = None
    max_leaves: int | None = None
    min_leaf: float | str | None = None
    min_split: float | str | None = None
    min_gain: float | None = None
    # As in scikit-learn: the minimum fraction of total weight in a leaf, including class weights.
    min_weight_fraction_leaf: float = 0.0
    criterion: str | None = None
    split: str | None = None
    missing: str | None = None
    prune: str | None = None
    se_rule: float | None = None
    trees: int | None = None
    max_features: int | float | str | None = None
    # Column names in X. The columns of an array are named x0, x1 and so on.
    feature: Sequence[str] | None = None
    ignore: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    numeric: Sequence[str] | None = None
    ordinal: Mapping[str, Sequence[str]] | None = None
    group: str | None = None
    time: str | None = None
    # For example {"income": "down"}, and ["home=rent and income<=100"].
    monotone: Mapping[str, str] | None = None
    force: Sequence[str] | None = None
    pairs: bool | None = None
    # Options for parsing text in X.
    na: Sequence[str] | None = None
    date_format: Sequence[str] | None = None
    keep_na: bool | None = None
    decimal: str | None = None
    thousands: str | None = None
    # None skips the held-out score, because scikit-learn has its own cross-validation.
    folds: int | None = None
    seed: int | None = None
    jobs: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        options = self.get_params(deep=False)
        column_options = {name: options.pop(name) for name in _COLUMN_OPTIONS}
        column_options = {
            name: value for name, value in column_options.items() if value is not None
        }
        self._read_options = ReadOptions.pop_from(options)
        jobs = options.pop("jobs")
        min_fraction = options.pop("min_weight_fraction_leaf")
        if not 0 <= min_fraction <= 0.5:
            raise OptionError(
                f"min_weight_fraction_leaf must be from 0 to 0.5, not {min_fraction}."
            )

        exposure_name = options.pop("exposure", None)
        request = FitRequest.from_options(options, has_exposure=exposure_name is not None)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        table, labels = self._validate_input(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(table, labels)
        self._feature_names = [str(name) for name in getattr(table, "columns", ())]
        self._feature_names = self._feature_names or [
            f"x{index}" for index in range(table.shape[1])
        ]
        target_name = str(getattr(y, "name", None) or "y")
        while target_name.casefold() in map(str.casefold, self._feature_names):
            target_name += "_"
        weights = _validate_sample_weight(sample_weight, len(labels))
        exposure, exposures = self._read_exposures(table, exposure_name)
        if exposure:
            ignored = ColumnOptions.pop_from({"ignore": column_options.get("ignore")}).ignore
            column_options["ignore"] = (*ignored, exposure.name)
        is_usable = weights > 0
        if request.is_poisson and is_regressor(self):
            count_column, counts = self._encode_target(target_name, labels, slice(None))
            count_schema = Schema((), count_column, is_poisson=True, exposure=exposure)
            _, has_count_and_exposure = rows.find_usable_rows(
                count_schema, counts, None, _locate_cell, exposures
            )
            is_usable &= has_count_and_exposure
        row_mask = slice(None) if is_usable.all() else is_usable
        target, targets = self._encode_target(target_name, labels, row_mask)
        if request.implied_task and request.implied_task[0] != target.task:
            raise OptionError(f"{request.implied_task[1]} is not for {target.task}.")
        self._uses_numeric_fast_path = (
            _is_numeric_array(table) and not column_options and self._read_options == ReadOptions()
        )
        with WorkerPool(jobs) as workers:
            if self._uses_numeric_fast_path:
                dataset = _build_dataset_from_array(table[row_mask], self._feature_names, target)
            else:
                dataset = _build_dataset_from_frame(
                    self._to_frame(table)[row_mask],
                    self._read_options,
                    column_options,
                    target,
                    workers,
                )
            # Limits such as min_leaf treat weight as a row count, so a mean below 1 is scaled to 1.
            weights = weights[row_mask] / min(weights[row_mask].mean(), 1)
            weight_column = None if sample_weight is None else Column("sample_weight", "number")
            schema = replace(
                dataset.schema,
                weight=weight_column,
                is_poisson=request.is_poisson,
                exposure=exposure,
            )
            dataset = replace(dataset, schema=schema, targets=targets, weights=weights)
            dataset = rows.convert_to_rates(
                dataset, None if exposures is None else exposures[row_mask]
            )
            rows.check_has_events(dataset)
            dataset = apply_constraints(dataset, request.options)
            request = _limit_leaf_weight(request, dataset, min_fraction)
            fit_function = fitting.fit_unscored if self.folds is None else fitting.fit_and_score
            self.model_ = _prune_underweight_leaves(
                Model.from_core_model(fit_function(dataset, request, workers)), min_fraction
            )
        self._feature_index_by_name = {
            name: index for index, name in enumerate(self._feature_names)
        }
        for note in self.model_.report.notes:
            issue_warning(note)
        return self

    @property
    def feature_importances_(self) -> FloatArray:
        check_is_fitted(self)
        importances = dict.fromkeys(Header("X", self._feature_names).names, 0.0)
        model_importances = self.model_.importance()
        for feature in self.model_.features:
            # The operands of a pair share its importance.
            for column in (columns := feature.operands or (feature,)):
                importances[column.name] += model_importances[feature.name] / len(columns)
        return np.array(list(importances.values()))

    def _read_exposures(
        self, table: Any, name: str | None
    ) -> tuple[Column | None, FloatArray | None]:
        if name is None:
            return None, None
        header = Header("X", self._feature_names)
        name = header.resolve_name(name, "exposure")
        cells = self._to_frame(table).iloc[:, header.indices[name]]
        return Column(name, "number"), cells.to_numpy(np.float64, na_value=np.nan)

    def _encode_target(self, name: str, labels: Any, row_mask: Any) -> tuple[Column, FloatArray]:
        """Return the target column and the encoded targets of the rows selected by `row_mask`."""
        raise NotImplementedError

    def _validate_input(self, X: Any, reset: bool) -> Any:
        """Validate X. Return a pandas DataFrame for a data frame, and an array otherwise."""
        X = convert_to_pandas(X)
        if hasattr(X, "iloc") and X.ndim == 2 and X.size:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan")

    def _to_frame(self, table: Any) -> Any:
        return pd.DataFrame(table).set_axis(self._feature_names, axis=1)

    def _call_model_method(self, method_name: str, X: Any) -> FloatArray:
        """Return the result of the model's method `method_name` for every row of X."""
        check_is_fitted(self)
        table, model = self._validate_input(X, reset=False), self.model_
        predict_function = getattr(model, method_name)
        if not (self._uses_numeric_fast_path and _is_numeric_array(table)):
            frame = self._to_frame(table)
            return np.asarray(
                predicting.apply_to_rows(model, predict_function, frame, False, self._read_options)
            )
        columns = model.schema.input_columns
        feature_indices = [self._feature_index_by_name[column.name] for column in columns]
        values = np.require(widen_floats(table.T[feature_indices]), requirements=["C", "W"])
        values = derive_values(model.features, columns, values)
        with WorkerPool(self.jobs) as workers:
            return np.concatenate(
                map_row_chunks(partial(predict_function, values), np.arange(len(table)), workers)
            )


@dataclass(repr=False, eq=False, kw_only=True)
class TreeClassifier(ClassifierMixin, _TreeEstimator):  # type: ignore[misc]
    """A tree, forest or AdaBoost classifier. After `fit`, `model_` is the `treecli.Model`."""

    class_weight: str | Mapping[Any, float] | None = None
    positive: object = None
    confidence: float | None = None
    learning_rate: float | None = None
    time_limit: float | None = None

    def predict(self, X: Any) -> Any:
        predicted_codes = self._call_model_method("predict_encoded", X).astype(np.int64)
        return self.classes_[self._class_indices[predicted_codes]]

    def predict_proba(self, X: Any) -> FloatArray:
        model_probabilities = self._call_model_method("predict_probabilities", X)
        probabilities = np.zeros((len(model_probabilities), len(self.classes_)))
        # Round, so that classes that tie in `predict` have exactly equal probabilities.
        probabilities[:, self._class_indices] = model_probabilities.round(_PROBABILITY_DIGITS)
        return probabilities

    def _encode_target(self, name: str, labels: Any, row_mask: Any) -> tuple[Column, FloatArray]:
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        self.classes_, label_indices = np.unique(labels, return_inverse=True)
        if len(self.classes_) > limits.MAX_CLASSES:
            raise DataError(
                f"y has over {limits.MAX_CLASSES:,} classes. For a continuous y, use TreeRegressor."
            )
        # Codes follow sorted order, so that a tie goes to the lowest class, as with argmax.
        self._class_indices, codes = np.unique(label_indices[row_mask], return_inverse=True)
        categories = tuple(map(str, self.classes_[self._class_indices]))
        source_type = _SOURCE_TYPE_BY_DTYPE_KIND.get(labels.dtype.kind, "text")
        return Column(name, "category", categories, held_as=source_type), codes.astype(np.float64)


@dataclass(repr=False, eq=False, kw_only=True)
class TreeRegressor(RegressorMixin, _TreeEstimator):  # type: ignore[misc]
    """A tree or forest regressor. After `fit`, `model_` is the `treecli.Model`."""

    # A column of X. With it, y holds events, and `predict` returns events per unit of exposure.
    exposure: str | None = None

    def predict(self, X: Any) -> FloatArray:
        return self._call_model_method("predict_encoded", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² or, for a Poisson model, the share of deviance explained."""
        rates = self.predict(X)
        if not self.model_.schema.is_poisson:
            return float(r2_score(y, rates, sample_weight=sample_weight))
        weights, targets = _validate_sample_weight(sample_weight, len(rates)), column_or_1d(y)
        exposures = self._read_exposures(self._validate_input(X, reset=False), self.exposure)[1]
        if exposures is not None:
            weights, targets = weights * exposures, targets / np.where(exposures, exposures, 1)
        return float(d2_tweedie_score(targets, rates, sample_weight=weights, power=1))

    def _encode_target(self, name: str, labels: Any, row_mask: Any) -> tuple[Column, FloatArray]:
        targets = check_array(labels, ensure_2d=False, dtype=np.float64, input_name="y")
        if np.abs(targets).max() > limits.MAX_MAGNITUDE:
            raise DataError(f"y has a value beyond {limits.MAX_MAGNITUDE:g}. Rescale it.")
        return Column(name, "number"), np.array(targets[row_mask])


def _locate_cell(column_name: str, row_index: int) -> Cell:
    return Cell(f"Row {row_index:,}", column_name, "")


def _limit_leaf_weight(request: FitRequest, dataset: Dataset, min_fraction: float) -> FitRequest:
    """Increase `min_leaf` so that every leaf has `min_fraction` of the total effective weight.

    The worst case is a leaf that contains only the class with the lowest class weight.
    """
    if not min_fraction or request.algo == "optimal":
        return request
    total_weight = float(dataset.weights.sum())
    min_leaf = min_fraction * total_weight
    # Ensembles are grown without class weights.
    if request.class_weight and request.algo not in ("forest", "adaboost"):
        dataset = apply_class_options(
            dataset, request, np.bincount(dataset.targets.astype(int), dataset.weights)
        )
        min_leaf = min_fraction * float(
            dataset.effective_weights.sum() / (dataset.effective_weights / dataset.weights).min()
        )
    options = request.resolve_fractional_limits(total_weight).options
    min_leaf = max(min_leaf, options.get("min_leaf", 1))
    return replace(request, options={**options, "min_leaf": min_leaf})


def _prune_underweight_leaves(model: Model, min_fraction: float) -> Model:
    """Collapse each node that has a child with under `min_fraction` of the root's weight.

    This covers the splits that `min_leaf` does not constrain: optimal and multiway splits.
    """
    if not min_fraction or model.is_ensemble:
        return model
    tree = model.tree
    is_underweight = (tree.weight < min_fraction * tree.weight[0]).astype(np.float64)
    return model.replace_tree(
        tree.collapse_nodes(tree.sum_children(is_underweight) > 0), is_on_pruning_path=False
    )


def _validate_sample_weight(sample_weight: Any, row_count: int) -> FloatArray:
    if sample_weight is None:
        return np.ones(row_count)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (row_count,):
        raise DataError(
            f"sample_weight has the shape {weights.shape}, and X has {row_count:,} rows."
        )
    if weights.min() < 0 or weights.max() > limits.MAX_MAGNITUDE:
        raise DataError(f"sample_weight must be from 0 to {limits.MAX_MAGNITUDE:g}.")
    if not weights.any():
        raise DataError("Every sample weight is zero, so there are no rows to learn from.")
    return np.asarray(weights)


def _is_numeric_array(table: Any) -> bool:
    return isinstance(table, np.ndarray) and table.dtype.kind in "biuf"


def _build_dataset_from_array(table: Any, names: list[str], target: Column) -> Dataset:
    """Return a features-only Dataset from a numeric array, skipping type inference for speed."""
    values = np.require(widen_floats(table.T), requirements=["C", "W"])
    missing_flags = np.isnan(values.min(axis=1)).tolist()
    features = tuple(
        Column(name, "number", has_gaps=has_missing)
        for name, has_missing in zip(names, missing_flags, strict=True)
    )
    return Dataset(Schema(features, target), values, np.empty(0), np.empty(0))


def _build_dataset_from_frame(
    frame: Any,
    read_options: ReadOptions,
    options: dict[str, Any],
    target: Column,
    workers: WorkerPool,
) -> Dataset:
    """Return a Dataset whose feature types are inferred as in `treecli.fit`.

    The targets are placeholders, so that the reader never parses or rewrites the labels.
    """
    column_options = ColumnOptions.pop_from(
        options | {"target": target.name, "task": "regression", "as_given": True}
    )
    frame = frame.assign(**{target.name: 0.0})
    dataset = read_training_data(
        frame, read_options, column_options, None, workers, Observer()
    ).dataset
    return replace(dataset, schema=replace(dataset.schema, target=target))
