"""The count of clusters and the levels of DiffusionClustering, with nothing given."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracles import from_edges
from scipy import sparse
from sklearn.datasets import make_blobs, make_moons
from sklearn.neighbors import kneighbors_graph

from sparseclust import DiffusionClustering
from sparseclust.datasets import make_planted_graph
from sparseclust.diffusion import analysis
from sparseclust.metrics import ari

TOPICS = np.arange(1600) % 16
FIELDS = TOPICS // 4


def planted(*sizes, **options):
    return make_planted_graph(*sizes, random_state=0, **options)


def fit(A, X=None, **parameters):
    return DiffusionClustering(random_state=0, **parameters).fit(X, adjacency=A)


def nested():
    rng = np.random.default_rng(0)
    rates = 0.001 + 0.02 * (FIELDS[:, None] == FIELDS) + 0.12 * (TOPICS[:, None] == TOPICS)
    graph = from_edges(*np.triu(rng.random(rates.shape) < rates, 1).nonzero(), 1600)
    means = rng.normal(size=(4, 32))[FIELDS] + 0.5 * rng.normal(size=(16, 32))[TOPICS]
    return graph, means + rng.normal(size=means.shape)


A, X = nested()


@pytest.mark.parametrize("features", [None, X], ids=["graph", "both"])
def test_both_levels_of_a_nested_design_reach_old_and_new_nodes(features):
    old, new = (None, None) if features is None else (X[:1500], X[1500:])
    model = fit(A[:1500, :1500], old)
    levels = np.hstack([model.levels_, model.predict_levels(new, adjacency=A[1500:])])
    assert len(levels) <= 5
    assert_array_equal(model.levels_[model.level_], model.labels_)
    for coarse, fine in pairwise(levels):
        assert coarse.max() < fine.max() == np.unique([coarse, fine], axis=1).shape[1] - 1
    for classes in (FIELDS, TOPICS):
        assert max(ari(classes, labels) for labels in levels) > 0.9
    for index, labels in enumerate(model.levels_):
        assert_array_equal(model.at_level(index).labels_, labels)


def test_resolution_moves_the_count():
    counts = [fit(A, resolution=resolution).n_clusters_ for resolution in (0.1, 1, 20)]
    assert counts[0] < counts[1] < counts[2]


def test_bounds_hold_and_one_that_binds_says_so():
    assert np.bincount(fit(A, min_cluster_size=150).labels_).min() >= 150
    with pytest.warns(UserWarning, match="16 clusters.*max_clusters=4"):
        assert ari(FIELDS, fit(A, max_clusters=4).labels_) > 0.95


@pytest.mark.parametrize("has_features", [True, False])
def test_hundreds_of_clusters(has_features):
    graph, features, classes = planted(6000, 300, degree=12, homophily=0.9, separation=8)
    assert ari(classes, fit(graph, features if has_features else None).labels_) > 0.98


def test_communities_beside_detached_cliques():
    graph, _, classes = planted(3000, 5, degree=8, homophily=0.7)
    labels = fit(sparse.block_diag([graph] + [1 - np.eye(10)] * 10, format="csr")).labels_
    assert ari(classes, labels[:3000]) > 0.9


def test_rare_cluster_that_a_sample_hardly_holds():
    options = {"degree": 10, "homophily": 0.9, "separation": 10, "n_features": 16}
    graph, features, classes = planted(40_000, 5, proportions=[1, 1, 1, 1, 0.004], **options)
    labels = fit(graph, features).labels_
    assert_array_equal(labels == 4, classes == 4)


def test_large_graph_with_few_triangles_needs_one_view(monkeypatch):
    monkeypatch.setattr(analysis, "MANY_EDGES", 1000)
    graph, features, classes = planted(8000, 6, homophily=0.8)
    model = fit(graph, features)
    assert {candidate.view for candidate in model.candidates_} == {"correlated features"}
    assert ari(classes, model.labels_) > 0.99


@pytest.mark.parametrize("n_clusters", ["auto", 6])
def test_large_graph_parts_clusters_that_have_the_same_features(monkeypatch, n_clusters):
    monkeypatch.setattr(analysis, "MANY_EDGES", 1000)
    graph, features, classes = planted(60_000, 6, homophily=0.7, n_features=16)
    features[classes == 0] += features[classes == 1].mean(0) - features[classes == 0].mean(0)
    assert ari(classes, fit(graph, features, n_clusters=n_clusters).labels_) > 0.99


@pytest.mark.parametrize("n_clusters", ["auto", 2])
def test_curved_clouds_stay_whole(n_clusters):
    points, classes = make_moons(600, noise=0.06, random_state=0)
    assert ari(classes, fit(None, points, n_clusters=n_clusters).labels_) > 0.98


def long_clouds(sizes, spread, rng):
    """Distant clusters that each vary along three directions of their own, as cell types do."""
    clouds = [
        rng.normal(0, 0.8, 30) + rng.normal(size=(size, 3)) @ rng.normal(0, spread, (3, 30))
        for size in sizes
    ]
    points = np.vstack(clouds) + rng.normal(0, 0.6, (sum(sizes), 30))
    return points, np.repeat(np.arange(len(sizes)), sizes)


@pytest.mark.parametrize("is_given", [False, True], ids=["built", "given"])
@pytest.mark.parametrize("spread", [0.3, 0.45])
@pytest.mark.parametrize("seed", range(3))
def test_long_clouds_stay_whole_with_any_neighbour_graph(is_given, spread, seed):
    points, classes = long_clouds([2200, 500, 250, 50], spread, np.random.default_rng(seed))
    graph = kneighbors_graph(points, 15) if is_given else None
    model = fit(graph, points)
    assert ari(classes, model.labels_) > 0.95
    assert model.structure_ == "clear"


@pytest.mark.parametrize(
    ("count", "width", "spread"), [(100, 2, 0.01), (30, 2, 0.03), (50, 8, 0.3)]
)
def test_a_few_columns_do_not_blur_many_communities(rng, count, width, spread):
    graph, _, towns = planted(8000, count, degree=8, homophily=0.6)
    places = rng.random((count, width))[towns] + rng.normal(0, spread, (8000, width))
    assert ari(towns, fit(graph, places).labels_) > 0.9


def test_curved_clouds_stay_whole_with_a_given_neighbour_graph():
    points, classes = make_moons(600, noise=0.06, random_state=0)
    assert ari(classes, fit(kneighbors_graph(points, 10), points).labels_) > 0.98


@pytest.mark.parametrize(("width", "count"), [(2, 2), (3, 6), (20, 15)])
def test_blobs_without_a_graph(width, count):
    points, classes = make_blobs(1200, width, centers=count, center_box=(-30, 30), random_state=0)
    assert ari(classes, fit(None, points).labels_) > 0.98
