"""Sparse linear algebra for graphs: spectral filters, truncated SVD and k-means.

The functions named here validate their input and return NumPy arrays. The submodules hold the same
algorithms on a backend's own arrays, for the estimators.
"""

from sparseclust.linalg.filters import heat_filter, spectral_filter
from sparseclust.linalg.lloyd import kmeans
from sparseclust.linalg.svd import randomized_svd
from sparseclust.linalg.thresholded import heat_kernel

__all__ = ["heat_filter", "heat_kernel", "kmeans", "randomized_svd", "spectral_filter"]
