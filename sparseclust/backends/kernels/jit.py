"""How kernels are compiled."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numba.core import event

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


class _CompilationNotice(event.Listener):
    """Says why the program waits, the first time that a kernel is not in the cache."""

    was_given = False

    def on_start(self, started: event.Event) -> None:
        if not self.was_given and started.data["dispatcher"].__module__.startswith(__package__):
            self.was_given = True
            print("sparseclust: compiling kernels for this machine, once...", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first call, release the GIL, and cache on disk where a folder is writable."""
    try:
        return njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:
        return njit(**_OPTIONS, **options)(function)


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel whose sums may be reordered, so that they vectorise."""
    return kernel(function, fastmath={"reassoc", "contract"})  # full fastmath blinds isnan


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a piece of a kernel that allocates nothing, to be merged into its callers."""
    # Without the runtime, passing an array costs no reference counting.
    bare: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return njit(forceinline=True, **_OPTIONS, **bare)(function)


def read_only(array: np.ndarray) -> np.ndarray:
    """View an input as contiguous and read-only, so that one compilation serves all callers."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
