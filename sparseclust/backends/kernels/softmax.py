"""The parts of a softmax that run along rows, at which NumPy is slow when rows are short."""

import numpy as np

from sparseclust.backends.kernels.jit import kernel, summing_kernel


@kernel
def shift_rows(logits: np.ndarray, floor: float, out: np.ndarray) -> None:
    """Subtract from each row its largest entry, and raise what falls below `floor`."""
    for row in range(len(logits)):
        largest = logits[row, 0]
        for column in range(1, logits.shape[1]):
            largest = max(largest, logits[row, column])
        for column in range(logits.shape[1]):
            out[row, column] = max(logits[row, column] - largest, floor)


@summing_kernel
def share_rows(weights: np.ndarray) -> None:
    """Scale each row, in place, to a sum of one."""
    for row in range(len(weights)):
        total = weights[row, 0]
        for column in range(1, weights.shape[1]):
            total += weights[row, column]
        for column in range(weights.shape[1]):
            weights[row, column] /= total
