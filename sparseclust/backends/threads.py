"""A thread pool for kernels that release the GIL, and the ranges of rows that are its tasks.

numba's own parallel layers kill forked children or abort when two Python threads enter them.
Serial kernels on an ordinary pool survive both. The borders of ranges depend on the data alone, so
results do not depend on the number of threads.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from sparseclust.backends.limits import usable_cores

Ranges = list[tuple[int, int]]

_MAX_WORKERS = 256  # threads start on demand, so this costs nothing
_MAX_RANGES = 64  # for kernels, which need no temporaries
_RANGE_CELLS = 1 << 17  # of a block, mapped at a time: temporaries stay in cache
_PARTIAL_CELLS = 1 << 22
_RANGE_WORK = 1 << 22  # multiply-adds that repay handing a task to a thread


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


_stages: ContextVar[Sequence[object]] = ContextVar("stages")  # of which this thread runs one
_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.reset)


def default_count() -> int:
    """Choose the number of threads. joblib's workers limit it, through OMP_NUM_THREADS."""
    return min(usable_cores(), _MAX_WORKERS)


def run[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int
) -> list[Result]:
    """Apply a function to each task on up to `n_threads` threads, and keep the order."""
    n_helpers = min(n_threads - max(len(_stages.get(())) - 1, 0), len(tasks)) - 1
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


def run_stages[Result](stages: Sequence[Callable[[], Result]], n_threads: int) -> list[Result]:
    """Call functions that use `run` themselves. Each leaves the others a thread while they last."""
    unfinished = list(stages)

    def run_stage(stage: Callable[[], Result]) -> Result:
        token = _stages.set(unfinished)
        try:
            return stage()
        finally:
            unfinished.remove(stage)
            _stages.reset(token)

    return run(run_stage, stages, n_threads)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread, because its idle threads spin and starve the pool."""
    try:
        _shared.count_blas_user(+1)
        with _blas().limit(limits=1):  # for a BLAS whose limit is each thread's own
            yield
    finally:
        _shared.count_blas_user(-1)


def even_ranges(n_rows: int, work_per_row: int) -> Ranges:
    """Split rows of equal cost, in multiply-adds, into ranges that are worth a thread."""
    return split(n_rows, count_ranges(n_rows * work_per_row))


def count_ranges(work: int) -> int:
    """Choose a power of two, which divides evenly among the usual numbers of cores."""
    return min(1 << (work // _RANGE_WORK).bit_length(), _MAX_RANGES)


def block_ranges(blocks: tuple[np.ndarray, ...]) -> Ranges:
    """Split the rows of blocks into ranges that fit in cache."""
    n_rows, cells = len(blocks[0]), max(block.size for block in blocks)
    count = min(cells // _RANGE_CELLS, n_rows // 256)  # BLAS needs some rows to reach its speed
    return split(n_rows, max(count + count % 2, 1))


def summing_groups(blocks: tuple[np.ndarray, ...], n_ranges: int) -> Ranges:
    """Group ranges, so that the partial sums held at once stay small, however wide the blocks."""
    first, last = (math.prod(block.shape[1:]) for block in (blocks[0], blocks[-1]))
    return split(n_ranges, min(n_ranges, _MAX_RANGES, max(_PARTIAL_CELLS // (first * last), 8)))


def split(length: int, count: int) -> Ranges:
    """Split evenly."""
    return list(pairwise(length * part // count for part in range(count + 1)))
