"""The ids in the two end columns of an edge list."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparseclust.io.account import Account, counted, listed, quoted
from sparseclust.io.parts import Known
from sparseclust.io.table import (
    Table,
    as_text,
    distinct,
    map_parts,
    positions_in,
    share_in,
    tidy,
    to_numpy,
)
from sparseclust.io.tables.ids import as_whole, find_nulls, ids_of, split_lists


@dataclass(frozen=True)
class End:
    """One end of the edges. All tidying is done on its distinct ids, and not on each row."""

    ids: pa.Array
    codes: np.ndarray  # each row's place among the ids, or -1

    def renamed(self, ids: pa.Array) -> End:
        """Respell the ids, of which some may become equal."""
        if ids.equals(self.ids):
            return self
        merged, places = distinct(pa.chunked_array([ids]))
        return End(merged, np.append(places, np.int32(-1))[self.codes])

    def without(self, is_dropped: np.ndarray) -> End:
        """Make some ids blank."""
        if not is_dropped.any():
            return self
        places = np.where(is_dropped, -1, np.cumsum(~is_dropped) - 1)
        return End(self.ids.filter(~is_dropped), np.append(places, -1)[self.codes])

    def take(self, rows: np.ndarray) -> End:
        """Pick rows, and keep the ids that they use."""
        codes = self.codes[rows]
        return End(self.ids, codes).without(
            np.bincount(codes + 1, minlength=len(self.ids) + 1)[1:] == 0
        )


def read_ends(
    table: Table, columns: tuple[int, int], known: Known, account: Account
) -> tuple[End, End, np.ndarray | None]:
    """Read both ends; also give each edge's row in the table, unless they are one to one."""
    first, second = map_parts(lambda column: _read_end(table, column), columns, len(table))
    rows = None
    if (is_off := _commented_out(first, second, known.ids)).any():
        rows = np.flatnonzero(~is_off[first.codes])
        n_off = counted(len(table) - len(rows), "row")
        account.notes.append(f"{table.origin}: skipped {n_off} starting with '#'.")
        first, second = first.take(rows), second.take(rows)
    ends = [first, second]
    for side, column in enumerate(columns):
        if (lists := split_lists(ends[side].ids, ends[1 - side].ids)) is not None:
            lists = lists.take(ends[side].codes)
            parents = to_numpy(pc.list_parent_indices(lists))
            ends[side] = End(*distinct(pa.chunked_array([lists.flatten()])))
            ends[1 - side] = ends[1 - side].take(parents)
            rows = parents if rows is None else rows[parents]
            label = quoted(table.label(column))
            account.notes.append(f"{table.origin}: each id in the lists of {label} is an edge.")
    first, second = (_without_nulls(end, table, known, account) for end in ends)
    return *_as_whole(first, second, table.origin, account.notes), rows


def _read_end(table: Table, column: int) -> End:
    """Find a column's distinct ids, before turning them into text where that is possible."""
    cells = ids_of(table, column)
    is_plain = not (pa.types.is_dictionary(cells.type) or pa.types.is_nested(cells.type))
    written, codes = distinct(cells if is_plain else as_text(cells))
    end = End(as_text(written).cast(pa.string()), codes)
    return end.renamed(tidy(end.ids))


def _commented_out(first: End, second: End, node_ids: pa.Array | None) -> np.ndarray:
    """Mark sources such as "#a" beside "a", or among numbers. A hashtag is an id like any other."""
    is_marked = to_numpy(pc.starts_with(first.ids, "#"))
    if not is_marked.any() or pc.any(pc.starts_with(second.ids, "#")).as_py():
        return np.zeros_like(is_marked)
    if node_ids is not None:
        is_marked = is_marked & (positions_in(first.ids, node_ids) < 0)
    has_twin = pc.is_in(pc.utf8_ltrim(first.ids, "# "), pa.concat_arrays([first.ids, second.ids]))
    are_numbers = to_numpy(pc.ascii_is_decimal(first.ids))[first.codes].mean() > 0.5
    return is_marked & (to_numpy(has_twin) | are_numbers)


def _without_nulls(end: End, table: Table, known: Known, account: Account) -> End:
    """Make blanks of the markers of a missing value, and note them."""
    is_null = find_nulls(end.ids, end.codes, known.ids)
    if markers := [text for text in end.ids.filter(is_null).to_pylist() if text]:
        note = f"{table.origin}: {listed(markers)} at the end of an edge is a blank."
        account.notes += [note] * (note not in account.notes)
    return end.without(is_null)


def _as_whole(first: End, second: End, origin: str, notes: list[str]) -> tuple[End, End]:
    """Restore whole numbers at each end, unless the other end has them as text among words."""
    ends = [first, second]
    found: list[str] = []
    wholes = [as_whole(end.ids, origin, found) for end in ends]
    for side, (end, other) in enumerate((ends, ends[::-1])):
        changed = end.ids.filter(pc.not_equal(end.ids, wholes[side]))
        if len(changed) and wholes[1 - side] is other.ids and share_in(changed, other.ids):
            return first, second
    notes += found[:1]
    return first.renamed(wholes[0]), second.renamed(wholes[1])
