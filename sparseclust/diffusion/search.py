"""The choice among candidates, by hidden data, and the merging of the best."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from sparseclust.backends import Array
from sparseclust.diffusion.holdout import Gains, Holdout, pool_gains
from sparseclust.diffusion.problem import Problem
from sparseclust.diffusion.separation import are_apart
from sparseclust.diffusion.views import (
    VIEWS,
    View,
    condense,
    diffuse_view,
    join_columns,
    principal_components,
)
from sparseclust.linalg.lloyd import run_lloyd, seed_centres

NO_GAIN = 0.003  # nats; a candidate below this has predicted nothing

_NEAR_BEST = 0.92  # share of the best score that a candidate needs to be merged
_NEAR_FEATURES = 0.6  # the like for its gain on features
_MAX_MERGED = 8
_PLENTY = 10_000  # nodes: some fifty for each coordinate
_PATIENCE = 2  # scales without a rise, after which more diffusion is not tried
_RISE, _FALL = 1.01, 0.8  # of the best score so far; a fall ends the ladder at once
_FREE_EDGES = 0.5  # of the gain on features
_CONFIRMED = 0.05  # nats on each side, for a candidate to end the search
_N_INIT = 2


class Candidate(NamedTuple):
    """A view at one scale, with its results on hidden data."""

    view: str
    scale: float
    feature_gain: float
    edge_gain: float
    score: float
    is_conclusive: bool  # it has gaps between all clusters, and features and edges both confirm it


def search(
    holdouts: list[Holdout],
    views: Iterable[View],
    n_clusters: int,
    width: int,
    lean: float,
    rng: np.random.Generator,
) -> list[Candidate]:
    """Score each view at rising scales; best first."""
    candidates: list[Candidate] = []
    for view in views:
        if _is_worth_trying(view, holdouts[0].problem, candidates, n_clusters):
            candidates += _score_view(holdouts, view, n_clusters, width, lean, rng)
        if candidates and candidates[-1].is_conclusive:
            break
    # Where nothing is predicted, the plainest candidate stays first.
    return sorted(candidates, key=lambda candidate: -max(candidate.score, NO_GAIN))


def shortlist(ranked: list[Candidate], n_nodes: int) -> list[Candidate]:
    """Keep the candidates that hidden data cannot tell from the best.

    Full whitening follows agreement alone, whatever a direction's variance, and its only fault is
    noise. So if nodes are plentiful and that view is among the best, it needs no other.
    """
    best = ranked[0]
    if best.score <= NO_GAIN or best.is_conclusive:
        return [best]
    near = [one for one in ranked if _is_near(one, best)]
    whitened = [one for one in ranked if view_named(one.view).whitening == 1]
    if n_nodes >= _PLENTY and set(whitened) & set(near):
        near = [one for one in whitened if _is_near(one, whitened[0])]
    return near[:_MAX_MERGED]


def _is_near(one: Candidate, best: Candidate) -> bool:
    # On a spatial graph all patches predict edges well, and only the features tell them apart.
    has_features = one.feature_gain >= _NEAR_FEATURES * best.feature_gain - NO_GAIN
    return has_features and one.score >= _NEAR_BEST * best.score


def merge(problem: Problem, chosen: list[Candidate], width: int, rng: np.random.Generator) -> Array:
    """Rebuild candidates on all the data, and fold them one at a time into one embedding."""
    backend, sample = problem.backend, problem.sample
    candidates = _rebuild(problem, chosen, width, rng)
    merged = next(candidates)
    for candidate in candidates:
        joined = join_columns(backend, merged, candidate)
        merged = principal_components(backend, joined, sample, width, rng)
    return merged


def _rebuild(
    problem: Problem, chosen: list[Candidate], width: int, rng: np.random.Generator
) -> Iterator[Array]:
    for name, members in groupby(sorted(chosen), key=lambda candidate: candidate.view):
        scales = [member.scale for member in members]
        for block in diffuse_view(problem, view_named(name), scales, width, rng):
            yield condense(problem.backend, block, problem.sample, width, rng)


def view_named(name: str) -> View:
    """Find the view of a candidate."""
    return next(view for view in VIEWS if view.name == name)


def _is_worth_trying(
    view: View, problem: Problem, earlier: list[Candidate], n_clusters: int
) -> bool:
    needs_edges = view.whitening is not None or not view.uses_features
    if (needs_edges and not problem.network.has_edges) or (
        view.uses_features and problem.attributes is None
    ):
        return False
    # Gains rarely pass half of log(k) where neighbours are unlike, so a strong candidate is safe.
    best = max((candidate.score for candidate in earlier), default=0)
    return not view.unlike or best * view.handicap < 0.5 * math.log(n_clusters)


def _score_view(
    holdouts: list[Holdout],
    view: View,
    n_clusters: int,
    width: int,
    lean: float,
    rng: np.random.Generator,
) -> Iterator[Candidate]:
    """Score a view at rising scales, on all splits together, until it has stopped improving."""
    scales = view.scales if holdouts[0].problem.network.has_edges else view.scales[:1]
    ladders = [_climb(holdout, view, n_clusters, width, rng) for holdout in holdouts]
    peak, n_flat = 0.0, 0
    for scale, *results in zip(scales, *ladders, strict=False):
        gains, are_clear = zip(*results, strict=True)
        features, edges = pool_gains(holdouts, gains)
        score = _combine((1 - lean) * features, (1 + lean) * edges)
        score = max(score / view.handicap - view.toll, 0)
        is_conclusive = all(are_clear) and min(features, edges) > _CONFIRMED and not lean
        yield Candidate(view.name, scale, features, edges, score, is_conclusive)
        n_flat = 0 if score >= _RISE * peak else n_flat + 1
        if is_conclusive or n_flat == _PATIENCE or score < _FALL * peak:
            return
        peak = max(peak, score)


def _combine(features: float, edges: float) -> float:
    """Add up the gains, but let a small one on edges pay for no loss on features.

    Any partition that was smoothed predicts edges a little, be the neighbours alike or not.
    """
    return features + max(edges, _FREE_EDGES * features)


def _climb(
    holdout: Holdout, view: View, n_clusters: int, width: int, rng: np.random.Generator
) -> Iterator[tuple[Gains, bool]]:
    """Cluster the sample at each scale of a view; score the result, and tell if it has gaps."""
    problem, backend = holdout.problem, holdout.problem.backend
    sample = np.arange(len(problem.sample))
    for block in diffuse_view(problem, view, view.scales, width, rng):
        rows = backend.take_rows(block, holdout.rows)
        points = condense(backend, rows, sample, width, rng)
        fitted = points[: len(sample)]
        starts = seed_centres(backend, fitted, n_clusters, rng, _N_INIT)
        best = min(run_lloyd(backend, fitted, starts, 30, 1e-3), key=lambda run: run.inertia)
        gains = holdout.score(backend.nearest_centre(points, best.centres)[0], n_clusters)
        yield gains, are_apart(backend, fitted, best.labels, best.centres)
