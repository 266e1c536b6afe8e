"""Errors for libraries that the plain install lacks."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(purpose: str, extra: str = "app") -> Iterator[None]:
    """Wrap imports, so that a missing library is reported with the extra that brings it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "sparseclust").startswith("sparseclust"):
            raise
        raise ModuleNotFoundError(
            f"{purpose} needs {error.name}, which comes with the '{extra}' extra: "
            f'run pip install ".[{extra}]" in the folder of sparseclust.',
            name=error.name,
        ) from error
