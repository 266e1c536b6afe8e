"""How much each block of columns has to do with the graph."""

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends.threads import serial_blas

_N_EDGES = 100_000
_SLIGHT = 0.01  # an agreement of this size hardly counts


@serial_blas()
def weigh_by_links(
    rows: np.ndarray, centre: np.ndarray, spans: list[slice], graph: csr_array | None
) -> np.ndarray:
    """Give each span of columns a weight from 0.1 to 1, by how well it agrees across edges.

    A category cuts the nodes perfectly by itself, so at full weight an irrelevant one can take
    over a clustering. If no span agrees with the graph, all keep their full weight.
    """
    if graph is None or not graph.nnz or len(spans) < 2:
        return np.ones(len(spans))
    sources, targets = _some_edges(graph)
    here, there = (np.nan_to_num(rows[nodes] - centre) for nodes in (sources, targets))
    agreements = np.array([_agreement(here[:, span], there[:, span]) for span in spans])
    return np.sqrt((agreements + _SLIGHT) / (agreements.max() + _SLIGHT)).round(2).clip(min=0.1)


def _some_edges(graph: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Pick one edge at each of some nodes, so that hubs do not speak for all."""
    rng, degrees = np.random.default_rng(0), np.diff(graph.indptr)
    nodes = rng.choice(np.flatnonzero(degrees), min(_N_EDGES, 4 * graph.nnz))
    others = graph.indices[graph.indptr[nodes] + rng.integers(degrees[nodes])]
    pairs = np.unique(np.minimum(nodes, others).astype(np.int64) << 32 | np.maximum(nodes, others))
    return pairs >> 32, pairs & (2**32 - 1)


def _agreement(here: np.ndarray, there: np.ndarray) -> float:
    """Compare the covariance across edges with that within nodes, less what chance gives."""
    within = (here.T @ here + there.T @ there).astype(np.float64) / 2
    across = (here.T @ there + there.T @ here).astype(np.float64) / 2
    size = np.square(within).sum()
    # The mean of the squared norm for unrelated ends, and a margin of some deviations.
    chance = (np.trace(within) ** 2 / 2 + 4 * size) / len(here)
    return float(np.sqrt(max(np.square(across).sum() - chance, 0) / (size or 1)))
