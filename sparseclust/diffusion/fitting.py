"""The whole method: search, merge, count and cut."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import Array, Backend
from sparseclust.diffusion.attributes import Attributes, Encoder, varying_columns
from sparseclust.diffusion.counting import ClusterCount, rank_counts
from sparseclust.diffusion.holdout import Gains, Holdout, make_holdouts
from sparseclust.diffusion.network import Network, typical_weight, without_loops
from sparseclust.diffusion.partition import Cut, Cutter
from sparseclust.diffusion.problem import Problem, draw_sample
from sparseclust.diffusion.search import NO_GAIN, Candidate, merge, search, shortlist
from sparseclust.diffusion.views import VIEWS
from sparseclust.features import remove_unit
from sparseclust.progress import track
from sparseclust.streaming import Features

_COLUMNS_PER_CLUSTER = 3
_PROBE_CLUSTERS = 8  # the search that precedes counting is not sensitive to this


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters, checked."""

    n_clusters: int | None  # None if it is to be found
    max_clusters: int
    lean: float
    progress: bool | None


class Solution(NamedTuple):
    """All that a fit finds."""

    problem: Problem
    encoder: Encoder | None  # None if no features were used
    weight_unit: float
    candidates: list[Candidate]
    counts: list[ClusterCount]
    embedding: Array
    cut: Cut


def solve(
    backend: Backend,
    features: Features,
    graph: csr_array,
    settings: Settings,
    rng: np.random.Generator,
) -> Solution:
    """Cluster validated input."""
    graph = without_loops(graph) if settings.lean > -1 else csr_array(graph.shape)
    weight_unit = typical_weight(graph)
    network = Network(backend, remove_unit(graph, weight_unit))
    columns = varying_columns(features) if settings.lean < 1 else np.arange(0)
    encoder = attributes = None
    if len(columns) or not network.has_edges:
        encoder, attributes = Encoder.fit(backend, features, rng)
    sample = draw_sample(network, attributes, settings.n_clusters or settings.max_clusters, rng)
    problem = Problem(network, attributes, sample)
    holdouts = make_holdouts(problem, features, columns, rng)

    n_clusters = settings.n_clusters
    counts: list[ClusterCount] = []
    if n_clusters is None:
        n_clusters, counts = _count(problem, holdouts, settings, rng)
    candidates = _search(holdouts, n_clusters, _COLUMNS_PER_CLUSTER * n_clusters, settings, rng)
    del holdouts  # their blocks make room for those of the merge
    embedding = merge(problem, shortlist(candidates), _COLUMNS_PER_CLUSTER * n_clusters, rng)
    gains = Gains(candidates[0].feature_gain, candidates[0].edge_gain)
    cut = Cutter(problem, gains, settings.lean)(embedding, n_clusters, rng)
    return Solution(problem, encoder, weight_unit, candidates, counts, embedding, cut)


def cut_again(
    backend: Backend, points: Attributes, n_clusters: int, rng: np.random.Generator
) -> Cut:
    """Cluster an embedding alone, as if it were the features of a graph without edges."""
    network = Network(backend, csr_array((len(points.known),) * 2))
    problem = Problem(network, points, draw_sample(network, points, n_clusters, rng))
    return Cutter(problem, Gains(1, 0), 0)(points.coordinates, n_clusters, rng)


def _count(
    problem: Problem, holdouts: list[Holdout], settings: Settings, rng: np.random.Generator
) -> tuple[int, list[ClusterCount]]:
    """Choose the number of clusters, on an embedding wide enough for any; also rank the others."""
    backend, width = problem.backend, settings.max_clusters + _PROBE_CLUSTERS
    n_probed = min(_PROBE_CLUSTERS, max(len(problem.sample) // 8, 2), len(problem.sample))
    candidates = _search(holdouts, n_probed, width, settings, rng)
    points = backend.take_rows(merge(problem, shortlist(candidates), width, rng), problem.sample)
    counts = rank_counts(backend, points, settings.max_clusters, rng)
    has_structure = counts and (counts[0].is_clear or candidates[0].score > NO_GAIN)
    return (counts[0].n_clusters if has_structure else 1), counts


def _search(
    holdouts: list[Holdout],
    n_clusters: int,
    width: int,
    settings: Settings,
    rng: np.random.Generator,
) -> list[Candidate]:
    views = track(VIEWS, "DiffusionClustering", settings.progress)
    return search(holdouts, views, n_clusters, width, settings.lean, rng)
