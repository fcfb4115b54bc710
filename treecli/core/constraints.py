"""Splits that a tree must start with. They name features and categories, so any coding fits."""

from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ForcedTest:
    """A two-way test. With neither `threshold` nor `categories`, it is the feature's best split."""

    # As the user wrote it, for error messages.
    text: str
    feature_name: str
    # Values up to the threshold go left. Infinity separates missing values, for any kind of column.
    threshold: float | None = None
    # The categories of a nominal feature that go left.
    categories: frozenset[str] | None = None
    missing_branch: int = 1

    @property
    def is_best_split(self) -> bool:
        return self.threshold is None and self.categories is None


@dataclass
class ForcedNode:
    test: ForcedTest
    children: list[ForcedNode | None] = field(default_factory=lambda: [None, None])

    def iter_tests(self) -> Iterator[ForcedTest]:
        yield self.test
        for child in filter(None, self.children):
            yield from child.iter_tests()
