"""Whether there are clusters at all: tests of the edges and of the features."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.spatial.distance import cdist
from scipy.special import chdtrc
from sklearn.preprocessing import normalize

from sparseclust.backends import Backend
from sparseclust.diffusion.levels import centers_of
from sparseclust.diffusion.selection import Candidate, Search, quick_cut, view_named
from sparseclust.diffusion.views import WIDTH
from sparseclust.graph.modularity import compact

MIN_NATS = 7.0  # of gain on all hidden data; noise reaches that about once in a thousand tries
FEW_DIMENSIONS = 3  # in so few, valleys show well, and clouds have shapes that are no Gaussians

_MIN_Z = 3.0
_TUBE = 0.7  # of two clusters' members lie within the tube between them
_RIDGE = 0.75  # of the density at two centres; more than that between them is no valley
_CUTS = (2, 3, 4, 6, 10, 20, 64)  # counts of k-means, between whose clusters valleys are sought
_WINDOW = 0.2  # half the width of a window, in distances between two centres


class Evidence(NamedTuple):
    """Which sides of the data hold more structure than noise does."""

    in_edges: bool
    in_features: bool  # by themselves, or by agreeing with the graph
    in_valleys_alone: bool = False  # whether nothing but the density of measurements shows it


def weigh_evidence(
    search: Search,
    communities: Candidate | None,
    basis: str,
    measurements: np.ndarray | None,
    rng: np.random.Generator,
) -> Evidence:
    """Test each side against its null.

    Edges that were built from coordinates or features predict one another whatever the data, so
    they count for nothing. Counts must predict hidden counts. `measurements`, of the sample, do so
    in any long cloud; they must also be skewed, or else agree with an independent graph, be
    clumped, or have valleys.
    """
    holdouts, problem = search.holdouts, search.problems[0]
    n_nodes = len(problem.sample)
    n_edges = min(sum(one.n_edges for one in holdouts), problem.graph.nnz // 4)
    candidates = search.ranked + ([communities] if communities else [])
    on_graph = [
        one for one in candidates if one is communities or not view_named(one.view).uses_features
    ]
    undiffused = [one for one in candidates if one.scale == 0]
    if basis == "features":
        candidates, on_graph = [one for one in undiffused if one.view == "features"], []

    def predict_features(some: list[Candidate]) -> bool:
        return any(one.feature_gain * n_nodes > MIN_NATS for one in some)

    def predict_edges(some: list[Candidate]) -> bool:
        return basis != "features" and any(one.edge_gain * n_edges > MIN_NATS for one in some)

    if problem.attributes is None:
        return Evidence(predict_edges(candidates), False)
    in_features = predict_features(on_graph) or predict_edges(undiffused)
    in_edges = basis != "coordinates" and predict_edges(candidates)
    if measurements is None or in_features:
        return Evidence(in_edges, in_features or predict_features(candidates))
    in_features = (
        (predict_features(candidates) and is_skewed(measurements))
        or is_clumped(measurements, rng)
        or has_valleys(problem.backend, measurements, rng)
    )
    return Evidence(in_edges, in_features, in_features and not in_edges)


def is_skewed(components: np.ndarray) -> bool:
    """Test the mixed third moments of the leading principal components, as Mardia does.

    They vanish in any symmetric cloud, and seldom in a mixture, however its parts overlap.
    """
    leading = components[:, :4].astype(np.float64)
    leading = leading[:, leading.std(axis=0) > 1e-3 * leading[:, 0].std()]
    triples = combinations_with_replacement(range(leading.shape[1]), 3)
    products = np.array([leading[:, list(one)].prod(axis=1) for one in triples if one[0] < one[2]])
    if not len(products):
        return False
    squares = np.square(products.sum(axis=1)) / np.square(products).sum(axis=1)
    return bool(chdtrc(len(squares), squares.sum()) < 1e-5)


def is_clumped(components: np.ndarray, rng: np.random.Generator) -> bool:
    """Tell whether points have nearer neighbours than they do with each component shuffled.

    This sees hundreds of small clusters, which take many dimensions. In few, it would see edges.
    """
    if min(components.shape) < 16 or len(components) < 200:
        return False
    shuffled = rng.permuted(components[:2048], axis=0)
    shuffled[:, 0] = components[:2048, 0]  # in a long cloud, it sets each point's distances
    units = map(normalize, (components[:2048], shuffled))  # or heavy tails would do
    found, by_chance = (np.partition(x[:512] @ x.T, -2)[:, -2] for x in units)
    return bool(np.median(1 - found) < 0.85 * np.median(1 - by_chance))


def has_valleys(backend: Backend, points: np.ndarray, rng: np.random.Generator) -> bool:
    """Tell whether points are sparser between two clusters than at both.

    The null is any log-concave density, such as a Gaussian or a uniform one. Such a density has
    one peak along any line, also within a tube around the line.
    """
    for count in (count for count in _CUTS if count == 2 or 16 * count <= len(points)):
        size = len(points)
        labels = quick_cut(backend, backend.asarray(points), size, min(count, size), rng)
        valleys = _Valleys(points[:, : max(3 * count, 8)], labels)
        ends, middles = np.reshape([*map(valleys.count, valleys.pairs(1)[:24])], (-1, 2)).T
        scores = (ends - middles) / np.sqrt(ends + middles + 1)
        pooled = (ends.sum() - middles.sum()) / np.sqrt(ends.sum() + middles.sum() + 1)
        if pooled > _MIN_Z or scores.max(initial=0) > _MIN_Z + 0.5:
            return True
    return False


def join_across_ridges(points: np.ndarray, labels: np.ndarray, touches: np.ndarray) -> np.ndarray:
    """Join the clusters that were cut from one cloud, down to two; give each cluster's group.

    Neighbours that no valley parts are joined, if the table `touches` allows it. Overlapping
    classes have no valley either, so a group that is a mixture by its skew is taken apart again.
    """
    n_clusters = len(touches)
    groups = np.arange(n_clusters)
    ratios: dict[tuple[int, int], float] = {}
    for _ in range(n_clusters - 2):
        valleys = _Valleys(points, groups[labels])
        pairs = [(a, b) for a, b in valleys.pairs(3) if touches[groups == a][:, groups == b].any()]
        for pair in set(pairs) - set(ratios):
            ends, middle = valleys.count(pair, members_only=True)
            ratios[pair] = middle / (ends + 1)
        kept, gone = max(pairs, key=ratios.__getitem__, default=(0, 0))
        if not pairs or len(valleys.clusters) < 3 or ratios[kept, gone] < _RIDGE:
            break
        groups[groups == gone] = kept
        ratios = {pair: ratio for pair, ratio in ratios.items() if kept not in pair}
    for group in np.flatnonzero(np.bincount(groups) > 1):
        members = points[groups[labels] == group]
        if points.shape[1] > FEW_DIMENSIONS and is_skewed(principal_components(members)):
            groups = np.where(groups == group, np.arange(n_clusters), groups)
    return compact(groups)


def principal_components(rows: np.ndarray) -> np.ndarray:
    """Centre some rows, and turn them to their leading axes."""
    rows = rows - rows.mean(axis=0)
    return rows @ np.linalg.eigh(rows.T @ rows)[1][:, ::-1][:, :WIDTH]


class _Valleys:
    """Densities along the lines between clusters.

    Each half of the points is counted along the line that the other half draws, since in many
    dimensions a line that points have drawn themselves parts them too well.
    """

    def __init__(self, points: np.ndarray, labels: np.ndarray) -> None:
        self._halves = [(points[half::2], labels[half::2]) for half in (0, 1)]
        self.clusters = np.intersect1d(labels[::2], labels[1::2])
        self._means = [centers_of(np.ascontiguousarray(rows), own) for rows, own in self._halves]

    def pairs(self, n_nearest: int) -> list[tuple[int, int]]:
        """Pair each cluster with its nearest."""
        if len(self.clusters) < 2:
            return []
        distances = cdist(*(means[self.clusters] for means in self._means))
        np.fill_diagonal(distances, np.inf)
        nearest = self.clusters[distances.argsort(axis=1)[:, : min(n_nearest, len(distances) - 1)]]
        rows = zip(self.clusters.tolist(), nearest.tolist(), strict=True)
        return sorted({(min(one, x), max(one, x)) for one, others in rows for x in others})

    def count(self, pair: tuple[int, int], members_only: bool = False) -> tuple[int, int]:
        """Count the points near the sparser of two centres, and those halfway between them."""
        counts, ends = np.zeros(3, int), list(pair)
        for (rows, own), drawn, found in zip(
            self._halves, self._means[::-1], self._means, strict=True
        ):
            origin, line = drawn[pair[0]], drawn[pair[1]] - drawn[pair[0]]
            line /= np.linalg.norm(line) or 1
            first, last = (found[ends] - origin) @ line
            is_member = (own == pair[0]) | (own == pair[1])
            offsets = (rows[is_member] if members_only else rows) - origin
            along = offsets @ line
            if not members_only:
                if len(self.clusters) <= rows.shape[1]:  # the other directions are noise
                    offsets = offsets @ orth((drawn[self.clusters] - origin).T)
                across = np.einsum("ij,ij->i", offsets, offsets) - np.square(along)
                along = along[across <= np.quantile(across[is_member], _TUBE) + 1e-4]
            places = (along[:, None] - first) / max(last - first, 1e-9)
            counts += (np.abs(places - [0, 1, 0.5]) < _WINDOW).sum(axis=0)
        return min(counts[:2]), counts[2]
