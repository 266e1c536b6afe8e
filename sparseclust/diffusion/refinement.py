"""Refinement of a partition: each node joins the cluster that the calibrated evidence favours."""

from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from sparseclust.backends import Array, Backend
from sparseclust.diffusion.clarity import share_told
from sparseclust.diffusion.evidence import Rule, Source, Unformed

_CALIBRATION_ROWS = 2048
_MAX_TRUST = 2.0
_STEP = 0.8  # a full step would make bipartite pieces swing
_MAX_OWN_SHARE = 0.5  # of a message; more would lose what comes from afar
_TWINS = 0.3  # clusters that features confuse to within this of a coin toss lower that share
_SETTLED = 1e-3  # share of the memberships that still moves in a step


class Witness:
    """A source of evidence, with a trust that is fitted to how well it predicts memberships."""

    def __init__(self, backend: Backend, source: Source, share: float, sample: np.ndarray) -> None:
        self.source, self.share, self._backend = source, share, backend
        self._rows = sample[:_CALIBRATION_ROWS]
        heard = source.damping[source.damping > 0]
        self._unit = float(np.sqrt(np.mean(heard**-2.0))) if len(heard) else 1.0
        self._damping = backend.asarray(self._unit * source.damping[:, None])

    def testify(
        self, teachers: Array, memberships: Array, log_priors: np.ndarray, trust: float | None
    ) -> "Testimony":
        """Learn from `teachers`, and calibrate against `memberships`, starting from `trust`."""
        backend, n_steps = self._backend, 2 if trust else 5
        rule, (of_rows, blocks) = self.source(teachers)
        blocks = (self._damping, *blocks)
        targets, damping, *rows = (
            backend.take_rows(block, self._rows) for block in (memberships, *blocks)
        )
        # With a row for each cluster, NumPy reduces fastest.
        odds, targets = (
            backend.to_host(sample).T.copy() for sample in (of_rows(*rows) * damping, targets)
        )
        trust = calibrate(odds, targets, log_priors, trust or 0.4, n_steps)
        factor = self.share * trust
        weighted = Unformed(lambda by, *rows: of_rows(*rows) * (factor * by), blocks)
        return Testimony(weighted, Rule(*(part * (factor * self._unit) for part in rule)), trust)


class Testimony(NamedTuple):
    """Calibrated log odds, and the rule that gives them to other nodes."""

    odds: Unformed
    rule: Rule
    trust: float


class Beliefs(NamedTuple):
    """A soft partition, with the evidence that holds it."""

    memberships: Array  # (n, k)
    by_features: Array  # (n, k), as each node's own features alone would have them
    neighbor_odds: Unformed | None
    log_priors: np.ndarray  # (k,)
    rules: dict[str, Rule]
    own_share: float  # as in `message`
    is_settled: bool


def calibrate(
    odds: np.ndarray, targets: np.ndarray, log_priors: np.ndarray, trust: float, n_steps: int
) -> float:
    """Fit `t` so that ``softmax(log_priors + t odds)`` predicts `targets`; both are (k, m).

    This is logistic regression with one coefficient, by Newton's method.
    """
    odds = odds - odds.max(axis=0)
    wanted = float(np.vdot(odds, targets))
    priors = np.exp(log_priors).astype(odds.dtype)[:, None]
    for _ in range(n_steps):
        chances = priors * np.exp(np.maximum(trust * odds, -50))
        weighted = chances * odds / chances.sum(axis=0)
        means = weighted.sum(axis=0)
        curvature = max(float(np.vdot(weighted, odds) - means @ means), 0) + 1e-9
        step = (wanted - float(means.sum())) / curvature
        trust = min(max(trust + step, trust / 2), 2 * trust, _MAX_TRUST)
    return trust


def log_shares(backend: Backend, memberships: Array) -> np.ndarray:
    """Compute the logarithm of each cluster's share of the nodes."""
    return np.log(backend.column_means(memberships) + 1e-9)


def one_hot(backend: Backend, labels: Array, n_clusters: int) -> Array:
    """Turn labels into memberships."""
    clusters = backend.xp.arange(n_clusters)
    return backend.map_rows(lambda rows: (rows[:, None] == clusters).astype(backend.dtype), labels)


