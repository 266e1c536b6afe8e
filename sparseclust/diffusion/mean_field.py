"""Mean-field inference: each node joins the cluster that its features and neighbours favour."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import entr

from sparseclust.backends import threads
from sparseclust.backends.cpu import CpuBackend
from sparseclust.backends.kernels import memberships as kernels
from sparseclust.diffusion.likelihoods import (
    FeatureModels,
    LinearModel,
    Logits,
    NaiveBayes,
    block_affinities,
    damping_of,
    multiply,
    spans_of,
)
from sparseclust.diffusion.memberships import Memberships
from sparseclust.diffusion.temperature import calibration_rows, weigh
from sparseclust.graph.modularity import Modularity, kernel_arrays

STEP = 0.8  # a full step would make bipartite pieces swing

_FEW_CLUSTERS = 48  # up to so many, dense messages are quicker than lists
_MAX_OWN_SHARE = 0.5  # of a message; more would lose what comes from afar
_TWINS = 0.3  # clusters that features confuse to within this of a coin toss lower that share
_SETTLED = 2e-3  # share of the labels that still change in a step


class Mixture(NamedTuple):
    """A fitted model of the clusters. The logits of its parts add up, each after its damping."""

    log_priors: np.ndarray  # (k,)
    counts: LinearModel | None
    coordinates: LinearModel | None
    affinities: csr_array | None  # (k, k), as from `block_affinities`
    edge_weight: float  # that the affinities were multiplied by
    own_share: float  # of what a node tells its neighbours, the part that its features alone say


class Posterior(NamedTuple):
    """A soft partition, with the model that gave it."""

    memberships: Memberships
    by_features: Memberships | None  # as each node's own features alone would have them
    mixture: Mixture
    is_settled: bool
    unblended: Memberships  # the last update, whose small shares still tell sure from surer

    @property
    def precise(self) -> Memberships:
        """The last update, where that has the labels of `memberships`."""
        found, update = self.memberships, self.unblended
        differs = (found.clusters[:, 0] != update.clusters[:, 0])[:, None]
        pairs = (found.clusters, update.clusters), (found.shares, update.shares)
        clusters, shares = (np.where(differs, *pair) for pair in pairs)
        return Memberships(clusters, shares, found.n_clusters)


@dataclass(frozen=True)
class MeanField:
    """Variational EM on one graph and its features."""

    host: CpuBackend
    features: FeatureModels | None
    graph: Modularity | None
    lean: float
    sample: np.ndarray  # nodes in random order

    def run(self, memberships: Memberships, n_steps: int) -> Posterior:
        """Fit the model and update the memberships in turn, at most `n_steps` times."""
        for _ in range(n_steps - 1):
            posterior = self.step(memberships)
            if posterior.is_settled:
                return posterior
            memberships = posterior.memberships
            del posterior  # its arrays make room for those of the next step
        return self.step(memberships)

    def step(self, memberships: Memberships) -> Posterior:
        """Fit the model to memberships, and update them by features and then by neighbours."""
        host, log_priors = self.host, log_shares(memberships)
        rows = calibration_rows(memberships, self.sample)
        counts, coordinates, by_features = self._hear_features(memberships, log_priors, rows)
        updated, affinities, weight, own_share = by_features or memberships, None, 0.0, 0.0
        if self.graph is not None:
            messages = memberships
            if by_features is not None:
                own_share = _own_share(memberships[rows].matrix.T @ by_features[rows].matrix)
                messages = memberships.mix(host, by_features, own_share)
            affinities = block_affinities(self.graph, memberships)
            damping = damping_of(self.graph.volumes)
            odds = neighbor_logits(self.graph.links[rows], messages, affinities)
            weight = weigh(odds, damping, rows, memberships, log_priors)
            weight *= min(1 + self.lean, 1)
            affinities *= np.float32(weight)
            updated = hear_neighbors(
                host, self.graph.links, messages, affinities, damping, by_features, log_priors
            )
        blended = memberships.mix(host, updated, STEP)
        is_settled = np.mean(blended.clusters[:, 0] != memberships.clusters[:, 0]) < _SETTLED
        mixture = Mixture(log_priors, counts, coordinates, affinities, weight, own_share)
        return Posterior(blended, by_features, mixture, bool(is_settled), updated)

    def _hear_features(
        self, memberships: Memberships, log_priors: np.ndarray, rows: np.ndarray
    ) -> tuple[LinearModel | None, LinearModel | None, Memberships | None]:
        """Give the calibrated models of counts and of coordinates, and their posterior."""
        if self.features is None:
            return None, None, None
        likelihoods = self.features.choose(memberships.n_clusters)
        share = min(1 - self.lean, 1) / len(likelihoods)  # they all read the same features
        models, terms = {}, []
        for likelihood in likelihoods:
            model, logits = likelihood.fit(memberships)
            weight = share * weigh(logits(rows), likelihood.damping, rows, memberships, log_priors)
            models[isinstance(likelihood, NaiveBayes)] = LinearModel(*(weight * x for x in model))
            terms.append((logits, weight * likelihood.damping))
        posterior = feature_posterior(self.host, len(memberships.shares), log_priors, terms)
        return models.get(True), models.get(False), posterior


def log_shares(memberships: Memberships) -> np.ndarray:
    """Compute the logarithm of each cluster's share of the nodes."""
    sizes = memberships.sizes + 1e-6
    return np.log(sizes / sizes.sum())


