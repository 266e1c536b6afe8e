"""The passes of the Leiden algorithm over a labelled graph, on the host.

A node of volume ``v`` that joins a cluster of volume ``V``, to which its edges weigh ``w``, raises
the modularity in proportion to ``w - penalty v V``. Loops count in volumes only.
"""

import numpy as np

from sparseclust.backends.kernels import simd
from sparseclust.backends.kernels.jit import inlined, kernel

Graph = tuple[np.ndarray, np.ndarray, np.ndarray]
"""indptr (int64), indices (int32) and weights (float32) of a symmetric graph."""

_LINK, _VOLUME = 0, 1  # the columns of a table of clusters, which so share a cache line
_INERTIA = 1e-6  # of a node's volume: a smaller gain may be rounding, and would never end
_SETTLED = 5e-4  # of the nodes; so few moves do not repay another pass
_CACHED_NODES = 1 << 16  # fewer gain nothing from prefetching
_NEAR, _FAR = np.uint64(32), np.uint64(64)  # entries between a prefetch and its use


@inlined
def _add_links(
    graph: Graph,
    node: int,
    labels: np.ndarray,
    table: np.ndarray,
    found: np.ndarray,
    count: int,
    is_in_turn: bool,
) -> int:
    """Add a node's weights to `table` by label, list new labels in `found`, and count those.

    If nodes come in turn, what the next ones will read is fetched meanwhile.
    """
    indptr, indices, weights = graph
    last, cell = np.uint64(indptr[node + 1]), simd.zeros(table, 1)
    looks_ahead = is_in_turn and len(labels) > _CACHED_NODES and last + _FAR < len(indices)
    for entry in range(np.uint64(indptr[node]), last):
        if looks_ahead:
            simd.prefetch(labels, indices[entry + _FAR], cell)
            simd.prefetch(table, 2 * np.int64(labels[np.uint32(indices[entry + _NEAR])]), cell)
        label = np.uint32(labels[np.uint32(indices[entry])])
        found[np.uint32(count)] = label  # always written, as a branch here is unpredictable
        count += (table[label, _LINK] == 0) & (weights[entry] > 0)
        table[label, _LINK] += weights[entry]
    return count


