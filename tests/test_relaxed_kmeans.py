"""RelaxedKMeans against dense eigendecompositions and the paper's theorems."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import dense, random_graph, star
from scipy import sparse
from scipy.linalg import block_diag
from sklearn.cluster import KMeans

from sparseclust import RelaxedKMeans
from sparseclust.datasets import make_planted_graph
from sparseclust.metrics import accuracy


def rotated(blocks, rng):
    """Put each block of rows in a subspace of its own, in general position."""
    X = block_diag(*blocks)
    classes = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
    return X @ np.linalg.qr(rng.normal(size=(X.shape[1],) * 2))[0], classes


def assert_assumption_2(blocks):
    values = np.array([np.linalg.svd(block, compute_uv=False)[:2] for block in blocks])
    assert values[:, 0].min() > values[:, 1].max()


def test_theorem_1_orthogonal_clusters_are_recovered(backend, rng):
    blocks = [(1 + rng.random((n, 6))) * 10 ** rng.uniform(-2, 0, (n, 1)) for n in (60, 40, 25, 15)]
    assert_assumption_2(blocks)
    X, classes = rotated(blocks, rng)
    assert accuracy(classes, RelaxedKMeans(4, backend=backend, random_state=0).fit_predict(X)) == 1
    assert accuracy(classes, KMeans(4, n_init=10, random_state=0).fit_predict(X)) < 0.7


@pytest.mark.parametrize("sizes", [(30, 30, 30), (50, 20, 10), (100, 4)])
def test_theorem_3_unit_rows_within_the_bound_are_clustered_exactly(sizes, rng):
    least_product = 1.001 / (min(sizes) / (max(sizes) - 2) + 1)  # Eq. 19
    # Two tight halves, as far apart as allowed, give the largest second eigenvalue.
    halves = np.array([[1, 0], [least_product, np.sqrt(1 - least_product**2)]])
    blocks = [halves[np.arange(size) % 2] for size in sizes]
    assert_assumption_2(blocks)
    X, classes = rotated(blocks, rng)
    assert accuracy(classes, RelaxedKMeans(len(sizes), random_state=0).fit_predict(X)) == 1


def test_beyond_the_bound_a_large_cluster_splits(rng):
    halves = np.array([[1, 0], [0.2, np.sqrt(0.96)]])
    X, classes = rotated([halves[np.arange(size) % 2] for size in (100, 4)], rng)
    assert accuracy(classes, RelaxedKMeans(2, random_state=0).fit_predict(X)) < 0.6


@pytest.mark.parametrize("beta", [0, 0.5, 30, 1000])
@pytest.mark.parametrize("density", [0.15, 1])
def test_indicator_solves_equation_28(backend, beta, density, rng):
    A = dense(random_graph(80, rng, density=0.1))
    X = rng.normal(size=(80, 20)) * (rng.random((80, 20)) < density)
    model = RelaxedKMeans(4, beta=beta, backend=backend, dtype="float64", random_state=0)
    P = model.fit(X, adjacency=A).indicator_
    leading = np.linalg.eigh(X @ X.T - beta * (np.diag(A.sum(axis=1)) - A))[1][:, -4:]
    assert_allclose(P @ P.T, leading @ leading.T, atol=1e-7)
    assert_allclose(model.embedding_, P / np.linalg.norm(P, axis=1, keepdims=True).clip(1e-300))


def test_sharing_rescues_weak_features():
    A, X, classes = make_planted_graph(600, 3, homophily=0.9, separation=1.5, random_state=0)
    X = X / np.linalg.norm(X, axis=1, keepdims=True)
    plain, shared = (RelaxedKMeans(3, beta=beta, random_state=0) for beta in (0, 10))
    assert accuracy(classes, plain.fit_predict(X, adjacency=A)) < 0.7
    assert accuracy(classes, shared.fit_predict(X, adjacency=A)) > 0.95


@pytest.mark.parametrize("beta", [0, 3])
def test_transform_reproduces_the_fitted_nodes(backend, beta):
    A, X, _ = make_planted_graph(120, 3, degree=8, homophily=0.9, separation=8, random_state=0)
    model = RelaxedKMeans(3, beta=beta, backend=backend, random_state=0).fit(X, adjacency=A)
    assert_allclose(model.transform(X, adjacency=A), model.embedding_, atol=1e-3)
    twins = sparse.hstack([A[:10], sparse.csr_array((10, 10))])  # of the first nodes
    assert_allclose(model.transform(X[:10], adjacency=twins), model.embedding_[:10], atol=1e-3)


@pytest.mark.parametrize("n_clusters", [1, 3, 8])
@pytest.mark.parametrize("features", [np.eye(8)[:, :2], np.zeros((8, 2))], ids=["rank 2", "zero"])
def test_sharing_on_a_tiny_graph_gives_orthonormal_columns(n_clusters, features):
    model = RelaxedKMeans(n_clusters, beta=1, random_state=0).fit(features, adjacency=star(8))
    assert_allclose(model.indicator_.T @ model.indicator_, np.eye(n_clusters), atol=1e-5)


def test_beta_is_in_the_units_of_the_input():
    A, X, _ = make_planted_graph(120, 3, homophily=0.9, separation=1, random_state=0)
    expected = RelaxedKMeans(3, beta=50, random_state=0).fit_predict(X, adjacency=A)
    scaled = RelaxedKMeans(3, beta=50 * 2.0**60, random_state=0)
    assert_array_equal(scaled.fit_predict(X * 2.0**35, adjacency=A * 2.0**10), expected)


@pytest.mark.parametrize("beta", [-1, np.nan, "high", 1e30])
def test_wrong_beta_is_named(beta):
    with pytest.raises(ValueError, match="beta"):
        RelaxedKMeans(2, beta=beta).fit(np.eye(8), adjacency=star(8))


def test_graph_that_went_unused_is_not_asked_for_again(rng):
    points = rng.random((30, 4))
    model = RelaxedKMeans(3, random_state=0).fit(points, adjacency=np.ones((30, 30)))
    assert model.predict(points).tolist() == model.labels_.tolist()
