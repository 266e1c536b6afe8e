"""The graph convolutional encoder."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sparseclust.backends import Array, Backend
from sparseclust.egae.primitives import apply, product, relu, unit_relu
from sparseclust.linalg.operators import Operator


class EncoderInput(NamedTuple):
    """A graph and its features, in the form that the layers take."""

    convolved: Array | Operator  # the first layer's L X, which no step changes; sparse X stays so
    convolutions: Sequence[Operator]  # L, for each later layer


def initial_weights(sizes: Sequence[int], rng: np.random.Generator) -> list[np.ndarray]:
    """Draw Glorot-uniform weights on the host, so that a seed means the same on every backend."""
    return [rng.uniform(-1, 1, shape) * (6 / sum(shape)) ** 0.5 for shape in pairwise(sizes)]


def encode(backend: Backend, weights: Sequence[Array], inputs: EncoderInput) -> Array:
    """Compute ``H_i = ReLU(L H_{i-1} W_i)`` (Eq. 16), and scale the last to unit rows (Eq. 21)."""
    if isinstance(inputs.convolved, Operator):
        block = apply(weights[0], inputs.convolved)
    else:
        block = product(inputs.convolved, weights[0], backend)
    for layer, convolution in enumerate(inputs.convolutions, start=1):
        block = product(relu(block, backend), weights[layer], backend)
        block = apply(block, convolution)
    return unit_relu(block, backend)


def fold_first_layer(
    backend: Backend, weights: Sequence[Array], inputs: EncoderInput
) -> tuple[Sequence[Array], EncoderInput]:
    """Restate a trained network without its first layer, whose wide output is never held whole.

    ``H_1 W_2`` takes the place of the first weights, and ``L`` that of the input.
    """
    if isinstance(inputs.convolved, Operator) or len(weights) == 1:
        return weights, inputs
    (first, second, *later), (convolution, *convolutions) = weights, inputs.convolutions
    folded = backend.map_rows(lambda rows: (rows @ first).clip(min=0) @ second, inputs.convolved)
    return [folded, *later], EncoderInput(convolution, convolutions)
