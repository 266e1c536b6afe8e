"""Cuts of an embedding: at the resolution that hidden data choose, or into a given count."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage

from sparseclust.backends import Array, Backend
from sparseclust.diffusion.hierarchy import CLEAR, RATIO, STABLE, Rung, Scan, entropy_of, stability
from sparseclust.diffusion.holdout import pool_gains
from sparseclust.diffusion.levels import commonest
from sparseclust.diffusion.selection import COLUMNS_PER_CLUSTER, NO_GAIN, Search, combine
from sparseclust.diffusion.similarity import RESOLUTION, SimilarityGraph
from sparseclust.graph.modularity import compact
from sparseclust.linalg.lloyd import best_partition

_MAX_MERGED = 64  # clusters, since merging is quadratic
_REPRODUCED = 0.5  # a stability that cuts of a single cloud do not reach
_AS_REAL = 0.7  # of the gain for each nat of entropy
_MARGIN = 0.03  # in gain or stability, below which two partitions are alike


class _Copy(NamedTuple):
    """An embedding of all nodes from all the data, or of a holdout's rows from what it saw."""

    embedding: Array
    sample: np.ndarray
    graph: SimilarityGraph


class Cutter:
    """Cuts an embedding, and judges each way of cutting on its replicates without hidden data."""

    def __init__(
        self, embedding: Array, search: Search, n_pieces: int, rng: np.random.Generator
    ) -> None:
        problem = search.problems[0]
        self._backend, self._search, self._rng = problem.backend, search, rng
        first_rows = np.arange(len(problem.sample))
        pairs = [(embedding, problem.sample), *((x, first_rows) for x in search.merged_points())]
        self._copies = [
            _Copy(*pair, SimilarityGraph.of(self._backend, *pair, n_pieces, rng)) for pair in pairs
        ]
        self._whole = self._copies[0]

    def scan(self) -> Scan:
        """Raise the resolution while hidden data are predicted better.

        The best rung is the first, at `RESOLUTION`, unless a finer one is stable and predicts more,
        or `_merged` finds a better one.
        """
        rungs = [self._rung(RESOLUTION)]
        while len(rungs) < 3 or rungs[-1].gain > 1.01 * max(rung.gain for rung in rungs[:-1]):
            rungs.append(self._rung(rungs[-1].resolution * RATIO ** min(len(rungs), 2)))
        best = rungs[0]
        # Clusters that have fallen into single pieces are stable without meaning much.
        most = len(self._whole.graph.objective.volumes) // 2
        for rung in (rung for rung in rungs[1:] if rung.labels.max() < most):
            if rung.stability > rungs[0].stability - _MARGIN and self._pays(rung, best):
                best = rung
        return Scan(self._whole.graph, rungs, self._merged(best))

    def with_count(self, n_clusters: int, first: Rung, rival: Rung | None = None) -> Rung:
        """Cut in the way of largest ``stability^0.3 gain / (0.5 + entropy)``.

        k-means on the embedding is usually best, so the other ways need a margin. Merging keeps a
        large cluster whole. A `rival` partition that was found elsewhere competes too.
        """
        backend, rng, graph = self._backend, self._rng, self._whole.graph
        resolution = graph.with_count(n_clusters, first.labels, first.resolution, rng)[1]

        def by_merging(copy: _Copy) -> np.ndarray:
            fine, path = self._merge_path(copy, 2 * n_clusters + 2)
            return path.get(n_clusters, np.arange(fine.max() + 1))[fine]

        def judge(rung: Rung, cuts: list[np.ndarray], trust: float) -> tuple[bool, float, Rung]:
            entropy = np.mean([entropy_of(cut) for cut in cuts])
            gain = self._gain(cuts)
            worth = trust * gain / (0.5 + entropy) * max(rung.stability, 0) ** 0.3
            return rung.labels.max() + 1 == n_clusters, worth, rung._replace(gain=gain)

        ways: list[tuple[Callable[[_Copy], np.ndarray], float]] = [
            (lambda one: kmeans_cut(backend, one.embedding, one.sample, n_clusters, rng), 1),
            (lambda one: kmeans_cut(backend, one.graph.points, one.sample, n_clusters, rng), 0.96),
            *[(by_merging, 0.94)] * (n_clusters <= _MAX_MERGED),
        ]
        results = []
        for way, trust in ways:
            labels, *cuts = map(way, self._copies)
            results.append(
                judge(Rung(resolution, labels, 0, self._stability(labels, *cuts)), cuts, trust)
            )
        if rival is not None:
            cuts = [rival.labels[one.rows].clip(min=0) for one in self._search.holdouts]
            results.append(judge(rival, cuts, 1))
        # A low entropy must not pay for much of the gain.
        enough = 0.9 * max(rung.gain for *_, rung in results)
        return max(results, key=lambda one: (one[0], one[2].gain >= enough, one[1]))[2]

    def stability_of_joined(self, labels: np.ndarray, resolution: float) -> float:
        """Find the stability of groups of clusters; each of a replicate's joins its commonest."""
        own = labels[self._whole.sample]
        cuts = (
            copy.graph.partition(resolution, self._rng)[: len(own)] for copy in self._copies[1:]
        )
        return self._stability(labels, *(commonest(cut, own)[cut] for cut in cuts))

    def _pays(self, finer: Rung, coarser: Rung) -> bool:
        """Tell whether splits are stable and gain by a margin, or gain as the other borders do."""
        before, after = (entropy_of(one.labels[self._whole.sample]) for one in (coarser, finer))
        rise = finer.gain / max(coarser.gain, NO_GAIN) - 1
        is_as_real = after > before + 0.01 and rise * before > _AS_REAL * (after - before)
        return is_as_real or (finer.stability > STABLE and rise > _MARGIN)

    def _merged(self, rung: Rung) -> Rung:
        """Look among merged clusters for what modularity misses.

        It cuts up a cluster that is much larger than the rest, so a more stable partition that
        predicts as much is better. And it stops at groups of clusters that lie far apart, so after
        a clear partition, a finer one that predicts much more is better.
        """
        count, is_clear = int(rung.labels.max()) + 1, rung.stability > CLEAR
        n_fine = _MAX_MERGED if is_clear else min(2 * count + 8, _MAX_MERGED)
        fine, paths = zip(*(self._merge_path(copy, n_fine) for copy in self._copies), strict=True)
        first, last = (count + 1, n_fine // 2) if is_clear else (2, count + 3)
        found = []
        for count in range(first, min(*map(len, paths), last) + 1):
            cuts = [path[count][cut] for path, cut in zip(paths, fine, strict=True)]
            found.append((self._stability(*cuts), count, cuts))
        if is_clear:
            return self._finer(rung, found)
        least_gain = (1 - 2 * _MARGIN) * rung.gain - NO_GAIN
        for agreement, _, cuts in reversed(found):
            is_stabler = agreement > max(STABLE, rung.stability + _MARGIN)
            if is_stabler and (gain := self._gain(cuts[1:])) > least_gain:
                rung = Rung(rung.resolution, cuts[0], gain, agreement)
        return rung

    def _finer(self, rung: Rung, found: list[tuple[float, int, list[np.ndarray]]]) -> Rung:
        """Take the finer partition that reproduces most, if features and edges both gain by it."""
        found = [one for one in found if one[0] > _REPRODUCED]
        if not found:
            return rung
        agreement, _, cuts = max(found, key=lambda one: one[0] * np.log(one[1]))
        holdouts = self._search.holdouts
        coarse = pool_gains(holdouts, [rung.labels[holdout.rows] for holdout in holdouts])
        gains = pool_gains(holdouts, cuts[1:])
        gain = combine(*gains, self._search.lean)
        if gain < 1.2 * rung.gain or NO_GAIN < gains.edges < coarse.edges + _MARGIN:
            return rung
        return Rung(rung.resolution, cuts[0], gain, agreement)

    def _merge_path(self, copy: _Copy, n_fine: int) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """Cut too fine by k-means, and give each count's groups under average linkage.

        Unlike modularity and k-means, that is blind to sizes. Columns are first shrunk by the share
        of their variance that the weak ones have too, which is noise.
        """
        backend = self._backend
        rows = backend.take_rows(copy.embedding, copy.sample)
        variances = backend.to_host(rows).var(axis=0) + 1e-12
        noise = np.median(variances) * (len(variances) >= 16)
        factors = backend.asarray((1 - noise / variances).clip(min=0))
        rows, count = rows * factors, min(n_fine, len(rows))
        centers = best_partition(backend, rows, count, self._rng, 1).centres
        points = backend.map_rows(lambda part: part * factors, copy.embedding)
        fine = backend.to_host(backend.nearest_centre(points, centers)[0])
        if len(used := np.unique(fine)) < 2:
            return compact(fine), {}
        cuts = cut_tree(linkage(centers[used], "average")).T.astype(np.int32)
        return compact(fine), {int(groups.max()) + 1: groups for groups in cuts}

    def _rung(self, resolution: float) -> Rung:
        cuts = [copy.graph.partition(resolution, self._rng) for copy in self._copies]
        return Rung(resolution, cuts[0], self._gain(cuts[1:]), self._stability(*cuts))

    def _gain(self, cuts: list[np.ndarray]) -> float:
        return combine(*pool_gains(self._search.holdouts, cuts), self._search.lean)

    def _stability(self, labels: np.ndarray, *cuts: np.ndarray) -> float:
        own = labels[self._whole.sample]
        return float(np.mean([stability(own, cut[: len(own)]) for cut in cuts]))


def kmeans_cut(
    backend: Backend,
    embedding: Array,
    sample: np.ndarray,
    n_clusters: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Cut the leading columns of an embedding by k-means on a sample."""
    width = COLUMNS_PER_CLUSTER * n_clusters
    points = backend.map_rows(lambda rows: rows[:, :width].copy(), embedding)
    rows = backend.take_rows(points, sample)
    centers = best_partition(backend, rows, n_clusters, rng, 1 + 64 // (n_clusters + 8)).centres
    return compact(backend.to_host(backend.nearest_centre(points, centers)[0]))
