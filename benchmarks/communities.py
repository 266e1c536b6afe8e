"""Graphs alone, beside Leiden and PLM: python benchmarks/communities.py [TABLE ...]"""

from functools import partial

import networkit
import numpy as np
from diffusion_graphs import get_graph, run_leiden, to_igraph
from measure import print_header, print_row, run_tables, scores, timed
from scipy.sparse import csr_array, triu

from sparseclust import DiffusionClustering
from sparseclust.datasets import LabelledGraph, make_planted_graph
from sparseclust.metrics import ari, nmi
from sparseclust.validation import check_adjacency

REAL = ["coauthor_cs", "facebook_pages", "cora_subelj", "com_amazon_small"]


def to_networkit(adjacency):
    edges = triu(check_adjacency(adjacency), 1).tocoo()
    network = networkit.Graph(adjacency.shape[0])
    network.addEdges((edges.row.astype(np.uint64), edges.col.astype(np.uint64)))
    return network


def run_plm(network, seed):
    networkit.setSeed(seed, False)
    return np.array(networkit.community.PLM(network).run().getPartition().getVector())


def run_default(adjacency, seed):
    return DiffusionClustering(random_state=seed).fit(adjacency=adjacency).labels_


METHODS = {  # each peer's own graph is built before the clock starts
    "Leiden": (to_igraph, run_leiden),
    "PLM": (to_networkit, run_plm),
    "Default": (check_adjacency, run_default),
}


def compare(graphs, seeds):
    print_header(
        "Graph", "Nodes", *(f"{name}{x}" for name in METHODS for x in (", s", ", NMI/ARI"))
    )
    for title, graph in graphs:
        cells = []
        for build, method in METHODS.values():
            network = build(graph.adjacency)
            runs = [timed(partial(method, network, seed)) for seed in seeds]
            quality = np.mean([scores(graph.labels, labels, [nmi, ari]) for labels, _ in runs], 0)
            cells += [f"{np.median([x for _, x in runs]):.2f}", "{:.0f}/{:.0f}".format(*quality)]
        print_row(title, f"{len(graph.labels):,}", *cells)


def planted_graphs(*designs):
    for n_nodes, n_clusters, homophily in designs:
        options = {"degree": 12, "homophily": homophily, "degree_exponent": 2.5, "n_features": 1}
        graph = make_planted_graph(n_nodes, n_clusters, random_state=0, **options)
        yield f"{n_clusters:,} planted at homophily {homophily}", graph


def tiled_graph(name, n_nodes=320_000, mixing=0.05):
    """Repeat a real graph, lead a share of the edges into another copy, and shuffle the nodes."""
    graph, rng = get_graph(name), np.random.default_rng(0)
    edges, size = triu(check_adjacency(graph.adjacency), 1).tocoo(), len(graph.labels)
    n_copies = -(-n_nodes // size)
    own = np.repeat(np.arange(n_copies), edges.nnz)
    other = np.where(rng.random(len(own)) < mixing, rng.integers(n_copies, size=len(own)), own)
    places = rng.permutation(n_copies * size).reshape(n_copies, size)
    ends = places[own, np.tile(edges.row, n_copies)], places[other, np.tile(edges.col, n_copies)]
    labels = np.empty(places.size, int)
    labels[places] = np.where(graph.labels < 0, -1, graph.labels + size * np.c_[:n_copies])
    adjacency = csr_array((np.ones(len(own), np.float32), ends), (places.size,) * 2)
    return LabelledGraph(adjacency, None, labels)


def real(seeds):
    compare(((name, get_graph(name)) for name in REAL), seeds)


def tiled(seeds):
    compare(((f"Copies of {name}", tiled_graph(name)) for name in REAL), seeds)


def planted(seeds):
    designs = (300_000, 20, 0.7), (300_000, 3000, 0.7), (1_000_000, 20, 0.7), (1_000_000, 1000, 0.7)
    compare(planted_graphs(*designs), seeds)


def largest(seeds):
    compare(planted_graphs((10_000_000, 10_000, 0.8)), seeds)


if __name__ == "__main__":
    run_tables(__doc__, real, tiled, planted, largest)
