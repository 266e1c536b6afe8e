"""The choice among candidates, by hidden data, and the merging of the best."""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from sparseclust.backends import Array
from sparseclust.diffusion.coarsening import quick_partition
from sparseclust.diffusion.holdout import Gains, Holdout, pool_gains
from sparseclust.diffusion.problem import Problem
from sparseclust.diffusion.separation import are_apart, largest_overlap
from sparseclust.diffusion.views import (
    VIEWS,
    View,
    condense,
    diffuse_view,
    join_columns,
    principal_components,
)
from sparseclust.progress import track

NO_GAIN = 0.003  # nats; a candidate below this has predicted nothing

_NEAR_BEST = 0.92  # share of the best score that a candidate needs to be merged
_NEAR_FEATURES = 0.6  # the like for its gain on features
_FINER_FEATURES, _FINER_EDGES = 0.7, 1.1  # of the gains of the best
_MAX_MERGED = 8
_LEAST_ROOM = 256  # numbers a node, for four blocks of a view
_PATIENCE = 2  # scales without a rise, after which more diffusion is not tried
_RISE, _FALL = 1.01, 0.8  # of the best score so far; a fall ends the ladder at once
_FREE_EDGES = 0.5  # of the gain on features
_CONFIRMED = 0.05  # nats on each side, for a candidate to end the search...
_DISTINCT = 0.05  # ...if its clusters are apart, or at two scales overlap by less than this...
_EVEN = 0.8  # ...and they have this share of the most entropy: a few cliques prove nothing


class Candidate(NamedTuple):
    """A view at one scale, with its results on hidden data."""

    view: str
    scale: float
    feature_gain: float
    edge_gain: float
    score: float
    is_conclusive: bool  # no clusters overlap, and features and edges both confirm them


def search(
    holdouts: list[Holdout],
    n_clusters: int,
    width: int,
    lean: float,
    progress: bool | None,
    rng: np.random.Generator,
) -> list[Candidate]:
    """Score each view at rising scales; best first."""
    problem = holdouts[0].problem
    candidates: list[Candidate] = []
    views = track(_in_order(problem.is_large), "DiffusionClustering", progress)
    for n_passed, view in enumerate(views):
        if n_passed == 1:
            _check_room_to_go_on(problem, width)
        best = max(candidates, key=lambda candidate: candidate.score, default=None)
        if _is_worth_trying(view, problem, best, n_clusters):
            candidates += _score_view(holdouts, view, n_clusters, width, lean, rng)
        if candidates and candidates[-1].is_conclusive:
            break
    # Where nothing is predicted, the plainest candidate is first.
    candidates.sort(key=lambda candidate: VIEWS.index(view_named(candidate.view)))
    return sorted(candidates, key=lambda candidate: -max(candidate.score, NO_GAIN))


def _check_room_to_go_on(problem: Problem, width: int) -> None:
    """Refuse a full search that cannot be finished; a fit's first estimate is for a single view."""
    n_nodes = problem.network.graph.shape[0]
    task = f"With no distinct clusters at first sight, the full search of {n_nodes:,} nodes"
    problem.backend.check_memory(task, n_nodes * max(5 * width, _LEAST_ROOM))


def _in_order(is_large: bool) -> list[View]:
    """List the views to try.

    Full whitening follows agreement alone, whatever a direction's variance, and its only fault is
    noise. So where nodes are plentiful it goes first, and half whitening is not needed.
    """
    if not is_large:
        return list(VIEWS)
    views = [view for view in VIEWS if view.unlike or view.whitening != 0.5]
    return sorted(views, key=lambda view: view.whitening != 1)


def shortlist(ranked: list[Candidate], is_large: bool) -> list[Candidate]:
    """Keep the candidates that hidden data cannot tell from the best.

    If nodes are plentiful and the fully whitened view is among them, it needs no other.
    """
    best = ranked[0]
    if best.score <= NO_GAIN or best.is_conclusive:
        return [best]
    near = [one for one in ranked if _is_near(one, best)]
    whitened = [one for one in ranked if view_named(one.view).whitening == 1]
    if is_large and set(whitened) & set(near):
        near = [one for one in whitened if _is_near(one, whitened[0])]
    return near[:_MAX_MERGED] + [one for one in _finer(ranked) if one not in near[:_MAX_MERGED]]


def _finer(ranked: list[Candidate]) -> list[Candidate]:
    """Find a graph view that nearly matches the best on features, and far outdoes it on edges.

    The features then tell only groups of clusters, and the edges tell those apart.
    """
    best = ranked[0]
    finer = [
        one
        for one in ranked
        if not view_named(one.view).uses_features
        and one.feature_gain > _FINER_FEATURES * best.feature_gain
        and one.edge_gain > _FINER_EDGES * best.edge_gain + _CONFIRMED
    ]
    return finer[:1]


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


def _is_worth_trying(view: View, problem: Problem, best: Candidate | None, n_clusters: int) -> bool:
    needs_edges = view.whitening is not None or not view.uses_features
    if (needs_edges and not problem.network.has_edges) or (
        view.uses_features and problem.attributes is None
    ):
        return False
    # Gains rarely pass half of log(k) where neighbours are unlike, so a strong candidate is safe.
    return not (view.unlike and best) or best.score * view.handicap < 0.5 * math.log(n_clusters)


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
        gains, are_distinct = zip(*results, strict=True)
        features, edges = pool_gains(holdouts, gains)
        score = _combine((1 - lean) * features, (1 + lean) * edges)
        score = max(score / view.handicap - view.toll, 0)
        is_conclusive = all(are_distinct) and min(features, edges) > _CONFIRMED and not lean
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
    """Cluster the sample at each scale of a view; score that, and tell if it is distinct."""
    problem, backend = holdout.problem, holdout.problem.backend
    sample, least_entropy = np.arange(len(problem.sample)), _EVEN * math.log(n_clusters)
    overlaps = [1.0]
    for block in diffuse_view(problem, view, view.scales, width, rng):
        rows = backend.take_rows(block, holdout.rows)
        points = condense(backend, rows, sample, width, rng)
        fitted = points[: len(sample)]
        labels, centres, _ = quick_partition(backend, fitted, n_clusters, rng)
        gains = holdout.score(backend.nearest_centre(points, centres)[0], n_clusters)
        is_even = entr(backend.group_sizes(labels, n_clusters) / len(sample)).sum() > least_entropy
        overlaps.append(largest_overlap(backend, fitted, labels, centres))
        is_distinct = max(overlaps[-2:]) < _DISTINCT or are_apart(backend, fitted, labels, centres)
        yield gains, is_even and is_distinct
