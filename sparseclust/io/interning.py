"""The distinct values of a column."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparseclust.backends.kernels.jit import read_only
from sparseclust.backends.kernels.strings import number_strings

_MIN_ROWS = 2_000_000  # below this, Arrow is done before a kernel is compiled
_MAX_BYTES = 56  # a slot holds the longest string
_STEP = 1 << 18


def distinct(cells: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Split a column into its values, in order of appearance, and each row's place among them."""
    if not len(cells):
        return pa.array([], cells.type), np.empty(0, np.int32)
    is_plain = cells.type in (pa.string(), pa.large_string()) and not cells.null_count
    if is_plain and len(cells) >= _MIN_ROWS:
        longest = pc.max(pc.binary_length(cells)).as_py()
        if longest <= _MAX_BYTES:
            return distinct_strings(cells, longest)
    parts = cells.dictionary_encode(null_encoding="encode").chunks
    return parts[-1].dictionary, np.concatenate([part.indices.to_numpy() for part in parts])


def distinct_strings(cells: pa.ChunkedArray, longest: int) -> tuple[pa.Array, np.ndarray]:
    """Do `distinct` for short strings without nulls, several times as fast as Arrow."""
    slots = np.zeros((0, (longest + 7) // 8 + 1), np.uint64)
    codes, found, count, done = np.empty(len(cells), np.int32), [cells.chunk(0)[:0]], 0, 0
    for chunk in cells.chunks:
        for part in (chunk[start : start + _STEP] for start in range(0, len(chunk), _STEP)):
            if (needed := count + len(part)) > 0.7 * len(slots):
                slots = np.zeros((1 << (3 * needed).bit_length(), slots.shape[1]), np.uint64)
                _number(pa.concat_arrays(found), slots, 0, np.empty(count, np.int32))
            numbers = codes[done : done + len(part)]
            before, count, done = count, _number(part, slots, count, numbers), done + len(part)
            rows = np.flatnonzero(numbers >= before)
            examples = np.empty(count - before, np.int64)
            examples[numbers[rows] - before] = rows
            found.append(part.take(examples))
    return pa.concat_arrays(found), codes


def _number(strings: pa.Array, slots: np.ndarray, count: int, codes: np.ndarray) -> int:
    _, bounds, content = strings.buffers()
    offsets = np.frombuffer(bounds, np.int32 if strings.type == pa.string() else np.int64)
    if content.size < 16:  # the kernel loads whole words
        content = content.to_pybytes().ljust(16)
    words = np.ndarray(len(content) - 7, "<u8", content, strides=(1,))
    words.flags.writeable = False
    return number_strings(read_only(offsets[strings.offset :]), words, slots, count, codes)[0]
