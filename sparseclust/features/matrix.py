"""Units and forms of validated matrices in memory."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from sparseclust.validation import Matrix, stored_values

_SAFE_EXPONENT = 20  # within 2**±20, float32 holds sums of fourth powers


def find_unit(matrix: Matrix) -> float:
    """Find a power of two whose removal keeps float32 arithmetic from over- or underflowing.

    It is 1 for ordinary magnitudes. Dividing by a power of two changes no digit.
    """
    values = stored_values(matrix)
    largest = np.fmax.reduce(values, axis=None, initial=0)
    smallest = np.fmin.reduce(values, axis=None, initial=0)
    exponent = math.frexp(max(largest, -smallest))[1] - 1
    return math.ldexp(1.0, exponent) if abs(exponent) > _SAFE_EXPONENT else 1.0


def remove_unit[SameKind: Matrix](matrix: SameKind, unit: float) -> SameKind:
    """Divide by a unit from `find_unit`, without a copy if it is 1."""
    return matrix if unit == 1 else with_values(matrix, stored_values(matrix) / unit)


def with_values[SameKind: Matrix](matrix: SameKind, values: Any) -> SameKind:
    """Make a matrix with the same pattern and other stored values."""
    if isinstance(matrix, csr_array):
        return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)
    return values


def to_dense(matrix: Matrix, dtype: DTypeLike) -> np.ndarray:
    """Convert to a dense array, without a copy if it is one of this type already."""
    matrix = matrix.astype(dtype, copy=False)
    return matrix.toarray() if isinstance(matrix, csr_array) else matrix


def some_rows(n_rows: int, count: int) -> np.ndarray:
    """Draw up to `count` rows. Evenly spaced ones would see one of two slides that alternate."""
    if n_rows <= count:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, count, replace=False))
