"""Connect to a cluster, check its versions, and cancel the client's tasks on exit."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client

from treecli.cluster import ClusterError
from treecli.cluster.runtime.cluster import Cluster
from treecli.cluster.runtime.local import start_local_cluster
from treecli.cluster.runtime.task import check_version, get_installed_version
from treecli.core.workers import WorkerPool
from treecli.errors import OptionError
from treecli.messages import quote_text
from treecli.observer import Observer

CONNECT_TIMEOUT_SECONDS = 5
_SUPPRESSED_LOGGER_PREFIXES = ("distributed", "tornado", "asyncio")


@contextmanager
def connect_to_cluster(address: str, observer: Observer) -> Iterator[Cluster]:
    """Connect to the scheduler at `address`, or start a local cluster if it is "local"."""
    with ExitStack() as stack:
        stack.enter_context(_suppress_dask_logging())
        progress_reporter = stack.enter_context(WorkerPool(1, observer.progress))
        progress_reporter.begin_stage("Starting workers" if address == "local" else "Connecting")
        if address == "local":
            client = Client(stack.enter_context(start_local_cluster()), set_as_default=False)
        else:
            client = _connect_to_scheduler(address)
        # Closing the client makes the scheduler cancel its tasks.
        stack.callback(client.close)
        cluster = Cluster(client, progress_reporter)
        if address != "local":
            _check_cluster(cluster, address)
        yield cluster


def _connect_to_scheduler(address: str) -> Client:
    if not address.rpartition(":")[2].rstrip("/").isdecimal():
        raise OptionError(
            f"--cluster is local, or a scheduler's address such as tcp://host:8786, not "
            f"{quote_text(address)}."
        )
    try:
        return Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except OSError:
        raise ClusterError(
            f"Cannot reach a Dask scheduler at {address}. Check the address and that it is "
            "running and, if it uses TLS, Dask's TLS settings here."
        ) from None
    except (ValueError, TypeError, RuntimeError) as error:
        cause = str(error)
        if "TLS" in cause:
            cause = "Dask's TLS settings here lack a certificate or a key. See docs/cluster.md."
        raise ClusterError(f"Cannot connect to {address}: {cause}") from None


def _check_cluster(cluster: Cluster, address: str) -> None:
    """Require at least one worker, and the client's Python and treecli versions on every host."""

    # A nested function is pickled by value, so it runs even where treecli is not installed.
    def get_treecli_version() -> str | None:
        from importlib import import_module

        try:
            return str(import_module("treecli").__version__)
        except ImportError:
            return None

    try:
        cluster.client.wait_for_workers(1, CONNECT_TIMEOUT_SECONDS)
    except TimeoutError:
        raise ClusterError(
            f"The cluster has no workers. Start some with: dask worker {address}"
        ) from None
    # Check Python first: another version would abort on the bytecode of `get_treecli_version`.
    versions = cluster.client.get_versions()
    hosts = {
        f"The worker at {address}": worker_versions
        for address, worker_versions in versions["workers"].items()
    }
    expected_version = _get_python_version(versions["client"])
    for host_label, host_versions in ({"The scheduler": versions["scheduler"]} | hosts).items():
        if (python_version := _get_python_version(host_versions)) != expected_version:
            raise ClusterError(
                f"{host_label} runs Python {python_version}, and this is Python "
                f"{expected_version}. Install the same version on every machine, and restart the "
                "cluster."
            )
    for worker, treecli_version in cluster.run_on_workers(get_treecli_version).items():
        check_version(f"The worker at {worker}", treecli_version, get_installed_version())
    check_version(
        "The scheduler",
        cluster.client.run_on_scheduler(get_treecli_version),
        get_installed_version(),
    )


def _get_python_version(versions: dict[str, Any]) -> str:
    return ".".join(versions["host"]["python"].split(".")[:2])


@contextmanager
def _suppress_dask_logging() -> Iterator[None]:
    """Suppress Dask's logs and warnings. Unrecoverable failures still raise exceptions."""
    names = [
        name
        for name in logging.root.manager.loggerDict
        if name.startswith(_SUPPRESSED_LOGGER_PREFIXES)
    ]
    loggers = list(map(logging.getLogger, names))
    levels = [logger.level for logger in loggers]
    # `broadcast_value` sends large models as tasks on purpose, so that Dask can recompute them if a
    # worker dies.
    large_graph_config = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
    with dask.config.set(large_graph_config), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="distributed")
        try:
            for logger in loggers:
                logger.setLevel(logging.CRITICAL + 1)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
