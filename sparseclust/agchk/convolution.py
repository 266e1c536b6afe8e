"""The low-pass filters of AGCHK and AGC.

The heat filters are halved, which changes no partition, so that their powers stay bounded.
"""

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import Array, Backend
from sparseclust.graph.normalization import normalized_adjacency
from sparseclust.linalg import chebyshev
from sparseclust.linalg.operators import Operator, symmetric_operator
from sparseclust.linalg.thresholded import thresholded_kernel


def _polynomial_filter(backend: Backend, graph: csr_array, coefficients: np.ndarray) -> Operator:
    """Make the filter with these Chebyshev coefficients in ``I - L``."""
    normalized = backend.sparse(normalized_adjacency(graph, backend.dtype))
    return symmetric_operator(
        graph.shape[0], lambda block: backend.chebyshev(normalized, block, coefficients)[0]
    )


def linear(backend: Backend, graph: csr_array) -> Operator:
    """Make AGC's filter ``I - L/2`` (Eq. 6)."""
    return _polynomial_filter(backend, graph, np.array([[0.5, 0.5]]))


def heat(backend: Backend, graph: csr_array, scale: float, tol: float) -> Operator:
    """Make the filter ``I + exp(-sL)`` (Eq. 10)."""
    coefficients = chebyshev.truncate(chebyshev.heat_series(scale), tol)
    coefficients[0, 0] += 1
    return _polynomial_filter(backend, graph, coefficients / 2)


def thresholded(
    backend: Backend, graph: csr_array, scale: float, epsilon: float, progress: bool | None
) -> Operator:
    """Make ``I + exp(-sL)`` without the kernel's entries below `epsilon`."""
    kernel = backend.sparse(thresholded_kernel(backend, graph, scale, epsilon, progress))

    def apply(block: Array) -> Array:
        heat = backend.multiply(kernel, block)
        return backend.map_rows(lambda own, spread: (own + spread) / 2, block, heat)

    return symmetric_operator(graph.shape[0], apply)
