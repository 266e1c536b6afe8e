"""From an embedding to a partition.

k-means likes equal sizes: it splits a large cluster, and pays by joining small ones. So partitions
that were cut too fine and merged again compete with it, and the clearest wins.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import entr, xlogy

from sparseclust.backends import Array
from sparseclust.diffusion.evidence import Neighbors, feature_sources
from sparseclust.diffusion.holdout import Gains
from sparseclust.diffusion.problem import Problem
from sparseclust.diffusion.refinement import Beliefs, Witness, one_hot, refine
from sparseclust.diffusion.separation import are_apart
from sparseclust.linalg.lloyd import best_partition

_EXCESSES = (1.3, 2.0)  # how much finer the rivals are cut
_BALANCE = 0.8  # at 0 the score would favour equal sizes; at 1, tiny tight clusters
_MARGIN = 0.01  # by which a rival must be clearer
_FINE_STEPS, _TRIAL_STEPS, _LAST_STEPS = 3, 4, 6
_N_INIT = 6


class Support(NamedTuple):
    """The share of a partition's entropy that each side of the data takes away."""

    features: float
    graph: float


class Cut(NamedTuple):
    """A finished partition."""

    labels: np.ndarray  # (n,)
    memberships: np.ndarray  # (n, k)
    centres: np.ndarray  # (k, width)
    beliefs: Beliefs
    support: Support
    is_clear: bool  # whether there is a gap between every two clusters


class Cutter:
    """Cuts embeddings of one problem, and refines the cuts with its evidence."""

    def __init__(self, problem: Problem, gains: Gains, lean: float) -> None:
        self._problem, self._backend = problem, problem.backend
        backend, sample = problem.backend, problem.sample
        self._features: list[Witness] = []
        if problem.attributes is not None:
            sources = feature_sources(backend, problem.attributes)
            share = min(1 - lean, 1) / len(sources)  # they all read the same features
            self._features = [Witness(backend, source, share, sample) for source in sources]
        self._graph = None
        if problem.network.has_edges:
            self._graph = Witness(backend, Neighbors(problem.network), min(1 + lean, 1), sample)
        # Features and edges judge partitions with the weight that they earned on hidden data.
        votes = np.array([(1 - lean) * gains.features, (1 + lean) * gains.edges])
        self._votes = votes / votes.sum() if votes.any() else None

    def __call__(self, embedding: Array, n_clusters: int, rng: np.random.Generator) -> Cut:
        """Find `n_clusters` clusters."""
        backend = self._backend
        points = backend.take_rows(embedding, self._problem.sample)
        direct = best_partition(backend, points, n_clusters, rng, _N_INIT)
        start = backend.nearest_centre(embedding, direct.centres)[0]
        best = self._refine(one_hot(backend, start, n_clusters), _TRIAL_STEPS)
        if self._votes is not None and not are_apart(
            backend, points, direct.labels, direct.centres
        ):
            to_beat = self._clarity(best) + _MARGIN
            for n_pieces in _finer_counts(n_clusters, len(points)):
                centres = best_partition(backend, points, n_pieces, rng, 2).centres
                pieces = one_hot(backend, backend.nearest_centre(embedding, centres)[0], n_pieces)
                rival = self._rejoin(pieces, n_clusters)
                if (clarity := self._clarity(rival)) > to_beat:
                    best, to_beat = rival, clarity
        return self._finish(embedding, self._refine(best.memberships, _LAST_STEPS), start)

    def _finish(self, embedding: Array, beliefs: Beliefs, start: Array) -> Cut:
        backend, sample = self._backend, self._problem.sample
        memberships = backend.to_host(beliefs.memberships).copy()
        labels, n_clusters = (
            _restore_empty(memberships, backend.to_host(start)),
            memberships.shape[1],
        )
        sizes = np.bincount(labels, minlength=n_clusters).clip(min=1)
        centres = (
            backend.group_sums(embedding, backend.asarray(labels), n_clusters) / sizes[:, None]
        )
        points, sample_labels = (
            backend.take_rows(embedding, sample),
            backend.asarray(labels[sample]),
        )
        is_clear = n_clusters > 1 and are_apart(backend, points, sample_labels, centres)
        return Cut(labels, memberships, centres, beliefs, self._support(beliefs), is_clear)

    def _support(self, beliefs: Beliefs) -> Support:
        backend, priors = self._backend, self._backend.asarray(beliefs.log_priors)
        members = one_hot(backend, self._labels(beliefs), len(priors))

        def share_told(guesses: Array) -> float:
            information, entropy = _information(backend.cross(members, guesses))
            return float(np.clip(information / max(entropy, 1e-3), 0, 1))

        features = share_told(beliefs.by_features) if self._features else 0.0
        # Any graph can be cut so that neighbours agree; only hidden edges show that it means much.
        if beliefs.neighbor_odds is None or self._votes is None or not self._votes[1]:
            return Support(features, 0.0)
        guesses = backend.map_rows(
            lambda odds: backend.softmax(odds + priors), beliefs.neighbor_odds
        )
        return Support(features, share_told(guesses))

    def _refine(self, memberships: Array, n_steps: int) -> Beliefs:
        return refine(self._backend, self._features, self._graph, memberships, n_steps)

    def _labels(self, beliefs: Beliefs) -> Array:
        return self._backend.map_rows(lambda rows: rows.argmax(axis=1), beliefs.memberships)

    def _rejoin(self, pieces: Array, n_clusters: int) -> Beliefs:
        """Refine small pieces, merge them into `n_clusters`, and refine again."""
        assert self._votes is not None
        fine = self._refine(pieces, _FINE_STEPS)
        groups = merge_pieces(self._confusions(fine), self._votes, n_clusters)
        return self._refine(self._backend.project(fine.memberships, groups), _TRIAL_STEPS)

    def _confusions(self, beliefs: Beliefs) -> np.ndarray:
        """Tabulate clusters against what own features say, and against the neighbours' clusters."""
        backend = self._backend
        members = one_hot(backend, self._labels(beliefs), len(beliefs.log_priors))
        guesses = beliefs.by_features, self._problem.network.neighbor_means(members)
        tables = np.array([backend.cross(members, guess) for guess in guesses]) + 1e-9
        tables += tables.transpose(0, 2, 1).copy()
        return tables / tables.sum(axis=(1, 2), keepdims=True)

    def _clarity(self, beliefs: Beliefs) -> float:
        """Score how much of the partition features and neighbours each recover."""
        tables = self._confusions(beliefs)
        if tables[0].sum(axis=1).min() * len(beliefs.memberships) < 0.5:  # a cluster has vanished
            return -np.inf
        return float(self._votes @ _log_clarity(*np.transpose([*map(_information, tables)])))


