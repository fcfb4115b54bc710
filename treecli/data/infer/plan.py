"""Infer a table's schema from the profiles of its blocks.

An `InferencePlan` profiles each block. The profiles are merged in row order, and the plan then
returns either the schema or a new plan for another pass. Plans, profiles and inferred schemas are
picklable.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from treecli.core import limits
from treecli.core.schema import Column, Schema
from treecli.data.cells import DistinctTexts
from treecli.data.infer import identifiers
from treecli.data.infer.added_rows import TotalRowDetector, reject_repeated_header
from treecli.data.infer.categories import (
    assign_categories,
    describe_similar_categories,
    has_only_numbers_or_dates,
)
from treecli.data.infer.columns import (
    InferredColumn,
    NonNumericError,
    check_decimal_separators,
    combine_errors,
    infer_column,
)
from treecli.data.infer.profile import ColumnProfile, ProfiledBlock, profile_column
from treecli.data.infer.roles import ColumnRoles
from treecli.data.infer.target import POISSON_TASKS, ImpliedTask, get_requested_task, infer_target
from treecli.data.infer.type_candidates import NA
from treecli.data.options import ColumnOptions, ReadOptions
from treecli.data.table import Header, Table
from treecli.data.text import describe_spreadsheet_errors
from treecli.errors import DataError
from treecli.messages import format_list, quote_text

MapFunction = Callable[[Callable[[str], ProfiledBlock], Sequence[str]], Any]


@dataclass(frozen=True)
class TableProfile:
    row_count: int
    columns: dict[str, ColumnProfile]
    total_row: TotalRowDetector

    def merge(self, later: TableProfile) -> TableProfile:
        columns = {
            name: profile.merge(later.columns[name]) for name, profile in self.columns.items()
        }
        return TableProfile(
            self.row_count + later.row_count, columns, self.total_row.merge(later.total_row)
        )


@dataclass(frozen=True)
class InferredSchema:
    schema: Schema
    # The exclusion reason of each column that is not a feature.
    left_out: dict[str, str]
    notes: list[str]
    # The --group column or else the identifiers that may be group keys, by descending cardinality.
    group_names: list[str] = field(default_factory=list)
    time: Column | None = None
    # Features that an option names, which are never excluded as identifiers or group keys.
    named_features: frozenset[str] = frozenset()
    # Excluded text columns that repeat. One is the group if the target hardly varies within it.
    repeated_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class InferencePlan:
    header: Header
    read_options: ReadOptions
    column_options: ColumnOptions
    implied_task: ImpliedTask = None
    # From earlier passes: the unnamed empty columns, the columns to profile as text, and
    # `InferredSchema.repeated_names`.
    empty_names: frozenset[str] = frozenset()
    text_names: frozenset[str] = frozenset()
    repeated_names: tuple[str, ...] = ()

    @cached_property
    def roles(self) -> ColumnRoles:
        return ColumnRoles.from_options(self.header, self.column_options, self.empty_names)

    @cached_property
    def task(self) -> str | None:
        return get_requested_task(
            self.roles.kinds.get(self.roles.target), self.column_options.task, self.implied_task
        )

    @cached_property
    def profiled_names(self) -> list[str]:
        """The names of the columns to profile."""
        row_names = self.header.names[:1] if self.header.has_row_names else []
        key_names = [] if self.roles.group else self.group_names
        return list(dict.fromkeys([*self.roles.names_to_infer, *row_names, *key_names]))

    @cached_property
    def group_names(self) -> list[str]:
        """The names of the columns that may be group keys."""
        roles = self.roles
        if roles.group or roles.time:
            return [roles.group] if roles.group else []
        identifier_names = filter(
            identifiers.has_identifier_name, [*roles.features, *roles.unassigned]
        )
        return [name for name in identifier_names if name not in roles.named_features]

    def profile_block(
        self, table: Table, map_function: MapFunction = map
    ) -> tuple[TableProfile, list[ProfiledBlock]]:
        """Return the block's profile, and a ProfiledBlock for each of `profiled_names`.

        `map_function` maps over the columns, and may be a thread pool's `map`.
        """
        roles, first_name, total_row = self.roles, table.header.names[0], TotalRowDetector()
        profiled_blocks = list(
            map_function(partial(self._profile_column, table), self.profiled_names)
        )
        if table.header.is_editable:
            reject_repeated_header(
                table,
                roles.target,
                profiled_blocks[self.profiled_names.index(roles.target)].distinct,
            )
            if first_name != roles.target and roles.kinds.get(first_name) != "category":
                total_row = TotalRowDetector.from_table(table, first_name)
        columns = {block.profile.name: block.profile for block in profiled_blocks}
        return TableProfile(table.row_count, columns, total_row), profiled_blocks

    def _profile_column(self, table: Table, name: str) -> ProfiledBlock:
        roles, is_target = self.roles, name == self.roles.target
        cells = table.get_cells(name, is_optional=self.header.is_unnamed(name))
        as_text = name in self.text_names or roles.kinds.get(name) == "category"
        as_text = as_text or (is_target and self.task == "classification")
        block = profile_column(
            table, name, cells, self.read_options, as_text, is_target and not self.task
        )
        if is_target and self.column_options.as_given and block.profile.texts is not None:
            raw_texts = DistinctTexts.from_texts(cells.text)
            return ProfiledBlock(replace(block.profile, texts=raw_texts.texts), None, raw_texts, {})
        return block

    def infer_schema(self, table_profile: TableProfile) -> InferredSchema | InferencePlan:
        """Return the schema, or a new plan if a column must be profiled in another pass."""
        source = self.header.source
        profiles = table_profile.columns
        is_unnamed = self.header.is_unnamed
        if not table_profile.row_count:
            raise DataError(f"{source} has column names but no rows.")
        table_profile.total_row.check_last_row()
        self._check_row_names(table_profile)
        empty_names = {name for name in profiles if not profiles[name].counts and is_unnamed(name)}
        if not self.empty_names.issuperset(empty_names):
            plan = replace(self, empty_names=self.empty_names | empty_names)
            return (
                plan.infer_schema(table_profile)
                if profiles.keys() >= set(plan.profiled_names)
                else plan
            )
        if inexact_names := [name for name in profiles if profiles[name].has_inexact_counts]:
            return replace(self, text_names=self.text_names.union(inexact_names))
        inferred_columns = self._infer_columns(profiles)
        categorical_names = [
            name
            for name, inferred in inferred_columns.items()
            if inferred.column.kind == "category"
        ]
        if names_without_texts := [
            name for name in categorical_names if profiles[name].texts is None
        ]:
            return replace(self, text_names=self.text_names.union(names_without_texts))
        check_decimal_separators(inferred_columns, profiles, self.header.separator)
        roles = self.roles
        repeated_names = tuple(
            name
            for name in (() if roles.group or roles.time else roles.features)
            if name not in roles.named_features and name not in self.group_names
            if identifiers.is_repeated_text(inferred_columns[name].column, profiles[name])
        )
        if repeated_names != self.repeated_names:
            return replace(self, repeated_names=repeated_names)
        return self._build_schema(inferred_columns, profiles)

    def _check_row_names(self, table_profile: TableProfile) -> None:
        if self.header.has_row_names:
            row_names_profile = table_profile.columns[self.header.names[0]]
            if not identifiers.is_nearly_unique(row_names_profile):
                raise DataError(
                    f"{self.header.source} has a header that is one name short, and first cells "
                    "that repeat. Give every column a name."
                )

    def _infer_columns(self, profiles: dict[str, ColumnProfile]) -> dict[str, InferredColumn]:
        inferred_columns, errors = {}, []
        for name in self.roles.names_to_infer:
            try:
                inferred_columns[name] = self._infer_column(profiles[name])
            except NonNumericError as error:
                errors.append(error)
        if errors:
            raise combine_errors(errors)
        return inferred_columns

    def _infer_column(self, profile: ColumnProfile) -> InferredColumn:
        roles, kind = self.roles, self.roles.kinds.get(profile.name)
        infer_as = partial(infer_column, profile, self.read_options, self.header.separator)
        if profile.name == roles.target:
            return infer_target(profile, infer_as, kind, self.task, self.implied_task)
        if profile.name in (roles.weight, roles.exposure):
            return infer_as("number")
        # For estimators: a training fold may lack the few non-numeric cells of a text column.
        return infer_as(
            kind, self.column_options.as_given and profile.declared_type.source_type == "text"
        )

    def _build_schema(
        self, inferred_columns: dict[str, InferredColumn], profiles: dict[str, ColumnProfile]
    ) -> InferredSchema:
        roles, notes = self.roles, []
        reasons = {
            name: self._get_exclusion_reason(inferred_columns[name], profiles[name])
            for name in roles.features
        }
        if all(reasons.values()):
            reasons = {
                name: reason if reason == "empty" else "" for name, reason in reasons.items()
            }
        left_out = {name: reason for name, reason in reasons.items() if reason}
        columns = {}
        for name in dict.fromkeys([roles.target, *inferred_columns]):
            # Keep the note of an excluded column unless it has an identifier's name: a numeric
            # column with many invalid cells can be mistaken for an identifier.
            if inferred_columns[name].note and not (
                name in left_out and identifiers.has_identifier_name(name)
            ):
                notes.append(inferred_columns[name].note)
            if name not in left_out or name in (roles.time, roles.exposure):
                columns[name] = self._finalize_column(
                    inferred_columns[name].column, profiles[name], notes
                )
        notes += self._describe_missing_tokens(columns.values(), profiles)
        features = [columns[name] for name in roles.features if name not in left_out]
        if not features:
            raise DataError(f"{self.header.source} has no feature to learn from: all are empty.")
        time_column = columns.get(roles.time or "")
        if time_column and time_column.kind == "category" and not time_column.ordered:
            raise DataError(
                f"--time needs dates or numbers, but {quote_text(time_column.name)} "
                "holds categories. See --date-format, or give their order with --ordinal."
            )
        group_names = [name for name in self.group_names if roles.group or name not in columns]
        if not roles.group:
            excluded_columns = {name: inferred_columns[name].column for name in left_out}
            group_names = [
                name
                for name in group_names
                if identifiers.is_group_candidate(excluded_columns.get(name), profiles[name])
            ]
            group_names.sort(key=lambda name: -profiles[name].distinct_count)
        schema = Schema(
            tuple(features),
            columns[roles.target],
            columns.get(roles.weight or ""),
            is_poisson=self.implied_task in POISSON_TASKS,
            exposure=columns.get(roles.exposure or ""),
        )
        left_out |= roles.left_out
        ordered_left_out = {name: left_out[name] for name in self.header.names if name in left_out}
        return InferredSchema(
            schema,
            ordered_left_out,
            notes,
            group_names,
            time_column,
            frozenset(roles.named_features),
            tuple(name for name in self.repeated_names if name in left_out),
        )

    def _describe_missing_tokens(
        self, columns: Collection[Column], profiles: dict[str, ColumnProfile]
    ) -> list[str]:
        notes = describe_spreadsheet_errors(
            {column.name: profiles[column.name].error_count for column in columns}
        )
        token_by_column = {
            column.name: token
            for column in columns
            if column.categories and not has_only_numbers_or_dates(profile := profiles[column.name])
            for token in (profile.counts[NA].examples if NA in profile.counts else ())
            if token in column.missing
        }
        if token_by_column:
            notes.append(
                f"{format_list(sorted(set(token_by_column.values())))} "
                f"in {format_list(list(token_by_column))} is read as missing. "
                "If it is a category, use --keep-na."
            )
        return notes

    def _get_exclusion_reason(self, inferred: InferredColumn, profile: ColumnProfile) -> str:
        """Return "empty" or "identifier" if the column is to be excluded, and "" otherwise."""
        column, header = inferred.column, self.header
        if not (
            profile.non_missing_counts
            or (self.read_options.keep_na and column.kind == "category" and profile.counts)
        ):
            return "empty"
        if column.name in self.roles.named_features or profile.declared_type.levels:
            return ""
        is_unnamed_first = column.name == header.names[0] and header.is_unnamed(column.name)
        if identifiers.is_identifier(column, profile, is_unnamed_first and any(header.raw_names)):
            return "identifier"
        # With --time, the same entities recur in later rows, so their key is not leakage.
        is_group_key = not self.roles.time and identifiers.is_group_candidate(column, profile)
        return "identifier" if is_group_key else ""

    def _finalize_column(self, column: Column, profile: ColumnProfile, notes: list[str]) -> Column:
        """Return `column` with its categories and missing-value flag set. Append to `notes`."""
        roles, quoted_name = self.roles, quote_text(column.name)
        if column.kind != "category":
            has_missing = (
                profile.non_missing_count < profile.row_count or len(profile.text_sketch) > 0
            )
            return replace(column, has_gaps=has_missing)
        is_target = column.name == roles.target
        if is_target and self.column_options.as_given:
            assert profile.texts is not None
            column = replace(column, categories=tuple(profile.texts.to_pylist()), missing=())
        else:
            ignores_declared_levels = is_target or column.name in roles.kinds
            levels = roles.levels.get(
                column.name, () if ignores_declared_levels else profile.declared_type.levels
            )
            column = assign_categories(column, profile, levels, self.read_options.keep_na)
            notes += [] if column.ordered else describe_similar_categories(column)
        category_count = max(len(column.categories), profile.distinct_count)
        if is_target and len(column.categories) > limits.MAX_CLASSES:
            raise DataError(
                f"The target {quoted_name} has {category_count:,} classes, over the limit of "
                f"{limits.MAX_CLASSES:,}. Is it the wrong column? Name another with --target."
            )
        if len(column.categories) > limits.MAX_CATEGORIES:
            raise DataError(
                f"Column {quoted_name} has over {limits.MAX_CATEGORIES:,} categories, which is the "
                "limit. If it is an identifier or free text, use --ignore."
            )
        return replace(column, has_gaps=False) if is_target else column
