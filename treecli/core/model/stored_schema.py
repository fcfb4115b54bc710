"""Serialization and validation of the schema."""

from typing import Literal

import msgspec

from treecli.core.model.validation import require
from treecli.core.schema import (
    MILLISECONDS_PER_DAY,
    Column,
    ColumnKind,
    PairOperator,
    Schema,
    SourceType,
)


class StoredColumn(msgspec.Struct, forbid_unknown_fields=True):
    """New fields need a default, so that older model files still load."""

    name: str
    kind: ColumnKind
    categories: tuple[str, ...]
    missing: tuple[str, ...]
    has_gaps: bool
    decimal: Literal[".", ","]
    thousands: Literal["", ".", ",", "'", "_", " "]
    unit: str
    date_format: str
    date_step: int
    held_as: SourceType
    ordered: bool = False
    odd_is_missing: bool = False
    more_date_formats: tuple[str, ...] = ()
    parentheses: bool = False
    is_count: bool | msgspec.UnsetType = msgspec.UNSET
    monotone: Literal[-1, 0, 1] | msgspec.UnsetType = msgspec.UNSET
    operator: PairOperator | msgspec.UnsetType = msgspec.UNSET
    operands: tuple[StoredColumn, ...] | msgspec.UnsetType = msgspec.UNSET

    def __post_init__(self) -> None:
        # UNSET omits a key, so these are serialized only if they are set.
        for name in ("is_count", "monotone", "operator", "operands"):
            setattr(self, name, getattr(self, name) or msgspec.UNSET)


class StoredSchema(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    features: tuple[StoredColumn, ...]
    target: StoredColumn
    weight: StoredColumn | None
    positive: int | None
    is_poisson: bool = False
    exposure: StoredColumn | None = None

    @staticmethod
    def from_schema(schema: Schema) -> StoredSchema:
        return msgspec.convert(schema, StoredSchema, from_attributes=True)

    def to_schema(self) -> Schema:
        schema = msgspec.convert(msgspec.to_builtins(self), Schema)
        _check_schema(schema)
        return schema


def _check_schema(schema: Schema) -> None:
    other_columns = filter(None, [schema.target, schema.weight, schema.exposure])
    for column in (*schema.input_columns, *other_columns):
        _check_column(column)
        require(not column.operands, f"column {column.name!r} must not have operands")
    for column in schema.features:
        _check_column(column)
    require(
        schema.target.kind == "number" if schema.is_poisson else not schema.exposure,
        "schema.exposure requires is_poisson, which requires a target of kind number",
    )
    names = {feature.name for feature in schema.features}
    require(len(names) == len(schema.features), "schema.features has duplicate names")
    require(schema.target.kind != "date", "schema.target must not have kind date")
    class_codes = range(len(schema.target.categories))
    require(
        schema.positive is None or schema.positive in class_codes,
        f"schema.positive is {schema.positive}, which is not a class index",
    )


def _check_column(column: Column) -> None:
    operand_kinds = [operand.kind for operand in column.operands]
    is_valid_pair = column.kind == "number" and (
        operand_kinds == ["number"] * 2
        or (operand_kinds == ["date"] * 2 and column.operator == "-")
    )
    require(
        is_valid_pair if column.operator else not operand_kinds,
        f"operator and operands are inconsistent in column {column.name!r}",
    )
    categories = column.categories
    is_consistent = bool(categories) == (column.kind == "category") and (
        categories or not column.ordered
    )
    require(
        is_consistent,
        f"categories or ordered conflicts with kind {column.kind} in column {column.name!r}",
    )
    require(
        column.kind == "number" or not column.is_count,
        f"is_count conflicts with kind {column.kind} in column {column.name!r}",
    )
    require(
        len(set(categories)) == len(categories),
        f"categories has duplicates in column {column.name!r}",
    )
    require(
        column.date_step in (1, 1000, MILLISECONDS_PER_DAY),
        f"date_step {column.date_step} is invalid in column {column.name!r}",
    )
    require(
        column.decimal != column.thousands,
        f"decimal and thousands are both {column.decimal!r} in column {column.name!r}",
    )
    # The unit's characters are inserted into a regular expression character class.
    require(
        len(column.unit) <= 16 and not set(column.unit) & set("[]^\\*"),
        f"unit is over 16 characters or contains one of []^\\* in column {column.name!r}",
    )
    try:
        has_valid_labels = len(set(column.labels)) == len(column.sorted_codes)
    except ValueError, TypeError:
        has_valid_labels = False
    require(
        has_valid_labels,
        f"categories are not distinct values of the held_as type in column {column.name!r}",
    )
