"""Host memory for blocks: aligned, and reused in loops that allocate the same arrays again.

The C library hands freed memory back to the system, which must then map and clear each page anew.
That can cost as much as the arithmetic of a training step.
"""

import math
import weakref
from collections import defaultdict

import numpy as np

_CACHE_LINE = 64
_MIN_BYTES = 1 << 16  # the C library recycles smaller pieces itself


class Recycler:
    """Lends out bytes, and takes them back when the last array that views them is gone."""

    def __init__(self) -> None:
        self.idle: defaultdict[int, list[memoryview]] = defaultdict(list)

    def lend(self, n_bytes: int) -> np.ndarray:
        """Give at least `n_bytes`; sizes are rounded up so that similar ones share."""
        if n_bytes < _MIN_BYTES:
            return np.empty(n_bytes, np.uint8)
        grain = 1 << (n_bytes.bit_length() - 4)
        size = -(-n_bytes // grain) * grain
        idle = self.idle[size]
        try:
            memory = idle.pop()  # the last one returned is the likeliest to be in cache
        except IndexError:
            memory = np.empty(size, np.uint8).data
        loan = np.frombuffer(memory, np.uint8)  # the base of every view that is made from it
        weakref.finalize(loan, idle.append, memory)
        return loan


def aligned_empty(
    shape: tuple[int, ...], dtype: np.dtype, recycler: Recycler | None = None
) -> np.ndarray:
    """Allocate on a cache line, so that gathering a row touches as few lines as possible."""
    size = math.prod(shape) * dtype.itemsize + _CACHE_LINE
    memory = recycler.lend(size) if recycler else np.empty(size, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)
