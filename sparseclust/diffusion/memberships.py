"""Soft partitions, in memory that does not grow with the number of clusters."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends.cpu import CpuBackend
from sparseclust.backends.kernels import memberships as kernels
from sparseclust.backends.kernels.jit import read_only
from sparseclust.graph.modularity import kernel_arrays
from sparseclust.validation import Matrix


@dataclass(frozen=True)
class Memberships:
    """Each node's likeliest clusters. What its shares lack of 1 belongs to the others.

    Examples
    --------
    >>> Memberships.of_labels(np.array([1, -1, 0]), 2).matrix.toarray().tolist()
    [[0.0, 1.0], [0.0, 0.0], [1.0, 0.0]]
    """

    clusters: np.ndarray  # (n, m), int32
    shares: np.ndarray  # (n, m), float32, falling along each row
    n_clusters: int

    @classmethod
    def zeros(cls, n_nodes: int, n_clusters: int, width: int = kernels.WIDTH) -> Self:
        """Make room for a kernel's result."""
        shape = n_nodes, min(width, n_clusters)
        return cls(np.zeros(shape, np.int32), np.zeros(shape, np.float32), n_clusters)

    @classmethod
    def of_labels(cls, labels: np.ndarray, n_clusters: int) -> Self:
        """Give each node wholly to its cluster, or with -1 to none."""
        column = labels.astype(np.int32)[:, None]
        return cls(column.clip(min=0), (column >= 0).astype(np.float32), n_clusters)

    @classmethod
    def of_matrix(cls, matrix: csr_array, width: int | None = None) -> Self:
        """Undo `matrix`, keeping by default all entries."""
        lengths = np.diff(matrix.indptr)
        rows = np.repeat(np.arange(len(lengths)), lengths)
        order = np.lexsort((-matrix.data, rows))
        places = np.arange(len(rows)) - matrix.indptr[rows]
        found = cls.zeros(len(lengths), matrix.shape[1], width or int(lengths.max(initial=1)))
        is_kept = places < found.width
        cells, order = (rows[is_kept], places[is_kept]), order[is_kept]
        found.clusters[cells], found.shares[cells] = matrix.indices[order], matrix.data[order]
        return found

    @property
    def width(self) -> int:
        """The number of clusters that a node keeps."""
        return self.clusters.shape[1]

    @property
    def arrays(self) -> kernels.Top:
        """As a kernel's input."""
        return read_only(self.clusters), read_only(self.shares)

    @property
    def labels(self) -> np.ndarray:
        """Each node's likeliest cluster."""
        return self.clusters[:, 0].copy()

    @property
    def sizes(self) -> np.ndarray:
        """The expected number of nodes in each cluster."""
        sums = np.zeros((self.n_clusters, 1))
        self.add_rows(np.ones((len(self.shares), 1), np.float32), sums)
        return sums[:, 0]

    @property
    def matrix(self) -> csr_array:
        """The shares, of shape (n, n_clusters)."""
        return self.columns(np.arange(self.n_clusters))

    def columns(self, clusters: np.ndarray) -> csr_array:
        """Give ``matrix[:, clusters]``."""
        numbers, room = np.full(self.n_clusters, -1, np.int32), self.shares.size
        numbers[clusters] = np.arange(len(clusters))
        indptr = np.empty(len(self.shares) + 1, np.int32)
        indices, data = np.empty(room, np.int32), np.empty(room, np.float32)
        kernels.compress_rows(self.arrays, numbers, (indptr, indices, data))
        parts = data[: indptr[-1]], indices[: indptr[-1]], indptr
        return csr_array(parts, (len(self.shares), len(clusters)))

    @property
    def dense(self) -> np.ndarray:
        """The same as an array, for a few nodes."""
        shares = np.zeros((len(self.shares), self.n_clusters), np.float32)
        kernels.spread_rows(self.arrays, shares)
        return shares

    def __getitem__(self, nodes: slice | np.ndarray) -> Memberships:
        return Memberships(self.clusters[nodes], self.shares[nodes], self.n_clusters)

    def pin(self, labels: np.ndarray) -> None:
        """Give the nodes that have a label, not -1, wholly to that cluster."""
        nodes = np.flatnonzero(labels >= 0)
        self.shares[nodes] = 0
        self.clusters[nodes, 0], self.shares[nodes, 0] = labels[nodes], 1

    def drop(self, is_dropped: np.ndarray, refuge: int) -> None:
        """Move the nodes of some clusters to their likeliest other one, or else to `refuge`."""
        nodes = np.flatnonzero(is_dropped[self.clusters[:, 0]])
        shares = self.shares[nodes] * ~is_dropped[self.clusters[nodes]]
        order = np.argsort(-shares, axis=1, kind="stable")
        self.clusters[nodes] = np.take_along_axis(self.clusters[nodes], order, axis=1)
        shares = np.take_along_axis(shares, order, axis=1)
        is_lost = shares[:, 0] == 0
        shares[~is_lost] /= shares[~is_lost].sum(axis=1, keepdims=True)
        self.clusters[nodes[is_lost], 0] = refuge
        shares[is_lost, 0] = min(1.01 / np.count_nonzero(~is_dropped), 1)  # just above chance
        self.shares[nodes] = shares

    def stack(self, below: Memberships) -> Memberships:
        """Append the rows of other memberships."""
        width = max(self.width, below.width)
        clusters, shares = (
            np.vstack([np.pad(part, [(0, 0), (0, width - part.shape[1])]) for part in pair])
            for pair in zip(self.arrays, below.arrays, strict=True)
        )
        return Memberships(clusters, shares, self.n_clusters)

    def add_rows(self, rows: Matrix, sums: np.ndarray) -> None:
        """Add ``matrix.T @ rows`` to `sums`."""
        if isinstance(rows, csr_array):
            kernels.add_sparse_rows(kernel_arrays(rows), self.arrays, sums)
        else:
            rows = read_only(rows.astype(np.float32, copy=False))
            kernels.add_dense_rows(rows, self.arrays, sums)

    def mix(self, host: CpuBackend, other: Memberships, share: float) -> Memberships:
        """Take `share` of the other memberships, and the rest of these."""
        if share == 0:
            return self
        out = Memberships.zeros(len(self.shares), self.n_clusters)
        operands = other.arrays, self.arrays, share, self.n_clusters, (out.clusters, out.shares)
        host.run_evenly(kernels.mix_rows, operands, len(self.shares), 64 * out.width)
        return out
