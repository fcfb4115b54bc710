"""Validate row targets and weights, and assign rows to groups."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from treecli.core import limits
from treecli.core.arrays import BoolArray, FloatArray, IntArray
from treecli.core.dataset import Dataset
from treecli.core.schema import Column, Schema
from treecli.data import strings
from treecli.data.cells import Cells
from treecli.data.infer import sketch
from treecli.data.infer.sketch import HashArray
from treecli.data.numbers import NumberFormat, find_missing_numbers
from treecli.data.options import ReadOptions
from treecli.data.table import Cell
from treecli.data.text import SPREADSHEET_ERRORS, STANDARD_NA_TOKENS
from treecli.errors import DataError
from treecli.messages import quote_text

# Maps a column name and a row index in the whole table to a cell, for error messages.
CellLocator = Callable[[str, int], Cell]
NO_GROUP = np.uint64(0)
_MIN_WEIGHT, _MAX_WEIGHT = 1e-30, 1e30


def find_usable_rows(
    schema: Schema,
    targets: FloatArray,
    weights: FloatArray | None,
    locate_cell: CellLocator,
    exposures: FloatArray | None = None,
) -> tuple[BoolArray, BoolArray]:
    """Return masks of the rows that have a target, and of those with weight and exposure too."""
    is_labeled, is_too_large = ~np.isnan(targets), np.abs(targets) > limits.MAX_MAGNITUDE
    if is_too_large.any():
        raise locate_cell(schema.target.name, int(is_too_large.argmax())).make_error(
            f"has {targets[is_too_large][0]:g}, which is too large to be a target."
        )
    if schema.is_poisson and (is_negative := targets < 0).any():
        raise locate_cell(schema.target.name, int(is_negative.argmax())).make_error(
            f"has {targets[is_negative][0]:g}, but Poisson deviance needs counts or amounts of 0 "
            "or more."
        )
    is_usable = is_labeled
    if schema.weight and weights is not None:
        check_weights(schema.weight, "a weight", weights, is_labeled, locate_cell)
        is_usable = is_usable & (weights > 0)
    if schema.exposure and exposures is not None:
        check_weights(schema.exposure, "an exposure", exposures, is_usable, locate_cell)
        if (is_impossible := is_usable & (exposures == 0) & (targets > 0)).any():
            raise locate_cell(schema.exposure.name, int(is_impossible.argmax())).make_error(
                f"has 0, but {quote_text(schema.target.name)} has {targets[is_impossible][0]:g}. "
                "Events need an exposure above 0."
            )
        is_usable = is_usable & (exposures > 0)
    return is_labeled, is_usable


def check_weights(
    column: Column, noun: str, weights: FloatArray, is_checked: BoolArray, locate_cell: CellLocator
) -> None:
    is_valid = (weights == 0) | ((weights >= _MIN_WEIGHT) & (weights <= _MAX_WEIGHT))
    if (is_invalid := is_checked & ~is_valid).any():
        row = int(is_invalid.argmax())
        problem = "is missing" if np.isnan(weights[row]) else f"has {weights[row]:g}"
        raise locate_cell(column.name, row).make_error(
            f"{problem}, but {noun} must be 0, or from 1e-30 to 1e30."
        )


def convert_to_rates(dataset: Dataset, exposures: FloatArray | None) -> Dataset:
    """Divide the targets by `exposures`, which must be positive, and multiply the weights."""
    if exposures is None:
        return dataset
    return replace(
        dataset, targets=dataset.targets / exposures, weights=dataset.weights * exposures
    )


def check_has_events(dataset: Dataset) -> None:
    if dataset.schema.is_poisson and not dataset.targets.any():
        raise DataError(
            f"{quote_text(dataset.target.name)} is 0 in every row, so there is no rate to model."
        )


def check_usable_rows(
    source: str, target: Column, usable_count: int, zero_weight_count: int
) -> None:
    if zero_weight_count and not usable_count:
        raise DataError(f"{source}: every row has a weight or exposure of 0.")
    if not usable_count:
        raise DataError(f"{source}: the target {quote_text(target.name)} is missing in every row.")


def hash_group_keys(cells: Cells, options: ReadOptions) -> HashArray:
    """Return a hash of each cell that is independent of its block, or NO_GROUP if it is missing."""
    texts = cells.distinct.texts
    # Hash numbers by value, so that 7.0 in a file written by pandas equals 7 in another file.
    numbers = NumberFormat().parse(texts)
    is_text = np.isnan(numbers) | strings.match_pattern(texts, r"^0\d|\d{16}")
    # Invert the bits, because the hash of 0 would equal NO_GROUP.
    keys = ~sketch.hash_numbers(numbers)
    keys[is_text] = sketch.hash_texts(texts.filter(is_text))
    na_tokens = () if options.keep_na else STANDARD_NA_TOKENS
    is_missing = strings.is_in(texts, (*options.missing_texts, *na_tokens, *SPREADSHEET_ERRORS))
    keys[is_missing | np.isin(numbers, find_missing_numbers(options.na))] = NO_GROUP
    return keys[cells.distinct.codes]


def factorize_groups(keys: HashArray) -> IntArray:
    """Return group codes from 0, by first appearance. Each NO_GROUP row gets a unique code."""
    codes = np.where(keys == NO_GROUP, -1 - np.arange(len(keys)), pd.factorize(keys)[0])
    return np.asarray(pd.factorize(codes)[0], np.int32)
