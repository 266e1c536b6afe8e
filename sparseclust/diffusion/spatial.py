"""Spatial domains: the method on a graph that links what lies near.

Such a graph says nothing by itself, as any patch is a community. So the features alone choose
how far they are smoothed; a Gaussian mixture with one covariance cuts the result, and at the
borders each node's own features decide.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.optimize import isotonic_regression
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from sparseclust.backends import Backend
from sparseclust.backends.cpu import CpuBackend
from sparseclust.diffusion.analysis import Settings
from sparseclust.diffusion.calibration import Calibration, estimate_reliability
from sparseclust.diffusion.hierarchy import stability
from sparseclust.diffusion.levels import Levels, centers_of
from sparseclust.diffusion.likelihoods import LinearModel
from sparseclust.diffusion.mean_field import feature_posterior, homogeneity
from sparseclust.diffusion.memberships import Memberships
from sparseclust.diffusion.selection import Candidate
from sparseclust.diffusion.summary import Support
from sparseclust.features.components import Components
from sparseclust.features.holdout import varying_columns
from sparseclust.features.preprocessor import Attributes
from sparseclust.features.streaming import Features
from sparseclust.graph.modularity import compact
from sparseclust.graph.smoothing import SCALES, HeatSmoother, Trial, extend_embedding
from sparseclust.linalg.lloyd import number_by_size
from sparseclust.linalg.mixture import Mixture, fit_mixture, kmeans_labels, leading_axes

MAX_DOMAINS = 64

_N_COMPONENTS, _N_AXES = 30, 12
_N_INIT = 5
_SAMPLE_ROWS, _COUNTED_ROWS = 10_000, 2000
_N_SWEEPS = 4  # in each, a border may move by one node
_NEIGHBOR_POWER = 4  # of the neighbours' share, as a prior: a node within a domain stays there
_RELIABLE = 0.45  # of the best axis's reliability, for another to count
_CLIFF = 3.5  # factor by which the last real cluster gains more likelihood than later ones
_FLAT = 0.2  # nats a node; cutting one smoothed domain gains less, and a real one more
_TWIN = 0.5  # of the least distance between domains of one section
_APART = 0.1  # overlap of two clusters' shares of the sections, below which they never meet
_LEAST_SIZE, _LEAST_HALVED = 3, 20
_PLENTY = 200  # nodes a cluster, with which the weak axes are more than noise
_HIDDEN_SHARE = 0.25  # of the nodes, in the replicate


@dataclass(frozen=True)
class Domains:
    """The fitted model, on the host."""

    components: Components
    scale: float
    axes: np.ndarray  # (w, e), from smoothed components to the embedding
    smoothed: LinearModel  # the logits of the embedding
    own: LinearModel | None  # those of a node's own components; None if borders stay as they are
    calibration: Calibration

    def embed(
        self,
        backend: Backend,
        features: Features,
        to_old: csr_array,
        new: csr_array,
        fitted: np.ndarray,
    ) -> np.ndarray:
        """Smooth new nodes among themselves, and draw those with fitted neighbours toward them."""
        host = CpuBackend(n_threads=backend.n_threads)
        rows = self.components.transform(features, host.n_threads)
        placed = (HeatSmoother(host, new)(rows, self.scale) @ self.axes).astype(fitted.dtype)
        return extend_embedding(fitted, placed, to_old, 0 * new) if to_old.nnz else placed

    def classify(
        self, backend: Backend, features: Features, new: csr_array, embedding: np.ndarray
    ) -> Memberships:
        """Find the memberships of new nodes, given their embedding."""
        host = CpuBackend(n_threads=backend.n_threads)
        rows = self.components.transform(features, host.n_threads)
        return self.calibration(
            _top(host, self._memberships(host, HeatSmoother(host, new), rows, embedding))
        )

    def _memberships(
        self, host: CpuBackend, smoother: HeatSmoother, rows: np.ndarray, embedding: np.ndarray
    ) -> np.ndarray:
        shares = host.map_rows(
            lambda part: host.softmax(_logits(self.smoothed, part)), host.asarray(embedding)
        )
        if self.own is None:
            return shares
        own = np.nan_to_num(_logits(self.own, rows), copy=False)

        def update(logits: np.ndarray, around: np.ndarray) -> np.ndarray:
            return host.softmax(logits + _NEIGHBOR_POWER * np.log(around.clip(min=1e-9)))

        for _ in range(_N_SWEEPS):
            shares = host.map_rows(update, own, smoother.step(shares))
        return shares


class Found(NamedTuple):
    """All that a fit finds."""

    domains: Domains
    embedding: np.ndarray
    levels: Levels
    candidates: list[Candidate]  # by rank
    support: Support
    sample: np.ndarray  # nodes with features, in random order
    own: Attributes  # the components before smoothing


def is_spatial(features: Features, graph: csr_array, settings: Settings) -> bool:
    """Tell whether a fit is one of domains: on a map, with features, and of not too many."""
    if settings.spatial_scale is not None and (settings.n_clusters or 0) > MAX_DOMAINS:
        raise ValueError(f"With a spatial_scale, n_clusters is at most {MAX_DOMAINS}.")
    is_map = settings.spatial_scale is not None or settings.basis == "coordinates"
    has_room = 1 < (settings.n_clusters or 2) <= min(MAX_DOMAINS, features.shape[0] // 3)
    return bool(
        is_map and has_room and graph.nnz and not settings.lean and len(varying_columns(features))
    )


def find_domains(
    backend: Backend,
    features: Features,
    graph: csr_array,
    settings: Settings,
    rng: np.random.Generator,
) -> Found | None:
    """Cluster at the given scale, or at the one that the features earn; None if they earn none."""
    host = CpuBackend(n_threads=backend.n_threads)
    scale = None if isinstance(settings.spatial_scale, str) else settings.spatial_scale
    components = Components.fit(features, _N_COMPONENTS, None, rng)
    rows, smoother = components.transform(features, host.n_threads), HeatSmoother(host, graph)
    best, trials = smoother.choose_scale(rows, rng, SCALES if scale is None else [scale])
    if (best := best if scale is None else trials[0]) is None:
        return None
    nodes = np.flatnonzero(~np.isnan(rows[:, 0]))
    sample = rng.choice(nodes, min(len(nodes), _SAMPLE_ROWS), replace=False)
    smoothed = smoother(rows, best.scale)
    axes = leading_axes(smoothed[sample], max(_N_AXES, settings.n_clusters or 0)).astype(np.float32)
    embedding = host.project(smoothed, axes)
    del smoothed

    counted = sample[:_COUNTED_ROWS]
    if not (count := settings.n_clusters):
        sections = connected_components(graph, directed=False)[1]
        count = _count(embedding[counted], sections[counted], best, settings, rng)
    cut = _cut(embedding[sample], count, rng, _N_INIT)
    start = _logits(cut, embedding[sample]).argmax(axis=1)
    own = LinearModel(*fit_mixture(rows[sample], start, n_steps=1).mixture.discriminants)
    domains = Domains(components, best.scale, axes, cut, own if best.scale else None, Calibration())
    domains, shares = _by_size(*_settle(host, domains, smoother, rows, embedding, settings))
    labels = shares.argmax(axis=1).astype(np.int32)

    thinned = np.where(rng.random((len(rows), 1)) < _HIDDEN_SHARE, np.nan, rows)
    replicate = smoother(thinned, best.scale)[counted] @ axes
    nested, base, stabilities = _levels(embedding, labels, sample, replicate, rng)
    memberships, reliability = _top(host, shares), estimate_reliability(stabilities[base], True)
    calibration = Calibration.fit(memberships[sample], reliability)

    ranked = sorted(trials, key=lambda trial: (trial is not best, -trial.gain))
    guesses = _logits(own, rows[sample]), smoother.step(shares)[sample]
    return Found(
        replace(domains, calibration=calibration),
        embedding.astype(backend.dtype, copy=False),
        Levels(nested, base, calibration(memberships).matrix, stabilities),
        [Candidate("features", trial.scale, trial.gain, 0.0, trial.gain) for trial in ranked],
        Support(*(_agreement(labels[sample], guess.argmax(axis=1)) for guess in guesses)),
        sample,
        own_attributes(host, rows),
    )


def own_attributes(host: CpuBackend, rows: np.ndarray) -> Attributes:
    """Present components, whose blank rows are NaN, as a model of the clusters takes them."""
    is_known = ~np.isnan(rows[:, 0])
    return Attributes(
        host.asarray(np.nan_to_num(rows, copy=False)), rows.shape[1], 1.0 * is_known, None
    )


def _count(
    points: np.ndarray,
    sections: np.ndarray,
    trial: Trial,
    settings: Settings,
    rng: np.random.Generator,
) -> int:
    """Count the domains: up to a cliff in the likelihood, or else one more than the reliable axes.

    Tissue changes gradually, and seldom has a cliff; k domains differ along k - 1 axes.
    """
    count = 1 + int(np.count_nonzero(trial.reliabilities > _RELIABLE * trial.reliabilities.max()))
    counts = range(1, min(2 * count + 7, len(points) // 10))
    fits = [fit_mixture(points, kmeans_labels(points, k, rng, 3), n_steps=8) for k in counts]
    gains = np.diff(np.maximum.accumulate([fit.log_likelihood for fit in fits] or [0]))
    if len(gains) > 4:
        gains = isotonic_regression(gains, increasing=False).x  # local optima make them jump
        later = np.array([gains[first:].mean() for first in range(1, len(gains) - 3)])
        # With little noise even borders gain much, so past the reliable axes nothing need be flat.
        is_complete = (later < _FLAT) | (np.arange(len(later)) + 2 >= count)
        cliffs = gains[:-4] / (later + 0.01) * is_complete
        count = int(cliffs.argmax()) + 2 if cliffs.max() > _CLIFF else count
    if count <= len(fits):
        likeliest = max(fits[:count], key=lambda fit: fit.log_likelihood)
        count -= _count_twins(points, sections, likeliest.mixture)
    return int(
        np.clip(
            round(count * settings.resolution**0.5),
            2,
            min(settings.max_clusters or MAX_DOMAINS, MAX_DOMAINS),
        )
    )


def _count_twins(points: np.ndarray, sections: np.ndarray, mixture: Mixture) -> int:
    """Count the clusters that only repeat a domain of another section.

    A batch shifts each domain a little differently, and its one offset leaves that in, for
    smoothing to bring out. Such twins never meet, and are far more alike than any two that do.
    """
    weights, intercepts = mixture.discriminants
    labels = compact((points @ weights + intercepts + mixture.log_priors).argmax(axis=1))
    shares = csr_array((1 / np.bincount(labels)[labels], (labels, compact(sections)))).toarray()
    meet = 1 - cdist(shares, shares, "cityblock") / 2 >= _APART
    np.fill_diagonal(meet, False)
    if not meet.any():
        return 0
    centers = centers_of(points, labels)
    distances = cdist(centers, centers)
    return len(centers) - connected_components(distances < _TWIN * distances[meet].min())[0]


def _cut(points: np.ndarray, n_clusters: int, rng: np.random.Generator, n_init: int) -> LinearModel:
    """Fit the mixture from k-means, which heeds only the strong axes unless they are damped."""
    views = [points]
    if len(points) >= _PLENTY * n_clusters:
        views.append(points / (points.std(axis=0) + 1e-30) ** 0.5)
    starts = [kmeans_labels(rows, n_clusters, rng, 2 * n_init // len(views)) for rows in views]
    fits = sorted((fit_mixture(points, x) for x in starts), key=lambda fit: -fit.log_likelihood)
    for fit in (*fits, fit_mixture(points, starts[0], n_steps=1)):  # EM may empty a cluster
        weights, intercepts = fit.mixture.discriminants
        model = LinearModel(weights, intercepts + fit.mixture.log_priors)
        if len(used := np.unique(_logits(model, points).argmax(axis=1))) == len(intercepts):
            break
    return _take(model, used)


def _settle(
    host: CpuBackend,
    domains: Domains,
    smoother: HeatSmoother,
    rows: np.ndarray,
    embedding: np.ndarray,
    settings: Settings,
) -> tuple[Domains, np.ndarray]:
    """Find all memberships. No domain that was asked for is lost, and none is too small."""
    while True:
        shares = domains._memberships(host, smoother, rows, embedding)
        sizes = np.bincount(shares.argmax(axis=1), minlength=shares.shape[1])
        least = min(settings.min_cluster_size or _LEAST_SIZE, int(sizes.max()))
        small = np.flatnonzero((sizes > 0) & (sizes < least))
        if settings.n_clusters and domains.own is not None and not sizes.all():
            domains = replace(domains, own=None)
        elif not settings.n_clusters and len(small):
            offsets = domains.smoothed.offsets.copy()
            offsets[small[sizes[small].argmin()]] = -1e9
            domains = replace(domains, smoothed=domains.smoothed._replace(offsets=offsets))
        else:
            return domains, shares


def _by_size(domains: Domains, shares: np.ndarray) -> tuple[Domains, np.ndarray]:
    """Number the domains from the largest down, and drop the empty ones."""
    labels, order = number_by_size(shares.argmax(axis=1), shares.shape[1])
    order = order[: labels.max() + 1]
    own = domains.own and _take(domains.own, order)
    return replace(domains, smoothed=_take(domains.smoothed, order), own=own), shares[:, order]


def _levels(
    embedding: np.ndarray,
    labels: np.ndarray,
    sample: np.ndarray,
    replicate: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, int, np.ndarray]:
    """Give levels, the place of `labels`, and how each agrees with a cut of the `replicate`."""
    count = int(labels.max()) + 1
    nested, base = [labels], 0
    if coarser := sorted(x for x in {2, (count + 1) // 2} if 1 < x < count):
        weighted = np.r_[:count, labels[sample[:200]]]  # each centre about as often as it has nodes
        groups = cut_tree(linkage(centers_of(embedding, labels)[weighted], "ward"), coarser).T
        nested, base = [*groups[:, labels].astype(np.int32), labels], len(coarser)
    for _ in range(2):
        if (parts := _halve(embedding, nested[-1], sample, rng)).max() > nested[-1].max():
            nested.append(parts)
    numbered = np.array([number_by_size(level, level.max() + 1)[0] for level in nested])
    stabilities = [
        stability(
            level, _logits(_cut(replicate, level.max() + 1, rng, 2), replicate).argmax(axis=1)
        )
        for level in numbered[:, sample[:_COUNTED_ROWS]]
    ]
    return numbered, base, np.array(stabilities)


def _halve(
    embedding: np.ndarray, labels: np.ndarray, sample: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Cut each cluster that is large enough in two, by k-means on the sample."""
    sides = np.zeros(len(labels), np.int32)
    for cluster in np.flatnonzero(np.bincount(labels[sample]) >= _LEAST_HALVED):
        points = embedding[sample[labels[sample] == cluster]]
        if (halves := kmeans_labels(points, 2, rng, 2)).any():
            (first, second), nodes = centers_of(points, halves), labels == cluster
            sides[nodes] = (
                embedding[nodes] @ (second - first) > (second @ second - first @ first) / 2
            )
    return compact(2 * labels + sides)


def _logits(model: LinearModel, rows: np.ndarray) -> np.ndarray:
    return rows @ model.weights.astype(rows.dtype) + model.offsets.astype(rows.dtype)


def _take(model: LinearModel, order: np.ndarray) -> LinearModel:
    return LinearModel(model.weights[:, order], model.offsets[order])


def _top(host: CpuBackend, shares: np.ndarray) -> Memberships:
    """Keep each node's likeliest domains."""
    logits = (lambda span: np.log(shares[span], dtype=np.float32)), np.ones(len(shares))
    return feature_posterior(host, len(shares), np.zeros(shares.shape[1]), [logits])


def _agreement(labels: np.ndarray, guesses: np.ndarray) -> float:
    return homogeneity(csr_array((np.ones(len(labels)), (labels, guesses))))
