"""Arrays that live on Dask workers, and the tasks that make them.

Every shard is the result of a task, never scattered data, so the scheduler can make it again when
its worker is lost.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from distributed import Client, Future, get_client

from sparseclust.backends.cpu import ranges

_SHARD_ROWS = 1 << 18  # a task on so many rows outlasts its scheduling


@dataclass(eq=False, repr=False)
class Sharded:
    """An array in ranges of rows, one future each."""

    futures: list[Future]
    shape: tuple[int, ...]
    dtype: np.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> NoReturn:
        raise TypeError("A mapped function must take tall blocks as arguments, not capture them.")


class Workers:
    """The current client's workers, and how rows are shared among them."""

    def __init__(self) -> None:
        try:
            self.client: Client = get_client()
        except ValueError as error:
            raise RuntimeError(
                "backend='dask' runs on the current client, but there is none. Create a "
                "distributed.Client first."
            ) from error
        if not (threads := self.client.nthreads()):
            raise RuntimeError("The Dask cluster has no workers yet: call client.wait_for_workers.")
        self.slots = [address for address in sorted(threads) for _ in range(threads[address])]

    def submit(self, position: int, function: Callable[..., Any], *arguments: Any) -> Future:
        """Start a task. Tasks of one position share a worker, unless that one is gone."""
        worker = self.slots[position % len(self.slots)]
        return self.client.submit(
            function, *arguments, pure=False, workers=[worker], allow_other_workers=True
        )

    def map(self, function: Callable[..., Any], *blocks: Sharded | np.ndarray) -> list[Future]:
        """Start a task on each range of rows of the blocks."""
        shards = zip(*map(self._shards, blocks), strict=True)
        return [self.submit(position, function, *parts) for position, parts in enumerate(shards)]

    def ranges(self, n_rows: int) -> list[slice]:
        """Split rows among the threads. Arrays of equal length are split alike."""
        n_rounds = -(-n_rows // (_SHARD_ROWS * len(self.slots)))
        return split(n_rows, n_rounds * len(self.slots))

    def _shards(self, block: Sharded | np.ndarray) -> list[Any]:
        if isinstance(block, Sharded):
            return block.futures
        return [block[rows] for rows in self.ranges(len(block))]


def split(length: int, count: int) -> list[slice]:
    """Split evenly into at most `count` parts, none of them empty."""
    return [slice(*ends) for ends in ranges.split(length, min(count, length))]
