"""The one validation of graphs and features.

Inputs are never changed. Results may share memory with them, so they are never changed either.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from sparseclust.backends.kernels import structure
from sparseclust.backends.kernels.jit import read_only

type Matrix = np.ndarray | csr_array
"""A validated matrix of float32 or float64: C-ordered, or CSR with sorted, distinct entries."""

_MAX_INDEX = np.iinfo(np.int32).max


def check_adjacency(adjacency: Any, n_nodes: int | None = None) -> csr_array:
    """Validate a graph, and make it undirected.

    Repeated entries add up. Then a pair of nodes gets the larger weight of its two directions, so
    a graph, its transpose and one triangle of it all give the same result. Loops are kept.

    Parameters
    ----------
    adjacency : sparse matrix, array-like or PyGSP graph of shape (n, n)
    n_nodes : int, optional
        The number of rows of the features that go with it.

    Returns
    -------
    csr_array of shape (n, n)
        Symmetric, with positive weights.

    Examples
    --------
    >>> check_adjacency([[0, 2], [5, 0]]).toarray()
    array([[0., 5.],
           [5., 0.]])
    """
    graph = check_weights(adjacency)
    if graph.shape[0] != graph.shape[1]:
        raise ValueError(
            f"adjacency must be square, got shape {graph.shape}. (Cross-validation slices an "
            "adjacency by rows only: fit on adjacency[rows][:, rows] in a loop of your own.)"
        )
    if n_nodes is not None and graph.shape[0] != n_nodes:
        raise ValueError(f"adjacency has {graph.shape[0]} nodes but X has {n_nodes} rows.")
    if structure.is_symmetric(*map(read_only, (graph.indptr, graph.indices, graph.data))):
        return graph
    return check_shape(graph.maximum(graph.T), "adjacency, made undirected,")


def check_weights(adjacency: Any) -> csr_array:
    """Validate edge weights of any shape, and drop stored zeros."""
    if not sparse.issparse(adjacency) and hasattr(adjacency, "W"):
        adjacency = adjacency.W  # a PyGSP graph, known without the cost of importing PyGSP
    weights = csr_array(check_matrix(adjacency, "adjacency"))
    smallest = weights.data.min(initial=1)
    if smallest < 0:
        entry = _first_entry(weights, lambda values: values < 0)
        raise ValueError(f"adjacency{entry}, but weights must not be negative.")
    if smallest == 0:
        weights = weights.copy()
        weights.eliminate_zeros()
    return weights


def check_matrix(matrix: Any, name: str, *, allow_missing: bool = False) -> Matrix:
    """Validate a dense or sparse matrix of finite numbers, or with `allow_missing` also NaN."""
    matrix = check_shape(matrix, name)
    if sparse.issparse(matrix):
        matrix = _canonical_csr(matrix, name, float_type(matrix.dtype))
    else:
        matrix = np.ascontiguousarray(matrix, float_type(matrix.dtype))
    check_finite(matrix, name, allow_missing)
    return matrix


def check_shape(matrix: Any, name: str, *, keep_lazy: bool = False) -> Any:
    """Make sure of a matrix of real numbers within the limits, without reading its entries.

    With `keep_lazy`, a memory map or a Dask array stays what it is.
    """
    matrix = from_device(matrix)
    is_lazy = isinstance(matrix, np.memmap) or type(matrix).__module__.startswith("dask.array")
    if not (sparse.issparse(matrix) or (keep_lazy and is_lazy and matrix.dtype.kind in "biuf")):
        matrix = _as_numbers(matrix, name)
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} must be two-dimensional, got shape {matrix.shape}. Reshape your data: "
            "a single column is array.reshape(-1, 1)."
        )
    if np.isnan(matrix.shape).any():
        raise ValueError(f"{name} has chunks of unknown size: call its compute_chunk_sizes first.")
    if matrix.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but {name} has dtype {matrix.dtype}.")
    if 0 in matrix.shape:
        missing = "sample" if matrix.shape[0] == 0 else "feature"
        raise ValueError(
            f"{name} has 0 {missing}(s) (shape={matrix.shape}) while a minimum of 1 is required."
        )
    if max(matrix.shape) > _MAX_INDEX:
        raise ValueError(f"{name} has shape {matrix.shape}; the limit is {_MAX_INDEX:,} a side.")
    if sparse.issparse(matrix) and matrix.nnz > _MAX_INDEX:
        raise ValueError(f"{name} has {matrix.nnz:,} stored entries; the limit is 2**31 - 1.")
    return matrix


def check_finite(matrix: Matrix, name: str, allow_missing: bool, first_row: int = 0) -> None:
    """Name the first entry that is infinite or, unless allowed, NaN."""
    if not np.isfinite(largest_magnitude(matrix)):
        is_wrong = np.isinf if allow_missing else lambda values: ~np.isfinite(values)
        if entry := _first_entry(matrix, is_wrong, first_row):
            refused = "infinite" if allow_missing else "NaN or infinite"
            raise ValueError(f"{name}{entry}, but entries must not be {refused}.")


def float_type(dtype: np.dtype) -> type:
    """Choose the narrower of float32 and float64 that holds a type's values."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def from_device(matrix: Any) -> Any:
    """Copy a dense or sparse CuPy array to the host, where input is validated. Others pass."""
    is_cupy = type(matrix).__module__.partition(".")[0] in ("cupy", "cupyx")
    return matrix.get() if is_cupy else matrix


