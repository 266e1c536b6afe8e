"""The operations that algorithms are written in.

A *block* is a tall array on the backend, with a row for each node. Small results (Gram matrices,
centres) are NumPy arrays on the host. A backend supplies the transfers and the sparse product.
The rest is defined here on its array namespace `xp`, and overridden where a fused kernel is faster.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from sparseclust.backends import threads
from sparseclust.backends.training import Training
from sparseclust.parameters import check_choice, check_integer

Array: TypeAlias = Any
"""An array of the backend's namespace."""

Sparse: TypeAlias = Any
"""A sparse matrix on the backend. Only its `shape` is public."""


class Moves(NamedTuple):
    """What one assignment step changed, in each of `r` runs of k-means."""

    sums: np.ndarray  # (r, k, d): change in the sum of each cluster's points
    counts: np.ndarray  # (r, k): change in each cluster's size
    inertia: np.ndarray  # (r,): squared distance of all points to their centres


class Backend(ABC):
    """A place to compute, with a precision and a number of host threads."""

    xp: Any

    def __init__(self, dtype: DTypeLike = "float32", n_threads: int | None = None) -> None:
        self.dtype = np.dtype(dtype)
        check_choice("dtype", self.dtype.name, ("float32", "float64"))
        self.n_threads = (
            threads.default_count() if n_threads is None else check_integer("n_threads", n_threads)
        )

    @property
    def training(self) -> Training:
        """The operations that train a network."""
        return Training(self)

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Set up what a computation needs, and undo it afterwards."""
        yield

    def asarray(self, array: np.ndarray) -> Array:
        """Put a host array on the backend, floats in the working precision. May not copy."""
        dtype = self.dtype if array.dtype.kind == "f" else array.dtype
        return self.xp.asarray(array, dtype=dtype, order="C")

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray:
        """Bring an array back as NumPy. May not copy."""

    @abstractmethod
    def sparse(self, matrix: csr_array) -> Sparse:
        """Put a validated CSR matrix on the backend, in the working precision."""

    @abstractmethod
    def multiply(self, matrix: Sparse, block: Array) -> Array:
        """Compute ``matrix @ block`` as a new block."""

    def chebyshev(self, matrix: Sparse, block: Array, coefficients: np.ndarray) -> Array:
        """Compute ``sum_j coefficients[i, j] T_j(matrix) @ block``, stacked over `i`."""
        weights = self.asarray(coefficients.T)[:, :, None, None]
        sums = weights[0] * block
        previous, current = None, block
        for degree in range(1, coefficients.shape[1]):
            product = self.multiply(matrix, current)
            previous, current = current, product if previous is None else 2 * product - previous
            sums += weights[degree] * current
        return sums

    def map_rows(self, function: Callable[..., Array], *blocks: Array) -> Array:
        """Apply a function that treats rows independently, to any split of the blocks' rows."""
        return function(*blocks)

    def sum_rows(self, function: Callable[..., Array], *blocks: Array) -> np.ndarray:
        """Add up a function's small result over any split of the rows, in float64 on the host."""
        return self.to_host(function(*blocks)).astype(np.float64)

    def take_rows(self, block: Array, rows: np.ndarray) -> Array:
        """Select rows by host indices."""
        return block[self.asarray(rows)]

    def project(self, block: Array, basis: np.ndarray) -> Array:
        """Compute ``block @ basis`` for a small host matrix."""
        small = self.asarray(basis)
        return self.map_rows(lambda rows: rows @ small, block)

    def cross(self, left: Array, right: Array) -> np.ndarray:
        """Compute ``left.T @ right`` on the host, from products in the working precision."""
        return self.sum_rows(lambda a, b: a.T @ b, left, right)

    def gram(self, block: Array) -> np.ndarray:
        """Compute ``block.T @ block`` on the host, all in float64 as it squares the condition."""

        def square(rows: Array) -> Array:
            precise = rows.astype(np.float64, copy=False)
            return precise.T @ precise

        return self.sum_rows(square, block)

    def column_means(self, block: Array) -> np.ndarray:
        """Average the rows, in float64 on the host."""
        return self.sum_rows(lambda rows: rows.sum(axis=0, dtype=np.float64), block) / len(block)

    def divide_rows(self, block: Array, norms: Callable[[Array], Array]) -> Array:
        """Divide rows by what `norms` gives for them. Rows of norm zero stay as they are."""

        def divide(rows: Array) -> Array:
            norm = norms(rows)
            return rows / self.xp.where(norm > 0, norm, 1)[:, None]

        return self.map_rows(divide, block)

    def normalize_rows(self, block: Array) -> Array:
        """Scale rows to unit Euclidean length. Zero rows stay zero."""
        return self.divide_rows(block, lambda rows: self.xp.sqrt(self.row_dots(rows, rows)))

    def row_dots(self, left: Array, right: Array) -> Array:
        """Compute the inner product of each pair of rows."""
        return (left * right).sum(axis=1)

    def group_sums(self, block: Array, labels: Array, n_groups: int) -> np.ndarray:
        """Add up the rows of each label, as a host array of shape (n_groups, n_columns)."""
        groups = self.xp.arange(n_groups)[:, None]

        def add_up(rows: Array, members: Array) -> Array:
            return (groups == members).astype(np.float64) @ rows.astype(np.float64)

        return self.sum_rows(add_up, block, labels)

    def nearest_centre(self, points: Array, centres: np.ndarray) -> tuple[Array, Array]:
        """Find each point's nearest host centre, and the squared distance to it."""
        # Inner products lose digits far from the origin.
        origin = self.asarray(centres.mean(axis=0))
        targets = self.asarray(centres) - origin
        shifted = points - origin
        scores = self.row_dots(targets, targets) - 2 * (shifted @ targets.T)
        labels = scores.argmin(axis=1)
        offsets = shifted - targets[labels]
        return labels.astype(np.int32), self.row_dots(offsets, offsets)

    def reassign(
        self, points: Array, centres: np.ndarray, labels: Array, runs: np.ndarray
    ) -> Moves:
        """Move points to their nearest centres, in several runs of k-means at once.

        ``centres[i]`` belongs to ``labels[runs[i]]``, which is updated in place. Labels are int32,
        and -1 for a point that is in no cluster yet.
        """
        n_clusters = centres.shape[1]
        weighted = self.xp.concatenate([points, self.xp.ones_like(points[:, :1])], axis=1)
        changes, inertia = [], []
        for run, run_centres in zip(runs.tolist(), centres, strict=True):
            nearest, distances = self.nearest_centre(points, run_centres)
            changes.append(
                self.group_sums(weighted, nearest, n_clusters)
                - self.group_sums(weighted, labels[run], n_clusters)
            )
            inertia.append(self.column_means(distances) * len(points))
            labels[run] = nearest
        totals = np.array(changes)
        return Moves(totals[..., :-1], totals[..., -1], np.array(inertia))
