"""Curves and matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sparseclust.graph.normalization import reciprocal
from sparseclust.graph.quotient import count_links
from sparseclust.plot.style import (
    ACCENT,
    INK,
    colors_of,
    estimator_of,
    graph_of,
    label_chart,
    largest_clusters,
    new_axes,
)

_MAX_CLUSTERS = 40
_MAX_WRITTEN = 15
_PALE = "#b9cbe0"


def links(fit: Any, adjacency: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw where each cluster's edges lead, as shares of its row; the largest 40 clusters.

    Parameters
    ----------
    fit : Result or fitted estimator
    adjacency : matrix of shape (n, n), optional
        By default that of the result.
    ax : Axes, optional
    """
    labels = estimator_of(fit).labels_
    numbers = largest_clusters(labels, _MAX_CLUSTERS)
    if adjacency is None and hasattr(fit, "explanation"):  # which has counted them
        counts, places = fit.explanation.links, np.searchsorted(fit.explanation.numbers, numbers)
    else:
        counts, places = count_links(graph_of(fit, adjacency), labels), numbers
    counts = counts[places]
    shares = counts[:, places].toarray() * reciprocal(counts.sum(axis=1))[:, None]
    ax = ax or new_axes()[0]
    image = ax.imshow(shares, cmap="Blues", norm=PowerNorm(0.6, 0, 1))
    if len(shares) > _MAX_WRITTEN:
        ax.figure.colorbar(image, ax=ax, shrink=0.8, format=PercentFormatter(1))
    else:
        for row, column in np.argwhere(shares >= 0.005):
            share, size = shares[row, column], min(10, 100 / len(shares))
            color = "white" if share > 0.45 else INK
            text = ax.text(column, row, f"{share:.0%}", ha="center", va="center", size=size)
            text.set(color=color, in_layout=False)  # measuring it would double its cost
    ticks = range(0, len(shares), len(shares) // 21 + 1)
    label_chart(ax, "", "to cluster", "from cluster")
    ax.set_xticks(ticks, numbers[ticks])
    ax.set_yticks(ticks, numbers[ticks])
    ax.set_frame_on(False)
    return ax


def loss(fit: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the objective of `EGAE` before each gradient step.

    Parameters
    ----------
    fit : Result or fitted estimator
    ax : Axes, optional
    """
    estimator = estimator_of(fit)
    if not hasattr(estimator, "loss_curve_"):
        raise ValueError(f"{type(estimator).__name__} has no loss curve; see plot.selection.")
    ax = ax or new_axes(size=(5.5, 3.4))[0]
    ax.plot(estimator.loss_curve_, color=ACCENT)
    label_chart(ax, "Training", "step", "loss")
    return ax


def selection(fit: Any, *, axes: Sequence[Axes] | None = None) -> list[Axes]:
    """Draw the curves by which a method chose its settings.

    Those are the Davies-Bouldin index by order for `AGCHK`; for `DiffusionClustering`, the score
    of each view by scale and, if it chose the number of clusters, the counts that it considered.

    Parameters
    ----------
    fit : Result or fitted estimator
    axes : sequence of Axes, optional
        As many as `count_panels` says.
    """
    estimator = estimator_of(fit)
    if not (count := count_panels(estimator)):
        raise ValueError(f"{type(estimator).__name__} chooses no settings.")
    panels = list(new_axes(count, (5.2 * count, 3.4)) if axes is None else axes)
    if hasattr(estimator, "orders_"):
        _draw_orders(panels[0], estimator)
        return panels
    _draw_candidates(panels[0], estimator.candidates_)
    if count > 1:
        _draw_counts(panels[1], estimator)
    return panels


def count_panels(estimator: Any) -> int:
    """Tell how many axes `selection` takes."""
    parts = ("orders_", "candidates_", "cluster_counts_")
    return sum(len(getattr(estimator, part, ())) > 0 for part in parts)


def _draw_orders(ax: Axes, estimator: Any) -> None:
    orders, indices = estimator.orders_, estimator.davies_bouldin_
    ax.plot(orders, indices, "o-", color=ACCENT)
    chosen = orders == estimator.order_
    ax.scatter(orders[chosen], indices[chosen], 200, facecolors="none", edgecolors=INK)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    label_chart(ax, f"Order {estimator.order_} was chosen", "order", "Davies-Bouldin index")


def _draw_candidates(ax: Axes, candidates: list[Any]) -> None:
    scales = sorted({candidate.scale for candidate in candidates})
    for number, view in enumerate(dict.fromkeys(candidate.view for candidate in candidates)):
        curve = sorted((scales.index(c.scale), c.score) for c in candidates if c.view == view)
        ax.plot(*np.transpose(curve), "o-", color=str(colors_of(number)), ms=4, label=view)
    ax.set_xticks(range(len(scales)), [f"{scale:g}" for scale in scales])
    ax.legend(frameon=False, fontsize=8)
    label_chart(ax, "How well each view predicts hidden data", "diffusion scale", "score")


def _draw_counts(ax: Axes, estimator: Any) -> None:
    counts = sorted(estimator.cluster_counts_)
    colors = [ACCENT if one.n_clusters == estimator.n_clusters_ else _PALE for one in counts]
    names, stabilities = [str(one.n_clusters) for one in counts], [one.stability for one in counts]
    ax.bar_label(ax.bar(names, stabilities, 0.6, color=colors), fmt="%.2f", size=9, color=INK)
    ax.set_ylim(0, 1.1)
    label_chart(
        ax, "Counts that fit well, and how stable each is", "clusters", "stability under resampling"
    )
