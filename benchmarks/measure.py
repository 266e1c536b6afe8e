"""What the benchmarks share: data, clocks, scores and tables."""

import argparse
import multiprocessing
import os
import platform
import re
import sys
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_info

import sparseclust
from sparseclust import datasets
from sparseclust.backends.threads import default_count, run

os.environ["TQDM_DISABLE"] = "1"  # progress bars would break up the tables


def data_file(name):
    return Path(os.environ["SPARSECLUST_DATA"], "graphs", f"{name}.npz")


def load_graph(name):
    """Read `$SPARSECLUST_DATA/graphs/NAME.npz`, or else download one of the published graphs."""
    if "SPARSECLUST_DATA" not in os.environ:
        if name not in datasets.NAMES:
            sys.exit(f"{name} needs SPARSECLUST_DATA; docs/benchmarks.md gives the layout.")
        return datasets.load(name)
    with np.load(data_file(name)) as file:

        def matrix(prefix):
            parts = tuple(file[f"{prefix}_{part}"] for part in ("data", "indices", "indptr"))
            return csr_array(parts, shape=tuple(file[f"{prefix}_shape"]))

        features = matrix("attr") if "attr_data" in file else file.get("attr_matrix")
        return datasets.LabelledGraph(matrix("adj"), features, file["labels"])


def timed(function):
    """Call a function; return its result and the seconds that it took."""
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def median_time(function, budget=2.0):
    """Time warm calls for about `budget` seconds. A call that exceeds it alone is timed once."""
    time.sleep(0.2)  # lets the idle BLAS threads of the previous contender stop spinning
    first = timed(function)[1]
    if first > budget:
        return first
    return float(np.median([timed(function)[1] for _ in range(min(int(budget / first) + 1, 50))]))


def peak_memory(function):
    """Measure the most memory, in MB, that a call holds in NumPy and Python at one time."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def resident_growth(function):
    """Call a function; return its result and the MB that it added to the process at its peak.

    Unlike `peak_memory`, this sees every library's memory. It needs Linux and a fresh process.
    """

    def megabytes(key):
        return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 976.6

    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    return function(), megabytes("VmHWM") - before


def in_new_process(function, *arguments):
    """Call a function where nothing is imported, allocated or warm yet."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def copy_speed():
    """Measure the bytes a second, read and written, of a copy on all threads beyond the caches."""
    source, target = np.ones((2, 64, 1 << 20))
    copy = partial(run, lambda part: np.copyto(target[part], source[part]), range(64))
    return 2 * source.nbytes / median_time(partial(copy, default_count()), budget=0.3)


def scores(classes, labels, metrics):
    """Score the labelled nodes, in percent."""
    known = classes >= 0
    return [100 * metric(classes[known], labels[known]) for metric in metrics]


def mean_and_spread(runs):
    """Format each column of a table of runs."""
    return [f"{column.mean():.2f} ± {column.std():.2f}" for column in np.transpose(runs)]


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles):
    print()
    print_row(*titles)
    print("|" + "---|" * len(titles))


def print_machine():
    kernels = {pool.get("architecture") for pool in threadpool_info()} - {None}
    print(f"{platform.machine()}, {default_count()} threads, BLAS kernels: {', '.join(kernels)}")


def compile_default():
    """Load the default method's kernels: those of the views, and those for many communities."""
    for n_clusters, homophily in (4, 0.3), (100, 0.8):
        A, X, _ = datasets.make_planted_graph(6000, n_clusters, homophily=homophily, random_state=0)
        sparseclust.DiffusionClustering().fit(X, adjacency=A)


def run_tables(description, *tables):
    """Print those tables of the default method that the command line names, after compiling."""
    by_name = {table.__name__: table for table in tables}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(by_name)}; all by default")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.tables) - set(by_name):
        parser.error(f"unknown tables: {', '.join(unknown)}")
    warnings.simplefilter("ignore", UserWarning)
    print_machine()
    compile_default()
    for name in options.tables or by_name:
        by_name[name](range(options.seeds))
