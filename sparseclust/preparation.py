"""A fitted map from features of any kind to a few columns, with rows of unit length."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import Array, Backend
from sparseclust.features import is_non_negative, to_dense, with_values
from sparseclust.graph.normalization import reciprocal, row_sums, scale_entries
from sparseclust.linalg.operators import as_operator
from sparseclust.linalg.svd import row_space, singular_axes
from sparseclust.validation import Matrix

_ZERO_SHARE = 0.25  # non-negative features with so many zeros are amounts, not measurements
_MIN_AMOUNT_COLUMNS = 8  # with fewer, a row's length is too much of what it says to drop it
_N_OVERSAMPLES = 16
_N_ITER = 3


@dataclass(frozen=True)
class Amounts:
    """Weighting of sparse features, such as words: counts get ``log1p`` and tf-idf."""

    count_unit: float | None  # what one occurrence is worth; None if the values are no counts
    column_weights: np.ndarray

    @classmethod
    def of(cls, features: csr_array) -> "Amounts":
        """Fit to validated features."""
        n_rows, n_columns = features.shape
        unit = _count_unit(features.data)
        if unit is None:
            return cls(None, np.ones(n_columns))
        frequencies = np.bincount(features.indices, minlength=n_columns)
        return cls(unit, 1 + np.log((1 + n_rows) / (1 + frequencies)))

    def __call__(self, backend: Backend, features: Matrix) -> csr_array:
        """Weight the entries, and scale rows to unit length."""
        matrix = csr_array(features)
        if self.count_unit is not None:
            damped = np.log1p(np.abs(matrix.data) / self.count_unit)
            matrix = with_values(matrix, np.copysign(damped, matrix.data))
        squares = np.square(matrix.data * self.column_weights[matrix.indices])
        lengths = np.sqrt(row_sums(with_values(matrix, squares)))
        return scale_entries(matrix, reciprocal(lengths), self.column_weights, backend.dtype)


@dataclass(frozen=True)
class Measurements:
    """Standardisation of dense features."""

    means: np.ndarray
    factors: np.ndarray  # which give the centred rows a mean square length of one

    @classmethod
    def of(cls, features: np.ndarray) -> "Measurements":
        """Fit to validated features."""
        means = features.mean(axis=0, dtype=np.float64).astype(features.dtype)
        offsets = features - means
        squares = np.einsum("ij,ij->j", offsets, offsets, dtype=np.float64) / len(features)
        spreads = np.sqrt(squares) * (features.max(axis=0) > features.min(axis=0))
        return cls(means, reciprocal(spreads * np.count_nonzero(spreads) ** 0.5))

    def __call__(self, backend: Backend, features: Matrix) -> np.ndarray:
        """Standardise, and add a constant column: it keeps distances from the mean in unit rows."""
        dense = to_dense(features, features.dtype)
        result = np.full((len(dense), len(self.means) + 1), 0.5, backend.dtype)
        np.multiply(dense - self.means, self.factors, out=result[:, 1:], casting="same_kind")
        return result


@dataclass(frozen=True)
class Preparation:
    """Weighting, then a truncated SVD if there are too many columns, then unit rows."""

    weighting: Amounts | Measurements
    axes: np.ndarray | None = None

    @classmethod
    def fit(
        cls,
        backend: Backend,
        features: Matrix,
        width: int,
        rng: np.random.Generator,
        n_iter: int = _N_ITER,
    ) -> tuple["Preparation", Array]:
        """Fit to validated features; also return them prepared, in at most `width` columns."""
        if _are_amounts(features):
            fitted = cls(Amounts.of(csr_array(features)))
        else:
            fitted = cls(Measurements.of(to_dense(features, features.dtype)))
        weighted = fitted.weighting(backend, features)
        if weighted.shape[1] <= width:
            return fitted, fitted._reduce(backend, weighted)
        operator = as_operator(backend, weighted)
        basis = row_space(backend, operator, width + _N_OVERSAMPLES, rng, n_iter)
        image = operator.apply(basis)
        _, rotation = singular_axes(backend, image, width, rng)
        fitted = replace(fitted, axes=backend.to_host(backend.project(basis, rotation)))
        return fitted, backend.normalize_rows(backend.project(image, rotation))

    def __call__(self, backend: Backend, features: Matrix) -> Array:
        """Prepare validated features."""
        return self._reduce(backend, self.weighting(backend, features))

    def _reduce(self, backend: Backend, weighted: Matrix) -> Array:
        if self.axes is None:
            return backend.normalize_rows(backend.asarray(to_dense(weighted, backend.dtype)))
        reduced = as_operator(backend, weighted).apply(backend.asarray(self.axes))
        return backend.normalize_rows(reduced)


def _are_amounts(features: Matrix) -> bool:
    if features.shape[1] < _MIN_AMOUNT_COLUMNS:
        return False
    if isinstance(features, csr_array):
        return True
    return is_non_negative(features) and (features == 0).mean() >= _ZERO_SHARE


def _count_unit(values: np.ndarray) -> float | None:
    """Find the smallest value, if all are positive whole multiples of it."""
    if not values.size or (unit := float(values.min())) <= 0:
        return None
    counts = values / np.float64(unit)
    return unit if (np.abs(counts - counts.round()) <= 1e-6 * counts).all() else None
