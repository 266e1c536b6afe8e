"""An order in which to visit the rows of a graph, so that gathered rows are still in cache.

It pays only on graphs that have a geometry, such as cells in a tissue, and that are stored in no
spatial order. Graphs with small diameters have no good order: even sorting a planted graph by its
true clusters saves only an eighth of a product's time.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

_CACHED_ROWS = 1 << 15  # a neighbour nearer than this in memory is probably in cache
_N_PROBES = 64
_N_HOPS = 8
_MAX_GROWTH = 2.0  # of a ball's surface in one hop: 1.1 in a plane, 1.3 in space, 3 in a sparse web


def frontiers(graph: csr_array, nodes: np.ndarray) -> Iterator[np.ndarray]:
    """Yield some nodes, then those that are one hop away from them, two hops, and so on."""
    is_reached = np.zeros(graph.shape[0], bool)
    while len(nodes):
        yield nodes
        is_reached[nodes] = True
        neighbors = graph[nodes].indices
        nodes = np.unique(neighbors[~is_reached[neighbors]])


def find_local_order(graph: csr_array) -> np.ndarray | None:
    """Find an order of the rows in which neighbours are close; None if none would help."""
    if graph.shape[0] < 4 * _CACHED_ROWS or graph.nnz == 0:
        return None
    entries = np.linspace(0, graph.nnz - 1, _N_PROBES).astype(graph.indptr.dtype)
    rows = np.searchsorted(graph.indptr, entries, "right") - 1
    if np.median(np.abs(graph.indices[entries] - rows)) < _CACHED_ROWS:
        return None
    sizes = []
    for frontier in islice(frontiers(graph, np.unique(rows[::16])), _N_HOPS):
        sizes.append(len(frontier))
        if sizes[-1] > _CACHED_ROWS:
            return None
    if len(sizes) < _N_HOPS or sizes[-1] > _MAX_GROWTH * sizes[-2]:
        return None
    from scipy.sparse.csgraph import reverse_cuthill_mckee  # slow to import, and rarely needed

    return reverse_cuthill_mckee(graph, symmetric_mode=True).astype(np.int32)
