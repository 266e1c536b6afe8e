"""Cluster a generated graph, offline: ``python -m sparseclust.demo``."""

import sys

import numpy as np

from sparseclust import AGCHK, datasets, linalg, metrics


def main() -> None:
    """Show what the graph adds to the features."""
    print("The first run compiles kernels, which takes a few seconds.", file=sys.stderr)
    A, X, classes = datasets.make_planted_graph(5000, n_clusters=5, random_state=0)
    print(f"A planted graph: {len(X)} nodes, {A.nnz // 2} edges, {X.shape[1]} features")
    model = AGCHK(n_clusters=5, random_state=0).fit(X, adjacency=A)
    print(f"AGCHK chose order {model.order_}; cluster sizes: {np.bincount(model.labels_)}")
    blind = linalg.kmeans(X, 5, random_state=0).labels
    for method, labels in (("AGCHK", model.labels_), ("k-means on the features", blind)):
        print(f"{method}: accuracy {metrics.accuracy(classes, labels):.1%}")


if __name__ == "__main__":
    main()
