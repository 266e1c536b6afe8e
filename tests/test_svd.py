import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from sparseclust.linalg import randomized_svd


def matrix_free(matrix):
    return LinearOperator(matrix.shape, lambda x: matrix @ x, lambda x: matrix.T @ x)


def with_spectrum(shape, values, rng):
    left, right = (np.linalg.qr(rng.normal(size=(side, len(values))))[0] for side in shape)
    return left * values @ right.T


def assert_orthonormal(U, Vt, atol=1e-4):
    assert_allclose(U.T @ U, np.eye(len(Vt)), atol=atol)
    assert_allclose(Vt @ Vt.T, np.eye(len(Vt)), atol=atol)


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix, matrix_free])
@pytest.mark.parametrize("shape", [(200, 60), (60, 200), (200, 12)])
def test_equals_lapack_with_one_sign_rule(rng, shape, form, center, backend):
    matrix = with_spectrum(shape, 0.7 ** np.arange(min(shape)), rng) + 0.01
    U, s, Vt = randomized_svd(form(matrix), 5, center=center, random_state=0, backend=backend)
    left, values, right = np.linalg.svd(matrix - center * matrix.mean(axis=0))
    signs = np.sign(left[abs(left).argmax(axis=0), np.arange(len(left))])[:5]
    assert U.dtype == s.dtype == Vt.dtype == np.float32
    assert_allclose(s, values[:5], rtol=1e-4)
    assert_allclose(U, left[:, :5] * signs, atol=1e-3)
    assert_allclose(Vt, right[:5] * signs[:, None], atol=1e-3)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(100, 40), (40, 100), (5, 5), (30, 6)])
def test_low_rank_gives_orthonormal_vectors(rng, shape, dtype):
    two_cells = sparse.coo_array(([3.0, 1.0], ([0, 1], [2, 3])), shape).toarray()
    for matrix in (with_spectrum(shape, [3, 1], rng), two_cells, np.ones(shape), np.zeros(shape)):
        U, s, Vt = randomized_svd(matrix, 5, random_state=0, dtype=dtype)
        assert_orthonormal(U, Vt)
        assert_allclose(U * s @ Vt, matrix, atol=1e-4)
        assert_allclose(s, np.linalg.svd(matrix)[1][:5], atol=1e-4)


@pytest.mark.parametrize(("dtype", "smallest"), [("float32", 1e-4), ("float64", 1e-9)])
def test_steep_spectrum_keeps_its_small_values(rng, dtype, smallest):
    values = np.geomspace(1, smallest, 10)
    U, s, Vt = randomized_svd(
        with_spectrum((300, 80), values, rng), 10, random_state=0, dtype=dtype
    )
    assert_allclose(s, values, rtol=1e-2)
    assert_orthonormal(U, Vt)


def test_flat_spectrum_is_nearly_captured(rng):
    matrix = sparse.random_array((1500, 400), density=0.02, rng=rng)
    U, _, _ = randomized_svd(matrix, 20, random_state=0)
    best = np.linalg.norm(np.linalg.svd(matrix.toarray(), compute_uv=False)[:20])
    assert np.linalg.norm(matrix.T @ U) > 0.99 * best


@pytest.mark.parametrize("unit", [1e-200, 1e-30, 1e-6, 1e6, 1e30, 1e200])
@pytest.mark.parametrize("form", [np.asarray, matrix_free])
def test_extreme_units(rng, unit, form):
    matrix = with_spectrum((50, 30), [3, 2, 1], rng) * unit
    s = randomized_svd(form(matrix), 3, random_state=0)[1]
    assert_allclose(s.astype(np.float64) / unit, [3, 2, 1], rtol=1e-4)


def test_centring_keeps_the_digits_of_distant_data(rng):
    matrix = with_spectrum((100, 30), [3, 2, 1], rng)
    matrix -= matrix.mean(axis=0)
    s = randomized_svd(matrix + 1e8, 3, center=True, random_state=0)[1]
    assert_allclose(s, np.linalg.svd(matrix)[1][:3], rtol=1e-4)


def test_centring_does_not_densify(rng):
    matrix = sparse.random_array((20_000, 20_000), density=1e-4, rng=rng)
    tracemalloc.start()
    U, _, _ = randomized_svd(matrix, 3, center=True, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert_allclose(U.mean(axis=0), 0, atol=1e-6)


def test_too_many_components_are_refused():
    with pytest.raises(ValueError, match=r"n_components=4.*\(3, 9\)"):
        randomized_svd(np.ones((3, 9)), 4)
