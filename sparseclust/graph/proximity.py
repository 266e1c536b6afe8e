"""Graphs that link what is near, within each sample."""

import numpy as np
from scipy.sparse import block_diag, csr_array
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

from sparseclust.graph.neighbors import NeighborSpace
from sparseclust.graph.pairs import graph_of_edges
from sparseclust.parameters import Seed, check_integer, check_number, make_generator
from sparseclust.validation import Matrix

MAX_EDGES = 200_000_000
_MAX_TREE_COLUMNS = 3
_N_PROBES = 500


def proximity_graph(
    points: Matrix,
    n_neighbors: int = 6,
    radius: float | None = None,
    samples: np.ndarray | None = None,
    random_state: Seed = 0,
) -> csr_array:
    """Link each point to its nearest, or with `radius` to all within that distance.

    Parameters
    ----------
    points : ndarray or csr_array of shape (n, d)
        Up to three dense columns are coordinates, and a row with a NaN stays unlinked. More are
        features, compared as `NeighborSpace` does.
    n_neighbors : int
    radius : float, optional
    samples : ndarray of shape (n,), optional
        No edge joins points whose samples differ.
    random_state : int or Generator

    Returns
    -------
    csr_array of shape (n, n)
        Symmetric, with weights of 1.

    Examples
    --------
    >>> points = np.array([[0.0], [1], [0], [5]])
    >>> proximity_graph(points, 1, samples=np.array([0, 0, 1, 1])).toarray().argmax(axis=1)
    array([1, 0, 3, 2])
    """
    check_integer("neighbors", n_neighbors)
    if radius is not None:
        check_number("radius", radius, positive=True)
    else:
        _check_size(points.shape[0] * min(n_neighbors, points.shape[0]), "number of neighbours")
    rng = make_generator(random_state)
    if samples is None:
        return _link(points, n_neighbors, radius, rng)
    order = np.argsort(samples, kind="stable")
    groups = np.split(order, np.flatnonzero(samples[order][1:] != samples[order][:-1]) + 1)
    graphs = [_link(points[rows], n_neighbors, radius, rng) for rows in groups]
    back = np.argsort(order)
    return csr_array(block_diag(graphs, format="csr")[back][:, back].sorted_indices())


def _link(points: Matrix, count: int, radius: float | None, rng: np.random.Generator) -> csr_array:
    if isinstance(points, np.ndarray) and points.shape[1] <= _MAX_TREE_COLUMNS:
        rows = np.flatnonzero(np.isfinite(points).all(axis=1))
        sources, targets = _near_pairs(points[rows], count, radius)
        return graph_of_edges(rows[sources], rows[targets], None, len(points))[0]
    space = NeighborSpace.of(points)
    if radius is None:
        return space.graph(rng, count)
    search, n_rows = NearestNeighbors(radius=radius).fit(space.points), points.shape[0]
    probes = space.points[:: n_rows // _N_PROBES + 1]
    _check_size(search.radius_neighbors_graph(probes).nnz / probes.shape[0] * n_rows / 2, "radius")
    return csr_array(search.radius_neighbors_graph(), dtype=np.float32)


def _near_pairs(points: np.ndarray, count: int, radius: float | None) -> np.ndarray:
    if len(points) < 2:
        return np.empty((2, 0), np.int64)
    tree = KDTree(points, balanced_tree=False)
    if radius is not None:
        probes = points[:: len(points) // _N_PROBES + 1]
        degree = tree.query_ball_point(probes, radius, return_length=True).mean()
        _check_size(degree * len(points) / 2, "radius")
        return tree.query_pairs(radius, output_type="ndarray").T
    order = tree.indices  # asking in the tree's own order keeps its nodes in cache
    nearest = tree.query(points[order], min(count + 1, len(points)), workers=-1)[1]
    return np.array([np.repeat(order, nearest.shape[1]), nearest.ravel()])


def _check_size(n_edges: float, cause: str) -> None:
    if n_edges > MAX_EDGES:
        raise ValueError(
            f"That {cause} gives about {n_edges:,.0f} edges, and the limit is {MAX_EDGES:,}."
        )
