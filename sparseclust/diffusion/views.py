"""Views of the nodes, and their diffusion. A view at one scale is a candidate embedding."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sparseclust.backends import Array, Backend
from sparseclust.diffusion.problem import Problem
from sparseclust.graph.normalization import reciprocal
from sparseclust.linalg.svd import orthonormalize

WIDTH = 48  # of an embedding, at most
COMMUNITY_SCALE = 0.5

_LINE = 16  # float32 columns in a cache line, the unit in which a sparse product gathers rows
_SPARED = 2  # weakest directions, that do not repay another line
_SOFTNESS = 0.3  # of the mean squared length, below which a row is no longer scaled up
_NO_SPREAD = 1e-9  # a variance that is only rounding, and must not be scaled up
_POWER_ROUNDS, _POWER_STEPS = 4, 6
_VIEW_WIDTH, _GRAPH_WIDTH = 64, 28


class View(NamedTuple):
    """A way to describe nodes before diffusion."""

    name: str
    scales: tuple[float, ...]
    whitening: float | None = None  # for directions across edges: 0 is covariance, 1 correlation
    uses_features: bool = True
    is_heterophilous: bool = False  # whether it keeps directions that change sign across edges


_SCALES = (0, 1, 2, 4, 8, 16)
CORRELATED = View("correlated features", _SCALES, whitening=1)
VIEWS = (
    View("features", _SCALES),
    CORRELATED,
    View("graph", (1, 4, 16), uses_features=False),
    View("contrasting features", (1, 3), whitening=0.5, is_heterophilous=True),
    View("contrasting graph", (1, 4), uses_features=False, is_heterophilous=True),
)

# With so many nodes that noise no longer harms whitening, the correlated view holds the plain one.
LARGE_CORRELATED = CORRELATED._replace(scales=(0, 1, 4, 8, 16))
LARGE_VIEWS = (VIEWS[0]._replace(scales=(0,)), LARGE_CORRELATED, *VIEWS[2:])


def diffuse_view(
    problem: Problem, view: View, scales: Iterable[float], rng: np.random.Generator
) -> Iterator[Array]:
    """Yield the view at each of some rising scales, each made from the one before."""
    reached = 0.0
    parts = (
        _feature_directions(problem, view)
        if view.uses_features
        else _graph_directions(problem, view, rng)
    )
    for scale in scales:
        parts = {
            sign: problem.diffuse(block, scale - reached, alternate=sign < 0)
            for sign, block in parts.items()
        }
        reached = scale
        yield join_columns(problem.backend, *parts.values())


def community_view(problem: Problem, levels: np.ndarray, rng: np.random.Generator) -> Array:
    """Give each cluster of nested partitions a random direction, add a node's up, and diffuse."""
    width = min(_whole_lines(int(levels[-1].max()) + 1), 2 * _LINE)
    directions = np.zeros((levels[-1].max() + 1, width), np.float32)
    for labels in levels:
        parents = np.empty(len(directions), np.int32)
        parents[levels[-1]] = labels
        draws = rng.standard_normal((labels.max() + 1, width), np.float32)
        if len(draws) <= width:
            draws = np.linalg.qr(draws.T)[0].T * width**0.5
        directions += draws[parents] / np.sqrt(width * len(levels))
    return problem.diffuse(
        problem.backend.asarray(directions.take(levels[-1], axis=0)), COMMUNITY_SCALE
    )


def join_columns(backend: Backend, *blocks: Array) -> Array:
    """Put blocks side by side."""
    if len(blocks) == 1:
        return blocks[0]
    return backend.map_rows(lambda *rows: backend.xp.concatenate(rows, axis=1), *blocks)


def embed(backend: Backend, block: Array, sample: np.ndarray, width: int) -> Array:
    """Take principal components; bring long rows to about unit length, and leave short ones short.

    Diffusion shrinks a row by an amount that depends on its degree, so length says little. But a
    very large cluster lies near the origin, where unit rows would blow up its noise.
    """
    center, basis, variance = _principal_axes(backend, block, sample, width)

    def project(rows: Array) -> Array:
        rows = (rows - center) @ basis
        squares = backend.row_dots(rows, rows) + (_SOFTNESS * variance + _NO_SPREAD)
        return rows / (squares**0.5)[:, None]

    return backend.map_rows(project, block)


