"""The CPU backend: numba kernels and BLAS, over ranges of rows on a thread pool.

Borders of ranges depend on the data alone, so results do not depend on the number of threads.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import threads
from sparseclust.backends.base import SOFTMAX_FLOOR, Backend, Moves
from sparseclust.backends.cpu_training import CpuTraining
from sparseclust.backends.kernels import centres as centre_kernels
from sparseclust.backends.kernels.jit import read_only
from sparseclust.backends.kernels.product import Csr, add_term, multiply_rows
from sparseclust.backends.kernels.softmax import share_rows, shift_rows
from sparseclust.backends.ordering import find_local_order
from sparseclust.backends.recycling import Recycler
from sparseclust.backends.streamed import StreamedRows

_CACHE_LINE = 64
_RANGE_CELLS = 1 << 17  # of a block, mapped at a time: temporaries stay in cache
_RANGE_WORK = 1 << 22  # multiply-adds that repay handing a task to a thread
_MAX_RANGES = 64  # for kernels, which need no temporaries
_TILE_WIDTH = 64  # columns filtered together: the widest span of the product kernel
_MAX_TILE_ROWS = 8192  # up to here, a step is too short to share among threads
_ORDERING_COST = 768  # in columns gathered over all edges, that a good order would have saved

Ranges = list[tuple[int, int]]


class CpuSparse:
    """CSR arrays in the one layout that the kernels are compiled for."""

    def __init__(self, matrix: csr_array, dtype: np.dtype) -> None:
        self.shape: tuple[int, int] = matrix.shape
        self._store(matrix, dtype, order=np.empty(0, np.int32))
        self._columns_gathered = 0

    def expect(self, n_columns: int) -> None:
        """Note coming products with a graph; once they repay it, store rows in a better order.

        Each row's sum keeps its order, so no result changes.
        """
        was_due = self._columns_gathered >= _ORDERING_COST
        self._columns_gathered += n_columns
        if self._columns_gathered >= _ORDERING_COST and not was_due:
            indptr, indices, data, _ = self.arrays
            graph = csr_array((data, indices, indptr.astype(np.int32)), self.shape)
            if (order := find_local_order(graph)) is not None:
                self._store(graph[order], data.dtype, order)

    def _store(self, matrix: csr_array, dtype: np.dtype, order: np.ndarray) -> None:
        indptr = read_only(matrix.indptr.astype(np.int64, copy=False))
        indices = read_only(matrix.indices.astype(np.int32, copy=False))
        data = read_only(matrix.data.astype(dtype, copy=False))
        self.arrays: Csr = (indptr, indices, data, read_only(order))

    def row_ranges(self, width: int) -> Ranges:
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
    recycler: Recycler | None = None  # where blocks come from, during training

    @property
    def training(self) -> CpuTraining:
        return CpuTraining(self)

    def to_host(self, array: np.ndarray) -> np.ndarray:
        return np.asarray(array)

    def stream(self, rows: StreamedRows) -> Any:
        return rows.then(partial(np.ascontiguousarray, dtype=self.dtype))

    def read(self, rows: StreamedRows) -> np.ndarray:
        if isinstance(rows.source, np.ndarray) and not rows.steps:
            return self.asarray(rows.source)
        return self.map_rows(np.asarray, self.stream(rows))

    def sparse(self, matrix: csr_array) -> CpuSparse:
        return CpuSparse(matrix, self.dtype)

    def multiply(self, matrix: CpuSparse, block: np.ndarray) -> np.ndarray:
        if len(block) != matrix.shape[1]:  # the kernel would read out of bounds
            raise ValueError(f"Cannot multiply shapes {matrix.shape} and {block.shape}.")
        width = block.shape[1]
        source = self.asarray(block)
        if _padded(width) != width and len(matrix.arrays[1]) > 2 * sum(matrix.shape):
            source = self._padded_copy(source, _block_ranges((source,)))
        out = self.empty(matrix.shape[0], source.shape[1])
        source = read_only(source)
        operands = (matrix.arrays, source, source, out, 1.0, 0.0, False)
        self.run_kernel(multiply_rows, operands, matrix.row_ranges(width))
        return np.ascontiguousarray(out[:, :width])

    def chebyshev(
        self, matrix: CpuSparse, block: np.ndarray, coefficients: np.ndarray
    ) -> np.ndarray:
        n_rows, width = block.shape
        is_single = len(coefficients) == 1 and coefficients.shape[1] > 1
        recurrence = self._clenshaw if is_single else self._forward
        if n_rows > _MAX_TILE_ROWS:
            matrix.expect(width * (coefficients.shape[1] - 1))
            tile_width, tile_threads = 2 * _TILE_WIDTH, 1
            ranges = matrix.row_ranges(min(width, tile_width))
        else:  # columns are independent, so threads with their own tiles never wait
            tile_width = min(_TILE_WIDTH, _padded(max(16, -(-width // self.n_threads))))
            tile_threads, ranges = self.n_threads, [(0, n_rows)]
        if width == _padded(width) <= tile_width:
            return recurrence(matrix, read_only(self.asarray(block)), coefficients, ranges)
        out = self.empty(len(coefficients), n_rows, width)

        def filter_columns(first: int) -> None:
            columns = slice(first, first + tile_width)
            tile = read_only(self._padded_copy(block[:, columns], ranges))
            sums = recurrence(matrix, tile, coefficients, ranges)
            for target, source in zip(out[:, :, columns], sums, strict=True):
                self.run_kernel(_copy_rows, (source[:, : target.shape[1]], target), ranges)

        threads.run(filter_columns, range(0, width, tile_width), tile_threads)
        return out

    def _clenshaw(
        self, matrix: CpuSparse, tile: np.ndarray, coefficients: np.ndarray, ranges: Ranges
    ) -> np.ndarray:
        """Sum one series by ``b_j = c_j X + 2 N b_(j+1) - b_(j+2)``, in two buffers."""
        *weights, last = coefficients[0].tolist()
        if len(weights) > 1:
            weights[-2] -= last  # the first b is a multiple of X, and is never stored
        buffers = [self.empty(*tile.shape) for _ in weights[:2]]
        source, factor = tile, last
        for step, weight in enumerate(reversed(weights)):
            out, gain = buffers[step % 2], factor * (1.0 if step == len(weights) - 1 else 2.0)
            operands = (matrix.arrays, source, tile, out, gain, weight, step > 1)
            self.run_kernel(multiply_rows, operands, ranges)
            source, factor = read_only(out), 1.0
        return out[None]

    def _forward(
        self, matrix: CpuSparse, tile: np.ndarray, coefficients: np.ndarray, ranges: Ranges
    ) -> np.ndarray:
        """Sum several series over the same terms ``T_j = 2 N T_(j-1) - T_(j-2)``."""
        buffers = [self.empty(*tile.shape) for _ in range(2)]
        sums = np.zeros((len(coefficients), *tile.shape), self.dtype)
        term = tile
        for degree, weights in enumerate(np.array(coefficients.T, self.dtype, order="C")):
            if degree:
                out, gain = buffers[degree % 2], 1.0 if degree == 1 else 2.0
                operands = (matrix.arrays, term, tile, out, gain, -float(degree == 2), degree > 2)
                self.run_kernel(multiply_rows, operands, ranges)
                term = read_only(out)
            self.run_kernel(add_term, (term, weights, sums), ranges)
        return sums

    def map_rows(self, function: Callable[..., np.ndarray], *blocks: np.ndarray) -> np.ndarray:
        ranges = _block_ranges(blocks)
        if len(ranges) == 1:
            return function(*(block[:] for block in blocks))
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

    def softmax(self, logits: np.ndarray) -> np.ndarray:
        shares = np.empty(logits.shape, logits.dtype)
        shift_rows(read_only(logits), logits.dtype.type(SOFTMAX_FLOOR), shares)
        share_rows(np.exp(shares, out=shares))
        return shares

    def group_sums(self, block: np.ndarray, labels: np.ndarray, n_groups: int) -> np.ndarray:
        def add_up(rows: np.ndarray, members: np.ndarray) -> np.ndarray:
            sums = np.zeros((n_groups, rows.shape[1]))
            centre_kernels.add_by_group(read_only(rows), read_only(members.astype(np.int32)), sums)
            return sums

        return self.sum_rows(add_up, block, labels)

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

    def spread_seeds(self, points: np.ndarray, draws: np.ndarray) -> np.ndarray:
        points = read_only(self.asarray(points))
        tiles, seeds = centre_kernels.to_tiles(points), np.zeros(draws.shape[:2], np.int64)

        def seed_runs(first: int, last: int) -> None:
            for run in range(first, last):
                centre_kernels.spread_seeds(points, tiles, draws[run], seeds[run])

        self.run_evenly(seed_runs, (), len(draws), points.size * draws[0].size)
        return points[seeds]

    def run_kernel(
        self, kernel: Callable[..., Any], operands: tuple[Any, ...], ranges: Ranges
    ) -> list[Any]:
        """Call ``kernel(*operands, start, stop)`` for each range, on the threads."""
        return threads.run(lambda rows: kernel(*operands, *rows), ranges, self.n_threads)

    def run_evenly(
        self, kernel: Callable[..., Any], operands: tuple[Any, ...], n_rows: int, work_per_row: int
    ) -> list[Any]:
        """Do `run_kernel` on rows that each cost about the same number of multiply-adds."""
        return self.run_kernel(kernel, operands, even_ranges(n_rows, work_per_row))

    def empty(self, *shape: int) -> np.ndarray:
        """Allocate a block in the working precision."""
        return _aligned_empty(shape, self.dtype, self.recycler)

    def _padded_copy(self, block: np.ndarray, ranges: Ranges) -> np.ndarray:
        copy = self.empty(len(block), _padded(block.shape[1]))
        self.run_kernel(_copy_rows, (block, copy), ranges)
        return copy


def _copy_rows(source: np.ndarray, target: np.ndarray, start: int, stop: int) -> None:
    """Copy rows, and fill any further columns of the target with zeros."""
    width = source.shape[1]
    target[start:stop, :width], target[start:stop, width:] = source[start:stop], 0


def even_ranges(n_rows: int, work_per_row: int) -> Ranges:
    """Split rows of equal cost, in multiply-adds, into ranges that are worth a thread."""
    return _split(n_rows, _count_ranges(n_rows * work_per_row))


def _count_ranges(work: int) -> int:
    """Choose a power of two, which divides evenly among the usual numbers of cores."""
    return min(1 << (work // _RANGE_WORK).bit_length(), _MAX_RANGES)


def _block_ranges(blocks: tuple[np.ndarray, ...]) -> Ranges:
    n_rows, cells = len(blocks[0]), max(block.size for block in blocks)
    count = min(cells // _RANGE_CELLS, n_rows // 256)  # BLAS needs some rows to reach its speed
    return _split(n_rows, max(count + count % 2, 1))


def _split(length: int, count: int) -> Ranges:
    return list(pairwise(length * part // count for part in range(count + 1)))


def _padded(width: int) -> int:
    """Round a width up to one that the product kernel covers in few spans."""
    return 1 if width == 1 else 4 if width <= 4 else -(-width // 16) * 16


def _aligned_empty(
    shape: tuple[int, ...], dtype: np.dtype, recycler: Recycler | None = None
) -> np.ndarray:
    """Allocate on a cache line, so that gathering a row touches as few lines as possible."""
    size = math.prod(shape) * dtype.itemsize + _CACHE_LINE
    memory = recycler.lend(size) if recycler else np.empty(size, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)
