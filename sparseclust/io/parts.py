"""What one file or object holds, before it is joined with the others."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from sparseclust.io.account import Account, counted, listed, quoted
from sparseclust.io.options import option
from sparseclust.io.table import Table, positions_in
from sparseclust.validation import Matrix, check_weights

MAX_NODES = 200_000_000
MATRIX = "features"  # the name under which a matrix stands among the columns


class Edges(NamedTuple):
    """Directed edges as given, between positions in a list of ids."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None  # None if each edge weighs 1


class Known(NamedTuple):
    """What is known of the nodes before the edges are read."""

    ids: pa.Array | None = None  # of the node tables, and of an earlier fit
    fitted_ids: pa.Array | None = None
    fitted_kinds: pd.Categorical | None = None
    column_kinds: Mapping[str, int] = {}  # of the fit's columns that described one kind


class Study(NamedTuple):
    """An AnnData object, and what it holds beyond its features. Rows are in its own order."""

    cells: Any
    ids: pd.Index
    genes: Any  # `X` or a layer, also if other features are clustered; None if there is none
    is_variable: np.ndarray | None  # the genes that its owner has chosen


@dataclass(frozen=True)
class Part:
    """Distinct ids, and what is known about them. All that has rows has one for each id."""

    origin: str
    ids: pa.Array
    edges: Edges | None = None
    table: Table | None = None
    matrix: Matrix | None = None
    matrix_names: np.ndarray | None = None
    truth: np.ndarray | None = None
    coordinates: np.ndarray | None = None
    own_ids: np.ndarray | None = None  # the user's objects, if the ids were not text
    is_ordered: bool = False  # the rows of a matrix keep their order
    lists_nodes: bool = True  # an edge list only mentions them
    id_name: str = ""  # of the column that held the ids
    kinds: pd.Categorical | None = None  # until `separate_kinds`, each may have the same id
    study: Study | None = (
        None  # if so, its ids recur in other samples, and its table holds no features
    )

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def is_numbered(self) -> bool:
        """Whether the ids are mere row numbers."""
        return self.is_ordered and self.own_ids is not None

    def named(self, ids: pa.Array, *, is_ordered: bool = False) -> Part:
        """Give the rows these ids in place of their numbers."""
        return replace(self, ids=ids, own_ids=None, is_ordered=is_ordered)


def numbered(origin: str, count: int, first: int = 0, **content: Any) -> Part:
    """Make a part whose ids are its row numbers."""
    if count > MAX_NODES:
        raise ValueError(f"{origin} has {count:,} nodes; the limit is {MAX_NODES:,}.")
    numbers = np.arange(first, first + count)
    return Part(origin, pa.array(numbers).cast(pa.string()), own_ids=numbers, **content)


def distinct_ids(origin: str, ids: Any) -> pa.Array:
    """Write the nodes of another library as text, which must tell them apart."""
    text = pd.Index(list(map(str, ids)), dtype=object)
    if text.has_duplicates:
        raise ValueError(f"{origin} has two nodes called {quoted(text[text.duplicated()][0])}.")
    return pa.array(text, pa.string())


def from_adjacency(origin: str, adjacency: Any, first: int = 0) -> Part:
    """Take a square matrix of weights, or a PyGSP graph."""
    shape = np.shape(getattr(adjacency, "W", adjacency))
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(
            f"{origin} has shape {shape}, but a graph is a square matrix or a list of pairs. "
            f"Pass features as {option('features')}; if the rows and the columns are two kinds of "
            f"node, say {option('bipartite', True)}."
        )
    part = numbered(origin, shape[0], first, is_ordered=True)
    return replace(part, edges=_edges_of(adjacency))


def from_biadjacency(
    origin: str,
    matrix: Any,
    names: tuple[str, str] = ("row", "column"),
    ids: tuple[pa.Array, pa.Array] | None = None,
    first: int = 0,
) -> Part:
    """Take a matrix of weights between two kinds of node; without ids, each is numbered."""
    if ids is None:
        rows, columns = (numbered(origin, count, first) for count in np.shape(matrix))
        part = two_kinds(origin, names, rows.ids, columns.ids)
        part = replace(part, own_ids=np.arange(len(part)), is_ordered=True)
    else:
        part = two_kinds(origin, names, *ids)
    sources, targets, weights = _edges_of(matrix)
    return replace(part, edges=Edges(sources, targets + np.shape(matrix)[0], weights))


