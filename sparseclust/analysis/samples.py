"""The samples of a study: which column names them, and whether the clusters only repeat them."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.metrics import homogeneity_completeness_v_measure

from sparseclust.columns.text import categorical, categories_of
from sparseclust.features.batches import Batches
from sparseclust.features.matrix import some_rows
from sparseclust.io.account import counted, listed, quoted
from sparseclust.io.dataset import Dataset
from sparseclust.io.options import option
from sparseclust.io.table import bare_name
from sparseclust.io.tables.visium import off_tissue

# From the finest unit to the coarsest: a patient may have several slides.
_UNITS = ["library", "section", "slice", "slide", "sample", "image", "origident", "bregma", "core"]
_UNITS += ["brainsection", "specimen", "replicate", "batch", "donor", "patient", "subject", "mouse"]
SAMPLE_NAMES = [unit + suffix for unit in _UNITS for suffix in ("id", "", "name", "label")]
BATCH_NAMES = ["origident", "libraryid", "batch", "batchid"]  # which mean nothing else in any table

_CONFINED = 0.8
_N_COMPARED = 100_000
_MAX_PROBED_COLUMNS = 50


def guess_column(dataset: Dataset, names: Iterable[str], taken: Collection[str] = ()) -> str | None:
    """Find a column with one of these bare names, and far fewer values than there are nodes."""
    table = dataset.table
    columns = {
        bare_name(name): column for column, name in enumerate(table.names) if name not in taken
    }
    for column in (columns[name] for name in names if name in columns):
        if 1 < len(categories_of(table.columns[column])[0]) <= len(table) / 10:
            return table.names[column]
    return None


def read_batches(dataset: Dataset, column: str | None) -> Batches:
    """Read each node's batch. A blank is a batch too, and without a column there is one."""
    if column is None:
        return Batches.of(None, len(dataset.ids))
    values = categorical(dataset, column)
    used, codes = np.unique(values.codes, return_inverse=True)
    return Batches([[*values.categories, ""][code] for code in used], codes.astype(np.int32))


def select_nodes(dataset: Dataset, restrict_to: tuple[str, Any] | None = None) -> Dataset:
    """Leave out the spots off the tissue, and the nodes without one of some values in a column."""
    is_kept = np.ones(len(dataset.ids), bool)
    if (is_off := off_tissue(dataset.table)) is not None and is_off.any():
        is_kept = ~dataset.in_order(is_off, False)
        dataset.account.notes.append(
            f"{counted(int((~is_kept).sum()), 'spot')} off the tissue: left out."
        )
    if restrict_to is not None:
        if isinstance(restrict_to, str) or len(restrict_to) != 2:
            raise ValueError(f"{option('restrict_to')} takes a column and a list of its values.")
        values, wanted = categorical(dataset, restrict_to[0]), np.ravel(restrict_to[1]).astype(str)
        if absent := [value for value in wanted if value not in values.categories]:
            raise ValueError(
                f"Column {quoted(restrict_to[0])} has no value {quoted(absent[0])}; it has "
                f"{listed(values.categories)}."
            )
        is_kept &= values.isin(wanted)
    if not is_kept.any():
        raise ValueError("No node is left to cluster: all are off the tissue.")
    return dataset if is_kept.all() else _subset(dataset, np.flatnonzero(is_kept))


def _subset(dataset: Dataset, nodes: np.ndarray) -> Dataset:
    by_node = ("index", "is_described", "matrix", "truth", "coordinates", "kinds")
    kept = {name: x[nodes] for name in by_node if (x := getattr(dataset, name)) is not None}
    rows = nodes if dataset.table_rows is None else dataset.table_rows[nodes]
    dataset.account.n_nodes = len(nodes)
    return replace(
        dataset,
        ids=dataset.ids.take(nodes),
        graph=None if dataset.graph is None else dataset.graph[nodes][:, nodes],
        table=dataset.table.take(rows),
        table_rows=None,
        **kept,
    )


def find_overlaid(
    dataset: Dataset, graph: csr_array, coordinates: np.ndarray, taken: Collection[str]
) -> list[str]:
    """Warn of a column whose values come one after the other in the table, yet mingle in space."""
    table = dataset.table
    for name, cells in list(zip(table.names, table.columns, strict=True))[:_MAX_PROBED_COLUMNS]:
        if name in taken or not graph.nnz or not 1 <= _count_changes(cells) < len(table) / 20:
            continue
        values, codes = categories_of(cells)
        if np.count_nonzero(np.diff(codes)) != len(values) - 1:
            continue
        codes, shares = dataset.in_order(codes, -1), np.bincount(codes + 1) / len(codes)
        crossing = np.mean(np.repeat(codes, np.diff(graph.indptr)) != codes[graph.indices])
        places = pd.DataFrame(coordinates)
        extent = (places.groupby(codes).std() / places.std()).min(axis=1).median()  # a row has none
        if crossing > 0.3 * (1 - shares @ shares) and extent > 0.4:
            return [
                f"The values of {quoted(name)} follow each other in the table but lie on top of "
                f"each other in space, as slides do. If they are, say {option('sample', name)}."
            ]
    return []


def _count_changes(cells: Any) -> int:
    """Count the changes of value among evenly spaced rows, which is quick for any column."""
    some = [str(cell) for cell in cells[:: len(cells) // 400 + 1].to_pylist()]
    n_changes = sum(one != other for one, other in pairwise(some))
    return n_changes if n_changes == len({*some}) - 1 < len(some) / 4 else 0


def find_batch_effect(labels: np.ndarray, samples: pd.Categorical, is_corrected: bool) -> list[str]:
    """Warn if the clusters lie within samples, or the samples within clusters."""
    if labels.min() == labels.max() or np.bincount(samples.codes + 1).max() > 0.9 * len(labels):
        return []
    rows = some_rows(len(labels), _N_COMPARED)
    if max(homogeneity_completeness_v_measure(samples.codes[rows], labels[rows])[:2]) < _CONFINED:
        return []
    advice = (
        "They differ by more than an offset: pass features that another tool has integrated."
        if is_corrected
        else f"If that is a batch effect, name their column with {option('batch')}."
    )
    return [f"The clusters mostly repeat the samples. {advice}"]
