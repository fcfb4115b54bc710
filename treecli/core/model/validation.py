"""The exception and helpers for model file validation."""

from treecli.core.arrays import FloatArray, IntArray


class InvalidModelError(Exception):
    """A model file violates an invariant, which the message describes."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidModelError(message)


def is_in_range(values: FloatArray | IntArray, low: float, high: float | IntArray) -> bool:
    return bool(((values >= low) & (values <= high)).all())
