"""Matrices known only by their products with blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.sparse.linalg import LinearOperator

from sparseclust.backends import Array, Backend
from sparseclust.features.streaming import DenseFeatures, Features


@dataclass(frozen=True)
class Operator:
    """A linear map between blocks on a backend."""

    shape: tuple[int, int]
    apply: Callable[[Array], Array]
    apply_transposed: Callable[[Array], Array]

    @property
    def T(self) -> Operator:
        """The transposed map."""
        return Operator(self.shape[::-1], self.apply_transposed, self.apply)

    def after(self, first: Operator) -> Operator:
        """Compose two maps, as ``self @ first``."""
        return Operator(
            (self.shape[0], first.shape[1]),
            lambda block: self.apply(first.apply(block)),
            lambda block: first.apply_transposed(self.apply_transposed(block)),
        )


def symmetric_operator(size: int, apply: Callable[[Array], Array]) -> Operator:
    """Wrap a map that is its own transpose."""
    return Operator((size, size), apply, apply)


def block_operator(backend: Backend, block: Array) -> Operator:
    """Wrap a dense block that is already on the backend."""
    return Operator(
        block.shape,
        lambda right: backend.project(block, backend.to_host(right)),
        lambda left: backend.asarray(backend.cross(block, left)),
    )


def as_operator(backend: Backend, matrix: Features | LinearOperator) -> Operator:
    """Put validated features on the backend. A SciPy operator stays on the host."""
    if isinstance(matrix, LinearOperator):

        def on_host(product: Callable[[np.ndarray], np.ndarray]) -> Callable[[Array], Array]:
            return lambda block: backend.asarray(np.asarray(product(backend.to_host(block))))

        return Operator(matrix.shape, on_host(matrix.matmat), on_host(matrix.rmatmat))
    if isinstance(matrix, DenseFeatures):
        return block_operator(backend, backend.stream(matrix.rows))
    rows = backend.sparse(matrix)
    columns = cache(lambda: backend.sparse(matrix.T.tocsr()))
    return Operator(
        matrix.shape,
        lambda block: backend.multiply(rows, block),
        lambda block: backend.multiply(columns(), block),
    )


def center_columns(backend: Backend, block: Array) -> Array:
    """Subtract from each column its mean."""
    means = backend.asarray(backend.column_means(block))
    return backend.map_rows(lambda rows: rows - means, block)


def centered(backend: Backend, operator: Operator) -> Operator:
    """Subtract the column means of a matrix without forming it: ``(I - 11'/n) M``."""
    centering = symmetric_operator(operator.shape[0], lambda block: center_columns(backend, block))
    return centering.after(operator)
