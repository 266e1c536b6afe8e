"""Views of the nodes, and their diffusion. A view at one scale is a candidate embedding."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sparseclust.backends import Array, Backend
from sparseclust.diffusion.problem import Problem
from sparseclust.graph.normalization import reciprocal
from sparseclust.linalg.svd import orthonormalize, singular_axes

_LINE = 16  # float32 columns in a cache line, the unit in which a sparse product gathers rows
_MIN_VIEW_WIDTH = 64
_SOFTNESS = 0.3  # of the mean squared length, below which a row is no longer scaled up
_NO_SPREAD = 1e-9  # a variance that is only rounding, and must not be scaled up
_POWER_ROUNDS, _POWER_STEPS = 4, 6


class View(NamedTuple):
    """A way to describe nodes before diffusion."""

    name: str
    scales: tuple[float, ...]
    whitening: float | None = None  # for directions across edges: 0 is covariance, 1 correlation
    uses_features: bool = True
    unlike: bool = False  # whether it keeps directions that change sign across edges
    handicap: float = 1  # divides its score
    toll: float = 0  # is then taken off


_LADDER = (0, 0.5, 1, 2, 4, 8, 16)
VIEWS = (
    View("features", _LADDER),
    View("covarying features", _LADDER, whitening=0.5),
    View("correlated features", _LADDER, whitening=1),
    View("graph", (1, 4, 16), uses_features=False),
    # On a grid or a cycle stripes predict edges as well as patches do, and on a tree with hubs a
    # little better; patches are what is wanted.
    View("contrasting features", (0.5, 1, 2, 4), whitening=0.5, unlike=True, handicap=1.5),
    View("contrasting graph", (1, 4), uses_features=False, unlike=True, handicap=1.5, toll=0.1),
)


def diffuse_view(
    problem: Problem, view: View, scales: Iterable[float], width: int, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield the view at each of some rising scales, each made from the one before."""
    backend, network, reached = problem.backend, problem.network, 0.0
    build = _feature_directions if view.uses_features else _graph_directions
    parts = build(problem, view, width, rng)
    for scale in scales:
        parts = {
            sign: network.diffuse(block, scale - reached, alternate=sign < 0)
            for sign, block in parts.items()
        }
        reached = scale
        yield join_columns(backend, *parts.values())


def join_columns(backend: Backend, *blocks: Array) -> Array:
    """Put blocks side by side."""
    if len(blocks) == 1:
        return blocks[0]
    return backend.map_rows(lambda *rows: backend.xp.concatenate(rows, axis=1), *blocks)


def condense(
    backend: Backend, block: Array, sample: np.ndarray, width: int, rng: np.random.Generator
) -> Array:
    """Reduce a diffused view to a candidate of at most `width` columns."""
    return _even_out(backend, principal_components(backend, block, sample, width, rng), sample)


def principal_components(
    backend: Backend, block: Array, sample: np.ndarray, width: int, rng: np.random.Generator
) -> Array:
    """Project on the leading axes of the sample."""
    rows = backend.take_rows(block, sample)
    centre = backend.asarray(backend.column_means(rows))
    basis = backend.asarray(singular_axes(backend, rows - centre, width, rng)[1])
    return backend.map_rows(lambda rows: (rows - centre) @ basis, block)


def _even_out(backend: Backend, block: Array, sample: np.ndarray) -> Array:
    """Bring long rows to about unit length, and leave short ones short.

    Diffusion shrinks a row by an amount that depends on its degree, so length says little. But a
    very large cluster lies near the origin, where unit rows would blow up its noise.
    """
    rows = backend.take_rows(block, sample)
    typical = _SOFTNESS * float(backend.row_dots(rows, rows).mean()) + _NO_SPREAD
    return backend.divide_rows(block, lambda rows: (backend.row_dots(rows, rows) + typical) ** 0.5)