def _edges_of(matrix: Any) -> Edges:
    entries = check_weights(matrix).tocoo()
    return Edges(entries.row, entries.col, None if (entries.data == 1).all() else entries.data)


def two_kinds(origin: str, names: tuple[str, str], first: pa.Array, second: pa.Array) -> Part:
    """List the ids of one kind, and then those of the other."""
    names = names if names[0] != names[1] else (f"{names[0]} 1", f"{names[1]} 2")
    kinds = pd.Categorical.from_codes(np.repeat([0, 1], [len(first), len(second)]), names)
    return Part(origin, pa.concat_arrays([first, second]), kinds=kinds)


def unite(lists: list[pa.Array]) -> tuple[pa.Array, list[np.ndarray]]:
    """List the ids of several lists once each, in order of appearance, and place each list's."""
    ids, positions = lists[0], [np.arange(len(lists[0]))]
    for others in lists[1:]:
        places = positions_in(others, ids).copy()
        is_new = places < 0
        places[is_new] = len(ids) + np.arange(is_new.sum())
        ids = pa.concat_arrays([ids, others.filter(is_new)])
        positions.append(places)
    return ids, positions


def name_numbered_rows(parts: list[Part], account: Account) -> list[Part]:
    """Give ids to rows that have none: those of a list of equal length, or numbers from 0 or 1."""
    named = [part for part in parts if not part.is_numbered]
    listings, done = [part for part in named if part.lists_nodes], list(parts)
    for position, part in enumerate(parts):
        listing = min(listings, key=lambda other: len(other) != len(part), default=None)
        if not part.is_numbered or len(parts) == 1:
            continue
        if part.edges is not None:
            done[position] = part if listing is None else _match_graph(part, listing, account)
        elif listing is not None or not named:
            others = (other for other in done if other is not part and other.lists_nodes)
            done[position] = _follow(part, listing or next(others, part))
        else:
            done[position] = _number_like(part, named[0], account)
    return done


def _match_graph(graph: Part, listing: Part, account: Account) -> Part:
    """Join a matrix to a node table: by number if the ids are such, or else row by row."""
    if (positions_in(listing.ids, graph.ids) >= 0).all():
        return graph
    for first in (0, 1):
        numbers = numbered(graph.origin, len(graph), first)
        if (positions_in(numbers.ids, listing.ids) >= 0).all():
            return _follow(graph, numbers, is_ordered=True)
    account.notes.append(f"The rows of {graph.origin} are those of {listing.origin}, in order.")
    return _follow(graph, listing)


def _follow(part: Part, leader: Part, *, is_ordered: bool = False) -> Part:
    """Take the ids of another part, row by row."""
    if len(part) != len(leader):
        raise ValueError(
            f"{part.origin} has {counted(len(part), 'row')} without ids, but {leader.origin} has "
            f"{counted(len(leader), 'node')}."
        )
    is_ordered = is_ordered or leader.is_ordered
    return replace(part, ids=leader.ids, own_ids=leader.own_ids, is_ordered=is_ordered)


def _number_like(part: Part, edges: Part, account: Account) -> Part:
    """Number rows from 0 or from 1, whichever the edges do."""
    for first in (0, 1):
        numbers = numbered(part.origin, len(part), first)
        if (positions_in(edges.ids, numbers.ids) >= 0).all():
            account.notes.append(f"{part.origin}: the ids are row numbers, from {first}.")
            return _follow(part, numbers, is_ordered=True)
    strangers = edges.ids.filter(positions_in(edges.ids, part.ids) < 0)
    raise ValueError(
        f"The edges name {listed(strangers, 3)}, but {part.origin} has no column of such ids, nor "
        f"are they numbers of its {counted(len(part), 'row')}. Do the files belong together, and "
        "is the first one the edges?"
    )
