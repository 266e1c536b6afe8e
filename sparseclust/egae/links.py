"""The decoder, for given pairs of nodes."""

import numpy as np
from numpy.typing import ArrayLike

_PAIRS_AT_ONCE = 4096  # their rows stay in cache


def score_pairs(embedding: np.ndarray, pairs: ArrayLike) -> np.ndarray:
    """Compute the entries of ``Z Z'`` (Eq. 22) that the rows of `pairs` name."""
    pairs = np.asarray(pairs)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or (pairs.size and pairs.dtype.kind not in "iu"):
        raise ValueError(
            f"pairs must be integers of shape (m, 2), got {pairs.dtype} of shape {pairs.shape}."
        )
    unknown = pairs[(pairs < 0) | (pairs >= len(embedding))]
    if unknown.size:
        raise ValueError(
            f"pairs names node {unknown[0]}, but the graph has {len(embedding)} nodes."
        )
    scores = np.empty(len(pairs), embedding.dtype)
    for first in range(0, len(pairs), _PAIRS_AT_ONCE):
        part = slice(first, first + _PAIRS_AT_ONCE)
        scores[part] = np.einsum("ij,ij->i", *embedding[pairs[part].T])
    return scores.clip(max=1)
