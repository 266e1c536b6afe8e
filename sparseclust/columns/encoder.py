"""Columns of any kind as one matrix, in which neither units nor width decide."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, diags_array

from sparseclust.backends import Backend, open_backend
from sparseclust.backends.threads import block_ranges
from sparseclust.columns.blocks import Block, Genes, find_blocks
from sparseclust.columns.column import Column, Values
from sparseclust.features.imputation import fill_from_neighbors, fill_with_means, has_values
from sparseclust.features.matrix import some_rows
from sparseclust.features.scaling import LogNormalizer
from sparseclust.features.streaming import Scaled
from sparseclust.io.table import map_parts
from sparseclust.validation import Matrix

_SAMPLE_ROWS, _LEAST_ROWS, _SAMPLE_CELLS = 100_000, 500, 1 << 24
_N_EDGES = 100_000
_SLIGHT = 0.01  # an agreement of this size hardly counts


@dataclass(frozen=True)
class Encoder:
    """The fitted map from columns to features.

    A lone matrix, text or table of counts passes as it is, unless it holds genes. Otherwise
    each block is centred and scaled so that its covariance has a Frobenius norm of its weight
    squared: at equal weights, all count alike in the similarities between nodes, however wide.
    The result is marked as `Scaled`, so that no estimator undoes that balance.

    Examples
    --------
    >>> columns = [Column("age", "number", ""), Column("income", "number", "", weight=2)]
    >>> values = {"age": np.array([20.0, 40]), "income": np.array([9e4, 1e4])}
    >>> Encoder.fit(columns, values, None, allows_nan=True)[1].tolist()
    [[-1.0, 2.0], [1.0, -2.0]]
    """

    columns: list[Column]
    blocks: list[Block]
    allows_nan: bool  # whether the estimator takes missing cells
    center: np.ndarray | None = None  # (w,), of the blocks' coordinates; None if one block passes
    loadings: csr_array | None = None  # (w, w), from those to the features
    radius: float = 0.0  # the root mean square length of the encoded rows

    @classmethod
    def fit(
        cls,
        columns: list[Column],
        values: Values,
        graph: csr_array | None,
        allows_nan: bool,
        genes: Genes | None = None,
    ) -> tuple[Encoder, Matrix | None]:
        """Fit to the values of the feature columns; also return them encoded, if there are any."""
        encoder = cls(columns, find_blocks(columns), allows_nan)
        has_genes = genes and any(block.holds_expression(values) for block in encoder.blocks)
        types = [block.type for block in encoder.blocks]
        if not has_genes and types in ([], ["text"], ["count"], ["matrix"]):
            return encoder, encoder.transform(values, graph)
        rng, is_alone = np.random.default_rng(0), len(encoder.blocks) == 1
        with open_backend() as backend:
            fits = [block.fit(backend, values, is_alone, genes, rng) for block in encoder.blocks]
            blocks, rows = [block for block, _ in fits], np.hstack([part for _, part in fits])
            borders = np.cumsum([0] + [part.shape[1] for _, part in fits])
            spans = [slice(*pair) for pair in pairwise(borders)]
            del fits
            count = min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // rows.shape[1], _LEAST_ROWS))
            sample = fill_with_means(rows[some_rows(len(rows), count)])
            center = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
            sample = sample - center
            columns = _weighted(columns, blocks, weigh_by_links(rows, center, spans, graph))
            weights = {column.name: column.weight for column in columns}
            factors = np.concatenate(
                [
                    _balance(backend, sample[:, span], [weights[name] for name in block.names])
                    for block, span in zip(blocks, spans, strict=True)
                ]
            )
            radius = float(np.square(sample).mean(axis=0, dtype=np.float64) @ factors**2) ** 0.5
            loadings = diags_array(factors, format="csr", dtype=np.float32)
            encoder = cls(columns, blocks, allows_nan, center, loadings, radius)
            return encoder, encoder._combine(rows, graph)

    def transform(self, values: Values, graph: csr_array | None) -> Matrix | None:
        """Encode nodes, whose `graph` fills in their blanks."""
        if not self.blocks:
            return None
        if self.center is None:
            matrix = self.blocks[0].gather(values)
            return matrix if self.allows_nan else fill_with_means(matrix)
        with open_backend() as backend:
            rows = np.hstack([block.transform(backend, values) for block in self.blocks])
        return self._combine(rows, graph)

    @property
    def gene_scaler(self) -> LogNormalizer | None:
        """How expression was scaled, if any block holds some."""
        scalers = (getattr(block.map, "scaler", None) for block in self.blocks)
        return next((scaler for scaler in scalers if isinstance(scaler, LogNormalizer)), None)

    def _combine(self, rows: np.ndarray, graph: csr_array | None) -> np.ndarray:
        """Turn the blocks' coordinates into features, in place."""
        rows -= self.center
        is_blank = np.zeros(len(rows), bool)
        if np.isnan(rows.min(initial=0)):
            is_blank = ~has_values(rows)
            fill_from_neighbors(rows, graph)

        def load(span: tuple[int, int]) -> None:
            rows[slice(*span)] = rows[slice(*span)] @ self.loadings

        map_parts(load, block_ranges((rows,)), len(rows))
        if self.allows_nan:  # so that the estimator knows how little it knows of these
            rows[is_blank] = np.nan
        return for_estimator(rows, self.allows_nan, self.radius)


