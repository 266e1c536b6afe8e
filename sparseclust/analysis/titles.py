"""The label, title or name by which a reader knows a node."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparseclust.io.account import printable
from sparseclust.io.dataset import read_dataset
from sparseclust.io.options import ReadOptions
from sparseclust.io.table import (
    Cells,
    as_text,
    bare_name,
    blank_if_absent,
    is_text,
    positions_in,
    tidy,
)

MAX_LENGTH = 120
_ENDINGS = ("label", "title", "name", "description")  # of such columns' names, from the best
_SAMPLE = 2000


def find_title_columns(cells: Mapping[str, Cells]) -> list[str]:
    """Find the columns that name single nodes, best first. A class may be called a label too."""
    ranked = sorted(
        (rank, bare_name(name) != ending, name)
        for rank, ending in enumerate(_ENDINGS)
        for name in cells
        if bare_name(name).endswith(ending)
    )
    return [name for *_, name in ranked if _tells_nodes_apart(cells[name])]


def first_titles(columns: Iterable[Cells], ids: pa.Array) -> list[str]:
    """Give each node its first cell that is not blank; "" if there is none, or it is the id."""
    titles = pa.chunked_array([pa.repeat("", len(ids))])
    for cells in columns:
        titles = pc.if_else(pc.equal(titles, ""), tidy(as_text(cells).cast(pa.string())), titles)
    titles = pc.if_else(pc.equal(titles, ids), "", titles)
    return [title and printable(title, MAX_LENGTH) for title in titles.to_pylist()]


def read_titles(table: Any, ids: list[str], options: ReadOptions) -> list[str]:
    """Look up the titles of some ids in a file or a frame of nodes."""
    dataset, wanted = read_dataset(None, table, None, options), pa.array(ids, pa.string())
    rows = positions_in(wanted, dataset.ids)
    if dataset.table_rows is not None:
        rows = np.where(rows < 0, -1, dataset.table_rows[rows])
    cells = dict(zip(dataset.table.names, dataset.table.columns, strict=True))
    places = blank_if_absent(rows)
    return first_titles((cells[name].take(places) for name in find_title_columns(cells)), wanted)


def _tells_nodes_apart(cells: Cells) -> bool:
    """Tell names, of which there are many, from classes and numbers."""
    if not (is_text(cells) or pa.types.is_dictionary(cells.type)):
        return False
    sample = as_text(cells[:: len(cells) // _SAMPLE + 1])
    sample = sample.filter(pc.match_substring_regex(sample, r"\pL"))
    return len(sample.unique()) > min(len(sample) / 2, 100)
