"""An undirected graph from a list of edges."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array


class Tally(NamedTuple):
    """What a list of edges held beside plain pairs."""

    repeats: int
    reciprocal_pairs: int
    loops: int
    zero_weights: int


def graph_of_edges(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, n_nodes: int
) -> tuple[csr_array, Tally]:
    """Build a graph without loops, by the rule of `check_adjacency`, and count what it merged.

    Repeats in one direction add up; a pair then takes the larger weight of its two directions.

    Examples
    --------
    >>> edges = np.array([0, 0, 1, 1]), np.array([1, 1, 0, 1]), np.array([1.0, 2, 5, 9])
    >>> graph, tally = graph_of_edges(*edges, n_nodes=2)
    >>> graph.toarray().tolist(), tally
    ([[0.0, 5.0], [5.0, 0.0]], Tally(repeats=1, reciprocal_pairs=1, loops=1, zero_weights=0))
    """
    is_kept = sources != targets
    n_loops, n_zeros = len(sources) - np.count_nonzero(is_kept), 0
    if weights is not None:
        n_zeros = int(np.count_nonzero(is_kept & (weights == 0)))
        is_kept &= weights != 0
    # Sorting one key an edge brings repeats, and then the two directions, side by side.
    keys = np.minimum(sources, targets).astype(np.int64)
    keys <<= 32
    keys |= np.maximum(sources, targets).astype(np.int32, copy=False) << 1 | (sources > targets)
    if n_loops or n_zeros:
        keys, weights = keys[is_kept], None if weights is None else weights[is_kept]
    if weights is None:
        keys.sort()
        weights = np.ones(len(keys), np.float32)
    else:
        order = keys.argsort()
        keys, weights = keys[order], weights[order].astype(np.float64, copy=False)
    n_given = len(keys)
    keys, weights = _merge(keys, weights, np.add)
    n_directed = len(keys)
    keys >>= 1
    keys, weights = _merge(keys, weights, np.maximum)
    tally = Tally(n_given - n_directed, n_directed - len(keys), int(n_loops), n_zeros)
    return _mirrored(keys, weights, n_nodes), tally


def _merge(keys: np.ndarray, weights: np.ndarray, rule: np.ufunc) -> tuple[np.ndarray, np.ndarray]:
    """Combine the weights of equal keys, which are sorted."""
    is_first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    if not len(later := np.flatnonzero(~is_first)):
        return keys, weights
    merged = weights[is_first]
    rule.at(merged, later - np.arange(1, len(later) + 1), weights[later])
    return keys[is_first], merged


def _mirrored(keys: np.ndarray, weights: np.ndarray, n_nodes: int) -> csr_array:
    """Make the symmetric matrix whose upper triangle has the keys ``row << 31 | column``."""
    indptr = np.searchsorted(keys, np.arange(n_nodes + 1) << 31)
    index_type = np.int32 if len(keys) < 2**30 else np.int64
    parts = weights, (keys & (2**31 - 1)).astype(index_type), indptr.astype(index_type)
    upper = csr_array(parts, shape=(n_nodes, n_nodes))
    return upper + upper.T
