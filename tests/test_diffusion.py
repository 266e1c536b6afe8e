"""DiffusionClustering, as a user meets it."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import cycle, from_edges
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import kneighbors_graph

from sparseclust import DiffusionClustering, datasets
from sparseclust.diffusion import NoStructureWarning
from sparseclust.metrics import accuracy, nmi


def planted(n_nodes=1200, n_clusters=4, **parameters):
    return datasets.make_planted_graph(n_nodes, n_clusters, random_state=0, **parameters)


def fit(A, X, n_clusters="auto", **parameters):
    return DiffusionClustering(n_clusters, random_state=0, **parameters).fit(X, adjacency=A)


def linked(classes, affinities, degree, rng):
    """Draw a graph in which classes link with the given relative chances."""
    sources, targets = rng.integers(len(classes), size=(2, 40 * len(classes)))
    kept = rng.random(len(sources)) < np.asarray(affinities)[classes[sources], classes[targets]]
    n_edges = degree * len(classes) // 2
    return from_edges(sources[kept][:n_edges], targets[kept][:n_edges], len(classes))


def main_classes(classes, labels):
    """The commonest class of each node's cluster."""
    return np.array([np.bincount(classes[labels == label]).argmax() for label in labels])


A, X, CLASSES = planted(degree=8, homophily=0.6, separation=3)  # neither side is enough alone


@pytest.fixture(scope="module")
def model():
    return fit(A, X, 4)


def test_both_sides_together_beat_each_alone(model):
    alone = [accuracy(CLASSES, fit(A, X, 4, lean=lean).labels_) for lean in (-1, 1)]
    assert accuracy(CLASSES, model.labels_) > max(alone) + 0.02 > 0.8
    assert model.driver_ == "both"


@pytest.mark.parametrize("words", [None, 20])
def test_useless_features_do_not_spoil_a_good_graph(words):
    graph, noise, classes = planted(degree=12, homophily=0.5, separation=0, words_per_node=words)
    model = fit(graph, noise, 4)
    assert nmi(classes, model.labels_) > nmi(classes, fit(graph, None, 4).labels_) - 0.02 > 0.7
    assert model.driver_ == "graph"
    assert "graph carried" in model.summary_


def test_useless_graph_does_not_spoil_good_features():
    graph, features, classes = planted(homophily=0, separation=4)
    model, alone = fit(graph, features, 4), fit(0 * graph, features, 4)
    assert nmi(classes, model.labels_) > nmi(classes, alone.labels_) - 0.02 > 0.6
    assert (model.driver_, model.chosen_[0].scale) == ("features", 0)


@pytest.mark.parametrize("has_features", [True, False])
def test_unlike_neighbours_help(has_features, rng, backend):
    _, weak, classes = planted(1000, 2, separation=1)
    graph = linked(classes, [[0.05, 1], [1, 0.05]], 10, rng)
    model = fit(graph, weak if has_features else None, 2, backend=backend)
    assert accuracy(classes, model.labels_) > 0.98


def test_spatial_domains_show_through_cell_types(rng):
    places, types = rng.random((1500, 2)), rng.integers(5, size=1500)
    domains = (3 * places[:, 0]).astype(int)
    features = rng.normal(size=(1500, 30)) + 0.7 * rng.normal(size=(5, 30))[types]
    features += 0.25 * rng.normal(size=(3, 30))[domains]
    assert accuracy(domains, fit(kneighbors_graph(places, 6), features, 3).labels_) > 0.9


@pytest.mark.parametrize("proportions", [[95, 5], [70, 15, 8, 5, 2]])
def test_very_uneven_clusters(proportions):
    graph, features, classes = planted(
        2000, len(proportions), proportions=proportions, separation=4
    )
    assert accuracy(classes, fit(graph, features, len(proportions)).labels_) > 0.98


@pytest.mark.parametrize("seed", range(1, 8))
def test_given_count_keeps_a_large_cluster_whole_on_any_seed(seed):
    graph, features, classes = planted(2000, 5, proportions=[70, 15, 8, 5, 2], separation=4)
    model = DiffusionClustering(5, random_state=seed).fit(features, adjacency=graph)
    assert accuracy(classes, model.labels_) > 0.98


def test_many_overlapping_clusters_are_all_found():
    graph, features, classes = planted(120_000, 30, degree=18, homophily=0.4)
    model = fit(graph, features)
    assert model.n_clusters_ == 30
    assert accuracy(classes, model.labels_) > 0.97


def test_thousands_of_clusters_need_no_table_of_their_pairs():
    graph = sparse.kron(sparse.eye_array(6000), 1 - np.eye(5), format="csr")
    fit(graph[:500, :500], None)  # compiles
    tracemalloc.start()
    try:
        assert fit(graph, None).n_clusters_ == 6000
        assert tracemalloc.get_traced_memory()[1] < 4 * 6000**2 / 2
    finally:
        tracemalloc.stop()