def weigh_evidence(backend: Backend, log_priors: np.ndarray, *evidence: Unformed) -> Unformed:
    """Turn the sum of log odds into memberships."""
    priors = backend.asarray(log_priors)
    terms = [(odds.of_rows, len(odds.blocks)) for odds in evidence]

    def memberships(*parts: Array) -> Array:
        rows = iter(parts)
        return backend.softmax(sum((term(*islice(rows, count)) for term, count in terms), priors))

    return Unformed(memberships, tuple(block for odds in evidence for block in odds.blocks))


def message(by_features: Array, memberships: Array, own_share: float) -> Array:
    """Mix what a node tells its neighbours.

    Its membership partly echoes what they told it, which freezes early mistakes. Its features
    echo nothing, but reach only one hop.
    """
    return own_share * by_features + (1 - own_share) * memberships


def blend(old: Array, new: Array) -> Array:
    """Take a damped step."""
    return (1 - _STEP) * old + _STEP * new


def refine(
    backend: Backend,
    features: list[Witness],
    graph: Witness | None,
    memberships: Array,
    n_steps: int,
) -> Beliefs:
    """Run at most `n_steps` of mean-field inference, learning rules and trusts on the way."""
    trusts: dict[str, float] = {}
    for _ in range(n_steps - 1):
        beliefs = _step(backend, features, graph, memberships, trusts)
        if beliefs.is_settled:
            return beliefs
        memberships = beliefs.memberships
        del beliefs  # its blocks make room for those of the next step
    return _step(backend, features, graph, memberships, trusts)


def _step(
    backend: Backend,
    features: list[Witness],
    graph: Witness | None,
    memberships: Array,
    trusts: dict[str, float],
) -> Beliefs:
    """Hear the features and then the neighbours, and update `trusts`."""
    log_priors = log_shares(backend, memberships)
    rules: dict[str, Rule] = {}

    def hear(witness: Witness, teachers: Array) -> Unformed:
        name = witness.source.name
        testimony = witness.testify(teachers, memberships, log_priors, trusts.get(name))
        odds, rules[name], trusts[name] = testimony
        return odds

    by_features = memberships
    if features:
        by_features = _formed(
            backend,
            weigh_evidence(backend, log_priors, *(hear(one, memberships) for one in features)),
        )
    neighbor_odds, own_share = None, 0.0
    if graph is not None:
        own_share = _own_share(backend.cross(memberships, by_features))
        mix = partial(message, own_share=own_share)
        neighbor_odds = hear(graph, backend.map_rows(mix, by_features, memberships))

    if neighbor_odds is None:
        update, blocks = Unformed(lambda rows: rows, (by_features,))
    elif features:  # their memberships hold the priors
        own_odds = Unformed(lambda rows: backend.xp.log(rows), (by_features,))
        update, blocks = weigh_evidence(backend, 0 * log_priors, own_odds, neighbor_odds)
    else:
        update, blocks = weigh_evidence(backend, log_priors, neighbor_odds)
    updated = backend.map_rows(lambda old, *rows: blend(old, update(*rows)), memberships, *blocks)
    moved = backend.sum_rows(lambda old, new: abs(new - old).sum(), memberships, updated)
    is_settled = bool(moved < 2 * _STEP * _SETTLED * len(memberships))
    return Beliefs(updated, by_features, neighbor_odds, log_priors, rules, own_share, is_settled)


def _own_share(table: np.ndarray) -> float:
    """Give features their share of a message, from a table of clusters against their guesses.

    If they cannot tell two clusters apart, they would dilute all that does, until the two blend.
    """
    confusions = np.sqrt(table * table.T / (np.outer(table.diagonal(), table.diagonal()) + 1e-30))
    np.fill_diagonal(confusions, 0)
    distinctness = np.clip((1 - confusions.max()) / _TWINS, 0, 1)
    return float(min(share_told(table), _MAX_OWN_SHARE) * distinctness)


def _formed(backend: Backend, block: Unformed) -> Array:
    return backend.map_rows(block.of_rows, *block.blocks)