def merge_embeddings(
    backend: Backend, blocks: Iterable[Array], sample: np.ndarray, width: int
) -> Array:
    """Fold embeddings, one at a time, into the principal components of them all."""
    remaining = iter(blocks)
    merged = next(remaining)
    for block in remaining:
        merged = join_columns(backend, merged, block)
        center, basis, _ = _principal_axes(backend, merged, sample, width)
        merged = backend.map_rows(lambda rows, c=center, b=basis: (rows - c) @ b, merged)
    return merged


def _principal_axes(
    backend: Backend, block: Array, sample: np.ndarray, width: int
) -> tuple[Array, Array, float]:
    """Give the sample's mean, its leading axes, and the variance along those."""
    rows = backend.take_rows(block, sample)
    center = rows.mean(axis=0, dtype=np.float64).astype(backend.dtype)
    rows = rows - center
    values, axes = _descending_eigh(backend.cross(rows, rows))
    width = min(width, max(int((values > 1e-6 * values[0]).sum()), 1))
    axes = axes[:, :width] * np.sign(axes[np.abs(axes[:, :width]).argmax(axis=0), range(width)])
    return center, backend.asarray(axes), float(values[:width].sum() / len(sample))


def _feature_directions(problem: Problem, view: View) -> dict[int, Array]:
    """Project the features on the directions of most variance, or of most agreement across edges.

    The result maps a sign to the columns that neighbours share (1) or oppose (-1).
    """
    backend, width = problem.backend, _VIEW_WIDTH
    variances, axes = problem.principal_axes
    if view.whitening is None:
        return {1: _project(backend, problem.coordinates, axes[:, :width])}
    basis = axes * variances ** (-view.whitening / 2)
    agreements, rotation = _descending_eigh(basis.T @ problem.edge_scatter @ basis)
    # Each direction gets a variance in step with its agreement.
    spreads = np.square(rotation).T @ variances ** (1 - view.whitening)
    strengths = np.abs(agreements) * reciprocal(np.abs(agreements).max(keepdims=True))
    directions = basis @ rotation * np.sqrt(strengths / spreads * len(problem.coordinates))
    width = min(width, max(_whole_lines(count_correlated(problem) - _SPARED), _LINE))
    return _split_by_sign(backend, problem.coordinates, directions, agreements, width, view)


def count_correlated(problem: Problem, margin: float = 1.0) -> int:
    """Count the directions of the features that vary across edges by more than chance.

    The correlations of noise fill a semicircle, of radius ``2 sqrt(d mean(1 / degree) / n)``.
    """
    correlations = problem.edge_correlations
    degrees = np.diff(problem.graph.indptr)
    radius = 2 * (len(correlations) * reciprocal(degrees).mean() / problem.n_scattered) ** 0.5
    return int((np.abs(correlations) > margin * radius).sum())


def _graph_directions(problem: Problem, view: View, rng: np.random.Generator) -> dict[int, Array]:
    """Find leading eigenvectors of the regularised adjacency, by subspace iteration."""
    backend, matrix = problem.backend, problem.regularized()
    n_nodes = matrix.shape[0]
    block = backend.asarray(rng.standard_normal((n_nodes, min(2 * _LINE, n_nodes)), np.float32))
    shift = 0 if view.is_heterophilous else 0.4  # makes negative eigenvalues the smaller ones
    power = np.polynomial.Chebyshev([shift, 1]) ** _POWER_STEPS
    for _ in range(_POWER_ROUNDS):
        block = orthonormalize(backend, backend.chebyshev(matrix, block, power.coef[None])[0], rng)
    values, rotation = _descending_eigh(backend.cross(block, backend.multiply(matrix, block)))
    return _split_by_sign(backend, block, rotation * n_nodes**0.5, values, _GRAPH_WIDTH, view)


def _split_by_sign(
    backend: Backend, block: Array, axes: np.ndarray, values: np.ndarray, width: int, view: View
) -> dict[int, Array]:
    """Project on the axes of the largest positive values, or if heterophilous, of either sign."""
    if not view.is_heterophilous:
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
