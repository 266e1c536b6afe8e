"""Whether the clusters of a partition have gaps between them."""

import numpy as np

from sparseclust.backends import Array, Backend

# In standard deviations. The two halves of a Gaussian lie 2.7 apart, and of an even spread 3.5.
_APART = 4.5


def are_apart(backend: Backend, points: Array, labels: Array, centres: np.ndarray) -> bool:
    """Tell whether every two clusters are far apart, for their spread along the line between."""
    n_clusters = len(centres)
    sizes = np.bincount(backend.to_host(labels), minlength=n_clusters)
    if sizes.min() < 2:
        return False
    targets = backend.asarray(centres)
    offsets = points - targets[labels]
    along = offsets @ targets.T - backend.row_dots(offsets, targets[labels])[:, None]
    # Entry (a, b) is the variance of cluster a toward b, times their squared distance.
    spreads = backend.group_sums(along * along, labels, n_clusters) / (sizes[:, None] - 1)
    squares = squared_distances(centres)
    is_apart = (squares**2 > _APART**2 * (spreads + spreads.T) / 2) & (squares > 1e-4)
    return bool((is_apart | np.eye(n_clusters, dtype=bool)).all())


def squared_distances(centres: np.ndarray) -> np.ndarray:
    """Compute the squared distance between every two centres."""
    norms = np.square(centres).sum(axis=1)
    return (norms[:, None] + norms - 2 * centres @ centres.T).clip(min=0)
