"""Nested partitions, as the optima of one modularity at falling and rising resolutions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from sparseclust.graph.modularity import SPECK, Coarsening, Modularity, compact

MAX_LEVELS = 5
RATIO = 2**0.5  # between two resolutions that are tried
STABLE = 0.85  # a stability from which a partition may stand against one that predicts as well
CLEAR = 0.97  # a stability from which a partition is beyond doubt

_MAX_STEPS = 40
_LEAST_GROWTH = 1.3  # of the count, from one level to the next


class Rung(NamedTuple):
    """A partition at one resolution, with its results on hidden data."""

    resolution: float
    labels: np.ndarray  # (n,), from all the data
    gain: float  # of the partition that was found without the hidden data
    stability: float  # the adjusted Rand index of the two


@dataclass(frozen=True)
class PieceGraph(ABC):
    """A graph whose vertices are pieces: single nodes, or small groups of them."""

    objective: Modularity
    pieces: np.ndarray  # (n,), of each node

    @abstractmethod
    def nested_in(self, labels: np.ndarray) -> PieceGraph:
        """Cut the pieces so that none has nodes of two clusters."""

    def partition(self, resolution: float, rng: np.random.Generator) -> np.ndarray:
        """Label the nodes at one resolution."""
        return self.objective.maximize(resolution, rng)[self.pieces]

    def bound(self, labels: np.ndarray, max_clusters: int, min_size: int = 1) -> np.ndarray:
        """Do `Modularity.merge` on labels that keep pieces whole."""
        sizes = np.bincount(self.pieces)
        return self.objective.merge(self.of_pieces(labels), sizes, max_clusters, min_size)[
            self.pieces
        ]

    def with_count(
        self, n_clusters: int, start: np.ndarray, resolution: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """Find the least resolution that gives enough clusters, and merge what is too many."""
        objective, sizes = self.objective, np.bincount(self.pieces)

        def count(labels: np.ndarray) -> int:
            if labels.max() + 1 == n_clusters and objective.links.nnz:
                return n_clusters
            return int((np.bincount(labels, sizes) >= SPECK * sizes.sum() / n_clusters).sum())

        labels = self.of_pieces(start)
        factor = RATIO if count(labels) < n_clusters else 1 / RATIO
        for _ in range(_MAX_STEPS // 2):
            if count(labels) == n_clusters or (factor > 1 and count(labels) > n_clusters):
                break
            other = objective.maximize(resolution * factor, rng)
            if factor < 1 and not n_clusters <= count(other) < count(labels):
                break
            labels, resolution = other, resolution * factor
        return objective.merge(labels, sizes, n_clusters)[self.pieces], resolution

    def of_pieces(self, labels: np.ndarray) -> np.ndarray:
        """Label the pieces like their nodes."""
        return parents_of(self.pieces, labels)


class Scan(NamedTuple):
    """The partitions of one graph at rising resolutions, and the one to show."""

    graph: PieceGraph
    rungs: list[Rung]
    best: Rung

    @property
    def finest(self) -> float:
        """The least resolution at which hidden data are predicted about as well as at any."""
        enough = 0.98 * max(rung.gain for rung in self.rungs)
        return min(rung.resolution for rung in self.rungs if rung.gain >= enough)

    def rung_near(self, resolution: float) -> Rung:
        """Give the figures of the nearest rung, for this resolution."""
        distances = np.abs(np.log([rung.resolution / resolution for rung in self.rungs]))
        return self.rungs[distances.argmin()]._replace(resolution=resolution)


class EdgeGraph(PieceGraph):
    """The graph as it is."""

    def nested_in(self, labels: np.ndarray) -> EdgeGraph:
        return self


def build_levels(
    graph: PieceGraph,
    labels: np.ndarray,
    resolution: float,
    finest: float,
    rng: np.random.Generator,
) -> tuple[list[np.ndarray], list[float], int]:
    """Surround a partition with coarser and finer ones, the last at the resolution `finest`.

    Returns the levels from coarse to fine, their resolutions, and the place of `labels`.
    """
    graph = graph.nested_in(labels)
    own = graph.of_pieces(labels)
    finer = _finer_levels(graph, own, resolution, finest, rng)
    coarser = _coarser_levels(graph.objective.contract(own), resolution, len(finer), rng)
    levels = [
        *((step, groups[labels]) for step, groups in coarser),
        (resolution, labels),
        *((step, parts[graph.pieces]) for step, parts in finer),
    ]
    return [level for _, level in levels], [step for step, _ in levels], len(coarser)


def parents_of(children: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Give each cluster of a partition its cluster in a coarser one."""
    found = np.zeros(children.max() + 1, np.int32)
    found[children] = parents
    return found


