"""Where the arithmetic runs. Only this package knows numba or a device."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from numpy.typing import DTypeLike

from sparseclust.backends.base import Array, Backend, Sparse
from sparseclust.backends.cpu import CpuBackend
from sparseclust.backends.cuda import CupyBackend
from sparseclust.backends.threads import serial_blas
from sparseclust.parameters import check_choice

__all__ = ["Array", "Backend", "BackendChoice", "Sparse", "open_backend"]

BackendChoice = str | type[Backend]

_BACKENDS: dict[str, type[Backend]] = {"cpu": CpuBackend, "cupy": CupyBackend}


@contextmanager
def open_backend(
    choice: BackendChoice = "cpu",
    dtype: DTypeLike = "float32",
    n_threads: int | None = None,
    *,
    uses_blas: bool = True,
) -> Iterator[Backend]:
    """Provide a backend, given by name or as a class, for the length of one computation."""
    if not isinstance(choice, type):
        check_choice("backend", choice, _BACKENDS)
        choice = _BACKENDS[choice]
    backend = choice(dtype, n_threads)
    with backend.activate(), serial_blas() if uses_blas else nullcontext():
        yield backend
