"""Adam (Kingma and Ba, 2015)."""

from sparseclust.backends import Array, Backend
from sparseclust.backends.training import AdamStep

_MEAN_DECAY = 0.9
_SQUARE_DECAY = 0.999
_EPSILON = 1e-8


class Adam:
    """Updates a list of weight matrices in place."""

    def __init__(self, backend: Backend, weights: list[Array]) -> None:
        self.backend, self.weights = backend, weights
        self.means = [backend.xp.zeros_like(matrix) for matrix in weights]
        self.squares = [backend.xp.zeros_like(matrix) for matrix in weights]
        self.n_steps = 0

    def step(self, gradients: list[Array], learning_rate: float) -> None:
        """Move each matrix against its gradient."""
        self.n_steps += 1
        root_bias = (1 - _SQUARE_DECAY**self.n_steps) ** 0.5
        size = learning_rate * root_bias / (1 - _MEAN_DECAY**self.n_steps)
        step = AdamStep(size, _MEAN_DECAY, _SQUARE_DECAY, _EPSILON * root_bias)
        for weights, gradient, mean, square in zip(
            self.weights, gradients, self.means, self.squares, strict=True
        ):
            self.backend.training.adam_update(weights, gradient, mean, square, step)
