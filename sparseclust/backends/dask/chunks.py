"""Passes over dense features on Dask workers.

A chunk of the features is read for one task and dropped after it, so they are never all held.
"""

import mmap
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from dask import array as da
from dask import delayed
from distributed import Future

from sparseclust.backends.dask.shards import Sharded
from sparseclust.backends.dask.workers import Workers, file_stamp, split
from sparseclust.backends.streamed import StreamedRows

_CHUNK_BYTES = 1 << 25


@dataclass(frozen=True)
class MappedFile:
    """A memory-mapped array that travels as its path, so that workers read it themselves."""

    path: str
    dtype: np.dtype
    offset: int
    shape: tuple[int, ...]
    order: Any
    stamp: tuple[int, int] | None
    ndim = 2

    @classmethod
    def of(cls, array: np.memmap) -> MappedFile:
        """Describe the file that is now at the path of a map."""
        path, order = str(array.filename), "C" if array.flags.c_contiguous else "F"
        return cls(path, array.dtype, array.offset, array.shape, order, file_stamp(path))

    def __getitem__(self, index: Any) -> np.ndarray:
        self._check()
        mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)
        part = np.array(mapped[index])  # a map that stayed open would count as the worker's memory
        self._check()
        return part

    def _check(self) -> None:
        if file_stamp(self.path) != self.stamp:
            raise RuntimeError(f"{self.path} was changed or removed while workers were reading it.")


def chunk_by_rows(workers: Workers, source: Any) -> da.Array:
    """Chunk features by whole rows, so that the chunks nest in the workers' ranges."""
    heights = [
        chunk.stop - chunk.start
        for rows in workers.ranges(source.shape[0])
        for chunk in _chunks(rows, source)
    ]
    sizes = (tuple(heights), (source.shape[1],))
    if isinstance(source, da.Array):
        return source.rechunk(sizes, method="tasks")
    lazily = partial(da.from_array, chunks=sizes, name=False, meta=np.empty((0, 0), source.dtype))
    if _is_whole_file(source):
        file = MappedFile.of(source)
        if workers.can_read(file.path) and _still_holds(file, source):
            return lazily(file)
    array = np.asarray(source)
    path = workers.spool(partial(np.save, arr=array))
    sent = array if path is None else MappedFile.of(np.load(path, mmap_mode="r"))
    return workers.client.persist(lazily(sent))  # or each pass would fetch it again


def map_chunks(
    workers: Workers,
    function: Callable[..., Any],
    combine: Callable[[list[Any]], Any],
    features: StreamedRows,
    *blocks: Sharded | np.ndarray,
) -> list[Future]:
    """Call ``function(chunk, *same rows of blocks)``, and `combine` the results of each range."""
    steps, chunks = features.reading(None), iter(features.source.to_delayed().ravel())
    task = delayed(lambda chunk, *rest: function(steps.reading(chunk), *rest))

    def rows_of(block: Sharded | np.ndarray, position: int, rows: slice, chunk: slice) -> Any:
        if isinstance(block, Sharded):
            return delayed(getitem)(block.futures[position], chunk)
        return block[rows][chunk]

    results = [
        delayed(combine)(
            [
                task(next(chunks), *(rows_of(block, position, rows, chunk) for block in blocks))
                for chunk in _chunks(rows, features.source)
            ]
        )
        for position, rows in enumerate(workers.ranges(len(features)))
    ]
    return workers.client.compute(results)


def _chunks(rows: slice, source: Any) -> list[slice]:
    """Split a range of rows, counting from its start."""
    n_rows = rows.stop - rows.start
    return split(n_rows, -(-n_rows * source.shape[1] * source.dtype.itemsize // _CHUNK_BYTES))


def _is_whole_file(array: Any) -> bool:
    """Tell a memory map from a view or a private copy, whose path and offset would mislead."""
    return (
        isinstance(array, np.memmap)
        and isinstance(array.base, mmap.mmap)
        and array.filename is not None
        and array.mode != "c"
    )


def _still_holds(file: MappedFile, array: np.memmap) -> bool:
    """Tell whether a path leads to what was mapped: a map outlives the replacement of its file."""
    status = Path(file.path).stat()
    if status.st_size < array.offset + array.nbytes:
        return False
    if status.st_ctime < psutil.Process().create_time():  # the file was there before any map
        return True
    parts = _chunks(slice(0, len(array)), array)
    return all(file[rows].tobytes() == array[rows].tobytes() for rows in parts)
