"""k-means by cutting too fine and merging, which misses fewer clusters than random starts do."""

from collections.abc import Iterator

import numpy as np

from sparseclust.backends import Array, Backend
from sparseclust.diffusion.separation import squared_distances
from sparseclust.linalg.lloyd import Partition, best_partition, run_lloyd

_N_INIT = 4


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


def _ward(backend: Backend, pieces: Partition, count: int) -> np.ndarray:
    """Join the two pieces that cost least inertia, until `count` centres are left."""
    centres = pieces.centres
    sizes = backend.group_sizes(pieces.labels, len(centres)) + 1e-9
    while len(centres) > count:
        costs = squared_distances(centres) / (1 / sizes[:, None] + 1 / sizes)
        np.fill_diagonal(costs, np.inf)
        pair = list(divmod(int(costs.argmin()), len(costs)))
        joined = np.average(centres[pair], axis=0, weights=sizes[pair])
        centres = np.vstack([np.delete(centres, pair, axis=0), joined])
        sizes = np.append(np.delete(sizes, pair), sizes[pair].sum())
    return centres
