"""Resolve column options to roles: target, weight, exposure, group, time or feature."""

from collections.abc import Collection
from dataclasses import dataclass

from treecli.data.options import ROLE_OPTION_NAMES, ColumnOptions
from treecli.data.table import Header
from treecli.errors import DataError, OptionError
from treecli.messages import quote_text


@dataclass(frozen=True)
class ColumnRoles:
    """Column roles. Every name is spelled as in the table's header."""

    target: str
    weight: str | None
    exposure: str | None
    group: str | None
    time: str | None
    features: list[str]
    # The exclusion reason of each ignored, group, time or index column.
    left_out: dict[str, str]
    # "numeric" or "category", for the columns whose type an option sets.
    kinds: dict[str, str]
    levels: dict[str, tuple[str, ...]]
    # The features that an option names, which are never left out as identifiers.
    named_features: set[str]
    # Index columns, and those that --feature omits. They may still be group keys.
    unassigned: list[str]

    @property
    def names_to_infer(self) -> list[str]:
        """The columns whose type must be inferred, features first."""
        non_feature_names = filter(None, [self.target, self.weight, self.exposure, self.time])
        return list(dict.fromkeys([*self.features, *non_feature_names]))

    @staticmethod
    def from_options(
        header: Header, options: ColumnOptions, empty_names: Collection[str]
    ) -> ColumnRoles:
        """Resolve `options` against `header`, and reject conflicting roles.

        `empty_names` are unnamed, empty columns, as left by a spreadsheet or a trailing separator.
        """
        selected, ignored, categorical, numeric = (
            {header.resolve_name(name, f"--{option}") for name in getattr(options, option)}
            for option in ("feature", "ignore", "categorical", "numeric")
        )
        levels = {
            header.resolve_name(name, "--ordinal"): column_levels
            for name, column_levels in options.parse_ordinal_levels().items()
        }
        present_names = [name for name in header.names if name not in empty_names]
        if len(present_names) < 2:
            advice = " Name its separator with --sep, such as --sep space."
            raise DataError(
                f"{header.source} has only one column, and a tree needs a target and a feature."
                + (advice if header.separator else "")
            )
        target, weight, exposure, group, time = (
            None if name is None else header.resolve_name(str(name), f"--{option}")
            for option in ROLE_OPTION_NAMES
            for name in [getattr(options, option)]
        )
        if target is None:
            assigned_names = {
                *ignored,
                weight,
                exposure,
                group,
                time,
                *header.index_names,
                *header.partition_names,
            }
            unassigned_names = [name for name in present_names if name not in assigned_names]
            target = (unassigned_names or present_names)[-1]
        conflicts: dict[str, set[str]] = {
            "the target and in --feature; name the target with --target": selected & {target},
            "the target and in --ignore": ignored & {target},
            "the target and --ordinal, which is for features": levels.keys() & {target},
            "the target and --group or --time": {target} & {group, time},
            "--weight and the target or a --feature": {target, *selected} & {weight},
            "--exposure and the target or --weight": {exposure or ""} & {target, weight},
            "--exposure and categories": {*categorical, *levels} & {exposure},
            "--group and a --feature": selected & {group},
            "in --feature and in --ignore": selected & ignored,
            "--categorical and --numeric or --weight": categorical & {*numeric, weight},
            "--ordinal and --numeric or --weight": levels.keys() & {*numeric, weight},
        }
        for conflict, names in conflicts.items():
            if names:
                raise OptionError(f"{quote_text(min(names))} cannot be both {conflict}.")
        used_names = {target, weight, exposure, *selected, *categorical, *numeric, *levels}
        left_out = {name: "index" for name in header.index_names if name not in used_names}
        left_out |= dict.fromkeys(ignored, "ignored")
        for name, reason in ((exposure, "exposure"), (group, "group"), (time, "time")):
            if name is not None and name not in selected:
                left_out[name] = reason
        candidate_names = [name for name in present_names if name in selected or not selected]
        features = [name for name in candidate_names if name not in (target, weight)]
        features = [name for name in features if name not in left_out]
        if not features:
            raise DataError(f"{header.source} has no column left to use as a feature.")
        kinds = dict.fromkeys([*categorical, *levels], "category")
        kinds |= dict.fromkeys(numeric, "numeric")
        named_features = set(features) if options.as_given else {*selected, *kinds}
        assigned_names = {*used_names, *features, *ignored, group, time}
        unassigned = [name for name in present_names if name not in assigned_names]
        return ColumnRoles(
            target,
            weight,
            exposure,
            group,
            time,
            features,
            left_out,
            kinds,
            levels,
            named_features,
            unassigned,
        )
