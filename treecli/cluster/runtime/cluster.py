"""Run tasks on Dask, which schedules them, spills results to disk and recomputes lost results.

Every task is a pure function of its inputs, so it is safe to rerun.
"""

import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import fields
from functools import partial, reduce
from itertools import islice
from typing import Any

import distributed
from dask.sizeof import sizeof
from distributed import Client, KilledWorker
from distributed.client import ClosedClientError
from distributed.comm.core import CommClosedError

from treecli.cluster import ClusterError
from treecli.cluster.runtime import task
from treecli.core.dataset import Dataset
from treecli.core.model.model import Model
from treecli.core.tree.ensemble import Ensemble
from treecli.core.tree.packed import PackedTrees
from treecli.core.tree.tree import Tree
from treecli.core.workers import WorkerPool

# A `distributed.Future`: a reference to a result that is stored on a worker.
type Future = Any

NO_WORKERS_TIMEOUT_SECONDS, PAUSED_TIMEOUT_SECONDS = 15.0, 120.0
_POLL_INTERVAL_SECONDS = 0.5
# The maximum number of results that one merge task combines.
_FAN_IN = 4
_OUT_OF_MEMORY_HINT = (
    "Give each worker more memory, or limit the model with --max-depth or --min-leaf."
)


@contextmanager
def _translate_scheduler_errors() -> Iterator[None]:
    try:
        yield
    except OSError, ClosedClientError:
        raise _make_scheduler_error() from None


class Cluster:
    def __init__(self, client: Client, progress_reporter: WorkerPool) -> None:
        # `progress_reporter` is used only to report progress, never to run threads.
        self.client, self.progress_reporter = client, progress_reporter

    @property
    def thread_count(self) -> int:
        with _translate_scheduler_errors():
            return int(sum(self.client.nthreads().values()))

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        return self.map(function, *([argument] for argument in arguments))[0]

    def map(self, function: Callable[..., Any], *argument_lists: Sequence[Any]) -> list[Future]:
        """Submit `function` for each tuple of zipped `argument_lists`, like the built-in `map`.

        An argument may be a future, a list of futures or any other value.
        """
        pickled_calls, remote_inputs = [], []
        for arguments in zip(*argument_lists, strict=True):
            local_arguments = {
                index: argument
                for index, argument in enumerate(arguments)
                if not _is_remote(argument)
            }
            pickled_calls.append(pickle.dumps(partial(_call_function, function, local_arguments)))
            remote_inputs.append([argument for argument in arguments if _is_remote(argument)])
        function_name = getattr(getattr(function, "func", function), "__name__", "task").strip("_")
        task_group = f"{function_name}-{uuid.uuid4().hex}"
        keys = [(task_group, index) for index in range(len(pickled_calls))]
        versions = [task.get_installed_version()] * len(pickled_calls)
        with _translate_scheduler_errors():
            return list(
                self.client.map(task.run_task, versions, pickled_calls, remote_inputs, key=keys)
            )

    def broadcast_value(self, value: Any) -> Future:
        """Return a future of a large `value` that many tasks need.

        Unlike `Client.scatter` data, it is a task result, so Dask recomputes it if a worker dies.
        """
        return self.submit(_BroadcastValue, pickle.dumps(value))

    def merge_futures(
        self, merge_function: Callable[[Any, Any], Any], futures: Sequence[Future]
    ) -> Future:
        """Tree-reduce adjacent `futures`, in an order that depends only on their count."""
        while len(futures) > 1:
            batches = [
                list(futures[start : start + _FAN_IN]) for start in range(0, len(futures), _FAN_IN)
            ]
            futures = self.map(partial(reduce, merge_function), batches)
        return futures[0]

    def get_result(self, future: Future) -> Any:
        self._wait_until_done(future)
        try:
            return future.result()
        except KilledWorker:
            raise ClusterError(
                "Several workers died on the same task, probably because they ran out of memory. "
                + _OUT_OF_MEMORY_HINT
            ) from None
        except CancelledError, CommClosedError:
            raise _make_scheduler_error() from None

    def get_results(self, futures: Sequence[Future]) -> list[Any]:
        return [self.get_result(future) for future in futures]

    def wait_for_futures(self, stage: str, futures: list[Future]) -> None:
        """Wait for `futures` in order, so that the first of several invalid rows is reported.

        Empties `futures`, so that each result is released once no other task needs it.
        """
        self.progress_reporter.begin_stage(stage, len(futures))
        futures.reverse()
        while futures:
            self._wait_until_done(futures[-1])
            if (future := futures.pop()).status != "finished":
                self.get_result(future)
            self.progress_reporter.report_progress(1)

    def map_and_merge(
        self, stage: str, function: Callable[[Any], Any], items: Sequence[Any], merge_function: Any
    ) -> Future:
        futures = self.map(function, items)
        merged_future = self.merge_futures(merge_function, futures)
        self.wait_for_futures(stage, futures)
        return merged_future

    def stream_results(
        self,
        stage: str,
        function: Callable[[Any, Any], Any],
        shared_argument: Future,
        items: Sequence[Any],
    ) -> Iterator[Any]:
        """Yield `function(shared_argument, item)` for each of `items`, in order.

        The number of pending tasks is bounded, so a slow consumer cannot exhaust worker memory.
        """
        self.progress_reporter.begin_stage(stage, len(items))
        submitted = (self.submit(function, shared_argument, item) for item in items)
        pending = deque(islice(submitted, 2 * self.thread_count + 1))
        while pending:
            yield self.get_result(pending.popleft())
            pending.extend(islice(submitted, 1))
            self.progress_reporter.report_progress(1)

    def run_on_workers(self, function: Callable[[], Any]) -> dict[str, Any]:
        """Return the result of `function` by worker address, omitting workers that fail or die."""
        with _translate_scheduler_errors():
            return dict(self.client.run(function, on_error="ignore"))

    def _wait_until_done(self, future: Future) -> None:
        last_active_time = time.monotonic()
        while not future.done():
            try:
                future.exception(_POLL_INTERVAL_SECONDS)
            except CancelledError:
                raise _make_scheduler_error() from None
            except TimeoutError:
                self.progress_reporter.report_progress()
                if self._has_running_worker(time.monotonic() - last_active_time):
                    last_active_time = time.monotonic()

    def _has_running_worker(self, inactive_seconds: float) -> bool:
        """Return whether any worker is running, as opposed to paused or absent.

        Raises `ClusterError` if `inactive_seconds` exceeds the timeout, because Dask would wait
        indefinitely.
        """
        if self.client.status != "running":
            raise _make_scheduler_error()
        with _translate_scheduler_errors():
            worker_count, running_count = self.client.run_on_scheduler(task.count_workers)
        if not worker_count and inactive_seconds > NO_WORKERS_TIMEOUT_SECONDS:
            raise ClusterError("The cluster has lost all its workers. Start some with dask worker.")
        if not running_count and inactive_seconds > PAUSED_TIMEOUT_SECONDS:
            raise ClusterError(
                f"Every worker has paused because it is low on memory. {_OUT_OF_MEMORY_HINT}"
            )
        return bool(running_count)


