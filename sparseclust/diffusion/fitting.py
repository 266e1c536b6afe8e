"""The whole method: from what hidden data say, to a start, to a posterior, to levels."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import Backend
from sparseclust.backends.cpu import CpuBackend
from sparseclust.diffusion.analysis import Analysis, Settings
from sparseclust.diffusion.calibration import Calibration, estimate_reliability
from sparseclust.diffusion.clouds import FEW_DIMENSIONS, join_across_ridges
from sparseclust.diffusion.cuts import kmeans_cut
from sparseclust.diffusion.hierarchy import CLEAR, Rung, Scan, build_levels
from sparseclust.diffusion.levels import Levels
from sparseclust.diffusion.likelihoods import FeatureModels, LinearModel
from sparseclust.diffusion.mean_field import MeanField, Posterior
from sparseclust.diffusion.memberships import Memberships
from sparseclust.diffusion.predict import Classifier, fit_projection
from sparseclust.diffusion.selection import NO_GAIN, Candidate
from sparseclust.diffusion.spatial import Domains, Found, find_domains, is_spatial
from sparseclust.diffusion.summary import Support, measure_support
from sparseclust.diffusion.two_kinds import TwoKindAnalysis
from sparseclust.diffusion.views import WIDTH, community_view, merge_embeddings
from sparseclust.diffusion.weighting import Weighting, choose_weighting
from sparseclust.features.holdout import varying_columns
from sparseclust.features.imputation import has_values
from sparseclust.features.preprocessor import Attributes, Preprocessor
from sparseclust.features.streaming import Features
from sparseclust.graph.modularity import Modularity
from sparseclust.graph.normalization import without_loops
from sparseclust.linalg.lloyd import number_by_size
from sparseclust.notices import warn

_SAMPLE_ROWS = 4096
_SAMPLE_ROWS_PER_CLUSTER = 32
_MIN_SIZE = 3  # a detached pair is no cluster
_FEW_STEPS, _SOME_STEPS, _MANY_STEPS = 2, 4, 8
_MAX_JOINED = 200  # clusters, since joining is cubic
_TOUCHING = 0.005  # of the smaller cluster's edges
_ECHO_LEAN, _CURVED_LEAN = -2 / 3, 2 / 3


class Solution(NamedTuple):
    """All that a fit finds, on the host."""

    preprocessor: Preprocessor | None  # None if no features were used
    weighting: Weighting
    candidates: list[Candidate]
    chosen: list[Candidate]
    embedding: np.ndarray
    projection: LinearModel | None
    levels: Levels
    classifier: Classifier
    support: Support
    has_structure: bool
    field: MeanField
    domains: Domains | None = None  # on a map, in place of the preprocessor
    own_field: MeanField | None = None  # on a map, of the features before smoothing


def solve(
    backend: Backend,
    features: Features,
    graph: csr_array,
    settings: Settings,
    rng: np.random.Generator,
) -> Solution:
    """Cluster validated input."""
    graph = without_loops(graph) if settings.lean > -1 else csr_array(graph.shape)
    if settings.lean == 1 and not graph.nnz:
        raise ValueError("lean=1 asks for the graph alone, but it has no edges.")
    weighting = (
        choose_weighting(graph, backend.n_threads, rng)
        if settings.basis == "edges"
        else Weighting.fit(graph)
    )
    graph = weighting(graph)
    if is_spatial(features, graph, settings):
        if found := find_domains(backend, features, graph, settings, rng):
            return _of_domains(backend, found, weighting)
        graph = csr_array(graph.shape)  # the features have nothing to do with the map
    is_used = not graph.nnz or (settings.lean < 1 and len(varying_columns(features)))
    used = features if is_used else None
    # Among two kinds, nodes without edges would form clusters of their own kind.
    has_kinds, is_informed = settings.basis == "affinity" and graph.nnz, np.diff(graph.indptr) > 0
    is_informed |= used is not None and not has_kinds and has_values(used)
    sample = _draw_sample(is_informed, settings.n_clusters or 1, rng)

    analysis = (TwoKindAnalysis if has_kinds else Analysis)(
        backend, used, graph, sample, settings, rng
    )
    scan = analysis.communities if analysis.edges_lead else analysis.similarities
    assert scan is not None
    preprocessor, problem = analysis.preprocessed
    field = MeanField(
        CpuBackend(n_threads=backend.n_threads),
        analysis.feature_models,
        Modularity(graph, problem.degrees) if problem.has_edges else None,
        _inference_lean(analysis),
        sample,
    )
    has_structure = any(analysis.evidence)
    if settings.n_clusters:
        posterior, rung = _with_count(analysis, scan, field, settings.n_clusters)
    else:
        posterior, rung = _at_resolution(analysis, scan, field)
    plain = (one for one in analysis.candidates if one[:2] == ("features", 0))
    predicts = has_structure or any(one.feature_gain > NO_GAIN for one in plain)
    reliability = estimate_reliability(rung.stability, predicts)
    levels, classifier = _finish(
        field, posterior, scan if has_structure else None, rung, reliability, rng
    )

    chosen = analysis.search.chosen if len(analysis.candidates) > analysis.edges_lead else []
    embedding = analysis.embedding
    if analysis.edges_lead:
        chosen = [one for one in chosen if min(one.feature_gain, one.edge_gain) > NO_GAIN]
        blocks = [community_view(problem, levels.labels, rng)]
        if chosen:
            blocks += analysis.search.rebuild(problem, chosen) if embedding is None else [embedding]
        embedding = merge_embeddings(backend, blocks, sample, WIDTH)
        chosen = analysis.candidates[:1] + chosen
    return Solution(
        preprocessor,
        weighting,
        analysis.candidates,
        chosen,
        backend.to_host(embedding),
        fit_projection(problem, embedding) if preprocessor else None,
        levels,
        classifier,
        measure_support(field, posterior, edges_count=any(x.edge_gain > NO_GAIN for x in chosen)),
        has_structure,
        field,
    )


def _of_domains(backend: Backend, found: Found, weighting: Weighting) -> Solution:
    """Complete a fit on a map with a mixture on its embedding, as a recut has, for steering."""
    domains, embedding, levels, candidates, support, sample, own = found
    centered = backend.asarray(embedding - embedding.mean(axis=0, dtype=np.float64))
    points = Attributes(centered, embedding.shape[1], np.ones(len(embedding)), None)
    host, count = CpuBackend(n_threads=backend.n_threads), levels.memberships.shape[1]
    field = MeanField(host, FeatureModels(backend, points), None, 0, sample)
    posterior = _refine(field, levels.labels[levels.base], 1)
    classifier = Classifier.of(host, posterior, np.arange(count), domains.calibration)
    own_field = MeanField(host, FeatureModels(host, own), None, 0, sample)
    parts = candidates, candidates[:1], embedding, None, levels, classifier, support
    return Solution(None, weighting, *parts, True, field, domains, own_field)


def cut_again(
    backend: Backend,
    points: Attributes,
    n_clusters: int,
    reliability: float,
    rng: np.random.Generator,
) -> tuple[Levels, Classifier]:
    """Cluster an embedding alone, as if it were the features of a graph without edges."""
    sample = _draw_sample(points.known > 0, n_clusters, rng)
    host = CpuBackend(n_threads=backend.n_threads)
    field = MeanField(host, FeatureModels(backend, points), None, 0, sample)
    start = kmeans_cut(backend, points.coordinates, sample, n_clusters, rng)
    posterior = _keep_all(_refine(field, start, _MANY_STEPS), start)
    labels, order = _by_size(posterior)
    calibration = Calibration.fit(posterior.precise[sample], reliability)
    memberships = calibration(posterior.precise).columns(order)
    levels = Levels(labels[None], 0, memberships, np.full(1, np.nan))
    return levels, Classifier.of(host, posterior, order, calibration)


def _draw_sample(is_informed: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Draw nodes that have features or edges; those with neither must not shape the clusters."""
    nodes = np.flatnonzero(is_informed | (is_informed.sum() < n_clusters))
    size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER * n_clusters)
    return rng.choice(nodes, min(size, len(nodes)), replace=False)


