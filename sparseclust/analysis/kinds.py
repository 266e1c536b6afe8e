"""What a fit keeps of two kinds of node, for its own graph and for new nodes."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from sparseclust.backends import open_backend
from sparseclust.columns.column import Values
from sparseclust.features.imputation import has_values
from sparseclust.graph.affinity import Affinity
from sparseclust.io.dataset import Dataset
from sparseclust.io.parts import Known
from sparseclust.io.table import name_key


@dataclass(frozen=True, repr=False, eq=False)
class Kinds:
    """The kind of each fitted node, and the edge weights that make segments of both kinds."""

    names: list[str]
    codes: np.ndarray  # (n,), or -1 for an isolated node that nothing tells
    columns: dict[str, int]  # the kind of each column that describes only one
    affinity: Affinity

    @classmethod
    def fit(
        cls, kinds: pd.Categorical, graph: csr_array, values: Values
    ) -> tuple[Kinds, csr_array]:
        """Fit to a graph; also return it reweighted."""
        with open_backend() as backend:
            affinity, weights = Affinity.fit(backend, graph, kinds.codes)
        found = {
            name_key(name): np.unique(kinds.codes[has_values(x)]) for name, x in values.items()
        }
        columns = {name: int(codes[0]) for name, codes in found.items() if len(codes) == 1}
        return cls(list(kinds.categories), kinds.codes, columns, affinity), weights

    def known(self, ids: pa.Array) -> Known:
        """Tell the readers of new nodes about the fitted ones."""
        return Known(None, ids, pd.Categorical.from_codes(self.codes, self.names), self.columns)

    def completed(self, dataset: Dataset, old: np.ndarray) -> Dataset:
        """Give the fitted nodes, at `old`, their kinds, and others the opposite of a neighbour."""
        told = np.full(len(old), -1) if dataset.kinds is None else dataset.kinds.codes
        codes = np.where(old >= 0, self.codes[old], told)
        while dataset.graph is not None:
            votes = dataset.graph @ np.select([codes == 0, codes == 1], [1.0, -1.0])
            if not (is_found := (codes < 0) & (votes != 0)).any():
                break
            codes[is_found] = votes[is_found] > 0
        return replace(dataset, kinds=pd.Categorical.from_codes(codes, self.names))