def merge_pieces(tables: np.ndarray, votes: np.ndarray, n_groups: int) -> np.ndarray:
    """Join, again and again, the pair of pieces whose union leaves the clearest partition.

    `tables` holds symmetric joint distributions, of shape (t, p, p). The result is a (p, n_groups)
    matrix of zeros and ones.
    """
    groups = np.eye(tables.shape[1])
    while groups.shape[1] > n_groups:
        scores = np.tensordot(votes, [_clarity_after_joins(table) for table in tables], axes=1)
        np.fill_diagonal(scores, -np.inf)
        kept, dropped = divmod(int(scores.argmax()), len(scores))
        groups, tables = (_join(array, kept, dropped) for array in (groups, tables))
        tables = _join(tables.transpose(0, 2, 1), kept, dropped)
    return groups


def _join(array: np.ndarray, kept: int, dropped: int) -> np.ndarray:
    array = array.copy()
    array[..., kept] += array[..., dropped]
    return np.delete(array, dropped, axis=-1)


def _clarity_after_joins(table: np.ndarray) -> np.ndarray:
    """Score each join, with all cells off the diagonal pooled: that takes p² steps, not p³."""
    shares, inside = table.sum(axis=1), table.diagonal()
    joint_shares, joint_inside = shares[:, None] + shares, inside[:, None] + inside + 2 * table

    def total(terms: np.ndarray, joint_terms: np.ndarray) -> np.ndarray:
        return terms.sum() - terms[:, None] - terms + joint_terms

    outside = (1 - total(inside, joint_inside)).clip(min=1e-12)
    by_chance = (1 - total(shares**2, joint_shares**2)).clip(min=1e-12)
    information = xlogy(outside, outside / by_chance) + total(
        xlogy(inside, inside / shares**2), xlogy(joint_inside, joint_inside / joint_shares**2)
    )
    entropy = -total(xlogy(shares, shares), xlogy(joint_shares, joint_shares))
    return _log_clarity(information, entropy)


def _information(table: np.ndarray) -> tuple[float, float]:
    """Find the mutual information of a table's rows and columns, and the entropy of its rows."""
    joint = table / table.sum()
    rows, columns, cells = (entr(part).sum() for part in (joint.sum(1), joint.sum(0), joint))
    return rows + columns - cells, rows


def _log_clarity(information: np.ndarray, entropy: np.ndarray) -> np.ndarray:
    return np.log(information.clip(min=1e-9)) - _BALANCE * np.log(entropy.clip(min=1e-9))


def _finer_counts(n_clusters: int, n_points: int) -> list[int]:
    counts = {int(excess * n_clusters) + 1 for excess in _EXCESSES}
    return sorted(count for count in counts if n_clusters > 1 and 4 * count <= n_points)


def _restore_empty(memberships: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Label the nodes, giving clusters that refinement emptied their first members back.

    The count was asked for. Such a member gets a bare majority, in place.
    """
    labels, n_clusters = memberships.argmax(axis=1), memberships.shape[1]
    while (is_lost := (np.bincount(labels, minlength=n_clusters) == 0)[start]).any():
        labels[is_lost] = start[is_lost]
        memberships[is_lost] *= 0.49
        memberships[is_lost, start[is_lost]] += 0.51
    return labels
