"""From a graph and its features to what the encoder takes."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, eye_array

from sparseclust.backends import Array, Backend
from sparseclust.egae.encoder import EncoderInput
from sparseclust.features.streaming import Features, as_block
from sparseclust.graph.normalization import normalized_adjacency
from sparseclust.linalg import chebyshev
from sparseclust.linalg.operators import Operator, as_operator, symmetric_operator

_HEAT_TOL = 1e-3  # far below what moves a partition


def in_units(graph: csr_array, unit: float, dtype: np.dtype) -> csr_array:
    """Divide the weights by a unit, in a matrix that shares nothing with the given one."""
    weights = np.divide(graph.data, np.float64(unit), out=np.empty(graph.nnz, dtype))
    return csr_array((weights, graph.indices.copy(), graph.indptr.copy()), graph.shape)


@dataclass(frozen=True)
class Signals:
    """Features on a graph."""

    convolution: csr_array  # Eq. 3, on the host
    features: Array | csr_array  # X, or with a heat filter, the unit rows of X + exp(-sL) X
    operator: Operator  # the convolution, on the backend

    @classmethod
    def of(
        cls, backend: Backend, graph: csr_array, features: Array | csr_array, scale: float | None
    ) -> tuple[Signals, Array | None]:
        """Filter the features if there is a `scale`; also return their smooth part."""
        n_nodes = graph.shape[0]
        loops = eye_array(n_nodes, dtype=graph.dtype, format="csr")
        convolution = normalized_adjacency(graph + loops, backend.dtype)
        matrix = backend.sparse(convolution)
        operator = symmetric_operator(n_nodes, lambda block: backend.multiply(matrix, block))
        if scale is None:
            return cls(convolution, features, operator), None
        series = chebyshev.truncate(chebyshev.heat_series(scale), _HEAT_TOL)
        smooth = backend.chebyshev(matrix, features, series)[0]
        return cls(convolution, backend.normalize_rows(features + smooth), operator), smooth

    def encoder_input(self, backend: Backend, n_layers: int) -> EncoderInput:
        """Present the whole graph."""
        convolved = convolve(backend, self.operator, self.features)
        return EncoderInput(convolved, [self.operator] * (n_layers - 1))

    def input_for(self, backend: Backend, nodes: np.ndarray, n_layers: int) -> EncoderInput:
        """Present only what some nodes' embeddings depend on: one more hop for each layer."""
        convolutions: list[Operator] = []
        for _ in range(n_layers - 1):
            rows = self.convolution[nodes]
            nodes = np.unique(rows.indices)
            convolutions.insert(0, as_operator(backend, rows[:, nodes]))
        first = as_operator(backend, self.convolution[nodes])
        return EncoderInput(convolve(backend, first, self.features), convolutions)


def convolve(backend: Backend, operator: Operator, features: Array | csr_array) -> Array | Operator:
    """Multiply features by a convolution. Sparse ones would fill in, so they stay a factor."""
    if isinstance(features, csr_array):
        return operator.after(as_operator(backend, features))
    return operator.apply(features)


def as_given(backend: Backend, features: Features, keep_sparse: bool) -> Array | csr_array:
    """Pass on features without preparing them."""
    if keep_sparse and isinstance(features, csr_array):
        return features.astype(backend.dtype)
    return as_block(backend, features).copy()
