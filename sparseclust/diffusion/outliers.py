"""Nodes that fit no cluster, by their features or by their links."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from sparseclust.backends.cpu import CpuBackend
from sparseclust.backends.kernels.jit import read_only
from sparseclust.backends.kernels.modularity import weigh_inside
from sparseclust.diffusion.mean_field import MeanField
from sparseclust.graph.modularity import kernel_arrays
from sparseclust.graph.normalization import reciprocal, row_sums

_FLAGGED = 4.0  # deviations, at which the score is 0.99
_PSEUDO_NODES = 10  # that draw a small cluster's figures toward those of all


@dataclass(frozen=True)
class FeatureSpread:
    """How far nodes lie from their cluster's mean, by the Mahalanobis distance."""

    means: np.ndarray  # (k, w)
    whitening: np.ndarray  # (w, w)
    typical: np.ndarray  # (k,), the mean root of the distance
    deviation: float

    @classmethod
    def fit(
        cls,
        host: CpuBackend,
        points: np.ndarray,
        known: np.ndarray,
        labels: np.ndarray,
        sample: np.ndarray,
    ) -> FeatureSpread:
        """Fit to coordinates, whose rows have shrunk with the share of them that is not `known`."""
        n_clusters = int(labels.max()) + 1
        means = host.group_sums(points, labels, n_clusters)
        means *= reciprocal(np.bincount(labels, known))[:, None]
        rows = sample[known[sample] > 0] if known[sample].any() else sample
        offsets = points[rows] - known[rows, None] * means[labels[rows]]
        variances, axes = np.linalg.eigh(offsets.T @ offsets / len(rows))
        # The fewer nodes there are for each column, the less small variances can be trusted.
        floor = variances.mean() * max(len(variances) / len(rows), 0.01) + 1e-12
        fitted = cls(
            means, axes / np.sqrt(variances.clip(min=0) + floor), np.zeros(n_clusters), 1.0
        )
        roots = fitted.deviations(
            host, points[rows], known[rows].clip(min=1e-9), labels[rows], raw=True
        )
        middle = np.median(roots)
        sizes = np.bincount(labels[rows], minlength=n_clusters) + _PSEUDO_NODES
        typical = middle + np.bincount(labels[rows], roots - middle, n_clusters) / sizes
        deviation = np.quantile(roots - typical[labels[rows]], 0.84)  # of the side that matters
        return cls(means, fitted.whitening, typical, max(float(deviation), 0.05 * middle, 1e-6))

    def deviations(
        self,
        host: CpuBackend,
        points: np.ndarray,
        known: np.ndarray,
        labels: np.ndarray,
        raw: bool = False,
    ) -> np.ndarray:
        """Standardise the root of each node's distance, or with `raw` give it as it is."""
        means, whitening = self.means.astype(np.float32), self.whitening.astype(np.float32)

        def measure(rows: np.ndarray, shares: np.ndarray, own: np.ndarray) -> np.ndarray:
            offsets = (rows - shares[:, None].astype(np.float32) * means[own]) @ whitening
            return np.sqrt(np.sqrt(host.row_dots(offsets, offsets)))

        roots = host.map_rows(measure, points, known, labels)
        return roots if raw else (roots - self.typical[labels]) / self.deviation


@dataclass(frozen=True)
class OutlierModel:
    """What the members of each cluster are like."""

    features: FeatureSpread | None
    inside: np.ndarray  # (k,), the share of a member's weight that stays in the cluster
    dispersion: float  # of that share, over what independent edges would give

    @classmethod
    def fit(cls, field: MeanField, labels: np.ndarray) -> tuple[OutlierModel, np.ndarray]:
        """Fit to the nodes; also score them."""
        host, features, points, known = field.host, None, None, None
        if field.features is not None:
            points, known = field.features.coordinates.points, field.features.coordinates.damping
            features = FeatureSpread.fit(host, points, known, labels, field.sample)
        links = csr_array((len(labels),) * 2) if field.graph is None else field.graph.links
        shares, degrees = _inside_shares(links, labels, labels), np.diff(links.indptr)
        counts = np.bincount(labels, degrees) + 1
        inside = (np.bincount(labels, shares * degrees) + 0.5) / counts
        deviations = _link_deviations(shares, degrees, inside[labels])
        dispersion = max(float(np.quantile(deviations[field.sample], 0.9)) / 1.28, 1)
        model = cls(features, inside, dispersion)
        return model, model._combine(host, points, known, labels, deviations)

    def __call__(
        self,
        host: CpuBackend,
        points: np.ndarray | None,
        known: np.ndarray | None,
        links: csr_array,
        labels: np.ndarray,
    ) -> np.ndarray:
        """Score new nodes. `labels` are those of the columns of `links`, the new nodes last."""
        own = labels[len(labels) - links.shape[0] :]
        shares = _inside_shares(links, own, labels)
        deviations = _link_deviations(shares, np.diff(links.indptr), self.inside[own])
        return self._combine(host, points, known, own, deviations)

    def _combine(
        self,
        host: CpuBackend,
        points: np.ndarray | None,
        known: np.ndarray | None,
        labels: np.ndarray,
        by_links: np.ndarray,
    ) -> np.ndarray:
        """Turn the larger deviation into a score: 0.01 at none, and 0.99 at `_FLAGGED`."""
        deviations = by_links / self.dispersion
        if self.features is not None and points is not None and known is not None:
            deviations = np.maximum(
                deviations, self.features.deviations(host, points, known, labels)
            )
        return expit(np.log(99) * (2 * deviations / _FLAGGED - 1))


def _inside_shares(links: csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Find the share of each row's weight that goes to columns of its own label."""
    inside = weigh_inside(kernel_arrays(links), read_only(rows), read_only(columns))
    return (inside * reciprocal(row_sums(links))).clip(0, 1)


def _link_deviations(shares: np.ndarray, degrees: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Standardise a binomial share's shortfall, by the angle that evens out its variance."""
    angles = np.arcsin(np.sqrt(usual)) - np.arcsin(np.sqrt(shares))
    return 2 * np.sqrt(degrees) * angles
