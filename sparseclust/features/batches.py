"""Batch effects, as an offset for each batch that is estimated together with clusters.

Centring each batch is right only if all hold the clusters in like shares. Here a batch is moved
so that its clusters fall on those of the others, in whatever shares it has them.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from sparseclust.backends import threads
from sparseclust.backends.cpu import CpuBackend
from sparseclust.features.components import Components
from sparseclust.features.streaming import Features, Scaled
from sparseclust.graph.normalization import within_groups
from sparseclust.graph.smoothing import HeatSmoother
from sparseclust.linalg.mixture import (
    Fit,
    Mixture,
    fit_mixture,
    kmeans_labels,
    leading_axes,
    posterior,
)

_WIDTH = 128
_N_AXES = 15
_SAMPLE_ROWS, _LEAST_ROWS = 4000, 200  # in all, and of a batch
_USUAL_COUNTS, _MAX_CLUSTERS = (3, 4, 6), 24
_PENALTY = 0.12  # nats a point, for each cluster
_LEAST_OVERLAP = 0.05  # of the batches' shares of the clusters, for offsets to be determined
_MAX_ALIGNED = 64  # batches that are worth a search of their own
_ALIGNED_ROWS, _N_ANCHORS = 300, 4
_STRANGE = 3.0  # squared deviations a dimension, beyond which a point is of no known cluster


class Batches(NamedTuple):
    """The batch of each node."""

    names: list[str]
    codes: np.ndarray  # (n,), positions in `names`

    @classmethod
    def of(cls, batch: Any, n_nodes: int) -> Batches:
        """Validate a value for each node; None makes them one batch without a name."""
        if batch is None:
            return cls([""], np.zeros(n_nodes, np.int32))
        values = np.asarray(batch)
        if values.shape != (n_nodes,):
            raise ValueError(
                f"batch needs a value for each of {n_nodes} nodes, got shape {values.shape}."
            )
        names, codes = np.unique(
            values.astype(str) if values.dtype == object else values, return_inverse=True
        )
        return cls(
            [str(name).removesuffix(".0") for name in names.tolist()], codes.astype(np.int32)
        )


@dataclass(frozen=True)
class BatchCorrection:
    """The fitted map from features and their batches to components without the batches' offsets.

    Examples
    --------
    Two clusters, 8 apart; the second batch lies 3 further, and holds mostly the second cluster.

    >>> from sparseclust.features.streaming import as_dense
    >>> rng = np.random.default_rng(0)
    >>> batch = np.arange(600) // 300
    >>> cluster = rng.random(600) < np.where(batch, 0.9, 0.1)
    >>> X = rng.normal(size=(600, 3)) + 8 * cluster[:, None] + 3 * batch[:, None]
    >>> features = as_dense(CpuBackend(), X)
    >>> _, rows = BatchCorrection.fit(features, Batches.of(batch, 600), None, 2, rng)
    >>> bool(rows[cluster].std() < 0.15 * np.ptp(rows))
    True
    """

    components: Components
    scale: float  # of the smoothing under which batches were compared
    mixture: Mixture
    names: list[str]
    offsets: np.ndarray  # (n_batches, w)

    @classmethod
    def fit(
        cls,
        features: Features,
        batches: Batches,
        graph: csr_array | None,
        n_clusters: Any,
        rng: np.random.Generator,
    ) -> tuple[BatchCorrection, np.ndarray]:
        """Fit to validated features; also return them corrected, as `Scaled`.

        A `graph` whose neighbours are alike serves to average out noise, within each batch.
        """
        names, codes = batches
        if len(names) > max(len(codes) / 3, 1):
            raise ValueError(
                f"There are {len(names):,} batches among {len(codes):,} nodes: too many to tell "
                "a batch's offset from its nodes."
            )
        components = Components.fit(features, _WIDTH, codes, rng)
        rows = components.transform(features)
        means = _batch_means(rows, codes, len(names))
        smoothed, scale = rows - means[codes], 0.0
        with threads.serial_blas():
            if graph is not None and graph.nnz:
                smoother = HeatSmoother(CpuBackend(), within_groups(graph, codes))
                best, _ = smoother.choose_scale(smoothed, rng)
                scale = best.scale if best else 0.0
                smoothed = smoother(smoothed, scale)
            sample = _draw(rows, codes, len(names), rng)
            axes = leading_axes(smoothed[sample], _N_AXES)
            points = smoothed[sample] + means[codes[sample]]
            is_counted = isinstance(n_clusters, int | np.integer)
            counts = (int(np.clip(n_clusters, 2, _MAX_CLUSTERS)),) if is_counted else _USUAL_COUNTS
            mixture, offsets = _fit_offsets(points, codes[sample], means, axes, counts, rng)
        fitted = cls(components, scale, mixture, names, offsets.astype(np.float32))
        rows -= fitted.offsets[codes]
        return fitted, rows.view(Scaled)

    def transform(
        self,
        features: Features,
        batches: Batches,
        graph: csr_array | None,
        *,
        are_new: bool = False,
    ) -> np.ndarray:
        """Correct other nodes. A batch whose name was not in the fit gets an offset of its own.

        With `are_new`, all do: the first slide of each study may be called "0".
        """
        rows, rng = self.components.transform(features), np.random.default_rng(0)
        known, smoothed = {} if are_new else dict(zip(self.names, self.offsets, strict=True)), rows
        if graph is not None and not known.keys() >= {*batches.names}:
            smoothed = HeatSmoother(CpuBackend(), within_groups(graph, batches.codes))(
                rows, self.scale
            )
        spread = float(np.square(self.offsets @ self.mixture.whitening).mean())
        offsets = np.zeros((len(batches.names), rows.shape[1]), np.float32)
        for code, name in enumerate(batches.names):
            if name in known:
                offsets[code] = known[name]
            elif len(nodes := np.flatnonzero((batches.codes == code) & ~np.isnan(rows[:, 0]))):
                offsets[code] = _align(smoothed[nodes], self.mixture, 2 * spread + 1, rng)
        return (rows - offsets[batches.codes]).view(Scaled)


def _fit_offsets(
    points: np.ndarray,
    codes: np.ndarray,
    means: np.ndarray,
    axes: np.ndarray,
    counts: tuple[int, ...],
    rng: np.random.Generator,
) -> tuple[Mixture, np.ndarray]:
    """Run EM from three guesses of the offsets, with each count of clusters, and keep the best.

    The guesses are each batch's mean; none; and the shifts that lay each batch's clusters on those
    of the most varied batch. EM alone cannot move a batch by a whole cluster.
    """
    present, codes = np.unique(codes, return_inverse=True)
    groups = [points[codes == code] for code in range(len(present))]
    spreads = [(group @ axes).var(axis=0).sum() * min(len(group), _LEAST_ROWS) for group in groups]

    def cluster(rows: np.ndarray, count: int) -> np.ndarray:
        return kmeans_labels(rows @ axes, min(count, len(rows) // 10 + 1), rng, 4)

    if len(present) == 1:  # which needs no offset, only clusters for later batches to be laid on
        return fit_mixture(points, cluster(points, counts[-1]), axes).mixture, 0 * means
    starts = [means[present], 0 * means[present]]
    if len(present) <= _MAX_ALIGNED:
        varied = groups[np.argmax(spreads)]
        reference = fit_mixture(varied, cluster(varied, counts[-1]), axes, n_steps=5).mixture
        starts.append(np.array([_align(group, reference, np.inf, rng) for group in groups]))

    def improve(start: np.ndarray, count: int) -> Fit:
        first = fit_mixture(points, cluster(points - start[codes], count), axes, codes, 8)
        again = fit_mixture(points, cluster(points - first.offsets[codes], count), axes, codes, 15)
        return max(first, again, key=lambda fit: fit.log_likelihood)

    fits = [(improve(start, count), start is not starts[0]) for start in starts for count in counts]
    # Where each batch has clusters of its own, any offsets fit alike, and those found mean nothing.
    fits = [x for x in fits if _overlap(points, codes, x[0]) > _LEAST_OVERLAP] or fits
    # With clusters to spare, a wrong matching fits as well as the right one, which needs fewer.
    # A wrong matching is also worse than wrong means, so the means win a near tie.
    best, _ = max(
        fits, key=lambda x: x[0].log_likelihood - _PENALTY * (len(x[0].mixture.means) + x[1])
    )
    offsets = np.zeros(means.shape)
    offsets[present] = best.offsets
    return best.mixture, offsets


def _overlap(points: np.ndarray, codes: np.ndarray, fit: Fit) -> float:
    """Find how far a batch's shares of the clusters overlap the other batches', on average."""
    weights, intercepts = fit.mixture.discriminants
    logits = (points - fit.offsets[codes]) @ weights + intercepts
    sizes, shares = np.bincount(codes)[:, None], np.ones((len(fit.offsets), len(intercepts)))
    for _ in range(5):  # EM for the shares alone
        shares = _batch_means(posterior(logits + np.log(shares[codes]))[0], codes, len(sizes))
    others = (sizes.T @ shares - sizes * shares) / (len(codes) - sizes)
    return float((sizes * np.minimum(shares, others)).sum()) / len(codes)


def _align(
    points: np.ndarray, mixture: Mixture, variance: float, rng: np.random.Generator
) -> np.ndarray:
    """Find the offset of one batch, whose prior has this `variance` after whitening.

    Each pairing of one of its own clusters with one of the mixture's is a start for EM.
    """
    points = points[rng.permutation(len(points))[: 4 * _ALIGNED_ROWS]]
    if (
        len(points) > _ALIGNED_ROWS
    ):  # thin out dense places, or the largest clusters would be paired
        whitened = points @ mixture.whitening
        near = np.exp(
            -cdist(whitened, whitened[:_ALIGNED_ROWS], "sqeuclidean") / whitened.shape[1] / 4
        )
        chances = 1 / (near.mean(axis=1) + 0.01)
        points = points[rng.choice(len(points), _ALIGNED_ROWS, p=chances / chances.sum())]
    whitened, centers = points @ mixture.whitening, mixture.means @ mixture.whitening
    anchors = _batch_means(
        whitened, labels := kmeans_labels(whitened, _N_ANCHORS, rng, 1), labels.max() + 1
    )
    shifts = np.vstack([*(anchors[:, None] - centers), 0 * centers[0]])
    least = -_STRANGE * centers.shape[1] / 2
    for _ in range(8):
        moved = whitened - shifts[:, None]
        shares, evidence = posterior(moved @ centers.T - np.square(centers).sum(axis=1) / 2)
        evidence -= np.square(moved).sum(axis=2) / 2
        scores = np.logaddexp(evidence, least)
        shares *= np.exp(evidence - scores)[..., None]  # a cluster that is new here has no say
        pulls = shares.sum(axis=2) @ whitened - shares.sum(axis=1) @ centers
        shifts = pulls / (shares.sum(axis=(1, 2))[:, None] + 1 / variance + 1e-9)
    # Smoothed points are far from independent, so many count as a few.
    penalties = np.square(shifts).sum(axis=1) / (2 * variance * min(len(points), 10))
    shares = shares[(scores.mean(axis=1) - penalties).argmax()]
    pull = shares.sum(axis=1) @ points - shares.sum(axis=0) @ mixture.means
    return pull / (shares.sum() + 1 / variance + 1e-9)


def _batch_means(rows: np.ndarray, codes: np.ndarray, n_batches: int) -> np.ndarray:
    """Average the known rows of each batch."""
    nodes = np.flatnonzero(~np.isnan(rows[:, 0]))
    shares = 1 / np.bincount(codes[nodes], minlength=n_batches)[codes[nodes]]
    return (
        csr_array((shares.astype(rows.dtype), (codes[nodes], nodes)), (n_batches, len(rows))) @ rows
    )


def _draw(
    rows: np.ndarray, codes: np.ndarray, n_batches: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw nodes with features, about as many from each batch."""
    wanted = max(_SAMPLE_ROWS / n_batches, _LEAST_ROWS)
    is_drawn = rng.random(len(codes)) * np.bincount(codes)[codes] < wanted
    return np.flatnonzero(is_drawn & ~np.isnan(rows[:, 0]))
