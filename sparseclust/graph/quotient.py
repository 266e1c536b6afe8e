"""The graph of the clusters."""

import numpy as np
from scipy.sparse import csr_array


def count_links(graph: csr_array, labels: np.ndarray) -> csr_array:
    """Count the edge ends that lead from each cluster to each; an edge inside counts twice."""
    n_nodes, n_clusters = len(labels), labels.max() + 1
    ends = labels.astype(graph.indices.dtype)[graph.indices]
    by_node = csr_array((np.ones(graph.nnz, np.int32), ends, graph.indptr), (n_nodes, n_clusters))
    members = csr_array((np.ones(n_nodes, np.int32), (labels, np.arange(n_nodes))))
    return members @ by_node
