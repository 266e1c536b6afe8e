import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import heat_matrix, laplacian
from sklearn.metrics import davies_bouldin_score
from sklearn.preprocessing import normalize

from sparseclust import AGCHK, datasets
from sparseclust.agchk.selection import Candidate, first_local_minimum
from sparseclust.metrics import accuracy, nmi

A, X, CLASSES = datasets.make_planted_graph(
    200, 3, degree=6, homophily=0.8, n_features=600, words_per_node=12, random_state=0
)


def fit(features=X, **parameters):
    return AGCHK(3, random_state=0, **parameters).fit(features, adjacency=A)


def dense_embedding(convolution, features, norm, order):
    for _ in range(order):
        features = convolution @ features
        features = normalize(features, norm) if norm else features
    return np.linalg.svd(features, full_matrices=False)[0][:, :3]


def assert_same_vectors(embedding, expected, atol=2e-3):
    assert_allclose(embedding * np.sign((embedding * expected).sum(axis=0)), expected, atol=atol)


@pytest.mark.parametrize("norm", ["l1", "l2", None])
@pytest.mark.parametrize(
    ("parameters", "kernel"),
    [
        ({"scale": 2}, np.eye(200) + heat_matrix(A, 2)),
        ({"scale": 2, "epsilon": 0.01}, np.eye(200) + (H := heat_matrix(A, 2)) * (H >= 0.01)),
        ({"kernel": "linear"}, np.eye(200) - laplacian(A) / 2),
    ],
    ids=["heat", "thresholded", "linear"],
)
def test_all_columns_equal_the_dense_formula(parameters, kernel, norm, backend):
    model = fit(norm=norm, order=3, n_components=None, backend=backend, **parameters)
    assert_same_vectors(model.embedding_, dense_embedding(kernel, X.toarray(), norm, 3))
    assert (model.order_, model.orders_.tolist()) == (3, [3])


@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_projection_is_exact_when_it_spans_the_features(rng, norm):
    features = (rng.random((200, 5)) ** 4 + np.eye(5)[CLASSES]) @ rng.random((5, 300)) ** 4
    model = fit(features, scale=2, norm=norm, order=4, n_components=8)
    expected = dense_embedding(np.eye(200) + heat_matrix(A, 2), features, norm, 4)
    assert_same_vectors(model.embedding_, expected)


def test_l1_of_signed_features_is_exact_without_a_projection(rng):
    features = rng.normal(size=(200, 6)) + 3 * np.eye(6)[CLASSES]
    expected = dense_embedding(np.eye(200) + heat_matrix(A, 2), features, "l1", 2)
    assert_same_vectors(fit(features, scale=2, norm="l1", order=2).embedding_, expected)


@pytest.mark.parametrize(
    ("indices", "chosen", "n_seen"), [([3, 2, 2.5, 1], 1, 3), ([1, 2, 0], 0, 2), ([3, 3, 1], 2, 3)]
)
def test_search_stops_at_the_first_rise(indices, chosen, n_seen):
    candidates = (Candidate(order, *[None] * 4, index) for order, index in enumerate(indices))
    best, seen = first_local_minimum(candidates)
    assert (best.order, len(seen)) == (chosen, n_seen)
    assert len(list(candidates)) == len(indices) - n_seen


def test_fitted_attributes_describe_the_chosen_order():
    model = fit()
    assert_array_equal(model.orders_, np.arange(2, min(model.order_ + 1, 20) + 1))
    assert model.orders_[model.davies_bouldin_.argmin()] == model.order_
    index = davies_bouldin_score(model.embedding_, model.labels_)
    assert model.davies_bouldin_.min() == pytest.approx(index, rel=1e-4)
    assert accuracy(CLASSES, model.labels_) > 0.95


def test_papers_rule_starts_at_one_and_averages_the_runs():
    model = AGCHK(9, order="paper", max_order=1, random_state=0).fit(X, adjacency=A)
    assert model.orders_.tolist() == [1]
    best = davies_bouldin_score(model.embedding_, model.labels_)
    assert 1e-4 < abs(model.davies_bouldin_[0] / best - 1) < 0.2


@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_transform_on_the_training_graph_gives_the_embedding(norm):
    model = fit(norm=norm)
    assert_allclose(model.transform(X, adjacency=A), model.embedding_, atol=1e-6)
    assert_array_equal(model.predict(X, adjacency=A), model.labels_)


@pytest.mark.parametrize(
    "parameters",
    [
        {"scale": -1},
        {"scale": "wide"},
        {"norm": "max"},
        {"epsilon": 0},
        {"kernel": "cubic"},
        {"kernel": "linear", "scale": 2},
        {"order": 0},
        {"order": "best"},
        {"max_order": 2.5},
        {"n_components": 0},
        {"n_init": 0},
        {"n_threads": 0},
        {"dtype": "float16"},
        {"backend": "tpu"},
    ],
    ids=str,
)
def test_wrong_parameter_is_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        fit(**parameters)


def test_progress_bar(capsys):
    fit(progress=True)
    assert "AGCHK" in capsys.readouterr().err
    fit(progress=False)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "scale", "norm", "published"),
    [
        ("cora", 3.3, "l2", (70.56, 55.44)),
        ("citeseer", 2, "l1", (68.35, 42.25)),
        ("pubmed", 8, "l1", (70.82, 32.40)),
        ("wiki", 0.5, "l1", (60.13, 55.47)),
    ],
)
def test_reaches_the_papers_table(data_folder, name, scale, norm, published):
    graph, features, classes = datasets.load(name, data_folder / "files")
    known, runs = classes >= 0, []
    for seed in range(5):
        model = AGCHK(classes.max() + 1, scale=scale, norm=norm, random_state=seed)
        labels = model.fit_predict(features, adjacency=graph)[known]
        runs.append([100 * metric(classes[known], labels) for metric in (accuracy, nmi)])
    assert (np.mean(runs, axis=0) >= np.array(published) - 1).all()
