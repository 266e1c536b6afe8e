"""EGAE as users call it."""

import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import dense, star
from scipy import sparse
from sklearn.metrics import roc_auc_score

from sparseclust import EGAE, RelaxedKMeans
from sparseclust.backends import Backend
from sparseclust.datasets import make_planted_graph, make_two_rings
from sparseclust.egae import PAPER_RECIPE, CollapseWarning
from sparseclust.egae.batches import FANOUT, SubgraphSampler
from sparseclust.metrics import accuracy

A, X, CLASSES = make_planted_graph(200, 3, degree=8, homophily=0.9, separation=5, random_state=0)
WORDS = make_planted_graph(
    200, 3, degree=8, homophily=0.9, n_features=150, words_per_node=12, random_state=0
).features
SMALL = {"layer_sizes": (48, 32), "max_iter": 12, "warm_iter": 4, "inner_iter": 4}

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def fit(features=X, adjacency=A, n_clusters=3, **parameters):
    model = EGAE(n_clusters, **{"random_state": 0, **parameters})
    return model.fit(features, adjacency=adjacency)


def dense_encoder(features, adjacency, weights):
    """Eq. 3, 16 and 21."""
    looped = adjacency / adjacency[adjacency > 0].mean() + np.eye(len(adjacency))
    convolution = looped / np.sqrt(np.outer(looped.sum(axis=1), looped.sum(axis=1)))
    for matrix in weights:
        features = np.maximum(convolution @ features @ matrix, 0)
    return features / np.linalg.norm(features, axis=1, keepdims=True)


def dense_objective(features, adjacency, weights, P, alpha, beta, l1):
    """Eq. 29, with the L1 penalty."""
    Z = dense_encoder(features, adjacency, weights)
    scores, A = Z @ Z.T, adjacency / adjacency[adjacency > 0].mean()
    is_apart = (A == 0) & ~np.eye(len(A), dtype=bool)
    near, far = np.log(scores.clip(1e-7)), np.log((1 - scores).clip(1e-7))
    reconstruction = -np.mean(A * is_apart.sum() / A.sum() * near + is_apart * far)
    sharing = beta * np.trace(P.T @ (np.diag(A.sum(axis=1)) - A) @ P)
    clustering = (np.sum((Z - P @ P.T @ Z) ** 2) + sharing) / Z.size
    return reconstruction + alpha * clustering + l1 * sum(np.abs(W).sum() for W in weights)


@pytest.mark.parametrize("layer_sizes", [(20,), (20, 16), (20, 18, 16)])
@pytest.mark.parametrize(("features", "beta"), [(X, 0), (WORDS, 2)], ids=["dense", "sparse"])
def test_first_step_matches_the_dense_equations(backend, layer_sizes, features, beta, rng):
    weighted = dense(A) * np.triu(rng.uniform(1, 9, A.shape))
    weighted, points = weighted + weighted.T, dense(features)
    settings = {**PAPER_RECIPE, "layer_sizes": layer_sizes, "beta": beta, "pretrain_iter": 0}
    settings["alpha"] = 10  # at which all terms count
    start, stepped = (
        fit(features, weighted, **settings | {"max_iter": n}, backend=backend, dtype="float64")
        for n in (0, 1)
    )
    assert_allclose(start.embedding_, dense_encoder(points, weighted, start.weights_), atol=1e-12)

    def objective(weights):
        return dense_objective(points, weighted, weights, start.indicator_, 10, beta, 1e-3)

    assert_allclose(stepped.loss_curve_, [objective(start.weights_)])
    for layer, before in enumerate(start.weights_):  # Adam's first step is the gradient's sign
        for cell in zip(*(rng.integers(size, size=4) for size in before.shape), strict=True):
            nudged = [matrix.copy() for matrix in start.weights_]
            nudged[layer][cell] += 1e-7
            slope = objective(nudged) - stepped.loss_curve_[0]
            assert_allclose(
                before[cell] - stepped.weights_[layer][cell], 1e-4 * np.sign(slope), 0.01
            )


def test_two_rings_become_orthogonal():
    rings, points, classes = make_two_rings(100, random_state=0)
    settings = {**PAPER_RECIPE, "alpha": 0, "l1": 0, "max_iter": 200}
    model = fit(points, rings, 2, **settings)
    scores, is_same = model.embedding_ @ model.embedding_.T, classes == classes[:, None]
    assert scores[~is_same].max() < 0.01
    assert scores[is_same].min() > 0.5  # Eq. 20
    assert accuracy(classes, model.labels_) == 1


