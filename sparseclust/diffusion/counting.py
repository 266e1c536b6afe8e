"""The number of clusters."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score

from sparseclust.backends import Array, Backend
from sparseclust.diffusion.coarsening import coarsen
from sparseclust.diffusion.separation import are_apart
from sparseclust.linalg.lloyd import Partition, best_partition

_PRICE = 0.6  # one percent more clusters must explain this many percent more variance...
_TOLL = 0.015  # ...and each cluster this share more, or a curve without an elbow gives any count
_BEND_BONUS = 0.1
_CLIFF = 4.0
_NO_GAIN = 1e-3  # of the variance; smaller gains make no cliff
_MIN_SIZE = 3  # a detached pair is no cluster
_MIN_MEAN_SIZE = 4
_N_OFFERED = 5
_N_RESAMPLES = 4


class ClusterCount(NamedTuple):
    """A number of clusters that the data suggest."""

    n_clusters: int
    explained: float  # the share of the embedding's variance that lies between the clusters
    stability: float  # adjusted Rand index with partitions of random halves of the nodes
    is_clear: bool  # whether there is a gap between every two clusters


def rank_counts(
    backend: Backend, points: Array, max_clusters: int, rng: np.random.Generator
) -> list[ClusterCount]:
    """Rank the numbers of clusters for a sample of an embedding; none if it cannot be cut.

    The first is at the elbow of the explained variance, unless a finer cut is clear or is followed
    by a cliff. The others are where the curve bends most.
    """
    top = min(max_clusters, max(len(points) // _MIN_MEAN_SIZE, 2), len(points) - 1)
    levels = list(coarsen(backend, points, top + top // 4 + 1, rng))[::-1]
    if top < 2 or levels[0].inertia < 1e-6 * len(points):
        return []
    explained = 1 - np.array([level.inertia for level in levels]) / levels[0].inertia
    counts = np.arange(2, top + 1)
    # A bend compares what a cluster adds with what the next two do.
    gains = np.pad(np.diff(explained).clip(min=_NO_GAIN), (0, 1), "edge")
    bends = 2 * gains[counts - 2] / (gains[counts - 1] + gains[counts])
    smallest = [backend.group_sizes(one.labels, len(one.centres)).min() for one in levels[1:top]]
    bends[np.less(smallest, _MIN_SIZE)] = 1e-3
    worths = explained[counts - 1] / counts**_PRICE * np.exp(-_TOLL * counts)
    is_clear = np.array([are_apart(backend, points, *level[:2]) for level in levels[1:top]])
    first = max(
        [(worths * bends**_BEND_BONUS).argmax(), *np.flatnonzero(is_clear | (bends > _CLIFF))]
    )
    others = np.argsort(-worths * bends * (1 + is_clear), kind="stable")
    return [
        ClusterCount(
            int(counts[at]),
            float(explained[at + 1]),
            _stability(backend, points, levels[at + 1], rng),
            bool(is_clear[at]),
        )
        for at in [first, *others[others != first]][:_N_OFFERED]
    ]


def _stability(
    backend: Backend, points: Array, level: Partition, rng: np.random.Generator
) -> float:
    """Compare a partition with those that k-means finds afresh on half of the points."""
    count, reference = len(level.centres), backend.to_host(level.labels)

    def agreement() -> float:
        half = rng.choice(len(points), max(len(points) // 2, count), replace=False)
        centres = best_partition(backend, backend.take_rows(points, half), count, rng, 2).centres
        labels = backend.to_host(backend.nearest_centre(points, centres)[0])
        return adjusted_rand_score(reference, labels)

    return float(np.mean([agreement() for _ in range(_N_RESAMPLES)]))
