"""The DiffusionClustering estimator."""

import copy
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sparseclust.backends import Backend, BackendChoice
from sparseclust.backends.cpu import CpuBackend
from sparseclust.diffusion import summary
from sparseclust.diffusion.analysis import Settings
from sparseclust.diffusion.fitting import cut_again, solve
from sparseclust.diffusion.inductive import InductiveClusterer, blank_features
from sparseclust.diffusion.levels import centers_of, match_numbers, to_dense
from sparseclust.diffusion.likelihoods import FeatureModels
from sparseclust.diffusion.mean_field import MeanField
from sparseclust.diffusion.outliers import OutlierModel
from sparseclust.diffusion.steering import Guide, adopt, steer
from sparseclust.features.streaming import Features, stored_entries
from sparseclust.graph.modularity import Modularity
from sparseclust.graph.normalization import without_loops
from sparseclust.linalg.chebyshev import MAX_SCALE
from sparseclust.linalg.lloyd import check_cluster_count, warn_of_empty_clusters
from sparseclust.notices import warn
from sparseclust.parameters import Seed, check_choice, check_integer, check_number, make_generator
from sparseclust.validation import check_adjacency


class NoStructureWarning(UserWarning):
    """The data hold no more structure than noise, so ``n_clusters="auto"`` gave one cluster."""


