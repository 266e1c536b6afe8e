"""Memberships that can be read as chances.

Mean-field inference is too sure: neighbours echo one another, and the model is fitted to the very
labels that it judges. A fit on other data shows by how much.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from sparseclust.diffusion.memberships import Memberships

_SHARED = 0.08  # the stability of partitions of noise
_LEAST_POWER = 0.15  # below it, the clusters that a node does not list would matter


@dataclass(frozen=True)
class Calibration:
    """The map ``q -> weight * q^power / sum(q^power) + (1 - weight) / k``; labels stay."""

    power: float = 1.0
    weight: float = 1.0

    @classmethod
    def fit(cls, sample: Memberships, reliability: float) -> Calibration:
        """Bring the mean confidence down to `reliability` of the way from ``1 / k`` to 1."""
        chance = 1 / sample.n_clusters
        target = chance + reliability * (1 - chance)

        def excess(power: float) -> float:
            return float(cls(power)(sample).shares[:, 0].mean()) - target

        if excess(1) <= 0:
            return cls()
        if (least := excess(_LEAST_POWER)) > 0:
            return cls(_LEAST_POWER, max((target - chance) / (least + target - chance), 1e-3))
        return cls(brentq(excess, _LEAST_POWER, 1, xtol=1e-3))

    def __call__(self, memberships: Memberships) -> Memberships:
        if self == Calibration():
            return memberships
        shares, n_clusters = memberships.shares, memberships.n_clusters
        rest = (1 - 1e-6 - shares.sum(axis=1, keepdims=True)).clip(min=0)
        tempered = shares ** np.float32(self.power)
        totals = tempered.sum(axis=1, keepdims=True) + rest ** np.float32(self.power)
        tempered *= np.float32(self.weight) / totals
        tempered += (shares > 0) * np.float32((1 - self.weight) / n_clusters)
        return Memberships(memberships.clusters, tempered, n_clusters)


def estimate_reliability(stability: float, predicts: bool) -> float:
    """Estimate the share of labels that are right for a reason, and not by chance.

    The replicate errs more than the fit, and shares most of its data. The curve was fitted on
    planted graphs. Clusters that predict no hidden data are stable by their shared data alone.

    Examples
    --------
    >>> [round(estimate_reliability(stability, True), 2) for stability in (0.05, 0.5, 0.9)]
    [0.0, 0.7, 0.99]
    """
    shared = _SHARED if predicts else 2 * _SHARED
    beyond_chance = max(stability - shared, 0) / (1 - shared)
    return (1 - (1 - beyond_chance) ** 2) * (1 if predicts else 0.5)
