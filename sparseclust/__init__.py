"""Cluster graphs whose nodes have features.

Names are imported on first use, so ``import sparseclust`` loads no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparseclust import datasets, linalg, metrics, plot
    from sparseclust.agchk import AGCHK
    from sparseclust.analysis import cluster
    from sparseclust.diffusion import DiffusionClustering
    from sparseclust.egae import EGAE
    from sparseclust.io.model_file import load, save
    from sparseclust.relaxed_kmeans import RelaxedKMeans

__all__ = [
    "AGCHK",
    "EGAE",
    "DiffusionClustering",
    "RelaxedKMeans",
    "cluster",
    "datasets",
    "linalg",
    "load",
    "metrics",
    "plot",
    "save",
]

_HOMES = {
    "AGCHK": "agchk",
    "DiffusionClustering": "diffusion",
    "EGAE": "egae",
    "RelaxedKMeans": "relaxed_kmeans",
    "cluster": "analysis",
    "load": "io.model_file",
    "save": "io.model_file",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
