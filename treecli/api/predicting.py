"""A model's predictions for a table, as pandas objects."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from treecli.core.arrays import FloatArray
from treecli.core.model.model import Model
from treecli.core.schema import Column
from treecli.core.tree.traversal import map_row_chunks
from treecli.core.workers import WorkerPool
from treecli.data.encode import FeatureEncoder, UnseenValues
from treecli.data.labeled import read_exposures
from treecli.data.options import ReadOptions
from treecli.data.sources.table_source import TableSource
from treecli.data.table import Table
from treecli.errors import OptionError
from treecli.observer import issue_warning
lazy from treecli.core.model.reasons import ReasonFinder
lazy from treecli.output.text.reasons import build_reason_columns, list_reason_names


def predict(model: Model, data: Any, strict: bool, read_options: ReadOptions) -> pd.Series:
    predictions = apply_to_rows(model, model.predict_encoded, data, strict, read_options)
    return _make_prediction_series(model, predictions, data)


def predict_reasons(
    model: Model, data: Any, strict: bool, read_options: ReadOptions, reason_count: int
) -> pd.DataFrame:
    finder = ReasonFinder(model, reason_count)

    def explain_block(table: Table, values: FloatArray, _: WorkerPool) -> pa.Table:
        columns = [model.predict_encoded(values), *build_reason_columns(finder, table, values)]
        return pa.table(columns, ["prediction", *list_reason_names(reason_count)])

    frame = pa.concat_tables(
        _map_blocks(model, explain_block, data, strict, read_options)
    ).to_pandas()
    predictions = _make_prediction_series(model, frame["prediction"].to_numpy(), data)
    return frame.set_axis(predictions.index).assign(prediction=predictions.array)


def _make_prediction_series(model: Model, predictions: Any, data: Any) -> pd.Series:
    if not model.is_regression:
        predictions = make_label_array(model.target)[predictions.astype(np.int64)]
    return pd.Series(predictions, _get_frame_index(data), name="prediction", copy=False)


def predict_proba(model: Model, data: Any, strict: bool, read_options: ReadOptions) -> pd.DataFrame:
    if model.is_regression:
        raise OptionError("A regression tree has no class probabilities.")
    probabilities = apply_to_rows(model, model.predict_probabilities, data, strict, read_options)
    sorted_codes = model.target.sorted_codes
    return pd.DataFrame(
        probabilities[:, sorted_codes],
        _get_frame_index(data),
        make_label_array(model.target)[sorted_codes],
    )


def predict_leaf(model: Model, data: Any, strict: bool, read_options: ReadOptions) -> pd.Series:
    leaf_numbers = apply_to_rows(model, model.predict_leaf_numbers, data, strict, read_options)
    return pd.Series(leaf_numbers, _get_frame_index(data), "Int64", "leaf").mask(leaf_numbers == 0)


def predict_expected(model: Model, data: Any, strict: bool, read_options: ReadOptions) -> pd.Series:
    if not model.schema.exposure:
        raise OptionError("Expected events need a model that was fitted with --exposure.")

    def predict_block(table: Table, values: FloatArray, _: WorkerPool) -> FloatArray:
        return model.predict_encoded(values) * read_exposures(model.schema, table, read_options)

    expected = np.concatenate(_map_blocks(model, predict_block, data, strict, read_options))
    return pd.Series(expected, _get_frame_index(data), name="expected", copy=False)


def apply_to_rows(
    model: Model, function: Callable[..., Any], data: Any, strict: bool, read_options: ReadOptions
) -> Any:
    """Apply `function(values, row_indices)` to each chunk of `data` and concatenate the results."""

    def predict_block(table: Table, values: FloatArray, workers: WorkerPool) -> list[Any]:
        return map_row_chunks(partial(function, values), np.arange(table.row_count), workers)

    blocks = _map_blocks(model, predict_block, data, strict, read_options)
    return np.concatenate([chunk for chunks in blocks for chunk in chunks])


def _map_blocks[Result](
    model: Model,
    function: Callable[[Table, FloatArray, WorkerPool], Result],
    data: Any,
    strict: bool,
    read_options: ReadOptions,
) -> list[Result]:
    """Return `function(table, feature values, workers)` for each block, and issue any warnings."""
    encoder, results, all_unseen = (
        FeatureEncoder(model.schema, read_options, strict),
        [],
        UnseenValues(),
    )
    source = TableSource.from_data(
        data, read_options, model.schema.required_column_names, is_single_pass=True
    )
    with WorkerPool() as workers:

        def encode_block(table: Table) -> tuple[Result, UnseenValues]:
            values, unseen = encoder.encode_features(table, workers)
            return function(table, values, workers), unseen

        for (result, unseen), _ in source.map_blocks(encode_block, workers, "Predicting"):
            results.append(result)
            all_unseen.update(unseen)
    for note in (*source.notes, *all_unseen.format_notes()):
        issue_warning(note)
    return results


def _get_frame_index(data: Any) -> Any:
    return data.index if isinstance(data, pd.DataFrame) else None


def make_label_array(target: Column) -> Any:
    """Return the class labels in their original type, as an array indexed by class code."""
    if target.held_as == "text":
        return pd.array(target.categories, pd.api.types.pandas_dtype("str"))
    if target.held_as == "interval":
        closed_by_brackets = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}
        return pd.array(
            [
                pd.Interval(*bounds, closed_by_brackets[text[0] + text[-1]])
                for text, bounds in zip(target.categories, target.interval_bounds, strict=True)
            ]
        )
    if target.held_as == "datetime":
        return pd.array(target.labels)
    return np.array(target.labels)
