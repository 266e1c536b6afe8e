"""Which graph is partitioned: the edges as they are, or the similarities in an embedding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import Array, Backend
from sparseclust.backends.cpu import CpuBackend
from sparseclust.diffusion import views
from sparseclust.diffusion.clouds import links_nearest, principal_components
from sparseclust.diffusion.communities import MANY_EDGES, find_communities, hold_communities
from sparseclust.diffusion.cuts import Cutter
from sparseclust.diffusion.hierarchy import CLEAR, STABLE, Rung, Scan, entropy_of
from sparseclust.diffusion.holdout import Gains, pool_gains, split_data, split_edges
from sparseclust.diffusion.likelihoods import FeatureModels
from sparseclust.diffusion.problem import Problem
from sparseclust.diffusion.selection import (
    COLUMNS_PER_CLUSTER,
    NO_GAIN,
    Candidate,
    Search,
    combine,
    quick_cut,
)
from sparseclust.diffusion.significance import MIN_NATS, Evidence, weigh_evidence
from sparseclust.diffusion.similarity import N_PIECES
from sparseclust.features.preprocessor import Preprocessor
from sparseclust.features.scaling import StandardScaler
from sparseclust.features.streaming import Features
from sparseclust.graph.modularity import Modularity
from sparseclust.progress import track

_N_PROBED = 8  # clusters, by which views are compared unless a count is given
_NEAR = 0.85  # share of a rival's gain that is as good as it
_FAR = 1.5  # times a cut's gain, that unstable communities need
_TINY = 20  # nodes; smaller communities, such as households, are stable without meaning much
_FEW_TRIANGLES = 20  # as a closure
_MANY_NODES = 100_000
_SEARCH_NUMBERS = 280  # a node, for four or five blocks of a view


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters, checked, and where its graph came from."""

    n_clusters: int | None  # None if it is to be found
    resolution: float
    min_cluster_size: int | None
    max_clusters: int | None
    lean: float
    progress: bool | None
    basis: str  # "edges", or what they were built from
    spatial_scale: float | str | None = None


