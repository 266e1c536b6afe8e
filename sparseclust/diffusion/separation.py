"""Whether the clusters of a partition have gaps between them."""

import numpy as np

from sparseclust.backends import Array, Backend

_GAP = 1 / 3  # of the way from a centre to another, where the gap between them starts
_MAX_STRAYS = 0.05  # of a cluster; each half of a Gaussian has 0.21


def are_apart(
    backend: Backend, points: Array, labels: Array, centres: np.ndarray, doubt: float = 0.75
) -> bool:
    """Tell whether, for every cluster, few members lie in the gap toward another.

    Each cluster gets `doubt` made-up strays, which keep a handful of points from passing by luck.
    """
    n_clusters = len(centres)
    squares = squared_distances(centres)
    np.fill_diagonal(squares, np.inf)
    if n_clusters < 2 or squares.min() < 1e-4:
        return False
    targets = backend.asarray(centres)
    offsets = points - targets[labels]
    along = offsets @ targets.T - backend.row_dots(offsets, targets[labels])[:, None]
    is_stray = (along > backend.asarray(_GAP * squares)[labels]).any(axis=1)
    members = backend.to_host(labels)
    strays = np.bincount(members, backend.to_host(is_stray), n_clusters) + doubt
    return bool((strays <= _MAX_STRAYS * np.bincount(members, minlength=n_clusters)).all())


def squared_distances(centres: np.ndarray) -> np.ndarray:
    """Compute the squared distance between every two centres."""
    norms = np.square(centres).sum(axis=1)
    return (norms[:, None] + norms - 2 * centres @ centres.T).clip(min=0)
