"""The loops of a graph, and the unit of its weights."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from sparseclust.features import find_unit, remove_unit, with_values
from sparseclust.graph.normalization import row_sums

_LEAST_WEIGHT = 1e-20  # float32 must hold the reciprocal of a degree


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
