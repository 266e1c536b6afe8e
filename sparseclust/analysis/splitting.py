"""One cluster divided: as the next level does, or by a fit of its own."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone

from sparseclust.analysis.nodes import Nodes
from sparseclust.diffusion import DiffusionClustering, NoStructureWarning
from sparseclust.graph.modularity import compact
from sparseclust.graph.neighbors import BuiltGraph
from sparseclust.linalg.lloyd import number_by_size
from sparseclust.notices import warn


def split_cluster(estimator: Any, nodes: Nodes, number: int, n_parts: int | None) -> Any:
    """Make an estimator in which a cluster is divided; the same one if it holds no parts.

    The largest part keeps the number, and the others get numbers above all that are in use.
    """
    if not isinstance(estimator, DiffusionClustering):
        raise ValueError(f"split needs the default method, not {type(estimator).__name__}.")
    members = np.flatnonzero(estimator.labels_ == number)
    finer = (compact(level[members]) for level in estimator.levels_[estimator.level_ + 1 :])
    parts = next((parts for parts in finer if parts.any()), None)
    if parts is None or n_parts not in (None, parts.max() + 1):
        parts = _fit_part(estimator, nodes, members, n_parts)
    if not parts.any():
        warn(
            f"Cluster {number} has no clear parts, and stays whole. To cut it anyway, give the "
            f"number of parts: split({number}, 2), or --split {number}=2.",
            NoStructureWarning,
        )
        return estimator
    parts, labels = number_by_size(parts, parts.max() + 1)[0], estimator.labels_.copy()
    labels[members] = np.where(parts == 0, number, labels.max() + parts)
    return estimator._relabeled(labels, nodes.features, nodes.weights)


def _fit_part(
    estimator: DiffusionClustering, nodes: Nodes, members: np.ndarray, n_parts: int | None
) -> np.ndarray:
    """Cluster some nodes on their own features and the edges among them."""
    if len(members) < 2 and n_parts is None:
        return np.zeros(1, int)
    count = "auto" if n_parts is None else n_parts
    model = clone(estimator).set_params(n_clusters=count, resolution=1.0, max_clusters=None)
    basis = nodes.basis if nodes.weights is nodes.graph else "affinity"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NoStructureWarning)
        return model.fit_predict(
            None if nodes.features is None else nodes.features[members],
            adjacency=BuiltGraph(nodes.weights[members][:, members], basis),
        )