def stored_values(matrix: Matrix) -> np.ndarray:
    """Return the entries that a matrix holds in memory, without a copy."""
    return matrix.data if isinstance(matrix, csr_array) else matrix


def largest_magnitude(matrix: Matrix) -> float:
    """Find the largest absolute entry, without a temporary array; NaN if there is one."""
    values = stored_values(matrix)
    return float(np.maximum(values.max(initial=0), -values.min(initial=0)))


def _as_numbers(matrix: Any, name: str) -> np.ndarray:
    if np.ma.isMaskedArray(matrix):
        return np.ma.filled(matrix.astype(np.float64), np.nan)
    if hasattr(matrix, "edges") or isinstance(matrix, str) or matrix is None:
        raise TypeError(f"{name} must be an array or a sparse matrix, got {type(matrix).__name__}.")
    try:
        array = np.asarray(matrix)
        if array.dtype == object and hasattr(matrix, "isna"):  # pandas' NA is no float
            array = np.where(matrix.isna(), np.nan, array)
        return array if array.dtype.kind in "biufc" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must hold numbers only: {error}") from error


def _canonical_csr(matrix: Any, name: str, dtype: type) -> csr_array:
    """Convert to CSR, casting before repeats are summed: small integers would wrap around."""
    if matrix.format not in ("csr", "csc", "bsr", "coo"):
        matrix = matrix.tocoo()
    _check_indices(matrix, name)
    if matrix.format == "coo":
        return csr_array((matrix.data.astype(dtype, copy=False), matrix.coords), matrix.shape)
    parts = (matrix.data.astype(dtype, copy=False), matrix.indices, matrix.indptr)
    result = csr_array(type(matrix)(parts, shape=matrix.shape))
    if not result.has_canonical_format:
        result = result.copy()
        result.sum_duplicates()
    return result


def _check_indices(matrix: Any, name: str) -> None:
    """Check what SciPy's constructors do not, before compiled code trusts the indices."""
    if matrix.format == "coo":
        axes = list(zip(("row", "column"), matrix.coords, matrix.shape, strict=True))
    else:
        pointers, indices = matrix.indptr, matrix.indices
        if pointers[0] != 0 or pointers[-1] > len(indices) or (np.diff(pointers) < 0).any():
            raise ValueError(f"{name} is corrupt: indptr must rise from 0 to {len(indices)}.")
        axis, size = ("row", matrix.shape[0]) if matrix.format == "csc" else ("column", None)
        size = size or matrix.shape[1] // getattr(matrix, "blocksize", (1, 1))[1]
        axes = [(axis, indices[: pointers[-1]], size)]
    for axis, indices, size in axes:
        for index in (indices.min(initial=0), indices.max(initial=0)):
            if not 0 <= index < size:
                raise ValueError(
                    f"{name} has {axis} index {index}, out of bounds for shape {matrix.shape}."
                )


def _first_entry(
    matrix: Matrix, is_wrong: Callable[[np.ndarray], np.ndarray], first_row: int = 0
) -> str:
    """Describe the first wrong entry as ``[row, column] is value``; empty if there is none."""
    values = stored_values(matrix).ravel()
    wrong = is_wrong(values)
    if not wrong.any():
        return ""
    position = int(wrong.argmax())
    row, column = divmod(position, matrix.shape[1])
    if isinstance(matrix, csr_array):
        row = int(np.searchsorted(matrix.indptr, position, side="right")) - 1
        column = matrix.indices[position]
    return f"[{first_row + row}, {column}] is {values[position]}"
