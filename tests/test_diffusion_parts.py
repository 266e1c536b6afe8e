"""The stages of DiffusionClustering, against independent formulas."""

import igraph
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import dense, random_graph
from scipy.linalg import expm
from scipy.optimize import minimize_scalar
from scipy.sparse import block_diag, csr_array
from scipy.special import log_softmax, softmax
from sklearn.metrics import adjusted_rand_score, homogeneity_score, mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from sparseclust.backends import open_backend
from sparseclust.backends.cpu import CpuBackend
from sparseclust.datasets import make_planted_graph
from sparseclust.diffusion import mean_field, temperature
from sparseclust.diffusion.communities import hold_communities
from sparseclust.diffusion.hierarchy import stability
from sparseclust.diffusion.holdout import EdgeSplit, assortative_gain, block_gain
from sparseclust.diffusion.levels import match_numbers
from sparseclust.diffusion.likelihoods import LinearDiscriminants, NaiveBayes, block_affinities
from sparseclust.diffusion.memberships import Memberships
from sparseclust.diffusion.problem import Problem
from sparseclust.features.preprocessor import Attributes
from sparseclust.graph.modularity import Coarsening, Modularity
from sparseclust.graph.normalization import within_groups, without_loops

HOST = CpuBackend()


@pytest.fixture
def engine(backend):
    with open_backend(backend) as engine:
        yield engine


def test_edges_within_groups(rng):
    graph, groups = csr_array(random_graph(60, rng)), rng.integers(3, size=60)
    expected = dense(graph) * (groups[:, None] == groups)
    inner = within_groups(graph, groups)
    assert_array_equal(dense(inner), expected)
    assert inner.nnz == np.count_nonzero(expected)
    with pytest.raises(ValueError, match="59 groups for 60 nodes"):
        within_groups(graph, groups[1:])


@pytest.mark.parametrize(("degree", "exponent"), [(8, None), (20, 2.5), (200, None)])
def test_walks_find_blocks_only_in_a_cluster_that_has_two(rng, degree, exponent):
    options = {"degree": degree, "degree_exponent": exponent, "homophily": 0.7, "n_features": 1}
    graph, _, classes = make_planted_graph(6000, 5, **options, random_state=rng)
    split = EdgeSplit.draw(graph, rng)
    assert not hold_communities(classes, split, HOST, rng)
    assert hold_communities(np.maximum(classes - 1, 0), split, HOST, rng)


@pytest.mark.parametrize("share_lacking", [0.02, 0.5, 1])
def test_gaps_are_filled_by_four_rounds_of_neighbours_means(engine, rng, share_lacking):
    graph, own = without_loops(random_graph(100, rng)), rng.normal(size=(100, 5))
    known = np.where(rng.random(100) < share_lacking, rng.choice([0, 0.7], 100), 1)
    walk, expected = dense(graph) / dense(graph).sum(axis=1, keepdims=True).clip(min=1e-9), own
    for _ in range(4):
        expected = own + (1 - known[:, None]) * (walk @ expected)
    attributes = Attributes(engine.asarray(own), 5, known, None)
    filled = Problem(engine, graph, attributes, np.arange(100)).coordinates
    assert_allclose(engine.to_host(filled), expected, atol=1e-5)


