"""Choose the group column. Rows with the same value in it are held out together."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import IntArray
from treecli.core.dataset import Dataset
from treecli.core.evaluate import entities
from treecli.core.workers import WorkerPool
from treecli.data import rows
from treecli.data.infer import sketch
from treecli.data.infer.sketch import HashArray
from treecli.errors import DataError
from treecli.messages import quote_text

_MAX_SAMPLED_ROWS = 20_000


class GroupSample(NamedTuple):
    """Mergeable statistics and a row sample for one candidate group column."""

    name: str
    row_count: int
    # The number of rows whose key is not NO_GROUP.
    non_missing_count: int
    sketch: HashArray
    # The keys of the sampled rows in every candidate column, by name. The sample is the rows with
    # the lowest keys in this column, so that it contains whole groups.
    keys: dict[str, HashArray]

    @staticmethod
    def from_keys(name: str, keys: dict[str, HashArray]) -> GroupSample:
        row_indices = np.flatnonzero(keys[name] != rows.NO_GROUP)
        non_missing_keys = keys[name][row_indices]
        distinct = sketch.sort_unique(non_missing_keys)
        row_indices = row_indices[non_missing_keys <= distinct[:_MAX_SAMPLED_ROWS].max(initial=0)]
        sample_indices = row_indices[
            np.argsort(keys[name][row_indices], kind="stable")[:_MAX_SAMPLED_ROWS]
        ]
        sample_keys = {
            column_name: column_keys[sample_indices] for column_name, column_keys in keys.items()
        }
        return GroupSample(
            name,
            len(keys[name]),
            len(non_missing_keys),
            distinct[: sketch.SKETCH_SIZE].copy(),
            sample_keys,
        )

    def merge(self, other: GroupSample) -> GroupSample:
        keys = {
            name: np.append(column_keys, other.keys[name])
            for name, column_keys in self.keys.items()
        }
        merged = GroupSample.from_keys(self.name, keys)
        return merged._replace(
            row_count=self.row_count + other.row_count,
            non_missing_count=self.non_missing_count + other.non_missing_count,
            sketch=sketch.merge_sketches(self.sketch, other.sketch),
        )

    def get_groups(self, name: str) -> IntArray:
        return rows.factorize_groups(self.keys[name])


def choose_group(
    candidates: dict[str, GroupSample], left_out: dict[str, str], notes: list[str]
) -> str | None:
    """Return the name of the group column, or None. Update `left_out` and `notes`.

    The --group column takes precedence. Otherwise choose the first candidate with repeated values,
    or a later one in whose groups it is nested, as orders are nested in customers. `candidates`
    must be in descending order of cardinality.
    """
    chosen = next(
        (sample for name, sample in candidates.items() if left_out.get(name) == "group"), None
    )
    is_explicit = chosen is not None
    for candidate in () if is_explicit else candidates.values():
        if _has_repeats(candidate) and (chosen is None or _is_nested_in(chosen, candidate.name)):
            chosen = candidate
    if chosen is None:
        return None
    has_missing_keys = 0 < chosen.non_missing_count < chosen.row_count
    if len(chosen.sketch) < 2 and not has_missing_keys:
        name = quote_text(chosen.name)
        raise DataError(f"--group needs several groups, but {name} has at most one value.")
    if not is_explicit:
        is_exact = len(chosen.sketch) < sketch.SKETCH_SIZE
        _report_group(
            chosen.name, sketch.estimate_cardinality(chosen.sketch), is_exact, left_out, notes
        )
    return chosen.name


def _has_repeats(sample: GroupSample) -> bool:
    """Return whether over 1% of rows repeat a key. A single duplicated row does not qualify."""
    keys = sample.keys[sample.name]
    sampled_repeat_count = len(keys) - len(sketch.sort_unique(keys))
    repeat_count = sampled_repeat_count * sample.non_missing_count / (len(keys) or 1)
    # The sample can miss a few very large groups, which the cardinality estimate reveals.
    margin = 1 if len(sample.sketch) < sketch.SKETCH_SIZE else 1.04
    repeat_count = max(
        repeat_count, sample.non_missing_count - margin * sketch.estimate_cardinality(sample.sketch)
    )
    return repeat_count > max(1, sample.row_count // 100)


def _is_nested_in(sample: GroupSample, outer_name: str) -> bool:
    """Return whether each sampled group lies within one group of the column `outer_name`."""
    inner, outer = sample.get_groups(sample.name), sample.get_groups(outer_name)
    outer_by_inner = np.empty(inner.max() + 1, outer.dtype)
    outer_by_inner[inner] = outer
    return bool((outer_by_inner[inner] == outer).all())


def _report_group(
    name: str, group_count: int, is_exact: bool, left_out: dict[str, str], notes: list[str]
) -> None:
    left_out[name] = "group"
    count_text = f"{group_count:,}" if is_exact else f"about {float(f'{group_count:.2g}'):,.0f}"
    notes.append(
        f"{quote_text(name)} repeats, so it is the --group: the rows of each of its {count_text} "
        "values are held out together. To make it a feature instead, use --categorical."
    )


def group_by_repeated_text(
    dataset: Dataset, keys: dict[str, HashArray], left_out: dict[str, str], notes: list[str]
) -> Dataset:
    """Group rows by the first of the excluded columns in `keys` that nearly decides the target."""
    for name, column_keys in keys.items():
        grouped = replace(dataset, groups=rows.factorize_groups(column_keys), group_name=name)
        if entities.is_target_determined_by_groups(grouped):
            group_count = len(sketch.sort_unique(column_keys[column_keys != rows.NO_GROUP]))
            _report_group(name, group_count, True, left_out, notes)
            return replace(grouped, ambiguous_column_name=None)
    return dataset


def group_by_entity(
    dataset: Dataset,
    row_count: int,
    named_features: Collection[str],
    left_out: dict[str, str],
    notes: list[str],
    workers: WorkerPool,
) -> Dataset:
    """Group rows by a feature whose values are found to identify entities, whatever its name.

    `dataset` has all `row_count` rows of the table, or a random sample of them. If the feature is
    only an identifier and not in `named_features`, it is removed, which modifies `dataset.values`.
    """
    categorical_names = {
        feature.name
        for feature in dataset.features
        if feature.categories and feature.name in named_features
    }
    candidate = entities.find_entity_candidate(dataset, row_count, categorical_names, workers)
    if candidate is None:
        return dataset
    index, name = candidate.feature_index, dataset.features[candidate.feature_index].name
    dataset = replace(dataset, ambiguous_column_name=name)
    if not candidate.is_entity:
        return dataset
    values = dataset.values[index]
    keys = np.where(np.isnan(values), rows.NO_GROUP, ~sketch.hash_numbers(values))
    dataset = replace(dataset, groups=rows.factorize_groups(keys), group_name=name)
    if name in named_features or not candidate.is_identifier:
        notes.append(
            f"Rows with the same {quote_text(name)} agree in other columns and the target, like "
            "the rows of one customer, so they are held out together. --group names another column."
        )
        return replace(dataset, ambiguous_column_name=None)
    _report_group(name, candidate.value_count, row_count == dataset.row_count, left_out, notes)
    # Shift in place, because a copy of the values may not fit in memory.
    for later_index in range(index + 1, len(dataset.features)):
        dataset.values[later_index - 1] = dataset.values[later_index]
    kept_indices = [
        other_index for other_index in range(len(dataset.features)) if other_index != index
    ]
    return replace(
        dataset, schema=dataset.schema.select_features(kept_indices), values=dataset.values[:-1]
    )
