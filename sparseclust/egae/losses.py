"""The terms of EGAE's objective, on the scale of the authors' released code."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import Array, Backend
from sparseclust.backends.training import Edges, Shifts
from sparseclust.egae.primitives import scalar


def weigh_edges(backend: Backend, graph: csr_array, floor: float) -> Edges:
    """Give each edge its factor in Eq. 23: together they count as much as all non-edges."""
    n_nodes = graph.shape[0]
    n_apart = n_nodes * (n_nodes - 1) - graph.nnz
    total = float(graph.data.sum(dtype=np.float64)) or 1.0
    weights = graph.data * (n_apart / n_nodes**2 / total)
    indptr = backend.asarray(graph.indptr.astype(np.int64))
    indices = backend.asarray(graph.indices.astype(np.int32, copy=False))
    return Edges(indptr, indices, backend.asarray(weights), floor)


def exact_reconstruction(backend: Backend, embedding: Array, edges: Edges) -> Any:
    """Average the cross-entropy of ``Z Z'`` against the graph over all n^2 pairs (Eq. 22, 23)."""
    return scalar(embedding, lambda Z: backend.training.exact_pair_loss(Z, edges, 1 / len(Z) ** 2))


def sampled_reconstruction(
    backend: Backend, embedding: Array, edges: Edges, n_samples: int, rng: np.random.Generator
) -> Any:
    """Estimate `exact_reconstruction` without bias, from all edges and `n_samples` pairs a node.

    A sampled pair that is an edge adds nothing and is not drawn again, so any density is fine.
    """
    n_nodes = len(edges.indptr) - 1
    shifts = draw_shifts(backend, n_nodes, n_samples, rng)
    weight = (n_nodes - 1) / n_samples / n_nodes**2  # a node's samples stand for all other nodes
    return scalar(embedding, lambda Z: backend.training.sampled_pair_loss(Z, edges, shifts, weight))


def clustering_loss(backend: Backend, embedding: Array, indicator: Array, alpha: float) -> Any:
    """Compute `alpha` times ``|Z - P P'Z|^2``, which is Eq. 24, over the size of `Z`."""
    return scalar(embedding, lambda Z: backend.training.subspace_loss(Z, indicator, alpha / Z.size))


def l1_penalty(backend: Backend, weights: Array, strength: float) -> Any:
    """Compute `strength` times the sum of absolute weights."""
    return scalar(weights, lambda W: backend.training.l1_loss(W, strength))


def draw_shifts(backend: Backend, n_nodes: int, n_samples: int, rng: np.random.Generator) -> Shifts:
    """Give each node an even number of partners, each uniform among the other nodes."""
    ring = rng.permutation(n_nodes)
    places = np.empty_like(ring)
    places[ring] = np.arange(n_nodes)
    offsets = rng.integers(1, n_nodes, n_samples // 2) if n_nodes > 1 else ring[:0]
    both_ways = np.concatenate([offsets, n_nodes - offsets])
    return Shifts(backend.asarray(ring), backend.asarray(places), both_ways)
