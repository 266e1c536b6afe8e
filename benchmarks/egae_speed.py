"""EGAE's time and memory: python benchmarks/egae_speed.py [baseline] [memory] [growth]"""

import argparse
import multiprocessing

from measure import (
    load_graph,
    peak_memory,
    print_header,
    print_machine,
    print_row,
    resident_growth,
    timed,
)

from sparseclust import EGAE
from sparseclust.datasets import make_planted_graph
from sparseclust.egae import PAPER_RECIPE
from sparseclust.metrics import accuracy

RECIPES = {
    "Paper's recipe, exact loss": PAPER_RECIPE,
    "Paper's recipe, sampled loss": {**PAPER_RECIPE, "reconstruction": "sampled"},
    "Defaults": {},
}
DENSE = "Dense PyTorch, paper's recipe"


def fit(graph, **parameters):
    model = EGAE(graph.labels.max() + 1, random_state=0, progress=False, **parameters)
    return model.fit(graph.features, adjacency=graph.adjacency)


def fit_dense(graph, **schedule):
    from egae_dense import DenseEGAE

    start = fit(graph, **PAPER_RECIPE | {"max_iter": 0})
    model = DenseEGAE(graph.adjacency, graph.features, start.weights_, start.n_clusters)
    return model.fit_predict(**schedule), model.losses


def baseline():
    """Time whole fits on Cora; the paper's recipe starts from the same weights in all three."""
    graph = load_graph("cora")
    fit_dense(graph, pretrain_iter=2, n_rounds=1)
    (labels, losses), reference = timed(lambda: fit_dense(graph))
    print_header("Cora", "Steps", "Seconds", "Speed-up", "First loss", "Last loss", "Accuracy")

    def report(name, labels, losses, seconds):
        times = f"{seconds:.2f}", f"{reference / seconds:.1f}x"
        quality = f"{losses[0]:.4f}", f"{losses[-1]:.4f}", f"{accuracy(graph.labels, labels):.1%}"
        print_row(name, len(losses), *times, *quality)

    report(DENSE, labels, losses, reference)
    for name, recipe in RECIPES.items():
        fit(graph, **recipe | {"max_iter": 2})
        runs = [timed(lambda: fit(graph, **recipe)) for _ in range(3)]  # noqa: B023
        model, seconds = sorted(runs, key=lambda run: run[1])[1]
        report(name, model.labels_, model.loss_curve_, seconds)


def memory_of(name):
    """Measure the MB that ten steps add to this process at their peak, on Linux."""

    def run(graph):
        if name == DENSE:
            return fit_dense(graph, pretrain_iter=5, n_rounds=1)
        return fit(graph, **RECIPES[name] | {"pretrain_iter": 5, "max_iter": 10})

    graph = load_graph("cora")
    run(make_planted_graph(100, 7, n_features=200, words_per_node=9, random_state=0))  # loads code
    return resident_growth(lambda: run(graph))[1]


def memory():
    """Compare peak memory on Cora, each in a process of its own: tracemalloc misses PyTorch's."""
    print_header("Cora", "Peak resident MB")
    for name in (DENSE, *RECIPES):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print_row(name, f"{pool.apply(memory_of, [name]):.0f}")


def step_time(graph, n_steps, **parameters):
    """Time a step, with its share of sampling and of solving P, as a difference of two fits."""

    def seconds(max_iter):
        return timed(lambda: fit(graph, max_iter=max_iter, tol=None, **parameters))[1]

    return (seconds(10 + n_steps) - seconds(10)) / n_steps


def growth():
    """Show how a step and the memory of a fit grow, on planted graphs of degree 20."""
    fit(make_planted_graph(1000, 20, random_state=0), max_iter=2)  # loads code
    print_header("Nodes", "Batch", "ms a step", "Peak MB")
    for batch_size, sizes in [(None, (3000, 10_000, 30_000, 100_000)), (4096, (30_000, 300_000))]:
        for n_nodes in sizes:
            graph = make_planted_graph(n_nodes, 20, random_state=0)
            n_steps = 200 if batch_size or n_nodes <= 10_000 else 40
            peak = peak_memory(lambda: fit(graph, max_iter=2, batch_size=batch_size))  # noqa: B023
            seconds = step_time(graph, n_steps, batch_size=batch_size)
            print_row(n_nodes, batch_size or "whole graph", f"{1000 * seconds:.1f}", f"{peak:.0f}")


def main():
    parts = {part.__name__: part for part in (baseline, memory, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    print_machine()
    for name in parser.parse_args().parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
