"""Stream a table, and compare its rows with a model's training rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from treecli.core.evaluate.drift import DriftCounts, DriftReport, uses_row_weights
from treecli.core.model.model import Model
from treecli.core.workers import WorkerPool
from treecli.data import rows
from treecli.data.encode import ColumnReader, FeatureEncoder, UnseenValues
from treecli.data.options import ReadOptions
from treecli.data.sources.table_source import TableSource
from treecli.data.table import Table
from treecli.errors import DataError, ModelError
from treecli.messages import quote_text
from treecli.observer import Observer


def measure_drift(model: Model, data: Any, options: ReadOptions, observer: Observer) -> DriftReport:
    if model.features and not model.report.distributions:
        problem = (
            "The model was saved by treecli 0.2 or earlier, and has no training distributions."
        )
        if model.is_ensemble:
            raise ModelError(f"{problem} Fit it again.")
        observer.note(f"{problem} To compare the features too, fit it again.")
    encoder = FeatureEncoder(replace(model.schema, features=model.schema.input_columns), options)
    source = TableSource.from_data(
        data, options, model.schema.required_column_names, is_single_pass=True
    )
    weight = model.schema.weight if uses_row_weights(model) else None
    weight_notes = [f"Rows are weighted by {quote_text(weight.name)}."] if weight else []
    if weight and source.header.find_index(weight.name) is None:
        weight_notes = [
            f"The training shares are weighted by {quote_text(weight.name)}, which this table "
            "lacks. Each row counts once, so the weights alone may show as drift."
        ]
        weight = None

    def count_block(table: Table) -> tuple[DriftCounts, UnseenValues]:
        (values, unseen), weights = encoder.encode_features(table), None
        if weight:
            ColumnReader(weight, options).read_column(table, weights := np.empty(table.row_count))
            rows.check_weights(
                weight, "a weight", weights, np.ones(len(weights), bool), table.get_cell
            )
        return DriftCounts.from_values(model, values, weights), unseen

    counts, all_unseen = None, UnseenValues()
    with WorkerPool(None, observer.progress) as workers:
        for (block_counts, unseen), _ in source.map_blocks(count_block, workers, "Reading"):
            counts = block_counts if counts is None else counts + block_counts
            all_unseen.update(unseen)
    if counts is None or not counts.moments.all():
        raise DataError(f"{source.header.source} has no rows to compare.")
    for note in (*source.notes, *all_unseen.format_notes(), *weight_notes):
        observer.note(note)
    return counts.make_report(model)
