"""Passes over memberships that keep only each node's likeliest clusters, on the host."""

from typing import Any

import numpy as np

from sparseclust.backends.kernels import simd
from sparseclust.backends.kernels.jit import inlined, kernel, summing_kernel
from sparseclust.backends.kernels.modularity import Graph

Top = tuple[np.ndarray, np.ndarray]
"""Clusters (int32) and their shares (float32), of shape (n, m), from the likeliest down.

A share of zero ends a row.
"""

WIDTH = 8  # clusters that a node keeps, which fill a vector; up to so many, nothing is left out

_FLOOR = -30.0  # of a logit, below the largest: products stay clear of slow subnormal numbers
_LOOKAHEAD = np.uint64(24)  # entries between a prefetch and its use
_NEGLIGIBLE = 1e-4  # a share that is not worth the time to pass on
_LEAST_STORED = 1e-6
_LEAST_WEIGHT = 1e-30  # a smaller one could vanish in a product, and so be listed twice
_N_CONTENDERS = 32  # after so many values, few still enter the top, and a branch is predictable


@inlined
def _largest(values: np.ndarray, clusters: np.ndarray, count: int) -> tuple[Any, Any]:
    """Give vectors of the largest among the first values, falling, and of their clusters.

    This is an insertion sort without branches. Lanes that are left over hold minus infinity.
    """
    names = simd.zeros(values, WIDTH)
    top = simd.add(names, -np.inf)
    for place in range(np.uint64(count)):
        value = values[place]
        if place < _N_CONTENDERS or value > simd.lane(top, WIDTH - 1):
            above = simd.shift_in(np.inf, top)
            entering = simd.where_less(above, value, simd.shift_in(0, names), clusters[place])
            names = simd.where_less(top, value, entering, names)
            top = simd.where_less(top, value, simd.where_less(above, value, above, value), top)
    return top, names


@inlined
def _write_row(shares: Any, clusters: Any, count: int, out: Top, row: int) -> None:
    for place in range(min(count, out[0].shape[1])):
        out[0][row, place] = np.int32(simd.lane(clusters, place))
        out[1][row, place] = simd.lane(shares, place)


@inlined
def _exp(logits: Any) -> Any:
    """Compute ``exp(max(x, _FLOOR))`` for a vector of ``x <= 0``, as ``exp(x / 32) ** 32``."""
    x = simd.multiply(simd.where_less(logits, _FLOOR, _FLOOR, logits), 1 / 32)
    series = simd.multiply_add(x, 1 / 9, 1)
    for term in range(8, 0, -1):
        series = simd.multiply_add(simd.multiply(x, 1 / term), series, 1)
    for _ in range(5):
        series = simd.multiply(series, series)
    return series


@inlined
def _write_softmax(
    logits: np.ndarray, clusters: np.ndarray, count: int, rest: float, out: Top, row: int
) -> None:
    """Write the largest shares of the first logits, which have a vector's room after them.

    `rest` is the sum of ``exp(logit)`` over the clusters that are not listed.
    """
    top, names = _largest(logits, clusters, count)
    largest, totals = simd.lane(top, 0), simd.zeros(logits, WIDTH)
    simd.store(logits, count, simd.add(totals, -np.inf))
    for first in range(0, count, WIDTH):
        totals = simd.add(totals, _exp(simd.subtract(simd.load(logits, first, top), largest)))
    total = simd.sum_lanes(totals) + (rest * np.exp(min(-largest, -_FLOOR)) if rest > 0 else 0)
    _write_row(simd.multiply(_exp(simd.subtract(top, largest)), 1 / total), names, count, out, row)


@inlined
def _add(sums: np.ndarray, found: np.ndarray, count: int, cluster: int, amount: float) -> int:
    """Add a positive amount to a cluster's sum, list the cluster if it is new, and count those."""
    found[np.uint32(count)] = cluster
    count += sums[np.uint32(cluster)] == 0
    sums[np.uint32(cluster)] += amount
    return count


@inlined
def _add_row(
    top: Top, row: int, weight: float, sums: np.ndarray, found: np.ndarray, count: int
) -> int:
    """Do `_add` for a multiple of one node's shares."""
    for place in range(top[0].shape[1]):
        if top[1][row, place] < _NEGLIGIBLE or weight < _LEAST_WEIGHT:
            break
        count = _add(sums, found, count, top[0][row, place], weight * top[1][row, place])
    return count


