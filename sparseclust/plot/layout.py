"""Places in the plane for a sample of the nodes."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.manifold import TSNE

from sparseclust.backends.threads import serial_blas
from sparseclust.linalg import kmeans

MAX_POINTS = 20_000
_MIN_PER_CLUSTER = 50
_MAX_SPRING_NODES = 400
_N_LANDMARKS = 200
_N_ANCHORS = 6
_MIN_SPREAD = 0.016  # of the width of the picture


def sample_nodes(labels: np.ndarray, count: int = MAX_POINTS) -> np.ndarray:
    """Draw about `count` nodes, in random order; small clusters keep enough to be seen."""
    rng, sizes = np.random.default_rng(0), np.maximum(np.bincount(labels), 1)
    floor = min(_MIN_PER_CLUSTER, count / len(sizes))
    chances = np.maximum(count / len(labels), floor / sizes)
    return rng.permutation(np.flatnonzero(rng.random(len(labels)) < chances[labels]))


@serial_blas()  # the matrices are small, and threads would only wait for each other
def flatten(rows: np.ndarray) -> np.ndarray:
    """Map an embedding to the plane, without a look at the labels.

    Principal components serve if two hold nearly all of the variance. Otherwise t-SNE places a few
    hundred landmarks, and each row goes between its nearest, at a fraction of t-SNE's cost on all.
    """
    rows = rows - rows.mean(axis=0, dtype=np.float64)
    rows /= rows.std() or 1
    variances, axes = np.linalg.eigh(rows.T @ rows)
    plane = np.pad(rows @ axes[:, ::-1][:, :2], [(0, 0), (0, max(2 - rows.shape[1], 0))])
    n_distinct = len(np.unique(plane[:5000].round(3), axis=0))
    if variances[-2:].sum() >= 0.85 * variances.sum() or n_distinct < 30:
        return _scattered(plane, 0)
    landmarks = kmeans(rows[:5000], min(_N_LANDMARKS, n_distinct), random_state=0, n_init=1).centres
    perplexity = min(25, len(landmarks) / 4)
    places = TSNE(
        perplexity=perplexity, max_iter=400, method="exact", random_state=0
    ).fit_transform(landmarks)
    squares = cdist(rows, landmarks, "sqeuclidean")
    nearest = np.argpartition(squares, _N_ANCHORS, axis=1)[:, :_N_ANCHORS]
    squares = np.take_along_axis(squares, nearest, axis=1)
    shares = softmax(-2 * np.log(squares + 1e-12), axis=1)
    # What the landmarks leave unexplained is shown as scatter, or rows would pile up on them.
    spacing = np.median(np.sort(cdist(places, places), axis=1)[:, 1])
    return _scattered(np.einsum("ij,ijk->ik", shares, places[nearest]), 0.5 * spacing)


def _scattered(places: np.ndarray, spread: float) -> np.ndarray:
    """Add noise, at least enough that a tight cluster is a visible patch and no single dot."""
    spreads = np.maximum(spread, _MIN_SPREAD * np.ptp(places, axis=0).clip(min=1e-3))
    return places + np.random.default_rng(0).normal(0, spreads, places.shape)


def lay_out(graph: csr_array, rows: np.ndarray) -> np.ndarray:
    """Place the nodes of a graph by their embedding; in a small graph, let springs refine that."""
    places = flatten(rows)
    if not graph.nnz or len(places) > _MAX_SPRING_NODES:
        return places
    import networkx as nx

    start = places / (np.abs(places).max() or 1)
    start += np.random.default_rng(0).normal(0, 0.05, start.shape)
    network = nx.from_scipy_sparse_array(graph.astype(bool).astype(float))
    # Weak ties to one hidden node keep the components from flying apart.
    network.add_weighted_edges_from((-1, node, 0.05) for node in range(len(start)))
    sprung = nx.spring_layout(network, pos={-1: (0, 0), **dict(enumerate(start))}, iterations=100)
    return np.array([sprung[node] for node in range(len(start))])


def side_by_side(points: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Shift each sample's points to its own cell of a grid."""
    codes = np.unique(samples, return_inverse=True)[1]
    count = codes.max() + 1
    lows = np.full((count, 2), np.inf)
    np.fmin.at(lows, codes, points)
    points = points - lows[codes]
    n_across = count if count <= 3 else int(np.ceil(np.sqrt(count)))
    cells = np.column_stack([codes % n_across, -(codes // n_across)])
    return points + cells * 1.15 * np.nanmax(points, axis=0)