def test_weak_graph_parts_clusters_that_strong_features_confuse(rng):
    graph, noise, classes = planted(3000, 8, homophily=0.4, n_features=16, separation=0)
    by_pairs = noise + rng.normal(size=(4, 16))[classes // 2]
    assert accuracy(classes, fit(graph, by_pairs, 8).labels_) > 0.97


def test_one_useful_column_among_large_noise(rng):
    classes = np.arange(400) % 2
    features = rng.normal(size=(400, 4)) * [1e6, 0.02, 1e3, 1]
    features[:, 1] += 0.5 * classes
    model = fit(sparse.csr_array((400, 400)), features)
    assert accuracy(classes, model.labels_) == 1


def test_principal_components_do_as_well_as_their_columns():
    graph, features, classes = planted(homophily=0, separation=4)
    components = PCA(40, random_state=0).fit_transform(features)
    model, plain = fit(graph, components), fit(graph, features)
    assert accuracy(classes, model.labels_) > accuracy(classes, plain.labels_) - 0.02 > 0.8
    assert np.mean(model.predict(components, adjacency=graph) == model.labels_) > 0.98


def test_weights_alone_can_hold_the_clusters(rng):
    halves = np.repeat([0, 1], 20)
    graph = np.kron([[10, 0.1], [0.1, 10]], np.ones((20, 20)))
    for features in (None, np.ones((40, 3)), rng.normal(size=(40, 5))):
        assert accuracy(halves, fit(graph, features, 2).labels_) == 1


def test_weights_of_a_narrow_kernel_span_any_range(rng):
    graph, features, classes = planted(homophily=0.8)
    reach = sparse.diags_array(np.where(rng.random(1200) < 0.05, 1e-100, 1))
    assert accuracy(classes, fit(reach @ graph @ reach, features, 4).labels_) > 0.98


def test_detached_pair_takes_no_cluster():
    graph = sparse.block_diag([sparse.csr_array(np.ones((size, size))) for size in (12, 12, 2)])
    for n_clusters in (2, "auto"):
        model = fit(graph, None, n_clusters)
        assert model.n_clusters_ == 2
        assert accuracy(np.repeat([0, 1], 12), model.labels_[:24]) == 1


@pytest.mark.parametrize("graph", [cycle(60), sparse.kronsum(cycle(20), cycle(4))])
def test_bipartite_graph_is_cut_smoothly(graph):
    labels, (sources, targets) = fit(graph, None, 2).labels_, graph.nonzero()
    assert np.mean(labels[sources] == labels[targets]) > 0.8


@pytest.mark.parametrize("words", [None, 20])
def test_nodes_without_features_follow_their_neighbours(words, rng):
    graph, features, classes = planted(homophily=0.8, separation=5, words_per_node=words)
    features = features.toarray() if words else features.copy()
    features[rng.random(features.shape) < 0.1] = features[:400] = np.nan
    model = fit(graph, features)
    assert model.n_clusters_ == 4
    assert accuracy(classes, model.labels_) > 0.99


def test_isolated_nodes_follow_their_features():
    graph, features, classes = planted(homophily=0.9, separation=8)
    is_linked = sparse.diags_array(np.arange(1200) >= 300, dtype=np.float32)
    assert accuracy(classes, fit(is_linked @ graph @ is_linked, features, 4).labels_) > 0.99


def test_float32_far_from_the_origin():
    graph, features, classes = planted(homophily=0.7, separation=6, n_features=6)
    features = features + np.float32(1e5)
    model = fit(graph[:1000, :1000], features[:1000], 4)
    new_labels = model.predict(features[1000:], adjacency=graph[1000:])
    assert accuracy(classes, np.concatenate([model.labels_, new_labels])) > 0.99


def test_lean_picks_a_side_and_the_summary_offers_the_other(rng):
    graph, _, by_graph = planted(homophily=0.8)
    by_features = rng.integers(4, size=1200)
    features = rng.normal(size=(1200, 32)) + rng.normal(size=(4, 32))[by_features]
    for lean, expected in [(-1, by_features), (-0.7, by_features), (0.7, by_graph), (1, by_graph)]:
        assert accuracy(expected, fit(graph, features, 4, lean=lean).labels_) > 0.98
    assert "suggest" in fit(graph, features, 4).summary_


def test_confidence_is_higher_where_labels_are_right(model):
    is_right = main_classes(CLASSES, model.labels_) == CLASSES
    assert roc_auc_score(is_right, model.confidence_) > 0.85
    assert_allclose(model.memberships_.sum(axis=1), 1, rtol=1e-5)
    assert_array_equal(model.memberships_.argmax(axis=1), model.labels_)


@pytest.mark.parametrize("n_clusters", [2, 3, 7, 16, 30])
@pytest.mark.parametrize("has_features", [True, False])
def test_counts_clear_clusters_exactly(n_clusters, has_features):
    graph, features, classes = planted(1500, n_clusters, homophily=0.8, separation=5)
    model = fit(graph, features if has_features else None)
    assert accuracy(classes, model.labels_) > 0.995
    assert (model.n_clusters_, model.structure_) == (n_clusters, "clear")
    assert model.cluster_counts_[0].stability > 0.9


def test_nested_design_offers_both_counts_and_can_be_recut(rng, backend):
    graph, features, classes = planted(1200, 6, homophily=0.6, separation=5)
    graph = graph + linked(classes, np.kron(np.eye(2), np.ones((3, 3))), 10, rng)
    features = features + 0.7 * rng.normal(size=(2, 64))[classes // 3]
    model = fit(graph[:1100, :1100], features[:1100], backend=backend)
    assert {count.n_clusters for count in model.cluster_counts_[:2]} == {2, 6}
    before = pickle.dumps(model)
    for expected in (classes, classes // 3):
        other = model.recut(expected.max() + 1)
        new_labels = other.predict(features[1100:], adjacency=graph[1100:])
        assert accuracy(expected, np.concatenate([other.labels_, new_labels])) > 0.98
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("has_features", [True, False])
def test_noise_has_no_structure(has_features):
    graph, noise, _ = planted(homophily=0, separation=0)
    with pytest.warns(NoStructureWarning):
        model = fit(graph, noise if has_features else None)
    assert (model.n_clusters_, model.structure_) == (1, "none")
    assert "no clear structure" in model.summary_
    assert model.recut(3).n_clusters_ == 3


@pytest.mark.parametrize("kind", ["dense", "words", "none"])
def test_new_nodes_do_as_well_as_fitted_ones(kind):
    words = {"words_per_node": 10, "n_features": 400, "separation": 0.7} if kind == "words" else {}
    graph, features, classes = planted(1500, degree=10, **words)
    old, new = (None, None) if kind == "none" else (features[:1300], features[1300:])
    model = fit(graph[:1300, :1300] * 1e9, old, 4)
    names = dict(zip(model.labels_, main_classes(classes[:1300], model.labels_), strict=True))
    edges = graph[1300:] * 1e9
    predicted = [names[label] for label in model.predict(new, adjacency=edges)]
    assert np.mean(predicted == classes[1300:]) > accuracy(classes[:1300], model.labels_) - 0.04
    placed = model.transform(new, adjacency=edges)
    nearest = np.square(placed[:, None] - model.cluster_centers_).sum(axis=2).argmin(axis=1)
    assert np.mean([names[label] for label in nearest] == classes[1300:]) > 0.85


def test_new_node_without_evidence_is_unsure(model):
    edges = sparse.lil_array((3, 1203))
    edges[1, np.flatnonzero(model.labels_ == 2)[:8]] = edges[2, 1201] = 1
    memberships = model.predict_memberships(np.full((3, 64), np.nan), adjacency=edges)
    assert_allclose(memberships[0], np.bincount(model.labels_) / 1200, atol=0.02)
    assert memberships[1:].argmax(axis=1).tolist() == [2, 2]
    assert memberships[1, 2] > 0.9 > memberships[2, 2]


def test_refit_keeps_the_earlier_numbers():
    earlier = fit(A[:1000, :1000], X[:1000], 4)
    names = np.array([7, 2, 9, 4])
    refit = fit(A, X, 4).renumber_like(names[earlier.labels_])
    assert np.mean(refit.labels_[:1000] == names[earlier.labels_]) > 0.9
    assert np.mean(refit.predict(X, adjacency=A) == refit.labels_) > 0.9
    assert np.mean(refit.renumber_like(earlier).labels_[:1000] == earlier.labels_) > 0.9
    with pytest.raises(ValueError, match="at most 1000 integer labels"):
        earlier.renumber_like(refit)


@pytest.mark.parametrize(
    ("name", "value"),
    [("lean", 2), ("lean", np.nan), ("lean", "graph"), ("n_clusters", "all"), ("max_clusters", 1)],
)
def test_wrong_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        DiffusionClustering(**{name: value}).fit(X, adjacency=A)


def test_absent_input_is_named():
    with pytest.raises(ValueError, match="nothing to cluster"):
        DiffusionClustering().fit()
    with pytest.raises(ValueError, match="X is None"):
        fit(A, None, lean=-1)
    with pytest.raises(ValueError, match="no edges"):
        fit(0 * A, X, lean=1)
    with pytest.raises(ValueError, match="no features"):
        fit(A, None, 4).predict(X, adjacency=A)


@pytest.mark.parametrize(("name", "published"), [("cora", 0.5544), ("citeseer", 0.4225)])
def test_beats_the_tuned_tables_of_the_papers(data_folder, name, published):
    graph, features, classes = datasets.load(name, data_folder / "files")
    labels, known = fit(graph, features, classes.max() + 1).labels_, classes >= 0
    assert nmi(classes[known], labels[known]) > published
