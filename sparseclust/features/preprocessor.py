"""Features as a probabilistic model takes them: centred coordinates, and any damped counts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparseclust.backends import Array, Backend
from sparseclust.features.imputation import fill_missing, known_shares
from sparseclust.features.kinds import kind_of
from sparseclust.features.reduction import Reduction
from sparseclust.features.streaming import (
    Features,
    map_entries,
    row_totals,
    scan_entries,
    sparse_if_small,
)

MAX_WIDTH = 192
_LEADING_WIDTH = 64


class Attributes(NamedTuple):
    """The features of some nodes, ready for use."""

    coordinates: Array  # (n, width), centred; a row shrinks with the share of it that is missing
    n_leading: int  # the first columns, which hold most of what the features say
    known: np.ndarray  # (n,), the share of each row that was given
    counts: Features | None  # (n, d), log2(1 + x / mean entry); None unless the features are counts


@dataclass(frozen=True)
class Preprocessor:
    """The fitted map from validated features, which may hold NaN, to `Attributes`.

    Examples
    --------
    >>> from sparseclust.backends import open_backend
    >>> from sparseclust.features.streaming import read_features
    >>> with open_backend() as backend:
    ...     X = read_features(backend, [[1, 2], [3, np.nan], [5, 0]], "X", allow_missing=True)
    ...     _, attributes = Preprocessor.fit(backend, X, np.random.default_rng(0))
    >>> attributes.known.tolist(), attributes.counts
    ([1.0, 0.5, 1.0], None)
    """

    reduction: Reduction
    center: np.ndarray  # (width,)
    n_leading: int
    mean_count: float | None  # of the entries that are not zero; None unless they are counts

    @classmethod
    def fit(
        cls,
        backend: Backend,
        features: Features,
        rng: np.random.Generator,
        width: int = MAX_WIDTH,
        n_iter: int = 2,
    ) -> tuple[Preprocessor, Attributes]:
        """Fit to features; also return them transformed, with at most `width` coordinates."""
        kind, known, mean_count = kind_of(features), known_shares(features), None
        if kind == "counts":
            features = sparse_if_small(fill_missing(features))
            lengths, n_entries = row_totals(features), sum(scan_entries(features, len))
            mean_count = float(lengths.clip(min=0).sum() / max(n_entries, 1)) or 1.0
            known = known * (lengths > 0)  # a text without words is a missing text
        reduction, rows = Reduction.fit(backend, features, width, rng, n_iter, kind)
        center = backend.cross(backend.asarray(known[:, None]), rows)[0] / max(known.sum(), 1e-9)
        n_leading = len(center) if reduction.axes is None else min(len(center), _LEADING_WIDTH)
        fitted = cls(reduction, center, n_leading, mean_count)
        return fitted, fitted._attributes(backend, features, rows, known)

    def transform(self, backend: Backend, features: Features) -> Attributes:
        """Transform the features of other nodes."""
        rows = self.reduction.transform(backend, features, self.mean_count)
        return self._attributes(backend, features, rows, known_shares(features))

    def _attributes(
        self, backend: Backend, features: Features, rows: Array, known: np.ndarray
    ) -> Attributes:
        counts, dtype = None, backend.dtype
        if (unit := self.mean_count) is not None:
            counts = map_entries(
                sparse_if_small(fill_missing(features, self.reduction.fill_values)),
                lambda x: np.log2(1 + x.clip(min=0) / unit).astype(dtype, copy=False),
            )
            known = known * (row_totals(counts) > 0)
        center, shares = backend.asarray(self.center), backend.asarray(known[:, None])
        centered = backend.map_rows(lambda rows, share: (rows - center) * share, rows, shares)
        return Attributes(centered, self.n_leading, known, counts)
