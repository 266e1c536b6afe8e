"""The density of measurements: whether points form several clouds, and which parts form one."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import orth
from scipy.spatial.distance import cdist
from scipy.special import chdtrc
from sklearn.preprocessing import normalize

from sparseclust.backends import Backend
from sparseclust.diffusion.levels import centers_of
from sparseclust.diffusion.problem import Problem
from sparseclust.diffusion.selection import quick_cut
from sparseclust.diffusion.views import WIDTH
from sparseclust.graph.modularity import compact
from sparseclust.graph.normalization import reciprocal

FEW_DIMENSIONS = 3  # in so few, valleys show well, and clouds have shapes that are no Gaussians

_MIN_Z = 3.0
_N_PROBED = 64  # edges
_MOST_NEARER = 2  # times the degree; a typical one of the nearest neighbours has half of it
_MOST_MEMBERS = 0.9  # of a group, that are left without a small cloud
_TUBE = 0.7  # of two clusters' members lie within the tube between them
_RIDGE = 0.75  # of the density at two centres; more than that between them is no valley
_CUTS = (2, 3, 4, 6, 10, 20, 64)  # counts of k-means, between whose clusters valleys are sought
_WINDOW = 0.2  # half the width of a window, in distances between two centres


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
    classes have no valley either, so joins are undone while a group is a mixture by its skew.
    """
    n_clusters = len(touches)
    groups, joins = np.arange(n_clusters), []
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
        joins.append((kept, np.flatnonzero(groups == gone)))
        groups[groups == gone] = kept
        ratios = {pair: ratio for pair, ratio in ratios.items() if kept not in pair}
    if points.shape[1] > FEW_DIMENSIONS:
        _part_mixtures(points, labels, groups, joins)
    return compact(groups)


def _part_mixtures(
    points: np.ndarray, labels: np.ndarray, groups: np.ndarray, joins: list[tuple[int, np.ndarray]]
) -> None:
    """Undo joins in place, from the last, while a group is skewed.

    Each join names the group that grew, and the clusters that it gained.
    """
    is_settled, whole_sizes = np.zeros(len(groups), bool), np.bincount(groups)[groups]
    for kept, gained in reversed(joins):
        if is_settled[kept]:
            continue
        clusters = np.flatnonzero(groups == groups[kept])
        cloud = _find_cloud(points, labels, clusters)
        # Two like classes have no skew, so a pair out of a mixture is no cloud.
        if len(cloud) >= min(3, whole_sizes[kept]):
            is_settled[clusters] = True
            gained = np.setdiff1d(clusters, cloud)
        groups[gained] = groups.max() + 1


def _find_cloud(points: np.ndarray, labels: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Give the clusters if they have no skew, or else all but the farthest, or else none.

    A small cloud in the fringe of a large one may have been joined early.
    """
    is_member = np.isin(labels, clusters)
    components, own = principal_components(points[is_member]), labels[is_member]
    if not is_skewed(components):
        return clusters
    whitened = components * reciprocal(components.std(axis=0))
    farthest = np.linalg.norm(centers_of(whitened, own), axis=1).argmax()
    rest = components[own != farthest]
    if len(rest) < _MOST_MEMBERS * len(own) or is_skewed(principal_components(rest)):
        return clusters[:0]
    return clusters[clusters != farthest]


def links_nearest(problem: Problem) -> bool:
    """Tell whether a graph is one of nearest neighbours by the features, as Scanpy builds it."""
    assert problem.attributes is not None
    backend, graph, sample = problem.backend, problem.graph, problem.sample
    places = np.flatnonzero(problem.degrees[sample])[:_N_PROBED]
    nodes = sample[places]
    neighbors = graph.indices[(graph.indptr[nodes] + graph.indptr[nodes + 1]) // 2]
    rows = backend.take_rows(problem.attributes.coordinates, np.concatenate([sample, neighbors]))
    rows = backend.to_host(rows)[:, : problem.attributes.n_leading]
    distances = cdist(rows[places], rows, "sqeuclidean")
    to_sample, to_neighbor = distances[:, : len(sample)], distances[:, len(sample) :].diagonal()
    n_nearer = np.median((to_sample <= to_neighbor[:, None]).sum(axis=1)) - 1  # less the node
    return bool(n_nearer / len(sample) < _MOST_NEARER * graph.nnz / graph.shape[0] ** 2)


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
