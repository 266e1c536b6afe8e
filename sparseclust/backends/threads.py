"""A thread pool for kernels that release the GIL.

numba's own parallel layers kill forked children or abort when two Python threads enter them.
Serial kernels on an ordinary pool survive both.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")

_MAX_WORKERS = 256  # threads start on demand, so this costs nothing


@cache
def _blas() -> ThreadpoolController:
    """Find the loaded BLAS libraries once: the search takes milliseconds."""
    import_module("scipy.linalg")  # brings a BLAS of its own
    return ThreadpoolController().select(user_api="blas")


class _Shared:
    """What all computations in a process share."""

    def __init__(self) -> None:
        self.blas_limit = ExitStack()
        self.reset()

    def reset(self) -> None:
        """Start afresh, as a forked child must: it inherits the state but not the threads."""
        self.pool = ThreadPoolExecutor(_MAX_WORKERS, "sparseclust")
        self.blas_keeper = ThreadPoolExecutor(1, "sparseclust-blas")
        self.lock = threading.Lock()
        self.blas_users = 0

    def count_blas_user(self, change: int) -> None:
        """Hold the process-wide limit while anyone needs it.

        Overlapping limits would restore each other's setting. One thread sets and lifts it,
        because threadpoolctl lets no other undo what a thread has set.
        """
        with self.lock:
            was_held, self.blas_users = self.blas_users > 0, max(self.blas_users + change, 0)
            if not self.blas_users:
                self.blas_keeper.submit(self.blas_limit.close).result()
            elif not was_held:
                self.blas_keeper.submit(self._limit_process, _blas()).result()

    def _limit_process(self, blas: ThreadpoolController) -> None:
        self.blas_limit.enter_context(blas.limit(limits=1))


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.reset)


def default_count() -> int:
    """Count the usable cores, up to OMP_NUM_THREADS, which joblib sets in its workers."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores or 1, int(limit) if limit.isdigit() and int(limit) else _MAX_WORKERS)


def run(function: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int) -> list[Result]:
    """Apply a function to each task on up to `n_threads` threads, and keep the order."""
    n_helpers = min(n_threads, len(tasks)) - 1
    if n_helpers < 1:
        return [function(task) for task in tasks]
    waiting = deque(enumerate(tasks))
    results: list[Any] = [None] * len(tasks)

    def work() -> None:
        while True:
            try:
                position, task = waiting.popleft()
            except IndexError:
                return
            results[position] = function(task)

    helpers = [_shared.pool.submit(work) for _ in range(n_helpers)]
    try:
        work()  # the caller works too, so it sees Ctrl-C between two tasks
    finally:
        waiting.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread, because its idle threads spin and starve the pool."""
    try:
        _shared.count_blas_user(+1)
        with _blas().limit(limits=1):  # for a BLAS whose limit is each thread's own
            yield
    finally:
        _shared.count_blas_user(-1)