def test_training_beats_its_starting_point():
    graph, words, classes = make_planted_graph(
        900, 6, degree=4, homophily=0.7, n_features=600, words_per_node=7, random_state=0
    )
    start, trained = (fit(words, graph, 6, **limit) for limit in ({"max_iter": 0}, {}))
    assert start.n_iter_ == len(start.loss_curve_) == 0
    assert trained.loss_curve_[-10:].mean() < 0.7 * trained.loss_curve_[0]
    assert accuracy(classes, trained.labels_) > accuracy(classes, start.labels_) + 0.03


def test_labels_are_relaxed_kmeans_of_the_embedding():
    model = fit(**SMALL, beta=5)
    expected = RelaxedKMeans(3, beta=5, random_state=0).fit(model.embedding_, adjacency=A)
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(np.abs(model.indicator_.T @ expected.indicator_), np.eye(3), atol=1e-3)


def test_pretraining_ignores_alpha():
    settings = {**SMALL, "pretrain_iter": 6}
    low, high = (fit(**settings, alpha=alpha).loss_curve_ for alpha in (0, 100))
    assert_array_equal(low[:6], high[:6])
    assert (low[6:] < high[6:]).all()


def test_training_stops_when_the_loss_settles():
    settings = {**SMALL, "max_iter": 300}
    stopped, full = fit(**settings, tol=0.05), fit(**settings, tol=None)
    assert stopped.n_iter_ < full.n_iter_ == 300
    assert_array_equal(stopped.loss_curve_, full.loss_curve_[: stopped.n_iter_])


@pytest.mark.parametrize("batch_size", [None, 60])
def test_backends_take_the_same_steps(backend, batch_size):
    settings = {**SMALL, "batch_size": batch_size, "beta": 1, "dtype": "float64"}
    expected, found = fit(WORDS, **settings), fit(WORDS, **settings, backend=backend)
    assert_allclose(found.loss_curve_, expected.loss_curve_, rtol=1e-6)
    assert_allclose(found.embedding_, expected.embedding_, atol=1e-6)


def test_weights_and_embedding_stay_float32(backend):
    model = fit(X.astype(np.float64), **SMALL, backend=backend)
    assert {array.dtype.name for array in [model.embedding_, *model.weights_]} == {"float32"}


def test_weights_decide_where_the_pattern_says_nothing(rng):
    halves = np.arange(80) < 40
    pattern = np.triu(rng.random((80, 80)) < 0.5, 1)
    weights = pattern * np.where(halves == halves[:, None], 10, 0.1)
    assert accuracy(halves, fit(rng.normal(size=(80, 30)), weights, 2).labels_) == 1


@pytest.mark.parametrize(
    "recipe", [{}, {**PAPER_RECIPE, "pretrain_iter": 30}], ids=["ours", "paper"]
)
def test_subgraphs_train_as_well_as_the_whole_graph(recipe):
    graph, words, classes = make_planted_graph(
        3000, 4, degree=10, homophily=0.7, n_features=300, words_per_node=10, random_state=0
    )
    settings = {**recipe, "layer_sizes": (64, 32), "reconstruction": "sampled", "max_iter": 60}
    whole, sampled = (fit(words, graph, 4, **settings | {"batch_size": n}) for n in (None, 800))
    assert accuracy(classes, sampled.labels_) > accuracy(classes, whole.labels_) - 0.02 > 0.8


@pytest.mark.parametrize(
    "graph", [star(5000), sparse.csr_array((5000, 5000))], ids=["hub", "empty"]
)
def test_size_of_a_subgraph_is_bounded(graph, rng, monkeypatch):
    batches, draw = [], SubgraphSampler.draw
    monkeypatch.setattr(SubgraphSampler, "draw", lambda *a: batches.append(draw(*a)) or batches[-1])
    fit(rng.normal(size=(5000, 8)), graph, **SMALL, batch_size=100)
    assert len(batches) == 3
    assert max(len(batch.nodes) for batch in batches) <= 100
    assert max(len(batch.inputs.convolved) for batch in batches) <= 100 * FANOUT


