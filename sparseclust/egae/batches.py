"""What a round of training sees: the whole graph, or a sample of fixed size."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sparseclust.backends import Backend
from sparseclust.backends.training import Edges
from sparseclust.egae.encoder import EncoderInput
from sparseclust.egae.inputs import Signals, convolve
from sparseclust.egae.losses import weigh_edges
from sparseclust.egae.recipe import Recipe
from sparseclust.linalg.operators import as_operator
from sparseclust.linalg.relaxation import shared_laplacian

FANOUT = 5
"""Neighbours that stand for all of a node's, in each sampled convolution."""


class Batch(NamedTuple):
    """Nodes to embed, and the edges among them."""

    inputs: EncoderInput
    edges: Edges
    laplacian: csr_array | None  # beta L
    nodes: np.ndarray | None = None  # None for all


def whole_graph(backend: Backend, graph: csr_array, inputs: EncoderInput, recipe: Recipe) -> Batch:
    """Make the batch of all nodes."""
    edges = weigh_edges(backend, graph, recipe.edge_floor)
    return Batch(inputs, edges, shared_laplacian(graph, recipe.beta))


class SubgraphSampler:
    """Draws batches at a cost that depends on neither the size of the graph nor its degrees."""

    def __init__(
        self,
        backend: Backend,
        graph: csr_array,
        signals: Signals,
        inputs: EncoderInput,
        size: int,
        recipe: Recipe,
    ) -> None:
        self.backend, self.graph, self.signals, self.inputs = backend, graph, signals, inputs
        self.size, self.recipe = size, recipe

    def draw(self, rng: np.random.Generator) -> Batch:
        """Sample edges and nodes, and then the neighbours that their embedding needs."""
        nodes, subgraph = self._draw_subgraph(rng)
        # P'ZZ'P grows with the number of nodes, and P'LP with the edges of a node.
        n_nodes, n_entries = self.graph.shape[0], self.graph.nnz
        thinning = (len(nodes) / n_nodes) ** 2 * n_entries / max(subgraph.nnz, 1)
        laplacian = shared_laplacian(subgraph, self.recipe.beta * thinning)
        edges = weigh_edges(self.backend, subgraph, self.recipe.edge_floor)
        return Batch(self._draw_inputs(nodes, rng), edges, laplacian, nodes)

    def _draw_subgraph(self, rng: np.random.Generator) -> tuple[np.ndarray, csr_array]:
        """Fill half of the batch with the ends of random edges, and half with random nodes."""
        graph, n_edges = self.graph, min(self.size // 4, self.graph.nnz)
        entries = np.sort(rng.integers(max(graph.nnz, 1), size=n_edges, dtype=graph.indptr.dtype))
        sources = np.searchsorted(graph.indptr, entries, "right") - 1
        others = rng.integers(graph.shape[0], size=self.size - 2 * n_edges)
        chosen = np.concatenate([sources, graph.indices[entries], others])
        nodes, places = np.unique(chosen, return_inverse=True)
        ends = places[:n_edges], places[n_edges : 2 * n_edges]
        one_way = csr_array((graph.data[entries], ends), shape=(len(nodes),) * 2)
        return nodes, (one_way + one_way.T).sorted_indices()

    def _draw_inputs(self, nodes: np.ndarray, rng: np.random.Generator) -> EncoderInput:
        """Walk from the last layer back to the first."""
        backend, features = self.backend, self.signals.features
        convolutions = []
        for _ in self.inputs.convolutions:
            rows, nodes = sample_rows(self.signals.convolution, nodes, rng)
            convolutions.append(as_operator(backend, rows))
        if isinstance(features, csr_array):
            rows, nodes = sample_rows(self.signals.convolution, nodes, rng)
            convolved = convolve(backend, as_operator(backend, rows), features[nodes])
        else:
            convolved = backend.take_rows(self.inputs.convolved, nodes)
        return EncoderInput(convolved, convolutions[::-1])


def sample_rows(
    matrix: csr_array, rows: np.ndarray, rng: np.random.Generator
) -> tuple[csr_array, np.ndarray]:
    """Estimate ``matrix[rows]`` without bias, from up to `FANOUT` evenly spaced entries of each.

    Only the columns that occur are kept; their numbers are returned too.
    """
    firsts = matrix.indptr[rows]
    lengths = matrix.indptr[rows + 1] - firsts
    counts = np.minimum(lengths, FANOUT)
    indptr = np.concatenate([[0], np.cumsum(counts)])
    owners = np.repeat(np.arange(len(rows)), counts)
    ranks = np.arange(indptr[-1]) - indptr[owners]
    phases = rng.integers(np.maximum(lengths, 1))
    entries = firsts[owners] + (ranks * lengths[owners] + phases[owners]) // counts[owners]
    columns, indices = np.unique(matrix.indices[entries], return_inverse=True)
    data = matrix.data[entries] * lengths[owners] / counts[owners]
    return csr_array((data, indices, indptr), shape=(len(rows), len(columns))), columns
