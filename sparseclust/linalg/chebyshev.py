"""Chebyshev coefficients of spectral responses.

A response ``g`` on the Laplacian's spectrum [0, 2] is expanded in ``N = I - L``, whose spectrum is
[-1, 1]. There ``|T_j| <= 1``, so the sum of the dropped coefficients bounds the error.
Coefficients have shape (n_responses, order + 1), as `Backend.chebyshev` takes them.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import dct
from scipy.special import ive

MAX_ORDER = 4096
MAX_SCALE = 1e5  # heat needs an order of about 8 sqrt(scale) at full precision

Response = Callable[[np.ndarray], ArrayLike]


def heat_series(scales: ArrayLike) -> np.ndarray:
    """Expand ``exp(-scale L)`` in closed form, until the terms vanish in float64."""
    column = np.reshape(scales, (-1, 1))
    coefficients = 2 * ive(np.arange(20 + int(9 * np.sqrt(column.max()))), column)
    coefficients[:, 0] /= 2
    return coefficients


def response_series(response: Response) -> np.ndarray:
    """Expand a function of the eigenvalues, from its values at the Chebyshev nodes.

    The series runs well past `MAX_ORDER`, so that `truncate` sees when it converges too slowly.
    """
    n_nodes = 4 * MAX_ORDER
    eigenvalues = 1 - np.cos(np.pi * (np.arange(n_nodes) + 0.5) / n_nodes)
    values = np.asarray(response(eigenvalues), np.float64)
    if values.ndim > 2 or values.shape[-1:] not in ((), (n_nodes,)):
        raise ValueError(
            f"response must give a value for each eigenvalue, but gave shape {values.shape} "
            f"for {n_nodes} of them."
        )
    if not np.isfinite(values).all():
        raise ValueError("response must be finite over the whole spectrum of the Laplacian.")
    coefficients = dct(values + np.zeros(n_nodes)) / n_nodes
    # Thousands of rounding errors would add up to a tail that is not there.
    coefficients[np.abs(coefficients) < np.finfo(np.float64).eps * np.abs(values).max()] = 0
    coefficients[..., 0] /= 2
    return coefficients


def truncate(series: np.ndarray, tol: float) -> np.ndarray:
    """Keep the fewest terms whose error is at most `tol`, for every response."""
    tails = np.cumsum(np.abs(series[:, ::-1]), axis=1).max(axis=0)
    n_terms = max(int((tails > tol).sum()), 1)
    if n_terms > MAX_ORDER + 1:
        raise ValueError(
            f"No polynomial of order up to {MAX_ORDER} meets this tol: the response has a jump or "
            "a sharp corner. Smooth it, raise tol, or give an order."
        )
    return series[:, :n_terms]


def rounding_error(coefficients: np.ndarray) -> float:
    """Estimate the error of a float32 recurrence, relative to the input.

    ``T_j`` has slope up to ``j^2``. Rounding in a row's sum acts as a shift of the eigenvalues of
    ``N``, by up to 7 units when all terms are equal and so round alike.
    """
    degrees = np.arange(coefficients.shape[1])
    unit = np.finfo(np.float32).eps / 2
    return float(unit * (np.abs(coefficients) @ (4 + 7 * degrees**2)).max())
