"""Hold out 20% of the rows by hash, and sample from them a test set that fits on one worker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from treecli.cluster.reading import hashing
from treecli.cluster.reading.blocks import EncodedBlock, concatenate_datasets
from treecli.cluster.reading.training import (
    DistributedDataset,
    are_rows_duplicated,
    compute_row_limit,
)
from treecli.cluster.runtime.cluster import Cluster
from treecli.core.arrays import BoolArray
from treecli.core.dataset import Dataset
from treecli.core.evaluate.duplicates import hash_rows
from treecli.data import rows
from treecli.data.infer import sketch
from treecli.data.infer.sketch import HashArray

_HELD_OUT_FRACTION = 0.2
_MAX_TEST_CELLS, _TEST_ROW_RANGE = 12_000_000, (2_000, 1_000_000)


@dataclass(frozen=True)
class HoldOutSplit:
    seed: int
    # Whether rows are keyed by content hash, so that equal rows are held out together.
    uses_row_hashes: bool
    # If true, duplicates of a test row are held out too, whatever their group.
    duplicates_cross_groups: bool
    # A row is held out if its split key's uniform value is below `held_out_fraction`. It is then a
    # test row if its row number's uniform value is below `test_fraction`.
    held_out_fraction: float
    test_fraction: float

    @staticmethod
    def from_table(
        cluster: Cluster, table: DistributedDataset, fold_count: int, seed: int
    ) -> HoldOutSplit | None:
        if not fold_count:
            return None
        held_out_fraction, group_keys = _HELD_OUT_FRACTION, table.group_sketch
        if group_keys is not None and 1 < len(group_keys) < sketch.SKETCH_SIZE:
            # With few groups, a fixed threshold might hold out none or all, so use a quantile.
            uniform_values = np.sort(hashing.hash_to_uniform(group_keys, hashing.HOLD_OUT, seed))
            held_out_fraction = float(
                uniform_values[max(round(_HELD_OUT_FRACTION * len(group_keys)), 1)]
            )
        max_test_rows = compute_row_limit(table.schema, _MAX_TEST_CELLS, *_TEST_ROW_RANGE)
        uses_row_hashes = table.equal_rows_are_duplicates or are_rows_duplicated(cluster, table)
        has_groups = bool(table.reader.group_names)
        test_fraction = max_test_rows / (_HELD_OUT_FRACTION * table.row_count)
        return HoldOutSplit(
            seed, uses_row_hashes, uses_row_hashes and has_groups, held_out_fraction, test_fraction
        )

    def split_block(self, block: EncodedBlock) -> tuple[BoolArray, Dataset]:
        """Return the held-out mask of `block`, and its test rows with split keys as `groups`."""
        split_keys = get_split_keys(block, self.uses_row_hashes)
        is_held_out = (
            hashing.hash_to_uniform(split_keys, hashing.HOLD_OUT, self.seed)
            < self.held_out_fraction
        )
        is_test_row = (
            hashing.hash_to_uniform(block.row_numbers, hashing.TESTING, self.seed)
            < self.test_fraction
        )
        return is_held_out, attach_split_keys(block.dataset, split_keys).select_rows(
            is_held_out & is_test_row
        )


def get_split_keys(block: EncodedBlock, uses_row_hashes: bool) -> HashArray:
    """Return a key for each row. Rows with equal keys are held out together.

    The key is the group key if there is a group column, else the content hash if `uses_row_hashes`,
    else the row number.
    """
    if block.group_keys:
        (group_keys,) = block.group_keys.values()
        return np.where(group_keys == rows.NO_GROUP, block.row_numbers, group_keys)
    dataset = block.dataset
    if dataset.schema.weight and not dataset.is_regression:
        # Exclude the target from the hash. In a frequency table, holding out one class's row would
        # bias the training rows with the same features toward the other classes.
        dataset = replace(dataset, targets=np.zeros(dataset.row_count))
    return hash_rows(dataset) if uses_row_hashes else block.row_numbers


def attach_split_keys(dataset: Dataset, split_keys: HashArray) -> Dataset:
    return replace(dataset, groups=split_keys.view(np.int64))


def concatenate_keyed_datasets(datasets: Sequence[Dataset]) -> Dataset:
    """Concatenate `datasets` whose `groups` come from `attach_split_keys`, and factorize the keys.

    The result's `groups` is None if every key is unique.
    """
    dataset = concatenate_datasets(datasets)
    assert dataset.groups is not None
    groups = rows.factorize_groups(dataset.groups.view(np.uint64))
    return replace(
        dataset, groups=groups if groups.max(initial=-1) + 1 < dataset.row_count else None
    )