@inlined
def _read_own(
    own: Top, row: int, priors: np.ndarray, found: np.ndarray, logits: np.ndarray
) -> tuple[int, float, float]:
    """List a row's clusters and their log shares; give their count, and two figures of the others.

    Those share the row's remainder as they do the priors: the figures are the sum of their priors,
    and the factor from a prior to a share.
    """
    count, remainder, unlisted = 0, 1.0, 1.0
    while count < own[0].shape[1] and own[1][row, count] > 0:
        found[count], logits[count] = own[0][row, count], np.log(own[1][row, count])
        remainder, unlisted = remainder - own[1][row, count], unlisted - priors[own[0][row, count]]
        count += 1
    return count, unlisted, max(remainder, 1e-13) / max(unlisted, 1e-9)


@kernel
def top_softmax(logits: np.ndarray, out: Top) -> None:
    """Write the largest shares ``exp(x) / sum(exp(x))`` of each row."""
    n_clusters = logits.shape[1]
    own, clusters = np.empty(n_clusters + WIDTH, np.float32), np.empty(n_clusters, np.int32)
    for cluster in range(n_clusters):
        clusters[cluster] = cluster
    for row in range(len(logits)):
        for cluster in range(n_clusters):
            own[cluster] = logits[row, cluster]
        _write_softmax(own, clusters, n_clusters, 0.0, out, row)


@kernel
def mix_rows(
    first: Top, second: Top, share: float, n_clusters: int, out: Top, start: int, stop: int
) -> None:
    """Write ``share * first + (1 - share) * second`` to rows of zeros."""
    sums, found = np.zeros(n_clusters, np.float32), np.empty(n_clusters + 1, np.int32)
    shares = np.empty(n_clusters, np.float32)
    for row in range(start, stop):
        count = _add_row(first, row, share, sums, found, 0)
        count = _add_row(second, row, 1 - share, sums, found, count)
        for place in range(count):
            cluster = np.uint32(found[place])
            shares[place], sums[cluster] = sums[cluster], 0
        top, names = _largest(shares, found, count)
        _write_row(top, names, count, out, row)


@kernel
def update_dense_rows(
    odds: np.ndarray, damping: np.ndarray, own: Top, log_priors: np.ndarray, out: Top
) -> None:
    """Write ``own * exp(damping * odds)``, normalised. `odds` may have spare columns."""
    n_clusters, priors = len(log_priors), np.exp(log_priors)
    found, own_logits = np.empty(n_clusters, np.int32), np.empty(n_clusters, np.float32)
    logits, clusters = np.empty(n_clusters + WIDTH, np.float32), np.empty(n_clusters, np.int32)
    for cluster in range(n_clusters):
        clusters[cluster] = cluster
    for row in range(len(odds)):
        n_own, _, factor = _read_own(own, row, priors, found, own_logits)
        log_factor, least = np.log(np.float32(factor)), own_logits[n_own - 1] if n_own else 0
        for cluster in range(n_clusters):
            logits[cluster] = min(log_factor + log_priors[cluster], least)
        for place in range(n_own):
            logits[found[place]] = own_logits[place]
        for cluster in range(n_clusters):
            logits[cluster] += damping[row] * odds[row, cluster]
        _write_softmax(logits, clusters, n_clusters, 0.0, out, row)


