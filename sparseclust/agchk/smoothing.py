"""AGCHK's low-pass filters, and features under their repeated use: lines 5 and 6 of Algorithm 1.

Filtering and scaling rows both commute with a projection of the columns. So wide features are
projected once, and only the projection is filtered. The heat filters are halved, which changes no
partition, so that their powers stay bounded.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import mul

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import Array, Backend
from sparseclust.features.matrix import with_values
from sparseclust.features.streaming import DenseFeatures, Features, as_block, is_non_negative
from sparseclust.graph.normalization import normalized_adjacency, reciprocal, row_sums
from sparseclust.linalg import chebyshev
from sparseclust.linalg.operators import Operator, as_operator, symmetric_operator
from sparseclust.linalg.svd import row_space
from sparseclust.linalg.thresholded import thresholded_kernel


def _polynomial_filter(backend: Backend, graph: csr_array, coefficients: np.ndarray) -> Operator:
    """Make the filter with these Chebyshev coefficients in ``I - L``."""
    normalized = backend.sparse(normalized_adjacency(graph, backend.dtype))
    return symmetric_operator(
        graph.shape[0], lambda block: backend.chebyshev(normalized, block, coefficients)[0]
    )


def linear_filter(backend: Backend, graph: csr_array) -> Operator:
    """Make AGC's filter ``I - L/2`` (Eq. 6)."""
    return _polynomial_filter(backend, graph, np.array([[0.5, 0.5]]))


def exact_heat_filter(backend: Backend, graph: csr_array, scale: float, tol: float) -> Operator:
    """Make the filter ``I + exp(-sL)`` (Eq. 10)."""
    coefficients = chebyshev.truncate(chebyshev.heat_series(scale), tol)
    coefficients[0, 0] += 1
    return _polynomial_filter(backend, graph, coefficients / 2)


def thresholded_heat_filter(
    backend: Backend, graph: csr_array, scale: float, epsilon: float, progress: bool | None
) -> Operator:
    """Make ``I + exp(-sL)`` without the kernel's entries below `epsilon`."""
    kernel = backend.sparse(thresholded_kernel(backend, graph, scale, epsilon, progress))

    def apply(block: Array) -> Array:
        heat = backend.multiply(kernel, block)
        return backend.map_rows(lambda own, spread: (own + spread) / 2, block, heat)

    return symmetric_operator(graph.shape[0], apply)


@dataclass(frozen=True)
class Smoother:
    """How features are projected, and how their rows are normalised."""

    norm: str | None
    projection: np.ndarray | None = None  # (d, width)
    carries_sums: bool = False  # the last projected column is the row sum, and so the l1 norm

    @classmethod
    def fit(
        cls,
        backend: Backend,
        features: Features,
        convolution: Operator,
        norm: str | None,
        width: int | None,
        rng: np.random.Generator,
    ) -> Smoother:
        """Find the directions that carry most of the features, lightly filtered and normalised."""
        n_nodes, n_columns = features.shape
        if width is None or n_columns <= width:
            return cls(norm)
        carries_sums = norm == "l1" and is_non_negative(features)
        light = convolution.after(convolution)
        smoothed = light.after(as_operator(backend, features))
        if norm is not None:  # or long rows would choose the directions for all
            sizes = backend.to_host(light.apply(backend.asarray(_row_norms(features, norm))))
            weights = backend.asarray(reciprocal(sizes))
            weighing = symmetric_operator(n_nodes, partial(backend.map_rows, mul, weights))
            smoothed = weighing.after(smoothed)
        basis = row_space(backend, smoothed, max(width - carries_sums, 1), rng, n_iter=2)
        projection = backend.to_host(basis)
        if carries_sums:
            projection = np.hstack([projection, np.ones_like(projection[:, :1])])
        return cls(norm, projection, carries_sums)

    def orders(
        self, backend: Backend, features: Features, convolution: Operator
    ) -> Iterator[Array]:
        """Yield ``X <- normalize_rows(convolution X)`` at order 1, 2, and so on (Eq. 11)."""
        if self.projection is not None:
            block = as_operator(backend, features).apply(backend.asarray(self.projection))
        else:
            block = as_block(backend, features)
        while True:
            block = self._normalize(backend, convolution.apply(block))
            yield backend.map_rows(lambda rows: rows[:, :-1], block) if self.carries_sums else block

    def _normalize(self, backend: Backend, block: Array) -> Array:
        if self.norm is None:
            return block
        if self.carries_sums:
            return backend.divide_rows(block, lambda rows: rows[:, -1])
        if self.norm == "l1" and self.projection is None:
            return backend.divide_rows(block, lambda rows: abs(rows).sum(axis=1))
        # Of signed rows, a projection keeps only the l2 norm; over many columns, l1 follows it.
        return backend.normalize_rows(block)


def _row_norms(features: Features, norm: str) -> np.ndarray:
    """Compute a column of l1 or l2 norms."""
    power = 1 if norm == "l1" else 2
    if isinstance(features, DenseFeatures):
        return features.per_row(lambda rows: np.linalg.norm(rows, power, axis=1, keepdims=True))
    return row_sums(with_values(features, np.abs(features.data) ** power))[:, None] ** (1 / power)