class DiffusionClustering(InductiveClusterer):
    """Cluster a graph with features, choosing all settings by how well they predict hidden data.

    It maximises the modularity of the edges, or of the similarities between nodes whose features
    were diffused by the heat kernel, and refines the partition by mean-field inference. Other
    resolutions give coarser and finer levels. `X` may have missing cells, or be None to cluster
    the graph alone.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
    resolution : float, default=1
        Multiplies the resolution that "auto" chooses: higher gives more clusters, as in Leiden.
    min_cluster_size : int, optional
        With "auto", smaller clusters are merged into others. By default, 3.
    max_clusters : int, optional
        With "auto", more clusters are merged down to so many, with a warning.
    lean : float, default=0
        From -1, for the features alone, to 1, for the graph alone. At 0 the data decide.
    spatial_scale : float or "auto", optional
        Take the graph for a map, and find domains in features that are smoothed so far: over about
        ``6 * spatial_scale`` nodes on a plane. "auto" lets the features choose, and is what
        `sparseclust.cluster` does for coordinates.
    random_state : int, Generator or RandomState, optional
    backend : str, default="cpu"
    dtype : {"float32", "float64"}, default="float32"
    n_threads : int, optional
        By default, one for each core. The result does not depend on it.
    progress : bool, optional
        Show a progress bar on stderr. By default it appears after two seconds.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Clusters are numbered from the largest down.
    levels_ : ndarray of shape (at most 5, n)
        Nested partitions, from coarse to fine.
    level_ : int
        The row of `levels_` that is `labels_`.
    confidence_ : ndarray of shape (n,)
        The estimated chance that a node is in the right cluster.
    outlier_scores_ : ndarray of shape (n,)
        From 0 to 1; above 0.99, the node fits no cluster, by its features or by its links.
    memberships_ : ndarray of shape (n, n_clusters_)
        Formed on request; the model keeps each node's eight likeliest clusters.
    embedding_ : ndarray of shape (n, at most 48)
    cluster_centers_ : ndarray of shape (n_clusters_, embedding_.shape[1])
    n_clusters_ : int
    cluster_numbers_ : ndarray of shape (n_clusters_,)
        The label of each column of `memberships_`: 0, 1... until `renumber_like` is called.
    cluster_counts_ : list of ClusterCount
        With "auto", one for each level, the chosen first: `n_clusters`, `explained`, `stability`
        and `is_clear`.
    structure_ : {"clear", "overlapping", "unstable", "none"}
    support_ : Support
        The share of the partition told by a node's `features`, and by its `graph` neighbours.
    driver_ : {"features", "graph", "both", "neither"}
    candidates_ : list of Candidate
        By rank: `view`, `scale`, `feature_gain`, `edge_gain` and `score`.
    chosen_ : list of Candidate
        Those that were merged into `embedding_`.
    summary_ : str
        The above in plain words.

    Examples
    --------
    >>> from sparseclust.datasets import make_planted_graph
    >>> A, X, classes = make_planted_graph(600, n_clusters=3, random_state=0)
    >>> model = DiffusionClustering(random_state=0).fit(X, adjacency=A)
    >>> model.n_clusters_, model.structure_
    (3, 'clear')
    """

    _runs_distributed = True

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        resolution: float = 1.0,
        min_cluster_size: int | None = None,
        max_clusters: int | None = None,
        lean: float = 0.0,
        spatial_scale: float | str | None = None,
        random_state: Seed = None,
        backend: BackendChoice = "cpu",
        dtype: str = "float32",
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.resolution = resolution
        self.min_cluster_size = min_cluster_size
        self.max_clusters = max_clusters
        self.lean = lean
        self.spatial_scale = spatial_scale
        self.random_state = random_state
        self.backend = backend
        self.dtype = dtype
        self.n_threads = n_threads
        self.progress = progress

    @property
    def levels_(self) -> np.ndarray:
        """Nested partitions, from coarse to fine."""
        return self._numbered(self._levels.labels.copy())

    @property
    def memberships_(self) -> np.ndarray:
        """Each node's share in each cluster."""
        return to_dense(self._memberships(), self.embedding_.dtype)

    def fit(
        self,
        X: Any = None,
        y: Any = None,
        *,
        adjacency: Any = None,
        batch: Any = None,
        known: Any = None,
        previous: Any = None,
    ) -> Self:
        """Cluster the nodes of a graph.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d), optional
            The features of each node.
        y : ignored
        adjacency : sparse matrix, array-like or PyGSP graph of shape (n, n), optional
            Non-negative weights. A pair of nodes takes the larger weight of its two directions.
            By default, each row of `X` is linked to its ten nearest.
        batch : array-like of shape (n,), optional
            Each node's slide, patient or shop. The features of each batch have an offset, which is
            estimated together with clusters and taken out.
        known : array-like of int of shape (n,), optional
            The cluster of a few nodes, and -1 for the others. Those nodes keep their numbers, and
            clusters that have none of them get higher ones.
        previous : fitted estimator, optional
            A fit of the first nodes. Its clusters keep their numbers, and a node moves only if the
            new fit, its place in the embedding and its neighbours agree.

        Returns
        -------
        self
        """
        return self._fit_whole(X, y, adjacency, batch=batch, known=known, previous=previous)

    def at_level(self, level: int) -> Self:
        """Return a model whose `labels_` are this row of `levels_`; -1 is the finest."""
        check_is_fitted(self, "labels_")
        n_levels = len(self._levels.labels)
        if check_integer("level", level, minimum=-n_levels) >= n_levels:
            raise ValueError(f"There is no level {level}: they run from 0 to {n_levels - 1}.")
        model = copy.copy(self)
        if level % n_levels != self.level_:
            model._show(level % n_levels)
        return model

    def recut(self, n_clusters: int) -> Self:
        """Return a model with another number of clusters: a level, or else a cut of `embedding_`.

        It needs neither the data nor a new search. A new fit is somewhat more accurate.
        """
        check_is_fitted(self, "labels_")
        check_cluster_count(n_clusters, len(self.labels_))
        if n_clusters in (counts := (self._levels.labels.max(axis=1) + 1).tolist()):
            return self.at_level(counts.index(n_clusters)).set_params(n_clusters=n_clusters)
        model = copy.copy(self).set_params(n_clusters=n_clusters)
        with self._open_backend() as backend:
            points = self._as_attributes(backend, self.embedding_)
            rng = make_generator(self.random_state)
            model._levels, model._classifier = cut_again(
                backend, points, n_clusters, self._reliability(), rng
            )
        model._outliers = None
        model._is_recut, model._account = True, ["It is a new cut of an earlier fit's embedding."]
        model._show(0)
        warn_of_empty_clusters(model.labels_, n_clusters)
        return model

    def renumber_like(self, earlier: Any) -> Self:
        """Take over the cluster numbers of an earlier fit, so that most nodes keep their label.

        Parameters
        ----------
        earlier : fitted estimator, or array-like of int
            Its labels belong to this model's first nodes; -1 marks a node that had none. New
            clusters get numbers that it did not use.

        Returns
        -------
        self
        """
        check_is_fitted(self, "labels_")
        clusters = self._levels.labels[self.level_]
        numbers = match_numbers(clusters, getattr(earlier, "labels_", earlier))
        self.cluster_numbers_, self.labels_ = numbers, numbers[clusters]
        return self

    def _validate_and_fit(self, X: Any, adjacency: Any, batch: Any = None, **options: Any) -> None:
        if X is None and adjacency is None:
            raise ValueError("There is nothing to cluster: pass X, an adjacency, or both.")
        if X is None and self.lean == -1:
            raise ValueError("lean=-1 asks for the features alone, but X is None.")
        if X is None and batch is not None:
            raise ValueError("A batch is an offset of the features, but X is None.")
        self._is_graph_only = X is None
        super()._validate_and_fit(
            blank_features(adjacency) if X is None else X, adjacency, batch, **options
        )

    def _check_parameters(self, n_nodes: int) -> None:
        if isinstance(self.n_clusters, str):
            check_choice("n_clusters", self.n_clusters, ("auto",))
        else:
            super()._check_parameters(n_nodes)
        check_number("resolution", self.resolution, positive=True, maximum=1e6)
        if self.min_cluster_size is not None:
            check_integer("min_cluster_size", self.min_cluster_size)
        if self.max_clusters is not None:
            check_integer("max_clusters", self.max_clusters, minimum=2)
        if self.spatial_scale not in (None, "auto"):
            check_number("spatial_scale", self.spatial_scale, maximum=MAX_SCALE)
        if self.spatial_scale is not None and (self.lean or self._is_graph_only):
            raise ValueError("spatial_scale smooths features: it needs X, and lean=0.")
        if not (isinstance(self.lean, Real) and -1 <= float(self.lean) <= 1):
            raise ValueError(f"lean must be a number from -1 to 1, got {self.lean!r}.")

    def _peak_numbers(self, features: Features, n_edges: int) -> int:
        blocks = features.shape[0] * (2 * min(features.shape[1], 192) + 120)
        return blocks + 3 * n_edges + 6 * stored_entries(features)

    def _fit(
        self,
        backend: Backend,
        features: Features,
        graph: csr_array,
        rng: np.random.Generator,
        known: Any = None,
        previous: Any = None,
    ) -> None:
        n_clusters = None if isinstance(self.n_clusters, str) else int(self.n_clusters)
        bounds = float(self.resolution), self.min_cluster_size, self.max_clusters
        settings = Settings(
            n_clusters,
            *bounds,
            float(self.lean),
            self.progress,
            self._graph_basis,
            self.spatial_scale,
        )
        guide = Guide.of(known, previous, graph.shape[0], settings)
        found = solve(backend, features, graph, settings, rng)
        self._preprocessor, self._weighting = found.preprocessor, found.weighting
        self._levels, self._classifier = found.levels, found.classifier
        self._domains = found.domains
        self._projection, self._is_recut = found.projection, False
        self._smooths = found.chosen[0].scale > 0 and "contrasting" not in found.chosen[0].view
        self._has_structure, self.embedding_ = found.has_structure, found.embedding
        self.candidates_, self.chosen_ = found.candidates, found.chosen
        self.support_, self.driver_ = found.support, summary.name_driver(found.support)
        self._account = summary.describe_fit(
            found.support, found.candidates, found.chosen, found.weighting.kind
        )
        self._show(found.levels.base)
        self._score_outliers(found.own_field or found.field)
        if guide is not None:
            is_clear = self.structure_ == "clear"
            labels = steer(found.field, self._levels, self.embedding_, guide, is_clear, rng)
            self._adopt(found.field, labels, guide.known)
        if n_clusters is not None:
            warn_of_empty_clusters(self._levels.labels[self.level_], n_clusters)
        elif not found.has_structure and self.n_clusters_ == 1:
            warn(
                "Found no clear structure, so all nodes are in one cluster. To cut anyway, give "
                "n_clusters (-k on the command line).",
                NoStructureWarning,
            )

    def _adopt(self, field: MeanField, labels: np.ndarray, known: np.ndarray | None = None) -> None:
        """Take on a given partition in place of `labels_`."""
        parts = adopt(
            field,
            self._levels,
            self.level_,
            self.embedding_,
            labels,
            self._classifier.calibration,
            known,
        )
        (self._levels, self._classifier), self._is_recut = parts, self._domains is not None
        self._show(self._levels.base)
        if not self._domains:  # whose outliers are those of the fitted domains
            self._score_outliers(field)

    def _score_outliers(self, field: MeanField) -> None:
        self._outliers, scores = OutlierModel.fit(field, self._levels.labels[self._levels.base])
        self.outlier_scores_ = scores.astype(self.embedding_.dtype)

    def _reliability(self) -> float:
        """Tell how far the mean confidence is from chance toward 1."""
        chance = 1 / self.n_clusters_
        return (float(self.confidence_.mean()) - chance) / (1 - chance) if chance < 1 else 0.0

    def _relabeled(self, labels: np.ndarray, X: Any, adjacency: Any) -> Self:
        """Return a model with other `labels_`, given the data of the fit once more."""
        model, graph = copy.copy(self), self._weighting(without_loops(check_adjacency(adjacency)))
        with self._open_backend() as backend:
            models = None
            if self._preprocessor:
                features = self._check_features(backend, X, reset=False)
                models = FeatureModels(backend, self._preprocessor.transform(backend, features))
            edges = Modularity.of(graph) if graph.nnz and self.lean > -1 else None
            if self._domains:
                models, edges = (
                    FeatureModels(backend, self._as_attributes(backend, self.embedding_)),
                    None,
                )
            host, sample = (
                CpuBackend(n_threads=backend.n_threads),
                make_generator(0).permutation(len(labels)),
            )
            model._adopt(MeanField(host, models, edges, float(self.lean), sample), labels)
        return model

    def _show(self, level: int) -> None:
        """Set all that depends on which level is `labels_`."""
        self.level_, clusters = level, self._levels.labels[level]
        self.cluster_numbers_ = self._levels.numbers_at(level)
        self.labels_, self.n_clusters_ = self.cluster_numbers_[clusters], len(self.cluster_numbers_)
        self.cluster_centers_ = centers_of(self.embedding_, clusters)
        own = self._memberships()[np.arange(len(clusters)), clusters]
        self.confidence_ = own.clip(max=1).astype(self.embedding_.dtype)
        counts = summary.count_levels(self._levels, self.embedding_)
        self.cluster_counts_ = [count for count in counts if count.n_clusters > 1]
        count = next(count for count in counts if count.n_clusters == self.n_clusters_)
        self.structure_ = summary.name_structure(count, self._has_structure)
        lines = summary.describe_partition(clusters, self.structure_, counts)
        self.summary_ = "\n".join(lines + self._account * (self.n_clusters_ > 1))

    def _memberships(self) -> csr_array:
        levels = self._levels
        return levels.memberships_at(self.level_, levels.memberships, levels.labels[self.level_])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