class Analysis:
    """What hidden data say of one graph and its features.

    The communities of the edges and the views of the features are the two ways to clusters. Either
    is spared where the other leaves nothing unexplained.
    """

    def __init__(
        self,
        backend: Backend,
        features: Features | None,
        graph: csr_array,
        sample: np.ndarray,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self.backend, self.features, self.graph, self.sample = backend, features, graph, sample
        self.settings, self.rng, self._splits = settings, rng, split_edges(graph, rng)
        self._search_rng, self._features_rng = rng.spawn(2)  # for work that runs beside other work
        self.evidence = Evidence(in_edges=True, in_features=False)
        self.edges_lead = False
        self.communities: Scan | None = None
        self.similarities: Scan | None = None
        self.embedding: Array | None = None
        self.cutter: Cutter | None = None
        self._own: Candidate | None = None  # the communities' results on hidden data
        self._tried: list[Candidate] = []
        if not self._try_shortcuts():
            n_nodes = graph.shape[0]  # a fit's first estimate of memory is for a shortcut
            task = f"With no distinct clusters at first sight, the full search of {n_nodes:,} nodes"
            backend.check_memory(task, n_nodes * _SEARCH_NUMBERS)
            self._search_views(views.LARGE_VIEWS if graph.nnz > MANY_EDGES else views.VIEWS)
        # The data less their hidden part are as large as the input, and inference needs the room.
        self._splits.clear()
        if self._tried:
            self.search.problems.clear()

    @property
    def candidates(self) -> list[Candidate]:
        """All that was tried, by rank."""
        own = [self._own] if self._own else []
        return own + self._tried if self.edges_lead else self._tried + own

    @cached_property
    def preprocessed(self) -> tuple[Preprocessor | None, Problem]:
        """All the data; put off, so that a search holds one set of coordinates."""
        preprocessor, attributes = None, None
        if self.features is not None:
            preprocessor, attributes = Preprocessor.fit(
                self.backend, self.features, self._features_rng
            )
        return preprocessor, Problem(self.backend, self.graph, attributes, self.sample)

    @cached_property
    def feature_models(self) -> FeatureModels | None:
        """The likelihoods of all the features."""
        attributes = self.preprocessed[1].attributes
        return attributes and FeatureModels(self.backend, attributes)

    @cached_property
    def search(self) -> Search:
        """The search of the views, with the splits that it is scored on."""
        size, settings = len(self.sample), self.settings
        count = settings.n_clusters or min(_N_PROBED, size // 16)
        data = self.backend, self.features, self.graph, self._splits, self.sample
        count = min(max(count, 2), 3 * _N_PROBED, size)
        width = min(COLUMNS_PER_CLUSTER * max(settings.n_clusters or views.WIDTH, 2), views.WIDTH)
        rng = self._search_rng
        return Search(split_data(*data, rng), count, width, settings.lean, rng)

    @cached_property
    def measurements(self) -> np.ndarray | None:
        """Principal components of the sample's scaled features, if they are measurements."""
        preprocessor = self.preprocessed[0]
        if not (preprocessor and isinstance(preprocessor.reduction.scaler, StandardScaler)):
            return None
        assert self.features is not None
        nodes = np.sort(self.sample)
        rows = preprocessor.reduction.scaler.transform(self.backend, self.features).rows[nodes]
        rows = np.nan_to_num(rows[np.searchsorted(nodes, self.sample)])
        axes = preprocessor.reduction.axes
        return principal_components(rows if axes is None else rows @ axes[1:])

    @cached_property
    def has_clouds_alone(self) -> bool:
        """Whether only the density of measurements proves clusters, which any edges repeat."""
        if self.evidence.in_valleys_alone:
            return True
        problem = self.preprocessed[1]
        is_clear = self.edges_lead and self.communities and self.communities.best.stability > CLEAR
        if is_clear or self.settings.basis != "edges" or self.settings.lean:
            return False
        return self.measurements is not None and problem.has_edges and links_nearest(problem)

    @cached_property
    def _edges(self) -> Modularity:
        return Modularity.of(self.graph)

    @cached_property
    def _closure(self) -> float:
        return self._edges.closure(self.rng)

    def _beside[Result](self, task: Callable[[], Result], ahead: Callable[[], object]) -> Result:
        """Do a task, and meanwhile work `ahead` if the input is too small for kernels to share."""
        if self.graph.nnz > MANY_EDGES or self.graph.shape[0] > _MANY_NODES:
            return task()
        return self.backend.run_together(task, ahead)[0]

    def _try_shortcuts(self) -> bool:
        """Look for communities, or at one view; tell whether that leaves nothing to search for."""
        settings, has_features = self.settings, self.features is not None
        # On a map, patches are communities by construction.
        if not self.graph.nnz or (settings.basis == "coordinates" and has_features):
            return False
        edges, closure = self._edges, self._closure
        # With few triangles, clusters are few enough for a view to hold. The Leiden algorithm is
        # slowest just there, since its contracted graphs keep nearly every edge.
        is_costly = self.graph.nnz > MANY_EDGES and 0.5 < closure < _FEW_TRIANGLES
        if is_costly and has_features and (settings.n_clusters or 0) <= views.WIDTH:
            best = self._search_views([views.LARGE_CORRELATED])
            is_linked = self.search.ranked[0].edge_gain > 10 * NO_GAIN
            if not (is_linked and self._explains(best)):
                return False
            # Clusters with the same features are one in the view, and add too few triangles.
            host = CpuBackend(n_threads=self.backend.n_threads)
            if not hold_communities(best.labels, self._splits[0], host, self.rng):
                return True
        given = edges, self._splits, closure, self.backend.n_threads, self.rng
        self.communities = self._beside(
            lambda: find_communities(*given), lambda: has_features and self.search
        )
        best, features = self.communities.best, 0.0
        if has_features:
            holdouts = self.search.holdouts
            features = pool_gains(holdouts, [best.labels[one.rows] for one in holdouts]).features
        score = combine(features, best.gain, settings.lean)
        self._own = Candidate("communities", views.COMMUNITY_SCALE, features, best.gain, score)
        self.edges_lead = self._communities_suffice(best, self._own)
        return self.edges_lead

    def _communities_suffice(self, best: Rung, own: Candidate) -> bool:
        """Tell whether the communities are so clear that no diffused view could do better."""
        settings, count = self.settings, np.count_nonzero(np.bincount(best.labels) > 2)
        is_real = best.gain * sum(len(split.entries) for split in self._splits) > 3 * MIN_NATS
        if not is_real or settings.basis == "features" or settings.lean < 0:
            return False
        # A few clusters more or less, among many, are a matter of resolution.
        if abs((settings.n_clusters or count) - count) > count // 50:
            return False
        if self.features is None:
            is_stable = best.stability > STABLE
            holds_many = best.gain > np.log(_N_PROBED) / 2  # more clusters than the views can
            return best.stability > CLEAR or holds_many or (is_stable and self._explains(best))
        # So many communities explain one direction fewer; any more are structure within them.
        problem = self.search.problems[0]
        if best.stability <= CLEAR or views.count_correlated(problem, margin=1.2) > count:
            return False
        self.search.try_view(views.VIEWS[0]._replace(scales=(0,)))
        self._tried = self.search.ranked
        return self._communities_win(best, own, self._rival_gains(best))

    def _explains(self, rung: Rung) -> bool:
        """Tell whether clusters account for the triangles of the graph."""
        return self._edges.explains(rung.labels, self._closure, self.rng)

    def _search_views(self, tried: Sequence[views.View]) -> Rung:
        """Embed the nodes, cut the embedding, and compare that with any communities."""
        search, settings, own = self.search, self.settings, self._own

        def try_views() -> None:
            for view in track(tried, "DiffusionClustering", settings.progress):
                if not (view.is_heterophilous and settings.basis != "edges"):
                    search.try_view(view)

        self._beside(try_views, lambda: self.feature_models)
        self._tried = search.ranked
        self.evidence = weigh_evidence(search, own, settings.basis, self.measurements, self.rng)
        if own is None or self.communities is None or settings.lean < 0:
            return self._cut_embedding(self.evidence.in_features or not self.evidence.in_edges)

        best = self.communities.best
        features_count = self.evidence.in_features or not self.evidence.in_edges
        features_count = features_count and self.features is not None
        rival = self._rival_gains(best) if features_count and best.stability > STABLE else None
        # Features whose clusters the edges hardly know do not overrule stable communities. A view
        # holds fewer clusters than those may be, so its gain has a ceiling.
        if rival and settings.basis == "edges":
            share = 1 / 2 if best.stability > CLEAR else 1 / 6
            features_count = rival.edges > share * min(own.edge_gain, np.log(_N_PROBED))
        found = self._cut_embedding(features_count)
        if features_count and rival:
            self.edges_lead = self._communities_win(best, own, rival)
        elif features_count:
            # A few weak columns give a view that blurs what even unstable communities tell apart.
            is_ahead = best.stability > found.stability and own.score > _FAR * found.gain
            self.edges_lead = is_ahead and self._communities_win(best, own, self._rival_gains(best))
        else:
            # A block model gains a little more than an assortative one from the same clusters. But
            # inference cannot leave an unstable optimum of modularity, as it can a view's cut.
            needed = np.interp(best.stability, [STABLE - 0.1, STABLE], [1.2, 0.6])
            self.edges_lead = bool(best.gain > needed * found.gain)
        return found

    def _cut_embedding(self, features_count: bool) -> Rung:
        """Merge the best candidates, built from all the data, and scan their similarities."""
        search, settings = self.search, self.settings
        if not features_count:
            search.judge_by_edges()
        self.embedding = search.embed_all(self.preprocessed[1])
        n_pieces = max(N_PIECES, 3 * (settings.n_clusters or 0), int(20 * settings.resolution))
        self.cutter = Cutter(self.embedding, search, n_pieces, self.rng)
        self.similarities = self.cutter.scan()
        return self.similarities.best

    def _effective_count(self, rung: Rung) -> int:
        """Count the equal clusters that would have the entropy of a partition."""
        return round(np.exp(entropy_of(rung.labels[self.sample])))

    def _rival_gains(self, best: Rung) -> Gains:
        """Score the best view, cut into as many clusters as the communities amount to."""
        size, search = len(self.sample), self.search
        count = min(self._effective_count(best), 100)
        cuts = [quick_cut(self.backend, rows, size, count, self.rng) for rows in search.best_points]
        return pool_gains(search.holdouts, cuts)

    def _communities_win(self, best: Rung, own: Candidate, rival: Gains) -> bool:
        """Compare communities with the views: clear ones in all, others on features."""
        if 2 * (self.settings.n_clusters or np.inf) < self._effective_count(best):
            return False  # features group communities better than the few edges between them do
        if best.stability <= STABLE:
            return own.feature_gain >= rival.features / _NEAR - NO_GAIN
        is_tiny = np.median(np.bincount(best.labels)[best.labels[self.sample]]) < _TINY
        if best.stability <= CLEAR or is_tiny:
            return own.feature_gain >= _NEAR * rival.features - NO_GAIN
        scores = [combine(*rival, self.settings.lean), self.search.ranked[0].score]
        scores += [self.similarities.best.gain] if self.similarities else []
        return own.score > _NEAR * max(scores)
