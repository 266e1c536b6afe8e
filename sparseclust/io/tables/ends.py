"""Which two columns of a table are the ends of its edges.

A choice must explain the whole table. Where another column could as well be an end, the reader
stops and asks, because the wrong pair is still a graph, and nothing later would show the mistake.
"""

import re
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparseclust.io.account import listed, quoted
from sparseclust.io.options import ReadOptions, option
from sparseclust.io.table import Table, as_text, bare_name, distinct, share_in, tidy
from sparseclust.io.tables.ids import split_lists
from sparseclust.io.tables.names import (
    are_twins,
    describes_edges,
    find_ends,
    find_person_and_item,
    is_named_like_ids,
)
from sparseclust.io.tables.values import DATE, NUMBER, is_blank

_SAMPLE_ROWS = 50_000
_MAX_COLUMNS = 50
_MAX_KEYS = 8
_FEW_VALUES = 8
_MEASURE = rf"{DATE}|^[-+]?\d*[.,]\d*[1-9]\d*([eE].*)?$"  # a date or a fraction


@dataclass(frozen=True, eq=False)
class _Column:
    """A sample of a column, and what it looks like."""

    position: int
    name: str
    values: pa.Array  # distinct, and not blank
    codes: np.ndarray  # equal for equal cells
    is_filled: bool  # in most rows
    is_measure: bool  # dates or fractions
    is_number: bool

    @classmethod
    def of(cls, table: Table, position: int) -> _Column:
        """Look at one column."""
        written, codes = distinct(tidy(as_text(table.columns[position]).cast(pa.string())))
        is_value = pc.invert(is_blank(written))
        values = written.filter(is_value)
        return cls(
            position,
            table.names[position],
            values,
            codes,
            is_filled=np.asarray(is_value)[codes].mean() > 0.3,
            is_measure=(pc.mean(pc.match_substring_regex(values, _MEASURE)).as_py() or 0) > 0.5,
            is_number=bool(pc.all(pc.match_substring_regex(values, f"^{NUMBER}$")).as_py()),
        )

    @property
    def recurs(self) -> bool:
        """Whether values repeat, as those of an end do and a row's own number does not."""
        return len(self.values) < 0.9 * len(self.codes)

    def determines(self, other: _Column) -> bool:
        """Tell whether a value comes with one value of `other`, as a product with its name."""
        pairs = np.unique(self.codes.astype(np.int64) << 32 | other.codes)
        return self.recurs and len(pairs) <= 1.1 * (self.codes.max() + 1)

    def overlap(self, other: _Column) -> float:
        """Give the share of the larger set of values that both columns have, also within lists."""
        lists = split_lists(other.values, self.values)
        theirs = other.values if lists is None else lists.flatten().unique()
        return min(share_in(theirs, self.values), share_in(self.values, theirs))


def choose_ends(
    table: Table, node_ids: pa.Array | None, options: ReadOptions
) -> tuple[tuple[int, int], str | None]:
    """Find the two columns of ids: by name, by the ids that they hold, or by position.

    Returns
    -------
    ends : tuple of int
    doubt : str or None
        Why the choice does not explain the table, in words.
    """
    if options.source is not None and options.target is not None:
        return (table.find(options.source), table.find(options.target)), None
    if len(table.columns) == 2 and (ends := find_ends(table.names)):
        return ends, None
    for ends in filter(None, (find_ends(table.names), find_person_and_item(table.names))):
        top = table.sample(1000)
        if not any(_Column.of(top, end).is_measure for end in ends):  # "from" and "to" may be dates
            return ends, None
    sample = table.sample(_SAMPLE_ROWS)
    columns = [_Column.of(sample, i) for i in range(min(len(table.columns), _MAX_COLUMNS))]
    keys = _rank(columns, node_ids)
    (first, second), doubt = _pair(keys, columns)
    if first.position > second.position:
        first, second = second, first
    doubt = doubt or _unexplained(first, second, columns, table, options)
    return (first.position, second.position), doubt


def ask_for_ends(table: Table, doubt: str) -> ValueError:
    """Make the error for a table whose ends are in doubt."""
    grid = f" If its columns are nodes too, say {option('bipartite', True)}."
    return ValueError(
        f"{table.origin}: {doubt}. If it lists edges, name their ends with {option('source')} and "
        f"{option('target')}; its columns are {listed(map(table.label, range(len(table.names))))}. "
        f"If it lists nodes, pass it as {option('nodes')}.{grid * (len(table.columns) > 3)}"
    )


def _is_aside(column: _Column, columns: list[_Column]) -> bool:
    """Recognise weights, dates and row numbers; an unnamed column among named ones is those."""
    if bare_name(column.name) == "id":  # a row's number, unless it is a paper with its references
        texts = (other for other in columns if other is not column and not other.is_number)
        return not any(column.overlap(other) > 0.1 for other in texts)
    is_index = not (column.name or column.recurs) and any(other.name for other in columns)
    is_date = column.is_measure and (column.position > 1 or bool(column.name))
    return is_index or is_date or describes_edges(column.name) or not column.is_filled


