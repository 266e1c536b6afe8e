"""Scores of a clustering: against known classes, or from the data alone.

Labels may be of any type. Every distinct value is a class, so leave out unlabelled nodes first.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.metrics.cluster import contingency_matrix

from sparseclust.backends import Array, Backend, open_backend
from sparseclust.features.matrix import find_unit, remove_unit, with_values
from sparseclust.graph.normalization import reciprocal, row_sums
from sparseclust.validation import check_adjacency, check_matrix, from_device

__all__ = ["accuracy", "ari", "conductance", "davies_bouldin", "macro_f1", "modularity", "nmi"]


def accuracy(labels_true: ArrayLike, labels_pred: ArrayLike) -> float:
    """Compute the share of nodes that are right under the best pairing of clusters with classes.

    Examples
    --------
    >>> accuracy(["a", "a", "b", "b"], [1, 1, 0, 1])
    0.75
    """
    table, _, pairs = _match(labels_true, labels_pred)
    return float(table[pairs].sum() / table.sum())


def macro_f1(labels_true: ArrayLike, labels_pred: ArrayLike) -> float:
    """Average F1 over the classes, paired as in `accuracy`. A class without a cluster scores 0.

    Examples
    --------
    >>> round(macro_f1(["a", "a", "b", "b"], [1, 1, 0, 1]), 4)
    0.7333
    """
    table, f1, pairs = _match(labels_true, labels_pred)
    return float(f1[pairs].sum() / len(table))


def davies_bouldin(X: Any, labels: ArrayLike) -> float:
    """Compute ``mean_i max_j (d_i + d_j) / r_ij``, which is lower for better clusters.

    ``d_i`` is the mean distance of the points of cluster ``i`` to its centroid, and ``r_ij`` the
    distance between two centroids. `X` is dense, of shape (n, d). One cluster scores 0.

    Examples
    --------
    >>> davies_bouldin([[0], [2], [10], [12]], [0, 0, 1, 1])
    0.2
    """
    points = check_matrix(X, "X")
    if not isinstance(points, np.ndarray):
        raise TypeError("davies_bouldin takes dense points, such as an embedding_.")
    members = _encode(labels, len(points))
    with open_backend(dtype="float64") as backend:
        block = backend.asarray(remove_unit(points, find_unit(points)))
        return davies_bouldin_of_block(backend, block, members, members.max() + 1)


def davies_bouldin_of_block(
    backend: Backend, points: Array, labels: Array, n_clusters: int
) -> float:
    """Compute `davies_bouldin` on a backend, for labels below `n_clusters`."""
    sizes = backend.group_sizes(labels, n_clusters)
    centroids = backend.group_sums(points, labels, n_clusters) * reciprocal(sizes)[:, None]
    placed = backend.asarray(centroids)

    def distance(rows: Array, members: Array) -> Array:
        offsets = rows - placed.take(members, axis=0)
        return backend.xp.sqrt(backend.row_dots(offsets, offsets))[:, None]

    totals = backend.group_sums(backend.map_rows(distance, points, labels), labels, n_clusters)
    spreads, centroids = totals[sizes > 0, 0] / sizes[sizes > 0], centroids[sizes > 0]
    ratios = (spreads + spreads[:, None]) * reciprocal(cdist(centroids, centroids))
    return float(ratios.max(axis=1).mean())


def modularity(adjacency: Any, labels: ArrayLike) -> float:
    """Compute the share of weight inside clusters, less the share that degrees alone would give.

    ``Q = sum_c (inside_c / W - (volume_c / W)^2)``, where ``W`` is the sum of the adjacency. A
    graph without edges scores 0.

    Examples
    --------
    >>> modularity([[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]], [0, 0, 1, 1])
    0.5
    """
    cuts, volumes = _cuts_and_volumes(adjacency, labels)
    total = volumes.sum() or 1.0
    return float(((volumes - cuts) / total - (volumes / total) ** 2).sum())


def conductance(adjacency: Any, labels: ArrayLike) -> float:
    """Average ``cut_c / min(volume_c, W - volume_c)`` over the clusters; lower is better.

    A cluster that no edge leaves scores 0.

    Examples
    --------
    >>> conductance([[0, 2, 0, 0], [2, 0, 1, 0], [0, 1, 0, 2], [0, 0, 2, 0]], [0, 0, 1, 1])
    0.2
    """
    cuts, volumes = _cuts_and_volumes(adjacency, labels)
    return float((cuts * reciprocal(np.minimum(volumes, volumes.sum() - volumes))).mean())


def _cuts_and_volumes(adjacency: Any, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Sum, for each cluster, the weight that leaves it and the degrees of its nodes."""
    graph = check_adjacency(adjacency)
    graph = remove_unit(graph, find_unit(graph))
    members = _encode(labels, graph.shape[0])
    compact = members.astype(np.min_scalar_type(members.max()))  # so that it stays in cache
    leaves = np.repeat(compact, np.diff(graph.indptr)) != compact[graph.indices]
    cuts = np.bincount(members, row_sums(with_values(graph, graph.data * leaves)))
    return cuts, np.bincount(members, row_sums(graph))


def _match(
    labels_true: ArrayLike, labels_pred: ArrayLike
) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Tabulate counts and F1 by class and cluster, and pair them for the most right nodes."""
    classes = _encode(labels_true, np.size(from_device(labels_true)))
    table = contingency_matrix(classes, _encode(labels_pred, len(classes)))
    f1 = 2 * table / (table.sum(axis=0) + table.sum(axis=1)[:, None])
    # F1 breaks ties, so that the names of the clusters cannot.
    return table, f1, linear_sum_assignment(table + f1 / (len(table) + 1), maximize=True)


def _encode(labels: ArrayLike, n_nodes: int) -> np.ndarray:
    """Number the distinct labels from zero."""
    labels = np.asarray(from_device(labels))
    if labels.shape != (n_nodes,) or n_nodes == 0:
        raise ValueError(f"Expected a label for each of {n_nodes} nodes, got shape {labels.shape}.")
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)
