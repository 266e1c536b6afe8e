"""Arithmetic on the entries of features that are mostly or partly zeros, in either layout."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from sparseclust.features import with_values
from sparseclust.graph.normalization import row_sums
from sparseclust.streaming import DenseFeatures, Features, as_sparse

Result = TypeVar("Result")

_SMALL_CELLS = 1 << 24
_PART = 1 << 16  # entries whose temporaries stay in cache


def sparse_if_small(features: Features) -> Features:
    """Hold small features as a sparse matrix, so that their entries are transformed only once."""
    return as_sparse(features) if np.prod(features.shape) <= _SMALL_CELLS else features


def map_entries(features: Features, function: Callable[[np.ndarray], np.ndarray]) -> Features:
    """Transform each entry by a function that takes zero to zero."""
    if isinstance(features, DenseFeatures):
        return features.then(function)
    return with_values(features, function(features.data))


def scan_entries(features: Features, function: Callable[[np.ndarray], Result]) -> list[Result]:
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
