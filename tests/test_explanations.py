"""Traits, names, central members, and what a result can be asked."""

import re
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.neighbors import KNeighborsClassifier

import sparseclust
from sparseclust import cluster
from sparseclust.analysis import contrast, similarity
from sparseclust.analysis.phrases import count_phrases
from sparseclust.analysis.traits import Trait, _with_medians
from sparseclust.columns import blocks
from sparseclust.datasets import make_planted_graph
from sparseclust.datasets.shop import make_shop
from sparseclust.report.outline import Outline

GRAPH, _, CLASSES = make_planted_graph(300, 3, degree=12, homophily=0.97, random_state=0)
TOPICS = np.array(["sourdough bread", "mountain bikes", "GPU drivers"])
FILLERS = ["good", "cheap", "useful", "plain", "recent", "short", "honest"]


def explained(**columns):
    """Cluster the planted graph; give the result, and its clusters in the order of the classes."""
    result = cluster(GRAPH, pd.DataFrame({"id": range(300)} | columns), n_clusters=3)
    return result, [result.clusters[result.labels[c == CLASSES].mode()[0]] for c in range(3)]


@pytest.fixture(scope="module")
def shop():
    return cluster(*make_shop(300), n_clusters=5, truth="department")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_contrasts_are_those_of_a_loop(form, rng, monkeypatch):
    monkeypatch.setattr(contrast, "_STEP", 300)
    groups, factors = rng.integers(-1, 4, 400), rng.uniform(1, 2, 400)
    X = rng.poisson(0.3 + 2 * (groups[:, None] == np.arange(6))).astype(float)
    X[groups == 0, 5] = 0  # which a sparse matrix does not store
    found = contrast.contrast(contrast.Moments.of(form(X), groups, 4, factors))
    assert {(0, 0), (3, 3), (0, 5)} <= set(zip(found.cluster, found.column, strict=True))
    for number, column, inside, outside, strength, precision in zip(*found, strict=True):
        values = X[:, column] * factors
        own, rest = values[groups == number], values[(groups != number) & (groups >= 0)]
        assert (inside, outside) == pytest.approx((own.mean(), rest.mean()))
        balanced = np.concatenate([np.tile(own, len(rest)), np.tile(rest, len(own))])
        is_own = np.arange(len(balanced)) < len(balanced) / 2
        assert strength == pytest.approx(np.corrcoef(balanced, is_own)[0, 1])
        assert precision == pytest.approx(own.sum() / (own.sum() + rest.sum()))


