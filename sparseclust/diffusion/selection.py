"""The choice of views and scales, by how well their clusters predict hidden data."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from sparseclust.backends import Array, Backend
from sparseclust.diffusion.communities import MANY_EDGES
from sparseclust.diffusion.holdout import Holdout, pool_gains
from sparseclust.diffusion.problem import Problem
from sparseclust.diffusion.views import VIEWS, View, diffuse_view, embed, merge_embeddings
from sparseclust.linalg.lloyd import run_lloyd, seed_centres

NO_GAIN = 0.003  # nats; a candidate below this has predicted nothing
COLUMNS_PER_CLUSTER = 3  # of an embedding, that k-means gets

_NEAR_BEST = 0.92  # share of the best score that a candidate needs to be merged
_NEAR_FEATURES = 0.6  # the like for its gain on features
_MAX_MERGED = 4
_FREE_EDGES = 0.5  # of the gain on features
_HETEROPHILY_PENALTY = 1.5  # on a grid, stripes predict edges as well as patches do


class Candidate(NamedTuple):
    """A view at one scale, with its results on hidden data."""

    view: str
    scale: float
    feature_gain: float
    edge_gain: float
    score: float


class Search:
    """Scores views at rising scales, each by a quick k-means cut into `n_clusters`."""

    def __init__(
        self,
        splits: Iterable[tuple[Problem, Holdout]],
        n_clusters: int,
        width: int,
        lean: float,
        rng: np.random.Generator,
    ) -> None:
        problems, holdouts = zip(*splits, strict=True)
        self.problems, self.holdouts = list(problems), list(holdouts)
        self.n_clusters, self.lean, self._rng = n_clusters, lean, rng
        self.width = width  # of each embedding
        self._is_costly = problems[0].graph.nnz > MANY_EDGES
        self._points: dict[Candidate, list[Array]] = {}  # of the rows of each holdout

    @property
    def ranked(self) -> list[Candidate]:
        """The candidates so far, best first; where nothing is predicted, the plainest is."""
        return sorted(self._points, key=lambda candidate: -max(candidate.score, NO_GAIN))

    @property
    def chosen(self) -> list[Candidate]:
        """The candidates that hidden data can hardly tell from the best."""
        best = self.ranked[0]
        if best.score <= NO_GAIN:
            return [best]
        # On a spatial graph all patches predict edges well, and only the features tell them apart.
        least_features = _NEAR_FEATURES * best.feature_gain - NO_GAIN
        near = (one for one in self.ranked if one.score >= _NEAR_BEST * best.score)
        chosen = [one for one in near if one.feature_gain >= least_features]
        del chosen[1 if self._is_costly else _MAX_MERGED :]
        # The features may tell only groups of clusters, and the edges tell those apart.
        finer = (
            one
            for one in self.ranked
            if one.view == "graph"
            and one.feature_gain >= least_features
            and one.edge_gain > 1.2 * best.edge_gain + 0.01
        )
        graph = next(finer, None)
        return chosen if graph is None or graph in chosen else [best, graph]

    @property
    def best_points(self) -> list[Array]:
        """The best candidate's embedding, of the rows of each holdout."""
        return self._points[self.ranked[0]]

    def try_view(self, view: View) -> None:
        """Score a view, if the data allow it, until more diffusion has stopped helping."""
        if not self._is_worth_trying(view):
            return
        self._points = {one: x for one, x in self._points.items() if one.view != view.name}
        scales = view.scales if self.problems[0].has_edges else view.scales[:1]
        splits = zip(self.problems, self.holdouts, strict=True)
        ladders = [self._embeddings(*split, view) for split in splits]
        peak, n_flat = 0.0, 0
        for scale, *points in zip(scales, *ladders, strict=False):
            candidate = self._score(view, scale, points)
            self._points[candidate] = points
            n_flat = 0 if candidate.score > 1.01 * peak else n_flat + 1
            # Each scale costs as much as all before it, and inference makes up for a small loss.
            is_enough = self._is_costly and scale >= 4 and candidate.score < 1.15 * peak
            if n_flat == 2 or candidate.score < 0.8 * peak or is_enough:
                return
            peak = max(peak, candidate.score)

    def judge_by_edges(self) -> None:
        """Score all candidates, past and future, as if no features were hidden."""
        self.lean = 1
        self._points = {
            self._candidate(view_named(one.view), one.scale, 0.0, one.edge_gain): points
            for one, points in self._points.items()
        }

    def merged_points(self) -> list[Array]:
        """Merge the chosen candidates as they were built without the hidden data."""
        problem, chosen = self.problems[0], [self._points[one] for one in self.chosen]
        sample = np.arange(len(problem.sample))
        by_holdout = zip(*chosen, strict=True)
        return [merge_embeddings(problem.backend, one, sample, self.width) for one in by_holdout]

    def rebuild(self, problem: Problem, chosen: list[Candidate]) -> Iterator[Array]:
        """Yield the embeddings of some candidates, from all the data."""
        for name, members in groupby(sorted(chosen), key=lambda candidate: candidate.view):
            scales = [candidate.scale for candidate in members]
            for block in diffuse_view(problem, view_named(name), scales, self._rng):
                yield embed(problem.backend, block, problem.sample, self.width)

    def embed_all(self, problem: Problem) -> Array:
        """Merge the chosen candidates, built from all the data."""
        blocks = self.rebuild(problem, self.chosen)
        return merge_embeddings(problem.backend, blocks, problem.sample, self.width)

    def _is_worth_trying(self, view: View) -> bool:
        problem = self.problems[0]
        needs_edges = view.whitening is not None or not view.uses_features
        if (needs_edges and not problem.has_edges) or (
            view.uses_features and problem.attributes is None
        ):
            return False
        # Where neighbours are unlike, gains rarely pass half of log(k).
        best = max((one.score for one in self._points), default=0)
        is_weak = best * _HETEROPHILY_PENALTY < 0.5 * math.log(self.n_clusters)
        return is_weak or not view.is_heterophilous

    def _embeddings(self, problem: Problem, holdout: Holdout, view: View) -> Iterator[Array]:
        backend, sample = problem.backend, np.arange(len(problem.sample))
        for block in diffuse_view(problem, view, view.scales, self._rng):
            yield embed(backend, backend.take_rows(block, holdout.rows), sample, self.width)

    def _score(self, view: View, scale: float, points: list[Array]) -> Candidate:
        problem = self.problems[0]
        cuts = [
            quick_cut(problem.backend, one, len(problem.sample), self.n_clusters, self._rng)
            for one in points
        ]
        return self._candidate(view, scale, *pool_gains(self.holdouts, cuts))

    def _candidate(self, view: View, scale: float, features: float, edges: float) -> Candidate:
        score = combine(features, edges, self.lean)
        if view.is_heterophilous:
            score = max(score / _HETEROPHILY_PENALTY - 0.1 * (not view.uses_features), 0)
        return Candidate(view.name, scale, features, edges, score)


def combine(features: float, edges: float, lean: float) -> float:
    """Add up the gains, but let a small one on edges pay for no loss on features.

    Any partition that was smoothed predicts edges a little, be the neighbours alike or not.
    """
    features, edges = min(1 - lean, 1) * features, min(1 + lean, 1) * edges
    return features + max(edges, _FREE_EDGES * features)


def quick_cut(
    backend: Backend, points: Array, n_fitted: int, n_clusters: int, rng: np.random.Generator
) -> np.ndarray:
    """Label points by a rough k-means of the first `n_fitted`, on their leading columns."""
    points = backend.xp.ascontiguousarray(points[:, : COLUMNS_PER_CLUSTER * n_clusters])
    starts = seed_centres(backend, points[:n_fitted], n_clusters, rng, 2)
    best = min(run_lloyd(backend, points[:n_fitted], starts, 30, 1e-3), key=lambda run: run.inertia)
    return backend.to_host(backend.nearest_centre(points, best.centres)[0])


def view_named(name: str) -> View:
    """Find the view of a candidate."""
    return next(view for view in VIEWS if view.name == name)
