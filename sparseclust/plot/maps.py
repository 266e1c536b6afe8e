"""Pictures with a dot for each node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba_array
from matplotlib.lines import Line2D
from scipy.sparse import csr_array, triu

from sparseclust.linalg import heat_filter
from sparseclust.plot.layout import flatten, in_the_plane, lay_out, sample_nodes
from sparseclust.plot.style import (
    INK,
    colors_of,
    estimator_of,
    graph_of,
    largest_clusters,
    new_axes,
)

_MAX_SPATIAL_POINTS = 100_000
_MAX_LINES = 6000
_MAX_PANEL_LINES = 2000  # in the small panels of `heat`, where more only darken the grey
_N_PATHS = 100
_MAX_NAMED = 40
_MAX_HEATED = 3000
_HEAT_RANGE = 1e-4
_HEAT = LinearSegmentedColormap.from_list(
    "heat", ["#d9dde3", "#fdd26e", "#f5822a", "#d7191c", "#67001f"]
)


def embedding(fit: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the embedding in the plane, coloured by cluster. Similar nodes lie close together.

    Parameters
    ----------
    fit : Result or fitted estimator
        Of more than 20,000 nodes, a sample is drawn.
    ax : Axes, optional
    """
    estimator, ax = estimator_of(fit), ax or new_axes()[0]
    nodes = sample_nodes(estimator.labels_)
    places, labels = flatten(estimator.embedding_[nodes]), estimator.labels_[nodes]
    _draw_dots(ax, places, labels, len(estimator.labels_))
    _number_clusters(ax, places, labels)
    return ax


