"""The embedding graph auto-encoder (Zhang, Li, Zhang and Li)."""

from sparseclust.egae.collapse import CollapseWarning
from sparseclust.egae.estimator import EGAE, PAPER_RECIPE

__all__ = ["EGAE", "PAPER_RECIPE", "CollapseWarning"]
