"""A progress bar on stderr, shown only on a TTY and only after a delay."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

lazy from rich import progress
lazy from rich.console import Console

_DISPLAY_DELAY_SECONDS = 1.0


class ProgressBar:
    """Rendered by a background thread, so it animates while a kernel or the parser is running."""

    def __init__(self, is_enabled: bool = True) -> None:
        self._is_enabled = is_enabled and sys.stderr.isatty()
        self._state: tuple[str, float | None] = "Reading", None
        self._stop_event = threading.Event()
        self._render_thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        if self._is_enabled:
            self._stop_event.clear()
            self._render_thread = threading.Thread(target=self._run_render_loop, daemon=True)
            self._render_thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        if self._render_thread:
            self._render_thread.join()

    @contextmanager
    def pause(self) -> Iterator[None]:
        self.__exit__()
        yield
        self.__enter__()

    def update(self, stage: str, fraction: float | None) -> None:
        """Set the current `stage` and its completed `fraction`, which is None if unknown."""
        self._state = stage, fraction

    def _run_render_loop(self) -> None:
        if self._stop_event.wait(_DISPLAY_DELAY_SECONDS):
            return
        with progress.Progress(
            "{task.description}",
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            console=Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar:
            while not self._stop_event.is_set():
                stage, fraction = self._state
                percent = int(100 * (fraction or 0))
                task = bar.add_task(
                    stage, total=None if fraction is None else 100, completed=percent
                )
                self._stop_event.wait(0.1)
                bar.remove_task(task)