def _at_resolution(analysis: Analysis, scan: Scan, field: MeanField) -> tuple[Posterior, Rung]:
    """Refine the partition at one resolution, within the bounds; also give its figures."""
    settings, n_nodes = analysis.settings, len(scan.graph.pieces)
    resolution = scan.best.resolution * settings.resolution
    rung = scan.best if settings.resolution == 1 else scan.rung_near(resolution)
    if not any(analysis.evidence):
        start = np.zeros(n_nodes, np.int32)
    elif settings.resolution != 1:
        start = scan.graph.partition(resolution, analysis.rng)
    else:
        rung = _join_clouds(analysis, rung)
        start = rung.labels
    min_size = settings.min_cluster_size or _MIN_SIZE
    n_found = np.count_nonzero(np.bincount(start) >= min_size)
    if n_found > (settings.max_clusters or n_nodes):
        warn(
            f"The data hold {n_found:,} clusters, which were merged to max_clusters="
            f"{settings.max_clusters}."
        )
    start = scan.graph.nested_in(start).bound(start, settings.max_clusters or n_nodes, min_size)
    posterior = _refine(field, start, _count_steps(analysis, scan.best))
    if settings.resolution > 1:  # inference would undo splits that the data do not demand
        return _keep_all(posterior, start, min_size), rung
    sizes = np.bincount(posterior.memberships.labels, minlength=posterior.memberships.n_clusters)
    for memberships in (posterior.memberships, posterior.unblended):
        memberships.drop(sizes < min(min_size, int(sizes.max())), int(sizes.argmax()))
    return posterior, rung


