"""What kind features are. Each rule goes by shares of the entries, so no one cell decides."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends.kernels import structure
from sparseclust.backends.kernels.jit import read_only
from sparseclust.features.streaming import DenseFeatures, Features, scan_entries
from sparseclust.graph.normalization import reciprocal
from sparseclust.validation import Matrix, stored_values

type Kind = Literal["counts", "sparse", "measurements"]

MIN_COLUMNS = 16  # with fewer, a row's length is too much of what it says to drop it
_MAX_DENSITY = 0.75  # of counts
_SPARSE_DENSITY = 0.25  # below it, centring would drown the entries
_LEAST_DENSITY = 0.02  # below it, a dense copy would not fit
_STRAY_SHARE = 0.01  # of the entries may break a rule
_SAMPLE = 1 << 18


class ColumnTotals(NamedTuple):
    """Sums over the known cells of each column, all of shape (d,)."""

    n_nonzero: np.ndarray
    n_negative: np.ndarray
    magnitude: np.ndarray  # of the absolute values

    @classmethod
    def of(cls, features: Features | np.ndarray) -> ColumnTotals:
        """Add up validated features, which may hold NaN."""
        if isinstance(features, DenseFeatures):
            return cls(*features.total(_dense_totals))
        if not isinstance(features, csr_array):
            return cls(*_dense_totals(features))
        totals = np.zeros((features.shape[1], 3))
        structure.column_totals(read_only(features.indices), read_only(features.data), totals)
        return cls(*totals.T)

    @property
    def typical(self) -> np.ndarray:
        """The mean size of each column's non-zero entries."""
        return self.magnitude * reciprocal(self.n_nonzero)


def kind_of(features: Features | np.ndarray) -> Kind:
    """Decide how features are to be scaled.

    Parameters
    ----------
    features : validated matrix of shape (n, d)

    Returns
    -------
    {"counts", "sparse", "measurements"}
        Counts, such as words or genes, are at least 16 non-negative columns of like size that are
        often zero; they need not be whole. Sparse features are the same with signs. All others
        are measurements.

    Examples
    --------
    >>> words = np.random.default_rng(0).poisson(0.1, (100, 50)).astype(float)
    >>> kind_of(words), kind_of(-words), kind_of(words + 1)
    ('counts', 'sparse', 'measurements')
    """
    n_rows, n_columns = features.shape
    if isinstance(features, DenseFeatures):  # which knows this without another pass
        n_empty = features.profile.n_zeros + features.profile.n_missing
        if features.is_scaled or n_empty < (1 - _MAX_DENSITY) * n_rows * n_columns:
            return "measurements"
        n_rows -= features.profile.n_missing / n_columns
    elif isinstance(features, np.ndarray):
        n_rows -= np.isnan(features).sum() / n_columns
    elif features.nnz > _SPARSE_DENSITY * n_rows * n_columns:
        n_rows -= np.isnan(features.data).sum() / n_columns
    return _kind(ColumnTotals.of(features), n_rows)


def count_columns(columns: np.ndarray) -> np.ndarray:
    """Mark those of a table's (n, d) numbers that together make a matrix of counts."""
    totals = ColumnTotals.of(columns)
    is_count = (totals.n_negative <= _STRAY_SHARE * totals.n_nonzero) & ~are_outsized(totals)
    if not is_count.any() or kind_of(columns[:, is_count]) != "counts":
        is_count[:] = False
    return is_count


def are_outsized(totals: ColumnTotals) -> np.ndarray:
    """Mark the columns that are in another unit than the rest, as an income beside words is."""
    typical = totals.typical
    if not typical.any():
        return typical > 0
    least, usual = np.quantile(typical[typical > 0], [0, 0.9])
    return typical > usual * (2 if usual == least else 500)  # the commonest genes reach 200


def count_unit(features: Features) -> float | None:
    """Find what one occurrence is worth, if nearly all entries are whole multiples of it."""
    n_entries = features.nnz if isinstance(features, csr_array) else np.prod(features.shape)
    step = int(n_entries) // _SAMPLE + 1
    values = np.concatenate(scan_entries(features, lambda part: part[::step].copy()))
    if not len(values) or np.mean(values < 0) > _STRAY_SHARE:
        return None
    for unit in np.quantile(values[values > 0], [_STRAY_SHARE, 0], method="higher").tolist():
        counts = values / np.float64(unit)
        # Far from the unit, rounding makes any number pass for whole.
        is_whole = np.abs(counts - counts.round()) <= np.minimum(1e-6 * counts, 0.1)
        if is_whole.mean() >= 1 - 2 * _STRAY_SHARE:
            return unit
    return None


def are_logarithms(expression: Matrix) -> bool:
    """Tell expression that has been through ``log1p`` from counts, which are whole or large."""
    values = stored_values(expression).ravel()
    values = values[:: len(values) // _SAMPLE + 1]
    values = values[np.abs(values) > 0]
    return bool(len(values) and np.mean(values % 1 > 0) > 0.5 and np.quantile(values, 0.999) < 20)


def _kind(totals: ColumnTotals, n_rows: float) -> Kind:
    n_columns, n_entries = len(totals.n_nonzero), totals.n_nonzero.sum()
    density = n_entries / max(n_rows * n_columns, 1)
    if n_columns < MIN_COLUMNS or density > _MAX_DENSITY:
        return "measurements"
    if density > _LEAST_DENSITY:
        # Indicators beside an age and an income are often zero too.
        in_full_columns = totals.n_nonzero[totals.n_nonzero > 0.9 * n_rows].sum()
        small, large = np.quantile(totals.typical[totals.n_nonzero > 0], [0.1, 0.9])
        if in_full_columns > 0.6 * n_entries or large > 300 * small:
            return "measurements"
    if totals.n_negative.sum() <= _STRAY_SHARE * n_entries:
        return "counts"
    return "sparse" if density <= _SPARSE_DENSITY else "measurements"


def _dense_totals(rows: np.ndarray) -> np.ndarray:
    sizes = np.fmax(np.abs(rows), 0)
    return np.array([part.sum(axis=0, dtype=np.float64) for part in (sizes > 0, rows < 0, sizes)])