def feature_posterior(
    host: CpuBackend,
    n_nodes: int,
    log_priors: np.ndarray,
    terms: list[tuple[Logits, np.ndarray]],
) -> Memberships:
    """Compute ``softmax(log_priors + sum(factors * logits))``, a few nodes at a time."""
    out, priors = Memberships.zeros(n_nodes, len(log_priors)), log_priors.astype(np.float32)

    def fill(span: slice) -> None:
        total = np.broadcast_to(priors, (len(out.shares[span]), len(priors)))
        for logits, factors in terms:
            odds = logits(span)
            odds *= factors[span, None].astype(np.float32)
            total = np.add(odds, total, out=odds)
        kernels.top_softmax(
            np.require(total, None, ["C", "W"]), (out.clusters[span], out.shares[span])
        )

    threads.run(fill, spans_of(n_nodes, len(priors)), host.n_threads)
    return out


def hear_neighbors(
    host: CpuBackend,
    links: csr_array,
    messages: Memberships,
    affinities: csr_array,
    damping: np.ndarray,
    own: Memberships | None,
    log_priors: np.ndarray,
) -> Memberships:
    """Multiply the nodes' `own` posterior, or the priors, by what their neighbours say."""
    n_nodes, priors = links.shape[0], np.exp(log_priors)
    out = Memberships.zeros(n_nodes, len(priors))
    if own is None:  # the commonest cluster, for a node that hears nothing
        own = Memberships.of_labels(np.full(n_nodes, priors.argmax()), len(priors))
        own.shares[:] = priors.max()
    log_priors, damping = log_priors.astype(np.float32), damping.astype(np.float32)
    if len(priors) <= _FEW_CLUSTERS and links.nnz >= len(messages.shares):
        table = _dense_messages(host, messages, affinities)

        def update(span: slice) -> None:
            given = multiply(links, span, table), damping[span], own[span].arrays, log_priors
            kernels.update_dense_rows(*given, (out.clusters[span], out.shares[span]))

        threads.run(update, spans_of(n_nodes, table.shape[1]), host.n_threads)
        return out
    operands = kernel_arrays(links), messages.arrays, kernel_arrays(affinities), damping, own.arrays
    work = 16 * (links.nnz // n_nodes + 16)
    host.run_evenly(
        kernels.update_rows, (*operands, log_priors, (out.clusters, out.shares)), n_nodes, work
    )
    return out


def _dense_messages(host: CpuBackend, messages: Memberships, affinities: csr_array) -> np.ndarray:
    """Compute ``messages @ affinities``, with columns of zeros up to whole cache lines."""
    n_clusters = messages.n_clusters
    weights = np.zeros((n_clusters, n_clusters + -n_clusters % 16), np.float32)
    weights[:, :n_clusters] = affinities.toarray()

    def product(clusters: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return Memberships(clusters, shares, n_clusters).dense @ weights

    return host.map_rows(product, messages.clusters, messages.shares)


def neighbor_logits(links: csr_array, messages: Memberships, affinities: csr_array) -> np.ndarray:
    """Compute ``links @ messages @ affinities`` for a few rows of a graph."""
    heard = messages[links.indices]
    entries = (heard.shares * links.data[:, None]).ravel(), heard.clusters.ravel()
    sums = csr_array((*entries, links.indptr * heard.width), (links.shape[0], heard.n_clusters))
    return sums.toarray() @ affinities


def homogeneity(table: csr_array) -> float:
    """Compute ``I / H``: the share of the rows' entropy that the columns of a table take away."""
    joint = table / (table.sum() or 1)
    rows, columns, cells = (entr(x).sum() for x in (joint.sum(1), joint.sum(0), joint.data))
    return float(np.clip((rows + columns - cells) / max(rows, 1e-3), 0, 1))


def _own_share(table: csr_array) -> float:
    """Give features their share of a message, from a table of clusters against their guesses.

    A node's membership partly echoes what its neighbours told it, which freezes early mistakes.
    Its features echo nothing; but if they cannot tell two clusters apart, they would dilute all
    that does, until the two blend.
    """
    both_ways, right = table.multiply(table.T).tocoo(), table.diagonal() + 1e-15
    confusions = np.sqrt(both_ways.data / (right[both_ways.row] * right[both_ways.col]))
    worst = confusions[both_ways.row != both_ways.col].max(initial=0)
    return float(min(homogeneity(table), _MAX_OWN_SHARE) * np.clip((1 - worst) / _TWINS, 0, 1))
