"""The form in which datasets come."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array


class LabelledGraph(NamedTuple):
    """A graph with features and known classes. It unpacks as ``A, X, y``."""

    adjacency: csr_array  # (n, n)
    features: np.ndarray | csr_array  # (n, d)
    labels: np.ndarray  # (n,), from 0; an unlabelled node has -1
