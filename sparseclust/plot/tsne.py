"""Exact t-SNE (van der Maaten and Hinton, 2008) for a few hundred points.

At this size scikit-learn's spends its time packing and unpacking triangles, and takes ten times as
long. The schedule, the gains and the start are those of scikit-learn.
"""

import numpy as np
from scipy.spatial.distance import cdist

_STAGES = ((250, 12.0, 0.5), (150, 1.0, 0.8))  # steps, exaggeration and momentum
_RATE = 50
_N_BISECTIONS = 20


def tsne(points: np.ndarray, perplexity: float) -> np.ndarray:
    """Place distinct points of shape (n, d) in the plane, so that neighbours stay together."""
    affinities = _affinities(points, perplexity)
    left, values, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    start = left[:, :2] * values[:2] * np.sign(np.power(left[:, :2], 3).sum(axis=0) + 1e-30)
    places = (1e-4 * start / start[:, 0].std()).astype(np.float32)
    for n_steps, exaggeration, momentum in _STAGES:
        attractions = exaggeration * affinities
        step, gains = np.zeros_like(places), np.ones_like(places)
        for _ in range(n_steps):
            gradient = _gradient(places, attractions)
            gains = np.where(step * gradient < 0, gains + 0.2, gains * 0.8).clip(min=0.01)
            step = momentum * step - _RATE * gains * gradient
            places += step
    return places


def _affinities(points: np.ndarray, perplexity: float) -> np.ndarray:
    """Compute ``P``, from a Gaussian at each point that is as wide as `perplexity` neighbours."""
    squares = cdist(points, points, "sqeuclidean")
    np.fill_diagonal(squares, np.inf)
    squares -= squares.min(axis=1, keepdims=True)
    np.fill_diagonal(squares, 0)
    squares = (squares / (squares.mean() or 1)).astype(np.float32)
    log_precisions, reach = np.zeros((len(points), 1), np.float32), 16.0
    for _ in range(_N_BISECTIONS):
        energies = (squares * np.exp(log_precisions)).clip(max=50)  # denormals would be slow
        weights = np.exp(-energies)
        np.fill_diagonal(weights, 0)
        totals = weights.sum(axis=1, keepdims=True)
        entropies = np.log(totals) + (weights * energies).sum(axis=1, keepdims=True) / totals
        log_precisions += np.where(entropies > np.log(perplexity), reach, -reach)
        reach /= 2
    weights /= totals
    return (weights + weights.T) / (2 * len(points))


def _gradient(places: np.ndarray, attractions: np.ndarray) -> np.ndarray:
    """Compute ``4 sum_j (p_ij - q_ij) w_ij (y_i - y_j)``, with ``w = 1 / (1 + |y_i - y_j|^2)``."""
    norms, ones = np.square(places).sum(axis=1), np.ones(len(places), np.float32)
    weights = np.column_stack([-2 * places, norms + 1, ones]) @ np.vstack([places.T, ones, norms])
    np.reciprocal(weights, out=weights)
    np.fill_diagonal(weights, 0)
    forces = (attractions - weights / weights.sum()) * weights
    return 4 * ((forces @ ones)[:, None] * places - forces @ places)
