"""A graph and its features on a backend, with what all stages share."""

from functools import cached_property

import numpy as np

from sparseclust.backends import Array
from sparseclust.diffusion.attributes import Attributes
from sparseclust.diffusion.network import Network

_SAMPLE_ROWS = 4096
_SAMPLE_ROWS_PER_CLUSTER = 64


class Problem:
    """The data that one set of candidates is built from: all of it, or what was not hidden."""

    def __init__(self, network: Network, attributes: Attributes | None, sample: np.ndarray) -> None:
        self.backend, self.network, self.attributes = network.backend, network, attributes
        self.sample = sample  # nodes in random order, on which small decisions are made

    @cached_property
    def coordinates(self) -> Array:
        """The coordinates of the features, without gaps."""
        assert self.attributes is not None
        return self.attributes.filled(self.network)

    @cached_property
    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """The scatter of the coordinates: at one node, and between the two ends of an edge."""
        points = self.coordinates
        within = self.backend.cross(points, points)
        if not self.network.has_edges:
            return within, np.zeros_like(within)
        across = self.backend.cross(points, self.network.neighbor_means(points))
        return within, (across + across.T) / 2


def draw_sample(
    network: Network, attributes: Attributes | None, n_clusters: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw nodes that have features or edges; those with neither must not shape the clusters."""
    is_informed = network.degrees > 0
    if attributes is not None:
        is_informed |= attributes.known > 0
    nodes = np.flatnonzero(is_informed | (is_informed.sum() < n_clusters))
    size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER * n_clusters)
    return rng.choice(nodes, min(size, len(nodes)), replace=False)
