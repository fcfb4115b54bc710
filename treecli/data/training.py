"""Build the training dataset from an encoded table."""

from dataclasses import dataclass, replace

import numpy as np

from treecli.core.arrays import BoolArray, FloatArray, IntArray
from treecli.core.dataset import Dataset
from treecli.core.evaluate import entities
from treecli.core.workers import WorkerPool
from treecli.data import rows
from treecli.data.encoded_table import EncodedTable
from treecli.data.groups import group_by_entity, group_by_repeated_text
from treecli.data.sources.table_source import TableSource
from treecli.data.statistics import DatasetStatistics
from treecli.errors import DataError
from treecli.messages import quote_text


@dataclass(frozen=True)
class TrainingData:
    dataset: Dataset
    # The reason for excluding each non-feature column, by name.
    left_out: dict[str, str]
    notes: list[str]


def build_training_data(
    table_source: TableSource, table: EncodedTable, as_given: bool, workers: WorkerPool
) -> TrainingData:
    """Build the dataset from the usable rows. This consumes `table`, whose buffer is reused."""
    inferred, schema = table.inferred, table.inferred.schema
    weights = table.get_values(schema.weight) if schema.weight else None
    exposures = table.get_values(schema.exposure) if schema.exposure else None
    masks = rows.find_usable_rows(
        schema, table.get_values(schema.target), weights, table_source.locate_cell, exposures
    )
    statistics = DatasetStatistics.from_rows(
        schema,
        [table.get_values(column) for column in schema.features],
        table.get_values(schema.target),
        weights,
        masks,
        {name: table.group_keys[name] for name in inferred.group_names},
        is_whole_table=True,
    )
    plan = statistics.plan_training(table_source.header.source, inferred, as_given)
    is_usable, group_name, notes = masks[1], plan.group_name, [*table_source.notes, *plan.notes]
    times = _extract_times(table_source, table, is_usable)
    for column, column_statistics in zip(
        (*schema.features, schema.target), statistics.columns, strict=False
    ):
        if column.is_nominal:
            _renumber_categories(
                table.get_values(column), len(column.categories), column_statistics.codes
            )
    targets = table.get_values(schema.target)
    targets = targets.copy() if is_usable.all() else targets[is_usable]
    weights = np.ones(len(targets)) if weights is None else weights[is_usable] / plan.mean_weight
    exposures = None if exposures is None else exposures[is_usable]
    groups = rows.factorize_groups(table.group_keys[group_name][is_usable]) if group_name else None
    column_indices = [table.column_indices[column.name] for column in plan.schema.features]
    values = table.buffer.pack_columns(column_indices, None if is_usable.all() else is_usable)
    dataset = Dataset(
        plan.schema, values, targets, weights, groups=groups, times=times, group_name=group_name
    )
    dataset = rows.convert_to_rates(dataset, exposures)
    rows.check_has_events(dataset)
    if group_name is None and times is None and not as_given:
        dataset = group_by_entity(
            dataset, dataset.row_count, inferred.named_features, plan.left_out, notes, workers
        )
        if dataset.group_name is None:
            keys = {name: table.group_keys[name][is_usable] for name in inferred.repeated_names}
            dataset = group_by_repeated_text(dataset, keys, plan.left_out, notes)
    elif group_name and inferred.left_out.get(group_name) == "identifier":
        is_ambiguous = entities.is_target_determined_by_groups(dataset)
        dataset = replace(dataset, ambiguous_column_name=group_name if is_ambiguous else None)
    return TrainingData(dataset, plan.left_out, notes)


def _renumber_categories(values: FloatArray, category_count: int, kept_codes: IntArray) -> None:
    """Replace each code in place with its index in `kept_codes`, or NaN if it is not there."""
    new_codes = np.full(category_count + 1, np.nan)
    new_codes[kept_codes] = np.arange(len(kept_codes))
    values[:] = new_codes[np.fmin(values, category_count).astype(np.int64)]


def _extract_times(
    table_source: TableSource, table: EncodedTable, is_usable: BoolArray
) -> FloatArray | None:
    """Return the --time values of the usable rows, or None if there is no time column."""
    column = table.inferred.time
    if column is None:
        return None
    times = table.get_values(column)
    if (is_missing := is_usable & np.isnan(times)).any():
        raise table_source.locate_cell(column.name, int(is_missing.argmax())).make_error(
            "is missing, but --time needs a value in every row. Fill it in, or delete the row."
        )
    times = times[is_usable]
    if times.min() == times.max():
        raise DataError(
            f"--time needs earlier and later rows, but {quote_text(column.name)} "
            "has only one value."
        )
    return times
