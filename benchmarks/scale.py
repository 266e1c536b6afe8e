"""Time and memory on large planted graphs, in random node order: python benchmarks/scale.py"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from measure import (
    compile_default,
    copy_speed,
    in_new_process,
    median_time,
    print_header,
    print_machine,
    print_row,
    resident_growth,
    timed,
)
from scipy import sparse

import sparseclust
from sparseclust.backends import open_backend
from sparseclust.datasets import make_planted_graph
from sparseclust.graph.normalization import normalized_adjacency
from sparseclust.metrics import accuracy, nmi

ESTIMATORS = ("DiffusionClustering", "AGCHK", "EGAE", "RelaxedKMeans")


def make_lattice(n_nodes, random_state):
    """Make a square tissue of 20 stripes, each cell linked to the 24 around it."""
    side, rng = round(n_nodes**0.5), np.random.default_rng(random_state)
    band = sparse.diags_array([1.0] * 5, offsets=range(-2, 3), shape=(side, side), dtype="f")
    _, features, labels = make_planted_graph(side**2, 20, degree=0, random_state=rng)
    places = np.argsort(np.argsort(labels + rng.random(len(labels))))
    graph = sparse.kron(band, band, "csr")[places][:, places] - sparse.eye_array(side**2, dtype="f")
    return sparse.csr_array(graph).sorted_indices(), features, labels


KINDS = {
    "even": partial(make_planted_graph, n_clusters=20),
    "power-law": partial(make_planted_graph, n_clusters=20, degree_exponent=2.5),
    "overlapping": partial(make_planted_graph, n_clusters=20, degree=8, homophily=0.5),
    "words": partial(make_planted_graph, n_clusters=20, n_features=50_000, words_per_node=20),
    "5 clusters": partial(make_planted_graph, n_clusters=5),
    "200 clusters": partial(make_planted_graph, n_clusters=200),
    "lattice": make_lattice,
}


def write_graph(kind, n_nodes, folder):
    """Save a graph, so that making it weighs on no measurement; return SciPy's time for A @ X."""
    A, X, labels = KINDS[kind](n_nodes, random_state=0)
    sparse.save_npz(folder / "A.npz", A, compressed=False)
    np.savez(folder / "rest.npz", labels=labels, **({} if sparse.issparse(X) else {"X": X}))
    if sparse.issparse(X):
        sparse.save_npz(folder / "X.npz", X, compressed=False)
        X = np.ones((len(labels), 64), np.float32)
    return median_time(lambda: A @ X, budget=1)


def read_graph(folder):
    rest = np.load(folder / "rest.npz")
    X = rest["X"] if "X" in rest else sparse.load_npz(folder / "X.npz")
    return sparse.load_npz(folder / "A.npz"), X, rest["labels"]


def n_bytes(matrix):
    return matrix.data.nbytes + matrix.indices.nbytes if sparse.issparse(matrix) else matrix.nbytes


def warm_model(name, n_clusters, **parameters):
    estimator = partial(getattr(sparseclust, name), random_state=0, **parameters)
    A, X, _ = make_planted_graph(70_000 if "backend" in parameters else 2000, random_state=0)
    estimator(4).fit(X, adjacency=A)
    if name == "DiffusionClustering":
        compile_default()
    return estimator(n_clusters)


def fit(name, folder):
    A, X, labels = read_graph(folder)
    model = warm_model(name, labels.max() + 1)
    try:
        (_, seconds), growth = resident_growth(lambda: timed(lambda: model.fit(X, adjacency=A)))
    except MemoryError:
        return "refused: too large"
    peak = (growth * 1e6 + n_bytes(A) + n_bytes(X)) / 2**30
    return f"{seconds:.1f} s, {peak:.2f} GiB, {100 * nmi(labels, model.labels_):.0f}"


def time_fits(options, folder):
    print_header("Graph", "Nodes", "Product, s", *options.estimators)
    for kind in options.kinds:
        for n_nodes in options.nodes:
            product = in_new_process(write_graph, kind, n_nodes, folder)
            cells = (in_new_process(fit, name, folder) for name in options.estimators)
            print_row(kind, f"{n_nodes:,}", f"{product:.2f}", *cells)


def time_step(options, _folder):
    """Count the bytes that a step asks for: entries, the rows they gather, and three streams."""
    print_header("Graph", "Nodes", "Step, ms", "GB/s", "Share of a two-thread copy's")
    for kind in [kind for kind in options.kinds if kind in ("even", "power-law", "lattice")]:
        for n_nodes in options.nodes:
            A, X, _ = KINDS[kind](n_nodes, random_state=0)
            with open_backend() as backend:
                matrix = backend.sparse(normalized_adjacency(A, np.float32))
                steps = partial(backend.chebyshev, matrix, X, np.full((1, 13), 0.1))
                steps()
                seconds = median_time(steps) / 12
            speed = (A.nnz * (X[0].nbytes + 8) + 3 * X.nbytes) / seconds
            figures = f"{1000 * seconds:.1f}", f"{speed / 1e9:.0f}", f"{speed / copy_speed():.0%}"
            print_row(kind, f"{n_nodes:,}", *figures)


def time_dask(options, folder):
    from distributed import Client

    print_header("Nodes", "Estimator", "CPU, s", "Dask, s", "Ratio", "Same labels")
    for n_nodes in options.nodes:
        write_graph("even", n_nodes, folder)
        A, X, _ = read_graph(folder)
        for name in [name for name in options.estimators if name in ESTIMATORS[:2]]:
            expected, local = timed(partial(warm_model(name, 20).fit_predict, X, adjacency=A))
            with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
                model = warm_model(name, 20, backend="dask")
                labels, remote = timed(partial(model.fit_predict, X, adjacency=A))
            figures = f"{local:.1f}", f"{remote:.1f}", f"{remote / local:.2f}"
            print_row(f"{n_nodes:,}", name, *figures, f"{accuracy(expected, labels):.2%}")


def main():
    parts = {"fits": time_fits, "step": time_step, "dask": time_dask}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--nodes", nargs="+", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--estimators", nargs="+", choices=ESTIMATORS, default=ESTIMATORS)
    options = parser.parse_args()
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts:
            parts[part](options, Path(folder))


if __name__ == "__main__":
    main()
