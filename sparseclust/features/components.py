"""Principal components, fitted on a sample and within batches. Sparse features stay sparse."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import threads
from sparseclust.backends.cpu import CpuBackend
from sparseclust.features.imputation import fill_missing, has_values
from sparseclust.features.kinds import kind_of
from sparseclust.features.scaling import LogNormalizer, StandardScaler, TfIdf, fit_scaler
from sparseclust.features.streaming import (
    DenseFeatures,
    Features,
    as_dense,
    choose_layout,
    in_memory,
    stored_entries,
)
from sparseclust.linalg.operators import as_operator, symmetric_operator
from sparseclust.linalg.svd import truncated_svd
from sparseclust.validation import Matrix

type Scaler = TfIdf | StandardScaler | LogNormalizer

_SAMPLE_ROWS, _SAMPLE_ENTRIES = 30_000, 1 << 24
_CHUNK_ENTRIES = 1 << 19


@dataclass(frozen=True)
class Components:
    """The linear map ``scale(x) @ axes - center``. A row without values becomes NaN.

    Unlike a `Reduction`, it leaves the rows their lengths, so an offset stays an offset.

    Examples
    --------
    >>> counts = csr_array(np.random.default_rng(0).poisson(0.5, (100, 40)), dtype=np.float32)
    >>> Components.fit(counts, 5, None, np.random.default_rng(0)).transform(counts).shape
    (100, 5)
    """

    scaler: Scaler
    axes: np.ndarray | None  # (d, w); None if the features are narrow enough
    center: np.ndarray  # (w,)

    @classmethod
    def fit(
        cls,
        features: Features | Matrix,
        width: int,
        batches: np.ndarray | None,
        rng: np.random.Generator,
        scaler: Scaler | None = None,
    ) -> Components:
        """Find `width` axes of what varies within batches; by default, scale as suits the kind."""
        if scaler is None:
            features = (
                as_dense(CpuBackend(), features) if isinstance(features, np.ndarray) else features
            )
            kind = kind_of(features)
            complete = features if kind == "measurements" else fill_missing(features)
            scaler = fit_scaler(CpuBackend(), complete, kind)
        sample, rows = draw_rows(features)
        scaled, axes = scale_rows(scaler, sample), None
        if scaled.shape[1] > width:
            axes = principal_axes(scaled, width, None if batches is None else batches[rows], rng)
        means = scaled.mean(axis=0, dtype=np.float64) if len(rows) else np.zeros(scaled.shape[1])
        return cls(scaler, axes, (means if axes is None else means @ axes).astype(np.float32))

    def transform(self, features: Features | Matrix, n_threads: int | None = None) -> np.ndarray:
        """Project validated features, a few rows at a time; the result is float32 on the host."""
        out = np.empty((features.shape[0], len(self.center)), np.float32)
        height = max(int(_CHUNK_ENTRIES / _entries_per_row(features)), 16)

        def project(first: int) -> None:
            span = slice(first, first + height)
            rows = _take(features, span)
            scaled = scale_rows(self.scaler, rows)
            out[span] = (scaled if self.axes is None else scaled @ self.axes) - self.center
            out[span][~has_values(rows)] = np.nan

        with threads.serial_blas():
            threads.run(project, range(0, len(out), height), n_threads or threads.default_count())
        return out


def draw_rows(features: Features | Matrix, limit: int = _SAMPLE_ROWS) -> tuple[Matrix, np.ndarray]:
    """Fetch the rows with values among a fixed random sample; also give their numbers."""
    size = min(limit, max(int(_SAMPLE_ENTRIES / _entries_per_row(features)), 2000))
    rows = np.arange(n_rows := features.shape[0])
    if size < n_rows:  # even steps could fall in with the rows of a grid
        rows = np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))
    sample = _take(features, rows if size < n_rows else slice(None))
    is_known = has_values(sample)
    return (sample, rows) if is_known.all() else (sample[is_known], rows[is_known])


def scale_rows(scaler: Scaler, rows: Matrix) -> Matrix:
    """Scale some rows in memory, and put zeros for their blanks."""
    host = CpuBackend(n_threads=1)
    if isinstance(scaler, LogNormalizer):
        return scaler(rows)
    features = rows if isinstance(rows, csr_array) else as_dense(host, rows)
    if isinstance(scaler, TfIdf):
        return in_memory(scaler.transform(host, fill_missing(features)))
    return np.nan_to_num(in_memory(scaler.transform(host, features)), copy=False)


def principal_axes(
    scaled: Matrix,
    width: int,
    batches: np.ndarray | None,
    rng: np.random.Generator,
    n_iter: int = 4,
) -> np.ndarray:
    """Find the leading right singular vectors of rows less their batch's mean, as columns."""
    host, n_rows = CpuBackend(), scaled.shape[0]
    batches = np.zeros(n_rows, np.int32) if batches is None else batches
    sizes = np.bincount(batches).clip(min=1)[:, None]

    def center(block: np.ndarray) -> np.ndarray:
        return block - host.asarray(host.group_sums(block, batches, len(sizes)) / sizes)[batches]

    features = choose_layout(
        host, scaled if isinstance(scaled, csr_array) else as_dense(host, scaled)
    )
    if isinstance(features, DenseFeatures):  # subtracting first keeps the digits
        features = as_dense(host, center(host.read(features.rows)))
    operator = symmetric_operator(n_rows, center).after(as_operator(host, features))
    with threads.serial_blas():
        axes = truncated_svd(host, operator, min(width, *scaled.shape), rng, n_iter)[2]
    return np.ascontiguousarray(axes, np.float32)


def _entries_per_row(features: Features | Matrix) -> float:
    return (
        max(stored_entries(features) / features.shape[0], 1)
        if isinstance(features, csr_array)
        else features.shape[1]
    )


def _take(features: Features | Matrix, rows: slice | np.ndarray) -> Matrix:
    return features.rows[rows] if isinstance(features, DenseFeatures) else features[rows]
