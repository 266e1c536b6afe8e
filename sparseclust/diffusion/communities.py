"""The communities of the edges alone, at the resolution that hidden edges choose."""

import math

import numpy as np

from sparseclust.backends import Array, threads
from sparseclust.backends.cpu import CpuBackend
from sparseclust.diffusion.hierarchy import CLEAR, RATIO, EdgeGraph, Rung, Scan, stability
from sparseclust.diffusion.holdout import EdgeSplit
from sparseclust.features.matrix import with_values
from sparseclust.graph.modularity import Coarsening, Modularity
from sparseclust.graph.normalization import reciprocal, row_sums, within_groups

MANY_EDGES = 2_000_000  # stored

_MAX_DESCENT = 4
_MAX_LEAST_START = 16
_CLOSURE_PER_RESOLUTION = 400  # graphs with many small communities start higher, to save steps
_LEAST_BRANCHING = 3  # that the length of walks is planned for
_MIN_AGREEMENT = 0.3  # hubs give a little, as a hidden edge joins no seen neighbours
_MIN_Z = 4.5  # standard errors


class _Ladder:
    """Partitions one graph and its splits, a resolution at a time."""

    def __init__(
        self, whole: Modularity, splits: list[EdgeSplit], n_threads: int, rng: np.random.Generator
    ) -> None:
        self.whole, self._splits, self._n_threads, self._rng = whole, splits, n_threads, rng
        self._seen = [Modularity.of(split.seen) for split in splits]
        self._optimizers = [Coarsening(graph) for graph in (whole, *self._seen)]
        linked = np.flatnonzero(self.whole.volumes)
        self._sample = rng.choice(linked, min(len(linked), 8192), replace=False)

    def __call__(self, resolution: float) -> Rung:
        tasks = list(zip(self._optimizers, self._rng.spawn(len(self._optimizers)), strict=True))
        labels, *replicates = threads.run(
            lambda task: task[0].maximize(resolution, task[1]), tasks, self._n_threads
        )
        gains, stabilities = [], []
        for split, seen, found in zip(self._splits, self._seen, replicates, strict=True):
            gains.append(split.gain(found, seen.volumes, self.whole.links.data))
            nodes = self._sample[seen.volumes[self._sample] > 0]
            stabilities.append(stability(labels[nodes], found[nodes]))
        return Rung(resolution, labels, float(np.mean(gains)), float(np.mean(stabilities)))

    def next_resolution(self, rung: Rung) -> float:
        """Step up, at least to where modularity is the likelihood of a planted partition.

        That is the logarithmic mean of the rates inside and between clusters (Newman, 2016). A
        stable partition stays as it is up to near the rate inside, so the step goes there.
        """
        clusters = self.whole.contract(rung.labels)
        total = clusters.volumes.sum()
        between = max(clusters.links.sum(dtype=np.float64), 1) / total
        chance = min(clusters.chance, 1 - 1e-6)
        high, low = (1 - between) / chance, between / (1 - chance)
        if high <= low:
            return RATIO * rung.resolution
        step = 0.6 * high if rung.stability > CLEAR else (high - low) / np.log(high / low)
        return max(RATIO * rung.resolution, float(step))


