"""The estimators that the shared suites run through. List each new one here."""

from sparseclust import AGCHK, EGAE, DiffusionClustering, RelaxedKMeans

ESTIMATORS = [
    AGCHK(max_order=4),
    EGAE(layer_sizes=(64, 32), max_iter=20, warm_iter=10),
    DiffusionClustering(),
    RelaxedKMeans(),
]
