"""All inputs, joined by id into one graph with one row for each node."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform

from sparseclust.graph.pairs import graph_of_edges
from sparseclust.io.account import Account, counted, listed, quoted
from sparseclust.io.formats.files import as_path
from sparseclust.io.formats.frames import split_sheet
from sparseclust.io.kinds import describe_kinds, find_kinds, prefixed_kind, separate_kinds
from sparseclust.io.options import ReadOptions, option
from sparseclust.io.parts import MATRIX, Known, Part, Study, name_numbered_rows, unite
from sparseclust.io.sources import read_parts, several
from sparseclust.io.table import Table, as_text, name_key, positions_in, to_numpy
from sparseclust.io.tables.ids import loosely, sorted_order
from sparseclust.validation import Matrix

_KEYS = ("id_column", "source", "target")
_SAMPLE_NODES = 300


@dataclass(frozen=True)
class Dataset:
    """Nodes in the order of their ids, or of their matrix, and all that is known about them."""

    ids: pa.Array
    index: pd.Index  # the ids again, of the type that the user gave them
    account: Account
    paths: list[Path]
    graph: csr_array | None = None
    table: Table = field(default_factory=lambda: Table("the input", [], []))
    table_rows: np.ndarray | None = None  # each node's row in the table, or -1; None if in order
    is_described: np.ndarray | None = None  # which nodes have a row in a table or a matrix
    matrix: Matrix | None = None
    matrix_names: np.ndarray | None = None
    truth: np.ndarray | None = None
    coordinates: np.ndarray | None = None
    annotations: tuple[str, ...] = ()  # columns that are features only on request
    is_weighted: bool = False
    is_numbered: bool = False  # whether the ids are mere row numbers
    is_anndata: bool = False  # whether the graph, if any, is that of an AnnData object
    study: Study | None = None  # the AnnData object among the inputs
    kinds: pd.Categorical | None = None  # each node's, if every edge joins nodes of two kinds
    kind_column: str | None = None  # one that only repeats the kinds

    @property
    def is_bipartite(self) -> bool:
        """Whether the ids of one kind were given its name as a prefix."""
        return prefixed_kind(self.ids, self.kinds) is not None

    def in_order(self, values: Any, blank: Any = np.nan) -> Any:
        """Arrange what was read from the table by node. Numbers move faster than their text."""
        return _arranged(values, self.table_rows, blank)


def read_dataset(
    edges: Any,
    nodes: Any,
    features: Any,
    options: ReadOptions,
    fitted: Known | None = None,
) -> Dataset:
    """Read the arguments of `sparseclust.cluster`, and join them by id.

    Parameters
    ----------
    edges, nodes, features
        As in `sparseclust.cluster`; any of them may be None.
    options : ReadOptions
    fitted : Known, optional
        The nodes of an earlier fit, which the edges may name too.
    """
    account, known = Account(), fitted or Known()
    parts = read_parts(edges, nodes, features, options, account, known)
    if not parts:
        raise ValueError("There is nothing to cluster: give edges, nodes or features.")
    if (options.layer or options.use_rep) and not any(part.study for part in parts):
        raise ValueError(f"{option('layer')} and {option('use_rep')} need AnnData or an h5ad file.")
    if sum(part.matrix is not None for part in parts[1:]) and parts[0].matrix is not None:
        account.notes.append(f"The features of {parts[0].origin} give way to those given apart.")
        parts[0] = replace(parts[0], matrix=None)
    parts = name_numbered_rows(separate_kinds(parts, known, account.notes), account)
    ids, positions = _unite(parts)
    if not len(ids):
        raise ValueError(f"{parts[0].origin} holds no nodes.")
    given = filter(None, map(as_path, (edges, *several(nodes), features)))
    paths = [split_sheet(path)[0].resolve() for path in given]
    account.n_nodes, first = len(ids), parts[0]
    if options.weight is False and first.edges is not None:
        first = replace(first, edges=first.edges._replace(weights=None))
    dataset = Dataset(
        ids,
        _index(ids, parts, positions),
        account,
        paths,
        _graph(first, positions[0], len(ids), account),
        is_weighted=first.edges is not None and first.edges.weights is not None,
        is_numbered=first.is_numbered,
        is_anndata=first.study is not None,
        study=next((part.study for part in parts if part.study), None),
    )
    for part, places in zip(parts, positions, strict=True):
        dataset = _with_rows(dataset, part, places)
    if dataset.graph is not None and dataset.is_weighted and options.weight is None:
        _refuse_distances(dataset.graph, first.origin)
    if options.bipartite is not False and fitted is None:
        dataset = _with_kinds(dataset, is_asked=bool(options.bipartite))
    if dataset.matrix is None or MATRIX not in dataset.table.names:
        return dataset
    names = [f"{name} (column)" if name == MATRIX else name for name in dataset.table.names]
    return replace(dataset, table=replace(dataset.table, names=names))


def check_overlap(dataset: Dataset, is_known: np.ndarray) -> None:
    """Count the ids that only the edges have, and refuse files that share no node."""
    if dataset.graph is None or dataset.is_described is None or is_known.all():
        return
    is_linked, is_expected = np.diff(dataset.graph.indptr) > 0, np.True_
    if dataset.kinds is not None and len(kinds := np.unique(dataset.kinds.codes[is_known])) == 1:
        is_expected = (dataset.kinds.codes == kinds[0]) | (kinds[0] < 0)  # the other has no table
    unknown, unlinked = (
        dataset.ids.filter(is_expected & ~is_known),
        dataset.ids.filter(is_known & ~is_linked),
    )
    dataset.account.unknown_ids = len(unknown)
    twins = positions_in(loosely(unknown), loosely(unlinked))
    if is_linked.any() and not (is_known & is_linked).any():
        advice = "Name the right columns with {}, {} and {}.".format(*map(option, _KEYS))
        if (twins >= 0).mean() > 0.5:
            advice = "They differ in leading zeros or letter case: export both as the same text."
        raise ValueError(
            f"No id in the edges ({listed(unknown, 3)}) is among the nodes "
            f"({listed(unlinked, 3)}). {advice}"
        )
    if (has_twin := twins >= 0).any():
        first = int(has_twin.argmax())
        dataset.account.notes.append(
            f"{counted(int(has_twin.sum()), 'unknown id')} may be misspelt, such as "
            f"{quoted(unknown[first])} for {quoted(unlinked[twins[first]])}; they stay distinct."
        )


def _unite(parts: list[Part]) -> tuple[pa.Array, list[np.ndarray]]:
    """List all ids in an order that the order of rows cannot change, and place each part's."""
    ids, positions = unite([part.ids for part in parts])
    if parts[0].is_ordered and len(ids) == len(parts[0]):
        return ids, positions
    order = sorted_order(ids)
    ranks = np.empty(len(ids), np.int32)
    ranks[order] = np.arange(len(ids))
    return ids.take(order), [ranks[places] for places in positions]


