"""How much the weights of edges count: as given, damped, or not at all."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import threads
from sparseclust.diffusion.holdout import split_edges
from sparseclust.diffusion.significance import MIN_NATS
from sparseclust.features.matrix import with_values
from sparseclust.graph.modularity import Modularity
from sparseclust.graph.normalization import mean_weight, relative_weights

_KINDS = ("as given", "damped", "ignored")
_MARGIN = 1.1  # by which a kind must beat those that keep more of the weights


@dataclass(frozen=True)
class Weighting:
    """The map from a weight `w` to `w`, ``log1p(w / median)`` or 1, and then to a mean of one."""

    kind: str = "as given"
    median: float = 1.0
    unit: float = 1.0

    @classmethod
    def fit(cls, graph: csr_array, kind: str = "as given") -> Weighting:
        """Fit one kind to a graph."""
        median = float(np.median(graph.data[:: graph.nnz // 65_536 + 1])) if graph.nnz else 1.0
        plain = cls(kind, median)
        return replace(plain, unit=mean_weight(plain._transform(graph)))

    def __call__(self, graph: csr_array) -> csr_array:
        return relative_weights(self._transform(graph), self.unit)

    def _transform(self, graph: csr_array) -> csr_array:
        if self.kind == "damped":  # in logarithms, as the ratio may overflow
            ratios = np.log(graph.data) - np.log(self.median)
            return with_values(graph, np.logaddexp(0, ratios).astype(np.float32).clip(min=1e-30))
        return graph if self.kind == "as given" else with_values(graph, np.ones(graph.nnz, "f4"))


def choose_weighting(graph: csr_array, n_threads: int, rng: np.random.Generator) -> Weighting:
    """Choose the kind under which communities predict hidden edges most surely.

    That is the gain on an edge times the effective number of edges, ``sum(w)^2 / sum(w^2)``: a few
    heavy edges prove little, however well they are predicted.
    """
    if graph.data.max(initial=0) <= 2 * graph.data.min(initial=np.inf):
        return Weighting.fit(graph)
    splits, weightings = split_edges(graph, rng), [Weighting.fit(graph, kind) for kind in _KINDS]

    def evidence(task: tuple[Weighting, np.random.Generator]) -> float:
        weighting, own_rng = task
        weights, nats = weighting(graph).data, 0.0
        for split in splits:
            seen = Modularity.of(with_values(graph, weights * (split.seen.data > 0)))
            gain = split.gain(seen.maximize(1.0, own_rng), seen.volumes, weights)
            nats += gain * len(split.entries)
        return nats / float(np.square(weights, dtype=np.float64).mean())  # their mean is one

    nats = np.array(threads.run(evidence, [*zip(weightings, rng.spawn(3), strict=True)], n_threads))
    if nats.max() < MIN_NATS:  # the middle way
        return weightings[1]
    return weightings[int((nats / _MARGIN ** np.arange(3)).argmax())]
