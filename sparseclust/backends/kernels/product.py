"""The sparse product, fused with one step of the Chebyshev recurrence."""

from typing import Any

import numpy as np

from sparseclust.backends.kernels import simd
from sparseclust.backends.kernels.jit import inlined, kernel

_RUN = 32  # entries summed plainly; the runs of a longer row are added with compensation
_LOOKAHEAD = 128  # entries between a prefetch and its use; narrow rows need this many in flight
_CACHED_BYTES = 1 << 22  # a smaller source gains nothing from prefetching

Csr = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""indptr, indices, data, the true number of each stored row, and the factors of `Rescaled`.

The last two are empty if there are none.
"""


@inlined
def _gather(matrix: Csr, first: int, last: int, source: np.ndarray, column: int, zero: Any) -> Any:
    """Sum the source rows that entries `first` to `last` name, over one span of columns."""
    indices, data = matrix[1], matrix[2]
    width = source.shape[1]
    distant = source.size * source.itemsize > _CACHED_BYTES and last + _LOOKAHEAD <= len(indices)
    total = zero
    for entry in range(np.uint64(first), np.uint64(last)):  # unsigned: no wraparound checks
        if distant:
            simd.prefetch(source, indices[entry + np.uint64(_LOOKAHEAD)] * width + column, zero)
        row = simd.load(source, indices[entry] * width + column, zero)
        total = simd.multiply_add(data[entry], row, total)
    return total


@inlined
def _row_product(matrix: Csr, row: int, source: np.ndarray, column: int, zero: Any) -> Any:
    """Multiply one row by a span of columns, with an error that does not grow at hubs."""
    first, last = matrix[0][row], matrix[0][row + 1]
    total = _gather(matrix, first, min(first + _RUN, last), source, column, zero)
    lost = zero
    for start in range(first + _RUN, last, _RUN):
        run = _gather(matrix, start, min(start + _RUN, last), source, column, zero)
        term = simd.subtract(run, lost)
        updated = simd.add(total, term)
        lost = simd.subtract(simd.subtract(updated, total), term)
        total = updated
    return total


@inlined
def _update_spans(operands: Any, start: int, stop: int, column: int, lanes: int, zero: Any) -> int:
    """Update as many whole spans of `lanes` as fit from `column` on; return the next column."""
    matrix, source, base, out, gain, weight, subtracts = operands
    width, order, factors = source.shape[1], matrix[3], matrix[4]
    while column + lanes <= width:
        for row in range(start, stop):
            node = order[row] if len(order) else row
            at = node * width + column
            if row + 2 < len(order):  # out of order, the processor cannot foresee these
                simd.prefetch(out, order[row + 2] * width + column, zero)
                simd.prefetch(base, order[row + 2] * width + column, zero)
            value = simd.subtract(zero, simd.load(out, at, zero)) if subtracts else zero
            if weight:
                value = simd.multiply_add(weight, simd.load(base, at, zero), value)
            product = _row_product(matrix, row, source, column, zero)
            if len(factors):
                own = simd.multiply_add(factors[node, 1], simd.load(source, at, zero), zero)
                product = simd.multiply_add(factors[node, 0], product, own)
            simd.store(out, at, simd.multiply_add(gain, product, value))
        column += lanes
    return column


@kernel
def multiply_rows(
    matrix: Csr,
    source: np.ndarray,
    base: np.ndarray,
    out: np.ndarray,
    gain: float,
    weight: float,
    subtracts: bool,
    start: int,
    stop: int,
) -> None:
    """Set rows of `out` to ``gain * matrix @ source + weight * base``, less `out` if it subtracts.

    `base` is not read if `weight` is zero.
    """
    operands = (matrix, source, base, out, gain, weight, subtracts)
    column = _update_spans(operands, start, stop, np.int64(0), np.int64(64), simd.zeros(out, 64))
    column = _update_spans(operands, start, stop, column, np.int64(32), simd.zeros(out, 32))
    column = _update_spans(operands, start, stop, column, np.int64(16), simd.zeros(out, 16))
    column = _update_spans(operands, start, stop, column, np.int64(4), simd.zeros(out, 4))
    _update_spans(operands, start, stop, column, np.int64(1), simd.zeros(out, 1))


@kernel
def add_term(
    term: np.ndarray, weights: np.ndarray, sums: np.ndarray, start: int, stop: int
) -> None:
    """Add rows of `term` to each ``sums[i]``, times ``weights[i]``."""
    values = term[start:stop].reshape(-1)
    for index, weight in enumerate(weights):
        total = sums[index, start:stop].reshape(-1)
        for cell in range(len(values)):
            total[cell] += weight * values[cell]
