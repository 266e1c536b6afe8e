"""What autograd differentiates through: each primitive beside its derivative.

They call backend operations only, so arrays keep their precision and stay where they are.
"""

from collections.abc import Callable
from typing import Any

from autograd.extend import Box, VSpace, defvjp, primitive
from autograd.tracer import getval

from sparseclust.backends import Array, Backend
from sparseclust.linalg.operators import Operator

Pullback = Callable[[Array], Array]


class _DeviceSpace(VSpace):
    """Lets autograd add up gradients without bringing them to the host."""

    def __init__(self, value: Array) -> None:
        self.like = value

    def zeros(self) -> Array:
        return self.like * 0


def make_traceable(array: Array) -> None:
    """Register the type of a backend's array with autograd, unless it is known."""
    if type(array) not in VSpace.mappings:
        Box.register(type(array))
        _DeviceSpace.register(type(array))


@primitive
def product(block: Array, weights: Array, backend: Backend) -> Array:
    """Compute ``block @ weights``."""
    return backend.training.product(block, weights)


defvjp(
    product,
    lambda _, block, weights, backend: lambda g: backend.training.product(g, weights.T),
    lambda _, block, weights, backend: lambda g: backend.training.cross_product(block, g),
)


@primitive
def apply(block: Array, operator: Operator) -> Array:
    """Compute ``operator @ block``, for a constant operator such as a sparse matrix."""
    return operator.apply(block)


defvjp(apply, lambda _, block, operator: operator.apply_transposed)


@primitive
def relu(block: Array, backend: Backend) -> Array:
    """Apply ReLU, overwriting `block`: no derivative of a product needs its result."""
    backend.training.rectify(block)
    return block


def _relu_pullback(output: Array, block: Array, backend: Backend) -> Pullback:
    def pull_back(gradient: Array) -> Array:
        backend.training.rectify_backward(gradient, output)
        return gradient

    return pull_back


defvjp(relu, _relu_pullback)


def unit_relu(block: Array, backend: Backend) -> Array:
    """Apply ReLU and scale rows to unit length (Eq. 17 and 21), overwriting `block`."""
    output = getval(block)
    factors = backend.training.project_to_sphere(output)
    backward = backend.training.project_to_sphere_backward
    return _computed(block, output, lambda gradient: backward(gradient, output, factors))


def scalar(array: Array, function: Callable[[Array], tuple[float, Array]]) -> Any:
    """Trace a function that finds its value and its gradient in one pass."""
    value, gradient = function(getval(array))
    return _computed(array, value, lambda g: gradient if g == 1 else float(g) * gradient)


@primitive
def _computed(argument: Array, result: Any, pullback: Pullback) -> Any:
    """Record a result whose derivative reuses by-products of computing it."""
    return result


defvjp(_computed, lambda _, argument, result, pullback: pullback)
