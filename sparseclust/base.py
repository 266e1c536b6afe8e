"""What all estimators share: validation, the graph argument, and the placing of new nodes."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sparseclust.backends import Backend, BackendChoice, open_backend
from sparseclust.features.batches import BatchCorrection, Batches
from sparseclust.features.streaming import (
    Features,
    choose_layout,
    read_features,
    unit_of,
    without_unit,
)
from sparseclust.graph.neighbors import NeighborSpace, neighbor_graph
from sparseclust.linalg.lloyd import check_cluster_count, number_by_size, warn_of_empty_clusters
from sparseclust.parameters import Seed, make_generator
from sparseclust.validation import check_adjacency, check_weights, from_device


class Links(NamedTuple):
    """The edges of `m` new nodes, with weights as the user gave them."""

    to_old: csr_array | None  # (m, n); None if the new nodes are a graph of their own
    among_new: csr_array  # (m, m), symmetric


class GraphClusterer(
    ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, BaseEstimator, ABC
):
    """A scikit-learn estimator that takes a graph beside the features.

    A subclass checks its parameters, fits validated input, and embeds new nodes.
    """

    n_clusters: Any
    random_state: Seed
    backend: BackendChoice
    dtype: str
    n_threads: int | None

    _runs_distributed = False

    # With metadata routing on, the graph is wanted without being asked for.
    __metadata_request__fit = {"adjacency": True}  # noqa: RUF012
    __metadata_request__predict = {"adjacency": True}  # noqa: RUF012
    __metadata_request__transform = {"adjacency": True}  # noqa: RUF012

    @abstractmethod
    def _check_parameters(self, n_nodes: int) -> None:
        """Refuse wrong parameters, before any work is done."""
        check_cluster_count(self.n_clusters, n_nodes)

    @abstractmethod
    def _peak_numbers(self, features: Features, n_edges: int) -> int:
        """Estimate how many numbers a fit holds at once, for so many stored edges."""

    @abstractmethod
    def _fit(
        self, backend: Backend, features: Features, graph: csr_array, rng: np.random.Generator
    ) -> None:
        """Set the fitted attributes, `embedding_` and `labels_` among them."""

    @abstractmethod
    def _embed(self, backend: Backend, features: Features, links: Links) -> np.ndarray:
        """Place new nodes in the space of `embedding_`."""

    def fit(self, X: Any = None, y: Any = None, *, adjacency: Any = None) -> Self:
        """Cluster the nodes of a graph.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            The features of each node.
        y : ignored
            Labels never reach the fit.
        adjacency : sparse matrix, array-like or PyGSP graph of shape (n, n), optional
            Non-negative weights. A pair of nodes takes the larger weight of its two directions.
            By default, each row of `X` is linked to its ten nearest.

        Returns
        -------
        self
        """
        return self._fit_whole(X, y, adjacency)

    def _fit_whole(self, X: Any, y: Any, adjacency: Any, **options: Any) -> Self:
        """Fit, or else stay as before. The `options` of a subclass's `fit` go to its `_fit`."""
        _refuse_graph_as_target(from_device(y))
        earlier_state = dict(vars(self))
        try:
            self._validate_and_fit(X, adjacency, **options)
        except BaseException:  # an error or Ctrl-C must not leave half of two models
            self.__dict__ = earlier_state
            raise
        return self

    def fit_predict(
        self, X: Any = None, y: Any = None, *, adjacency: Any = None, **options: Any
    ) -> np.ndarray:
        """Fit as `fit` does, and return `labels_`."""
        return self.fit(X, y, adjacency=adjacency, **options).labels_

    def fit_transform(
        self, X: Any = None, y: Any = None, *, adjacency: Any = None, **options: Any
    ) -> np.ndarray:
        """Fit as `fit` does, and return `embedding_`."""
        return self.fit(X, y, adjacency=adjacency, **options).embedding_.copy()

    def transform(self, X: Any = None, *, adjacency: Any = None) -> np.ndarray:
        """Embed new nodes, leaving the fitted ones as they are.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d)
        adjacency : sparse matrix or array-like, optional
            Of shape (m, n + m): the edges to the ``n`` fitted nodes, then those among the new ones.
            Or of shape (m, m): a graph of their own. A model that was fitted without a graph needs
            none, and interpolates between the nearest training rows.

        Returns
        -------
        ndarray of shape (m, embedding_.shape[1])
        """
        return self._place(X, adjacency)

    def predict(self, X: Any, *, adjacency: Any = None) -> np.ndarray:
        """Assign new nodes, given as in `transform`, to the fitted clusters."""
        embedding = self._place(X, adjacency)
        with self._open_backend() as backend:
            labels, _ = backend.nearest_centre(backend.asarray(embedding), self.cluster_centers_)
            return backend.to_host(labels)

    def _validate_and_fit(self, X: Any, adjacency: Any, batch: Any = None, **options: Any) -> None:
        rng = make_generator(self.random_state)
        with self._open_backend() as backend:
            features = self._check_features(backend, X, reset=True)
            self._check_parameters(features.shape[0])
            n_nodes = features.shape[0]
            graph = (
                csr_array((n_nodes, n_nodes))
                if adjacency is None
                else check_adjacency(adjacency, n_nodes)
            )
            task = f"{type(self).__name__} on {n_nodes:,} nodes"
            backend.check_memory(task, self._peak_numbers(features, graph.nnz))
            self._correction: BatchCorrection | None = None
            if batch is not None:
                batches = Batches.of(batch, n_nodes)
                self._correction, rows = BatchCorrection.fit(
                    features, batches, graph, self.n_clusters, rng
                )
                features = read_features(backend, rows, "X", allow_missing=True)
            self._was_given_graph = adjacency is not None and self._needs_graph()
            self._neighbor_space: NeighborSpace | None = None
            if adjacency is None and self._needs_graph():
                self._neighbor_space = NeighborSpace.fit(backend, features)
                graph = neighbor_graph(self._neighbor_space.points)
            # Edges that were built from features or coordinates are no evidence of their own.
            self._graph_basis = (
                "features" if adjacency is None else getattr(adjacency, "basis", "edges")
            )
            self._fit(backend, features, graph, rng, **options)

    def _needs_graph(self) -> bool:
        """Tell whether the graph is used, so that a fit without one must build it."""
        return True

    def _place(
        self,
        X: Any,
        adjacency: Any,
        embed: Any = None,
        fitted: np.ndarray | None = None,
        batch: Any = None,
    ) -> np.ndarray:
        """Place new nodes by `_embed`, or by an `embed` that gave the old ones `fitted`."""
        check_is_fitted(self, "labels_")
        with self._open_backend() as backend:
            features = self._check_features(backend, X, reset=False)
            n_old, n_new = len(self.labels_), features.shape[0]
            if adjacency is None and self._neighbor_space is None and not self._was_given_graph:
                adjacency = csr_array((n_new, n_new))
            links = None if adjacency is None else _check_links(adjacency, n_old, n_new)
            if self._correction is not None:
                graph = None if links is None else links.among_new
                rows = self._correction.transform(features, Batches.of(batch, n_new), graph)
                features = read_features(backend, rows, "X", allow_missing=True)
            elif batch is not None:
                raise ValueError("This model was fitted without batches, so it cannot correct any.")
            if links is not None:
                return (embed or self._embed)(backend, features, links)
            if self._neighbor_space is None:
                raise ValueError(
                    "This model was fitted with a graph, so new nodes need one too: pass an "
                    f"adjacency of shape {(n_new, n_old + n_new)}, or {(n_new, n_new)} for a "
                    "separate graph."
                )
            weights = self._neighbor_space.interpolation(backend, features)
        fitted = self.embedding_ if fitted is None else fitted
        return (weights @ fitted).astype(fitted.dtype)

    def _check_features(self, backend: Backend, X: Any, *, reset: bool) -> Features:
        """Validate features, and take out the unit that the training features had."""
        allow_missing = self.__sklearn_tags__().input_tags.allow_nan
        features = read_features(backend, X, "X", allow_missing=allow_missing)
        validate_data(self, X, reset=reset, skip_check_array=True)  # names and number of columns
        if reset:
            self._feature_unit = unit_of(features)
        return choose_layout(backend, without_unit(features, self._feature_unit))

    def _open_backend(self) -> AbstractContextManager[Backend]:
        if self.backend == "dask" and not self._runs_distributed:
            raise ValueError(
                f"{type(self).__name__} does not run on backend='dask': it takes many short "
                "steps, each too small to send to workers. Use backend='cpu' or 'cupy'."
            )
        return open_backend(self.backend, self.dtype, self.n_threads)

    def _set_partition(
        self, embedding: np.ndarray, labels: np.ndarray, centres: np.ndarray
    ) -> np.ndarray:
        """Keep a host result, numbered by size, less empty clusters; return their old numbers."""
        self.labels_, order = number_by_size(labels, len(centres))
        order = order[: self.labels_.max() + 1]
        self.cluster_centers_ = centres[order].astype(embedding.dtype)
        self.embedding_ = embedding
        warn_of_empty_clusters(self.labels_, len(centres))
        return order

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = [np.dtype(self.dtype).name]
        return tags


def _refuse_graph_as_target(y: Any) -> None:
    """Catch ``fit(X, A)``, which would otherwise lose the graph in silence."""
    is_graph = issparse(y) or hasattr(y, "W") or hasattr(y, "edges")
    if is_graph or (len(shape := np.asarray(y).shape) == 2 and shape[0] == shape[1] > 1):
        raise ValueError(
            "y looks like a graph, but y is ignored: pass it as adjacency=... instead."
        )


def _check_links(adjacency: Any, n_old: int, n_new: int) -> Links:
    weights = check_weights(adjacency)
    if weights.shape == (n_new, n_new):
        return Links(None, check_adjacency(weights))
    if weights.shape != (n_new, n_old + n_new):
        raise ValueError(
            f"adjacency has shape {weights.shape}, but {n_new} new and {n_old} fitted nodes need "
            f"{(n_new, n_old + n_new)}, or {(n_new, n_new)} for a separate graph."
        )
    return Links(weights[:, :n_old], check_adjacency(weights[:, n_old:]))
