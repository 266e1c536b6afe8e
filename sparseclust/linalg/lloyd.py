"""k-means by Lloyd's algorithm, with all restarts advancing in one pass over the points."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import issparse

from sparseclust.backends import Array, Backend, BackendChoice, open_backend
from sparseclust.features.streaming import as_dense, read_features, unit_of, without_unit
from sparseclust.notices import warn
from sparseclust.parameters import Seed, check_integer, make_generator

_MAX_ITER = 300
_TOL = 1e-5  # a run ends when a step gains less than this share of its inertia
_SAMPLE_ROWS = 32_768  # restarts compete on a sample of large inputs...
_SAMPLE_ROWS_PER_CLUSTER = 128  # ...which grows with the number of clusters
_SAMPLE_TOL = 1e-3  # enough to tell the winner, which is refined on all points anyway
_LARGE_TOL = 1e-4  # for that: without clear clusters, many points keep trading places
_SAMPLE_SLACK = 1.05  # a worse fit to all points shows that the sample missed a rare, distant group


class Partition(NamedTuple):
    """A result of k-means."""

    labels: Array  # (n,), int32
    centres: np.ndarray  # (k, d)
    inertia: float  # the sum of squared distances from points to their centres


def kmeans(
    X: Any,
    n_clusters: int,
    *,
    n_init: int = 10,
    random_state: Seed = None,
    dtype: DTypeLike = "float32",
    backend: BackendChoice = "cpu",
    n_threads: int | None = None,
) -> Partition:
    """Minimise ``sum_i |x_i - centre(i)|^2``, keeping the best of several greedy k-means++ starts.

    Parameters
    ----------
    X : array-like of shape (n, d)
        Dense points. Reduce sparse ones with `randomized_svd` first.
    n_clusters : int
        At most ``n``. With fewer distinct points, a warning gives the number found.
    n_init : int
        The number of starts. From 32,768 points they compete on a sample, and the winner is
        then refined on all points, unless it fits them much worse than the sample.
    random_state, dtype, backend, n_threads
        As in `randomized_svd`.

    Returns
    -------
    labels : ndarray of shape (n,)
        Numbered by falling cluster size.
    centres : ndarray of shape (n_clusters, d)
        Each label names its point's nearest.
    inertia : float
        The sum that is minimised.

    Examples
    --------
    >>> labels, centres, inertia = kmeans([[0], [1], [2], [10], [11]], 2, random_state=0)
    >>> labels.tolist(), centres.ravel().tolist(), inertia
    ([0, 0, 0, 1, 1], [1.0, 10.5], 2.5)
    """
    if issparse(X):
        raise TypeError("kmeans takes dense points; reduce sparse ones with randomized_svd first.")
    check_integer("n_init", n_init)
    with open_backend(backend, dtype, n_threads) as engine:
        points = read_features(engine, X, "X")
        check_cluster_count(n_clusters, points.shape[0])
        unit = unit_of(points)
        points = as_dense(engine, without_unit(points, unit))
        origin = points.rows[:1]  # moved to zero before any digit is rounded away
        shifted = engine.read(points.rows.then(lambda rows: rows - origin))
        best = best_partition(engine, shifted, n_clusters, make_generator(random_state), n_init)
        labels, order = number_by_size(engine.to_host(best.labels), n_clusters)
    warn_of_empty_clusters(labels, n_clusters)
    return Partition(labels, (best.centres[order] + origin) * unit, best.inertia * unit * unit)


def best_partition(
    backend: Backend, points: Array, n_clusters: int, rng: np.random.Generator, n_init: int = 10
) -> Partition:
    """Run k-means from several starts, and return the run of least inertia."""

    def compete(rows: Array, tol: float) -> Partition:
        starts = seed_centres(backend, rows, n_clusters, rng, n_init)
        return min(run_lloyd(backend, rows, starts, tol=tol), key=lambda run: run.inertia)

    if (sample := sample_if_large(len(points), n_clusters, rng)) is not None:
        winner = compete(backend.take_rows(points, sample), _SAMPLE_TOL)
        (best,) = run_lloyd(backend, points, winner.centres[None], tol=_LARGE_TOL)
        if best.inertia / len(points) <= _SAMPLE_SLACK * winner.inertia / len(sample):
            return best
    return compete(points, _TOL)


def sample_if_large(n_points: int, n_clusters: int, rng: np.random.Generator) -> np.ndarray | None:
    """Draw enough rows to compare partitions on; None if there are fewer."""
    size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER * n_clusters)
    return np.sort(rng.choice(n_points, size, replace=False)) if n_points >= size else None


def seed_centres(
    backend: Backend, points: Array, n_clusters: int, rng: np.random.Generator, n_runs: int
) -> np.ndarray:
    """Choose starts by greedy k-means++, as a host array of shape (n_runs, n_clusters, d)."""
    n_trials = 2 + int(math.log(n_clusters))
    return backend.spread_seeds(points, rng.random((n_runs, n_clusters, n_trials)))


def run_lloyd(
    backend: Backend,
    points: Array,
    starts: np.ndarray,
    max_iter: int = _MAX_ITER,
    tol: float = _TOL,
) -> list[Partition]:
    """Improve each set of centres in `starts`, of shape (n_runs, k, d), until it settles.

    Every returned label names the nearest of the returned centres.
    """
    xp, n_runs = backend.xp, len(starts)
    centres, inertia = starts.astype(np.float64), np.full(n_runs, np.inf)
    sums, counts = np.zeros(centres.shape), np.zeros(centres.shape[:2])
    labels, runs = xp.full((n_runs, len(points)), -1, np.int32), np.arange(n_runs)
    for steps_left in range(max_iter, 0, -backend.steps_per_read):
        n_steps, before = min(backend.steps_per_read, steps_left), inertia[runs]
        state = (xp.asarray(part[runs]) for part in (centres, sums, counts, inertia))
        after = _take_steps(backend, points, labels, xp.asarray(runs), n_steps, tol, *state)
        centres[runs], sums[runs], counts[runs], inertia[runs], is_gaining = backend.fetch(*after)
        has_empty = ~counts[runs].all(axis=1) & (inertia[runs] < (1 - tol) * before)
        runs, with_empty = runs[(is_gaining > 0) | has_empty], runs[has_empty]
        if not len(runs) or n_steps == steps_left:
            break
        centres[runs] = sums[runs] / np.maximum(counts[runs], 1)[..., None]
        for run in with_empty:
            _relocate_empty(backend, points, centres[run], counts[run] == 0)
    return [Partition(labels[run], centres[run], float(inertia[run])) for run in range(n_runs)]


def _take_steps(
    backend: Backend,
    points: Array,
    labels: Array,
    runs: Array,
    n_steps: int,
    tol: float,
    *state: Array,
) -> tuple[Array, ...]:
    """Assign the points `n_steps` times without a look from the host, for which a GPU would wait.

    A run that stops gaining keeps its centres, so that further steps do not change it.
    """
    xp, (centres, sums, counts, inertia) = backend.xp, state
    for steps_left in reversed(range(n_steps)):
        moves = backend.reassign(points, centres, labels, runs)
        sums += moves.sums
        counts += moves.counts
        is_gaining, inertia = moves.inertia < (1 - tol) * inertia, moves.inertia
        if steps_left:
            is_moving = (is_gaining[:, None] & (counts > 0))[..., None]
            centres = xp.where(is_moving, sums / xp.maximum(counts, 1)[..., None], centres)
    return centres, sums, counts, inertia, is_gaining


def _relocate_empty(
    backend: Backend, points: Array, centres: np.ndarray, is_empty: np.ndarray
) -> None:
    """Move the centres of empty clusters, in place, to the points that are served worst."""
    distances = backend.to_host(backend.nearest_centre(points, centres[~is_empty])[1])
    farthest = np.argpartition(distances, -is_empty.sum())[-is_empty.sum() :]
    centres[is_empty] = backend.to_host(backend.take_rows(points, farthest))


def check_cluster_count(n_clusters: int, n_points: int) -> None:
    """Refuse a number of clusters that the points cannot fill."""
    if check_integer("n_clusters", n_clusters) > n_points:
        raise ValueError(f"n_clusters={n_clusters} exceeds the n_samples={n_points} given.")


def number_by_size(labels: np.ndarray, n_clusters: int) -> tuple[np.ndarray, np.ndarray]:
    """Renumber clusters from the largest down; also return the old number of each new one.

    Equal sizes go by their first member, so the numbers depend on the partition alone.
    """
    first_member = np.full(n_clusters, len(labels))
    np.minimum.at(first_member, labels, np.arange(len(labels)))
    order = np.lexsort((first_member, -np.bincount(labels, minlength=n_clusters)))
    return np.argsort(order).astype(np.int32)[labels], order


def warn_of_empty_clusters(labels: np.ndarray, n_clusters: int) -> None:
    """Warn if labels that are numbered by size use fewer clusters than were asked for."""
    if (n_found := int(labels.max()) + 1) < n_clusters:
        from sklearn.exceptions import ConvergenceWarning  # slow to import, and rarely needed

        warn(
            f"Found {n_found} distinct cluster(s), fewer than n_clusters={n_clusters}: "
            "too many nodes look alike.",
            ConvergenceWarning,
        )
