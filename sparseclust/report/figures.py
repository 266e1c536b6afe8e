"""The pictures of the report, as data inside the page."""

import base64
import warnings
from collections.abc import Callable
from io import BytesIO
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from sparseclust import plot
from sparseclust.plot.charts import count_panels

_DOTS_PER_INCH = 170


def draw_figures(result: Any) -> dict[str, str]:
    """Draw the pictures that suit a result, as data addresses by name."""
    estimator, figures = result.estimator, {}
    if result.coordinates is not None:
        figures["places"] = _picture(lambda axes: plot.graph(result, ax=axes[0]), (10, 4.8))
        figures["map"] = _picture(lambda axes: plot.embedding(result, ax=axes[0]), (5.6, 4.8))
    else:
        figures["map"] = _picture(lambda axes: plot.graph(result, ax=axes[0]), (5.6, 4.8))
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
        figure = Figure(size, layout="constrained")
        draw(figure.subplots(1, n_panels, squeeze=False)[0])
        figure.savefig(content, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
