"""Hidden edges and hidden features, and how well a partition predicts them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import Backend
from sparseclust.diffusion.likelihoods import FeatureModels
from sparseclust.diffusion.problem import Problem
from sparseclust.diffusion.temperature import feature_gain
from sparseclust.features.holdout import N_FOLDS, split_features
from sparseclust.features.matrix import with_values
from sparseclust.features.preprocessor import Preprocessor
from sparseclust.features.streaming import Features
from sparseclust.graph.modularity import compact

_HIDDEN_SHARE = 0.15  # of the edges...
_MAX_HIDDEN = 4096  # ...up to so many; fewer are made up for by more splits
_MAX_SPLITS = 8
_SEEN_WIDTH, _HIDDEN_WIDTH = 112, 48  # a rough SVD is enough to rank candidates
_SELECTION_BIAS = 3.0  # nats that the best of many useless candidates gains on all hidden data


class Gains(NamedTuple):
    """What knowing the clusters saves in predicting hidden data, in nats."""

    features: float  # for each node
    edges: float  # for each edge


class EdgeSplit(NamedTuple):
    """A graph less some of its edges."""

    seen: csr_array  # with zeros for the hidden edges, so that the indices need no copy
    ends: np.ndarray  # (2, m), of the hidden edges
    entries: np.ndarray  # (m,), their places in the graph's data

    @classmethod
    def draw(cls, graph: csr_array, rng: np.random.Generator) -> EdgeSplit:
        """Hide random edges of a symmetric graph without loops."""
        # Each edge is stored twice, and only entries above the diagonal are kept.
        n_drawn = min(round(_HIDDEN_SHARE * graph.nnz), 2 * _MAX_HIDDEN)
        entries = np.sort(rng.choice(graph.nnz, n_drawn, replace=False))
        rows = np.searchsorted(graph.indptr, entries.astype(graph.indptr.dtype), "right") - 1
        ends = np.array([rows, graph.indices[entries]], graph.indices.dtype)
        is_upper = ends[0] < ends[1]
        seen, ends = with_values(graph, graph.data.copy()), ends[:, is_upper]
        seen[ends.ravel(), ends[::-1].ravel()] = 0
        return cls(seen, ends, entries[is_upper])

    def gain(self, labels: np.ndarray, degrees: np.ndarray, weights: np.ndarray) -> float:
        """Do `assortative_gain`, given the degrees that were seen and all of the graph's data."""
        is_judged = (degrees[self.ends] > 0).all(axis=0)  # or an end has no cluster
        sources, targets = labels[self.ends[:, is_judged]]
        shares = np.bincount(labels, degrees)[sources] / (degrees.sum() or 1)
        return assortative_gain(sources == targets, shares, weights[self.entries[is_judged]])


def split_edges(graph: csr_array, rng: np.random.Generator) -> list[EdgeSplit]:
    """Split a graph once, or several times where one split hides few edges."""
    n_splits = 1 + int(_MAX_HIDDEN / (_HIDDEN_SHARE * graph.nnz + 1))
    n_splits = max(min(n_splits, _MAX_SPLITS), _count_folds(graph.shape[0]))
    return [EdgeSplit.draw(graph, rng) for _ in range(n_splits)]