def graph(
    fit: Any, adjacency: Any = None, coordinates: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the nodes at their coordinates, or else lay out the graph with its edges.

    Parameters
    ----------
    fit : Result or fitted estimator
    adjacency : matrix of shape (n, n), optional
        By default that of the result. Of more than 6,000 edges, a sample is drawn.
    coordinates : array-like of shape (n, 2), optional
        By default those of the result, whose samples are then set side by side.
    ax : Axes, optional
    """
    estimator, ax = estimator_of(fit), ax or new_axes()[0]
    labels, points = estimator.labels_, _coordinates_of(fit, coordinates)
    if points is not None:
        nodes = sample_nodes(labels, _MAX_SPATIAL_POINTS)
        _draw_dots(ax, points[nodes], labels[nodes], len(labels), is_spatial=True)
        _draw_legend(ax, labels)
        if coordinates is None and fit.samples is not None:
            _name_samples(ax, points, fit.samples)
        return ax
    nodes = sample_nodes(labels)
    edges = graph_of(fit, adjacency)[nodes][:, nodes]
    draw_network(ax, edges, lay_out(edges, estimator.embedding_[nodes]), labels[nodes], len(labels))
    return ax


def draw_network(
    ax: Axes, edges: csr_array, places: np.ndarray, labels: np.ndarray, n_nodes: int
) -> None:
    """Draw some of `n_nodes` nodes at given places, with their edges and cluster numbers."""
    _draw_edges(ax, edges, places, _MAX_LINES)
    _draw_dots(ax, places, labels, n_nodes)
    _number_clusters(ax, places, labels)


def heat(
    fit: Any,
    node: Any,
    scales: Sequence[float] = (0.5, 3.0, 20.0),
    adjacency: Any = None,
    coordinates: Any = None,
    *,
    axes: Sequence[Axes] | None = None,
) -> list[Axes]:
    """Draw how heat spreads from one node, ``exp(-scale L)``, with a panel for each scale.

    Parameters
    ----------
    fit : Result or fitted estimator
    node : id or int
        An id of the result, or a row of the estimator. Of a large graph, 3,000 nodes are drawn:
        the nearest by coordinates, or else the hottest.
    scales : sequence of float
    adjacency, coordinates
        As in `graph`.
    axes : sequence of Axes, optional
    """
    edges, points = graph_of(fit, adjacency), _coordinates_of(fit, coordinates)
    source = _row_of(fit, node, edges.shape[0])
    spread = heat_filter(edges, np.arange(edges.shape[0]) == source, list(scales), tol=1e-6)
    spread /= spread.max(axis=1, keepdims=True)
    nodes = _surroundings(spread.max(axis=0), points, source)
    edges = edges[nodes][:, nodes]
    places = (
        lay_out(edges, estimator_of(fit).embedding_[nodes]) if points is None else points[nodes]
    )
    panels = list(new_axes(len(scales), (3.6 * len(scales) + 1, 3.8)) if axes is None else axes)
    x, y = places.T
    for ax, scale, values in zip(panels, scales, spread[:, nodes], strict=True):
        _draw_edges(ax, edges, places, _MAX_PANEL_LINES)
        shades: dict[str, Any] = {
            "c": values.clip(min=_HEAT_RANGE),
            "norm": LogNorm(_HEAT_RANGE, 1),
        }
        dots = ax.scatter(x, y, s=_dot_size(len(nodes)) / 2, cmap=_HEAT, lw=0, **shades)
        ax.scatter(x[nodes == source], y[nodes == source], s=120, facecolors="none", edgecolors=INK)
        ax.set_title(f"scale {scale:g}", fontsize=11, color=INK)
        ax.set_aspect("auto" if points is None else "equal", "datalim")
        ax.set_axis_off()
    label = "heat, against the hottest node"
    panels[0].figure.colorbar(
        dots, ax=panels, shrink=0.8, label=label, format="%g"
    ).minorticks_off()
    return panels


def _surroundings(warmth: np.ndarray, points: np.ndarray | None, source: int) -> np.ndarray:
    """Pick the nodes to draw, the hottest last: of a large graph, those around the source."""
    if len(warmth) <= _MAX_HEATED:
        nodes = np.arange(len(warmth))
    elif points is not None:
        nodes = np.argsort(np.square(points - points[source]).sum(axis=1))[:_MAX_HEATED]
    else:
        nodes = np.argsort(-warmth)[: min(_MAX_HEATED, np.count_nonzero(warmth > 0))]
    return nodes[np.argsort(warmth[nodes], kind="stable")]


def _row_of(fit: Any, node: Any, n_nodes: int) -> int:
    if hasattr(fit, "labels"):
        ids = fit.labels.index
        if known := [name for name in (node, str(node)) if name in ids]:
            return ids.get_loc(known[0])
    elif isinstance(node, int | np.integer) and 0 <= node < n_nodes:
        return int(node)
    raise ValueError(f"There is no node {node!r}.")


def _coordinates_of(fit: Any, coordinates: Any) -> np.ndarray | None:
    given = getattr(fit, "coordinates", None) if coordinates is None else coordinates
    if given is None:
        return None
    points = np.asarray(given, np.float64)
    if points.ndim != 2 or len(points) != len(estimator_of(fit).labels_):
        raise ValueError(f"coordinates need a row for each node, got shape {points.shape}.")
    return in_the_plane(points, fit.samples if coordinates is None else None)


def _dot_size(count: int) -> float:
    return float(np.clip(28_000 / count, 1.5, 70))


def _draw_dots(
    ax: Axes, places: np.ndarray, labels: np.ndarray, n_nodes: int, is_spatial: bool = False
) -> None:
    colors = to_rgba_array(colors_of(np.arange(labels.max() + 1)), 1 if is_spatial else 0.85)
    x, y = places.T
    ax.scatter(x, y, _dot_size(len(places)), colors[labels], lw=0, zorder=2, rasterized=True)
    ax.set_aspect("equal" if is_spatial else "auto", "datalim")
    ax.set_axis_off()
    ax.autoscale_view()  # now, or the layout would measure texts against the default limits
    if len(places) < n_nodes:
        note = f"{len(places):,} of {n_nodes:,} nodes"
        ax.text(1, 0, note, transform=ax.transAxes, ha="right", va="top", size=8, color="#6b7280")


def _draw_edges(ax: Axes, edges: csr_array, places: np.ndarray, limit: int) -> None:
    pairs = np.transpose(triu(edges, 1).coords)
    pairs = pairs[np.random.default_rng(0).permutation(len(pairs))[:limit]]
    opacity = float(np.clip(150 / (len(pairs) + 1), 0.04, 0.35))
    # NaN lifts the pen. One path for each edge is slow, and in a single one crossings stay pale.
    strokes = np.pad(places[pairs], [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
    paths = [part.reshape(-1, 2) for part in np.array_split(strokes, _N_PATHS) if len(part)]
    ax.add_collection(LineCollection(paths, colors=INK, linewidths=0.5, alpha=opacity, zorder=0))


def _number_clusters(ax: Axes, places: np.ndarray, labels: np.ndarray) -> None:
    """Put each number on the member nearest its cluster's median, so it is never in a gap."""
    if len(places) < 60:  # the numbers would hide the dots
        _draw_legend(ax, labels)
        return
    for number in largest_clusters(labels, _MAX_NAMED):
        members = places[labels == number]
        x, y = members[np.square(members - np.median(members, axis=0)).sum(axis=1).argmin()]
        badge = {"boxstyle": "circle,pad=0.25", "fc": "white", "ec": colors_of(number), "lw": 1.5}
        ax.text(x, y, str(number), ha="center", va="center", size=9, weight="bold", bbox=badge)


def _draw_legend(ax: Axes, labels: np.ndarray) -> None:
    numbers = largest_clusters(labels, _MAX_NAMED)
    dots = [Line2D([], [], marker="o", ls="", color=color) for color in colors_of(numbers)]
    style = {"bbox_to_anchor": (1, 0.5), "ncols": len(numbers) // 15 + 1, "frameon": False}
    ax.legend(dots, list(map(str, numbers)), loc="center left", title="cluster", **style)


def _name_samples(ax: Axes, points: np.ndarray, samples: Any) -> None:
    for code, name in enumerate(samples.categories[:_MAX_NAMED]):
        own = points[samples.codes == code]
        x, y = np.fmin.reduce(own[:, 0]), np.fmax.reduce(own[:, 1])
        ax.annotate(name[:30], (x, y), (0, 5), textcoords="offset points", size=9, parse_math=False)