def _make_scheduler_error() -> ClusterError:
    return ClusterError("The scheduler has stopped, or has cancelled the work. See its log.")


def _is_remote(argument: Any) -> bool:
    first = argument[0] if type(argument) is list and argument else argument
    return isinstance(first, distributed.Future)


def _call_function(
    function: Callable[..., Any], local_arguments: dict[int, Any], *remote_arguments: Any
) -> Any:
    """Call `function`, filling the positions not in `local_arguments` from `remote_arguments`."""
    remote_values = (
        argument.value if isinstance(argument, _BroadcastValue) else argument
        for argument in remote_arguments
    )
    argument_count = len(local_arguments) + len(remote_arguments)
    return function(
        *(
            local_arguments[index] if index in local_arguments else next(remote_values)
            for index in range(argument_count)
        )
    )


class _BroadcastValue:
    """A value that is transferred and spilled as its original pickle.

    Pickling `value` again could fail, because a model caches unpicklable objects on first use.
    """

    def __init__(self, pickled: bytes) -> None:
        self.pickled, self.value = pickled, pickle.loads(pickled)

    def __reduce__(self) -> tuple[Any, ...]:
        return _BroadcastValue, (self.pickled,)

    def __sizeof__(self) -> int:
        return 2 * len(self.pickled)


def _sum_field_sizes(value: Any) -> int:
    return sum(sizeof(getattr(value, field.name)) for field in fields(value))


# Dask uses result sizes for spilling and scheduling, but its `sizeof` ignores dataclass fields.
for _dataclass_type in (Dataset, Tree, PackedTrees, Ensemble, Model):
    sizeof.register(_dataclass_type)(_sum_field_sizes)
