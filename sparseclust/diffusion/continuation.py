"""An earlier partition, carried over to data that have changed.

A fresh fit proposes, and the earlier labels yield only to evidence.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import binom

from sparseclust.backends.cpu import CpuBackend
from sparseclust.diffusion.hierarchy import parents_of
from sparseclust.diffusion.levels import centers_of, commonest, largest_in_rows, members_of
from sparseclust.features.matrix import some_rows
from sparseclust.graph.modularity import compact

_CHANCE = 1e-3  # of calling any cluster new that is not
_MOSTLY_NEW = 0.5  # old nodes in a new cluster, against their share of all
_APART, _TOGETHER = 4.0, 1.5  # standard deviations between two groups
_MIXED = 0.7  # edges between two groups, against chance
_MIN_PART = 10  # nodes
_MAX_ROWS = 1000  # of each group, from which a separation is measured


class Earlier(NamedTuple):
    """What an earlier fit said of the present nodes."""

    rows: np.ndarray  # (n,), each node's row in that fit, or -1
    labels: np.ndarray  # (m,)
    embedding: np.ndarray  # (m, width)

    @classmethod
    def of(cls, previous: Any, n_nodes: int) -> Earlier:
        """Take a fitted estimator, whose nodes are the first of `n_nodes`."""
        if isinstance(previous, cls):
            return previous
        n_old = len(getattr(previous, "embedding_", ()))
        if not 0 < n_old <= n_nodes:
            raise ValueError(
                f"previous must be an estimator that was fitted to the first of these {n_nodes:,} "
                "nodes. sparseclust.cluster matches nodes by id instead."
            )
        rows = np.concatenate([np.arange(n_old), np.full(n_nodes - n_old, -1)])
        return cls(rows, previous.labels_, previous.embedding_)

    @property
    def before(self) -> np.ndarray:
        """Each present node's earlier label, or -1."""
        return np.where(self.rows >= 0, self.labels[self.rows], -1)


def continue_partition(
    earlier: Earlier, levels: np.ndarray, embedding: np.ndarray, graph: csr_array
) -> np.ndarray:
    """Label all nodes with the earlier numbers, and new clusters with numbers above those.

    Parameters
    ----------
    earlier : Earlier
    levels : ndarray of shape (n_levels, n)
        Of a fresh fit: its own partition, and then the finer ones.
    embedding : ndarray of shape (n, width)
    graph : csr_array of shape (n, n)
    """
    before = earlier.before
    is_old, unused = before >= 0, int(earlier.labels.max()) + 1
    labels = _merge(before, earlier, levels[0], embedding, graph)
    labels = _split(labels, earlier, levels[0], embedding, unused)
    novel = _find_novel(levels, is_old)
    labels = np.where(novel >= 0, max(unused, labels.max() + 1) + novel, labels)

    by_fit, by_place, by_links = _witnesses(labels, levels, embedding, graph)
    is_unanimous = (by_fit == by_place) & ((by_links == by_fit) | (by_links < 0))
    # A node that lay nearest that centre all along brings no news.
    was_nearest = _nearest_centers(earlier.embedding, earlier.labels)[earlier.rows]
    labels = np.where(is_old & is_unanimous & (novel < 0) & (was_nearest != by_fit), by_fit, labels)
    return np.where(labels >= 0, labels, np.where(by_fit == by_links, by_fit, by_place))


