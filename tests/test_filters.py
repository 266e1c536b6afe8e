import numpy as np
import pygsp
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import cycle, filter_matrix, heat_matrix, random_graph, star
from scipy import sparse

from sparseclust.linalg import heat_filter, heat_kernel, spectral_filter, thresholded
from sparseclust.linalg.filters import heat_order


@pytest.fixture
def graph(rng):
    return random_graph(80, rng)


@pytest.fixture
def signals(rng):
    return rng.normal(size=(80, 5))


def assert_within(result, expected, signals, tol):
    assert result.shape == expected.shape
    assert np.linalg.norm(result - expected) <= tol * np.linalg.norm(signals)


def test_one_edge():
    assert_allclose(heat_filter([[0, 1], [1, 0]], [1, 0], 1), [0.567668, 0.432332], atol=3e-6)


@pytest.mark.parametrize("tol", [1e-2, 1e-5, 1e-7, 1e-11])
@pytest.mark.parametrize("scale", [0, 1e-6, 0.5, 3.3, 50, 100, 3000])
def test_tolerance_holds(graph, signals, scale, tol, backend):
    result = heat_filter(graph, signals, scale, tol=tol, backend=backend)
    assert_within(result, heat_matrix(graph, scale) @ signals, signals, tol)
    assert result.dtype == (np.float32 if tol >= 1e-7 else np.float64)


@pytest.mark.parametrize("scale", [1, 10, 17, 30, 100])
def test_tolerance_holds_where_rounding_errors_all_agree(scale):
    """Equal terms round alike, and the steady state never lets an error decay."""
    complete = [sparse.csr_array(1 - np.eye(n)) for n in (*range(4, 70, 3), 300)]
    for graph in (star(200_000), cycle(50), *complete):
        steady = np.sqrt(graph.sum(axis=1))[:, None] * [1, 0.7, 0.3, 1.1]
        result = heat_filter(graph, steady, scale)
        for column in range(4):
            assert_within(result[:, column], steady[:, column], steady[:, column], 1e-5)


def test_several_scales(graph, signals):
    scales = [4, 0, 0.3]
    for result, scale in zip(heat_filter(graph, signals, scales), scales, strict=True):
        assert_within(result, heat_matrix(graph, scale) @ signals, signals, 1e-5)


def test_order_is_the_one_reported(graph, signals):
    order = heat_order(3.3, 1e-3)
    assert order < heat_order(3.3, 1e-6)
    expected = heat_filter(graph, signals, 3.3, tol=1e-3)
    assert_array_equal(heat_filter(graph, signals, 3.3, order=order), expected)


def test_shape_follows_the_signals(graph, signals):
    expected = heat_filter(graph, signals)
    assert_array_equal(heat_filter(graph, signals[:, 0]), expected[:, 0])
    assert_array_equal(heat_filter(graph, signals[:, :1]), expected[:, :1])
    assert_array_equal(heat_filter(graph, sparse.coo_array(signals)), expected)


@pytest.mark.parametrize("unit", [1e-200, 1e-25, 1e25, 1e200])
def test_extreme_units(graph, signals, unit):
    result = heat_filter(graph * unit, signals * unit).astype(np.float64) / unit
    assert_within(result, heat_matrix(graph, 1) @ signals, signals, 1e-5)


def test_equals_pygsp_heat(graph, signals):
    reference = pygsp.graphs.Graph(graph.copy(), lap_type="normalized")
    reference.estimate_lmax("bounds")
    expected = pygsp.filters.Heat(reference, 3.3 * 2).filter(signals)
    assert_within(heat_filter(reference, signals, 3.3), expected, signals, 1e-5)


@pytest.mark.parametrize("lap_type", ["normalized", "combinatorial"])
@pytest.mark.parametrize("bank", [pygsp.filters.Heat, pygsp.filters.MexicanHat])
def test_pygsp_filters_keep_their_meaning(graph, signals, bank, lap_type):
    reference = pygsp.graphs.Graph(graph.copy(), lap_type=lap_type)
    reference.compute_fourier_basis()
    expected = bank(reference).filter(signals, method="exact")
    expected = np.moveaxis(expected, 2, 0) if expected.ndim == 3 else expected
    assert_within(spectral_filter(reference, signals, bank(reference)), expected, signals, 3e-5)


@pytest.mark.parametrize("tol", [1e-4, 1e-10])
@pytest.mark.parametrize(
    "response", [lambda x: 1 / (1 + 30 * x), lambda x: np.sin(9 * x), lambda x: x, lambda x: 2.0]
)
def test_any_smooth_response(graph, signals, response, tol):
    result = spectral_filter(graph, signals, response, tol=tol)
    assert_within(result, filter_matrix(graph, response) @ signals, signals, tol)


def test_response_with_a_jump_needs_an_order(graph, signals):
    with pytest.raises(ValueError, match="give an order"):
        spectral_filter(graph, signals, lambda x: x < 0.5)
    result = spectral_filter(graph, signals, lambda x: x < 0.5, order=500)
    assert_within(result, filter_matrix(graph, lambda x: x < 0.5) @ signals, signals, 0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scale": -1}, "scale"),
        ({"scale": [1, np.nan]}, "scale"),
        ({"scale": 1e9}, "at most 100000"),
        ({"scale": []}, "scale"),
        ({"tol": 0}, "tol"),
        ({"tol": 1e-9, "dtype": "float32"}, "float32 cannot meet"),
        ({"X": np.full(80, 1e100), "dtype": "float32"}, "float64"),
        ({"X": np.ones(79)}, "80 nodes but X has 79"),
        ({"X": np.full(80, np.nan)}, r"X\[0, 0\] is nan"),
    ],
)
def test_bad_arguments_are_named(graph, signals, arguments, message):
    with pytest.raises(ValueError, match=message):
        heat_filter(graph, **{"X": signals, **arguments})


@pytest.mark.parametrize("epsilon", [1e-2, 1e-5])
def test_thresholded_kernel(rng, epsilon, backend):
    graph = random_graph(300, rng, density=0.01)
    exact, kernel = heat_matrix(graph, 2), heat_kernel(graph, 2, epsilon, backend=backend)
    assert kernel.data.min() >= np.float32(epsilon)
    is_clear = abs(exact - epsilon) > epsilon / 20
    expected = np.where(exact >= epsilon, exact, 0)
    assert_allclose(kernel.toarray()[is_clear], expected[is_clear], atol=epsilon / 20)


def test_thresholded_kernel_of_a_long_cycle_is_a_band():
    row = heat_matrix(cycle(101), 1)[50]
    band = row[row >= 1e-3]
    kernel = heat_kernel(cycle(12_000), 1, 1e-3)
    assert kernel.nnz == 12_000 * len(band)
    nearby = 7000 + np.arange(len(band)) - len(band) // 2
    assert_allclose(kernel[[7000]].toarray()[0, nearby], band, atol=1e-5)


def test_kernel_that_would_not_fit_is_refused(monkeypatch):
    monkeypatch.setattr(thresholded, "_MAX_ENTRIES", 10_000)
    with pytest.raises(ValueError, match="Raise epsilon"):
        heat_kernel(star(1000), 5, 1e-6)
