"""The one way from a dataset to an estimator's input, for the fit and for new nodes alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack
from sklearn.utils import get_tags

from sparseclust.analysis.annotation import DEFAULT_KEY
from sparseclust.analysis.kinds import Kinds
from sparseclust.analysis.linking import GraphBuilder
from sparseclust.analysis.roles import Overrides
from sparseclust.analysis.samples import SAMPLE_NAMES, guess_column, read_batches
from sparseclust.backends import Backend, open_backend
from sparseclust.columns.blocks import Genes
from sparseclust.columns.column import Values, indicators
from sparseclust.columns.encoder import Encoder, for_estimator
from sparseclust.columns.reading import read_columns
from sparseclust.features.batches import BatchCorrection, Batches
from sparseclust.features.expression import describe_recipe
from sparseclust.features.streaming import Features, choose_layout, read_features
from sparseclust.graph.bipartite import peers
from sparseclust.graph.neighbors import NeighborSpace
from sparseclust.io.account import counted, quoted
from sparseclust.io.dataset import Dataset
from sparseclust.io.options import ReadOptions, option
from sparseclust.io.tables.values import ValueReader
from sparseclust.validation import Matrix

_SPATIAL_WIDTH, _CELL_WIDTH = 30, 50  # principal components; there are more cell types than domains


class Prepared(NamedTuple):
    """Nodes as an estimator takes them, and in the user's own terms."""

    features: Matrix | None  # (m, d)
    adjacency: csr_array  # (m, m) in a fit; (m, n + m) for new nodes
    values: Values
    coordinates: np.ndarray | None
    samples: pd.Categorical | None
    affinity: csr_array | None = None  # for two kinds of node, the adjacency reweighted

    @property
    def weights(self) -> csr_array:
        """The graph that the estimator takes."""
        return self.adjacency if self.affinity is None else self.affinity