def _feature_directions(
    problem: Problem, view: View, width: int, rng: np.random.Generator
) -> dict[int, Array]:
    """Project the features on the directions of most variance, or of most agreement across edges.

    The result maps a sign to the columns that neighbours share (1) or oppose (-1).
    """
    backend, width = problem.backend, max(width, _MIN_VIEW_WIDTH)
    variances, axes = _descending_eigh(problem.scatter)
    if view.whitening is None:
        return {1: _project(backend, problem.coordinates, axes[:, :width])}
    n_real = max(int((variances > 1e-5 * variances[0]).sum()), 1)
    variances = variances[:n_real].clip(min=1e-30)
    basis = axes[:, :n_real] * variances ** (-view.whitening / 2)
    agreements, rotation = _descending_eigh(basis.T @ problem.edge_scatter @ basis)
    # Each direction gets a variance in step with its agreement.
    spreads = np.square(rotation).T @ variances ** (1 - view.whitening)
    strengths = np.abs(agreements) * reciprocal(np.abs(agreements).max(keepdims=True))
    directions = basis @ rotation * np.sqrt(strengths / spreads * len(problem.coordinates))
    if view.whitening == 1 and problem.is_large:  # where each column takes time
        width = min(width, _count_real(problem, agreements))
    return _split_by_sign(backend, problem.coordinates, directions, agreements, width, view.unlike)


def _count_real(problem: Problem, correlations: np.ndarray) -> int:
    """Count the directions that agree across edges by more than chance, in whole cache lines.

    The correlations of noise fill a semicircle, of radius ``2 sqrt(d mean(1 / degree) / n)``.
    """
    degrees = np.diff(problem.network.graph.indptr)
    radius = 2 * (len(correlations) * reciprocal(degrees).mean() / len(degrees)) ** 0.5
    return max(_whole_lines(int((correlations > radius).sum())), _LINE)


def _graph_directions(
    problem: Problem, view: View, width: int, rng: np.random.Generator
) -> dict[int, Array]:
    """Find leading eigenvectors of the regularised adjacency, by subspace iteration."""
    backend, matrix = problem.backend, problem.network.regularized()
    n_nodes = matrix.shape[0]
    width = min(-(-2 * width // 3), n_nodes)
    shape = n_nodes, min(_whole_lines(width + 4), n_nodes)
    block = backend.asarray(rng.standard_normal(shape, np.float32))
    shift = 0 if view.unlike else 0.4  # makes negative eigenvalues the smaller ones
    power = np.polynomial.Chebyshev([shift, 1]) ** _POWER_STEPS
    for _ in range(_POWER_ROUNDS):
        block = orthonormalize(backend, backend.chebyshev(matrix, block, power.coef[None])[0], rng)
    values, rotation = _descending_eigh(backend.cross(block, backend.multiply(matrix, block)))
    return _split_by_sign(backend, block, rotation * n_nodes**0.5, values, width, view.unlike)


def _split_by_sign(
    backend: Backend, block: Array, axes: np.ndarray, values: np.ndarray, width: int, unlike: bool
) -> dict[int, Array]:
    """Project on the axes of the largest values: in size if `unlike`, or else positive ones."""
    if not unlike:
        return {1: _project(backend, block, axes[:, : np.clip((values > 0).sum(), 1, width)])}
    kept = np.argsort(-np.abs(values), kind="stable")[:width]
    groups = {1: kept[values[kept] >= 0], -1: kept[values[kept] < 0]}
    return {sign: backend.project(block, axes[:, at]) for sign, at in groups.items() if len(at)}


def _project(backend: Backend, block: Array, axes: np.ndarray) -> Array:
    """Fill wide rows up to whole cache lines with zeros, or each diffusion would copy them so."""
    n_added = -axes.shape[1] % _LINE if axes.shape[1] > _LINE else 0
    return backend.project(block, np.pad(axes, [(0, 0), (0, n_added)]))


def _whole_lines(width: int) -> int:
    return width + -width % _LINE


def _descending_eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors[:, ::-1]
