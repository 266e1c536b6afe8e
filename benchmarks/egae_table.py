"""EGAE's scores: python benchmarks/egae_table.py {defaults,paper,readings,ablation,alpha,others}"""

import argparse

import numpy as np
from measure import load_graph, mean_and_spread, print_header, print_machine, print_row, scores
from sklearn.metrics import adjusted_rand_score

from sparseclust import EGAE, RelaxedKMeans
from sparseclust.backends import open_backend
from sparseclust.egae import PAPER_RECIPE
from sparseclust.egae.inputs import Signals, in_units
from sparseclust.features.reduction import Reduction
from sparseclust.features.streaming import read_features
from sparseclust.graph.normalization import mean_weight, without_loops
from sparseclust.metrics import accuracy, nmi
from sparseclust.validation import check_adjacency

PUBLISHED = {  # Table II: accuracy, NMI and ARI, of the full model and with alpha = 0
    "cora": [(72.42, 53.96, 47.22), (69.31, 51.16, 44.81)],
    "citeseer": [(67.42, 41.18, 43.18), (58.38, 33.46, 30.89)],
    "wiki": [(51.52, 48.03, 33.07), (44.47, 41.92, 25.92)],
}
PAPER_L1 = {"wiki": 1e-4}  # and 1e-3 elsewhere
RELEASE_SCHEDULE = {"pretrain_iter": 10, "max_iter": 210, "inner_iter": 4, "learning_rate": 4e-4}
TUNING = [*PUBLISHED, "pubmed"]  # the graphs whose labels guided the choice of the defaults
OTHERS = [
    *("acm", "dblp", "amazon_photo", "coauthor_cs"),
    *("blogcatalog", "facebook_pages", "wisconsin", "starmap_bz5"),
]
METRICS = [accuracy, nmi, adjusted_rand_score]


def egae(**parameters):
    def cluster(graph, seed):
        model = EGAE(graph.labels.max() + 1, random_state=seed, progress=False, **parameters)
        return model.fit_predict(graph.features, adjacency=graph.adjacency)

    return cluster


def paper_l1(name):
    return PAPER_L1.get(name, PAPER_RECIPE["l1"])


def as_published(name, **changes):
    return egae(**{**PAPER_RECIPE, "l1": paper_l1(name), **changes})


def without_weights(method):
    return lambda graph, seed: method(graph._replace(adjacency=graph.adjacency.sign()), seed)


def heat_filter_alone(scale=EGAE().scale):  # noqa: B008
    """Cluster the filtered features; at the default scale, their P is what warms EGAE."""

    def cluster(graph, seed):
        edges = without_loops(check_adjacency(graph.adjacency))
        rng = np.random.default_rng(seed)
        with open_backend() as backend:
            features = read_features(backend, graph.features, "X")
            _, prepared = Reduction.fit(backend, features, EGAE().n_components, rng)
            edges = in_units(edges, mean_weight(edges), backend.dtype)
            smooth = backend.normalize_rows(Signals.of(backend, edges, prepared, scale)[1])
        return RelaxedKMeans(graph.labels.max() + 1, random_state=seed).fit_predict(smooth)

    return cluster


def runs(method, graph, seeds):
    return np.array([scores(graph.labels, method(graph, seed), METRICS) for seed in range(seeds)])


def brief(results):
    return "/".join(f"{mean:.1f}" for mean in results.mean(axis=0)[:2])


def defaults(names, seeds):
    """Table II, for the defaults."""
    print_header("Graph", "Method", "Accuracy", "NMI", "ARI")
    for name in names or TUNING:
        print_row(name, "Defaults", *mean_and_spread(runs(egae(), load_graph(name), seeds)))


def paper(names, seeds):
    """Table II, for the paper's recipe."""
    print_header("Graph", "Method", "Accuracy", "NMI", "ARI")
    for name in names or PUBLISHED:
        graph = load_graph(name)
        variants = {"EGAE": as_published(name), "alpha = 0": as_published(name, max_iter=200)}
        for (title, method), figures in zip(variants.items(), PUBLISHED[name], strict=True):
            print_row(name, f"*{title}, published*", *figures)
            print_row(name, title, *mean_and_spread(runs(method, graph, seeds)))


def readings(names, seeds):
    """Table II, for the paper's recipe with one thing changed."""
    print_header("Graph", "Change", "Accuracy", "NMI", "ARI")
    for name in names or PUBLISHED:
        graph = load_graph(name)
        variants = {
            "The release's schedule": as_published(name, **RELEASE_SCHEDULE),
            "Ten times `l1`": as_published(name, l1=10 * paper_l1(name)),
        }
        if np.ptp(graph.adjacency.data):
            variants["No weights"] = without_weights(as_published(name))
            variants["No weights, alpha = 0"] = without_weights(as_published(name, max_iter=200))
        for title, method in variants.items():
            print_row(name, title, *mean_and_spread(runs(method, graph, seeds)))


def best_filter(graph, seeds):
    """Pick the filter's scale with the labels, which a user cannot."""
    results = [runs(heat_filter_alone(scale), graph, seeds) for scale in (1, 2, 4, 8, 16, 40)]
    return max(results, key=lambda result: result[:, 1].mean())


def compare(methods, names, seeds):
    graphs = [load_graph(name) for name in names]
    print_header("Accuracy/NMI", *names)
    for title, method in methods.items():
        print_row(title, *(brief(runs(method, graph, seeds)) for graph in graphs))
    tuned = (brief(best_filter(graph, seeds)) for graph in graphs)
    print_row("The heat filter alone, scale tuned with labels", *tuned)


def before_and_after():
    return {
        "Defaults": egae(),
        "Starting point, `max_iter=0`": egae(max_iter=0),
        "The heat filter alone": heat_filter_alone(),
    }


def ablation(names, seeds):
    """The defaults with one part taken out."""
    parts = [{"noise": 0}, {"scale": None}, {"warm_iter": 0}, {"alpha": 0}, {"l1": 0}]
    removals = {"`{}={}`".format(*next(iter(part.items()))): egae(**part) for part in parts}
    compare(before_and_after() | removals, names or TUNING, seeds)


def others(names, seeds):
    """The defaults on further graphs."""
    compare(before_and_after(), names or OTHERS, seeds)


def alpha(names, seeds):
    """Fig. 7. The paper's recipe takes the sampled loss here, for speed."""
    graphs = {name: load_graph(name) for name in names or PUBLISHED}
    print_header("alpha", *(f"{name}, {kind}" for kind in ("paper", "defaults") for name in graphs))
    for value in 10.0 ** np.arange(-2, 6):
        cases = [
            (as_published(name, alpha=value, reconstruction="sampled"), name) for name in graphs
        ]
        cases += [(egae(alpha=value), name) for name in graphs]
        print_row(
            f"{value:g}", *(brief(runs(method, graphs[name], seeds)) for method, name in cases)
        )


def main():
    parts = {part.__name__: part for part in (defaults, paper, readings, ablation, alpha, others)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, default="defaults")
    parser.add_argument("--graphs", nargs="+")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    print_machine()
    parts[options.part](options.graphs, options.seeds)


if __name__ == "__main__":
    main()
