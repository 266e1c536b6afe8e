"""A hash table of texts, which asks for memory well before it reads it.

Texts are bytes end to end, with the `bounds` between them, and `PADDING` spare bytes after the
last. A slot holds the upper half of a text's hash above the text's number plus one; 0 is empty.
"""

import numpy as np

from sparseclust.backends.kernels import simd
from sparseclust.backends.kernels.jit import inlined, kernel

PADDING = 8

_GROUP = 256  # texts whose misses of the cache overlap
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_ONE, _HALF = np.uint64(1), np.uint64(32)
_LOWER = np.uint64(2**32 - 1)


@inlined
def _word(content: np.ndarray, start: int, stop: int) -> np.uint64:
    """Read up to eight bytes as one number. The compiler makes a single load of the loop."""
    word = np.uint64(0)
    for byte in range(8):
        word |= np.uint64(content[np.uint64(start + byte)]) << np.uint64(8 * byte)
    return word << np.uint64(8 * max(start + 8 - stop, 0))


@inlined
def _hash(content: np.ndarray, start: int, stop: int) -> np.uint64:
    mixed = np.uint64(stop - start)
    for first in range(start, stop, 8):
        mixed = (mixed ^ _word(content, first, stop)) * _MIXER
        mixed ^= mixed >> _HALF
    return (mixed * _MIXER) >> _HALF


@inlined
def _are_equal(
    content: np.ndarray, start: int, stop: int, other: np.ndarray, first: int, last: int
) -> bool:
    if stop - start != last - first:
        return False
    for step in range(0, stop - start, 8):
        if _word(content, start + step, stop) != _word(other, first + step, last):
            return False
    return True


@inlined
def _probe(slots: np.ndarray, place: np.uint64, hashed: np.uint64) -> np.uint64:
    """Go from a place to the first slot that is empty or has this hash."""
    mask = np.uint64(len(slots) - 1)
    while slots[place & mask] and slots[place & mask] >> _HALF != hashed:
        place += _ONE
    return place & mask


@inlined
def _number(slot: np.uint64) -> np.int64:
    return np.int64(slot & _LOWER) - 1


@kernel
def number_texts(
    content: np.ndarray,
    bounds: np.ndarray,
    slots: np.ndarray,
    kept: np.ndarray,
    kept_bounds: np.ndarray,
    n_kept: int,
    numbers: np.ndarray,
) -> int:
    """Write each text's place among those kept, keep the new ones, and return the new `n_kept`.

    All arrays must have room for every text to be new; that of `slots` is a power of two.
    """
    hashes, guesses = np.empty(_GROUP, np.uint64), np.empty(_GROUP, np.int64)
    mask, line = np.uint64(len(slots) - 1), simd.zeros(slots, 1)
    for first in range(0, len(numbers), _GROUP):
        count = min(_GROUP, len(numbers) - first)
        # A look-up reads a slot, then bounds, then bytes. Each pass asks for the next of those,
        # at both ends, as they may lie on two cache lines.
        for i in range(count):
            hashes[i] = _hash(content, bounds[first + i], bounds[first + i + 1])
            simd.prefetch(slots, hashes[i] & mask, line)
            simd.prefetch(slots, (hashes[i] + _ONE) & mask, line)
        for i in range(count):
            guesses[i] = max(_number(slots[_probe(slots, hashes[i], hashes[i])]), 0)
            simd.prefetch(kept_bounds, guesses[i], line)
            simd.prefetch(kept_bounds, guesses[i] + 1, line)
        for i in range(count):
            simd.prefetch(kept, kept_bounds[guesses[i]], line)
            simd.prefetch(kept, kept_bounds[guesses[i] + 1] + PADDING - 1, line)
        for i in range(count):
            start, stop = bounds[first + i], bounds[first + i + 1]
            place, number = hashes[i], guesses[i]
            while number >= n_kept or not _are_equal(
                content, start, stop, kept, kept_bounds[number], kept_bounds[number + 1]
            ):
                place = _probe(slots, place, hashes[i])
                if not slots[place]:
                    slots[place] = hashes[i] << _HALF | np.uint64(n_kept + 1)
                    end = kept_bounds[n_kept]
                    for byte in range(stop - start):
                        kept[np.uint64(end + byte)] = content[np.uint64(start + byte)]
                    kept_bounds[n_kept + 1] = end + stop - start
                    n_kept += 1
                number = _number(slots[place])
                place += _ONE
            numbers[first + i] = number
    return n_kept


@kernel
def move_slots(slots: np.ndarray, larger: np.ndarray) -> None:
    """Enter the texts of a table in an empty, larger one."""
    mask = np.uint64(len(larger) - 1)
    for slot in slots:
        if slot:
            place = slot >> _HALF
            while larger[place & mask]:
                place += _ONE
            larger[place & mask] = slot
