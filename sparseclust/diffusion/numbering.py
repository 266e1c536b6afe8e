"""Cluster numbers that follow those of an earlier partition."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment


def match_numbers(clusters: np.ndarray, earlier: ArrayLike) -> np.ndarray:
    """Give each of the clusters 0, 1... the earlier number that keeps most nodes' labels.

    `earlier` covers the first nodes, and is -1 for a node that had no label. A cluster without a
    match gets a number that was never used, so that no old number changes its meaning.
    """
    earlier = np.asarray(earlier)
    if earlier.ndim != 1 or earlier.dtype.kind not in "iu" or len(earlier) > len(clusters):
        raise ValueError(
            f"Expected a fitted model or at most {len(clusters)} integer labels, in the order of "
            f"this model's nodes; got {earlier.dtype} of shape {earlier.shape}."
        )
    nodes = np.flatnonzero(earlier >= 0)
    old_numbers, old_clusters = np.unique(earlier[nodes], return_inverse=True)
    overlaps = np.zeros((clusters.max() + 1, len(old_numbers)))
    np.add.at(overlaps, (clusters[nodes], old_clusters), 1)
    new, old = linear_sum_assignment(overlaps, maximize=True)
    is_match = overlaps[new, old] > 0
    numbers = np.full(len(overlaps), -1)
    numbers[new[is_match]] = old_numbers[old[is_match]]
    unmatched = np.flatnonzero(numbers < 0)
    numbers[unmatched] = (old_numbers[-1] + 1 if len(nodes) else 0) + np.arange(len(unmatched))
    return numbers
