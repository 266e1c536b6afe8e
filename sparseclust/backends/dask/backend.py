"""The CPU backend's operations, run on Dask workers wherever blocks are tall.

Small blocks, such as samples, stay NumPy arrays on the client. Tall results stay on the workers,
in ranges of rows, or for sparse products in stripes of columns.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, partial
from operator import getitem
from typing import Any

import numpy as np
from distributed import Future
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from sparseclust.backends.base import Array, Backend, Moves, Rescaled, Sparse
from sparseclust.backends.cpu import CpuBackend
from sparseclust.backends.dask.chunks import chunk_by_rows, map_chunks
from sparseclust.backends.dask.shards import Sharded, Striped, map_shards, stripes_of
from sparseclust.backends.dask.workers import Workers
from sparseclust.backends.streamed import StreamedRows


@dataclass(frozen=True)
class SharedSparse:
    """A sparse matrix that is sent to the workers when they first need it."""

    workers: Workers
    local: Sparse

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrix."""
        return self.local.shape

    @cached_property
    def futures(self) -> list[Future]:
        """The matrix, for each position."""
        return self.workers.share(self.local)


class DaskBackend(CpuBackend):
    """Compute on the workers of the current `distributed` client."""

    min_rows = 1 << 16  # a shorter block takes less time to process than to send

    def __init__(self, dtype: DTypeLike = "float32", n_threads: int | None = None) -> None:
        super().__init__(dtype, n_threads)
        self._workers = Workers()
        self._serial = CpuBackend(dtype, n_threads=1)
        self._tall = self.min_rows  # rises to the rows of the input, so that samples stay local

    def __reduce__(self) -> tuple[Any, ...]:
        """Arrive on a worker as a CPU backend, for mapped functions that refer to this one."""
        return CpuBackend, (self.dtype, 1)

    run_together = Backend.run_together  # the client belongs to the calling thread

    def activate(self) -> AbstractContextManager[None]:
        return self._workers.session()

    def available_memory(self) -> float:
        return math.inf  # workers spill to disk

    def asarray(self, array: Array) -> Array:
        return array if isinstance(array, Sharded) else super().asarray(array)

    def to_host(self, array: Array) -> np.ndarray:
        if isinstance(array, list):
            return np.stack([self.to_host(block) for block in array])
        if isinstance(array, Sharded):
            return np.concatenate(self._workers.gather(array.futures))
        return np.asarray(array)

    def open_rows(self, source: Any) -> StreamedRows:
        self._tall = max(self._tall, source.shape[0])
        if source.shape[0] < self._tall and isinstance(source, np.ndarray):
            return super().open_rows(source)
        return StreamedRows.of(chunk_by_rows(self._workers, source))

    def scan(self, function: Callable[[np.ndarray], Any], rows: StreamedRows) -> list[Any]:
        if not self._is_remote(rows):
            return super().scan(function, rows)
        futures = map_chunks(self._workers, partial(self._serial.scan, function), _chain, rows)
        return _chain(self._workers.gather(futures))

    def map_rows(self, function: Callable[..., np.ndarray], *blocks: Array) -> Array:
        if not self._is_remote(*blocks):
            return super().map_rows(function, *blocks)
        with np.errstate(all="ignore"):
            row = function(*(np.zeros((1, *block.shape[1:]), block.dtype) for block in blocks))
        futures = self._map(partial(self._serial.map_rows, function), np.concatenate, blocks)
        return Sharded(futures, (len(blocks[0]), *row.shape[1:]), row.dtype)

    def sum_rows(self, function: Callable[..., np.ndarray], *blocks: Array) -> np.ndarray:
        if not self._is_remote(*blocks):
            return super().sum_rows(function, *blocks)
        futures = self._map(partial(self._serial.sum_rows, function), sum, blocks)
        return np.asarray(sum(self._workers.gather(futures)))

    def take_rows(self, block: Array, rows: np.ndarray) -> np.ndarray:
        if not isinstance(block, Sharded):
            return block[rows]
        if isinstance(block, Striped) and block.stripes:
            submit, stripes = self._workers.submit, enumerate(block.stripes)
            return np.hstack(
                self._workers.gather([submit(at, getitem, one, rows) for at, one in stripes])
            )
        order, futures = np.argsort(rows), []
        for position, span in enumerate(self._workers.ranges(len(block))):
            inside = rows[
                order[slice(*np.searchsorted(rows, [span.start, span.stop], sorter=order))]
            ]
            shard = block.futures[position]
            futures.append(self._workers.submit(position, getitem, shard, inside - span.start))
        return np.concatenate(self._workers.gather(futures))[np.argsort(order)]

    def sparse(self, matrix: csr_array) -> Sparse:
        self._tall = max(self._tall, matrix.shape[0])
        return SharedSparse(self._workers, super().sparse(matrix))

    def multiply(self, matrix: Sparse, block: Array) -> Array:
        if matrix.shape[0] < self._tall and not self._is_remote(block):
            return super().multiply(matrix.local, block)
        if len(block) != matrix.shape[1]:
            raise ValueError(f"Cannot multiply shapes {matrix.shape} and {block.shape}.")
        stripes = self._on_stripes(self._serial.multiply, matrix, block)
        product = Striped(self._workers, stripes, (matrix.shape[0], block.shape[1]), self.dtype)
        return product if len(product) >= self._tall else self.to_host(product)

    def chebyshev(self, matrix: Sparse | Rescaled, block: Array, coefficients: np.ndarray) -> Array:
        matrix, factors = matrix if isinstance(matrix, Rescaled) else (matrix, None)
        serial, workers = self._serial, self._workers
        if not self._is_remote(block):
            return super().chebyshev(_rescaled(matrix.local, factors), block, coefficients)

        def recur(graph: Sparse, stripe: np.ndarray) -> np.ndarray:
            return serial.chebyshev(_rescaled(graph, factors), stripe, coefficients)

        stacks = list(enumerate(self._on_stripes(recur, matrix, block)))
        results = (
            [workers.submit(position, getitem, stack, index) for position, stack in stacks]
            for index in range(len(coefficients))
        )
        return [Striped(workers, stripes, block.shape, self.dtype) for stripes in results]

    def nearest_centre(self, points: Array, centres: np.ndarray) -> tuple[Array, Array]:
        if not self._is_remote(points):
            return super().nearest_centre(points, centres)
        pairs = map_shards(
            self._workers, partial(self._serial.nearest_centre, centres=centres), points
        )

        def part(index: int, dtype: DTypeLike) -> Sharded:
            futures = [
                self._workers.submit(at, getitem, one, index) for at, one in enumerate(pairs)
            ]
            return Sharded(futures, (len(points),), np.dtype(dtype))

        return part(0, np.int32), part(1, self.dtype)

    def reassign(
        self, points: Array, centres: np.ndarray, labels: np.ndarray, runs: np.ndarray
    ) -> Moves:
        if not self._is_remote(points):
            return super().reassign(points, centres, labels, runs)
        serial = self._serial

        def move(rows: np.ndarray, earlier: np.ndarray) -> tuple[Moves, np.ndarray]:
            updated = earlier.T.copy()  # a task that may run twice must not change its input
            return serial.reassign(rows, centres, updated, np.arange(len(runs))), updated

        moves, parts = zip(
            *self._workers.gather(map_shards(self._workers, move, points, labels[runs].T)),
            strict=True,
        )
        labels[runs] = np.hstack(parts)
        return Moves(*(np.sum(values, axis=0) for values in zip(*moves, strict=True)))

    def spread_seeds(self, points: Array, draws: np.ndarray) -> np.ndarray:
        if not isinstance(points, Sharded):
            return super().spread_seeds(points, draws)
        seed = self._serial.spread_seeds
        task = self._workers.submit(0, lambda parts: seed(np.vstack(parts), draws), points.futures)
        return task.result()

    def _on_stripes(
        self, product: Callable[..., Any], matrix: Sparse, block: Array
    ) -> list[Future]:
        """Start ``product(matrix, stripe)`` for each stripe of a block."""
        stripes = enumerate(stripes_of(self._workers, block))
        return [self._workers.submit(at, product, matrix.futures[at], one) for at, one in stripes]

    def _map(
        self, task: Callable[..., Any], combine: Callable[..., Any], blocks: tuple[Array, ...]
    ) -> list[Future]:
        first = blocks[0]
        if isinstance(first, StreamedRows):
            return map_chunks(self._workers, task, combine, *blocks)
        return map_shards(self._workers, task, *blocks)

    def _is_remote(self, *blocks: Array) -> bool:
        if isinstance(blocks[0], StreamedRows):
            return not isinstance(blocks[0].source, np.ndarray)
        return len(blocks[0]) >= self._tall or any(isinstance(one, Sharded) for one in blocks)


def _rescaled(matrix: Sparse, factors: np.ndarray | None) -> Sparse | Rescaled:
    return matrix if factors is None else Rescaled(matrix, factors)


def _chain(lists: list[list[Any]]) -> list[Any]:
    return [item for items in lists for item in items]