def for_estimator(rows: np.ndarray, allows_nan: bool, radius: float) -> np.ndarray:
    """Mark centred rows as `Scaled`; for the papers' methods, fill them and add a constant column.

    Those look for k singular vectors, but k centred clusters span one fewer.
    """
    if not allows_nan:
        rows = np.pad(np.nan_to_num(rows), [(0, 0), (0, 1)], constant_values=radius)
    return rows.view(Scaled)


def weigh_by_links(
    rows: np.ndarray, center: np.ndarray, spans: list[slice], graph: csr_array | None
) -> np.ndarray:
    """Give each span of columns a weight from 0.1 to 1, by how well it agrees across edges.

    A category cuts the nodes perfectly by itself, so at full weight an irrelevant one can take
    over a clustering. If no span agrees with the graph, all keep their full weight.
    """
    if graph is None or not graph.nnz or len(spans) < 2:
        return np.ones(len(spans))
    here, there = (np.nan_to_num(rows[nodes] - center) for nodes in _some_edges(graph))
    agreements = np.array([_agreement(here[:, span], there[:, span]) for span in spans])
    return np.sqrt((agreements + _SLIGHT) / (agreements.max() + _SLIGHT)).round(2).clip(min=0.1)


def _weighted(columns: list[Column], blocks: list[Block], weights: np.ndarray) -> list[Column]:
    """Give the columns that the user did not weigh the weight of their block."""
    found = {name: x for b, x in zip(blocks, weights.tolist(), strict=True) for name in b.names}
    return [c if c.weight else c._replace(weight=found.get(c.name)) for c in columns]


def _balance(backend: Backend, centered: np.ndarray, weights: list[float | None]) -> np.ndarray:
    """Find the factor of each coordinate of a block, from a sample and its columns' weights."""
    n_rows, width = centered.shape
    # Both Gram matrices have one norm, so the smaller will do.
    gram = backend.gram(np.ascontiguousarray(centered if n_rows >= width else centered.T))
    given = np.array(weights, np.float64)
    given = given if len(given) == width else np.full(width, given.mean())
    return given / np.sqrt(np.linalg.norm(gram) / n_rows or 1)


def _some_edges(graph: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Pick one edge at each of some nodes, so that hubs do not speak for all."""
    rng, degrees = np.random.default_rng(0), np.diff(graph.indptr)
    nodes = rng.choice(np.flatnonzero(degrees), min(_N_EDGES, 4 * graph.nnz))
    others = graph.indices[graph.indptr[nodes] + rng.integers(degrees[nodes])]
    pairs = np.unique(np.minimum(nodes, others).astype(np.int64) << 32 | np.maximum(nodes, others))
    return pairs >> 32, pairs & (2**32 - 1)


def _agreement(here: np.ndarray, there: np.ndarray) -> float:
    """Compare the covariance across edges with that within nodes, less what chance gives."""
    within = (here.T @ here + there.T @ there).astype(np.float64) / 2
    across = (here.T @ there + there.T @ here).astype(np.float64) / 2
    size = np.square(within).sum()
    # The mean of the squared norm for unrelated ends, and a margin of some deviations.
    chance = (np.trace(within) ** 2 / 2 + 4 * size) / len(here)
    return float(np.sqrt(max(np.square(across).sum() - chance, 0) / (size or 1)))
