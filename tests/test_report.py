"""The plots and the report."""

from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.linalg import expm
from scipy.sparse.csgraph import laplacian
from sklearn.manifold import TSNE, trustworthiness
from sklearn.neighbors import KNeighborsClassifier

from sparseclust import AGCHK, EGAE, cluster, plot
from sparseclust.datasets import make_planted_graph
from sparseclust.datasets.shop import make_shop
from sparseclust.graph import quotient
from sparseclust.plot.layout import flatten, sample_nodes, side_by_side
from sparseclust.plot.tsne import tsne

A, X, _ = make_planted_graph(90, 3, degree=8, random_state=0)
ATTACK = '<script src="x">$\\bad$</script>'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def model():
    return AGCHK(3, max_order=4, random_state=0).fit(X, adjacency=A)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_the_report_is_self_contained_and_users_text_stays_text(tmp_path, rng):
    edges, nodes = make_shop(150)
    nodes["material"] = ATTACK + nodes["material"]
    nodes[["x", "y"]], nodes["slide"] = rng.random((150, 2)), rng.choice(["$\\bad$", "中"], 150)
    nodes = nodes.assign(id=ATTACK + nodes["id"]).rename(columns={"price": ATTACK})
    (ATTACK + edges).assign(note=ATTACK).to_csv(path := tmp_path / "edges.csv", index=False)
    result = cluster(path, nodes, n_clusters=5, truth="department", coordinates=["x", "y"])
    result.report(tmp_path / "report.html")
    page, brief = Page((tmp_path / "report.html").read_text("utf-8")), Page(result._repr_html_())
    for one in (page, brief):
        assert ATTACK in one.text
        assert "150 nodes fall into 5 clusters" in one.text
        assert str(tmp_path) not in one.text
    assert (page.tags.count("script"), brief.tags.count("script")) == (2, 0)  # our data and code
    assert {address[:9] for address in page.addresses} == {"data:imag", "#cluster-"}
    with pytest.raises(ValueError, match="is an input too"):
        result.report(path)


@pytest.mark.parametrize(
    "options", [{"n_clusters": 1}, {"method": "relaxed-kmeans", "n_clusters": 70}]
)
def test_reports_of_extreme_results(options, rng):
    result = cluster(A, features=rng.normal(size=(90, 80)), **options)
    assert f"{options['n_clusters']} cluster" in Page(result.to_html()).text


def test_links(model, ax, monkeypatch):
    monkeypatch.setattr(quotient, "_STEP", 40)
    members = np.eye(3)[model.labels_]
    counts = members.T @ A @ members
    drawn = plot.links(model, A, ax=ax).images[0].get_array()
    np.testing.assert_allclose(drawn, counts / counts.sum(axis=1, keepdims=True))
    with pytest.raises(ValueError, match="pass it as adjacency"):
        plot.links(model, ax=ax)


def test_graph_and_embedding(model):
    left, right = Figure().subplots(1, 2)
    lines, dots = plot.graph(model, A, ax=left).collections
    n_ends = sum(np.isfinite(path.vertices[:, 0]).sum() for path in lines.get_paths())
    assert (n_ends, len(dots.get_offsets())) == (A.nnz, 90)
    assert [text.get_text() for text in plot.embedding(model, ax=right).texts] == ["0", "1", "2"]


def test_heat(model, ax):
    places = np.column_stack([np.arange(90), np.zeros(90)])
    dots = plot.heat(model, 5, [2.0], A, places, axes=[ax])[0].collections[1]
    exact = expm(-2 * laplacian(A.toarray().astype(float), normed=True))[5]
    drawn = dots.get_offsets()[:, 0].astype(int)
    np.testing.assert_allclose(dots.get_array(), (exact / exact.max())[drawn], atol=2e-4)


def test_curves(model):
    left, right = Figure().subplots(1, 2)
    plot.selection(model, axes=[left])
    np.testing.assert_array_equal(left.lines[0].get_ydata(), model.davies_bouldin_)
    trained = EGAE(3, layer_sizes=(32, 16), max_iter=5, random_state=0).fit(X, adjacency=A)
    assert (
        plot.loss(trained, ax=right).lines[0].get_ydata().tolist() == trained.loss_curve_.tolist()
    )
    with pytest.raises(ValueError, match="AGCHK has no loss curve"):
        plot.loss(model)


def test_a_sample_of_a_million_nodes_shows_a_small_cluster():
    labels = (np.arange(1_000_000) < 30).astype(int)
    assert np.bincount(labels[sample_nodes(labels)]) == pytest.approx([20_000, 30], rel=0.03)


def test_the_map_keeps_many_groups_apart(rng):
    groups = rng.integers(12, size=600)
    places = flatten(np.eye(12)[groups] + rng.normal(0, 0.1, (600, 12)))
    assert KNeighborsClassifier().fit(places, groups).score(places, groups) > 0.97


def test_tsne_keeps_neighbours_as_scikit_learns_does(rng):
    points = rng.normal(size=(6, 8)).repeat(20, axis=0) * 2 + rng.normal(size=(120, 8))
    peer = TSNE(perplexity=20, max_iter=400, method="exact", random_state=0).fit_transform(points)
    assert trustworthiness(points, tsne(points, 20)) > trustworthiness(points, peer) - 0.01


def test_slides_do_not_overlap(rng):
    points = side_by_side(np.tile(rng.random((20, 2)), (2, 1)), np.repeat([0, 1], 20))
    assert points[:20, 0].max() < points[20:, 0].min()
