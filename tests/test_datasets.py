import pickle
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.io import savemat

from sparseclust import datasets
from sparseclust.datasets import make_planted_graph, make_two_rings


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """An empty folder, and the loopback address that serves it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path / "served"
    folder.mkdir()
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def planetoid_folder(tmp_path):
    """Five nodes: two known, then test nodes 4 and 2. Node 3 has edges only."""
    parts = {
        "allx": sparse.csr_matrix([[1.0, 0], [2, 0]]),
        "ally": np.array([[1, 0], [0, 1]]),
        "tx": sparse.csr_matrix([[0, 4.0], [0, 3]]),
        "ty": np.array([[1, 0], [0, 1]]),
        "graph": {0: [1, 1], 1: [], 3: [4]},
    }
    for part, content in parts.items():
        (tmp_path / f"ind.cora.{part}").write_bytes(pickle.dumps(content, protocol=4))
    (tmp_path / "ind.cora.test.index").write_text("4\n2\n")
    return tmp_path


def test_planetoid_rows_return_to_their_nodes(planetoid_folder):
    A, X, labels = datasets.load("Cora", planetoid_folder)
    assert X.toarray().tolist() == [[1, 0], [2, 0], [0, 3], [0, 0], [0, 4]]
    assert labels.tolist() == [0, 1, 1, -1, 0]
    assert dict(A.todok()) == {(0, 1): 1, (1, 0): 1, (3, 4): 1, (4, 3): 1}


def test_code_in_a_pickle_does_not_run(planetoid_folder):
    class MakesFile:
        def __reduce__(self):
            return open, (str(planetoid_folder / "made"), "w")

    (planetoid_folder / "ind.cora.graph").write_bytes(pickle.dumps(MakesFile()))
    with pytest.raises(ValueError, match=r"ind\.cora\.graph.*io\.open, which is not allowed"):
        datasets.load("cora", planetoid_folder)
    assert not (planetoid_folder / "made").exists()


def test_missing_and_truncated_files_are_named(planetoid_folder):
    with pytest.raises(FileNotFoundError, match=r"wiki\.mat"):
        datasets.load("wiki", planetoid_folder)
    with pytest.raises(ValueError, match="'cora', 'citeseer'"):
        datasets.load("karate", planetoid_folder)
    path = planetoid_folder / "ind.cora.allx"
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(ValueError, match=r"ind\.cora\.allx"):
        datasets.load("cora", planetoid_folder)


def test_a_wrong_matlab_file_is_named(tmp_path):
    path = tmp_path / "wiki.mat"
    savemat(path, {"W": np.eye(3), "X": np.eye(3)})
    other_keys = path.read_bytes()
    for content in (other_keys, other_keys[:200], b"", b"<html>Not found</html>"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"wiki\.mat is not a MATLAB file with W, fea and gnd"):
            datasets.load("wiki", tmp_path)


@pytest.mark.parametrize("name", datasets.NAMES)
def test_download_equals_an_independent_copy_and_is_kept(data_folder, mirror, tmp_path, name):
    served, url = mirror
    for path in data_folder.glob(f"files/*/*{name}.*"):
        shutil.copyfile(path, served / path.name)
    datasets.load(name, cache=tmp_path / "cache", mirror=url)
    shutil.rmtree(served)
    A, X, labels = datasets.load(name, cache=tmp_path / "cache", mirror=url)

    with np.load(data_folder / "graphs" / f"{name}.npz") as expected:
        assert_array_equal(labels, expected["labels"])
        for prefix, matrix in (("adj", A), ("attr", X)):
            for part in ("data", "indices", "indptr"):
                assert_allclose(getattr(matrix, part), expected[f"{prefix}_{part}"])


def test_failed_or_altered_download_is_refused(mirror, tmp_path):
    served, url = mirror
    with pytest.raises(OSError, match="folder="):
        datasets.load("wiki", cache=tmp_path / "cache", mirror=url)
    (served / "wiki.mat").write_text("something else")
    with pytest.raises(ValueError, match="SHA256"):
        datasets.load("wiki", cache=tmp_path / "cache", mirror=url)
    assert not list((tmp_path / "cache").iterdir())


def test_planted_graph_has_what_was_asked():
    A, X, labels = make_planted_graph(
        6000, 3, degree=12, homophily=0.7, separation=5, proportions=[3, 2, 1], random_state=0
    )
    sources, targets = A.nonzero()
    assert (A != A.T).nnz == A.diagonal().sum() == 0
    assert set(A.data) == {1}
    assert A.nnz / 6000 == pytest.approx(12, rel=0.02)
    assert_allclose(np.bincount(labels), [3000, 2000, 1000], atol=1)
    by_chance = (9 + 4 + 1) / 36
    assert (labels[sources] == labels[targets]).mean() == pytest.approx(
        0.7 + 0.3 * by_chance, abs=0.01
    )
    means = [X[labels == label].mean(axis=0) for label in range(2)]
    assert np.linalg.norm(means[0] - means[1]) == pytest.approx(5, rel=0.25)
    assert (np.diff(labels) != 0).mean() > 0.5


def test_planted_graph_with_hubs_and_words():
    A, X, labels = make_planted_graph(
        4000, 2, n_features=1000, words_per_node=9, degree_exponent=2.5, random_state=0
    )
    assert A.sum(axis=1).max() > 10 * A.nnz / 4000
    assert set(X.sum(axis=1)) == {9}
    assert X[labels == 0][:, :500].sum() / (9 * 2000) == pytest.approx(0.875, abs=0.01)


def test_two_rings():
    A, X, labels = make_two_rings(201, noise=0, random_state=0)
    assert_allclose(np.linalg.norm(X, axis=1), np.where(labels, 0.5, 1), rtol=1e-6)
    assert A[labels == 0][:, labels == 1].nnz == 0
    assert A.nnz / (101 * 100 + 100 * 99) == pytest.approx(0.9, abs=0.01)
