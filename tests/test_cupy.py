"""What the CuPy backend owes beyond the contract that all backends share."""

import inspect
import pickle
import sys
from functools import reduce

import numpy as np
import pytest
import strict
from estimators import ESTIMATORS
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from strict import StrictBackend

from sparseclust import linalg, metrics
from sparseclust.backends import open_backend
from sparseclust.datasets import make_planted_graph

A, X, CLASSES = make_planted_graph(300, 3, homophily=0.9, separation=10, random_state=0)


@pytest.fixture(params=ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def model(request):
    return clone(request.param).set_params(n_clusters=3, random_state=0)


def test_missing_cupy_is_named_at_once(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match=r"CuPy.*'cuda12' or 'cuda13'"):
        model.set_params(backend="cupy").fit(X, adjacency=A)
    assert not hasattr(model, "labels_")


@pytest.mark.parametrize("has_driver", [False, True])
def test_missing_device_is_named(monkeypatch, has_driver):
    def count():
        if has_driver:
            return 0
        raise RuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setattr(strict.cupy.cuda.runtime, "getDeviceCount", count)
    with pytest.raises(RuntimeError, match=r"CuPy found no usable CUDA device.*'cuda12'"):
        linalg.heat_filter(A, X, backend=StrictBackend)


def test_running_out_of_device_memory(device, monkeypatch):
    def refuse(shape):
        raise strict.OutOfMemoryError(f"Out of memory allocating {shape} cells")

    monkeypatch.setattr(strict.cupy, "empty", refuse)
    with pytest.raises(MemoryError, match="GPU ran out of memory"), open_backend(device) as backend:
        backend.xp.empty(1 << 42)


def test_device_input_is_accepted(model, device):
    with open_backend(device) as backend:
        graph, features = backend.sparse(A), backend.asarray(X)
        signal, classes = features[:, 0], backend.asarray(CLASSES)
    labels = model.set_params(backend=device).fit_predict(features, adjacency=graph)
    assert metrics.accuracy(classes, labels) == 1
    filtered = linalg.heat_filter(graph, signal, backend=device)
    assert_allclose(filtered, linalg.heat_filter(A, X[:, 0]), atol=1e-5)


def test_model_from_a_device_predicts_without_one(model, device, monkeypatch):
    model.set_params(backend=device).fit(X[:250], adjacency=A[:250, :250])
    expected = model.predict(X[250:], adjacency=A[250:])
    stored = pickle.dumps(model.set_params(backend="cpu"))
    assert b"cupy" not in stored
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert_array_equal(pickle.loads(stored).predict(X[250:], adjacency=A[250:]), expected)


@pytest.mark.parametrize(
    "compute",
    [
        lambda **where: linalg.heat_filter(A, X, [1, 8], **where),
        lambda **where: linalg.spectral_filter(A, X, np.cos, **where),
        lambda **where: linalg.heat_kernel(A, 1, 1e-3, **where).toarray(),
        lambda **where: linalg.randomized_svd(X, 2, random_state=0, **where)[0],
        lambda **where: linalg.kmeans(X, 3, random_state=0, **where).centres,
    ],
    ids=["heat", "response", "kernel", "svd", "kmeans"],
)
def test_linear_algebra_agrees_with_the_cpu(compute, device):
    expected = compute()
    assert np.linalg.norm(compute(backend=device) - expected) < 1e-4 * np.linalg.norm(expected)


def test_blocks_do_not_return_to_the_host_at_each_step(model, monkeypatch):
    tall_copies = []

    def record(array):
        if array.ndim > 1 and max(array.shape) >= 5000 and min(array.shape) > 1:
            tall_copies.append(array.shape)
        return array.get()

    monkeypatch.setattr(strict.cupy, "asnumpy", record)
    graph, features, _ = make_planted_graph(5000, 3, degree=6, n_features=8, random_state=0)
    model.set_params(backend=StrictBackend).fit(features, adjacency=graph)
    assert len(tall_copies) <= 5, tall_copies  # what the fitted model keeps


def test_double_offers_only_what_cupy_has():
    """Needs CuPy, but no device."""
    cupy = pytest.importorskip("cupy", reason="needs CuPy")
    for name in ["cuda.runtime.getDeviceCount", "cuda.memory.OutOfMemoryError", *vars(strict.cupy)]:
        reduce(getattr, name.split("."), cupy)
    assert set(dir(cupy.ndarray)) >= strict.ATTRIBUTES
    for name, keywords in strict.METHODS.items():
        signature = getattr(cupy.ndarray, name).__doc__.splitlines()[0]
        assert all(keyword in signature for keyword in keywords), name
    for name, keywords in strict.FUNCTIONS.items():
        function = getattr(cupy, name)
        known = (
            ["out"] if isinstance(function, cupy.ufunc) else inspect.signature(function).parameters
        )
        assert set(keywords) <= set(known), name
