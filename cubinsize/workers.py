"""A parallel map that preserves the order of its tasks.

Spawned processes import the caller's script again, which breaks one without a `__main__` guard. So
workers are forked where that is safe, and are threads elsewhere: on macOS and Windows, in a
notebook, and in a daemon process. Decompression and hashing release the GIL.
"""

import math
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any
lazy import multiprocessing
lazy from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)

from cubinsize.errors import CubinsizeError, UsageError

_MAX_DEFAULT_WORKERS = 16  # beyond this, the process that collects results is the bottleneck
_WORKER_NICENESS = 5  # the parent extracts packages, and would otherwise finish last
_PROCESS_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
STOP_SIGNALS = [
    signal_number
    for signal_number in signal.Signals
    if signal_number.name in ("SIGINT", "SIGTERM", "SIGHUP")
]

_worker_function: Callable[[Any], Any]  # set in each forked worker


def count_usable_cpus() -> int:
    cpu_count = os.process_cpu_count() or 1
    for directory in _iter_cgroup_directories():
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # cgroup v2, v1
            with suppress(OSError, ValueError):  # no quota is "max" in v2, and -1 in v1
                quota, period = " ".join((directory / name).read_text() for name in names).split()
                if int(quota) > 0:
                    cpu_count = min(cpu_count, math.ceil(int(quota) / int(period)))
    return cpu_count


def _iter_cgroup_directories() -> Iterator[Path]:
    """Yield the directories of this process's cgroup and its ancestors, whose quotas all apply.

    In a container the root may be the container's own cgroup, and the other directories absent.
    """
    with suppress(OSError, ValueError):
        for line in _PROCESS_CGROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                relative_path = Path(group.lstrip("/"))
                root = _CGROUP_ROOT / ("cpu" if controllers else "")
                yield from (root / ancestor for ancestor in (relative_path, *relative_path.parents))


def map_parallel[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task], workers: int | None = None
) -> Generator[Result]:
    """Yield `function(task)` for each of `tasks`. Close the iterator to stop the workers early.

    Tasks and results are pickled. `function` is not, so it can hold the data that tasks share.
    """
    if workers is not None and workers < 1:
        raise UsageError(f"the number of workers (--jobs) must be at least 1, not {workers}")
    tasks = iter(tasks)
    initial_tasks = list(islice(tasks, workers or min(count_usable_cpus(), _MAX_DEFAULT_WORKERS)))
    if len(initial_tasks) <= 1:
        yield from map(function, chain(initial_tasks, tasks))
        return

    executor, run_task = _create_executor(len(initial_tasks), function)
    pending: deque[Future[Result]] = deque()
    try:
        for task in chain(initial_tasks, tasks):
            pending.append(executor.submit(run_task, task))
            while pending and pending[0].done():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor:
        raise CubinsizeError(
            "a worker process was killed or ran out of memory; try again with --jobs 1"
        ) from None
    finally:
        executor.shutdown(cancel_futures=True)


def _create_executor[Task, Result](
    workers: int, function: Callable[[Task], Result]
) -> tuple[Executor, Callable[[Task], Result]]:
    can_fork = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    if sys.platform == "linux" and can_fork:
        with suppress(OSError):  # some sandboxes have no semaphores
            fork_context = multiprocessing.get_context("fork")
            pool = ProcessPoolExecutor(workers, fork_context, partial(_start_worker, function))
            return pool, _run_worker_function
    return ThreadPoolExecutor(workers), function


def _start_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    os.nice(_WORKER_NICENESS)
    _exit_with_parent()


def _run_worker_function(task: Any) -> Any:
    return _worker_function(task)


def _exit_with_parent() -> None:
    """Leave SIGINT and SIGHUP to the parent, and exit when it does, even if it is killed."""

    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    for signal_number in STOP_SIGNALS:  # the pool stops its workers with SIGTERM
        signal.signal(
            signal_number, signal.SIG_DFL if signal_number == signal.SIGTERM else signal.SIG_IGN
        )
    threading.Thread(target=wait_for_parent, daemon=True).start()
