"""The distinct texts of a long column, in order of appearance.

Arrow's `dictionary_encode` gives the same, but waits for memory at each row once its table has
outgrown the cache, as it does with the ids of a large graph.
"""

import numpy as np
import pyarrow as pa

from sparseclust.backends.kernels import texts

_STEP = 1 << 15  # rows


def number_texts(cells: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Split texts without nulls into the distinct ones, and each row's place among those.

    Examples
    --------
    >>> values, places = number_texts(pa.chunked_array([["b", "a"], ["b"]]))
    >>> values.to_pylist(), places.tolist()
    (['b', 'a'], [0, 1, 0])
    """
    # Both have room for all rows to differ; pages that are never written take no memory.
    kept = np.empty(cells.nbytes + texts.PADDING, np.uint8)
    kept_bounds = np.zeros(len(cells) + 1, np.int64)
    slots, n_kept = np.zeros(4 * _STEP, np.uint64), 0
    places, n_done = np.empty(len(cells), np.int32), 0
    for batch in pa.table({"text": cells}).to_batches(_STEP):
        if 2 * (n_kept + len(batch)) > len(slots):
            crowded, slots = slots, np.zeros(2 * len(slots), np.uint64)
            texts.move_slots(crowded, slots)
        found, n_done = places[n_done : n_done + len(batch)], n_done + len(batch)
        if len(batch):
            n_kept = texts.number_texts(*_unpack(batch[0]), slots, kept, kept_bounds, n_kept, found)
    parts = kept_bounds[: n_kept + 1], kept[: kept_bounds[n_kept]]
    values = pa.LargeStringArray.from_buffers(n_kept, *map(pa.py_buffer, parts))
    return values.cast(cells.type), places


def _unpack(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Copy out the bytes, with the padding that the kernel reads, and the bounds between texts."""
    _, offsets, content = text.buffers()
    offset_type = np.int64 if text.type == pa.large_string() else np.int32
    bounds = np.frombuffer(offsets, offset_type, text.offset + len(text) + 1)
    bounds = bounds[text.offset :].astype(np.int64)
    used = np.frombuffer(content or b"", np.uint8)[bounds[0] : bounds[-1]]
    return np.append(used, np.zeros(texts.PADDING, np.uint8)), bounds - bounds[0]
