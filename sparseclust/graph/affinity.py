"""Edge weights under which two kinds of node form segments together.

In a shop, most purchases say little: a best seller is in every basket, and a wholesaler buys
everything. The weights here keep the purchases that are typical of both the buyer and the product.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import Array, Backend
from sparseclust.features.matrix import with_values
from sparseclust.graph.normalization import reciprocal, row_sums, scale_entries
from sparseclust.linalg.operators import Operator, as_operator
from sparseclust.linalg.svd import truncated_svd

_MAX_RANK = 32
_NOISE_MARGIN = 1.05  # over the largest singular value of a shuffled graph
_FLOOR = 0.1  # no edge is lost, so a node with only untypical ones still has a cluster
_CHUNK = 1 << 14


@dataclass(frozen=True)
class Affinity:
    """The fitted weights of a bipartite graph, in a form that extends to new nodes.

    Weights are damped, ``W = log(1 + A / median)``, and divided by regularised degrees,
    ``S = (D + t)^-1/2 W (D + t)^-1/2``, where ``t`` is the mean degree of the node's kind. The
    singular vectors of ``S`` less its expectation, as far as they stand above those of a shuffled
    graph, place both kinds in one space. An edge then weighs ``S (max(cos, 0) + 0.1)``, with the
    cosine between its ends in that space.

    Examples
    --------
    Two groups of customers and products, and one purchase across them:

    >>> from scipy.sparse import block_array, block_diag, csr_array
    >>> from sparseclust.backends import open_backend
    >>> bought = block_diag([csr_array(np.ones((20, 10)))] * 2, format="lil")
    >>> bought[0, 19] = 1
    >>> graph = csr_array(block_array([[None, bought], [bought.T, None]]))
    >>> with open_backend() as backend:
    ...     _, weights = Affinity.fit(backend, graph, np.repeat([0, 1], [40, 20]))
    >>> round(float(weights[0, 59] / weights[0, 40]), 2)
    0.09
    """

    unit: float  # the median weight
    mean_degrees: np.ndarray  # (2,), of each kind
    scales: np.ndarray  # (n,), the factors (D + t)^-1/2
    vectors: np.ndarray  # (n, r), left singular vectors for one kind and right ones for the other
    values: np.ndarray  # (r,); r is 0 if the graph is like a shuffled one
    expected: np.ndarray  # (2, r), of `scales * vectors` at the other end of each kind's edges

    @classmethod
    def fit(
        cls, backend: Backend, graph: csr_array, kinds: np.ndarray
    ) -> tuple[Affinity, csr_array]:
        """Fit to a symmetric graph whose `kinds` are 0 and 1; also return it reweighted."""
        unit = float(np.median(graph.data))
        damped = with_values(graph, np.log1p(graph.data / unit).astype(np.float32))
        degrees = row_sums(damped)
        sides = [np.flatnonzero((kinds == kind) & (degrees > 0)) for kind in (0, 1)]
        mean_degrees = np.array([degrees[side].mean() for side in sides])
        scales = (degrees + mean_degrees[kinds]) ** -0.5
        left, values, right = _significant_svd(
            backend, damped[sides[0]][:, sides[1]], scales[sides[0]], scales[sides[1]]
        )
        vectors = np.zeros((len(kinds), len(values)), np.float32)
        vectors[sides[0]], vectors[sides[1]] = left, right
        shares = degrees * scales / (degrees.sum() / 2)
        expected = np.array([shares[side] @ vectors[side] for side in sides[::-1]])
        affinity = cls(unit, mean_degrees, scales, vectors, values, expected)
        normalized = scale_entries(damped, scales, scales, np.float32)
        return affinity, _sharpened(normalized, affinity.positions, affinity.positions)

    @property
    def positions(self) -> np.ndarray:
        """Each node's place in the common space, (n, r), of unit length or zero."""
        return _unit_rows(self.vectors * self.values)

    def transform(self, adjacency: csr_array, kinds: np.ndarray) -> csr_array:
        """Reweight the edges of m new nodes, (m, n + m), which fitted neighbours place."""
        damped = with_values(adjacency, np.log1p(adjacency.data / self.unit).astype(np.float32))
        scales = (row_sums(damped) + self.mean_degrees[kinds]) ** -0.5
        normalized = scale_entries(damped, scales, np.append(self.scales, scales), np.float32)
        to_old = damped[:, : len(self.scales)]
        sums = to_old @ (self.scales[:, None] * self.vectors).astype(np.float32)
        positions = _unit_rows(sums - row_sums(to_old)[:, None] * self.expected[kinds])
        return _sharpened(normalized, positions, np.vstack([self.positions, positions]))


def _significant_svd(
    backend: Backend, weights: csr_array, row_scales: np.ndarray, column_scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keep the singular triplets that a graph with the same degrees would not have by chance."""
    rng = np.random.default_rng(0)
    rank = min(_MAX_RANK, *weights.shape)
    left, values, right = truncated_svd(
        backend, _residual(backend, weights, row_scales, column_scales), rank, rng
    )
    # Each row keeps its weights, and each column its number of edges.
    parts = weights.data, rng.permutation(weights.indices), weights.indptr
    shuffled = csr_array(parts, shape=weights.shape, copy=True)
    shuffled.sum_duplicates()
    shuffled.data = np.minimum(shuffled.data, weights.data.max())
    shuffled.data *= weights.data.sum() / shuffled.data.sum()  # for the edges that fell together
    noise = truncated_svd(backend, _residual(backend, shuffled, row_scales, column_scales), 1, rng)[
        1
    ]
    is_kept = values > _NOISE_MARGIN * noise[0] + 1e-5
    left, right = (backend.to_host(vectors)[:, is_kept] for vectors in (left, right))
    return left, values[is_kept].astype(np.float32), right


def _residual(
    backend: Backend, weights: csr_array, row_scales: np.ndarray, column_scales: np.ndarray
) -> Operator:
    """Scale ``W - r c' / total``, with row sums ``r`` and column sums ``c``, without forming it."""
    scaled = as_operator(backend, scale_entries(weights, row_scales, column_scales, np.float32))
    rows = (row_sums(weights) * row_scales / weights.sum(dtype=np.float64)).astype(np.float32)
    columns = (weights.sum(axis=0) * column_scales).astype(np.float32)

    def less(product: Array, outer: np.ndarray, inner: np.ndarray, block: Array) -> Array:
        product -= np.outer(outer, inner @ block)
        return product

    return Operator(
        weights.shape,
        lambda block: less(scaled.apply(block), rows, columns, block),
        lambda block: less(scaled.apply_transposed(block), columns, rows, block),
    )


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    return (rows * reciprocal(np.linalg.norm(rows, axis=1))[:, None]).astype(np.float32)


def _sharpened(
    weights: csr_array, row_positions: np.ndarray, column_positions: np.ndarray
) -> csr_array:
    """Multiply each weight by the cosine between its ends."""
    if not row_positions.shape[1]:
        return weights
    rows, data = (
        np.repeat(np.arange(weights.shape[0]), np.diff(weights.indptr)),
        weights.data.copy(),
    )
    for start in range(0, len(data), _CHUNK):
        span = slice(start, start + _CHUNK)
        ends = row_positions.take(rows[span], 0), column_positions.take(weights.indices[span], 0)
        data[span] *= np.einsum("ij,ij->i", *ends).clip(min=0) + _FLOOR
    return with_values(weights, data)