def entropy_of(labels: np.ndarray) -> float:
    """Compute the entropy of the clusters' shares, in nats."""
    return float(entr(np.bincount(labels) / len(labels)).sum())


def stability(first: np.ndarray, second: np.ndarray) -> float:
    """Compute the adjusted Rand index, without the checks that take most of scikit-learn's time."""
    if len(first) < 2:
        return 1.0
    joint = first.astype(np.int64) << 32 | second
    sizes = (np.unique(labels, return_counts=True)[1] for labels in (first, second, joint))
    left, right, both = (float(counts @ (counts - 1.0)) for counts in sizes)
    by_chance = left * right / (len(first) * (len(first) - 1))
    most = (left + right) / 2 - by_chance
    return (both - by_chance) / most if most > 1e-9 else 1.0


def _finer_levels(
    graph: PieceGraph,
    labels: np.ndarray,
    resolution: float,
    finest: float,
    rng: np.random.Generator,
) -> list[tuple[float, np.ndarray]]:
    """Split the clusters of the pieces at `finest`, and at a resolution on the way there."""
    if finest <= resolution:
        return []
    inner, sizes = graph.objective.within(labels), np.bincount(graph.pieces)
    parts = _without_specks(inner, Coarsening(inner).maximize(finest, rng), labels, sizes)
    halfway = min((resolution * finest) ** 0.5, 2.5 * resolution)
    middle = _without_specks(
        inner, inner.contract(parts).maximize(halfway, rng)[parts], labels, sizes
    )
    counts = [one.max() + 1 for one in (labels, middle, parts)]
    if all(after >= _LEAST_GROWTH * before for before, after in pairwise(counts)):
        return [(halfway, middle), (finest, parts)]
    return [(finest, parts)] if counts[2] >= _LEAST_GROWTH * counts[0] else []


def _without_specks(
    inner: Modularity, parts: np.ndarray, parents: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Join parts of one or two nodes to others; those without links, to their parent's largest."""
    parts = inner.merge(parts, sizes, len(parts), 3)
    order = np.argsort(np.where(parts < 0, 0, np.bincount(parts + 1, sizes)[parts + 1]))
    largest = parents_of(parents[order], parts[order])  # the last one written stays
    largest = np.where(largest < 0, len(parts) + np.arange(len(largest)), largest)
    return compact(np.where(parts < 0, largest[parents], parts))


def _coarser_levels(
    clusters: Modularity, resolution: float, n_finer: int, rng: np.random.Generator
) -> list[tuple[float, np.ndarray]]:
    """Merge clusters as the resolution falls, and keep the partitions that last longest."""
    groups, n_clusters = np.arange(len(clusters.volumes), dtype=np.int32), len(clusters.volumes)
    found: dict[int, tuple[float, np.ndarray]] = {}
    lifetimes: dict[int, int] = {}
    for _ in range(_MAX_STEPS):
        resolution /= RATIO
        joined = clusters.maximize(resolution, rng)
        clusters, groups = clusters.contract(joined), joined[groups]
        if (count := len(clusters.volumes)) < 2:
            break
        found.setdefault(count, (resolution, groups))
        lifetimes[count] = lifetimes.get(count, 0) + (1 if clusters.links.nnz else _MAX_STEPS)
        if not clusters.links.nnz:
            break
    kept = [n_clusters]
    for count in sorted(lifetimes, key=lambda count: -lifetimes[count]):
        is_apart = all(max(count / x, x / count) >= _LEAST_GROWTH for x in kept)
        if is_apart and len(kept) < MAX_LEVELS - n_finer:
            kept.append(count)
    return [found[count] for count in sorted(kept[1:])]
