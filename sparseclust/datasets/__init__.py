"""Graphs to try methods on: four published benchmarks, and generators."""

from sparseclust.datasets.labelled_graph import LabelledGraph
from sparseclust.datasets.published import NAMES, load
from sparseclust.datasets.synthetic import make_planted_graph, make_two_rings

__all__ = ["NAMES", "LabelledGraph", "load", "make_planted_graph", "make_two_rings"]
