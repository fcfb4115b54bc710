"""A local cluster with one worker per core, inaccessible to other machines and users."""

import asyncio
import logging
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker

import dask
from distributed import LocalCluster

from treecli.cluster import ClusterError, require_dask
from treecli.core.workers import WorkerPool

_LOOPBACK_HOST = "127.0.0.1"
_DASK_CONFIG = {
    # Dask always opens an HTTP port, which has no TLS. With no routes, it serves nothing.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # These collect metrics that only the dashboard uses, and they slow the workers.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "logging": {"distributed": "critical", "tornado": "critical"},
}
# A worker that is still running a task after this timeout is killed.
_SHUTDOWN_TIMEOUT_SECONDS = 1


@contextmanager
def start_local_cluster(
    worker_count: int | None = None, memory_limit: str = "auto"
) -> Iterator[LocalCluster]:
    """Start `worker_count` workers, by default one per core.

    `memory_limit` is per worker; "auto" divides the machine's memory equally.
    """
    require_dask("cryptography")
    with ExitStack() as stack:
        # Only the current user can read the spill directory.
        parent_directory = dask.config.get("temporary-directory")
        spill_directory = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="treecli-", dir=parent_directory)
        )
        stack.enter_context(
            dask.config.set({**_DASK_CONFIG, "temporary-directory": spill_directory})
        )
        with _block_sigint():
            cluster = stack.enter_context(
                _create_local_cluster(WorkerPool(worker_count).thread_count, memory_limit)
            )
            stack.callback(cluster.sync, _stop_workers, cluster)
        yield cluster


def _create_local_cluster(worker_count: int, memory_limit: str) -> LocalCluster:
    try:
        return LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host=_LOOPBACK_HOST,
            security=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK_HOST}:0"},
            silence_logs=logging.CRITICAL + 1,
        )
    except RuntimeError as error:
        raise ClusterError(
            f"Cannot start workers here: {error.__cause__ or error}. In a script, call treecli "
            'under if __name__ == "__main__".'
        ) from None


async def _stop_workers(cluster: LocalCluster) -> None:
    close_coroutines = (
        nanny.close(_SHUTDOWN_TIMEOUT_SECONDS) for nanny in cluster.workers.values()
    )
    await asyncio.gather(*close_coroutines, return_exceptions=True)


@contextmanager
def _block_sigint() -> Iterator[None]:
    """Block SIGINT, so that new workers inherit the mask and only the client handles Ctrl-C."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    # Starting the resource tracker later would unblock SIGINT.
    resource_tracker.ensure_running()
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
