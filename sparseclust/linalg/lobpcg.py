"""Leading eigenvectors of a symmetric operator, by LOBPCG (Knyazev, 2001)."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from sparseclust.backends import Array, Backend
from sparseclust.linalg.operators import Operator
from sparseclust.linalg.svd import orthonormalize

_MAX_ITER = 500
_N_GUARDS = 2  # extra vectors, so that a close next eigenvalue does not stall the last one
_TOL = {"float32": 2e-6, "float64": 1e-11}  # of a residual, relative to the operator's norm


class Eigenpairs(NamedTuple):
    """A result of `leading_eigenpairs`."""

    values: np.ndarray  # (k,), in descending order
    vectors: Array  # (n, k), orthonormal
    converged: bool


def leading_eigenpairs(
    backend: Backend,
    operator: Operator,
    count: int,
    guess: Array,
    row_scales: np.ndarray,
    rng: np.random.Generator,
) -> Eigenpairs:
    """Find the `count` largest eigenvalues, by sign, from a `guess` of at most as many vectors.

    `row_scales` bounds the absolute sum of each row, roughly; its inverse is the preconditioner.
    """
    size = operator.shape[0]
    width = min(count + _N_GUARDS, size)
    tol = _TOL[backend.dtype.name] * row_scales.max()
    damping = backend.asarray(row_scales.min() / row_scales[:, None])
    parts = [guess, backend.asarray(rng.standard_normal((size, width - guess.shape[1])))]
    for _ in range(_MAX_ITER):
        basis = orthonormalize(backend, backend.xp.concatenate(parts, axis=1)[:, :size], rng)
        image = operator.apply(basis)
        values, axes = _ritz_pairs(backend.cross(basis, image), backend.gram(basis), width)
        vectors = backend.project(basis, axes)
        residuals = backend.project(image, axes) - vectors * backend.asarray(values)
        converged = backend.gram(residuals).diagonal()[:count].max() <= tol**2
        if converged or basis.shape[1] == size:
            return Eigenpairs(values[:count], vectors[:, :count], True)
        last_move = [backend.project(basis[:, width:], axes[width:])] if len(axes) > width else []
        parts = [vectors, residuals * damping, *last_move]
    return Eigenpairs(values[:count], vectors[:, :count], False)


def _ritz_pairs(reduced: np.ndarray, gram: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Solve the problem within a basis; its Gram matrix makes up for rounding in the basis."""
    values, axes = eigh((reduced + reduced.T) / 2, gram)
    return values[::-1][:count], axes[:, ::-1][:, :count]