@kernel
def move_nodes(
    graph: Graph,
    volumes: np.ndarray,
    penalty: float,
    order: np.ndarray,
    table: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Move nodes to their best clusters, in place, until hardly any gains. The graph has no loops.

    `table` is room for (n, 2) floats, and its first column is zero before and after.
    """
    indptr, indices, _ = graph
    n_nodes = len(labels)
    found, is_due = np.empty(n_nodes + 1, np.int32), np.ones(n_nodes, np.bool_)
    table[:, _VOLUME] = 0
    for node in range(n_nodes):
        table[labels[node], _VOLUME] += volumes[node]
    n_moved = n_nodes
    while n_moved > _SETTLED * n_nodes:
        n_moved = 0
        for node in order:
            if not is_due[node]:
                continue
            is_due[node] = False
            count = _add_links(graph, node, labels, table, found, 0, True)
            own = best = np.uint32(labels[node])
            cost = penalty * volumes[node]
            table[own, _VOLUME] -= volumes[node]
            best_gain = table[own, _LINK] - cost * table[own, _VOLUME] + _INERTIA * volumes[node]
            for position in range(count):
                label = np.uint32(found[position])
                gain = table[label, _LINK] - cost * table[label, _VOLUME]
                table[label, _LINK] = 0
                best, best_gain = label if gain > best_gain else best, max(gain, best_gain)
            table[best, _VOLUME] += volumes[node]
            if best != own:
                labels[node], n_moved = best, n_moved + 1
                for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                    other = np.uint32(indices[entry])
                    is_due[other] |= labels[other] != best


@kernel
def refine_clusters(
    graph: Graph,
    volumes: np.ndarray,
    penalty: float,
    order: np.ndarray,
    table: np.ndarray,
    clusters: np.ndarray,
    parts: np.ndarray,
) -> None:
    """Cut clusters into connected `parts`: each node that is still alone joins its best one."""
    n_nodes = len(clusters)
    for node in range(n_nodes):
        parts[node], table[node, _VOLUME] = node, volumes[node]
    found, is_alone = np.empty(n_nodes + 1, np.int32), np.ones(n_nodes, np.bool_)
    for node in order:
        if not is_alone[node]:
            continue
        best, best_gain, cost = np.uint32(node), 0.0, penalty * volumes[node]
        for position in range(_add_links(graph, node, parts, table, found, 0, True)):
            part = np.uint32(found[position])  # named after its first node
            gain = table[part, _LINK] - cost * table[part, _VOLUME]
            gain *= clusters[part] == clusters[node]
            table[part, _LINK] = 0
            best, best_gain = part if gain > best_gain else best, max(gain, best_gain)
        if best != node:
            parts[node], is_alone[node], is_alone[best] = best, False, False
            table[best, _VOLUME] += volumes[node]


@inlined
def _prefetch_members(graph: Graph, labels: np.ndarray, members: np.ndarray, place: int) -> None:
    """Fetch what later members will read, in three stages, as each address needs the last."""
    indptr, indices, weights = graph
    cell, lines = simd.zeros(weights, 1), simd.zeros(weights, 32)
    simd.prefetch(indptr, members[place + 24], cell)
    simd.prefetch(indices, indptr[members[place + 12]], lines)
    simd.prefetch(weights, indptr[members[place + 12]], lines)
    node = members[place + 4]
    for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
        simd.prefetch(labels, indices[entry], cell)


@inlined
def _sort_by_label(labels: np.ndarray, bounds: np.ndarray, members: np.ndarray) -> None:
    """List the nodes of label ``c`` from ``bounds[c]`` on, by a counting sort into zeros."""
    for label in labels:
        bounds[label] += 1
    for label in range(1, len(bounds)):
        bounds[label] += bounds[label - 1]
    for node in range(len(labels) - 1, -1, -1):
        bounds[labels[node]] -= 1
        members[bounds[labels[node]]] = node


@kernel
def contract(graph: Graph, labels: np.ndarray, table: np.ndarray, out: Graph) -> None:
    """Write to `out` the graph between clusters, of which each has a row in `table`."""
    indptr, indices, weights = out
    n_clusters = len(table)
    members, bounds = np.empty(len(labels), np.int32), np.zeros(n_clusters + 1, np.int32)
    _sort_by_label(labels, bounds, members)
    found = np.empty(n_clusters + 1, np.int32)
    n_entries = indptr[0] = 0
    for cluster in range(n_clusters):
        count = 0
        for place in range(bounds[cluster], bounds[cluster + 1]):
            if _CACHED_NODES < len(members) > place + 24:
                _prefetch_members(graph, labels, members, place)
            count = _add_links(graph, members[place], labels, table, found, count, False)
        for position in range(count):
            other = np.uint32(found[position])
            if other != cluster:
                indices[n_entries], weights[n_entries] = other, table[other, _LINK]
                n_entries += 1
            table[other, _LINK] = 0
        indptr[cluster + 1] = n_entries


@kernel
def weigh_inside(graph: Graph, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Add up each row's weights to the columns that have its label."""
    indptr, indices, weights = graph
    sums = np.zeros(len(rows))
    for row in range(len(rows)):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            sums[row] += weights[entry] * (columns[np.uint32(indices[entry])] == rows[row])
    return sums


@kernel
def return_chance(graph: Graph, degrees: np.ndarray, starts: np.ndarray, budget: int) -> float:
    """Average the chance that a walk is back after three steps, until `budget` entries are read."""
    indptr, indices, weights = graph
    back = np.zeros(len(degrees), np.float32)  # the chance of a step to the start
    total, n_started = 0.0, 0
    for start in starts:
        first, last = indptr[start], indptr[start + 1]
        for entry in range(first, last):
            back[indices[entry]] = weights[entry] / degrees[indices[entry]]
        for entry in range(first, last):
            middle, closing = indices[entry], np.float32(0)
            for step in range(np.uint64(indptr[middle]), np.uint64(indptr[middle + 1])):
                closing += weights[step] * back[np.uint32(indices[step])]
            total += closing * back[middle] / degrees[start]
            budget -= indptr[middle + 1] - indptr[middle]
        for entry in range(first, last):
            back[indices[entry]] = 0
        n_started += 1
        if budget < 0:
            break
    return total / n_started
