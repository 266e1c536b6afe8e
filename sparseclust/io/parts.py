"""What one file or object holds, before it is joined with the others."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparseclust.io.table import Table
from sparseclust.validation import Matrix, check_weights

MAX_NODES = 200_000_000
MATRIX = "features"  # the name under which a matrix stands among the columns


class Edges(NamedTuple):
    """Directed edges as given, between positions in a list of ids."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None  # None if each edge weighs 1


@dataclass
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
    is_bipartite: bool = False  # the ids of one end of the edges were given a prefix
    is_anndata: bool = False  # its ids recur in other samples, and its table holds no features

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def is_numbered(self) -> bool:
        """Whether the ids are mere row numbers."""
        return self.is_ordered and self.own_ids is not None


def numbered(origin: str, count: int, first: int = 0, **content: Any) -> Part:
    """Make a part whose ids are its row numbers."""
    if count > MAX_NODES:
        raise ValueError(f"{origin} has {count:,} nodes; the limit is {MAX_NODES:,}.")
    numbers = np.arange(first, first + count)
    return Part(origin, pa.array(numbers).cast(pa.string()), own_ids=numbers, **content)


def from_adjacency(origin: str, adjacency: Any, first: int = 0) -> Part:
    """Take a square matrix of weights, or a PyGSP graph."""
    shape = np.shape(getattr(adjacency, "W", adjacency))
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(
            f"{origin} has shape {shape}, but a graph is a square matrix or a list of pairs. "
            "Features go in --features (features= in Python)."
        )
    part = numbered(origin, shape[0], first, is_ordered=True)
    entries = check_weights(adjacency).tocoo()
    weights = None if (entries.data == 1).all() else entries.data
    part.edges = Edges(entries.row, entries.col, weights)
    return part
