"""Checks of scalar parameters, with errors that name the parameter."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

type Seed = int | np.random.Generator | np.random.RandomState | None


def check_integer(name: str, value: Any, minimum: int = 1) -> int:
    """Return `value` if it is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}.")
    return int(value)


def check_number(
    name: str, value: Any, *, positive: bool = False, maximum: float = math.inf
) -> float:
    """Return `value` if it is a finite number from zero (above, if `positive`) to `maximum`."""
    number = float(value) if isinstance(value, Real) else math.nan
    if not (math.isfinite(number) and 0 <= number <= maximum) or (positive and number == 0):
        kind = "positive" if positive else "non-negative"
        bound = f" of at most {maximum:g}" if maximum < math.inf else ""
        raise ValueError(f"{name} must be a finite {kind} number{bound}, got {value!r}.")
    return number


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Refuse a `value` that is not among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def make_generator(random_state: Seed) -> np.random.Generator:
    """Turn a `random_state` into a generator, leaving NumPy's global one alone."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1))
    if not (random_state is None or isinstance(random_state, np.random.Generator)):
        check_integer("random_state", random_state, minimum=0)
    return np.random.default_rng(random_state)
