"""The number of clusters."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score

from sparseclust.backends import Array, Backend
from sparseclust.diffusion.separation import are_apart, squared_distances
from sparseclust.linalg.lloyd import Partition, best_partition, run_lloyd

_PRICE = 0.6  # one percent more clusters must explain this many percent more variance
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

    The first is at the elbow of the explained variance, unless a finer cut is clear. The others
    are where the curve bends most.
    """
    top = min(max_clusters, max(len(points) // _MIN_MEAN_SIZE, 2), len(points) - 1)
    levels = {len(level.centres): level for level in _coarsen(backend, points, top, rng)}
    if top < 2 or (total := levels[1].inertia) < 1e-6 * len(points):
        return []
    counts = range(2, top + 1)
    explained = {count: 1 - level.inertia / total for count, level in levels.items()}
    clear = {count for count in counts if are_apart(backend, points, *levels[count][:2])}

    def worth(count: int) -> float:
        return explained[count] / count**_PRICE

    def bend(count: int) -> float:
        before, after = np.diff([explained[count + step] for step in (-1, 0, 1)]).clip(min=1e-4)
        return worth(count) * before / after

    first = max([max(counts, key=worth), *clear])
    others = sorted(set(counts) - {first}, key=bend, reverse=True)
    return [
        ClusterCount(k, explained[k], _stability(backend, points, levels[k], rng), k in clear)
        for k in [first, *others][:_N_OFFERED]
    ]


def _coarsen(
    backend: Backend, points: Array, top: int, rng: np.random.Generator
) -> Iterator[Partition]:
    """Cut too fine, then drop one cluster at a time: Ward's merge, and a few steps of k-means."""
    level = best_partition(backend, points, min(top + top // 4 + 1, len(points)), rng, 1)
    yield level
    while (count := len(level.centres)) > 1:
        sizes = np.bincount(backend.to_host(level.labels), minlength=count) + 1e-9
        costs = squared_distances(level.centres) / (1 / sizes[:, None] + 1 / sizes)
        np.fill_diagonal(costs, np.inf)
        pair = list(np.unravel_index(costs.argmin(), costs.shape))
        joined = np.average(level.centres[pair], axis=0, weights=sizes[pair])
        centres = np.vstack([np.delete(level.centres, pair, axis=0), joined])
        level = run_lloyd(backend, points, centres[None], 8, 1e-4)[0]
        yield level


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
