"""Partitions of high modularity (Traag, Waltman and van Eck, 2019: "From Louvain to Leiden")."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from sparseclust.backends.cpu import CpuBackend
from sparseclust.backends.kernels import modularity as kernels
from sparseclust.backends.kernels.jit import read_only
from sparseclust.features.matrix import with_values
from sparseclust.graph.normalization import reciprocal, row_sums

SPECK = 0.05  # of the mean size, below which a cluster is the first to be merged

_LEAST_BLOCK = 8  # nodes; a smaller cluster has fewer triangles than its block would
_UNFELT_PENALTY = 0.03  # of modularity
_N_RUNS = 4096  # of consecutive nodes, which are visited together to stay in cache


@dataclass(frozen=True)
class Modularity:
    """The objective ``Q = sum_c inside_c / W - resolution (volume_c / W)^2`` of one graph.

    ``W`` is the sum of the volumes. Labels are int32, and run from zero without gaps.

    Examples
    --------
    >>> triangles = csr_array(np.kron(np.eye(2), 1 - np.eye(3)))
    >>> labels = Modularity.of(triangles).maximize(1.0, np.random.default_rng(0))
    >>> labels.tolist(), Modularity.of(triangles).value(labels, 1.0)
    ([0, 0, 0, 1, 1, 1], 0.5)
    """

    links: csr_array  # (n, n), symmetric and without loops; a stored zero is no edge
    volumes: np.ndarray  # (n,), the degrees, and whatever weight lies inside a node

    @classmethod
    def of(cls, graph: csr_array) -> Self:
        """Take a graph without loops."""
        return cls(graph, row_sums(graph))

    @cached_property
    def arrays(self) -> kernels.Graph:
        """The links, in the one layout that the kernels are compiled for."""
        return kernel_arrays(self.links)

    def maximize(
        self, resolution: float, rng: np.random.Generator, start: np.ndarray | None = None
    ) -> np.ndarray:
        """Run the Leiden algorithm, and move nodes again at each level on the way back."""
        n_nodes = len(self.volumes)
        operands = self._operands(resolution, rng)
        labels = np.arange(n_nodes, dtype=np.int32) if start is None else start.copy()
        parts = np.empty(n_nodes, np.int32)
        kernels.move_nodes(*operands, labels)
        kernels.refine_clusters(*operands, labels, parts)
        parts = compact(parts)
        if (n_parts := parts.max() + 1) < n_nodes:
            clusters = np.empty(n_parts, np.int32)
            clusters[parts] = labels
            labels = self.contract(parts).maximize(resolution, rng, compact(clusters))[parts]
            kernels.move_nodes(*operands, labels)
        return compact(labels)

    def move_nodes(
        self, resolution: float, rng: np.random.Generator, start: np.ndarray | None = None
    ) -> np.ndarray:
        """Run only the local moving phase, by default from single nodes."""
        labels = np.arange(len(self.volumes), dtype=np.int32) if start is None else start.copy()
        kernels.move_nodes(*self._operands(resolution, rng), labels)
        return compact(labels)

    @property
    def chance(self) -> float:
        """The chance that two random ends of edges are at the same node."""
        return float(np.square(self.volumes / (self.volumes.sum() or 1.0)).sum())

    def value(self, labels: np.ndarray, resolution: float) -> float:
        """Compute `Q`."""
        clusters, total = self.contract(labels), self.volumes.sum() or 1.0
        inside = 1 - clusters.links.data.sum(dtype=np.float64) / total
        return float(inside - resolution * clusters.chance)

    def contract(self, labels: np.ndarray, n_clusters: int = 0) -> Modularity:
        """Make a node of each cluster, and of each unused label below `n_clusters`."""
        volumes = np.bincount(labels, self.volumes, n_clusters)  # which also refuses -1
        n_clusters = len(volumes)
        room = min(self.links.nnz, n_clusters**2)
        # Where communities are weak, each level keeps most edges, which no fit can foresee.
        CpuBackend(n_threads=1).check_memory("A level of the Leiden algorithm", 2 * room)
        out = np.empty(n_clusters + 1, np.int64), np.empty(room, np.int32), np.empty(room, "f4")
        kernels.contract(
            self.arrays, read_only(labels.astype(np.int32, copy=False)), _table(n_clusters), out
        )
        indptr, indices, weights = out
        parts = weights[: indptr[-1]], indices[: indptr[-1]], indptr.astype(np.int32)
        links = csr_array(parts, (n_clusters, n_clusters))
        return Modularity(links, volumes)

    def closure(self, rng: np.random.Generator) -> float:
        """Estimate ``trace(P^3)`` for the random walk ``P``, from the triangles at a sample.

        It is 1 in a random graph, 0 in a bipartite one, and ``1 + (k - 1) h^3`` with `k` planted
        clusters that keep a share `h` of their edges.
        """
        linked = rng.permutation(np.flatnonzero(self.volumes)).astype(np.int32)
        budget = self.links.nnz // 2 + 2_000_000
        return kernels.return_chance(self.arrays, self.volumes, linked, budget) * len(linked)

    def explains(self, labels: np.ndarray, closure: float, rng: np.random.Generator) -> bool:
        """Tell whether a block model of these clusters has such a `closure`: none hide inside."""
        blocks = self.contract(labels)
        links, inverses = blocks.links, reciprocal(blocks.volumes)
        stays = (1 - row_sums(links) * inverses) * (np.bincount(labels) >= _LEAST_BLOCK)
        returns = with_values(links, np.square(links.data)) @ inverses * inverses
        expected = (stays**3).sum() + 3 * stays @ returns + blocks.closure(rng)
        return bool(0.5 * expected < closure < 1.25 * expected)

    def within(self, labels: np.ndarray) -> Modularity:
        """Cut the links between clusters, so that every partition found is nested in `labels`."""
        links = self.links
        is_inside = np.repeat(labels, np.diff(links.indptr)) == labels[links.indices]
        return Modularity(with_values(links, links.data * is_inside), self.volumes)

    def merge(
        self, labels: np.ndarray, sizes: np.ndarray, max_clusters: int, min_size: float = 1
    ) -> np.ndarray:
        """Join clusters until there are few enough, and all are large enough.

        Each round joins the pairs with the most weight between them for their volumes, that is,
        those that a falling resolution would join first. `sizes` are those of the nodes. A cluster
        that must go, and has no link to another, gets the label -1.
        """
        graph, groups = self.contract(labels), np.arange(labels.max() + 1, dtype=np.int32)
        sizes = np.bincount(labels, sizes)
        if len(sizes) > max_clusters:  # or specks, which nothing attracts, would outlast the rest
            last_kept = np.sort(sizes)[-max_clusters]
            min_size = max(min_size, min(float(last_kept), SPECK * sizes.sum() / max_clusters))
        while True:
            partners, ratios = graph._closest()
            n_joins = min(int((sizes >= min_size).sum()) - max_clusters, len(sizes) // 8 + 1)
            joining = np.flatnonzero((sizes < min_size) & (ratios > 0))
            if not len(joining) and n_joins > 0:
                n_linked = np.count_nonzero(ratios)
                joining = np.argsort(-ratios, kind="stable")[: min(n_joins, n_linked)]
            if not len(joining):
                break
            pairs = np.ones(len(joining)), (joining, partners[joining])
            joined = connected_components(csr_array(pairs, graph.links.shape), directed=False)[1]
            graph, groups = graph.contract(joined), joined[groups]
            sizes = np.bincount(joined, sizes)
        ranks = np.argsort(np.argsort(-sizes, kind="stable"))
        is_kept = (ranks < max_clusters) & ((sizes >= min_size) | (ranks == 0))
        return np.where(is_kept, np.cumsum(is_kept) - 1, -1).astype(np.int32)[groups][labels]

    def _operands(self, resolution: float, rng: np.random.Generator) -> tuple[Any, ...]:
        n_nodes, penalty = len(self.volumes), resolution / (self.volumes.sum() or 1.0)
        order = _visiting_order(n_nodes, rng)
        return self.arrays, read_only(self.volumes), penalty, order, _table(n_nodes)

    def _closest(self) -> tuple[np.ndarray, np.ndarray]:
        """Find each node's partner of largest ``w_ij / (v_i v_j)``, and that ratio; 0 for none."""
        links, n_nodes = self.links, len(self.volumes)
        rows = np.repeat(np.arange(n_nodes), np.diff(links.indptr))
        ratios = links.data / (self.volumes[rows] * self.volumes[links.indices])
        best, partners = np.zeros(n_nodes), np.arange(n_nodes)
        np.maximum.at(best, rows, ratios)
        is_best = ratios == best[rows]
        partners[rows[is_best]] = links.indices[is_best]
        return partners, best


