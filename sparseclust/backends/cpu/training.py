"""The training operations on the CPU: fused kernels and BLAS, over ranges of rows."""

import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from sparseclust.backends.kernels import dense, pairs
from sparseclust.backends.kernels.jit import read_only
from sparseclust.backends.training import LOG_FLOOR, AdamStep, Edges, Negatives, Training

if TYPE_CHECKING:
    from sparseclust.backends.cpu.backend import CpuBackend

_STREAM_WORK = 16  # a cell that is only read and written costs as much as so many multiply-adds
_BLAS_GAIN = 8  # and BLAS does so many in the time of one
_MIN_BYTES = 1 << 16  # the C library recycles smaller pieces itself
_NO_NODES = np.empty(0, np.int64)
_NO_NEGATIVES = Negatives(_NO_NODES, _NO_NODES, _NO_NODES, 0.0)


class BufferPool:
    """Lends out bytes, and takes them back when the last array that views them is gone.

    The C library hands freed memory back to the system, which must then map and clear each page
    anew. That can cost as much as the arithmetic of a training step.
    """

    def __init__(self) -> None:
        self.idle: defaultdict[int, list[memoryview]] = defaultdict(list)

    def lend(self, n_bytes: int) -> np.ndarray:
        """Give at least `n_bytes`; sizes are rounded up so that similar ones share."""
        if n_bytes < _MIN_BYTES:
            return np.empty(n_bytes, np.uint8)
        grain = 1 << (n_bytes.bit_length() - 4)
        size = -(-n_bytes // grain) * grain
        idle = self.idle[size]
        try:
            memory = idle.pop()  # the last one returned is the likeliest to be in cache
        except IndexError:
            memory = np.empty(size, np.uint8).data
        loan = np.frombuffer(memory, np.uint8)  # the base of every view that is made from it
        weakref.finalize(loan, idle.append, memory)
        return loan


class CpuTraining(Training):
    """Overrides each operation that a step repeats."""

    backend: CpuBackend
    range_cells = 1 << 18

    def __init__(self, backend: CpuBackend) -> None:
        super().__init__(backend)
        self.n_threads = backend.n_threads

    @contextmanager
    def loop(self) -> Iterator[None]:
        self.backend.pool = BufferPool()
        try:
            yield
        finally:
            self.backend.pool = None

    def add(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        def add_rows(out: np.ndarray, start: int, stop: int) -> None:
            np.add(left[start:stop], right[start:stop], out=out[start:stop])

        self._stream(add_rows, total := self.backend.empty(*left.shape))
        return total

    def product(self, block: np.ndarray, weights: np.ndarray) -> np.ndarray:
        out = self.backend.empty(len(block), weights.shape[1])

        def multiply(start: int, stop: int) -> None:
            np.matmul(block[start:stop], weights, out=out[start:stop])

        self.backend.run_evenly(multiply, (), len(block), weights.size // _BLAS_GAIN)
        return out

    def cross_product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        def multiply(start: int, stop: int) -> np.ndarray:
            return left[start:stop].T @ right[start:stop]

        work = left.shape[1] * right.shape[1] // _BLAS_GAIN
        first, *rest = self.backend.run_evenly(multiply, (), len(left), work)
        for part in rest:
            first += part
        return first

    def rectify(self, block: np.ndarray) -> None:
        self._stream(dense.rectify, block)

    def rectify_backward(self, gradient: np.ndarray, output: np.ndarray) -> None:
        self._stream(dense.rectify_backward, gradient, output)

    def project_to_sphere(self, block: np.ndarray) -> np.ndarray:
        factors = self.backend.empty(len(block))
        self._stream(dense.project_to_sphere, block, factors)
        return factors

    def project_to_sphere_backward(
        self, gradient: np.ndarray, output: np.ndarray, factors: np.ndarray
    ) -> np.ndarray:
        out = self.backend.empty(*gradient.shape)
        self._stream(dense.project_to_sphere_backward, gradient, output, factors, out)
        return out

    def pair_loss(
        self, embedding: np.ndarray, edges: Edges, negatives: Negatives | None = None
    ) -> tuple[float, np.ndarray]:
        n_nodes, width = embedding.shape
        *pairing, weight = negatives or _NO_NEGATIVES
        gradient = self.backend.empty(n_nodes, width)
        constants = np.array([weight, edges.floor, LOG_FLOOR], embedding.dtype)
        graph = tuple(map(read_only, (edges.indptr, edges.indices, edges.weights)))
        operands = (read_only(embedding), graph, tuple(map(read_only, pairing)), constants)
        work = 4 * width * (len(edges.indices) // n_nodes + len(pairing[-1]) + 1)
        losses = self.backend.run_evenly(pairs.pair_loss, (*operands, gradient), n_nodes, work)
        return sum(losses), gradient

    def adam_update(
        self,
        weights: np.ndarray,
        gradient: np.ndarray,
        mean: np.ndarray,
        square: np.ndarray,
        step: AdamStep,
    ) -> None:
        rates = [step.size, 1 - step.mean_decay, 1 - step.square_decay, step.epsilon]
        constants = np.array(rates, weights.dtype)
        self._stream(dense.adam_update, weights, read_only(gradient), mean, square, constants)

    def _stream(self, kernel: Any, block: np.ndarray, *others: Any) -> list[Any]:
        """Run a kernel that passes once over the rows of `block`."""
        return self.backend.run_evenly(
            kernel, (block, *others), len(block), _STREAM_WORK * block.shape[1]
        )
