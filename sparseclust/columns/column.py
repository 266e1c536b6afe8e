"""A column's role, and its values in their own units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sparseclust.validation import Matrix

TYPES = ("number", "date", "category", "text", "count")

type Values = dict[str, Matrix]
"""By column name: (n,) floats with NaN for a blank, or (n, len(levels)) counts, or the matrix."""


class Column(NamedTuple):
    """How one column is used."""

    name: str
    type: str  # one of TYPES, or "matrix" (also of vectors); any other type is no feature
    reason: str
    weight: float | None = None  # until the user or the encoding gives one
    levels: Sequence[str] = ()  # its categories, words or column names
    is_segmented: bool = True  # as `segment` in `count_words`, which model format 1 did not

    @property
    def is_feature(self) -> bool:
        """Whether the column reaches the fit."""
        return self.type in (*TYPES, "matrix")


def indicators(codes: np.ndarray, n_levels: int) -> csr_array:
    """Put a 1 in each row at its code, and nothing where that is -1."""
    is_known = codes >= 0
    indptr = np.concatenate([[0], np.cumsum(is_known)])
    parts = np.ones(indptr[-1], np.float32), codes[is_known], indptr
    return csr_array(parts, shape=(len(codes), n_levels))
