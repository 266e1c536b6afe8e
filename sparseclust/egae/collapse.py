"""Reports of an encoder that has lost the information in its input."""

import numpy as np
from sklearn.exceptions import ConvergenceWarning

_ENOUGH_UNITS = 8  # they hold many clusters apart, though not at right angles
_DEAD_SHARE = 0.05  # of the nodes
_EQUAL_SPREAD = 1e-5  # of a coordinate of a unit row; float32 resolves little below it
_JITTER = 2  # learning rates, within which Adam keeps a weight that the penalty has zeroed


class CollapseWarning(ConvergenceWarning):
    """The embedding has collapsed, so its clusters mean little."""


def diagnose(
    embedding: np.ndarray, weights: list[np.ndarray], n_clusters: int, learning_rate: float
) -> str | None:
    """Describe how an embedding has collapsed, if it has.

    `learning_rate` is that of the last step under an L1 penalty, and 0 if there was none.
    """
    n_nodes, width = embedding.shape
    highest, lowest = embedding.max(axis=0), embedding.min(axis=0)
    n_live = np.count_nonzero(highest)
    n_dead_rows = n_nodes - np.count_nonzero(embedding.any(axis=1))
    if any(np.abs(matrix).max() < _JITTER * learning_rate for matrix in weights):
        return "the L1 penalty has erased a layer's weights"
    if n_live < min(n_clusters, width, _ENOUGH_UNITS):
        return f"{width - n_live} of its {width} units are dead"
    if n_dead_rows > _DEAD_SHARE * n_nodes:
        return f"{n_dead_rows} of its {n_nodes} rows are zero"
    if n_clusters > 1 and (highest - lowest).max() < _EQUAL_SPREAD:
        return "all of its rows are equal"
    return None
