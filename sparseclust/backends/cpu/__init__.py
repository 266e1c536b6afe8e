"""The CPU backend: numba kernels and BLAS, over ranges of rows on a thread pool."""

from sparseclust.backends.cpu.backend import CpuBackend

__all__ = ["CpuBackend"]