@pytest.mark.parametrize("features", [X, WORDS], ids=["dense", "sparse"])
@pytest.mark.parametrize("recipe", [{}, {"beta": 1}, PAPER_RECIPE], ids=["ours", "beta", "paper"])
def test_new_nodes_are_encoded_as_part_of_the_joint_graph(backend, features, recipe):
    model = fit(features[:170], A[:170, :170], **recipe | SMALL, backend=backend)
    again = {"X": features[:170], "adjacency": A[:170, :170]}
    assert_allclose(model.transform(**again), model.embedding_, atol=1e-5)
    assert_array_equal(model.predict(**again), model.labels_)
    joint = model.transform(features, adjacency=A)
    assert_allclose(
        model.transform(dense(features[170:]), adjacency=A[170:]), joint[170:], atol=1e-5
    )


def test_model_keeps_no_reference_to_its_input():
    features, graph = X.astype(np.float32), A.copy()
    model = fit(features, graph, **PAPER_RECIPE | SMALL)
    twins = sparse.hstack([A[:5], sparse.csr_array((5, 5))])
    expected = model.transform(X[:5], adjacency=twins)
    features[:], graph.data[:], graph.indices[:] = 0, 0, 0
    assert_array_equal(model.transform(X[:5], adjacency=twins), expected)


def test_link_scores_find_hidden_edges(rng):
    edges = rng.permutation(np.transpose(sparse.triu(A).nonzero()))
    hidden, kept = edges[:100], edges[100:]
    model = fit(X, sparse.coo_array((np.ones(len(kept)), kept.T), A.shape))
    pairs = np.concatenate([hidden, rng.integers(200, size=(5000, 2))])
    scores = model.link_scores(pairs)
    assert_allclose(scores, (model.embedding_ @ model.embedding_.T)[*pairs.T], atol=1e-6)
    assert roc_auc_score(np.arange(len(pairs)) < 100, scores) > 0.7
    assert model.link_scores(np.empty((0, 2))).shape == (0,)
    for wrong, message in [([[0, 200]], "node 200"), ([[-1, 0]], "node -1"), ([0, 1], "shape")]:
        with pytest.raises(ValueError, match=message):
            model.link_scores(wrong)


@pytest.mark.parametrize(
    ("features", "parameters", "fault"),
    [
        (np.ones((200, 4)), {}, "rows are equal"),
        (np.zeros((200, 4)), {"n_components": None}, "32 units are dead"),
        (X * (CLASSES > 0)[:, None], {"n_components": None}, "rows are zero"),
        (X, {"l1": 100, "max_iter": 200, "tol": None}, "L1 penalty"),
    ],
)
def test_collapse_is_reported(features, parameters, fault):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit(features, A.multiply(CLASSES[:, None] == CLASSES), **SMALL | parameters)
    assert caught[-1].category is CollapseWarning
    assert fault in str(caught[-1].message)
    assert caught[-1].filename == __file__


def test_a_rate_that_was_never_reached_is_no_sign_of_collapse():
    model = fit(max_iter=2, warm_iter=100, learning_rate=0.2)  # a warning would be an error
    assert accuracy(CLASSES, model.labels_) > 0.9


@pytest.mark.parametrize(
    ("shape", "words_per_node", "parameters"),
    [
        ((2000, 2000), 5, {"n_components": None}),
        ((2000, 2000), None, PAPER_RECIPE),
        ((200, 50_000), 5, PAPER_RECIPE),
    ],
    ids=["filtered", "dense", "wide"],
)
def test_memory_estimate_counts_unreduced_features(shape, words_per_node, parameters, monkeypatch):
    graph, features, _ = make_planted_graph(
        shape[0], 3, n_features=shape[1], words_per_node=words_per_node, random_state=0
    )
    settings = {**parameters, **SMALL, "max_iter": 2, "n_threads": 1}
    fit(features, graph, **settings)  # loads the kernels
    estimates = []
    monkeypatch.setattr(Backend, "check_memory", lambda _, task, count: estimates.append(4 * count))
    tracemalloc.start()
    try:
        fit(features, graph, **settings)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert max(estimates) == pytest.approx(peak, rel=0.4)


@pytest.mark.parametrize(
    "wrong",
    [
        *({"layer_sizes": sizes} for sizes in [(), 128, (16, 0), (1.5,)]),
        *({name: -1} for name in ["alpha", "beta", "l1", "noise", "scale", "tol", "max_iter"]),
        *({name: 0} for name in ["n_components", "inner_iter", "learning_rate", "n_init"]),
        {"edge_floor": 0},
        *({"batch_size": size} for size in [5, "large"]),
        {"reconstruction": "dense"},
        {"n_negatives": 3},
    ],
    ids=str,
)
def test_wrong_parameter_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        fit(**wrong)
