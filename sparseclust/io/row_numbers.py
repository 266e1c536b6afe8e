"""Ids for the rows of matrices and tables that have none."""

from sparseclust.io.account import Account, counted, listed
from sparseclust.io.parts import Part, numbered
from sparseclust.io.table import positions_in


def name_numbered_rows(parts: list[Part], account: Account) -> None:
    """Give ids to rows that have none: those of a list of equal length, or numbers from 1."""
    is_nameless = [part.is_numbered for part in parts]
    for position, part in enumerate(parts):
        others = [other for other in parts if other is not part]
        if not is_nameless[position] or not others:
            continue
        named = [other for other, flag in zip(parts, is_nameless, strict=True) if not flag]
        listing = next((other for other in named if other.lists_nodes), None)
        if part.edges is not None:
            _match_numbered_graph(part, listing, account)
        elif listing is not None or not named:
            _follow(part, listing or next(other for other in parts if other.lists_nodes))
        else:
            _number_like(part, named[0], account)


def _match_numbered_graph(graph: Part, listing: Part | None, account: Account) -> None:
    if listing is None or (positions_in(listing.ids, graph.ids) >= 0).all():
        return
    for first in (0, 1):
        numbers = numbered(graph.origin, len(graph), first)
        if (positions_in(numbers.ids, listing.ids) >= 0).all():
            graph.ids, graph.own_ids = numbers.ids, numbers.own_ids
            return
    _follow(graph, listing)
    account.notes.append(f"The rows of {graph.origin} are those of {listing.origin}, in order.")


def _follow(part: Part, leader: Part) -> None:
    if len(part) != len(leader):
        raise ValueError(
            f"{part.origin} has {counted(len(part), 'row')} without ids, but {leader.origin} has "
            f"{counted(len(leader), 'node')}."
        )
    part.ids, part.own_ids, part.is_ordered = leader.ids, leader.own_ids, leader.is_ordered


def _number_like(part: Part, edges: Part, account: Account) -> None:
    for first in (0, 1):
        numbers = numbered(part.origin, len(part), first)
        if (positions_in(edges.ids, numbers.ids) >= 0).all():
            part.ids, part.own_ids = numbers.ids, numbers.own_ids
            account.notes.append(f"{part.origin}: the ids are row numbers, from {first}.")
            return
    strangers = edges.ids.filter(positions_in(edges.ids, part.ids) < 0)
    raise ValueError(
        f"The edges name {listed(strangers, 3)}, but {part.origin} has no column of such ids, nor "
        f"are they numbers of its {counted(len(part), 'row')}. Do the files belong together, and "
        "is the first one the edges?"
    )
