"""The operations of a training step that the CPU fuses into kernels, in their plain array form.

Unlike the small results of other operations, weights, gradients and losses stay on the backend.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sparseclust.backends import threads

if TYPE_CHECKING:
    from sparseclust.backends.base import Array, Backend

LOG_FLOOR = 1e-7
"""Where ``1 - score`` is clamped before its logarithm. A clamped term has no gradient."""

_MIN_ROWS = 32  # BLAS needs some rows to reach its speed


class Edges(NamedTuple):
    """A symmetric graph without loops, as the entries of a CSR matrix with sorted indices."""

    indptr: np.ndarray  # int64, on the host
    rows: Array  # int32
    indices: Array  # int32
    weights: Array
    floor: float  # at which the score of an edge is clamped


class Negatives(NamedTuple):
    """Negative samples: each node with those that stand `offsets` places further round a ring.

    With each offset ``t`` comes ``n - t``. So a node meets all pairs that it is in, and its
    gradient needs no writes to other rows.
    """

    ring: Array  # (n,): the node at each place
    places: Array  # (n,): the place of each node
    offsets: Array  # each from 1 to n - 1
    weight: float


class AdamStep(NamedTuple):
    """The constants of one step of Adam, with both bias corrections folded in."""

    size: float
    mean_decay: float
    square_decay: float
    epsilon: float


class Training:
    """The plain form of each operation. A backend overrides those that it can fuse."""

    range_cells = 1 << 24  # of a temporary array
    n_threads = 1

    def __init__(self, backend: Backend) -> None:
        self.backend: Any = backend
        self.xp = backend.xp

    @contextmanager
    def loop(self) -> Iterator[None]:
        """Surround a series of steps, which all need arrays of the same shapes."""
        yield

    def add(self, left: Array, right: Array) -> Array:
        """Compute ``left + right``."""
        return left + right

    def product(self, block: Array, weights: Array) -> Array:
        """Compute ``block @ weights``."""
        return block @ weights

    def cross_product(self, left: Array, right: Array) -> Array:
        """Compute ``left.T @ right``."""
        return left.T @ right

    def rectify(self, block: Array) -> None:
        """Apply ReLU in place."""
        self.xp.maximum(block, 0, out=block)

    def rectify_backward(self, gradient: Array, output: Array) -> None:
        """Carry a gradient back through `rectify`, in place."""
        gradient *= output > 0

    def project_to_sphere(self, block: Array) -> Array:
        """Apply ReLU and scale rows to unit length, in place. Return each row's factor."""
        self.rectify(block)
        norms = self.xp.sqrt(self.backend.row_dots(block, block))
        factors = 1 / self.xp.where(norms > 0, norms, np.inf)
        block *= factors[:, None]
        return factors

    def project_to_sphere_backward(self, gradient: Array, output: Array, factors: Array) -> Array:
        """Carry a gradient back through `project_to_sphere`."""
        radial = self.backend.row_dots(gradient, output)[:, None] * output
        return (gradient - radial) * factors[:, None] * (output > 0)

    def pair_loss(
        self, embedding: Array, edges: Edges, negatives: Negatives | None = None
    ) -> tuple[Array, Array]:
        """Sum a cross-entropy over pairs of nodes; also return its gradient.

        An edge adds ``-w_ij log(z_i . z_j)``, and a negative sample that is no edge adds
        ``-weight log(1 - z_i . z_j)``.
        """
        xp, (n_nodes, width) = self.xp, embedding.shape
        gradient = xp.zeros_like(embedding)

        def attract(span: slice) -> Array:
            rows, weights = edges.rows[span], edges.weights[span]
            others = embedding[edges.indices[span]]
            logs, slopes = self.log(self.backend.row_dots(embedding[rows], others), edges.floor)
            xp.add.at(gradient, rows, -2 * (weights * slopes)[:, None] * others)
            return -(weights * logs).sum(dtype=np.float64)

        loss = self.sum_ranges(attract, len(edges.rows), width)
        if negatives is None:
            return loss, gradient
        ring, places, offsets, weight = negatives
        keys = edges.rows.astype(np.int64) * n_nodes + edges.indices

        def repel(span: slice) -> Array:
            partners = ring[(places[span, None] + offsets) % n_nodes]
            sought = xp.arange(span.start, span.stop, dtype=np.int64)[:, None] * n_nodes + partners
            is_non_edge = xp.searchsorted(keys, sought) == xp.searchsorted(keys, sought, "right")
            others = embedding[partners]
            logs, slopes = self.log(1 - (embedding[span, None] * others).sum(axis=2))
            gradient[span] += ((2 * weight * slopes * is_non_edge)[:, :, None] * others).sum(axis=1)
            return -weight * (logs * is_non_edge).sum(dtype=np.float64)

        return loss + self.sum_ranges(repel, n_nodes, len(offsets) * width), gradient

    def adam_update(
        self, weights: Array, gradient: Array, mean: Array, square: Array, step: AdamStep
    ) -> None:
        """Update weights, and the running mean and square of their gradient, in place."""
        mean += (1 - step.mean_decay) * (gradient - mean)
        square += (1 - step.square_decay) * (gradient * gradient - square)
        weights -= step.size * mean / (self.xp.sqrt(square) + step.epsilon)

    def log(self, values: Array, floor: float = LOG_FLOOR) -> tuple[Array, Array]:
        """Give the clamped logarithm and its slope. The slope takes the place of `values`."""
        is_free = values > floor
        self.xp.maximum(values, floor, out=values)
        return self.xp.log(values), self.xp.divide(is_free, values, out=values)

    def sum_ranges(self, function: Callable[[slice], Any], n_rows: int, row_cells: int) -> Any:
        """Add up a scalar over ranges of rows, short enough for temporaries of `row_cells` a row.

        The sum stays on the backend. The function may write to its own rows of any block.
        """
        count = min(-(-n_rows * row_cells // self.range_cells), -(-n_rows // _MIN_ROWS))
        spans = [slice(*ends) for ends in threads.split(n_rows, count)] if count else []
        return sum(threads.run(function, spans, self.n_threads))
