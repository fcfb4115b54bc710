"""Infer the formats of a date column."""

from collections.abc import Sequence
from dataclasses import replace

from treecli.core.schema import MILLISECONDS_PER_DAY, Column
from treecli.data.dates import ISO
from treecli.data.infer.profile import ColumnProfile

# The start of 2030, in epoch milliseconds. strptime maps the years 00-68 to 2000-2068, but from 30
# on, 19xx is equally likely.
_AMBIGUOUS_CENTURY_START = (2030 - 1970) * 365.25 * MILLISECONDS_PER_DAY
INVALID_DATE_MESSAGE = (
    "which does not read as one of its dates. Use --date-format, or --na if it is missing."
)


def infer_date_column(
    column: Column, profile: ColumnProfile, provided_formats: Sequence[str]
) -> Column:
    """Return `column` with date formats that parse every cell, preferring `provided_formats`."""

    def count_unparsed_rows(formats: Sequence[str]) -> int:
        type_counts = profile.non_missing_counts.items()
        return sum(
            type_count.row_count
            for candidates, type_count in type_counts
            if candidates.date_formats.isdisjoint(formats)
        )

    usable_formats = [
        date_format for date_format in provided_formats if date_format in profile.date_ranges
    ]
    detected_formats = sorted(
        profile.date_ranges.keys() - set(provided_formats), key=_get_format_priority
    )
    # ISO dates are accepted in addition to the provided formats, as they are at prediction time.
    provided_choices = [
        *([date_format] for date_format in usable_formats),
        *([[*usable_formats, ISO]] if usable_formats else []),
    ]
    choices = [*provided_choices, *([date_format] for date_format in detected_formats)] or [[ISO]]
    formats = min(choices, key=count_unparsed_rows)
    if count_unparsed_rows(formats):
        expected_formats = provided_choices[-1] if provided_choices else formats
        invalid_cells = next(
            type_count
            for candidates, type_count in profile.non_missing_counts.items()
            if candidates.date_formats.isdisjoint(expected_formats)
        )
        raise invalid_cells.first_cell.make_value_error(
            f"{INVALID_DATE_MESSAGE} For the whole column, see --categorical."
        )
    if formats not in provided_choices:
        _reject_ambiguous_dates(
            profile,
            formats[0],
            [
                date_format
                for date_format in detected_formats
                if not count_unparsed_rows([date_format])
            ],
        )
    step = min(
        profile.date_ranges[date_format].step
        for date_format in formats
        if date_format in profile.date_ranges
    )
    extra_formats = tuple(date_format for date_format in formats[1:] if date_format != ISO)
    return replace(column, date_format=formats[0], more_date_formats=extra_formats, date_step=step)


def _starts_with_year(date_format: str) -> bool:
    return "%y" in date_format.partition("%d")[0]


def _get_format_priority(date_format: str) -> tuple[bool, bool, str]:
    """Return a sort key that puts ISO first and formats starting with a two-digit year last."""
    return date_format != ISO, _starts_with_year(date_format), date_format


def _reject_ambiguous_dates(
    profile: ColumnProfile, best_format: str, matching_formats: list[str]
) -> None:
    """Raise DataError if the field order or the century is ambiguous.

    `matching_formats` all parse every cell, and start with `best_format`.
    """
    best_range = profile.date_ranges[best_format]
    cell = next(iter(profile.non_missing_counts.values())).first_cell
    for other_format in matching_formats[1:] if best_format != ISO else []:
        other_range = profile.date_ranges[other_format]
        is_year_first = _starts_with_year(other_format)
        # Parsing days as years widens the date range, which rules out that format.
        if not (
            is_year_first and other_range.high - other_range.low > best_range.high - best_range.low
        ):
            raise cell.make_value_error(
                f"where day and {'year' if is_year_first else 'month'} could swap. "
                f"Use --date-format '{best_format}' or '{other_format}'."
            )
    if "%y" in best_format and best_range.high >= _AMBIGUOUS_CENTURY_START:
        raise cell.make_error(
            "has two-digit years from 30 to 68, whose century is unclear. Write four-digit years "
            f"or, for 1969 to 2068, use --date-format '{best_format}'."
        )
