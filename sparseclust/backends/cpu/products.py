"""Sparse products and Chebyshev recurrences, around the one fused kernel."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import threads
from sparseclust.backends.base import Rescaled
from sparseclust.backends.kernels.jit import read_only
from sparseclust.backends.kernels.product import Csr, add_term, multiply_rows
from sparseclust.backends.ordering import find_local_order
from sparseclust.backends.threads import Ranges, block_ranges, count_ranges

if TYPE_CHECKING:
    from sparseclust.backends.cpu.backend import CpuBackend

_TILE_WIDTH = 64  # columns filtered together: the widest span of the product kernel
_MAX_TILE_ROWS = 8192  # up to here, a step is too short to share among threads
_CACHED_TILE_ROWS = 1 << 16
_ORDERING_COST = 768  # in columns gathered over all edges, that a good order would have saved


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
            indptr, indices, data, *_ = self.arrays
            graph = csr_array((data, indices, indptr.astype(np.int32)), self.shape)
            if (order := find_local_order(graph)) is not None:
                self._store(graph[order], data.dtype, order)

    def _store(self, matrix: csr_array, dtype: np.dtype, order: np.ndarray) -> None:
        indptr = read_only(matrix.indptr.astype(np.int64, copy=False))
        indices = read_only(matrix.indices.astype(np.int32, copy=False))
        data = read_only(matrix.data.astype(dtype, copy=False))
        no_factors = read_only(np.empty((0, 2), dtype))
        self.arrays: Csr = (indptr, indices, data, read_only(order), no_factors)

    def row_ranges(self, width: int) -> Ranges:
        """Split the rows into ranges with about equal numbers of entries."""
        indptr, n_rows = self.arrays[0], self.shape[0]
        count = count_ranges((int(indptr[-1]) + 4 * n_rows) * max(width, 16))
        if count == 1:
            return [(0, n_rows)]
        inner = np.searchsorted(indptr, np.arange(1, count) * indptr[-1] // count)
        return list(pairwise([0, *inner.tolist(), n_rows]))


def multiply(backend: CpuBackend, matrix: CpuSparse, block: np.ndarray) -> np.ndarray:
    """Do `Backend.multiply`."""
    if len(block) != matrix.shape[1]:  # the kernel would read out of bounds
        raise ValueError(f"Cannot multiply shapes {matrix.shape} and {block.shape}.")
    width = block.shape[1]
    source = backend.asarray(block)
    if _repays_padding(width) and len(matrix.arrays[1]) > 2 * sum(matrix.shape):
        source = _padded_copy(backend, source, block_ranges((source,)))
    out = backend.empty(matrix.shape[0], source.shape[1])
    source = read_only(source)
    operands = (matrix.arrays, source, source, out, 1.0, 0.0, False)
    backend.run_kernel(multiply_rows, operands, matrix.row_ranges(width))
    del source, operands
    return out if out.shape[1] == width else backend.map_rows(np.ascontiguousarray, out[:, :width])


def chebyshev(
    backend: CpuBackend, matrix: CpuSparse | Rescaled, block: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Do `Backend.chebyshev`, on tiles of columns."""
    matrix, factors = matrix if isinstance(matrix, Rescaled) else (matrix, matrix.arrays[4])
    n_rows, width = block.shape
    is_single = len(coefficients) == 1 and coefficients.shape[1] > 1
    recurrence = _clenshaw if is_single else _forward
    if n_rows > _MAX_TILE_ROWS:
        matrix.expect(width * (coefficients.shape[1] - 1))
        # Tiles cost copies, and save buffers. Out of cache, two spans are the point of balance.
        is_whole = n_rows > _CACHED_TILE_ROWS and width == _padded(width) <= 2 * _TILE_WIDTH
        tile_width = _TILE_WIDTH * (2 if is_whole else 1)
        tile_threads = 1
        ranges = matrix.row_ranges(min(width, tile_width))
    else:  # columns are independent, so threads with their own tiles never wait
        tile_width = min(_TILE_WIDTH, _padded(max(16, -(-width // backend.n_threads))))
        tile_threads, ranges = backend.n_threads, [(0, n_rows)]
    indptr, indices, data, order, _ = matrix.arrays
    arrays = indptr, indices, data, order, read_only(factors)
    if width == _padded(width) <= tile_width:
        return recurrence(backend, arrays, read_only(backend.asarray(block)), coefficients, ranges)
    out = backend.empty(len(coefficients), n_rows, width)

    def filter_columns(first: int) -> None:
        columns = slice(first, first + tile_width)
        tile = read_only(_padded_copy(backend, block[:, columns], ranges))
        sums = recurrence(backend, arrays, tile, coefficients, ranges)
        for target, source in zip(out[:, :, columns], sums, strict=True):
            backend.run_kernel(_copy_rows, (source[:, : target.shape[1]], target), ranges)

    threads.run(filter_columns, range(0, width, tile_width), tile_threads)
    return out


def _clenshaw(
    backend: CpuBackend,
    arrays: Csr,
    tile: np.ndarray,
    coefficients: np.ndarray,
    ranges: Ranges,
) -> np.ndarray:
    """Sum one series by ``b_j = c_j X + 2 N b_(j+1) - b_(j+2)``, in two buffers."""
    *weights, last = coefficients[0].tolist()
    if len(weights) > 1:
        weights[-2] -= last  # the first b is a multiple of X, and is never stored
    buffers = [backend.empty(*tile.shape) for _ in weights[:2]]
    source, factor = tile, last
    for step, weight in enumerate(reversed(weights)):
        out, gain = buffers[step % 2], factor * (1.0 if step == len(weights) - 1 else 2.0)
        operands = (arrays, source, tile, out, gain, weight, step > 1)
        backend.run_kernel(multiply_rows, operands, ranges)
        source, factor = read_only(out), 1.0
    return out[None]


def _forward(
    backend: CpuBackend,
    arrays: Csr,
    tile: np.ndarray,
    coefficients: np.ndarray,
    ranges: Ranges,
) -> np.ndarray:
    """Sum several series over the same terms ``T_j = 2 N T_(j-1) - T_(j-2)``."""
    buffers = [backend.empty(*tile.shape) for _ in range(2)]
    sums = np.zeros((len(coefficients), *tile.shape), backend.dtype)
    term = tile
    for degree, weights in enumerate(np.array(coefficients.T, backend.dtype, order="C")):
        if degree:
            out, gain = buffers[degree % 2], 1.0 if degree == 1 else 2.0
            operands = (arrays, term, tile, out, gain, -float(degree == 2), degree > 2)
            backend.run_kernel(multiply_rows, operands, ranges)
            term = read_only(out)
        backend.run_kernel(add_term, (term, weights, sums), ranges)
    return sums


def _padded_copy(backend: CpuBackend, block: np.ndarray, ranges: Ranges) -> np.ndarray:
    copy = backend.empty(len(block), _padded(block.shape[1]))
    backend.run_kernel(_copy_rows, (block, copy), ranges)
    return copy


def _copy_rows(source: np.ndarray, target: np.ndarray, start: int, stop: int) -> None:
    """Copy rows, and fill any further columns of the target with zeros."""
    width = source.shape[1]
    target[start:stop, :width], target[start:stop, width:] = source[start:stop], 0


def _repays_padding(width: int) -> bool:
    """Tell whether, for a single product, the spans that padding saves outweigh its two copies."""
    return _padded(width) != width and (width < _TILE_WIDTH or width % 16 not in (1, 4, 8))


def _padded(width: int) -> int:
    """Round a width up to one that the product kernel covers in few spans."""
    return 1 if width == 1 else 4 if width <= 4 else -(-width // 16) * 16
