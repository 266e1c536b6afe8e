"""What every estimator owes to scikit-learn, to new nodes, and to threads and processes."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import sklearn
from estimators import ESTIMATORS
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

from sparseclust.datasets import make_planted_graph
from sparseclust.metrics import accuracy

A, X, CLASSES = make_planted_graph(150, 3, homophily=0.9, separation=10, random_state=0)
LARGE = make_planted_graph(6000, 3, homophily=0.9, separation=10, random_state=0)  # uses threads


@pytest.fixture(params=ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def model(request):
    return clone(request.param).set_params(n_clusters=3, random_state=0)


@parametrize_with_checks([type(estimator)() for estimator in ESTIMATORS])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_graph_given_as_y_is_refused(model):
    for graph in (A, A.toarray()):
        with pytest.raises(ValueError, match="adjacency="):
            model.fit_predict(X, graph)


def test_labels_given_as_y_are_ignored(model, rng):
    expected = model.fit_transform(X, adjacency=A)
    assert_array_equal(model.fit_transform(X, rng.permutation(CLASSES), adjacency=A), expected)


@pytest.mark.parametrize("routing", [False, True])
def test_graph_travels_through_a_pipeline(model, routing):
    expected = clone(model).fit(StandardScaler().fit_transform(X), adjacency=A)
    pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
    graph = {"adjacency" if routing else "model__adjacency": A}
    with sklearn.config_context(enable_metadata_routing=routing):
        assert_array_equal(pipeline.fit_predict(X, **graph), expected.labels_)
        assert_array_equal(pipeline.fit_transform(X, **graph), expected.embedding_)


def test_model_without_a_graph_reproduces_its_training_data(model):
    model.fit(X)
    assert accuracy(CLASSES, model.labels_) == 1
    assert_allclose(model.transform(X), model.embedding_, atol=1e-5)
    assert_array_equal(model.predict(X), model.labels_)


def test_new_nodes_join_their_clusters_and_change_nothing(model, backend):
    model.set_params(backend=backend).fit(X[:120], adjacency=A[:120, :120])
    before = pickle.dumps(model)
    new_labels = model.predict(X[120:], adjacency=A[120:])
    assert accuracy(CLASSES, np.concatenate([model.labels_, new_labels])) == 1
    assert pickle.dumps(model) == before
    assert_array_equal(pickle.loads(before).predict(X[120:], adjacency=A[120:]), new_labels)


def test_new_nodes_need_edges_of_the_right_shape(model):
    if "beta" in model.get_params():
        model.set_params(beta=1)  # without which RelaxedKMeans uses no graph
    model.fit(X[:120], adjacency=A[:120, :120])
    for edges in (None, A[120:, :120]):
        with pytest.raises(ValueError, match=r"\(30, 150\)"):
            model.predict(X[120:], adjacency=edges)


def test_failed_refit_keeps_the_earlier_model(model):
    expected = model.fit(X, adjacency=A).predict(X, adjacency=A)
    with pytest.raises(ValueError, match="nodes"):
        model.fit(X[:50, :5] * 1e30, adjacency=A)
    assert_array_equal(model.predict(X, adjacency=A), expected)


def test_global_state_is_untouched(model):
    def state():
        random = np.random.get_state()  # noqa: NPY002
        return pickle.dumps(random), [pool["num_threads"] for pool in threadpool_info()]

    model.set_params(random_state=None).fit(X, adjacency=A)  # loads every library
    before = state()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: clone(model).fit(X, adjacency=A), range(4)))
    assert state() == before


def embed(model, n_threads=2):
    model = clone(model).set_params(n_threads=n_threads)
    return model.fit_transform(LARGE.features, adjacency=LARGE.adjacency)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_one_seed_gives_one_result_on_any_threads_and_processes(model):
    results = [embed(model, n_threads) for n_threads in (1, 2, 3)]
    with ThreadPoolExecutor(2) as pool:
        results += pool.map(embed, [model] * 2)
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            results.append(pool.apply_async(embed, [model]).get(timeout=120))
    results += joblib.Parallel(2, timeout=120)(joblib.delayed(embed)(model) for _ in range(2))
    for result in results[1:]:
        assert_array_equal(result, results[0])
