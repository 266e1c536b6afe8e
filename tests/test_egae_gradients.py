"""EGAE's primitives, losses and optimiser, against dense formulas and finite differences."""

import numpy as np
import pytest
from autograd import make_vjp, value_and_grad
from numpy.testing import assert_allclose
from oracles import dense, random_graph, star
from scipy import sparse

from sparseclust.backends import open_backend
from sparseclust.backends.training import Training
from sparseclust.egae import losses, primitives
from sparseclust.egae.adam import Adam
from sparseclust.egae.batches import sample_rows
from sparseclust.graph.weights import without_loops
from sparseclust.linalg.operators import as_operator

N_NODES, WIDTH = 40, 37  # the kernels take 32 columns at once, and the rest singly
FLOOR = 0.2  # high, so that some edges are clamped


@pytest.fixture
def graph(rng):
    return without_loops(sparse.csr_array(random_graph(N_NODES, rng, density=0.1)))


@pytest.fixture
def embedding(rng):
    rows = rng.random((N_NODES, WIDTH)) ** 4
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def dense_reconstruction(Z, graph):
    """Eq. 23 as the authors' code has it, and its gradient."""
    A, scores = dense(graph), Z @ Z.T
    is_apart = (A == 0) & ~np.eye(len(A), dtype=bool)
    weights = A * is_apart.sum() / max(A.sum(), 1e-300)
    near, far = scores.clip(min=FLOOR), (1 - scores).clip(min=1e-7)
    loss = -np.mean(weights * np.log(near) + is_apart * np.log(far))
    slopes = is_apart * (far > 1e-7) / far - weights * (near > FLOOR) / near
    return loss, (slopes + slopes.T) @ Z / A.size


def evaluate(engine, function, point):
    """Give a traced function's value and gradient, on the host."""
    point = engine.asarray(point.copy())
    primitives.make_traceable(point)
    value, gradient = value_and_grad(function)(point)
    return value, engine.to_host(gradient)


def functions_of_a_block(engine, graph):
    rng = np.random.default_rng(1)
    right = engine.asarray(rng.normal(size=(WIDTH, 5)))
    left = engine.asarray(rng.normal(size=(7, N_NODES)))
    operator = as_operator(engine, sparse.random_array((9, N_NODES), density=0.3, rng=rng).tocsr())
    basis = engine.asarray(np.linalg.qr(rng.normal(size=(N_NODES, 3)))[0])
    edges = losses.weigh_edges(engine, graph, FLOOR)
    return {
        "product, left": lambda Z: primitives.product(Z, right, engine),
        "product, right": lambda Z: primitives.product(left, Z, engine),
        "apply": lambda Z: primitives.apply(Z, operator),
        "relu": lambda Z: primitives.relu(Z, engine),
        "unit_relu": lambda Z: primitives.unit_relu(Z, engine),
        "l1": lambda Z: losses.l1_penalty(engine, Z, 0.3),
        "clustering": lambda Z: losses.clustering_loss(engine, Z, basis, 7.0),
        "exact": lambda Z: losses.exact_reconstruction(engine, Z, edges),
        "sampled": lambda Z: losses.sampled_reconstruction(
            engine, Z, edges, 6, np.random.default_rng(2)
        ),
    }


BLOCK_VALUED = ["product, left", "product, right", "apply", "relu", "unit_relu"]


@pytest.mark.parametrize("name", [*BLOCK_VALUED, "l1", "clustering", "exact", "sampled"])
@pytest.mark.parametrize(("dtype", "tol"), [("float64", 1e-6), ("float32", 1e-4)])
def test_derivatives_match_finite_differences(backend, graph, embedding, rng, name, dtype, tol):
    point = embedding if name in ("exact", "sampled") else rng.normal(size=embedding.shape)
    direction, step = rng.normal(size=point.shape), 1e-6
    with open_backend("cpu", "float64") as precise:
        function = functions_of_a_block(precise, graph)[name]
        change = function(point + step * direction) - function(point - step * direction)
    cotangent = rng.normal(size=np.shape(change))
    with open_backend(backend, dtype) as engine:
        start = engine.asarray(point.copy())
        primitives.make_traceable(start)
        pull_back, _ = make_vjp(functions_of_a_block(engine, graph)[name])(start)
        seed = engine.asarray(cotangent.copy()) if name in BLOCK_VALUED else float(cotangent)
        gradient = engine.to_host(pull_back(seed))
    assert gradient.dtype == dtype
    assert_allclose(np.sum(gradient * direction), np.sum(cotangent * change) / (2 * step), rtol=tol)


@pytest.mark.parametrize("shape", ["random", "complete", "empty", "star"])
def test_exact_loss_matches_the_dense_formula(backend, graph, embedding, shape, monkeypatch):
    graphs = {"complete": 1 - np.eye(N_NODES), "empty": 0 * graph.toarray(), "star": star(N_NODES)}
    graph = sparse.csr_array(graphs.get(shape, graph))
    embedding[1] = embedding[2]  # these two and the next reach the clamps
    embedding[3] = 0
    with open_backend(backend, "float64") as engine:
        monkeypatch.setattr(type(engine.training), "pair_cells", 500)  # several blocks
        edges = losses.weigh_edges(engine, graph, FLOOR)
        found = evaluate(engine, lambda Z: losses.exact_reconstruction(engine, Z, edges), embedding)
    for value, expected in zip(found, dense_reconstruction(embedding, graph), strict=True):
        assert_allclose(value, expected, atol=1e-12)


