"""The choice among candidates, by hidden data, and the merging of the best."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from sparseclust.backends import Array
from sparseclust.diffusion.holdout import Gains, Holdout
from sparseclust.diffusion.problem import Problem
from sparseclust.diffusion.views import (
    VIEWS,
    View,
    condense,
    diffuse_view,
    is_spherical,
    join_columns,
    principal_components,
)
from sparseclust.linalg.lloyd import run_lloyd, seed_centres

NO_GAIN = 0.01  # nats; a candidate below this has predicted nothing

_NEAR_BEST = 0.92  # share of the best score that a candidate needs to be merged
_MAX_MERGED = 8
_PAST_PEAK = 0.92  # share of a view's best score below which more diffusion is not tried
_UNLIKE_HANDICAP = 1.5  # on a grid or a cycle, stripes predict edges as well as patches do
_N_INIT = 2


class Candidate(NamedTuple):
    """A view at one scale, with its results on hidden data."""

    view: str
    scale: float
    feature_gain: float
    edge_gain: float
    score: float


def search(
    holdouts: list[Holdout],
    views: Iterable[View],
    n_clusters: int,
    width: int,
    lean: float,
    rng: np.random.Generator,
) -> list[Candidate]:
    """Score each view at rising scales, until it is past its peak; best first."""
    candidates: list[Candidate] = []
    for view in views:
        if not _is_worth_trying(view, holdouts[0].problem, candidates, n_clusters):
            continue
        scales = view.scales if holdouts[0].problem.network.has_edges else view.scales[:1]
        ladders = [_climb(holdout, view, n_clusters, width, rng) for holdout in holdouts]
        peak = 0.0
        for scale, *gains in zip(scales, *ladders, strict=False):
            features, edges = np.mean(gains, axis=0).tolist()
            # A length, not a sum: the side that has more to say has the larger vote.
            score = math.hypot((1 - lean) * features, (1 + lean) * edges)
            score /= _UNLIKE_HANDICAP if view.unlike else 1
            candidates.append(Candidate(view.name, scale, features, edges, score))
            if score < _PAST_PEAK * peak:
                break
            peak = max(peak, score)
    # Where nothing is predicted, the plainest candidate stays first.
    return sorted(candidates, key=lambda candidate: -max(candidate.score, NO_GAIN))


def shortlist(ranked: list[Candidate]) -> list[Candidate]:
    """Keep the candidates that hidden data cannot tell from the best."""
    if ranked[0].score <= NO_GAIN:
        return ranked[:1]
    return [one for one in ranked[:_MAX_MERGED] if one.score >= _NEAR_BEST * ranked[0].score]


def merge(problem: Problem, chosen: list[Candidate], width: int, rng: np.random.Generator) -> Array:
    """Rebuild candidates on all the data, and fold them one at a time into one embedding."""
    backend, sample = problem.backend, problem.sample
    merged, spherical = None, True
    for name, members in groupby(sorted(chosen), key=lambda candidate: candidate.view):
        view = view_named(name)
        on_sphere = is_spherical(problem, view)
        spherical &= on_sphere
        for block in diffuse_view(problem, view, [one.scale for one in members], width, rng):
            candidate = condense(backend, block, sample, width, on_sphere, rng)
            if merged is not None:
                joined = join_columns(backend, merged, candidate)
                candidate = principal_components(backend, joined, sample, width, rng)
            merged = candidate
    merged = principal_components(backend, merged, sample, width, rng, rescale=True)
    return backend.normalize_rows(merged) if spherical else merged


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
    # No gain passes log(k), so a handicapped view cannot beat a strong candidate.
    best = max((candidate.score for candidate in earlier), default=0)
    return not view.unlike or best * _UNLIKE_HANDICAP < 0.5 * math.log(n_clusters)


def _climb(
    holdout: Holdout, view: View, n_clusters: int, width: int, rng: np.random.Generator
) -> Iterator[Gains]:
    """Cluster the sample at each scale of a view, and score the result."""
    problem, backend = holdout.problem, holdout.problem.backend
    sample, spherical = np.arange(len(problem.sample)), is_spherical(problem, view)
    for block in diffuse_view(problem, view, view.scales, width, rng):
        rows = backend.take_rows(block, holdout.rows)
        points = condense(backend, rows, sample, width, spherical, rng)
        fitted = points[: len(sample)]
        starts = seed_centres(backend, fitted, n_clusters, rng, _N_INIT)
        best = min(run_lloyd(backend, fitted, starts, 30, 1e-3), key=lambda run: run.inertia)
        yield holdout.score(backend.nearest_centre(points, best.centres)[0], n_clusters)
