"""Another partition in place of a fit's own: a steered one, or one with a cluster split."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sparseclust.diffusion.analysis import Settings
from sparseclust.diffusion.calibration import Calibration
from sparseclust.diffusion.continuation import Earlier, continue_partition
from sparseclust.diffusion.hierarchy import MAX_LEVELS
from sparseclust.diffusion.known import check_known, spread_known
from sparseclust.diffusion.levels import Levels, centers_of, commonest, members_of
from sparseclust.diffusion.mean_field import MeanField
from sparseclust.diffusion.memberships import Memberships
from sparseclust.diffusion.predict import Classifier
from sparseclust.graph.modularity import compact
from sparseclust.linalg.lloyd import number_by_size


class Guide(NamedTuple):
    """What steers a fit, and the count that it must keep to."""

    known: np.ndarray | None  # (n,), cluster numbers, or -1
    earlier: Earlier | None
    n_clusters: int | None
    max_clusters: int | None

    @classmethod
    def of(cls, known: Any, previous: Any, n_nodes: int, settings: Settings) -> Guide | None:
        """Validate the arguments of `fit`; None if they steer nothing."""
        if known is not None:
            known = check_known(known, n_nodes, settings.n_clusters or settings.max_clusters)
            known = known if known.max() >= 0 else None
        if known is None and previous is None:
            return None
        earlier = None if previous is None else Earlier.of(previous, n_nodes)
        return cls(known, earlier, settings.n_clusters, settings.max_clusters)


def steer(
    field: MeanField,
    levels: Levels,
    embedding: np.ndarray,
    guide: Guide,
    is_clear: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Give each node its cluster's number, from the `levels` of an unsteered fit and a guide."""
    known, earlier, n_clusters, max_clusters = guide
    fresh = levels.labels[levels.base :]
    labels = fresh[0]
    if known is not None:
        labels = spread_known(field, known, embedding, fresh, n_clusters, is_clear, rng)
    if earlier is not None:
        graph = csr_array((len(labels),) * 2) if field.graph is None else field.graph.links
        proposed, labels = labels, continue_partition(earlier, fresh, embedding, graph)
        if known is not None:  # a label that the earlier fit lacked takes its nodes along
            added = np.setdiff1d(known[known >= 0], earlier.labels)
            labels = np.where(np.isin(labels, added), labels + known.max() + labels.max(), labels)
            labels = np.where(np.isin(proposed, added) | (known >= 0), proposed, labels)
    kept = np.unique(known[known >= 0]) if known is not None else np.arange(0)
    unused = 1 + max(labels.max(), -1 if earlier is None else earlier.labels.max())
    count = len(np.unique(labels))
    for _ in range(count - (n_clusters or max_clusters or count)):
        labels = _merge_closest(labels, embedding, kept)
    for number in range(unused, unused + (n_clusters or count) - count):
        labels = _split_widest(labels, embedding, fresh[0], known, number)
    return labels


def adopt(
    field: MeanField,
    levels: Levels,
    level: int,
    embedding: np.ndarray,
    labels: np.ndarray,
    calibration: Calibration,
    known: np.ndarray | None = None,
) -> tuple[Levels, Classifier]:
    """Fit the mixture to `labels`, which take the place of a level, and nest the others around.

    No node changes its cluster, and the `known` ones are sure of theirs.
    """
    numbers, codes = np.unique(labels).astype(np.int32), compact(labels)
    posterior = field.step(Memberships.of_labels(codes, len(numbers)))
    memberships = calibration(posterior.precise)
    if known is not None:
        for one in (memberships, posterior.memberships):
            one.pin(np.where(known >= 0, codes, -1))
    coarser = list(_coarser(levels, level, codes))[::-1]
    finer = list(_finer(levels, level, codes, embedding))
    if len(coarser) + 1 + len(finer) > MAX_LEVELS:  # the replaced level has become a finer one
        del finer[0]
    rows, sources = zip(*coarser, (codes, level), *finer, strict=True)
    stabilities = levels.stabilities[list(sources)]
    nested = Levels(np.array(rows), len(coarser), memberships.matrix, stabilities, numbers)
    return nested, Classifier.of(field.host, posterior, np.arange(len(numbers)), calibration)


def _coarser(levels: Levels, level: int, labels: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Group clusters as the levels above group most of their nodes; yield each with its source."""
    for source in reversed(range(level)):
        groups = compact(commonest(labels, levels.labels[source]))
        if 0 < groups.max() < labels.max():
            labels = number_by_size(groups[labels], groups.max() + 1)[0]
            yield labels, source


def _finer(
    levels: Levels, level: int, labels: np.ndarray, embedding: np.ndarray
) -> Iterator[tuple[np.ndarray, int]]:
    """Divide clusters as the levels below do; yield each partition with its source.

    A part belongs to the cluster that has most of it, and its other nodes join their nearest part.
    """
    for source in range(level, len(levels.labels)):
        parts = levels.labels[source].copy()
        owners, centers = commonest(parts, labels), centers_of(embedding, parts)
        owned = members_of(owners)
        strays = np.flatnonzero(owners[parts] != labels)
        for cluster, places in members_of(labels[strays]).items():
            nodes, own = strays[places], owned.get(cluster)
            if own is None:
                parts[nodes] = len(owners) + cluster
            else:
                squares = (
                    np.square(centers[own]).sum(axis=1) - 2 * embedding[nodes] @ centers[own].T
                )
                parts[nodes] = own[squares.argmin(axis=1)]
        if (parts := compact(parts)).max() > labels.max():
            labels = number_by_size(parts, parts.max() + 1)[0]
            yield labels, source


def _merge_closest(labels: np.ndarray, embedding: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Merge the smallest cluster that need not be `kept` into the one that costs least by Ward."""
    numbers, sizes = np.unique(labels, return_counts=True)
    centers = centers_of(embedding, compact(labels))
    leaving = np.where(np.isin(numbers, kept), np.inf, sizes).argmin()
    costs = np.square(centers - centers[leaving]).sum(axis=1) / (1 / sizes + 1 / sizes[leaving])
    costs[leaving] = np.inf
    return np.where(labels == numbers[leaving], numbers[costs.argmin()], labels)


def _split_widest(
    labels: np.ndarray,
    embedding: np.ndarray,
    fresh: np.ndarray,
    known: np.ndarray | None,
    number: int,
) -> np.ndarray:
    """Give a `number` to the overlap of a cluster and a `fresh` one that gains most by Ward."""
    codes = compact(labels)
    keys, parts = np.unique(codes.astype(np.int64) << 32 | fresh, return_inverse=True)
    parents, sizes = keys >> 32, np.bincount(parts)
    wholes = np.bincount(codes)[parents]
    gaps = centers_of(embedding, parts.astype(np.int32)) - centers_of(embedding, codes)[parents]
    gains = np.square(gaps).sum(axis=1) * sizes * wholes / np.maximum(wholes - sizes, 1)
    is_free = 2 * sizes <= wholes  # the larger part keeps the number
    if known is not None:
        is_free &= np.bincount(parts, known >= 0) == 0
    if not is_free.any():
        return labels
    return np.where(parts == np.where(is_free, gains, -1).argmax(), number, labels)
