"""The scalers: tf-idf for counts, logarithms for genes, and standardisation for measurements."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import Backend
from sparseclust.features.kinds import ColumnTotals, Kind, are_outsized, count_unit
from sparseclust.features.matrix import with_values
from sparseclust.features.streaming import (
    DenseFeatures,
    Features,
    as_dense,
    has_missing,
    map_entries,
    sample_rows,
    sparse_if_small,
)
from sparseclust.graph.normalization import reciprocal, row_norms, row_sums, scale_entries
from sparseclust.validation import Matrix, stored_values

_PROBED_COLUMNS, _PROBED_ROWS = 32, 200
_LEAST_PROBED = 20  # entries, of which fewer could be of any kind


@dataclass(frozen=True)
class TfIdf:
    """Unit rows of ``log1p(x / count_unit) * idf``. What is weighted already gets unit rows only.

    Examples
    --------
    >>> TfIdf.fit(csr_array([[2.0, 2], [4, 0], [2, 0]])).count_unit
    2.0
    """

    count_unit: float | None  # what one occurrence is worth; None if the values are not whole
    weights: np.ndarray  # (d,)

    @classmethod
    def fit(cls, features: Features) -> TfIdf:
        """Fit to validated features without NaN."""
        totals, unit = ColumnTotals.of(features), count_unit(features)
        if unit is not None:
            return cls(unit, 1 + np.log((1 + features.shape[0]) / (1 + totals.n_nonzero)))
        weights, typical = np.ones(features.shape[1]), totals.typical
        if (is_outsized := are_outsized(totals)).any():
            weights[is_outsized] = np.median(typical[typical > 0]) / typical[is_outsized]
        return cls(None, weights)

    def term_frequencies(self, features: Features) -> Features:
        """Damp the entries, if they are counts."""
        if (unit := self.count_unit) is None:
            return features
        return map_entries(features, lambda x: np.copysign(np.log1p(np.abs(x) / unit), x))

    def transform(self, backend: Backend, features: Features) -> Features:
        """Weight the entries, and scale rows to unit length."""
        features = self.term_frequencies(sparse_if_small(features))
        weights, dtype = self.weights, backend.dtype
        if isinstance(features, DenseFeatures):
            return features.then(lambda rows: _unit_rows(np.multiply(rows, weights, dtype=dtype)))
        return scale_entries(features, reciprocal(row_norms(features, weights)), weights, dtype)


@dataclass(frozen=True)
class LogNormalizer:
    """The map ``x -> min(log1p(depth * x / sum(x)), ceilings) * weights``. Zeros stay zeros.

    Examples
    --------
    >>> scaler = LogNormalizer(10, True, np.ones(2), np.full(2, np.inf))
    >>> np.expm1(scaler(np.array([[1.0, 4]]))).round().tolist()
    [[2.0, 8.0]]
    """

    depth: float | None  # None leaves each cell its own
    takes_logs: bool
    weights: np.ndarray  # (d,); 0 for a gene that is left out
    ceilings: np.ndarray  # (d,)

    def __call__(self, rows: Matrix) -> Matrix:
        """Scale rows in memory, in float32. A blank counts as zero."""
        sparse = rows if isinstance(rows, csr_array) else None
        values = stored_values(rows).astype(np.float32)
        values = (
            np.fmax(values, 0, out=values) if self.takes_logs else np.nan_to_num(values, copy=False)
        )
        if self.depth:
            factors = (self.depth * reciprocal(self.depths(rows))).astype(np.float32)
            values *= (
                factors[:, None] if sparse is None else np.repeat(factors, np.diff(sparse.indptr))
            )
        if self.takes_logs:
            np.log1p(values, out=values)
        genes = slice(None) if sparse is None else sparse.indices
        np.minimum(values, self.ceilings.astype(np.float32)[genes], out=values)
        values *= self.weights.astype(np.float32)[genes]
        return with_values(rows, values)

    @staticmethod
    def depths(rows: Matrix) -> np.ndarray:
        """Add up each cell's counts."""
        counts = with_values(rows, np.fmax(stored_values(rows), 0))
        return row_sums(counts) if isinstance(counts, csr_array) else counts.sum(axis=1)


