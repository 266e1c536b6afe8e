"""All that is known about the nodes, in the user's own terms."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from sparseclust.analysis.confidence import without_guesses
from sparseclust.analysis.phrases import Phrases, count_phrases
from sparseclust.analysis.pipeline import Pipeline, Prepared, basis_of
from sparseclust.analysis.titles import MAX_LENGTH, find_title_columns, first_titles
from sparseclust.columns.column import Column, Values
from sparseclust.io.account import listed, printable, quoted
from sparseclust.io.dataset import Dataset
from sparseclust.io.formats.anndata import read_genes
from sparseclust.io.parts import MATRIX, Study
from sparseclust.io.table import Cells, blank_if_absent, name_key
from sparseclust.validation import Matrix

_MAX_TEXT_BYTES = 8_000_000
_MAX_TEXTS = 100_000


@dataclass(frozen=True, repr=False, eq=False)
class Nodes:
    """The nodes of a fit, which all results of that fit share. Arrays are in the order of `ids`."""

    ids: pa.Array
    index: pd.Index  # the ids again, of the type that the user gave them
    graph: csr_array
    weights: csr_array  # as the estimator got the graph
    basis: str  # of the graph: "edges", "coordinates" or "features"
    columns: list[Column]  # those that explain clusters
    values: Values
    describing: frozenset[str]  # the names of those among them that shaped nothing
    features: Matrix | None  # as the estimator got them
    cells: dict[str, Cells]  # the user's table, as it was read
    rows: np.ndarray | None  # each node's row there, or -1; None if they are in order
    is_described: np.ndarray  # which nodes have a row in a table or a matrix
    coordinates: np.ndarray | None
    samples: pd.Categorical | None
    truth: pd.Categorical | None
    kinds: pd.Categorical | None  # such as customer and product
    study: Study | None
    has_genes: bool  # whether the matrix among `values` is expression

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        pipeline: Pipeline,
        prepared: Prepared,
        described: tuple[list[Column], Values],
        truth: pd.Categorical | None,
    ) -> Nodes:
        """Keep what a result needs of a dataset, with the columns that only describe it."""
        has_row = dataset.is_described
        columns, values = [c for c in pipeline.encoder.columns if c.is_feature], prepared.values
        has_genes = pipeline.encoder.gene_scaler is not None
        if not has_genes and dataset.study and (genes := read_genes(dataset.study, dataset.index)):
            # Genes explain clusters better than the components that were clustered.
            columns = [column for column in columns if column.name != MATRIX]
            columns.append(Column(MATRIX, "matrix", "genes", levels=genes[1]))
            values, has_genes = values | {MATRIX: genes[0]}, True
        return cls(
            ids=dataset.ids,
            index=dataset.index,
            graph=prepared.adjacency,
            weights=prepared.weights,
            basis=basis_of(dataset, pipeline.graph_builder),
            columns=columns + described[0],
            values=values | described[1],
            describing=frozenset(described[1]),
            features=prepared.features,
            cells=dict(zip(dataset.table.names, dataset.table.columns, strict=True)),
            rows=dataset.table_rows,
            is_described=np.ones(len(dataset.ids), bool) if has_row is None else has_row,
            coordinates=prepared.coordinates,
            samples=prepared.samples,
            truth=truth,
            kinds=dataset.kinds,
            study=dataset.study,
            has_genes=has_genes,
        )

    def __len__(self) -> int:
        return len(self.ids)

    def without_guesses(self, confidence: np.ndarray, n_clusters: int) -> np.ndarray:
        """Lower the confidence to that of chance for nodes with neither edges nor features."""
        values = {name: x for name, x in self.values.items() if name not in self.describing}
        return without_guesses(confidence, values, self.graph, n_clusters)

    def find_columns(self, names: bool | str | Iterable[str]) -> list[str]:
        """Find columns of the user's table by name, in any letter case; True stands for all."""
        if isinstance(names, bool):
            return list(self.cells) if names else []
        known = {name_key(name): name for name in self.cells}
        wanted = [names] if isinstance(names, str) else list(names)
        if absent := [name for name in wanted if name_key(name) not in known]:
            raise ValueError(
                f"The nodes have no column {quoted(absent[0])}; they have "
                f"{listed(self.cells, 12) or 'none'}."
            )
        return [name if name in self.cells else known[name_key(name)] for name in wanted]

    def take(self, column: str, nodes: np.ndarray) -> Cells:
        """Give the cells of some nodes in a column of the user's table."""
        rows = nodes if self.rows is None else self.rows[nodes]
        return self.cells[column].take(blank_if_absent(rows))

    def titles(self, nodes: np.ndarray) -> list[str]:
        """Give the label, title or name of some nodes, with "" where there is none."""
        columns = (self.take(column, nodes) for column in self._title_columns)
        return first_titles(columns, self.ids.take(nodes))

    def names(self, nodes: np.ndarray) -> list[str]:
        """Name some nodes as a reader knows them: by title, if there is one, and by id."""
        ids = [printable(text, MAX_LENGTH) for text in self.ids.take(nodes).to_pylist()]
        pairs = zip(self.titles(nodes), ids, strict=True)
        return [f"{title} ({text})" if title else text for title, text in pairs]

    @cached_property
    def phrases(self) -> Phrases | None:
        """The phrases in the text columns of a sample of the nodes; None without text."""
        names = [column.name for column in self.columns if column.type == "text"]
        if not names:
            return None
        has_words = sum(np.diff(self.values[name].indptr) for name in names) > 0  # type: ignore[union-attr]
        nodes = np.flatnonzero(has_words)
        n_bytes = sum(self.cells[name].nbytes for name in names)
        count = min(_MAX_TEXTS, int(len(nodes) * _MAX_TEXT_BYTES / n_bytes) + 1)
        nodes = np.sort(np.random.default_rng(0).permutation(nodes)[:count])
        return count_phrases(nodes, [self.take(name, nodes) for name in names])

    @cached_property
    def _title_columns(self) -> list[str]:
        return find_title_columns(self.cells)
