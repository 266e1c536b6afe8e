"""The training operations on the CPU: fused kernels and BLAS, over ranges of rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from sparseclust.backends.cpu.memory import Recycler
from sparseclust.backends.kernels import network, pairs
from sparseclust.backends.kernels.jit import read_only
from sparseclust.backends.training import LOG_FLOOR, AdamStep, Edges, Shifts, Training

if TYPE_CHECKING:
    from sparseclust.backends.cpu.backend import CpuBackend

_STREAM_WORK = 16  # a cell that is only read and written costs as much as so many multiply-adds
_BLAS_GAIN = 8  # and BLAS does so many in the time of one
_NO_SHIFTS = Shifts(*[np.empty(0, np.int64)] * 3)


class CpuTraining(Training):
    """Overrides each operation that a step repeats."""

    backend: "CpuBackend"
    pair_cells = 1 << 18

    @contextmanager
    def loop(self) -> Iterator[None]:
        self.backend.recycler = Recycler()
        try:
            yield
        finally:
            self.backend.recycler = None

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
        self._stream(network.rectify, block)

    def rectify_backward(self, gradient: np.ndarray, output: np.ndarray) -> None:
        self._stream(network.rectify_backward, gradient, output)

    def project_to_sphere(self, block: np.ndarray) -> np.ndarray:
        factors = self.backend.empty(len(block))
        self._stream(network.project_to_sphere, block, factors)
        return factors

    def project_to_sphere_backward(
        self, gradient: np.ndarray, output: np.ndarray, factors: np.ndarray
    ) -> np.ndarray:
        out = self.backend.empty(*gradient.shape)
        self._stream(network.project_to_sphere_backward, gradient, output, factors, out)
        return out

    def subspace_loss(
        self, block: np.ndarray, basis: np.ndarray, weight: float
    ) -> tuple[float, np.ndarray]:
        gradient = self.product(basis, self.cross_product(basis, block))
        factor = block.dtype.type(2 * weight)
        return weight * sum(self._stream(network.residual, block, gradient, factor)), gradient

    def l1_loss(self, weights: np.ndarray, strength: float) -> tuple[float, np.ndarray]:
        gradient, factor = self.backend.empty(*weights.shape), weights.dtype.type(strength)
        return strength * sum(self._stream(network.l1_norm, weights, gradient, factor)), gradient

    def edge_loss(self, embedding: np.ndarray, edges: Edges) -> tuple[float, np.ndarray]:
        return self.sampled_pair_loss(embedding, edges, _NO_SHIFTS, 0.0)

    def sampled_pair_loss(
        self, embedding: np.ndarray, edges: Edges, shifts: Shifts, weight: float
    ) -> tuple[float, np.ndarray]:
        n_nodes, width = embedding.shape
        gradient = self.backend.empty(n_nodes, width)
        constants = np.array([weight, edges.floor, LOG_FLOOR], embedding.dtype)
        graph, pairing = (tuple(map(read_only, arrays)) for arrays in (edges[:3], shifts))
        n_partners = len(edges.indices) // n_nodes + len(shifts.offsets) + 1
        operands = (read_only(embedding), graph, pairing, constants, gradient)
        losses = self.backend.run_evenly(pairs.pair_loss, operands, n_nodes, 4 * n_partners * width)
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
        self._stream(network.adam_update, weights, read_only(gradient), mean, square, constants)

    def for_ranges(self, function: Any, ranges: list[tuple[int, int]]) -> list[Any]:
        return self.backend.run_kernel(function, (), ranges)

    def _stream(self, kernel: Any, block: np.ndarray, *others: Any) -> list[Any]:
        """Run a kernel that passes once over the rows of `block`."""
        return self.backend.run_evenly(
            kernel, (block, *others), len(block), _STREAM_WORK * block.shape[1]
        )