def test_softmax(engine, rng):
    logits = rng.normal(size=(50, 7)) * np.logspace(-2, 4, 50)[:, None]
    shares = engine.to_host(engine.softmax(engine.asarray(logits)))
    assert_allclose(shares, softmax(logits, axis=1), atol=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("scale", [0.5, 8])
def test_diffusion_is_the_heat_of_the_walk(engine, rng, sign, scale):
    graph, signal = without_loops(random_graph(60, rng, 0.15)), rng.normal(size=(60, 3))
    weights = dense(graph)
    weights += np.diag([row[row > 0].mean() if row.any() else 1 for row in weights])
    walk = weights / weights.sum(axis=1, keepdims=True)
    result = Problem(engine, graph, None, None).diffuse(
        engine.asarray(signal), scale, alternate=sign < 0
    )
    expected = expm(scale * (sign * walk - np.eye(60))) @ signal
    assert np.linalg.norm(engine.to_host(result) - expected) < 0.02 * np.linalg.norm(signal)


def test_hidden_edges_leave_the_graph_whole_and_symmetric(rng):
    graph = without_loops(random_graph(200, rng))
    split = EdgeSplit.draw(graph, rng)
    left = dense(split.seen)
    assert_array_equal(left, left.T)
    assert_array_equal(left[left > 0], dense(graph)[left > 0])
    assert graph.nnz - np.count_nonzero(left) == 2 * len(split.entries) > 0.1 * graph.nnz


@pytest.mark.parametrize("resolution", [0.7, 1, 3])
def test_modularity_is_that_of_igraph_and_as_high(rng, resolution):
    graph = make_planted_graph(600, 12, degree=6, homophily=0.7, random_state=0).adjacency
    peer = igraph.Graph.Weighted_Adjacency(dense(graph).tolist(), mode="undirected")
    objective = Modularity.of(graph)
    labels = objective.maximize(resolution, rng)
    value = objective.value(labels, resolution)
    assert value == pytest.approx(peer.modularity(labels, resolution=resolution), abs=1e-6)
    theirs = peer.community_multilevel(resolution=resolution).membership
    assert value > peer.modularity(theirs, resolution=resolution) - 0.01


def test_shared_groups_serve_rising_and_falling_resolutions(rng):
    graph = make_planted_graph(3000, 60, degree=6, homophily=0.7, random_state=0).adjacency
    objective = Modularity.of(graph)
    shared = Coarsening(objective)
    for resolution in (1, 4, 60, 2):
        afresh = objective.value(objective.maximize(resolution, rng), resolution)
        assert objective.value(shared.maximize(resolution, rng), resolution) > afresh - 0.02


def test_kernels_that_prefetch_contract_as_a_product_does(rng):
    graph, _, classes = make_planted_graph(70_000, 700, degree=4, n_features=1, random_state=0)
    members = Memberships.of_labels(classes, 700).matrix
    expected = dense(members.T @ graph @ members) * (1 - np.eye(700))
    assert_array_equal(dense(Modularity.of(graph).contract(classes).links), expected)


@pytest.mark.parametrize("n_clusters", [12, 3000])
def test_planted_clusters_explain_the_triangles_and_merged_ones_do_not(rng, n_clusters):
    graph, _, classes = make_planted_graph(
        60 * n_clusters, n_clusters, homophily=0.8, n_features=1, random_state=0
    )
    edges = Modularity.of(graph)
    closure = edges.closure(rng)
    assert edges.explains(classes, closure, rng)
    assert not edges.explains(classes // 3, closure, rng)


def test_contraction_sums_the_links_between_clusters(rng):
    graph, labels = without_loops(random_graph(80, rng)), rng.integers(9, size=80, dtype=np.int32)
    expected = np.eye(9)[labels].T @ dense(graph) @ np.eye(9)[labels]
    found = Modularity.of(graph).contract(labels)
    assert_allclose(found.volumes, expected.sum(axis=1), rtol=1e-5)
    assert_allclose(dense(found.links), expected * (1 - np.eye(9)), rtol=1e-5)


def test_merging_gives_up_detached_specks_before_it_joins_large_clusters():
    graph, _, classes = make_planted_graph(600, 3, homophily=0.9, random_state=0)
    graph = block_diag([graph, 1 - np.eye(4), 1 - np.eye(4)], format="csr")
    labels = np.append(classes, np.repeat([3, 4], 4)).astype(np.int32)
    merged = Modularity.of(csr_array(graph)).merge(labels, np.ones(608), 3)
    assert_array_equal(merged, np.where(labels < 3, labels, -1))


def test_stability_is_the_adjusted_rand_index(rng):
    first = rng.integers(5, size=300)
    second = np.where(rng.random(300) < 0.6, first, rng.integers(9, size=300))
    assert stability(first, second) == pytest.approx(adjusted_rand_score(first, second))


@pytest.mark.parametrize("n_clusters", [5, 30])
def test_posterior_keeps_the_largest_shares_of_a_softmax(rng, n_clusters):
    logits, priors = 3 * rng.normal(size=(50, n_clusters)), rng.dirichlet(np.ones(n_clusters))
    terms = [(lambda rows: logits[rows].astype(np.float32), np.full(50, 0.5))]
    found = mean_field.feature_posterior(HOST, 50, np.log(priors), terms)
    expected = softmax(logits / 2 + np.log(priors), axis=1)
    assert_array_equal(found.clusters, np.argsort(-expected)[:, :8])
    assert_allclose(found.shares, -np.sort(-expected)[:, :8], atol=1e-5)


@pytest.mark.parametrize("has_features", [True, False])
def test_neighbours_are_heard_as_by_the_dense_formula(rng, has_features):
    graph, priors = without_loops(random_graph(60, rng, 0.1)), rng.dirichlet(np.ones(6))
    own, told = rng.dirichlet(np.ones(6), (2, 60))
    affinities, damping = rng.normal(size=(6, 6)) * (rng.random((6, 6)) < 0.4), rng.random(60)
    given = Memberships.of_matrix(csr_array(own)) if has_features else None
    parts = graph, Memberships.of_matrix(csr_array(told)), csr_array(affinities), damping, given
    found = dense(mean_field.hear_neighbors(HOST, *parts, np.log(priors)).matrix)
    odds = damping[:, None] * (graph @ told @ affinities)
    expected = softmax(np.log(own if has_features else priors) + odds, axis=1)
    assert_allclose(found[found > 0], expected[found > 0], atol=1e-3)
    assert (found > 0).mean() > 0.5


@pytest.mark.parametrize("n_clusters", [20, 70], ids=["dense", "listed"])
def test_clusters_that_a_node_does_not_keep_share_its_remainder(rng, n_clusters):
    graph, priors = without_loops(random_graph(60, rng, 0.1)), np.full(n_clusters, 1 / n_clusters)
    own, told = (
        Memberships.of_matrix(csr_array(shares), 8)
        for shares in rng.dirichlet(np.full(n_clusters, 0.5), (2, 60))
    )
    affinities = rng.normal(size=(n_clusters,) * 2) * (rng.random((n_clusters,) * 2) < 0.05)
    parts = graph, told, csr_array(affinities), np.ones(60), own
    found = mean_field.hear_neighbors(HOST, *parts, np.log(priors))
    rest = (1 - own.shares.sum(axis=1, keepdims=True)) / (n_clusters - 8)
    before = np.where(own.dense > 0, own.dense, rest)
    expected = softmax(np.log(before) + graph @ told.dense @ affinities, axis=1)
    assert_allclose(found.shares, -np.sort(-expected)[:, :8], atol=1e-4)
    assert_allclose(found.shares, np.take_along_axis(expected, found.clusters, 1), atol=1e-4)


def test_nodes_of_dropped_clusters_go_to_their_next_likeliest():
    shares = [[0.6, 0.1, 0.3, 0], [1, 0, 0, 0], [0.2, 0.8, 0, 0]]
    memberships = Memberships.of_matrix(csr_array(shares))
    memberships.drop(np.arange(4) == 0, refuge=3)
    assert memberships.labels.tolist() == [2, 3, 1]
    expected = [[0, 0.75, 0.25], [1.01 / 3, 0, 0], [0, 0, 0.8]]
    assert_allclose(dense(memberships.columns(np.array([3, 2, 1]))), expected, atol=1e-6)


def test_feature_gain_is_the_entropy_of_told_labels_and_nothing_for_others(rng):
    labels = rng.integers(4, size=3000)
    points = (rng.normal(size=(3000, 30)) + 9 * np.eye(4, 30)[labels]).astype(np.float32)
    likelihood = LinearDiscriminants(HOST, points, np.ones(3000))
    assert temperature.feature_gain(likelihood, labels) == pytest.approx(np.log(4), abs=0.01)
    assert abs(temperature.feature_gain(likelihood, rng.permutation(labels))) < 0.003


def test_affinities_are_log_ratios_of_links_to_chance(rng):
    graph, labels = without_loops(random_graph(120, rng)), rng.integers(4, size=120)
    links = np.eye(4)[labels].T @ dense(graph) @ np.eye(4)[labels]
    chance = np.outer(links.sum(axis=0), links.sum(axis=0)) / links.sum()
    found = block_affinities(Modularity.of(graph), Memberships.of_labels(labels, 4))
    assert_allclose(dense(found), np.log((links + 1) / (chance + 1)), atol=1e-3)


def test_words_are_judged_as_if_their_node_had_been_left_out(rng):
    words, labels = rng.random((80, 60)) < 0.2, np.arange(80) % 2
    model = NaiveBayes(HOST, csr_array(words, dtype=np.float32))
    odds = model.fit(Memberships.of_labels(labels, 2))[1](slice(0, 5))
    for node in range(5):
        others = Memberships.of_labels(np.where(np.arange(80) == node, -1, labels), 2)
        expected = words[node] @ model.fit(others)[0].weights
        assert np.diff(odds[node]) == pytest.approx(np.diff(expected), abs=0.1)


def test_calibration_is_logistic_regression(rng):
    odds, log_priors = 3 * rng.normal(size=(3, 500)), np.log([0.6, 0.3, 0.1])
    targets = np.eye(3)[:, (log_priors[:, None] + 0.3 * odds + rng.gumbel(size=(3, 500))).argmax(0)]

    def loss(inverse):
        return -(targets * log_softmax(log_priors[:, None] + inverse * odds, axis=0)).sum()

    best = minimize_scalar(loss, bounds=(0, 2)).x
    assert temperature.fit_temperature(odds, targets, log_priors) == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("shift", [0, 1], ids=["alike", "unlike"])
def test_edge_gain_tends_to_the_mutual_information(rng, shift):
    sources = rng.integers(4, size=20_000)
    targets = np.where(rng.random(20_000) < 0.6, sources ^ shift, rng.integers(4, size=20_000))
    expected = mutual_info_score(sources, targets)
    assert block_gain(sources, targets, np.ones(20_000)) == pytest.approx(expected, abs=0.005)
    plain = assortative_gain(sources == targets, np.full(20_000, 0.25), np.ones(20_000))
    assert plain == pytest.approx(0 if shift else expected, abs=0.005)


def test_edge_gain_owes_nothing_to_luck(rng):
    sources, targets = rng.integers(30, size=(2, 300))
    assert mutual_info_score(sources, targets) > 1
    assert block_gain(sources, targets, np.ones(300)) < 0.01


def test_homogeneity(rng):
    clusters = rng.integers(4, size=300)
    guesses = np.where(rng.random(300) < 0.5, clusters, rng.integers(4, size=300))
    expected = homogeneity_score(clusters, guesses)
    assert mean_field.homogeneity(
        csr_array(contingency_matrix(clusters, guesses))
    ) == pytest.approx(expected)


def test_new_clusters_get_numbers_that_were_never_used():
    clusters, earlier = np.array([0, 0, 1, 1, 1, 2, 2]), [5, 5, 1, 3, 3, -1]
    assert match_numbers(clusters, earlier).tolist() == [5, 3, 6]
