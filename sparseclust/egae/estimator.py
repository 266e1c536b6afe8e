"""The EGAE estimator."""

from collections.abc import Mapping
from dataclasses import fields
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.utils.validation import check_is_fitted

from sparseclust.backends import Backend, BackendChoice
from sparseclust.base import GraphClusterer, Links
from sparseclust.egae.fitting import CollapseWarning, diagnose, fit_encoder
from sparseclust.egae.losses import score_pairs
from sparseclust.egae.recipe import Recipe
from sparseclust.features.streaming import Features, stored_entries
from sparseclust.linalg.relaxation import Relaxation
from sparseclust.notices import warn
from sparseclust.parameters import Seed, check_integer

PAPER_RECIPE: Mapping[str, Any] = MappingProxyType(
    {
        "n_components": None,
        "scale": None,
        "noise": 0.0,
        "reconstruction": "exact",
        "edge_floor": 1e-7,
        "batch_size": None,
        "alpha": 1e5,
        "l1": 1e-3,
        "max_iter": 350,
        "pretrain_iter": 200,
        "pretrain_learning_rate": 1e-3,
        "learning_rate": 1e-4,
        "warm_iter": 0,
        "inner_iter": 5,
        "tol": None,
    }
)
"""Section V-C of the paper, as parameters of `EGAE`. For Wiki, the paper has ``l1=1e-4``.

The paper picks `alpha` for each graph with its labels, and does not give its choice. This one was
picked likewise. It is about 0.3 on the scale of Eq. 24, which does not divide by ``Z.size``.
"""


