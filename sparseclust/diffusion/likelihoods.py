"""What a node's counts, coordinates and neighbours say about its cluster.

Each likelihood is fitted to the memberships of all nodes. It judges a node with that node's own
part taken out (leave-one-out), or a wrong label would confirm itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import Backend, threads
from sparseclust.backends.cpu import CpuBackend
from sparseclust.backends.kernels.jit import read_only
from sparseclust.backends.kernels.memberships import subtract_own
from sparseclust.diffusion.memberships import Memberships
from sparseclust.features.preprocessor import Attributes
from sparseclust.features.streaming import (
    DenseFeatures,
    Features,
    column_totals,
    map_entries,
    row_totals,
)
from sparseclust.graph.modularity import Modularity
from sparseclust.graph.normalization import reciprocal, row_sums
from sparseclust.validation import Matrix

type Nodes = slice | np.ndarray
type Logits = Callable[[Nodes], np.ndarray]
"""Gives some nodes their log odds for each cluster, before damping."""

_SHRINKAGE = 0.3  # of the covariance, toward a sphere
_MAX_TABLE = 1 << 24  # words times clusters
_LEAST_LEFT = 1e-7  # of a count without a node's own part; less is rounding
_SPAN_CELLS = 1 << 18  # of logits that are formed at a time
_SERIAL_NODES = 8192  # whose sums are too quick for threads
_N_AFFINITIES = 16  # clusters, for each, to which the block model keeps a rate of its own


class LinearModel(NamedTuple):
    """The map ``inputs @ weights + offsets``."""

    weights: np.ndarray  # (n_inputs, n_outputs)
    offsets: np.ndarray  # (n_outputs,)


def damping_of(amounts: np.ndarray) -> np.ndarray:
    """Count `m` words or neighbours as ``sqrt(m)``, since they are far from independent."""
    return reciprocal(np.sqrt(amounts))


def spans_of(n_nodes: int, width: int) -> list[slice]:
    """Split the nodes so that their rows stay in cache, and two threads have work."""
    height = min(max(_SPAN_CELLS // width, 64), max(n_nodes // 2 + 1, 512), 8192)
    return [slice(first, first + height) for first in range(0, n_nodes, height)]


def rows_of(counts: Features | np.ndarray, nodes: Nodes) -> Matrix:
    """Read some rows of features."""
    if isinstance(counts, DenseFeatures):
        return counts.rows[nodes]
    if isinstance(counts, np.ndarray) or not isinstance(nodes, slice):
        return counts[nodes]
    if nodes.stop - nodes.start >= counts.shape[0]:
        return counts
    bounds = counts.indptr[nodes.start : nodes.stop + 1]  # SciPy's slices are copies
    rows = csr_array((len(bounds) - 1, counts.shape[1]), dtype=counts.dtype)
    entries, rows.indptr = slice(bounds[0], bounds[-1]), bounds - bounds[0]
    rows.data, rows.indices = counts.data[entries], counts.indices[entries]
    return rows


def multiply(counts: Features | np.ndarray, nodes: Nodes, table: np.ndarray) -> np.ndarray:
    """Compute ``counts[nodes] @ table`` in float32, on the calling thread."""
    if isinstance(counts, np.ndarray):
        return (counts[nodes] @ table).astype(np.float32, copy=False)
    if isinstance(counts, csr_array):
        serial = CpuBackend(n_threads=1)
        return serial.multiply(serial.sparse(rows_of(counts, nodes)), table)
    rows = np.arange(*nodes.indices(counts.shape[0])) if isinstance(nodes, slice) else nodes
    parts = (counts.rows[rows[span]] for span in spans_of(len(rows), len(table)))
    return np.vstack([part.astype(np.float32, copy=False) @ table for part in parts])


class FeatureLikelihood(ABC):
    """A model of each cluster's features, on the host."""

    damping: np.ndarray  # (n,), which multiplies a node's logits

    def __init__(self, host: CpuBackend, inputs: Features | np.ndarray) -> None:
        self.host, self._inputs = host, inputs

    @abstractmethod
    def estimate(self, sums: np.ndarray, sizes: np.ndarray) -> LinearModel:
        """Give the model of clusters that have these `sums` and numbers of members."""

    @abstractmethod
    def fit(self, memberships: Memberships) -> tuple[LinearModel, Logits]:
        """Give the model for new nodes, and the leave-one-out logits of the fitted ones."""

    def apply(self, model: LinearModel, nodes: Nodes) -> np.ndarray:
        """Give some nodes' logits under a model, in float32."""
        logits = multiply(self._inputs, nodes, np.ascontiguousarray(model.weights, np.float32))
        logits += model.offsets.astype(np.float32)
        return logits

    def sums(self, memberships: Memberships) -> np.ndarray:
        """Add up the rows of each cluster, as (width, k), in an order that threads leave alone."""
        n_nodes, width = self._inputs.shape
        is_sparse = isinstance(self._inputs, csr_array)
        spans = spans_of(n_nodes, 1 if is_sparse else width)
        if n_nodes <= _SERIAL_NODES and is_sparse:
            spans = [slice(0, n_nodes)]

        def add_up(first: int) -> np.ndarray:
            sums = np.zeros((memberships.n_clusters, width))
            for span in spans[first::4]:
                memberships[span].add_rows(rows_of(self._inputs, span), sums)
            return sums

        n_threads = self.host.n_threads if n_nodes > _SERIAL_NODES else 1
        parts = threads.run(add_up, range(min(len(spans), 4)), n_threads)
        return sum(parts[1:], parts[0]).T


