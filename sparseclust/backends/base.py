"""The operations that algorithms are written in.

A *block* is a tall array on the backend, with a row for each node. Small results (Gram matrices,
centres) are NumPy arrays on the host. A backend supplies the transfers, the sparse products, the
passes over rows and the steps of k-means. The rest is defined here, on its array namespace `xp`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from sparseclust.backends import limits, threads
from sparseclust.backends.streamed import StreamedRows
from sparseclust.backends.training import Training
from sparseclust.parameters import check_choice, check_integer

type Array = Any
"""An array of the backend's namespace."""

type Sparse = Any
"""A sparse matrix on the backend. Only its `shape` is public."""

SOFTMAX_FLOOR = -30.0  # the product of two shares stays clear of slow subnormal numbers

_SMALL_BYTES = 1 << 26  # not worth asking the system about
_SCAN_CELLS = 1 << 17


class Rescaled(NamedTuple):
    """The matrix ``diag(factors[:, 0]) @ matrix + diag(factors[:, 1])``, which is never formed."""

    matrix: Sparse
    factors: Array  # (n, 2)


class Moves(NamedTuple):
    """What one assignment step changed in each of `r` runs of k-means, in float64."""

    sums: Array  # (r, k, d): change in the sum of each cluster's points
    counts: Array  # (r, k): change in each cluster's size
    inertia: Array  # (r,): squared distance of all points to their centres


class Backend(ABC):
    """A place to compute, with a precision and a number of host threads."""

    xp: Any
    steps_per_read = 1  # of an iteration, between two looks at whether it has converged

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

    def run_together(self, *tasks: Callable[[], Any]) -> list[Any]:
        """Run independent computations, at once if the backend allows it."""
        return [task() for task in tasks]

    def activate(self) -> AbstractContextManager[None]:
        """Set up what a computation needs, and undo it afterwards."""
        return nullcontext()

    def asarray(self, array: np.ndarray) -> Array:
        """Put a host array on the backend, floats in the working precision. May not copy."""
        dtype = self.dtype if array.dtype.kind == "f" else array.dtype
        return self.xp.asarray(array, dtype=dtype, order="C")

    def empty(self, *shape: int) -> Array:
        """Allocate a block in the working precision."""
        return self.xp.empty(shape, self.dtype)

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray:
        """Bring an array back as NumPy. May not copy."""

    def fetch(self, *arrays: Array) -> list[np.ndarray]:
        """Bring several small arrays to the host at once, in float64. May not copy."""
        return [np.asarray(array, np.float64) for array in arrays]

    def available_memory(self) -> float:
        """Tell how many more bytes blocks can take."""
        return limits.available_memory()

    def check_memory(self, task: str, n_numbers: int) -> None:
        """Refuse a task whose numbers, in the working precision, cannot all be held."""
        needed = n_numbers * self.dtype.itemsize
        if needed > _SMALL_BYTES and needed > (available := self.available_memory()):
            raise MemoryError(
                f"{task} needs about {needed / 2**30:,.1f} GiB beyond its input, but only "
                f"{available / 2**30:,.1f} GiB is available."
            )

    def open_rows(self, source: Any) -> StreamedRows:
        """Prepare a dense array of any kind for passes over its rows."""
        return StreamedRows.of(np.asarray(source))

    def scan(self, function: Callable[[np.ndarray], Any], rows: StreamedRows) -> list[Any]:
        """Apply a host function to successive parts of dense features, and list the results."""
        height = max(_SCAN_CELLS * len(rows) // rows.size, 256)
        firsts = range(0, len(rows), height)
        return threads.run(lambda at: function(rows[at : at + height]), firsts, self.n_threads)

    @abstractmethod
    def stream(self, rows: StreamedRows) -> Array:
        """Make dense features a first argument for `map_rows` and `sum_rows`, and nothing else."""

    @abstractmethod
    def read(self, rows: StreamedRows) -> Array:
        """Make dense features a block. May not copy."""

    @abstractmethod
    def sparse(self, matrix: csr_array) -> Sparse:
        """Put a validated CSR matrix on the backend, in the working precision."""

    @abstractmethod
    def multiply(self, matrix: Sparse, block: Array) -> Array:
        """Compute ``matrix @ block`` as a new block."""

    @abstractmethod
    def chebyshev(self, matrix: Sparse | Rescaled, block: Array, coefficients: np.ndarray) -> Array:
        """Compute ``sum_j coefficients[i, j] T_j(matrix) @ block``, stacked over `i`."""

    @abstractmethod
    def map_rows(self, function: Callable[..., Array], *blocks: Array) -> Array:
        """Apply a function that treats rows independently, to any split of the blocks' rows."""

    @abstractmethod
    def sum_rows(self, function: Callable[..., Array], *blocks: Array) -> np.ndarray:
        """Add up a function's small result over any split of the rows, in float64 on the host."""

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

    @abstractmethod
    def softmax(self, logits: Array) -> Array:
        """Turn each row into shares ``exp(x) / sum(exp(x))``, none below about 1e-13."""

    @abstractmethod
    def group_sums(self, block: Array, labels: Array, n_groups: int) -> np.ndarray:
        """Add up the rows of each label in ``range(n_groups)``, as rows of a host array."""

    @abstractmethod
    def group_sizes(self, labels: Array, n_groups: int) -> np.ndarray:
        """Count each label, on the host. All must be in ``range(n_groups)``."""

    @abstractmethod
    def nearest_centre(self, points: Array, centres: np.ndarray) -> tuple[Array, Array]:
        """Find each point's nearest host centre, and the squared distance to it."""

    @abstractmethod
    def reassign(self, points: Array, centres: Array, labels: Array, runs: Array) -> Moves:
        """Move points to their nearest centres, in several runs of k-means at once.

        ``centres[i]`` belongs to ``labels[runs[i]]``, which is updated in place. Labels are int32,
        and -1 for a point that is in no cluster yet. Nothing leaves the backend.
        """

    @abstractmethod
    def spread_seeds(self, points: Array, draws: np.ndarray) -> np.ndarray:
        """Choose centres by greedy k-means++, from uniform `draws` of shape (runs, k, trials).

        Each trial picks a point with a chance in proportion to its squared distance from the
        centres so far, and the trial that leaves the least distance is kept.
        """