def _rank(columns: list[_Column], node_ids: pa.Array | None) -> list[_Column]:
    """List the columns that could be ends, the likeliest first; there are at least two."""
    keys = [column for column in columns if not _is_aside(column, columns)][:_MAX_KEYS]
    most = max((len(column.values) for column in keys), default=0)
    varied = [c for c in keys if len(c.values) > min(_FEW_VALUES, most / 3)]
    kept: list[_Column] = []
    for column in varied:  # without copies, nor the name beside an id
        is_copy = any(
            np.array_equal(x.codes, column.codes) and x.values == column.values for x in kept
        )
        is_name = any(x.determines(column) for x in kept)
        if not (is_copy or (is_name and not any(x.overlap(column) > 0.1 for x in kept))):
            kept.append(column)
    if node_ids is not None and len(kept) > 2:
        kept.sort(key=lambda c: share_in(c.values, node_ids) <= 0.5)
    # Then the order number that ties a basket together, and then whatever there is.
    orders = [c for c in columns if c.recurs and is_named_like_ids(c.name) and c.is_filled]
    spare = {c.position: c for c in (*kept, *orders, *keys, *columns)}
    return kept if len(kept) >= 2 else list(spare.values())[:2]


def _pair(keys: list[_Column], columns: list[_Column]) -> tuple[list[_Column], str | None]:
    """Prefer two columns that hold the same ids. Numbers also meet by chance, which is a doubt."""
    shared = (pair for pair in combinations(keys, 2) if pair[0].overlap(pair[1]) > 0.1)
    for first, second in shared:
        skipped = [c for c in keys if c.position < second.position and c is not first]
        if not (first.is_number and any(c.recurs for c in skipped)):
            return [first, second], None
        if are_twins(first.name, second.name):
            return [first, second], None
        if first.overlap(second) > 0.5:
            names = _label(first), _label(second), _label(skipped[0])
            return keys[:2], "{} and {} hold the same numbers, but {} comes first".format(*names)
    return keys[:2], None


def _unexplained(
    first: _Column, second: _Column, columns: list[_Column], table: Table, options: ReadOptions
) -> str | None:
    """Find what speaks against two ends that were not chosen by name."""
    ends, is_one_kind = f"{_label(first)} and {_label(second)}", first.overlap(second) > 0.1
    for column in columns:
        is_explained = column in (first, second) or column.is_measure or not column.is_filled
        if is_explained or any(
            end.determines(column) or column.determines(end) for end in (first, second)
        ):
            continue
        if _holds_ids(column, first, second, is_one_kind, len(columns)):
            return f"taking {ends} for the ends leaves the ids in {_label(column)} unused"
    if table.named(["id", "nodeid"]) and not is_one_kind and not first.recurs:
        return "it has a column of ids, and no two that look like the ends of edges"
    is_braced = pc.starts_with(second.values, "{")  # as in networkx's lists of several lines
    if pc.any(pc.equal(second.values, "{}")).as_py() and not pc.all(is_braced).as_py():
        return f"{_label(second)} holds attributes among its ids"
    few, many = sorted((first, second), key=lambda column: len(column.values))
    if options.bipartite or is_one_kind or len(many.values) < 10:
        return None
    if 0 < len(few.values) <= 3:
        return f"{_label(few)} has only the values {listed(few.values)}, too few for an end"
    if len(many.values) == len(many.codes) and split_lists(second.values, first.values) is None:
        return f"no value of {_label(many)} occurs twice, so {ends} form no network"
    return None


def _holds_ids(
    column: _Column, first: _Column, second: _Column, is_one_kind: bool, n_columns: int
) -> bool:
    """Tell whether a column that went unused could be an end as well."""
    is_varied = len(column.values) > min(len(first.values), len(second.values)) / 3
    is_varied = is_varied and len(column.values) > 3
    if not is_one_kind:
        is_key = is_named_like_ids(column.name) or not column.is_number
        return is_key and is_varied and column.recurs
    # Weights meet numbered nodes by chance; but a node's neighbours fill several columns.
    overlap = max(map(column.overlap, (first, second)))
    is_alike = not column.is_number or (n_columns > 3 and (overlap > 0.7 or not first.recurs))
    is_sibling = bool(column.name) and _stem(column.name) in map(_stem, (first.name, second.name))
    is_alike = is_sibling or (is_alike and not are_twins(first.name, second.name))
    return is_alike and is_varied and overlap > 0.3


def _stem(name: str) -> str:
    return re.sub(r"\d", "", bare_name(name))


def _label(column: _Column) -> str:
    return quoted(column.name) if column.name else f"column {column.position + 1}"
