"""Temperature scaling: the weight with which a likelihood's logits best predict the clusters."""

import numpy as np

from sparseclust.backends import threads
from sparseclust.diffusion.likelihoods import FeatureLikelihood
from sparseclust.diffusion.memberships import Memberships

_CALIBRATION_ROWS, _CALIBRATION_CELLS = 2048, 1 << 18
_N_FOLDS = 3
_MAX_INVERSE_TEMPERATURE = 2.0


def calibration_rows(memberships: Memberships, sample: np.ndarray) -> np.ndarray:
    """Choose the first nodes of a sample that have a cluster; fewer, the more clusters."""
    rows = sample[memberships.shares[sample, 0] > 0]
    return rows[: min(_CALIBRATION_ROWS, max(_CALIBRATION_CELLS // memberships.n_clusters, 64))]


def weigh(
    logits: np.ndarray,
    damping: np.ndarray,
    rows: np.ndarray,
    memberships: Memberships,
    log_priors: np.ndarray,
) -> float:
    """Find the weight with which the damped logits of some `rows` predict their memberships."""
    unit = _unit(damping[rows])
    damped = np.multiply(logits.T, unit * damping[rows], dtype=np.float32, order="C")
    targets = np.ascontiguousarray(memberships[rows].dense.T)
    return unit * fit_temperature(damped, targets, log_priors)


def feature_gain(likelihood: FeatureLikelihood, labels: np.ndarray) -> float:
    """Measure, in nats a node, how much better than by cluster sizes features predict labels.

    The nodes are in random order. Each third is predicted from the other two.
    """
    n_nodes, k = len(labels), int(labels.max()) + 1
    n_judged = min(max(_CALIBRATION_CELLS // k, 512), n_nodes)
    spans = [slice(*ends) for ends in threads.split(n_judged, _N_FOLDS)]
    folds = np.arange(n_nodes) % _N_FOLDS
    for fold, span in enumerate(spans):
        folds[span] = fold
    cells = folds * k + labels
    sums = likelihood.sums(Memberships.of_labels(cells, _N_FOLDS * k)).T.reshape(_N_FOLDS, k, -1)
    sizes = np.bincount(cells, minlength=_N_FOLDS * k).reshape(_N_FOLDS, k)
    odds = np.empty((k, n_judged), np.float32)  # with a row for each cluster, NumPy reduces fastest
    for fold, span in enumerate(spans):
        others = np.delete(sums, fold, 0).sum(axis=0).T, np.delete(sizes, fold, 0).sum(axis=0)
        odds[:, span] = likelihood.apply(likelihood.estimate(*others), span).T
    damping, own = likelihood.damping[:n_judged], (labels[:n_judged], np.arange(n_judged))
    odds *= (_unit(damping) * damping).astype(np.float32)
    log_priors, targets = np.log(sizes.sum(axis=0) / n_nodes), np.zeros_like(odds)
    targets[own] = 1
    odds *= fit_temperature(odds, targets, log_priors)
    odds += log_priors.astype(np.float32)[:, None]
    chances = np.exp(np.maximum(odds - odds.max(axis=0), -50))
    return float(np.mean(np.log(chances[own] / chances.sum(axis=0) + 1e-6) - log_priors[own[0]]))


def fit_temperature(logits: np.ndarray, targets: np.ndarray, log_priors: np.ndarray) -> float:
    """Fit `t` so that ``softmax(log_priors + t logits)`` predicts `targets`; both are (k, m).

    This is logistic regression with one coefficient, by Newton's method.
    """
    logits = logits - logits.max(axis=0)
    targets = targets / targets.sum(axis=0)
    wanted, inverse = float(np.vdot(logits, targets)), 0.4
    priors = np.exp(log_priors).astype(logits.dtype)[:, None]
    for _ in range(6):
        chances = priors * np.exp(np.maximum(inverse * logits, -50))
        weighted = chances * logits / chances.sum(axis=0)
        means = weighted.sum(axis=0)
        curvature = max(float(np.vdot(weighted, logits) - means @ means), 0) + 1e-9
        step = (wanted - float(means.sum())) / curvature
        inverse, last = min(max(inverse + step, inverse / 2), 2 * inverse), inverse
        if inverse >= _MAX_INVERSE_TEMPERATURE or abs(inverse - last) < 0.03 * last:
            break
    return min(inverse, _MAX_INVERSE_TEMPERATURE)


def _unit(damping: np.ndarray) -> float:
    """Give the factor that undoes a typical node's damping, for a temperature near 1."""
    heard = damping[damping > 0]
    return float(np.sqrt(np.mean(heard**-2.0))) if len(heard) else 1.0
