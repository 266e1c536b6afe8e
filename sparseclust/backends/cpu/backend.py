"""The operations of a backend, on NumPy arrays."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import threads
from sparseclust.backends.base import SOFTMAX_FLOOR, Backend, Moves, Rescaled
from sparseclust.backends.cpu import products
from sparseclust.backends.cpu.products import CpuSparse
from sparseclust.backends.cpu.training import BufferPool, CpuTraining
from sparseclust.backends.kernels import centres as centre_kernels
from sparseclust.backends.kernels.dense import share_rows, shift_rows
from sparseclust.backends.kernels.jit import read_only
from sparseclust.backends.streamed import StreamedRows
from sparseclust.backends.threads import Ranges, block_ranges, even_ranges, summing_groups

_CACHE_LINE = 64
_MANY_GROUPS = 512  # a table of them for each range of rows would cost more than the rows


class CpuBackend(Backend):
    """Compute on NumPy arrays."""

    xp = np
    pool: BufferPool | None = None  # where blocks come from, during training

    @property
    def training(self) -> CpuTraining:
        return CpuTraining(self)

    def run_together(self, *tasks: Callable[[], Any]) -> list[Any]:
        return threads.run_stages(tasks, self.n_threads)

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
        return products.multiply(self, matrix, block)

    def chebyshev(
        self, matrix: CpuSparse | Rescaled, block: np.ndarray, coefficients: np.ndarray
    ) -> np.ndarray:
        return products.chebyshev(self, matrix, block, coefficients)

    def map_rows(self, function: Callable[..., np.ndarray], *blocks: np.ndarray) -> np.ndarray:
        ranges = block_ranges(blocks)
        if len(ranges) == 1:
            return function(*(block[:] for block in blocks))
        first_row = function(*(block[:1] for block in blocks))
        out = aligned_empty((len(blocks[0]), *first_row.shape[1:]), first_row.dtype)

        def fill(start: int, stop: int) -> None:
            out[start:stop] = function(*(block[start:stop] for block in blocks))

        self.run_kernel(fill, (), ranges)
        return out

    def sum_rows(self, function: Callable[..., np.ndarray], *blocks: np.ndarray) -> np.ndarray:
        ranges = block_ranges(blocks)

        def add_up(first: int, last: int) -> Any:
            parts = (function(*(block[a:b] for block in blocks)) for a, b in ranges[first:last])
            return sum(np.asarray(part, np.float64) for part in parts)

        return np.asarray(sum(self.run_kernel(add_up, (), summing_groups(blocks, len(ranges)))))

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

        if n_groups > _MANY_GROUPS and isinstance(block, np.ndarray):
            return add_up(block, np.asarray(labels))
        return self.sum_rows(add_up, block, labels)

    def group_sizes(self, labels: np.ndarray, n_groups: int) -> np.ndarray:
        return self.sum_rows(partial(np.bincount, minlength=n_groups), labels).astype(np.int64)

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
        return aligned_empty(shape, self.dtype, self.pool)


def aligned_empty(
    shape: tuple[int, ...], dtype: np.dtype, pool: BufferPool | None = None
) -> np.ndarray:
    """Allocate on a cache line, so that gathering a row touches as few lines as possible."""
    size = math.prod(shape) * dtype.itemsize + _CACHE_LINE
    memory = pool.lend(size) if pool else np.empty(size, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)