def _join_clouds(analysis: Analysis, rung: Rung) -> Rung:
    """Join clusters of measurements that lie in one cloud, where only valleys prove any."""
    labels = rung.labels
    if labels.max() >= _MAX_JOINED or not analysis.has_clouds_alone:
        return rung
    assert analysis.measurements is not None
    touches = np.ones((labels.max() + 1,) * 2, bool)
    # Curved clouds may lie close without touching, as a graph of nearest neighbours shows.
    if analysis.settings.basis == "features" or not analysis.evidence.in_valleys_alone:
        clusters = Modularity(analysis.graph, analysis.preprocessed[1].degrees).contract(labels)
        volumes = np.minimum.outer(clusters.volumes, clusters.volumes)
        touches = clusters.links.toarray() > _TOUCHING * volumes
    groups = join_across_ridges(analysis.measurements, labels[analysis.sample], touches)
    rung = rung._replace(labels=groups[labels])
    if groups.max() == labels.max() or not (analysis.cutter and analysis.similarities):
        return rung
    # The cuts inside a cloud were unstable, which says nothing against the clouds.
    joined = analysis.cutter.stability_of_joined(rung.labels, analysis.similarities.best.resolution)
    return rung._replace(stability=max(joined, rung.stability))


def _with_count(
    analysis: Analysis, scan: Scan, field: MeanField, n_clusters: int
) -> tuple[Posterior, Rung]:
    """Refine a partition into so many clusters; also give the start, with its figures."""
    rung, n_steps = scan.best, _count_steps(analysis, scan.best)
    if analysis.has_clouds_alone:
        clouds = _join_clouds(analysis, rung)
        if clouds.labels.max() + 1 == n_clusters:
            return _keep_all(_refine(field, clouds.labels, n_steps), clouds.labels), clouds
    communities = None
    if analysis.edges_lead:
        labels, resolution = scan.graph.with_count(
            n_clusters, rung.labels, rung.resolution, analysis.rng
        )
        rung = communities = scan.rung_near(resolution)._replace(labels=labels)
    # The edges alone cannot judge a cut of the embedding against communities that saw them all.
    is_open = not communities or analysis.evidence.in_features or rung.labels.max() < n_clusters - 1
    if is_open and analysis.cutter and analysis.similarities:
        cut = analysis.cutter.with_count(n_clusters, analysis.similarities.best, communities)
        if cut.labels is not rung.labels:
            rung, n_steps = cut._replace(resolution=(communities or cut).resolution), _MANY_STEPS
    return _keep_all(_refine(field, rung.labels, n_steps), rung.labels), rung


def _inference_lean(analysis: Analysis) -> float:
    """Weigh edges that were built from the features: they repeat those, but follow curves."""
    settings = analysis.settings
    if settings.basis != "features" or settings.lean:
        return settings.lean
    points = analysis.measurements
    return _CURVED_LEAN if points is not None and points.shape[1] <= FEW_DIMENSIONS else _ECHO_LEAN


def _count_steps(analysis: Analysis, best: Rung) -> int:
    """Spare strong communities most steps: unlike pieces, they are an optimum for each node."""
    is_strong = (best.stability > CLEAR or best.gain > 1) and analysis.settings.basis != "features"
    return _FEW_STEPS if analysis.edges_lead and is_strong else _SOME_STEPS


def _refine(field: MeanField, labels: np.ndarray, n_steps: int) -> Posterior:
    return field.run(Memberships.of_labels(labels, int(labels.max()) + 1), n_steps)


def _keep_all(posterior: Posterior, start: np.ndarray, min_size: int = 1) -> Posterior:
    """Give clusters that inference wore down their first members back, as they were asked for.

    Such a member gets a bare majority, in place.
    """
    found = posterior.memberships
    while True:
        labels = found.labels
        is_worn = np.bincount(labels, minlength=found.n_clusters) < min_size
        is_lost = is_worn[start] & (start >= 0) & (labels != start)
        if not is_lost.any():
            return posterior
        found.clusters[is_lost, :2] = np.column_stack([start[is_lost], labels[is_lost]])
        found.shares[is_lost] = 0
        found.shares[is_lost, :2] = 0.51, 0.49


def _by_size(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """Number the clusters from the largest down; also give the old numbers of those not empty."""
    labels, order = number_by_size(posterior.memberships.labels, posterior.memberships.n_clusters)
    return labels, order[: labels.max() + 1]


def _finish(
    field: MeanField,
    posterior: Posterior,
    scan: Scan | None,
    rung: Rung,
    reliability: float,
    rng: np.random.Generator,
) -> tuple[Levels, Classifier]:
    """Put coarser and finer levels around a posterior, if there is a scan, and keep its model."""
    labels, order = _by_size(posterior)
    nested, stabilities, base = [labels], np.zeros(1), 0
    if scan is not None:
        nested, steps, base = build_levels(scan.graph, labels, rung.resolution, scan.finest, rng)
        stabilities = np.array([scan.rung_near(step).stability for step in steps])
    numbered = np.array([number_by_size(level, level.max() + 1)[0] for level in nested])
    stabilities[base], memberships = rung.stability, posterior.precise
    calibration = Calibration.fit(memberships[field.sample], reliability)
    levels = Levels(numbered, base, calibration(memberships).columns(order), stabilities)
    return levels, Classifier.of(field.host, posterior, order, calibration)
