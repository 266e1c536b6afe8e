"""The loops of a graph, and the unit of its weights."""

from scipy.sparse import csr_array, diags_array

from sparseclust.features import find_unit, remove_unit
from sparseclust.graph.normalization import row_sums


def without_loops(graph: csr_array) -> csr_array:
    """Drop the edges from a node to itself, which say nothing about its cluster."""
    loops = graph.diagonal()
    return graph - diags_array(loops, format="csr") if loops.any() else graph


def mean_weight(graph: csr_array) -> float:
    """Find the mean weight of an edge, without overflow; 1 if there is none."""
    unit = find_unit(graph)
    return float(row_sums(remove_unit(graph, unit)).sum()) / graph.nnz * unit if graph.nnz else 1.0
