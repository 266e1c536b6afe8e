"""DiffusionClustering: a method that chooses its own settings by predicting hidden data."""

from sparseclust.diffusion.estimator import DiffusionClustering, NoStructureWarning

__all__ = ["DiffusionClustering", "NoStructureWarning"]