@dataclass(frozen=True, repr=False, eq=False)
class Pipeline:
    """Reads a dataset's columns, links its nodes and encodes its features. It only writes notes."""

    options: ReadOptions
    formats: dict[str, str]  # as in `ValueReader`
    graph_builder: GraphBuilder
    encoder: Encoder
    usual_weight: float | None  # of an edge; None if the edges had no weights
    space: NeighborSpace | None  # the fitted features, if the graph was built from them
    kinds: Kinds | None = None
    batch: str | None = None  # the column of batches, also if they were left as they are
    correction: BatchCorrection | None = None
    key_added: str = DEFAULT_KEY

    @classmethod
    def fit(
        cls,
        dataset: Dataset,
        options: ReadOptions,
        builder: GraphBuilder,
        overrides: Overrides,
        estimator: Any,
    ) -> tuple[Pipeline, Prepared]:
        """Fit to a dataset; also return it prepared."""
        reader = ValueReader(dataset.table, options, dataset.account.notes)
        batch, batches = overrides.read_batches(dataset, builder)
        is_batched, notes = len(batches.names) > 1, dataset.account.notes
        if is_batched and basis_of(dataset, builder) == "features" and builder.basis == "edges":
            notes.append("That graph would keep the batches apart, so it went unused.")
            builder = replace(builder, basis="features")
        graph, coordinates, samples = builder.build(dataset, reader)
        columns, values = overrides.read_columns(
            dataset, reader, builder, batch if is_batched else None
        )
        kinds, affinity, alike = None, None, graph
        if (
            dataset.kinds is not None
            and builder.basis == "edges"
            and graph is not None
            and graph.nnz
        ):
            kinds, affinity = Kinds.fit(dataset.kinds, graph, values)
            # A column describes one kind, so only nodes of that kind can agree on it or fill it.
            alike = peers(affinity, np.random.default_rng(0)) if values else None
        allows_nan = get_tags(estimator).input_tags.allow_nan
        genes = _genes(dataset, builder, batches)
        encoder, features = Encoder.fit(columns, values, alike, allows_nan, genes)
        if scaler := encoder.gene_scaler:
            notes.append(f"Expression: {describe_recipe(scaler)}, then principal components.")
        correction = None
        # A lone sample has no offset, but those of later ones are found against it.
        if features is not None and (is_batched or (scaler and overrides.batch is not False)):
            count, rng = estimator.n_clusters, np.random.default_rng(0)
            with _opened(features) as (_, rows):
                correction, features = BatchCorrection.fit(rows, batches, alike, count, rng)
            features = for_estimator(features, allows_nan, 1)
            notes += _describe_batches(batch, batches)
        weight, space = None, None
        if graph is None:
            if features is None:
                raise ValueError("There are neither edges nor features that could link the nodes.")
            with _opened(features) as (backend, rows):
                space = NeighborSpace.fit(backend, rows, scale=builder.radius is None)
            graph = builder.link(dataset, space.points, samples)
        elif builder.basis == "edges" and dataset.is_weighted and graph.nnz:
            weight = float(np.median(graph.data))
        if dataset.is_bipartite:  # a few new edges might not show it
            options = replace(options, bipartite=True)
        pipeline = cls(
            options, reader.formats, builder, encoder, weight, space, kinds, batch, correction
        )
        return pipeline, Prepared(features, graph, values, coordinates, samples, affinity)

    def transform(
        self,
        dataset: Dataset,
        options: ReadOptions,
        sample: str | None,
        batch: str | bool | None,
        old: np.ndarray,
        n_old: int,
    ) -> Prepared:
        """Prepare the new nodes: those whose row in `old`, among `n_old` fitted ones, is -1."""
        reader = ValueReader(dataset.table, options, dataset.account.notes, self.formats)
        builder = self.graph_builder.for_new_nodes(dataset, sample)
        graph, coordinates, samples = builder.build(dataset, reader)
        values = read_columns(dataset, reader, self.encoder.columns)
        features = self.encoder.transform(values, graph if self.kinds is None else None)
        if self.correction is not None and features is not None:
            features = self._corrected(dataset, features, graph, builder, batch)
        elif isinstance(batch, str):
            raise ValueError("The model was fitted without batches, so it cannot correct new ones.")

        new = np.flatnonzero(old < 0)
        graph = csr_array((len(old),) * 2) if graph is None else self._reweighted(graph, dataset)
        dataset.account.n_edges = graph.nnz // 2
        if len(new) < len(old):
            values = {name: cells[new] for name, cells in values.items()}
            features, coordinates, samples = (
                None if part is None else part[new] for part in (features, coordinates, samples)
            )
        to_old = graph[new] @ indicators(old, n_old)
        if self.space is not None:
            with _opened(features) as (backend, rows):
                to_old = self.space.interpolation(backend, rows).astype(bool).astype(np.float32)
        adjacency = hstack([to_old, graph[new][:, new]], format="csr")
        affinity = None
        if self.kinds is not None and dataset.kinds is not None:
            affinity = self.kinds.affinity.transform(adjacency, dataset.kinds.codes[new])
        return Prepared(features, adjacency, values, coordinates, samples, affinity)

    def _corrected(
        self,
        dataset: Dataset,
        features: Matrix,
        graph: csr_array | None,
        builder: GraphBuilder,
        batch: str | bool | None,
    ) -> Matrix:
        """Take out each batch's offset: that of the fit, or else one of its own."""
        assert self.correction is not None
        table, are_new = dataset.table, dataset.study is not None or builder.basis == "coordinates"
        column = self.batch if self.batch in table.names else builder.sample
        if isinstance(batch, str):
            column = table.names[table.find(batch)]
        elif column is None and dataset.study is not None:
            column = guess_column(dataset, SAMPLE_NAMES)
        batches = read_batches(dataset, column)
        with _opened(features) as (_, rows):
            if batch is False:
                return for_estimator(
                    self.correction.components.transform(rows), self.encoder.allows_nan, 1
                )
            corrected = self.correction.transform(rows, batches, graph, are_new=are_new)
        if n_new := len({*batches.names} - {*(() if are_new else self.correction.names)}):
            dataset.account.notes.append(f"Took out the offset of {counted(n_new, 'new sample')}.")
        return for_estimator(corrected, self.encoder.allows_nan, 1)

    def _reweighted(self, graph: csr_array, dataset: Dataset) -> csr_array:
        """Give new edges weights if and only if the fitted ones had some."""
        if self.usual_weight is None and dataset.is_weighted:
            dataset.account.notes.append("The weights went unused, as the fit had none.")
            return graph.astype(bool).astype(np.float32)
        if self.usual_weight is not None and not dataset.is_weighted:
            return graph * self.usual_weight
        return graph


def basis_of(dataset: Dataset, builder: GraphBuilder) -> str:
    """Tell what the graph stands for. That of an AnnData object was built by someone."""
    if builder.basis != "edges" or not dataset.is_anndata:
        return builder.basis
    return "features" if dataset.coordinates is None else "coordinates"


def _describe_batches(column: str | None, batches: Batches) -> list[str]:
    if len(batches.names) < 2:
        return []
    return [
        f"Each of {len(batches.names):,} values of {quoted(column)} has an offset, found together "
        f"with clusters and taken out; {option('batch', False)} leaves it in."
    ]


def _genes(dataset: Dataset, builder: GraphBuilder, batches: Batches) -> Genes | None:
    """Take the nodes for cells if they come as AnnData, or lie on a slide."""
    is_spatial = basis_of(dataset, builder) == "coordinates" and not builder.is_geographic
    if dataset.study is None and not is_spatial:
        return None
    chosen = None if dataset.study is None else dataset.study.is_variable
    return Genes(_SPATIAL_WIDTH if is_spatial else _CELL_WIDTH, batches.codes, chosen)


@contextmanager
def _opened(features: Matrix | None) -> Iterator[tuple[Backend, Features]]:
    with open_backend() as backend:
        yield (
            backend,
            choose_layout(backend, read_features(backend, features, "X", allow_missing=True)),
        )
