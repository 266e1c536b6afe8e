"""The graph of the clusters."""

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import threads

_STEP = 1 << 14  # nodes whose edges stay in cache


def count_links(graph: csr_array, labels: np.ndarray) -> csr_array:
    """Count the edge ends that lead from each cluster to each; an edge inside counts twice."""
    n_clusters = int(labels.max()) + 1
    compact = labels.astype(np.min_scalar_type(n_clusters))

    def count(first: int) -> csr_array:
        bounds, own = graph.indptr[first : first + _STEP + 1], labels[first : first + _STEP]
        ends = compact.take(graph.indices[bounds[0] : bounds[-1]]).astype(bounds.dtype)
        parts = np.ones(len(ends), np.int64), ends, bounds - bounds[0]
        members = np.ones(len(own), np.int64), (own, np.arange(len(own)))
        by_node = csr_array(parts, (len(own), n_clusters))
        return csr_array(members, (n_clusters, len(own))) @ by_node

    first, *others = threads.run(count, range(0, len(labels), _STEP), threads.default_count())
    return sum(others, first)
