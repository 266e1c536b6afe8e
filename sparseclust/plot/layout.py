"""Places in the plane for a sample of the nodes."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from sparseclust.backends.threads import serial_blas
from sparseclust.linalg import kmeans
from sparseclust.plot.tsne import tsne

MAX_POINTS = 20_000
_MIN_PER_CLUSTER = 50
_MAX_SPRING_NODES = 400
_N_LANDMARKS = 200  # `_between` numbers them in a byte
_N_SAMPLED = 5000
_STEP = 1 << 11  # rows whose distances to the landmarks stay in cache
_ASPECT = 1.6  # of a grid of samples
_N_ANCHORS = 6
_MAX_REACH = 0.15  # of the width of the picture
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
    sample = rows[np.random.default_rng(0).permutation(len(rows))[:_N_SAMPLED]].astype(np.float64)
    origin = sample.mean(axis=0)
    unit = (sample - origin).std() or 1
    sample = (sample - origin) / unit
    parts = ((rows[first : first + _STEP] - origin) / unit for first in range(0, len(rows), _STEP))
    variances, axes = np.linalg.eigh(sample.T @ sample)
    axes = np.pad(axes[:, ::-1][:, :2], [(0, 0), (0, max(2 - rows.shape[1], 0))])
    n_distinct = len(np.unique((sample @ axes).round(3) @ [1, 1j]))
    if variances[-2:].sum() >= 0.85 * variances.sum() or n_distinct < 30:
        return _scattered(np.vstack([part @ axes for part in parts]), 0)
    landmarks = kmeans(sample, min(_N_LANDMARKS, n_distinct), random_state=0, n_init=1).centres
    places = tsne(landmarks, min(25, len(landmarks) / 4))
    # What the landmarks leave unexplained is shown as scatter, or rows would pile up on them.
    spacing = np.median(np.sort(cdist(places, places), axis=1)[:, 1])
    return _scattered(np.vstack([_between(x, landmarks, places) for x in parts]), 0.5 * spacing)


def _between(rows: np.ndarray, landmarks: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Put each row among the places of its nearest landmarks."""
    squares = rows.astype(np.float32) @ (-2 * landmarks.T).astype(np.float32)
    squares += np.square(landmarks).sum(axis=1, dtype=np.float32)
    squares += np.square(rows).sum(axis=1, dtype=np.float32, keepdims=True)
    # Each distance carries its landmark in its last byte, as values are selected much faster than
    # their places are. Positive floats have the order of their bits.
    keys = squares.clip(min=1e-12, out=squares).view(np.int32)
    keys &= ~0xFF
    keys |= np.arange(len(landmarks), dtype=np.int32)
    keys.partition(_N_ANCHORS, axis=1)
    nearest = np.sort(keys[:, :_N_ANCHORS], axis=1)
    shares = nearest.view(np.float32).astype(np.float64) ** -2
    anchors = (places @ [1, 1j])[nearest & 0xFF]
    # Landmarks that t-SNE tore apart would leave the row in the void between them.
    shares *= np.abs(anchors - anchors[:, :1]) < _MAX_REACH * np.ptp(places)
    means = (shares * anchors).sum(axis=1) / shares.sum(axis=1)
    return np.column_stack([means.real, means.imag])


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


def place_nodes(result: Any, nodes: np.ndarray) -> np.ndarray:
    """Place some nodes of a result: at their coordinates if they have any, or else by `lay_out`."""
    if result.coordinates is not None:
        return in_the_plane(result.coordinates, result.samples)[nodes]
    rows = result.estimator.embedding_[nodes]
    if len(nodes) > _MAX_SPRING_NODES:
        return flatten(rows)
    return lay_out(result.adjacency[nodes][:, nodes], rows)


def in_the_plane(coordinates: np.ndarray, samples: Any) -> np.ndarray:
    """Keep two coordinates, and set samples side by side."""
    points = np.column_stack([coordinates, np.zeros(len(coordinates))])[:, :2]
    return points if samples is None else side_by_side(points, samples.codes)


def side_by_side(points: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Shift each sample's points to its own cell of a grid."""
    codes = np.unique(samples, return_inverse=True)[1]
    count = codes.max() + 1
    lows = np.full((count, 2), np.inf)
    np.fmin.at(lows, codes, points)
    points = points - lows[codes]
    width, height = np.nanmax(points, axis=0).clip(min=1e-30)
    n_across = int(np.clip(np.sqrt(_ASPECT * count * height / width).round(), 1, count))
    cells = np.column_stack([codes % n_across, -(codes // n_across)])
    return points + cells * 1.15 * np.nanmax(points, axis=0)
