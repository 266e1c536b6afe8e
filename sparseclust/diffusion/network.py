"""The graph, as the method uses it: sums over neighbours, and diffusion."""

from functools import cached_property
from operator import mul

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import Array, Backend, Rescaled, Sparse
from sparseclust.graph.normalization import reciprocal, row_sums, scale_entries
from sparseclust.linalg.chebyshev import heat_series, truncate

_TOL = 0.02  # of the heat kernel; a partition does not feel more terms...
_DECAY = 0.6  # ...unless its signal is that small: one of eigenvalue 0.4 decays at this rate


class Network:
    """A symmetric graph without loops, whose typical edge has weight one. Zeros are no edges."""

    def __init__(self, backend: Backend, graph: csr_array) -> None:
        self.backend, self.graph = backend, graph
        self.degrees = row_sums(graph)
        self.has_edges = bool(self.degrees.any())

    def neighbor_sums(self, block: Array) -> Array:
        """Add up the rows of each node's neighbours, by weight."""
        return self.backend.multiply(self._adjacency, block)

    def neighbor_means(self, block: Array) -> Array:
        """Average the rows of each node's neighbours; an isolated node gets zeros."""
        return self.backend.map_rows(mul, self.neighbor_sums(block), self._shares)

    def across_edges(self, block: Array) -> np.ndarray:
        """Compute ``block.T @ neighbor_means(block)``, without a block for the means."""
        parts = block, self.neighbor_sums(block), self._shares
        return self.backend.sum_rows(lambda own, sums, shares: own.T @ (sums * shares), *parts)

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
        """Make the walk in which a node is one more neighbour of itself, of its average weight."""
        indptr, absent = self.graph.indptr, np.flatnonzero(self.graph.data == 0)
        own_shares = 1 / (1 + np.diff(indptr - np.searchsorted(absent, indptr)))
        factors = np.column_stack([(1 - own_shares) * reciprocal(self.degrees), own_shares])
        return Rescaled(self._adjacency, self.backend.asarray(factors))
