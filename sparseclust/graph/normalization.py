"""The degrees of a graph, the unit of its weights, and its normalised matrices."""

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array, diags_array

from sparseclust.backends.kernels import structure
from sparseclust.backends.kernels.jit import read_only
from sparseclust.features.matrix import find_unit, remove_unit, with_values

_LEAST_WEIGHT = 1e-20  # float32 must hold the reciprocal of a degree


def row_sums(matrix: csr_array) -> np.ndarray:
    """Sum each row in float64; for a graph, these are the weighted degrees."""
    return structure.row_sums(read_only(matrix.indptr), read_only(matrix.data))


def row_norms(matrix: csr_array, weights: np.ndarray) -> np.ndarray:
    """Find the Euclidean length of each row of ``matrix @ diag(weights)``, in float64."""
    inputs = (matrix.indptr, matrix.indices, matrix.data, weights)
    return structure.row_norms(*map(read_only, inputs))


def reciprocal(values: np.ndarray) -> np.ndarray:
    """Compute ``1 / values`` in float64, with zero where a value is zero."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values != 0, dtype=np.float64)


def scale_entries(
    matrix: csr_array, left: np.ndarray, right: np.ndarray, dtype: DTypeLike
) -> csr_array:
    """Compute ``diag(left) @ matrix @ diag(right)``, sharing the index arrays."""
    data = np.empty(matrix.nnz, dtype)
    inputs = (matrix.indptr, matrix.indices, matrix.data, left, right)
    structure.scale_entries(*map(read_only, inputs), data)
    return csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def normalized_adjacency(graph: csr_array, dtype: DTypeLike) -> csr_array:
    """Compute ``N = I - L = D^-1/2 A D^-1/2``, whose eigenvalues lie in [-1, 1].

    An isolated node gets ``L[i, i] = 0``, as in PyGSP, and so keeps its signal under smoothing.
    """
    graph = remove_unit(graph, find_unit(graph))
    degrees = row_sums(graph)
    factors = reciprocal(np.sqrt(degrees))
    normalized = scale_entries(graph, factors, factors, dtype)
    if degrees.all():
        return normalized
    return normalized + diags_array((degrees == 0).astype(dtype), format="csr")


def without_loops(graph: csr_array) -> csr_array:
    """Drop the edges from a node to itself, which say nothing about its cluster."""
    loops = graph.diagonal()
    return graph - diags_array(loops, format="csr") if loops.any() else graph


def mean_weight(graph: csr_array) -> float:
    """Find the mean weight of an edge, without overflow; 1 if there is none."""
    unit = find_unit(graph)
    return float(row_sums(remove_unit(graph, unit)).sum()) / graph.nnz * unit if graph.nnz else 1.0


def relative_weights(graph: csr_array, unit: float) -> csr_array:
    """Divide positive weights by a unit, and raise those that would vanish. May not copy."""
    graph = remove_unit(graph, unit)
    if graph.data.min(initial=1) >= _LEAST_WEIGHT:
        return graph
    return with_values(graph, np.maximum(graph.data, _LEAST_WEIGHT))


def within_groups(graph: csr_array, groups: np.ndarray) -> csr_array:
    """Drop the edges between nodes of different groups. May not copy."""
    if groups.shape != graph.shape[:1]:  # the kernel would read out of bounds
        raise ValueError(f"Got {len(groups)} groups for {graph.shape[0]} nodes.")
    inputs = graph.indptr, graph.indices, graph.data
    indptr, indices, data = map(np.empty_like, inputs)
    codes = groups.astype(np.int32, copy=False)
    structure.keep_inside(*map(read_only, (*inputs, codes)), (data, indices, indptr))
    if indptr[-1] == graph.nnz:
        return graph
    return csr_array((data[: indptr[-1]], indices[: indptr[-1]], indptr), graph.shape)
