"""A fitted map from features of any kind to a few columns, with rows of unit length."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import Array, Backend
from sparseclust.features import with_values
from sparseclust.graph.normalization import reciprocal, row_sums, scale_entries
from sparseclust.linalg.operators import as_operator
from sparseclust.linalg.svd import row_space, singular_axes
from sparseclust.streaming import (
    DenseFeatures,
    Features,
    as_dense,
    as_sparse,
    as_stream,
    is_non_negative,
)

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

    def __call__(self, backend: Backend, features: Features) -> csr_array:
        """Weight the entries, and scale rows to unit length."""
        matrix = as_sparse(features)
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
    def of(cls, features: DenseFeatures) -> "Measurements":
        """Fit to validated features."""
        n_rows, (lows, highs, *_) = features.shape[0], features.profile
        means = features.column_means().astype(features.rows.dtype)
        squares = features.total(lambda rows: np.square(rows - means).sum(axis=0, dtype=np.float64))
        spreads = np.sqrt(squares / n_rows) * (highs > lows)
        return cls(means, reciprocal(spreads * np.count_nonzero(spreads) ** 0.5))

    def __call__(self, backend: Backend, features: Features) -> DenseFeatures:
        """Standardise, and add a constant column: it keeps distances from the mean in unit rows."""
        dtype = backend.dtype

        def standardize(rows: np.ndarray) -> np.ndarray:
            result = np.full((len(rows), len(self.means) + 1), 0.5, dtype)
            np.multiply(rows - self.means, self.factors, out=result[:, 1:], casting="same_kind")
            return result

        return as_dense(backend, features).then(standardize)


@dataclass(frozen=True)
class Preparation:
    """Weighting, then a truncated SVD if there are too many columns, then unit rows."""

    weighting: Amounts | Measurements
    axes: np.ndarray | None = None

    @classmethod
    def fit(
        cls,
        backend: Backend,
        features: Features,
        width: int,
        rng: np.random.Generator,
        n_iter: int = _N_ITER,
    ) -> tuple["Preparation", Array]:
        """Fit to validated features; also return them prepared, in at most `width` columns."""
        if _are_amounts(features):
            features = as_sparse(features)
            fitted = cls(Amounts.of(features))
        else:
            features = as_dense(backend, features)
            fitted = cls(Measurements.of(features))
        weighted = fitted.weighting(backend, features)
        if weighted.shape[1] <= width:
            return fitted, fitted._reduce(backend, weighted)
        operator = as_operator(backend, weighted)
        basis = row_space(backend, operator, width + _N_OVERSAMPLES, rng, n_iter)
        image = operator.apply(basis)
        _, rotation = singular_axes(backend, image, width, rng)
        fitted = replace(fitted, axes=backend.to_host(backend.project(basis, rotation)))
        return fitted, backend.normalize_rows(backend.project(image, rotation))

    def __call__(self, backend: Backend, features: Features) -> Array:
        """Prepare validated features."""
        return self._reduce(backend, self.weighting(backend, features))

    def _reduce(self, backend: Backend, weighted: Features) -> Array:
        if self.axes is None:
            return backend.normalize_rows(as_stream(backend, weighted))
        reduced = as_operator(backend, weighted).apply(backend.asarray(self.axes))
        return backend.normalize_rows(reduced)


def _are_amounts(features: Features) -> bool:
    if features.shape[1] < _MIN_AMOUNT_COLUMNS:
        return False
    if isinstance(features, csr_array):
        return True
    return is_non_negative(features) and features.profile.n_zeros >= _ZERO_SHARE * prod(
        features.shape
    )


def _count_unit(values: np.ndarray) -> float | None:
    """Find the smallest value, if all are positive whole multiples of it."""
    if not values.size or (unit := float(values.min())) <= 0:
        return None
    counts = values / np.float64(unit)
    return unit if (np.abs(counts - counts.round()) <= 1e-6 * counts).all() else None
