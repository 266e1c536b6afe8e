"""The AGCHK and AGC rows of the AGCHK paper's Table 2: python benchmarks/agchk_table.py"""

import argparse

import numpy as np
from measure import (
    load_graph,
    mean_and_spread,
    print_header,
    print_machine,
    print_row,
    scores,
    timed,
)
from scipy.sparse import eye_array

from sparseclust import AGCHK
from sparseclust.metrics import accuracy, macro_f1, nmi

# Scales, thresholds and AGC's orders are the paper's. It leaves the norm open.
SETTINGS = {
    "cora": {"scale": 3.3, "norm": "l2"},
    "citeseer": {"scale": 2, "norm": "l1"},
    "pubmed": {"scale": 8, "norm": "l1"},
    "wiki": {"scale": 0.5, "norm": "l1"},
}
EPSILON = {"cora": 1e-4, "citeseer": 1e-5, "pubmed": 1e-5, "wiki": 1e-5}
AGC_ORDER = {"cora": 12, "citeseer": 55, "pubmed": 60, "wiki": 8}
PUBLISHED = {  # accuracy, NMI, F1, order
    "cora": {"AGCHK": (70.56, 55.44, 67.09, 9), "AGC": (68.92, 53.68, 65.61, 12)},
    "citeseer": {"AGCHK": (68.35, 42.25, 63.89, 9), "AGC": (67.00, 41.13, 62.48, 55)},
    "pubmed": {"AGCHK": (70.82, 32.40, 69.95, 13), "AGC": (69.78, 31.59, 68.72, 60)},
    "wiki": {"AGCHK": (60.13, 55.47, 46.27, 8), "AGC": (47.65, 45.28, 40.36, 8)},
}


def variants(name):
    tuned = SETTINGS[name]
    return {
        "AGCHK": tuned,
        "AGCHK with ε": {**tuned, "epsilon": EPSILON[name]},
        "AGCHK, all columns": {**tuned, "n_components": None},
        "AGCHK, literal rule": {**tuned, "order": "paper"},
        "AGCHK, defaults": {},
        "AGC": {"kernel": "linear", "norm": None, "order": AGC_ORDER[name]},
    }


def run(graph, parameters, seed):
    if parameters.get("kernel") == "linear":  # AGC's released code adds a loop to every node
        graph = graph._replace(adjacency=graph.adjacency + eye_array(len(graph.labels)))
    model = AGCHK(graph.labels.max() + 1, random_state=seed, progress=False, **parameters)
    labels, seconds = timed(lambda: model.fit_predict(graph.features, adjacency=graph.adjacency))
    return [*scores(graph.labels, labels, [accuracy, nmi, macro_f1]), model.order_, seconds]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    print_machine()
    print_header("Graph", "Method", "Accuracy", "NMI", "F1", "Order", "Seconds")
    for name in options.graphs:
        graph = load_graph(name)
        for method, figures in PUBLISHED[name].items():
            print_row(
                name, f"*{method}, published*", *(f"{x:.2f}" for x in figures[:3]), figures[3], ""
            )
        for method, parameters in variants(name).items():
            runs = np.array([run(graph, parameters, seed) for seed in range(options.seeds)])
            order, seconds = np.median(runs[:, 3:], axis=0)
            print_row(name, method, *mean_and_spread(runs[:, :3]), f"{order:g}", f"{seconds:.3f}")


if __name__ == "__main__":
    main()
