"""The calls of interface.py that take matrices.

Each function takes a graph, its features and its classes. It yields the name of a call, the call,
the name of its reference, and the reference.
"""

import pickle
from functools import partial
from pathlib import Path

import igraph
import networkx
import numpy as np
import pygsp
import sklearn.metrics
from interface_references import (
    KMEANS,
    PLAIN_FIT,
    SCIPY_PRODUCT,
    SHAPE,
    K,
    drawn,
    plain_kmeans,
    scatter,
)
from scipy import sparse
from scipy.sparse.linalg import expm_multiply
from sklearn.base import clone
from sklearn.utils.extmath import randomized_svd

import sparseclust
from sparseclust import datasets, linalg, metrics, plot

PLACING = (
    "predict",
    "transform",
    "predict_memberships",
    "predict_levels",
    "predict_outlier_scores",
)


def numerics(A, X, classes):
    laplacian = sparse.csgraph.laplacian(A, normed=True).tocsr()
    yield (
        "linalg.heat_filter",
        partial(linalg.heat_filter, A, X, 2),
        "`expm_multiply`",
        partial(expm_multiply, -2 * laplacian, X),
    )
    graph = pygsp.graphs.Graph(A.copy(), lap_type="normalized")
    graph.estimate_lmax("bounds")
    yield (
        "linalg.spectral_filter",
        partial(linalg.spectral_filter, A, X, np.cos, order=8),
        "PyGSP, same order",
        partial(pygsp.filters.Filter(graph, np.cos).filter, X, order=8),
    )
    side = round(len(X) ** 0.5)
    mesh = pygsp.graphs.Grid2d(side).W.astype(np.float32)
    yield (
        "linalg.heat_kernel, on a grid",
        partial(linalg.heat_kernel, mesh, 1, 1e-3, progress=False),
        "SciPy's sixth sparse power",
        partial(sparse.linalg.matrix_power, sparse.csr_array(mesh + sparse.eye(side**2)), 6),
    )
    ours, peer = (
        partial(svd, X, K, random_state=0) for svd in (linalg.randomized_svd, randomized_svd)
    )
    yield "linalg.randomized_svd", ours, "scikit-learn", peer
    yield "linalg.kmeans", partial(linalg.kmeans, X, K, random_state=0), KMEANS, plain_kmeans(X)

    labels = np.roll(classes, 1)
    for name in ("accuracy", "macro_f1", "nmi", "ari"):
        table = partial(sklearn.metrics.cluster.contingency_matrix, classes, labels)
        yield (
            f"metrics.{name}",
            partial(getattr(metrics, name), classes, labels),
            "a contingency table",
            table,
        )
    scores = (metrics.davies_bouldin, sklearn.metrics.davies_bouldin_score)
    ours, peer = (partial(score, X, labels) for score in scores)
    yield "metrics.davies_bouldin", ours, "scikit-learn", peer
    for name in ("modularity", "conductance"):
        yield (
            f"metrics.{name}",
            partial(getattr(metrics, name), A, labels),
            SCIPY_PRODUCT,
            lambda: A @ X,
        )


def generators(A, X, _classes):
    yield (
        "datasets.make_planted_graph",
        partial(datasets.make_planted_graph, len(X), K, **SHAPE),
        "networkx `fast_gnp_random_graph`",
        partial(networkx.fast_gnp_random_graph, len(X), A.nnz / len(X) ** 2),
    )
    n_nodes = min(len(X) // 10, 3000)
    yield (
        "datasets.make_two_rings",
        partial(datasets.make_two_rings, n_nodes),
        "SciPy's `random_array`, as many edges",
        partial(sparse.random_array, (n_nodes, n_nodes), density=0.45, format="csr", rng=0),
    )


def estimators(A, X, _classes):
    n_old = len(X) * 99 // 100
    old, new = {"adjacency": A[:n_old, :n_old]}, {"adjacency": A[n_old:]}
    for name in ("DiffusionClustering", "AGCHK", "EGAE", "RelaxedKMeans"):
        model = getattr(sparseclust, name)(K, random_state=0)
        yield f"{name}.fit", partial(model.fit, X[:n_old], **old), KMEANS, plain_kmeans(X)
        for method in PLACING:
            if hasattr(model, method):
                call = partial(getattr(model, method), X[n_old:], **new)
                yield f"{name}.{method}, 1% new nodes", call, SCIPY_PRODUCT, lambda: A @ X
        if name == "DiffusionClustering":
            yield f"{name}.recut", partial(model.recut, 5), KMEANS, plain_kmeans(X)
            few = clone(model).set_params(n_clusters=3).fit(X, adjacency=A)  # has a level above
            coarsest = partial(few.at_level, 0)
            yield f"{name}.at_level", coarsest, SCIPY_PRODUCT, lambda: A @ X
            renumber = partial(model.renumber_like, model.labels_)
            yield f"{name}.renumber_like", renumber, SCIPY_PRODUCT, lambda: A @ X
            dump = partial(lambda model: Path("model.pkl").write_bytes(pickle.dumps(model)), model)
            yield "save", partial(sparseclust.save, model, "model.npz"), "pickle", dump
            load = partial(sparseclust.load, "model.npz")
            yield "load", load, "pickle", lambda: pickle.loads(Path("model.pkl").read_bytes())
        if name == "EGAE":
            scores = partial(model.link_scores, np.transpose(old["adjacency"].nonzero()))
            yield "EGAE.link_scores, all edges", scores, SCIPY_PRODUCT, lambda: A @ X
            yield "plot.loss", drawn(plot.loss, model), "a scatter plot", scatter(X)


def fit_options(A, X, classes):
    """The default estimator with nothing given, and what each of its options adds to that."""

    def fit(features=X, parameters=None, **given):
        model = sparseclust.DiffusionClustering(random_state=0, **parameters or {})
        return partial(model.fit, features, adjacency=A, **given)

    plain, nodes, n_old = fit(), np.arange(len(X)), len(X) * 9 // 10
    earlier = sparseclust.DiffusionClustering(random_state=0)
    earlier.fit(X[:n_old], adjacency=A[:n_old, :n_old])
    yield "DiffusionClustering().fit", plain, KMEANS, plain_kmeans(X)
    graph = igraph.Graph(len(X), np.transpose(sparse.triu(A).coords))
    leiden = partial(graph.community_leiden, "modularity", n_iterations=2)
    yield "DiffusionClustering().fit, graph alone", fit(None), "igraph's Leiden", leiden
    for name, call in {
        "resolution=3": fit(parameters={"resolution": 3}),
        "min_cluster_size=50": fit(parameters={"min_cluster_size": 50}),
        "batch=": fit(X + (nodes % 4)[:, None].astype(X.dtype), batch=nodes % 4),
        "known=": fit(known=np.where(nodes % 50, -1, classes)),
        "previous=": fit(previous=earlier),
    }.items():
        yield f"fit with {name}", call, PLAIN_FIT, plain