class Coarsening:
    """Maximises the modularity of a graph at several resolutions, sharing most of the work.

    That is the first phase of local moving. As a rule its groups are too small to feel the
    resolution, so they are kept, and the Leiden algorithm runs on the graph between them.
    """

    def __init__(self, graph: Modularity) -> None:
        self._graph, self._most = graph, 0.0  # the highest resolution that the groups serve

    def maximize(self, resolution: float, rng: np.random.Generator) -> np.ndarray:
        """Do `Modularity.maximize`."""
        if resolution > self._most:
            self._groups = self._graph.move_nodes(resolution, rng)
            self._coarse = self._graph.contract(self._groups)
            self._most = max(resolution, _UNFELT_PENALTY / (self._coarse.chance or 1.0))
        labels = self._coarse.maximize(resolution, rng)[self._groups]
        return self._graph.move_nodes(resolution, rng, labels)


def kernel_arrays(matrix: csr_array) -> kernels.Graph:
    """Give the arrays of a sparse matrix as the kernels on graphs take them."""
    return (
        read_only(matrix.indptr.astype(np.int64, copy=False)),
        read_only(matrix.indices.astype(np.int32, copy=False)),
        read_only(matrix.data.astype(np.float32, copy=False)),
    )


def compact(labels: np.ndarray) -> np.ndarray:
    """Close the gaps between labels, keeping their order; -1 stays.

    Examples
    --------
    >>> compact(np.array([7, -1, 2, 7])).tolist()
    [1, -1, 0, 1]
    """
    numbers = np.cumsum(np.bincount(labels + 1)[1:] > 0, dtype=np.int32) - 1
    return np.append(numbers, np.int32(-1))[labels]


def _table(n_clusters: int) -> np.ndarray:
    """Make room for a kernel here, as NumPy asks for huge pages and numba does not."""
    return np.zeros((n_clusters, 2))


def _visiting_order(n_nodes: int, rng: np.random.Generator) -> np.ndarray:
    length = n_nodes // _N_RUNS + 1
    order = (rng.permutation(-(-n_nodes // length))[:, None] * length + np.arange(length)).ravel()
    return order[order < n_nodes].astype(np.int32)