@dataclass(frozen=True)
class Softening:
    """The map ``x -> median + scale * arcsinh((x - median) / scale)`` on columns with outliers.

    It is nearly linear within a scale of the median, and keeps one slip or a long tail from
    being all of a column's variance.
    """

    columns: np.ndarray  # (s,)
    medians: np.ndarray  # (s,)
    scales: np.ndarray  # (s,)
    limit: float = 30.0  # scales from the median, beyond which all values are alike

    @classmethod
    def fit(cls, sample: np.ndarray, columns: np.ndarray) -> Softening:
        """Fit to a sample of these columns."""
        medians = _quantiles(sample, 0.5)
        deviations = np.abs(sample - medians)
        scales = 2 * _quantiles(np.where(deviations > 0, deviations, np.nan), 0.9)
        varies = scales > 0
        return cls(columns[varies], medians[varies], scales[varies])

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        offsets = (rows[:, self.columns] - self.medians) / self.scales
        softened = rows.copy()
        pulled_in = np.arcsinh(offsets.clip(-self.limit, self.limit))
        softened[:, self.columns] = self.medians + self.scales * pulled_in
        return softened


@dataclass(frozen=True)
class StandardScaler:
    """The map ``x -> (soften(x) - means) * factors``, to rows with a mean square length of one.

    Each column loses its unit, unless the columns share one: see `shared_spreads`. NaN passes.

    Examples
    --------
    >>> from sparseclust.backends import open_backend
    >>> with open_backend() as backend:
    ...     scaler = StandardScaler.fit(as_dense(backend, np.array([[0.0, 10], [2, 30]])))
    >>> scaler.means.tolist(), (scaler.factors * 2**0.5).round(6).tolist()
    ([1.0, 20.0], [1.0, 0.1])
    """

    means: np.ndarray  # (d,)
    factors: np.ndarray  # (d,)
    softening: Softening | None = None

    @classmethod
    def fit(cls, features: DenseFeatures) -> StandardScaler:
        """Fit to validated features. Those that are scaled already get one factor for all."""
        means, spreads = _moments(features)
        if features.is_scaled:
            return cls(means, np.full(len(means), 1 / (np.linalg.norm(spreads) or 1)))
        lows, highs, *_ = features.profile
        farthest = np.sqrt(2 * np.log(features.shape[0])) + 1  # that a Gaussian's values get
        reach = np.fmax(highs - means, means - lows) * reciprocal(spreads)
        softening = None
        if len(tailed := np.flatnonzero(reach > farthest)):
            softening = Softening.fit(sample_rows(features, tailed), tailed)
            features = features.then(softening)
            means, spreads = _moments(features)
        kept = shared_spreads(features, means, spreads)
        return cls(means, kept * reciprocal(spreads) / (np.linalg.norm(kept) or 1), softening)

    def transform(self, backend: Backend, features: Features | np.ndarray) -> DenseFeatures:
        """Scale rows as they are read."""
        dense, dtype = as_dense(backend, features), backend.dtype

        def scale(rows: np.ndarray) -> np.ndarray:
            offsets = (self.softening(rows) if self.softening else rows) - self.means
            return np.multiply(offsets, self.factors, out=np.empty(rows.shape, dtype))

        return replace(dense.then(scale), is_scaled=True)


def fit_scaler(backend: Backend, features: Features, kind: Kind) -> TfIdf | StandardScaler:
    """Fit the scaler that suits a kind of features."""
    if kind == "measurements":
        return StandardScaler.fit(as_dense(backend, features))
    return TfIdf.fit(features)


