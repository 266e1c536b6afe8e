"""Features as estimators take them: sparse in memory, or dense and read in blocks of rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from sparseclust.backends import Array, Backend
from sparseclust.backends.streamed import Step, StreamedRows
from sparseclust.features.matrix import find_unit, remove_unit, some_rows, to_dense, with_values
from sparseclust.graph.normalization import row_sums
from sparseclust.validation import Matrix, check_finite, check_matrix, check_shape, float_type

_SPARSE_SHARE = 0.25  # with fewer non-zeros, sparse products beat dense ones
_FETCH_CELLS = 1 << 21
_SAMPLE_ROWS = 20_000
_SMALL_CELLS = 1 << 24
_PART = 1 << 16  # entries whose temporaries stay in cache


class Scaled(np.ndarray):
    """A view that marks a matrix as balanced by its maker, so that nothing scales it again."""


class Profile(NamedTuple):
    """What one pass tells of dense features."""

    lows: np.ndarray  # (d,), NaN for a column without any value
    highs: np.ndarray  # (d,)
    n_missing: int
    n_zeros: int


@dataclass(frozen=True)
class DenseFeatures:
    """Rows of float32 or float64, which may be in a file or on other machines."""

    backend: Backend
    rows: StreamedRows
    is_scaled: bool = False  # as in `Scaled`

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of nodes and of columns."""
        return self.rows.shape

    @cached_property
    def profile(self) -> Profile:
        """The range of each column, and the numbers of special cells."""
        lows, highs, n_missing, n_zeros = zip(*self.backend.scan(_profile, self.rows), strict=True)
        return Profile(np.fmin.reduce(lows), np.fmax.reduce(highs), sum(n_missing), sum(n_zeros))

    def then(self, step: Step) -> DenseFeatures:
        """Transform rows as they are read."""
        return replace(self, rows=self.rows.then(step))

    def per_row(self, function: Step) -> np.ndarray:
        """Compute something small for each row, on the host."""
        return np.concatenate(self.backend.scan(function, self.rows))

    def total(self, function: Step) -> np.ndarray:
        """Add up something small over all rows, on the host."""
        return np.sum(self.backend.scan(function, self.rows), axis=0)

    @cached_property
    def column_means(self) -> np.ndarray:
        """The mean of the rows, in float64."""
        return self.total(lambda rows: rows.sum(axis=0, dtype=np.float64)) / self.shape[0]


type Features = csr_array | DenseFeatures


def read_features(backend: Backend, X: Any, name: str, *, allow_missing: bool = False) -> Features:
    """Validate a matrix as `check_matrix` does, without copying a dense one."""
    array = check_shape(X, name, keep_lazy=True)
    if issparse(array):
        return check_matrix(array, name, allow_missing=allow_missing)
    dtype = float_type(array.dtype)
    features = DenseFeatures(backend, backend.open_rows(array), isinstance(X, Scaled))
    if array.dtype != dtype:
        features = features.then(lambda rows: rows.astype(dtype))
    lows, highs, n_missing, _ = features.profile
    if np.isinf([lows, highs]).any() or (n_missing and not allow_missing):
        is_wrong = np.isinf if allow_missing else lambda rows: ~np.isfinite(rows)
        row = int(features.per_row(lambda rows: is_wrong(rows).any(axis=1)).argmax())
        check_finite(features.rows[row : row + 1], name, allow_missing, first_row=row)
    return features


def unit_of(features: Features) -> float:
    """Do `find_unit`."""
    return find_unit(_extremes(features))


def is_non_negative(features: Features) -> bool:
    """Tell whether no entry is below zero. Missing cells do not count."""
    return bool(np.fmin.reduce(_extremes(features), axis=None, initial=0) >= 0)


def stored_entries(features: Features) -> int:
    """Count the entries that are held in memory as a sparse matrix."""
    return 0 if isinstance(features, DenseFeatures) else features.nnz


def has_missing(features: Features) -> bool:
    """Tell whether any cell is NaN."""
    if isinstance(features, DenseFeatures):
        return features.profile.n_missing > 0
    return bool(np.isnan(features.data.max(initial=0)))


def without_unit(features: Features, unit: float) -> Features:
    """Do `remove_unit`."""
    if isinstance(features, DenseFeatures):
        return features if unit == 1 else features.then(lambda rows: rows / unit)
    return remove_unit(features, unit)


