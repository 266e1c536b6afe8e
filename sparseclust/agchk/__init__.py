"""Adaptive graph convolution with a heat kernel (Zhu, Chen, Ma and Du, 2020)."""

from sparseclust.agchk.estimator import AGCHK

__all__ = ["AGCHK"]
