"""A fit of the encoder from end to end: inputs, starting point, training, a check for collapse."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning

from sparseclust.backends import Array, Backend
from sparseclust.egae.batches import Batch, SubgraphSampler, whole_graph
from sparseclust.egae.encoder import EncoderInput, encode, fold_first_layer, initial_weights
from sparseclust.egae.inputs import Signals, as_given, in_units
from sparseclust.egae.model import FittedEncoder
from sparseclust.egae.recipe import Recipe
from sparseclust.egae.training import Trainer
from sparseclust.features.reduction import Reduction
from sparseclust.features.streaming import Features
from sparseclust.graph.normalization import mean_weight, without_loops
from sparseclust.linalg.relaxation import solve_indicator
from sparseclust.progress import track

_ENOUGH_UNITS = 8  # they hold many clusters apart, though not at right angles
_DEAD_SHARE = 0.05  # of the nodes
_EQUAL_SPREAD = 1e-5  # of a coordinate of a unit row; float32 resolves little below it
_JITTER = 2  # learning rates, within which Adam keeps a weight that the penalty has zeroed


def fit_encoder(
    backend: Backend,
    recipe: Recipe,
    features: Features,
    graph: csr_array,
    rng: np.random.Generator,
    progress: bool | None,
) -> tuple[FittedEncoder, Array, np.ndarray]:
    """Train on validated input; return the encoder, the embedding and the loss at each step."""
    graph = without_loops(graph)
    unit = mean_weight(graph)
    graph = in_units(graph, unit, backend.dtype)
    reduction, prepared = _prepare(backend, recipe, features, rng)
    sizes = [prepared.shape[1], *recipe.layer_sizes]
    weights = [backend.asarray(matrix) for matrix in initial_weights(sizes, rng)]
    inputs, loss_curve = _train(backend, recipe, weights, graph, prepared, rng, progress)

    kept = prepared if isinstance(prepared, csr_array) else backend.to_host(prepared)
    trained = [backend.to_host(matrix) for matrix in weights]
    encoder = FittedEncoder(trained, reduction, recipe.scale, unit, graph, kept)
    layers, inputs = fold_first_layer(backend, weights, inputs)
    return encoder, encode(backend, layers, inputs), loss_curve


def _train(
    backend: Backend,
    recipe: Recipe,
    weights: list[Array],
    graph: csr_array,
    prepared: Array | csr_array,
    rng: np.random.Generator,
    progress: bool | None,
) -> tuple[EncoderInput, np.ndarray]:
    """Train `weights` in place; return the whole graph's input, and the loss at each step."""
    signals, warm_start = _filter(backend, recipe, graph, prepared, rng)
    inputs = signals.encoder_input(backend, len(weights))
    draw_batch = _batches(backend, recipe, graph, signals, inputs)
    steps = Trainer(backend, recipe, weights, draw_batch, warm_start, rng).steps()
    counted = zip(track(range(recipe.max_iter), "EGAE", progress), steps, strict=False)
    with backend.training.loop():
        return inputs, np.array([loss for _, loss in counted])


def _prepare(
    backend: Backend, recipe: Recipe, features: Features, rng: np.random.Generator
) -> tuple[Reduction | None, Array | csr_array]:
    if recipe.n_components is not None:
        return Reduction.fit(backend, features, recipe.n_components, rng)
    return None, as_given(backend, features, keep_sparse=recipe.takes_raw_features)


def _filter(
    backend: Backend,
    recipe: Recipe,
    graph: csr_array,
    prepared: Array | csr_array,
    rng: np.random.Generator,
) -> tuple[Signals, Array | None]:
    """Apply the heat filter, if any, and find the indicator of its output."""
    signals, smooth = Signals.of(backend, graph, prepared, recipe.scale)
    if smooth is None:
        return signals, None
    warm_start, _ = solve_indicator(backend, backend.normalize_rows(smooth), recipe.n_clusters, rng)
    return signals, warm_start


def _batches(
    backend: Backend, recipe: Recipe, graph: csr_array, signals: Signals, inputs: EncoderInput
) -> Callable[[np.random.Generator], Batch]:
    size = recipe.subgraph_size(graph.shape[0], graph.nnz)
    if size is not None:
        return SubgraphSampler(backend, graph, signals, inputs, size, recipe).draw
    batch = whole_graph(backend, graph, inputs, recipe)
    return lambda _: batch


class CollapseWarning(ConvergenceWarning):
    """The embedding has collapsed, so its clusters mean little."""


def diagnose(
    embedding: np.ndarray, weights: list[np.ndarray], n_clusters: int, learning_rate: float
) -> str | None:
    """Describe how an embedding has collapsed, if it has.

    `learning_rate` is that of the last step under an L1 penalty, and 0 if there was none.
    """
    n_nodes, width = embedding.shape
    highest, lowest = embedding.max(axis=0), embedding.min(axis=0)
    n_live = np.count_nonzero(highest)
    n_dead_rows = n_nodes - np.count_nonzero(embedding.any(axis=1))
    if any(np.abs(matrix).max() < _JITTER * learning_rate for matrix in weights):
        return "the L1 penalty has erased a layer's weights"
    if n_live < min(n_clusters, width, _ENOUGH_UNITS):
        return f"{width - n_live} of its {width} units are dead"
    if n_dead_rows > _DEAD_SHARE * n_nodes:
        return f"{n_dead_rows} of its {n_nodes} rows are zero"
    if n_clusters > 1 and (highest - lowest).max() < _EQUAL_SPREAD:
        return "all of its rows are equal"
    return None