def choose_layout(backend: Backend, features: Features) -> Features:
    """Store features as sparse or dense by content, so that the given format cannot matter."""
    n_cells = features.shape[0] * features.shape[1]
    if isinstance(features, DenseFeatures):
        n_filled = n_cells if features.is_scaled else n_cells - features.profile.n_zeros
    elif (n_filled := np.count_nonzero(features.data != 0)) < features.nnz:
        features = features.copy()
        features.eliminate_zeros()
    return (
        as_dense(backend, features) if n_filled > _SPARSE_SHARE * n_cells else as_sparse(features)
    )


def as_sparse(features: Features) -> csr_array:
    """Hold the non-zero cells in memory."""
    if isinstance(features, DenseFeatures):
        return vstack(features.backend.scan(csr_array, features.rows), format="csr")
    return features


def as_dense(backend: Backend, features: Features | np.ndarray) -> DenseFeatures:
    """Stream any validated matrix."""
    if isinstance(features, DenseFeatures):
        return features
    return DenseFeatures(backend, backend.open_rows(to_dense(features, features.dtype)))


def as_block(backend: Backend, features: Features) -> Array:
    """Put all cells on the backend, in the working precision. May not copy."""
    if isinstance(features, DenseFeatures):
        return backend.read(features.rows)
    return backend.asarray(to_dense(features, backend.dtype))


def as_stream(backend: Backend, features: Features) -> Array:
    """Make features a first argument for the backend's operations on rows."""
    return backend.stream(as_dense(backend, features).rows)


def in_memory(features: Features) -> Matrix:
    """Bring all cells to the host, for work that cannot stream. May not copy."""
    return features.rows[:] if isinstance(features, DenseFeatures) else features


def select_columns(features: Features, columns: np.ndarray) -> Features:
    """Keep some columns."""
    if isinstance(features, DenseFeatures):
        return features.then(lambda rows: rows.take(columns, axis=1))
    return features[:, columns]


def select_cells(features: Features, nodes: np.ndarray, columns: np.ndarray) -> Features:
    """Fetch some columns of a few rows; dense ones in parts, so that no other column is held."""
    if not isinstance(features, DenseFeatures):
        return features[nodes][:, columns]
    fetched = np.empty((len(nodes), len(columns)), features.rows.dtype)
    n_parts = len(nodes) * features.shape[1] // _FETCH_CELLS + 1
    for part in np.array_split(np.argsort(nodes), min(n_parts, len(nodes))):
        fetched[part] = features.rows[nodes[part]].take(columns, axis=1)
    return replace(as_dense(features.backend, fetched), is_scaled=features.is_scaled)


def sample_rows(features: DenseFeatures, columns: np.ndarray) -> np.ndarray:
    """Fetch some columns of random rows: of all rows, up to a few million cells."""
    n_rows = features.shape[0]
    size = np.clip(4 * _FETCH_CELLS // features.shape[1], 1000, _SAMPLE_ROWS)
    return in_memory(select_cells(features, some_rows(n_rows, size), columns))


def sparse_if_small(features: Features) -> Features:
    """Hold small features as a sparse matrix, so that their entries are transformed only once."""
    return as_sparse(features) if np.prod(features.shape) <= _SMALL_CELLS else features


def map_entries(features: Features, function: Callable[[np.ndarray], np.ndarray]) -> Features:
    """Transform each entry by a function that takes zero to zero."""
    if isinstance(features, DenseFeatures):
        return features.then(function)
    return with_values(features, function(features.data))


def scan_entries[Result](
    features: Features, function: Callable[[np.ndarray], Result]
) -> list[Result]:
    """Apply a function to successive parts of the entries that are not zero; some may be empty."""
    if isinstance(features, DenseFeatures):
        return features.backend.scan(lambda rows: function(rows[rows != 0]), features.rows)
    return [function(features.data[at : at + _PART]) for at in range(0, features.nnz + 1, _PART)]


def row_totals(features: Features) -> np.ndarray:
    """Sum each row in float64."""
    if isinstance(features, DenseFeatures):
        return features.per_row(lambda rows: rows.sum(axis=1, dtype=np.float64))
    return row_sums(features)


def column_totals(features: Features) -> np.ndarray:
    """Sum each column in float64."""
    if isinstance(features, DenseFeatures):
        return features.total(lambda rows: rows.sum(axis=0, dtype=np.float64))
    return np.bincount(features.indices, features.data, features.shape[1])


def _profile(rows: np.ndarray) -> Profile:
    counts = (np.count_nonzero(is_special) for is_special in (np.isnan(rows), rows == 0))
    return Profile(np.fmin.reduce(rows), np.fmax.reduce(rows), *map(int, counts))


def _extremes(features: Features) -> np.ndarray:
    """Give values among which are the least and the greatest."""
    if isinstance(features, DenseFeatures):
        return np.array([features.profile.lows, features.profile.highs])
    return features.data
