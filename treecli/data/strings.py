"""Operations on Arrow arrays of strings."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from treecli.core.arrays import BoolArray

# pyarrow has no type annotations.
type Array = Any


def make_array(texts: Iterable[str]) -> Array:
    """Build a string array. A lone surrogate, which Arrow rejects, becomes a question mark."""
    return pa.array([text.encode(errors="replace") for text in texts], pa.string())


def get_bytes(texts: Array) -> NDArray[np.uint8]:
    """Return the concatenated UTF-8 bytes. For a slice, they may include the parent's bytes."""
    return np.frombuffer(texts.buffers()[2] or b"", np.uint8)


def has_byte(texts: Array, character: str) -> bool:
    return bool((get_bytes(texts) == ord(character)).any())


def match_pattern(texts: Array, pattern: str) -> BoolArray:
    return to_mask(pc.match_substring_regex(texts, pattern))


def is_in(texts: Array, items: Iterable[str]) -> BoolArray:
    return to_mask(pc.is_in(texts, make_array(items)))


def to_mask(flags: Array) -> BoolArray:
    return np.asarray(flags.fill_null(False) if flags.null_count else flags)