class Holdout:
    """The hidden part of one split of the data, on which candidates are scored."""

    def __init__(
        self,
        sample: np.ndarray,
        hidden: FeatureModels | None,
        ends: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        self.n_sampled, self._hidden, self._weights = len(sample), hidden, weights
        self.rows = np.concatenate([sample, np.setdiff1d(ends, sample)])  # all that need a label
        order = np.argsort(self.rows)
        self._ends = order[np.searchsorted(self.rows, ends, sorter=order)]

    @property
    def n_edges(self) -> int:
        """The number of hidden edges."""
        return len(self._weights)

    def score(self, labels: np.ndarray) -> Gains:
        """Score the labels of `rows`."""
        features, own = 0.0, compact(labels[: self.n_sampled])
        if self._hidden is not None and own.any():
            features = feature_gain(self._hidden.choose(own.max() + 1)[0], own)
        sources, targets = compact(labels)[self._ends]
        return Gains(features, block_gain(sources, targets, self._weights))


def split_data(
    backend: Backend,
    features: Features | None,
    graph: csr_array,
    splits: list[EdgeSplit],
    sample: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[tuple[Problem, Holdout]]:
    """Yield what is seen and what is hidden of edges and features: once, or more for few nodes."""
    n_folds = _count_folds(graph.shape[0]) if features is not None else len(splits)
    parts: Sequence[tuple[Features | None, Features | None]] = [(None, None)] * n_folds
    if features is not None:
        parts = list(split_features(backend, features, sample, n_folds, rng))
    for split, pair in zip(splits, parts, strict=False):
        seen, hidden = (
            None if part is None else Preprocessor.fit(backend, part, rng, width, 1)[1]
            for part, width in zip(pair, (_SEEN_WIDTH, _HIDDEN_WIDTH), strict=True)
        )
        problem = Problem(backend, split.seen, seen, sample)
        models = None if hidden is None else FeatureModels(backend, hidden)
        yield problem, Holdout(sample, models, split.ends, graph.data[split.entries])


def pool_gains(holdouts: list[Holdout], labels: Sequence[np.ndarray]) -> Gains:
    """Score a partition of each split; average, and take off what luck would give."""
    gains = np.mean([one.score(part) for one, part in zip(holdouts, labels, strict=True)], axis=0)
    counts = np.sum([(one.n_sampled, one.n_edges) for one in holdouts], axis=0)
    return Gains(*(gains - _SELECTION_BIAS / counts.clip(min=1)).clip(min=0).tolist())


def assortative_gain(is_inside: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> float:
    """Measure what one end of an edge tells of the other, if clusters only attract their own.

    An edge stays inside with a chance `a`, and otherwise goes anywhere. `shares` are the chances
    that it would then stay too, so the gain is ``max_a mean(log(1 - a + a is_inside / shares))``.
    """
    if not len(weights):
        return 0.0
    lifts, weights, rate = is_inside / shares, weights / weights.sum(dtype=np.float64), 0.5
    for _ in range(30):  # EM
        rate = min(weights @ (rate * lifts / (1 - rate + rate * lifts)), 1 - 1e-6)
    return max(float(weights @ np.log(1 - rate + rate * lifts)), 0)


def block_gain(sources: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
    """Measure what the cluster at one end of an edge tells of that at the other, alike or not.

    Each edge is predicted from the others, so the many cells of a large table earn nothing by luck.
    """
    if len(weights) < 2:
        return 0.0
    weights, is_inside = weights / weights.mean(dtype=np.float64), sources == targets
    k = int(max(sources.max(), targets.max())) + 1
    pairs = np.minimum(sources, targets).astype(np.int64) * k + np.maximum(sources, targets)
    cells, counted = np.unique(pairs, return_inverse=True)[1], weights * (1 + is_inside)
    volumes = np.bincount(sources, weights, k) + np.bincount(targets, weights, k)
    total = volumes.sum()
    shares = (volumes[targets] - counted + 1) / (total - 2 * weights + k)
    # Thin cells lean on a model with one number: how often an edge stays inside its cluster.
    by_chance = np.square(volumes / total).sum()
    inside = (2 * (weights @ is_inside - weights * is_inside) + by_chance) / (
        total - 2 * weights + 1
    )
    assortativity = ((inside - by_chance) / (1 - by_chance + 1e-9)).clip(0, 0.999)
    expected, pseudo_count = assortativity * is_inside + (1 - assortativity) * shares, 4 * k
    chances = (np.bincount(cells, counted)[cells] - counted + pseudo_count * expected) / (
        volumes[sources] - counted + pseudo_count
    )
    return float(weights @ np.log(chances / shares)) / len(weights)


def _count_folds(n_nodes: int) -> int:
    return min(1 + 2000 // n_nodes, N_FOLDS)
