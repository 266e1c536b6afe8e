"""Pictures of a fit, which stay quick and readable at a million nodes.

Each function takes the result of `sparseclust.cluster` or a fitted estimator, and returns the
Matplotlib axes that it drew on.
"""

from sparseclust.extras import needs_extra

with needs_extra("sparseclust.plot"):
    from sparseclust.plot.charts import links, loss, selection
    from sparseclust.plot.maps import embedding, graph, heat

__all__ = ["embedding", "graph", "heat", "links", "loss", "selection"]