class EGAE(GraphClusterer):
    """The embedding graph auto-encoder (Zhang, Li, Zhang and Li), at a cost linear in the edges.

    A graph convolutional network maps nodes to non-negative unit rows ``Z``. Adam minimises the
    cross-entropy of ``Z Z'`` against the graph, plus ``alpha |Z - P P'Z|^2 / Z.size``, in turn with
    the closed form of ``P``. `RelaxedKMeans` on ``Z`` gives the clusters. The defaults are not the
    paper's; for those, pass ``**sparseclust.egae.PAPER_RECIPE``.

    Parameters
    ----------
    n_clusters : int, default=8
        How many clusters to form, and the rank of ``P``.
    layer_sizes : sequence of int, default=(256, 128)
        The width of each layer; the last is that of ``Z``.
    n_components : int or None, default=128
        Weight or standardise the features, and reduce them to this many columns. None takes them
        as given; they then stay sparse only without `scale` and `noise`.
    scale : float or None, default=40
        Of the heat filter, whose output is added to the features and gives the first ``P``.
    noise : float, default=0.35
        Training adds Gaussian noise to each entry of the first layer's input. This is its standard
        deviation, as a share of the rows' typical distance from their mean.
    alpha : float, default=20
        The weight of the clustering loss.
    beta : float, default=0
        The weight of adjacency sharing (Eq. 29), for edge weights that are scaled to a mean of 1.
    l1 : float, default=1e-4
        The weight of the penalty on the sum of absolute weights.
    reconstruction : {"sampled", "exact"}, default="sampled"
        "exact" visits all pairs: its time is quadratic in the nodes, and its memory linear.
    n_negatives : int, default=8
        Pairs that "sampled" draws for each node and step; an even number.
    edge_floor : float, default=0.02
        An edge that scores below this stops pulling its ends together. The pull is ``1 / score``,
        so without a floor a single edge can throw training off.
    max_iter : int, default=200
        The most gradient steps, of all kinds. With 0, the starting weights are kept.
    pretrain_iter : int, default=0
        The first steps, which have ``alpha = 0`` and `pretrain_learning_rate`.
    warm_iter : int, default=10
        For so many further steps the learning rate rises, and rounds hold ``P`` at that of the
        heat filter.
    inner_iter : int, default=10
        Steps in a round, after which ``P`` is solved again and a new subgraph is drawn.
    learning_rate, pretrain_learning_rate : float, default=5e-3 and 1e-3
        Of Adam, which starts afresh after the pretraining.
    tol : float or None, default=0.01
        Stop when a block of 20 steps has a mean loss less than this share below the block before.
    batch_size : int, "auto" or None, default="auto"
        Train on sampled subgraphs of this many nodes, or with None on the whole graph. "auto"
        samples from graphs of more than 32,768 nodes or a million edges.
    n_init : int, default=10
        Runs of k-means.
    random_state, backend, dtype, n_threads, progress
        As in `AGCHK`.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Clusters are numbered from the largest down.
    embedding_ : ndarray of shape (n, layer_sizes[-1])
        ``Z``.
    indicator_ : ndarray of shape (n, n_clusters)
        ``P``, with orthonormal columns; fewer if ``Z`` has lower rank.
    cluster_centers_ : ndarray of shape (n_clusters, indicator_.shape[1])
        Among the rows of ``P`` at unit length.
    weights_ : list of ndarray
        Of each layer. With ``max_iter=0``, those that any fit with this seed starts from.
    loss_curve_ : ndarray of shape (n_iter_,)
        The objective before each step.
    n_iter_ : int
        The steps that were taken.

    Warns
    -----
    CollapseWarning
        If the embedding ends with too few live units, or with rows that are zero or all equal.

    References
    ----------
    H. Zhang, P. Li, R. Zhang and X. Li, "Embedding Graph Auto-Encoder for Graph Clustering", IEEE
    Transactions on Neural Networks and Learning Systems, 2022.
    https://doi.org/10.1109/TNNLS.2022.3158654

    Examples
    --------
    >>> from sparseclust.datasets import make_planted_graph
    >>> from sparseclust.metrics import accuracy
    >>> A, X, classes = make_planted_graph(600, n_clusters=3, random_state=0)
    >>> model = EGAE(n_clusters=3, random_state=0).fit(X, adjacency=A)
    >>> accuracy(classes, model.labels_) > 0.95
    True
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        layer_sizes: tuple[int, ...] = (256, 128),
        n_components: int | None = 128,
        scale: float | None = 40.0,
        noise: float = 0.35,
        alpha: float = 20.0,
        beta: float = 0.0,
        l1: float = 1e-4,
        reconstruction: str = "sampled",
        n_negatives: int = 8,
        edge_floor: float = 0.02,
        max_iter: int = 200,
        pretrain_iter: int = 0,
        warm_iter: int = 10,
        inner_iter: int = 10,
        learning_rate: float = 5e-3,
        pretrain_learning_rate: float = 1e-3,
        tol: float | None = 0.01,
        batch_size: int | str | None = "auto",
        n_init: int = 10,
        random_state: Seed = None,
        backend: BackendChoice = "cpu",
        dtype: str = "float32",
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.layer_sizes = layer_sizes
        self.n_components = n_components
        self.scale = scale
        self.noise = noise
        self.alpha = alpha
        self.beta = beta
        self.l1 = l1
        self.reconstruction = reconstruction
        self.n_negatives = n_negatives
        self.edge_floor = edge_floor
        self.max_iter = max_iter
        self.pretrain_iter = pretrain_iter
        self.warm_iter = warm_iter
        self.inner_iter = inner_iter
        self.learning_rate = learning_rate
        self.pretrain_learning_rate = pretrain_learning_rate
        self.tol = tol
        self.batch_size = batch_size
        self.n_init = n_init
        self.random_state = random_state
        self.backend = backend
        self.dtype = dtype
        self.n_threads = n_threads
        self.progress = progress

    @property
    def indicator_(self) -> np.ndarray:
        """The relaxed indicator ``P``."""
        return self._relaxation.indicator

    @property
    def weights_(self) -> list[np.ndarray]:
        """The weights of each layer."""
        return self._encoder.weights

    def predict(self, X: Any, *, adjacency: Any = None) -> np.ndarray:
        """Assign new nodes, given as in `transform`, to the fitted clusters."""
        check_is_fitted(self, "labels_")
        indicator = self._place(X, adjacency, self._indicate, self.indicator_)
        with self._open_backend() as backend:
            directions = backend.normalize_rows(backend.asarray(indicator))
            return backend.to_host(backend.nearest_centre(directions, self.cluster_centers_)[0])

    def link_scores(self, pairs: ArrayLike) -> np.ndarray:
        """Score pairs of fitted nodes by the decoder, ``z_i . z_j`` (Eq. 22).

        Parameters
        ----------
        pairs : array-like of int, of shape (m, 2)
            The rows of two fitted nodes, for each pair.

        Returns
        -------
        ndarray of shape (m,)
            From 0 to 1. Training weighs edges and non-edges equally, so a score ranks pairs but
            overstates the chance of an edge.

        Examples
        --------
        >>> from sparseclust.datasets import make_two_rings
        >>> A, X, _ = make_two_rings(50, random_state=0)
        >>> model = EGAE(n_clusters=2, max_iter=20, random_state=0).fit(X, adjacency=A)
        >>> model.link_scores([[0, 0], [7, 7]]).round(3).tolist()
        [1.0, 1.0]
        """
        check_is_fitted(self, "labels_")
        return score_pairs(self.embedding_, pairs, self.n_threads)

    def _recipe(self) -> Recipe:
        return Recipe(**{field.name: getattr(self, field.name) for field in fields(Recipe)})

    def _check_parameters(self, n_nodes: int) -> None:
        super()._check_parameters(n_nodes)
        check_integer("n_init", self.n_init)
        self._recipe().check()

    def _peak_numbers(self, features: Features, n_edges: int) -> int:
        recipe, (n_nodes, n_columns) = self._recipe(), features.shape
        n_inputs = min(self.n_components or n_columns, n_columns)
        if recipe.takes_raw_features:
            width = preparing = 0 if isinstance(features, csr_array) else n_inputs
        else:
            width, preparing = n_inputs, 3 * n_inputs + 64
        blocks = n_nodes * (width + max(preparing, 2 * self.layer_sizes[-1]))
        n_trained = recipe.subgraph_size(n_nodes, n_edges) or n_nodes
        activations = 3 * n_trained * sum(self.layer_sizes)
        first_layer = 6 * n_inputs * self.layer_sizes[0]  # with its gradients and Adam's moments
        return blocks + activations + first_layer + 4 * n_edges + 3 * stored_entries(features)

    def _fit(
        self, backend: Backend, features: Features, graph: csr_array, rng: np.random.Generator
    ) -> None:
        recipe = self._recipe()
        self._encoder, embedding, self.loss_curve_ = fit_encoder(
            backend, recipe, features, graph, rng, self.progress
        )
        self.n_iter_ = len(self.loss_curve_)
        self._relaxation, _, (labels, centres, _) = Relaxation.fit(
            backend, embedding, self._encoder.graph, self.n_clusters, self.beta, self.n_init, rng
        )
        self._set_partition(backend.to_host(embedding), labels, centres)
        jitter = recipe.learning_rate_at(self.n_iter_ - 1) if self.l1 and self.n_iter_ else 0
        if fault := diagnose(self.embedding_, self.weights_, self.n_clusters, jitter):
            advice = "Check that the features vary, or lower l1, alpha or learning_rate."
            message = f"The embedding collapsed: {fault}. {advice}"
            warn(message, CollapseWarning)

    def _embed(self, backend: Backend, features: Features, links: Links) -> np.ndarray:
        return np.array(backend.to_host(self._encoder.embed(backend, features, *links)))

    def _indicate(self, backend: Backend, features: Features, links: Links) -> np.ndarray:
        """Give new nodes their rows of ``P``."""
        embedding, rescale = self._encoder.embed(backend, features, *links), self._encoder.rescale
        to_old = None if links.to_old is None else rescale(links.to_old)
        return self._relaxation.extend(backend, embedding, to_old, rescale(links.among_new))
