"""Blocks that are dealt out by columns, for sparse products.

A filter treats columns independently: a worker that holds the matrix and a stripe of all rows
needs nothing from the others, however many steps it takes.
"""

from functools import cached_property
from operator import getitem

import numpy as np
from distributed import Future

from sparseclust.backends.cluster.shards import Sharded, Workers, split
from sparseclust.backends.cpu.memory import aligned_empty

_LINE = 16  # float32 columns in a cache line; gathering a narrower row costs no less


class Striped(Sharded):
    """A block in ranges of columns. It is dealt back by rows only once those are asked for."""

    def __init__(
        self, workers: Workers, stripes: list[Future], shape: tuple[int, int], dtype: np.dtype
    ) -> None:
        self._workers, self.stripes, self.shape, self.dtype = workers, stripes, shape, dtype

    @cached_property
    def futures(self) -> list[Future]:  # type: ignore[override]
        """The ranges of rows, which then replace the stripes."""
        submit, stripes, self.stripes = self._workers.submit, self.stripes, []
        return [
            submit(at, np.hstack, [submit(i, getitem, one, rows) for i, one in enumerate(stripes)])
            for at, rows in enumerate(self._workers.ranges(len(self)))
        ]


def stripes_of(workers: Workers, block: Sharded | np.ndarray) -> list[Future]:
    """Deal a block out by columns, in whole cache lines, unless it is so already."""
    if isinstance(block, Striped) and block.stripes:
        return block.stripes
    n_lines = -(-block.shape[1] // _LINE)
    stripes = []
    for position, lines in enumerate(split(n_lines, len(workers.slots))):
        columns = np.s_[:, lines.start * _LINE : lines.stop * _LINE]
        parts = workers.map(lambda rows, columns=columns: rows[columns], block)
        stripes.append(workers.submit(position, _stack, parts))
    return stripes


def _stack(parts: list[np.ndarray]) -> np.ndarray:
    shape = sum(map(len, parts)), parts[0].shape[1]
    return np.concatenate(parts, out=aligned_empty(shape, parts[0].dtype))
