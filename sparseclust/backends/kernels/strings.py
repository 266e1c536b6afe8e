"""Numbering the distinct strings of a long column, on the host.

A hash table for a million ids does not fit in cache, so the cost is its misses. Each slot holds a
whole string, which makes one miss a row, and a batch of rows waits for its misses together.
"""

import numpy as np

from sparseclust.backends.kernels.jit import inlined, kernel
from sparseclust.backends.kernels.structure import scramble

_BATCH = 128
_HALF = np.uint64(32)


@inlined
def _word(words: np.ndarray, position: int, n_bytes: int) -> np.uint64:
    """Load up to eight bytes, without reading past the buffer."""
    if n_bytes <= 0:
        return np.uint64(0)
    start = min(position, len(words) - 1)
    word = words[np.uint64(start)] >> np.uint64(8 * (position - start))
    return word & (~np.uint64(0) >> np.uint64(64 - 8 * min(n_bytes, 8)))


@inlined
def _holds(slots: np.ndarray, slot: np.uint64, keys: np.ndarray, row: int) -> bool:
    last = keys.shape[1] - 1
    difference = (slots[slot, last] ^ keys[row, last]) >> _HALF
    for part in range(last):
        difference |= slots[slot, part] ^ keys[row, part]
    return bool(difference == 0)


@kernel
def number_strings(
    offsets: np.ndarray, words: np.ndarray, slots: np.ndarray, count: int, codes: np.ndarray
) -> tuple[int, np.uint64]:
    """Write each string's number to `codes`, counting on from `count`; return the new count.

    ``words[i]`` are the eight bytes from byte ``i`` on. `slots` has a power of two of rows, some
    of which stay empty; a row is a padded string, then a word of its length and its number plus 1.
    The second result means nothing, but keeps the early loads from being optimised away.
    """
    last, mask, touched = slots.shape[1] - 1, np.uint64(len(slots) - 1), np.uint64(0)
    keys, homes = np.empty((_BATCH, last + 1), np.uint64), np.empty(_BATCH, np.uint64)
    for first in range(0, len(codes), _BATCH):
        size = min(_BATCH, len(codes) - first)
        for row in range(size):
            start = np.int64(offsets[first + row])
            length = offsets[first + row + 1] - start
            mixed = np.uint64(length)
            for part in range(last):
                keys[row, part] = _word(words, start + 8 * part, length - 8 * part)
                mixed = scramble(mixed ^ keys[row, part])
            keys[row, last], homes[row] = np.uint64(length) << _HALF, mixed & mask
        for row in range(size):
            touched ^= slots[homes[row], 0] ^ slots[homes[row], last]
        for row in range(size):
            slot = homes[row]
            while slots[slot, last] and not _holds(slots, slot, keys, row):
                slot = (slot + np.uint64(1)) & mask
            if not slots[slot, last]:
                count += 1
                for part in range(last + 1):
                    slots[slot, part] = keys[row, part]
                slots[slot, last] |= np.uint64(count)
            codes[first + row] = np.int32(slots[slot, last]) - 1
    return count, touched
