"""The half of DiffusionClustering that applies a fit to new nodes."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack
from sklearn.utils.validation import check_is_fitted

from sparseclust.backends import Backend
from sparseclust.backends.cpu import CpuBackend
from sparseclust.base import GraphClusterer, Links
from sparseclust.diffusion.levels import Levels, to_dense
from sparseclust.diffusion.likelihoods import LinearModel
from sparseclust.diffusion.memberships import Memberships
from sparseclust.diffusion.outliers import OutlierModel
from sparseclust.diffusion.predict import Classifier
from sparseclust.diffusion.spatial import Domains, own_attributes
from sparseclust.diffusion.weighting import Weighting
from sparseclust.features.preprocessor import Attributes, Preprocessor
from sparseclust.features.streaming import Features
from sparseclust.graph.normalization import without_loops
from sparseclust.graph.smoothing import extend_embedding
from sparseclust.validation import check_weights


class InductiveClusterer(GraphClusterer):
    """Embeds, labels and scores new nodes, from the state that a subclass's fit leaves."""

    level_: int
    cluster_numbers_: np.ndarray
    _levels: Levels
    _classifier: Classifier
    _outliers: OutlierModel | None
    _weighting: Weighting
    _preprocessor: Preprocessor | None
    _projection: LinearModel | None  # from coordinates to the embedding
    _domains: Domains | None  # on a map, in place of those two
    _is_graph_only: bool
    _is_recut: bool  # whether the classifier reads the embedding, and not the features
    _smooths: bool  # whether the fit drew nodes toward their neighbours

    def transform(self, X: Any = None, *, adjacency: Any = None, batch: Any = None) -> np.ndarray:
        """Embed new nodes, leaving the fitted ones as they are.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d), optional
        adjacency : sparse matrix or array-like, optional
            Of shape (m, n + m): the edges to the ``n`` fitted nodes, then those among the new ones.
            Or of shape (m, m): a graph of their own. A model fitted without one needs none.
        batch : array-like of shape (m,), optional
            After a fit with batches: a batch of that fit keeps its offset, and any other gets its
            own. By default, all the nodes are one new batch.

        Returns
        -------
        ndarray of shape (m, embedding_.shape[1])
        """
        return self._place(X, adjacency, batch=batch)

    def predict(self, X: Any = None, *, adjacency: Any = None, batch: Any = None) -> np.ndarray:
        """Assign new nodes, given as in `transform`, to the fitted clusters."""
        return self._assign(X, adjacency, all_levels=False, batch=batch)[0][self.level_]

    def predict_levels(
        self, X: Any = None, *, adjacency: Any = None, batch: Any = None
    ) -> np.ndarray:
        """Assign new nodes, given as in `transform`, at every level; of shape (n_levels, m)."""
        return self._assign(X, adjacency, batch=batch)[0]

    def predict_memberships(
        self, X: Any = None, *, adjacency: Any = None, batch: Any = None
    ) -> np.ndarray:
        """Find the memberships of new nodes, given as in `transform`; of shape (m, n_clusters_)."""
        return to_dense(
            self._assign(X, adjacency, all_levels=False, batch=batch)[1], self.embedding_.dtype
        )

    def predict_outlier_scores(
        self, X: Any = None, *, adjacency: Any = None, batch: Any = None
    ) -> np.ndarray:
        """Score new nodes, given as in `transform`, as `outlier_scores_` does the fitted ones."""
        check_is_fitted(self, "labels_")
        if self._outliers is None:
            raise ValueError("A recut, or a model of format 1, cannot score outliers: fit again.")
        if adjacency is None and self._neighbor_space is not None:  # judge by the features alone
            adjacency = csr_array((np.shape(X)[0],) * 2)
        return self._place(X, adjacency, self._measure_outliers, batch=batch).astype(
            self.embedding_.dtype
        )

    def _place(
        self, X: Any, adjacency: Any, embed: Any = None, fitted: Any = None, batch: Any = None
    ) -> np.ndarray:
        check_is_fitted(self, "labels_")
        if self._is_graph_only:
            if X is not None or adjacency is None:
                raise ValueError("This model has no features: pass an adjacency, and X=None.")
            X = blank_features(adjacency)
        return super()._place(X, adjacency, embed, fitted, batch)

    def _assign(
        self, X: Any, adjacency: Any, all_levels: bool = True, batch: Any = None
    ) -> tuple[np.ndarray, csr_array]:
        """Give new nodes their labels, down to `level_` or further, and their memberships there."""
        check_is_fitted(self, "labels_")
        levels = self._levels
        memberships = csr_array(
            self._place(X, adjacency, self._classify, levels.memberships, batch)
        )
        needs_points = (len(levels.labels) - 1 if all_levels else self.level_) > levels.base
        points = self._place(X, adjacency, batch=batch) if needs_points else None
        labels = levels.place(Memberships.of_matrix(memberships, 1).labels, points, self.embedding_)
        memberships = levels.memberships_at(self.level_, memberships, labels[self.level_])
        return self._numbered(labels), memberships

    def _numbered(self, levels: np.ndarray) -> np.ndarray:
        """Turn the rows of levels into the numbers that users know, in place."""
        for level in {self._levels.base, self.level_} & set(range(len(levels))):
            is_shown = level == self.level_
            numbers = self.cluster_numbers_ if is_shown else self._levels.numbers_at(level)
            levels[level] = numbers[levels[level]]
        return levels

    def _embed(self, backend: Backend, features: Features, links: Links) -> np.ndarray:
        """Guess from the features, then draw toward the neighbours if the fit did so."""
        if self._domains:
            return self._domains.embed(backend, features, *self._edges(links), self.embedding_)
        placed = np.zeros((features.shape[0], self.embedding_.shape[1]), self.embedding_.dtype)
        if self._preprocessor and self._projection:
            coordinates = self._preprocessor.transform(backend, features).coordinates
            placed += backend.to_host(backend.project(coordinates, self._projection.weights))
            placed += self._projection.offsets
        if self._smooths:
            placed = extend_embedding(self.embedding_, placed, *self._edges(links))
        return placed

    def _classify(self, backend: Backend, features: Features, links: Links) -> csr_array:
        if self._domains and not self._is_recut:
            embedding = self._embed(backend, features, links)
            return self._domains.classify(
                backend, features, self._edges(links)[1], embedding
            ).matrix
        attributes = None
        if self._is_recut:
            attributes = self._as_attributes(backend, self._embed(backend, features, links))
        elif self._preprocessor:
            attributes = self._preprocessor.transform(backend, features)
        return self._classifier(backend, attributes, *self._edges(links))

    def _measure_outliers(self, backend: Backend, features: Features, links: Links) -> np.ndarray:
        assert self._outliers is not None
        attributes, points, known, edges = None, None, None, self._edges(links)
        host = CpuBackend(n_threads=backend.n_threads)
        if self._domains:
            found = self._domains.classify(
                backend, features, edges[1], self._embed(backend, features, links)
            )
            own = own_attributes(host, self._domains.components.transform(features))
            return self._outliers(
                host, own.coordinates, own.known, csr_array(edges[1].shape), found.labels
            )
        if self._preprocessor:
            attributes = self._preprocessor.transform(backend, features)
            points = backend.to_host(attributes.coordinates)[:, : attributes.n_leading]
            known = attributes.known
        new = Memberships.of_matrix(self._classifier(backend, attributes, *edges), 1).labels
        labels = np.concatenate([self._levels.labels[self._levels.base], new])
        return self._outliers(host, points, known, hstack(edges, format="csr"), labels)

    def _edges(self, links: Links) -> tuple[csr_array, csr_array]:
        """Give the edges of new nodes, to old ones and to each other, weighted as in the fit."""
        to_old = links.to_old
        if to_old is None:
            to_old = csr_array((links.among_new.shape[0], len(self.labels_)))
        return self._weighting(to_old), self._weighting(without_loops(links.among_new))

    def _as_attributes(self, backend: Backend, embedding: np.ndarray) -> Attributes:
        centred = backend.asarray(embedding - self.embedding_.mean(axis=0, dtype=np.float64))
        return Attributes(centred, embedding.shape[1], np.ones(len(embedding)), None)


def blank_features(adjacency: Any) -> np.ndarray:
    """Stand in for absent features with a constant column, which says nothing."""
    return np.zeros((check_weights(adjacency).shape[0], 1), np.float32)
