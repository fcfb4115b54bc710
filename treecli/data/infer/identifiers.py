"""Detect identifier and row-counter columns, on which a tree would overfit."""

import re

from treecli.core.evaluate.entities import MIN_REPEATED_FRACTION
from treecli.core.schema import Column
from treecli.data.infer.profile import ColumnProfile

_IDENTIFIER_NAME_PATTERN = re.compile(
    r"(?i:(^|[^a-z])(id|uuid|guid|identifier)$|^id[^a-z]|^(row|user|customer|client|patient|subject|account|member|order)id$"
    r"|^unnamed: 0$|^row.?names?$)"
    r"|[a-z]I[dD]$|(编号|編號|序号|序號|学号|學號|工号|番号)$"
)
_INDEX_NAME_PATTERN = re.compile(
    r"(?i)index|idx|level_0|row[ _.]?(no|num|number|index)?|serial|行号"
)
_COUNTER_NAME_PATTERN = re.compile(
    r"(?i)#|(day|no|nr|num|number|n°|index|idx|sn|s\.? ?no|serial"
    r"|(row|case|record|obs|observation|sample|example|instance|item)[ _.]?(no|num|number)?)\.?"
    r"|样本|样例|行号"
)
# With fewer distinct values, a column such as region_id is an ordinary feature.
_MIN_GROUP_COUNT = 20
# Below 1, so that a few duplicate rows do not hide an identifier.
_MIN_UNIQUE_FRACTION = 0.95


def has_identifier_name(name: str) -> bool:
    return bool(_IDENTIFIER_NAME_PATTERN.search(name))


def is_nearly_unique(profile: ColumnProfile) -> bool:
    cell_count, distinct_count = profile.non_missing_count, profile.distinct_count
    return (
        distinct_count >= cell_count * _MIN_UNIQUE_FRACTION
        or distinct_count == cell_count - 1 >= 10
    )


def is_identifier(column: Column, profile: ColumnProfile, is_unnamed_first: bool) -> bool:
    """Return whether the column has a nearly unique value per row, regardless of row order."""
    cell_count, distinct_count = profile.non_missing_count, profile.distinct_count
    has_identifier_header = is_unnamed_first or has_identifier_name(column.name)
    is_unique = is_nearly_unique(profile)
    if column.kind == "category":
        return (is_unique and cell_count >= (3 if has_identifier_header else 10)) or (
            cell_count >= 40 and distinct_count * 2 > cell_count
        )
    if not (is_unique and cell_count >= 2 and _is_integer_column(column, profile)):
        return False
    if has_identifier_header or (cell_count >= 10 and _INDEX_NAME_PATTERN.fullmatch(column.name)):
        return True
    # The range may exceed the non-missing count, because a missing cell may be a lost number.
    is_consecutive = (
        0 < profile.max_value - profile.min_value < min(profile.row_count, 2 * cell_count)
    )
    if _COUNTER_NAME_PATTERN.fullmatch(column.name):
        return is_consecutive
    return is_consecutive and cell_count >= 50 and profile.min_value in (0, 1)


def is_group_candidate(column: Column | None, profile: ColumnProfile) -> bool:
    """Return whether the column has an identifier's name and many values, which may repeat.

    `column` is None if its type was not inferred, because it is not a feature.
    """
    has_identifier_type = (
        not column or column.kind == "category" or _is_integer_column(column, profile)
    )
    return (
        has_identifier_type
        and profile.distinct_count >= _MIN_GROUP_COUNT
        and has_identifier_name(profile.name)
    )


def is_repeated_text(column: Column, profile: ColumnProfile) -> bool:
    """Return whether the column has too many values for a feature, yet repeats like a group key."""
    return (
        column.kind == "category"
        and is_identifier(column, profile, is_unnamed_first=False)
        and profile.distinct_count <= (1 - MIN_REPEATED_FRACTION) * profile.non_missing_count
    )


def _is_integer_column(column: Column, profile: ColumnProfile) -> bool:
    """Return whether the column holds unitless integers. Above 1e20, every float is integral."""
    is_unitless_number = column.kind == "number" and not column.unit
    return (
        is_unitless_number
        and profile.is_integer
        and max(-profile.min_value, profile.max_value) <= 1e20
    )
