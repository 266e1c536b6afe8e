"""Whether the clusters of a partition have gaps between them."""

import numpy as np

from sparseclust.backends import Array, Backend

_GAP = 1 / 3  # of the way from a centre to another, where the gap between them starts
_MAX_STRAYS = 0.05  # of a cluster
_DOUBT = 0.75  # made-up strays, which keep a handful of points from passing by luck


def are_apart(
    backend: Backend, points: Array, labels: Array, centres: np.ndarray, doubt: float = _DOUBT
) -> bool:
    """Tell whether, for every cluster, few members lie in the gap toward any other."""
    is_stray = _find_strays(backend, points, labels, centres).any(axis=1)
    members, n_clusters = backend.to_host(labels), len(centres)
    strays = np.bincount(members, backend.to_host(is_stray), n_clusters) + doubt
    sizes = np.bincount(members, minlength=n_clusters)
    return n_clusters > 1 and bool((strays <= _MAX_STRAYS * sizes).all())


def largest_overlap(backend: Backend, points: Array, labels: Array, centres: np.ndarray) -> float:
    """Find the largest share of two clusters that lies in the gap between them.

    It is 0.21 for the halves of a Gaussian. Nodes with little evidence, which stray toward many
    clusters, and thin borders add little to it.
    """
    is_stray = _find_strays(backend, points, labels, centres).astype(backend.dtype)
    strays = backend.group_sums(is_stray, labels, len(centres)) + _DOUBT
    shares = strays / backend.group_sizes(labels, len(centres)).clip(min=1)[:, None]
    return float((shares + shares.T).max() / 2)


def _find_strays(backend: Backend, points: Array, labels: Array, centres: np.ndarray) -> Array:
    """Tell, for each point and cluster, whether the point lies in the gap toward that cluster."""
    squares = squared_distances(centres)
    limits = np.where(squares < 1e-4, -np.inf, _GAP * squares)  # equal centres have no gap
    np.fill_diagonal(limits, np.inf)
    targets = backend.asarray(centres)
    offsets = points - targets[labels]
    along = offsets @ targets.T - backend.row_dots(offsets, targets[labels])[:, None]
    return along > backend.asarray(limits)[labels]


def squared_distances(centres: np.ndarray) -> np.ndarray:
    """Compute the squared distance between every two centres."""
    norms = np.square(centres).sum(axis=1)
    return (norms[:, None] + norms - 2 * centres @ centres.T).clip(min=0)
