"""The pictures of the report, as data inside the page."""

import base64
import warnings
from collections.abc import Callable
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from sparseclust import plot
from sparseclust.plot.charts import count_panels
from sparseclust.plot.layout import sample_nodes
from sparseclust.plot.maps import draw_network

_DOTS_PER_INCH = 160
_WEBP = {"quality": 88, "method": 2}  # a fifth of the size of PNG, for a map


def draw_figures(result: Any, nodes: np.ndarray, places: np.ndarray) -> dict[str, str]:
    """Draw the pictures that suit a result, as data addresses by name; `nodes` lie at `places`."""
    estimator, figures = result.estimator, {}
    if result.coordinates is not None:
        figures["map"] = _picture(lambda axes: plot.graph(result, ax=axes[0]), (9, 5))
    else:
        drawn = sample_nodes(estimator.labels_[nodes])
        nodes, places = nodes[drawn], places[drawn]
        network = result.adjacency[nodes][:, nodes], places, estimator.labels_[nodes]
        figures["map"] = _picture(
            lambda axes: draw_network(axes[0], *network, len(result.table)), (8, 5.4)
        )
    if result.n_clusters > 1 and result.adjacency.nnz:
        figures["links"] = _picture(lambda axes: plot.links(result, ax=axes[0]), (5.6, 4.8))
    if count := count_panels(estimator):
        size = (5.2 * count, 3.3)
        figures["selection"] = _picture(lambda axes: plot.selection(result, axes=axes), size, count)
    elif len(getattr(estimator, "loss_curve_", ())):
        figures["loss"] = _picture(lambda axes: plot.loss(result, ax=axes[0]), (5.2, 3.3))
    return figures


def _picture(draw: Callable[[Any], object], size: tuple[float, float], n_panels: int = 1) -> str:
    content = BytesIO()
    with style.context("default"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a sample's name, in a script the font lacks
        figure = Figure(size, _DOTS_PER_INCH, layout="constrained")
        draw(figure.subplots(1, n_panels, squeeze=False)[0])
        # `savefig` would draw twice, the first time only for the layout.
        FigureCanvasAgg(figure).print_webp(content, pil_kwargs=_WEBP)
    return f"data:image/webp;base64,{base64.b64encode(content.getvalue()).decode()}"
