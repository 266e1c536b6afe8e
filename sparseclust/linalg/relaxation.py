"""The relaxed k-means problem of the EGAE paper (Eq. 14 and 28), and its rounding to clusters."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.linalg import cg
from sklearn.exceptions import ConvergenceWarning

from sparseclust.backends import Array, Backend
from sparseclust.graph.normalization import reciprocal, row_sums
from sparseclust.linalg.lloyd import Partition, best_partition
from sparseclust.linalg.lobpcg import leading_eigenpairs
from sparseclust.linalg.operators import Operator, as_operator, block_operator, symmetric_operator
from sparseclust.linalg.svd import singular_axes, truncated_svd
from sparseclust.notices import warn

_N_ITER = 8  # of the randomized SVD, for sparse points


def solve_indicator(
    backend: Backend,
    points: Array | csr_array,
    n_clusters: int,
    rng: np.random.Generator,
    laplacian: csr_array | None = None,
) -> tuple[Array, np.ndarray]:
    """Find the leading eigenvectors `P` of ``X X' - laplacian``, and their eigenvalues.

    Without a Laplacian they are left singular vectors of `X`, and at most as many as its rank.
    """
    indicator, squares = _left_vectors(backend, points, n_clusters, rng)
    if laplacian is None:
        return indicator, squares
    features, penalty = _operator(backend, points), backend.sparse(laplacian)

    def apply(block: Array) -> Array:
        return features.apply(features.apply_transposed(block)) - backend.multiply(penalty, block)

    operator = symmetric_operator(points.shape[0], apply)
    row_scales = (squares[0] or laplacian.max()) + 2 * laplacian.diagonal()
    pairs = leading_eigenpairs(backend, operator, n_clusters, indicator, row_scales, rng)
    if not pairs.converged:
        message = "The eigenvectors for adjacency sharing did not converge; try a smaller beta."
        warn(message, ConvergenceWarning)
    return pairs.vectors, pairs.values


def shared_laplacian(graph: csr_array, beta: float) -> csr_array | None:
    """Compute ``beta (D - A)`` in float64, or None if that is zero."""
    if beta == 0:
        return None
    laplacian = (diags_array(row_sums(graph), format="csr") - graph) * beta
    return laplacian if laplacian.data.any() else None


@dataclass(frozen=True)
class Relaxation:
    """A solution `P`, with what it takes to extend it to new points."""

    indicator: np.ndarray  # P
    loadings: np.ndarray  # X'P
    eigenvalues: np.ndarray
    beta: float

    @classmethod
    def fit(
        cls,
        backend: Backend,
        points: Array | csr_array,
        graph: csr_array,
        n_clusters: int,
        beta: float,
        n_init: int,
        rng: np.random.Generator,
    ) -> tuple[Relaxation, np.ndarray, Partition]:
        """Run Algorithm 1; also return the unit rows of `P` and their partition, on the host."""
        laplacian = shared_laplacian(graph, beta)
        indicator, eigenvalues = solve_indicator(backend, points, n_clusters, rng, laplacian)
        directions = backend.normalize_rows(indicator)
        partition = best_partition(backend, directions, n_clusters, rng, n_init)

        loadings = _operator(backend, points).apply_transposed(indicator)
        fitted = cls(backend.to_host(indicator), backend.to_host(loadings), eigenvalues, beta)
        labels = backend.to_host(partition.labels)
        return fitted, backend.to_host(directions), partition._replace(labels=labels)

    def extend(
        self,
        backend: Backend,
        points: Array | csr_array,
        to_old: csr_array | None,
        among_new: csr_array,
    ) -> np.ndarray:
        """Solve the rows of ``(X X' - beta L) P = P diag(eigenvalues)`` that belong to new points.

        A negative eigenvalue counts by its size, which keeps the system positive definite.
        """
        pulls = backend.to_host(_operator(backend, points).apply(backend.asarray(self.loadings)))
        values = np.abs(self.eigenvalues)
        if self.beta == 0:
            return (pulls * reciprocal(values)).astype(backend.dtype)
        n_new = len(pulls)
        coupling = shared_laplacian(among_new, self.beta)
        coupling = csr_array((n_new, n_new)) if coupling is None else coupling
        if to_old is not None:
            pulls = pulls + self.beta * (to_old @ self.indicator.astype(np.float64))
            coupling = coupling + diags_array(self.beta * row_sums(to_old))
        values = values.clip(min=1e-6 * values.max() or 1.0)
        columns = [
            _solve(coupling + value * eye_array(n_new), pull)
            for value, pull in zip(values, pulls.T, strict=True)
        ]
        return np.stack(columns, axis=1).astype(backend.dtype)


def _left_vectors(
    backend: Backend, points: Array | csr_array, rank: int, rng: np.random.Generator
) -> tuple[Array, np.ndarray]:
    """Solve Eq. 14: give the leading left singular vectors, and their squared values."""
    if isinstance(points, csr_array):
        operator, rank = as_operator(backend, points), min(rank, *points.shape)
        points = operator.apply(truncated_svd(backend, operator, rank, rng, _N_ITER)[2])
    values, axes = singular_axes(backend, points, rank, rng)
    return backend.project(points, axes * reciprocal(values)), values**2


def _operator(backend: Backend, points: Array | csr_array) -> Operator:
    is_sparse = isinstance(points, csr_array)
    return as_operator(backend, points) if is_sparse else block_operator(backend, points)


def _solve(matrix: csr_array, target: np.ndarray) -> np.ndarray:
    """Solve a diagonally dominant system by conjugate gradients."""
    jacobi = diags_array(1 / matrix.diagonal())
    return cg(matrix, target.astype(np.float64), rtol=1e-7, M=jacobi)[0]
