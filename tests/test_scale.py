"""What large inputs rely on, shown on small ones."""

import tracemalloc

import numpy as np
import pytest
from estimators import ESTIMATORS
from numpy.testing import assert_allclose, assert_array_equal
from oracles import cycle
from scipy import sparse
from sklearn.base import clone

from sparseclust import AGCHK, EGAE, DiffusionClustering, RelaxedKMeans, linalg
from sparseclust.backends import Backend, ordering
from sparseclust.datasets import make_planted_graph
from sparseclust.features import streaming
from sparseclust.graph.modularity import Modularity
from sparseclust.linalg import lloyd
from sparseclust.metrics import accuracy
from sparseclust.validation import check_adjacency


def traced(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def on_disk(tmp_path_factory):
    """A graph whose features are 192 MB of float64, mapped from a file."""
    A, X, classes = make_planted_graph(
        24_000, 3, degree=6, n_features=20, separation=9, random_state=0
    )
    path = tmp_path_factory.mktemp("features") / "X.npy"
    np.save(path, np.tile(X.astype(np.float64), 50))
    return A, np.load(path, mmap_mode="r"), classes


@pytest.mark.parametrize(
    "model",
    [
        AGCHK(3, order=2),
        EGAE(3, layer_sizes=(32, 16), max_iter=2),
        DiffusionClustering(3),
        RelaxedKMeans(3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_mapped_features_are_never_copied_whole(on_disk, model):
    A, X, classes = on_disk
    model.set_params(random_state=0, n_threads=2).fit(X[:300], adjacency=A[:300, :300])  # compiles
    labels, peak = traced(lambda: model.fit_predict(X, adjacency=A))
    assert accuracy(classes, labels) > 0.9
    assert peak < 0.8 * X.nbytes


@pytest.mark.parametrize("model", [EGAE(3, max_iter=2), DiffusionClustering(3)], ids=str)
def test_large_counts_with_many_zeros_are_streamed_too(model, tmp_path, monkeypatch):
    A, X, _ = make_planted_graph(
        9000, 3, n_features=20, words_per_node=30, separation=1, random_state=0
    )
    counts = np.tile(X.toarray().astype(np.float64), 100)
    counts[:, ::7] = 0
    counts[::50, 1] = np.nan if isinstance(model, DiffusionClustering) else 0
    assert 0.3 < np.mean(counts == 0) < 0.7
    np.save(tmp_path / "X.npy", counts)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    model.set_params(random_state=0, n_threads=2)

    monkeypatch.setattr(streaming, "_SMALL_CELLS", counts.size)
    expected, held = traced(lambda: model.fit_predict(mapped, adjacency=A))
    monkeypatch.setattr(streaming, "_SMALL_CELLS", 0)
    labels, peak = traced(lambda: model.fit_predict(mapped, adjacency=A))
    assert accuracy(expected, labels) > 0.999
    assert peak < 0.4 * held
    assert np.mean(model.predict(mapped, adjacency=A) == labels) > 0.99


def test_svd_streams_mapped_features(on_disk):
    X = on_disk[1]
    (_, values, _), peak = traced(lambda: linalg.randomized_svd(X, 2, center=True, random_state=0))
    expected = np.linalg.svd(X[:, :20] - X[:, :20].mean(axis=0), compute_uv=False)[:2] * 50**0.5
    assert_allclose(values, expected, rtol=1e-3)
    assert peak < 0.2 * X.nbytes


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_fit_that_cannot_fit_is_refused_with_its_size(model, monkeypatch):
    monkeypatch.setattr(Backend, "available_memory", lambda _: 2**26)
    features = np.linspace([0, 1] * 4, [1, 0] * 4, 1_000_000, dtype=np.float32)
    with pytest.raises(MemoryError, match=r"1,000,000 nodes needs about [\d.]+ GiB.*only 0.1 GiB"):
        clone(model).set_params(n_clusters=20).fit(features, adjacency=cycle(1_000_000))


def test_full_search_that_cannot_fit_is_refused_before_it_runs(monkeypatch):
    monkeypatch.setattr("sparseclust.backends.base._SMALL_BYTES", 0)
    monkeypatch.setattr(Backend, "available_memory", lambda _: 4 * 10_000 * 240)
    model = DiffusionClustering(5, random_state=0)
    A, X, classes = make_planted_graph(10_000, 5, n_features=16, homophily=0.8, random_state=0)
    assert accuracy(classes, model.fit_predict(X, adjacency=A)) > 0.99
    A, X, _ = make_planted_graph(10_000, 5, n_features=16, degree=3, random_state=0)
    with pytest.raises(MemoryError, match="full search of 10,000 nodes needs about"):
        model.fit(X, adjacency=A)


def test_leiden_level_that_cannot_fit_is_refused(monkeypatch, rng):
    monkeypatch.setattr("sparseclust.backends.base._SMALL_BYTES", 0)
    graph = make_planted_graph(2000, 5, homophily=0.3, random_state=0).adjacency
    monkeypatch.setattr(Backend, "available_memory", lambda _: 4 * graph.nnz)
    with pytest.raises(MemoryError, match="Leiden algorithm needs about"):
        Modularity.of(graph).maximize(1.0, rng)


def test_densifying_a_huge_sparse_matrix_is_refused():
    huge = sparse.eye_array(2_000_000, format="csr")
    with pytest.raises(MemoryError, match="needs about"):
        linalg.heat_filter(huge, huge)
    with pytest.raises(MemoryError, match="needs about"):
        AGCHK(n_components=None).fit(huge, adjacency=huge)


def test_too_many_stored_edges_are_refused_by_name():
    graph = sparse.csr_array((2, 2))
    graph.indptr = np.array([0, 0, 2**31])
    graph.indices, graph.data = np.broadcast_to(0, 2**31), np.broadcast_to(1.0, 2**31)
    with pytest.raises(ValueError, match=r"2,147,483,648 stored entries; the limit is 2\*\*31"):
        check_adjacency(graph)


def test_only_shuffled_meshes_are_reordered_and_results_stay(rng, monkeypatch):
    mesh = sparse.kronsum(cycle(150), cycle(150), format="csr")
    shuffle = rng.permutation(mesh.shape[0])
    shuffled, signals = mesh[shuffle][:, shuffle], rng.normal(size=(mesh.shape[0], 70))
    expected = [linalg.heat_filter(shuffled, signals, scale) for scale in (9, [1, 9])]

    monkeypatch.setattr(ordering, "_CACHED_ROWS", 2000)
    order = ordering.find_local_order(shuffled)
    assert np.abs(np.subtract(*shuffled[order][:, order].nonzero())).max() < 1000
    assert ordering.find_local_order(mesh) is None
    assert (
        ordering.find_local_order(make_planted_graph(22_500, degree=4, random_state=0)[0]) is None
    )
    for scale, result in zip((9, [1, 9]), expected, strict=True):
        assert_array_equal(linalg.heat_filter(shuffled, signals, scale), result)


def test_order_that_is_chosen_on_a_sample_clusters_all_nodes(monkeypatch):
    A, X, classes = make_planted_graph(6000, 3, degree=8, n_features=10, random_state=0)
    whole = AGCHK(3, max_order=5, random_state=0).fit(X, adjacency=A)
    monkeypatch.setattr(lloyd, "_SAMPLE_ROWS", 2000)
    sampled = clone(whole).fit(X, adjacency=A)
    assert sampled.order_ == whole.order_
    assert_allclose(sampled.davies_bouldin_, whole.davies_bouldin_, rtol=0.1)
    assert_allclose(sampled.embedding_, whole.embedding_, atol=1e-6)
    assert accuracy(classes, sampled.labels_) > accuracy(classes, whole.labels_) - 0.005


def test_large_graph_with_clear_communities_needs_no_diffusion():
    A, X, classes = make_planted_graph(10_000, 5, degree=10, homophily=0.8, random_state=0)
    model = DiffusionClustering(5, random_state=0).fit(X, adjacency=A)
    assert {one.view for one in model.candidates_} == {"communities", "features"}
    assert accuracy(classes, model.labels_) > 0.99


def test_large_graph_is_cut_finer_than_its_features_tell(rng):
    A, noise, classes = make_planted_graph(10_000, 8, n_features=16, separation=0, random_state=0)
    by_pairs = noise + rng.normal(size=(4, 16))[classes // 2]
    labels = DiffusionClustering(random_state=0).fit_predict(by_pairs, adjacency=A)
    assert accuracy(classes, labels) > 0.99


@pytest.mark.parametrize("has_noise", [False, True])
def test_long_diffusion_keeps_a_weak_signal(has_noise):
    A, noise, classes = make_planted_graph(10_000, 6, homophily=0.4, separation=0, random_state=0)
    model = DiffusionClustering(6, random_state=0).fit(noise if has_noise else None, adjacency=A)
    assert accuracy(classes, model.labels_) > 0.95


def test_hundreds_of_clusters_are_all_found():
    A, X, classes = make_planted_graph(12_000, 120, homophily=0.8, separation=5, random_state=0)
    labels = DiffusionClustering(120, random_state=0).fit_predict(X, adjacency=A)
    assert accuracy(classes, labels) > 0.999