def _index(ids: pa.Array, parts: list[Part], positions: list[np.ndarray]) -> pd.Index:
    """Give back the ids as the user's own objects, where those are known for all nodes."""
    for part, places in zip(parts, positions, strict=True):
        if part.own_ids is not None and len(part) == len(ids):
            return pd.Index(part.own_ids[np.argsort(places)], name="id", tupleize_cols=False)
    if all(part.own_ids is not None and part.own_ids.dtype.kind == "i" for part in parts):
        return pd.Index(to_numpy(ids.cast(pa.int64())), name="id")
    return pd.Index(pd.array(ids, pd.StringDtype("pyarrow")), name="id")


def _graph(part: Part, places: np.ndarray, n_nodes: int, account: Account) -> csr_array | None:
    """Build the symmetric matrix of a part's edges, and count what that merged or dropped."""
    if part.edges is None:
        return None
    sources, targets, weights = part.edges
    if weights is not None and not (is_valid := np.isfinite(weights) & (weights >= 0)).all():
        row = int(is_valid.argmin())
        raise ValueError(
            f"{part.origin}: the edge from {quoted(part.ids[sources[row]])} to "
            f"{quoted(part.ids[targets[row]])} weighs {weights[row]}, but weights must be finite "
            "and not negative."
        )
    graph, tally = graph_of_edges(places[sources], places[targets], weights, n_nodes)
    vars(account).update(tally._asdict())
    if part.is_ordered and 2 * tally.reciprocal_pairs == graph.nnz:
        account.reciprocal_pairs = 0  # as in any symmetric matrix
    return graph


