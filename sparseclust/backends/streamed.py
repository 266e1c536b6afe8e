"""Dense features that are read a few rows at a time, and never held or copied whole."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

Step = Callable[[np.ndarray], Any]


@dataclass(frozen=True)
class StreamedRows:
    """An array in memory, in a file or on Dask workers, with steps to apply to what is read."""

    source: Any
    n_columns: int
    dtype: np.dtype
    steps: tuple[Step, ...] = ()

    @classmethod
    def of(cls, source: Any) -> StreamedRows:
        """Stream a two-dimensional array as it is."""
        return cls(source, source.shape[1], source.dtype)

    def then(self, step: Step) -> StreamedRows:
        """Add a step on the host, which must treat rows independently."""
        empty = step(np.empty((0, self.n_columns), self.dtype))
        return StreamedRows(self.source, empty.shape[1], empty.dtype, (*self.steps, step))

    def reading(self, source: Any) -> StreamedRows:
        """Apply the same steps to other rows."""
        return replace(self, source=source)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        """Read some rows."""
        part = np.asarray(self.source[rows])
        for step in self.steps:
            part = step(part)
        return part

    def __len__(self) -> int:
        return self.source.shape[0]

    @property
    def shape(self) -> tuple[int, int]:
        """The shape after all steps."""
        return len(self), self.n_columns

    @property
    def size(self) -> int:
        """The cells that a pass goes through."""
        return len(self) * max(self.source.shape[1], self.n_columns)
