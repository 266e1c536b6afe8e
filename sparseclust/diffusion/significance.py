"""Whether there are clusters at all: tests of the edges and of the features."""

from typing import NamedTuple

import numpy as np

from sparseclust.diffusion.clouds import has_valleys, is_clumped, is_skewed
from sparseclust.diffusion.selection import Candidate, Search, view_named

MIN_NATS = 7.0  # of gain on all hidden data; noise reaches that about once in a thousand tries


class Evidence(NamedTuple):
    """Which sides of the data hold more structure than noise does."""

    in_edges: bool
    in_features: bool  # by themselves, or by agreeing with the graph
    in_valleys_alone: bool = False  # whether nothing but the density of measurements shows it


def weigh_evidence(
    search: Search,
    communities: Candidate | None,
    basis: str,
    measurements: np.ndarray | None,
    rng: np.random.Generator,
) -> Evidence:
    """Test each side against its null.

    Edges that were built from coordinates or features predict one another whatever the data, so
    they count for nothing. Counts must predict hidden counts. `measurements`, of the sample, do so
    in any long cloud; they must also be skewed, or else agree with an independent graph, be
    clumped, or have valleys.
    """
    holdouts, problem = search.holdouts, search.problems[0]
    n_nodes = len(problem.sample)
    n_edges = min(sum(one.n_edges for one in holdouts), problem.graph.nnz // 4)
    candidates = search.ranked + ([communities] if communities else [])
    on_graph = [
        one for one in candidates if one is communities or not view_named(one.view).uses_features
    ]
    undiffused = [one for one in candidates if one.scale == 0]
    if basis == "features":
        candidates, on_graph = [one for one in undiffused if one.view == "features"], []

    def predict_features(some: list[Candidate]) -> bool:
        return any(one.feature_gain * n_nodes > MIN_NATS for one in some)

    def predict_edges(some: list[Candidate]) -> bool:
        return basis != "features" and any(one.edge_gain * n_edges > MIN_NATS for one in some)

    if problem.attributes is None:
        return Evidence(predict_edges(candidates), False)
    in_features = predict_features(on_graph) or predict_edges(undiffused)
    in_edges = basis != "coordinates" and predict_edges(candidates)
    if measurements is None or in_features:
        return Evidence(in_edges, in_features or predict_features(candidates))
    in_features = (
        (predict_features(candidates) and is_skewed(measurements))
        or is_clumped(measurements, rng)
        or has_valleys(problem.backend, measurements, rng)
    )
    return Evidence(in_edges, in_features, in_features and not in_edges)