class NaiveBayes(FeatureLikelihood):
    """Multinomial naive Bayes, on all columns: rare words count, which a reduction drops."""

    def __init__(self, host: CpuBackend, counts: Features) -> None:
        super().__init__(host, counts)
        self._lengths = row_totals(counts)
        self.damping = damping_of(self._lengths)
        totals, squares = column_totals(counts), column_totals(map_entries(counts, np.square))
        self._own_counts = (squares * reciprocal(totals)).astype(np.float32)[:, None]
        # One occurrence of an average word, half spread evenly and half by frequency.
        pseudo = 0.5 + 0.5 * totals / max(totals.mean(), 1e-30)
        self._pseudo_counts = pseudo.astype(np.float32)[:, None]

    def estimate(self, sums: np.ndarray, sizes: np.ndarray) -> LinearModel:
        smoothed, totals = self._smooth(sums)
        smoothed *= self._pseudo_counts.sum() / self._pseudo_counts
        smoothed /= totals
        return LinearModel(np.log(smoothed, out=smoothed), np.zeros(len(sizes)))

    def fit(self, memberships: Memberships) -> tuple[LinearModel, Logits]:
        k, sums = memberships.n_clusters, self.sums(memberships).astype(np.float32, order="C")
        model, (with_own, totals) = self.estimate(sums, memberships.sizes), self._smooth(sums)
        without = with_own - np.minimum(sums, self._own_counts)
        table = np.hstack([model.weights, np.log(np.maximum(without / with_own, _LEAST_LEFT))])

        def logits(nodes: Nodes) -> np.ndarray:
            both = multiply(self._inputs, nodes, table)
            shortening = np.square(self._lengths[nodes, None]).astype(np.float32) / totals
            return both[:, :k] + memberships[nodes].dense * (both[:, k:] + shortening)

        return model, logits

    def _smooth(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Add pseudo-counts to the clusters' counts; also give their new totals."""
        counts = sums.astype(np.float32, order="C")
        totals = counts.sum(axis=0) + 1e-3
        # Pseudo-counts in step with a cluster's size shrink small and large ones alike.
        sizes = totals / totals.mean()
        counts += self._pseudo_counts * sizes
        return counts, totals + self._pseudo_counts.sum() * sizes


class LinearDiscriminants(FeatureLikelihood):
    """Gaussians with one covariance, on the leading coordinates."""

    def __init__(self, host: CpuBackend, points: np.ndarray, known: np.ndarray) -> None:
        super().__init__(host, points)
        self.points, self.damping = points, known
        self._scatter = host.cross(points, points)
        precision = np.linalg.inv(self._covariance(self._scatter)).astype(np.float32)
        self._distances = host.map_rows(lambda rows: host.row_dots(rows @ precision, rows), points)
        self._mean_distance = self._distances.mean()

    def estimate(self, sums: np.ndarray, sizes: np.ndarray) -> LinearModel:
        means = sums / (sizes + 1)
        weights = np.linalg.solve(self._covariance(self._scatter - sums @ means.T), means)
        # The first term undoes the bias of a squared mean that comes from few nodes.
        offsets = (self._mean_distance / (sizes + 1) - (means * weights).sum(axis=0)) / 2
        return LinearModel(weights, offsets)

    def fit(self, memberships: Memberships) -> tuple[LinearModel, Logits]:
        sizes = memberships.sizes
        model, factors = self.estimate(self.sums(memberships), sizes), 1 / (sizes + 1)

        def logits(nodes: Nodes) -> np.ndarray:
            odds, distances = self.apply(model, nodes), read_only(self._distances[nodes])
            subtract_own(odds, memberships[nodes].arrays, distances, factors)
            return odds

        return model, logits

    def _covariance(self, scatter: np.ndarray) -> np.ndarray:
        spread = _SHRINKAGE * np.trace(scatter) + 1e-4 * np.trace(self._scatter) + 1e-12
        sphere = spread / len(scatter) * np.eye(len(scatter))
        return ((1 - _SHRINKAGE) * scatter + sphere) / len(self.points)


class FeatureModels:
    """The likelihoods that suit some features."""

    def __init__(self, backend: Backend, attributes: Attributes) -> None:
        host, width = CpuBackend(n_threads=backend.n_threads), attributes.n_leading
        points = attributes.coordinates
        if points.shape[1] > width:
            points = backend.map_rows(lambda rows: rows[:, :width].copy(), points)
        points = host.asarray(backend.to_host(points))
        self.coordinates = LinearDiscriminants(host, points, attributes.known)
        self.counts = None if attributes.counts is None else NaiveBayes(host, attributes.counts)
        self._n_words = 0 if attributes.counts is None else attributes.counts.shape[1]

    def choose(self, n_clusters: int) -> list[FeatureLikelihood]:
        """List the likelihoods for so many clusters, the most specific first."""
        if self.counts is None or self._n_words * n_clusters > _MAX_TABLE:
            return [self.coordinates]
        # With more columns than nodes, a node has shaped the coordinates and cannot be left out.
        is_tall = len(self.counts.damping) > self._n_words
        return [self.counts, self.coordinates] if is_tall else [self.counts]


def block_affinities(graph: Modularity, memberships: Memberships) -> csr_array:
    """Fit a degree-corrected block model, which learns which clusters link, be they alike or not.

    Entry ``(b, c)`` is what a neighbour in ``b`` adds to the log odds of ``c``: the logarithm of
    the links between them over those that their volumes predict. The clusters to which ``b`` has
    the fewest links share one rate, and a row is shifted so that this is zero.
    """
    k = memberships.n_clusters
    labels = np.where(memberships.shares[:, 0] > 0, memberships.clusters[:, 0], np.int32(k))
    blocks = graph.contract(labels, k + 1)
    inside = (blocks.volumes - row_sums(blocks.links)).clip(min=0)
    between = blocks.links[:k, :k]
    volumes = inside[:k] + row_sums(between)
    top = Memberships.of_matrix(between, _N_AFFINITIES - 1)
    others = np.column_stack([np.arange(k), top.clusters])
    links = np.column_stack([inside[:k], top.shares])
    is_kept = (links > 0) | (np.arange(links.shape[1]) == 0)
    expected = volumes[:, None] * volumes[others] / (volumes.sum() or 1) * is_kept
    rest = [(volumes - part.sum(axis=1)).clip(min=0)[:, None] + 1 for part in (links, expected)]
    values = np.log((links + 1) / (expected + 1)) - np.log(rest[0] / rest[1])
    bounds = np.concatenate([[0], np.cumsum(is_kept.sum(axis=1))])
    return csr_array((values[is_kept].astype(np.float32), others[is_kept], bounds), (k, k))