def check_same_kind(
    scaler: TfIdf | StandardScaler, features: Features, mean_count: float | None = None
) -> None:
    """Refuse new features that were plainly prepared in another way than the fitted ones.

    `mean_count` is the mean entry of the fitted features, if those were counts, whole or not.
    """
    first = (
        features[:_PROBED_ROWS] if isinstance(features, csr_array) else features.rows[:_PROBED_ROWS]
    )
    values = stored_values(first)[np.abs(stored_values(first)) > 0]
    if len(values) < _LEAST_PROBED:
        return
    are_counts, fault = values.min() > 0 and not (values % 1).any(), None
    if isinstance(scaler, StandardScaler):
        is_centered = np.linalg.norm(scaler.means * scaler.factors) < 0.05
        if is_centered and are_counts and len(values) < 0.9 * np.prod(first.shape):
            fault = "centred values", "counts"
    elif (mean_count or scaler.count_unit) and np.mean(values < 0) > 0.1:
        fault = "counts", "signed values, such as scaled ones"
    elif scaler.count_unit:
        multiples = values / np.float64(scaler.count_unit)
        if not are_counts and np.mean(np.abs(multiples - multiples.round()) > 1e-3) > 0.5:
            fault = "whole counts", "fractions, such as weighted or normalised values"
    elif mean_count and are_counts and not 0.5 < values.mean() / mean_count < 2:
        fault = "weighted or normalised values", "whole counts"
    if fault:
        raise ValueError("The model was fitted on {}, but the new features are {}.".format(*fault))


def shared_spreads(features: DenseFeatures, means: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Choose the standard deviation that each column keeps: 1 for all, unless they share a unit.

    Standardising leaves only the correlations. That loses nothing where columns correlate, and
    everything where they do not, as in an embedding or in principal components. So with the
    columns in the order of their spreads, a step from one to the next is kept to the degree that

    - there are several columns, half of which have nearly one spread;
    - they hardly correlate; and
    - the step is small: a large one is a change of unit.

    All of this is continuous in the data, and blind to the order of the columns.
    """
    order = np.argsort(spreads, kind="stable")[np.count_nonzero(spreads == 0) :]
    kept = (spreads > 0).astype(np.float64)
    if len(order) <= 3:
        return kept
    logs = np.log(spreads[order])
    sharing = np.interp(len(order), [3, 8], [0, 1])
    sharing *= np.interp(np.median(np.abs(logs - np.median(logs))), [0.35, 0.7], [1, 0])
    steps = np.diff(logs, prepend=logs[0])
    if not sharing or not steps.any():
        return kept
    probed = order[np.unique(np.linspace(0, len(order) - 1, _PROBED_COLUMNS).astype(int))]
    sample = (sample_rows(features, probed) - means[probed]) / spreads[probed]
    sharing *= np.interp(_typical_correlation(np.nan_to_num(sample)), [0.05, 0.1], [1, 0])
    beliefs = np.interp(steps, np.log([3, 6]), [1, 0])
    kept[order] = np.exp(np.cumsum(sharing * beliefs * steps))
    return kept


def _typical_correlation(standardized: np.ndarray) -> float:
    """Estimate the deviation of the columns' correlations, less what chance gives."""
    n_rows, n_columns = standardized.shape
    pairs = (standardized.T @ standardized)[np.triu_indices(n_columns, 1)] / n_rows
    deviation = np.median(np.abs(pairs)) / 0.6745
    chance = (1 + 2.5 / len(pairs) ** 0.5) / n_rows**0.5  # with a margin for the median's error
    return max(deviation**2 - chance**2, 0) ** 0.5


def _moments(features: DenseFeatures) -> tuple[np.ndarray, np.ndarray]:
    """Find the mean and the standard deviation of each column's known cells."""
    total, n_known = np.sum, np.array([features.shape[0]])
    if has_missing(features):
        total, n_known = np.nansum, features.total(lambda rows: (~np.isnan(rows)).sum(axis=0))
    shares, dtype = reciprocal(n_known), features.rows.dtype
    means = (features.total(lambda rows: total(rows, 0, np.float64)) * shares).astype(dtype)
    ranges = np.nan_to_num(features.profile.highs - features.profile.lows)
    units = np.where(ranges > 0, ranges, 1)  # in which no square over- or underflows
    squares = features.total(lambda rows: total(np.square((rows - means) / units), 0, np.float64))
    return means, np.sqrt(squares * shares) * ranges


def _quantiles(sample: np.ndarray, share: float) -> np.ndarray:
    """Do ``np.nanquantile(method="lower")`` by column, which NumPy does in a slow loop."""
    ranks = (share * ((~np.isnan(sample)).sum(axis=0) - 1)).astype(int)
    return np.sort(sample, axis=0)[ranks, np.arange(sample.shape[1])]


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return rows / np.where(lengths > 0, lengths, 1)[:, None]