def test_contrasts_of_thousands_of_clusters_form_no_dense_table(rng):
    groups = np.arange(30_000) % 3000
    words = np.column_stack([groups, rng.integers(3000, 20_000, 30_000)]).ravel()
    X = sparse.csr_array((np.ones(60_000), words, np.arange(0, 60_001, 2)))
    tracemalloc.start()
    found = contrast.contrast(contrast.Moments.of(X, groups, 3000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.column[found.strength > 0.9] == np.arange(3000)).all()
    assert peak < 3000 * 20_000


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_moments_of_parts_add_up_to_those_of_their_parents(form, rng):
    X, groups = rng.poisson(1.0, (200, 5)).astype(float), rng.integers(-1, 6, 200)
    X[rng.random(X.shape) < 0.1] = np.nan
    parents = np.array([0, 2, 1, 0, 0, 2])
    merged = contrast.Moments.of(form(X), groups, 6).merged(parents)
    direct = contrast.Moments.of(form(X), np.append(parents, -1)[groups], 3)
    for ours, theirs in zip(merged, direct, strict=True):
        assert abs(ours - theirs).max() == 0


def test_the_outline_names_each_level_as_its_own_result_does():
    graph, X, classes = make_planted_graph(1500, 9, degree=12, n_features=6, random_state=0)
    nodes = pd.DataFrame(X).add_prefix("x").assign(id=range(1500), topic=TOPICS[classes % 3])
    result = cluster(graph, nodes, n_clusters=3)
    assert result.n_levels > 1
    for level, branches in enumerate(Outline.of(result).branches):
        assert [x.name for x in branches] == [x.name for x in result.at_level(level).clusters]


def test_a_sample_of_the_texts_gives_the_topics_of_all(rng, monkeypatch):
    monkeypatch.setattr(blocks, "_N_TEXTS", 100)
    words = CLASSES[:, None] * 20 + rng.integers(20, size=(300, 8))
    texts = [" ".join(f"word{word}" for word in row) for row in words]
    result, _ = explained(text=["", *texts[1:]], age=rng.normal(size=300))
    rows = np.asarray(result.nodes.features)
    assert KNeighborsClassifier().fit(rows[::2], CLASSES[::2]).score(rows, CLASSES) > 0.98


def test_medians_of_the_rest(rng):
    for _ in range(50):
        numbers = rng.integers(8, size=rng.integers(2, 30)).astype(float)
        own, rest = np.split(numbers, [rng.integers(1, len(numbers))])
        trait = _with_medians(Trait("x", "", "date", 0, 0, 1), np.sort(own), np.sort(numbers))
        assert (trait.inside, trait.outside) == (np.median(own), np.median(rest))


def test_phrases_are_those_of_scikit_learn(rng):
    texts = [" ".join(rng.choice(FILLERS, 6)) for _ in range(40)]
    phrases = count_phrases(np.arange(40), [pa.chunked_array([texts])])
    oracle = CountVectorizer(ngram_range=(1, 3))
    counts = oracle.fit_transform(texts).toarray()
    places = [oracle.vocabulary_[phrases.spell(phrase)] for phrase in range(len(phrases.words))]
    assert set(places) == set(np.flatnonzero(counts.sum(axis=0) > 1))
    np.testing.assert_array_equal(phrases.shares.toarray(), counts[:, places] > 0)


def test_punctuation_and_stop_words_end_a_phrase():
    texts = pa.chunked_array([["Red wine. Tea;milk of C++ (3D) 42 node-link"] * 2])
    phrases = count_phrases(np.arange(2), [texts])
    spelt = {phrases.spell(phrase) for phrase in range(len(phrases.words))}
    assert spelt == {"red", "wine", "red wine", "tea", "milk", "C++", "3D", "node-link"}


def test_a_name_is_the_topic_said_once(rng):
    def texts(pattern):
        return [pattern.format(topic, *rng.choice(FILLERS, 3)) for topic in TOPICS[CLASSES]]

    _, clusters = explained(
        title=texts("{1} {0} {2} {3}"),
        summary=texts("A {1} book on {0}, {2} and {3}."),
        year=2000 + 5 * CLASSES + rng.integers(3, size=300),
    )
    assert [one.name for one in clusters] == TOPICS.tolist()
    assert all(len({word.value for word in one.words}) == len(one.words) for one in clusters)


def test_a_name_never_misleads_about_a_rate(rng):
    is_abroad = (CLASSES == 0) & (rng.random(300) < 0.3)
    _, clusters = explained(
        country=np.where(is_abroad, np.char.mod("far %d", rng.integers(12, size=300)), "home"),
        plan=np.where((CLASSES == 1) & (rng.random(300) < 0.35), "gold", "basic"),
    )
    assert "less often country = home" in clusters[0].name
    assert "often plan = gold" in clusters[1].name
    assert "seldom" not in "".join(map(str, clusters[:1]))
    assert len({one.name for one in clusters}) == 3


def test_central_members_go_by_their_label():
    result, clusters = explained(Label=np.char.mod("Person %d", range(300)), name=TOPICS[CLASSES])
    for one in clusters:
        inside = (result.labels == one.number).to_numpy()
        rating = GRAPH.astype(bool) @ inside.astype(int)
        rating = inside * rating**2 / np.diff(GRAPH.indptr).clip(min=1)
        assert rating[one.central] == pytest.approx(np.sort(rating)[:-6:-1])
        assert one.central_names == [f"Person {node} ({node})" for node in one.central]
    for one in cluster(GRAPH, n_clusters=3).clusters:
        assert one.name == f"around {one.central[0]}"


def test_described_columns_explain_and_shape_nothing(shop):
    edges, nodes = make_shop(300)
    nodes["year"] = 2000 + 10 * (nodes["department"] == "audio") + np.arange(300) % 3
    result = cluster(edges, nodes, n_clusters=5, describe=["Year", "department", "barcode_id"])
    np.testing.assert_array_equal(result.estimator.embedding_, shop.estimator.embedding_)
    audio = result.clusters[result.labels[nodes["id"][nodes["year"] > 2005]].mode()[0]]
    assert {"higher year", "department = audio"} <= {trait.subject for trait in audio.traits}
    assert result.columns.loc["year", "type"] == "described"
    assert "'barcode_id' describes nothing" in str(result.account)
    assert len(result.predict(nodes=nodes[:1].assign(id="new").drop(columns="year")).table) == 1


def test_terminal_escapes_stay_text():
    escape = "\x1b]0;title\x07\x9b2J\u202e"
    columns = {f"kind{escape}": np.char.add(escape, TOPICS[CLASSES])}
    result, _ = explained(name=np.char.mod(f"{escape}%d", range(300)), **columns)
    result = result.rename({0: escape})
    new = pd.DataFrame({"id": [escape], "name": "x", f"kind{escape}": escape})
    for text in (str(result), str(result.clusters[1].traits[0]), str(result.predict(nodes=new))):
        assert r"\x1b]0;title\x07" in text
        assert text.replace("\n", "").isprintable()


def test_rename_reaches_tables_models_and_predictions(shop, tmp_path):
    named = shop.rename({1: "Gardening"})
    assert set(named.table["name"][named.table["cluster"] == 1]) == {"Gardening"}
    assert [one.name for one in named.clusters[2:]] == [one.headline for one in shop.clusters[2:]]
    assert "Gardening" in str(named) and "Gardening" not in str(shop)  # noqa: PT018
    pd.testing.assert_frame_equal(named.rename({1: None}).table, shop.table)

    sparseclust.save(named, tmp_path / "model.npz")
    node = named.clusters[1].typical[0]
    twin = make_shop(300)[1].query("id == @node").assign(id="twin")
    prediction = sparseclust.load(tmp_path / "model.npz").predict([("twin", node)], twin)
    assert prediction.table["name"].tolist() == ["Gardening"]
    for names, message in (({7: "x"}, "no cluster 7"), ({"0": "x"}, "'0'"), ({0: 5}, "some text")):
        with pytest.raises(ValueError, match=message):
            shop.rename(names)


def test_similar_nodes_are_the_nearest(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(similarity, "_STEP", 64)
    distances = cdist(shop.estimator.embedding_[[7]], shop.estimator.embedding_)[0]
    nearest = np.argsort(distances)[1:11]
    found = shop.similar("P00007")
    assert list(found) == ["id", "distance", "cluster", "name", "title"]
    assert found["id"].tolist() == shop.table["id"][nearest].tolist()
    np.testing.assert_allclose(found["distance"], distances[nearest], rtol=1e-4)
    assert len(shop.similar("P00007", 1000)) == 299
    sparseclust.save(shop, tmp_path / "model.npz")
    again = sparseclust.load(tmp_path / "model.npz").similar("P00007")
    assert again["id"].tolist() == found["id"].tolist()
    assert cluster(GRAPH, n_clusters=3).similar(5, 3)["id"].dtype.kind == "i"


def test_products_are_like_products_and_count_only_in_their_own_columns(rng):
    purchases = pd.DataFrame({"customer": rng.integers(120, size=1500)})
    purchases["product"] = 1000 + purchases["customer"] % 3 + 3 * rng.integers(15, size=1500)
    products = pd.DataFrame({"product": range(1000, 1045), "aisle": np.tile(TOPICS, 15)})
    result = cluster(purchases, products, n_clusters=3)
    assert set(result.similar(1000, 100)["id"].astype(int)) == set(range(1001, 1045))
    for one in result.clusters:
        assert {name: kind.size for name, kind in one.kinds.items()} == {
            "customer": 40,
            "product": 15,
        }
        assert [trait.inside for trait in one.traits] == [1]


def test_the_topics_of_ieee_vis(data_folder):
    folder = data_folder / "files" / "studies"
    result = cluster(folder / "vis-citations.csv.gz", folder / "vis-papers.csv.gz", n_clusters=20)
    names = [one.name for one in result.clusters]
    assert len(set(names)) == 20
    assert max(max(Counter(re.findall(r"\w+", name)).values()) for name in names) == 1
    assert all(topic in "".join(names) for topic in ("volume rendering", "flow", "uncertainty"))
    assert "higher" not in "".join(names)
