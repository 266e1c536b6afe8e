"""The CuPy backend: cuSPARSE for sparse products, and the generic operations for the rest."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from sparseclust.backends.base import Array, Backend, Sparse

_INSTALL = "Install the 'cuda12' or 'cuda13' extra of sparseclust, whichever matches the driver."


class CupyBackend(Backend):
    """Compute on the current CUDA device."""

    def __init__(self, dtype: DTypeLike = "float32", n_threads: int | None = None) -> None:
        super().__init__(dtype, n_threads)
        self.xp = self._load("cupy")
        try:
            n_devices, reason = self.xp.cuda.runtime.getDeviceCount(), "none is visible"
        except RuntimeError as error:
            n_devices, reason = 0, str(error)
        if n_devices == 0:
            raise RuntimeError(f"CuPy found no usable CUDA device: {reason}. {_INSTALL}")
        self._cusparse = self._load("cupyx.cusparse")
        self._csr_matrix = self._load("cupyx.scipy.sparse").csr_matrix

    def _load(self, module: str) -> Any:
        try:
            return import_module(module)
        except ImportError as error:
            raise ImportError(
                f"backend='cupy' needs CuPy, but {module} failed to import. {_INSTALL}"
            ) from error

    @contextmanager
    def activate(self) -> Iterator[None]:
        try:
            yield
        except self.xp.cuda.memory.OutOfMemoryError as error:
            raise MemoryError(
                f"The GPU ran out of memory ({error}). Use backend='cpu', or fewer columns."
            ) from None

    def available_memory(self) -> float:
        free, _ = self.xp.cuda.runtime.memGetInfo()
        return free + self.xp.get_default_memory_pool().free_bytes()

    def to_host(self, array: Array) -> np.ndarray:
        return self.xp.asnumpy(array)

    def sparse(self, matrix: csr_array) -> Sparse:
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        indices = (part.astype(np.int32, copy=False) for part in (matrix.indices, matrix.indptr))
        parts = tuple(self.asarray(part) for part in (matrix.data, *indices))
        placed = self._csr_matrix(parts, shape=matrix.shape)
        placed.has_canonical_format = True  # cuSPARSE needs it, and would check on the device
        return placed

    def multiply(self, matrix: Sparse, block: Array) -> Array:
        # CuPy hands cuSPARSE Fortran arrays only. The transpose of a C array is one, without a
        # copy, and keeps the rows that the product gathers contiguous.
        rows = self.xp.ascontiguousarray(block, dtype=self.dtype)
        return self.xp.ascontiguousarray(self._cusparse.spmm(matrix, rows.T, transb=True))
