"""Resource limits, set well above realistic use, so that exceeding one suggests a mistake."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import SupportsInt

from treecli.errors import DataError
from treecli.messages import quote_text

MAX_CLASSES = 1_000
MAX_CATEGORIES = 100_000
MAX_COLUMNS = 50_000
# An entry of a presorted order has 29 bits for its row index.
MAX_ROWS = 500_000_000
# Limit on the fractional rows that one split creates, times the feature count.
MAX_FRACTIONAL_CELLS = 500_000_000
# Limit on node count × class count: a model stores a weight for each class at each node.
MAX_NODE_CLASSES = 1_000_000_000
# Squares of targets and of weights must neither overflow nor underflow.
MAX_MAGNITUDE = 1e100


def check_tree_size(node_count: int, class_count: int, row_count: int) -> None:
    """Raise `DataError` if `node_count` is excessive for `row_count` and `class_count`."""
    # A tree has fewer than two nodes per row, unless rows with missing cells are routed
    # fractionally.
    if node_count * class_count > min(
        max(2 * row_count * max(class_count, 128), 20_000_000), MAX_NODE_CLASSES
    ):
        raise DataError(
            f"The tree has too many nodes for {class_count:,} classes. Check --target, or set "
            "--min-leaf or --max-leaves."
        )
    if node_count > max(10 * row_count, 200_000):
        raise DataError(
            f"Sending rows with missing cells down every branch has made {node_count:,} nodes "
            f"from {row_count:,} rows. Leave out a column of many categories with --ignore, or "
            "use --missing learned."
        )


def get_max_fractional_rows(row_count: int, cells_per_row: int) -> int:
    """Return how many fractional rows (rows sent down every branch) one split may create."""
    row_budget = min(MAX_FRACTIONAL_CELLS // cells_per_row, max(20 * row_count, 2_000_000))
    return min(max(row_budget, 3 * row_count), MAX_ROWS)


def make_fractional_rows_error(
    feature_name: str, row_count: SupportsInt, branch_count: SupportsInt
) -> DataError:
    return DataError(
        f"Column {quote_text(feature_name)} would send {int(row_count):,} rows with missing cells "
        f"down each of {int(branch_count):,} branches. Leave it out with --ignore, or use "
        "--missing learned."
    )


def get_memory_size() -> float:
    """Return the memory of this machine or its container in bytes, or infinity if unknown."""
    memory_bytes = math.inf
    with suppress(AttributeError, ValueError, OSError):
        memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        memory_bytes = min(memory_bytes, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory_bytes


def check_memory(required_bytes: float, operation: str, remedy: str) -> None:
    """Raise `DataError` if `required_bytes` exceeds the memory size.

    The message starts with `operation` and ends with `remedy`.
    """
    if required_bytes > (memory_bytes := get_memory_size()):
        raise DataError(
            f"{operation} needs about {required_bytes / 1e9:,.0f} GB, and this machine has "
            f"{memory_bytes / 1e9:,.0f} GB. {remedy}"
        )
