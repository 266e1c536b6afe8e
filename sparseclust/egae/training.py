"""Algorithm 2: Adam steps on the weights, in turn with the closed form of the indicator."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from autograd import make_vjp

from sparseclust.backends import Array, Backend
from sparseclust.backends.training import AdamStep
from sparseclust.egae import losses
from sparseclust.egae.batches import Batch
from sparseclust.egae.encoder import EncoderInput, encode, make_traceable
from sparseclust.egae.recipe import Recipe
from sparseclust.linalg.operators import center_columns
from sparseclust.linalg.relaxation import solve_indicator
from sparseclust.linalg.svd import orthonormalize

_WINDOW = 20  # steps whose losses are averaged before they are compared
_NOISE_SLACK = 1 << 16  # how many different windows the store of noise offers
_MEAN_DECAY = 0.9
_SQUARE_DECAY = 0.999
_EPSILON = 1e-8


class Adam:
    """Adam (Kingma and Ba, 2015), on a list of weight matrices that it updates in place."""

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


class Trainer:
    """Trains `weights` in place.

    `warm_start` is the indicator of the heat-filtered features, at which ``P`` is held for a while.
    """

    def __init__(
        self,
        backend: Backend,
        recipe: Recipe,
        weights: list[Array],
        draw_batch: Callable[[np.random.Generator], Batch],
        warm_start: Array | None,
        rng: np.random.Generator,
    ) -> None:
        self.backend, self.recipe, self.weights = backend, recipe, weights
        self.draw_batch, self.warm_start, self.rng = draw_batch, warm_start, rng
        self.noise = backend.xp.zeros(0, backend.dtype)
        make_traceable(weights[0])

    def steps(self) -> Iterator[float]:
        """Take one step for each loss that is yielded, until the end of the schedule."""
        recipe = self.recipe
        schedule = range(recipe.max_iter)
        yield from self._stage(schedule[: recipe.pretrain_iter], alpha=0)
        history = []
        for loss in self._stage(schedule[recipe.pretrain_iter :], recipe.alpha):
            yield loss
            history.append(loss)
            if has_converged(history[recipe.warm_iter :], recipe.tol):
                return

    def objective(
        self, batch: Batch, indicator: Array | None, alpha: float
    ) -> tuple[float, list[Array]]:
        """Compute Eq. 25 with the L1 penalty, and its gradient for each layer's weights."""
        backend, recipe, inputs = self.backend, self.recipe, self._perturb(batch.inputs)
        pull_back, Z = make_vjp(lambda weights: encode(backend, weights, inputs))(self.weights)
        loss, slopes = (
            losses.exact_reconstruction(backend, Z, batch.edges)
            if recipe.reconstruction == "exact"
            else losses.sampled_reconstruction(
                backend, Z, batch.edges, recipe.n_negatives, self.rng
            )
        )
        if alpha:
            term, more = losses.clustering_loss(backend, Z, indicator, alpha)
            loss, slopes = loss + term, backend.training.add(slopes, more)
        gradients = pull_back(slopes)
        for layer, matrix in enumerate(self.weights if recipe.l1 else []):
            term, more = losses.l1_penalty(backend, matrix, recipe.l1)
            loss, gradients[layer] = loss + term, backend.training.add(gradients[layer], more)
        return float(loss), gradients  # the one value of a step that leaves a device

    def _stage(self, steps: range, alpha: float) -> Iterator[float]:
        """Run rounds with a fresh optimiser. Each round fixes a batch and its indicator."""
        adam = Adam(self.backend, self.weights)
        for n_taken, step in enumerate(steps):
            if n_taken % self.recipe.inner_iter == 0:
                batch = self.draw_batch(self.rng)
                indicator = self._indicator(batch, n_taken) if alpha else None
                sharing = alpha * self._sharing_loss(batch, indicator)
            loss, gradients = self.objective(batch, indicator, alpha)
            if not math.isfinite(loss):
                raise ValueError("The loss is not finite: lower learning_rate, alpha or l1.")
            adam.step(gradients, self.recipe.learning_rate_at(step))
            yield loss + sharing

    def _indicator(self, batch: Batch, n_taken: int) -> Array:
        """Give ``P`` for the nodes of a batch, so many steps after the pretraining."""
        backend, n_clusters = self.backend, self.recipe.n_clusters
        if self.warm_start is None or n_taken >= self.recipe.warm_iter:
            embedding = encode(backend, self.weights, batch.inputs)
            return solve_indicator(backend, embedding, n_clusters, self.rng, batch.laplacian)[0]
        if batch.nodes is None:
            return self.warm_start
        return orthonormalize(backend, backend.take_rows(self.warm_start, batch.nodes), self.rng)

    def _sharing_loss(self, batch: Batch, indicator: Array | None) -> float:
        """Compute the last term of Eq. 29, which is constant within a round."""
        if batch.laplacian is None or indicator is None:
            return 0.0
        image = self.backend.multiply(self.backend.sparse(batch.laplacian), indicator)
        trace = float(self.backend.cross(indicator, image).trace())
        return trace / len(indicator) / self.weights[-1].shape[1]

    def _perturb(self, inputs: EncoderInput) -> EncoderInput:
        """Add noise to the first layer's input, so that it cannot learn single nodes by heart.

        Fresh random numbers would cost half a step, so each step takes a new window of one store.
        """
        if self.recipe.noise == 0:
            return inputs
        block: Array = inputs.convolved
        if len(self.noise) < block.size + _NOISE_SLACK:
            draws = self.rng.standard_normal(block.size + 2 * _NOISE_SLACK, np.float32)
            spread = _spread(self.backend, block)
            self.noise = self.backend.asarray(draws * (self.recipe.noise * spread))
        first = int(self.rng.integers(_NOISE_SLACK))
        window = self.noise[first : first + block.size].reshape(block.shape)
        return inputs._replace(convolved=self.backend.training.add(block, window))


def _spread(backend: Backend, block: Array) -> float:
    """Find the root mean square distance of rows from their mean."""
    offsets = center_columns(backend, block)
    return float(backend.column_means(backend.row_dots(offsets, offsets))) ** 0.5


def has_converged(history: list[float], tol: float | None) -> bool:
    """Tell whether the last window of losses gained less than a share `tol` on the one before."""
    if tol is None or len(history) < 2 * _WINDOW or len(history) % _WINDOW:
        return False
    return sum(history[-_WINDOW:]) >= (1 - tol) * sum(history[-2 * _WINDOW : -_WINDOW])
