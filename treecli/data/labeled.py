"""Read labeled rows with a model's schema, to evaluate the model on them."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from treecli.core import limits
from treecli.core.arrays import FloatArray
from treecli.core.dataset import Dataset
from treecli.core.schema import Schema
from treecli.core.workers import WorkerPool
from treecli.data import rows
from treecli.data.column_buffer import ColumnBuffer
from treecli.data.encode import ColumnReader, FeatureEncoder, UnseenValues
from treecli.data.options import ReadOptions
from treecli.data.sources.table_source import TableSource
from treecli.data.table import Header, Table
from treecli.errors import DataError
from treecli.messages import format_list, pluralize, quote_text


@dataclass
class LabeledCounts:
    """Row counts, new classes and unseen values, accumulated over blocks of labeled rows."""

    row_count: int = 0
    labeled_count: int = 0
    usable_count: int = 0
    has_known_class: bool = False
    # Classes that the model never saw, in order of first appearance.
    new_classes: list[str] = field(default_factory=list)
    unseen: UnseenValues = field(default_factory=UnseenValues)

    def update(self, other: LabeledCounts) -> None:
        self.row_count += other.row_count
        self.labeled_count += other.labeled_count
        self.usable_count += other.usable_count
        self.has_known_class |= other.has_known_class
        self.new_classes = list(dict.fromkeys(self.new_classes + other.new_classes))
        self.unseen.update(other.unseen)

    def extend_schema(self, source: str, schema: Schema) -> tuple[Schema, list[str]]:
        """Return `schema` with the new classes appended, and notes. Raise if no row is usable."""
        target, new_classes, notes = schema.target, self.new_classes, self.unseen.format_notes()
        if not self.row_count:
            raise DataError(f"{source} has column names but no rows.")
        if new_classes and (len(new_classes) > limits.MAX_CLASSES or not self.has_known_class):
            raise DataError(
                f"{source}: {quote_text(target.name)} has {format_list(new_classes, 3)}, "
                f"but the model's classes are {format_list(target.categories, 3)}."
            )
        zero_weight_count = self.labeled_count - self.usable_count
        rows.check_usable_rows(source, target, self.usable_count, zero_weight_count)
        if new_classes:
            notes.append(
                f"The model has never seen the class {format_list(new_classes)}: "
                "those rows are errors."
            )
        if unlabeled_count := self.row_count - self.labeled_count:
            notes.append(f"Left out {pluralize(unlabeled_count, 'row')} without a target.")
        if schema.weight:
            notes.append(f"Rows are weighted by {quote_text(schema.weight.name)}.")
        return replace(
            schema, target=replace(target, categories=(*target.categories, *new_classes))
        ), notes


class LabeledBlock(NamedTuple):
    # The usable rows. `groups` holds hash keys, and new classes are coded in the order of
    # `counts.new_classes`.
    dataset: Dataset
    counts: LabeledCounts


def renumber_classes(
    targets: FloatArray, block_classes: list[str], merged_classes: list[str], known_class_count: int
) -> FloatArray:
    """Recode new classes from their order in `block_classes` to that in `merged_classes`.

    Codes below `known_class_count` are unchanged.
    """
    if not block_classes:
        return targets
    codes_by_label = {
        label: known_class_count + index for index, label in enumerate(merged_classes)
    }
    return np.array(
        [*range(known_class_count), *map(codes_by_label.get, block_classes)], np.float64
    )[targets.astype(np.int64)]


def read_exposures(schema: Schema, table: Table, options: ReadOptions) -> FloatArray:
    """Return the exposure of each row, or NaN where it is missing."""
    assert schema.exposure is not None
    table.header.resolve_name(schema.exposure.name, "the exposure")
    exposures = np.empty(table.row_count)
    ColumnReader(schema.exposure, options).read_column(table, exposures)
    is_checked = ~np.isnan(exposures)
    rows.check_weights(schema.exposure, "an exposure", exposures, is_checked, table.get_cell)
    return exposures


class LabeledReader:
    def __init__(
        self,
        schema: Schema,
        read_options: ReadOptions,
        headers: list[Header],
        group_name: str | None,
    ) -> None:
        """Use the weight column if the first header has it, and the group column if all do."""
        if schema.weight and headers[0].find_index(schema.weight.name) is None:
            schema = replace(schema, weight=None)
        has_groups = group_name and all(
            header.find_index(group_name) is not None for header in headers
        )
        self.schema, self.encoder = schema, FeatureEncoder(schema, read_options)
        self.group_name = group_name if has_groups else None

    def read_block(self, table: Table, workers: WorkerPool | None = None) -> LabeledBlock:
        schema, options = self.schema, self.encoder.options
        values, unseen = self.encoder.encode_features(table, workers)
        table.header.resolve_name(schema.target.name, "the target")
        targets, weights = np.ones((2, table.row_count))
        invalid = ColumnReader(schema.target, options).read_column(table, targets)
        if schema.weight:
            ColumnReader(schema.weight, options).read_column(table, weights)
        exposures = read_exposures(schema, table, options) if schema.exposure else None
        is_labeled, is_usable = rows.find_usable_rows(
            schema, targets, weights, table.get_cell, exposures
        )
        group_keys = None
        if self.group_name:
            group_keys = rows.hash_group_keys(table.get_cells(self.group_name), options).view(
                np.int64
            )
        dataset = Dataset(schema, values, targets, weights, groups=group_keys)
        counts = LabeledCounts(
            table.row_count,
            int(np.count_nonzero(is_labeled)),
            int(np.count_nonzero(is_usable)),
            bool((targets < len(schema.target.categories)).any()),
            invalid.texts if invalid and schema.target.categories else [],
            unseen,
        )
        dataset = dataset if is_usable.all() else dataset.select_rows(is_usable)
        exposures = None if exposures is None else exposures[is_usable]
        return LabeledBlock(rows.convert_to_rates(dataset, exposures), counts)

    def read_table(
        self, table_source: TableSource, workers: WorkerPool
    ) -> tuple[Dataset, list[str]]:
        """Return the rows that have a target, and notes."""
        feature_count = len(self.schema.features)
        known_class_count = len(self.schema.target.categories)
        buffer = ColumnBuffer(table_source.header.source, feature_count + 2)
        counts = LabeledCounts()
        group_keys = []
        blocks = table_source.map_blocks(
            lambda table: self.read_block(table, workers), workers, "Reading"
        )
        for (dataset, block_counts), progress in blocks:
            counts.update(block_counts)
            targets = renumber_classes(
                dataset.targets, block_counts.new_classes, counts.new_classes, known_class_count
            )
            block = buffer.append_rows(dataset.row_count, progress)
            block[:feature_count] = dataset.values
            block[feature_count] = targets
            block[feature_count + 1] = dataset.weights
            group_keys += [] if dataset.groups is None else [dataset.groups.view(np.uint64)]
        schema, notes = counts.extend_schema(table_source.header.source, self.schema)
        targets, weights = buffer[feature_count].copy(), buffer[feature_count + 1].copy()
        groups = rows.factorize_groups(np.concatenate(group_keys)) if group_keys else None
        values = buffer.pack_columns(range(feature_count), None)
        dataset = Dataset(
            schema, values, targets, weights, groups=groups, group_name=self.group_name
        )
        return dataset, [*table_source.notes, *notes]
