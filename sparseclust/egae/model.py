"""A trained encoder, with the training graph that new nodes may link to."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import block_array, csr_array, vstack

from sparseclust.backends import Array, Backend
from sparseclust.egae.encoder import encode, fold_first_layer
from sparseclust.egae.inputs import Signals, as_given, in_units
from sparseclust.features.reduction import Reduction
from sparseclust.features.streaming import Features, as_sparse
from sparseclust.graph.normalization import without_loops
from sparseclust.validation import Matrix


@dataclass(frozen=True)
class FittedEncoder:
    """Everything that embedding new nodes takes, on the host."""

    weights: list[np.ndarray]
    reduction: Reduction | None
    scale: float | None
    weight_unit: float
    graph: csr_array  # without loops, in that unit
    features: Matrix  # prepared, but not filtered

    def embed(
        self, backend: Backend, features: Features, to_old: csr_array | None, among_new: csr_array
    ) -> Array:
        """Run the encoder on a new graph, or on the training graph with new nodes joined to it."""
        n_new = features.shape[0]
        prepared = self._prepare(backend, features)
        graph = self.rescale(without_loops(among_new))
        if to_old is not None:
            bridge = self.rescale(to_old)
            # SciPy caches flags on its arguments, so it gets a view of the fitted graph.
            graph = block_array([[csr_array(self.graph), bridge.T], [bridge, graph]], format="csr")
            prepared = self._after_training_rows(backend, prepared)
        signals, _ = Signals.of(backend, graph, prepared, self.scale)
        weights = [backend.asarray(matrix) for matrix in self.weights]
        new_nodes = np.arange(graph.shape[0] - n_new, graph.shape[0])
        inputs = signals.input_for(backend, new_nodes, len(weights))
        return encode(backend, *fold_first_layer(backend, weights, inputs))

    def rescale(self, edges: csr_array) -> csr_array:
        """Express weights as the training graph's are."""
        return in_units(edges, self.weight_unit, self.graph.dtype)

    def _prepare(self, backend: Backend, features: Features) -> Array | csr_array:
        if self.reduction is not None:
            return self.reduction.transform(backend, features)
        is_sparse = isinstance(self.features, csr_array)
        return as_given(backend, as_sparse(features) if is_sparse else features, is_sparse)

    def _after_training_rows(self, backend: Backend, new: Array | csr_array) -> Array | csr_array:
        if isinstance(new, csr_array):
            return vstack([self.features, new], format="csr")
        return backend.xp.concatenate([backend.asarray(self.features), new])
