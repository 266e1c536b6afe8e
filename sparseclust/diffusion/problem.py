"""A graph and its features on a backend: their scatter, and diffusion."""

from functools import cached_property
from operator import add

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import Array, Backend, Rescaled, Sparse
from sparseclust.features.matrix import some_rows
from sparseclust.features.preprocessor import Attributes
from sparseclust.graph.normalization import reciprocal, row_sums, scale_entries
from sparseclust.graph.smoothing import walk_factors
from sparseclust.linalg.chebyshev import heat_series, truncate

_TOL = 0.02  # of the heat kernel; a partition does not feel more terms...
_DECAY = 0.6  # ...unless its signal is that small: one of eigenvalue 0.4 decays at this rate
_N_FILLS = 4  # each carries features one hop further into a region that lacks them
_SCATTER_ROWS = 1 << 18  # from which a large graph's `edge_scatter` is estimated


class Problem:
    """The data that candidates are built from: all of it, or what was not hidden.

    The graph is symmetric and without loops, and its typical edge weighs one. Zeros are no edges.
    """

    def __init__(
        self, backend: Backend, graph: csr_array, attributes: Attributes | None, sample: np.ndarray
    ) -> None:
        self.backend, self.graph, self.attributes = backend, graph, attributes
        self.sample = sample  # nodes in random order, on which small decisions are made
        self.degrees = row_sums(graph)
        self.has_edges = bool(self.degrees.any())
        n_nodes = len(self.degrees)
        self.n_scattered = n_nodes if n_nodes < 2 * _SCATTER_ROWS else _SCATTER_ROWS

    @cached_property
    def coordinates(self) -> Array:
        """The coordinates of the features, with what a node lacks taken from its neighbours."""
        assert self.attributes is not None
        backend, own, known = self.backend, self.attributes.coordinates, self.attributes.known
        nodes = np.flatnonzero((known < 1) & (self.degrees > 0))
        if not len(nodes):
            return own
        # Only these rows change, and as a rule they are few.
        factors = (1 - known[nodes]) / self.degrees[nodes]
        pulls = scale_entries(self.graph[nodes], factors, np.ones(len(known)), backend.dtype)
        added = first = backend.multiply(backend.sparse(pulls), own)
        among = backend.sparse(pulls[:, nodes])
        for _ in range(_N_FILLS - 1):
            added = backend.map_rows(add, first, backend.multiply(among, added))
        places = csr_array((np.ones(len(nodes)), (nodes, np.arange(len(nodes)))), pulls.shape[::-1])
        return backend.map_rows(add, own, backend.multiply(backend.sparse(places), added))

    @cached_property
    def scatter(self) -> np.ndarray:
        """``Z'Z``, for the coordinates ``Z``."""
        return self.backend.cross(self.coordinates, self.coordinates)

    @cached_property
    def principal_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues of `scatter` that are more than rounding, falling, and their vectors."""
        values, vectors = np.linalg.eigh(self.scatter)
        n_real = max(int((values > 1e-5 * values[-1]).sum()), 1)
        return values[::-1][:n_real].clip(min=1e-30), vectors[:, ::-1][:, :n_real]

    @cached_property
    def edge_correlations(self) -> np.ndarray:
        """The eigenvalues of `edge_scatter` for whitened coordinates."""
        variances, axes = self.principal_axes
        whitening = axes / np.sqrt(variances)
        return np.linalg.eigvalsh(whitening.T @ self.edge_scatter @ whitening)

    @cached_property
    def edge_scatter(self) -> np.ndarray:
        """``Z' D^-1 A Z``, made symmetric: how a node varies with the mean of its neighbours."""
        backend, own = self.backend, self.coordinates
        adjacency, rows, shares = self._adjacency, own, self._shares
        if self.n_scattered < len(own):
            nodes = some_rows(len(own), self.n_scattered)
            adjacency, rows = backend.sparse(self.graph[nodes]), backend.take_rows(own, nodes)
            shares = backend.asarray(reciprocal(self.degrees[nodes, None]) * len(own) / len(nodes))
        parts = rows, backend.multiply(adjacency, own), shares
        across = backend.sum_rows(lambda rows, sums, shares: rows.T @ (sums * shares), *parts)
        return (across + across.T) / 2

    def diffuse(self, block: Array, scale: float, *, alternate: bool = False) -> Array:
        """Compute ``exp(-scale (I - P)) block`` for the random walk ``P``.

        With `alternate`, ``-P`` stands for ``P``: what survives then changes sign across edges.
        """
        if scale == 0 or not self.has_edges:
            return block
        coefficients = truncate(heat_series(scale), min(_TOL, 0.2 * np.exp(-_DECAY * scale)))
        if alternate:
            coefficients[:, 1::2] *= -1
        return self.backend.chebyshev(self._walk, block, coefficients)[0]

    def regularized(self) -> Sparse:
        """Normalise by degrees plus their mean, so that dangling pieces own no leading vector."""
        factors = reciprocal(np.sqrt(self.degrees + self.degrees.mean()))
        return self.backend.sparse(scale_entries(self.graph, factors, factors, self.backend.dtype))

    @cached_property
    def _adjacency(self) -> Sparse:
        return self.backend.sparse(self.graph)

    @cached_property
    def _shares(self) -> Array:
        return self.backend.asarray(reciprocal(self.degrees)[:, None])

    @cached_property
    def _walk(self) -> Rescaled:
        factors = walk_factors(self.graph, self.degrees)
        return Rescaled(self._adjacency, self.backend.asarray(factors))