@kernel
def update_rows(
    graph: Graph,
    messages: Top,
    affinities: Graph,
    damping: np.ndarray,
    own: Top,
    log_priors: np.ndarray,
    out: Top,
    start: int,
    stop: int,
) -> None:
    """Do `update_dense_rows` for ``odds = graph @ messages @ affinities``, on rows of zeros.

    A row visits only the clusters that its neighbours name, so their number costs nothing.
    """
    indptr, indices, weights = graph
    n_clusters, priors = len(log_priors), np.exp(log_priors)
    sums, heard = np.zeros(n_clusters, np.float32), np.empty(n_clusters + 1, np.int32)
    odds, found = np.zeros(n_clusters, np.float32), np.empty(n_clusters + 1, np.int32)
    logits, last_row = np.empty(n_clusters + WIDTH, np.float32), np.empty(n_clusters, np.int32)
    last_row[:] = -1  # in which a cluster was listed
    last, line = np.uint64(max(len(indices) - 1, 0)), simd.zeros(messages[1], 4)
    for row in range(np.uint64(start), np.uint64(stop)):
        n_heard = 0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + np.uint64(1)])):
            coming = indices[min(entry + _LOOKAHEAD, last)] * np.int64(messages[0].shape[1])
            simd.prefetch(messages[0], coming, line)
            simd.prefetch(messages[1], coming, line)
            other, weight = np.uint32(indices[entry]), weights[entry]
            n_heard = _add_row(messages, other, weight, sums, heard, n_heard)

        n_own, unlisted, factor = _read_own(own, row, priors, found, logits)
        for place in range(n_own):
            last_row[found[place]] = row
        count = n_own
        for position in range(n_heard):
            source = np.uint32(heard[position])
            amount, sums[source] = np.float32(damping[row]) * sums[source], 0
            first, after = np.uint64(affinities[0][source]), np.uint64(affinities[0][source + 1])
            for entry in range(first, after):
                cluster = np.uint32(affinities[1][entry])
                found[np.uint32(count)] = cluster
                count += last_row[cluster] != np.int32(row)
                last_row[cluster] = row
                odds[cluster] += amount * affinities[2][entry]

        log_factor, least = np.log(np.float32(factor)), logits[n_own - 1] if n_own else 0
        for place in range(np.uint64(n_own), np.uint64(count)):
            cluster = np.uint32(found[place])
            logits[place] = min(log_factor + log_priors[cluster], least)
            unlisted -= priors[cluster]
        for place in range(np.uint64(count)):
            cluster = np.uint32(found[place])
            logits[place], odds[cluster] = logits[place] + odds[cluster], 0
        unheard = factor * unlisted * (count < n_clusters)  # of which no neighbour spoke
        _write_softmax(logits, found, count, unheard, out, row)


@kernel
def compress_rows(top: Top, numbers: np.ndarray, out: Graph) -> None:
    """Write the shares as a CSR matrix, with clusters under their new `numbers`; -1 drops one."""
    indptr, indices, data = out
    count = indptr[0] = 0
    for row in range(len(top[0])):
        for place in range(top[0].shape[1]):
            indices[count], data[count] = numbers[top[0][row, place]], top[1][row, place]
            count += (data[count] > _LEAST_STORED) & (indices[count] >= 0)
        indptr[row + 1] = count


@kernel
def spread_rows(top: Top, out: np.ndarray) -> None:
    """Add the shares to `out`, which has a column for each cluster."""
    for row in range(len(out)):
        for place in range(top[0].shape[1]):
            out[row, top[0][row, place]] += top[1][row, place]


@summing_kernel
def add_dense_rows(rows: np.ndarray, top: Top, sums: np.ndarray) -> None:
    """Add each row to the `sums`, of shape (k, d), of its clusters, by its shares."""
    for row in range(len(rows)):
        for place in range(top[0].shape[1]):
            share = top[1][row, place]
            if share < _NEGLIGIBLE:
                break
            total, values = sums[top[0][row, place]], rows[row]
            for column in range(len(values)):
                total[column] += share * values[column]


@kernel
def add_sparse_rows(rows: Graph, top: Top, sums: np.ndarray) -> None:
    """Do `add_dense_rows` for a CSR matrix."""
    indptr, indices, data = rows
    for row in range(len(indptr) - 1):
        for place in range(top[0].shape[1]):
            share = top[1][row, place]
            if share < _NEGLIGIBLE:
                break
            total = sums[top[0][row, place]]
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                total[np.uint32(indices[entry])] += share * data[entry]


@kernel
def subtract_own(logits: np.ndarray, top: Top, amounts: np.ndarray, factors: np.ndarray) -> None:
    """Subtract ``share * amounts[row] * factors[cluster]`` from the logits of listed clusters."""
    for row in range(len(logits)):
        for place in range(top[0].shape[1]):
            cluster = top[0][row, place]
            logits[row, cluster] -= top[1][row, place] * amounts[row] * factors[cluster]
