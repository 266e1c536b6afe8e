"""How rows are split into tasks.

Borders depend on the data alone, so results do not depend on the number of threads.
"""

import math
from itertools import pairwise

import numpy as np

_MAX_RANGES = 64  # for kernels, which need no temporaries
_RANGE_CELLS = 1 << 17  # of a block, mapped at a time: temporaries stay in cache
_PARTIAL_CELLS = 1 << 22
_RANGE_WORK = 1 << 22  # multiply-adds that repay handing a task to a thread

Ranges = list[tuple[int, int]]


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
