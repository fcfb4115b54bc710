"""The query stages that parse cells as `predict` does, whatever the columns' SQL types."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from treecli.core.model.model import Model
from treecli.core.schema import CLOCK_UNIT, Column
from treecli.data.numbers import find_missing_numbers
from treecli.data.text import NA_TEXTS, list_missing_texts
from treecli.output.code import cell_rules, sql_formats
from treecli.output.code.sql_dialects import indent_lines
from treecli.output.code.sql_fields import SqlField, SqlStage
from treecli.output.code.sql_operands import make_parsed_operand, quote_source_name
from treecli.output.code.sql_text_dialects import TextDialect
from treecli.output.code.visible_categories import find_visible_categories

# DuckDB evaluates a CASE's operand again for each WHEN, so a longer lookup gets one test first.
_MAX_UNGUARDED_CASES = 8
_BOOLEAN_TEXTS = {"true": ("true", "yes", "t", "y", "1"), "false": ("false", "no", "f", "n", "0")}
_TIME_LIKE_PATTERN = re.compile(r"\d+(:\d\d|[-/.]\d+[-/.]\d)")
# The text format in which databases print a date, a time or a timestamp.
_DATABASE_TIME_PATTERN = re.compile(r"(\d{4}-\d\d-\d\d ?)?(\d\d:\d\d:\d\d)?")
_TIME_TYPES = ["date", "time", "timestamp"]


class CellReader:
    """Exposes each feature as `_cell."name"`: a double, a timestamp, a category or NULL."""

    def __init__(self, model: Model, dialect: TextDialect, lowercase: bool) -> None:
        self.model, self.dialect, self.lowercase = model, dialect, lowercase
        self.columns = model.schema.input_columns
        self.visible_categories = find_visible_categories(model)

    def find_unreadable_dates(self) -> list[str]:
        """Return the names of the features with a date format that the SQL cannot parse."""
        return [
            column.name
            for column in self.columns
            if sql_formats.get_readable_formats(column) != cell_rules.get_date_formats(column)
        ]

    def build_stages(self) -> list[SqlStage]:
        features, dialect = self.columns, self.dialect
        if not features:
            return []
        character_fields = [SqlField("spaces", [dialect.spaces])]
        folded_keys = [
            key
            for column in features
            for key in cell_rules.map_folded_categories(
                column, self.visible_categories[column.name]
            )
        ]
        if any(column.kind == "category" for column in features):
            single_character_foldings = {
                character: folded
                for character, folded in cell_rules.build_case_folding_table(folded_keys).items()
                if len(folded) == 1
            }
            character_fields.append(
                SqlField("variant", [dialect.quote_string("".join(single_character_foldings))])
            )
            character_fields.append(
                SqlField(
                    "plain", [dialect.quote_string("".join(single_character_foldings.values()))]
                )
            )
        text_fields, converted_fields, iso_fields, cell_fields = [], [], [], []
        for column in features:
            name = dialect.quote_identifier(column.name)
            cell = f"t.{quote_source_name(column.name, dialect, self.lowercase)}"
            text = f"_text.{name}"
            text_fields.append(SqlField(name, [self._format_trimmed_text(column, cell)]))
            if sql_formats.has_number_format(column):
                converted_fields.append(
                    SqlField(name, sql_formats.strip_unit(column, dialect, text))
                )
            elif sql_formats.get_readable_formats(column):
                converted_fields.append(
                    SqlField(name, sql_formats.reorder_date(column, dialect, cell, text))
                )
                iso_date = sql_formats.replace_month_names(column, dialect, f"_converted.{name}")
                iso_fields.append(SqlField(name, [f"coalesce({iso_date}, {text})"]))
            cell_fields.append(SqlField(name, self._build_cell(column, cell, name)))
        stages = [
            SqlStage(
                "_letters", "White space to trim, and the variants of letters.", character_fields
            ),
            SqlStage(
                "_text",
                "Each cell as trimmed text, unless it is a number already.",
                text_fields,
                ("_letters",),
            ),
            SqlStage(
                "_converted",
                "Numbers without units; dates in ISO order.",
                converted_fields,
                ("_text",),
            ),
            SqlStage("_iso", "Dates as ISO text.", iso_fields, ("_text", "_converted")),
        ]
        stages = [stage for stage in stages if stage.fields]
        dependencies = "_text", *(stage.name for stage in stages if stage.name != "_text")
        comment = "Each value. NULL is missing; NaN and infinity are unreadable."
        return [*stages, SqlStage("_cell", comment, cell_fields, dependencies)]

    def build_unreadable_condition(self) -> str:
        """Return a condition that is true if a cell failed to parse, or "" if none can fail."""
        conditions = []
        for kind, sentinel in (
            ("number", self.dialect.invalid_number),
            ("date", self.dialect.invalid_date),
        ):
            columns = [column for column in self.columns if column.kind == kind]
            if columns:
                cells = ", ".join(make_parsed_operand(each, self.dialect).value for each in columns)
                conditions.append(f"{sentinel} IN ({cells})")
        return " OR ".join(conditions)

    def _format_trimmed_text(self, column: Column, cell: str) -> str:
        text = (
            self.dialect.cast_date_to_text(cell)
            if column.kind == "date"
            else f"CAST({cell} AS TEXT)"
        )
        trimmed = self.dialect.trim_text(text)
        if column.kind != "number":
            return trimmed
        trimmed = f"replace({trimmed}, '−', '-')"
        return f"CASE WHEN NOT {self.dialect.format_is_exact_number(cell)} THEN {trimmed} END"

    def _build_cell(self, column: Column, cell: str, name: str) -> list[str]:
        text = f"_text.{name}"
        if column.kind == "number":
            return self._build_number(column, cell, text, f"_converted.{name}")
        if column.kind == "date":
            cases = self._list_date_cases(column, cell, text, f"_iso.{name}")
        else:
            cases = self._list_category_cases(
                column, self.visible_categories[column.name], cell, text
            )
        return ["CASE", *indent_lines(cases), "END"]

    def _format_is_missing(self, column: Column, text: str) -> str:
        """Return a condition that is true if `text` is a missing-value marker.

        For numeric and date columns only. Markers without letters share the case-insensitive list
        of `NA_TEXTS`.
        """
        markers = [marker.replace("−", "-") for marker in column.missing]
        caseless = [marker for marker in markers if marker.lower() == marker.upper()]
        cased = [marker for marker in markers if marker.lower() not in (*caseless, *NA_TEXTS)]
        condition = f"lower({text}) IN ({self.dialect.quote_strings([*caseless, *NA_TEXTS])})"
        return (
            f"{condition} OR {text} IN ({self.dialect.quote_strings(cased)})"
            if cased
            else condition
        )

    def _build_number(self, column: Column, cell: str, text: str, without_unit: str) -> list[str]:
        dialect = self.dialect
        cases = [
            f"WHEN {text} IS NULL THEN {dialect.cast_exact_number(cell)}",
            f"WHEN {self._format_is_missing(column, text)} THEN NULL",
            *dialect.list_quantity_cases(cell, text),
        ]
        thresholds = self._list_thresholds(column)
        if column.unit == CLOCK_UNIT:
            cases += sql_formats.list_clock_cases(dialect, text)
        if sql_formats.has_number_format(column):
            conditions, plain_number = sql_formats.convert_number(column, dialect, without_unit)
            cases += [
                f"WHEN {dialect.format_is_text(cell)} "
                f"AND {dialect.format_is_plain_number(plain_number)}",
                *(f"  AND {condition}" for condition in conditions),
                f"  THEN {dialect.cast_text_to_number(plain_number, thresholds)}",
            ]
        if column.decimal != ".":
            # With a decimal comma, 1.490 is an integer with a thousands separator.
            is_ambiguous = dialect.format_glob_match(text, "[0-9][.][0-9][0-9][0-9]", at_end=True)
            if column.odd_is_missing:
                # 1.5 is invalid in this format, so `predict` may treat it as missing.
                is_ambiguous = (
                    f"{dialect.format_is_plain_number(text)} "
                    f"AND {dialect.format_glob_match(text, '[.]')}"
                )
            cases.append(
                f"WHEN {dialect.format_is_text(cell)} AND {is_ambiguous} "
                f"THEN {dialect.invalid_number}"
            )
        number = dialect.cast_text_to_number(text, thresholds)
        cases.append(f"WHEN {dialect.format_is_plain_number(text)} THEN {number}")
        if column.odd_is_missing:
            cases.append(
                f"WHEN {self._format_has_full_width_digits(text)} THEN {dialect.invalid_number}"
            )
        else:
            cases.append(f"ELSE {dialect.invalid_number}")
        lines = ["CASE", *indent_lines(cases), "END"]
        missing_literals = [
            dialect.format_number(value) for value in find_missing_numbers(column.missing)
        ]
        if column.odd_is_missing:
            missing_literals += dialect.infinities
        for value in missing_literals:
            lines[0], lines[-1] = f"NULLIF({lines[0]}", f"{lines[-1]}, {value})"
        return lines

    def _list_thresholds(self, column: Column) -> Iterable[float]:
        is_column = np.array([feature.name == column.name for feature in self.model.features])
        tests_by_tree = [tree.tests for tree in self.model.trees]
        thresholds = np.concatenate(
            [tests.threshold[is_column[tests.feature]] for tests in tests_by_tree]
        )
        return list(np.unique(thresholds[np.isfinite(thresholds)]).tolist())

    def _format_has_full_width_digits(self, text: str) -> str:
        """Return a test for full-width digits, which `predict` parses, so they are not missing."""
        return self.dialect.format_glob_match(text, "[０-９]")

    def _list_date_cases(self, column: Column, cell: str, text: str, iso_text: str) -> list[str]:
        dialect = self.dialect
        cases = [f"WHEN {text} IS NULL OR {self._format_is_missing(column, text)} THEN NULL"]
        readable_formats = sql_formats.get_readable_formats(column)
        unreadable_formats = cell_rules.get_date_formats(column)[len(readable_formats) :]
        if any(date_format.startswith("%Y-%d") for date_format in unreadable_formats):
            # The text looks like ISO 8601, but the day precedes the month.
            cases.append(f"WHEN {dialect.format_is_text(cell)} THEN {dialect.invalid_date}")
        return cases + dialect.list_date_cases(cell, iso_text if readable_formats else text)

    def _list_category_cases(
        self, column: Column, visible_categories: frozenset[str], cell: str, text: str
    ) -> list[str]:
        """Return CASE lines that match categories as `CategoryKeys` does. Unseen text is kept."""
        dialect = self.dialect
        cases = [f"WHEN {text} IS NULL THEN NULL"]
        if column.missing:
            missing_texts = [
                variant
                for marker in list_missing_texts(column)
                for variant in _list_text_variants(marker)
            ]
            cases = [
                f"WHEN {text} IS NULL OR {text} IN ({dialect.quote_strings(missing_texts)}) "
                "THEN NULL"
            ]
        names = [name for name in column.categories if name in visible_categories]
        if names:
            cases.append(f"WHEN {text} IN ({dialect.quote_strings(names)}) THEN {text}")
        for name in names:
            if variants := _list_text_variants(name)[1:]:
                cases.append(
                    f"WHEN {text} IN ({dialect.quote_strings(variants)}) "
                    f"THEN {dialect.quote_string(name)}"
                )
        cases += self._list_typed_category_cases(column, visible_categories, cell, text)
        lookups = self._build_folded_lookup(
            cell_rules.map_folded_categories(column, visible_categories), text
        )
        lookups += self._build_numeric_lookup(
            cell_rules.map_numeric_categories(column, visible_categories), text
        )
        if not lookups:
            return [*cases, f"ELSE {text}"]
        return [*cases, "ELSE coalesce(", *indent_lines(lookups), f"  {text})"]

    def _list_typed_category_cases(
        self, column: Column, visible_categories: frozenset[str], cell: str, text: str
    ) -> list[str]:
        """Return WHEN lines for categories that the database loaded as another type.

        Loading Yes as a boolean, or 9:30 as a time, loses the original text.
        """
        dialect, cases = self.dialect, []
        if not dialect.has_booleans_and_times or column.is_boolean:
            return []
        for boolean_text, synonyms in _BOOLEAN_TEXTS.items():
            names = [name for name in column.categories if name.lower() in synonyms]
            if len(names) == 1 and names[0] in visible_categories:
                condition = (
                    f"{dialect.format_has_type(cell, ['boolean'])} AND {text} = '{boolean_text}'"
                )
                cases.append(f"WHEN {condition} THEN {dialect.quote_string(names[0])}")
        if any(
            _TIME_LIKE_PATTERN.match(name) and not _DATABASE_TIME_PATTERN.fullmatch(name)
            for name in visible_categories
        ):
            # Force a failing cast, so that the database's error includes this message.
            message = dialect.quote_string(f"Load {column.name} as text, to keep its spelling: ")
            failing_cast = f"CAST(CAST({message} || {text} AS INTEGER) AS TEXT)"
            cases.append(f"WHEN {dialect.format_has_type(cell, _TIME_TYPES)} THEN {failing_cast}")
        return cases

    def _build_folded_lookup(self, categories_by_key: dict[str, str], text: str) -> list[str]:
        dialect = self.dialect
        if not categories_by_key:
            return []
        for character, folded in cell_rules.build_case_folding_table(categories_by_key).items():
            if len(folded) > 1:
                text = (
                    f"replace({text}, {dialect.quote_string(character)}, "
                    f"{dialect.quote_string(folded)})"
                )
        folded_text = "\n".join(dialect.translate_characters(text))
        when_clauses = " ".join(
            f"WHEN {dialect.quote_string(variant)} THEN {dialect.quote_string(name)}"
            for key, name in categories_by_key.items()
            for variant in _list_text_variants(key)
        )
        lookup = f"CASE {folded_text}\n  {when_clauses} END"
        if len(categories_by_key) > _MAX_UNGUARDED_CASES:
            keys = (variant for key in categories_by_key for variant in _list_text_variants(key))
            lookup = (
                f"CASE WHEN {folded_text}\n  IN ({dialect.quote_strings(keys)}) THEN {lookup} END"
            )
        return [f"{lookup},"]

    def _build_numeric_lookup(self, categories_by_number: dict[float, str], text: str) -> list[str]:
        dialect = self.dialect
        if not categories_by_number:
            return []
        when_clauses = " ".join(
            f"WHEN {dialect.format_number(value)} THEN {dialect.quote_string(name)}"
            for value, name in categories_by_number.items()
        )
        return [
            f"CASE WHEN {dialect.format_is_plain_number(text)}",
            f"  THEN CASE {dialect.cast_text_to_number(text, categories_by_number)} "
            f"{when_clauses} END END,",
        ]


def _list_text_variants(text: str) -> list[str]:
    """Return `text`, then its variants with decomposed accents (NFD) or other line endings."""
    normal_forms = (text, unicodedata.normalize("NFD", text))
    line_endings = ("\n", "\r\n", "\r")
    return list(
        dict.fromkeys(
            normal_form.replace("\n", line_ending)
            for normal_form in normal_forms
            for line_ending in line_endings
        )
    )
