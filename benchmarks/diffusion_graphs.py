"""The graphs that DiffusionClustering is measured on: real ones, and harder ones made from them."""

from functools import cache, partial

import numpy as np
from measure import load_graph
from scipy.sparse import csr_array, triu
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer

from sparseclust.datasets import LabelledGraph, make_planted_graph
from sparseclust.validation import check_adjacency

WITH_FEATURES = [
    *("cora", "citeseer", "pubmed", "wiki", "acm", "dblp", "amazon_photo", "coauthor_cs"),
    *("blogcatalog", "facebook_pages", "wisconsin", "starmap_bz5"),
]
WITHOUT_FEATURES = ["polblogs", "email_eu_core"]


def thin(graph, rng, shares):
    """Keep each class with its own probability."""
    classes = np.unique(graph.labels, return_inverse=True)[1]
    kept = np.flatnonzero(rng.random(len(classes)) < np.array(shares)[classes])
    return LabelledGraph(graph.adjacency[kept][:, kept], graph.features[kept], graph.labels[kept])


def rewire(graph, rng, share, to_next_class=False):
    """Move one end of some edges: to the end of any other edge, or into the next class."""
    sources, targets = triu(check_adjacency(graph.adjacency), 1).nonzero()
    moved = rng.random(len(sources)) < share
    targets[moved] = rng.choice(np.concatenate([sources, targets]), moved.sum())
    if to_next_class:
        n_classes = graph.labels.max() + 1
        for label in range(n_classes):
            edges = moved & (graph.labels[sources] == label)
            members = np.flatnonzero(graph.labels == (label + 1) % n_classes)
            targets[edges] = rng.choice(members, edges.sum())
    edges = csr_array((np.ones(len(sources)), (sources, targets)), graph.adjacency.shape)
    return graph._replace(adjacency=(edges > 0).astype(np.float32))


def drop_columns(graph, rng, kept_share):
    kept = np.flatnonzero(rng.random(graph.features.shape[1]) < kept_share)
    return graph._replace(features=graph.features[:, kept])


def scramble(graph, rng):
    """Give each word to random nodes, which leaves noise with the same frequencies."""
    words = graph.features.tocoo()
    parts = (words.data, (rng.permutation(words.row), words.col))
    return graph._replace(features=csr_array(parts, words.shape))


def embed(graph, rng, width):
    """Replace words by a signed, dense embedding."""
    weighted = TfidfTransformer().fit_transform(graph.features)
    return graph._replace(features=TruncatedSVD(width, random_state=0).fit_transform(weighted))


DERIVED = {
    "coauthor_cs, 5 uneven classes": ("coauthor_cs", thin, np.isin(range(15), [1, 6, 7, 12, 13])),
    "amazon_photo, uneven": ("amazon_photo", thin, [0.5, 1, 0.3, 0.25, 0.6, 0.2, 1, 0.5]),
    "blogcatalog, uneven": ("blogcatalog", thin, [1, 0.6, 0.3, 0.2, 0.1, 1]),
    "acm, uneven": ("acm", thin, [1, 0.3, 0.15]),
    "cora, 60% rewired": ("cora", rewire, 0.6),
    "amazon_photo, 70% rewired": ("amazon_photo", rewire, 0.7),
    "citeseer, all rewired": ("citeseer", rewire, 1),
    "dblp, unlike neighbours": ("dblp", rewire, 1, True),
    "cora, 15% of columns": ("cora", drop_columns, 0.15),
    "blogcatalog, 20% of columns": ("blogcatalog", drop_columns, 0.2),
    "cora, scrambled words": ("cora", scramble),
    "cora, dense embedding": ("cora", embed, 100),
}


def unlike_planted():
    """Four classes with weak features, whose edges all join different classes."""
    graph = make_planted_graph(2000, 4, degree=20, homophily=0, separation=2, random_state=0)
    sources, targets = graph.adjacency.nonzero()
    is_across = graph.labels[sources] != graph.labels[targets]
    edges = csr_array((is_across.astype(np.float32), (sources, targets)))
    edges.eliminate_zeros()
    return graph._replace(adjacency=edges)


planted = partial(make_planted_graph, 2000, random_state=0)
PLANTED = {
    "planted, unlike neighbours": unlike_planted,
    "planted, 95% in one class": partial(planted, 2, proportions=[95, 5], separation=4),
    "classes of 70 to 2%": partial(planted, 5, proportions=[70, 15, 8, 5, 2], separation=4),
    "30 classes": partial(planted, 30, homophily=0.8, separation=5),
    "noise for features": partial(planted, 4, degree=12, homophily=0.5, separation=0),
    "one column": partial(planted, 4, degree=10, n_features=1),
}
SUITES = {
    "real": WITH_FEATURES,
    "derived": [*DERIVED, *list(PLANTED)[:2]],
    "planted": list(PLANTED)[2:],
    "bare": WITHOUT_FEATURES,
}


@cache
def get_graph(name):
    if name in PLANTED:
        return PLANTED[name]()
    if name not in DERIVED:
        return load_graph(name)
    source, change, *arguments = DERIVED[name]
    return change(load_graph(source), np.random.default_rng(0), *arguments)


def count_classes(graph):
    return len(np.unique(graph.labels[graph.labels >= 0]))
