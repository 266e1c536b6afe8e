"""Every public call beside a peer or a lower bound: python benchmarks/interface.py

The inputs are of a kind that nothing was tuned on. A ratio above 1 means that we take longer.
"""

import argparse
import logging
import os
import tempfile
from contextlib import chdir
from pathlib import Path

import matplotlib
from interface_matrices import estimators, fit_options, generators, numerics
from interface_references import SHAPE, TIMED_ONCE, K, command
from interface_tables import application, tissue, two_kinds
from measure import median_time, print_header, print_machine, print_row

from sparseclust import datasets

FIRST_FIT = """
import sys, scipy.io, sparseclust
cora = scipy.io.loadmat(sys.argv[1])
sparseclust.DiffusionClustering(7).fit(cora["fea"], adjacency=cora["W"])
"""


def start_up():
    yield "`import sparseclust`", command("-c", "import sparseclust")
    yield "`sparseclust --help`", command("-m", "sparseclust", "--help")
    if data := os.environ.get("SPARSECLUST_DATA"):
        fit = command("-c", FIRST_FIT, str(Path(data, "files", "mat", "cora.mat")))
        yield "DiffusionClustering on Cora", fit

        def first_run():
            with tempfile.TemporaryDirectory() as cache:
                fit(env=os.environ | {"NUMBA_CACHE_DIR": cache})

        yield "The same, compiling its kernels", first_run


def time_start_up():
    print_header("From a new process", "Seconds", "Ratio to importing sklearn.cluster and numba")
    imports = median_time(command("-c", "import sklearn.cluster, numba"), budget=4)
    for name, call in start_up():
        seconds = median_time(call, budget=4)
        print_row(name, f"{seconds:.2f}", f"{seconds / imports:.2f}")


def main():
    groups = numerics, generators, estimators, fit_options, application, two_kinds, tissue
    parts = {part.__name__: part for part in groups}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=[*parts, "start_up"], default=list(parts))
    parser.add_argument("--nodes", nargs="+", type=int, default=[1500, 100_000])
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    matplotlib.use("agg")
    print_machine()
    if "start_up" in options.parts:
        options.parts.remove("start_up")
        time_start_up()
    if not options.parts:
        return
    graphs = [datasets.make_planted_graph(n, K, random_state=7, **SHAPE) for n in options.nodes]
    titles = (title for n in options.nodes for title in (f"{n:,} nodes, s", "Ratio"))
    print_header("Call", "Against", *titles)
    for part in options.parts:
        rows, known = {}, {}
        for size, graph in enumerate(graphs):
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                for name, ours, against, reference in parts[part](*graph):
                    if against not in TIMED_ONCE or (size, against) not in known:
                        known[size, against] = median_time(reference, budget=0.4)
                    if size == 0:
                        ours()  # compiles
                    seconds = median_time(ours, budget=0.4)
                    cells = f"{seconds:.3g}", f"{seconds / known[size, against]:.2f}"
                    rows.setdefault((f"`{name}`", against), []).extend(cells)
        for names, cells in rows.items():
            print_row(*names, *cells)


if __name__ == "__main__":
    main()
