"""The partition at each order, and the choice among them: lines 7 to 14 of Algorithm 1."""

from collections.abc import Callable, Iterable
from itertools import starmap
from typing import NamedTuple

import numpy as np

from sparseclust.backends import Array, Backend
from sparseclust.graph.normalization import reciprocal
from sparseclust.linalg.lloyd import Partition, best_partition
from sparseclust.linalg.svd import singular_axes
from sparseclust.metrics import davies_bouldin_of_block


class Candidate(NamedTuple):
    """The clustering at one order."""

    order: int
    filtered: Array
    axes: np.ndarray  # takes the filtered features to the embedding
    embedding: Array
    partition: Partition
    davies_bouldin: float


def cluster_order(
    backend: Backend,
    order: int,
    filtered: Array,
    n_clusters: int,
    n_init: int,
    average_runs: bool,
    rng: np.random.Generator,
) -> Candidate:
    """Run k-means on the leading left singular vectors, and score it by Eq. 12.

    The score is that of the best run, or with `average_runs` the mean over all runs.
    """
    values, right = singular_axes(backend, filtered, n_clusters, rng)
    axes = right * reciprocal(values)
    left = backend.project(filtered, axes)
    n_scored, n_starts = (n_init, 1) if average_runs else (1, n_init)
    runs = [best_partition(backend, left, n_clusters, rng, n_starts) for _ in range(n_scored)]
    score = np.mean(
        [davies_bouldin_of_block(backend, left, run.labels, n_clusters) for run in runs]
    )
    best = min(runs, key=lambda run: run.inertia)
    return Candidate(order, filtered, axes, left, best, float(score))


def choose_order(
    backend: Backend,
    blocks: Iterable[tuple[int, Array]],
    cluster: Callable[[int, Array], Candidate],
    sample: np.ndarray | None,
) -> tuple[Candidate, dict[int, float]]:
    """Do `first_local_minimum`. With a `sample`, only the chosen order is clustered whole."""
    if sample is None:
        return first_local_minimum(starmap(cluster, blocks))
    chosen, scores = first_local_minimum(
        cluster(order, backend.take_rows(block, sample))._replace(filtered=block)
        for order, block in blocks
    )
    return cluster(chosen.order, chosen.filtered), scores


def first_local_minimum(candidates: Iterable[Candidate]) -> tuple[Candidate, dict[int, float]]:
    """Stop as soon as the index rises; return the candidate before, and each index by order."""
    remaining = iter(candidates)
    chosen = next(remaining)
    scores = {chosen.order: chosen.davies_bouldin}
    for candidate in remaining:
        scores[candidate.order] = candidate.davies_bouldin
        if candidate.davies_bouldin > chosen.davies_bouldin:
            break
        chosen = candidate
    return chosen, scores
