"""Dense formulas to test against, and small graphs to try them on."""

import numpy as np
from scipy import sparse


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def laplacian(adjacency):
    weights = dense(adjacency).astype(np.float64)
    degrees = weights.sum(axis=1)
    factors = np.where(degrees > 0, degrees, np.inf) ** -0.5
    return np.diag(degrees > 0) - factors[:, None] * weights * factors


def filter_matrix(adjacency, response):
    eigenvalues, vectors = np.linalg.eigh(laplacian(adjacency))
    return vectors * response(eigenvalues.clip(0, 2)) @ vectors.T


def heat_matrix(adjacency, scale):
    return filter_matrix(adjacency, lambda eigenvalues: np.exp(-scale * eigenvalues))


def random_graph(n_nodes, rng, density=0.05):
    """A weighted graph with a loop and an isolated node."""
    weights = np.triu(rng.random((n_nodes, n_nodes)) * (rng.random((n_nodes, n_nodes)) < density))
    weights[0, 0], weights[:, -1] = 1, 0
    return sparse.csr_array(weights + weights.T)


def from_edges(sources, targets, n_nodes):
    edges = sparse.coo_array((np.ones(len(sources)), (sources, targets)), (n_nodes, n_nodes))
    return (edges + edges.T).tocsr()


def cycle(n_nodes):
    return from_edges(np.arange(n_nodes), np.roll(np.arange(n_nodes), 1), n_nodes)


def star(n_nodes):
    return from_edges(np.zeros(n_nodes - 1, int), np.arange(1, n_nodes), n_nodes)
