"""From a user's files to clusters that they can explain."""

from sparseclust.extras import needs_extra

with needs_extra("sparseclust.cluster"):
    from sparseclust.analysis.clustering import cluster
    from sparseclust.analysis.model import Model, Prediction
    from sparseclust.analysis.result import Result

__all__ = ["Model", "Prediction", "Result", "cluster"]
