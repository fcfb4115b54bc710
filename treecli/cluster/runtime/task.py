"""The entry point of every task. The scheduler imports this module, so it has few imports."""

import ctypes
import pickle
import sys
from functools import cache
from importlib import import_module
from typing import Any

from treecli.cluster import ClusterError

# glibc's M_MMAP_THRESHOLD (-3) and M_TRIM_THRESHOLD (-1), in bytes. Shards exceed the mmap
# threshold, so spilling one still returns its memory to the OS.
_ALLOCATOR_SETTINGS = {-3: 12 << 20, -1: 96 << 20}


def run_task(client_version: str, pickled_call: bytes, remote_inputs: list[Any]) -> Any:
    """Run `pickled_call`, which is pickled so the scheduler neither loads nor rewrites it."""
    # This worker may have joined after the version check at connection time.
    check_version("A worker", get_installed_version(), client_version)
    _configure_malloc()
    return pickle.loads(pickled_call)(*remote_inputs)


@cache
def _configure_malloc() -> None:
    """Make malloc reuse freed memory. Dask's default is slow: it maps new pages per array."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        for parameter, threshold_bytes in _ALLOCATOR_SETTINGS.items():
            libc.mallopt(parameter, threshold_bytes)


def count_workers(dask_scheduler: Any) -> tuple[int, int]:
    """Return the total and running (not paused on low memory) worker counts, on the scheduler."""
    return len(dask_scheduler.workers), len(dask_scheduler.running)


def get_installed_version() -> str:
    return str(import_module("treecli").__version__)


def check_version(host_label: str, actual_version: str | None, expected_version: str) -> None:
    if actual_version != expected_version:
        installed_text = f"treecli {actual_version}" if actual_version else "no treecli"
        raise ClusterError(
            f"{host_label} has {installed_text}, and this is version {expected_version}. "
            "Install the same version on every machine, and restart the cluster."
        )
