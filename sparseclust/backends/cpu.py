"""The CPU backend: numba kernels and BLAS, over ranges of rows on a thread pool.

Borders of ranges depend on the data alone, so results do not depend on the number of threads.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import threads
from sparseclust.backends.base import Backend, Moves
from sparseclust.backends.kernels import centres as centre_kernels
from sparseclust.backends.kernels.jit import read_only
from sparseclust.backends.kernels.product import Csr, multiply_rows

_CACHE_LINE = 64
_RANGE_CELLS = 1 << 17  # of a block, mapped at a time: temporaries stay in cache
_RANGE_WORK = 1 << 22  # multiply-adds that repay handing a task to a thread
_MAX_RANGES = 64  # for kernels, which need no temporaries
_TILE_WIDTH = 64  # columns filtered together: the widest span of the product kernel
_TILE_CELLS = 1 << 21  # up to here, a thread keeps a whole tile of columns in cache


@dataclass(frozen=True)
class CpuSparse:
    """CSR arrays in the one layout that the kernels are compiled for."""

    arrays: Csr
    shape: tuple[int, int]

    def row_ranges(self, width: int) -> list[tuple[int, int]]:
        """Split the rows into ranges with about equal numbers of entries."""
        indptr, n_rows = self.arrays[0], self.shape[0]
        count = _count_ranges((int(indptr[-1]) + 4 * n_rows) * max(width, 16))
        if count == 1:
            return [(0, n_rows)]
        inner = np.searchsorted(indptr, np.arange(1, count) * indptr[-1] // count)
        return list(pairwise([0, *inner.tolist(), n_rows]))


class CpuBackend(Backend):
    """Compute on NumPy arrays."""

    xp = np

    def to_host(self, array: np.ndarray) -> np.ndarray:
        return np.asarray(array)

    def sparse(self, matrix: csr_array) -> CpuSparse:
        indptr = read_only(matrix.indptr.astype(np.int64, copy=False))
        indices = read_only(matrix.indices.astype(np.int32, copy=False))
        return CpuSparse((indptr, indices, read_only(self.asarray(matrix.data))), matrix.shape)

    def multiply(self, matrix: CpuSparse, block: np.ndarray) -> np.ndarray:
        if len(block) != matrix.shape[1]:  # the kernel would read out of bounds
            raise ValueError(f"Cannot multiply shapes {matrix.shape} and {block.shape}.")
        width = block.shape[1]
        source = self.asarray(block)
        if _padded(width) != width and len(matrix.arrays[1]) > 2 * sum(matrix.shape):
            source = self._padded_copy(source)
        out = self.empty(matrix.shape[0], source.shape[1])
        no_sums = np.empty((0, 0, 0), self.dtype), np.empty(0, self.dtype)
        operands = (matrix.arrays, read_only(source), out, False, *no_sums)
        self.run_kernel(multiply_rows, operands, matrix.row_ranges(width))
        return np.ascontiguousarray(out[:, :width])

    def chebyshev(
        self, matrix: CpuSparse, block: np.ndarray, coefficients: np.ndarray
    ) -> np.ndarray:
        n_rows, width = block.shape
        weights = np.array(coefficients.T, self.dtype, order="C")
        if n_rows * _TILE_WIDTH > _TILE_CELLS:
            tile_width, tile_threads = _TILE_WIDTH, 1
            ranges = matrix.row_ranges(min(width, tile_width))
        else:  # columns are independent, so threads with their own tiles never wait
            tile_width = min(_TILE_WIDTH, _padded(max(16, -(-width // self.n_threads))))
            tile_threads, ranges = self.n_threads, [(0, n_rows)]
        if width <= tile_width:
            return np.ascontiguousarray(self._filter_tile(matrix, block, weights, ranges))
        out = self.empty(len(coefficients), n_rows, width)

        def filter_columns(first: int) -> None:
            columns = slice(first, first + tile_width)
            out[:, :, columns] = self._filter_tile(matrix, block[:, columns], weights, ranges)

        threads.run(filter_columns, range(0, width, tile_width), tile_threads)
        return out

    def _filter_tile(
        self,
        matrix: CpuSparse,
        tile: np.ndarray,
        weights: np.ndarray,
        ranges: list[tuple[int, int]],
    ) -> np.ndarray:
        """Run the whole recurrence on a few columns; each term overwrites the last but one."""
        n_rows, width = tile.shape
        current, previous = self.empty(n_rows, _padded(width)), self.empty(n_rows, _padded(width))
        sums = self.empty(weights.shape[1], *current.shape)

        def begin(start: int, stop: int) -> None:
            current[start:stop, :width], current[start:stop, width:] = tile[start:stop], 0
            np.multiply(weights[0, :, None, None], current[start:stop], out=sums[:, start:stop])

        self.run_kernel(begin, (), ranges)
        for degree in range(1, len(weights)):
            step = (matrix.arrays, read_only(current), previous, degree > 1, sums, weights[degree])
            self.run_kernel(multiply_rows, step, ranges)
            current, previous = previous, current
        return sums[:, :, :width]

    def map_rows(self, function: Callable[..., np.ndarray], *blocks: np.ndarray) -> np.ndarray:
        ranges = _block_ranges(blocks)
        if len(ranges) == 1:
            return function(*blocks)
        first_row = function(*(block[:1] for block in blocks))
        out = _aligned_empty((len(blocks[0]), *first_row.shape[1:]), first_row.dtype)

        def fill(start: int, stop: int) -> None:
            out[start:stop] = function(*(block[start:stop] for block in blocks))

        self.run_kernel(fill, (), ranges)
        return out

    def sum_rows(self, function: Callable[..., np.ndarray], *blocks: np.ndarray) -> np.ndarray:
        ranges = _block_ranges(blocks)

        def add_up(first: int, last: int) -> Any:
            parts = (function(*(block[a:b] for block in blocks)) for a, b in ranges[first:last])
            return sum(np.asarray(part, np.float64) for part in parts)

        # Ranges are grouped so that the partial results held at once do not grow with the rows.
        groups = _split(len(ranges), min(len(ranges), _MAX_RANGES))
        return np.asarray(sum(self.run_kernel(add_up, (), groups)))

    def row_dots(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", left, right)

    def group_sums(self, block: np.ndarray, labels: np.ndarray, n_groups: int) -> np.ndarray:
        def add_up(rows: np.ndarray, members: np.ndarray) -> np.ndarray:
            sums = np.zeros((n_groups, block.shape[1]))
            centre_kernels.add_by_group(read_only(rows), read_only(members), sums)
            return sums

        return self.sum_rows(add_up, block, labels.astype(np.int32, copy=False))

    def nearest_centre(
        self, points: np.ndarray, centres: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        found = np.empty(len(points), np.int32), np.empty(len(points), self.dtype)
        operands = (read_only(self.asarray(points)), read_only(self.asarray(centres)), *found)
        self.run_kernel(
            centre_kernels.nearest_rows, operands, even_ranges(len(points), centres.size)
        )
        return found

    def reassign(
        self, points: np.ndarray, centres: np.ndarray, labels: np.ndarray, runs: np.ndarray
    ) -> Moves:
        n_runs, n_clusters, n_axes = centres.shape
        operands = (read_only(self.asarray(points)), read_only(self.asarray(centres)), labels, runs)

        def move(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
            changes = np.zeros((n_runs, n_clusters, n_axes + 1)), np.zeros(n_runs)
            centre_kernels.reassign_rows(*operands, *changes, start, stop)
            return changes

        parts = self.run_kernel(move, (), even_ranges(len(points), centres.size + 64 * n_runs))
        totals, inertia = (sum(rest, first) for first, *rest in zip(*parts, strict=True))
        return Moves(totals[..., :-1], totals[..., -1], inertia)

    def run_kernel(
        self, kernel: Callable[..., Any], operands: tuple[Any, ...], ranges: list[tuple[int, int]]
    ) -> list[Any]:
        """Call ``kernel(*operands, start, stop)`` for each range, on the threads."""
        return threads.run(lambda rows: kernel(*operands, *rows), ranges, self.n_threads)

    def empty(self, *shape: int) -> np.ndarray:
        """Allocate a block in the working precision."""
        return _aligned_empty(shape, self.dtype)

    def _padded_copy(self, block: np.ndarray) -> np.ndarray:
        n_rows, width = block.shape
        copy = self.empty(n_rows, _padded(width))
        copy[:, :width], copy[:, width:] = block, 0
        return copy


def even_ranges(n_rows: int, work_per_row: int) -> list[tuple[int, int]]:
    """Split rows of equal cost, in multiply-adds, into ranges that are worth a thread."""
    return _split(n_rows, _count_ranges(n_rows * work_per_row))


def _count_ranges(work: int) -> int:
    """Choose a power of two, which divides evenly among the usual numbers of cores."""
    return min(1 << (work // _RANGE_WORK).bit_length(), _MAX_RANGES)


def _block_ranges(blocks: tuple[np.ndarray, ...]) -> list[tuple[int, int]]:
    n_rows, cells = len(blocks[0]), max(block.size for block in blocks)
    count = min(cells // _RANGE_CELLS, n_rows // 256)  # BLAS needs some rows to reach its speed
    return _split(n_rows, max(count + count % 2, 1))


def _split(length: int, count: int) -> list[tuple[int, int]]:
    return list(pairwise(length * part // count for part in range(count + 1)))


def _padded(width: int) -> int:
    """Round a width up to one that the product kernel covers in few spans."""
    return 1 if width == 1 else 4 if width <= 4 else -(-width // 16) * 16


def _aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Allocate on a cache line, so that gathering a row touches as few lines as possible."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)
