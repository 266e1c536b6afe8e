"""Each cluster against all other nodes, column by column, in memory linear in the data."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sparseclust.columns.column import indicators
from sparseclust.graph.normalization import reciprocal
from sparseclust.validation import Matrix

_STEP = 1 << 20  # cells that are copied at a time
_N_COMMON = 32


class Contrasts(NamedTuple):
    """Pairs of a cluster and a column whose means differ by more than chance; flat arrays."""

    cluster: np.ndarray
    column: np.ndarray
    inside: np.ndarray
    outside: np.ndarray
    strength: np.ndarray  # the correlation with membership, were both groups of one size
    precision: np.ndarray  # the cluster's share of the column's total

    def take(self, pairs: np.ndarray) -> Contrasts:
        """Pick some pairs."""
        return Contrasts(*(part[pairs] for part in self))


def best_in_groups(groups: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """Find the places of the `count` highest scores of each group, by group and from the best."""
    order = np.lexsort((-scores, groups))
    ranked = groups[order]
    return order[np.arange(len(order)) - np.searchsorted(ranked, ranked) < count]


class Moments(NamedTuple):
    """The number of each cluster's values in each column, their sum, and that of their squares."""

    counts: np.ndarray  # (k, d), or (k, 1) if no column has blanks
    sums: Any  # (k, d), sparse if the matrix was
    squares: Any

    @classmethod
    def of(
        cls, matrix: Matrix, groups: np.ndarray, n_clusters: int, factors: np.ndarray | None = None
    ) -> Moments:
        """Add up a matrix by cluster.

        Parameters
        ----------
        matrix : matrix of shape (n, d)
            NaN is left out of a dense one, and is zero in a sparse one.
        groups : ndarray of shape (n,)
            Each row's cluster, or -1 to leave the row out.
        n_clusters : int
        factors : ndarray of shape (n,), optional
            To scale the rows by.
        """
        is_sparse = isinstance(matrix, csr_array)
        n_rows = matrix.shape[0]
        step = max(_STEP * n_rows // max(matrix.size, 1), n_clusters)
        counts = np.bincount(groups + 1, minlength=n_clusters + 1)[1:, None].astype(np.float64)
        sums: Any = 0
        squares: Any = 0
        for first in range(0, n_rows, step):
            rows = slice(first, first + step)
            block: Any = matrix[rows].astype(np.float64)
            members = indicators(groups[rows], n_clusters).T
            members = members.tocsr() if is_sparse else members
            cells = block.data if is_sparse else block
            if (is_blank := np.isnan(cells)).any():
                cells[is_blank] = 0
                counts = counts if is_sparse else counts - members @ is_blank
            if factors is not None:
                own = factors[rows]
                cells *= np.repeat(own, np.diff(block.indptr)) if is_sparse else own[:, None]
            sums = sums + members @ block
            cells **= 2
            squares = squares + members @ block
        return cls(counts, sums, squares)

    def merged(self, parents: np.ndarray) -> Moments:
        """Give the moments of a coarser partition, in which each cluster has a parent."""
        children = indicators(parents, parents.max() + 1).T.tocsr()
        return Moments(*(children @ part for part in self))


def contrast(moments: Moments, n_tests: int | None = None) -> Contrasts:
    """Compare the mean of each column in each cluster with that in the rest.

    Of a sparse matrix, a cluster is compared in the columns that it has values in, and in the
    commonest, which alone it could lack notably.

    Parameters
    ----------
    moments : Moments
    n_tests : int, optional
        How many columns are compared in all, which raises the bar for chance; by default these.
    """
    n_clusters, width = moments.sums.shape
    clusters, columns = _pairs(moments.sums)
    if not len(clusters):
        return Contrasts(clusters, columns, *np.empty((4, 0)))
    own, overall = [], []
    for part in moments:
        if isinstance(part, csr_array):
            part.sort_indices()  # or each look-up would scan its row
        places = columns if part.shape[1] == width else np.zeros_like(columns)
        own.append(part[clusters, places])
        overall.append(part.sum(axis=0)[places])
    inside, inside_variance = _mean_and_variance(*own)
    outside, outside_variance = _mean_and_variance(*np.subtract(overall, own))
    gap = inside - outside
    strength = gap * reciprocal(np.sqrt(gap**2 + 2 * (inside_variance + outside_variance)))
    weight = own[0] * (overall[0] - own[0]) * reciprocal(overall[0])
    z_scores = np.abs(gap) * np.sqrt(weight * reciprocal(_mean_and_variance(*overall)[1]))
    bar = max(2.5, np.sqrt(2 * np.log((n_tests or width) * n_clusters)))
    found = Contrasts(clusters, columns, inside, outside, strength, own[1] * reciprocal(overall[1]))
    return found.take(z_scores >= bar)


def _pairs(sums: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """List the clusters and columns that are worth comparing."""
    if not isinstance(sums, csr_array):
        clusters, columns = np.indices(sums.shape).reshape(2, -1)
        return clusters, columns
    common = np.zeros((1, sums.shape[1]))
    common[0, np.argsort(-abs(sums).sum(axis=0), kind="stable")[:_N_COMMON]] = 1
    return (abs(sums) + csr_array(common)[np.zeros(sums.shape[0], int)]).tocoo().coords


def _mean_and_variance(
    count: np.ndarray, total: np.ndarray, square: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    mean = total * reciprocal(count)
    return mean, (square * reciprocal(count) - mean**2).clip(min=0)
