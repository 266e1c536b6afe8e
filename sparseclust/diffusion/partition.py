"""From an embedding to a partition.

k-means likes equal sizes: it splits a large cluster, and pays by joining small ones. So rivals,
which are cut too fine and merged again, replace its partition if they are clearer on all sides.
"""

from typing import NamedTuple

import numpy as np

from sparseclust.backends import Array
from sparseclust.diffusion.clarity import clarity, merge_pieces, share_told
from sparseclust.diffusion.coarsening import thorough_partition
from sparseclust.diffusion.evidence import Neighbors, feature_sources
from sparseclust.diffusion.holdout import Gains
from sparseclust.diffusion.problem import Problem
from sparseclust.diffusion.refinement import Beliefs, Witness, one_hot, refine, weigh_evidence
from sparseclust.diffusion.separation import are_apart, largest_overlap
from sparseclust.linalg.lloyd import best_partition

_EXCESSES = (1.0, 1.6)  # a rival starts from one piece more than this many times the clusters
_SPLIT_OVERLAP = 0.1  # below it, no two clusters look like the halves of one
_LESS_EVEN = 0.98  # in entropy; a rival that is not has undone no split, and is a mere gamble
_MIN_VOTE = 0.03  # that lets a side refuse a rival
_FINE_STEPS, _TRIAL_STEPS, _LAST_STEPS = 3, 4, 12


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
        # Features and edges judge rivals with the weight that they earned on hidden data.
        votes = np.array([(1 - lean) * gains.features, (1 + lean) * gains.edges])
        self._edges_count = bool(votes[1])
        if not votes.any():
            votes = np.array([bool(self._features), bool(self._graph)])
        self._votes = votes / votes.sum()

    def __call__(self, embedding: Array, n_clusters: int, rng: np.random.Generator) -> Cut:
        """Find `n_clusters` clusters."""
        backend = self._backend
        points = backend.take_rows(embedding, self._problem.sample)
        labels, centres, _ = thorough_partition(backend, points, n_clusters, rng)
        start = backend.nearest_centre(embedding, centres)[0]
        beliefs = self._refine(one_hot(backend, start, n_clusters), _TRIAL_STEPS)
        if largest_overlap(backend, points, labels, centres) > _SPLIT_OVERLAP:
            beliefs = self._challenge(beliefs, embedding, points, rng)
        if not beliefs.is_settled:
            beliefs = self._refine(beliefs.memberships, _LAST_STEPS)
        return self._finish(embedding, beliefs, backend.to_host(start))

    def _challenge(
        self, direct: Beliefs, embedding: Array, points: Array, rng: np.random.Generator
    ) -> Beliefs:
        """Return the rival whose smallest gain in clarity is largest, or `direct` if none gains."""
        backend, n_clusters = self._backend, len(direct.log_priors)
        best, best_gain, to_beat = direct, 0.0, self._clarities(direct)
        for n_pieces in _finer_counts(n_clusters, len(points)):
            centres = best_partition(backend, points, n_pieces, rng, 2).centres
            rival = self._refine(self._merged(embedding, centres, n_clusters), _TRIAL_STEPS)
            gain = (self._clarities(rival) - to_beat).min()
            if gain > best_gain and _entropy(rival) < _LESS_EVEN * _entropy(direct):
                best, best_gain = rival, gain
            del rival  # or its blocks would stay while the next is made
        return best

    def _merged(self, embedding: Array, centres: np.ndarray, n_clusters: int) -> Array:
        """Refine the pieces around some centres, and join them into memberships of fewer."""
        backend = self._backend
        pieces = backend.nearest_centre(embedding, centres)[0]
        fine = self._refine(one_hot(backend, pieces, len(centres)), _FINE_STEPS)
        groups = merge_pieces(self._confusions(fine), self._votes, n_clusters)
        return backend.project(fine.memberships, groups)

    def _refine(self, memberships: Array, n_steps: int) -> Beliefs:
        return refine(self._backend, self._features, self._graph, memberships, n_steps)

    def _confusions(self, beliefs: Beliefs) -> np.ndarray:
        """Tabulate clusters against what own features say, and against the neighbours' clusters."""
        backend, n_clusters = self._backend, len(beliefs.log_priors)
        labels = backend.map_rows(lambda rows: rows.argmax(axis=1), beliefs.memberships)
        by_features = backend.group_sums(beliefs.by_features, labels, n_clusters)
        by_edges = self._problem.network.across_edges(one_hot(backend, labels, n_clusters))
        tables = np.array([by_features, by_edges]) + 1e-9
        tables = tables + tables.transpose(0, 2, 1)
        return tables / tables.sum(axis=(1, 2), keepdims=True)

    def _clarities(self, beliefs: Beliefs) -> np.ndarray:
        """Score a partition on each side that has a vote."""
        return np.array([*map(clarity, self._confusions(beliefs)[self._votes > _MIN_VOTE])])

    def _finish(self, embedding: Array, beliefs: Beliefs, start: np.ndarray) -> Cut:
        backend, sample = self._backend, self._problem.sample
        memberships = backend.to_host(beliefs.memberships)
        labels = _restore_empty(memberships, start)
        sums = backend.group_sums(embedding, backend.asarray(labels), memberships.shape[1])
        centres = sums / np.bincount(labels, minlength=len(sums)).clip(min=1)[:, None]
        points = backend.take_rows(embedding, sample)
        is_clear = are_apart(backend, points, backend.asarray(labels[sample]), centres, doubt=0)
        support = self._support(beliefs, backend.asarray(labels[sample]))
        beliefs = beliefs._replace(neighbor_odds=None)  # a block that nothing later needs
        return Cut(labels, memberships, centres, beliefs, support, is_clear)

    def _support(self, beliefs: Beliefs, labels: Array) -> Support:
        """Measure the support on the sample, whose `labels` are given."""
        backend, sample = self._backend, self._problem.sample

        def told(guesses: Array) -> float:
            return share_told(backend.group_sums(guesses, labels, len(beliefs.log_priors)))

        features = told(backend.take_rows(beliefs.by_features, sample)) if self._features else 0.0
        # Any graph can be cut so that neighbours agree; only hidden edges show that it means much.
        if not self._edges_count or beliefs.neighbor_odds is None:
            return Support(features, 0.0)
        guess, blocks = weigh_evidence(backend, beliefs.log_priors, beliefs.neighbor_odds)
        return Support(features, told(guess(*(backend.take_rows(one, sample) for one in blocks))))


def _entropy(beliefs: Beliefs) -> float:
    return float(-np.exp(beliefs.log_priors) @ beliefs.log_priors)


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