def separation(embedding: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Measure how many standard deviations lie between two groups of rows.

    Fisher's direction is fitted to half of the rows and judged on the rest, so chance gives zero.
    """
    groups = [
        embedding[x[some_rows(len(x), _MAX_ROWS)]].astype(np.float64) for x in (first, second)
    ]
    means = [rows[::2].mean(axis=0) for rows in groups]
    offsets = np.vstack([rows[::2] - mean for rows, mean in zip(groups, means, strict=True)])
    scatter = offsets.T @ offsets
    ridge = np.trace(scatter) / len(offsets) + 1e-12
    direction = np.linalg.solve(scatter + ridge * np.eye(len(scatter)), means[0] - means[1])
    one, other = (rows[1::2] @ direction for rows in groups)
    return float((one.mean() - other.mean()) / np.sqrt((one.var() + other.var()) / 2 + 1e-24))


def _merge(
    labels: np.ndarray, earlier: Earlier, fresh: np.ndarray, embedding: np.ndarray, graph: csr_array
) -> np.ndarray:
    """Join clusters that were far apart, and that can no longer be told apart."""
    labels = labels.copy()
    largest: dict[int, tuple[int, np.ndarray]] = {}  # of those that a fresh cluster holds
    for number, nodes in sorted(members_of(labels).items(), key=lambda item: -len(item[1])):
        heir, others = largest.setdefault(int(np.bincount(fresh[nodes]).argmax()), (number, nodes))
        if (
            heir != number
            and len(nodes) >= _MIN_PART
            and separation(embedding, nodes, others) < _TOGETHER
            and not _edges_divide(graph, nodes, others)
            and separation(earlier.embedding, earlier.rows[nodes], earlier.rows[others]) > _APART
        ):
            labels[nodes] = heir
    return labels


def _edges_divide(graph: csr_array, first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether the edges among two groups cross between them far less often than by chance.

    An embedding of communities says only what the fresh fit found, so it cannot show this.
    """
    one, other = graph[first], graph[second]
    between = one[:, second].sum()
    volumes = one[:, first].sum() + between, other[:, second].sum() + between
    return bool(between * sum(volumes) < _MIXED * volumes[0] * volumes[1])


def _split(
    labels: np.ndarray, earlier: Earlier, fresh: np.ndarray, embedding: np.ndarray, unused: int
) -> np.ndarray:
    """Part the nodes of a cluster that could not be told apart, and now are far apart."""
    labels, owners = labels.copy(), commonest(fresh, labels)
    for number, nodes in members_of(labels).items():
        parts = [
            nodes[own] for part, own in members_of(fresh[nodes]).items() if owners[part] == number
        ]
        parts.sort(key=len, reverse=True)
        for part in (part for part in parts[1:] if len(part) >= _MIN_PART):
            if (
                separation(embedding, part, parts[0]) > _APART
                and separation(earlier.embedding, earlier.rows[part], earlier.rows[parts[0]])
                < _TOGETHER
            ):
                labels[part], unused = unused, unused + 1
    return labels


def _find_novel(levels: np.ndarray, is_old: np.ndarray) -> np.ndarray:
    """Number the fresh clusters that hold too few old nodes for chance; other nodes get -1."""
    novel = np.full(len(is_old), -1)
    for depth, labels in enumerate(levels):
        sizes, n_old = np.bincount(labels), np.bincount(labels, is_old)
        is_novel = n_old <= _MOSTLY_NEW * is_old.mean() * sizes
        is_novel &= binom.cdf(n_old, sizes, is_old.mean()) < _CHANCE / len(sizes)
        is_novel |= (n_old == 0) & (depth == 0)
        # The new parts of one cluster of the fresh fit stay together.
        groups = parents_of(labels, levels[0])
        novel = np.where((novel < 0) & is_novel[labels], groups[labels], novel)
    return compact(novel)


def _nearest_centers(embedding: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give each node the label of the nearest centre; nodes with -1 shape none."""
    centers = centers_of(embedding, compact(labels) + 1)[1:]
    nearest = CpuBackend(embedding.dtype).nearest_centre(embedding, centers)[0]
    return np.unique(labels[labels >= 0])[nearest]


def _witnesses(
    labels: np.ndarray, levels: np.ndarray, embedding: np.ndarray, graph: csr_array
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Label each node like its finest fresh cluster, its nearest centre, and its neighbours.

    Neighbours say -1 where they are silent, and everywhere if most nodes differ from theirs.
    """
    nodes = np.flatnonzero(labels >= 0)
    by_fit = commonest(levels[-1], labels)[levels[-1]]
    by_place = _nearest_centers(embedding, labels)
    members = csr_array(
        (np.ones(len(nodes), np.float32), (nodes, labels[nodes])), (len(labels), labels.max() + 1)
    )
    by_links = largest_in_rows(graph @ members)
    is_heard = (by_links >= 0) & (labels >= 0)
    if 2 * (by_links == labels)[is_heard].sum() < is_heard.sum():
        by_links[:] = -1
    return np.where(by_fit >= 0, by_fit, by_place), by_place, by_links