def _refuse_distances(graph: csr_array, origin: str) -> None:
    """Catch a complete graph in which the nodes that are most alike have the least weight."""
    n_nodes = graph.shape[0]
    if n_nodes < 5 or graph.nnz < 0.9 * n_nodes * (n_nodes - 1):
        return
    some = slice(None, None, n_nodes // _SAMPLE_NODES + 1)
    weights = graph[some][:, some].toarray()
    weights /= weights.max()
    np.fill_diagonal(weights, 0)
    # Compare each two rows over all other nodes: the pair's own weight is in both.
    differences = squareform(pdist(weights, "sqeuclidean")) - 2 * weights**2
    pairs = np.triu_indices(len(weights), 1)
    weights, differences = weights[pairs], differences[pairs]
    if (
        min(np.ptp(weights), np.ptp(differences)) > 1e-9
        and np.corrcoef(weights, differences)[0, 1] > 0.4
    ):
        raise ValueError(
            f"{origin} looks like distances: it joins every pair, and nodes that are alike have "
            "small values. A weight must be larger for closer nodes. Convert distances, or pass "
            f"their square table as {option('features')}; if they are weights, say "
            f"{option('weight', True)}."
        )


def _with_kinds(dataset: Dataset, *, is_asked: bool) -> Dataset:
    """Complete the kinds that the edges' ends showed, or find them in the graph's structure."""
    if dataset.graph is None or dataset.is_anndata:
        return dataset
    table, rows = dataset.table, dataset.table_rows
    kinds, column = find_kinds(dataset.graph, dataset.kinds, table, rows, is_asked=is_asked)
    if kinds is not None:
        dataset.account.notes.append(describe_kinds(kinds))
    return replace(dataset, kinds=kinds, kind_column=column)


def _with_rows(dataset: Dataset, part: Part, places: np.ndarray) -> Dataset:
    """Add what a part says about its nodes, which stand at `places` in the dataset."""
    rows = np.full(len(dataset.ids), -1)
    rows[places] = np.arange(len(part))
    order = None if np.array_equal(rows, np.arange(len(rows))) else rows
    found: dict[str, Any] = {}
    if part.table is not None or part.matrix is not None:
        earlier = False if dataset.is_described is None else dataset.is_described
        found["is_described"] = (rows >= 0) | earlier
    if part.table is not None and part.table.columns:
        found["table"], found["table_rows"] = _joined(dataset, part.table, order)
        found["annotations"] = dataset.annotations + tuple(part.table.names) * bool(part.study)
    if part.matrix is not None:
        if dataset.matrix is not None:
            raise ValueError("Both nodes and features are matrices; only one of them can be.")
        found |= {"matrix": _arranged(part.matrix, order), "matrix_names": part.matrix_names}
    if part.kinds is not None and len(part):
        codes = _arranged(part.kinds.codes, order, -1)
        codes = (
            codes
            if dataset.kinds is None
            else np.where(dataset.kinds.codes < 0, codes, dataset.kinds.codes)
        )
        found["kinds"] = pd.Categorical.from_codes(codes, part.kinds.categories)
    if part.truth is not None:
        found["truth"] = _arranged(part.truth, order, "")
    if part.coordinates is not None:
        found["coordinates"] = _arranged(np.asarray(part.coordinates, np.float64), order)
    return replace(dataset, **found)


def _arranged(values: Any, rows: np.ndarray | None, blank: Any = np.nan) -> Any:
    """Pick rows of an array or a sparse matrix; -1 gives a blank one."""
    if rows is None:
        return values
    picked, is_absent = values[rows], rows < 0
    if isinstance(picked, csr_array):
        picked.data[np.repeat(is_absent, np.diff(picked.indptr))] = 0
        picked.eliminate_zeros()
    else:
        picked[is_absent] = blank
    return picked


def _joined(
    dataset: Dataset, table: Table, rows: np.ndarray | None
) -> tuple[Table, np.ndarray | None]:
    """Put a table beside the dataset's; also give each node's row in the result.

    A column that both have is one: the later table supplies the nodes that the earlier lacks.
    """
    if not (earlier := dataset.table).columns:
        return table, rows
    if dataset.table_rows is not None:
        earlier = earlier.take(dataset.table_rows)
    table = table if rows is None else table.take(rows)
    columns = dict(zip(earlier.names, earlier.columns, strict=True))
    spellings = {name_key(name): name for name in earlier.names}
    assert dataset.is_described is not None
    is_both = dataset.is_described & (True if rows is None else rows >= 0)
    if is_both.any() and (repeated := [name for name in table.names if name in columns]):
        dataset.account.notes.append(
            f"{table.origin}: {listed(repeated)} came from {earlier.origin}."
        )
    for name, cells in zip(table.names, table.columns, strict=True):
        name = name if is_both.any() else spellings.get(name_key(name), name)
        if (old := columns.get(name)) is not None:
            if old.type != cells.type or pa.types.is_dictionary(old.type):
                old, cells = (as_text(x).cast(pa.string()) for x in (old, cells))
            cells = pc.if_else(dataset.is_described, old, cells)
        columns[name] = cells
    n_new = len(columns) - len(earlier.columns)
    joined = Table(
        f"{earlier.origin} and {table.origin}",
        list(columns),
        list(columns.values()),
        table.separator,
        locate=lambda row: f"id {quoted(dataset.ids[row])}",
        numbers=(*map(earlier.numbers_of, range(len(earlier.columns))), *[(0,)] * n_new),
    )
    return joined, None