def test_sampled_loss_is_unbiased(graph, embedding, rng):
    n_draws = 2000
    with open_backend("cpu", "float64") as engine:
        edges = losses.weigh_edges(engine, graph, FLOOR)

        def sampled(Z):
            return losses.sampled_reconstruction(engine, Z, edges, 4, rng)

        draws = zip(*(evaluate(engine, sampled, embedding) for _ in range(n_draws)), strict=True)
    for values, expected in zip(draws, dense_reconstruction(embedding, graph), strict=True):
        standard_error = np.std(values, axis=0) / n_draws**0.5
        assert (np.abs(np.mean(values, axis=0) - expected) < 5 * standard_error).all()


def test_clustering_loss_is_equation_24(backend, embedding, rng):
    P, Z = np.linalg.qr(rng.normal(size=(N_NODES, 3)))[0], embedding
    with open_backend(backend, "float64") as engine:
        loss = losses.clustering_loss(engine, engine.asarray(Z), engine.asarray(P), 5.0)
    assert_allclose(loss, 5 * (np.trace(Z @ Z.T) - np.trace(P.T @ Z @ Z.T @ P)) / Z.size)


def test_zero_rows_stay_zero_and_pass_no_gradient(backend):
    with open_backend(backend) as engine:
        block = engine.asarray(np.array([[-1.0, -2, 0], [3, -1, 4]]))
        primitives.make_traceable(block)
        pull_back, output = make_vjp(primitives.unit_relu)(block, engine)
        gradient = engine.to_host(pull_back(engine.asarray(np.ones((2, 3)))))
        assert_allclose(engine.to_host(output), [[0, 0, 0], [0.6, 0, 0.8]], rtol=1e-6)
    assert_allclose(gradient, [[0, 0, 0], [0.032, 0, -0.024]], rtol=1e-5)


def test_fused_kernels_match_the_plain_forms_across_threads(rng):
    graph = without_loops(sparse.csr_array(random_graph(1500, rng, density=0.005)))
    with open_backend("cpu") as engine:
        Z = engine.normalize_rows(engine.asarray(rng.random((1500, 128)) ** 8))
        edges, shifts = (
            losses.weigh_edges(engine, graph, FLOOR),
            losses.draw_shifts(engine, 1500, 8, rng),
        )
        calls = {
            "sampled_pair_loss": (Z, edges, shifts, 1e-4),
            "exact_pair_loss": (Z, edges, 1e-6),
            "subspace_loss": (Z, np.linalg.qr(Z[:, :5])[0], 1e-3),
        }
        for name, arguments in calls.items():
            fused, plain = (
                getattr(t, name)(*arguments) for t in (engine.training, Training(engine))
            )
            assert_allclose(fused[0], plain[0], rtol=1e-5)
            assert_allclose(fused[1], plain[1], atol=1e-5 * np.abs(plain[1]).max())


def test_adam_follows_its_paper_in_place(backend, rng):
    expected, mean, square = rng.normal(size=(6, 5)), 0, 0
    with open_backend(backend) as engine:
        weights = engine.asarray(expected)
        adam = Adam(engine, [weights])
        for step in range(1, 30):
            gradient = rng.normal(size=(6, 5)) * 10.0 ** np.arange(-9, 1, 2)
            adam.step([engine.asarray(gradient)], 0.01)
            mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
            spread = np.sqrt(square / (1 - 0.999**step))
            expected = expected - 0.01 * mean / (1 - 0.9**step) / (spread + 1e-8)
        assert_allclose(engine.to_host(weights), expected, atol=1e-5)


def test_sampled_rows_are_unbiased_and_exact_when_short(rng):
    matrix = sparse.csr_array(np.tril(1 + rng.random((14, 14))))
    rows, total, n_draws = np.array([0, 4, 6, 13]), np.zeros((4, 14)), 2000
    for _ in range(n_draws):
        sample, columns = sample_rows(matrix, rows, rng)
        assert np.diff(sample.indptr).tolist() == [1, 5, 5, 5]
        total[:, columns] += sample.toarray()
    assert_allclose(total[:2] / n_draws, dense(matrix)[rows[:2]])
    assert_allclose(total / n_draws, dense(matrix)[rows], rtol=0.12)


def test_memory_is_recycled_only_when_its_last_view_is_gone():
    with open_backend("cpu") as engine, engine.training.loop():
        block = engine.empty(500, 100)
        address, view = block.ctypes.data, block[10:].T
        del block
        other = engine.empty(500, 100)
        assert not np.shares_memory(other, view)
        del view
        assert engine.empty(500, 100).ctypes.data == address
