"""Columns of cells, which know where in their file each row was."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparseclust.backends import threads
from sparseclust.io.account import listed, quoted
from sparseclust.io.numbering import number_texts

type Cells = pa.ChunkedArray

_N_STRETCHES = 40
_MIN_THREADED_ROWS = 50_000
_MANY_TEXTS = 300_000  # with fewer, Arrow's hash table stays in cache


def name_key(name: object) -> str:
    """Reduce a column name to what matters when names are compared."""
    return " ".join(unicodedata.normalize("NFC", str(name)).casefold().split())


@lru_cache(1 << 16)  # a wide table is searched several times
def bare_name(name: str) -> str:
    """Keep only a name's letters and digits, so that ``Node ID`` equals ``node_id``."""
    return re.sub(r"[\W_]", "", name.casefold())


@dataclass(frozen=True)
class Table:
    """Named columns of equal length. Those from text files hold text, with "" for a blank."""

    origin: str
    names: list[str]  # empty while the header is undecided; "" for a column without a name
    columns: list[Cells]
    separator: str = ","
    locate: Callable[[int], str] = field(default=lambda row: f"row {row + 1}", repr=False)
    preamble: str = ""  # the comments above it
    # Each column's number in the file, from the start and from the end, once some are left out.
    numbers: tuple[tuple[int, ...], ...] = ()

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def place(self, row: int) -> str:
        """Name the file and line of a row, for a message."""
        return f"{self.origin}, {self.locate(row)}"

    def label(self, column: int) -> str:
        """Name a column, by its number if it has no name."""
        return self.names[column] or f"column {self.numbers_of(column)[0]}"

    def numbers_of(self, column: int) -> tuple[int, ...]:
        """Give the numbers by which a user can name a column, such as 3 and -1."""
        return self.numbers[column] if self.numbers else (column + 1, column - len(self.columns))

    def row(self, row: int) -> list[str]:
        """Give the cells of one row, as trimmed text."""
        return [str(column[row].as_py() or "").strip() for column in self.columns]

    def find(self, name: str) -> int:
        """Find a column by name in any letter case, or by its number in the file."""
        keys = [name_key(self.label(column)) for column in range(len(self.names))]
        if name in self.names:
            return self.names.index(name)
        if name_key(name) in keys:
            return keys.index(name_key(name))
        for column in range(len(keys)):
            if str(name) in map(str, self.numbers_of(column)):
                return column
        known = listed(map(self.label, range(len(keys))), 12)
        raise ValueError(f"{self.origin} has no column {quoted(name)}; it has {known}.")

    def named(self, choices: Collection[str]) -> list[int]:
        """Find the columns whose bare names are among `choices`."""
        return [column for column, name in enumerate(self.names) if bare_name(name) in choices]

    def head(self, count: int) -> Table:
        """Keep the first rows."""
        return replace(self, columns=[column[:count] for column in self.columns])

    def sample(self, count: int) -> Table:
        """Keep about `count` rows, in stretches from the top to the bottom."""
        if len(self) <= count:
            return self
        size = count // _N_STRETCHES
        starts = np.linspace(0, len(self) - size, _N_STRETCHES).astype(int)
        columns = [
            pa.chunked_array([x for start in starts for x in cells.slice(start, size).chunks])
            for cells in self.columns
        ]
        return replace(self, columns=columns)

    def skip(self, count: int) -> Table:
        """Leave out the first rows."""
        locate, columns = self.locate, [column[count:] for column in self.columns]
        return replace(self, columns=columns, locate=lambda row: locate(row + count))

    def take(self, rows: np.ndarray) -> Table:
        """Pick rows; -1 gives a blank one."""
        locate, positions = self.locate, blank_if_absent(rows)
        columns = [column.take(positions) for column in self.columns]
        return replace(self, columns=columns, locate=lambda row: locate(int(rows[row])))

    def with_columns(self, columns: list[int]) -> Table:
        """Pick columns, which keep their names and numbers."""
        return replace(
            self,
            names=[self.names[column] for column in columns],
            columns=[self.columns[column] for column in columns],
            numbers=tuple(map(self.numbers_of, columns)),
        )


def map_parts[Found](
    function: Callable[[Any], Found], parts: Sequence[Any], n_rows: int
) -> list[Found]:
    """Work on each part of a job, such as a column, on threads if the table is long enough."""
    n_threads = threads.default_count() if n_rows > _MIN_THREADED_ROWS else 1
    return threads.run(function, parts, n_threads)


def blank_if_absent(rows: np.ndarray) -> pa.Array:
    """Convert rows for Arrow's `take`, so that -1 gives a blank cell."""
    return pa.array(rows, mask=rows < 0)


def is_text(cells: Any) -> bool:
    """Tell whether a column holds strings."""
    return cells.type in (pa.string(), pa.large_string())


def as_text(cells: Any) -> Any:
    """Write a column as text, with "" for a blank, and whole floats without a point."""
    if pa.types.is_nested(cells.type):
        cells = _lists_as_text(cells)
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        if pc.all(pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 1e18))).as_py():
            cells = cells.cast(pa.int64(), safe=False)
    text = cells if is_text(cells) else cells.cast(pa.string())
    return text.fill_null("") if text.null_count else text


def _lists_as_text(cells: Any) -> Any:
    """Write lists as ``[a,b]``; any other nested value is blank."""
    try:
        return pc.binary_join_element_wise(
            "[", pc.binary_join(cells.cast(pa.list_(pa.string())), ","), "]", ""
        )
    except pa.ArrowException:
        return pa.chunked_array([pa.nulls(len(cells), pa.string())])


def tidy(text: Any) -> Any:
    """Take off the blanks that typing and exporting add around text."""
    return pc.utf8_trim(pc.replace_substring(text, "\xa0", " "), " \t\r\n\0")


def to_numpy(cells: Any) -> np.ndarray:
    """Convert a column, copying it if need be."""
    return cells.to_numpy(zero_copy_only=False)


def positions_in(values: Any, choices: Any) -> np.ndarray:
    """Find each text's first place among `choices`; -1 where it is absent."""
    choices = choices.cast(values.type)
    if not (_are_many_texts(choices) and not values.null_count):
        return to_numpy(pc.index_in(values, value_set=choices).fill_null(-1))
    chunks = [*pa.chunked_array(choices).chunks, *pa.chunked_array(values).chunks]
    both, places = number_texts(pa.chunked_array(chunks))
    firsts = np.full(len(both), -1, np.int32)
    firsts[places[: len(choices)][::-1]] = np.arange(len(choices))[::-1]
    return firsts[places[len(choices) :]]


def share_in(values: Any, choices: Any) -> float:
    """Give the share of texts that are among `choices`; 0 if there are none."""
    return pc.mean(pc.is_in(values, choices.cast(values.type))).as_py() or 0.0


def distinct(cells: Cells) -> tuple[pa.Array, np.ndarray]:
    """Split a column into its values, in order of appearance, and each row's place among them."""
    if not len(cells):
        return pa.array([], cells.type), np.empty(0, np.int32)
    if _are_many_texts(cells):
        return number_texts(cells)
    parts = cells.dictionary_encode(null_encoding="encode").chunks
    return parts[-1].dictionary, np.concatenate([part.indices.to_numpy() for part in parts])


def _are_many_texts(cells: Any) -> bool:
    return len(cells) > _MANY_TEXTS and is_text(cells) and not cells.null_count
