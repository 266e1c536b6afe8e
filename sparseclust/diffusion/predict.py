"""New nodes: their memberships, and their place in the embedding."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.sparse.csgraph import connected_components

from sparseclust.backends import Array, Backend
from sparseclust.backends.cpu import CpuBackend
from sparseclust.diffusion.calibration import Calibration
from sparseclust.diffusion.likelihoods import LinearModel, Logits, damping_of, multiply
from sparseclust.diffusion.mean_field import STEP, Posterior, feature_posterior, hear_neighbors
from sparseclust.diffusion.memberships import Memberships
from sparseclust.diffusion.problem import Problem
from sparseclust.features.preprocessor import Attributes
from sparseclust.features.streaming import row_totals
from sparseclust.graph.normalization import row_sums

_N_SWEEPS = 20  # each carries evidence one hop further among the new nodes
_RIDGE = 1e-3


@dataclass(frozen=True)
class Classifier:
    """The `Mixture` that mean-field inference ended with, and what the fitted nodes say."""

    log_priors: np.ndarray  # (k,)
    counts: LinearModel | None
    coordinates: LinearModel | None
    affinities: csr_array | None  # (k, k)
    edge_weight: float
    own_share: float
    messages: csr_array  # (n, k), what each fitted node tells its neighbours
    calibration: Calibration

    @classmethod
    def of(
        cls, host: CpuBackend, posterior: Posterior, order: np.ndarray, calibration: Calibration
    ) -> Classifier:
        """Keep the model behind a posterior, for the clusters in `order`."""
        log_priors, counts, coordinates, affinities, edge_weight, own_share = posterior.mixture
        messages = posterior.memberships
        if posterior.by_features is not None:
            messages = messages.mix(host, posterior.by_features, own_share)
        return cls(
            log_priors[order],
            counts and LinearModel(counts.weights[:, order], counts.offsets[order]),
            coordinates and LinearModel(coordinates.weights[:, order], coordinates.offsets[order]),
            None if affinities is None else affinities[order][:, order],
            edge_weight,
            own_share,
            messages.columns(order),
            calibration,
        )

    def __call__(
        self, backend: Backend, attributes: Attributes | None, to_old: csr_array, new: csr_array
    ) -> csr_array:
        """Find the memberships of new nodes, given their edges to old nodes and new ones."""
        host, n_new = CpuBackend(n_threads=backend.n_threads), new.shape[0]
        neighbors = np.unique(to_old.indices)
        old = Memberships.of_matrix(self.messages[neighbors])
        log_priors = self.log_priors - np.logaddexp.reduce(self.log_priors)
        terms = [] if attributes is None else self._feature_terms(backend, attributes)
        memberships = own = feature_posterior(host, n_new, log_priors, terms)
        if self.affinities is None:
            return self.calibration(memberships).matrix
        links = hstack([to_old[:, neighbors], new], format="csr")
        # Without features or a way to a fitted node, neighbours would only echo one another.
        is_informed = np.diff(to_old.indptr) > 0
        for _, factors in terms:
            is_informed |= factors > 0
        groups = connected_components(new, directed=False)[1]
        # A few neighbours count no more than independent ones would.
        degrees = np.maximum(row_sums(links), self.edge_weight**2)
        damping = damping_of(degrees) * np.isin(groups, groups[is_informed])
        for _ in range(_N_SWEEPS if new.nnz else 1):
            messages = old.stack(memberships.mix(host, own, self.own_share * bool(terms)))
            heard = hear_neighbors(host, links, messages, self.affinities, damping, own, log_priors)
            memberships = memberships.mix(host, heard, STEP)
        return self.calibration(heard).matrix

    def _feature_terms(
        self, backend: Backend, attributes: Attributes
    ) -> list[tuple[Logits, np.ndarray]]:
        terms: list[tuple[Logits, np.ndarray]] = []
        if self.coordinates:
            points = backend.to_host(attributes.coordinates)[:, : attributes.n_leading]
            weights, offsets = self.coordinates
            terms.append(
                (lambda rows: (points[rows] @ weights + offsets).astype("f4"), attributes.known)
            )
        if self.counts and (counts := attributes.counts) is not None:
            table = np.ascontiguousarray(self.counts.weights, np.float32)
            damping = damping_of(row_totals(counts))
            terms.append((lambda rows: multiply(counts, rows, table), damping))
        return terms


def fit_projection(problem: Problem, embedding: Array) -> LinearModel:
    """Regress the embedding on the coordinates, to guess it for a node from its features alone."""
    backend, scatter = problem.backend, problem.scatter
    ridge = (_RIDGE * np.trace(scatter) / len(scatter) + 1e-12) * np.eye(len(scatter))
    weights = np.linalg.solve(scatter + ridge, backend.cross(problem.coordinates, embedding))
    return LinearModel(weights, backend.column_means(embedding))
