"""Graphs that link what is near, by coordinates or by features."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from sparseclust.backends import Backend, threads
from sparseclust.backends.kernels.jit import numba_threads
from sparseclust.extras import needs_extra
from sparseclust.features.imputation import fill_missing
from sparseclust.features.kinds import kind_of
from sparseclust.features.matrix import to_dense
from sparseclust.features.scaling import StandardScaler, TfIdf, fit_scaler
from sparseclust.features.streaming import Features, as_sparse, in_memory
from sparseclust.graph.normalization import row_sums, scale_entries
from sparseclust.graph.pairs import graph_of_edges
from sparseclust.parameters import check_integer, check_number
from sparseclust.validation import Matrix

MAX_EDGES = 200_000_000
N_NEIGHBORS = 10
_MAX_EXACT_ROWS = 100_000  # an exact search is quadratic in the rows...
_MAX_TREE_COLUMNS = 15  # ...unless there are few enough columns for a k-d tree
_N_PROBES = 500


class BuiltGraph(NamedTuple):
    """An adjacency `W` that tells an estimator what it was built from."""

    W: csr_array
    basis: str  # "edges", "coordinates" or "features"; or "affinity", between two kinds


def neighbor_graph(
    points: Matrix,
    n_neighbors: int = N_NEIGHBORS,
    radius: float | None = None,
    samples: np.ndarray | None = None,
) -> csr_array:
    """Link each point to its nearest, or with `radius` to all within that distance.

    Parameters
    ----------
    points : ndarray or csr_array of shape (n, d)
        Compared by Euclidean distance, as they are. A dense row with a NaN stays unlinked.
    n_neighbors : int
    radius : float, optional
    samples : ndarray of shape (n,), optional
        No edge joins points whose samples differ.

    Returns
    -------
    csr_array of shape (n, n)
        Symmetric, with weights of 1.

    Examples
    --------
    >>> points = np.array([[0.0], [1], [0], [5]])
    >>> neighbor_graph(points, 1, samples=np.array([0, 0, 1, 1])).toarray().argmax(axis=1)
    array([1, 0, 3, 2])
    """
    n_nodes = points.shape[0]
    check_integer("neighbors", n_neighbors)
    if radius is None:
        _check_size(n_nodes * min(n_neighbors, n_nodes), "number of neighbours")
    else:
        check_number("radius", radius, positive=True)
    nodes = np.arange(n_nodes, dtype=np.int32)
    if isinstance(points, np.ndarray):
        nodes = nodes[np.isfinite(points).all(axis=1)]
    groups = [nodes]
    if samples is not None:
        nodes = nodes[np.argsort(samples[nodes], kind="stable")]
        groups = np.split(nodes, np.flatnonzero(samples[nodes][1:] != samples[nodes][:-1]) + 1)
    pairs = [rows[_pairs(points[rows], n_neighbors, radius)] for rows in groups]
    sources, targets = np.hstack(pairs)
    return graph_of_edges(sources, targets, None, n_nodes)[0]


@dataclass(frozen=True)
class NeighborSpace:
    """Training rows, scaled so that Euclidean distance compares them well.

    Sparse rows have unit length, or the emptiest would be everyone's neighbours. A missing cell
    sits at the origin.
    """

    points: Matrix
    scaler: TfIdf | StandardScaler
    n_neighbors: int = N_NEIGHBORS  # of a new row

    @classmethod
    def fit(cls, backend: Backend, features: Features, *, scale: bool = True) -> NeighborSpace:
        """Place validated features. Without `scale`, dense ones keep their distances."""
        scaler: TfIdf | StandardScaler
        if scale or isinstance(features, csr_array):
            kind = kind_of(features)
            complete = features if kind == "measurements" else fill_missing(features)
            scaler = fit_scaler(backend, complete, kind)
        else:
            scaler = StandardScaler(StandardScaler.fit(features).means, np.ones(features.shape[1]))
        is_sparse = isinstance(features, csr_array) and isinstance(scaler, TfIdf)
        return cls(_place(backend, scaler, features, is_sparse), scaler)

    def interpolation(self, backend: Backend, features: Features) -> csr_array:
        """Write rows as averages of their nearest training rows, by inverse squared distance.

        A training row thereby stands for itself alone.
        """
        queries = _place(backend, self.scaler, features, isinstance(self.points, csr_array))
        distances, nearest = _search(self.points, queries, self.n_neighbors)
        squares = np.square(distances, dtype=np.float64) + np.finfo(np.float32).tiny
        weights = squares.min(axis=1, keepdims=True) / squares
        parts = weights.ravel(), nearest.ravel(), np.arange(len(nearest) + 1) * nearest.shape[1]
        links = csr_array(parts, shape=(len(nearest), self.points.shape[0]))
        return scale_entries(links, 1 / row_sums(links), np.ones(links.shape[1]), np.float64)


def _place(
    backend: Backend, scaler: TfIdf | StandardScaler, features: Features, is_sparse: bool
) -> Matrix:
    if isinstance(scaler, StandardScaler):
        return to_dense(in_memory(fill_missing(scaler.transform(backend, features))), np.float32)
    complete = fill_missing(features)
    if not is_sparse:
        return to_dense(in_memory(scaler.transform(backend, complete)), np.float32)
    # Many short texts are equally far, and float32 would order them by its rounding.
    frequencies = scaler.term_frequencies(as_sparse(complete).astype(np.float64))
    return csr_array(normalize(frequencies * scaler.weights))


def _pairs(points: Matrix, count: int, radius: float | None) -> np.ndarray:
    """List the pairs of near rows, as an array of shape (2, m) that may hold loops."""
    n_rows = points.shape[0]
    if n_rows < 2:
        return np.empty((2, 0), np.int32)
    if radius is None:
        nearest = _search(points, points, count + 1)[1]
        return np.array([np.repeat(np.arange(n_rows), nearest.shape[1]), nearest.ravel()])
    probes = points[:: n_rows // _N_PROBES + 1]
    if _suits_tree(points):
        tree = KDTree(points, balanced_tree=False)
        degree = tree.query_ball_point(probes, radius, return_length=True).mean()
        _check_size(degree * n_rows / 2, "radius")
        return tree.query_pairs(radius, output_type="ndarray").T
    search = NearestNeighbors(radius=radius).fit(points)
    _check_size(search.radius_neighbors_graph(probes).nnz / probes.shape[0] * n_rows / 2, "radius")
    return np.array(search.radius_neighbors_graph().nonzero())


def _search(points: Matrix, queries: Matrix, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the distances and the indices of each query's nearest points, both (m, count)."""
    count, n_threads = min(count, points.shape[0]), threads.default_count()
    if _suits_tree(points):
        tree = KDTree(points, balanced_tree=False)
        # Asking in the tree's own order keeps its nodes in cache.
        order = tree.indices if queries is points else np.arange(queries.shape[0])
        distances, nearest = np.empty((len(order), count)), np.empty((len(order), count), np.int32)
        ranks = range(1, count + 1)
        distances[order], nearest[order] = tree.query(queries[order], ranks, workers=n_threads)
        return distances, nearest
    if min(points.shape[0], queries.shape[0]) <= _MAX_EXACT_ROWS:
        return NearestNeighbors(n_neighbors=count).fit(points).kneighbors(queries)
    with needs_extra(f"Linking more than {_MAX_EXACT_ROWS:,} rows without an adjacency"):
        from pynndescent import NNDescent
    n_jobs = numba_threads(n_threads)
    index = NNDescent(points, n_neighbors=2 * count, random_state=0, n_jobs=n_jobs)
    found = index.neighbor_graph if queries is points else index.query(queries, count)
    nearest, distances = (part[:, :count] for part in found)
    is_padding = nearest < 0  # where too few were found; the first is then the row itself
    return np.where(is_padding, np.inf, distances), np.where(is_padding, nearest[:, :1], nearest)


def _suits_tree(points: Matrix) -> bool:
    return isinstance(points, np.ndarray) and points.shape[1] <= _MAX_TREE_COLUMNS


def _check_size(n_edges: float, cause: str) -> None:
    if n_edges > MAX_EDGES:
        raise ValueError(
            f"That {cause} gives about {n_edges:,.0f} edges, and the limit is {MAX_EDGES:,}."
        )
