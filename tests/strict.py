"""A backend whose arrays behave as a device's do, and are stricter.

They refuse to become NumPy arrays unasked, and to meet NumPy arrays in one operation. Code that
passes here keeps its data behind the backend's operations.
"""

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from sparseclust.backends import Backend

_ATTRIBUTES = {"dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size"}
_METHODS = {
    *("all", "any", "argmax", "argmin", "argsort", "astype", "clip", "copy", "cumsum", "fill"),
    *("max", "mean", "min", "ravel", "reshape", "squeeze", "std", "sum", "take", "transpose"),
}


def unwrap(value):
    if isinstance(value, StrictArray):
        return value.hidden
    if isinstance(value, np.ndarray):
        raise TypeError("A host array was mixed with device arrays.")
    if isinstance(value, list | tuple):
        return type(value)(map(unwrap, value))
    return value


def wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return StrictArray(np.asarray(value))
    return tuple(map(wrap, value)) if isinstance(value, tuple) else value


def on_device(function):
    def call(*args, **kwargs):
        return wrap(function(*unwrap(args), **{key: unwrap(kwargs[key]) for key in kwargs}))

    return call


class StrictArray(NDArrayOperatorsMixin):
    def __init__(self, hidden):
        self.hidden = hidden

    def __array__(self, *args, **kwargs):
        raise TypeError("A device array was converted to NumPy implicitly.")

    def __array_function__(self, *args, **kwargs):
        raise TypeError("A NumPy function was called on a device array.")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return on_device(getattr(ufunc, method))(*inputs, **kwargs)

    def __getattr__(self, name):
        if name in _ATTRIBUTES:
            return getattr(self.hidden, name)
        if name in _METHODS:
            return on_device(getattr(self.hidden, name))
        raise AttributeError(name)

    @property
    def T(self):
        return StrictArray(self.hidden.T)

    def __getitem__(self, index):
        return wrap(self.hidden[unwrap(index)])

    def __setitem__(self, index, value):
        self.hidden[unwrap(index)] = unwrap(value)

    def __len__(self):
        return len(self.hidden)

    def __bool__(self):
        return bool(self.hidden)

    def __float__(self):
        return float(self.hidden)

    def __int__(self):
        return int(self.hidden)


class StrictNamespace:
    ndarray = StrictArray

    def asarray(self, array, dtype=None, order=None):
        if isinstance(array, StrictArray):
            return StrictArray(np.asarray(array.hidden, dtype, order))
        return StrictArray(np.array(array, dtype, order=order))

    def __getattr__(self, name):
        value = getattr(np, name)
        return on_device(value) if callable(value) and not isinstance(value, type) else value


class StrictBackend(Backend):
    """Runs the generic form of every operation, on rows that are split as a cluster might."""

    xp = StrictNamespace()

    def to_host(self, array):
        return array.hidden.copy()

    def sparse(self, matrix):
        return _StrictSparse(matrix.astype(self.dtype))

    def multiply(self, matrix, block):
        return wrap(matrix.hidden @ unwrap(block))

    def map_rows(self, function, *blocks):
        return self.xp.concatenate([function(*part) for part in _parts(blocks)])

    def sum_rows(self, function, *blocks):
        return sum(Backend.sum_rows(self, function, *part) for part in _parts(blocks))


class _StrictSparse:
    def __init__(self, matrix):
        self.hidden, self.shape = matrix, matrix.shape


def _parts(blocks):
    border = len(blocks[0]) // 3
    spans = [slice(border), slice(border, None)] if border else [slice(None)]
    return [[block[span] for block in blocks] for span in spans]
