"""The calls of interface.py that take tables and AnnData, or their results.

Each function takes a graph, its features and its classes. It yields the name of a call, the call,
the name of its reference, and the reference.
"""

from functools import partial

import anndata
import numpy as np
import pandas as pd
from interface_references import PLAIN_CALL, SCIPY_PRODUCT, K, command, drawn, plain_kmeans, scatter
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

import sparseclust
from sparseclust import plot


def application(A, X, classes):
    ids = np.char.mod("n%d", np.arange(len(X)))
    sources, targets = sparse.triu(A).coords
    edges = pd.DataFrame({"source": ids[sources], "target": ids[targets]})
    nodes = pd.DataFrame(X[:, :12]).add_prefix("x").assign(id=ids, kind=classes)
    edges.to_csv("edges.csv", index=False)
    nodes.to_csv("nodes.csv", index=False)
    nodes.tail(len(X) // 100).assign(id=lambda new: new["id"] + "+").to_csv("new.csv", index=False)
    edges.head(10).assign(source=ids[-1] + "+").to_csv("new-edges.csv", index=False)

    fit = partial(sparseclust.DiffusionClustering(K, random_state=0).fit, X[:, :12], adjacency=A)
    cluster = partial(sparseclust.cluster, "edges.csv", "nodes.csv", n_clusters=K, truth="kind")
    result = cluster()
    yield "cluster", cluster, "the fit alone", fit
    yield (
        "Result.predict",
        partial(result.predict, "new-edges.csv", "new.csv"),
        SCIPY_PRODUCT,
        lambda: A @ X,
    )
    yield (
        "Result.write",
        partial(result.write, "out.csv"),
        "pandas",
        partial(result.table.to_csv, "p.csv"),
    )
    workbook = partial(result.table.to_excel, "p.xlsx", index=False)
    yield "Result.write, Excel", partial(result.write, "out.xlsx"), "pandas", workbook
    for suffix in ("gexf", "graphml"):
        write = partial(result.write, f"out.{suffix}")
        yield (
            f"Result.write, {suffix}",
            write,
            "pandas on the edges",
            partial(edges.to_csv, "p.csv"),
        )
    for name, call in {
        "at_level": partial(cluster(n_clusters=3).at_level, 0),
        "split": partial(result.split, 0, 2),
        "rename": partial(result.rename, {0: "First"}),
        "similar": partial(result.similar, ids[0]),
        "markers": result.markers,
    }.items():
        yield f"Result.{name}", call, SCIPY_PRODUCT, lambda: A @ X
    seeds = dict(zip(ids[::50].tolist(), classes[::50].tolist(), strict=True))
    for name, value in {"known": seeds, "previous": result, "describe": ["x0"]}.items():
        yield f"cluster with {name}=", partial(cluster, **{name: value}), PLAIN_CALL, cluster
    yield "Result.report", partial(result.report, "report.html"), "a scatter plot", scatter(X)
    for name in ("embedding", "graph", "links", "selection"):
        yield f"plot.{name}", drawn(getattr(plot, name), result), "a scatter plot", scatter(X)
    yield "plot.heat", drawn(plot.heat, result, ids[0]), "a scatter plot", scatter(X)

    imports = command("-c", "import sklearn.cluster, numba, pandas")
    for line in (
        f"cluster edges.csv --nodes nodes.csv -k {K} --truth kind -o o.csv --save-model m.npz",
        "predict m.npz new-edges.csv --nodes new.csv -o new-out.csv",
        f"similar m.npz {ids[0]}",
        "evaluate o.csv --nodes nodes.csv --truth kind",
        "demo",
    ):
        call = command("-m", "sparseclust", *line.split())
        yield f"sparseclust {line.split()[0]}", call, "importing its libraries", imports


def two_kinds(A, X, _classes):
    """Even nodes are customers and odd ones products; the edges between them are purchases."""
    purchases = A[::2, 1::2]
    buyers, bought = purchases.nonzero()
    pd.DataFrame({"customer": buyers, "product": bought}).to_csv("purchases.csv", index=False)
    for kind, columns in {"customer": X[::2, :6], "product": X[1::2, 6:12]}.items():
        pd.DataFrame(columns).add_prefix(f"{kind}_").to_csv(f"{kind}s.csv", index_label=kind)
    call = partial(sparseclust.cluster, "purchases.csv", ["customers.csv", "products.csv"])
    graph = sparse.block_array([[None, purchases], [purchases.T, None]], format="csr")
    model = sparseclust.DiffusionClustering(random_state=0)
    fit = partial(model.fit, np.vstack([X[::2, :12], X[1::2, :12]]), adjacency=graph)
    yield "cluster, two kinds of node", call, "a fit of one kind", fit


def tissue(_adjacency, X, _classes):
    """Two slides with counts of 300 genes, in five layers."""
    rng, n_cells = np.random.default_rng(7), len(X)
    places, slides = rng.random((n_cells, 2)), np.arange(n_cells) % 2
    rates = rng.gamma(2, 0.15, (5, 300))[(5 * places[:, 0] ** 1.5).astype(int)]
    counts = sparse.csr_matrix(
        rng.poisson(rates * rng.gamma(9, 1 / 9, (2, 300))[slides]), dtype="f"
    )
    table = pd.DataFrame({"slide": pd.Categorical(slides)}, np.arange(n_cells).astype(str))
    cells = anndata.AnnData(counts, table, obsm={"spatial": places})
    call = partial(sparseclust.cluster, cells, sample="slide", key_added="domain")
    result = call()

    def peer():
        return plain_kmeans(randomized_svd(counts.log1p(), 20, random_state=0)[0])()

    yield "cluster, AnnData", call, "SVD and `KMeans(n_init=10)`", peer
    product = partial(counts.T.dot, np.ones((n_cells, 5), np.float32))
    yield "Result.markers, genes", result.markers, "SciPy's sums by cluster", product
    yield (
        "Result.write, h5ad",
        partial(result.write, "out.h5ad"),
        "anndata",
        partial(cells.write, "p.h5ad"),
    )
