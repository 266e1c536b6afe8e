"""Single passes over a CSR matrix on the host, for every backend."""

import numpy as np

from sparseclust.backends.kernels.jit import inlined, kernel, summing_kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # odd, so that distinct pairs stay distinct


@inlined
def scramble(value: np.uint64) -> np.uint64:
    """Mix the bits of a word, as the SplitMix64 generator does."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def is_symmetric(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray) -> bool:
    """Compare 64-bit fingerprints of the two triangles, at a fraction of a transpose's cost."""
    balance = np.uint64(0)
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column = int(indices[entry])
            pair = np.uint64(min(row, column)) << np.uint64(32) | np.uint64(max(row, column))
            mark = scramble(pair * _GOLDEN + np.float64(data[entry]).view(np.uint64))
            balance += mark * np.uint64(np.int64(column > row) - np.int64(column < row))
    return bool(balance == 0)


@summing_kernel
def row_sums(indptr: np.ndarray, data: np.ndarray) -> np.ndarray:
    """Sum each row in float64."""
    sums = np.empty(len(indptr) - 1)
    for row in range(len(sums)):
        total = 0.0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += data[entry]
        sums[row] = total
    return sums


@summing_kernel
def row_norms(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Find the Euclidean length of each row of ``matrix @ diag(weights)``, in float64."""
    norms = np.empty(len(indptr) - 1)
    for row in range(len(norms)):
        total = 0.0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += (data[entry] * weights[np.uint64(indices[entry])]) ** 2
        norms[row] = np.sqrt(total)
    return norms


@kernel
def scale_entries(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the entries of ``diag(left) @ matrix @ diag(right)``, rounding only once."""
    for row in range(len(left)):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            out[entry] = left[row] * data[entry] * right[np.uint64(indices[entry])]


@kernel
def keep_inside(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    groups: np.ndarray,
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Copy the non-zero entries whose row and column are of one group."""
    kept_data, kept_indices, kept_indptr = out
    n_kept = kept_indptr[0] = 0
    for row in range(len(groups)):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            # Each is written, and then overwritten or not: a branch would often be mispredicted.
            kept_data[n_kept], kept_indices[n_kept] = data[entry], indices[entry]
            n_kept += (groups[np.uint64(indices[entry])] == groups[row]) & (data[entry] != 0)
        kept_indptr[row + 1] = n_kept


@kernel
def column_totals(indices: np.ndarray, data: np.ndarray, totals: np.ndarray) -> None:
    """Add up each column's non-zeros, its negatives and its absolute values, leaving out NaN."""
    for entry in range(len(data)):
        column, size = np.uint32(indices[entry]), abs(data[entry])
        if size > 0:
            totals[column, 0] += 1
            totals[column, 1] += data[entry] < 0
            totals[column, 2] += size
