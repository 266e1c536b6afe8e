"""A fitted map from features of any kind to a few columns, with rows of unit length."""

from dataclasses import dataclass, replace

import numpy as np

from sparseclust.backends import Array, Backend
from sparseclust.features.imputation import fill_missing
from sparseclust.features.kinds import Kind, kind_of
from sparseclust.features.scaling import StandardScaler, TfIdf, check_same_kind, fit_scaler
from sparseclust.features.streaming import Features, as_stream, sparse_if_small
from sparseclust.linalg.operators import as_operator
from sparseclust.linalg.svd import row_space, singular_axes

_N_OVERSAMPLES = 16
_INTERCEPT = 0.5  # a constant column, by which unit rows keep their distance from the mean


@dataclass(frozen=True)
class Reduction:
    """Filling, scaling, a truncated SVD if there are too many columns, and then unit rows.

    Examples
    --------
    >>> from sparseclust.backends import open_backend
    >>> from sparseclust.features.streaming import read_features
    >>> rng = np.random.default_rng(0)
    >>> with open_backend() as backend:
    ...     features = read_features(backend, rng.normal(size=(50, 20)), "X")
    ...     _, rows = Reduction.fit(backend, features, 4, rng)
    >>> rows.shape, bool(np.allclose(np.linalg.norm(rows, axis=1), 1))
    ((50, 4), True)
    """

    scaler: TfIdf | StandardScaler
    fill_values: np.ndarray | None = None  # (d,), for missing cells; None for zeros
    axes: np.ndarray | None = None  # (d, width), with a first row for a StandardScaler's intercept

    @classmethod
    def fit(
        cls,
        backend: Backend,
        features: Features,
        width: int,
        rng: np.random.Generator,
        n_iter: int = 3,
        kind: Kind | None = None,
    ) -> tuple[Reduction, Array]:
        """Fit to validated features; also return them reduced, to at most `width` columns."""
        kind = kind or kind_of(features)
        if kind != "measurements":
            features = sparse_if_small(fill_missing(features))
        scaler = fit_scaler(backend, features, kind)
        fitted = cls(scaler, scaler.means if isinstance(scaler, StandardScaler) else None)
        scaled = fitted._scale(backend, features)
        if scaled.shape[1] <= width:
            return fitted, fitted._project(backend, scaled)
        operator = as_operator(backend, scaled)
        basis = row_space(backend, operator, width + _N_OVERSAMPLES, rng, n_iter)
        image = operator.apply(basis)
        _, rotation = singular_axes(backend, image, width, rng)
        fitted = replace(fitted, axes=backend.to_host(backend.project(basis, rotation)))
        image = backend.project(image, rotation)  # rebound, so that two blocks are held, not three
        return fitted, backend.normalize_rows(image)

    def transform(
        self, backend: Backend, features: Features, mean_count: float | None = None
    ) -> Array:
        """Reduce other validated features, which `check_same_kind` must accept."""
        check_same_kind(self.scaler, features, mean_count)
        return self._project(backend, self._scale(backend, features))

    def _scale(self, backend: Backend, features: Features) -> Features:
        complete = fill_missing(features, self.fill_values)
        if isinstance(self.scaler, TfIdf):
            return self.scaler.transform(backend, complete)
        return self.scaler.transform(backend, complete).then(_with_intercept)

    def _project(self, backend: Backend, scaled: Features) -> Array:
        if self.axes is None:
            return backend.normalize_rows(as_stream(backend, scaled))
        return backend.normalize_rows(
            as_operator(backend, scaled).apply(backend.asarray(self.axes))
        )


def _with_intercept(rows: np.ndarray) -> np.ndarray:
    return np.hstack([np.full((len(rows), 1), _INTERCEPT, rows.dtype), rows])
