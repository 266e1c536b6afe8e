"""The decoder, for given pairs of nodes."""

import numpy as np
from numpy.typing import ArrayLike

from sparseclust.backends import threads

_PAIRS_AT_ONCE = 512  # their rows stay in cache


def score_pairs(embedding: np.ndarray, pairs: ArrayLike, n_threads: int | None) -> np.ndarray:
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

    def score(part: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", *embedding.take(part.T, axis=0))

    parts = np.array_split(pairs.astype(np.intp), len(pairs) // _PAIRS_AT_ONCE + 1)
    return np.concatenate(threads.run(score, parts, n_threads or threads.default_count())).clip(
        max=1
    )
