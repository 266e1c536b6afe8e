"""Hidden columns and hidden edges, and how well a partition predicts them."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import Array, Backend
from sparseclust.diffusion.attributes import Encoder
from sparseclust.diffusion.evidence import feature_sources
from sparseclust.diffusion.network import Network
from sparseclust.diffusion.problem import Problem
from sparseclust.diffusion.refinement import Witness, log_shares, one_hot
from sparseclust.streaming import Features, select_columns, select_rows

_N_FOLDS = 4  # one of which is the hidden columns
_HIDDEN_EDGE_SHARE = 0.15
_FEW_NODES = 1000  # below which one split is too noisy, and more are cheap
_FEW_COLUMNS = 16  # below which one split may hide the only useful column
_LUCK = 3.0  # nats that the best of many useless candidates gains on all hidden data together


class Gains(NamedTuple):
    """What knowing clusters saves in predicting hidden data, in nats."""

    features: float  # for each node
    edges: float  # for each edge


class Holdout:
    """One split of the data, into what candidates see and what they are scored on."""

    def __init__(
        self,
        whole: Problem,
        features: Features | None,
        columns: tuple[np.ndarray, np.ndarray],
        rng: np.random.Generator,
    ) -> None:
        backend, sample, (seen, hidden) = whole.backend, whole.sample, columns
        graph, ends, self._weights = _hide_edges(whole.network.graph, len(sample), rng)
        attributes, self._witness = whole.attributes, None
        if features is not None and len(hidden):
            _, attributes = Encoder.fit(backend, select_columns(features, seen), rng)
            self._witness = _witness_of(
                backend, select_columns(select_rows(features, sample), hidden), rng
            )
        self.problem = Problem(Network(backend, graph), attributes, sample)
        self.rows = np.concatenate([sample, np.setdiff1d(ends, sample)])  # all that need a label
        order = np.argsort(self.rows)
        self._ends = order[np.searchsorted(self.rows, ends, sorter=order)]

    def score(self, labels: Array, n_clusters: int) -> Gains:
        """Score the labels of `rows`."""
        sources, targets = self.problem.backend.to_host(labels)[self._ends]
        return Gains(
            self._feature_gain(labels[: len(self.problem.sample)], n_clusters),
            edge_gain(sources, targets, self._weights, n_clusters),
        )

    def _feature_gain(self, labels: Array, n_clusters: int) -> float:
        """Measure how much better than by cluster sizes the hidden columns predict the labels."""
        if self._witness is None:
            return 0.0
        backend = self.problem.backend
        memberships = one_hot(backend, labels, n_clusters)
        log_priors = log_shares(backend, memberships)
        odds = self._witness.testify(memberships, memberships, log_priors, None).odds
        chances = backend.softmax(odds + backend.asarray(log_priors))
        log_chances = backend.xp.log(backend.row_dots(chances, memberships) + 1e-6)
        gain = float(log_chances.mean()) - np.exp(log_priors) @ log_priors
        return max(gain - _LUCK / len(labels), 0.0)


def make_holdouts(
    whole: Problem, features: Features | None, columns: np.ndarray, rng: np.random.Generator
) -> list[Holdout]:
    """Split the data once, or where that is unreliable, so that each column is hidden once."""
    is_narrow = 1 < len(columns) < _FEW_COLUMNS
    n_splits = _N_FOLDS if len(whole.sample) < _FEW_NODES or is_narrow else 1
    shuffled, n_folds = rng.permutation(columns), min(_N_FOLDS, len(columns))
    holdouts = []
    for split in range(n_splits):
        hidden = np.sort(shuffled[split % n_folds :: n_folds]) if n_folds > 1 else columns[:0]
        holdouts.append(Holdout(whole, features, (np.setdiff1d(columns, hidden), hidden), rng))
    return holdouts


def edge_gain(sources: np.ndarray, targets: np.ndarray, weights: np.ndarray, k: int) -> float:
    """Measure how much the cluster at one end of an edge tells of the cluster at the other.

    Each edge is predicted from the others, so the many cells of a large table earn nothing by luck.
    """
    if len(weights) < 2:
        return 0.0
    weights, is_inside = weights / weights.mean(), sources == targets
    table = np.bincount(sources * k + targets, weights, k * k).reshape(k, k)
    table += table.T
    volumes, total = table.sum(axis=1), table.sum()
    counted = weights * (1 + is_inside)
    shares = (volumes[targets] - counted + 1) / (total - 2 * weights + k)
    # Thin cells lean on a model with one number: how often an edge stays inside its cluster.
    by_chance = np.square(volumes / total).sum()
    inside = (np.trace(table) - 2 * weights * is_inside + by_chance) / (total - 2 * weights + 1)
    loyalty = ((inside - by_chance) / (1 - by_chance + 1e-9)).clip(0, 0.999)
    expected = loyalty * is_inside + (1 - loyalty) * shares
    made_up = 4 * k
    chances = (table[sources, targets] - counted + made_up * expected) / (
        volumes[sources] - counted + made_up
    )
    return max(float(weights @ np.log(chances / shares) - _LUCK) / len(weights), 0.0)


def _hide_edges(
    graph: csr_array, limit: int, rng: np.random.Generator
) -> tuple[csr_array, np.ndarray, np.ndarray]:
    """Return the graph that is left, and the ends (2, m) and weights (m,) of the hidden edges."""
    # Each edge is stored twice, and only entries above the diagonal are kept.
    n_drawn = min(round(_HIDDEN_EDGE_SHARE * graph.nnz), 2 * limit)
    entries = np.sort(rng.choice(graph.nnz, n_drawn, replace=False))
    ends = np.array([np.searchsorted(graph.indptr, entries, "right") - 1, graph.indices[entries]])
    is_upper = ends[0] < ends[1]
    ends, weights = ends[:, is_upper].astype(graph.indices.dtype), graph.data[entries[is_upper]]
    hidden = csr_array((weights, tuple(ends)), graph.shape)
    return graph - (hidden + hidden.T), ends, weights.astype(np.float64)


def _witness_of(backend: Backend, hidden: Features, rng: np.random.Generator) -> Witness:
    _, attributes = Encoder.fit(backend, hidden, rng)
    return Witness(backend, feature_sources(backend, attributes)[0], 1, np.arange(hidden.shape[0]))
