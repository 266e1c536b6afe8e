from itertools import permutations

import networkx
import numpy as np
import pytest
from oracles import random_graph
from sklearn.metrics import davies_bouldin_score, f1_score

from sparseclust import metrics


@pytest.mark.parametrize("n_clusters", [3, 4, 5])
@pytest.mark.parametrize("seed", range(5))
def test_matching_equals_trying_every_pairing(seed, n_clusters):
    rng = np.random.default_rng(seed)
    classes, labels = np.arange(30) % 4, rng.permutation(30) % n_clusters
    renamed = [np.array(names)[labels] for names in permutations(range(5), n_clusters)]
    accuracy = max((classes == names).mean() for names in renamed)
    f1 = max(
        f1_score(classes, names, labels=range(4), average="macro")
        for names in renamed
        if (classes == names).mean() == accuracy
    )
    assert metrics.accuracy(classes, labels) == pytest.approx(accuracy)
    assert metrics.macro_f1(classes, labels) == pytest.approx(f1)


def test_hundred_classes_against_one_cluster():
    classes, labels = np.arange(100), np.zeros(100, int)
    assert (metrics.accuracy(classes, labels), metrics.nmi(classes, labels)) == (0.01, 0)
    assert metrics.ari(classes, labels) == 0
    assert classes.tolist() == list(range(100))
    assert not labels.any()


def test_davies_bouldin_equals_scikit_learns(rng):
    points, labels = rng.normal(size=(200, 3)), rng.choice(list("abcd"), 200)
    expected = davies_bouldin_score(points, labels)
    for unit in (1, 1e-200):
        assert metrics.davies_bouldin(points * unit, labels) == pytest.approx(expected)


def test_graph_scores_equal_networkxs(rng):
    graph, labels = random_graph(60, rng, density=0.2).tolil(), rng.integers(0, 4, 60)
    graph.setdiag(0)  # networkx counts a loop twice in a degree
    reference = networkx.Graph(graph)
    groups = [set(np.flatnonzero(labels == label)) for label in range(4)]
    modularity = networkx.community.modularity(reference, groups)
    conductance = np.mean([networkx.conductance(reference, g, weight="weight") for g in groups])
    assert metrics.modularity(graph, labels) == pytest.approx(modularity)
    assert metrics.conductance(graph, labels) == pytest.approx(conductance)


def test_degenerate_input_scores_zero():
    assert metrics.modularity(np.zeros((2, 2)), [0, 1]) == 0
    assert metrics.conductance(np.ones((2, 2)), [0, 0]) == 0
    assert metrics.davies_bouldin([[0], [1]], [0, 0]) == 0


@pytest.mark.parametrize("metric", [metrics.modularity, metrics.davies_bouldin])
def test_wrong_number_of_labels_is_named(metric):
    with pytest.raises(ValueError, match=r"3 nodes, got shape \(2,\)"):
        metric(np.eye(3), [0, 1])
