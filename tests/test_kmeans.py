import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from sparseclust.backends import open_backend
from sparseclust.linalg import kmeans
from sparseclust.linalg.lloyd import number_by_size, run_lloyd
from sparseclust.metrics import accuracy


def test_steps_equal_scikit_learns(rng, backend):
    points = rng.normal(size=(500, 4))
    starts = points[:18].reshape(3, 6, 4)
    with open_backend(backend, "float64") as engine:
        runs = run_lloyd(engine, engine.asarray(points), starts, tol=0)
        for run, start in zip(runs, starts, strict=True):
            expected = KMeans(6, init=start, n_init=1, tol=0).fit(points)
            assert_array_equal(engine.to_host(run.labels), expected.labels_)
            assert_allclose(run.centres, expected.cluster_centers_)
            assert run.inertia == pytest.approx(expected.inertia_)


@pytest.mark.parametrize("seed", range(3))
def test_restarts_do_as_well_as_scikit_learns(seed):
    points, _ = make_blobs(1500, 6, centers=25, cluster_std=2, random_state=seed)
    labels, centres, inertia = kmeans(points, 25, random_state=seed)
    distances = cdist(points, centres, "sqeuclidean")
    assert_array_equal(labels, distances.argmin(axis=1))
    assert inertia == pytest.approx(distances.min(axis=1).sum(), rel=1e-5)
    assert inertia < 1.02 * KMeans(25, n_init=10, random_state=seed).fit(points).inertia_


@pytest.mark.parametrize("sizes", [[60_000, 9000, 300], [400_000, 100_000, 2]])
def test_large_input_keeps_its_small_clusters(sizes, backend):
    centres = [[0, 0], [20, 0], [0, 3000]]
    points, classes = make_blobs(sizes, centers=centres, random_state=0)
    assert_array_equal(kmeans(points, 3, random_state=0, backend=backend).labels, classes)


@pytest.mark.parametrize(("unit", "offset"), [(1, 1e9), (1e-200, 0), (1e100, 0)])
def test_units_and_offsets_do_not_matter(unit, offset):
    points, classes = make_blobs(200, centers=[[0, 0], [12, 0], [0, 12]], random_state=0)
    assert accuracy(classes, kmeans(points * unit + offset, 3, random_state=0).labels) == 1


def test_empty_cluster_is_refilled(backend):
    with open_backend(backend) as engine:
        points = engine.asarray(np.array([[0.0], [1], [10], [11]]))
        (run,) = run_lloyd(engine, points, np.array([[[5.0], [99]]]))
    assert sorted(run.centres.ravel()) == [0.5, 10.5]


def test_too_few_distinct_points():
    with pytest.warns(ConvergenceWarning, match="Found 2"):
        labels, centres, inertia = kmeans([[1], [1], [1], [5]], 3, random_state=0)
    assert (labels.tolist(), inertia) == ([0, 0, 0, 1], 0)
    assert np.isfinite(centres).all()
    with pytest.raises(ValueError, match="n_clusters=5"):
        kmeans([[1], [2]], 5)


def test_numbers_depend_on_the_partition_alone():
    for labels in ([2, 0, 0, 1, 1], [0, 2, 2, 1, 1]):
        assert number_by_size(np.array(labels), 3)[0].tolist() == [2, 0, 0, 1, 1]
