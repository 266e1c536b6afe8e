"""The operations that train a graph auto-encoder, written on a backend's array namespace.

Unlike the small results of other operations, weights and gradients never leave the backend.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from sparseclust.backends.base import Array, Backend

LOG_FLOOR = 1e-7
"""Where ``1 - score`` is clamped before its logarithm. A clamped term has no gradient."""


class Edges(NamedTuple):
    """A symmetric graph without loops, as CSR arrays on the backend, with sorted indices."""

    indptr: "Array"  # int64
    indices: "Array"  # int32
    weights: "Array"
    floor: float  # at which the score of an edge is clamped


class Shifts(NamedTuple):
    """Pairs of nodes: each node with those that stand `offsets` places further round a ring.

    With each offset ``t`` comes ``n - t``. So a node meets all pairs that it is in, and its
    gradient needs no writes to other rows.
    """

    ring: "Array"  # (n,): the node at each place
    places: "Array"  # (n,): the place of each node
    offsets: np.ndarray  # on the host, each from 1 to n - 1


class AdamStep(NamedTuple):
    """The constants of one step of Adam, with both bias corrections folded in."""

    size: float
    mean_decay: float
    square_decay: float
    epsilon: float


class Training:
    """The plain form of each operation. A backend overrides those that it can fuse."""

    pair_cells = 1 << 24  # the largest temporary array of a loss over pairs

    def __init__(self, backend: "Backend") -> None:
        self.backend: Any = backend
        self.xp = backend.xp

    @contextmanager
    def loop(self) -> Iterator[None]:
        """Surround a series of steps, which all need arrays of the same shapes."""
        yield

    def add(self, left: "Array", right: "Array") -> "Array":
        """Compute ``left + right``."""
        return left + right

    def product(self, block: "Array", weights: "Array") -> "Array":
        """Compute ``block @ weights``."""
        return block @ weights

    def cross_product(self, left: "Array", right: "Array") -> "Array":
        """Compute ``left.T @ right``."""
        return left.T @ right

    def rectify(self, block: "Array") -> None:
        """Apply ReLU in place."""
        self.xp.maximum(block, 0, out=block)

    def rectify_backward(self, gradient: "Array", output: "Array") -> None:
        """Carry a gradient back through `rectify`, in place."""
        gradient *= output > 0

    def project_to_sphere(self, block: "Array") -> "Array":
        """Apply ReLU and scale rows to unit length, in place. Return each row's factor."""
        self.rectify(block)
        norms = self.xp.sqrt(self.backend.row_dots(block, block))
        factors = 1 / self.xp.where(norms > 0, norms, np.inf)
        block *= factors[:, None]
        return factors

    def project_to_sphere_backward(
        self, gradient: "Array", output: "Array", factors: "Array"
    ) -> "Array":
        """Carry a gradient back through `project_to_sphere`."""
        radial = self.backend.row_dots(gradient, output)[:, None] * output
        return (gradient - radial) * factors[:, None] * (output > 0)

    def subspace_loss(self, block: "Array", basis: "Array", weight: float) -> tuple[float, "Array"]:
        """Compute ``weight |Z - P P'Z|^2`` and its gradient, for `Z` and an orthonormal `P`."""
        residual = block - basis @ self.cross_product(basis, block)
        return weight * float((residual * residual).sum()), 2 * weight * residual

    def l1_loss(self, weights: "Array", strength: float) -> tuple[float, "Array"]:
        """Compute `strength` times the sum of absolute weights, and its gradient."""
        return strength * float(self.xp.abs(weights).sum()), strength * self.xp.sign(weights)

    def edge_loss(self, embedding: "Array", edges: Edges) -> tuple[float, "Array"]:
        """Sum ``-w_ij log(z_i . z_j)`` over stored edges; also return the gradient."""
        loss, gradient = 0.0, self.xp.zeros_like(embedding)
        n_entries, step = len(edges.indices), max(self.pair_cells // embedding.shape[1], 1)
        for first in range(0, n_entries, step):
            last = min(first + step, n_entries)
            rows, weights = self._rows(edges, first, last), edges.weights[first:last]
            others = embedding[edges.indices[first:last]]
            logs, slopes = self._log(self.backend.row_dots(embedding[rows], others), edges.floor)
            loss -= float((weights * logs).sum())
            gradient -= self._add_by_row(2 * (weights * slopes)[:, None] * others, rows, gradient)
        return loss, gradient

    def sampled_pair_loss(
        self, embedding: "Array", edges: Edges, shifts: Shifts, weight: float
    ) -> tuple[float, "Array"]:
        """Add to `edge_loss` ``-weight log(1 - z_i . z_j)`` for shifted pairs that are no edge."""
        xp, n_nodes = self.xp, len(embedding)
        loss, gradient = self.edge_loss(embedding, edges)
        keys = self._rows(edges, 0, len(edges.indices)) * n_nodes + edges.indices
        for offset in shifts.offsets.tolist():
            partners = shifts.ring[(shifts.places + offset) % n_nodes]
            sought = xp.arange(n_nodes, dtype=np.int64) * n_nodes + partners
            is_apart = xp.searchsorted(keys, sought) == xp.searchsorted(keys, sought, "right")
            others = embedding[partners]
            logs, slopes = self._log(1 - self.backend.row_dots(embedding, others))
            loss -= weight * float((logs * is_apart).sum())
            gradient += (2 * weight * slopes * is_apart)[:, None] * others
        return loss, gradient

    def exact_pair_loss(
        self, embedding: "Array", edges: Edges, weight: float
    ) -> tuple[float, "Array"]:
        """Add to `edge_loss` ``-weight log(1 - z_i . z_j)`` for all other pairs, by row blocks."""
        loss, gradient = self.edge_loss(embedding, edges)

        def add_block(start: int, stop: int) -> float:
            first, last = int(edges.indptr[start]), int(edges.indptr[stop])
            own = self.xp.arange(start, stop)
            rows = self.xp.concatenate([own, self._rows(edges, first, last)])
            left_out = rows - start, self.xp.concatenate([own, edges.indices[first:last]])
            gaps = embedding[start:stop] @ embedding.T
            gaps[left_out] = 0
            logs, slopes = self._log(self.xp.subtract(1, gaps, out=gaps))
            slopes[left_out] = 0
            gradient[start:stop] += 2 * weight * (slopes @ embedding)
            return -weight * float(logs.sum())

        n_nodes = len(embedding)
        height = max(self.pair_cells // n_nodes, 32)
        ranges = [(start, min(start + height, n_nodes)) for start in range(0, n_nodes, height)]
        return loss + sum(self.for_ranges(add_block, ranges)), gradient

    def adam_update(
        self, weights: "Array", gradient: "Array", mean: "Array", square: "Array", step: AdamStep
    ) -> None:
        """Update weights, and the running mean and square of their gradient, in place."""
        mean += (1 - step.mean_decay) * (gradient - mean)
        square += (1 - step.square_decay) * (gradient * gradient - square)
        weights -= step.size * mean / (self.xp.sqrt(square) + step.epsilon)

    def for_ranges(self, function: Any, ranges: list[tuple[int, int]]) -> list[Any]:
        """Call ``function(start, stop)`` for ranges that are independent of each other."""
        return [function(start, stop) for start, stop in ranges]

    def _log(self, values: "Array", floor: float = LOG_FLOOR) -> tuple["Array", "Array"]:
        """Give the clamped logarithm and its slope. The slope takes the place of `values`."""
        is_free = values > floor
        self.xp.maximum(values, floor, out=values)
        return self.xp.log(values), self.xp.divide(is_free, values, out=values)

    def _rows(self, edges: Edges, first: int, last: int) -> "Array":
        """Find the row of each stored edge in a range."""
        return self.xp.searchsorted(edges.indptr, self.xp.arange(first, last), "right") - 1

    def _add_by_row(self, terms: "Array", rows: "Array", like: "Array") -> "Array":
        """Add up the `terms` of each row, in an array with the shape of `like`."""
        cells = rows[:, None] * like.shape[1] + self.xp.arange(like.shape[1])
        sums = self.xp.bincount(cells.ravel(), terms.ravel(), minlength=like.size)
        return sums.reshape(like.shape).astype(like.dtype)