def find_communities(
    edges: Modularity,
    splits: list[EdgeSplit],
    closure: float,
    n_threads: int,
    rng: np.random.Generator,
) -> Scan:
    """Raise the resolution while hidden edges are predicted better; lower it while that pays.

    The best partition is the one of largest ``gain * sqrt(stability)``: near the peak of the gain,
    the partitions that come back when edges are hidden are the real ones. `closure` is that of
    `Modularity.closure`.
    """
    ladder = _Ladder(edges, splits, n_threads, rng)
    is_costly = edges.links.nnz > MANY_EDGES  # so start higher, and leave a plateau sooner
    least = np.clip(closure / 4, 1, _MAX_LEAST_START) if is_costly else 1
    rungs = [ladder(max(closure / _CLOSURE_PER_RESOLUTION, float(least)))]
    while len(rungs) < 2 or _is_rising(rungs, 0.03 * max(rungs[-1].gain, 1) if is_costly else 0.01):
        if rungs[-1].stability > CLEAR and edges.explains(rungs[-1].labels, closure, rng):
            break
        rungs.append(ladder(ladder.next_resolution(rungs[-1])))
    for _ in range(_MAX_DESCENT):
        enough = max(map(_worth, rungs[1:]), default=0) * (1.02 if is_costly else 0.95)
        if _worth(rungs[0]) <= enough or rungs[0].stability > CLEAR:
            break
        rungs.insert(0, ladder(rungs[0].resolution / RATIO))
    nodes = np.arange(len(edges.volumes), dtype=np.int32)
    return Scan(EdgeGraph(ladder.whole, nodes), rungs, max(rungs, key=_worth))


def hold_communities(
    labels: np.ndarray, split: EdgeSplit, host: CpuBackend, rng: np.random.Generator
) -> bool:
    """Tell whether the edges inside any cluster divide it further, without the Leiden algorithm.

    Random values that are summed over long non-backtracking walks come to tell a graph's blocks
    apart, if it has any (Krzakala et al., 2013). They then agree across the hidden edges.
    """
    inner = within_groups(split.seen, labels)
    inner = with_values(inner, np.ones_like(inner.data))
    degrees, matrix = row_sums(inner), host.sparse(inner)

    def totals(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels, degrees * values)

    def step(sums: Array, shrink: Array, returns: Array, before_last: Array) -> Array:
        return shrink * sums - returns * before_last

    # Dividing by each cluster's branching factor keeps the sums in range.
    shrink = host.asarray((totals(degrees > 0) * reciprocal(totals(degrees)))[labels, None])
    returns = host.asarray(degrees[:, None] - 1) * shrink**2
    current = rng.standard_normal((len(labels), 4), np.float32)  # one alone may miss the blocks
    current[:, 0] = 1  # counts the walks
    previous = np.zeros_like(current)
    # A block shows once the walks from a node outnumber the nodes of its cluster.
    branching = max(inner.nnz / len(labels), _LEAST_BRANCHING)
    for _ in range(math.ceil(0.5 + 1.25 * math.log(np.bincount(labels).max(), branching))):
        parts = host.multiply(matrix, current), shrink, returns, previous
        previous, current = current, host.map_rows(step, *parts)

    ends = split.ends[:, np.equal(*labels[split.ends])]
    clusters, sums = labels[ends[0]], np.column_stack([totals(column) for column in current.T])
    means = sums[:, 1:] * reciprocal(sums[:, :1])
    sides = current[ends, 1:] > current[ends, :1] * means[clusters]  # or hubs would outweigh all
    return any(_agree(first, second, clusters) for first, second in sides.transpose(2, 0, 1))


def _agree(first: np.ndarray, second: np.ndarray, clusters: np.ndarray) -> bool:
    """Tell whether in any cluster two flags agree clearly, by Scott's pi, and beyond chance."""
    counts = np.bincount(clusters).clip(min=1)
    shares = (np.bincount(clusters, first) + np.bincount(clusters, second)) / (2 * counts)
    both = np.bincount(clusters, first & second) / counts
    agreements = (both - shares**2) * reciprocal(shares * (1 - shares))
    n_rarer = 2 * counts * np.minimum(shares, 1 - shares)
    return bool(((agreements > _MIN_AGREEMENT) & (agreements * np.sqrt(n_rarer) > _MIN_Z)).any())


def _is_rising(rungs: list[Rung], least_rise: float) -> bool:
    """Tell whether the last step paid, or left a dense graph in one piece."""
    *earlier, last = rungs
    is_whole = last.gain == 0 and last.stability == 1 and len(rungs) < 4
    return is_whole or last.gain > least_rise + max(rung.gain for rung in earlier)


def _worth(rung: Rung) -> float:
    return rung.gain * max(rung.stability, 0) ** 0.5
