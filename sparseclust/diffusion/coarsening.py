"""k-means by cutting too fine and merging, which misses fewer clusters than random starts do."""

from collections.abc import Iterator

import numpy as np

from sparseclust.backends import Array, Backend
from sparseclust.diffusion.separation import squared_distances
from sparseclust.linalg.lloyd import Partition, best_partition, run_lloyd, seed_centres

_N_INIT = 4
_FEW_CLUSTERS = 24  # of more, two random starts would each miss some


def coarsen(
    backend: Backend, points: Array, n_pieces: int, rng: np.random.Generator
) -> Iterator[Partition]:
    """Yield a partition for each count, from `n_pieces` down to one."""
    level = best_partition(backend, points, min(n_pieces, len(points)), rng, 1)
    yield level
    while (count := len(level.centres)) > 1:
        level = run_lloyd(backend, points, _ward(backend, level, count - 1)[None], 8, 1e-4)[0]
        yield level


def thorough_partition(
    backend: Backend, points: Array, n_clusters: int, rng: np.random.Generator
) -> Partition:
    """Run k-means from random starts and from merged pieces; keep the run of least inertia."""
    plain = best_partition(backend, points, n_clusters, rng, _N_INIT)
    pieces = best_partition(backend, points, min(2 * n_clusters, len(points)), rng, 1)
    merged = run_lloyd(backend, points, _ward(backend, pieces, n_clusters)[None])[0]
    return min(plain, merged, key=lambda run: run.inertia)


def quick_partition(
    backend: Backend, points: Array, n_clusters: int, rng: np.random.Generator
) -> Partition:
    """Run k-means roughly from two starts; with many clusters, one is from merged pieces."""
    if n_clusters <= _FEW_CLUSTERS:
        starts = seed_centres(backend, points, n_clusters, rng, 2)
    else:
        seeds = seed_centres(backend, points, min(3 * n_clusters // 2, len(points)), rng, 1)
        (pieces,) = run_lloyd(backend, points, seeds, 4, 1e-2)
        starts = np.stack([seeds[0, :n_clusters], _ward(backend, pieces, n_clusters)])
    return min(run_lloyd(backend, points, starts, 30, 1e-3), key=lambda run: run.inertia)


def _ward(backend: Backend, pieces: Partition, count: int) -> np.ndarray:
    """Join the two pieces that cost least inertia, until `count` centres are left."""
    centres = pieces.centres.copy()
    sizes = backend.group_sizes(pieces.labels, len(centres)) + 1e-9
    costs = squared_distances(centres) / (1 / sizes[:, None] + 1 / sizes)
    np.fill_diagonal(costs, np.inf)
    is_left = np.ones(len(centres), bool)
    for _ in range(len(centres) - count):
        kept, gone = pair = list(divmod(int(costs.argmin()), len(costs)))
        centres[kept] = sizes[pair] @ centres[pair] / sizes[pair].sum()
        sizes[kept], is_left[gone] = sizes[pair].sum(), False
        joins = np.square(centres - centres[kept]).sum(axis=1) / (1 / sizes + 1 / sizes[kept])
        costs[kept] = costs[:, kept] = np.where(is_left, joins, np.inf)
        costs[gone] = costs[:, gone] = costs[kept, kept] = np.inf
    return centres[is_left]
