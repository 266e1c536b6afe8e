"""The parameters of a fit, and their checks. `EGAE` documents them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparseclust.linalg.chebyshev import MAX_SCALE
from sparseclust.parameters import check_choice, check_integer, check_number

# Up to here a step on the whole graph costs about as much as one on a sample with its neighbours.
_MAX_WHOLE_NODES = 1 << 15
_MAX_WHOLE_EDGES = 1_000_000
_BATCH_NODES = 4096
_BATCH_NODES_PER_CLUSTER = 64


@dataclass(frozen=True)
class Recipe:
    """How to build and train the encoder."""

    n_clusters: int
    layer_sizes: Sequence[int]
    n_components: int | None
    scale: float | None
    noise: float
    alpha: float
    beta: float
    l1: float
    reconstruction: str
    n_negatives: int
    edge_floor: float
    max_iter: int
    pretrain_iter: int
    warm_iter: int
    inner_iter: int
    learning_rate: float
    pretrain_learning_rate: float
    tol: float | None
    batch_size: int | str | None

    def check(self) -> None:
        """Refuse wrong parameters."""
        if np.ndim(self.layer_sizes) != 1 or len(self.layer_sizes) == 0:
            raise ValueError(f"layer_sizes must list one width or more, got {self.layer_sizes!r}.")
        for size in self.layer_sizes:
            check_integer("Each of layer_sizes", size)
        for name in ("noise", "alpha", "beta", "l1"):
            check_number(name, getattr(self, name), maximum=1e12)
        for name in ("learning_rate", "pretrain_learning_rate"):
            check_number(name, getattr(self, name), positive=True, maximum=1e3)
        for name in ("max_iter", "pretrain_iter", "warm_iter"):
            check_integer(name, getattr(self, name), minimum=0)
        check_integer("inner_iter", self.inner_iter)
        check_number("edge_floor", self.edge_floor, positive=True, maximum=0.5)
        check_choice("reconstruction", self.reconstruction, ("sampled", "exact"))
        if check_integer("n_negatives", self.n_negatives, minimum=2) % 2:
            raise ValueError(f"n_negatives must be even, got {self.n_negatives}.")
        if self.n_components is not None:
            check_integer("n_components", self.n_components)
        if self.scale is not None:
            check_number("scale", self.scale, maximum=MAX_SCALE)
        if self.tol is not None:
            check_number("tol", self.tol, maximum=1)
        if self.batch_size not in ("auto", None):
            check_integer("batch_size", self.batch_size, minimum=4 * self.n_clusters)

    def subgraph_size(self, n_nodes: int, n_entries: int) -> int | None:
        """Give the number of nodes to sample for a round, or None to use them all."""
        size = self.batch_size
        if isinstance(size, str):
            is_large = n_nodes > _MAX_WHOLE_NODES or n_entries > 2 * _MAX_WHOLE_EDGES
            size = max(_BATCH_NODES, _BATCH_NODES_PER_CLUSTER * self.n_clusters)
            return size if is_large and size < n_nodes else None
        return size if size is not None and size < n_nodes else None

    @property
    def takes_raw_features(self) -> bool:
        """Whether the first layer gets the features unchanged, so that sparse ones stay sparse."""
        return self.n_components is None and self.scale is None and not self.noise

    def learning_rate_at(self, step: int) -> float:
        """Give the rate of a step. Steps count from 0, and through the pretraining."""
        if step < self.pretrain_iter:
            return self.pretrain_learning_rate
        # Adam's first steps have full size whatever the gradient, and would kill many units.
        return self.learning_rate * min(1, (step - self.pretrain_iter + 1) / max(self.warm_iter, 1))
