"""The estimators, by the names that `cluster` and the command line take."""

METHODS = {
    "diffusion": "DiffusionClustering",
    "agchk": "AGCHK",
    "egae": "EGAE",
    "relaxed-kmeans": "RelaxedKMeans",
}
