"""The thread pool that runs the kernels, and progress reporting for long operations."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Self
lazy from concurrent.futures import ThreadPoolExecutor

from treecli.errors import OptionError

# Called with a stage's name and its completed fraction, or None if that is unknown.
ProgressCallback = Callable[[str, float | None], None]
# Below these sizes, dispatching to threads costs more than it saves.
MIN_CELLS_FOR_THREADS, MIN_ROWS_FOR_THREADS = 50_000, 10_000


class WorkerPool:
    """A thread pool. Work is split by data size only, so the thread count affects no result."""

    def __init__(self, jobs: int | None = None, progress: ProgressCallback | None = None) -> None:
        if jobs is not None and jobs < 1:
            raise OptionError(f"--jobs must be 1 or more, not {jobs}.")
        self.thread_count = min(jobs or os.process_cpu_count() or 1, 256)
        self._progress_callback = progress
        self._executor: ThreadPoolExecutor | None = None
        self._thread_state = threading.local()
        self._is_closed = False
        self._stage, self._total, self._completed = "", 0.0, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

    def parallelize_if(self, is_large: bool) -> WorkerPool:
        """Return this pool if `is_large`, and otherwise one that runs on the calling thread."""
        return self if is_large else WorkerPool(1)

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        return list(self.imap(function, items))

    def imap[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """Yield the results in input order. A call from a pool thread runs on that thread."""
        if (
            self.thread_count == 1
            or len(items) < 2
            or hasattr(self._thread_state, "is_pool_thread")
        ):
            return map(function, items)
        return self._get_executor().map(function, items)

    def map_with_progress[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Run `map`, reporting one unit of progress per item and muting nested progress reports."""

        def run_item(item: Item) -> Result:
            was_muted = self._is_muted
            self._thread_state.muted = True
            try:
                return function(item)
            finally:
                self._thread_state.muted = was_muted
                self.report_progress(1)

        return self.map(run_item, items)

    @property
    def _is_muted(self) -> bool:
        return getattr(self._thread_state, "muted", False)

    def submit[Result](self, function: Callable[[], Result]) -> Callable[[], Result]:
        """Schedule `function`, and return a callable that waits for its result.

        With one thread, `function` does not run until that callable is called.
        """
        return function if self.thread_count == 1 else self._get_executor().submit(function).result

    def _get_executor(self) -> ThreadPoolExecutor:
        if self._executor is None:
            self._executor = ThreadPoolExecutor(
                self.thread_count,
                initializer=lambda: setattr(self._thread_state, "is_pool_thread", True),
            )
        return self._executor

    def begin_stage(self, stage: str, total: float = 0) -> None:
        if not self._is_muted:
            self._stage, self._total, self._completed = stage, total, 0.0
        self.report_progress()

    def report_progress(self, amount: float = 0) -> None:
        """Add `amount` to the current stage's progress.

        Raise `KeyboardInterrupt` if the pool is closed, which stops pool threads after Ctrl-C.
        """
        if self._is_closed:
            raise KeyboardInterrupt
        if self._is_muted:
            return
        self._completed += amount
        if self._progress_callback:
            self._progress_callback(
                self._stage, min(self._completed / self._total, 1) if self._total else None
            )
