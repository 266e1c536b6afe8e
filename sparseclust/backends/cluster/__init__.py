"""The Dask backend. Importing it imports Dask."""

from sparseclust.backends.cluster.backend import DaskBackend

__all__ = ["DaskBackend"]
